"""Sixteen floats as one number, which LLVM keeps in as many registers as the CPU needs.

numba vectorises a loop, but cannot be told to hold a tile of sums in registers, as a fast convolution has to.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INDEX = ir.IntType(32)
_FLAGS = ("contract",)
#: Callers do not pass an intrinsic its first argument, which a type checker cannot know.
_intrinsic: Callable[[Any], Callable[..., Any]] = intrinsic


class _VectorType(types.Type):
    pass


_VECTOR = _VectorType("sixteen float32")


@register_model(_VectorType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


def _at(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), _FLOATS.as_pointer())


@_intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The numbers of a flat float32 ``array`` from ``index`` on."""
    return _VECTOR(array, types.intp), lambda context, builder, _, args: builder.load(
        _at(context, builder, array, *args), align=4
    )


@_intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], _at(context, builder, array, *args[:2]), align=4)

    return types.void(array, types.intp, _VECTOR), generate


def _shuffled(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INDEX, LANES), lanes))


@_intrinsic
def spread(_: Any, value: Any) -> Any:
    """``value`` in every lane."""
    return _VECTOR(types.float32), lambda _, builder, __, args: _shuffled(
        builder, builder.insert_element(ir.Constant(_FLOATS, None), args[0], _INDEX(0)), [0] * LANES
    )


@_intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _FLOATS])
        add = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{LANES}f32")
        return builder.call(add, [ir.FloatType()(-0.0), *args], fastmath=("reassoc",))

    return types.float32(_VECTOR), generate


@_intrinsic
def if_above(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """Lane by lane, ``then if left > right else otherwise``."""
    return _VECTOR(*[_VECTOR] * 4), lambda _, builder, __, args: builder.select(
        builder.fcmp_ordered(">", *args[:2]), *args[2:]
    )


def _define(function: Any, instruction: str) -> None:
    @_intrinsic
    def compute(_: Any, left: Any, right: Any) -> Any:
        return _VECTOR(_VECTOR, _VECTOR), lambda _, builder, __, args: getattr(builder, instruction)(
            *args, flags=_FLAGS
        )

    @overload(function)
    def _(left, right):  # type: ignore[no-untyped-def]
        return (lambda left, right: compute(left, right)) if left == right == _VECTOR else None


_define(operator.add, "fadd")
_define(operator.mul, "fmul")
