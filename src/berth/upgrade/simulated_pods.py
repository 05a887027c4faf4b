"""Plays the workload controllers, the scheduler and the kubelets in a simulated upgrade."""

from collections import defaultdict
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from itertools import count
from typing import NamedTuple

from msgspec.structs import replace

from berth.cluster.admission.claims import delete_ephemeral_claims
from berth.cluster.admission.injected import own_empty_dirs
from berth.cluster.admission.quota_replacement import refusal_of_one_more
from berth.cluster.admission.workloads.in_order import earlier_pods
from berth.cluster.admission.workloads.replacement import as_replaced, renew_ephemeral_claims, replacement_for
from berth.cluster.devices.bound_pods import with_new_devices
from berth.cluster.index.arrays import Mask
from berth.cluster.owners import owner_ref
from berth.cluster.pdb_status import is_healthy
from berth.cluster.released_pods import release_of
from berth.disruption.drain_facts import facts_of
from berth.disruption.placeholders import is_placeholder, placeholders_to_preempt
from berth.disruption.ready_times import ReadyTimes
from berth.disruption.simulate import AddNode
from berth.kube.objects.meta import END_OF_TIME
from berth.kube.objects.pod import Pod
from berth.kube.objects.storage import VolumeAttachment
from berth.kube.objects.volume_sources import VolumeId
from berth.scheduling.choice import place, release
from berth.scheduling.engine import evaluate
from berth.scheduling.framework import Filters
from berth.scheduling.queue_sort import queue_key
from berth.scheduling.rough import rough_row
from berth.scheduling.rough_series import RoughSeries
from berth.upgrade.result import Move
from berth.upgrade.settings import Times
from berth.upgrade.timeline import Timeline


class _StartedFirst(NamedTuple):
    pod: Pod  # as it was before its release
    move: Move
    replacement: str


