"""Writes a pod's status: its PodScheduled condition and its nominated node."""

from berth.kube.objects.pod import Pod
from berth.runtime.client.api import STRATEGIC_MERGE, ApiClient, timestamp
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


async def patch_status(client: ApiClient, pod: Pod, status: object) -> None:
    body = {"metadata": {"uid": pod.metadata.uid}, "status": status}
    await client.send_cheaply("PATCH", f"{object_path(pod)}/status", body, STRATEGIC_MERGE)
