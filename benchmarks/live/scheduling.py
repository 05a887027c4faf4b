"""Berth and kube-scheduler in turn on one control plane, beside the ceiling of bare bind requests."""

import argparse
import asyncio
import statistics
import sys
import time

from benchmarks.live.bare import BareBinder
from benchmarks.live.observer import Observer
from benchmarks.live.provisioner import Provisioner
from benchmarks.live.rig import compare, create, running_rig
from benchmarks.live.workloads import SHAPES, SPREAD_APPS, WORKLOADS, mixed, submitted
from berth.sandbox.control_plane import free_ports
from berth.sandbox.up import client_of

BERTH, PEER, CEILING = "berth", "kube-scheduler", "bare-binds"
CONTROL_PLANE = ("kube-apiserver", "etcd")
ARRIVALS_A_SECOND, ARRIVALS = 50, 750


def start(plane, scheduler):
    """Both use kube-scheduler's account, so the API server's flow control treats them alike."""
    if scheduler == PEER:
        plane.start_scheduler(["--kube-api-qps=5000", "--kube-api-burst=5000"])
        return
    command = [sys.executable, "-m", "berth", "run", "--controllers=scheduler", "--no-leader-elect"]
    command += ["--scheduler-name=default-scheduler", f"--metrics-listen=:{free_ports(1)[0]}"]
    plane.processes.start(BERTH, [*command, f"--kubeconfig={plane.kubeconfig_of(PEER)}"])


async def burst(rig, scheduler, pods, provisions, refused):
    """The pods are there when the scheduler starts. The clock starts with its first write."""
    async with client_of(rig.plane) as client, Observer(rig.plane, client) as seen, asyncio.TaskGroup() as tasks:
        provisioning = tasks.create_task(Provisioner(rig.plane, client).run() if provisions else asyncio.sleep(0))
        await rig.quiet()
        start(rig.plane, scheduler)
        started = await seen.first_write
        cpu_at_start, server_at_start = rig.cpu_seconds(scheduler), rig.cpu_seconds(*CONTROL_PLANE)
        bound = await seen.last_binding(pods)
        cpu_when_bound, server_when_bound = rig.cpu_seconds(scheduler), rig.cpu_seconds(*CONTROL_PLANE)
        await seen.all_told(refused)
        recorded = await seen.last_event()
        provisioning.cancel()
        assert await seen.scheduled_events() == pods, f"{scheduler} lost events"
        return {
            "pods/s": pods / (bound - started),
            "last bind s": bound - started,
            "last event s": recorded - started,
            "pods/s with events": pods / (recorded - started),
            "CPU ms/pod": (rig.cpu_seconds(scheduler) - cpu_at_start) / pods * 1000,
            "until bound": (cpu_when_bound - cpu_at_start) / pods * 1000,
            "server ms/pod until bound": (server_when_bound - server_at_start) / pods * 1000,
            "peak MiB": rig.peak_mebibytes(scheduler),
        }


async def ceiling(rig, pods, shapes):
    binder = BareBinder(rig.plane)
    requests = binder.requests(pods, rig.node_count, shapes)
    async with client_of(rig.plane) as client, Observer(rig.plane, client) as seen:
        await binder.connect()
        await rig.quiet()
        server_at_start = rig.cpu_seconds(*CONTROL_PLANE)
        await binder.send_all(requests)
        seconds = await seen.last_binding(pods) - await seen.first_write
        binder.close()
        server = (rig.cpu_seconds(*CONTROL_PLANE) - server_at_start) / pods * 1000
        return {"pods/s": pods / seconds, "last bind s": seconds, "server ms/pod until bound": server}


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
    return {"median ms": waits[49], "p99 ms": waits[98]}


def compare_burst(rig, name, arguments):
    workload = WORKLOADS[name]
    pods = round(arguments.pods * workload.share)
    rig.prepare("burst", *workload.batches(pods, rig.node_count))
    scene = (pods, workload.provisions, min(workload.refused, rig.node_count))
    contenders = {each: lambda each=each: burst(rig, each, *scene) for each in arguments.scheduler}
    if workload.has_ceiling:
        contenders[CEILING] = lambda: ceiling(rig, pods, SPREAD_APPS if name == "spread" else SHAPES)
    compare(rig, f"{name}, {pods} pods", "burst", contenders, arguments.runs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workload", nargs="+", choices=[*WORKLOADS, "steady"], default=[*WORKLOADS, "steady"])
    parser.add_argument("--scheduler", nargs="+", choices=[BERTH, PEER], default=[BERTH, PEER])
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=2000)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    with running_rig(arguments.nodes) as rig:
        for name in arguments.workload:
            if name == "steady":
                contenders = {each: lambda each=each: steady(rig, each) for each in arguments.scheduler}
                compare(rig, f"steady, {ARRIVALS_A_SECOND} plain pods a second", "nodes", contenders, arguments.runs)
            else:
                compare_burst(rig, name, arguments)


if __name__ == "__main__":
    main()
