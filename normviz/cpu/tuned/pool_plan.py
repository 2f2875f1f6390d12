"""Choosing a pool's loop and tiles: a pure function of the problem and the worker count."""

from math import prod
from typing import Any, NamedTuple

from normviz.cpu.tuned.pool_arguments import Plan
from normviz.cpu.tuned.pool_average_gradients import average_gradients
from normviz.cpu.tuned.pool_gathered_gradients import gather_gradients
from normviz.cpu.tuned.pool_max_gradients import route_gradients
from normviz.cpu.tuned.pool_planes import plane_gradients, pool_planes, store_means
from normviz.cpu.tuned.pool_saved_gradients import scatter_gradients
from normviz.cpu.tuned.pool_windows import pool_windows
from normviz.cpu.tuned.pool_winners import pool_winners
from normviz.cpu.tuned.simd.arguments import Variant
from normviz.cpu.tuned.simd.jit import LARGE, LONGEST_BUILT_IN, Loop
from normviz.cpu.tuned.simd.threads import Cut, Stage
from normviz.cpu.tuned.simd.vectors import LANES
from normviz.geometry.arrays import DType
from normviz.geometry.windows import Axis, Pool

TILE = 65_536  # elements of x
LONGEST_LINE = 8192  # elements of one row that a tile takes
MOST_ADDITIONS = 256  # to one float32 sum
BATCH = 640  # elements of short rows joined before any is read. More leave memory idle meanwhile
MOST_BUILT_IN_STEPS = 32  # the sides of a window, added up: 15×15, or 10×10×10
AHEAD = 2048  # elements to prefetch: a quarter of a 32 KB first cache
WIDEST = 1024  # padding or stride that is worth laying out in a line
STACK = 4096  # elements of dx in a stack of small planes: with its queue, it fits the first cache
QUEUE = 512  # outputs that are checked at a time. 2,048 measured a fifth slower from a cold cache
# Gathering a max pool's gradient measured slower with 25 windows over an element, or 40 channels.
MOST_GATHERED_WINDOWS, FEWEST_GATHERED_CHANNELS = 9, 64
MAX_GRADIENTS = route_gradients, scatter_gradients


class Schedule(NamedTuple):
    plan: Any
    stage: Stage
    variant: Variant
    run: int  # elements written in one sweep
    sentence: str


def _elements(pool: Pool) -> int:
    return pool.C * prod(axis.size for axis in pool.axes)


def is_large(pool: Pool) -> bool:
    return pool.P * _elements(pool) >= LARGE


def compiles_window(pool: Pool) -> bool:
    """Is the tensor large enough, and the window small enough, for a loop of its own?"""
    steps = sum(axis.kernel for axis in pool.axes)
    return is_large(pool) and steps <= MOST_BUILT_IN_STEPS and not pool.covers_plane


def index_type(pool: Pool) -> str:
    """For positions within a plane or its padding. The loops also count a little way past."""
    padded = max(axis.before + axis.size + axis.after + axis.stride for axis in pool.axes)
    return "int32" if max(_elements(pool), padded) < 2**30 else "int64"


def sharing(grid: list[Cut], workers: int) -> str:
    """The start of a plan's sentence."""
    tiles = prod(cut.count for cut in grid)
    threads = "One thread takes" if min(workers, tiles) == 1 else f"{workers} threads share"
    return f"{threads} {tiles:,} tile{'s' * (tiles > 1)}"


def visits_every_window(pool: Pool) -> bool:
    """Going backward, a window that lies wholly in the padding reaches into no tile."""
    return all(a.before < a.reach and (a.out - 1) * a.stride < a.before + a.size for a in pool.axes)


def averages_columns(pool: Pool) -> bool:
    """A global average over many elements, channels last. A small plane is just one window."""
    return pool.covers_plane and pool.C > 1 and not pool.maximum and pool.taps > MOST_ADDITIONS


