"""What the guard's webhook adds to a binding of a pod with one CSI volume, beside a webhook that does nothing.

The contenders share one run. Each has its own namespaces, and their bindings come in a shuffled order, so the API
server's pauses fall on all alike. The guard watches all those pods, and its CPU time too is a load on all.
"""

import argparse
import asyncio
import base64
import random
import statistics
import sys
import time
from functools import partial

from prometheus_client.parser import text_string_to_metric_families

from benchmarks.live import no_op_webhook
from benchmarks.live.bare import BareClient
from benchmarks.live.rig import NAMESPACES, compare, create, print_header, print_row, running_rig
from benchmarks.live.workloads import mixed, submitted
from benchmarks.synthetic import ZONES, node_name, stored
from berth.sandbox.certificates import write_certificate
from berth.sandbox.control_plane import free_ports
from berth.sandbox.up import client_of

BINDINGS_A_SECOND, WARM_UP = 100, 150
NONE, NO_OP, GUARD = CONTENDERS = ("none", "no-op", "guard")
TAIL, ADDED, MEAN_CALL, CPU = "99th percentile, ms", "Over the no-op, ms", "Mean call, ms", "CPU a call, ms"
COLUMNS = (TAIL, ADDED, "90th percentile, ms", "Median, ms", MEAN_CALL, CPU)
_HISTOGRAM = "apiserver_admission_webhook_admission_duration_seconds"
_APPS = 18  # one to a namespace, and so as many for each contender


def contender_of(namespace):
    return CONTENDERS[NAMESPACES.index(namespace) % len(CONTENDERS)]


def batches(pods):
    apps = mixed(pods, _APPS)
    yield (found for app, number in apps for found in app.bound_volume(f"data-{number}", ZONES[number % 3]))
    yield (submitted(app, number, claim=f"data-{number}") for app, number in apps)


async def start_webhooks(plane, client):
    certificate, key = plane.folder / "webhook.crt", plane.folder / "webhook.key"
    write_certificate(certificate, key)
    guard_port, no_op_port, metrics_port = free_ports(3)
    command = [sys.executable, "-m", "berth", "run", "--controllers=guard", f"--kubeconfig={plane.kubeconfig}"]
    command += [f"--listen=127.0.0.1:{guard_port}", f"--tls-cert={certificate}", f"--tls-key={key}"]
    plane.processes.start(GUARD, [*command, f"--metrics-listen=:{metrics_port}"])
    plane.processes.start(NO_OP, [sys.executable, no_op_webhook.__file__, str(no_op_port), certificate, key])
    authority = base64.b64encode(certificate.read_bytes()).decode()
    webhooks = [_webhook(GUARD, guard_port, authority), _webhook(NO_OP, no_op_port, authority)]
    kind = ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration")
    await create(client, stored(*kind, "berth-guard", webhooks=webhooks))


def _webhook(contender, port, authority):
    own = [name for name in NAMESPACES if contender_of(name) == contender]
    return {
        "name": f"{contender}.berth.dev",
        "admissionReviewVersions": ["v1"],
        "clientConfig": {"url": f"https://127.0.0.1:{port}/validate-binding", "caBundle": authority},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/binding"]}],
        "namespaceSelector": {
            "matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": own}]
        },
        "sideEffects": "NoneOnDryRun",
        "failurePolicy": "Fail",  # so that a call that fails cannot pass for a quick one
    }


async def webhook_totals(rig, client):
    """For each webhook: its calls and their seconds, as the API server counts them, and its CPU time."""
    text = (await client.request("GET", "/metrics")).decode()
    lines = "\n".join(line for line in text.splitlines() if line.startswith(_HISTOGRAM))
    samples = [sample for family in text_string_to_metric_families(lines) for sample in family.samples]

    def total(contender, suffix):
        wanted = (_HISTOGRAM + suffix, f"{contender}.berth.dev")
        return sum(each.value for each in samples if (each.name, each.labels["name"]) == wanted)

    return {each: (total(each, "_count"), total(each, "_sum"), rig.cpu_seconds(each)) for each in (NO_OP, GUARD)}


async def round_trips(bare, requests):
    """One timer at a time: thousands of waiting tasks would give this process pauses of its own."""

    async def timed(request):
        sent = time.monotonic()
        await bare.send(request)
        return (time.monotonic() - sent) * 1000

    started, trips = time.monotonic() + 0.5, []
    for number, request in enumerate(requests):
        await asyncio.sleep(started + number / BINDINGS_A_SECOND - time.monotonic())
        trips.append(asyncio.create_task(timed(request)))
    return await asyncio.gather(*trips)


async def bind_steadily(rig, pods, shuffle):
    bare, order = BareClient(rig.plane), mixed(pods, _APPS)
    shuffle(order)
    requests = [bare.binding(app.namespace, f"{app.name}-{n}", node_name(n % rig.node_count)) for app, n in order]
    async with client_of(rig.plane) as client:
        await start_webhooks(rig.plane, client)
        await rig.quiet()
        await round_trips(bare, requests[:WARM_UP])
        before = await webhook_totals(rig, client)
        trips = await round_trips(bare, requests[WARM_UP:])
        after = await webhook_totals(rig, client)
        bare.close()
    owners, results = [contender_of(app.namespace) for app, _ in order[WARM_UP:]], {}
    for contender in CONTENDERS:
        waits = statistics.quantiles([ms for ms, owner in zip(trips, owners, strict=True) if owner == contender], n=100)
        results[contender] = {TAIL: waits[98], COLUMNS[2]: waits[89], COLUMNS[3]: waits[49]}
    for contender in after:
        calls, seconds, cpu = (now - then for now, then in zip(after[contender], before[contender], strict=True))
        assert calls == owners.count(contender)
        results[contender] |= {MEAN_CALL: seconds / calls * 1000, CPU: cpu / calls * 1000}
    results[GUARD][ADDED] = results[GUARD][TAIL] - results[NO_OP][TAIL]
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=1500, help="For each contender.")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    pods = WARM_UP + len(CONTENDERS) * arguments.pods
    with running_rig(arguments.nodes) as rig:
        rig.prepare("volumes", *batches(pods))
        measure = partial(bind_steadily, rig, pods, random.Random(1).shuffle)
        runs = compare(rig, "volumes", {"all": measure}, {"all": arguments.runs})["all"]
    print_header("Webhook", *COLUMNS)
    for contender in CONTENDERS:
        print_row([contender], COLUMNS, [run[contender] for run in runs])


if __name__ == "__main__":
    main()
