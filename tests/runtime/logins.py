"""Kubeconfigs, exec plugins, and an HTTPS server on loopback that is both an OIDC provider and an empty cluster."""

import asyncio
import base64
import json
import ssl
import sys
import threading
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from urllib.parse import parse_qsl

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from berth.config.target import Target
from berth.runtime.client.credentials import find_context, log_in

EXEC_API = "client.authentication.k8s.io/v1"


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


def login(path=None):
    return asyncio.run(log_in(find_context(Target(path and str(path)))))


def plugin(script, status=None, **fields):
    """A user whose plugin runs the shell script, and then gives the status."""
    credential = json.dumps({"apiVersion": EXEC_API, "kind": "ExecCredential", "status": status or {"token": "minted"}})
    config = {"apiVersion": EXEC_API, "command": "sh", "interactiveMode": "IfAvailable"}
    return {"exec": config | {"args": ["-c", f'{script}\nprintf %s "$0"', credential]} | fields}


def berth_command(*arguments):
    return [sys.executable, "-m", "berth", *map(str, arguments)]


def jwt(seconds_left, name="old"):
    claims = json.dumps({"exp": int(time.time() + seconds_left), "name": name})
    return f"e30.{base64.urlsafe_b64encode(claims.encode()).decode().rstrip('=')}.c2ln"


def write_chain(folder):
    """Writes root.crt, intermediate.crt and server.crt, each signed by the one before, and their keys."""
    issuer, now = None, datetime.now(UTC)
    for name in ("root", "intermediate", "server"):
        key = ec.generate_private_key(ec.SECP256R1())
        subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
        issuer_name, issuer_key = issuer or (subject, key)
        certificate = (
            x509.CertificateBuilder(issuer_name, subject, key.public_key(), x509.random_serial_number())
            .not_valid_before(now - timedelta(hours=1))
            .not_valid_after(now + timedelta(days=1))
            .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), critical=False)
            .add_extension(x509.BasicConstraints(ca=name != "server", path_length=None), critical=True)
            .sign(issuer_key, hashes.SHA256())
        )
        (folder / f"{name}.crt").write_bytes(certificate.public_bytes(Encoding.PEM))
        (folder / f"{name}.key").write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
        issuer = subject, key


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        if self.path == "/.well-known/openid-configuration":
            return self.answer(200, {"token_endpoint": f"{server.url}/token"})
        server.authorizations.append(self.headers["Authorization"])
        groups = [{"name": "apps", "versions": [{"groupVersion": "apps/v1"}]}]
        return self.answer(200, {"metadata": {}, "items": [], "groups": groups})

    def do_POST(self):
        server = self.server
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        header = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        if (header or (form.get("client_id"), form.get("client_secret"))) != server.client:
            return self.answer(401, {"error": "invalid_client"})
        if form["refresh_token"] != f"refresh-{server.refreshes}":
            return self.answer(400, {"error": "invalid_grant", "error_description": form["refresh_token"]})
        server.refreshes += 1
        tokens = {"access_token": "unused", "id_token": server.id_token, "refresh_token": f"refresh-{server.refreshes}"}
        return self.answer(200, {name: token for name, token in tokens.items() if name != server.omits})

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", len(data := json.dumps(body).encode()))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


class LoginServer(ThreadingHTTPServer):
    """Each refresh token works once. `client` is a pair to expect in the form, or `ID:SECRET` in the header."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        write_chain(folder)
        (chain := folder / "chain").write_text(
            "".join((folder / f"{n}.crt").read_text() for n in ("server", "intermediate"))
        )
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(chain, folder / "server.key")
        self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url, self.authority = f"https://127.0.0.1:{self.server_port}", str(folder / "intermediate.crt")
        self.cluster = {"server": self.url, "certificate-authority": self.authority}
        self.client, self.id_token, self.omits = ("berth", None), jwt(3600, "new"), ""
        self.refreshes, self.authorizations = 0, []

    def oidc_user(self, **changes):
        config = {"idp-issuer-url": self.url, "idp-certificate-authority": self.authority, "client-id": "berth"}
        config |= {"id-token": jwt(-1), "refresh-token": "refresh-0"} | changes
        return {"auth-provider": {"name": "oidc", "config": {key: value for key, value in config.items() if value}}}


@contextmanager
def login_server(folder):
    with LoginServer(folder) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
