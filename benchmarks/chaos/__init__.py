"""Faults on a real broker, judged from outside the service."""
