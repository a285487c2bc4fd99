"""`Lanes`: sixteen float32s, integers or truth values as one value.

They take arithmetic, comparisons, bit operators, `min` and `max`, with each other or with scalars. The functions
here take plain scalars too, so a formula that is written with `where` in place of `if` serves for one item or sixteen.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from sidecart.models.compiled import inlined, intrinsic

LANES = 16
Lanes = Any
INT, LONG = ir.IntType(32), ir.IntType(64)
_ELEMENTS = {types.boolean: ir.IntType(1), types.int32: INT, types.int64: LONG, types.float32: ir.FloatType()}
_MANTISSA = np.float32(1 << 23)


class LanesType(types.Type):
    def __init__(self, element: Any) -> None:
        self.element, self.vector = element, ir.VectorType(_ELEMENTS[element], LANES)
        super().__init__(f"Lanes({element})")


register_model(LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))
TRUTHS, INTS, FLOATS = LanesType(types.boolean), LanesType(types.int32), LanesType(types.float32)


def call(builder: Any, name: str, result: Any, *arguments: Any, **options: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments, **options)


def repeat(builder: Any, value: Any, count: int = LANES) -> Any:
    first = builder.insert_element(ir.Constant(ir.VectorType(value.type, count), None), value, INT(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(INT, count), None))


def convert(context: Any, builder: Any, value: Any, given: Any, wanted: Any) -> Any:
    if not isinstance(wanted, LanesType):
        return context.cast(builder, value, given, wanted)
    if not isinstance(given, LanesType):
        return repeat(builder, context.cast(builder, value, given, wanted.element))
    if given == TRUTHS:
        instruction = builder.uitofp if wanted == FLOATS else builder.zext
    elif FLOATS in (given, wanted):
        instruction = builder.sitofp if wanted == FLOATS else builder.fptosi
    else:
        instruction = builder.trunc if wanted == INTS else builder.sext
    return value if given == wanted else instruction(value, wanted.vector)


def _any_lanes(*kinds: Any) -> bool:
    return any(isinstance(kind, LanesType) for kind in kinds)


def _element(kind: Any) -> Any:
    """A scalar counts as 32 bits wide."""
    if isinstance(kind, LanesType):
        return kind.element
    if isinstance(kind, types.Float):
        return types.float32
    return types.boolean if isinstance(kind, types.Boolean) else types.int32


def _common(*kinds: Any) -> LanesType:
    return LanesType(max(map(_element, kinds), key=list(_ELEMENTS).index))


def _define(functions: list[Any], emit: Callable[..., Any], least: Any = types.int32, gives: Any = None) -> None:
    """`emit` gets the builder, whether the operands are floats, and the two of them as lanes of one type."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = _common(least, *signature.args)
        operands = (convert(context, builder, *each, kind) for each in zip(values, signature.args, strict=True))
        return emit(builder, kind == FLOATS, *operands)

    for function in functions:
        type_callable(function)(lambda _: lambda a, b: (gives or _common(least, a, b)) if _any_lanes(a, b) else None)
        for other in (types.Number, types.Boolean):
            lower_builtin(function, LanesType, other)(lower)
            lower_builtin(function, other, LanesType)(lower)
        lower_builtin(function, LanesType, LanesType)(lower)


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, floats, a, b: getattr(builder, "f" * floats + name)(a, b, flags=["contract"] * floats)


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, floats, a, b: (builder.fcmp_ordered if floats else builder.icmp_signed)(sign, a, b)


def _choice(sign: str) -> Callable[..., Any]:
    return lambda builder, floats, a, b: builder.select(_comparison(sign)(builder, floats, a, b), a, b)


_define([operator.add, operator.iadd], _arithmetic("add"))
_define([operator.sub, operator.isub], _arithmetic("sub"))
_define([operator.mul, operator.imul], _arithmetic("mul"))
_define([operator.truediv], _arithmetic("div"), types.float32)
_define([operator.rshift], _arithmetic("ashr"))
_define([operator.and_, operator.iand], _arithmetic("and_"), types.boolean)
_define([operator.or_, operator.ior], _arithmetic("or_"), types.boolean)
_define([operator.xor], _arithmetic("xor"), types.boolean)
_define([min], _choice("<"))
_define([max], _choice(">"))
for _name, _sign in {"lt": "<", "le": "<=", "eq": "==", "ne": "!=", "gt": ">", "ge": ">="}.items():
    _define([getattr(operator, _name)], _comparison(_sign), gives=TRUTHS)
