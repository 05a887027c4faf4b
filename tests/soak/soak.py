"""Runs one soak: starts Berth, scales workloads under faults, lets the cluster settle, and checks its history."""

import asyncio
import base64
import contextlib
import random
import time
from collections import Counter
from dataclasses import dataclass, field

from berth.sandbox.certificates import write_certificate
from berth.sandbox.settings import Delays
from tests import builders as make
from tests.fleet.hubs import TEAM
from tests.soak import scene
from tests.soak.checker import ELECTED, Checker, Violation, unsettled
from tests.soak.churn import Churn
from tests.soak.faults import UPGRADE_KILLED, Faults
from tests.soak.history import History
from tests.soak.memory import sample_each_minute
from tests.soak.probe import filling
from tests.soak.proxy import Proxy
from tests.soak.replicas import CONTROLLERS, Replica
from tests.soak.resources import reported_slots
from tests.soak.server import Server, path_of
from tests.soak.service import service
from tests.soak.upgrades import Upgrades

_DELAYS = Delays(pod_start=0.2, pod_stop=0.2, driver=1, detach=0.2, machine=1)
_SHARE_WITH_KILLS = 0.4  # the rest shows the memory of processes that live on
_HANG_SECONDS = 600


@dataclass
class Outcome:
    injected: Counter = field(default_factory=Counter)
    work: Counter = field(default_factory=Counter)
    violations: list = field(default_factory=list)
    gaps: list = field(default_factory=list)
    memory: list = field(default_factory=list)
    changes: list = field(default_factory=list)


def set_up(stage):
    stage.up(scene.nodes(), delays=_DELAYS, scheduler=False)
    # By default it may leave a pod for five minutes before it tries again.
    stage.plane.start_scheduler(["--pod-max-in-unschedulable-pods-duration=5s"])


def soak(stage, seed, form, guarded=True, say=print):
    return asyncio.run(_Soak(stage, seed, form, guarded, say).run())


