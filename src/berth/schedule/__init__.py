"""Queue order, node choice and preemption."""
