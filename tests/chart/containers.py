"""Plays the containers of an installed chart, which the sandbox's kubelets do not run."""

import base64
import re

from berth.sandbox.control_plane import free_ports
from tests.chart.helm import NAMESPACE
from tests.live.stage import Running

OWN = {"namespace": NAMESPACE}
WEBHOOKS = {"guard": "ValidatingWebhookConfiguration", "limits": "MutatingWebhookConfiguration"}
ADMISSION = {"api_version": "admissionregistration.k8s.io/v1"}


def pods_of(api, component):
    return [pod for pod in api.list("Pod", **OWN) if pod["spec"]["containers"][0]["name"] == component]


def volume_folder(stage, component, volume):
    return stage.folder / "volumes" / component / volume


def command_of(stage, pod):
    """Its args with each mount made a local folder, and a kubeconfig with a token of its account."""
    spec, (container,) = pod["spec"], pod["spec"]["containers"]
    secrets = {each["name"]: each["secret"]["secretName"] for each in spec["volumes"] if "secret" in each}
    args = [arg.replace("$(NODE_NAME)", spec["nodeName"]) for arg in container["args"]]
    folders = {}
    for mount in container["volumeMounts"]:
        folder = volume_folder(stage, container["name"], mount["name"])
        folder.mkdir(parents=True, exist_ok=True)
        if secret := secrets.get(mount["name"]):
            for file, content in stage.api.get("Secret", secret, **OWN)["data"].items():
                (folder / file).write_bytes(base64.b64decode(content))
        folders[mount["mountPath"]] = str(folder)
    mounted = "|".join(map(re.escape, folders))
    args = [re.sub(f"(?<==)({mounted})", lambda found: folders[found[0]], arg) for arg in args]
    account = spec["serviceAccountName"]
    issued = stage.api.call("POST", f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts/{account}/token", {"spec": {}})
    return args, stage.plane.write_kubeconfig(account, issued["status"]["token"])


def start(stage, component):
    args, kubeconfig = command_of(stage, pods_of(stage.api, component)[0])
    (port,) = free_ports(1)
    args = [arg.replace("0.0.0.0:9443", f"127.0.0.1:{port}") for arg in args if "--metrics-listen" not in arg]
    stage.running.append(Running([*args, "--kubeconfig", kubeconfig], stage.folder / f"{component}.log"))
    if component in WEBHOOKS:
        route(stage.api, component, port)
    return stage.running[-1]


def route(api, component, port):
    """Leads its Service to loopback. The API server still checks the certificate against the Service's name."""
    name = f"berth-{component}"
    api.patch("Service", name, {"spec": {"type": "ExternalName", "externalName": "127.0.0.1"}}, **OWN)
    webhooks = api.get(WEBHOOKS[component], name, **ADMISSION)["webhooks"]
    webhooks[0]["clientConfig"]["service"]["port"] = port
    api.patch(WEBHOOKS[component], name, {"webhooks": webhooks}, **ADMISSION)
