"""Node groups, their templates, and which nodes to add and remove."""
