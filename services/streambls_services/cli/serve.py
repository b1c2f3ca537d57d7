"""`streambls serve`."""

import logging
import os
import signal
import threading
from collections.abc import Callable
from contextlib import closing

from streambls_services.errors import tell_terminal
from streambls_services.settings import Settings


def serve(settings: Settings) -> None:
    """Predict each event, learn from each label, and publish exactly once."""
    # Until the worker runs there is nothing to save, and compiling may take a while.
    on_signal(lambda: os._exit(0))
    log = start_logging()

    from streambls_services.transport.connect import connect

    with closing(connect(settings)) as transport:
        from streambls_services.formats.choose import new_codec
        from streambls_services.metrics.server import serve_metrics
        from streambls_services.metrics.service import Metrics
        from streambls_services.worker.service import Service
        from streambls_services.worker.supervisor import Worker

        metrics = Metrics(settings.name)
        with serve_metrics(metrics, settings.metrics_host, settings.metrics_port) as server:
            codec = new_codec(settings, (settings.output_topic, settings.task), settings.envelope)
            worker, stop = Worker(Service(settings, transport, metrics, codec)), threading.Event()
            worker.prepare()
            log.info("metrics on http://%s:%d/metrics", settings.metrics_host, server.port)
            # From a thread of its own: the handler may interrupt code that holds the event's lock.
            on_signal(lambda: threading.Thread(target=stop.set).start())
            worker.run(stop)


def on_signal(action: Callable[[], None]) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: action())


def start_logging() -> logging.Logger:
    """Only our own messages: those of the Kafka clients may quote their configuration."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.getLogger("streambls").addHandler(handler)
    log = logging.getLogger("streambls_services")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    tell_terminal("starting, which takes a few seconds")
    return log
