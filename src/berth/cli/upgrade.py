"""berth upgrade"""

import typer

from berth.cli.upgrade_plan import plan
from berth.cli.upgrade_run import run, steering_command

upgrade = typer.Typer(no_args_is_help=True, help="Plan and run rolling node upgrades.")
upgrade.command()(plan)
upgrade.command()(run)
upgrade.command("status", help="Show how far a run has come.")(steering_command(None))
upgrade.command("pause", help="Start no more nodes. Those in flight finish.")(steering_command("pause"))
upgrade.command("resume", help="Undo a pause or an abort. A run that has exited must be started again.")(
    steering_command("run")
)
upgrade.command("abort", help="Roll back drains, let updates finish, and remove the taints.")(steering_command("abort"))
