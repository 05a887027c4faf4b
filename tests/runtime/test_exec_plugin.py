import asyncio
import os
import pty
import subprocess
from datetime import UTC, datetime, timedelta

import psutil
import pytest
from aiohttp import web

from berth.errors import ClusterError
from berth.runtime.client import exec_plugin
from berth.runtime.client.login import Login
from berth.sandbox.certificates import write_certificate
from tests.api import HANG_SECONDS, eventually
from tests.runtime.logins import berth_command, kubeconfig, login, plugin
from tests.runtime.scripted import refusal, script, serving


def test_a_plugin_gives_a_token_that_expires(tmp_path):
    user = plugin("", {"token": "minted", "expirationTimestamp": "2099-01-01T00:00:00Z"})
    found = login(kubeconfig(tmp_path / "config", "a", user=user))
    assert (found.headers, found.renew_at < float("inf")) == ({"Authorization": "Bearer minted"}, True)
    assert "minted" not in repr(found)


def test_a_plugin_may_give_a_certificate(tmp_path):
    write_certificate(certificate := tmp_path / "crt", key := tmp_path / "key")
    user = plugin("", {"clientCertificateData": certificate.read_text(), "clientKeyData": key.read_text()})
    assert login(kubeconfig(tmp_path / "config", "a", user=user)).headers == {}


def test_a_plugin_is_found_though_it_is_given_another_path(tmp_path):
    user = plugin("", env=[{"name": "PATH", "value": str(tmp_path)}])
    assert login(kubeconfig(tmp_path / "config", "a", user=user)).headers == {"Authorization": "Bearer minted"}


def test_a_failing_plugin_shows_its_own_words(tmp_path, capfd):
    with pytest.raises(ClusterError, match="credential plugin of context a failed: sh exited with status 7"):
        login(kubeconfig(tmp_path / "config", "a", user=plugin("echo session expired >&2; exit 7")))
    assert capfd.readouterr().err == "session expired\n"


@pytest.mark.parametrize(
    ("user", "message"),
    [
        (plugin("", command="/absent", installHint="Install it."), "No such file or directory. Install it."),
        (plugin("echo hello"), "not an ExecCredential"),
        (plugin("", apiVersion="client.authentication.k8s.io/v1beta1"), "the kubeconfig asks for"),
        (plugin("", {"clientKeyData": "alone"}), "a token, or a certificate with its key"),
        (plugin("", interactiveMode="Always"), "standard input is not a terminal"),
    ],
)
def test_a_plugin_that_cannot_be_used_is_named_with_the_cause(tmp_path, user, message):
    with pytest.raises(ClusterError, match=message):
        login(kubeconfig(tmp_path / "config", "a", user=user))


def test_the_timeout_kills_the_plugin_and_its_children(tmp_path, monkeypatch):
    monkeypatch.setattr(exec_plugin, "_TIMEOUT", 1)
    user = plugin(f"sleep {HANG_SECONDS * 2} & echo $$ $! > {tmp_path}/pids; wait")
    with pytest.raises(ClusterError, match="did not finish in 1 s"):
        login(kubeconfig(tmp_path / "config", "a", user=user))

    def has_ended(pid):
        try:
            return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    eventually(lambda: all(map(has_ended, (tmp_path / "pids").read_text().split())))


def test_doctor_with_piped_output_shows_the_prompt_reads_the_terminal_and_logs_in_once(tmp_path, server):
    asking = f'echo "$KUBERNETES_EXEC_INFO" >> {tmp_path}/runs; echo Code: >&2; read code; test "$code" = 123 || exit 1'
    path = kubeconfig(tmp_path / "config", "a", user=plugin(asking), **server.cluster)
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"123\n" * 2)
    command = berth_command("doctor", "--kubeconfig", path, "--fail-on", "never")
    done = subprocess.run(command, stdin=terminal, capture_output=True, text=True, timeout=HANG_SECONDS)
    os.close(keyboard), os.close(terminal)
    assert (done.returncode, done.stderr.count("Code:")) == (0, 1), done.stderr
    (run,) = (tmp_path / "runs").read_text().splitlines()
    assert ('"interactive":true' in run, set(server.authorizations)) == (True, {"Bearer minted"})


def test_a_401_runs_the_plugin_again(tmp_path):
    async def run():
        async with serving(script(refusal(401), {}, {})[0], plugin(f"echo >> {tmp_path}/runs")) as client:
            return [await client.get("/"), await client.get("/")]

    assert (asyncio.run(run()), (tmp_path / "runs").read_text()) == ([{}, {}], "\n\n")


def test_a_renewal_that_hangs_delays_no_request_while_the_token_lasts(tmp_path, monkeypatch):
    monkeypatch.setattr(Login, "renew_at", 0)
    expiry = (datetime.now(UTC) + timedelta(hours=1)).isoformat()
    hang_when_run_again = f"cd {tmp_path}; test -e ran && echo $$ > hung && exec sleep {HANG_SECONDS * 2}; touch ran"

    async def answer(request):
        return web.json_response({})

    async def run():
        user = plugin(hang_when_run_again, {"token": "minted", "expirationTimestamp": expiry})
        async with serving(answer, user) as client, asyncio.timeout(HANG_SECONDS):
            while not ((tmp_path / "hung").exists() and (tmp_path / "hung").read_text()):
                await client.get("/")
            return await client.get("/")

    assert asyncio.run(run()) == {}
    assert not psutil.pid_exists(int((tmp_path / "hung").read_text()))
