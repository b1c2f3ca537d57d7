"""The bytes around a tree: a safetensors file whose header carries the format's version and a checksum."""

import re
from hashlib import sha256
from typing import Any

import numpy as np
import safetensors.numpy

from streambls.storage.registry import StorageError
from streambls.storage.tree import flatten, rebuild

FORMAT_VERSION = 1

# safetensors writes the metadata first, after the header's length of eight bytes.
_SEAL = re.compile(
    rb'.{8}\{"__metadata__":\{"streambls":"v(?P<version>\d{1,9}) (?P<checksum>[^"]*)"', re.DOTALL
)


def dumps(value: object) -> bytes:
    """Serialise scalars, arrays, collections and `@stored` objects. Anything else is a `TypeError`."""
    tree, tensors = flatten(value)
    tensors["tree"] = np.frombuffer(tree, np.uint8)
    unsealed = safetensors.numpy.save(tensors, {"streambls": f"v{FORMAT_VERSION} {'0' * 64}"})
    before, after = _around_checksum(_find_seal(unsealed))
    return b"".join([before, _checksum(before, after), after])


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
        return rebuild(tensors.pop("tree").data, tensors)
    except (StorageError, MemoryError):
        raise
    except Exception as error:
        raise StorageError(f"its content is malformed ({type(error).__name__}: {error})") from error


def _find_seal(data: bytes) -> re.Match[bytes]:
    seal = _SEAL.match(data)
    if seal is None:
        raise StorageError("it is not in the streambls format, or its start has been truncated or altered")
    return seal


def _around_checksum(seal: re.Match[bytes]) -> tuple[memoryview, memoryview]:
    data = memoryview(seal.string)
    return data[: seal.start("checksum")], data[seal.end("checksum") :]


def _checksum(before: memoryview, after: memoryview) -> bytes:
    digest = sha256(before)
    digest.update(after)
    return digest.hexdigest().encode()
