"""The settings that commands hand to controllers, as plain data."""
