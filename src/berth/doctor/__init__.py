"""Checks of a cluster, one file each. They ask the deciders, and change nothing."""
