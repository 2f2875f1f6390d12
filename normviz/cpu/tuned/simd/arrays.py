"""Arrays as the loops see them: `x[k]` is one element as a float64, and `x[i]` is a step's vector.

There are three kinds of array, all contiguous:
- a tensor may have any storage type;
- a table has the compute type, and may be absent;
- scratch has room to spare at its end, so it is read and written in whole vectors.
Nothing outside a tensor or a table is touched. Past a leftover's end, lanes hold anything.
"""

import operator
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, type_callable

from normviz.allocator import CACHE_LINE
from normviz.cpu.tuned.simd.loads_and_stores import Access, ArrayType, constant_at, summands
from normviz.cpu.tuned.simd.numba_internals import (
    AbstractTemplate,
    cgutils,
    infer_global,
    signature,
)
from normviz.cpu.tuned.simd.storage_types import I8, I32, I64, decode, encode
from normviz.cpu.tuned.simd.vectors import (
    LANES,
    SPAN,
    Span,
    Vector,
    as_vector,
    call,
    either,
    primitive,
    shuffle,
)

LONG_RUN = 8 * LANES  # elements that are worth a short first step, to align the others
SHUFFLED_STEP = 2  # the stride of most pools: two loads and a shuffle replace 16 loads
FIRST_CACHE, SECOND_CACHE = 3, 2  # as llvm.prefetch numbers them


def _element(array_type: ArrayType, index: Any) -> Any:
    return Vector(array_type.lane) if index == SPAN else array_type.scalar


def _index(index: Any) -> Any:
    return SPAN if index == SPAN else types.int64


@infer_global(operator.getitem)
class _Read(AbstractTemplate):
    def generic(self, kinds: Any, _: Any) -> Any:
        array_type, index = kinds
        if isinstance(array_type, ArrayType):
            return signature(_element(array_type, index), array_type, _index(index))
        return None


@infer_global(operator.setitem)
class _Write(AbstractTemplate):
    def generic(self, kinds: Any, _: Any) -> Any:
        array_type, index, value = kinds
        if isinstance(array_type, ArrayType):
            value = value if isinstance(value, Vector) else array_type.scalar
            return signature(types.none, array_type, _index(index), value)
        return None


def _read(context: Any, b: Any, array_type: ArrayType, array: Any, index: Any) -> Any:
    parts = [Access(context, b, array_type, part) for part in summands(b, array_type, array)]
    if index.type != I64:
        return reduce(b.fadd, [part.load(*cgutils.unpack_tuple(b, index, 2)) for part in parts])
    values = [decode(b, b.load(part.pointer(index)), array_type.storage) for part in parts]
    return context.cast(b, reduce(b.fadd, values), array_type.lane, array_type.scalar)


@lower_builtin(operator.getitem, ArrayType, Span)
@lower_builtin(operator.getitem, ArrayType, types.Integer)
def _lower_read(context: Any, b: Any, kinds: Any, values: Any) -> Any:
    return _read(context, b, kinds.args[0], *values)


@lower_builtin(operator.setitem, ArrayType, Span, types.Any)
def _write_vector(context: Any, b: Any, kinds: Any, values: Any) -> None:
    array_type, _, kind = kinds.args
    lane = kind.lane if isinstance(kind, Vector) else array_type.lane
    value = as_vector(context, b, values[2], kind, lane)
    first, left = cgutils.unpack_tuple(b, values[1], 2)
    Access(context, b, array_type, values[0]).store(first, left, value)


@lower_builtin(operator.setitem, ArrayType, types.Integer, types.Any)
def _write_element(context: Any, b: Any, kinds: Any, values: Any) -> None:
    array_type, _, kind = kinds.args
    value = encode(b, context.cast(b, values[2], kind, array_type.lane), array_type.storage)
    b.store(value, Access(context, b, array_type, values[0]).pointer(values[1]))


@type_callable(operator.add)
def _type_offset(_: Any) -> Any:
    return lambda array_type, k: (
        array_type if isinstance(array_type, ArrayType) and array_type.role != "tensor" else None
    )


@lower_builtin(operator.add, ArrayType, types.Integer)
def _offset(context: Any, b: Any, kinds: Any, values: Any) -> Any:
    """`table + k` starts k elements later, as a pointer does in C."""
    k = context.cast(b, values[1], kinds.args[1], types.int64)
    return b.insert_value(values[0], Access(context, b, kinds.args[0], values[0]).pointer(k, I8), 0)


def _present(b: Any, array: Any) -> Any:
    return b.icmp_signed("!=", constant_at(b, b.extract_value(array, 1), 0), I64(0))


@primitive
def present(table: Any) -> Any:
    return types.boolean, lambda context, b, array: _present(b, array)


@primitive
def get(table: Any, index: Any, default: Any) -> Any:
    """table[index], or the default if the table is absent."""

    def emit(context: Any, b: Any, array: Any, place: Any, number: Any) -> Any:
        if index == SPAN:
            number = as_vector(context, b, number, default, table.lane)
        return either(
            b, _present(b, array), lambda: _read(context, b, table, array, place), lambda: number
        )

    return _element(table, index), emit


