"""An index of the nodes and pods that are on their way out, so that no simulation has to scan for them."""

from berth.cluster.state import Cluster
from berth.kube.objects.meta import KubeObject
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.kube.well_known import is_leaving


class Departures:
    def __init__(self, cluster: Cluster) -> None:
        self.leaving = {name for name, node in cluster.all(Node).items() if is_leaving(node)}
        self.unready = {name for name, node in cluster.all(Node).items() if node.is_unready}
        self.terminating = {key: pod for key, pod in cluster.all(Pod).items() if pod.terminating and pod.occupies_node}

    def notice(self, old: KubeObject | None, new: KubeObject | None) -> None:
        found = new or old
        if isinstance(found, Pod):
            self.terminating.pop(found.key, None)
            if new and found.terminating and found.occupies_node:
                self.terminating[found.key] = found
        elif isinstance(found, Node):
            (self.leaving.add if new and is_leaving(found) else self.leaving.discard)(found.name)
            (self.unready.add if new and found.is_unready else self.unready.discard)(found.name)
