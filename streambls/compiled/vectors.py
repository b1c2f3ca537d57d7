"""Vectors of doubles or singles for kernels, which LLVM maps to whatever the CPU has.

The loops of a row are a few vectors long. On those, numba's own vectoriser spends more on its checks and
remainders than on the work, so they are written in vectors, over arrays that are padded to whole ones.

Vectors take + − * / < >, `min` and `max`, with each other or with a number.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import TypingError, config, extending, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features

type Vector = Any

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
# The recursion holds so many vectors of doubles that they must each fit one register.
DOUBLES, SINGLES = 8 if "+avx512f" in _FEATURES else 4, 16


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, item: Any, count: int) -> None:
        self.item, self.count = item, count
        super().__init__(f"Vector({item}, {count})")


@extending.register_model(_Vector)
class _Model(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, models: Any, vector: _Vector) -> None:
        super().__init__(models, vector, ir.VectorType(models[vector.item].get_value_type(), vector.count))


def _intrinsic(define: Callable[..., Any]) -> Callable[..., Vector]:
    return extending.intrinsic(define)  # type: ignore[no-any-return]


@_intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """The vector at this place of the flattened array. Only NUMBA_BOUNDSCHECK checks that it lies within."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, *arguments), align=1)

    return _vector_of(array)(array, types.intp), generate


@_intrinsic
def store(_: Any, array: Any, start: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        value = _spread(context, builder, arguments[2], vector, _vector_of(array))
        builder.store(value, _address(context, builder, array, *arguments[:2]), align=1)

    return types.void(array, types.intp, vector), generate


@_intrinsic
def filled(_: Any, array: Any, number: Any) -> Any:
    """A vector like those of the array, with the number in each lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _spread(context, builder, arguments[1], number, signature.return_type)

    return _vector_of(array)(array, number), generate


@_intrinsic
def where(_: Any, condition: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(arguments[0], *_operands(context, builder, (first, second), arguments[1:]))

    return _common(first, second)(condition, first, second), generate


@_intrinsic
def total(_: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        item = arguments[0].type.element
        name = f"llvm.vector.reduce.fadd.v{vector.count}f{vector.item.bitwidth}"
        function_type = ir.FunctionType(item, [item, arguments[0].type])
        add_up = cgutils.get_or_insert_function(builder.module, function_type, name)
        return builder.call(add_up, [item(-0.0), arguments[0]], fastmath=["reassoc"])

    return vector.item(vector), generate


def _vector_of(array: Any) -> _Vector:
    if array.layout != "C":
        raise TypingError("vectors need a contiguous array")
    return _Vector(array.dtype, {types.float64: DOUBLES, types.float32: SINGLES}[array.dtype])


def _address(context: Any, builder: Any, array: Any, value: Any, start: Any) -> Any:
    parts = context.make_array(array)(context, builder, value)
    if context.enable_boundscheck:
        for place in start, builder.add(start, start.type(_vector_of(array).count - 1)):
            cgutils.do_boundscheck(context, builder, place, parts.nitems)
    return builder.bitcast(
        builder.gep(parts.data, [start]), context.get_value_type(_vector_of(array)).as_pointer()
    )


def _common(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, _Vector)), None)


def _operands(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    return [_spread(context, builder, *pair, _common(*kinds)) for pair in zip(values, kinds, strict=True)]


def _spread(context: Any, builder: Any, value: Any, kind: Any, vector: _Vector) -> Any:
    if isinstance(kind, _Vector):
        return value
    empty, first_lane = context.get_value_type(vector)(None), ir.IntType(32)(0)
    single = builder.insert_element(empty, context.cast(builder, value, kind, vector.item), first_lane)
    return builder.shuffle_vector(single, empty, ir.VectorType(first_lane.type, vector.count)(None))


def _define(emit: Callable[..., Any], *functions: Any, compares: bool = False) -> None:
    def result(first: Any, second: Any) -> Any:
        vector = _common(first, second)
        return _Vector(types.boolean, vector.count) if vector and compares else vector

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit(builder, *_operands(context, builder, signature.args, arguments))

    for function in functions:
        extending.type_callable(function)(lambda _: result)
        for kinds in (_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector):
            extending.lower_builtin(function, *kinds)(generate)


_define(ir.IRBuilder.fadd, operator.add, operator.iadd)
_define(ir.IRBuilder.fsub, operator.sub, operator.isub)
_define(ir.IRBuilder.fmul, operator.mul, operator.imul)
_define(ir.IRBuilder.fdiv, operator.truediv)
_define(lambda builder, a, b: builder.fcmp_ordered("<", a, b), operator.lt, compares=True)
_define(lambda builder, a, b: builder.fcmp_ordered(">", a, b), operator.gt, compares=True)
_define(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", b, a), b, a), min)
_define(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", b, a), b, a), max)
