"""The checks of `berth doctor`, one to a file. They change nothing."""
