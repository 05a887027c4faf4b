"""Cgroup trees: plain files laid out as a kernel would, and a subtree of the real one."""

import contextlib
import os
import secrets
from pathlib import Path

import pytest

MOUNTS = Path("/sys/fs/cgroup")
CGROUPFS = "kubepods/burstable/pod1-a"
SYSTEMD = "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod1_a.slice"


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(f"{text}\n")
    return folder


def files_of_v2(root, path=CGROUPFS, used=0, cache=0):
    write(root, {"cgroup.controllers": "cpu memory"})
    files = {"cpu.max": "max 100000", "memory.max": "max", "memory.current": used}
    return write(root / path, files | {"memory.stat": f"anon 0\ninactive_file {cache}"})


@contextlib.contextmanager
def real_v1(folder):
    """Yields a root whose `cpu` and `memory` lead to new cgroups under this process's own."""
    own = (
        dict(line.split(":")[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
        if MOUNTS.exists()
        else {}
    )
    places = {
        name: (names, path) for names, path in own.items() for name in names.split(",") if name in ("cpu", "memory")
    }
    if len(places) < 2:
        pytest.skip("needs cgroup v1")
    made = []
    try:
        folder.mkdir()
        for name, (mount, path) in places.items():
            subtree = MOUNTS / mount / path.lstrip("/") / f"berth-test-{secrets.token_hex(4)}"
            try:
                subtree.mkdir()
            except OSError as error:
                pytest.skip(f"may not make a cgroup: {error}")
            made.append(subtree)
            (folder / name).symlink_to(subtree)
        yield folder
    finally:
        for subtree in made:
            for path, _, _ in os.walk(subtree, topdown=False):
                Path(path).rmdir()


def make_real(root, path):
    for name in ("cpu", "memory"):
        (root / name / path).mkdir(parents=True)
    (root / "memory" / path / "memory.swappiness").write_text("0")
