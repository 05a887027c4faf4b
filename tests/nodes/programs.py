"""Fetches the programs of a node from Debian and conda-forge into Berth's cache. Nothing is installed."""

import re
import subprocess
import tempfile

from berth.sandbox.binaries import VERSION, FetchError, fetched, find_binaries
from tests.chart.helm import HELM_VERSION

DEBIAN_PACKAGES = ("containerd", "runc", "containernetworking-plugins", "busybox-static", "python3-grpcio")


def fetch_programs():
    """Returns the folder of each set of programs, by name."""
    advice = "The tests on real nodes cannot run without it."
    kubelet = fetched("Kubelet", VERSION, [f"kubernetes-node={VERSION}"], advice).parent
    helm = fetched("Helm", HELM_VERSION, [f"kubernetes-helm={HELM_VERSION}"], advice).parent
    debian = kubelet.with_name("debian-node")
    if not (debian / "complete").exists():
        _unpack_debian_packages(debian)
        (debian / "complete").touch()
    return {"kubernetes": find_binaries().parent, "kubelet": kubelet, "helm": helm, "debian": debian}


def _unpack_debian_packages(folder):
    with tempfile.TemporaryDirectory() as downloads:

        def run(*command):
            done = subprocess.run(command, cwd=downloads, capture_output=True, text=True)
            if done.returncode:
                raise FetchError(f"Debian's packages could not be fetched; try `apt-get update`. {done.stderr.strip()}")
            return done.stdout

        plan = run("apt-get", "install", "--simulate", "--no-install-recommends", *DEBIAN_PACKAGES)
        run("apt-get", "download", *{*DEBIAN_PACKAGES, *re.findall(r"^Inst (\S+)", plan, re.M)})
        for package in run("ls").split():
            run("dpkg-deb", "--extract", package, folder)
