"""The columnar batch that every learner, monitor and journal works on."""

from dataclasses import dataclass
from hashlib import blake2b
from typing import Any, NamedTuple

from streambls.arrays import Floats
from streambls.storage import sparse, stored

# Squares and sums of squares of anything smaller stay finite.
MAX_MAGNITUDE = 1e100
_MAX_REMEMBERED_CODES = 65_536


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

    def __getstate__(self) -> dict[str, Any]:
        return {"columns": self.columns, "values": sparse.pack(self.values)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, values=sparse.unpack(state["values"]))


class _Codes(dict[str, float]):
    """A 52-bit hash of each text, which a float holds exactly and which is the same in every process."""

    def __missing__(self, text: str) -> float:
        if len(self) >= _MAX_REMEMBERED_CODES:
            self.clear()
        digest = blake2b(text.encode("utf-8", "surrogatepass"), digest_size=8).digest()
        code = self[text] = float(int.from_bytes(digest, "little") >> 12)
        return code


text_code = _Codes().__getitem__
