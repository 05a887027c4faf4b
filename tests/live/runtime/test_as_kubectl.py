"""Berth and the real kubectl, on the same kubeconfig. It trusts the server through an intermediate CA."""

import asyncio
import json
import subprocess
from pathlib import Path

import pytest

from berth.config.target import Target
from berth.runtime.client.api import ApiClient
from berth.runtime.client.credentials import find_context
from berth.sandbox.binaries import find_binaries
from tests.api import HANG_SECONDS
from tests.live.conftest import require_sandbox
from tests.runtime.logins import jwt, kubeconfig, login_server, plugin


@pytest.fixture
def server(tmp_path):
    require_sandbox()
    with login_server(tmp_path) as running:
        yield running


def kubectl(path):
    options = ["--kubeconfig", path, "--cache-dir", Path(path).with_name("cache")]
    command = [find_binaries() / "kubectl", *options, "get", "--raw", "/api"]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=HANG_SECONDS)
    assert done.returncode == 0, done.stderr


def berth(path):
    async def run():
        async with ApiClient(find_context(Target(path))) as client:
            await client.get("/api")

    asyncio.run(run())


def test_each_can_use_the_refresh_token_that_the_other_saved(tmp_path, server):
    server.id_token = jwt(5)  # due for a refresh at once
    path = kubeconfig(tmp_path / "config", "a", user=server.oidc_user(**{"id-token": ""}), **server.cluster)
    for client in (berth, kubectl, berth, kubectl):
        before = server.refreshes
        client(path)
        assert server.refreshes > before
    assert set(server.authorizations) == {f"Bearer {server.id_token}"}


def test_a_plugin_is_told_the_same(tmp_path, server):
    variables = [{"name": "RUNS", "value": str(tmp_path / "runs")}]
    user = plugin('printf "%s\\n" "$KUBERNETES_EXEC_INFO" >> "$RUNS"', env=variables, provideClusterInfo=True)
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}]
    path = kubeconfig(tmp_path / "config", "a", user=user, extensions=extensions, **server.cluster)
    kubectl(path)
    berth(path)
    theirs, ours = map(json.loads, filter(None, (tmp_path / "runs").read_text().splitlines()))
    assert ours == theirs


@pytest.mark.parametrize("others", [("token", "file"), ("token", "exec"), ("token", "oidc"), ("certificate", "exec")])
def test_the_same_of_two_credentials_wins(tmp_path, server, others):
    (tmp_path / "token").write_text("from-file")
    users = {
        "token": {"token": "static"},
        "file": {"tokenFile": "token"},
        "exec": plugin(""),
        "oidc": server.oidc_user(),
        "certificate": {"client-certificate": "server.crt", "client-key": "server.key"},
    }
    path = kubeconfig(tmp_path / "config", "a", user=users[others[0]] | users[others[1]], **server.cluster)
    kubectl(path)
    berth(path)
    assert server.authorizations[-1] == server.authorizations[0]
