"""Berth and kube-scheduler in turn on one control plane, beside the ceiling of their writes alone."""

import argparse
import asyncio
import statistics
import sys
import time
from functools import partial

from benchmarks.live.bare import BareClient
from benchmarks.live.observer import Observer
from benchmarks.live.provisioner import Provisioner
from benchmarks.live.rig import compare, create, median, print_header, print_row, running_rig
from benchmarks.live.workloads import WORKLOADS, bindings, full, mixed, submitted
from berth.sandbox.control_plane import free_ports
from berth.sandbox.up import client_of

BERTH, PEER, CEILING = "berth", "kube-scheduler", "ceiling"
CONTROL_PLANE = ("kube-apiserver", "etcd")
ARRIVALS_A_SECOND, ARRIVALS = 50, 750
RATE, TIMES, SHARE = "Pods/s", "Times kube-scheduler", "% of the ceiling"
BOUND, RECORDED = "Last binding, s", "Last event, s"
OWN_CPU, SERVER_CPU, MEMORY = "CPU a pod, ms", "Server's CPU a pod until bound, ms", "Peak MiB"
BURST_COLUMNS = (RATE, TIMES, SHARE, BOUND, RECORDED, OWN_CPU, SERVER_CPU, MEMORY)
STEADY_COLUMNS = ("Median, ms", "99th percentile, ms")


def start(plane, scheduler):
    """Both use kube-scheduler's account, so the API server's flow control treats them alike."""
    if scheduler == PEER:
        plane.start_scheduler(["--kube-api-qps=5000", "--kube-api-burst=5000"])
        return
    command = [sys.executable, "-m", "berth", "run", "--controllers=scheduler", "--no-leader-elect"]
    command += ["--scheduler-name=default-scheduler", f"--metrics-listen=:{free_ports(1)[0]}"]
    plane.processes.start(BERTH, [*command, f"--kubeconfig={plane.kubeconfig_of(PEER)}"])


async def first_write(seen, provisioner):
    """Waits for the first write to a pod or a claim, and returns its time."""
    while not (seen.first_write.done() or provisioner.first_selection):
        await asyncio.sleep(0.005)
    return provisioner.first_selection or seen.first_write.result()


async def burst(rig, scheduler, workload, pods):
    """The pods are there when the scheduler starts. The clock starts with its first write."""
    async with client_of(rig.plane) as client, Observer(rig.plane, client) as seen, asyncio.TaskGroup() as tasks:
        provisioner = Provisioner(rig.plane, client)
        provisioning = tasks.create_task(provisioner.run() if workload.provisions else asyncio.sleep(0))
        await rig.quiet()
        start(rig.plane, scheduler)
        started = await first_write(seen, provisioner)
        cpu_at_start, server_at_start = rig.cpu_seconds(scheduler), rig.cpu_seconds(*CONTROL_PLANE)
        bound = await seen.last_binding(pods)
        server = rig.cpu_seconds(*CONTROL_PLANE) - server_at_start
        await seen.all_told(min(workload.refused, rig.node_count))
        recorded = await seen.last_event()
        provisioning.cancel()
        assert await seen.scheduled_events() == pods, f"{scheduler} lost events"
        return {
            RATE: pods / (bound - started),
            BOUND: bound - started,
            RECORDED: recorded - started,
            OWN_CPU: (rig.cpu_seconds(scheduler) - cpu_at_start) / pods * 1000,
            SERVER_CPU: server / pods * 1000,
            MEMORY: rig.peak_mebibytes(scheduler),
        }


