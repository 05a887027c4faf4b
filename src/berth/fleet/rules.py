"""What a policy and a workload's data allow, as masks over all members."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from berth.cluster.index.arrays import Floats, Mask
from berth.cluster.index.memo import Memo
from berth.fleet.cause import Cause
from berth.fleet.colocation import common_location, describe_locations, disagreement
from berth.fleet.finding import Finding, Located
from berth.fleet.geography import Geography, Site, countries_in
from berth.fleet.members import Member
from berth.fleet.rotation import Rotation
from berth.kube.objects.fleet import PolicySpec, Region
from berth.kube.selectors import compile_selector, matches
from berth.reason import some_of

Filter = tuple[Mask, Cause]  # the members that pass, and the cause for those that fail

_NO_CLUSTER = "no cluster that the policy allows can take it"
_NOT_AVAILABLE = "the clusters that could take it are not available"


def rejection(code: str, detail: str, public: str = _NO_CLUSTER, fix: str | None = None) -> Cause:
    return Cause(code, public, detail, fix)


class Fleet:
    def __init__(self, members: Sequence[Member], geography: Geography, regions: dict[str, Region]) -> None:
        self.members, self.geography = members, geography
        self.row = {member.name: row for row, member in enumerate(members)}
        numbers = {site: number for number, site in enumerate(dict.fromkeys(member.site for member in members))}
        self._sites, self._site_of = list(numbers), np.array([numbers[each.site] for each in members], dtype=np.intp)
        self.regions = {
            name: {geography.site(each.provider, each.region) for each in region.spec.locations}
            for name, region in sorted(regions.items())
        }
        self.in_region = {name: self.at(sites.__contains__) for name, sites in self.regions.items()}
        self.healthy = self.where(lambda member: not member.unavailable_reason)
        self._memo = Memo(1024)

    def at(self, accepts: Callable[[Site], bool]) -> Mask:
        return np.array([accepts(site) for site in self._sites], dtype=np.bool_)[self._site_of]

    def where(self, accepts: Callable[[Member], bool]) -> Mask:
        return np.array([accepts(member) for member in self.members], dtype=np.bool_)

    def named(self, names: frozenset[str]) -> Mask:
        mask = np.zeros(len(self.members), dtype=np.bool_)
        mask[[self.row[name] for name in names if name in self.row]] = True
        return mask

    def distances(self, data: Sequence[Located]) -> Floats:
        nearest = (np.min([self._kilometres_to(place.site) for place in each.places], axis=0) for each in data)
        return sum(nearest, np.zeros(len(self._sites)))[self._site_of]

    def _kilometres_to(self, site: Site) -> Floats:
        """From each of the members' sites."""
        return self._memo(site, lambda: np.array([self.geography.kilometres(each, site) for each in self._sites]))


class PolicyRules:
    def __init__(self, fleet: Fleet, spec: PolicySpec, instances: Counter[str]) -> None:
        self.fleet, self.spec = fleet, spec
        self.instances = instances  # by Region, of all the workloads that use this policy
        self._countries, selector = countries_in(spec.residency), compile_selector(spec.cluster_selector)
        self.regions = [each for each in spec.regions if each.weight]
        listed = {site for each in spec.regions for site in fleet.regions.get(each.name, ())}
        self.hard: list[Filter] = [
            (
                fleet.where(lambda each: matches(selector, each.labels)),
                rejection("outside-policy", "outside the policy's clusterSelector"),
            ),
            (
                fleet.at(lambda site: site in listed or not spec.regions),
                rejection("outside-policy", "outside the policy's regions"),
            ),
            (fleet.at(self.is_resident), rejection("residency", f"not known to be in {' or '.join(spec.residency)}")),
        ]
        writable = fleet.where(lambda member: member.can_be_written or spec.delivery == "External")
        self.usable: list[Filter] = [
            (writable, rejection("member-without-credentials", "without a kubeconfig that Berth may use")),
            (
                fleet.healthy,
                rejection("member-unhealthy", "not healthy", _NOT_AVAILABLE),
            ),
            (
                fleet.where(lambda member: not member.is_draining),
                rejection("member-draining", "being drained", _NOT_AVAILABLE),
            ),
        ]

    def is_resident(self, site: Site) -> bool:
        return not self._countries or self.fleet.geography.country(site) in self._countries

    def data_outside_residency(self, findings: Sequence[Finding]) -> Cause | None:
        """Why the data breaks the residency rule, if it does. Every replica and copy must keep to the rule."""
        for each in (each for found in findings if self._countries for each in (*found.located, *found.copies)):
            outside = sorted({str(place.site) for place in each.places if not self.is_resident(place.site)})
            if outside or not each.places:
                where = f"has data in {some_of(outside)}" if outside else "may keep its data in any region"
                return Cause(
                    "data-outside-residency",
                    f"{each.use} does not keep to the policy's residency rule",
                    f"{each.use} ({each.resource}) {where}, and the policy's residency is "
                    + " or ".join(self.spec.residency),
                    "Move the data and its copies, or use a policy whose residency allows them.",
                )
        return None

    def region_at(self, site: Site) -> str:
        """The policy's first Region that includes the site, or else the provider's name for the region."""
        return next(
            (each.name for each in self.spec.regions if site in self.fleet.regions.get(each.name, ())), site.region
        )


