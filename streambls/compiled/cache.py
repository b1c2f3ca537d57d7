"""numba's cache of compiled kernels, made to notice every change that matters."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from numba import config
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys

_LIBRARY = Path(__file__).parent.parent


class LibraryCache(FunctionCache):  # type: ignore[misc]
    """numba watches only a kernel's own file, and would keep stale code when a callee changes."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        digest = _source_digest(Path(function.__code__.co_filename))
        # numba would run code that was cached without bounds checks when asked for them, and the reverse.
        name = self._impl.filename_base + ("-checked" if config.BOUNDSCHECK else "")
        self._cache_file = _LenientIndex(self._cache_path, name, digest)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba would first import all that it can compile, which takes a quarter of a warm start."""
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


class _LenientIndex(IndexDataCacheFile):  # type: ignore[misc]
    def _load_index(self) -> Any:
        """An index that another release left may name classes that are gone."""
        with suppress(AttributeError, ImportError):
            return super()._load_index()
        return {}


@cache
def _source_digest(path: Path) -> bytes:
    """A digest of a module and, in turn, of each that it imports from the library or its own package."""
    packages = {top.name: top for top in (*path.parents, _LIBRARY) if (top / "__init__.py").exists()}
    source = path.read_text(encoding="utf-8")
    digest = sha256(source.encode())
    for line in source.splitlines():
        top, *inner = line.split()[1].split(".") if line.startswith("from streambls") else [""]
        if inner and top in packages:
            module = packages[top].joinpath(*inner)
            digest.update(
                _source_digest(module / "__init__.py" if module.is_dir() else module.with_suffix(".py"))
            )
    return digest.digest()
