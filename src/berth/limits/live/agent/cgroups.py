"""One pod's cgroup, on v1 or v2. The methods for its limits and usage raise OSError."""

import contextlib
import mmap
import os
from abc import ABC, abstractmethod
from collections.abc import Set
from pathlib import Path, PurePosixPath
from typing import ClassVar, NamedTuple

from berth.errors import InputError
from berth.limits.cgroup_values import cgroupfs_path, systemd_path
from berth.limits.stock import SHAREABLE, QoS

_V1_CPU_FOLDERS = ("cpu", "cpu,cpuacct", "cpuacct,cpu")
_RECORD = "user.berth.shared-limits"
_V1_UNLIMITED = 2**62  # it reads as the largest whole number of pages


class Bandwidth(NamedTuple):
    """A CFS quota and period, in microseconds."""

    quota: int | None
    period: int


class PodCgroup(ABC):
    memory_property: ClassVar[str]  # of its systemd unit
    _usage_file: ClassVar[str]
    _cache_field: ClassVar[str]

    def __init__(self, cpu: Path, memory: Path) -> None:
        self._cpu, self._memory = cpu, memory
        self.unit = memory.name if memory.suffix == ".slice" else None

    @abstractmethod
    def memory_limit(self) -> int | None: ...

    @abstractmethod
    def set_memory_limit(self, limit: int | None) -> None: ...

    @abstractmethod
    def set_quota(self, quota: int | None) -> None: ...

    @abstractmethod
    def _bandwidth_in(self, folder: Path) -> Bandwidth: ...

    def recorded(self) -> set[str]:
        """The resources that an agent has limited here, as `record` stored them."""
        try:
            return set(os.getxattr(self._memory, _RECORD).decode(errors="replace").split(",")).intersection(SHAREABLE)
        except OSError:
            return set()

    def record(self, resources: Set[str]) -> None:
        """Stores which limits are the agent's in an extended attribute, where the next agent finds them.

        Before Linux 5.7 a cgroup has no such attributes, and nothing is stored.
        """
        with contextlib.suppress(OSError):
            if resources:
                os.setxattr(self._memory, _RECORD, ",".join(sorted(resources)).encode())
            else:
                os.removexattr(self._memory, _RECORD)

    def bandwidth(self) -> Bandwidth:
        return self._bandwidth_in(self._cpu)

    def largest_quota_below(self) -> int:
        """The largest CPU quota of any descendant cgroup, scaled to this cgroup's period."""
        period, largest = self.bandwidth().period, 0
        for folder in self._cpu.glob("*/**"):
            try:
                below = self._bandwidth_in(folder)
            except (FileNotFoundError, NotADirectoryError):
                continue  # a container that has just ended, or a cgroup without the controller
            largest = max(largest, -(-(below.quota or 0) * period // below.period))
        return largest

    def memory_in_use(self) -> int:
        """The working set, as the kubelet counts it: memory usage less the inactive file cache."""
        statistics = self._memory / "memory.stat"
        fields = dict(map(str.split, statistics.read_text().splitlines())) if statistics.exists() else {}
        return int((self._memory / self._usage_file).read_text()) - int(fields.get(self._cache_field, 0))


def same_pages(first: int | None, second: int | None) -> bool:
    """Whether two memory limits are equal once the kernel has rounded them down to whole pages."""
    return (first and first // mmap.PAGESIZE) == (second and second // mmap.PAGESIZE)


class V1(PodCgroup):
    memory_property, _usage_file, _cache_field = "MemoryLimit", "memory.usage_in_bytes", "total_inactive_file"

    def memory_limit(self) -> int | None:
        limit = int((self._memory / "memory.limit_in_bytes").read_text())
        return limit if 0 <= limit < _V1_UNLIMITED else None

    def set_memory_limit(self, limit: int | None) -> None:
        (self._memory / "memory.limit_in_bytes").write_text(str(limit or -1))

    def set_quota(self, quota: int | None) -> None:
        (self._cpu / "cpu.cfs_quota_us").write_text(str(quota or -1))

    def _bandwidth_in(self, folder: Path) -> Bandwidth:
        quota = int((folder / "cpu.cfs_quota_us").read_text())
        return Bandwidth(quota if quota > 0 else None, int((folder / "cpu.cfs_period_us").read_text()))


class V2(PodCgroup):
    memory_property, _usage_file, _cache_field = "MemoryMax", "memory.current", "inactive_file"

    def memory_limit(self) -> int | None:
        limit = (self._memory / "memory.max").read_text().strip()
        return None if limit == "max" else int(limit)

    def set_memory_limit(self, limit: int | None) -> None:
        (self._memory / "memory.max").write_text(str(limit or "max"))

    def set_quota(self, quota: int | None) -> None:
        period = self.bandwidth().period
        (self._cpu / "cpu.max").write_text(f"{quota or 'max'} {period}")

    def _bandwidth_in(self, folder: Path) -> Bandwidth:
        quota, period = (folder / "cpu.max").read_text().split()
        return Bandwidth(None if quota == "max" else int(quota), int(period))


class CgroupTree:
    def __init__(self, root: Path, kubelet_root: str) -> None:
        self._kubelet_root = kubelet_root
        cpu = next((root / name for name in _V1_CPU_FOLDERS if (root / name).is_dir()), None)
        self._version: type[PodCgroup]
        if (root / "cgroup.controllers").exists():
            self._version, self._folders = V2, (root, root)
        elif cpu and (root / "memory").is_dir():
            self._version, self._folders = V1, (cpu, root / "memory")
        else:
            raise InputError(
                f"--cgroup-root: {root} has neither cgroup.controllers (v2) nor cpu and memory folders (v1)."
            )

    def expected(self, uid: str) -> PurePosixPath:
        return cgroupfs_path(QoS.BURSTABLE, uid, self._kubelet_root)

    def find(self, uid: str) -> PodCgroup | None:
        """Finds the pod's cgroup under the cgroupfs or the systemd driver. Only Burstable pods have a shared limit."""
        for path in (self.expected(uid), systemd_path(self.expected(uid))):
            cpu, memory = (folder / path for folder in self._folders)
            if cpu.is_dir() and memory.is_dir():
                return self._version(cpu, memory)
        return None
