"""Rolling node upgrades: pools, ordering profiles, the rollout state machine, and its simulation."""
