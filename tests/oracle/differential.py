"""Compares Berth with the real kube-scheduler, pod by pod, on seeded random clusters and configurations.

Pods are let through their scheduling gates one at a time. An extender records the nodes that kube-scheduler's
filters leave, narrows them to Berth's so that both score the same set, and refuses the binding.
"""

import argparse
import asyncio
import itertools
import json
import re
import sys
import tempfile
import threading
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from msgspec.structs import replace

from berth.cluster.load import load_cluster
from berth.cluster.scheduler_detection import scheduler_of
from berth.config.target import Target
from berth.kube.objects.pod import Pod
from berth.kube.read.scheduler_settings import cut_down
from berth.progress import silent
from berth.sandbox.binaries import VERSION, VERSIONS
from berth.sandbox.control_plane import ControlPlane, remove_sandbox
from berth.sandbox.load import Loader
from berth.sandbox.up import client_of
from berth.scheduling.engine import describe, evaluate
from tests.api import HANG_SECONDS, Api, eventually, scheduled_condition
from tests.builders import claim
from tests.inventories import read_live_inventory
from tests.random_cluster import RandomCluster
from tests.random_profiles import random_configuration

STRICTER = {"csi-node-unreported", "csi-driver-absent", "read-write-once", "storage-used-up"}
PRE_FILTERED = r"\d+ node\(s\) didn't satisfy plugin\(s\) \[\w+\]"
SCORE_LINE = re.compile(r'"Plugin scored node for pod".* pod="(\S+)" plugin="(\w+)" node="(\S+)" score=(\d+)')


@dataclass
class Comparison:
    counts: Counter = field(default_factory=Counter)
    agreed_codes: set = field(default_factory=set)  # each was the only reason against a node that both rejected
    varied_scores: set = field(default_factory=set)
    differences: list = field(default_factory=list)


@dataclass
class Verdict:
    reasons: dict
    scores: dict
    message: str
    filters_off: frozenset

    def stricter(self, codes):
        """A kubelet enforces NoExecute taints, so Berth does too, whatever the profile."""
        return codes & (STRICTER | {"taint"} if "TaintToleration" in self.filters_off else STRICTER)

    @property
    def feasible(self):
        return {node for node, codes in self.reasons.items() if not codes}


def manifests(seed, pods, version=VERSION):
    """With what the controller manager would add, since it does not run."""
    nodes = 8 + seed * 13 % 50
    objects = RandomCluster(seed, nodes=nodes, running=nodes * 2, pending=pods, settled=True).objects
    if version.startswith("1.31"):  # it counts no attachment against a limit, and Berth is stricter on every version
        objects = [found for found in objects if found["kind"] != "VolumeAttachment"]
    for found in list(objects):
        meta, spec = found["metadata"], found.get("spec", {})
        if found["kind"] == "PersistentVolume":
            found["status"] = {"phase": "Bound" if "claimRef" in spec else "Available"}
        if found["kind"] != "Pod":
            continue
        spec |= {} if "nodeName" in spec else {"schedulingGates": [{"name": "example.com/oracle"}]}
        owner = {"ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": meta["name"], "controller": True}]}
        names = [
            f"{meta['namespace']}/{meta['name']}-{each['name']}" for each in spec["volumes"] if "ephemeral" in each
        ]
        objects += [claim(name, meta=owner) for name in names]
    for found in objects:
        if found["kind"] in ("PersistentVolumeClaim", "Pod"):
            found["metadata"].setdefault("namespace", "default")
    return objects


def berth_verdicts(plane, configuration, gates=()):
    """Berth learns the version from the API server."""
    inventory = read_live_inventory(Target(str(plane.kubeconfig)), silent)
    inventory.scheduler_flags.configurations = [cut_down(json.dumps(configuration).encode())]
    scheduler = scheduler_of(inventory)
    assert (scheduler.summary.version_from, scheduler.warnings) == ("server", [])
    cluster = load_cluster(inventory, replace(scheduler.config, feature_gates=tuple((gate, True) for gate in gates)))
    verdicts, nodes = {}, cluster.nodes
    rows = {name: nodes.infos[name].row for name in nodes.names}
    for pod in cluster.in_order(Pod):
        if pod.needs_node:
            fit = evaluate(
                cluster, replace(pod, shape=pod.shape.with_spec(replace(pod.shape.spec, scheduling_gates=())))
            )
            by_plugin = fit.plugin_scores() if fit.feasible.any() else {}
            scores = {
                (plugin, name): values if isinstance(values, int) else int(values[row])
                for plugin, values in by_plugin.items()
                for name, row in rows.items()
                if fit.feasible[row]
            }
            reasons = {name: {reason.code for reason in fit.reasons_on(row)} for name, row in rows.items()}
            verdicts[pod.key] = Verdict(reasons, scores, describe(fit.summary(), len(rows)), fit.state.args.filters_off)
    return verdicts


def extender(verdicts, offered):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            answer = {"Error": "the oracle binds nothing"}
            if self.path.endswith("filter"):
                key = "{namespace}/{name}".format(**request["Pod"]["metadata"])
                offered[key] = set(request["NodeNames"])
                answer = {"NodeNames": sorted(offered[key] & verdicts[key].feasible)}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def start_scheduler(plane, port, configuration, gates=()):
    nothing = {point: {"disabled": [{"name": "*"}]} for point in ("reserve", "preBind")}
    config = configuration | {
        "clientConnection": {"kubeconfig": str(plane.kubeconfig_of("kube-scheduler"))},
        # One try for each pod, and no claim is written for it.
        "podInitialBackoffSeconds": 600,
        "podMaxBackoffSeconds": 600,
        "profiles": [each | {"plugins": each["plugins"] | nothing} for each in configuration["profiles"]],
        "extenders": [
            {
                "urlPrefix": f"http://127.0.0.1:{port}",
                "filterVerb": "filter",
                "bindVerb": "bind",
                "nodeCacheCapable": True,
                "httpTimeout": f"{HANG_SECONDS}s",
            }
        ],
    }
    (plane.folder / "scheduler.json").write_text(json.dumps(config))
    plane.start_scheduler(
        ["--config=scheduler.json", "--vmodule=schedule_one=10", *(f"--feature-gates={gate}=true" for gate in gates)]
    )


