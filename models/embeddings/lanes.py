"""Sixteen float32 numbers as one value inside numba kernels, and row arithmetic built on that.

Embedding rows are too short for numba's own vectoriser, which spends them on alias checks and scalar remainders.
`Lanes` take + - * / with each other or with scalars. Matrices are C-contiguous float32, and rows are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 16
Lanes = Any
inlined: Any = njit(fastmath=True, error_model="numpy", forceinline=True)

_intrinsic: Callable[[Any], Any] = intrinsic  # Callers don't pass the first argument, which numba's types miss.
_INT, _FLOAT = ir.IntType(32), ir.FloatType()
_VECTOR = ir.VectorType(_FLOAT, WIDTH)
_MATRIX = types.Array(types.float32, 2, "C")


class _LanesType(types.Type):
    pass


_LANES = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _call(builder: Any, name: str, result: Any, *arguments: Any, **options: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments, **options)


def _spread(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.Constant(ir.VectorType(value.type, WIDTH), None), value, _INT(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(_INT, WIDTH), None))


def _typed(emit: Callable[..., Any], *kinds: Any) -> tuple[Any, Any]:
    """An intrinsic's signature and code, for an operation on lanes to which any argument may be given as a scalar."""

    def lower(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return emit(builder, *(value if value.type == _VECTOR else _spread(builder, value) for value in values))

    return _LANES(*(kind if kind == _LANES else types.float32 for kind in kinds)), lower


def _unary(emit: Callable[..., Any]) -> Any:
    return _intrinsic(lambda _, a: _typed(emit, a))


def _binary(emit: Callable[..., Any]) -> Any:
    return _intrinsic(lambda _, a, b: _typed(emit, a, b))


def _define(instruction: str, *operators: Any) -> None:
    lanewise = _binary(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))
    for each in operators:
        overload(each)(lambda a, b: (lambda a, b: lanewise(a, b)) if _LANES in (a, b) else None)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub)
_define("fmul", operator.mul)
_define("fdiv", operator.truediv)
spread = _unary(lambda _, a: a)
sqrt = _unary(lambda builder, a: _call(builder, "llvm.sqrt.v16f32", _VECTOR, a))
exp = _unary(lambda builder, a: _call(builder, "llvm.exp.v16f32", _VECTOR, a))
at_least = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
at_most = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))


@_intrinsic
def total(_: Any, lanes: Any) -> Any:
    def lower(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return _call(builder, "llvm.vector.reduce.fadd.v16f32", _FLOAT, _FLOAT(-0.0), *values, fastmath=["reassoc"])

    return types.float32(_LANES), lower


def _locate(context: Any, builder: Any, matrix: Any, row: Any, column: Any) -> tuple[Any, Any]:
    """The address of matrix[row, column], and which lanes from there are still in the row."""
    array = context.make_array(_MATRIX)(context, builder, matrix)
    columns = builder.extract_value(array.shape, 1)
    address = builder.gep(array.data, [builder.add(builder.mul(row, columns), column)])
    left = _spread(builder, builder.trunc(builder.sub(columns, column), _INT))
    inside = builder.icmp_signed("<", ir.Constant(left.type, list(range(WIDTH))), left)
    return builder.bitcast(address, _VECTOR.as_pointer()), inside


@_intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """matrix[row, column : column + WIDTH], with zeros past the row's end."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        address, inside = _locate(context, builder, *values)
        return _call(builder, "llvm.masked.load.v16f32.p0", _VECTOR, address, _INT(4), inside, _VECTOR(None))

    return _LANES(_MATRIX, types.intp, types.intp), lower


@_intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, lanes: Any) -> Any:
    def lower(context: Any, builder: Any, _: Any, values: Any) -> None:
        address, inside = _locate(context, builder, *values[:3])
        _call(builder, "llvm.masked.store.v16f32.p0", ir.VoidType(), values[3], address, _INT(4), inside)

    return types.void(_MATRIX, types.intp, types.intp, _LANES), lower


@_intrinsic
def prefetch(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Starts fetching the cache line for writing."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> None:
        address, _ = _locate(context, builder, *values)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT(1), _INT(3), _INT(1))

    return types.void(_MATRIX, types.intp, types.intp), lower


@inlined
def dot(left: np.ndarray, i: int, right: np.ndarray, j: int) -> float:
    products = spread(0)
    for column in range(0, left.shape[1], WIDTH):
        products += load(left, i, column) * load(right, j, column)
    return total(products)


@inlined
def mix(left: np.ndarray, i: int, right: np.ndarray, j: int, keep: float, take: float) -> None:
    """left[i] = keep * left[i] + take * right[j]"""
    for column in range(0, left.shape[1], WIDTH):
        store(left, i, column, keep * load(left, i, column) + take * load(right, j, column))
