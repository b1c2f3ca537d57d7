"""Calling a kernel on a large state without unpacking that state for each call."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import extending
from numba._dispatcher import compute_fingerprint
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate

from streambls.compiled.kernels import kernel
from streambls.compiled.memory import address_of

_MAX_STATE_WORDS = 2048
_entry_points: dict[tuple[Any, bytes], Any] = {}


def bind[Result](function: Callable[..., Result], state: Any, *examples: Any) -> Callable[..., Result]:
    """Fix a kernel's first argument to a handle with this `.state`. A call then costs as if it had no state.

    The other arguments must have the types and order of the examples, which only NUMBA_BOUNDSCHECK checks.
    A kernel that loops over rows should read `.state` in each turn.
    """
    key = (function, compute_fingerprint((state, *examples)))
    if key not in _entry_points:
        signature = (_Handle(numba.typeof(state)), *map(numba.typeof, examples))
        _entry_points[key] = function.compile(signature)  # type: ignore[attr-defined]
    memory = np.empty(_MAX_STATE_WORDS, np.int64)
    _store(state, memory)
    bound = partial(_entry_points[key], address_of(memory))
    # The handle is a bare address, so the function has to keep alive what is behind it.
    vars(bound)["referents"] = (state, memory)
    return _checking(bound, examples) if numba.config.BOUNDSCHECK else bound


def _checking[Result](bound: Callable[..., Result], examples: tuple[Any, ...]) -> Callable[..., Result]:
    def checked(*arguments: Any) -> Result:
        for given, example in zip(arguments, examples, strict=True):
            if isinstance(example, np.ndarray):
                assert (given.dtype, given.ndim, given.flags.c_contiguous) == (
                    example.dtype,
                    example.ndim,
                    True,
                )
        return bound(*arguments)

    return checked


class _Handle(numba.types.Type):  # type: ignore[misc]
    """The address of a state in numba's own layout. Passing the state itself would unpack each array."""

    def __init__(self, state: Any) -> None:
        self.state = state
        super().__init__(f"Handle({state})")

    @property
    def key(self) -> Any:
        return self.state


class _Reference(_Handle):
    """A NamedTuple within a state, by its address. As a value it would be hundreds of words in each call."""

    def __init__(self, state: Any) -> None:
        self.state, self.instance_class = state, state.instance_class
        numba.types.Type.__init__(self, f"Reference({state})")


extending.register_model(_Handle)(extending.models.OpaqueModel)
extending.register_model(_Reference)(extending.models.OpaqueModel)


@extending.unbox(_Handle)  # type: ignore[untyped-decorator]
def _unbox_handle(_: Any, address: Any, unboxer: Any) -> Any:
    return extending.NativeValue(unboxer.pyapi.long_as_voidptr(address))


def _as_read(part: Any) -> Any:
    return _Reference(part) if isinstance(part, numba.types.BaseNamedTuple) else part


# Not inlined overloads, after which numba would drop a kernel's writes to the state's arrays as dead code.
@extending.infer_getattr
class _HandleAttributes(AttributeTemplate):  # type: ignore[misc]
    key = _Handle

    def generic_resolve(self, handle: _Handle, name: str) -> Any:
        if isinstance(handle, _Reference):
            return _as_read(handle.state[handle.state.fields.index(name)])
        return numba.types.Tuple([*map(_as_read, handle.state)])


@extending.lower_getattr_generic(_Handle)  # type: ignore[untyped-decorator]
def _get_attribute(context: Any, builder: Any, handle: _Handle, address: Any, name: str) -> Any:
    def read(place: int) -> Any:
        found = cgutils.gep_inbounds(builder, start, 0, place)
        if isinstance(_as_read(handle.state[place]), _Reference):
            return builder.bitcast(found, address.type)
        return _load_constant(builder, found)

    layout = context.get_value_type(handle.state).as_pointer()
    start = builder.bitcast(address, layout)
    if isinstance(handle, _Reference):
        return read(handle.state.fields.index(name))
    # An empty instruction hides the address, so that nothing moves out of a loop that reads the state
    # in each turn. A call with one row would otherwise prepare for every branch that a row can take.
    start = builder.asm(ir.FunctionType(layout, [layout]), "", "=r,0", [start], side_effect=True)
    kinds = numba.types.Tuple([*map(_as_read, handle.state)])
    return context.make_tuple(builder, kinds, [*map(read, range(len(kinds)))])


def _load_constant(builder: Any, address: Any) -> Any:
    """Marked as unchanging, so that it is read where it is used and not before."""
    value = builder.load(address)
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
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
