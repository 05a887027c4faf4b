"""Node groups: their members, their limits, and what a new node of each would be like."""
