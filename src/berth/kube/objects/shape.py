"""A pod's shape: the scheduling fields that replicas have in common, computed once and shared."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple
from weakref import WeakValueDictionary

import msgspec

from berth.kube.objects.pod_resources import ContainerStatus, pod_requests, scored_without_sidecars
from berth.kube.objects.pod_spec import Container, NodeAffinity, PodSpec
from berth.kube.objects.pod_terms import Term, compile_terms
from berth.kube.quantity import scheduler_units
from berth.kube.selectors import Selector, equal_to

ANY_ADDRESS = "0.0.0.0"


class HostPort(NamedTuple):
    protocol: str
    port: int
    address: str


def _host_ports(spec: PodSpec, containers: Iterable[Container]) -> tuple[HostPort, ...]:
    return tuple(
        HostPort(port.protocol or "TCP", number, port.host_ip or ANY_ADDRESS)
        for container in containers
        for port in container.ports
        if (number := port.host_port or (port.container_port if spec.host_network else 0))
    )


class Shape:
    """A pod's scheduling fields, without its name, labels, node or volumes. Compared by identity."""

    def __init__(
        self, namespace: str, spec: PodSpec, statuses: tuple[ContainerStatus, ...], resize_infeasible: bool
    ) -> None:
        self.spec = spec
        self._namespace = namespace
        self.resize = (statuses, resize_infeasible)
        self.priority = spec.priority or 0
        self.grace_seconds = max(spec.termination_grace_period_seconds, 0)
        self.pod_group = f"{namespace}/{spec.scheduling_group.pod_group_name}" if spec.scheduling_group else ""  # key
        requests, scored, incoming = map(scheduler_units, pod_requests(spec, statuses, resize_infeasible))
        self.requests = {name: amount for name, amount in sorted(requests.items()) if amount} | {"pods": 1}
        self.scored_cpu = scored.get("cpu", 0)
        self.scored_memory = scored.get("memory", 0)
        self.scored_incoming = (incoming.get("cpu", 0), incoming.get("memory", 0))
        self.terms: tuple[Term, ...] = compile_terms(spec.affinity, namespace) if spec.affinity else ()
        self.sidecar_ports = _host_ports(spec, [init for init in spec.init_containers if init.is_sidecar])
        self.host_ports = self.sidecar_ports + _host_ports(spec, spec.containers)

    def with_spec(self, spec: PodSpec) -> "Shape":
        return shape_of(self._namespace, spec, *self.resize)

    @cached_property
    def scored_for_sidecars(self) -> tuple[int, int]:
        """The part of `scored_cpu` and `scored_memory` that kube-scheduler 1.31 leaves out."""
        if not any(init.is_sidecar for init in self.spec.init_containers):
            return 0, 0
        rest = scheduler_units(scored_without_sidecars(self.spec))
        return self.scored_cpu - rest.get("cpu", 0), self.scored_memory - rest.get("memory", 0)

    @cached_property
    def node_affinity(self) -> NodeAffinity:
        return (self.spec.affinity and self.spec.affinity.node_affinity) or NodeAffinity()

    @cached_property
    def named_nodes(self) -> set[str] | None:
        """The node names that required node affinity limits the pod to. None unless every term names nodes."""
        required = self.node_affinity.required
        per_term = [
            [
                set(field.values)
                for field in term.match_fields
                if field.key == "metadata.name" and field.operator == "In"
            ]
            for term in (required.node_selector_terms if required else ())
        ]
        return set().union(*(set.intersection(*named) for named in per_term)) if per_term and all(per_term) else None

    @cached_property
    def compares_taints(self) -> bool:
        """Whether a toleration has the operator Gt or Lt."""
        return any(each.compares for each in self.spec.tolerations)

    @cached_property
    def extended_resources(self) -> tuple[str, ...]:
        """The requested resources whose names have a domain, such as nvidia.com/gpu."""
        return tuple(name for name in self.requests if "/" in name)

    @cached_property
    def node_selector(self) -> Selector:
        return equal_to(self.spec.node_selector)

    @cached_property
    def images(self) -> tuple[str, ...]:
        """Each container's image as nodes list it: with a tag."""
        return tuple(tagged(container.image) for container in self.spec.init_containers + self.spec.containers)


def tagged(image: str) -> str:
    return image if ":" in image.rpartition("/")[2] else f"{image}:latest"


_in_use: WeakValueDictionary[bytes, Shape] = WeakValueDictionary()
_encode = msgspec.json.Encoder(enc_hook=int).encode


def shape_of(
    namespace: str, spec: PodSpec, statuses: tuple[ContainerStatus, ...] = (), resize_infeasible: bool = False
) -> Shape:
    key = _encode((namespace, spec, statuses, resize_infeasible))
    shape = _in_use.get(key)
    if shape is None:
        shape = _in_use[key] = Shape(namespace, spec, statuses, resize_infeasible)
    return shape