class SimulatedPods:
    def __init__(
        self, timeline: Timeline, times: Times, add_node: AddNode, moment: Callable[[float], datetime]
    ) -> None:
        self._timeline, self._times, self._add_node, self._moment = timeline, times, add_node, moment
        cluster = self._cluster = timeline.cluster
        self.moves: list[Move] = []
        self.added_nodes: list[str] = []
        self.absent: set[str] = set()  # nodes that are off, which even a pod that tolerates everything cannot use
        self._move_of: dict[str, Move] = {}  # by the replacement
        self._started_first: dict[str, _StartedFirst] = {}  # by the released pod
        self._waiting: dict[str, Pod] = {}
        # Waiting pods that the cluster does not have yet. Most get a node at once, and then appear with it.
        self._unannounced: dict[str, Pod] = {}
        self._over_quota: list[Callable[[], None]] = []  # creations to try again when a pod ends
        self._out_of_turn: dict[str, list[Callable[[], None]]] = {}  # creations to try again once this pod is ready
        self._ready_times = ReadyTimes(cluster, times.ready)
        self._never_ready: set[str] = set()
        self._serials = count(1)
        self._coming_at: dict[str, float] = {}  # nodes that an autoscaler is adding
        self._attachments: defaultdict[tuple[str, VolumeId], list[str]] = defaultdict(list)
        for found in cluster.all(VolumeAttachment).values():
            self._attachments[found.spec.node_name, cluster.volumes.attachment_id(found)].append(found.name)
        for _, pod in sorted((key, pod) for key, pod in cluster.all(Pod).items() if not is_healthy(pod)):
            if pod.occupies_node and pod.terminating:
                self._replace_and_end(pod.key, pod, Move(pod.key, pod.node_name))
            elif pod.occupies_node and pod.phase in ("", "Pending") and not pod.ready:
                timeline.after(self._ready_times.of(pod), partial(self._become_ready, pod.key, pod))

    def evict(self, pod: Pod, forced: bool) -> None:
        timeline, earlier = self._timeline, self._move_of.pop(key := pod.key, None)
        name = earlier.pod if earlier else key
        move = Move(name, pod.node_name, at=timeline.now, empty_dir=self._loses_data(pod), forced=forced)
        if started := self._started_first.pop(key, None):
            move = started.move
            move.at, move.forced, move.started_first = timeline.now, forced, move.ready_at is not None
        elif release_of(pod) and (newest := self._newest_ready_beside(pod)):  # the input shows it released
            move.to, move.ready_at, move.started_first = newest.node_name, timeline.now, True
        move.workload = facts_of(self._cluster, started.pod if started else pod).owner or pod.ref
        self.moves.append(move)
        timeline.set_pod(key, replace(pod, metadata=replace(pod.metadata, deletion_timestamp=END_OF_TIME)))
        self._replace_and_end(key, pod, move)

    def start_replacement(self, pod: Pod, released: Pod) -> None:
        earlier, serial = self._move_of.pop(pod.key, None), next(self._serials)
        move = Move(earlier.pod if earlier else pod.key, pod.node_name, empty_dir=self._loses_data(pod))
        replacement = replacement_for(self._cluster, pod)
        self._timeline.put(released)
        self._started_first[pod.key] = _StartedFirst(pod, move, f"{move.pod}~{serial}")
        if replacement:
            self._create(pod, replacement.pod, move, serial)

    def give_back(self, node: str) -> None:
        """Returns the node's released pods to their ReplicaSets, which delete the replacements."""
        for key in [key for key, each in self._started_first.items() if each.pod.node_name == node]:
            started = self._started_first.pop(key)
            self._timeline.put(started.pod)
            self._waiting.pop(started.replacement, None)
            self._unannounced.pop(started.replacement, None)
            self._timeline.remove(Pod, started.replacement)

    def _newest_ready_beside(self, released: Pod) -> Pod | None:
        cluster, workload = self._cluster, owner_ref(self._cluster, released)
        ready = (pod for pod in cluster.all(Pod).values() if is_healthy(pod) and not release_of(pod))
        own = (pod for pod in ready if owner_ref(cluster, pod) == workload)
        return max(own, key=lambda pod: (pod.created, pod.key), default=None)

    def _loses_data(self, pod: Pod) -> bool:
        return bool(pod.empty_dirs and own_empty_dirs(self._cluster, pod))

    def _replace_and_end(self, key: str, pod: Pod, move: Move) -> None:
        cluster, seconds = self._cluster, pod.shape.grace_seconds
        self._timeline.after(seconds, partial(self._end, key, pod))
        is_known = (facts := facts_of(cluster, pod)).is_sure_to_replace(pod)
        if replacement := as_replaced(pod, facts.controller) if is_known else replacement_for(cluster, pod):
            if replacement.waits_for_end:
                self._timeline.after(seconds, partial(self._create, pod, replacement.pod, move, next(self._serials)))
            else:
                self._create(pod, replacement.pod, move, next(self._serials))

    def schedule(self) -> None:
        if not self._waiting:
            return
        # A gang that ran is taken to come back pod by pod. That is too early only for as long as some lack room.
        with self._cluster.gangs.trial(self._cluster.gangs.pending):
            self._schedule_waiting()
        while self._unannounced:
            self._timeline.put(self._unannounced.pop(next(iter(self._unannounced))))

    def _schedule_waiting(self) -> None:
        series = self._new_series()
        for pod in sorted(self._waiting.values(), key=queue_key):
            if self._place(pod, series) or is_placeholder(self._cluster, pod) or self._preempt(pod, series.among):
                continue
            node, series = self._add_node(pod), self._new_series()
            if node:
                self.added_nodes.append(node)
                self._coming_at[node] = self._timeline.now + self._times.node
                self._place(pod, series)

    def recreate(self, pod: Pod, node: str) -> None:
        """Creates an evicted pod again on this node, as an operator does that needs no scheduler."""
        metadata = replace(pod.metadata, name=f"{pod.name.partition('~')[0]}~{next(self._serials)}")
        new = replace(pod, metadata=metadata, node_name=node, phase="Pending", ready=False)
        new = with_new_devices(self._cluster, new)
        self._move_of[new.key] = move = next(
            each for each in reversed(self.moves) if each.pod == pod.key.partition("~")[0]
        )
        move.to = node
        self._timeline.put(new)
        self._timeline.after(self._ready_times.of(new), partial(self._become_ready, new.key, new))

    def _preempt(self, pod: Pod, usable: Mask) -> bool:
        """Whether placeholders are making way for the pod."""
        victims = placeholders_to_preempt(evaluate(self._cluster, pod), usable)
        for victim in victims:
            if not victim.terminating:
                self.evict(victim, forced=False)
        return bool(victims)

    def _new_series(self) -> RoughSeries:
        return RoughSeries(self._cluster, ~self._cluster.nodes.named(*self.absent))

    def _bind(self, pod: Pod, usable: Mask) -> str | None:
        cluster = self._cluster
        # A pod whose template sets nodeName passes no scheduler, so no cordon keeps it off that node.
        fit = evaluate(cluster, pod, Filters.CAPACITY if pod.requested_node else Filters.ALL)
        fit.feasible &= usable & cluster.nodes.named(pod.requested_node) if pod.requested_node else usable
        if (row := rough_row(fit)) is None:
            return self._bind(pod, usable) if release(fit) else None
        return place(fit, row)

    def _place(self, pod: Pod, series: RoughSeries) -> bool:
        timeline, move = self._timeline, self._move_of[key := pod.key]
        if node := series.node_if_plain(pod):
            timeline.set_pod(key, placed := replace(pod, node_name=node))
        elif node := self._bind(pod, series.among):
            timeline.tell(None if key in self._unannounced else pod, placed := self._cluster.all(Pod)[key])
        else:
            return False
        self._unannounced.pop(key, None)
        del self._waiting[key]
        move.to = node
        has_disks = pod.volumes and any(volume.driver for volume in self._cluster.slots.volumes_of(placed))
        moving = self._times.volume_move if has_disks and node != move.source else 0
        booting = max(self._coming_at.get(node, 0) - timeline.now, 0)
        timeline.after(booting + moving + self._ready_times.of(pod), partial(self._become_ready, key, placed))
        return True

    def _create(self, old: Pod, replacement: Pod, move: Move, serial: int) -> None:
        keeps_its_name = old.keeps_its_name
        pods = self._cluster.all(Pod)
        # The nearest that is missing will be the last to come, so this is seldom tried more than twice.
        for key in earlier_pods(self._cluster, replacement, nearest_first=True) if keeps_its_name else ():
            if not ((earlier := pods.get(key)) and is_healthy(earlier)):
                self._out_of_turn.setdefault(key, []).append(partial(self._create, old, replacement, move, serial))
                return
        if refusal := refusal_of_one_more(self._cluster, replacement):
            move.delayed_by_quota = refusal.object
            self._over_quota.append(partial(self._create, old, replacement, move, serial))
            return
        # No real name has a tilde.
        name = old.name if keeps_its_name else f"{move.pod.partition('/')[2]}~{serial}"
        new = replace(replacement, metadata=replace(replacement.metadata, name=name, uid=f"~{serial}"))
        if old.phase == "Running" and not (old.ready or old.terminating):
            self._never_ready.add(new.metadata.uid)
        if new.volumes:
            renew_ephemeral_claims(self._cluster, new)
        key = new.key
        self._move_of[key], self._waiting[key] = move, new
        if keeps_its_name or self._counts_while_pending(new):
            self._timeline.set_pod(key, new)
        else:
            self._unannounced[key] = new

    def _counts_while_pending(self, pod: Pod) -> bool:
        """Whether the pod could change what happens to another before the scheduler's next turn."""
        cluster, shape = self._cluster, pod.shape
        is_tied = pod.volumes or pod.own_claims or shape.pod_group or pod.nominated_node
        return bool(is_tied or cluster.quotas.of(pod.metadata.namespace) or self._started_first)

    def _become_ready(self, key: str, pod: Pod) -> None:
        current = self._cluster.get(Pod, key)
        if current and current.metadata.uid == pod.metadata.uid and not current.terminating:
            ready = pod.metadata.uid not in self._never_ready
            # For minReadySeconds.
            if self._started_first and any(each.replacement == key for each in self._started_first.values()):
                since, taken = self._moment(self._timeline.now), timedelta(seconds=self._ready_times.of(pod))
                current = replace(current, ready_since=since, start_time=since - taken if pod.start_time else None)
            self._timeline.set_pod(key, replace(current, phase="Running", ready=ready, started=True))
            if ready and (move := self._move_of.get(key)):
                move.ready_at = self._timeline.now
            for create in self._out_of_turn.pop(key, ()):
                create()

    def _end(self, key: str, pod: Pod) -> None:
        if self._cluster.get(Pod, key) is None:
            return
        if pod.volumes:
            self._end_with_volumes(pod)
        else:
            self._timeline.set_pod(key, None)
        held, self._over_quota = self._over_quota, []
        for create in held:
            create()

    def _end_with_volumes(self, pod: Pod) -> None:
        cluster = self._cluster
        volumes, row = cluster.slots.volumes_of(pod), cluster.nodes.infos[pod.node_name].row
        self._timeline.remove(Pod, pod.key)
        for volume in volumes:
            if not cluster.slots.mounted.holds(volume, row):
                for name in self._attachments.pop((pod.node_name, volume), ()):
                    cluster.delete(VolumeAttachment, name)
        for deleted in delete_ephemeral_claims(cluster, pod):
            self._timeline.tell(deleted, None)
