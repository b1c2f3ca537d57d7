"""Raw records to a columnar batch."""

import reprlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, repeat
from typing import Any

import numpy as np

from streambls.arrays import Bools, Floats, Ints
from streambls.inputs.batches import BatchReader
from streambls.inputs.flatten import MAX_DEPTH, unwrapped
from streambls.inputs.reader import FieldError, Reader
from streambls.inputs.table import Table
from streambls.inputs.values import as_text
from streambls_services.records.alike import AlikeRecords, parse_alike
from streambls_services.records.codec import Codec, Update
from streambls_services.records.dead_letters import MAX_RECORD_BYTES, Rejection, Rejections
from streambls_services.records.labels import SKIP, Spellings, read_labels, says_skip
from streambls_services.records.raw import RawBatch
from streambls_services.records.times import read_times
from streambls_services.records.weights import code_weighted, read_weights
from streambls_services.settings.shard import ShardSettings

MAX_ID_LENGTH = 512


@dataclass(frozen=True)
class Batch:
    """Usable events and labels, in order. The table has a row for each event; the rest, for each record."""

    is_event: Bools
    times: Ints
    ids: Sequence[Any]
    keys: Sequence[bytes | None]
    labels: Floats  # NaN where there is none
    table: Table
    spellings: Spellings = field(default_factory=dict)  # of the labels that are classes
    moments: Floats | None = None  # with a time field: seconds since 1970, and the offset from UTC
    weights: Floats | None = None  # with a weight field: NaN where there is none

    def select(self, kept: Bools) -> Batch:
        if kept.all():
            return self
        return Batch(
            self.is_event[kept],
            self.times[kept],
            list(compress(self.ids, kept.tolist())),
            list(compress(self.keys, kept.tolist())),
            self.labels[kept],
            self.table.take(kept[self.is_event]),
            self.spellings,
            None if self.moments is None else self.moments[kept],
            None if self.weights is None else self.weights[kept],
        )


@dataclass(frozen=True)
class Decoded:
    batch: Batch
    sources: Ints  # each record's place in the raw batch
    rejections: Rejections
    tombstones: list[int]
    reader: Reader  # with what the events showed of their fields
    bad_labels: Rejections  # inside events, which are kept without them

    def without(self, refused: Rejections) -> Decoded:
        """Rejects more records, given by their places in `batch`."""
        if not refused:
            return self
        kept = np.ones(len(self.sources), bool)
        kept[list(refused)] = False
        rejections = self.rejections | {int(self.sources[row]): why for row, why in refused.items()}
        return replace(self, batch=self.batch.select(kept), sources=self.sources[kept], rejections=rejections)


@dataclass(frozen=True)
class Objects:
    """Records of any shape. One that is of no use is an empty object."""

    items: list[dict[str, Any]]

    def pop(self, name: str) -> list[Any]:
        return pop_field(self.items, name)

    def get(self, name: str) -> list[Any]:
        return pop_field(self.items, name, dict.get)

    def read(self, is_event: Bools, reader: BatchReader) -> Table:
        return reader.read_objects(list(compress(self.items, is_event.tolist())))


