"""Where a kubelet puts a pod's cgroup, and the numbers that it writes there."""

from pathlib import PurePosixPath

from berth.limits.stock import QoS

PERIOD = 100_000  # microseconds
_LEAST_QUOTA = 1000
_SHARES = (2, 262_144)


def quota(millicores: int, period: int = PERIOD) -> int:
    return max(millicores * period // 1000, _LEAST_QUOTA)


def shares(millicores: int) -> int:
    return min(max(millicores * 1024 // 1000, _SHARES[0]), _SHARES[1])


def cgroupfs_path(qos: QoS, uid: str, kubelet_root: str = "") -> PurePosixPath:
    tier = () if qos is QoS.GUARANTEED else (qos.lower(),)
    return PurePosixPath(kubelet_root.strip("/"), "kubepods", *tier, f"pod{uid}")


def systemd_path(plain: PurePosixPath) -> PurePosixPath:
    """The cgroup's path under the systemd driver, where a slice's name includes those of all the slices above it."""
    parts = [part.replace("-", "_") for part in plain.parts]
    return PurePosixPath(*(f"{'-'.join(parts[: depth + 1])}.slice" for depth in range(len(parts))))
