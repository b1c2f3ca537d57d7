"""Run a few made-up records through a shard that is then thrown away."""

import json

import numpy as np

from streambls_services.records.raw import RawBatch
from streambls_services.shard.settings import ShardSettings
from streambls_services.shard.shard import Shard
from streambls_services.worker.service import Service

ROWS = 200


def warm_up(service: Service) -> None:
    """Check that the model suits the task, and compile its kernels before real events wait for them."""
    values = [json.dumps({"x": row % 7, "label": row % 2}).encode() for row in range(ROWS)]
    rows = np.arange(ROWS)
    batch = RawBatch("warm-up", np.zeros(ROWS, bool), 0 * rows, rows, rows + 1, [b"key"] * ROWS, values)
    shard = Shard(ShardSettings(task=service.settings.task), service.new_state(), None)
    shard.process(batch, ROWS)
    shard.report()
