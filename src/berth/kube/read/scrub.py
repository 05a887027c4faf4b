"""Removes from a document the fields that might hold a secret. None of them affects scheduling."""

from typing import Any

from berth.kube.injectors import INJECTION_KEYS
from berth.kube.objects.attach_errors import NO_SLOT_ERROR, says_node_is_full
from berth.kube.objects.openshift import INSTANCE_TYPE_FIELDS, SPOT_FIELDS

LEFT_OUT = "left out"  # in place of free text
_CONTAINER_LISTS = ("containers", "initContainers", "ephemeralContainers")
_RUNS_SOMETHING = ("command", "args", "lifecycle", "livenessProbe")
_PROBE_TIMING = ("initialDelaySeconds", "periodSeconds", "successThreshold", "failureThreshold")
_FREE_FORM = (
    "managedFields",
    "mountOptions",
    "volumeAttributes",
    "options",
    "gitRepo",
    "attachmentMetadata",
    "providerStatus",
    "userData",
)
_DROPPED_FROM: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(_CONTAINER_LISTS, _RUNS_SOMETHING),
    "env": ("value",),
    "devices": ("data",),  # what a DRA driver reports in a claim's status
    **dict.fromkeys(("terminated", "waiting"), ("message",)),  # a container's last output, or the command that failed
}
_MACHINE_TYPE_AND_LOCATION = (*INSTANCE_TYPE_FIELDS, *SPOT_FIELDS, "placement", "zone", "region", "location")
_NAMES_CHOSEN_BY_USERS = ("labels", "matchLabels", "nodeSelector", "attributes", "counters")
# Tools keep tokens, and whole copies of an object, in annotations. So only those that affect scheduling stay.
_KEPT_ANNOTATIONS = (
    "berth.dev/",
    "sandbox.berth.dev/",
    "autoscaling.keda.sh/paused",
    "autoscaling.openshift.io/machineautoscaler",
    "capacity.cluster-autoscaler.kubernetes.io/",
    "cluster-autoscaler.kubernetes.io/",
    "cluster.x-k8s.io/",
    "deployment.kubernetes.io/",
    "hypershift.openshift.io/nodePool",
    "karpenter.sh/",
    "kubernetes.io/config.mirror",
    "machine.openshift.io/",
    "machineconfiguration.openshift.io/currentConfig",
    "machineconfiguration.openshift.io/desiredConfig",
    "pv.kubernetes.io/",
    "resource.kubernetes.io/",
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
    "volume.kubernetes.io/",
    "volume.beta.kubernetes.io/storage-",
    "volumes.kubernetes.io/",
)


_MESSAGES = ("failureMessage", "errorMessage")  # free text from the cloud provider
_WHOLE_COPY = "cluster.x-k8s.io/conversion-data"


def scrubbed(value: Any, field: str = "") -> Any:
    if field in _MESSAGES:
        return value and LEFT_OUT
    if isinstance(value, list):
        return [scrubbed(item, field) for item in value]
    if not isinstance(value, dict) or field in _NAMES_CHOSEN_BY_USERS:
        return value
    if field == "annotations":
        return {
            key: text
            for key, text in value.items()
            if key in INJECTION_KEYS or (key.startswith(_KEPT_ANNOTATIONS) and key != _WHOLE_COPY)
        }
    if field in ("attachError", "detachError"):  # free text from the CSI driver
        return value | {"message": NO_SLOT_ERROR if says_node_is_full(str(value.get("message"))) else LEFT_OUT}
    if field == "providerSpec":  # its fields are each provider's own
        settings = value["value"] if isinstance(value.get("value"), dict) else {}
        return {"value": {key: item for key, item in settings.items() if key in _MACHINE_TYPE_AND_LOCATION}}
    if field in ("readinessProbe", "startupProbe"):
        return {key: item for key, item in value.items() if key in _PROBE_TIMING and isinstance(item, int)}
    if field == "parameters":
        return {key: text for key, text in value.items() if key.startswith("csi.storage.k8s.io/")}
    if field == "selector" and all(isinstance(item, str) for item in value.values()):
        return value  # a Service's, whose keys are labels
    dropped = _FREE_FORM + _DROPPED_FROM.get(field, ())
    return {
        key: scrubbed(item, key) if type(item) in (dict, list) or key in _MESSAGES else item
        for key, item in value.items()
        if key not in dropped
    }
