from tests.builders import container, node, pod, verdicts
from tests.scheduling.cases import cases


def listening(**port):
    return [container() | {"ports": [{"containerPort": 80} | port]}]


def host(**port):
    return {"containers": listening(**{"hostPort": 80} | port)}


@cases(
    "held, wanted, clash",
    {
        "the same port": (host(), host(), True),
        "another port": (host(), host(hostPort=81), False),
        "another protocol": (host(), host(protocol="UDP"), False),
        "two addresses": (host(hostIP="10.0.0.1"), host(hostIP="10.0.0.2"), False),
        "one address": (host(hostIP="10.0.0.1"), host(hostIP="10.0.0.1"), True),
        "every address is held": (host(), host(hostIP="10.0.0.1"), True),
        "every address is wanted": (host(hostIP="10.0.0.1"), host(hostIP="0.0.0.0"), True),
        "a container port alone": (host(), {"containers": listening()}, False),
        "a container port on the host network": (host(), {"containers": listening(), "hostNetwork": True}, True),
        "an init container's port": (host(), {"initContainers": listening(hostPort=80)}, False),
        "a sidecar's port": (
            host(),
            {"initContainers": [listening(hostPort=80)[0] | {"restartPolicy": "Always"}]},
            True,
        ),
    },
)
def test_ports(held, wanted, clash):
    assert verdicts(node("n"), pod("other", on="n", **held), pod("p", **wanted)) == {"n": ["host-port"] * clash}
