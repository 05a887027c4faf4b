"""Ways to update a node once it is empty, one file each."""
