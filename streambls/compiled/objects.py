"""Python's own objects, as a kernel sees them: by their `id`, through functions of CPython's stable ABI.

A kernel holds the GIL. On Python's built-in types none of these runs Python code, so no object can change.
"""

from numba import types


def _function(name: str, result: types.Type, n_addresses: int) -> types.ExternalFunction:
    return types.ExternalFunction(name, result(*[types.intp] * n_addresses))


type_of = _function("Py_TYPE", types.intp, 1)
# Takes a dict, and where to keep its position, the next key and the next value.
next_item = _function("PyDict_Next", types.intc, 4)
tuple_item = _function("PyTuple_GetItem", types.intp, 2)
compare = types.ExternalFunction("PyObject_RichCompareBool", types.intc(types.intp, types.intp, types.intc))
EQUAL = 2
float_value = _function("PyFloat_AsDouble", types.float64, 1)
# Takes an int, and where to note that it is too large.
int_value = _function("PyLong_AsLongLongAndOverflow", types.int64, 2)
