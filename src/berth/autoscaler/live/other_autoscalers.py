"""Looks for what a cluster-autoscaler leaves in the cluster that it serves, wherever it runs itself."""

from datetime import UTC, datetime, timedelta

from berth.runtime.client.api import ApiClient, ApiError
from berth.runtime.client.paths import api_path

_STALE = timedelta(minutes=10)


async def sign_of_cluster_autoscaler(client: ApiClient) -> str | None:
    """Names a cluster-autoscaler's Lease or status ConfigMap, if there is one. Being forbidden to look counts too."""
    leases = api_path("coordination.k8s.io/v1", "Lease")
    try:
        for lease in (await client.get(leases, fieldSelector="metadata.name=cluster-autoscaler"))["items"]:
            renewed = lease.get("spec", {}).get("renewTime")
            if renewed and datetime.now(UTC) - datetime.fromisoformat(renewed) < _STALE:
                return f"Lease/{lease['metadata']['namespace']}/cluster-autoscaler"
        reports = await client.get(api_path("v1", "ConfigMap"), fieldSelector="metadata.name=cluster-autoscaler-status")
    except ApiError as error:
        if error.status != 403:
            raise
        return "its Lease or status ConfigMap, which Berth may not list to rule it out"
    return next(
        (f"ConfigMap/{each['metadata']['namespace']}/cluster-autoscaler-status" for each in reports["items"]), None
    )
