"""Finds each pool's own updater, and makes of them all one strategy for the simulation."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from berth.cluster.state import Cluster
from berth.errors import InputError
from berth.kube.objects.node import Node
from berth.nodegroups.providers.karpenter.budgets import NodeBudget
from berth.upgrade.platforms.commands import Change
from berth.upgrade.platforms.pool_settings import PoolSettings
from berth.upgrade.platforms.table import PLATFORMS, Platform, own_name, platform_of
from berth.upgrade.pools import Pool
from berth.upgrade.remaining_work import RemainingWork
from berth.upgrade.settings import Caps, Settings
from berth.upgrade.strategies.strategy import Strategy
from berth.upgrade.strategies.zone_age import by_zone_and_age
from berth.upgrade.vendor import Vendor


@dataclass(frozen=True)
class Updater:
    """A platform's updater, as it is set up for one pool."""

    pool: Pool
    platform: Platform
    own_name: str | None  # None if the platform has no such pool
    settings: PoolSettings
    source: str  # "flags", "defaults", or the object that holds the settings

    def caps_in_own_terms(self) -> tuple[int, int]:
        """maxUnavailable and maxSurge. EKS and Karpenter surge by a number that they call unavailable."""
        unavailable, surge = self.settings.max_unavailable, self.settings.max_surge
        return (unavailable, surge) if self.platform.caps == "surge" else (unavailable + surge, 0)

    def with_at_once(self, count: int) -> "Updater":
        """The same updater, set to take this many nodes at once. Karpenter's scheduled budgets stay."""
        vendor = self.settings.vendor
        if rules := vendor.drift:
            budgets = (NodeBudget(count), *(each for each in rules.budgets if each.schedule))
            vendor = replace(vendor, drift=replace(rules, budgets=budgets))
        unavailable, surge = (count, 0) if vendor.in_place else (0, count)
        return replace(self, settings=PoolSettings(vendor, unavailable, surge, self.settings.holder))

    def change(self, cluster: Cluster, at_once: int) -> Change | None:
        node = cluster.all(Node)[self.pool.targets[0]]
        return self.platform.change(self.own_name, self.settings, node, at_once) if self.own_name else None


def find_updaters(
    cluster: Cluster, pools: list[Pool], settings: Settings, named: Mapping[str, str], drain_timeout: float
) -> dict[str, Updater]:
    """The updater of each pool that has nodes to update and a platform, by the pool's name. Raises InputError."""
    if unknown := sorted(named.keys() - {"", *(pool.name for pool in pools)}):
        raise InputError(f"There is no pool {unknown[0]}; there are: {', '.join(pool.name for pool in pools)}.")
    return {
        pool.name: _with_flags(_read(cluster, pool, platform), settings, drain_timeout)
        for pool in pools
        if pool.targets and (platform := platform_of(cluster, pool, named))
    }


def as_strategy(updaters: list[Updater], settings: Settings) -> tuple[Settings, Strategy]:
    """The settings and strategy under which all these pools start together, each under its own updater."""
    name = next(name for name in PLATFORMS if any(each.platform.name == name for each in updaters))
    by_zone = {node for each in updaters if each.platform.by_zone for node in each.pool.targets}

    def order(work: RemainingWork) -> list[str]:
        """Where no order is published, names stand in."""
        zonal = RemainingWork(work.drains, [*by_zone.intersection(work.names)])
        return by_zone_and_age(zonal) + sorted(set(work.names) - by_zone)

    pools = {each.pool.name: each.settings for each in updaters}
    # A Karpenter pool needs a slot even if its budgets allow nothing, since a pool with none is an input error.
    surges = {pool: str(own.max_surge or int(not own.max_unavailable)) for pool, own in pools.items()}
    together = replace(
        settings,
        pools=tuple(pools),
        control_plane=False,
        max_unavailable=Caps({pool: str(own.max_unavailable) for pool, own in pools.items()}),
        max_surge=Caps(surges),
        replace=True,
    )
    return together, Strategy(name, order, Vendor(by_pool={pool: own.vendor for pool, own in pools.items()}))


def _read(cluster: Cluster, pool: Pool, platform: Platform) -> Updater:
    name, settings = own_name(cluster, platform, pool), platform.defaults
    try:
        settings = platform.read(cluster, name or "", settings, len(pool.members)) if platform.read else settings
    except ValueError as error:
        raise InputError(f"The object that holds the settings of pool {pool.name} is invalid: {error}") from None
    return Updater(pool, platform, name, settings, settings.holder.ref if settings.holder else "defaults")


def _with_flags(updater: Updater, flags: Settings, drain_timeout: float) -> Updater:
    pool, platform, own = updater.pool, updater.platform, updater.settings
    if drain_timeout and platform.timeout:
        forces = platform.timeout == "forces_after"
        vendor = own.vendor
        vendor = replace(vendor, forces_after=drain_timeout) if forces else replace(vendor, fails_after=drain_timeout)
        updater = replace(updater, settings=(own := replace(own, vendor=vendor)))
    unavailable = flags.max_unavailable.of(pool.name, len(pool.members))
    surge = flags.max_surge.of(pool.name, len(pool.members), round_up=True)
    if platform.caps != "surge" or own.vendor.in_place:
        return replace(updater.with_at_once(unavailable), source="flags") if unavailable else updater
    if unavailable is None and surge is None:
        return updater
    unavailable = own.max_unavailable if unavailable is None else unavailable
    surge = own.max_surge if surge is None else surge
    if not unavailable + surge:
        raise InputError(f"Pool {pool.name} may have no node unavailable and no surge, so nothing could be updated.")
    return replace(updater, settings=replace(own, max_unavailable=unavailable, max_surge=surge), source="flags")
