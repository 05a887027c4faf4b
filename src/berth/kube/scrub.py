"""Takes out of a document whatever might hold a secret. None of it bears on placement."""

from typing import Any

_CONTAINER_LISTS = ("containers", "initContainers", "ephemeralContainers")
_RUNS_SOMETHING = ("command", "args", "lifecycle", "livenessProbe", "readinessProbe", "startupProbe")
_FREE_FORM = ("managedFields", "mountOptions", "volumeAttributes", "options", "gitRepo", "attachmentMetadata")
_NAMES_CHOSEN_BY_USERS = ("labels", "matchLabels", "nodeSelector")
_ANNOTATION_DOMAINS = ("kubernetes.io", "k8s.io", "x-k8s.io", "openshift.io", "karpenter.sh", "berth.dev")
_COMMAND_LINES = ("kubernetes.io/change-cause", "kubernetes.io/description")


def scrubbed(value: Any, field: str = "") -> Any:
    if isinstance(value, list):
        return [scrubbed(item, field) for item in value]
    if not isinstance(value, dict) or field in _NAMES_CHOSEN_BY_USERS:
        return value
    if field == "annotations":
        return {key: text for key, text in value.items() if _is_setting(key, str(text))}
    if field == "parameters":
        return {key: text for key, text in value.items() if key.startswith("csi.storage.k8s.io/")}
    if field == "selector" and all(isinstance(item, str) for item in value.values()):
        return value  # a Service's, whose keys are labels
    dropped: tuple[str, ...] = _FREE_FORM
    if field in _CONTAINER_LISTS:
        dropped += _RUNS_SOMETHING
    elif field == "env":
        dropped += ("value",)
    elif field in ("terminated", "waiting"):
        dropped += ("message",)  # a container's last output, or the command that failed
    return {key: scrubbed(item, key) for key, item in value.items() if key not in dropped}


def _is_setting(key: str, text: str) -> bool:
    """Short values under the platforms' own domains. Tools keep whole copies of an object in annotations."""
    domain = key.rpartition("/")[0]
    known = any(domain == suffix or domain.endswith(f".{suffix}") for suffix in _ANNOTATION_DOMAINS)
    return known and key not in _COMMAND_LINES and "{" not in text and "\n" not in text
