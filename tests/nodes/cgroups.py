"""Cgroups that the rig makes, each with a folder in every cgroup v1 hierarchy."""

import os
from pathlib import Path

from tests.api import eventually

MOUNTS = Path("/sys/fs/cgroup")


def hierarchies():
    """Maps the controllers of each v1 hierarchy, such as `cpu,cpuacct`, to this process's cgroup in it."""
    lines = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    return {names: path for _, names, path in lines if names}


def mount_point(names):
    return MOUNTS / names.removeprefix("name=")


def mount_commands():
    """Shell commands that cover /sys/fs/cgroup with mounts that show only the current cgroup namespace."""
    yield f"mount -t tmpfs -o mode=755 cgroups {MOUNTS}"
    for names in hierarchies():
        yield f"mkdir {mount_point(names)}"
        yield f"mount -t cgroup -o {'none,' * names.startswith('name=')}{names} cgroup {mount_point(names)}"
        yield from (f"ln -s {names} {MOUNTS / name}" for name in names.split(",") if "," in names)


class Cgroup:
    """A new cgroup below this process's own, so that the limits on this process hold for it too."""

    def __init__(self, name):
        self.folders = [mount_point(names) / path.lstrip("/") / name for names, path in hierarchies().items()]
        self._made = []

    def make(self, owner=0):
        for folder in self.folders:
            folder.mkdir()
            self._made.append(folder)
            for name in ("cpuset.cpus", "cpuset.mems"):  # empty at first, so that no process could join
                if (folder / name).exists():
                    (folder / name).write_text((folder.parent / name).read_text())
            for path in (folder, *folder.iterdir()):
                os.chown(path, owner, owner)

    def join(self):
        for folder in self.folders:
            (folder / "cgroup.procs").write_text("0")

    def remove(self):
        """Removes it with all below it, once their processes have ended."""

        def attempt():
            for folder in self._made:
                for path, _, _ in os.walk(folder, topdown=False):
                    Path(path).rmdir()

        eventually(attempt)
        self._made.clear()
