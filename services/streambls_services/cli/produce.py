"""`streambls produce`."""

import sys
import time
from contextlib import closing
from typing import TYPE_CHECKING, Annotated

import typer
from pydantic import Field

from streambls_services.cli import file_options
from streambls_services.errors import UserError
from streambls_services.settings import TopicName
from streambls_services.settings.connection import ConnectionSettings, Section
from streambls_services.transport.connect import connect

if TYPE_CHECKING:
    from streambls_services.replay.order import Replay
    from streambls_services.replay.script import Script
    from streambls_services.transport.interface import Transport

_LEAST_BATCH_ROWS = 100
_CLOCK_SKEW_MS = 60_000


class Destination(Section):
    input_topic: TopicName = Field("events", description="Where events go.")
    label_topic: TopicName | None = Field(None, description="Where labels go; else they are in the events.")
    id_field: str = Field("id", min_length=1, description="The id's field; made up if the file has none.")
    label_field: str = Field("label", min_length=1, description="The field to put the label in.")
    time_field: str | None = Field(None, min_length=1, description="Stamp records with this column's times.")


def produce(
    file: file_options.File,
    to: Destination,
    connection: ConnectionSettings,
    target: Annotated[str | None, typer.Option(help="The column with the label.", metavar="COLUMN")] = None,
    unlabelled: Annotated[bool, typer.Option("--unlabelled", help="The file has no labels.")] = False,
    rate: Annotated[
        float | None, typer.Option(min=0.001, help="Events a second; else no limit.", metavar="NUMBER")
    ] = None,
    delay: file_options.Delay = "0",
    label_time_field: file_options.LabelTimeField = None,
    labels: file_options.Labels = None,
    key: file_options.Key = None,
    text: file_options.Text = None,
    encoding: file_options.Encoding = "UTF-8",
    partitions: Annotated[int, typer.Option(min=1, help="For a topic that has to be created.")] = 1,
) -> None:
    """Put the rows of a file on a topic, as JSON."""
    from streambls_services.feed import Feed, batch_size
    from streambls_services.replay.order import replay
    from streambls_services.replay.rows import Encoder
    from streambls_services.replay.script import FileOptions

    if (target is None) != unlabelled:
        raise UserError("give either --target COLUMN or --unlabelled")
    if unlabelled and (labels or delay != "0"):
        raise UserError("--labels and --delay need --target")
    if to.input_topic == to.label_topic or to.id_field == to.label_field:
        raise UserError("events and labels need different topics, and ids and labels different fields")
    options = FileOptions(file, target, labels, label_time_field, delay, key, text or [], encoding)
    script = options.read(to.id_field, to.time_field)
    _check_columns(script, to)

    size = batch_size(rate)
    if to.label_topic and target and not to.time_field:
        # Labels follow whole batches, so a large one would make them far later than asked.
        size = min(size, max(script.delay_rows // 10, _LEAST_BATCH_ROWS))
    encoder = Encoder(script, to.id_field, to.label_field, labels_apart=bool(to.label_topic))
    with closing(replay(encoder)) as records, closing(connect(connection)) as transport:
        _prepare_topics(transport, to, partitions, records)
        with closing(transport.writer()) as writer:
            feed = Feed(writer, to.input_topic, to.label_topic, keeps_times=bool(to.time_field))
            try:
                feed.run(records.batches(size), rate)
            finally:
                n_labels = feed.labels_sent if to.label_topic else min(encoder.n_labels, feed.events_sent)
                print(f"sent {feed.events_sent:,} events and {n_labels:,} labels")
    if records.n_untimed_labels:
        print(f"{records.n_untimed_labels:,} labels have no time, and were not sent", file=sys.stderr)


def _check_columns(script: Script, to: Destination) -> None:
    if script.target and script.is_late and not to.label_topic:
        raise UserError("labels that come late need --label-topic")
    if to.label_field != script.target and to.label_field in [name for name, _, _ in script.events.columns]:
        raise UserError(
            f"the service would learn the column {to.label_field!r} as the label: "
            "make it the --target, or choose another --label-field here and for the service"
        )
    if script.target == script.id_column:
        raise UserError(f"the target {script.target!r} is also the id: choose another --id-field")
    if script.time_field != to.time_field:
        print(f"serve with --time-field {script.time_field!r}, as the file spells it", file=sys.stderr)
    for name in set(script.events.late_text) - {script.target, script.id_column}:
        advice = f"{name}=text"
        print(f"{name!r} has words among numbers: serve with --field-types {advice!r}", file=sys.stderr)


def _prepare_topics(transport: Transport, to: Destination, partitions: int, records: Replay) -> None:
    from streambls_services.feed import check_keeps_times

    now = time.time_ns() // 10**6
    if to.time_field and (records.earliest < 0 or records.latest_event > now + _CLOCK_SKEW_MS):
        raise UserError(
            f"Kafka cannot stamp events before 1970 or in the future, and {to.time_field!r} has some"
        )
    names = list(filter(None, [to.input_topic, to.label_topic]))
    missing = [name for name in names if transport.describe_topic(name) is None]
    for name in names:
        if to.time_field and name not in missing:
            # Only this call tells an existing topic's settings.
            check_keeps_times(transport.create_topic(name, partitions), records.earliest, now)
    # A broker deletes records by their timestamps, however lately they were written.
    configs = {"retention.ms": "-1", "message.timestamp.type": "CreateTime"} if to.time_field else {}
    for name in missing:
        transport.create_topic(name, partitions, configs)
        print(f"created the topic {name}{', with retention.ms=-1' * bool(configs)}", file=sys.stderr)
