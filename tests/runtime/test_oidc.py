import asyncio
import errno
import fcntl
import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml

from berth.config.target import Target
from berth.errors import ClusterError, InputError
from berth.runtime.client import kubeconfig_tokens
from berth.runtime.client.credentials import find_context, log_in
from berth.runtime.client.kubeconfig import Context, UserEntry
from tests.runtime.logins import jwt, kubeconfig, login


def saved(path):
    return yaml.safe_load(Path(path).read_text())["users"][-1]["user"]["auth-provider"]["config"]


@pytest.mark.parametrize(
    ("secret", "client"),
    [
        pytest.param("", ("berth", None), id="public"),
        pytest.param("", "berth:", id="public, in the header"),
        pytest.param("s/1", "berth:s%2F1", id="secret in the header"),
        pytest.param("s/1", ("berth", "s/1"), id="secret in the form"),
    ],
)
def test_an_expired_token_is_refreshed_once_and_saved(tmp_path, server, secret, client):
    server.client = client
    path = kubeconfig(tmp_path / "config", "a", user=server.oidc_user(**{"client-secret": secret}))
    assert [login(path).headers["Authorization"] for _ in range(2)] == [f"Bearer {server.id_token}"] * 2
    assert (server.refreshes, saved(path)["refresh-token"], list(tmp_path.iterdir())) == (1, "refresh-1", [Path(path)])


def test_a_provider_that_is_not_trusted_gets_no_refresh_token(tmp_path, server):
    path = kubeconfig(tmp_path / "config", "a", user=server.oidc_user(**{"idp-certificate-authority": ""}))
    with pytest.raises(ClusterError, match=r"openid-configuration: .*CERTIFICATE_VERIFY_FAILED"):
        login(path)
    assert server.refreshes == 0


def test_tokens_go_to_the_first_file_that_defines_the_user_and_keep_its_link_and_mode(tmp_path, server, monkeypatch):
    first, real, last = (Path(kubeconfig(tmp_path / name, "a", user=server.oidc_user())) for name in "xyz")
    first.write_text(json.dumps(json.loads(first.read_text()) | {"users": []}))
    (link := tmp_path / "link").symlink_to(real)
    real.chmod(0o640)
    others = first.read_text(), last.read_text()
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, (first, link, last))))
    login()
    assert (saved(real)["refresh-token"], link.is_symlink(), real.stat().st_mode & 0o777) == ("refresh-1", True, 0o640)
    assert (first.read_text(), last.read_text()) == others


def test_logins_that_read_the_same_refresh_token_spend_it_once(tmp_path, server):
    context = find_context(Target(kubeconfig(tmp_path / "config", "a", user=server.oidc_user())))
    with ThreadPoolExecutor() as pool:
        tokens = set(pool.map(lambda _: asyncio.run(log_in(context)).login.token, range(4)))
    assert (tokens, server.refreshes) == ({server.id_token}, 1)


def test_a_user_from_a_secret_keeps_its_rotated_token_in_memory(server):
    server.id_token = jwt(1)
    context = Context("member", "default", server.cluster, server.oidc_user())
    for _ in range(3):
        asyncio.run(log_in(context))
    assert server.refreshes == 3


def test_a_refresh_token_is_not_spent_if_the_next_cannot_be_saved(tmp_path, server, monkeypatch):
    monkeypatch.setattr(kubeconfig_tokens, "_LOCK_SECONDS", 0)
    (lock := tmp_path / "config.lock").touch()
    with pytest.raises(InputError, match=r"tokens cannot be saved: .*config\.lock"):
        login(kubeconfig(tmp_path / "config", "a", user=server.oidc_user()))
    assert (server.refreshes, lock.exists()) == (0, True)


def test_what_the_provider_leaves_out_is_kept_and_what_it_gives_is_saved(tmp_path, server):
    path, server.omits = kubeconfig(tmp_path / "config", "a", user=server.oidc_user()), "id_token"
    with pytest.raises(ClusterError, match="gave no id_token"):
        login(path)
    server.omits = "refresh_token"
    login(path)
    assert (saved(path)["id-token"], saved(path)["refresh-token"]) == (server.id_token, "refresh-1")


