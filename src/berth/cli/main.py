"""The `berth` command, and how failures become exit statuses."""

import io
import os
import sys
import traceback
from typing import Annotated

import typer

from berth.cli.agent import agent
from berth.cli.cleanup import cleanup
from berth.cli.crds import crds
from berth.cli.doctor import doctor
from berth.cli.explain import explain
from berth.cli.limits import limits
from berth.cli.place import place
from berth.cli.plan import plan
from berth.cli.run import run
from berth.cli.sandbox import sandbox
from berth.cli.snapshot import snapshot
from berth.cli.upgrade import upgrade
from berth.errors import BerthError, InputError

_FAULT_IN_BERTH = 4

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(doctor)
app.command()(plan)
app.command()(explain)
app.command()(limits)
app.command()(place)
app.command()(snapshot)
app.command()(run)
app.command()(agent)
app.command()(crds)
app.command()(cleanup)
app.add_typer(upgrade, name="upgrade")
app.add_typer(sandbox, name="sandbox")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"berth {version('kube-berth')}")
        raise typer.Exit


@app.callback()
def berth(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Berth decides where Kubernetes workloads go, within volume attach limits, and says why.

    Example: berth doctor
    """


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy's idle threads spin, and Berth has no use for them
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every console can show every name
    try:
        app()
    except BerthError as error:
        from berth.report.text import printable

        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(error.exit_status)
    except MemoryError:
        print("Error: out of memory. Give Berth more memory, or less input.", file=sys.stderr)
        sys.exit(InputError.exit_status)
    except Exception:
        traceback.print_exc()
        print("This is a fault in Berth. Please report it with the lines above.", file=sys.stderr)
        sys.exit(_FAULT_IN_BERTH)
