"""Checks rights before the work begins. A missing one would otherwise show only as a watch that never comes up."""

from collections.abc import Iterable

from berth.errors import ClusterError
from berth.kube.kinds import plural
from berth.kube.meta import KubeObject
from berth.live.client import ApiClient, ApiError
from berth.live.paths import collection_path


async def check_reads(client: ApiClient, reader: str, kinds: Iterable[type[KubeObject]], lease_path: str = "") -> None:
    try:
        for kind in kinds:
            what = plural(kind.__name__)
            await client.request("GET", collection_path(kind), params={"limit": "1"})
        if lease_path:
            what = "its Lease"
            await client.read(lease_path)
    except ApiError as error:
        fix = ". Install Berth's kinds: berth crds | kubectl apply -f -" if error.status == 404 else ""
        raise ClusterError(f"The {reader} cannot read {what}: {error}{fix}") from None
