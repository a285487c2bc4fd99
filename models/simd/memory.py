"""Lanes to and from C-contiguous arrays. No index is checked.

`table[rows]`, with lanes of integers for `rows`, gathers sixteen numbers; or sixteen records, whose fields are lanes.
`matrix[row] = lanes` fills a row that is sixteen wide.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_getattr_generic
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, lower_builtin, models, register_model, type_callable

from sidecart.models.compiled import inlined, intrinsic
from sidecart.models.simd.lanes import (
    INT,
    INTS,
    LANES,
    LONG,
    TRUTHS,
    LanesType,
    call,
    convert,
    repeat,
    spread,
    total,
)

_CACHE_LINE = 64
_WORD = 4  # Offsets count words in 32 bits, so a table may be 8 GB.
_POINTER = ir.PointerType()


def _suffix(kind: LanesType) -> str:
    return f"v{LANES}{kind.vector.element.intrinsic_name}"


def _locate(context: Any, builder: Any, kinds: Any, values: Any) -> tuple[Any, Any]:
    """From an array and its indices: that address, and which lanes from there are still within the last axis."""
    array, at = context.make_array(kinds[0])(context, builder, values[0]), LONG(0)
    for axis in range(kinds[0].ndim):
        index, length = context.cast(builder, values[1 + axis], kinds[1 + axis], types.intp), array.shape
        at = builder.add(builder.mul(at, length := builder.extract_value(length, axis)), index)
    left = repeat(builder, builder.trunc(builder.sub(length, index), INT))
    return builder.gep(array.data, [at]), builder.icmp_signed("<", ir.Constant(left.type, list(range(LANES))), left)


def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address, inside = _locate(context, builder, signature.args, values)
    kind, address = signature.return_type, builder.bitcast(address, _POINTER)
    return call(
        builder, f"llvm.masked.load.{_suffix(kind)}.p0", kind.vector, address, INT(4), inside, kind.vector(None)
    )


def _store(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    address, inside = _locate(context, builder, kinds, values)
    kind, address = LanesType(kinds[0].dtype), builder.bitcast(address, _POINTER)
    lanes = convert(context, builder, values[-1], kinds[-1], kind)
    call(builder, f"llvm.masked.store.{_suffix(kind)}.p0", ir.VoidType(), lanes, address, INT(4), inside)
    return context.get_dummy_value()


def _store_given(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return _store(context, builder, signature.args, values)


# matrix[row, column : column + LANES], and array[first : first + LANES]. Past the end, loads are 0 and stores are lost.
load = intrinsic(lambda _, matrix, row, column: (LanesType(matrix.dtype)(matrix, row, column), _load))
store = intrinsic(lambda _, matrix, row, column, lanes: (types.none(matrix, row, column, lanes), _store_given))
take = intrinsic(lambda _, array, first: (LanesType(array.dtype)(array, first), _load))
put = intrinsic(lambda _, array, first, lanes: (types.none(array, first, lanes), _store_given))

type_callable(operator.setitem)(lambda _: lambda matrix, row, lanes: types.none if type(lanes) is LanesType else None)


@lower_builtin(operator.setitem, types.Array, types.Integer, LanesType)
def _set_row(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    matrix, row, lanes = signature.args
    return _store(context, builder, (matrix, row, types.intp, lanes), (*values[:2], LONG(0), values[2]))


class _RecordsType(types.Type):
    """Where a table starts, and how many words further on each of sixteen records does."""

    def __init__(self, record: Any) -> None:
        self.record = record
        super().__init__(f"Records({record})")


_RECORDS = ir.LiteralStructType([_POINTER, INTS.vector])
register_model(_RecordsType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _RECORDS))


def _gather(builder: Any, kind: LanesType, start: Any, words: Any) -> Any:
    # llvmlite can't yet build a vector of addresses, so the instruction is given its type afterwards.
    addresses = builder.gep(start, [words], source_etype=INT)
    addresses.type = ir.VectorType(_POINTER, LANES)
    everything = ir.Constant(TRUTHS.vector, [1] * LANES)
    name = f"llvm.masked.gather.{_suffix(kind)}.v{LANES}p0"
    return call(builder, name, kind.vector, addresses, INT(_WORD), everything, kind.vector(None))


@type_callable(operator.getitem)
def _type_gather(_: Any) -> Any:
    def typer(table: Any, rows: Any) -> Any:
        if isinstance(rows, LanesType):
            return (_RecordsType if isinstance(table.dtype, types.Record) else LanesType)(table.dtype)
        return None

    return typer


@lower_builtin(operator.getitem, types.Array, LanesType)
def _get_rows(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    (table, rows), result = signature.args, signature.return_type
    start = builder.bitcast(context.make_array(table)(context, builder, values[0]).data, _POINTER)
    size = context.get_abi_sizeof(context.get_data_type(table.dtype)) // _WORD
    words = builder.mul(convert(context, builder, values[1], rows, INTS), repeat(builder, INT(size)))
    if isinstance(result, LanesType):
        return _gather(builder, result, start, words)
    return builder.insert_value(builder.insert_value(_RECORDS(ir.Undefined), start, 0), words, 1)


@infer_getattr
class _Fields(AttributeTemplate):
    key = _RecordsType

    def generic_resolve(self, records: _RecordsType, field: str) -> LanesType:  # type: ignore[override]
        return LanesType(records.record.typeof(field))


@lower_getattr_generic(_RecordsType)
def _get_field(context: Any, builder: Any, records: _RecordsType, value: Any, field: str) -> Any:
    start = builder.gep(builder.extract_value(value, 0), [INT(records.record.offset(field) // _WORD)], source_etype=INT)
    return _gather(builder, LanesType(records.record.typeof(field)), start, builder.extract_value(value, 1))


def locator(width: int) -> Any:
    """Makes locate(keys, first, key): the index of `key` among `width` keys from `first`, or 0.

    That is one comparison, with no branch to mispredict. `first` and `key` may be lanes.
    """

    def typer(_: Any, keys: Any, first: Any, key: Any) -> Any:
        kind, bucket = INTS if LanesType in (type(first), type(key)) else types.int32, ir.VectorType(INT, width)

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            data = context.make_array(keys)(context, builder, values[0]).data

            def matches(first: Any, key: Any) -> Any:
                held = builder.load(builder.bitcast(builder.gep(data, [first]), bucket.as_pointer()), align=4)
                equal = builder.icmp_signed("==", held, repeat(builder, key, width))
                return builder.zext(builder.bitcast(equal, ir.IntType(width)), INT)

            firsts, wanted = (convert(context, builder, values[n], signature.args[n], kind) for n in (1, 2))
            if kind == INTS:
                found = INTS.vector(None)
                for lane in map(INT, range(LANES)):
                    pair = builder.extract_element(firsts, lane), builder.extract_element(wanted, lane)
                    found = builder.insert_element(found, matches(*pair), lane)
            else:
                found = matches(firsts, wanted)
            zero, name = found.type(None), f"llvm.cttz.{_suffix(INTS) if kind == INTS else 'i32'}"
            index = builder.add(firsts, call(builder, name, found.type, found, cgutils.false_bit))
            return builder.select(builder.icmp_signed("!=", found, zero), index, zero)

        return kind(keys, first, key), lower

    return intrinsic(typer)


@intrinsic
def prefetch(_: Any, array: Any, rows: Any, first_byte: Any, length: Any) -> Any:
    """Starts fetching part of array[rows] from memory, for one row or lanes of them, so that the waits overlap."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        table = context.make_array(array)(context, builder, values[0])
        data, stride = builder.bitcast(table.data, cgutils.voidptr_t), builder.extract_value(table.strides, 0)
        if isinstance(rows, LanesType):
            each = [builder.extract_element(values[1], INT(lane)) for lane in range(LANES)]
        else:
            each = [values[1]]
        starts = [
            builder.gep(data, [builder.add(builder.mul(builder.sext(row, LONG), stride), values[2])]) for row in each
        ]

        def hint(offset: Any) -> None:
            for start in starts:
                call(builder, "llvm.prefetch.p0", ir.VoidType(), builder.gep(start, [offset]), INT(0), INT(3), INT(1))

        last = builder.sub(values[3], LONG(1))
        with cgutils.for_range_slice(builder, LONG(0), last, LONG(_CACHE_LINE)) as (offset, _):
            hint(offset)
        hint(last)
        return context.get_dummy_value()

    return types.none(array, rows, types.intp, types.intp), lower


@intrinsic
def array_at(_: Any, address: Any, length: Any, dtype: Any) -> Any:
    """As `numba.carray`, which needs reference counting. The caller keeps the memory alive."""
    kind = types.Array(dtype.dtype, 1, "C")

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        array, element = context.make_array(kind)(context, builder), context.get_data_type(kind.dtype)
        size, data = LONG(context.get_abi_sizeof(element)), builder.inttoptr(values[0], element.as_pointer())
        context.populate_array(array, data=data, shape=[values[1]], strides=[size], itemsize=size, meminfo=None)
        return array._getvalue()

    return kind(types.int64, types.int64, dtype), lower


@inlined
def dot(left: np.ndarray, i: int, right: np.ndarray, j: int) -> float:
    products = spread(0)
    for column in range(0, left.shape[1], LANES):
        products += load(left, i, column) * load(right, j, column)
    return total(products)


@inlined
def mix(left: np.ndarray, i: int, right: np.ndarray, j: int, keep: float, take: float) -> None:
    """left[i] = keep * left[i] + take * right[j]"""
    for column in range(0, left.shape[1], LANES):
        store(left, i, column, keep * load(left, i, column) + take * load(right, j, column))
