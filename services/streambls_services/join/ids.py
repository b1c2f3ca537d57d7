"""From an id to the newest event that has it."""

import struct
from collections.abc import Iterable

from streambls_services.join.changes import Changes
from streambls_services.join.disk import Disk, Edit

# So many events before the oldest waiting one are remembered, so that a late label is not taken for early.
REMEMBERED_EVENTS = 1_000_000

_prefix = struct.Struct(">cQ").pack
_EVENT = struct.Struct("<qq")


class IdIndex:
    """Ids are kept in a few generations, so that old ones go in one stroke and not one by one."""

    def __init__(self, disk: Disk, generations: list[int]) -> None:
        self._disk = disk
        self._generations = generations  # the first event number of each; the caller stores the list

    def find(self, ids: Iterable[str]) -> dict[str, tuple[int, int]]:
        """The number and time of each id's newest event."""
        found: dict[str, tuple[int, int]] = {}
        missing = list(ids)
        for generation in reversed(self._generations):
            prefix = _prefix(b"i", generation)
            events = self._disk.read([prefix + id_.encode() for id_ in missing])
            found.update(
                (id_, _EVENT.unpack(event)) for id_, event in zip(missing, events, strict=True) if event
            )
            missing = [id_ for id_ in missing if id_ not in found]
        return found

    def add(self, changes: Changes, edit: Edit) -> bool:
        """Returns whether a new generation began."""
        generations, cursor = self._generations, changes.cursor
        size = max(REMEMBERED_EVENTS, (cursor.next_number - cursor.oldest_number) // 2)
        is_new = not generations or cursor.next_number - generations[-1] > size
        if is_new:
            generations.append(cursor.next_number)
        # A generation is named for the end of its first batch, so its events all precede the next one's name.
        while len(generations) > 1 and generations[1] < cursor.oldest_number - REMEMBERED_EVENTS:
            edit.deleted_ranges.append((_prefix(b"i", generations.pop(0)), _prefix(b"i", generations[0])))
        prefix = _prefix(b"i", generations[-1])
        events = map(_EVENT.pack, changes.numbers.tolist(), changes.times.tolist())
        edit.written += zip([prefix + id_.encode() for id_ in changes.ids], events, strict=True)
        return is_new
