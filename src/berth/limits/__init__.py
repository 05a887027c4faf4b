"""Shared limits: one CPU and memory limit for all the containers of a pod, and the ways to enforce it."""
