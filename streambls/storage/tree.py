"""Python objects to a MessagePack tree and a set of tensors, and back.

A node of the tree is a MessagePack scalar, or a list that starts with a tag (see docs/model-files.md).
"""

from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Collection
from enum import Enum
from typing import Any

import numpy as np
from msgspec import Raw, msgpack
from numpy.typing import NDArray

from streambls.storage.registry import name_of

Tensors = dict[str, NDArray[Any]]
Build = Callable[[str, Any], Any]  # makes an object from its stored name and state

_SCALARS = {type(None), bool, int, float, str, bytes}
_COLLECTIONS: dict[str, type] = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}
_MAPPINGS: dict[str, type] = {"dict": dict, "OrderedDict": OrderedDict, "Counter": Counter}
_TAGS = {kind: tag for tag, kind in (_COLLECTIONS | _MAPPINGS).items()}
_IMMUTABLE_TAGS = {"int", "str", "scalar", "tuple", "frozenset", "record", "enum"}
_BIT_GENERATORS = {
    kind.__name__: kind
    for kind in (np.random.PCG64, np.random.PCG64DXSM, np.random.MT19937, np.random.Philox, np.random.SFC64)
}
# Smaller arrays stay in the tree: a tensor has a fixed cost, and safetensors bounds its header.
_MIN_TENSOR_BYTES = 16384
_TENSOR_TYPES = {"<f8", "<f4", "<i8", "<i4", "<i2", "|i1", "<u8", "<u4", "<u2", "|u1", "|b1"}


def flatten(root: object) -> tuple[bytes, Tensors]:
    writer = _Writer()
    return msgpack.encode(writer.node(root)), writer.tensors


def rebuild(tree: bytes | memoryview, tensors: Tensors, build: Build) -> Any:
    return _Reader(tensors, build).value(msgpack.decode(tree))


class _Writer:
    def __init__(self) -> None:
        self.tensors: Tensors = {}
        # Holding each object keeps its id from passing to another.
        self._written: dict[int, tuple[int, object]] = {}

    def node(self, value: Any) -> Any:
        if type(value) in _SCALARS:
            return _scalar_node(value)
        if id(value) in self._written:
            return ["same", self._written[id(value)][0]]
        node = self._tagged(value)
        if node[0] not in _IMMUTABLE_TAGS:
            self._written[id(value)] = (len(self._written), value)
        return node

    def _tagged(self, value: Any) -> list[Any]:
        kind = type(value)
        if tag := _TAGS.get(kind):
            if tag in _MAPPINGS:
                return [tag, self._nodes(list(value)), self._nodes(list(value.values()))]
            return [tag, self._nodes(sorted(value, key=repr) if tag.endswith("set") else value)]
        if kind is np.ndarray:
            return self._array(value)
        if isinstance(value, np.generic):
            return ["scalar", self._array(np.asarray(value))[1:]]
        if kind is deque:
            return ["deque", self._nodes(list(value)), value.maxlen]
        if kind is bytearray:
            return ["bytearray", bytes(value)]
        if kind is np.random.Generator:
            return ["generator", self.node(value.bit_generator.state)]
        name = name_of(kind)
        if isinstance(value, Enum):
            return ["enum", name, self.node(value.value)]
        if isinstance(value, tuple):
            return ["record", name, self.node(value._asdict())]  # type: ignore[attr-defined]
        return ["object", name, self.node(value.__getstate__())]

    def _nodes(self, values: Collection[Any]) -> Raw | list[Any]:
        if _SCALARS.issuperset(map(type, values)):
            try:
                return Raw(msgpack.encode(values))
            except OverflowError, UnicodeEncodeError:
                pass
        return [self.node(value) for value in values]

    def _array(self, array: NDArray[Any]) -> list[Any]:
        if array.dtype.kind in "OVT":
            raise TypeError(f"cannot store an array of dtype {array.dtype}")
        # BLAS works in place only on its own order, and rounds differently on the other.
        order = "F" if array.flags.fnc else "C"
        rows = array.T if order == "F" else array
        content: str | bytes
        if array.nbytes >= _MIN_TENSOR_BYTES and array.dtype.str in _TENSOR_TYPES:
            content = str(len(self.tensors))
            self.tensors[content] = np.ascontiguousarray(rows)
        else:
            content = rows.tobytes()
        return ["array", array.dtype.str, array.shape, order, content]


def _scalar_node(value: Any) -> Any:
    """MessagePack holds every scalar but a huge integer and a string that is not valid Unicode."""
    if type(value) is int and not -(2**63) <= value < 2**64:
        return ["int", hex(value)]
    if type(value) is str and not value.isascii():
        return ["str", value.encode("utf-8", "surrogatepass")]
    return value


class _Reader:
    def __init__(self, tensors: Tensors, build: Build) -> None:
        self._tensors, self._build = tensors, build
        self._read: list[Any] = []

    def value(self, node: Any) -> Any:
        if type(node) is not list:
            return node
        if node[0] == "same":
            return self._read[node[1]]
        value = self._tagged(node)
        if node[0] not in _IMMUTABLE_TAGS:
            self._read.append(value)
        return value

    def _tagged(self, node: list[Any]) -> Any:
        match node:
            case [tag, items] if tag in _COLLECTIONS:
                return _COLLECTIONS[tag](self._values(items))
            case [tag, keys, values] if tag in _MAPPINGS:
                return _MAPPINGS[tag](dict(zip(self._values(keys), self._values(values), strict=True)))
            case ["array", *description]:
                return self._array(*description)
            case ["object" | "record" | "enum", name, state]:
                return self._build(name, self.value(state))
            case ["scalar", description]:
                return self._array(*description)[()]
            case ["int", digits]:
                return int(digits, 16)
            case ["str", encoded]:
                return encoded.decode("utf-8", "surrogatepass")
            case ["deque", items, maxlen]:
                return deque(self._values(items), maxlen)
            case ["bytearray", content]:
                return bytearray(content)
            case ["generator", state]:
                return _generator(self.value(state))
        raise ValueError(f"unknown tag {node[0]!r}")

    def _values(self, nodes: list[Any]) -> list[Any]:
        return [self.value(node) for node in nodes] if list in map(type, nodes) else nodes

    def _array(self, dtype: str, shape: list[int], order: Any, content: str | bytes) -> NDArray[Any]:
        flat = (
            self._tensors[content] if isinstance(content, str) else np.frombuffer(bytearray(content), dtype)
        )
        return flat.reshape(-1).reshape(shape, order=order)


def _generator(state: dict[str, Any]) -> np.random.Generator:
    bits = _BIT_GENERATORS[state["bit_generator"]]()
    bits.state = state  # type: ignore[assignment]
    return np.random.Generator(bits)
