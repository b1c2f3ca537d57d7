"""How the library uses numba.

A model's state is a NamedTuple of arrays, which Python saves and reshapes, and which kernels change in place.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial, wraps
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.experimental import structref
from numba.extending import overload
from threadpoolctl import ThreadpoolController

Function = TypeVar("Function", bound=Callable[..., Any])
State = TypeVar("State")
Result = TypeVar("Result")

CACHE_LINE = 64
_blas_turn = threading.RLock()
# NaN marks missing values, so the flags that assume it away stay off.
_OPTIONS = {
    "fastmath": {"arcp", "contract", "nsz", "reassoc"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    # A callee that is not inlined rounds differently when freshly compiled and when loaded from the cache.
    "forceinline": True,
}


def kernel(function: Function) -> Function:
    """Compile a function that allocates nothing, and so need not count references to its arrays."""
    return _compile(function, _nrt=False)


def internal(function: Function) -> Function:
    """A kernel that Python cannot call, which compiles much faster if it takes a large state."""
    return _compile(function, _nrt=False, no_cpython_wrapper=True)


def entry(function: Function) -> Function:
    """Compile a function for `bind`. Its first argument has the bound state as `.state`.

    It counts references and kernels do not, so no kernel that it calls may return an array.
    """
    return _compile(function, _nrt=True)


def bind(function: Callable[..., Result], state: Any, *examples: Any) -> Callable[..., Result]:
    """Fix an entry's state, so that a call costs as little as if it had none.

    Nothing checks the other arguments: they must have the types, dimensions and order of the examples.
    """
    handle = _box(state)
    signature = tuple(numba.typeof(argument) for argument in (handle, *examples))
    return partial(function.compile(signature), handle)  # type: ignore[attr-defined]


def by_first_argument(choices: dict[type, Any]) -> Callable[..., Any]:
    """One name for several kernels, chosen at compile time by the class of a NamedTuple."""

    def choose(*arguments: Any) -> Any:
        return choices[type(arguments[0])](*arguments)

    sample = next(iter(choices.values())).py_func
    choose = wraps(sample)(choose)

    @overload(choose, jit_options=_OPTIONS | {"_nrt": False}, strict=False)  # type: ignore[untyped-decorator]
    def specialise(first: Any, *others: Any) -> Any:
        return choices[first.instance_class].py_func

    return choose


def aligned(state: State) -> State:
    """The state with each array on a cache line, which makes the recursion a quarter faster."""
    if isinstance(state, tuple):
        return type(state)(*map(aligned, state))
    if not isinstance(state, np.ndarray) or (state.flags.carray and state.ctypes.data % CACHE_LINE == 0):
        return state
    memory = np.empty(state.nbytes + CACHE_LINE, np.uint8)
    copy = np.ndarray(state.shape, state.dtype, memory, -memory.ctypes.data % CACHE_LINE)
    copy[...] = state
    return copy  # type: ignore[return-value]


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Threads only slow small matrices down. The limit is the whole process's, so callers take turns."""
    with _blas_turn, _blas().limit(limits=1):
        yield


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


def _compile(function: Function, **options: bool) -> Function:
    dispatcher = numba.njit(function, **_OPTIONS, **options)
    # With no writable folder at all, numba refuses to cache, and each process compiles for itself.
    with suppress(RuntimeError):
        dispatcher._cache = _LibraryCache(function)
    return dispatcher  # type: ignore[no-any-return]


class _LibraryCache(FunctionCache):  # type: ignore[misc]
    """numba watches only a kernel's own file, and would keep stale code when a callee changes."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _source_digest(Path(function.__code__.co_filename))


@cache
def _source_digest(path: Path) -> bytes:
    """A digest of a module and, in turn, of each module of the library that it imports."""
    source = path.read_text(encoding="utf-8")
    digest = sha256(source.encode())
    for line in source.splitlines():
        if line.startswith("from streambls."):
            module = Path(__file__).parent.joinpath(*line.split()[1].split(".")[1:]).with_suffix(".py")
            if module.is_file():
                digest.update(_source_digest(module))
    return digest.digest()


@structref.register
class _HandleType(numba.types.StructRef):  # type: ignore[misc]
    pass


class _Handle(structref.StructRefProxy):  # type: ignore[misc]
    pass


structref.define_proxy(_Handle, _HandleType, ["state"])


@entry
def _box(state: Any) -> Any:
    return _Handle(state)