class Decoder:
    def __init__(self, settings: ShardSettings, codec: Codec) -> None:
        self._settings = settings
        self._codec = codec

    def decode(self, raw: RawBatch, reader: Reader, refused: Rejections) -> Decoded:
        """The records that are `refused` already tell the reader nothing."""
        rejections = dict(refused)
        records, tombstones, updates = self._parse(raw, reader.schema.steady_numbers, rejections)
        given_labels = records.pop(self._settings.label_field)
        if updates:
            raw = replace(raw, is_label=raw.is_label | np.isin(np.arange(len(raw)), updates))
            joins = self._settings.joins_labels
            tombstones += [row for row in updates if given_labels[row] is None or not joins]
        ids = self._ids(raw, records.pop(self._settings.id_field), rejections)
        moments = None
        if name := self._settings.time_field:
            bad_times: Rejections = {}
            moments = read_times(name, records.get(name), bad_times)
            rejections |= {
                row: why for row, why in bad_times.items() if not (raw.is_label[row] or row in rejections)
            }
        labels, spellings, weights, bad_labels = self._labels(raw, records, given_labels)
        skipped = [*rejections, *tombstones]

        is_event = ~raw.is_label
        is_event[skipped] = False
        events = np.flatnonzero(is_event)
        batch_reader = BatchReader(reader, np.ones(len(events), bool))
        table = records.read(is_event, batch_reader)
        rejections.update(
            (int(events[row]), rejection_of(error)) for row, error in batch_reader.refused.items()
        )

        name = self._settings.label_field
        for row in np.flatnonzero(raw.is_label & np.isnan(labels)).tolist():
            rejections.setdefault(
                row, bad_labels.get(row, Rejection("label", f"the label record has no field {name!r}"))
            )

        kept = np.ones(len(raw), bool)
        kept[[*rejections, *tombstones]] = False
        for row in tombstones:
            rejections.pop(row, None)
        batch = Batch(is_event, raw.timestamps, ids, raw.keys, labels, table, spellings, moments, weights)
        bad_labels = {row: why for row, why in bad_labels.items() if kept[row]}
        return Decoded(batch.select(kept), np.flatnonzero(kept), rejections, tombstones, reader, bad_labels)

    def _labels(
        self, raw: RawBatch, records: AlikeRecords | Objects, given: list[Any]
    ) -> tuple[Floats, Spellings, Floats | None, Rejections]:
        """A bad weight makes its label a bad one."""
        settings, weights = self._settings, None
        labels, spellings, bad = read_labels(settings.label_field, given, settings.task, settings.classes)
        if name := settings.weight_field:
            weights, bad_weights = read_weights(name, records.pop(name))
            labels[list(bad_weights)], bad = np.nan, bad_weights | bad
            code_weighted(
                labels, weights, np.flatnonzero(raw.is_label & ~np.isnan(labels + weights)), spellings
            )
        if raw.is_label.any() and any(skips := records.get("skip")):
            for row in np.flatnonzero(raw.is_label & list(map(says_skip, skips))).tolist():
                labels[row] = SKIP
                bad.pop(row, None)
        return labels, spellings, weights, bad

    def _parse(
        self, raw: RawBatch, known_numbers: set[str], rejections: Rejections
    ) -> tuple[AlikeRecords | Objects, list[int], list[int]]:
        """The records, and the places of the tombstones and of the updates."""
        settings = self._settings
        reserved = *settings.reserved_fields, *filter(None, [settings.time_field])
        if alike := parse_alike(raw, self._codec, reserved, known_numbers):
            return alike, [], []
        objects: list[dict[str, Any]] = []
        tombstones, updates = [], []
        decode = self._codec.decode
        for key, value in zip(raw.keys, raw.values, strict=True):
            if value is None:
                tombstones.append(len(objects))
            elif (len(key) + len(value) if key else len(value)) > MAX_RECORD_BYTES:
                rejections[len(objects)] = Rejection(
                    "limit", f"the record is over {MAX_RECORD_BYTES:,} bytes"
                )
            else:
                try:
                    item = decode(value)
                    if isinstance(item, dict):
                        if type(item) is Update:
                            updates.append(len(objects))
                        objects.append(item)
                        continue
                    rejection = Rejection("malformed", f"the record is not an object: {reprlib.repr(item)}")
                except ValueError as error:
                    rejection = Rejection("malformed", str(error)[:500])
                except RecursionError:
                    rejection = Rejection("limit", f"the record is nested more than {MAX_DEPTH} deep")
                rejections[len(objects)] = rejection
            objects.append({})
        return Objects(objects), tombstones, updates

    def _ids(self, raw: RawBatch, ids: list[Any], rejections: Rejections) -> list[Any]:
        settings = self._settings
        home = f"field {settings.id_field!r}"
        if settings.id_from_key:
            ids, home = [None] * len(raw), "the key"
            for row, key in enumerate(raw.keys):
                try:
                    ids[row] = self._codec.decode_key(key) if key else None
                except (ValueError, RecursionError) as error:
                    rejections.setdefault(row, Rejection("id", f"cannot read the key: {error}"[:500]))
        kinds = set(map(type, ids))
        if kinds == {str} and all(ids) and max(map(len, ids)) <= MAX_ID_LENGTH:
            return ids
        if kinds == {int} and max(map(abs, ids)) < 10 ** (MAX_ID_LENGTH - 1):
            return ids
        for row, (id_, partition, offset) in enumerate(
            zip(ids, raw.partitions.tolist(), raw.offsets.tolist(), strict=True)
        ):
            if id_ is None or id_ == "":
                ids[row] = f"{partition}:{offset}"
                if settings.label_topic or raw.is_label[row]:
                    rejections.setdefault(row, Rejection("id", f"the record has no id in {home}"))
            elif isinstance(id_, dict | list) or len(as_text(id_)) > MAX_ID_LENGTH:
                reason = f"{home} must be a string or a number of at most {MAX_ID_LENGTH} characters"
                rejections.setdefault(row, Rejection("id", reason))
        return ids


def rejection_of(error: ValueError) -> Rejection:
    if isinstance(error, FieldError):
        return Rejection("field", f"field {error.name!r} {error.reason}")
    return Rejection("limit", str(error))


def pop_field(objects: list[dict[str, Any]], name: str, take: Any = dict.pop) -> list[Any]:
    """Takes a reserved field out of each object. A dotted name reaches into nested ones."""
    values = list(map(take, objects, repeat(name), repeat(None)))
    return _reached(values, name, map(dict.get, objects, repeat(name.partition(".")[0])), take)


def pop_column(columns: dict[str, Sequence[Any]], n_rows: int, name: str, take: Any = dict.pop) -> list[Any]:
    """As `pop_field`, for objects that are held in columns."""
    none = [None] * n_rows
    return _reached(list(take(columns, name, none)), name, columns.get(name.partition(".")[0], none), take)


def _reached(values: list[Any], name: str, parents: Iterable[Any], take: Any) -> list[Any]:
    if dict in set(map(type, values)):
        values = list(map(unwrapped, values))
    if not (rest := name.partition(".")[2]):
        return values
    inner = pop_field([each if type(each) is dict else {} for each in map(unwrapped, parents)], rest, take)
    return [nested if value is None else value for value, nested in zip(values, inner, strict=True)]