class DataRules:
    """The filters that follow from the data and the claims. Workloads with the same policy and data share them."""

    def __init__(self, policy: PolicyRules, data: Sequence[Located], claim_providers: frozenset[str]) -> None:
        fleet, colocation = policy.fleet, policy.spec.colocation
        self._policy, self._data, self._providers = policy, data, claim_providers
        self.common = common = common_location(data, colocation.level)
        self.is_preferred = colocation.mode == "Preferred"
        impossible = common.is_empty and (not self.is_preferred or common.clusters == frozenset())
        self.conflict = disagreement(data, colocation.level) if impossible else None
        away = rejection(
            "away-from-data",
            f"away from the data: {describe_locations(data)}",
            "no cluster that the policy allows is colocated with its data",
            "Add a member cluster there, or make the colocation Preferred.",
        )
        beside = fleet.at(common.includes)
        for row in beside.nonzero()[0].tolist() if colocation.level == "Zone" else ():
            member = fleet.members[row]
            wanted, has = common.zones_at(member.site), member.zones
            beside[row] = wanted is None or has is None or bool(wanted & has)
        self.beside: Filter = (beside, away)
        self.hard = policy.hard + ([] if common.clusters is None else [(fleet.named(common.clusters), away)])
        if claim_providers:
            clouds = " and ".join(sorted(claim_providers))
            if len(claim_providers) > 1:
                public = "its claims are for different clouds, and a cluster is in only one"
                self.conflict = Cause("other-provider", public, f"{public}: {clouds}", "Split the workload.")
            other = rejection(
                "other-provider",
                f"not in {clouds}, which its claims are for",
                "no cluster that the policy allows is in the cloud that its claims are for",
                f"Add a member cluster in {clouds}, or claim another kind.",
            )
            self.hard.append((fleet.at(self._takes_claims), other))
        self.hard += [] if self.is_preferred else [self.beside]
        self.open_regions = [each for each in policy.regions if self._is_open(each.name)]
        self.rotation = (
            Rotation([(each.name, each.weight) for each in self.open_regions]) if self.open_regions else None
        )

    def in_regions_of_data(self, site: Site) -> list[Filter]:
        """Filters that keep an instance at `site` in the region of each resource that is there, or of its replicas."""
        filters = []
        for each in self._data:
            if site in (sites := {place.site for place in each.places}):
                cause = rejection(
                    "away-from-data",
                    f"outside the data's region, which a failover never leaves: {describe_locations([each])}",
                    "no other cluster that the policy allows is in its data's region",
                    "Add a member cluster there.",
                )
                filters.append((self._policy.fleet.at(sites.__contains__), cause))
        return filters

    def _takes_claims(self, site: Site) -> bool:
        return self._providers <= {site.provider}

    def _is_open(self, region: str) -> bool:
        """Whether residency, colocation and the claims' cloud allow the Region.

        One whose clusters are absent, down or full keeps its turn in the rotation, and its ordinals wait.
        """
        fleet, pins = self._policy.fleet, self.common.clusters
        if region not in fleet.regions:
            return True
        pinned = None if pins is None else {fleet.members[fleet.row[name]].site for name in pins}
        return any(
            self._policy.is_resident(site)
            and self._takes_claims(site)
            and self.common.includes(site)
            and (pinned is None or site in pinned)
            for site in fleet.regions[region]
        )

    @cached_property
    def available_regions(self) -> set[str]:
        """The Regions with a cluster that could take an instance now, if it has the capacity."""
        passing = np.logical_and.reduce([mask for mask, _ in (*self.hard, self.beside, *self._policy.usable)])
        return {name for name, mask in self._policy.fleet.in_region.items() if (mask & passing).any()}

    @cached_property
    def distances(self) -> Floats:
        return self._policy.fleet.distances(self._data)

    @property
    def narrowing(self) -> Cause | None:
        kept, everything = [each.name for each in self.open_regions], self._policy.regions
        if not kept or len(kept) == len(everything):
            return None
        whose = "its data, claims" if self._providers else "its data"
        public = f"{whose} or residency rules allow only {len(kept)} of the policy's {len(everything)} regions"
        return Cause("regions-narrowed", public, f"{public}: {', '.join(kept)}")
