"""Pooling on patches in the cache, where the lanes of a vector hold separate planes or channels.

A tile is copied into a patch, with 16 planes or some channels side by side. It is pooled along its
rows and then down them, one position at a time. That suits two kinds of pool:

- Small planes, whose rows are too short to fill vectors.
- Large windows with stride 1. They take van Herk's, or Gil and Werman's, algorithm, whose cost does
  not grow with the window. Cut a line into blocks as long as the window. Every window is then the
  end of one block and the start of the next, so one sweep backward and one forward give all their
  maxima or sums: three steps for each element.
"""

from typing import Any, NamedTuple

from normviz.cpu.tuned.pool_arguments import divisor, join, neutral, steps_to
from normviz.cpu.tuned.simd.arguments import IndexScratch, Indices, SumScratch, Tensor
from normviz.cpu.tuned.simd.arrays import filled, prefetch_near, transpose
from normviz.cpu.tuned.simd.jit import helper, outlined
from normviz.cpu.tuned.simd.vectors import LANES, start_of, vectors, where
from normviz.geometry.windows import Axis

# A worker's patches: the input, and the result along rows. The final result replaces the input,
# unless indices are wanted: the input's own are written once, and kept.
PATCHES = 3
ROWS_AHEAD = 2  # to prefetch, in parts of planes
NOTHING = 0, 0, 0  # to prefetch


class Tile(NamedTuple):
    """A box of outputs in some planes."""

    worker: int
    done: int
    part: int
    planes: range
    h: range
    w: range
    channels: range


class Plan(NamedTuple):
    """An average's gradient is a pool too: of dy/divisor, with the padding turned inside out."""

    h: Axis
    w: Axis
    forward_h: Axis  # the forward pass's axes, which give the divisors
    forward_w: Axis
    C: int
    maximum: bool
    count_padding: bool
    backward: bool
    with_indices: bool
    by_planes: bool  # a vector holds 16 planes; otherwise, 16 channels
    depth: int  # numbers that a patch holds for each position
    sweeps: bool  # van Herk's algorithm; otherwise each window reads all its taps
    pitch: int  # numbers from one row of the input's patch to the next
    out_pitch: int  # the same in the other patches
    patch: int  # numbers in each patch


class Arrays(NamedTuple):
    x: Tensor  # dy, going backward
    y: Tensor  # dx
    indices: Indices
    values: SumScratch
    winners: IndexScratch


@helper
def read_by(p: Plan, axis: Axis, start: int, stop: int) -> tuple[int, int]:
    """The first position that the outputs from start to stop read inside x, and how many."""
    if p.backward:  # the stride lies between the inputs
        first = steps_to(start - axis.before, axis.stride)
        end = steps_to(stop - 1 - axis.before + axis.kernel, axis.stride)
    else:
        first = max(start * axis.stride - axis.before, 0)
        end = (stop - 1) * axis.stride - axis.before + axis.kernel
    return first, max(min(end, axis.size) - first, 0)


@helper
def inputs_of(p: Plan, axis: Axis, outputs: range) -> tuple[int, int]:
    """The positions that a patch holds for a tile. An axis that is not cut is held whole."""
    if len(outputs) == axis.out:
        return 0, axis.size
    return read_by(p, axis, outputs.start, outputs.stop)


@helper
def join_pairs(p: Plan, u: Any, u_index: Any, v: Any, v_index: Any) -> tuple[Any, Any]:
    """The later element, v, wins if it is larger or NaN, or if u is no element at all."""
    if not p.with_indices:
        return join(p, u, v), u_index
    unless_larger = where(v == v, where(u_index < 0, v_index, u_index), v_index)
    return join(p, u, v), where(v > u, v_index, unless_larger)


@helper
def place(layout: tuple[int, int, int], line: int, position: int) -> int:
    """A layout is a start, the distance between lines, and that between their positions."""
    start, line_gap, position_gap = layout
    return start + line * line_gap + position * position_gap


@helper
def keep(p: Plan, a: Arrays, i: Any, value: Any, winner: Any) -> None:
    a.values[i] = value
    if p.with_indices:
        a.winners[i] = winner


