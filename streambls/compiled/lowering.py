"""Short cuts through numba's typing and lowering, for what kernels are mostly made of.

numba copies an array's whole description to the stack for each subscript, and works out the types of each
operator several times over. The results are the same either way.
"""

import operator
from typing import Any

from numba.core import cgutils, compiler_machinery, lowering, typed_passes, types

# The fields of numba's description of an array.
_SIZE, _ITEM_SIZE, _DATA, _SHAPE, _STRIDES = range(2, 7)
_MOST_INLINED = 400  # statements


class _Lower(lowering.Lower):  # type: ignore[misc]
    def pre_lower(self) -> None:
        super().pre_lower()
        # Optimising takes far longer for one huge function than for its parts, and the calls cost little.
        if sum(len(block.body) for block in self.blocks.values()) > _MOST_INLINED:
            self.function.attributes.add("noinline")

    def lower_getitem(self, result: Any, expression: Any, array: Any, index: Any, signature: Any) -> Any:
        if (address := self._address(array, index)) is None:
            return super().lower_getitem(result, expression, array, index, signature)
        if not isinstance(part := signature.return_type, types.Array):
            item = self.context.unpack_value(self.builder, part, address)
            return self.context.cast(self.builder, item, part, result)
        builder, whole = self.builder, self.loadvar(array.name)
        row, n_items = self.context.get_constant_null(part), self.context.get_constant(types.intp, 1)
        for axis in range(part.ndim):
            for field in _STRIDES, _SHAPE:
                size = builder.extract_value(whole, [field, signature.args[0].ndim - part.ndim + axis])
                row = builder.insert_value(row, size, [field, axis])
            n_items = builder.mul(n_items, size)
        for field, value in enumerate((n_items, builder.extract_value(whole, _ITEM_SIZE), address), _SIZE):
            row = builder.insert_value(row, value, field)
        return self.context.cast(builder, row, part, result)

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> Any:
        kind = signature.args[0].dtype
        if (address := self._address(array, index, only_item=True)) is None:
            return super().lower_setitem(array, index, value, signature)
        return self.context.pack_value(self.builder, kind, self._value(value, kind), address)

    def lower_binop(self, result: Any, expression: Any, function: Any) -> Any:
        signature = self.fndesc.calltypes[expression]
        are_numbers = all(isinstance(kind, types.Number) for kind in signature.args)
        if not are_numbers or function in (
            operator.pow,
            operator.ipow,
        ):  # A constant exponent has its own code.
            return super().lower_binop(result, expression, function)
        operands = [*map(self._value, (expression.lhs, expression.rhs), signature.args)]
        value = self.context.get_function(function, signature)(self.builder, operands)
        return self.context.cast(self.builder, value, signature.return_type, result)

    def lower_call(self, result: Any, expression: Any) -> Any:
        is_len = getattr(self.typeof(expression.func.name), "typing_key", None) is len
        if is_len and isinstance(self.typeof(expression.args[0].name), types.Array):
            size = self.builder.extract_value(self.loadvar(expression.args[0].name), [_SHAPE, 0])
            return self.context.cast(self.builder, size, types.intp, result)
        return super().lower_call(result, expression)

    def alloca_lltype(self, name: str, kind: Any, datamodel: Any = None) -> Any:
        return cgutils.alloca_once(self.builder, kind, name=name)

    def delvar(self, name: str) -> None:
        """Kernels count no references, so there is nothing to release."""

    def _value(self, variable: Any, kind: Any) -> Any:
        return self.context.cast(self.builder, self.loadvar(variable.name), self.typeof(variable.name), kind)

    def _address(self, array: Any, index: Any, only_item: bool = False) -> Any:
        """Where an item or a row of a contiguous array starts, or None for any other subscript."""
        kind, kinds, builder = self.typeof(array.name), self.typeof(index.name), self.builder
        parts = kinds if isinstance(kinds, types.containers.BaseTuple) else (kinds,)
        if not isinstance(kind, types.Array) or kind.layout != "C" or (only_item and len(parts) < kind.ndim):
            return None
        if not all(isinstance(part, types.Integer) for part in parts):
            return None
        value, given = self.loadvar(array.name), self.loadvar(index.name)
        place = zero = self.context.get_constant(types.intp, 0)
        for axis in range(kind.ndim):
            size = builder.extract_value(value, [_SHAPE, axis])
            place = builder.mul(place, size) if axis else place
            if axis < len(parts):
                at = builder.extract_value(given, axis) if parts is kinds else given
                at = self.context.cast(builder, at, parts[axis], types.intp)
                if parts[axis].signed:
                    at = builder.select(builder.icmp_signed("<", at, zero), builder.add(at, size), at)
                if self.context.enable_boundscheck:
                    cgutils.do_boundscheck(self.context, builder, at, size, axis)
                place = builder.add(place, at) if axis else at
        return builder.gep(builder.extract_value(value, _DATA), [place])


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class Lowering(typed_passes.NativeLowering):  # type: ignore[misc]
    _name, lowering_class = "streambls_lowering", _Lower


class Remembering:
    """A typing context that resolves each call of a built-in function once."""

    def __init__(self, context: Any, signatures: dict[Any, Any]) -> None:
        self._context, self._signatures = context, signatures

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, given: Any, named: Any) -> Any:
        if named or not isinstance(function, types.Function):
            return self._context.resolve_function_type(function, given, named)
        if (key := (function, *given)) not in self._signatures:
            self._signatures[key] = self._context.resolve_function_type(function, given, named)
        return self._signatures[key]
