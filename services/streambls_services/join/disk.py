"""Ordered keys and values in a local folder, on RocksDB."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

from rocksdict import BlockBasedOptions, DBCompressionType, Options, Rdict, WriteBatch

_MEGABYTE = 1 << 20
_STAMP = b"\0"


def _options() -> Options:
    tables = BlockBasedOptions()
    tables.set_bloom_filter(10, False)
    # A block is seldom read twice, so small ones straight from the system's cache are the cheapest.
    tables.set_block_size(2048)
    tables.disable_cache()
    options = Options(raw_mode=True)
    options.set_block_based_table_factory(tables)
    options.set_compression_type(DBCompressionType.lz4())
    options.set_write_buffer_size(32 * _MEGABYTE)
    options.set_memtable_whole_key_filtering(True)
    options.set_memtable_prefix_bloom_ratio(0.05)
    options.set_max_total_wal_size(128 * _MEGABYTE)
    options.set_keep_log_file_num(2)
    return options


def _open(folder: Path) -> Rdict:
    # Unless it is named, the column family is reopened with options read from disk, which lack the filter.
    return Rdict(str(folder), _options(), column_families={"default": _options()})


@dataclass
class Edit:
    written: list[tuple[bytes, bytes]] = field(default_factory=list)
    deleted: list[bytes] = field(default_factory=list)
    deleted_ranges: list[tuple[bytes, bytes]] = field(default_factory=list)


class Disk:
    """An edit is atomic. It is not synced: after a power cut, the latest ones are missing as a whole.

    Contents that bear another stamp, or cannot be opened, are dropped.
    """

    def __init__(self, folder: Path, stamp: str) -> None:
        self._folder = folder / "waiting"
        self._stamp = stamp.encode()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            self._db = _open(self._folder)
        except Exception as error:  # rocksdict raises no narrower kind
            if "lock" in str(error).lower().partition("/")[0].split():
                raise OSError(f"the folder {folder} is in use by another worker") from None
            self._create()
        if self.read([_STAMP]) != [self._stamp]:
            self.clear()

    def read(self, keys: list[bytes]) -> list[bytes | None]:
        return cast(list[bytes | None], self._db.get(keys)) if keys else []  # type: ignore[arg-type]

    def scan(self, prefix: bytes, start: bytes | None = None) -> Iterator[tuple[bytes, bytes]]:
        for key, value in cast(Iterator[tuple[bytes, bytes]], self._db.items(from_key=start or prefix)):
            if not key.startswith(prefix):
                return
            yield key, value

    def write(self, edit: Edit) -> None:
        batch = WriteBatch(raw_mode=True)
        put, delete = batch.put, batch.delete
        for key, value in edit.written:
            put(key, value)
        for key in edit.deleted:
            delete(key)
        for start, stop in edit.deleted_ranges:
            batch.delete_range(start, stop)
        try:
            self._db.write(batch)
        except Exception as error:
            raise OSError(f"cannot write the waiting rows to {self._folder}: {error}") from None

    def clear(self) -> None:
        self.close()
        self._create()

    def close(self) -> None:
        self._db.close()

    def _create(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        self._db = _open(self._folder)
        self._db[_STAMP] = self._stamp
