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
    """Remove the taints and cordons that Berth's guard or autoscaler left behind. Stop those controllers first.

    A node that is being deleted stays cordoned, and the taints and cordons of an upgrade are left alone.

    Example: berth cleanup
    """
    from berth.cleanup import clean_up
    from berth.config.target import Target
    from berth.runtime.process import log_as_json, run_plainly

    target = Target(kubeconfig, context)
    management = management_from(target, management_kubeconfig, management_context, machine_namespaces, None)
    log_as_json()
    run_plainly(clean_up(target, management))
