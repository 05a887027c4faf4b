"""What every controller needs to run against an API server."""
