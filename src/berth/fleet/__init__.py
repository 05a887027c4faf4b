"""Places workloads next to their data, across clusters."""
