"""The live autoscaler's decisions: when to act on a plan, and when to give up on a request."""
