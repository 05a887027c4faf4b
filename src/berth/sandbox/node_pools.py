"""The simulated HyperShift operator: it keeps a MachineDeployment under each NodePool."""

from berth.kube.objects.cluster_api import GROUP, MachineDeployment
from berth.kube.objects.machine_api import BaseMachineSet
from berth.kube.objects.openshift import NodePool
from berth.nodegroups.providers.hypershift import NODE_POOL
from berth.runtime.client.api import ApiClient
from berth.runtime.client.paths import api_path, object_path


async def keep_pool_under(client: ApiClient, node_pool: NodePool, owned_pool: BaseMachineSet | None) -> None:
    """Reconciles the NodePool's MachineDeployment. It copies annotations, and replicas unless there is autoScaling."""
    spec, scaling = node_pool.spec, node_pool.spec.auto_scaling
    sizes, link = f"{GROUP}/cluster-api-autoscaler-node-group-", {NODE_POOL: node_pool.key}
    least, most = (scaling.min, scaling.max) if scaling else (0, 0)
    replicas = min(max(owned_pool.spec.replicas if owned_pool else 0, least), most) if scaling else spec.replicas
    if owned_pool is None:
        labels = {f"{GROUP}/cluster-name": spec.cluster_name}
        infrastructure = {"apiGroup": f"infrastructure.{GROUP}", "kind": "SimulatedTemplate", "name": node_pool.name}
        machine = {"clusterName": spec.cluster_name, "bootstrap": {"dataSecretName": "none"}}
        template = {
            "metadata": {"labels": labels, "annotations": link},
            "spec": machine | {"infrastructureRef": infrastructure},
        }
        annotations = (
            node_pool.metadata.annotations | link | {f"{sizes}min-size": str(least), f"{sizes}max-size": str(most)}
        )
        body = {
            "apiVersion": MachineDeployment.api_version,
            "kind": "MachineDeployment",
            "metadata": {"name": node_pool.name, "annotations": annotations},
            "spec": {
                "clusterName": spec.cluster_name,
                "replicas": replicas,
                "selector": {"matchLabels": labels},
                "template": template,
            },
        }
        await client.create(
            api_path(MachineDeployment.api_version, "MachineDeployment", node_pool.metadata.namespace), body
        )
    elif owned_pool.spec.replicas != replicas:
        await client.patch(object_path(owned_pool), {"spec": {"replicas": replicas}})
