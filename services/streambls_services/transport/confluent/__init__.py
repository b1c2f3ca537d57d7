"""The transport over confluent-kafka, which wraps librdkafka."""

from streambls_services.transport.confluent.transport import ConfluentTransport

__all__ = ["ConfluentTransport"]
