"""`streambls tail`."""

from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import TYPE_CHECKING, Annotated

import typer

from streambls_services.errors import UserError, printable_json, tell_terminal
from streambls_services.settings import OutputSettings, ServiceConnection
from streambls_services.settings.formats import FormatSettings
from streambls_services.transport.connect import connect
from streambls_services.transport.interface import Partition, Reader, Transport, partitions_of

if TYPE_CHECKING:
    from streambls_services.records.codec import Codec

_POLL_SECONDS = 0.25
_IDLE_POLLS_BETWEEN_PROBES = 20


def tail(
    watched: OutputSettings,
    format_: FormatSettings,
    connection: ServiceConnection,
    from_beginning: Annotated[
        bool, typer.Option("--from-beginning", help="Start with the oldest record, not the next one.")
    ] = False,
    follow: Annotated[bool, typer.Option(help="Wait for more; else show what is there and stop.")] = True,
    count: Annotated[int | None, typer.Option(min=1, help="Stop after this many records.")] = None,
) -> None:
    """Show committed predictions as they come, one JSON object a line."""
    from streambls_services.formats.choose import new_codec

    codec = new_codec(format_)
    with closing(connect(connection)) as transport, closing(transport.reader()) as reader:
        if (topic := transport.describe_topic(watched.output_topic)) is None:
            raise UserError(f"the topic {watched.output_topic} does not exist: has the service started?")
        ends = transport.end_offsets(partitions_of(topic))
        reader.assign(transport.begin_offsets(ends) if from_beginning or not follow else ends)
        if follow:
            tell_terminal(f"waiting for predictions on {watched.output_topic}; Ctrl-C stops")
        for value in islice(_values(transport, reader, None if follow else ends), count):
            print(_as_line(value, codec), flush=follow)


def _values(transport: Transport, reader: Reader, ends: dict[Partition, int] | None) -> Iterator[bytes]:
    idle_polls = 0
    while ends is None or any(position < ends[each] for each, position in reader.positions().items()):
        batches = reader.poll(_POLL_SECONDS)
        yield from (value for batch in batches for value in batch.values if value is not None)
        idle_polls += not batches
        if idle_polls > _IDLE_POLLS_BETWEEN_PROBES:
            # Without this an outage would look like a quiet topic.
            transport.end_offsets(reader.positions())
            idle_polls = 0


def _as_line(value: bytes, codec: Codec) -> str:
    """JSON that is safe for a terminal. What cannot be decoded is shown as a string."""
    import msgspec

    from streambls_services.records.codec import TryAgainLater

    try:
        record = codec.decode(value)
    except ValueError, RecursionError:
        record = value.decode(errors="backslashreplace")
    except TryAgainLater as error:
        raise UserError(str(error)) from None
    return printable_json(msgspec.json.encode(record).decode())
