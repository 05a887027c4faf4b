"""berth cleanup"""

from berth.cli.options import Context, Kubeconfig
from berth.cli.scale_flags import MachineNamespaces, ManagementContext, ManagementKubeconfig, management_from


def cleanup(
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    management_kubeconfig: ManagementKubeconfig = None,
    management_context: ManagementContext = None,
    machine_namespaces: MachineNamespaces = None,
) -> None:
    """Remove the taints and cordons that a guard or an autoscaler left. Stop them first.

    A node that is being deleted stays cordoned, and an upgrade's marks are left alone.

    Example: berth cleanup
    """
    from berth.live.cleanup import clean_up
    from berth.live.process import log_as_json, run_plainly
    from berth.live.target import Target

    target = Target(kubeconfig, context)
    management = management_from(target, management_kubeconfig, management_context, machine_namespaces, None)
    log_as_json()
    run_plainly(clean_up(target, management))
