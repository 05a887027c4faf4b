"""The indexed state of one cluster, with cheap what-if and undo."""
