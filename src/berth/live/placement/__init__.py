"""The placement controller: it reads the hub, and writes to the members."""
