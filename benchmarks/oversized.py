"""Each limit that the manual states, with a way to write input of any size against it."""

import os
from collections.abc import Callable
from functools import partial
from itertools import chain, repeat
from typing import NamedTuple

from benchmarks.synthetic import nodes, stored, write_list

OWN = "berth.dev/v1alpha1"
THING = '{"apiVersion":"a.io/v1","kind":"Thing"'
YAML_THING = "apiVersion: a.io/v1\nkind: Thing\n"


class Limit(NamedTuple):
    name: str
    most: int
    write: Callable  # takes a folder and a size, and gives the arguments; a path after `-` is standard input
    words: str  # of the refusal


def _text(folder, *pieces, name="input.json"):
    with (folder / name).open("w") as file:
        file.writelines(chain(*pieces))
    return ["plan", "-f", folder / name]


def _objects(folder, command, *objects):
    write_list(folder / "input.json", objects)
    return [command, "-f", folder / "input.json"]


def large_file(folder, size):
    arguments = _text(folder)
    os.truncate(arguments[-1], size)
    return arguments


def large_stream(folder, size):
    return ["plan", "-f", "-", large_file(folder, size)[-1]]


def json_list(folder, count, name="input.json"):
    return _text(folder, ['{"items":['], repeat(f"{THING}}},", count - 1), [f"{THING}}}]}}"], name=name)


def yaml_documents(folder, count):
    return _text(folder, repeat(f"---\n{YAML_THING}", count))


def many_files(folder, count):
    for start in range(0, count, 100_000):
        json_list(folder, min(count - start, 100_000), f"{start}.json")
    return ["plan", "-f", folder]


def deep_json(folder, levels):
    return _text(folder, [THING, ',"x":', "[" * (levels - 1), "]" * (levels - 1), "}"])


def deep_yaml(folder, levels):
    return _text(folder, [YAML_THING, "x: ", "[" * (levels - 1), "]" * (levels - 1)])


def aliases_in_an_object(folder, kib):
    return _text(folder, [YAML_THING, f"a: &a {'x' * 1022}\nb:\n"], repeat("- *a\n", kib))


def aliases_in_a_file(folder, times):
    """Each item repeats the anchor, which is most of the file. The allowance of 1 MiB covers the first."""
    item = "- {apiVersion: a.io/v1, kind: Thing, x: *a}\n"
    return _text(folder, [f"a: &a {'x' * (2**20 - 2)}\nitems:\n"], repeat(item, times + 2))


def commented_json(folder, size):
    return _text(folder, [THING, "} #".ljust(size - len(THING))])


def _deployment(replicas, volumes=0):
    scratch = {"ephemeral": {"volumeClaimTemplate": {"spec": {"resources": {"requests": {"storage": "1Gi"}}}}}}
    spec = {
        "containers": [{"name": "main", "resources": {"requests": {"cpu": "1"}}}],
        "volumes": [scratch | {"name": f"v{number}"} for number in range(volumes)],
    }
    found = stored("apps/v1", "Deployment", "web", spec={"replicas": replicas, "template": {"spec": spec}})
    return found | {"metadata": {"name": "web"}}  # only a hand-written one is refused


def pods(folder, count):
    return _objects(folder, "plan", _deployment(count))


