"""Kafka's semantics without a broker, for the demo and for simulations."""

from streambls_services.transport.in_process.clients import Crash, InProcessTransport
from streambls_services.transport.in_process.cluster import Cluster

__all__ = ["Cluster", "Crash", "InProcessTransport"]
