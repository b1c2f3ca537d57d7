"""Everything that talks to Kafka: one interface, and an adapter for each client."""