def volumes(folder, count):
    return _objects(folder, "plan", _deployment(-(-count // 100), volumes=100))


def added_nodes(folder, count):
    template = {"labels": {"pool": "a"}, "allocatable": {"cpu": "1", "memory": "4Gi", "pods": "110"}}
    spec = {"nodeSelector": {"matchLabels": {"pool": "a"}}, "maxSize": count, "template": template}
    return _objects(folder, "plan", _deployment(count), stored(OWN, "NodeGroup", "a", spec=spec))


def _hub(folder, replicas, manifests=(), workloads=1):
    labels = {"berth.dev/provider": "aws", "topology.kubernetes.io/region": "us-east-1"}
    member = stored("multicluster.x-k8s.io/v1alpha1", "ClusterProfile", "a", "berth-system", {"labels": labels})
    spec = {"policyName": "p", "replicas": replicas, "manifests": list(manifests)}
    head = {"apiVersion": OWN, "kind": "FleetWorkload", "spec": spec}  # only a hand-written one is refused
    each = (head | {"metadata": {"name": f"w{number}", "namespace": "team"}} for number in range(workloads))
    return _objects(folder, "place", member, stored(OWN, "PlacementPolicy", "p", spec={}), *each)


def _thing(**fields):
    return stored("a.io/v1", "Thing", "thing-${ordinal}", **fields)


def instances_in_all(folder, count):
    return _hub(folder, 1000, workloads=-(-count // 1000))


def fleet_objects(folder, count):
    return _hub(folder, 1000, [_thing()] * -(-count // 1000))


def fleet_pods(folder, count):
    return _hub(folder, 1, [_deployment(count)])


def fleet_values(folder, count):
    return _hub(folder, 1000, [_thing(x=[0] * -(-count // 1000))])


def deep_manifest(folder, levels):
    *command, file = _hub(folder, 1, [_thing(x="deep")])
    file.write_text(file.read_text().replace('"deep"', "[" * (levels - 1) + "]" * (levels - 1)))
    return [*command, file]


def on_a_member(folder, count, volumes=0):
    write_list(folder / "member.json", nodes(1))
    manifest = _deployment(-(-count // (volumes or 1)), volumes)
    return [*_hub(folder, 1, [manifest]), "--member", f"a={folder / 'member.json'}"]


LIMITS = (
    Limit("8 GiB in a file", 8 * 2**30, large_file, "limit of 8 GiB"),
    Limit("8 GiB on standard input", 8 * 2**30, large_stream, "limit of 8 GiB"),
    Limit("3,000,000 objects, in a JSON List", 3_000_000, json_list, "limit of 3,000,000 objects"),
    Limit("3,000,000 objects, in YAML", 3_000_000, yaml_documents, "limit of 3,000,000 objects"),
    Limit("3,000,000 objects, in files of 100,000", 3_000_000, many_files, "limit of 3,000,000 objects"),
    Limit("200 levels of JSON", 200, deep_json, "limit of 200 levels"),
    Limit("200 levels of YAML", 200, deep_yaml, "limit of 200 levels"),
    Limit("1 MiB of aliases in an object", 1024, aliases_in_an_object, "aliases expand past the limit"),
    Limit("Aliases of 200 times the file", 200, aliases_in_a_file, "aliases expand past the limit"),
    Limit("Under 1 MiB of JSON with comments", 2**20 - 1, commented_json, "not valid JSON"),
    Limit("500,000 pods from workloads", 500_000, pods, "limit of 500,000"),
    Limit("1,000,000 volumes of those pods", 1_000_000, volumes, "limit of 1,000,000"),
    Limit("500,000 instances in all", 500_000, instances_in_all, "limit of 500,000"),
    Limit("10,000 instances of a workload", 10_000, _hub, "<= 10000"),
    Limit("20,000 manifests over its instances", 20_000, fleet_objects, "limit of 20,000 objects"),
    Limit("100,000 pods over its instances", 100_000, fleet_pods, "limit of 100,000 pods"),
    Limit("2,000,000 values over its instances", 2_000_000, fleet_values, "limit of 2,000,000 values"),
    Limit("100 levels in a manifest", 100, deep_manifest, "nested deeper than the limit"),
    Limit("10,000 pods of a manifest on a member", 10_000, on_a_member, "more than 10,000 pods"),
    Limit("20,000 volumes of those pods", 20_000, partial(on_a_member, volumes=100), "more than 20,000 volumes"),
    Limit("20,000 added nodes", 20_000, added_nodes, "at most 20,000 nodes"),
)
