"""One budget for the containers of a pod: what it is, and how to write it down."""
