"""`make test-nodes`: runs this folder's tests as an unprivileged uid, in namespaces of their own.

This process is the only one that stays the machine's root. It makes the cgroups, maps the uids, and cleans up.
Its arguments go to pytest.
"""

import contextlib
import os
import platform
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from berth.errors import BerthError
from tests.api import HANG_SECONDS
from tests.chart.helm import ROOT
from tests.nodes.cgroups import Cgroup, hierarchies, mount_commands
from tests.nodes.programs import fetch_programs

FIRST_UID, UIDS = 2_000_000_000, 65536  # above the ranges that useradd and systemd hand out
PYTHON = "/usr/bin/python3"  # the virtual environment's own may be in a home folder, which other uids cannot read
TOOLS = ("unshare", "nsenter", "setpriv", "mount", "ip", "openssl", "apt-get", "dpkg-deb", "bash", PYTHON)
CONTROLLERS = {"cpu", "cpuacct", "cpuset", "memory", "devices", "freezer", "pids"}
# Berth's modules, loaded once as root, so that the read-only copy has their bytecode and that of their dependencies.
COMPILE = """import berth, pkgutil
for found in pkgutil.walk_packages(berth.__path__, "berth."):
    found.name.endswith("__main__") or __import__(found.name)"""


class UnsuitableMachineError(BerthError):
    pass


def check_machine():
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise UnsuitableMachineError("It needs Linux on x86-64.")
    if os.geteuid():
        raise UnsuitableMachineError("It needs root, to make cgroups and map uids. The kubelets do not run as root.")
    if missing := [tool for tool in TOOLS if not shutil.which(tool)]:
        raise UnsuitableMachineError(
            f"It needs Debian with util-linux, iproute2, openssl and python3, and lacks {missing}."
        )
    if missing := CONTROLLERS - {name for names in hierarchies() for name in names.split(",")}:
        raise UnsuitableMachineError(f"It needs cgroup v1, where this machine lacks {', '.join(sorted(missing))}.")
    version = subprocess.check_output([PYTHON, "-V"], text=True).split()[1]
    if version.split(".")[:2] != list(platform.python_version_tuple()[:2]):
        raise UnsuitableMachineError(f"It needs a .venv of Python {version}. Delete .venv, and add PYTHON={PYTHON}.")


@contextlib.contextmanager
def user_namespace():
    """Yields the id of a process that holds a user namespace, whose root is FIRST_UID."""
    command = ["unshare", "--user", "sh", "-c", "echo; read line"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            raise UnsuitableMachineError("It needs user namespaces, which this machine refuses.")
        for name in ("uid_map", "gid_map"):
            Path(f"/proc/{holder.pid}/{name}").write_text(f"0 {FIRST_UID} {UIDS}")
        yield holder.pid


def environment(folder):
    code = folder / "code"
    programs = [code / name for name in ("kubelet/bin", "debian/usr/bin", "debian/usr/sbin")]
    return {
        "PATH": ":".join(map(str, [*programs, "/usr/sbin", "/usr/bin"])),
        "PYTHONPATH": f"{code}/berth/src:{code}/packages",
        "HOME": str(folder / "state"),
        "TMPDIR": str(folder / "state"),
        "KUBEBUILDER_ASSETS": str(code / "kubernetes/bin"),
        "BERTH_HELM": str(code / "helm/bin/helm"),
        "BERTH_NODES_CODE": str(code),
        "HANG_SECONDS": str(HANG_SECONDS),
    }


def isolated(command, folder, shared, holder):
    """The command line that runs `command` in the user namespace, with the `shared` folders mounted read-only."""
    outside = [
        shlex.join(["mount", "--mkdir", "--bind", "--read-only", str(source), str(folder / "code" / name)])
        for name, source in shared.items()
    ]
    # The shell is the init of the pid namespace. When it ends, the kernel ends every other process of the rig.
    inside = [*mount_commands(), f"cd {shlex.quote(str(folder))}/code/berth", '"$@"', "exit"]
    return [
        *("unshare", "--mount", "sh", "-ec", "; ".join([*outside, 'exec "$@"']), "sh"),
        *("nsenter", f"--target={holder}", "--user", "--setuid=0", "--setgid=0", "setpriv", "--pdeathsig=KILL"),
        *("unshare", "--mount", "--net", "--pid", "--ipc", "--uts", "--cgroup", "--mount-proc", "--kill-child"),
        *("bash", "-ec", "; ".join(inside), "bash", *command),
    ]


def run(arguments):
    check_machine()
    shared = fetch_programs() | {"berth": ROOT, "packages": sysconfig.get_path("purelib")}
    subprocess.run([sys.executable, "-c", COMPILE], check=True)
    with contextlib.ExitStack() as undo:
        folder = Path(undo.enter_context(tempfile.TemporaryDirectory(prefix="berth-nodes-")))
        folder.chmod(0o755)
        (folder / "state").mkdir()
        os.chown(folder / "state", FIRST_UID, FIRST_UID)
        cgroup = Cgroup(folder.name)
        undo.callback(cgroup.remove)
        cgroup.make(FIRST_UID)
        pytest = [
            PYTHON,
            "-m",
            "pytest",
            "-pno:cacheprovider",
            "-pno:hypothesispytest",
            "-o",
            "testpaths=tests/nodes",
            *arguments,
        ]
        command = isolated(pytest, folder, shared, undo.enter_context(user_namespace()))
        options = {"env": environment(folder), "preexec_fn": cgroup.join, "stdin": subprocess.DEVNULL}
        tests = undo.enter_context(subprocess.Popen(command, start_new_session=True, **options))
        undo.callback(tests.kill)
        return tests.wait()


if __name__ == "__main__":
    os.umask(0o022)
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        sys.exit(run(sys.argv[1:]))
    except (BerthError, OSError) as error:
        sys.exit(f"make test-nodes cannot run here. {error}")
