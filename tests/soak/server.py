"""The soak's own client for the API server. It goes round the faulty proxy, and shares no code with Berth."""

import asyncio
import json
import ssl

import aiohttp

PATHS = {
    "CSINode": "/apis/storage.k8s.io/v1/{}csinodes",
    "Deployment": "/apis/apps/v1/{}deployments",
    "FleetWorkload": "/apis/berth.dev/v1alpha1/{}fleetworkloads",
    "Lease": "/apis/coordination.k8s.io/v1/{}leases",
    "LimitRange": "/api/v1/{}limitranges",
    "Machine": "/apis/cluster.x-k8s.io/v1beta2/{}machines",
    "MachineDeployment": "/apis/cluster.x-k8s.io/v1beta2/{}machinedeployments",
    "Node": "/api/v1/{}nodes",
    "Pod": "/api/v1/{}pods",
    "PodDisruptionBudget": "/apis/policy/v1/{}poddisruptionbudgets",
    "ResourceQuota": "/api/v1/{}resourcequotas",
    "StatefulSet": "/apis/apps/v1/{}statefulsets",
    "VolumeAttachment": "/apis/storage.k8s.io/v1/{}volumeattachments",
}
NO_ANSWER = (aiohttp.ClientError, OSError)


def path_of(kind, name="", namespace=""):
    return PATHS[kind].format(namespace and f"namespaces/{namespace}/") + (name and f"/{name}")


class Server:
    def __init__(self, plane):
        self.url = f"https://127.0.0.1:{plane.port}"
        self.tls = ssl.create_default_context(cafile=plane.folder / "serving.crt")
        self.tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        self._token = json.loads(plane.kubeconfig.read_text())["users"][0]["user"]["token"]

    async def __aenter__(self):
        self.session = aiohttp.ClientSession(
            self.url,
            connector=aiohttp.TCPConnector(ssl=self.tls, limit=0),
            headers={"Authorization": f"Bearer {self._token}"},
            timeout=aiohttp.ClientTimeout(),
            read_bufsize=2**20,
        )
        return self

    async def __aexit__(self, *_):
        await self.session.close()

    async def call(self, method, path, body=None):
        """Sends a request, and retries through a restart. Returns None if the object is gone, or exists already."""
        headers = {"Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json"}
        while True:
            try:
                async with self.session.request(method, path, json=body, headers=headers) as response:
                    if response.ok:
                        return await response.json()
                    if response.status in (404, 409) and (method == "GET" or await self._is_ready()):
                        return None
                    if response.status in (400, 422):
                        raise ValueError(f"{method} {path}: {await response.text()}")
            except NO_ANSWER:
                pass
            await asyncio.sleep(0.2)

    async def _is_ready(self):
        """A server that is starting does not know its custom kinds yet."""
        async with self.session.get("/readyz") as response:
            return response.ok
