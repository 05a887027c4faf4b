"""Looks for a cheaper mix of new nodes than the greedy one, and bounds the cheapest."""
