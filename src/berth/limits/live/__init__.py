"""The shared-limits webhook and node agent."""
