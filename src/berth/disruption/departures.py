"""An index of the nodes and pods that are on their way out, so that no simulation has to scan for them."""

from berth.cluster.state import Cluster
from berth.disruption.pod_change import PodChange
from berth.kube.objects.node import Node
from berth.kube.objects.pod import Pod
from berth.kube.well_known import is_leaving


class Departures:
    def __init__(self, cluster: Cluster) -> None:
        self.leaving = {name for name, node in cluster.all(Node).items() if is_leaving(node)}
        self.unready = {name for name, node in cluster.all(Node).items() if node.is_unready}
        self.terminating = {key: pod for key, pod in cluster.all(Pod).items() if pod.terminating and pod.occupies_node}

    def notice_pod(self, change: PodChange) -> None:
        if change.is_terminating and change.new and change.new.occupies_node:
            self.terminating[change.key] = change.new
        else:
            self.terminating.pop(change.key, None)

    def notice_node(self, name: str, node: Node | None) -> None:
        (self.leaving.add if node and is_leaving(node) else self.leaving.discard)(name)
        (self.unready.add if node and node.is_unready else self.unready.discard)(name)
