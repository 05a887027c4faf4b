"""Can this pod run on this node, and if not, why? One file per rule."""
