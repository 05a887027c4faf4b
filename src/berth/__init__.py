"""Berth: a placement engine for Kubernetes. Only names exported here are public."""
