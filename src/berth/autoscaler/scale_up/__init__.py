"""Chooses new nodes for pods that fit on no existing node."""
