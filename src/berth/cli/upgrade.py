"""berth upgrade"""

import typer

from berth.cli.upgrade_plan import plan
from berth.cli.upgrade_run import abort, control_command, run

upgrade = typer.Typer(no_args_is_help=True, help="Plan and run rolling node upgrades.\n\nExample: berth upgrade plan")
upgrade.command()(plan)
upgrade.command()(run)
for name, word, meaning in (
    ("status", None, "Show how far a run has come."),
    ("pause", "pause", "Start no more nodes. Those in progress finish."),
    ("resume", "run", "Undo a pause or an abort. A run that has exited must be started again."),
):
    upgrade.command(name, help=f"{meaning}\n\nExample: berth upgrade {name} --name june")(control_command(word))
upgrade.command()(abort)
