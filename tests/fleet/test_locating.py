from tests import builders as make
from tests.fleet.hubs import TEAM, find, managed, owned_by, ref, secret, table
from tests.scheduling.cases import cases

NOT_READY = {"conditions": [{"type": "Ready", "status": "False"}]}


def where(use, *objects):
    found = find(use, *objects)
    return found.cause.code if found.cause else sorted(str(place) for each in found.located for place in each.places)


def other(api_version, kind, name="x", meta=None, **fields):
    return make.manifest(api_version, kind, f"{TEAM}/{name}", None, meta, **fields)


def gcs(location, **fields):
    return managed("x", "Bucket", "storage.gcp.m.upbound.io", location=location, **fields)


def flexible(**fields):
    return managed(
        "x", "FlexibleServer", "dbforpostgresql.azure.m.upbound.io", location="West Europe", zone="2", **fields
    )


@cases(
    "resource, expected",
    {
        "RDS in a zone": (
            managed("x", region="eu-west-1", availabilityZone="eu-west-1b"),
            ["aws/eu-west-1/eu-west-1b"],
        ),
        "multi-AZ is regional": (
            managed("x", region="eu-west-1", availabilityZone="eu-west-1b", multiAz=True),
            ["aws/eu-west-1"],
        ),
        "status comes first": (
            managed("x", region="us-east-1", status={"atProvider": {"region": "us-west-2"}}),
            ["aws/us-west-2"],
        ),
        "a table's replicas": (
            managed(
                "x", "Table", "dynamodb.aws.m.upbound.io", region="us-east-1", replica=[{"regionName": "eu-west-1"}]
            ),
            ["aws/eu-west-1", "aws/us-east-1"],
        ),
        "a role is global": (managed("x", "Role", "iam.aws.m.upbound.io"), []),
        "a bucket in upper case": (gcs("EUROPE-WEST4"), ["gcp/europe-west4"]),
        "a dual region": (gcs("EUR4"), ["gcp/europe-north1", "gcp/europe-west4"]),
        "a custom one": (
            gcs("US", customPlacementConfig=[{"dataLocations": ["US-EAST1", "US-WEST1"]}]),
            ["gcp/us-east1", "gcp/us-west1"],
        ),
        "Spanner": (managed("x", "Instance", "spanner.gcp.m.upbound.io", config="regional-us-east4"), ["gcp/us-east4"]),
        "Azure's spelling and zone": (flexible(), ["azure/westeurope/westeurope-2"]),
        "a block as a list": (flexible(highAvailability=[{"mode": "ZoneRedundant"}]), ["azure/westeurope"]),
        "a block as an object": (flexible(highAvailability={"mode": "ZoneRedundant"}), ["azure/westeurope"]),
        "ACK": (
            other("s3.services.k8s.aws/v1alpha1", "Bucket", status={"ackResourceMetadata": {"region": "eu-west-3"}}),
            ["aws/eu-west-3"],
        ),
        "ACK by annotation": (
            other(
                "rds.services.k8s.aws/v1alpha1",
                "DBInstance",
                meta={"annotations": {"services.k8s.aws/region": "eu-west-3"}},
            ),
            ["aws/eu-west-3"],
        ),
        "ACK by its controller's flag": (other("rds.services.k8s.aws/v1alpha1", "DBInstance"), "location-unknown"),
        "Config Connector": (
            other("sql.cnrm.cloud.google.com/v1beta1", "SQLInstance", spec={"region": "us-east1"}),
            ["gcp/us-east1"],
        ),
        "ASO": (
            other("dbforpostgresql.azure.com/v1api20210601", "FlexibleServer", spec={"location": "uksouth"}),
            ["azure/uksouth"],
        ),
        "not ready": (managed("x", region="eu-west-1", status=NOT_READY), "data-not-ready"),
        "a claim with no composite yet": (
            other("example.org/v1", "Database", spec={"compositeDeletePolicy": "Background"}),
            "data-not-ready",
        ),
        "a kind that nothing describes": (
            other("example.org/v1", "Cache", spec={"site": "eu-west-1"}),
            "location-unknown",
        ),
        "fields of the wrong type": (managed("x", region={"a": [1]}, availabilityZone=7), "location-unknown"),
    },
)
def test_where_a_resource_is(resource, expected):
    assert where(resource, resource) == expected


def test_the_eu_multi_region_leaves_out_london_and_zurich():
    places = where(gcs("EU"), gcs("EU"))
    assert ("gcp/europe-west1" in places, {"gcp/europe-west2", "gcp/europe-west6"} & set(places)) == (True, set())


@cases(
    "spelling",
    {each: each for each in ("eu-central-1", "EU-CENTRAL-1", "eu_central_1", "Europe (Frankfurt)", "EU (Frankfurt)")},
)
def test_all_spellings_of_a_region_match(spelling):
    assert where(found := managed("x", region=spelling), found) == ["aws/eu-central-1"]


def test_a_namespace_gives_ack_its_default_region_and_a_field_export_leads_from_the_secret():
    space = make.manifest(
        "v1", "Namespace", TEAM, meta={"annotations": {"services.k8s.aws/default-region": "eu-west-3"}}
    )
    source = {"resource": {"group": "rds.services.k8s.aws", "kind": "DBInstance", "name": "x"}}
    export = other(
        "services.k8s.aws/v1alpha1", "FieldExport", spec={"from": source, "to": {"kind": "secret", "name": "conn"}}
    )
    assert where("conn", space, export, secret("conn"), other("rds.services.k8s.aws/v1alpha1", "DBInstance")) == [
        "aws/eu-west-3"
    ]


