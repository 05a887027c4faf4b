"""Prints results as tables, JSON, YAML and HTML."""
