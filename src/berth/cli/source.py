"""Gets a command its cluster."""

import gc

from berth.cluster.state import Cluster
from berth.errors import InputError
from berth.kube.files import read_inventory
from berth.progress import Progress
from berth.reason import Reason
from berth.workloads.prepare import prepare_cluster


def read_cluster(files: list[str] | None, progress: Progress) -> tuple[Cluster, list[Reason]]:
    if not files:
        raise InputError("Name the cluster's objects with -f FILE, -f DIR or -f - for standard input.")
    # Nothing that is loaded becomes garbage, and looking for some in a large cluster takes seconds.
    gc.disable()
    try:
        return prepare_cluster(read_inventory(files, progress))
    finally:
        gc.freeze()
        gc.enable()
