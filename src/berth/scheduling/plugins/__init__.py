"""The scheduling plugins, under kube-scheduler's names. `berth.scheduling.registry` lists them."""
