"""Seeded clusters, with objects as full as an API server returns them."""

import json
import random
import uuid
from pathlib import Path

DRIVER = "ebs.csi.aws.com"
ZONE = "topology.kubernetes.io/zone"
ZONES = ["us-east-1a", "us-east-1b", "us-east-1c"]
CREATED = "2026-01-01T00:00:00Z"


def write_list(path: Path, objects) -> None:
    with path.open("w") as file:
        file.write('{"apiVersion":"v1","items":[')
        for number, item in enumerate(objects):
            file.write(("," if number else "") + json.dumps(item, separators=(",", ":")))
        file.write('],"kind":"List"}')


def stored(api_version, kind, name, namespace=None, metadata=None, **fields):
    uid = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{kind}/{namespace}/{name}"))
    meta = {"name": name, "uid": uid, "resourceVersion": "1000", "creationTimestamp": CREATED} | (metadata or {})
    meta |= {"namespace": namespace} if namespace else {}
    return {"apiVersion": api_version, "kind": kind, "metadata": meta, **fields}


def node_name(number):
    return f"node-{number:05}"


def nodes(count):
    yield stored(
        "storage.k8s.io/v1", "StorageClass", "gp3", provisioner=DRIVER, volumeBindingMode="WaitForFirstConsumer"
    )
    for number in range(count):
        name, cores = node_name(number), (16, 32, 48, 64)[number % 4]
        labels = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", ZONE: ZONES[number % 3]}
        room = {"cpu": str(cores), "memory": f"{cores * 4}Gi", "pods": "110", "ephemeral-storage": "100Gi"}
        images = [
            {"names": [f"example.com/app-{(number + step * 7) % 250}:1"], "sizeBytes": 400_000_000}
            for step in range(10)
        ]
        status = {"capacity": room, "allocatable": room, "images": images}
        yield stored("v1", "Node", name, metadata={"labels": labels}, spec={}, status=status)
        driver = {"name": DRIVER, "nodeID": name, "allocatable": {"count": 25}, "topologyKeys": [ZONE]}
        yield stored("storage.k8s.io/v1", "CSINode", name, spec={"drivers": [driver]})


class App:
    """A ReplicaSet whose requests differ from every other app's."""

    def __init__(self, number, spread=False):
        self.name, self.namespace = f"app-{number}", f"team-{number % 20}"
        self.labels = {"app": self.name, "pod-template-hash": "5d9c7b6f4"}
        self.requests = {"cpu": f"{50 + number % 400}m", "memory": f"{64 + 3 * number}Mi"}
        self.rules = {}
        if spread:
            own = {"labelSelector": {"matchLabels": {"app": self.name}}}
            apart = {
                "requiredDuringSchedulingIgnoredDuringExecution": [own | {"topologyKey": "kubernetes.io/hostname"}]
            }
            even = own | {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
            self.rules = {"affinity": {"podAntiAffinity": apart}, "topologySpreadConstraints": [even]}

    def replica_set(self):
        spec = {"replicas": 0, "selector": {"matchLabels": self.labels}}
        return stored("apps/v1", "ReplicaSet", self.name, self.namespace, spec=spec)

    def lean_pod(self, number, node):
        """The least that describes a running pod. `json.load` has little to do here, so this is the harder case."""
        spec = {"containers": [{"name": "main", "image": self.name, "resources": {"requests": self.requests}}]}
        meta = {"name": f"{self.name}-{number}", "namespace": self.namespace, "labels": self.labels}
        status = {"phase": "Running"}
        return {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": meta,
            "spec": spec | {"nodeName": node},
            "status": status,
        }

    def pod(self, number, node=None, claim=None):
        name, token = f"{self.name}-{number}", f"kube-api-access-{number:05x}"
        mounts = [{"name": token, "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount", "readOnly": True}]
        container = {
            "name": "main",
            "image": f"example.com/{self.name}:1",
            "imagePullPolicy": "IfNotPresent",
            "ports": [{"containerPort": 8080, "protocol": "TCP"}],
            "resources": {"requests": self.requests},
            "terminationMessagePath": "/dev/termination-log",
            "terminationMessagePolicy": "File",
            "volumeMounts": mounts,
        }
        sources = [
            {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
            {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
            {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}}]}},
        ]
        volumes = [{"name": token, "projected": {"defaultMode": 420, "sources": sources}}]
        volumes += [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}] if claim else []
        spec = self.rules | {
            "containers": [container],
            "dnsPolicy": "ClusterFirst",
            "preemptionPolicy": "PreemptLowerPriority",
            "priority": 0,
            "restartPolicy": "Always",
            "schedulerName": "default-scheduler",
            "serviceAccountName": "default",
            "terminationGracePeriodSeconds": 30,
            "tolerations": [
                {
                    "key": f"node.kubernetes.io/{key}",
                    "operator": "Exists",
                    "effect": "NoExecute",
                    "tolerationSeconds": 300,
                }
                for key in ("not-ready", "unreachable")
            ],
            "volumes": volumes,
        }
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": self.name, "uid": self.name, "controller": True}
        # Pending pods get shuffled ages, so that the queue mixes the shapes.
        created = CREATED if node else f"2026-01-02T{random.Random(name).randrange(24):02}:{number // 250 % 60:02}:00Z"
        meta = {
            "generateName": f"{self.name}-",
            "labels": self.labels,
            "ownerReferences": [owner],
            "creationTimestamp": created,
        }
        spec |= {"nodeName": node} if node else {}
        status = self._running(container) if node else {"phase": "Pending"}
        return stored("v1", "Pod", name, self.namespace, meta, spec=spec, status=status)

    def _running(self, container):
        kinds = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
        conditions = [
            {"type": kind, "status": "True", "lastProbeTime": None, "lastTransitionTime": CREATED} for kind in kinds
        ]
        state = {key: container[key] for key in ("name", "image", "resources", "volumeMounts")} | {
            "allocatedResources": self.requests,
            "containerID": "containerd://" + "0" * 64,
            "ready": True,
            "restartCount": 0,
            "state": {"running": {"startedAt": CREATED}},
        }
        return {"phase": "Running", "conditions": conditions, "containerStatuses": [state], "startTime": CREATED}

    def bound_volume(self, name, zone):
        """A claim and its zonal volume."""
        size, modes = {"storage": "10Gi"}, {"accessModes": ["ReadWriteOnce"], "storageClassName": "gp3"}
        term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}
        volume = modes | {
            "capacity": size,
            "claimRef": {"namespace": self.namespace, "name": name},
            "csi": {"driver": DRIVER, "volumeHandle": f"vol-{name}"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
        }
        claim = modes | {"resources": {"requests": size}, "volumeName": name}
        bound = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
        yield stored("v1", "PersistentVolume", name, spec=volume, status={"phase": "Bound"})
        yield stored("v1", "PersistentVolumeClaim", name, self.namespace, bound, spec=claim, status={"phase": "Bound"})
