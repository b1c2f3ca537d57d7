"""The rows that wait for labels, on local disk.

This is a cache of the journal. It is written only after Kafka has committed, in one atomic write with the
journal position, so whatever is found on a disk is a true state of some earlier moment.
"""

import struct
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from streambls.arrays import Ints
from streambls.inputs.table import Column, Table
from streambls_services.join.changes import Changes, Cursor, ServedRows, stack
from streambls_services.join.disk import Disk, Edit
from streambls_services.join.ids import IdIndex

_DISK_FORMAT = 1
# A key's first byte says what it holds. Big-endian numbers keep rows in the order of their events.
_HEAD, _ROW, _LAYOUT, _HELD, _EARLY = b"!", b"r", b"c", b"h", b"e"
_key = struct.Struct(">cQ").pack
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.decode

# The columns, and the width of what was served.
_Layout = tuple[tuple[Column, ...], int]


class Row(msgspec.Struct, array_like=True, gc=False):
    id: str
    time: int
    position: int
    version: int
    key: bytes | None
    layout: int
    numbers: bytes  # the features, then what was served


class EarlyLabel(NamedTuple):
    label: float
    time: int
    position: int = -1


class _Head(msgspec.Struct):
    position: int = -1
    cursor: Cursor = msgspec.field(default_factory=Cursor)
    cursor_position: int | None = None
    generations: list[int] = []
    layout: _Layout | None = None
    layout_number: int = 0


_decode_row = msgspec.msgpack.Decoder(Row).decode


