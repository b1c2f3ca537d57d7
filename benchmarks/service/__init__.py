"""The service on a real broker, with default settings."""
