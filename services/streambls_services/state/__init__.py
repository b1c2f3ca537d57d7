"""What a service keeps in Kafka: journal, snapshots, archived models and commands."""
