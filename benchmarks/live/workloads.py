"""What waits for the scheduler when it starts."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from benchmarks.synthetic import ZONES, App, node_name, stored

SHAPES, SPREAD_APPS, BACKLOG, FILLERS = 250, 50, 5000, 3
DRA, GPU_DRIVER = "resource.k8s.io/v1", "gpu.example.com"
_THIRD_OF_A_DISK = {"ephemeral-storage": "33Gi"}


class Workload(NamedTuple):
    batches: Callable  # given the numbers of pods and of nodes
    share: float = 1  # of `--pods`
    ceiling: Callable | None = None  # the fewest writes, given a BareClient and the numbers of pods and of nodes
    on: str = "nodes"  # or "full"
    provisions: bool = False
    refused: int = 0  # pods that fit nowhere, but at most one for each node


def submitted(app, number, node=None, claim=None, **fields):
    """Without the token volume, which the API server adds."""
    pod = app.pod(number, node, claim)
    spec = pod["spec"]
    spec["volumes"] = spec["volumes"][1:]
    del spec["containers"][0]["volumeMounts"], spec["priority"], pod["status"]
    return pod | {"spec": spec | fields}


def mixed(count, shapes=SHAPES, spread=False):
    apps = [App(number, spread) for number in range(shapes)]
    return [(apps[number % shapes], number) for number in range(count)]


def plain(pods, _nodes):
    yield (submitted(*each) for each in mixed(pods))


def zonal_volumes(pods):
    return (found for app, number in mixed(pods) for found in app.bound_volume(f"data-{number}", ZONES[number % 3]))


def volume(pods, _nodes):
    yield zonal_volumes(pods)
    yield (submitted(app, number, claim=f"data-{number}") for app, number in mixed(pods))


def spread(pods, _nodes):
    yield (submitted(*each) for each in mixed(pods, SPREAD_APPS, spread=True))


def distinct(pods, _nodes):
    yield (submitted(*each) for each in mixed(pods, shapes=pods))


def claims(pods, _nodes):
    spec = {"accessModes": ["ReadWriteOnce"], "storageClassName": "gp3", "resources": {"requests": {"storage": "1Gi"}}}
    yield (stored("v1", "PersistentVolumeClaim", f"data-{n}", app.namespace, spec=spec) for app, n in mixed(pods))
    yield (submitted(app, number, claim=f"data-{number}") for app, number in mixed(pods))


def devices(pods, nodes):
    """Each node has 8 GPUs, and each pod a claim of its own for one. The class selects by driver, as most do."""
    selectors = [{"cel": {"expression": f'device.driver == "{GPU_DRIVER}"'}}]
    yield [stored(DRA, "DeviceClass", "gpu", spec={"selectors": selectors})]
    gpu = {"attributes": {"model": {"string": "a100"}}, "capacity": {"memory": {"value": "80Gi"}}}
    published = {"driver": GPU_DRIVER, "devices": [{"name": f"gpu-{number}"} | gpu for number in range(8)]}
    pool = {"generation": 1, "resourceSliceCount": 1}
    yield (
        stored(DRA, "ResourceSlice", name, spec=published | {"nodeName": name, "pool": pool | {"name": name}})
        for name in map(node_name, range(nodes))
    )
    spec = {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}]}}
    yield (stored(DRA, "ResourceClaim", f"gpu-{n}", app.namespace, spec=spec) for app, n in mixed(pods))
    yield (
        submitted(app, n, resourceClaims=[{"name": "gpu", "resourceClaimName": f"gpu-{n}"}]) for app, n in mixed(pods)
    )


def _asking(app, **requests):
    app.requests = app.requests | requests
    return app


def backlog(pods, nodes):
    """The pods that fit nowhere are older, so they are tried first."""
    yield (submitted(_asking(app, cpu="100"), -number - 1) for app, number in mixed(min(BACKLOG, nodes)))
    yield (submitted(*each) for each in mixed(pods))


def _filler(node, copy):
    """The app and the number of a pod that runs on a full node."""
    number = node * FILLERS + copy
    cpu = ((16, 32, 48, 64)[node % 4] * 1000 - node % 10 * 200) // FILLERS
    return _asking(App(number % SHAPES), cpu=f"{cpu}m", **_THIRD_OF_A_DISK), -1 - number


def full(nodes):
    """ReplicaSets whose pods leave each node 0 to 1.8 CPUs. They also own the pods that are created later."""
    apps = [App(number) for number in range(SHAPES)]
    yield (_replica_set(app) for app in apps)
    yield (
        submitted(*_filler(node, copy), node_name(node), terminationGracePeriodSeconds=0)
        for node in range(nodes)
        for copy in range(FILLERS)
    )


def _replica_set(app):
    found = app.replica_set()
    found["spec"]["template"] = {"metadata": {"labels": app.labels}, "spec": submitted(app, 0)["spec"]}
    return found


def preemption(pods, _nodes):
    """Each pod needs a victim of its own, for its disk space. Victims go at once."""
    yield [stored("scheduling.k8s.io/v1", "PriorityClass", "urgent", value=1000)]
    yield (
        submitted(_asking(app, cpu="4", **_THIRD_OF_A_DISK), number, priorityClassName="urgent")
        for app, number in mixed(pods)
    )


def _assigned(pods, nodes, shapes=SHAPES):
    return [(app.namespace, f"{app.name}-{number}", node_name(number % nodes)) for app, number in mixed(pods, shapes)]


def bindings(bare, pods, nodes, shapes=SHAPES):
    return [bare.binding(*each) for each in _assigned(pods, nodes, shapes)]


def node_selections(bare, pods, nodes):
    """Each pod's binding follows once its claim is bound."""
    return [bare.node_selection(space, f"data-{n}", node) for n, (space, _, node) in enumerate(_assigned(pods, nodes))]


def preemptions(bare, pods, nodes):
    """One kind of write after another, since a write that follows at once on the same pod costs the server more."""
    fillers = (_filler(number % nodes, number // nodes) for number in range(pods))
    victims = [(app.namespace, f"{app.name}-{number}") for app, number in fillers]
    return [
        *(bare.nomination(*each) for each in _assigned(pods, nodes)),
        *(bare.disruption(*each) for each in victims),
        *(bare.deletion(*each) for each in victims),
        *bindings(bare, pods, nodes),
    ]


WORKLOADS = {
    "plain": Workload(plain, ceiling=bindings),
    "volume": Workload(volume, ceiling=bindings),
    "spread": Workload(spread, ceiling=partial(bindings, shapes=SPREAD_APPS)),
    "claims": Workload(claims, share=1 / 6, ceiling=node_selections, provisions=True),
    "preemption": Workload(preemption, share=1 / 6, ceiling=preemptions, on="full"),
    "owned": Workload(plain, ceiling=bindings, on="full"),
    "distinct": Workload(distinct),
    "devices": Workload(devices),
    "backlog": Workload(backlog, share=1 / 3, refused=BACKLOG),
}
