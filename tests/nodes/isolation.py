"""The check that stands before every kubelet. One that runs as the machine's root rewrites the kernel's settings."""

import os
from pathlib import Path


class NotIsolatedError(Exception):
    pass


def require_user_namespace(proc=Path("/proc")):
    """Raises unless this process is in a user namespace that has none of the machine's root's powers."""
    mapped = [[int(number) for number in line.split()] for line in (proc / "self/uid_map").read_text().splitlines()]
    if not mapped or any(outside == 0 for _, outside, _ in mapped):
        raise NotIsolatedError("This is not a user namespace of unprivileged uids. Use `make test-nodes`.")
    # The map shows only the parent namespace's uids. This file belongs to the machine's root at any depth.
    if os.access(proc / "sys/kernel/panic", os.W_OK):
        raise NotIsolatedError("This process may change the kernel's settings, so it must not start a kubelet.")
