"""The webhook that gives opted-in pods native pod-level limits."""
