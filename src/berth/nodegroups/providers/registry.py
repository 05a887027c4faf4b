"""Every node-group provider."""

from berth.nodegroups.providers import machine_api

PROVIDERS = [
    machine_api.PROVIDER,
]