class _Soak:
    def __init__(self, stage, seed, form, guarded, say):
        self._stage, self._seed, self._form, self._guarded, self._say = stage, seed, form, guarded, say
        self._outcome = Outcome()

    async def run(self):
        outcome, plane = self._outcome, self._stage.plane
        certificate = plane.folder / "serving.crt" if self._form.tls else None
        async with (
            Server(plane) as self._server,
            Proxy(self._server, certificate, self._chance("proxy"), outcome.injected) as self._proxy,
            background() as self._tasks,
        ):
            history = History(self._server)
            self._state, outcome.gaps = history.now, history.gaps
            try:
                await self._play(history)
            except TimeoutError:
                outcome.violations += [Violation("hang", f"it never got past: {self._step}"), *unsettled(self._state)]
            outcome.changes = await asyncio.wait_for(history.complete(), _HANG_SECONDS)
        checker = Checker(outcome.changes)
        outcome.violations[:0] = checker.violations
        outcome.work.update(checker.work)
        return outcome

    async def _play(self, history):
        stage, outcome, kubeconfig = self._stage, self._outcome, self._stage.folder / "proxied.kubeconfig"
        kubeconfig.write_text(stage.plane.kubeconfig.read_text().replace(self._server.url, self._proxy.url))
        controllers = {"A": CONTROLLERS, "B": self._form.second_replica}
        replicas = [
            Replica(*each, self._form.berth, stage.folder, kubeconfig, outcome.violations)
            for each in controllers.items()
        ]
        upgrades = Upgrades(stage.folder, self._server, kubeconfig, self._form, outcome.violations)
        faults = Faults(stage.plane, self._server, self._state, self._proxy, replicas, upgrades, outcome.injected)
        outcome.injected.update(dict.fromkeys(faults.kinds, 0))
        churn = Churn(self._server, self._state)
        async with service(replicas) as port:
            async with self._step_of("Starting Berth"):
                await self._start(replicas, port, kubeconfig)
                await history.start(self._tasks)
            for work in (
                churn.collect_orphans(),
                upgrades.reboot_nodes(),
                sample_each_minute(replicas, outcome.memory),
            ):
                self._tasks.create_task(work)
            async with self._step_of("Churning under faults", self._form.seconds):
                upgrading = await self._disturb(churn, faults, upgrades)
            if not self._guarded:
                return  # pods that are stuck for good would never let it settle
            async with self._step_of("Finishing the upgrade"):
                await churn.scale_to_fit()
                await upgrading
                outcome.work["upgrades completed"] = upgrades.completed
            async with self._step_of("Settling"):
                await _await_leaders(replicas)
                await self._settle(history)
            async with self._step_of("Filling the free CPU and attach slots"):
                for pod in filling(self._state):
                    await self._server.call("POST", path_of("Pod", namespace="default"), pod)
                    outcome.work["probe pods"] += 1
                await self._settle(history)

    async def _start(self, replicas, port, kubeconfig):
        create = self._stage.api.create
        create(scene.fleet(kubeconfig.read_text()))
        write_certificate(certificate := self._stage.folder / "webhook.crt", self._stage.folder / "webhook.key")
        for replica in replicas:
            self._tasks.create_task(replica.keep_running())
        # Early, so that the API server has long since loaded them when the first pod comes.
        create(_webhooks(port, certificate.read_bytes(), self._guarded))
        while not all(replica.has_started for replica in replicas):
            await asyncio.sleep(0.2)
        await asyncio.to_thread(create, scene.workloads())
        await self._server.call("POST", path_of("FleetWorkload", namespace=TEAM), scene.fleet_workload())

    async def _disturb(self, churn, faults, upgrades):
        """Returns the task that sees the last upgrade through."""
        now, form, injected = time.monotonic(), self._form, self._outcome.injected
        until = now + form.seconds
        upgrading = self._tasks.create_task(
            upgrades.run_while(lambda: time.monotonic() < until or not injected[UPGRADE_KILLED])
        )
        async with background() as tasks:
            tasks.create_task(churn.scale_at_random(self._chance("churn")))
            for pool in scene.SCALED_POOLS:
                tasks.create_task(churn.scale_up_and_down(pool, self._chance(pool)))
            await faults.inject(self._seed, form.pauses, now + form.seconds * _SHARE_WITH_KILLS, until)
        return upgrading

    async def _settle(self, history):
        def has_settled():
            state = self._state
            with_drivers = all(
                reported_slots(state["CSINode"].get(name)) for name in state["Node"].keys() - {"driverless"}
            )
            return with_drivers and not unsettled(state)

        while True:
            if has_settled():
                await history.complete()  # it may only have looked so because a watch lags
                if has_settled():
                    return
            await asyncio.sleep(0.2)

    def _step_of(self, name, seconds=0):
        self._step = name
        self._say(f"{time.strftime('%H:%M:%S')} {name}")
        return asyncio.timeout(seconds + _HANG_SECONDS)

    def _chance(self, purpose):
        return random.Random(f"{self._seed} {purpose}")


async def _await_leaders(replicas):
    for controller in ELECTED:
        while not any([await replica.leads(controller) for replica in replicas]):
            await asyncio.sleep(0.5)


class _DoneError(Exception):
    pass


@contextlib.asynccontextmanager
async def background():
    """A task group whose tasks end with the block."""
    try:
        async with asyncio.TaskGroup() as tasks:
            yield tasks
            raise _DoneError
    except* _DoneError:
        pass


def _webhooks(port, certificate, guarded):
    limits, guard = (make.read_example(f"{name}-webhook.yaml") for name in ("limits", "guard"))
    for found in (limits, guard):
        client = found["webhooks"][0]["clientConfig"]
        found["webhooks"][0]["timeoutSeconds"] = 10
        client |= {"url": client["url"].replace("9443", str(port)), "caBundle": base64.b64encode(certificate).decode()}
    # Berth's own scheduler goes unguarded, so that the guard cannot cover for it.
    stock_only = {"name": "stock", "expression": "request.userInfo.username == 'system:kube-scheduler'"}
    guard["webhooks"][0] |= {"failurePolicy": "Fail", "matchConditions": [stock_only]}
    return [limits, guard] if guarded else [limits]
