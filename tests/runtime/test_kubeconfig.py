import os
import tempfile

import pytest

from berth.config.target import Target
from berth.errors import InputError
from berth.runtime.client import credentials
from berth.runtime.client.credentials import find_context, load_credentials
from berth.sandbox.certificates import write_certificate
from tests.runtime.logins import kubeconfig, login, plugin


def test_of_several_files_the_first_to_set_a_thing_wins(tmp_path, monkeypatch):
    (tmp_path / "empty").touch()
    files = [
        tmp_path / "absent",
        tmp_path / "empty",
        kubeconfig(tmp_path / "first", "staging", current=False),
        kubeconfig(tmp_path / "second", "staging"),
        kubeconfig(tmp_path / "third", "production"),
    ]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))
    chosen = find_context(Target())
    assert (chosen.name, chosen.namespace, chosen.cluster["server"]) == ("staging", "first", "https://first.invalid")
    assert find_context(Target(context="production")).namespace == "third"
    assert find_context(Target(files[-1])).name == "production"


@pytest.mark.parametrize(
    ("content", "context", "message"),
    [
        (None, None, "No such file"),
        ("clusters: 5", None, "not a kubeconfig"),
        ("contexts: [{name: a}]", None, "no current-context is set. Pass --context; there are: a."),
        ("contexts: [{name: a}]", "b", "there is no context b"),
        ("contexts: [{name: a}]", "a", "which has no server"),
    ],
)
def test_a_kubeconfig_that_cannot_be_used_is_named_with_the_cause(tmp_path, content, context, message):
    if content:
        (tmp_path / "config").write_text(content)
    with pytest.raises(InputError, match=message):
        find_context(Target(str(tmp_path / "config"), context))


def test_with_no_kubeconfig_the_message_offers_files():
    with pytest.raises(InputError, match="read files with -f"):
        find_context(Target())


def test_a_token_file_is_found_beside_its_kubeconfig_and_read_again(tmp_path):
    context = find_context(Target(kubeconfig(tmp_path / "deep" / "config", "a", user={"tokenFile": "token"})))
    for token in ("old", "rotated"):
        (tmp_path / "deep" / "token").write_text(f"{token}\n")
        assert load_credentials(context).headers == {"Authorization": f"Bearer {token}"}
    assert load_credentials(context).renew_at < float("inf")


@pytest.mark.parametrize(
    ("user", "header"),
    [
        ({"username": "a", "password": "b"}, "Basic YTpi"),
        ({"token": "static", "tokenFile": "absent"}, "Bearer static"),
        ({"token": "static", "tokenFile": os.devnull}, "Bearer static"),
        ({"token": "static", "exec": {"apiVersion": "v1", "command": "/not-run"}}, "Bearer static"),
    ],
)
def test_static_credentials_come_before_a_plugin(tmp_path, user, header):
    assert login(kubeconfig(tmp_path / "config", "a", user=user)).headers == {"Authorization": header}


@pytest.mark.parametrize(
    ("user", "cluster", "message"),
    [
        ({"token": 5}, {}, r"Expected `str`, got `int` - at `\$.token`"),
        ({"token": "a\nb"}, {}, "control character"),
        ({"exec": {"command": "x"}}, {}, "apiVersion"),
        ({"auth-provider": {"name": "azure"}}, {}, "azure is not supported"),
        ({"auth-provider": {"name": "gcp"}}, {}, "no valid access-token and no cmd-path"),
        ({"tokenFile": "absent"}, {}, "No such file"),
        ({"client-certificate": "absent"}, {}, "absent: No such file"),
        ({"client-certificate-data": "YQ=="}, {}, "not a matching, unencrypted PEM pair"),
        ({}, {"certificate-authority": "absent"}, "No such file"),
        ({}, {"certificate-authority": os.devnull}, "certificate authority is empty"),
        ({}, {"proxy-url": "user:pass/word@proxy.invalid"}, "its proxy is not a valid URL$"),
        ({}, {"proxy-url": "socks5://proxy.invalid"}, "only http and https proxies"),
    ],
)
def test_credentials_that_cannot_be_used_are_bad_input(tmp_path, user, cluster, message):
    with pytest.raises(InputError, match=f"context a: .*{message}"):
        login(kubeconfig(tmp_path / "config", "a", user=user, **cluster))


@pytest.mark.parametrize(
    ("config", "token"),
    [
        ({"access-token": "stored"}, "stored"),
        ({"access-token": "stored", "expiry": "2099-01-01T00:00:00.123456789Z", "cmd-path": "/not-run"}, "stored"),
        ({"access-token": "stored", "expiry": "2020-01-01T00:00:00Z", "cmd-path": "cat", "cmd-args": "out"}, "new"),
        ({"cmd-path": "cat out"}, "new"),
    ],
)
def test_the_gcp_provider_gives_its_token_or_that_of_its_command(tmp_path, monkeypatch, config, token):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "out").write_text('{"credential": {"access_token": "new", "token_expiry": "2099-01-01T00:00:00Z"}}')
    path = kubeconfig(tmp_path / "config", "a", user={"auth-provider": {"name": "gcp", "config": config}})
    assert login(path).headers == {"Authorization": f"Bearer {token}"}


@pytest.mark.parametrize("others", [{}, {"auth-provider": {"name": "azure"}}], ids=["alone", "beside azure"])
def test_certificate_files_and_a_plugin_work_with_no_temporary_folder(tmp_path, monkeypatch, others):
    write_certificate(tmp_path / "crt", tmp_path / "key")
    if hasattr(os, "memfd_create"):
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    users = {"client-certificate": "crt", "client-key": "key"}, plugin(f"# {tmp_path}")
    headers = [login(kubeconfig(tmp_path / "config", "a", user=user | others)).headers for user in users]
    assert headers == [{}, {"Authorization": "Bearer minted"}]


def test_in_a_pod_the_service_account_is_used(tmp_path, monkeypatch):
    write_certificate(tmp_path / "ca.crt", tmp_path / "key")
    (tmp_path / "token").write_text("mounted")
    (tmp_path / "namespace").write_text("berth-system")
    monkeypatch.setattr(credentials, "_SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "443")
    context = find_context(Target())
    found = load_credentials(context)
    assert (context.namespace, found.server) == ("berth-system", "https://[::1]:443")
    assert found.headers == {"Authorization": "Bearer mounted"}
