"""Compile the default models' kernels into the cache, so that a new container starts at once."""

from streambls_services.metrics.service import Metrics
from streambls_services.settings import Settings
from streambls_services.transport.in_process import Cluster, InProcessTransport
from streambls_services.worker.service import Service
from streambls_services.worker.warmup import warm_up

for task in ("classification", "regression", "forecast"):
    for sharding in ("single", "key"):
        settings = Settings(task=task, sharding=sharding)
        warm_up(Service(settings, InProcessTransport(Cluster()), Metrics(settings.name)))