@helper
def sweep(
    p: Plan, a: Arrays, axis: Axis, outputs: range, lines: int, source: Any, target: Any, ahead: Any
) -> None:
    """Van Herk's algorithm, for `slide`."""
    values, winners, k, count = a.values, a.winners, axis.kernel, len(outputs)
    first, size = inputs_of(p, axis, outputs)
    nothing, no_index = filled(values, neutral(p)), filled(winners, -1)
    for block in range(0, count, k):
        start = outputs.start + block - axis.before - first  # of window `block`, in the patch
        wanted = min(k, count - block)
        for line in range(lines):
            for i in vectors(0, p.depth):
                best, winner = nothing, no_index
                for r in range(k - 1, -1, -1):  # window r takes this block from r on
                    if 0 <= start + r < size:
                        prefetch_near(a.x, i + place(ahead, line, start + r))
                        here = i + place(source, line, start + r)
                        best, winner = join_pairs(p, values[here], winners[here], best, winner)
                    if r < wanted:
                        keep(p, a, i + place(target, line, block + r), best, winner)
                best, winner = nothing, no_index
                for r in range(1, wanted):  # and the first r elements of the next
                    if 0 <= start + k + r - 1 < size:
                        here = i + place(source, line, start + k + r - 1)
                        best, winner = join_pairs(p, best, winner, values[here], winners[here])
                    here = i + place(target, line, block + r)
                    whole, index = join_pairs(p, values[here], winners[here], best, winner)
                    keep(p, a, here, whole, index)


@helper
def read_taps(
    p: Plan, a: Arrays, axis: Axis, outputs: range, lines: int, source: Any, target: Any
) -> None:
    """Each window by itself, for `slide`."""
    values, winners, first = a.values, a.winners, inputs_of(p, axis, outputs)[0]
    for o in outputs:
        start, taps = read_by(p, axis, o, o + 1)
        for line in range(lines):
            for i in vectors(0, p.depth):
                best, winner = filled(values, neutral(p)), filled(winners, -1)
                for tap in range(axis.kernel):  # a count that the compiler knows
                    if tap < taps:
                        here = i + place(source, line, start - first + tap)
                        best, winner = join_pairs(p, best, winner, values[here], winners[here])
                keep(p, a, i + place(target, line, o - outputs.start), best, winner)


@outlined
def slide(
    p: Plan, a: Arrays, axis: Axis, outputs: range, lines: int, source: Any, target: Any, ahead: Any
) -> None:
    """Pool some lines along one axis, from one patch into another.

    `source` and `target` are layouts for `place`. So is `ahead`, the next patch in x:
    prefetching it from here lets the memory work while the arithmetic does.
    """
    if p.sweeps:
        sweep(p, a, axis, outputs, lines, source, target, ahead)
    else:
        read_taps(p, a, axis, outputs, lines, source, target)


@outlined
def divide(p: Plan, patch: Any, top: int, rows: int, left: int, columns: int) -> None:
    """Divide each window's sum, or its dy, by its divisor."""
    pitch = p.pitch if p.backward else p.out_pitch
    for row in range(rows):
        height = divisor(p.forward_h, top + row, p.count_padding)
        for column in range(columns):
            whole = height * divisor(p.forward_w, left + column, p.count_padding)
            position = patch + (row * pitch + column * p.depth)
            for i in vectors(0, p.depth):
                position[i] = position[i] / whole


@helper
def runs_of(p: Plan, width: int, pitch: int, rows: int, columns: int) -> tuple[int, int]:
    """How many runs of neighbouring elements a box of one plane has, and their length."""
    if columns == width and pitch == width * p.depth:
        return 1, rows * columns * p.C
    return rows, columns * p.C


@helper
def whole_planes(t: Tile, p: Plan) -> bool:
    return len(t.h) == p.h.out and len(t.w) == p.w.out


@helper
def next_patch(t: Tile, p: Plan, plane: int, channel: int) -> tuple[int, int, int]:
    """For `slide` to prefetch. Parts of 16 planes are too scattered, and `read_patch` does it."""
    width, area = p.w.size * p.C, p.h.size * p.w.size * p.C
    if p.by_planes:
        return ((plane + LANES) * area, LANES * width, p.depth) if whole_planes(t, p) else NOTHING
    corner = inputs_of(p, p.h, t.h)[0] * width + inputs_of(p, p.w, t.w)[0] * p.C
    following = channel + p.depth if channel + p.depth < p.C else area
    return plane * area + corner + following, width, p.C


@helper
def copy_channels(box: Any, source: Any, in_source: Any, target: Any, in_target: Any) -> None:
    """Copy a box of rows, columns and channels. `place` says where it lies in each array."""
    for row in range(box[0]):
        for column in range(box[1]):
            read, write = place(in_source, row, column), place(in_target, row, column)
            for i in vectors(0, box[2]):
                target[i + write] = source[i + read]


