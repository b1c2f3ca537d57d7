"""`streambls serve`."""

import logging
import signal
import threading
from contextlib import closing

from streambls_services.avro.settings import new_codec
from streambls_services.settings import Settings


def serve(settings: Settings) -> None:
    """Predict each event, learn from each label, and publish exactly once."""
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        # From a thread of its own: the handler may interrupt code that holds the event's lock.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    log = _start_logging()

    from streambls_services.transport.connect import connect

    with closing(connect(settings)) as transport:
        from streambls_services.metrics.server import serve_metrics
        from streambls_services.metrics.service import Metrics
        from streambls_services.worker.service import Service
        from streambls_services.worker.supervisor import Worker
        from streambls_services.worker.topics import given_topics

        metrics = Metrics(settings.name)
        with serve_metrics(metrics, settings.metrics_host, settings.metrics_port) as server:
            given_topics(settings, transport)
            codec = new_codec(settings, (settings.output_topic, settings.task))
            log.info("metrics on http://%s:%d/metrics", settings.metrics_host, server.port)
            Worker(Service(settings, transport, metrics, codec)).run(stop)


def _start_logging() -> logging.Logger:
    """Only our own messages: those of the Kafka clients may quote their configuration."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    log = logging.getLogger("streambls_services")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    return log
