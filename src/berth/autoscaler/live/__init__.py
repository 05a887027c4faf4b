"""The autoscaler as a controller."""
