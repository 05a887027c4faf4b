"""Topology spread constraints, both required and preferred."""
