"""Berth's own scheduler. Its decisions are those of `berth.scheduling`."""
