"""The columnar batch that every learner, monitor and journal works on."""

from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple

from streambls.arrays import Floats
from streambls.storage import stored

# Squares and sums of squares of anything smaller stay finite.
MAX_MAGNITUDE = 1e100


@stored("column")
class Column(NamedTuple):
    name: str
    is_text: bool = False


@stored("table")
@dataclass(frozen=True)
class Table:
    """Rows of features as one C-ordered matrix, in which NaN stands for a missing value.

    A text column holds the `text_code` of each string. A name that carries numbers in some rows and
    strings in others has two columns. Neither the order of the columns nor a column without
    values changes what a model does.
    """

    columns: tuple[Column, ...]
    values: Floats

    def __len__(self) -> int:
        return len(self.values)


@lru_cache(maxsize=65536)
def text_code(text: str) -> float:
    """A 52-bit hash, which a float holds exactly and which is the same in every process."""
    digest = blake2b(text.encode("utf-8", "surrogatepass"), digest_size=8).digest()
    return float(int.from_bytes(digest, "little") >> 12)
