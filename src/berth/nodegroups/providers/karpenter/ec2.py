"""The catalog's instance types as an EC2NodeClass launches them: with its image, kubelet settings and disks."""

from dataclasses import replace
from functools import lru_cache

from msgspec import json, structs

from berth.catalog.instance_type import Catalog, InstanceType
from berth.catalog.kubelet import KubeletSettings, allocatable_of
from berth.cluster.image_support import ARCH, OS
from berth.kube.objects.karpenter import AWS_GROUP, EC2NodeClass, EC2NodeClassSpec
from berth.kube.objects.node import INSTANCE_TYPE
from berth.kube.quantity import Quantity, ResourceList, decode_quantity, parse_quantity
from berth.kube.selectors import matches
from berth.nodegroups.providers.karpenter.requirements import as_selector, with_older_keys

_DEFAULT_PODS = 110
_WINDOWS_DISK = parse_quantity("50Gi")
# By image family, the device that holds the kubelet's files.
_KUBELET_DEVICES = {"bottlerocket": "/dev/xvdb", "windows": "/dev/sda1"}
_BOOT_DEVICE = "/dev/xvda"


class _Same:
    """Makes a catalog a cache key, by its identity."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog

    def __hash__(self) -> int:
        return id(self.catalog)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.catalog is self.catalog


def instance_types(catalog: Catalog, node_class: EC2NodeClass) -> tuple[InstanceType, ...]:
    """The types that the class has an image for, cheapest first. Raises ValueError for a setting that is no amount."""
    return _instance_types(_Same(catalog), json.encode(node_class, enc_hook=lambda amount: f"{int(amount)}m"))


@lru_cache(maxsize=32)
def _instance_types(same: _Same, written: bytes) -> tuple[InstanceType, ...]:
    node_class = json.decode(written, type=EC2NodeClass, dec_hook=decode_quantity)
    spec, family = node_class.spec, _family(node_class.spec)
    settings, images = (
        _kubelet_settings(spec, family),
        [as_selector(ami.requirements) for ami in node_class.status.amis],
    )
    devices = {each.device_name for each in spec.block_device_mappings}
    devices |= {_BOOT_DEVICE, _KUBELET_DEVICES.get(family, _BOOT_DEVICE)} if family != "windows" else {"/dev/sda1"}
    other_disks = len(spec.block_device_mappings) - 1 if family == "custom" else len(devices) - 1
    found = []
    for each in same.catalog.instance_types:
        labels = {OS: "linux", f"{AWS_GROUP}/instance-tenancy": "default"} | each.labels | each.karpenter_labels
        labels |= {INSTANCE_TYPE: each.name} | ({OS: "windows"} if family == "windows" else {})
        # An image's requirements may name labels that only a node has, such as the Windows build.
        has_image = any(matches(tuple(r for r in own if "windows-build" not in r.key), labels) for own in images)
        if (has_image or not images) and (family != "windows" or labels.get(ARCH) == "amd64"):
            is_raid = spec.instance_store_policy == "RAID0" and each.local_storage
            own_settings = replace(settings, disk=each.local_storage) if is_raid else settings
            is_derived = own_settings != KubeletSettings() and each.capacity.keys() >= {"cpu", "memory"}
            usual = {"pods": parse_quantity(_DEFAULT_PODS)} | each.allocatable
            usual |= {} if settings.max_pods is None else {"pods": parse_quantity(settings.max_pods)}
            found.append(
                structs.replace(
                    each,
                    allocatable=allocatable_of(each.capacity, own_settings) if is_derived else usual,
                    labels=with_older_keys(labels),
                    attach_limit=next(iter(each.attach_limits(max(other_disks, 0)).values()), None),
                )
            )
    return tuple(sorted(found, key=lambda each: (each.price_per_hour is None, each.price_per_hour or 0, each.name)))


def _family(spec: EC2NodeClassSpec) -> str:
    aliases = (term.alias.partition("@")[0] for term in spec.ami_selector_terms)
    family = (spec.ami_family or next(filter(None, aliases), "al2023")).lower()
    return "windows" if family.startswith("windows") else family


def _kubelet_settings(spec: EC2NodeClassSpec, family: str) -> KubeletSettings:
    kubelet = spec.kubelet
    if isinstance(kubelet.max_pods, str):
        raise ValueError(f"maxPods is the expression {kubelet.max_pods[:60]!r}")
    return KubeletSettings(
        max_pods=_DEFAULT_PODS if kubelet.max_pods is None and family == "windows" else kubelet.max_pods,
        pods_per_core=None if family == "bottlerocket" else kubelet.pods_per_core,
        kube_reserved=_amounts(kubelet.kube_reserved),
        system_reserved=_amounts(kubelet.system_reserved),
        eviction_hard=kubelet.eviction_hard,
        disk=_disk(spec, family),
        reserves_for_network_pods=family in ("al2", "custom"),
    )


def _amounts(written: dict[str, str | float]) -> ResourceList:
    return {name: parse_quantity(amount) for name, amount in written.items()}


def _disk(spec: EC2NodeClassSpec, family: str) -> Quantity | None:
    """The size of the kubelet's filesystem, if it is not the usual one."""
    mappings, device = spec.block_device_mappings, _KUBELET_DEVICES.get(family, _BOOT_DEVICE)
    by_family = mappings[-1:] if family == "custom" else [each for each in mappings if each.device_name == device]
    sizes = (each.ebs.volume_size for each in (*(each for each in mappings if each.root_volume), *by_family))
    return next(filter(None, sizes), _WINDOWS_DISK if family == "windows" else None)
