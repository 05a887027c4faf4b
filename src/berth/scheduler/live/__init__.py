"""The scheduler as a controller."""
