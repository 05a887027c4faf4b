"""Applies and prunes one workload's objects on one member cluster, impersonating the policy's service account."""

import asyncio
import hashlib
from collections.abc import Callable, Iterable

import msgspec

from berth.fleet.cause import Cause, RefusedError
from berth.fleet.delivery import SOURCE, Order, Report, identity
from berth.fleet.live.resources import Resources
from berth.fleet.paths import objects_at
from berth.fleet.pod_security import baseline_violations
from berth.fleet.readiness import why_not_ready
from berth.kube.objects.fleet import Json
from berth.runtime.client.api import ApiClient, ApiError
from berth.runtime.client.paths import api_path

_APPLIED = "berth.dev/applied"  # a hash of what was last applied
_OBJECTS_AT_ONCE = 8
_APPLY = "application/apply-patch+yaml"
_ENFORCE = "pod-security.kubernetes.io/enforce"
_HPA_MANAGER = "kube-controller-manager"
_PROBLEM_BY_STATUS = {
    403: "is not permitted",
    409: "has fields that something else has changed",
    400: "is not valid",
    422: "is not valid",
}


def acting_for(client: ApiClient, namespace: str, account: str) -> ApiClient:
    return client.acting_as(f"system:serviceaccount:{namespace}:{account}") if account else client


def _was_autoscaled(stored: Json) -> bool:
    """Whether it was last scaled by a HorizontalPodAutoscaler, which goes on owning the field once it is deleted."""
    managers = objects_at(stored, "metadata.managedFields")
    return [each["manager"] for each in managers if each.get("subresource") == "scale"] == [_HPA_MANAGER]


