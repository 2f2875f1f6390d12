"""Arrays as the loops see them: `x[k]` is one cell as a float64, and `x[i]` is a step's vector.

Cells are numbered as if the array were dense. There are three kinds of array:
- a tensor may have padded rows and any storage type;
- a table is dense, and may be absent;
- scratch has room to spare at its end, so it is read and written in whole vectors.
Nothing outside a tensor or a table is touched. Past a leftover's end, lanes hold anything.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing import signature
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model, type_callable

from normviz.cpu.machine.formats import I8, I32, I64, IN_MEMORY, decode, encode
from normviz.cpu.machine.vectors import (
    LANES,
    SPAN,
    Span,
    Vector,
    as_vector,
    call,
    either,
    first_lanes,
    is_whole,
    primitive,
    shuffle,
    splat,
)
from normviz.geometry.storage import CACHE_LINE

POINTER = I8.as_pointer()
# The launcher describes each array by these numbers. `dense` is its size, or 0 if it is padded.
DESCRIPTION = ("address", "size", "dense", "width", "pitch")
STREAMED = 2**22  # bytes. A tensor this large is written past the cache, which saves reading it


class Cells(types.Type):
    def __init__(self, kind: str, storage: str) -> None:
        self.kind, self.storage = kind, storage
        super().__init__(f"Cells({kind}, {storage})")

    @property
    def lane(self) -> Any:
        return getattr(types, self.storage if self.storage[-2:] in ("32", "64") else "float32")

    @property
    def scalar(self) -> Any:
        return types.int64 if isinstance(self.lane, types.Integer) else types.float64


@register_model(Cells)
class _CellsModel(models.StructModel):
    def __init__(self, manager: Any, cells: Cells) -> None:
        members = [("data", types.voidptr), ("description", types.CPointer(types.int64))]
        super().__init__(manager, cells, members)


def constant_at(b: Any, numbers: Any, k: int) -> Any:
    """A number that no loop changes, so LLVM may keep it in a register across stores."""
    number = b.load(b.gep(numbers, [I64(k)]))
    number.set_metadata("invariant.load", b.module.add_metadata([]))
    return number


class _Access:
    """Emits the reads and writes of one array."""

    def __init__(self, context: Any, b: Any, cells: Cells, value: Any) -> None:
        self.b, self.cells, self.cell = b, cells, IN_MEMORY[cells.storage]
        self.data, self.description = cgutils.unpack_tuple(b, value, 2)
        self.itemsize = context.get_abi_sizeof(self.cell)
        self.vector = ir.VectorType(self.cell, LANES)

    def number(self, name: str) -> Any:
        return constant_at(self.b, self.description, DESCRIPTION.index(name))

    def pointer(self, k: Any, to: Any) -> Any:
        b = self.b
        return b.bitcast(b.gep(b.bitcast(self.data, self.cell.as_pointer()), [k]), to.as_pointer())

    def cell_pointer(self, k: Any) -> Any:
        b = self.b
        if self.cells.kind == "tensor":
            dense = b.icmp_signed("!=", self.number("dense"), I64(0))
            place = either(b, dense, lambda: k, lambda: _padded(b, self.description, k))
            return self.pointer(place, self.cell)
        return self.pointer(k, self.cell)

    def holds(self, first: Any, count: Any) -> Any:
        """Do these cells lie side by side in the array? Unsigned, a negative first is huge."""
        room = call(
            self.b, "llvm.usub.sat.i64", I64, self.number("dense"), self.b.sub(count, I64(1))
        )
        return self.b.icmp_unsigned("<", first, room)

    def whole(self, first: Any) -> Any:
        return self.b.load(self.pointer(first, self.vector), align=self.itemsize)

    def masked(self, first: Any, left: Any) -> Any:
        name = f"llvm.masked.load.v{LANES}{self.cell.intrinsic_name}.p0"
        where = self.pointer(first, self.vector), I32(self.itemsize), first_lanes(self.b, left)
        return call(self.b, name, self.vector, *where, self.vector(None))

    def streamed(self) -> Any:
        if self.cells.kind != "tensor" or self.itemsize * LANES < CACHE_LINE:
            return ir.IntType(1)(0)
        return self.b.icmp_signed(">=", self.number("dense"), I64(STREAMED // self.itemsize))

    def to_line(self, k: Any) -> Any:
        """Bytes from cell k to the start of a cache line."""
        b = self.b
        return b.and_(b.neg(b.ptrtoint(self.pointer(k, I8), I64)), I64(CACHE_LINE - 1))

    def piecewise(self, first: Any, left: Any, step: Any, value: Any = None) -> Any:
        """The rare path, through a buffer: padded rows, and the ends of the array."""
        b, writes = self.b, value is not None
        with b.goto_entry_block():
            buffer = b.alloca(self.vector)
        b.store(value if writes else self.vector(None), buffer)
        count = b.select(is_whole(b, left), I64(LANES), left)
        numbers = first, count, step, I64(self.itemsize), I64(int(writes))
        b.call(_mover(b.module), [self.description, b.bitcast(buffer, POINTER), *numbers])
        return None if writes else b.load(buffer)

    def load(self, first: Any, left: Any) -> Any:
        b, kind = self.b, self.cells.kind
        if kind == "scratch":
            return self.whole(first)
        if kind == "table":
            usual, rare = is_whole(b, left), lambda: self.masked(first, left)
        else:
            usual, rare = self.holds(first, I64(LANES)), lambda: self.piecewise(first, left, I64(1))
        return decode(b, either(b, usual, lambda: self.whole(first), rare), self.cells.storage)

    def store(self, first: Any, left: Any, value: Any) -> None:
        b, value = self.b, encode(self.b, value, self.cells.storage)

        def cached() -> None:
            b.store(value, self.pointer(first, self.vector), align=self.itemsize)

        def past_the_cache() -> None:
            store = b.store(value, self.pointer(first, self.vector), align=CACHE_LINE)
            store.set_metadata("nontemporal", b.module.add_metadata([I32(1)]))

        def whole() -> None:
            aligned = b.icmp_signed("==", self.to_line(first), I64(0))
            either(b, b.and_(self.streamed(), aligned), past_the_cache, cached)

        def dense() -> None:
            either(b, is_whole(b, left), whole, lambda: self.by_powers_of_two(first, left, value))

        if self.cells.kind == "tensor":
            usual = b.icmp_signed("!=", self.number("dense"), I64(0))
            either(b, usual, dense, lambda: self.piecewise(first, left, I64(1), value))
        else:
            (dense if self.cells.kind == "table" else cached)()

    def by_powers_of_two(self, first: Any, left: Any, value: Any) -> None:
        """Store 8, 4, 2 and 1 cells as needed. Masked stores are slow or missing on most CPUs."""
        b = self.b
        while half := value.type.count // 2:
            low, high = (shuffle(b, value, value, range(k, k + half)) for k in (0, half))
            taken = b.and_(left, I64(half))
            needed = b.icmp_signed("!=", taken, I64(0))
            with b.if_then(needed):
                b.store(low, self.pointer(first, low.type), align=self.itemsize)
            first, value = b.add(first, taken), b.select(needed, high, low)


def _padded(b: Any, description: Any, k: Any) -> Any:
    width, pitch = (constant_at(b, description, DESCRIPTION.index(n)) for n in ("width", "pitch"))
    return b.add(b.mul(b.udiv(k, width), pitch), b.urem(k, width))


def _mover(module: Any) -> Any:
    """Copy `count` cells, `step` apart, to or from a buffer. Cells outside the array are left."""
    kind = ir.FunctionType(ir.VoidType(), [I64.as_pointer(), POINTER, *[I64] * 5])
    function = cgutils.get_or_insert_function(module, kind, "normviz_move_cells")
    if not function.is_declaration:
        return function
    function.linkage = "linkonce_odr"
    for attribute in ("noinline", "nounwind"):
        function.attributes.add(attribute)
    description, buffer, first, count, step, itemsize, writes = function.args
    entry, again, done = (function.append_basic_block() for _ in range(3))
    b = ir.IRBuilder(entry)
    address, size, _, width, _ = (constant_at(b, description, k) for k in range(5))
    b.branch(again)
    b.position_at_end(again)
    lane = b.phi(I64)
    k = b.add(first, b.mul(lane, step))
    inside = b.icmp_unsigned("<", k, size)
    in_row = call(b, "llvm.umin.i64", I64, b.sub(count, lane), b.sub(width, b.urem(k, width)))
    piece = b.select(b.and_(inside, b.icmp_signed("==", step, I64(1))), in_row, I64(1))
    with b.if_then(inside):
        there = b.inttoptr(b.add(address, b.mul(_padded(b, description, k), itemsize)), POINTER)
        here, out = b.gep(buffer, [b.mul(lane, itemsize)]), b.trunc(writes, ir.IntType(1))
        target, source = b.select(out, there, here), b.select(out, here, there)
        cgutils.raw_memcpy(b, target, source, piece, itemsize)
    following = b.add(lane, piece)
    lane.add_incoming(I64(0), entry)
    lane.add_incoming(following, b.block)
    b.cbranch(b.icmp_signed("<", following, count), again, done)
    ir.IRBuilder(done).ret_void()
    return function


def _element(cells: Cells, index: Any) -> Any:
    return Vector(cells.lane) if index == SPAN else cells.scalar


def _index(index: Any) -> Any:
    return SPAN if index == SPAN else types.int64


@infer_global(operator.getitem)
class _Read(AbstractTemplate):
    def generic(self, kinds: Any, _: Any) -> Any:
        cells, index = kinds
        if isinstance(cells, Cells):
            return signature(_element(cells, index), cells, _index(index))
        return None


@infer_global(operator.setitem)
class _Write(AbstractTemplate):
    def generic(self, kinds: Any, _: Any) -> Any:
        cells, index, value = kinds
        if isinstance(cells, Cells):
            value = value if isinstance(value, Vector) else cells.scalar
            return signature(types.none, cells, _index(index), value)
        return None


def _read(context: Any, b: Any, cells: Cells, array: Any, index: Any) -> Any:
    access = _Access(context, b, cells, array)
    if index.type != I64:
        return access.load(*cgutils.unpack_tuple(b, index, 2))
    value = decode(b, b.load(access.cell_pointer(index)), cells.storage)
    return context.cast(b, value, cells.lane, cells.scalar)


@lower_builtin(operator.getitem, Cells, Span)
@lower_builtin(operator.getitem, Cells, types.Integer)
def _lower_read(context: Any, b: Any, kinds: Any, values: Any) -> Any:
    return _read(context, b, kinds.args[0], *values)


@lower_builtin(operator.setitem, Cells, Span, types.Any)
def _write_vector(context: Any, b: Any, kinds: Any, values: Any) -> None:
    cells, _, kind = kinds.args
    lane = kind.lane if isinstance(kind, Vector) else cells.lane
    value = as_vector(context, b, values[2], kind, lane)
    first, left = cgutils.unpack_tuple(b, values[1], 2)
    _Access(context, b, cells, values[0]).store(first, left, value)


@lower_builtin(operator.setitem, Cells, types.Integer, types.Any)
def _write_cell(context: Any, b: Any, kinds: Any, values: Any) -> None:
    cells, _, kind = kinds.args
    value = encode(b, context.cast(b, values[2], kind, cells.lane), cells.storage)
    b.store(value, _Access(context, b, cells, values[0]).cell_pointer(values[1]))


@type_callable(operator.add)
def _type_offset(_: Any) -> Any:
    return lambda cells, k: cells if isinstance(cells, Cells) and cells.kind != "tensor" else None


@lower_builtin(operator.add, Cells, types.Integer)
def _offset(context: Any, b: Any, kinds: Any, values: Any) -> Any:
    """`table + k` starts k cells later, as a pointer does in C."""
    k = context.cast(b, values[1], kinds.args[1], types.int64)
    return b.insert_value(
        values[0], _Access(context, b, kinds.args[0], values[0]).pointer(k, I8), 0
    )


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
def filled(cells: Any, number: Any) -> Any:
    """A vector of the type that these cells are read as, with the number in every lane."""
    return Vector(cells.lane), lambda context, b, _, n: as_vector(context, b, n, number, cells.lane)


@primitive
def lane_numbers(cells: Any) -> Any:
    """0, 1, 2, ... in the type of these cells."""
    kind = Vector(cells.lane)
    return kind, lambda context, b, _: context.get_value_type(kind)(list(range(LANES)))


@primitive
def rounded(cells: Any, number: Any) -> Any:
    """A number or a vector as it would be read back from these cells."""

    def emit(context: Any, b: Any, _: Any, value: Any) -> Any:
        value = decode(b, encode(b, value, cells.storage), cells.storage)
        if isinstance(number, Vector):
            return value
        return context.cast(b, value, cells.lane, types.float64)

    return Vector(cells.lane) if isinstance(number, Vector) else types.float64, emit


@primitive
def as_half(number: Any) -> Any:
    """The nearest float16, by way of float32."""
    return types.float64, lambda context, b, value: b.fpext(
        decode(b, encode(b, value, "float16"), "float16"), value.type
    )


@primitive
def spaced(cells: Any, i: Any, step: Any) -> Any:
    """A vector of every step-th cell, from where i starts. It may reach outside the array."""

    def emit(context: Any, b: Any, array: Any, span: Any, gap: Any) -> Any:
        access = _Access(context, b, cells, array)
        first, left = cgutils.unpack_tuple(b, span, 2)

        def every_other() -> Any:
            low, high = access.whole(first), access.whole(b.add(first, I64(LANES)))
            return shuffle(b, low, high, range(0, 2 * LANES, 2))

        def one_by_one() -> Any:
            places = b.mul(splat(b, gap), ir.VectorType(I64, LANES)(list(range(LANES))))
            value = access.vector(None)
            for lane in range(LANES):
                k = b.add(first, b.extract_element(places, I32(lane)))
                value = b.insert_element(value, b.load(access.pointer(k, access.cell)), I32(lane))
            return value

        def wider() -> Any:
            return either(b, b.icmp_signed("==", gap, I64(2)), every_other, one_by_one)

        def inside() -> Any:
            return either(b, b.icmp_signed("==", gap, I64(1)), lambda: access.whole(first), wider)

        if cells.kind == "scratch":
            return inside()
        usual = access.holds(first, b.mul(gap, I64(LANES)))
        value = either(b, usual, inside, lambda: access.piecewise(first, left, gap))
        return decode(b, value, cells.storage)

    return Vector(cells.lane), emit


@primitive
def lead(y: Any, first: Any, count: Any) -> Any:
    """How short a first step must be for the others to write whole cache lines, where it pays."""

    def emit(context: Any, b: Any, array: Any, k: Any, cells: Any) -> Any:
        access = _Access(context, b, y, array)
        pays = b.and_(access.streamed(), b.icmp_signed(">=", cells, I64(8 * LANES)))
        return b.select(pays, b.udiv(access.to_line(k), I64(access.itemsize)), I64(0))

    return types.int64, emit


@primitive
def prefetch(cells: Any, i: Any) -> Any:
    """Ask for a step's cells early. It is a hint, and harmless outside the array."""

    def emit(context: Any, b: Any, array: Any, span: Any) -> Any:
        access = _Access(context, b, cells, array)
        for lane in range(0, LANES, 64 // access.itemsize):
            line = access.pointer(b.add(b.extract_value(span, 0), I64(lane)), I8)
            call(b, "llvm.prefetch.p0", ir.VoidType(), line, I32(0), I32(2), I32(1))
        return context.get_dummy_value()

    return types.none, emit
