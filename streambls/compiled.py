"""How the library uses numba.

A model's state is a NamedTuple of arrays, which Python saves and reshapes, and which kernels change in place.
"""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial, wraps
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba import extending
from numba._dispatcher import compute_fingerprint
from numba.core import cgutils
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numpy.typing import DTypeLike, NDArray
from threadpoolctl import ThreadpoolController

Function = TypeVar("Function", bound=Callable[..., Any])
State = TypeVar("State")
Result = TypeVar("Result")

CACHE_LINE = 64
_MAX_STATE_WORDS = 2048
_entry_points: dict[tuple[Any, bytes], Any] = {}
_blas_turn = threading.RLock()
# NaN marks missing values, so the flags that assume it away stay off.
_OPTIONS = {
    "fastmath": {"arcp", "contract", "nsz", "reassoc"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    # A callee that is not inlined rounds differently when freshly compiled and when loaded from the cache.
    "forceinline": True,
    "_nrt": False,
}


def kernel(function: Function) -> Function:
    """Compile a function that allocates nothing, and so need not count references to its arrays."""
    return _compile(function)


def internal(function: Function) -> Function:
    """A kernel that Python cannot call, which compiles much faster if it takes a large state."""
    return _compile(function, no_cpython_wrapper=True)


def bind(function: Callable[..., Result], state: Any, *examples: Any) -> Callable[..., Result]:
    """Fix a kernel's first argument to a handle with this `.state`. A call then costs as if it had no state.

    Nothing checks the other arguments: they must have the types, dimensions and order of the examples.
    """
    key = (function, compute_fingerprint((state, *examples)))
    if key not in _entry_points:
        signature = (_Handle(numba.typeof(state)), *map(numba.typeof, examples))
        _entry_points[key] = function.compile(signature)  # type: ignore[attr-defined]
    memory = np.empty(_MAX_STATE_WORDS, np.int64)
    _store(state, memory)
    bound = partial(_entry_points[key], memory.ctypes.data)
    # The handle is a bare address, so the function has to keep alive what is behind it.
    vars(bound)["referents"] = (state, memory)
    return bound


def by_first_argument(choices: dict[type, Any]) -> Callable[..., Any]:
    """One name for several kernels, chosen at compile time by the class of a NamedTuple."""

    def choose(*arguments: Any) -> Any:
        return choices[type(arguments[0])](*arguments)

    sample = next(iter(choices.values())).py_func
    choose = wraps(sample)(choose)

    @extending.overload(choose, jit_options=_OPTIONS, strict=False)  # type: ignore[untyped-decorator]
    def specialise(first: Any, *others: Any) -> Any:
        return choices[first.instance_class].py_func

    return choose


def aligned(state: State) -> State:
    """The state with each array on a cache line, which makes the recursion a quarter faster."""
    if isinstance(state, tuple):
        return type(state)(*map(aligned, state))
    if not isinstance(state, np.ndarray) or (state.flags.carray and _address(state) % CACHE_LINE == 0):
        return state
    copy = empty_aligned(state.shape, state.dtype)
    copy[...] = state
    return copy  # type: ignore[return-value]


def empty_aligned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    memory = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -_address(memory) % CACHE_LINE)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Threads only slow small matrices down. The limit is the whole process's, so callers take turns."""
    with _blas_turn, _blas().limit(limits=1):
        yield


def _address(array: NDArray[Any]) -> int:
    return array.ctypes.data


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
        digest = _source_digest(Path(function.__code__.co_filename))
        self._cache_file = _LenientIndex(self._cache_path, self._impl.filename_base, digest)


class _LenientIndex(IndexDataCacheFile):  # type: ignore[misc]
    def _load_index(self) -> Any:
        """An index that another release left may name classes that are gone."""
        with suppress(AttributeError, ImportError):
            return super()._load_index()
        return {}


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


class _Handle(numba.types.Type):  # type: ignore[misc]
    """The address of a state in numba's own layout. Passing the state itself would unpack each array."""

    def __init__(self, state: Any) -> None:
        self.state = state
        super().__init__(f"Handle({state})")

    @property
    def key(self) -> Any:
        return self.state


extending.register_model(_Handle)(extending.models.OpaqueModel)


@extending.unbox(_Handle)  # type: ignore[untyped-decorator]
def _unbox_handle(_: Any, address: Any, unboxer: Any) -> Any:
    return extending.NativeValue(unboxer.pyapi.long_as_voidptr(address))


@extending.overload_attribute(_Handle, "state", inline="always", strict=False)  # type: ignore[untyped-decorator]
def _state_attribute(handle: Any) -> Any:
    return lambda handle: _read_state(handle)


@extending.intrinsic  # type: ignore[untyped-decorator]
def _read_state(_: Any, handle: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        layout = context.get_value_type(handle.state).as_pointer()
        # An empty instruction hides the address, so that nothing moves out of a loop that reads the state
        # in each turn. A call with one row would otherwise prepare for every branch that a row can take.
        hide = ir.FunctionType(layout, [layout])
        address = builder.asm(hide, "", "=r,0", [builder.bitcast(arguments[0], layout)], side_effect=True)
        return _load_constant(builder, address)

    return handle.state(handle), generate


def _load_constant(builder: Any, address: Any) -> Any:
    """Word by word, each marked as unchanging, so that it is read where it is used and not before."""
    layout = address.type.pointee
    if not isinstance(layout, ir.Aggregate):
        word = builder.load(address)
        word.set_metadata("invariant.load", builder.module.add_metadata([]))
        return word
    value = layout(ir.Undefined)
    for place in range(len(layout)):
        part = _load_constant(builder, cgutils.gep_inbounds(builder, address, 0, place))
        value = builder.insert_value(value, part, place)
    return value


@extending.intrinsic  # type: ignore[untyped-decorator]
def _write_state(_: Any, state: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        layout = context.get_value_type(state)
        assert context.get_abi_sizeof(layout) <= 8 * _MAX_STATE_WORDS
        builder.store(arguments[0], builder.inttoptr(arguments[1], layout.as_pointer()))

    return numba.types.void(state, address), generate


@kernel
def _store(state: Any, memory: Any) -> None:
    _write_state(state, memory.ctypes.data)
