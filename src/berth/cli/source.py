"""Gets a command its cluster."""

import gc

from berth.cluster.state import Cluster
from berth.kube.files import read_inventory
from berth.kube.inventory import Inventory
from berth.live.target import Management, Target
from berth.progress import Progress
from berth.reason import Reason
from berth.workloads.prepare import prepare_cluster


def read_cluster(
    files: list[str] | None, progress: Progress, target: Target, management: Management | None = None
) -> tuple[Cluster, list[Reason]]:
    # Nothing that is loaded becomes garbage, and looking for some in a large cluster takes seconds.
    gc.disable()
    try:
        return prepare_cluster(
            read_inventory(files, progress) if files else _read_live(target, management or Management(), progress)
        )
    finally:
        gc.freeze()
        gc.enable()


def _read_live(target: Target, management: Management, progress: Progress) -> Inventory:
    from berth.live.listing import read_live_inventory  # files need none of the network libraries

    return read_live_inventory(target, management, progress)
