"""Reads the manifests of a change."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from berth.changes.locations import Locator
from berth.changes.result import Location
from berth.errors import InputError
from berth.kube.objects.meta import KubeObject
from berth.kube.read.file_reader import FileReader
from berth.kube.read.files import add_document
from berth.kube.read.inventory import Inventory
from berth.kube.read.scope import Scope
from berth.progress import Progress, silent

HELM_HOOK = "helm.sh/hook"
_APPLY_HOOKS = {"pre-install", "post-install", "pre-upgrade", "post-upgrade"}


@dataclass
class Change:
    inventory: Inventory
    deletions: Scope
    without: Sequence[str]
    objects: dict[str, KubeObject] = field(default_factory=dict)  # by reference, those of the kinds that Berth reads
    locations: dict[str, Location] = field(default_factory=dict)


def read_change(
    paths: Sequence[str],
    namespace: str | None = None,
    without: Sequence[str] = (),
    chart_dir: str | None = None,
    progress: Progress = silent,
) -> Change:
    """Raises InputError if nothing of the change can be understood, so that it is never taken for a safe one."""
    if not (paths or without):
        raise InputError("Name the change: files, folders, - for standard input, or --without for a deletion.")
    inventory, texts, count = Inventory(), dict[str, bytes](), 0
    change, locators = Change(inventory, Scope(namespace, without), without), dict[str, Locator]()
    in_namespace = Scope(namespace)
    for source, document in FileReader(inventory, progress, texts).documents(paths):
        count += 1
        if source not in locators:
            locators[source] = Locator(source, texts.pop(source, b""), chart_dir)
        location = locators[source].locate(document)
        (sourced,) = in_namespace.apply([(source, document)])
        if (found := add_document(inventory, *sourced)) and _is_applied(found):
            change.objects[found.ref], change.locations[found.ref] = found, location
    gaps = [each for each in inventory.warnings if each.code in ("unrendered", "empty-input")]
    if (
        paths
        and not change.objects
        and (not count or inventory.unmodelled or any(e.code == "unrendered" for e in gaps))
    ):
        causes = [f"{each.message} {each.fix or ''}".rstrip() for each in gaps[:3]]
        causes += (f"Berth cannot tell which pods {each.ref} makes." for each in inventory.unmodelled[:3])
        raise InputError(f"Nothing of the change could be checked. {' '.join(causes)}".rstrip())
    return change


def _is_applied(found: KubeObject) -> bool:
    """`helm template` also prints the hooks for tests, rollbacks and deletion."""
    hooks = found.metadata.annotations.get(HELM_HOOK)
    return hooks is None or not _APPLY_HOOKS.isdisjoint(each.strip() for each in hooks.split(","))
