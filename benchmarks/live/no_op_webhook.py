"""A webhook that allows every binding, on the guard's HTTP server. Takes a port, a certificate and a key."""

import ssl
import sys

import msgspec
from aiohttp import web

from berth.runtime.admission import review_answer


async def allow(request):
    uid = msgspec.json.decode(await request.read())["request"]["uid"]
    return web.Response(body=review_answer(uid, allowed=True), content_type="application/json")


def main():
    port, certificate, key = sys.argv[1:]
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate, key)
    application = web.Application()
    application.add_routes([web.post("/validate-binding", allow)])
    web.run_app(application, host="127.0.0.1", port=int(port), ssl_context=tls, access_log=None)


if __name__ == "__main__":
    main()
