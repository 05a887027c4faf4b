"""Runs several controllers, each in a process of its own, behind one address for health and metrics."""

import asyncio
import contextlib
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import aiohttp
import msgspec
from aiohttp import web
from msgspec.structs import replace
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Metric, generate_latest
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector

from berth.errors import BerthError
from berth.live.process import run_until_signalled
from berth.live.serving import listening, serving_webhooks
from berth.live.settings import WEBHOOK_PATHS, RunSettings
from berth.live.webhook_relay import relayed


class ControllerStoppedError(BerthError):
    def __init__(self, name: str, status: int) -> None:
        super().__init__(f"The {name} stopped, with status {status}.")
        self.exit_status = status if status in (2, 3) else 4


def supervise(names: list[str], settings: RunSettings) -> None:
    with tempfile.TemporaryDirectory() as folder:
        run_until_signalled(_supervise({name: str(Path(folder, name)) for name in names}, settings))


async def _supervise(sockets: dict[str, str], settings: RunSettings) -> None:
    """If one controller stops, all do, and whatever runs Berth starts it again."""

    async def relay(request: web.Request) -> web.Response:
        answers = {name: await _ask(socket, request.path) for name, socket in sockets.items()}
        if request.path == "/metrics":
            return web.Response(body=_merged(answers), headers={"Content-Type": CONTENT_TYPE_LATEST})
        failing = [name for name, answer in answers.items() if answer is None]
        return web.Response(
            status=503 if failing else 200, text=f"not ok: {', '.join(failing)}\n" if failing else "ok\n"
        )

    children = {}
    health, webhook = [web.get(path, relay) for path in ("/healthz", "/readyz")], settings.webhook
    hooks = {name: f"{socket}-webhook" for name, socket in sockets.items() if name in WEBHOOK_PATHS}
    async with contextlib.AsyncExitStack() as stack:
        await stack.enter_async_context(listening([*health, web.get("/metrics", relay)], settings.metrics))
        # One webhook is served by its own process, which saves every request a hop.
        if webhook and len(hooks) > 1:
            routes = await stack.enter_async_context(
                relayed({WEBHOOK_PATHS[name]: each for name, each in hooks.items()})
            )
            await stack.enter_async_context(serving_webhooks(routes + health, webhook))
        try:
            for name, socket in sockets.items():
                behind = (
                    replace(webhook, address=hooks[name]) if webhook and len(hooks) > 1 and name in hooks else webhook
                )
                own = msgspec.json.encode(replace(settings, metrics=socket, webhook=behind))
                command = (sys.executable, "-m", "berth.live.supervised", name, own)
                children[name] = await asyncio.create_subprocess_exec(*command, stdin=asyncio.subprocess.PIPE)
            endings = {asyncio.create_task(child.wait()): name for name, child in children.items()}
            first = (await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED))[0].pop()
            raise ControllerStoppedError(endings[first], first.result())
        finally:
            for child in children.values():
                with contextlib.suppress(ProcessLookupError):
                    child.terminate()
            await asyncio.gather(*(child.wait() for child in children.values()))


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
