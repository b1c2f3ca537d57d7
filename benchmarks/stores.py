"""Compare embedded key-value stores on the work of holding waiting rows.

Each commit adds a block of 1,000 rows of 10 features, reads 25 earlier ones and replaces one of those.
No store syncs to disk. Memory is what the process gains, which includes a mapped file.

    uv run --with lmdb python -m benchmarks.stores --rows 2000000
"""

import argparse
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil

from streambls_services.join.disk import Disk, numbered_key

BLOCK_ROWS = 1000
ROW_BYTES = 120
READS = 25
TIMED_COMMITS = 500


class Sqlite:
    def __init__(self, folder):
        self.db = sqlite3.connect(folder / "blocks.db")
        self.db.executescript(
            "PRAGMA page_size=65536; PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF;"
            "CREATE TABLE blocks (number INTEGER PRIMARY KEY, rows BLOB)"
        )
        self.close = self.db.close

    def write(self, blocks):
        with self.db:
            self.db.executemany("INSERT OR REPLACE INTO blocks VALUES (?, ?)", blocks.items())

    def read(self, number):
        return self.db.execute("SELECT rows FROM blocks WHERE number = ?", [number]).fetchone()[0]


class Lmdb:
    def __init__(self, folder):
        import lmdb

        self.db = lmdb.open(str(folder), map_size=1 << 36, sync=False)
        self.close = self.db.close

    def write(self, blocks):
        with self.db.begin(write=True) as transaction:
            for number, block in blocks.items():
                transaction.put(numbered_key(b"r", number), block)

    def read(self, number):
        with self.db.begin() as transaction:
            return transaction.get(numbered_key(b"r", number))


class Rocks:
    def __init__(self, folder):
        self.disk = Disk(folder, "")
        self.close = self.disk.close

    def write(self, blocks):
        self.disk.write({numbered_key(b"r", number): block for number, block in blocks.items()})

    def read(self, number):
        return self.disk.read(numbered_key(b"r", number))


def microseconds_a_row(store, n_blocks):
    random = np.random.default_rng(0)
    block = random.bytes(BLOCK_ROWS * ROW_BYTES)
    for number in range(n_blocks):
        store.write({number: block})
    began = time.process_time()
    for number in range(n_blocks, n_blocks + TIMED_COMMITS):
        wanted = random.integers(number, size=READS).tolist()
        assert all(len(store.read(each)) == len(block) for each in wanted)
        store.write({number: block, wanted[0]: block})
    return (time.process_time() - began) / (TIMED_COMMITS * BLOCK_ROWS) * 1e6


def main():
    stores = {"sqlite3": Sqlite, "lmdb": Lmdb, "rocksdict": Rocks}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--stores", nargs="+", choices=stores, default=list(stores))
    arguments = parser.parse_args()
    for name in arguments.stores:
        before = psutil.Process().memory_info().rss
        with tempfile.TemporaryDirectory() as folder, closing(stores[name](Path(folder))) as store:
            cost = microseconds_a_row(store, arguments.rows // BLOCK_ROWS)
            memory = (psutil.Process().memory_info().rss - before) / 1e6
        print(f"{name:10} {cost:.1f} CPU µs a row and {memory:,.0f} MB, with {arguments.rows:,} rows")


if __name__ == "__main__":
    main()
