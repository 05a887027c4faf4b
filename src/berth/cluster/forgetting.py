"""Frees what a cluster's indexes still hold of objects that have gone."""

from berth.cluster.state import Cluster
from berth.kube.objects.pod import Pod


def forget_gone(cluster: Cluster) -> None:
    """A process that never ends calls it now and then, outside any what-if. It costs little if little has gone."""
    cluster.nodes.forget_unused()  # reading `nodes` frees the rows of those that are gone
    # A watch decodes the labels of each version of a pod anew, so most answers are for labels that no pod has.
    for index in (cluster.services, cluster.budgets, *cluster.occupancy.selector_indexes):
        index.forget_if_over(2 * len(cluster.all(Pod)))
