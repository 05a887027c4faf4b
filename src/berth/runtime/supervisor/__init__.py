"""Runs several controllers, each in its own process."""
