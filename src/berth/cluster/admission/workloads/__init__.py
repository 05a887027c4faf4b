"""The pods and claims that Kubernetes' workload controllers would make."""
