"""The transport over kafka-python, the pure-Python client."""

from streambls_services.transport.kafka_python.transport import KafkaPythonTransport

__all__ = ["KafkaPythonTransport"]
