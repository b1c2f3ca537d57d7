"""Trying the service on a file."""
