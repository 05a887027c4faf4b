import asyncio
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from berth.runtime.client.api import ApiClient, ApiError
from berth.runtime.client.kubeconfig import Context
from tests.runtime.logins import write_chain


def get(cluster):
    async def run():
        async with ApiClient(Context("a", "default", cluster, {})) as client:
            return await client.request("GET", "/api", attempts=1)

    return asyncio.run(run())


@pytest.mark.parametrize("name", ["root", "intermediate", "server"])
def test_any_certificate_of_the_servers_chain_may_be_the_authority(server, name):
    assert get(server.cluster | {"certificate-authority": str(Path(server.authority).with_stem(name))})


def test_a_proxy_with_no_scheme_is_asked_for_a_tunnel_and_its_refusal_hides_the_password(server):
    with HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as proxy:
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        with pytest.raises(ApiError, match=r"the proxy answered HTTP 501 Unsupported method \('CONNECT'\)$"):
            get(server.cluster | {"proxy-url": f"user:secret@127.0.0.1:{proxy.server_port}"})


def test_another_intermediate_of_the_same_name_is_refused(server, tmp_path):
    write_chain(tmp_path)
    with pytest.raises(ApiError, match="CERTIFICATE_VERIFY_FAILED"):
        get(server.cluster | {"certificate-authority": str(tmp_path / "intermediate.crt")})
