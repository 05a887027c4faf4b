"""Keeps another scheduler within attach limits."""
