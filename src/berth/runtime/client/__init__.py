"""Connects to an API server and sends requests."""
