"""Launch plans for large windows: kernels/tuned/pool_separable.cl and pool_scatter.cl."""

from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

from normviz.geometry.arrays import FLOAT64, compute_type
from normviz.geometry.windows import Axis
from normviz.opencl import build
from normviz.opencl.runtime import Launch
from normviz.opencl.tuned import pool_plans
from normviz.opencl.tuned.pool_plans import Problem, Windows
from normviz.opencl.tuned.tile_plans import WARP
from normviz.opencl.tuned.tiles import ceil_div, even_share, power_below

# The sizes here were the fastest tried on an NVIDIA H100, for windows of 3 × 3 to 13 × 13.
FEWEST_VISITS = 17  # of taps or windows for one result. Below this, visiting each is faster
FEWEST_SUMMED = 9  # windows over one element, from which an NCHW average gains already
FEWEST_REREAD_BYTES = 64  # for one element, from which it beats loading vectors of channels
VALUES_HELD = 40  # in an item's registers, unless the window is so long that it needs more
SHORTEST_RUN = 16  # outputs with stride 1, so that a long window's cost is still shared
MOST_TAPS = 48  # along one axis, which with that run makes 63 registers
COLUMNS, MOST_ITEMS = 128, 512  # that a work-group reads if it has the choice, and has at most
TILE_ROW_BYTES = 64  # of channels side by side. More would leave room for too few rows
SCATTER_ROWS, SCATTER_CHANNELS, SCATTER_GROUP = 32, 32, 128
# A tensor that is not large gets these kernels too, if it has so many times a large one's steps.
STEPS_OF_A_LARGE_POOL = 32


class Tile(NamedTuple):
    """In positions of the result, and channels."""

    rows: int
    width: int
    channels: int


class Group(NamedTuple):
    size: int
    takes: int  # tiles, or in pool_scatter.cl columns
    steps: int  # of all its items


