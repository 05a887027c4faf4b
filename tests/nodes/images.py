"""The images of the rig. They hold only BusyBox; Python and Berth come from mounts that every container gets."""

import hashlib
import io
import json
import os
import tarfile
from pathlib import Path

from tests.nodes.isolation import require_user_namespace

IMAGE = "rig.invalid/berth:test"
PAUSE = "rig.invalid/pause:test"
CODE = "/code"  # where containers have the code folder
IDLE = ["/bin/busybox", "sh", "-c", "trap exit TERM; while :; do /bin/busybox sleep 3600 & wait; done"]


def code_folder():
    """Where run.py has mounted the programs, the repository and its Python packages."""
    require_user_namespace()
    return Path(os.environ["BERTH_NODES_CODE"])


def _tar(files, links=()):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as tar:
        for path, data in files.items():
            entry = tarfile.TarInfo(path)
            entry.size, entry.mode = len(data), 0o755
            tar.addfile(entry, io.BytesIO(data))
        for name in links:
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = tarfile.SYMTYPE, f"usr/{name}"
            tar.addfile(entry)
    return packed.getvalue()


def image_archive():
    """A tar for `ctr images import`. IMAGE has the entry point and the user that the Dockerfile gives Berth's."""
    layer = _tar({"bin/busybox": (code_folder() / "debian/bin/busybox").read_bytes()}, links=("lib", "lib64"))
    rootfs = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]}
    environment = ["PATH=/usr/bin", f"PYTHONPATH={CODE}/berth/src:{CODE}/packages"]
    configs = {
        IMAGE: {"Entrypoint": ["python3", "-m", "berth"], "Env": environment, "User": "65532:65532"},
        PAUSE: {"Entrypoint": IDLE},
    }
    documents = {"manifest.json": []}
    for number, (name, config) in enumerate(configs.items()):
        documents[f"{number}.json"] = {"architecture": "amd64", "os": "linux", "config": config, "rootfs": rootfs}
        documents["manifest.json"].append({"Config": f"{number}.json", "RepoTags": [name], "Layers": ["layer.tar"]})
    return _tar({"layer.tar": layer} | {path: json.dumps(each).encode() for path, each in documents.items()})
