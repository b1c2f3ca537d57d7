"""Compare embedded key-value stores on the work of the id index of waiting rows.

Each commit adds 1,000 random ids and looks up 1,000 earlier ones. No store syncs to disk.

    uv run --with lmdb python -m benchmarks.stores --rows 2000000
"""

import argparse
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

COMMIT = 1000
TIMED_COMMITS = 50


class Sqlite:
    def __init__(self, folder):
        self.db = sqlite3.connect(folder / "index.db")
        self.db.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF; PRAGMA cache_size=-65536;"
            "CREATE TABLE ids (id BLOB PRIMARY KEY, place BLOB) WITHOUT ROWID"
        )
        self.close = self.db.close

    def write(self, pairs):
        with self.db:
            self.db.executemany("INSERT OR REPLACE INTO ids VALUES (?, ?)", pairs)

    def read(self, keys):
        return self.db.execute(
            f"SELECT * FROM ids WHERE id IN ({','.join('?' * len(keys))})", keys
        ).fetchall()


class Lmdb:
    def __init__(self, folder):
        import lmdb

        self.db = lmdb.open(str(folder), map_size=1 << 36, sync=False)
        self.close = self.db.close

    def write(self, pairs):
        with self.db.begin(write=True) as transaction:
            transaction.cursor().putmulti(pairs)

    def read(self, keys):
        with self.db.begin() as transaction:
            return transaction.cursor().getmulti(keys)


class Rocks:
    def __init__(self, folder):
        from streambls_services.join.disk import Disk, Edit

        disk = Disk(folder, "")
        self.read, self.close = disk.read, disk.close
        self.write = lambda pairs: disk.write(Edit(pairs))


def ids(numbers):
    scattered = numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return [b"%016x" % number for number in scattered.tolist()]


def microseconds_a_row(store, start, random):
    spent = 0.0
    for first in range(start, start + TIMED_COMMITS * COMMIT, COMMIT):
        pairs = [(key, key) for key in ids(np.arange(first, first + COMMIT))]
        wanted = ids(random.choice(first + COMMIT, COMMIT, replace=False))
        before = time.process_time()
        store.write(pairs)
        found = store.read(wanted)
        spent += time.process_time() - before
        assert len(found) == COMMIT
    return spent / (TIMED_COMMITS * COMMIT) * 1e6


def main():
    stores = {"sqlite3": Sqlite, "lmdb": Lmdb, "rocksdict": Rocks}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--stores", nargs="+", choices=stores, default=list(stores))
    arguments = parser.parse_args()
    random = np.random.default_rng(0)
    for name in arguments.stores:
        with tempfile.TemporaryDirectory() as folder, closing(stores[name](Path(folder))) as store:
            empty = microseconds_a_row(store, 0, random)
            for numbers in np.array_split(np.arange(TIMED_COMMITS * COMMIT, arguments.rows), 10):
                store.write([(key, key) for key in sorted(ids(numbers))])
            full = microseconds_a_row(store, arguments.rows, random)
        print(f"{name:10} CPU µs a row: {empty:5.1f} empty, {full:5.1f} with {arguments.rows:,} rows")


if __name__ == "__main__":
    main()
