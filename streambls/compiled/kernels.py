"""The decorators that compile a function."""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any

import numba
from numba import extending

from streambls.compiled.cache import LibraryCache
from streambls.compiled.linking import Entry, LinkOnly, is_within_kernel

# NaN marks missing values, so the flags that assume it away stay off.
_OPTIONS = {
    "fastmath": {"arcp", "contract", "nsz", "reassoc"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,
    "pipeline_class": Entry,
}
_AS_CALLEE = {"no_cpython_wrapper": True, "pipeline_class": LinkOnly}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that allocates nothing, and so need not count references to its arrays."""
    dispatcher = numba.njit(function, **_OPTIONS)
    callee: Any = internal(function)
    dispatcher.get_call_template, dispatcher.get_overload = callee.get_call_template, callee.get_overload
    # With no writable folder at all, numba refuses to cache, and each process compiles for itself.
    with suppress(RuntimeError):
        dispatcher._cache = LibraryCache(function)
    return dispatcher  # type: ignore[no-any-return]


def internal[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel that only other kernels can call."""
    callee = numba.njit(function, **_OPTIONS | _AS_CALLEE)
    specialise = callee.get_call_template

    def get_call_template(given: Any, named: Any) -> Any:
        if not is_within_kernel():
            raise numba.TypingError("only a kernel can link a kernel's callees, so only a kernel can call it")
        # numba would compile the function again for each constant that it is called with.
        return specialise(tuple(map(numba.types.unliteral, given)), named)

    callee.get_call_template = get_call_template
    return callee  # type: ignore[no-any-return]


def by_first_argument(choices: dict[type, Any]) -> Callable[..., Any]:
    """One name for several kernels, chosen at compile time by the class of a NamedTuple."""

    def choose(*arguments: Any) -> Any:
        return choices[type(arguments[0])](*arguments)

    sample = next(iter(choices.values())).py_func
    choose = wraps(sample)(choose)

    @extending.overload(choose, jit_options=_OPTIONS | _AS_CALLEE, strict=False)  # type: ignore[untyped-decorator]
    def specialise(first: Any, *others: Any) -> Any:
        return choices[first.instance_class].py_func

    return choose
