"""Builds TLS contexts that trust the certificates that client-go trusts."""

import base64
import ssl
import tempfile
from pathlib import Path


def data_or_file(data: str, path: str) -> bytes | None:
    """The content of a pair of kubeconfig fields such as `client-key-data` and `client-key`. None if both are unset."""
    return base64.b64decode(data) if data else Path(path).read_bytes() if path else None


def tls_context(authorities: bytes | None) -> ssl.SSLContext:
    """A context that trusts these PEM certificates, or with None the system's."""
    pem = None if authorities is None else authorities.decode("ascii", errors="ignore")
    if pem == "":
        raise ValueError("its certificate authority is empty")
    tls = ssl.create_default_context(cadata=pem)
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # kubectl takes the looser certificates of older clusters
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # and an intermediate CA without its root
    return tls


def use_client_certificate(tls: ssl.SSLContext, certificate: bytes, key: bytes) -> None:
    with tempfile.TemporaryDirectory() as folder:  # the ssl module loads a key only from a file
        (path := Path(folder, "client.pem")).write_bytes(certificate + b"\n" + key)
        use_client_certificate_files(tls, str(path), None)


def use_client_certificate_files(tls: ssl.SSLContext, certificate: str, key: str | None) -> None:
    """Loads the files where they are, which needs no folder that can be written."""
    try:
        tls.load_cert_chain(certificate, key, password="")
    except ssl.SSLError:
        raise ValueError("its client certificate and key are not a matching, unencrypted PEM pair") from None
    except OSError as error:  # its own text names no file
        raise ValueError(f"{' or '.join(filter(None, (certificate, key)))}: {error.strerror}") from None
