"""The alerts and the dashboard against the metrics that Berth has."""

import json
import pkgutil
import re

import pytest
from prometheus_client import REGISTRY

from berth.runtime import runner
from tests.chart.helm import CONTROLLERS, on

pytestmark = pytest.mark.live

SUFFIXES = {"gauge": [""], "counter": ["_total"], "histogram": ["_bucket", "_count", "_sum"]}


def alerts(rendered):
    return [rule for group in rendered.one("PrometheusRule", "berth")["spec"]["groups"] for rule in group["rules"]]


def test_every_metric_that_is_used_exists(full):
    for module in ("berth.limits.live.agent.run", *runner.CONTROLLERS.values()):
        pkgutil.resolve_name(module)
    exported = {family.name + suffix for family in REGISTRY.collect() for suffix in SUFFIXES.get(family.type, ())}
    panels = json.loads(full.one("ConfigMap", "berth-dashboard")["data"]["berth.json"])["panels"]
    for queries in ([rule["expr"] for rule in alerts(full)], [panel["targets"][0]["expr"] for panel in panels]):
        used = set(re.findall(r"berth_\w+", " ".join(queries)))
        assert used
        assert used <= exported


def test_a_leader_is_expected_only_of_what_is_switched_on(helm):
    def expected(*components):
        rules = alerts(helm.render(on(*components, monitoring={"alerts": {"enabled": True}})))
        return [rule["labels"]["controller"] for rule in rules if rule["alert"] == "BerthHasNoLeader"]

    assert [expected(*CONTROLLERS), expected("guard"), expected("agent")] == [list(CONTROLLERS), ["guard"], []]


def test_the_monitor_selects_every_pod_that_serves_metrics(full):
    monitor = full.one("PodMonitor", "berth")["spec"]
    for template in (found["spec"]["template"] for found in full.all("Deployment", "DaemonSet")):
        assert monitor["selector"]["matchLabels"].items() <= template["metadata"]["labels"].items()
        assert template["spec"]["containers"][0]["ports"][0]["name"] == monitor["podMetricsEndpoints"][0]["port"]