def take_turn(api, key):
    """The message that kube-scheduler leaves on the pod."""
    namespace, name = key.split("/")
    api.patch("Pod", name, {"spec": {"schedulingGates": None}}, namespace=namespace)

    def tried():
        condition = scheduled_condition(api.get("Pod", name, namespace=namespace))
        return condition["reason"] != "SchedulingGated" and condition["message"]

    message = eventually(tried, every=0.01)
    api.delete("Pod", name, namespace=namespace)
    return message


async def load(plane, objects):
    async with client_of(plane) as client:
        loader = Loader(client)
        await loader.load(objects)
        assert loader.refused == [], loader.refused


def compare_cluster(folder, seed, pods, result, version=VERSION):
    compare_objects(folder, seed, manifests(seed, pods, version), result, version)


def compare_objects(folder, seed, objects, result, version=VERSION, gates=()):
    """`gates` are turned on in the scheduler."""
    plane, offered = ControlPlane(folder, version), {}
    configuration = random_configuration(seed, objects)
    try:
        plane.start_etcd()
        plane.start_api_server(["--disable-admission-plugins=TaintNodesByCondition,Priority"])
        asyncio.run(load(plane, objects))
        verdicts = berth_verdicts(plane, configuration, gates)
        with extender(verdicts, offered) as server:
            start_scheduler(plane, server.server_port, configuration, gates)
            api = Api(plane)
            messages = {key: take_turn(api, key) for key in verdicts}
            server.shutdown()
        scores = defaultdict(dict)
        for key, plugin, node, score in SCORE_LINE.findall((folder / "kube-scheduler.log").read_text()):
            scores[key][plugin, node] = int(score)
    finally:
        remove_sandbox(folder)
    for key, verdict in verdicts.items():
        if version.startswith("1.31"):  # it does not count the nodes that a pre-filter rules out
            verdict.message = re.sub(f", {PRE_FILTERED}|{PRE_FILTERED}(, )?", "", verdict.message)
        message = in_newer_words(messages[key], version)
        compare_pod(f"seed {seed}, {key}", verdict, offered.get(key, set()), scores[key], message, result)


def in_newer_words(message, version):
    """The message as 1.34.3 words it, which Berth does on every version."""
    if version == VERSION or not (found := re.fullmatch(r"(0/\d+ nodes are available: )(\d.*?)(\.(?: .*)?)", message)):
        return message
    counts = Counter()
    for count, reason in re.findall(r"(?:^|, )(\d+) (.*?)(?=, \d|$)", found[2]):
        reason = reason.replace("had volume node affinity conflict", "didn't match PersistentVolume's node affinity")
        counts[re.sub(r"taint \{.*", "taint(s)", reason)] += int(count)
    return found[1] + ", ".join(sorted(f"{count} {reason}" for reason, count in counts.items())) + found[3]


def compare_pod(where, verdict, offered, scores, message, result):
    result.counts["pods"] += 1
    for node, codes in verdict.reasons.items():
        result.counts["verdicts"] += 1
        if node in offered and codes and codes == verdict.stricter(codes):
            result.counts["verdicts stricter on purpose"] += 1
        elif (node in offered) == bool(codes):
            result.differences.append(f"{where}, {node}: Berth says {codes or 'it fits'}, kube-scheduler the opposite")
        elif len(codes) == 1:
            result.agreed_codes |= codes
    if len(verdict.feasible) > 1:  # kube-scheduler does not score a single node
        for plugin, node in verdict.scores.keys() | scores.keys():
            result.counts["scores"] += 1
            ours, theirs = verdict.scores.get((plugin, node), 0), scores.get((plugin, node), 0)
            if ours != theirs:
                result.differences.append(f"{where}, {node}: {plugin} is {ours} in Berth, {theirs} in kube-scheduler")
            elif ours != verdict.scores.get((plugin, min(verdict.feasible)), 0):
                result.varied_scores.add(plugin)
    if not offered and not any(map(verdict.stricter, verdict.reasons.values())):
        result.counts["messages"] += 1
        if not message.startswith(verdict.message):
            result.differences.append(f"{where}: Berth says {verdict.message!r}, kube-scheduler {message!r}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--versions", nargs="+", choices=VERSIONS, default=VERSIONS)
    parser.add_argument("--clusters", type=int, default=3, help="for each version")
    parser.add_argument("--pods", type=int, default=500, help="in each cluster")
    parser.add_argument("--first-seed", type=int, default=100)
    arguments = parser.parse_args()
    results, seeds = {version: Comparison() for version in arguments.versions}, itertools.count(arguments.first_seed)
    for _ in range(arguments.clusters):
        for (version, result), seed in zip(results.items(), seeds, strict=False):
            with tempfile.TemporaryDirectory() as folder:
                compare_cluster(Path(folder, "plane"), seed, arguments.pods, result, version)
            sys.stdout.writelines(f"{line}\n" for line in result.differences if line.startswith(f"seed {seed},"))
            print(f"{version} to seed {seed}: {dict(result.counts)}, {len(result.differences)} differences", flush=True)
    sys.exit(any(result.differences for result in results.values()))


if __name__ == "__main__":
    main()
