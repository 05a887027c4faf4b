"""A kind is one type and one registration, even when another API group has a kind of the same name."""

import asyncio
import json
from typing import ClassVar

import pytest
import yaml
from aiohttp import web

from berth.cluster.load import load_cluster
from berth.config.target import Management
from berth.errors import InputError
from berth.kube.objects import openshift
from berth.kube.objects.kind_spec import KindSpec, Reader
from berth.kube.objects.kinds import REGISTRY
from berth.kube.objects.meta import KubeObject
from berth.kube.read.files import readable_documents, sourced_documents
from berth.kube.read.inventory import Inventory
from berth.progress import silent
from berth.runtime.informer.listing import inventory_of, list_into
from berth.runtime.informer.snapshot import ClusterSnapshot
from berth.sandbox.load import read_manifests
from hack import rbac
from tests.inventories import read_inventory
from tests.runtime.scripted import refusal, serving

HYPERSHIFT = "hypershift.openshift.io/v1beta1"


class NodePool(KubeObject):
    api_version: ClassVar[str] = "toy.example/v2"

    size: int = 0


TOY = KindSpec(NodePool, "toys are ignored", older_versions=("v1",), optional=True, listed_by=Reader.AUTOSCALER)


@pytest.fixture
def registered(monkeypatch):
    monkeypatch.setattr(REGISTRY, "__dict__", dict(vars(REGISTRY)))  # so that the registration is undone
    REGISTRY.register(TOY)


def pool(api_version, **fields):
    return {"apiVersion": api_version, "kind": "NodePool", "metadata": {"name": "blue"}, **fields}


@pytest.fixture
def file_of(tmp_path):
    def write(*manifests):
        (path := tmp_path / "input.json").write_text("\n".join(map(json.dumps, manifests)))
        return [str(path)]

    return write


def list_live(served, forbidden=()):
    """Lists a cluster that serves these API versions, each with one NodePool, and has no other object."""

    async def handler(request):
        if request.path == "/apis":
            groups = [{"name": each.split("/")[0], "versions": [{"groupVersion": each}]} for each in served]
            return web.json_response({"groups": groups})
        version = request.path.removeprefix("/apis/").removesuffix("/nodepools")
        items = [{"metadata": {"name": "blue"}, "size": 3}] if version in served else []
        return refusal(403) if version in forbidden else web.json_response({"metadata": {}, "items": items})

    async def listing():
        async with serving(handler) as client:
            inventory = Inventory()
            return inventory_of(await list_into(inventory, client, Management(), silent, REGISTRY.kinds), inventory)

    return asyncio.run(listing())


def test_an_unregistered_kind_is_skipped(file_of):
    assert readable_documents(sourced_documents(file_of(pool("toy.example/v2")), Inventory()), []) == []


@pytest.mark.parametrize("version", ["toy.example/v2", "toy.example/v1"])
def test_it_is_read_from_a_file_beside_its_namesake(registered, file_of, version):
    files = file_of(pool(version, size=3), pool(HYPERSHIFT, spec={"replicas": 5}))
    cluster = load_cluster(read_inventory(files))
    assert cluster.get(NodePool, "default/blue").size == 3
    assert cluster.get(openshift.NodePool, "default/blue").spec.replicas == 5
    assert (NodePool, "default/blue") in ClusterSnapshot(cluster).take_changes()
    assert [each.api_version for each in readable_documents(sourced_documents(files, Inventory()), [])] == [
        version,
        HYPERSHIFT,
    ]
    assert [each["apiVersion"] for each in read_manifests(files)[0]] == [version, HYPERSHIFT]


def test_a_version_that_it_does_not_have_is_refused(registered, file_of):
    with pytest.raises(InputError, match=r"expected toy\.example/v2 NodePool, not toy\.example/v9 NodePool"):
        read_inventory(file_of(pool("toy.example/v9")))


@pytest.mark.parametrize("version", ["toy.example/v2", "toy.example/v1"])
def test_it_is_listed_at_the_version_that_the_cluster_serves(registered, version):
    inventory = list_live([version, HYPERSHIFT])
    assert [each.size for each in inventory.of(NodePool)] == [3]
    assert (len(inventory.of(openshift.NodePool)), inventory.warnings) == (1, [])


def test_a_cluster_without_it_gives_no_warning(registered):
    inventory = list_live([HYPERSHIFT], forbidden=["toy.example/v2"])
    assert (len(inventory.of(NodePool)), inventory.warnings) == (0, [])


def test_when_it_is_forbidden_the_warning_is_its_own_and_its_namesake_is_still_read(registered):
    inventory = list_live(["toy.example/v2", HYPERSHIFT], forbidden=["toy.example/v2"])
    assert [(each.code, each.message) for each in inventory.warnings] == [
        ("kind-forbidden", "You may not list nodepools.toy.example, so toys are ignored.")
    ]
    assert len(inventory.of(openshift.NodePool)) == 1


def test_it_is_put_in_the_rbac_of_the_reader_role_and_of_the_component_that_lists_it(registered):
    files = rbac.generated_files()
    rule = {"apiGroups": ["toy.example"], "resources": ["nodepools"], "verbs": ["get", "list", "watch"]}
    assert rule in next(yaml.safe_load_all(files[rbac.EXAMPLE]))["rules"]
    (template,) = (each for each in files[rbac.CHART_READS].split("define ") if "toy.example" in each)
    assert template.startswith('"berth.autoscaler.reads"')
    assert "- {apiGroups: [toy.example], resources: [nodepools], verbs: [list]}\n" in template


def test_a_kind_cannot_be_registered_twice(registered):
    with pytest.raises(ValueError, match="registered twice"):
        REGISTRY.register(TOY)


def test_the_generated_rbac_is_up_to_date():
    for path, text in rbac.generated_files().items():
        assert path.read_text() == text, "Run `python -m hack.rbac`."
