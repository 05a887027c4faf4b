"""Whether an object that was applied to a member cluster is ready."""

from berth.fleet.paths import condition_of, text_at
from berth.kube.objects.fleet import Json


def is_applied_object_ready(found: Json) -> bool:
    kind, status = found.get("kind"), found.get("status") or {}
    if kind in ("Deployment", "StatefulSet", "DaemonSet"):
        counted = (
            ("numberReady", "updatedNumberScheduled") if kind == "DaemonSet" else ("readyReplicas", "updatedReplicas")
        )
        wanted = status.get("desiredNumberScheduled", 0) if kind == "DaemonSet" else found["spec"].get("replicas", 1)
        is_current = status.get("observedGeneration", 0) >= found["metadata"].get("generation", 0)
        return bool(is_current) and all(status.get(name, 0) >= wanted for name in counted)
    if kind == "Job":
        return bool(status.get("ready") or status.get("completionTime"))
    ready = condition_of(found, "Ready")
    if kind == "Pod" and text_at(found, "status.phase") == "Succeeded":
        return True
    return ready.get("status") == "True" if ready else kind != "Pod"
