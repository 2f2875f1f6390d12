"""The instructions that read and write an array: whole vectors, and the leftover of a loop."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from normviz.allocator import CACHE_LINE
from normviz.cpu.tuned.simd.numba_internals import cgutils
from normviz.cpu.tuned.simd.storage_types import I8, I32, I64, IN_MEMORY, decode, encode
from normviz.cpu.tuned.simd.vectors import LANES, call, either, first_lanes, is_whole

POINTER = I8.as_pointer()
# The launcher describes each array by these numbers. `streams` is 1 if its stores may be
# non-temporal: they then bypass the cache, which saves reading each line before it is written.
DESCRIPTION = ("address", "size", "streams")


class ArrayType(types.Type):
    def __init__(self, role: str, storage: str, adds_next: bool = False) -> None:
        """With `adds_next`, a read also adds the element of the array that is described next."""
        self.role, self.storage, self.adds_next = role, storage, adds_next
        super().__init__(f"ArrayType({role}, {storage}, {adds_next})")

    @property
    def lane(self) -> Any:
        """What a vector of its elements holds. Types narrower than float32 are widened to it."""
        return getattr(types, self.storage if self.storage[-2:] in ("32", "64") else "float32")

    @property
    def scalar(self) -> Any:
        return types.int64 if isinstance(self.lane, types.Integer) else types.float64


@register_model(ArrayType)
class _ArrayModel(models.StructModel):
    def __init__(self, manager: Any, array_type: ArrayType) -> None:
        members = [("data", types.voidptr), ("description", types.CPointer(types.int64))]
        super().__init__(manager, array_type, members)


def constant_at(b: Any, numbers: Any, k: int) -> Any:
    """A number that no loop changes, so LLVM may keep it in a register across stores."""
    number = b.load(b.gep(numbers, [I64(k)]))
    number.set_metadata("invariant.load", b.module.add_metadata([]))
    return number


def summands(b: Any, array_type: ArrayType, array: Any) -> list[Any]:
    """The arrays that a read of this one adds up: itself, and perhaps a residual."""
    if not array_type.adds_next:
        return [array]
    description = b.gep(b.extract_value(array, 1), [I64(len(DESCRIPTION))])
    data = b.inttoptr(constant_at(b, description, 0), POINTER)
    return [array, cgutils.make_anonymous_struct(b, [data, description])]


class Access:
    """Emits the reads and writes of one array."""

    def __init__(self, context: Any, b: Any, array_type: ArrayType, array: Any) -> None:
        self.b, self.type = b, array_type
        self.data, self.description = cgutils.unpack_tuple(b, array, 2)
        self.element = IN_MEMORY[array_type.storage]
        self.itemsize = context.get_abi_sizeof(self.element)
        self.vector = ir.VectorType(self.element, LANES)
        self.can_stream = array_type.role == "tensor" and self.itemsize * LANES >= CACHE_LINE

    def number(self, name: str) -> Any:
        return constant_at(self.b, self.description, DESCRIPTION.index(name))

    def pointer(self, k: Any, to: Any = None) -> Any:
        """To element k, or to something of the type `to` that starts there."""
        pointer = self.b.gep(self.b.bitcast(self.data, self.element.as_pointer()), [k])
        return pointer if to is None else self.b.bitcast(pointer, to.as_pointer())

    def holds(self, first: Any, count: Any) -> Any:
        """Are these elements all inside the array? Unsigned, a negative first is huge."""
        b = self.b
        room = call(b, "llvm.usub.sat.i64", I64, self.number("size"), b.sub(count, I64(1)))
        return b.icmp_unsigned("<", first, room)

    def streamed(self) -> Any:
        return self.b.icmp_signed("!=", self.number("streams"), I64(0))

    def to_line(self, k: Any) -> Any:
        """Bytes from element k to the start of a cache line."""
        b = self.b
        return b.and_(b.neg(b.ptrtoint(self.pointer(k), I64)), I64(CACHE_LINE - 1))

    def whole(self, first: Any) -> Any:
        return self.b.load(self.pointer(first, self.vector), align=self.itemsize)

    def _masked(self, verb: str, first: Any, left: Any) -> tuple[str, tuple[Any, ...]]:
        """LLVM's function that loads or stores only a leftover's lanes, and where it works."""
        name = f"llvm.masked.{verb}.v{LANES}{self.element.intrinsic_name}.p0"
        mask = first_lanes(self.b, left)
        return name, (self.pointer(first, self.vector), I32(self.itemsize), mask)

    def load(self, first: Any, left: Any) -> Any:
        b = self.b
        if self.type.role == "scratch":
            return self.whole(first)

        def leftover() -> Any:
            name, where = self._masked("load", first, left)
            return call(b, name, self.vector, *where, self.vector(None))

        # A tensor's leftover is read whole unless the array ends there: many CPUs lack masks.
        usual = is_whole(b, left)
        if self.type.role == "tensor":
            usual = b.or_(usual, self.holds(first, I64(LANES)))
        return decode(b, either(b, usual, lambda: self.whole(first), leftover), self.type.storage)

    def store(self, first: Any, left: Any, value: Any) -> None:
        b, value = self.b, encode(self.b, value, self.type.storage)

        def cached() -> None:
            b.store(value, self.pointer(first, self.vector), align=self.itemsize)

        def non_temporal() -> None:
            store = b.store(value, self.pointer(first, self.vector), align=CACHE_LINE)
            store.set_metadata("nontemporal", b.module.add_metadata([I32(1)]))

        def streamed_if_aligned() -> None:
            aligned = b.icmp_signed("==", self.to_line(first), I64(0))
            either(b, b.and_(self.streamed(), aligned), non_temporal, cached)

        def leftover() -> None:
            name, where = self._masked("store", first, left)
            call(b, name, ir.VoidType(), value, *where)

        if self.type.role == "scratch":
            cached()
        else:
            whole = streamed_if_aligned if self.can_stream else cached
            either(b, is_whole(b, left), whole, leftover)
