"""NodeDeclaredFeatures: a pod that uses a new feature of the kubelet goes only to nodes that declare it."""

from collections.abc import Hashable, Iterator

from berth.kube.objects.pod_spec import PodSpec
from berth.reason import Reason
from berth.scheduling.cycle_state import CycleState, Rejection
from berth.scheduling.events import Change
from berth.scheduling.framework import Plugin, PodTraits

LACKS_FEATURE = "node-features"


class NodeDeclaredFeatures(Plugin):
    name = "NodeDeclaredFeatures"
    queueing_hints = {LACKS_FEATURE: [Change.NODE_ADDED_OR_UPDATED]}

    def applies_to(self, pod: PodTraits) -> bool:
        return bool(required_features(pod.shape.spec))

    def node_rules(self, pod: PodTraits) -> Hashable:
        return required_features(pod.shape.spec)

    def filter(self, state: CycleState) -> Iterator[Rejection]:
        if not state.config.has("NodeDeclaredFeatures"):
            return
        nodes, required = state.nodes, required_features(state.shape.spec)

        def compute() -> Rejection:
            present = (info.node for info in nodes.infos.values() if info.node)
            lacking = (node.name for node in present if not required.issubset(node.status.declared_features))
            reason = Reason(
                LACKS_FEATURE,
                "node(s) didn't match Pod's required features",
                fix="Upgrade their kubelets, or turn the feature on there.",
                detail=", ".join(sorted(required)),
            )
            return Rejection(nodes.named(*lacking), reason)

        yield nodes.label_memo((self, required), compute)


def required_features(spec: PodSpec) -> frozenset[str]:
    """The names that a node must have in `status.declaredFeatures`."""
    required = {"UserNamespacesHostNetworkSupport"} if spec.host_network and spec.host_users is False else set()
    for container in spec.init_containers + spec.containers:
        if any(rule.action == "RestartAllContainers" for rule in container.restart_policy_rules):
            required.add("RestartAllContainersOnContainerExits")
        if container.volume_mounts:
            required.add("VolumeBindMountOptions")
    return frozenset(required)
