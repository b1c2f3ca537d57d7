"""Records in Avro, framed for a Confluent-style Schema Registry."""
