"""berth agent"""

import re
from pathlib import Path
from typing import Annotated

import typer

from berth.cli.options import Context, Kubeconfig, MetricsListen, address, duration, written
from berth.errors import InputError

_NAME = "[a-z0-9][-a-z0-9.]{0,252}"


def agent(
    node: Annotated[str, typer.Option(metavar="NAME", help="The name of the node that the agent runs on.")],
    cgroup_root: Annotated[Path, typer.Option(metavar="DIR", help="Where the node's cgroups are mounted.")] = Path(
        "/sys/fs/cgroup"
    ),
    kubelet_cgroup_root: Annotated[str, typer.Option(metavar="PATH", help="The kubelet's cgroupRoot.")] = "/",
    resync: Annotated[float, duration("How often to check pods' cgroups, and repair changed limits.")] = written("5s"),
    daemonset: Annotated[
        str | None,
        typer.Option(
            metavar="NAMESPACE/NAME",
            help="The DaemonSet that runs the agent. An agent that stops restores the kubelet's limits "
            "if this has been deleted, or no longer selects the node.",
        ),
    ] = None,
    restore: Annotated[
        bool, typer.Option("--restore", help="Restore the kubelet's limits in the node's pod cgroups, and exit.")
    ] = False,
    metrics_listen: MetricsListen = "127.0.0.1:0",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Enforce shared CPU and memory limits on one node, by writing the cgroups of pods that opted in.

    Example: berth agent --node "$NODE_NAME"
    """
    from berth.config.target import Target
    from berth.limits.live.agent.run import AgentSettings, run_agent

    if not re.fullmatch(_NAME, node):
        raise InputError(f"--node: {node[:60]!r} is not the name of a node.")
    owner = None
    if daemonset is not None:
        if not (parts := re.fullmatch(f"({_NAME})/({_NAME})", daemonset)):
            raise InputError(f"--daemonset: {daemonset[:60]!r} is not NAMESPACE/NAME.")
        owner = parts[1], parts[2]
    target = Target(kubeconfig, context)
    metrics = address("--metrics-listen", metrics_listen)
    run_agent(AgentSettings(target, node, cgroup_root, kubelet_cgroup_root, resync, metrics, owner, restore))
