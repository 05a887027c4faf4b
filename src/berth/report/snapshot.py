"""Writes documents as one List, an item at a time."""

from typing import BinaryIO

import msgspec

from berth.config.input import Input
from berth.kube.objects.kinds import REGISTRY
from berth.kube.read.documents import Document
from berth.kube.read.inventory import Inventory
from berth.kube.read.scrub import scrubbed
from berth.kube.read.trim import trimmed
from berth.progress import Progress, reporting, silent
from berth.report.data import as_yaml


def write_snapshot(
    stream: BinaryIO,
    documents: list[Document],
    inventory: Inventory,
    read: Input,
    as_json: bool,
    progress: Progress = silent,
) -> None:
    """`inventory` has the warnings, and says which kinds were not listed. Reading the snapshot gives both again."""
    listed = sorted({kind.__name__ for kind in REGISTRY.kinds} - inventory.unlisted)
    head = {"apiVersion": "v1", "kind": "List", "warnings": inventory.warnings, "input": read, "listedKinds": listed}
    head["scheduler"] = inventory.scheduler.overridden_by(inventory.scheduler_flags)
    items = (scrubbed(trimmed(each.manifest())) for each in reporting(progress, "Writing the snapshot", documents))
    if as_json:
        stream.write(msgspec.json.encode(head).removesuffix(b"}") + b',"items":[')
        stream.writelines(
            (b",\n" if number else b"\n") + msgspec.json.encode(item) for number, item in enumerate(items)
        )
        stream.write(b"\n]}\n")
    else:
        stream.write(as_yaml(head) + (b"items:\n" if documents else b"items: []\n"))
        stream.writelines(as_yaml([item]) for item in items)
    stream.flush()
