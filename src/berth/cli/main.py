"""The `berth` command, and how failures become exit statuses."""

import errno
import gc
import io
import os
import sys
import traceback
from contextlib import suppress
from typing import Annotated

import typer

from berth.cli.agent import agent
from berth.cli.capacity import capacity
from berth.cli.catalog import catalog
from berth.cli.check import check
from berth.cli.cleanup import cleanup
from berth.cli.cost import cost
from berth.cli.crds import crds
from berth.cli.doctor import doctor
from berth.cli.drain import drain
from berth.cli.explain import explain
from berth.cli.interrupts import INTERRUPTED, interrupt_again, stopping_promptly, was_interrupted
from berth.cli.limits import limits
from berth.cli.place import place
from berth.cli.plan import plan
from berth.cli.run import RunCommand, run
from berth.cli.sandbox import sandbox
from berth.cli.snapshot import snapshot
from berth.cli.upgrade import upgrade
from berth.cli.what_if import what_if
from berth.errors import BerthError, InputError

_BUG_IN_BERTH = 4
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_WITH_SOLVER = ("plan", "doctor", "what-if", "capacity", "check", "cost")  # none of them changes anything
_SERVERS = ("run", "agent", "sandbox")  # they need short pauses more than they need fewer

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
# Without a short help, the list of commands cuts each description off in mid-sentence.
app.command(short_help="Find what leaves pods stuck or blocks node drains.")(doctor)
app.command(short_help="Say where pending pods go, and which nodes to add or remove.")(plan)
app.command(short_help="Say why one pod fits, or does not fit, on each node.")(explain)
app.command("what-if", short_help="Say which workloads survive the loss of a zone, pool or node.")(what_if)
app.command(short_help="Say how many more replicas fit, and what runs out first.")(capacity)
app.command(short_help="Say what a change to manifests would break, before it is applied.")(check)
app.command(short_help="Say what the nodes cost, and how to get to cheaper ones.")(cost)
app.command(short_help="Show each pod's pod-level CPU and memory limits.")(limits)
app.command(short_help="Choose a cluster for each instance of each FleetWorkload.")(place)
app.command(short_help="Empty nodes safely, after showing what that would do.")(drain)
app.command(short_help="Dump the objects that Berth reads, without secrets.")(snapshot)
app.command(cls=RunCommand, short_help="Run Berth's controllers against a live cluster.")(run)
app.command(short_help="Enforce pods' shared CPU and memory limits on one node.")(agent)
app.command()(crds)
app.command(short_help="Undo the taints, cordons and released pods that Berth left.")(cleanup)
app.add_typer(upgrade, name="upgrade")
app.add_typer(catalog, name="catalog")
app.add_typer(sandbox, name="sandbox", short_help="Run a local control plane with simulated nodes.")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"berth {version('kube-berth')}", flush=True)
        raise typer.Exit


@app.callback()
def berth(
    call: typer.Context,
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Berth works out what the scheduler, an autoscaler or a drain will do to your Kubernetes workloads, and why.

    Example: berth doctor
    """
    call.call_on_close(sys.stdout.flush)  # a write that fails only at exit cannot be reported
    if call.invoked_subcommand not in _SERVERS:
        gc.set_threshold(200_000)  # few objects become garbage in cycles, and looking for them often is slow
        call.call_on_close(gc.freeze)  # or Python would search and free them all as it exits
    if call.invoked_subcommand in _WITH_SOLVER:
        call.with_resource(stopping_promptly())


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy's idle threads spin, and Berth has no use for them
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every console can show every name
    sys.unraisablehook = interrupt_again
    try:
        app()
    except BerthError as error:
        from berth.report.text import printable

        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(error.exit_status)
    except MemoryError:
        print("Error: out of memory. Give Berth more memory, or less input.", file=sys.stderr)
        sys.exit(InputError.exit_status)
    except Exception as error:
        if was_interrupted(error):
            sys.exit(INTERRUPTED)
        if isinstance(error, OSError) and error.errno in _NO_ROOM:
            with suppress(OSError):
                sys.stdout.close()  # or Python would try again at exit
            print(f"Error: cannot write the output: {error.strerror}.", file=sys.stderr)
            sys.exit(InputError.exit_status)
        traceback.print_exc()
        print("This is a bug in Berth. Please report it with the lines above.", file=sys.stderr)
        sys.exit(_BUG_IN_BERTH)
