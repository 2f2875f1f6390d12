"""Which pools go to `pool_patches`, and in which tiles."""

from math import isqrt, prod

from normviz.cpu.tuned.pool_patches import Plan, pool_by_patches
from normviz.cpu.tuned.pool_plan import (
    MOST_ADDITIONS,
    TILE,
    Schedule,
    compiles_window,
    index_type,
    is_large,
    sharing,
)
from normviz.cpu.tuned.simd.arguments import Variant
from normviz.cpu.tuned.simd.threads import Cut, Stage
from normviz.cpu.tuned.simd.vectors import LANES
from normviz.geometry.arrays import DType
from normviz.geometry.windows import Axis, Pool

# The loop for small windows takes a step for each row and each column of a window. These are the
# measured numbers of steps from which the sweeps are faster, if all their lanes are used.
STEPS_BY_PLANES, STEPS_BY_CHANNELS = 8, 14
STEPS_BY_PARTS = 34  # if a patch cannot hold whole planes, which makes it slow to fill
LEAST_TAPS = 2**20  # in all. Fewer take well under a millisecond, and save a second of compiling
CHANNELS = 64  # in a patch. Memory is slow to read in runs shorter than these four cache lines
PATCH = 2**16  # numbers: two patches of float32 fill half of a 1 MB second cache
# Neighbouring tiles both read the window's length between them. Three times that many outputs
# keep this extra work under a third on each axis.
TILE_PER_WINDOW = 3
LARGEST_PATCH = 2**22  # numbers, or 16 MB of float32


def _by_planes(pool: Pool) -> bool:
    return pool.C < LANES


def _is_plain(pool: Pool) -> bool:
    """Does a window without gaps slide over one or two axes?"""
    dilated = any(axis.dilation > 1 for axis in pool.axes)
    return pool.d == Axis() and not (dilated or pool.covers_plane or pool.clamp_edges)


def _fits_a_patch(pool: Pool) -> bool:
    return prod(max(axis.size, axis.out) for axis in pool.axes) * pool.C * LANES <= PATCH


def sweeps(pool: Pool, indices: bool) -> bool:
    """Is it a large window with stride 1? For indices, the other loop takes a step for each tap."""
    if not _is_plain(pool) or any(axis.stride > 1 for axis in pool.axes):
        return False
    if pool.P * pool.C * pool.h.out * pool.w.out * pool.taps < LEAST_TAPS:
        return False
    steps = pool.h.kernel + pool.w.kernel
    if _by_planes(pool):
        least = STEPS_BY_PLANES if indices or _fits_a_patch(pool) else STEPS_BY_PARTS
        return steps * min(pool.P, LANES) >= least * LANES
    return steps >= STEPS_BY_CHANNELS


def _has_small_planes(pool: Pool, backward: bool) -> bool:
    """Are they many, and too small for the loops along rows? Backward, those cost more a row."""
    small = _fits_a_patch(pool) and (backward or pool.w.size * pool.C < 2 * LANES)
    return small and _is_plain(pool) and _by_planes(pool) and compiles_window(pool)


def _transposed(axis: Axis) -> Axis:
    """The windows that reach over each element, as a window that slides over the outputs."""
    return axis._replace(size=axis.out, out=axis.size, before=axis.kernel - 1 - axis.before)


def _cut(axis: Axis, room: int) -> tuple[Cut, int]:
    """Even tiles that fit `room` positions if the window allows, and the inputs that each needs."""
    most = max(room - (axis.kernel - 1), TILE_PER_WINDOW * axis.kernel)
    count = 1 if max(axis.size, axis.out) <= room else Cut(axis.out, most).count
    tile = -(-axis.out // count)
    return Cut(axis.out, tile), axis.size if count == 1 else min(tile + axis.kernel - 1, axis.size)


def _round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def _pitch(pool: Pool, depth: int, columns: int, uncut: bool) -> int:
    """Whole rows that do not fill vectors are one run. Others are transposed one by one."""
    if not _by_planes(pool):
        return columns * depth + LANES  # which keeps the rows of a column in different cache sets
    if uncut and columns * pool.C % LANES:
        return columns * depth
    return _round_up(columns * depth, LANES * LANES) + LANES


def _built_in(pool: Pool, plan: Plan) -> tuple[tuple[str, int], ...]:
    """What the loop is compiled for. A large tensor has more, and a small window too."""
    fields = {name: getattr(plan, name) for name in ("maximum", "with_indices", "sweeps")}
    if is_large(pool):
        fields |= {"backward": plan.backward, "by_planes": plan.by_planes, "depth": plan.depth}
        fields |= {"forward_h.dilation": 1, "forward_w.dilation": 1}
    if is_large(pool) and not plan.sweeps:
        for name, axis in (("h", plan.h), ("w", plan.w)):
            fields |= {f"{name}.kernel": axis.kernel, f"{name}.stride": axis.stride}
    return tuple(fields.items())


def schedule(
    pool: Pool, backward: bool, indices: bool, stored: DType, workers: int
) -> Schedule | None:
    """None if the pool is one for another loop."""
    swept = sweeps(pool, indices)
    if not (swept or _has_small_planes(pool, backward)) or (backward and pool.maximum):
        return None
    h, w = (_transposed(axis) if backward else axis for axis in (pool.h, pool.w))
    by_planes = _by_planes(pool)
    depth = pool.C * LANES if by_planes else min(_round_up(pool.C, LANES), CHANNELS)
    positions = PATCH // depth
    columns, width = _cut(w, max(isqrt(positions), positions // h.size))
    rows, height = _cut(h, positions // max(width, columns.tile))
    pitch, out_pitch = (_pitch(pool, depth, n, columns.count == 1) for n in (width, columns.tile))
    patch = _round_up(max(height * pitch, max(height, rows.tile) * out_pitch), LANES * LANES)
    if patch > LARGEST_PATCH:
        return None

    # A tile takes several patches, which then share the work of setting up.
    planes, channels = Cut(pool.P, LANES if by_planes else 1), Cut(pool.C, depth)
    patches = planes.count * channels.count * rows.count * columns.count
    together = max(1, min(4 * TILE // patch, patches // (4 * workers)))
    grid = [
        Cut(pool.P, planes.tile * max(1, together // channels.count)),
        rows,
        columns,
        Cut(pool.C, depth * min(together, channels.count)),
    ]
    plan = Plan(
        h=h,
        w=w,
        forward_h=pool.h,
        forward_w=pool.w,
        C=pool.C,
        maximum=pool.maximum,
        count_padding=pool.count_padding,
        backward=backward,
        with_indices=indices,
        by_planes=by_planes,
        depth=depth,
        sweeps=swept,
        pitch=pitch,
        out_pitch=out_pitch,
        patch=patch,
    )
    variant = Variant(
        stored.name,
        index_type(pool),
        long_sums=not pool.maximum and max(h.kernel, w.kernel) > MOST_ADDITIONS,
        built_in=_built_in(pool, plan),
        unrolled=is_large(pool),
    )
    whole_rows = out_pitch == w.out * depth
    run = pool.C * (columns.tile * (rows.tile if whole_rows else 1) if by_planes else 1)
    lanes = "planes" if by_planes else "channels"
    sentence = f"{sharing(grid, workers)}; a vector holds {LANES} {lanes}."
    return Schedule(plan, Stage([pool_by_patches], grid), variant, run, sentence)