@pytest.mark.parametrize(
    ("token", "message"), [("spent", r"HTTP 400 invalid_grant \[hidden\]"), ("", "needs refresh-token")]
)
def test_a_refresh_that_fails_says_why_and_leaves_the_file(tmp_path, server, token, message):
    path = Path(kubeconfig(tmp_path / "config", "a", user=server.oidc_user(**{"refresh-token": token})))
    before = path.read_text()
    with pytest.raises(ClusterError, match=f"OIDC login of context a failed: .*{message}"):
        login(path)
    assert path.read_text() == before


def login_through_a_pipe(path):
    reader, writer = os.pipe()
    os.write(writer, Path(path).read_bytes())
    os.close(writer)
    try:
        return login(f"/dev/fd/{reader}")
    finally:
        os.close(reader)


@pytest.mark.parametrize("token", [jwt(3600), "e30.e30.c2ln"], ids=["valid", "no expiry"])
def test_a_kubeconfig_from_a_pipe_gives_its_id_token_and_spends_no_refresh_token(tmp_path, server, token):
    path = kubeconfig(tmp_path / "config", "a", user=server.oidc_user(**{"id-token": token}))
    assert login_through_a_pipe(path).headers == {"Authorization": f"Bearer {token}"}
    with pytest.raises(ClusterError, match="new tokens cannot be saved"):
        login_through_a_pipe(kubeconfig(tmp_path / "config", "a", user=server.oidc_user()))
    assert server.refreshes == 0


def test_a_folder_that_cannot_be_locked_does_not_stop_the_login(tmp_path, server, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", refuse)
    login(path := kubeconfig(tmp_path / "config", "a", user=server.oidc_user()))
    assert saved(path)["refresh-token"] == "refresh-1"


BY_HAND = """\
# Zoë's clusters 🚢
x-unknown: {build: 12e4567, since: 2020-01-01}
users:
- name: other
  user: {auth-provider: {name: oidc, config: {refresh-token: old}}}
- name: me  # rotated daily
  user:
    client-key: relative/key
    auth-provider:
      config:
        %s
      name: oidc
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("id-token: a-long-one # why\n        refresh-token: 'old'", 'id-token: "I" # why\n        refresh-token: "R"'),
        ("refresh-token: old", 'id-token: "I"\n        refresh-token: "R"'),
        ("id-token:\n        refresh-token: old", 'id-token: "I"\n        refresh-token: "R"'),
        ("{refresh-token: old}", '{"id-token": "I", refresh-token: "R"}'),
    ],
)
def test_saving_changes_only_the_tokens(tmp_path, before, after, newline):
    (path := tmp_path / "config").write_text(BY_HAND % before, newline=newline)
    kubeconfig_tokens.save_tokens(UserEntry(path, "me"), {"id-token": "I", "refresh-token": "R"})
    assert path.read_bytes().decode() == (BY_HAND % after).replace("\n", newline)


def test_saving_keeps_the_documents_after_the_first(tmp_path):
    text = BY_HAND + "---\nusers: [{name: spare, user: {token: kept}}]\n"
    (path := tmp_path / "config").write_text(text % "refresh-token: old")
    kubeconfig_tokens.save_tokens(UserEntry(path, "me"), {"refresh-token": "R"})
    assert path.read_text() == text % 'refresh-token: "R"'


def test_saving_through_an_alias_changes_no_other_user(tmp_path):
    (path := tmp_path / "config").write_text(
        "users: [{name: other, user: &same {auth-provider: {config: {refresh-token: old}}}}, {name: me, user: *same}]"
    )
    kubeconfig_tokens.save_tokens(UserEntry(path, "me"), {"refresh-token": "new"})
    configs = [each["user"]["auth-provider"]["config"] for each in yaml.safe_load(path.read_text())["users"]]
    assert configs == [{"refresh-token": "old"}, {"refresh-token": "new"}]