type_callable(operator.invert)(lambda _: lambda a: a if a == TRUTHS else None)
lower_builtin(operator.invert, LanesType)(lambda _, builder, __, values: builder.not_(*values))


def _unary(takes: Any, gives: Any, emit: Callable[..., Any]) -> Any:
    """A function of a scalar or of lanes. `emit` gets the builder, the converted value, and the result's LLVM type."""

    def typer(_: Any, value: Any) -> Any:
        taken, given = (LanesType(each) if _any_lanes(value) else each for each in (takes, gives))

        def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
            return emit(builder, convert(context, builder, values[0], value, taken), context.get_value_type(given))

        return given(value), lower

    return intrinsic(typer)


def _llvm(name: str, element: str) -> Callable[..., Any]:
    def emit(builder: Any, value: Any, _: Any) -> Any:
        lanes = f"v{LANES}" * isinstance(value.type, ir.VectorType)
        return call(builder, f"llvm.{name}.{lanes}{element}", value.type, value)

    return emit


single = _unary(types.float32, types.float32, lambda builder, value, _: value)
whole = _unary(types.int32, types.int32, lambda builder, value, _: value)  # Rounds towards zero.
sqrt = _unary(types.float32, types.float32, _llvm("sqrt", "f32"))
popcount = _unary(types.int64, types.int64, _llvm("ctpop", "i64"))
# The bits of positive floats order them as they order themselves.
bits = _unary(types.float32, types.int32, lambda builder, value, result: builder.bitcast(value, result))
_from_bits = _unary(types.int32, types.float32, lambda builder, value, result: builder.bitcast(value, result))


@intrinsic
def spread(_: Any, value: Any) -> Any:
    """One number as sixteen floats."""
    return FLOATS(value), lambda context, builder, _, values: convert(context, builder, values[0], value, FLOATS)


@intrinsic
def where(typing: Any, condition: Any, a: Any, b: Any) -> Any:
    """Both are worked out, whichever is chosen."""
    truth: Any
    if _any_lanes(condition, a, b):
        truth, result = TRUTHS, _common(a, b)
    else:
        truth, result = types.boolean, typing.unify_pairs(types.unliteral(a), types.unliteral(b))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = zip(values, signature.args, (truth, result, result), strict=True)
        return builder.select(*(convert(context, builder, *each) for each in operands))

    return result(condition, a, b), lower


@intrinsic
def flags(_: Any, truths: Any) -> Any:
    """Bit n is set if lane n is true. A scalar is one lane."""

    def lower(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(LANES if truths == TRUTHS else 1)), LONG)

    return types.int64(truths), lower


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    def lower(_: Any, builder: Any, __: Any, values: Any) -> Any:
        zero = ir.FloatType()(-0.0)
        return call(builder, f"llvm.vector.reduce.fadd.v{LANES}f32", zero.type, zero, *values, fastmath=["reassoc"])

    return types.float32(FLOATS), lower


@intrinsic
def highest(_: Any, lanes: Any) -> Any:
    def lower(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return call(builder, f"llvm.vector.reduce.fmax.v{LANES}f32", ir.FloatType(), *values, fastmath=["nnan"])

    return types.float32(FLOATS), lower


@intrinsic
def ranks(_: Any) -> Any:
    """0, 1, 2..."""
    return INTS(), lambda *_: ir.Constant(INTS.vector, list(range(LANES)))


@inlined
def lowest_bit(word: int) -> int:
    return popcount(~word & (word - 1))


@inlined
def rough_log2(value: Lanes) -> Lanes:
    """Exact at powers of two and straight in between, which is all that a feature needs."""
    return single(bits(value)) / _MANTISSA - single(127)


@inlined
def rough_exp2(power: Lanes) -> Lanes:
    """The inverse of `rough_log2`."""
    return _from_bits((max(single(power), single(-100)) + single(127)) * _MANTISSA)


@inlined
def exp(power: Lanes) -> Lanes:
    """To within 3e-6, for powers up to 80. LLVM's own would call the C library for each lane."""
    power = max(power, -80)
    twos = whole(power * 1.442695041 + 127.5)
    x = power - (twos - 127) * 0.693147181
    return _from_bits(twos * (1 << 23)) * (1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120))))))
