"""Plays the Service in front of the replicas' webhooks: each new connection goes to the next one that has started."""

import asyncio
import contextlib
import itertools


async def _copy(reader, writer):
    with contextlib.suppress(OSError), contextlib.closing(writer):
        while data := await reader.read(2**16):
            writer.write(data)
            await writer.drain()


@contextlib.asynccontextmanager
async def service(replicas):
    """Yields its port."""
    turns = itertools.count()

    async def connect(reader, writer):
        ports = [replica.webhook_port for replica in replicas if replica.serves_webhooks and replica.has_started]
        with contextlib.suppress(OSError, asyncio.CancelledError), contextlib.closing(writer):
            if ports:
                far_reader, far_writer = await asyncio.open_connection("127.0.0.1", ports[next(turns) % len(ports)])
                await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))

    with contextlib.closing(await asyncio.start_server(connect, "127.0.0.1", 0)) as listener:
        yield listener.sockets[0].getsockname()[1]
