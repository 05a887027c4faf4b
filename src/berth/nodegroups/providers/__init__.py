"""The providers of node groups. All but `registry` is the Machine API provider, whose entry is `machine_api`."""
