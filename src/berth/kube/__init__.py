"""Typed Kubernetes objects, quantities, selectors, and reading them from files."""
