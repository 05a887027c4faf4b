"""Carries an upgrade out on a live cluster."""
