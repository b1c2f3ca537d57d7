"""How the library uses numba. All that depends on its insides is here.

A model's state is a NamedTuple of arrays, which Python saves and reshapes, and which kernels change in place.
"""

from streambls.compiled.garbage import collect_after_compiling
from streambls.compiled.handles import bind
from streambls.compiled.kernels import by_first_argument, internal, kernel
from streambls.compiled.memory import aligned, empty_aligned
from streambls.compiled.notice import announce_long_waits
from streambls.compiled.threads import one_blas_thread

__all__ = [
    "aligned",
    "bind",
    "by_first_argument",
    "empty_aligned",
    "internal",
    "kernel",
    "one_blas_thread",
]

announce_long_waits()
collect_after_compiling()
