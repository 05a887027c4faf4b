"""The filter and score plugins, under kube-scheduler's names."""
