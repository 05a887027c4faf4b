"""Turns files and API responses into typed objects."""
