"""Disruption budgets, and what it takes to drain a node."""
