"""Serves /healthz, /readyz and /metrics by combining the responses of all the controller processes."""

from collections.abc import Iterable

import aiohttp
from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Metric, generate_latest
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector


def health_of_all(sockets: dict[str, str], with_metrics: bool = True) -> list[web.RouteDef]:
    """The health and metrics routes. `sockets` has each controller's Unix socket, by name."""

    async def relay(request: web.Request) -> web.Response:
        answers = {name: await _ask(socket, request.path) for name, socket in sockets.items()}
        if request.path == "/metrics":
            return web.Response(body=_merged(answers), headers={"Content-Type": CONTENT_TYPE_LATEST})
        failing = [name for name, answer in answers.items() if answer is None]
        return web.Response(
            status=503 if failing else 200, text=f"not ok: {', '.join(failing)}\n" if failing else "ok\n"
        )

    return [web.get(path, relay) for path in ("/healthz", "/readyz", *["/metrics"] * with_metrics)]


async def _ask(socket: str, path: str) -> str | None:
    timeout = aiohttp.ClientTimeout(total=5)
    try:
        async with (
            aiohttp.ClientSession(connector=aiohttp.UnixConnector(socket), timeout=timeout) as session,
            session.get(f"http://localhost{path}") as response,
        ):
            return await response.text() if response.ok else None
    except (aiohttp.ClientError, TimeoutError):
        return None


def _merged(pages: dict[str, str | None]) -> bytes:
    families: dict[str, Metric] = {}
    for name, page in pages.items():
        for family in text_string_to_metric_families(page or ""):
            merged = families.setdefault(family.name, Metric(family.name, family.documentation, family.type))
            merged.samples += [each._replace(labels=each.labels | {"controller": name}) for each in family.samples]

    class Relayed(Collector):
        def collect(self) -> Iterable[Metric]:
            return families.values()

    registry = CollectorRegistry()
    registry.register(Relayed())
    return generate_latest(registry)
