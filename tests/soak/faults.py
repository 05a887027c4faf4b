"""Injects the faults in shuffled rounds. A fault starts whether or not the one before is over."""

import asyncio
import itertools
import random
import time
import uuid
from functools import partial

from berth.sandbox.settings import KILLED_DRIVERS
from tests import builders as make
from tests.soak import scene
from tests.soak.checker import ELECTED
from tests.soak.proxy import BIND_LOST, DROPPED, EXPIRED, FAILED, LEASE_REFUSED, THROTTLED, WRITE_LOST
from tests.soak.resources import reported_slots
from tests.soak.server import path_of

LEADER_KILLED, UPGRADE_KILLED = "leaders killed", "upgrades killed"
SERVER_RESTARTED, DRIVER_RESTARTED, NODE_VANISHED = "API server restarts", "driver restarts", "nodes vanished"
DRIVER_CRASHED, NODE_REBOOTED = "driver crashes", "unplanned reboots"
PODS_REFUSED, ODD_OBJECTS = "periods of refused pods", "periods with odd objects"
# A new watch cache starts with no history. Without one, the checker's watches resume from etcd and miss nothing.
_KEEPING_HISTORY = ("--watch-cache=false", "--etcd-compaction-interval=0")
_DEPOSED_SECONDS = 20