class Applier:
    def __init__(self, client: ApiClient, may_act: Callable[[], bool]) -> None:
        self._client, self._may_act = client, may_act
        self._resources = Resources(client)
        self._versions: dict[tuple[str, ...], str] = {}  # by namespace and `identity`, as last applied
        # Taken for each object, first come first served, so that a short order passes a long one.
        self._turn = asyncio.Semaphore(_OBJECTS_AT_ONCE)

    async def carry_out(self, order: Order, is_wanted_by_another: Callable[[str], bool]) -> Report:
        """Applies the order's objects, and prunes only once all are applied.

        Raises ApiError if the member does not answer.
        """
        report, tenant = Report(order), acting_for(self._client, order.namespace, order.account)
        is_enforced = False
        if order.objects:
            async with self._turn:
                is_enforced = await self._ensure_namespace(order.namespace)
        for name in order.objects:
            try:
                async with self._turn:
                    applied = await self._apply(tenant, order, name, is_enforced)
                if cause := why_not_ready(applied):
                    report.unready[name] = cause
                else:
                    report.ready.add(name)
            except RefusedError as refused:
                report.problems[name] = refused.cause
            except ApiError as error:
                report.problems[name] = self._problem(name, error)
        for name in () if report.problems else sorted(order.to_remove):
            try:
                async with self._turn:
                    if not is_wanted_by_another(name):
                        await self._remove(tenant, order, name)
                report.removed.add(name)
            except ApiError as error:
                report.problems[name] = self._problem(name, error)
        return report

    def keep_only(self, orders: Iterable[Order]) -> None:
        """Forgets the objects that none of the orders has. A workload may go without its objects being removed."""
        wanted = {(each.namespace, *identity(name)) for each in orders for name in (*each.objects, *each.kept)}
        self._versions = {key: version for key, version in self._versions.items() if key in wanted}

    def _problem(self, name: str, error: ApiError) -> Cause:
        """Turns an API error into a Cause, or raises it again if it is transient.

        The developer sees neither the server's message nor the object's name, which may reveal a location or a Secret.
        """
        if error.throttled or (error.inconclusive and error.status != 500):
            raise error
        kind = identity(name)[1]
        field = f": {error.fields[0]}" if error.fields else ""
        public = f"a {kind} {_PROBLEM_BY_STATUS.get(error.status, 'was refused')}{field}"
        detail = f"HTTP {error.status}" if kind == "Secret" else str(error)
        return Cause("apply-refused", public, f"{self._client.context.name} refused {name}: {detail}")

    async def _ensure_namespace(self, name: str) -> bool:
        """Creates the namespace if it is missing. Returns whether it is known to have a Pod Security level.

        A refusal is ignored, since applying the objects then reports it.
        """
        try:
            if (found := await self._client.find(api_path("v1", "Namespace", name=name))) is None:
                self._check_lease()
                found = {"metadata": {"name": name, "labels": {_ENFORCE: "baseline"}}}
                await self._client.create(api_path("v1", "Namespace"), found)
        except ApiError as error:
            if error.transient:
                raise
            return False
        return _ENFORCE in found["metadata"].get("labels", {})

    async def _apply(self, tenant: ApiClient, order: Order, name: str, is_enforced: bool) -> Json:
        wanted, key = order.objects[name], (order.namespace, *identity(name))
        kind, metadata = wanted["kind"], wanted["metadata"]
        resource = await self._resources.find(wanted["apiVersion"].rpartition("/")[0], kind, wanted["apiVersion"])
        if resource is None or not resource.namespaced:
            raise RefusedError(Cause("kind-not-allowed", f"its cluster has no namespaced kind {kind} at that version"))
        path = resource.path(order.namespace, metadata["name"])
        digest = hashlib.sha256(msgspec.json.encode(wanted, order="sorted")).hexdigest()
        stored: Json | None = await tenant.find(path)
        if stored:
            if stored["metadata"]["uid"] == metadata["annotations"].get(SOURCE) and kind == "Secret":
                return stored
            if not order.owns(stored):
                public = f"a {kind} of that name is there already, and is not this workload's"
                raise RefusedError(
                    Cause(
                        "name-taken",
                        public,
                        f"{kind} {metadata['name']} on {tenant.context.name} is not this workload's",
                    )
                )
        is_applied = stored is not None and stored["metadata"]["annotations"].get(_APPLIED) == digest
        if stored and is_applied and self._versions.get(key) == stored["metadata"]["resourceVersion"]:
            return stored
        if not (is_enforced or is_applied) and (fields := baseline_violations(wanted)):
            public = f"a {kind} breaks the baseline Pod Security Standard: {', '.join(fields)}"
            detail = f"{public}. Namespace {order.namespace} on {tenant.context.name} has no {_ENFORCE} label"
            raise RefusedError(Cause("pod-security", public, detail))
        body = wanted | {"metadata": metadata | {"annotations": metadata["annotations"] | {_APPLIED: digest}}}
        try:
            answer = await self._patch(tenant, path, body)
        except ApiError as error:
            if not stored or error.status != 409:
                raise
            if is_applied:
                answer = stored  # such as replicas, which an autoscaler has taken over
            elif ".spec.replicas" in error.fields and await self._is_autoscaled(wanted):
                spec = {key: value for key, value in wanted["spec"].items() if key != "replicas"}
                answer = await self._patch(tenant, path, body | {"spec": spec})
            elif error.fields == (".spec.replicas",) and _was_autoscaled(stored):
                answer = await self._patch(tenant, path, body, force="true")
            else:
                raise
        self._versions[key] = answer["metadata"]["resourceVersion"]
        return answer

    async def _patch(self, tenant: ApiClient, path: str, body: Json, **query: str) -> Json:
        self._check_lease()
        answer: Json = msgspec.json.decode(
            await tenant.request("PATCH", path, body, {"fieldManager": "berth"} | query, _APPLY)
        )
        return answer

    async def _is_autoscaled(self, found: Json) -> bool:
        """Whether a HorizontalPodAutoscaler on the member scales the object, whoever made it."""
        metadata = found["metadata"]
        listed = await self._client.get(api_path("autoscaling/v2", "HorizontalPodAutoscaler", metadata["namespace"]))
        targets = objects_at(listed, "items.spec.scaleTargetRef")
        return any((each["kind"], each["name"]) == (found["kind"], metadata["name"]) for each in targets)

    async def _remove(self, tenant: ApiClient, order: Order, written: str) -> None:
        group, kind, name = identity(written)
        resource = await self._resources.find(group, kind)
        if resource and resource.namespaced:
            path = resource.path(order.namespace, name)
            try:
                stored = await tenant.find(path)
            except ApiError as error:
                if error.status != 403:
                    raise
                stored = await self._client.find(path)  # an account that may not read it may never have created it
            if stored and order.owns(stored):
                self._check_lease()
                await tenant.delete(path, stored["metadata"]["uid"], propagationPolicy="Background")

    def _check_lease(self) -> None:
        if not self._may_act():
            raise ApiError(0, "the Lease is not held")
