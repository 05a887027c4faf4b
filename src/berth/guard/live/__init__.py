"""The guard as a controller and a webhook."""
