"""Stands in for a user's update script: logs what is still on the node, and then gives it a new boot ID.

From the third node on, it first waits for the file `gate` to exist.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

kubectl, kubeconfig, log, gate = sys.argv[1:]
node, base = os.environ["BERTH_NODE"], [kubectl, "--kubeconfig", kubeconfig, "--cache-dir", f"{log}.cache"]
pods = json.loads(subprocess.check_output([*base, "get", "--raw", f"/api/v1/pods?fieldSelector=spec.nodeName={node}"]))
disks = json.loads(subprocess.check_output([*base, "get", "--raw", "/apis/storage.k8s.io/v1/volumeattachments"]))
left = [pod["metadata"]["ownerReferences"][0]["kind"] for pod in pods["items"]]
left += ["attachment" for disk in disks["items"] if disk["spec"]["nodeName"] == node]
with Path(log).open("a") as file:
    print(json.dumps([node, left]), file=file)
if len(Path(log).read_text().splitlines()) >= 3:
    while Path(kubeconfig).exists() and not Path(gate).exists():  # the kubeconfig goes with the sandbox
        time.sleep(0.1)
booted = json.dumps({"status": {"nodeInfo": {"bootID": str(time.time())}}})
subprocess.run([*base, "patch", "node", node, "--subresource=status", "--type=merge", "-p", booted], check=True)