class WaitingStore:
    """A folder that was filled under another `lineage`, or is damaged, is emptied."""

    def __init__(self, folder: Path, lineage: str) -> None:
        self._disk = Disk(folder, f"{_DISK_FORMAT} {lineage}")
        self._open()

    def _open(self) -> None:
        (head,) = self._disk.read([_HEAD])
        self._head = _decode(head, type=_Head) if head else _Head()
        self._staged: Changes | None = None
        self.ids = IdIndex(self._disk, self._head.generations)
        self.held = {_number(key): _decode(value, type=float) for key, value in self._disk.scan(_HELD)}
        self.held_rows: dict[int, Row] = {}  # some of them, kept by the join
        self._queue: list[int] | None = None
        early = [
            (key[1:].decode(), _decode(value, type=EarlyLabel)) for key, value in self._disk.scan(_EARLY)
        ]
        self.early = OrderedDict(sorted(early, key=lambda pair: (pair[1].position, pair[1].time)))

    def __len__(self) -> int:
        return self.cursor.n_waiting

    @property
    def cursor(self) -> Cursor:
        return self._head.cursor

    @property
    def queue(self) -> list[int]:
        """A heap of the rows whose labels are held. Once restoring is over, the join keeps it up to date."""
        if self._queue is None:
            self._queue = sorted(self.held)
        return self._queue

    @property
    def position(self) -> int:
        """The last journal position that the disk reflects, or −1."""
        return self._head.position

    @property
    def needed_position(self) -> int | None:
        """The oldest journal position that an empty store needs in order to catch up with this one."""
        positions = [row.position for row in self.rows([self.cursor.oldest_number]).values()]
        if self.early:
            positions.append(next(iter(self.early.values())).position)
        return min(positions, default=self._head.cursor_position)

    def rows(self, numbers: Iterable[int]) -> dict[int, Row]:
        """Those of the given rows that wait."""
        numbers = list(numbers)
        found = self._disk.read([_key(_ROW, number) for number in numbers])
        return {number: _decode_row(row) for number, row in zip(numbers, found, strict=True) if row}

    def rows_from(self, number: int) -> Iterator[tuple[int, Row]]:
        return ((_number(key), _decode_row(row)) for key, row in self._disk.scan(_ROW, _key(_ROW, number)))

    def unpack(self, rows: Sequence[Row], places: Ints) -> list[tuple[Ints, ServedRows]]:
        """The rows in columns, as parts to `stack` at the given places."""
        by_layout = defaultdict(list)
        for member, row in enumerate(rows):
            by_layout[row.layout].append(member)
        layouts = self._disk.read([_key(_LAYOUT, number) for number in by_layout])
        parts = []
        for layout, members in zip(layouts, by_layout.values(), strict=True):
            columns, width = _decode(layout or b"", type=_Layout)
            alike = [rows[member] for member in members]
            numbers = np.frombuffer(b"".join([row.numbers for row in alike])).reshape(
                -1, len(columns) + width
            )
            table, served = Table(columns, numbers[:, : len(columns)]), numbers[:, len(columns) :]
            versions = np.array([row.version for row in alike], np.int64)
            parts.append((places[members], ServedRows(table, served, versions, [row.key for row in alike])))
        return parts

    def stage(self, changes: Changes) -> None:
        if self._staged is not None:
            raise RuntimeError("the previous batch was never committed to the waiting store")
        self._staged = changes

    def commit(self, position: int) -> None:
        """Call once Kafka has committed the staged batch, at this journal position."""
        changes, self._staged = self._staged, None
        self.restore(changes, position)

    def restore(self, changes: Changes | None, position: int) -> None:
        """Applies a committed journal entry."""
        head, edit = self._head, Edit()
        head.position = position
        if changes is not None:
            head.cursor, head.cursor_position = changes.cursor, position
            self._add_rows(changes, edit)
            self._update_labels(changes, edit)
            if self.ids.add(changes, edit):
                oldest = self.rows([changes.cursor.oldest_number]).values()
                unused = min((row.layout for row in oldest), default=head.layout_number)
                edit.deleted_ranges.append((_LAYOUT, _key(_LAYOUT, unused)))
        edit.written.append((_HEAD, _encode(head)))
        self._disk.write(edit)

    def _add_rows(self, changes: Changes, edit: Edit) -> None:
        if not len(changes.waiting):
            return
        head, rows = self._head, changes.rows.take(changes.places)
        if head.layout != (layout := (rows.table.columns, rows.served.shape[1])):
            head.layout, head.layout_number = layout, head.layout_number + 1
            edit.written.append((_key(_LAYOUT, head.layout_number), _encode(layout)))
        numbers = np.hstack((rows.table.values, rows.served))
        edit.written += [
            (
                _key(_ROW, number),
                _encode(Row(id_, time, head.position, version, key, head.layout_number, data)),
            )
            for number, id_, time, version, key, data in zip(
                changes.numbers[changes.waiting].tolist(),
                [changes.ids[event] for event in changes.waiting.tolist()],
                changes.times[changes.waiting].tolist(),
                rows.versions.tolist(),
                rows.keys or [None] * len(numbers),
                numbers.view(f"V{numbers[0].nbytes}")[:, 0].tolist(),
                strict=True,
            )
        ]

    def _update_labels(self, changes: Changes, edit: Edit) -> None:
        self.held.update(changes.held)
        edit.written += [(_key(_HELD, number), _encode(label)) for number, label in changes.held.items()]
        edit.deleted += [_key(_ROW, number) for number in changes.closed]
        edit.deleted += [_key(_HELD, number) for number in changes.closed if number in self.held]
        for number in changes.closed:
            self.held.pop(number, None)
        for id_, early in changes.early.items():
            self.early.pop(id_, None)
            if early is None:
                edit.deleted.append(_EARLY + id_.encode())
            else:
                self.early[id_] = EarlyLabel(*early, self.position)
                edit.written.append((_EARLY + id_.encode(), _encode(self.early[id_])))

    def export(self) -> Changes:
        """Everything that waits, for `load`. Takes some microseconds a row."""
        waiting = dict(self.rows_from(self.cursor.oldest_number))
        places = np.arange(len(waiting))
        # A label must not find an older row in place of a newer one that has gone.
        newest = self.ids.find([row.id for row in waiting.values()])
        events = [(row.id, number, row.time) for number, row in waiting.items()]
        events += [(id_, number, time) for id_, (number, time) in newest.items() if number not in waiting]
        return Changes(
            self.cursor,
            ids=[id_ for id_, _, _ in events],
            numbers=np.array([number for _, number, _ in events], np.int64),
            times=np.array([time for _, _, time in events], np.int64),
            waiting=places,
            places=places,
            rows=stack(self.unpack(list(waiting.values()), places), len(places)),
            held=dict(self.held),
            early={id_: (early.label, early.time) for id_, early in self.early.items()},
        )

    def load(self, exported: Changes, position: int) -> None:
        self.clear()
        self.restore(exported, position)

    def clear(self) -> None:
        self._disk.clear()
        self._open()

    def close(self) -> None:
        self._disk.close()


def _number(key: bytes) -> int:
    return int.from_bytes(key[1:])
