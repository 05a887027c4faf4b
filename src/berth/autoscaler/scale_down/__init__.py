"""Finds the nodes that can be removed, and takes them through their removal."""
