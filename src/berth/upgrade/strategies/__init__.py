"""The orders in which nodes can be updated, one file each. `--profile` chooses one."""
