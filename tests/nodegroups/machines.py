"""The objects of machine APIs, valid under their real schemas."""

from tests.builders import EBS, csi_node, manifest, node

CAPI, OPENSHIFT, HYPERSHIFT = "cluster.x-k8s.io", "machine.openshift.io", "hypershift.openshift.io"
CAPACITY = "capacity.cluster-autoscaler.kubernetes.io/"
ROOM = {f"{CAPACITY}cpu": "4", f"{CAPACITY}memory": "16Gi"}
SLOTS = {f"{CAPACITY}csi-driver": f"{EBS}=5"}


def sizes(least=0, most=10, group=CAPI):
    prefix = f"{group}/cluster-api-autoscaler-node-group"
    return {f"{prefix}-min-size": str(least), f"{prefix}-max-size": str(most)}


def machine_spec(cluster="main", version="v1beta2", template="large"):
    where = (
        {"apiGroup": f"infrastructure.{CAPI}"} if version == "v1beta2" else {"apiVersion": f"infrastructure.{CAPI}/v1"}
    )
    reference = where | {"kind": "ExampleTemplate", "name": template}
    return {"clusterName": cluster, "bootstrap": {"dataSecretName": "none"}, "infrastructureRef": reference}


def deployment(name="g", replicas=0, notes=None, kind="MachineDeployment", version="v1beta2", **machine):
    spec, labels = machine_spec(version=version, **machine), {"pool": name.rpartition("/")[2]}
    fields = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}}
    fields |= {"clusterName": spec["clusterName"], "replicas": replicas}
    annotations = sizes() | ROOM | SLOTS if notes is None else notes
    return manifest(f"{CAPI}/{version}", kind, name, meta={"annotations": annotations}, spec=fields)


def machine(name, pool="g", node_name=None, cluster="main", meta=None, provider_id="", **status):
    status |= {"nodeRef": {"name": node_name}} if node_name else {}
    spec, labels = machine_spec(cluster) | {"providerID": provider_id}, {f"{CAPI}/deployment-name": pool}
    return manifest(f"{CAPI}/v1beta2", "Machine", name, labels, meta, spec=spec, status=status)


def member(name, pool="g", limit=5, **fields):
    """A node with its CSINode and its Machine."""
    return [node(name, 4, "16Gi", **fields), csi_node(name, limit), machine(name, pool, name)]


def openshift_set(name="g", replicas=0, notes=None, cloud=None, **node_spec):
    cloud = cloud or {"instanceType": "m5.xlarge", "placement": {"availabilityZone": "a"}}
    labels = {f"{OPENSHIFT}/cluster-api-machineset": name}
    template = {"metadata": {"labels": labels}, "spec": {"providerSpec": {"value": cloud}} | node_spec}
    room = {f"{OPENSHIFT}/vCPU": "4", f"{OPENSHIFT}/memoryMb": "16384"}
    meta = {"annotations": sizes(group=OPENSHIFT) | room | (notes or {})}
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    return manifest(f"{OPENSHIFT}/v1beta1", "MachineSet", name, meta=meta, spec=spec)


def node_pool(name="g", notes=None, **spec):
    platform = {"type": "AWS", "aws": {"instanceType": "m5.xlarge", "subnet": {"id": "subnet-1"}}}
    spec |= {"clusterName": "main", "platform": platform, "release": {"image": "release"}}
    spec |= {"management": {"upgradeType": "Replace"}} | (
        {} if spec.keys() & {"autoScaling", "replicas"} else {"replicas": 0}
    )
    return manifest(f"{HYPERSHIFT}/v1beta1", "NodePool", name, meta={"annotations": notes or {}}, spec=spec)
