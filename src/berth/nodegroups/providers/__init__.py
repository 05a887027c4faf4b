"""The APIs that make nodes, one file each."""
