"""Writes a pod's PodScheduled condition and nominated node, and reads the pod after a write that got no answer."""

import asyncio
from typing import Any

from berth.kube.objects.pod import Pod
from berth.runtime.client.api import STRATEGIC_MERGE, ApiClient, ApiError, backoff, timestamp
from berth.runtime.client.paths import object_path


async def report_unscheduled(client: ApiClient, pod: Pod, reason: str, message: str, nominated: str) -> None:
    """Sets PodScheduled=False with this reason, unless the pod, as last observed, already says so."""
    known = pod.unscheduled
    if known and (known.reason, known.message, pod.nominated_node) == (reason, message, nominated):
        return
    condition = {"type": "PodScheduled", "status": "False", "reason": reason, "message": message}
    condition |= {} if known else {"lastTransitionTime": timestamp()}
    status = {"conditions": [condition], "nominatedNodeName": nominated or None}
    await patch_status(client, pod, status)


async def patch_status(client: ApiClient, pod: Pod, status: object, dry_run: bool = False) -> None:
    body = {"metadata": {"uid": pod.metadata.uid}, "status": status}
    query = "?dryRun=All" if dry_run else ""
    await client.send_cheaply("PATCH", f"{object_path(pod)}/status{query}", body, STRATEGIC_MERGE)


async def read_unless_deleted(client: ApiClient, pod: Pod) -> Any:
    """The pod as the API server has it, or None if it is gone, terminating or replaced. Retries until answered."""
    failures = 0
    while True:
        try:
            found = await client.find(object_path(pod))
        except ApiError as error:
            await asyncio.sleep(backoff(failures := failures + 1, error))
            continue
        is_same = found and found["metadata"]["uid"] == pod.metadata.uid
        return found if is_same and "deletionTimestamp" not in found["metadata"] else None
