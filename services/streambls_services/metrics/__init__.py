"""What a service tells Prometheus and its supervisor."""
