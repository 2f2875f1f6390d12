"""A vector of 16 lanes for numba, and a loop that steps by whole vectors.

    for i in vectors(start, stop):
        total += only(i, x[i] - mean)

LLVM will not vectorise a float sum by itself unless it may reorder everything, and numba has
no float16. Naming the lanes fixes the order of every sum, and each operator below is one LLVM
instruction. A scalar beside a vector is rounded to the vector's type and fills its lanes.
"""

import operator
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from normviz.cpu.tuned.simd.numba_internals import RefType, cgutils, iternext_impl

LANES = 16
I32, I64 = ir.IntType(32), ir.IntType(64)


class Vector(types.Type):
    def __init__(self, lane: Any) -> None:
        self.lane = lane
        super().__init__(f"Vector({lane})")


class Span(types.Type):
    """The elements of one step: the first, and how many remain. Under LANES, it is the leftover."""


class Spans(types.SimpleIteratorType):
    """What `vectors` returns."""


SPAN = Span("Span")
SPANS, LED_SPANS = Spans("Spans", SPAN), Spans("LedSpans", SPAN)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.lane).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, LANES))


@register_model(Span)
class _SpanModel(models.StructModel):
    def __init__(self, manager: Any, span: Span) -> None:
        super().__init__(manager, span, [("first", types.int64), ("left", types.int64)])


@register_model(Spans)
class _SpansModel(models.StructModel):
    def __init__(self, manager: Any, spans: Spans) -> None:
        place = types.EphemeralPointer(types.int64)
        members = [("next", place), ("pause", place), ("stop", types.int64)]
        super().__init__(manager, spans, members)


def primitive(define: Callable[..., Any]) -> Any:
    """A function for loops to call. `define` maps types to (result type, emit)."""

    def typer(_: Any, *kinds: Any) -> Any:
        kinds = tuple(types.unliteral(kind) for kind in kinds)
        result, emit = define(*kinds)
        return result(*kinds), lambda context, b, _, values: emit(context, b, *values)

    by_count = {
        1: lambda context, u: typer(context, u),
        2: lambda context, u, v: typer(context, u, v),
        3: lambda context, u, v, w: typer(context, u, v, w),
    }
    typed = by_count[define.__code__.co_argcount]
    typed.__name__, typed.__doc__ = define.__name__, define.__doc__
    return intrinsic(typed)


