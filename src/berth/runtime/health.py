"""/healthz, /readyz and /metrics."""

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from berth.runtime.informer.cache import InformerCache


def health_routes(cache: InformerCache, with_metrics: bool = True) -> list[web.RouteDef]:
    async def healthy(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def ready(_: web.Request) -> web.Response:
        if cache.current.is_set():
            return web.Response(text="ok\n")
        return web.Response(status=503, text="the caches are not current\n")

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    return [web.get("/healthz", healthy), web.get("/readyz", ready), *[web.get("/metrics", metrics)] * with_metrics]