@primitive
def filled(array_type: Any, number: Any) -> Any:
    """A vector of the type that these elements are read as, with the number in every lane."""
    return Vector(array_type.lane), lambda context, b, _, n: as_vector(
        context, b, n, number, array_type.lane
    )


@primitive
def lane_numbers(array_type: Any) -> Any:
    """0, 1, 2, ... in the type of these elements."""
    kind = Vector(array_type.lane)
    return kind, lambda context, b, _: context.get_value_type(kind)(list(range(LANES)))


@primitive
def rounded(array_type: Any, number: Any) -> Any:
    """A number or a vector as it would be read back from these elements."""

    def emit(context: Any, b: Any, _: Any, value: Any) -> Any:
        value = decode(b, encode(b, value, array_type.storage), array_type.storage)
        if isinstance(number, Vector):
            return value
        return context.cast(b, value, array_type.lane, types.float64)

    return Vector(array_type.lane) if isinstance(number, Vector) else types.float64, emit


@primitive
def spaced(array_type: Any, i: Any, step: Any) -> Any:
    """Every step-th element, from where i starts. Lanes outside the array hold anything."""

    def emit(context: Any, b: Any, array: Any, span: Any, gap: Any) -> Any:
        access = Access(context, b, array_type, array)
        first, is_tensor = b.extract_value(span, 0), array_type.role == "tensor"

        def every_other() -> Any:
            low, high = access.whole(first), access.whole(b.add(first, I64(LANES)))
            return shuffle(b, low, high, range(0, 2 * LANES, 2))

        def one_by_one() -> Any:
            value, k = access.vector(None), first
            last = b.sub(access.number("size"), I64(1))
            for lane in range(LANES):
                within = call(b, "llvm.umin.i64", I64, k, last) if is_tensor else k
                value = b.insert_element(value, b.load(access.pointer(within)), I32(lane))
                k = b.add(k, gap)
            return value

        def has_step(size: int) -> Any:
            matches = b.icmp_signed("==", gap, I64(size))
            return b.and_(matches, access.holds(first, I64(size * LANES))) if is_tensor else matches

        def wider() -> Any:
            return either(b, has_step(SHUFFLED_STEP), every_other, one_by_one)

        value = either(b, has_step(1), lambda: access.whole(first), wider)
        return decode(b, value, array_type.storage)

    return Vector(array_type.lane), emit


@primitive
def lead(y: Any, first: Any, count: Any) -> Any:
    """How short a first step must be for the others to write whole cache lines, where it pays."""

    def emit(context: Any, b: Any, array: Any, k: Any, length: Any) -> Any:
        access = Access(context, b, y, array)
        if not access.can_stream:
            return I64(0)
        pays = b.and_(access.streamed(), b.icmp_signed(">=", length, I64(LONG_RUN)))
        with b.if_then(pays):  # the line that a leftover shares must be read, so ask for it now
            _hint(b, access.pointer(b.add(k, length), I8), SECOND_CACHE)
        return b.select(pays, b.udiv(access.to_line(k), I64(access.itemsize)), I64(0))

    return types.int64, emit


def _hint(b: Any, line: Any, cache: int) -> None:
    call(b, "llvm.prefetch.p0", ir.VoidType(), line, I32(0), I32(cache), I32(1))


def _prefetch_into(cache: int, array_type: Any) -> Any:
    def emit(context: Any, b: Any, array: Any, span: Any) -> Any:
        for part in summands(b, array_type, array):
            access = Access(context, b, array_type, part)
            for lane in range(0, LANES, CACHE_LINE // access.itemsize):
                _hint(b, access.pointer(b.add(b.extract_value(span, 0), I64(lane)), I8), cache)
        return context.get_dummy_value()

    return types.none, emit


@primitive
def prefetch(array_type: Any, i: Any) -> Any:
    """Ask for a step's elements early. It is a hint, and harmless outside the array."""
    return _prefetch_into(SECOND_CACHE, array_type)


@primitive
def prefetch_near(array_type: Any, i: Any) -> Any:
    """The same, into the first cache. Pools measured faster with it, and norms did not."""
    return _prefetch_into(FIRST_CACHE, array_type)


@primitive
def transpose(scratch: Any) -> Any:
    """Swap the rows and the columns of the 16×16 square that starts here."""

    def emit(context: Any, b: Any, array: Any) -> Any:
        access = Access(context, b, scratch, array)
        starts = [I64(row * LANES) for row in range(LANES)]
        rows = [access.whole(start) for start in starts]
        # Each round swaps the two off-diagonal quarters of every square of side 2·half.
        for half in (8, 4, 2, 1):
            upper = [k + LANES - half if k & half else k for k in range(LANES)]
            lower = [k + half for k in upper]
            for top in (row for row in range(LANES) if not row & half):
                u, v = rows[top], rows[top + half]
                rows[top], rows[top + half] = shuffle(b, u, v, upper), shuffle(b, u, v, lower)
        for start, row in zip(starts, rows, strict=True):
            b.store(row, access.pointer(start, access.vector), align=access.itemsize)
        return context.get_dummy_value()

    return types.none, emit