class Faults:
    def __init__(self, plane, server, state, proxy, replicas, upgrades, injected):
        self._plane, self._server, self._state, self._proxy = plane, server, state, proxy
        self._replicas, self._upgrades, self._injected = replicas, upgrades, injected
        self._node_numbers = itertools.count(scene.FIXED_NODES)
        self._under_way = {}
        self.kinds = {
            LEADER_KILLED: self._kill_leader,
            UPGRADE_KILLED: self._kill_upgrade,
            LEASE_REFUSED: self._depose_leader,
            SERVER_RESTARTED: self._restart_server,
            DROPPED: partial(self._break_watches, DROPPED),
            EXPIRED: partial(self._break_watches, EXPIRED),
            THROTTLED: partial(self._refuse_requests, THROTTLED),
            FAILED: partial(self._refuse_requests, FAILED),
            BIND_LOST: self._lose_bind_replies,
            WRITE_LOST: self._lose_write_replies,
            DRIVER_RESTARTED: self._restart_driver,
            NODE_VANISHED: self._vanish_node,
            DRIVER_CRASHED: self._crash_driver,
            NODE_REBOOTED: self._reboot_node,
            PODS_REFUSED: partial(self._keep_for_a_time, PODS_REFUSED, [scene.full_quota()]),
            ODD_OBJECTS: partial(self._keep_for_a_time, ODD_OBJECTS, scene.odd_objects()),
        }

    async def inject(self, seed, pauses, kills_until, until):
        """Injects faults, after `until` only those that have not occurred yet. Returns once all have, and are over."""
        chance, self._longest = random.Random(seed), 4 * pauses[1]

        def is_due(kind):
            return not self._injected[kind] or time.monotonic() < (kills_until if kind == LEADER_KILLED else until)

        async with asyncio.TaskGroup() as tasks:
            while any(map(is_due, self.kinds)):
                for kind in chance.sample(list(self.kinds), len(self.kinds)):
                    # Drawn either way, so that timing does not change what the seed draws next.
                    own, pause = random.Random(chance.random()), chance.uniform(*pauses)
                    if is_due(kind):
                        if kind not in self._under_way or self._under_way[kind].done():
                            self._under_way[kind] = tasks.create_task(self.kinds[kind](own))
                        await asyncio.sleep(pause)
        self._proxy.stop_faults()

    async def _kill_leader(self, chance):
        contested = [name for name in ELECTED if all(name in replica.controllers for replica in self._replicas)]
        controller = chance.choice(contested)
        for replica in itertools.cycle(self._replicas):
            if await replica.leads(controller):
                replica.kill()
                self._injected[LEADER_KILLED] += 1
                return
            await asyncio.sleep(0.2)

    async def _kill_upgrade(self, _chance):
        """Kills the upgrade, if it has cordoned a node or soon does."""
        for _ in range(100):
            if any("upgrade/" in str(node["metadata"].get("annotations")) for node in self._state["Node"].values()):
                self._injected[UPGRADE_KILLED] += self._upgrades.kill()
                return
            await asyncio.sleep(0.1)

    async def _depose_leader(self, chance):
        """Refuses a leader's Lease renewals, but not its other writes, while another replica contends."""
        lease = f"default/berth-{chance.choice(ELECTED)}"

        def holder():
            return self._state["Lease"].get(lease, {}).get("spec", {}).get("holderIdentity")

        if deposed := holder():
            self._proxy.deposed.add(deposed)
            end = time.monotonic() + _DEPOSED_SECONDS
            while holder() == deposed and time.monotonic() < end:
                await asyncio.sleep(0.2)
            self._proxy.deposed.discard(deposed)

    async def _restart_server(self, _chance):
        await asyncio.to_thread(self._plane.processes.stop, "kube-apiserver")
        await asyncio.to_thread(self._plane.start_api_server, _KEEPING_HISTORY)
        self._injected[SERVER_RESTARTED] += 1

    async def _break_watches(self, fault, chance):
        await self._proxy.break_watches(fault, chance.choice((0.3, 1)))

    async def _refuse_requests(self, fault, chance):
        await self._fail_for(fault, chance.choice((0.3, 0.6, 1)), chance.uniform(2, 7))

    async def _lose_bind_replies(self, chance):
        self._proxy.replies_to_lose["binding"] = chance.randint(2, 6)

    async def _lose_write_replies(self, chance):
        self._proxy.replies_to_lose["scale"] = 2  # too rare to be met by chance
        await self._fail_for(WRITE_LOST, 0.5, chance.uniform(2, 7))

    async def _fail_for(self, fault, share, seconds):
        self._proxy.fail_for(fault, share, seconds)
        await asyncio.sleep(seconds)

    async def _restart_driver(self, chance):
        """Restarts a CSI driver. Not in a scaled pool, where that is a fair reason to add a node."""
        csi_nodes = self._state["CSINode"]
        if names := [name for name in self._nodes_of(*scene.SCHEDULERS) if reported_slots(csi_nodes.get(name))]:
            done = await self._server.call("PATCH", path_of("CSINode", chance.choice(names)), {"spec": {"drivers": []}})
            self._injected[DRIVER_RESTARTED] += bool(done)

    async def _crash_driver(self, chance):
        """Kills a CSI driver, which leaves its entry in the CSINode."""
        path = path_of("Node", chance.choice(self._nodes_of(*scene.SCHEDULERS)))
        if await self._server.call("PATCH", path, {"metadata": {"annotations": {KILLED_DRIVERS: make.EBS}}}):
            self._injected[DRIVER_CRASHED] += 1
            await asyncio.sleep(chance.uniform(0.2, 0.5) * self._longest)
            await self._server.call("PATCH", path, {"metadata": {"annotations": {KILLED_DRIVERS: None}}})

    async def _reboot_node(self, chance):
        """Reboots a node undrained. Not a cordoned one, whose upgrade would take that for the end of its update."""
        name = chance.choice(self._nodes_of(*scene.SCHEDULERS))
        if not (node := self._state["Node"][name])["spec"].get("unschedulable"):
            unchanged = {"resourceVersion": node["metadata"]["resourceVersion"]}
            booted = {"metadata": unchanged, "status": {"nodeInfo": {"bootID": str(uuid.uuid4())}}}
            self._injected[NODE_REBOOTED] += bool(
                await self._server.call("PATCH", f"{path_of('Node', name)}/status", booted)
            )

    async def _keep_for_a_time(self, fault, objects, chance):
        for each in objects:
            await self._server.call("POST", path_of(each["kind"], namespace=scene.TENANT), each)
        self._injected[fault] += 1
        await asyncio.sleep(chance.uniform(0.3, 1) * self._longest)
        for each in objects:
            path = path_of(each["kind"], each["metadata"]["name"], scene.TENANT)
            await self._server.call("DELETE", path, {"gracePeriodSeconds": 0})

    async def _vanish_node(self, chance):
        """Deletes a node without a drain. Another takes its place, as in a cloud's instance group."""
        pool = chance.choice([*scene.SCHEDULERS, *scene.SCALED_POOLS])
        if not (names := self._nodes_of(pool)):
            return
        name = chance.choice(names)
        if pool in scene.SCHEDULERS:
            await self._server.call("DELETE", path_of("Node", name))
            await self._server.call("POST", path_of("Node"), scene.fixed_node(pool, next(self._node_numbers)))
        elif not await self._server.call("DELETE", path_of("Machine", name, "default")):
            return
        self._injected[NODE_VANISHED] += 1

    def _nodes_of(self, *pools):
        return sorted(name for name, node in self._state["Node"].items() if node["metadata"]["labels"]["pool"] in pools)
