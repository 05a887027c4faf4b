"""The Kubernetes kinds that Berth reads, as types, and their registry."""