def test_a_child_is_where_its_parent_is():
    account = managed("parent", "Account", "storage.azure.m.upbound.io", location="northeurope")
    container = managed("x", "Container", "storage.azure.m.upbound.io", storageAccountNameRef={"name": "parent"})
    assert where(container, container, account) == ["azure/northeurope"]


def test_admins_add_fields_and_declare_places():
    cache = other("example.org/v1", "Cache", spec={"site": "eu-west-1"})
    fields = [{"groups": ["example.org"], "kinds": ["Cache"], "provider": "aws", "region": ["spec.site"]}]
    declared = [
        {
            "apiVersion": "v1",
            "kind": "Secret",
            "namespace": TEAM,
            "name": "legacy",
            "locations": [{"provider": "GCP", "region": "us-east1"}],
        }
    ]
    objects = [cache, secret("legacy"), table(fields=fields, declared=declared)]
    assert (where(cache, objects), where("legacy", objects)) == (["aws/eu-west-1"], ["gcp/us-east1"])


def v1_chain(claim_namespace=TEAM, child_owner=None):
    """A claim, its composite, the composite's children, and the claim's Secret."""
    claim = other(
        "example.org/v1", "Database", "orders", {"uid": "c"}, spec={"writeConnectionSecretToRef": {"name": "conn"}}
    )
    composite = make.manifest("example.org/v1", "XDatabase", "orders-x7", meta={"uid": "x"})
    links = child_owner or owned_by(composite)
    children = [
        managed("db", group="rds.aws.upbound.io", meta=links, region="eu-west-1"),
        managed("sg", "SecurityGroup", "ec2.aws.upbound.io", meta=links, region="us-east-1"),
        managed("role", "Role", "iam.aws.upbound.io", meta=links),
    ]
    claim["spec"]["resourceRef"] = ref(composite)
    composite["spec"] = {
        "claimRef": ref(claim) | {"namespace": claim_namespace},
        "resourceRefs": list(map(ref, children)),
    }
    return [claim, composite, *children, secret("conn", claim)]


def v2_chain(**reference):
    composite = other("example.org/v1", "Database", "orders", {"uid": "x"})
    children = [managed("db", meta=owned_by(composite), region="eu-west-1"), secret("conn", composite)]
    composite["spec"] = {"crossplane": {"resourceRefs": [ref(each) | reference for each in children]}}
    return [composite, *children]


@cases("chain", {"v1": v1_chain(), "v2": v2_chain()})
def test_crossplane_is_walked_from_the_claim_and_from_its_secret(chain):
    for use in (chain[0], "conn"):
        assert (where(use, chain), [key.name for key in find(use, chain).secrets]) == (["aws/eu-west-1"], ["conn"])


def test_manifests_with_no_secret_yet_still_lead_from_its_name():
    assert where("conn", managed("db", spec={"writeConnectionSecretToRef": {"name": "conn"}}, region="eu-west-1")) == [
        "aws/eu-west-1"
    ]


@cases(
    "chain",
    {
        "another namespace's composite": v1_chain(claim_namespace="team-b"),
        "a child of another composite": v1_chain(
            child_owner={
                "ownerReferences": [
                    {"apiVersion": "example.org/v1", "kind": "XDatabase", "name": "orders-x7", "uid": "y"}
                ]
            }
        ),
    },
)
def test_a_link_that_is_not_returned_is_refused(chain):
    assert where(chain[0], chain) == "link-broken"


def test_no_forged_reference_reaches_another_namespaces_secret():
    theirs = managed(
        "db",
        group="rds.aws.upbound.io",
        spec={"writeConnectionSecretToRef": {"name": "conn", "namespace": "team-b"}},
        region="eu-west-1",
    )
    objects = [theirs, secret("team-b/conn", theirs)]
    assert (where("conn", objects, secret("conn", theirs)), find("conn", objects, secret("conn", theirs)).secrets) == (
        "link-broken",
        [],
    )
    assert (where(theirs, objects), find(theirs, objects).secrets) == ("data-not-ready", [])
    mine = managed("db", spec=theirs["spec"], region="eu-west-1")
    assert find(mine, objects, mine).secrets == []
    reaching = v2_chain(namespace="team-b")
    assert [key.namespace for key in find(reaching[0], reaching, objects).secrets] == [TEAM]


@cases(
    "found",
    {
        "that nothing writes": secret("conn"),
        "of a service account": secret("conn", type="kubernetes.io/service-account-token"),
    },
)
def test_only_a_proven_connection_secret_is_copied(found):
    found["metadata"]["uid"] = "s"
    claiming = managed("db", spec={"writeConnectionSecretToRef": {"name": "conn"}}, region="eu-west-1")
    assert [find(use, found, claiming).secrets for use in ("conn", claiming)] == [[], []]


def test_a_cycle_ends():
    first, second = (other("example.org/v1", "Stack", name) for name in "ab")
    for one, another in ((first, second), (second, first)):
        one["spec"] = {"crossplane": {"resourceRefs": [ref(another)]}}
        one["metadata"] |= owned_by(another)
    assert where(first, first, second) == "location-unknown"
