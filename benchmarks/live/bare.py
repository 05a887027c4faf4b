"""Bind requests with no scheduler behind them, from a client that costs next to nothing."""

import asyncio
import json
from urllib.parse import urlsplit

from benchmarks.live.observer import credentials_from
from benchmarks.live.workloads import mixed
from benchmarks.synthetic import node_name

IN_FLIGHT = 32


class BareBinder:
    def __init__(self, plane):
        self._credentials = credentials_from(plane.kubeconfig_of("kube-scheduler"))
        self._idle = []

    def request(self, namespace, pod, node):
        body = json.dumps({"metadata": {"name": pod}, "target": {"kind": "Node", "name": node}})
        headers = self._credentials.headers | {"Host": "127.0.0.1", "Content-Type": "application/json"}
        lines = [f"{name}: {value}" for name, value in (headers | {"Content-Length": len(body)}).items()]
        return "\r\n".join(
            [f"POST /api/v1/namespaces/{namespace}/pods/{pod}/binding HTTP/1.1", *lines, "", body]
        ).encode()

    def requests(self, pods, nodes, shapes):
        return [
            self.request(app.namespace, f"{app.name}-{number}", node_name(number % nodes))
            for app, number in mixed(pods, shapes)
        ]

    async def connect(self):
        server = urlsplit(self._credentials.server)
        for _ in range(IN_FLIGHT):
            self._idle.append(await asyncio.open_connection(server.hostname, server.port, ssl=self._credentials.tls))

    async def send(self, request):
        if not self._idle:
            await self.connect()
        reader, writer = connection = self._idle.pop()
        writer.write(request)
        head = await reader.readuntil(b"\r\n\r\n")
        body = await reader.readexactly(int(head.partition(b"Content-Length: ")[2].split()[0]))
        assert head.startswith(b"HTTP/1.1 201"), body
        self._idle.append(connection)

    async def send_all(self, requests):
        async def work(queue):
            for request in queue:
                await self.send(request)

        queue = iter(requests)
        await asyncio.gather(*(work(queue) for _ in range(IN_FLIGHT)))

    def close(self):
        for _, writer in self._idle:
            writer.transport.abort()
