"""The settings under which a service's state has its meaning: the first record of its ownership topic."""

import json
from collections.abc import Mapping
from contextlib import closing
from typing import Any

from streambls_services.errors import UserError
from streambls_services.settings import Settings
from streambls_services.state.chunks import read_batches
from streambls_services.state.layout import state_topic
from streambls_services.transport.interface import Partition, Transport

FIXED_SETTINGS = {"task", "model", "model_params", "sharding", "input_topic"}


def claim_identity(settings: Settings, transport: Transport, shards: int) -> None:
    """Record the settings of a new service, or refuse if they differ from those recorded."""
    partition = _partition(settings.name)
    ours = settings.model_dump(mode="json", include=FIXED_SETTINGS) | {"shards": shards}
    if not transport.end_offsets([partition])[partition]:
        with closing(transport.writer()) as writer:
            writer.write(partition.topic, [json.dumps(ours).encode()], partition=0)
            writer.flush()
    require_same(settings.name, read_identity(transport, settings.name), ours)


def read_identity(transport: Transport, service: str) -> dict[str, Any]:
    partition = _partition(service)
    first = next(read_batches(transport, partition), None)
    try:
        identity = dict(json.loads((first and first.values[0]) or b""))
    except TypeError, ValueError:
        identity = {}
    if not identity.keys() >= {"task", "input_topic"}:
        raise UserError(f"the topic {partition.topic} does not describe a streambls service")
    return identity


def require_same(service: str, recorded: Mapping[str, object], ours: Mapping[str, object]) -> None:
    if differences := [
        f"{key} {was}, not {ours.get(key)}" for key, was in recorded.items() if ours.get(key) != was
    ]:
        raise UserError(
            f"the service {service} was created with {'; '.join(differences)}: "
            "go back to that, or start a new service under another --name"
        )


def _partition(service: str) -> Partition:
    return Partition(state_topic(service, "shards"), 0)
