"""What the guard decides: which bindings to refuse, which nodes to taint, and which pods are stuck."""
