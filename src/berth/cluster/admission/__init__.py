"""What the API server and the controllers would do to objects that have not been applied yet."""