def _gathers(pool: Pool) -> bool:
    """Is it quicker for each element to ask its windows than for each dy to be added alone?"""
    plain = pool.d == Axis() and pool.h.dilation == pool.w.dilation == 1
    windows = prod(-(-axis.kernel // axis.stride) for axis in pool.axes)
    pays = windows <= MOST_GATHERED_WINDOWS and pool.C >= FEWEST_GATHERED_CHANNELS
    return plain and pays and compiles_window(pool)


def _loop(pool: Pool, backward: bool, indices: bool) -> Loop:
    if backward and indices:
        return gather_gradients if _gathers(pool) else scatter_gradients
    if pool.covers_plane and pool.C == 1:
        return plane_gradients if backward else pool_planes
    if backward:
        return route_gradients if pool.maximum else average_gradients
    if averages_columns(pool):
        return store_means
    return pool_winners if indices or pool.clamp_edges else pool_windows


def _along_w(pool: Pool, loop: Loop) -> bool:
    w = pool.w
    if loop is scatter_gradients:
        return pool.C < LANES
    if pool.clamp_edges or max(w.before, w.after, w.stride) > WIDEST:
        return False
    few_channels = w.stride == 1 and pool.C < 2 * LANES and w.out > 1
    return pool.C == 1 or (few_channels and loop is not pool_winners)


def _grid(pool: Pool, loop: Loop, backward: bool, workers: int) -> list[Cut]:
    """Take whole inner axes while they fit, cut the next, and take the outer ones singly."""
    elements = _elements(pool)
    room = min(TILE, -(-pool.P * elements // workers))
    if elements <= room or loop in (pool_planes, plane_gradients, store_means):
        whole = [Cut(n, n) for n in (axis.size if backward else axis.out for axis in pool.axes)]
        return [Cut(pool.P, max(1, room // elements)), *whole]
    cuts, inner, cutting = [], pool.C, True
    for axis in reversed(pool.axes):
        length = axis.size if backward else axis.out
        limit = LONGEST_LINE if axis is pool.w and pool.h.size * pool.d.size == 1 else room
        # Neighbouring tiles both read the windows between them, so a tile must be deeper.
        taken = max(limit // inner, 1 if loop is average_gradients else 4 * axis.reach)
        tile = min(length, taken if backward else max(1, taken // axis.stride)) if cutting else 1
        count = -(-length // tile)
        cuts.append(Cut(length, -(-length // count)))
        cutting, inner = cutting and count == 1, inner * axis.size
    return [Cut(pool.P), *reversed(cuts)]


def _line(pool: Pool, loop: Loop, tile: int, along_w: bool) -> int:
    """Room for a tile's row of inputs or of outputs, and for the lanes that overshoot it."""
    w = pool.w
    if loop is pool_windows:
        span = (tile - 1) * w.stride + w.reach
        columns = span + LANES * w.stride if along_w else min(span, w.size)
    elif loop is pool_winners:
        columns = tile
    elif loop is scatter_gradients:
        columns = min((tile + w.reach) // w.stride + 1, w.out)
    elif loop in (route_gradients, average_gradients):
        columns = tile + w.reach if along_w else min((tile + w.reach) // w.stride + 1, w.out)
    else:
        columns = 0
    return (columns * pool.C // LANES + 4) * LANES


def _batch(pool: Pool, loop: Loop, grid: list[Cut], pitch: int) -> int:
    """How many short rows share a line."""
    _, _, rows, columns = grid
    if loop is pool_windows and pool.h.stride <= 2:
        return max(1, min(rows.tile, BATCH // pitch))
    # The outputs of a batch must follow each other in dy, so a tile must take them all.
    if loop is scatter_gradients and columns.count == 1 and visits_every_window(pool):
        return max(1, min(pool.h.out, QUEUE // (pool.w.out * pool.C)))
    return 1


def _stack(pool: Pool, loop: Loop, grid: list[Cut], batch: int) -> int:
    """How many whole planes go as one batch."""
    if loop is not scatter_gradients or pool.d != Axis() or batch < pool.h.out:
        return 1
    if not visits_every_window(pool):
        return 1
    planes = QUEUE // (pool.h.out * pool.w.out * pool.C)
    # Such windows share a few winners, so each quarter of the queue needs a plane of its own.
    if 4 * pool.taps > pool.h.size * pool.w.size:
        planes = max(planes, 4)
    return max(1, min(grid[0].tile, STACK // _elements(pool), planes))


def _ahead(pool: Pool) -> int:
    """The next row of windows, unless the rows are too long for the cache to keep until then."""
    below = pool.h.stride * pool.w.size * pool.C
    return max(below, AHEAD) if below <= TILE // 2 else AHEAD // 2


def _built_in(pool: Pool, along_w: bool) -> tuple[tuple[str, int], ...]:
    """The window, but no length of x: another image then needs no other compilation."""
    fields: dict[str, int] = {"along_w": along_w, "count_padding": pool.count_padding}
    for name, axis in zip("dhw", pool.axes, strict=True):
        known = Axis._fields if name == "d" and axis == Axis() else ("kernel", "stride", "dilation")
        fields |= {f"{name}.{field}": getattr(axis, field) for field in known}
    return tuple((fields | ({"C": 1} if pool.C == 1 else {})).items())


def _needs_float64(pool: Pool, loop: Loop) -> bool:
    """For long sums, or for positions that float32 could not hold or divide exactly."""
    if loop is scatter_gradients:
        positions = prod(
            axis.before + axis.size + axis.after + axis.stride
            for axis in pool.axes
            if axis != Axis()
        )
        return positions >= 2**21 or _elements(pool) >= 2**24
    additions = max(pool.w.kernel, pool.taps // pool.w.kernel)
    sums = loop in (pool_windows, average_gradients) and not pool.maximum
    return sums and additions > MOST_ADDITIONS


def _variant(pool: Pool, loop: Loop, stored: DType, along_w: bool) -> Variant:
    known: tuple[tuple[str, int], ...] = ()
    if compiles_window(pool):
        known = _built_in(pool, along_w)
    elif loop is pool_planes and is_large(pool) and pool.taps <= LONGEST_BUILT_IN:
        known = ("d.size", pool.d.size), ("h.size", pool.h.size), ("w.size", pool.w.size)
    return Variant(
        stored.name,
        index_type(pool) if loop in (pool_winners, *MAX_GRADIENTS) else stored.name,
        long_sums=_needs_float64(pool, loop),
        built_in=(("maximum", pool.maximum), ("clamp_edges", pool.clamp_edges), *known),
        unrolled=bool(known),
    )


def schedule(pool: Pool, backward: bool, indices: bool, stored: DType, workers: int) -> Schedule:
    loop = _loop(pool, backward, indices)
    along_w, grid = _along_w(pool, loop), _grid(pool, loop, backward, workers)
    pitch = _line(pool, loop, grid[3].tile, along_w)
    batch = _batch(pool, loop, grid, pitch)
    stack = _stack(pool, loop, grid, batch)
    elements = stack * pool.C * prod(cut.tile for cut in grid[1:])
    box = -(-elements // LANES) * LANES if loop in MAX_GRADIENTS else 0
    if stored.itemsize >= 4 and (box > 8 * TILE or 16 * workers * box > pool.P * _elements(pool)):
        box = 0  # sums in the cache save a trip to memory, but are not worth much of it
    rules = pool.maximum, pool.count_padding, pool.clamp_edges
    plan = Plan(
        *pool.axes,
        pool.C,
        *rules,
        along_w,
        stack * batch * pitch,
        batch,
        pitch,
        stack,
        _ahead(pool),
        box,
    )
    lanes = "neighbours along a row" if along_w or pool.C == 1 else "channels"
    sentence = f"{sharing(grid, workers)}; a vector holds {LANES} {lanes}."
    variant = _variant(pool, loop, stored, along_w)
    run = pool.C * (grid[3].tile if along_w else 1)
    if loop in (*MAX_GRADIENTS, plane_gradients):
        run = elements
    return Schedule(plan, Stage([loop], grid), variant, run, sentence)
