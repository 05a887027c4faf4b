"""A scheduler's writes with no scheduler behind them, from a client that costs next to nothing."""

import asyncio
import json
from urllib.parse import urlsplit

from benchmarks.live.observer import credentials_from
from benchmarks.synthetic import CREATED
from berth.kube.objects.storage import SELECTED_NODE
from berth.runtime.client.api import MERGE, STRATEGIC_MERGE

IN_FLIGHT = 32


class BareClient:
    """Builds requests beforehand, as bytes, and sends them with kube-scheduler's account."""

    def __init__(self, plane):
        self._credentials = credentials_from(plane.kubeconfig_of("kube-scheduler"))
        self._idle = []

    def binding(self, namespace, pod, node):
        body = {"metadata": {"name": pod}, "target": {"kind": "Node", "name": node}}
        return self._request("POST", namespace, f"pods/{pod}/binding", body)

    def node_selection(self, namespace, claim, node):
        body = {"metadata": {"annotations": {SELECTED_NODE: node}}}
        return self._request("PATCH", namespace, f"persistentvolumeclaims/{claim}", body, MERGE)

    def nomination(self, namespace, pod, node):
        return self._condition(namespace, pod, ("PodScheduled", "False", "Unschedulable"), nominatedNodeName=node)

    def disruption(self, namespace, pod):
        return self._condition(namespace, pod, ("DisruptionTarget", "True", "PreemptionByScheduler"))

    def deletion(self, namespace, pod):
        return self._request("DELETE", namespace, f"pods/{pod}", {})

    def _condition(self, namespace, pod, values, **status):
        condition = dict(zip(("type", "status", "reason"), values, strict=True)) | {"lastTransitionTime": CREATED}
        body = {"status": status | {"conditions": [condition]}}
        return self._request("PATCH", namespace, f"pods/{pod}/status", body, STRATEGIC_MERGE)

    def _request(self, method, namespace, path, body, content_type="application/json"):
        text = json.dumps(body)
        own = {"Host": "127.0.0.1", "Content-Type": content_type, "Content-Length": len(text)}
        lines = [f"{name}: {value}" for name, value in (self._credentials.headers | own).items()]
        return "\r\n".join([f"{method} /api/v1/namespaces/{namespace}/{path} HTTP/1.1", *lines, "", text]).encode()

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
        length = head.partition(b"Content-Length: ")[2].split()
        body = await (reader.readexactly(int(length[0])) if length else reader.readuntil(b"\r\n0\r\n\r\n"))
        assert head.startswith(b"HTTP/1.1 20"), body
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
