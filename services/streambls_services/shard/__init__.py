"""The deterministic heart of the service: records in, records out, with no Kafka and no wall clock."""
