"""Indexes over a cluster's nodes, pods and volumes, kept current as objects change."""
