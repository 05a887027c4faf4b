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
    """Undo the taints, cordons, released pods and placeholders that Berth left behind. Stop its controllers first.

    A node that is being deleted, or whose update has begun, stays cordoned. An upgrade that is running is left alone.

    Example: berth cleanup
    """
    from berth.cleanup import clean_up
    from berth.config.target import Target
    from berth.runtime.process import log_as_json, run_plainly

    target = Target(kubeconfig, context)
    management = management_from(target, management_kubeconfig, management_context, machine_namespaces, None)
    log_as_json()
    run_plainly(clean_up(target, management))