def call(b: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return b.call(cgutils.get_or_insert_function(b.module, kind, name), values)


def either(b: Any, usual: Any, then: Callable[[], Any], unusual: Callable[[], Any]) -> Any:
    """then() if usual else unusual(), laid out for the first."""
    ends = []
    with b.if_else(usual, likely=True) as branches:
        for branch, emit in zip(branches, (then, unusual), strict=True):
            with branch:
                ends.append((emit(), b.block))
    if ends[0][0] is None:
        return None
    joined = b.phi(ends[0][0].type)
    for value, block in ends:
        joined.add_incoming(value, block)
    return joined


def shuffle(b: Any, u: Any, v: Any, lanes: Any) -> Any:
    lanes = list(lanes)
    return b.shuffle_vector(u, v, ir.Constant(ir.VectorType(I32, len(lanes)), lanes))


def splat(b: Any, value: Any) -> Any:
    one = b.insert_element(ir.VectorType(value.type, LANES)(ir.Undefined), value, I32(0))
    return shuffle(b, one, one, [0] * LANES)


def as_vector(context: Any, b: Any, value: Any, kind: Any, lane: Any) -> Any:
    if not isinstance(kind, Vector):
        return splat(b, context.cast(b, value, kind, lane))
    if kind.lane == lane:
        return value
    if isinstance(kind.lane, types.Integer):
        convert = b.sitofp if isinstance(lane, types.Float) else b.sext
    else:
        convert = b.fpext if lane.bitwidth > kind.lane.bitwidth else b.fptrunc
    return convert(value, context.get_value_type(Vector(lane)))


def is_whole(b: Any, left: Any) -> Any:
    return b.icmp_signed(">=", left, I64(LANES))


def first_lanes(b: Any, left: Any) -> Any:
    """A mask of the first `left` lanes, for a leftover."""
    numbers = ir.Constant(ir.VectorType(I32, LANES), list(range(LANES)))
    return b.icmp_signed("<", numbers, splat(b, b.trunc(left, I32)))


def vectors(start: int, stop: int, lead: int = 0) -> Iterator[Any]:
    """Step from start to stop by LANES elements, after a first step of `lead` if that is set.

    `x[i]` reads the step's elements, and `i + k` is the same step k elements on.
    """
    raise NotImplementedError("vectors() runs only in compiled loops")


@type_callable(vectors)
def _type_vectors(_: Any) -> Any:
    return lambda start, stop, lead=None: SPANS if lead is None else LED_SPANS


@lower_builtin(vectors, types.VarArg(types.Integer))
def _begin(context: Any, b: Any, signature: Any, values: Any) -> Any:
    pairs = zip(values, signature.args, strict=True)
    start, stop, *lead = (context.cast(b, *pair, types.int64) for pair in pairs)
    pause = stop
    if lead:
        pause = b.select(b.icmp_signed(">", lead[0], I64(0)), b.add(start, lead[0]), stop)
    places = [cgutils.alloca_once_value(b, value) for value in (start, pause)]
    return cgutils.make_anonymous_struct(b, [*places, stop])


@lower_builtin("iternext", Spans)
@iternext_impl(RefType.UNTRACKED)
def _advance(context: Any, b: Any, signature: Any, values: Any, result: Any) -> None:
    place, pause, stop = cgutils.unpack_tuple(b, values[0], 3)
    first, end = b.load(place), b.load(pause)
    following = b.add(first, I64(LANES), flags=["nsw"])
    if signature.args[0] == LED_SPANS:
        following = call(b, "llvm.smin.i64", I64, following, end)
        b.store(stop, pause)
    b.store(following, place)
    result.set_valid(b.icmp_signed("<", first, stop))
    result.yield_(cgutils.make_anonymous_struct(b, [first, b.sub(end, first, flags=["nsw"])]))


@type_callable(operator.add)
def _type_shift(_: Any) -> Any:
    return lambda i, k: SPAN if i == SPAN and isinstance(k, types.Integer) else None


@lower_builtin(operator.add, Span, types.Integer)
def _shift(context: Any, b: Any, signature: Any, values: Any) -> Any:
    k = context.cast(b, values[1], signature.args[1], types.int64)
    return b.insert_value(values[0], b.add(b.extract_value(values[0], 0), k, flags=["nsw"]), 0)


def _lane_of(*kinds: Any) -> Any:
    lanes = [kind.lane for kind in kinds if isinstance(kind, Vector)]
    return max(lanes, key=lambda lane: getattr(lane, "bitwidth", 1), default=None)


def _define(symbols: tuple[Any, ...], emit: Callable[..., Any], compares: bool = False) -> None:
    def typer(u: Any, v: Any) -> Any:
        lane = _lane_of(u, v)
        return None if lane is None else Vector(types.boolean if compares else lane)

    def lower(context: Any, b: Any, signature: Any, values: Any) -> Any:
        lane = _lane_of(*signature.args)
        pairs = zip(values, signature.args, strict=True)
        return emit(b, lane, *(as_vector(context, b, *pair, lane) for pair in pairs))

    for symbol in symbols:
        type_callable(symbol)(lambda _: typer)
        for pair in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
            lower_builtin(symbol, *pair)(lower)


def _arithmetic(name: str) -> Callable[..., Any]:
    # The one liberty that LLVM gets: a product and the sum after it may round once.
    def emit(b: Any, lane: Any, u: Any, v: Any) -> Any:
        if isinstance(lane, types.Float):
            return getattr(b, f"f{name}")(u, v, flags=["contract"])
        return getattr(b, name)(u, v)

    return emit


def _comparison(symbol: str) -> Callable[..., Any]:
    def emit(b: Any, lane: Any, u: Any, v: Any) -> Any:
        if isinstance(lane, types.Float):
            return b.fcmp_ordered(symbol, u, v)
        return b.icmp_signed(symbol, u, v)

    return emit


_define((operator.add, operator.iadd), _arithmetic("add"))
_define((operator.sub, operator.isub), _arithmetic("sub"))
_define((operator.mul, operator.imul), _arithmetic("mul"))
_define((operator.truediv,), _arithmetic("div"))
_define((operator.or_, operator.ior), lambda b, lane, u, v: b.or_(u, v))  # of two masks
_define((operator.eq,), _comparison("=="), compares=True)
_define((operator.lt,), _comparison("<"), compares=True)
_define((operator.gt,), _comparison(">"), compares=True)


@primitive
def where(mask: Any, u: Any, v: Any) -> Any:
    """u in the lanes where the mask holds, v in the others."""
    lane = _lane_of(u, v)
    return Vector(lane), lambda context, b, chosen, first, second: b.select(
        chosen, as_vector(context, b, first, u, lane), as_vector(context, b, second, v, lane)
    )


def _within(b: Any, span: Any, value: Any, rest: Any) -> Any:
    left = b.extract_value(span, 1)
    return either(
        b, is_whole(b, left), lambda: value, lambda: b.select(first_lanes(b, left), value, rest)
    )


@primitive
def only(i: Any, v: Any) -> Any:
    """v, with 0 in the lanes past a leftover's end."""
    return v, lambda context, b, span, value: _within(b, span, value, value.type(None))


@primitive
def otherwise(i: Any, v: Any, number: Any) -> Any:
    """v, with the number in the lanes past a leftover's end."""
    return v, lambda context, b, span, value, rest: _within(
        b, span, value, as_vector(context, b, rest, number, v.lane)
    )


@primitive
def converted(v: Any, like: Any) -> Any:
    """v in the type of another vector."""
    return like, lambda context, b, u, _: as_vector(context, b, u, v, like.lane)


@primitive
def wide(v: Any) -> Any:
    """v in float64."""
    return Vector(types.float64), lambda context, b, u: as_vector(context, b, u, v, types.float64)


def _of_each_lane(v: Any, function: str) -> Any:
    name = f"llvm.{function}.v{LANES}f{v.lane.bitwidth}"
    return v, lambda context, b, value: call(b, name, value.type, value)


@primitive
def root(v: Any) -> Any:
    return _of_each_lane(v, "sqrt")


@primitive
def floor(v: Any) -> Any:
    return _of_each_lane(v, "floor")


@primitive
def finite(v: Any) -> Any:
    """v, with 0 for NaN and infinity."""
    return v, lambda context, b, u: b.select(
        b.fcmp_ordered("ord", b.fsub(u, u), u), u, u.type(None)
    )


@primitive
def any_lane(mask: Any) -> Any:
    bits = ir.IntType(LANES)
    return types.boolean, lambda context, b, m: b.icmp_unsigned("!=", b.bitcast(m, bits), bits(0))


@primitive
def start_of(i: Any) -> Any:
    """Where a step starts."""
    return types.int64, lambda context, b, span: b.extract_value(span, 0)


@primitive
def clamp(v: Any, low: Any, high: Any) -> Any:
    """v within its bounds. NaN stays NaN."""

    def emit(context: Any, b: Any, value: Any, least: Any, most: Any) -> Any:
        for symbol, bound, kind in (("<", least, low), (">", most, high)):
            bound = as_vector(context, b, bound, kind, v.lane)
            value = b.select(_comparison(symbol)(b, v.lane, value, bound), bound, value)
        return value

    return v, emit


def _larger(b: Any, u: Any, v: Any) -> Any:
    # Only v needs a test for NaN, so a running maximum in u waits for one instruction a step.
    most = b.select(b.fcmp_ordered(">", v, u), v, u)
    return b.select(b.fcmp_ordered("ord", v, v), most, v)


@primitive
def larger(u: Any, v: Any) -> Any:
    """The maximum in each lane. NaN wins."""
    return u, lambda context, b, first, second: _larger(
        b, first, as_vector(context, b, second, v, u.lane)
    )


def _by_halves(v: Any, join: Callable[..., Any]) -> Any:
    def emit(context: Any, b: Any, value: Any) -> Any:
        while half := value.type.count // 2:
            low, high = (shuffle(b, value, value, range(k, k + half)) for k in (0, half))
            value = join(b, low, high)
        return context.cast(b, b.extract_element(value, I32(0)), v.lane, types.float64)

    return types.float64, emit


@primitive
def sum_lanes(v: Any) -> Any:
    """Add the lanes by halves: 16 → 8 → 4 → 2 → 1."""
    return _by_halves(v, lambda b, low, high: b.fadd(low, high))


@primitive
def largest_lane(v: Any) -> Any:
    return _by_halves(v, _larger)