@lru_cache(maxsize=1024)
def plan(p: Problem, task: str) -> Windows | None:
    """None if the windows are small, or of a kind that these kernels do not take."""
    pool, backward = p.pool, task == "dx"
    visits = prod(pool_plans.visits(pool, backward))
    results = p.elements if backward else pool.P * p.outputs_per_plane
    large = max(p.elements, results * visits // STEPS_OF_A_LARGE_POOL) >= p.target.large
    simple = pool.d == Axis() and not (p.padded or pool.clamp_edges) and p.index_type == "uint"
    short = all(a.dilation == 1 and a.kernel <= MOST_TAPS for a in pool.axes)
    if p.target.cpu or not (large and simple and short and _pays(p, task, visits)):
        return None
    if backward and pool.maximum:
        return _scatter(p)
    if backward and (pool.h.stride, pool.w.stride) != (1, 1):
        return None
    if task in ("indices", "winners") and p.dtype == FLOAT64:  # no room for an index beside it
        return None
    return _separable(p, task)


def _pays(p: Problem, task: str, visits: int) -> bool:
    """Is it faster than items that visit each tap or window of their results?"""
    pool = p.pool
    overlap = pool.taps // (pool.h.stride * pool.w.stride)
    if pool.C % 4 == 0 and task == "y" and visits <= pool_plans.MOST_UNROLLED_TAPS:
        return overlap * p.dtype.itemsize >= FEWEST_REREAD_BYTES
    if pool.C == 1 and not pool.maximum and overlap >= FEWEST_SUMMED:
        return True
    return visits >= FEWEST_VISITS


def _local_bytes(p: Problem) -> int:
    return p.target.local_bytes * 7 // 8  # the driver needs some


def _span(a: Axis, outputs: int) -> int:
    return (outputs - 1) * a.stride + a.kernel


def _outputs_within(a: Axis, inputs: int) -> int:
    return max((inputs - a.kernel) // a.stride + 1, 1)


def _across(w: Axis, channels: int) -> tuple[int, int]:
    """A tile's width, and the outputs of one item along it. Whole rows read no column twice."""
    whole_rows = w.size * channels <= 2 * COLUMNS
    widest = w.out if whole_rows else _outputs_within(w, max(COLUMNS // channels, 3 * w.kernel))
    width = even_share(w.out, widest)
    run = even_share(width, _longest_run(w))
    return ceil_div(width, run) * run, run


def _longest_run(a: Axis) -> int:
    """Long runs are best, since neighbouring runs read the same values."""
    return _outputs_within(a, max(VALUES_HELD, a.kernel + SHORTEST_RUN - 1))


def _separable(p: Problem, task: str) -> Windows | None:
    """None if not even one row of a tile fits in local memory."""
    pool, winners = p.pool, task in ("indices", "winners")
    h, w = (a._replace(size=a.out, out=a.size) if task == "dx" else a for a in (pool.h, pool.w))
    partial_bytes = 8 if winners else compute_type(p.dtype).itemsize
    channels = even_share(pool.C, TILE_ROW_BYTES // partial_bytes)
    width, run = _across(w, channels)
    columns_read = min(_span(w, width), w.size)
    per_row = ((columns_read | 1) + (width | 1)) * channels  # see the kernel's pitches
    room_for_rows = _local_bytes(p) // (per_row * partial_bytes)
    if not room_for_rows:
        return None
    rows = even_share(h.out, min(_longest_run(h), room_for_rows))
    tiles = max(min(COLUMNS // (columns_read * channels), room_for_rows // rows), 1)
    warps = ceil_div(tiles * columns_read * channels, WARP)
    flags = {
        "TILES": tiles,
        "RUN": run,
        "COLUMNS_READ": columns_read,
        "LONGEST": max(_span(h, rows), _span(w, run)),
        "GRADIENT": task == "dx",
        "WINNERS": winners,
        "FOR_BACKWARD": task == "winners",
        "NVIDIA": p.target.nvidia and p.dtype != FLOAT64,
    }
    size = min(warps * WARP, p.target.group_limit, MOST_ITEMS)
    group = Group(size, takes=tiles, steps=tiles * per_row * _span(h, rows))
    text = "A work-group pools down the columns of its tiles, and then along their rows."
    tile = Tile(rows, width, channels)
    return _windows(p, "pool_separable", flags, tile, (h.out, w.out), group, text)


def _scatter(p: Problem) -> Windows:
    pool, size = p.pool, min(SCATTER_GROUP, power_below(p.target.group_limit))
    room_for_rows = _local_bytes(p) // (size * compute_type(p.dtype).itemsize)
    rows = even_share(pool.h.size, min(SCATTER_ROWS, room_for_rows))
    tile = Tile(rows, pool.w.size, even_share(pool.C, SCATTER_CHANNELS))
    visits = pool_plans.visits(pool, backward=True)[-1]
    twos = (pool.w.kernel & -pool.w.kernel).bit_length() - 1  # its factors of 2
    inverse = pow(pool.w.kernel >> twos, -1, 2**32)
    flags = {"VISITS_w": visits, "INVERSE": f"{inverse}u", "TWOS": twos}
    group = Group(size, takes=size, steps=size * (rows + pool.h.kernel) * visits)
    text = f"One item adds dy into {rows} elements of a column."
    windows = _windows(p, "pool_scatter", flags, tile, (pool.h.size, pool.w.size), group, text)
    return windows._replace(per_plane=windows.per_plane * tile.width * tile.channels)


def _windows(
    p: Problem,
    kernel: str,
    flags: dict[str, Any],
    tile: Tile,
    sizes: tuple[int, int],
    group: Group,
    text: str,
) -> Windows:
    """`sizes` are the height and the width of the result."""
    counts = pool_plans.Counts(
        vectors=ceil_div(sizes[1], tile.width),
        bands=ceil_div(sizes[0], tile.rows),
        depth=1,
        per_position=ceil_div(p.pool.C, tile.channels),
    )
    flags = p.flags | flags | pool_plans.built_in(p.pool, counts)
    flags |= {"ROWS": tile.rows, "TILE_W": tile.width, "TILE_C": tile.channels}
    flags |= {"GROUP_SIZE": group.size, "CHANNELS": False}
    most_groups = max(pool_plans.launch_steps(p.target) // group.steps, 1)
    launch = Launch(f"{kernel}.cl", kernel, build.frozen(flags), most_groups, group.size)
    return Windows(launch, p.pool, counts, prod(counts), group.takes, p.index_type, text)
