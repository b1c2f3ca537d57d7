"""The bytes around a tree: a safetensors file whose header carries the format's version and a checksum."""

import re
from hashlib import sha256
from typing import Any

import msgspec
import numpy as np
import safetensors.numpy

from streambls.storage.migrations import Saved, migrate
from streambls.storage.objects import build, build_all
from streambls.storage.registry import StorageError
from streambls.storage.tree import Tensors, flatten, rebuild

FORMAT_VERSION = 3

# The metadata comes first, after the header's length of eight bytes.
_SEAL = re.compile(
    rb'.{8}\{"__metadata__":\{"streambls":"v(?P<version>\d{1,9}) (?P<checksum>[^"]*)"', re.DOTALL
)


def dumps(value: object) -> bytes:
    """Serialise scalars, arrays, collections and `@stored` objects. Anything else is a `TypeError`."""
    tree, tensors = flatten(value)
    tensors["tree"] = np.frombuffer(tree, np.uint8)
    # The widest items come first, so that every tensor is aligned.
    tensors = dict(sorted(tensors.items(), key=lambda named: -named[1].itemsize))
    before, after = _around_checksum(_find_seal(_header(tensors)))
    contents = [tensor.data for tensor in tensors.values()]
    return b"".join([before, _checksum(before, after, *contents), after, *contents])


def loads(data: bytes) -> Any:
    """Rebuild what `dumps` wrote, or raise `StorageError`."""
    seal = _find_seal(data)
    if (version := int(seal["version"])) > FORMAT_VERSION:
        raise StorageError(
            f"it has format version {version}, and this release reads up to version {FORMAT_VERSION}: "
            "upgrade streambls"
        )
    if _checksum(*_around_checksum(seal)) != seal["checksum"]:
        raise StorageError("it does not match its checksum, so it has been truncated or altered")
    try:
        tensors = safetensors.numpy.load(bytes(data))
        tree = tensors.pop("tree").data
        if version == FORMAT_VERSION:
            return rebuild(tree, tensors, build)
        root = rebuild(tree, tensors, Saved)
        migrate(root, version)
        return build_all(root)
    except StorageError, MemoryError:
        raise
    except Exception as error:
        raise StorageError(f"its content is malformed ({type(error).__name__}: {error})") from error


def _header(tensors: Tensors) -> bytes:
    """safetensors' own writer would hold two more copies of the tensors, which can be gigabytes."""
    entries: dict[str, object] = {"__metadata__": {"streambls": f"v{FORMAT_VERSION} {'0' * 64}"}}
    end = 0
    for name, tensor in tensors.items():
        start, end = end, end + tensor.nbytes
        dtype = "BOOL" if tensor.dtype.kind == "b" else f"{tensor.dtype.kind.upper()}{8 * tensor.itemsize}"
        entries[name] = {"dtype": dtype, "shape": tensor.shape, "data_offsets": (start, end)}
    text = msgspec.json.encode(entries)
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text


def _find_seal(data: bytes) -> re.Match[bytes]:
    seal = _SEAL.match(data)
    if seal is None:
        raise StorageError("it is not in the streambls format, or its start has been truncated or altered")
    return seal


def _around_checksum(seal: re.Match[bytes]) -> tuple[memoryview, memoryview]:
    data = memoryview(seal.string)
    return data[: seal.start("checksum")], data[seal.end("checksum") :]


def _checksum(*parts: memoryview) -> bytes:
    digest = sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest().encode()
