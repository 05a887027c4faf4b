import json
import os
import sys

import pytest

from berth.config.target import Target
from berth.errors import ClusterError, InputError
from berth.runtime.client import credentials
from berth.runtime.client.credentials import find_context, load_credentials
from berth.sandbox.certificates import write_certificate


def kubeconfig(path, name, current=True, user=None, **cluster):
    config = {
        "current-context": name if current else "",
        "clusters": [{"name": name, "cluster": {"server": f"https://{path.stem}.invalid"} | cluster}],
        "users": [{"name": name, "user": user or {"token": path.stem}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": path.stem}}],
    }
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(config))
    return str(path)


def login(path):
    return load_credentials(find_context(Target(path)))


def plugin(script):
    return {
        "exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": sys.executable, "args": ["-c", script]}
    }


def printing(**status):
    credential = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status}
    return plugin(f"print({json.dumps(credential)!r})")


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
    assert load_credentials(context).good_until < float("inf")


def test_an_exec_plugin_gives_a_token_that_expires(tmp_path):
    found = login(
        kubeconfig(tmp_path / "config", "a", user=printing(token="minted", expirationTimestamp="2099-01-01T00:00:00Z"))
    )
    assert (found.headers, found.good_until < float("inf")) == ({"Authorization": "Bearer minted"}, True)
    assert "minted" not in repr(found)


def test_an_exec_plugin_may_give_a_certificate(tmp_path):
    write_certificate(certificate := tmp_path / "crt", key := tmp_path / "key")
    user = printing(clientCertificateData=certificate.read_text(), clientKeyData=key.read_text())
    assert login(kubeconfig(tmp_path / "config", "a", user=user)).headers == {}


def test_a_failing_exec_plugin_stops_with_its_own_words(tmp_path):
    with pytest.raises(ClusterError, match=r"credential plugin of context a failed.*session expired"):
        login(kubeconfig(tmp_path / "config", "a", user=plugin("import sys; sys.exit('session expired')")))


def test_the_proxy_comes_from_the_kubeconfig_and_then_from_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("https_proxy", "http://general.invalid:3128")
    monkeypatch.setenv("no_proxy", "direct.invalid")
    own = kubeconfig(tmp_path / "own", "a", **{"proxy-url": "http://own.invalid:3128"})
    paths = [own, kubeconfig(tmp_path / "other", "a"), kubeconfig(tmp_path / "direct", "a")]
    assert [login(path).proxy for path in paths] == ["http://own.invalid:3128", "http://general.invalid:3128", None]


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
