"""Seeded clusters that exercise every rule. Every manifest is one that a real API server accepts."""

import random

from tests import builders as make
from tests.builders import EBS, HOSTNAME, PREFERRED, REQUIRED, ZONE

OTHER_DRIVER = "disk.csi.example.com"
GPU = "example.com/gpu"
ZONES = ["a", "b", "c"]
APPS = ["web", "db", "cache", "queue"]
NAMESPACES = {"default": {}, "blue": {"team": "blue"}, "green": {"team": "green", "tier": "gold"}}
IMAGES = {"small:1": 10**7, "medium:1": 3 * 10**8, "large:latest": 15 * 10**8}
TAINTS = [
    {"key": key, "value": value, "effect": effect}
    for key, value in (("dedicated", "db"), ("spot", "true"))
    for effect in ("NoSchedule", "PreferNoSchedule", "NoExecute")
]


class RandomCluster:
    """`settled` leaves out what Berth treats differently from kube-scheduler without giving a reason of its own."""

    def __init__(self, seed, nodes=8, running=20, pending=20, settled=False, priorities=(0,)):
        self.random = random.Random(seed)
        self.settled = settled
        self.priorities = priorities
        self.node_names = [f"n{number}" for number in range(nodes)]
        self.objects = [make.manifest("v1", "Namespace", name, labels) for name, labels in NAMESPACES.items()]
        self.claims = {namespace: [] for namespace in NAMESPACES}
        self.serial = 0
        self.add_classes()
        self.add_spread_owners()
        for name in self.node_names:
            self.add_node(name)
        for number in range(running):
            self.add_pod(f"run-{number}", self.pick(self.node_names))
        for number in range(pending):
            self.add_pod(f"new-{number}", None)

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, choices):
        return self.random.choice(list(choices))

    def some(self, choices, most):
        return self.random.sample(list(choices), self.random.randint(1, most))

    def unique(self, prefix):
        self.serial += 1
        return f"{prefix}-{self.serial}"

    def add_classes(self):
        zonal = [{"matchLabelExpressions": [{"key": ZONE, "values": ["a", "b"]}]}]
        self.objects += [
            make.storage_class("gp3"),
            make.storage_class("zonal", allowedTopologies=zonal),
            make.storage_class("immediate", mode="Immediate"),
            make.storage_class("legacy", "kubernetes.io/aws-ebs"),
            make.storage_class("path", "rancher.io/local-path"),
            make.storage_class("static", "kubernetes.io/no-provisioner"),
            make.storage_class("measured", OTHER_DRIVER),
            make.manifest("storage.k8s.io/v1", "CSIDriver", OTHER_DRIVER, spec={"storageCapacity": True}),
        ]
        for zone in ZONES:
            sizes = {key: f"{self.pick([1, 3, 9])}Gi" for key in self.some(["capacity", "maximumVolumeSize"], 2)}
            fields = {"storageClassName": "measured", "nodeTopology": {"matchLabels": {ZONE: zone}}} | sizes
            self.objects.append(
                make.manifest("storage.k8s.io/v1", "CSIStorageCapacity", f"default/in-{zone}", **fields)
            )
        for _ in self.node_names * 2:
            where = self.pick(
                [make.in_values(HOSTNAME, self.pick(self.node_names)), make.in_values(ZONE, self.pick(ZONES))]
            )
            self.objects.append(
                make.volume(
                    self.unique("free"),
                    "static",
                    # Sizes differ, since kube-scheduler chooses among equal volumes at random.
                    f"{self.pick([1, 2, 4]) * 1024 + self.serial}Mi",
                    self.pick(["ReadWriteOnce", "ReadWriteOnce", "ReadWriteMany"]),
                    driver=None,
                    labels={"speed": self.pick(["fast", "slow"])},
                    local={"path": "/mnt/disk"},
                    nodeAffinity={"required": where},
                )
            )

    def add_spread_owners(self):
        for namespace in NAMESPACES:
            service = {"selector": {"app": "web"}, "clusterIP": "None"}
            self.objects.append(make.manifest("v1", "Service", f"{namespace}/web", spec=service))
            self.objects.append(make.workload("ReplicaSet", f"{namespace}/cache", replicas=0))

    def add_node(self, name):
        labels = {"rank": str(self.random.randrange(10))} | (
            {"disk": self.pick(["ssd", "hdd"])} if self.chance(0.7) else {}
        )
        images = [{"names": [image], "sizeBytes": size} for image, size in IMAGES.items() if self.chance(0.4)]
        node = make.node(
            name,
            cpu=self.pick(["2", "3500m", "8", "16"]),
            memory=self.pick(["4Gi", "7500M", "32Gi"]),
            zone=self.pick(ZONES) if self.chance(0.9) else None,
            labels=labels,
            room={"pods": self.pick([4, 30, 110]), "ephemeral-storage": "10Gi"}
            | ({GPU: 2} if self.chance(0.4) else {}),
            status={"images": images},
            taints=self.some(TAINTS, 2) if self.chance(0.3) else [],
            unschedulable=self.chance(0.08),
        )
        if self.chance(0.05):
            del node["metadata"]["labels"][HOSTNAME]
        self.objects.append(node)
        if self.chance(0.88):
            drivers = {driver: self.pick([0, 1, 2, 3, 5, None]) for driver in (EBS, OTHER_DRIVER) if self.chance(0.85)}
            self.objects.append(make.csi_node(name, drivers=drivers))
        if self.chance(0.3):
            lingering = self.unique("left")
            self.objects += [make.volume(lingering, "gone"), make.attachment(lingering, name)]

    def add_pod(self, name, node):
        namespace, labels = self.pick(NAMESPACES), {"app": self.pick(APPS), "version": self.pick(["v1", "v2"])}
        spec = {"containers": [self.container(f"c{number}") for number in range(self.pick([1, 1, 2]))]}
        spec["priority"] = self.pick(self.priorities)
        rare = 0.4 if node else 1
        for probability, feature in (
            (0.2, self.init_containers),
            (0.08, self.pod_level_resources),
            (0.5, self.tolerations),
            (0.15, lambda: {"nodeSelector": self.pick([{"disk": "ssd"}, {ZONE: self.pick(ZONES)}])}),
            (0.3, self.spread_constraints),
            (
                0.4,
                lambda: {
                    "volumes": [self.volume(namespace, name, f"v{n}", node) for n in range(self.pick([1, 1, 2, 3]))]
                },
            ),
        ):
            if self.chance(probability):
                spec |= feature()
        spec["affinity"] = {
            key: make_side()
            for key, probability, make_side in (
                ("nodeAffinity", 0.3, self.node_affinity),
                ("podAffinity", 0.2 * rare, self.pod_affinity),
                ("podAntiAffinity", 0.25 * rare, self.pod_affinity),
            )
            if self.chance(probability)
        }
        meta = make.owner("ReplicaSet", "cache") if labels["app"] == "cache" else None
        if meta:
            meta["ownerReferences"][0]["uid"] = "cache"
        self.objects.append(make.pod(f"{namespace}/{name}", node, labels, meta, **spec))

    def container(self, name):
        amounts = {"cpu": ["0", "50m", "333m", "1"], "memory": ["100M", "512Mi", "1500Mi"]}
        requests = {resource: self.pick(choices) for resource, choices in amounts.items() if self.chance(0.75)}
        requests |= {"ephemeral-storage": "4Gi"} if self.chance(0.08) else {}
        limits = ({GPU: 1} if self.chance(0.08) else {}) | ({"memory": "1500Mi"} if self.chance(0.1) else {})
        container = make.container(name, limits, **requests) | {"image": self.pick([*IMAGES, "large", "absent"])}
        if name in ("c0", "i0") and self.chance(0.15):
            port = {"containerPort": 80, "hostPort": self.pick([80, 81]), "protocol": self.pick(["TCP", "TCP", "UDP"])}
            container["ports"] = [port | self.pick([{}, {}, {"hostIP": "127.0.0.1"}, {"hostIP": "127.0.0.2"}])]
        return container

    def init_containers(self):
        sidecar = {"restartPolicy": "Always"}
        return {
            "initContainers": [self.container(f"i{n}") | self.pick([{}, sidecar]) for n in range(self.pick([1, 2]))]
        }

    def pod_level_resources(self):
        amounts = dict(self.some({"cpu": "4", "memory": "6Gi"}.items(), 2))
        return {"resources": {self.pick(["requests", "limits"]): amounts}}

    def tolerations(self):
        choices = [
            *TAINTS,
            {"operator": "Exists"},
            {"key": "spot", "operator": "Exists"},
            {"key": "dedicated", "value": "web"},
            {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"},
        ]
        return {"tolerations": self.some(choices, 3)}

    def node_term(self):
        if self.chance(0.2):
            field = {
                "key": "metadata.name",
                "operator": self.pick(["In", "NotIn"]),
                "values": [self.pick(self.node_names)],
            }
            return {"matchFields": [field]}
        choices = [
            {"key": ZONE, "operator": self.pick(["In", "NotIn"]), "values": self.some(ZONES, 2)},
            {"key": "disk", "operator": self.pick(["Exists", "DoesNotExist"])},
            {"key": "rank", "operator": self.pick(["Gt", "Lt"]), "values": [str(self.random.randrange(10))]},
        ]
        return {} if self.chance(0.05) else {"matchExpressions": self.some(choices, 2)}

    def node_affinity(self):
        terms = [self.node_term() for _ in range(self.pick([1, 2, 3]))]
        if self.chance(0.5):
            return {REQUIRED: {"nodeSelectorTerms": terms}}
        return {PREFERRED: [{"weight": self.random.randint(1, 100), "preference": term} for term in terms]}

    def selection(self, key_fields):
        """A label selector and the keys that narrow it."""
        expression = {"key": "app", "operator": self.pick(["In", "NotIn"]), "values": self.some(APPS, 2)}
        selector = self.pick(
            [{"matchLabels": {"app": self.pick(APPS)}}] * 6 + [{"matchExpressions": [expression]}] * 3 + [{}, None]
        )
        if selector is None:
            return {}
        return {"labelSelector": selector} | ({self.pick(key_fields): ["version"]} if self.chance(0.25) else {})

    def pod_term(self):
        not_blue = {"matchExpressions": [{"key": "team", "operator": "NotIn", "values": ["blue"]}]}
        scopes = [
            {"namespaces": self.some(NAMESPACES, 2)},
            {"namespaceSelector": self.pick([{}, {"matchLabels": {"tier": "gold"}}, not_blue])},
            {"namespaces": ["default"], "namespaceSelector": {"matchLabels": {"team": "blue"}}},
        ]
        term = self.selection(["matchLabelKeys", "mismatchLabelKeys"]) | self.pick([{}, {}, *scopes])
        return term | {"topologyKey": self.pick([HOSTNAME, HOSTNAME, ZONE, "disk"])}

    def pod_affinity(self):
        terms = [self.pod_term() for _ in range(self.pick([1, 1, 2]))]
        if self.chance(0.5):
            return {REQUIRED: terms}
        return {PREFERRED: [{"weight": self.random.randint(1, 100), "podAffinityTerm": term} for term in terms]}

    def spread_constraints(self):
        constraints = []
        for key in self.some([HOSTNAME, ZONE, "disk", "rank"], 3):
            hard = self.chance(0.5)
            constraint = self.selection(["matchLabelKeys"]) | {"maxSkew": self.pick([1, 1, 2]), "topologyKey": key}
            constraint["whenUnsatisfiable"] = "DoNotSchedule" if hard else "ScheduleAnyway"
            constraint |= {"minDomains": self.pick([2, 4])} if hard and self.chance(0.3) else {}
            for policy in ("nodeAffinityPolicy", "nodeTaintsPolicy"):
                constraint |= {policy: self.pick(["Honor", "Ignore"])} if self.chance(0.4) else {}
            constraints.append(constraint)
        return {"topologySpreadConstraints": constraints}

    def volume(self, namespace, pod, name, node):
        if self.chance(0.15):
            disk, read_only = f"vol-{self.random.randrange(3)}", self.chance(0.5)
            iscsi = {
                "targetPortal": "127.0.0.1",
                "iqn": f"iqn.2001-04.com.example:{disk}",
                "lun": 0,
                "readOnly": read_only,
            }
            sources = [
                {"awsElasticBlockStore": {"volumeID": disk}},
                {"iscsi": iscsi},
                {"csi": {"driver": OTHER_DRIVER}},
            ]
            return {"name": name} | self.pick(sources)
        if self.chance(0.1):
            return {"name": name, "ephemeral": {"volumeClaimTemplate": {"spec": make.claim(pod)["spec"]}}}
        if self.claims[namespace] and self.chance(0.2):
            claim = self.pick(self.claims[namespace])
        elif not node and self.chance(0.03):
            claim = "absent"
        else:
            claim = self.unique("claim")
            (self.add_bound_claim if node or self.chance(0.45) else self.add_open_claim)(namespace, claim, node)
        return {"name": name, "persistentVolumeClaim": {"claimName": claim}}

    def add_bound_claim(self, namespace, name, node):
        mode = self.pick(["ReadWriteOnce", "ReadWriteMany", "ReadWriteMany", "ReadWriteOncePod"])
        beta = "failure-domain.beta.kubernetes.io/zone"
        placed = [{"zone": self.pick(ZONES)}, {"labels": {self.pick([ZONE, beta]): "__".join(self.some(ZONES, 2))}}]
        fields = {"driver": self.pick([EBS, EBS, OTHER_DRIVER])} | self.pick([{}, {}, *placed])
        claim, volume = make.bound(name, mode, **fields)
        claim["metadata"]["namespace"] = volume["spec"]["claimRef"]["namespace"] = namespace
        self.objects += [claim] if not node and self.chance(0.03) else [claim, volume]
        self.claims[namespace].append(name)
        if node and self.chance(0.7):
            self.objects.append(make.attachment(name, node, fields["driver"]))
        elif not self.settled and self.chance(0.3):
            self.objects.append(make.attachment(name, self.pick(self.node_names), fields["driver"]))

    def add_open_claim(self, namespace, name, _):
        classes = (
            ["gp3"] * 3 + ["static"] * 5 + ["zonal", "zonal", "legacy", "path", "measured", "measured", "immediate"]
        )
        storage_class = self.pick(classes)
        spec = (
            {"selector": {"matchLabels": {"speed": "fast"}}} if storage_class == "static" and self.chance(0.3) else {}
        )
        selected = {"annotations": {"volume.kubernetes.io/selected-node": self.pick([*self.node_names, "gone"])}}
        size = f"{self.pick([0, 1, 3]) * 1024 + self.serial % 997 + 1}Mi"
        meta = selected if self.chance(0.1) else None
        self.objects.append(make.claim(f"{namespace}/{name}", storage_class, size, meta=meta, **spec))
        if not self.settled:
            self.claims[namespace].append(name)
