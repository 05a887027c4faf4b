"""Everything that talks to a running cluster."""
