"""Berth as a scheduler."""