async def ceiling(rig, workload, pods):
    """Sends the writes that any scheduler must, and no events."""
    bare = BareClient(rig.plane)
    requests = workload.ceiling(bare, pods, rig.node_count)
    by_claim = {f"data-{number}": each for number, each in enumerate(bindings(bare, pods, rig.node_count))}
    async with client_of(rig.plane) as client, Observer(rig.plane, client) as seen, asyncio.TaskGroup() as tasks:
        provisioner = Provisioner(rig.plane, client, lambda claim: bare.send(by_claim[claim]))
        provisioning = tasks.create_task(provisioner.run() if workload.provisions else asyncio.sleep(0))
        await bare.connect()
        await rig.quiet()
        server_at_start = rig.cpu_seconds(*CONTROL_PLANE)
        await bare.send_all(requests)
        seconds = await seen.last_binding(pods) - await first_write(seen, provisioner)
        server = rig.cpu_seconds(*CONTROL_PLANE) - server_at_start
        provisioning.cancel()
    bare.close()
    return {RATE: pods / seconds, BOUND: seconds, SERVER_CPU: server / pods * 1000}


async def steady(rig, scheduler):
    """From the request that creates a pod to the sight of its binding."""
    sent_at, pods = {}, [submitted(*each) for each in mixed(ARRIVALS + 1)]
    async with client_of(rig.plane) as client, Observer(rig.plane, client) as seen, asyncio.TaskGroup() as tasks:
        start(rig.plane, scheduler)
        await create(client, pods.pop())
        await seen.last_binding(1)
        await rig.quiet()
        started = time.monotonic()
        for number, pod in enumerate(pods):
            await asyncio.sleep(started + number / ARRIVALS_A_SECOND - time.monotonic())
            sent_at[pod["metadata"]["name"]] = time.monotonic()
            tasks.create_task(create(client, pod))
        await seen.last_binding(ARRIVALS + 1)
    waits = statistics.quantiles([(seen.bound_at[name] - sent) * 1000 for name, sent in sent_at.items()], n=100)
    return dict(zip(STEADY_COLUMNS, (waits[49], waits[98]), strict=True))


def compare_burst(rig, name, asked_pods, runs):
    workload = WORKLOADS[name]
    pods = round(asked_pods * workload.share)
    if workload.on not in rig.saved:
        rig.prepare(workload.on, *full(rig.node_count))
    rig.prepare("burst", *workload.batches(pods, rig.node_count), on=workload.on)
    contenders = {each: partial(burst, rig, each, workload, pods) for each in (BERTH, PEER) if runs[each]}
    if workload.ceiling and runs[CEILING]:
        contenders[CEILING] = partial(ceiling, rig, workload, pods)
    results = compare(rig, "burst", contenders, runs)
    for contender, found in results.items():
        ratios = {
            column: scale * median(found, RATE) / median(results[other], RATE)
            for column, other, scale in ((TIMES, PEER, 1), (SHARE, CEILING, 100))
            if other in results and other != contender
        }
        print_row([f"{name}, {pods} pods", contender], BURST_COLUMNS, [run | ratios for run in found])


def compare_steady(rig, runs):
    contenders = {each: partial(steady, rig, each) for each in (BERTH, PEER) if runs[each]}
    print()
    print_header(f"{ARRIVALS_A_SECOND} plain pods a second", *STEADY_COLUMNS)
    for contender, found in compare(rig, "nodes", contenders, runs).items():
        print_row([contender], STEADY_COLUMNS, found)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workload", nargs="+", choices=[*WORKLOADS, "steady"], default=[*WORKLOADS, "steady"])
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=2000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--peer-runs", type=int, help="Of kube-scheduler, if not as many.")
    parser.add_argument("--ceiling-runs", type=int, help="Of the ceiling, if not as many.")
    arguments = parser.parse_args()
    asked = {BERTH: arguments.runs, PEER: arguments.peer_runs, CEILING: arguments.ceiling_runs}
    runs = {contender: arguments.runs if count is None else count for contender, count in asked.items()}
    with running_rig(arguments.nodes) as rig:
        print_header("Workload", "Contender", *BURST_COLUMNS)
        for name in arguments.workload:
            if name != "steady":
                compare_burst(rig, name, arguments.pods, runs)
        if "steady" in arguments.workload:
            compare_steady(rig, runs)


if __name__ == "__main__":
    main()