@outlined
def read_patch(t: Tile, p: Plan, x: Any, patch: Any, plane: int, channel: int) -> None:
    """Copy what the tile reads of 16 planes, or of some channels of one, into the patch."""
    (top, rows), (left, columns) = inputs_of(p, p.h, t.h), inputs_of(p, p.w, t.w)
    width, area = p.w.size * p.C, p.h.size * p.w.size * p.C
    corner = plane * area + top * width + left * p.C + channel
    if not p.by_planes:
        box = rows, columns, min(p.depth, t.channels.stop - channel)
        copy_channels(box, x, (corner, width, p.C), patch, (0, p.pitch, p.depth))
        return
    runs, length = runs_of(p, p.w.size, p.pitch, rows, columns)
    for run in range(runs):
        for i in vectors(0, length):
            square = patch + (run * p.pitch + start_of(i) * LANES)
            step = i + -start_of(i)  # as long as i, but from element 0
            for lane in range(min(LANES, t.planes.stop - plane)):
                here = i + (corner + run * width + lane * area)
                if not whole_planes(t, p):
                    prefetch_near(x, here + ROWS_AHEAD * width)
                elif not p.sweeps:  # the next 16 planes, from start to end
                    done = run * width + start_of(i) + lane
                    prefetch_near(x, step + (corner + LANES * (area + done)))
                square[step + lane * LANES] = x[here]
            transpose(square)


@outlined
def write_patch(t: Tile, p: Plan, y: Any, patch: Any, plane: int, channel: int) -> None:
    """The reverse, for the tile's outputs or their indices."""
    rows, columns = len(t.h), len(t.w)
    width, area = p.w.out * p.C, p.h.out * p.w.out * p.C
    corner = plane * area + t.h.start * width + t.w.start * p.C + channel
    if not p.by_planes:
        box = rows, columns, min(p.depth, t.channels.stop - channel)
        copy_channels(box, patch, (0, p.out_pitch, p.depth), y, (corner, width, p.C))
        return
    runs, length = runs_of(p, p.w.out, p.out_pitch, rows, columns)
    for run in range(runs):
        for square in range(0, length * LANES, LANES * LANES):
            transpose(patch + (run * p.out_pitch + square))
        for lane in range(min(LANES, t.planes.stop - plane)):
            first = corner + run * width + lane * area
            source = patch + (run * p.out_pitch + lane * LANES)
            for i in vectors(0, length):
                if not whole_planes(t, p):
                    prefetch_near(y, i + (first + ROWS_AHEAD * width))
                y[i + first] = source[i + start_of(i) * (LANES - 1)]


def pool_by_patches(t: Tile, p: Plan, a: Arrays) -> None:
    """y = the maximum of each window or its sum over the divisor, and indices if wanted."""
    (top, rows), (left, columns) = inputs_of(p, p.h, t.h), inputs_of(p, p.w, t.w)
    inputs = PATCHES * t.worker * p.patch
    along_rows = inputs + p.patch
    results = inputs + 2 * p.patch if p.with_indices else inputs
    for i in vectors(inputs, inputs + p.patch):  # unused lanes could hold slow, subnormal numbers
        a.values[i] = 0.0
    for row in range(rows if p.with_indices else 0):
        for column in range(columns):
            first = inputs + row * p.pitch + column * p.depth
            for i in vectors(first, first + p.depth):
                a.winners[i] = (top + row) * p.w.size + left + column

    input_rows, pooled_rows = (inputs, p.pitch, p.depth), (along_rows, p.out_pitch, p.depth)
    input_columns = along_rows, p.depth, p.out_pitch
    pooled_columns = results, p.depth, p.out_pitch
    for plane in range(t.planes.start, t.planes.stop, LANES if p.by_planes else 1):
        for channel in range(t.channels.start, t.channels.stop, p.depth):
            read_patch(t, p, a.x, a.values + inputs, plane, channel)
            if not p.maximum and p.backward:
                divide(p, a.values + inputs, top, rows, left, columns)
            coming = next_patch(t, p, plane, channel)
            slide(p, a, p.w, t.w, rows, input_rows, pooled_rows, coming)
            slide(p, a, p.h, t.h, len(t.w), input_columns, pooled_columns, NOTHING)
            if not p.maximum and not p.backward:
                divide(p, a.values + results, t.h.start, len(t.h), t.w.start, len(t.w))
            write_patch(t, p, a.y, a.values + results, plane, channel)
            if p.with_indices:
                write_patch(t, p, a.indices, a.winners + results, plane, channel)
