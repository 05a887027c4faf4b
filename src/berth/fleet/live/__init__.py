"""The placement controller, and its connections to member clusters."""
