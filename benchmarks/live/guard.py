"""What the guard's webhook adds to a binding of a pod with one CSI volume."""

import argparse
import asyncio
import base64
import statistics
import sys
import time

from prometheus_client.parser import text_string_to_metric_families

from benchmarks.live.bare import BareBinder
from benchmarks.live.rig import compare, create, running_rig
from benchmarks.live.workloads import SHAPES, volume
from benchmarks.synthetic import stored
from berth.sandbox.certificates import write_certificate
from berth.sandbox.control_plane import free_ports
from berth.sandbox.up import client_of

BINDINGS_A_SECOND, WARM_UP = 100, 100
_HISTOGRAM = "apiserver_admission_webhook_admission_duration_seconds"


async def start_guard(plane, client):
    certificate, key = plane.folder / "webhook.crt", plane.folder / "webhook.key"
    write_certificate(certificate, key)
    port, metrics_port = free_ports(2)
    command = [sys.executable, "-m", "berth", "run", "--controllers=guard", f"--kubeconfig={plane.kubeconfig}"]
    command += [f"--listen=127.0.0.1:{port}", f"--tls-cert={certificate}", f"--tls-key={key}"]
    plane.processes.start("guard", [*command, f"--metrics-listen=:{metrics_port}"])
    authority = base64.b64encode(certificate.read_bytes()).decode()
    webhook = {
        "name": "guard.berth.dev",
        "admissionReviewVersions": ["v1"],
        "clientConfig": {"url": f"https://127.0.0.1:{port}/validate-binding", "caBundle": authority},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/binding"]}],
        "sideEffects": "NoneOnDryRun",
        "failurePolicy": "Fail",  # so that a call that fails cannot pass for a quick one
    }
    kind = ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration")
    await create(client, stored(*kind, "berth-guard", webhooks=[webhook]))


async def webhook_calls(client):
    """By the API server's own clock: their number, their seconds, and how many took at most 5 ms."""
    text = (await client.request("GET", "/metrics")).decode()
    lines = "\n".join(line for line in text.splitlines() if line.startswith(_HISTOGRAM))
    samples = [sample for family in text_string_to_metric_families(lines) for sample in family.samples]
    return [
        sum(each.value for each in samples if each.name == _HISTOGRAM + suffix and each.labels.get("le") == bucket)
        for suffix, bucket in (("_count", None), ("_sum", None), ("_bucket", "0.005"))
    ]


async def round_trips(binder, requests):
    async def timed(number, request):
        await asyncio.sleep(started + number / BINDINGS_A_SECOND - time.monotonic())
        sent = time.monotonic()
        await binder.send(request)
        return (time.monotonic() - sent) * 1000

    started = time.monotonic() + 0.5
    return await asyncio.gather(*(timed(*each) for each in enumerate(requests)))


async def bind_steadily(rig, pods, guarded):
    binder = BareBinder(rig.plane)
    requests = binder.requests(WARM_UP + pods, rig.node_count, SHAPES)
    async with client_of(rig.plane) as client:
        if guarded:
            await start_guard(rig.plane, client)
        await rig.quiet()
        await round_trips(binder, requests[:WARM_UP])
        before = await webhook_calls(client)
        waits = statistics.quantiles(await round_trips(binder, requests[WARM_UP:]), n=100)
        calls, seconds, quick = (now - then for now, then in zip(await webhook_calls(client), before, strict=True))
        binder.close()
    assert calls == pods * guarded
    in_webhook = (
        {"mean call ms": seconds / calls * 1000, "% of calls within 5 ms": quick / calls * 100} if calls else {}
    )
    return {"p99 ms": waits[98], "p90 ms": waits[89], "p50 ms": waits[49]} | in_webhook


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=2000)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    with running_rig(arguments.nodes) as rig:
        rig.prepare("volumes", *volume(WARM_UP + arguments.pods, rig.node_count))
        contenders = {
            "no webhook": lambda: bind_steadily(rig, arguments.pods, guarded=False),
            "guard": lambda: bind_steadily(rig, arguments.pods, guarded=True),
        }
        compare(rig, f"{BINDINGS_A_SECOND} bindings a second", "volumes", contenders, arguments.runs)


if __name__ == "__main__":
    main()
