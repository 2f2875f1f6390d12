"""What a pool's loops are given, and the arithmetic of one axis that they share."""

from math import inf
from typing import Any, NamedTuple

from normviz.cpu.tuned.simd.arguments import (
    IndexScratch,
    Indices,
    SumScratch,
    Table,
    Tensor,
)
from normviz.cpu.tuned.simd.jit import helper
from normviz.cpu.tuned.simd.vectors import larger
from normviz.geometry.windows import Axis


class Tile(NamedTuple):
    """A box in some planes: of outputs going forward, and of inputs going backward."""

    worker: int
    done: int
    part: int
    planes: range
    d: range
    h: range
    w: range


class Plan(NamedTuple):
    d: Axis
    h: Axis
    w: Axis
    C: int
    maximum: bool
    count_padding: bool
    clamp_edges: bool
    along_w: bool  # a vector holds neighbours along a row; otherwise, the channels of one element
    line: int  # elements in each of a worker's lines
    batch: int  # short rows that share a line
    pitch: int  # elements from one of those to the next
    stack: int  # small planes that share a line and a box, going backward from saved indices
    ahead: int  # elements to prefetch
    box: int  # elements in each worker's `sums`, or 0 if the sums go straight to dx


class Arrays(NamedTuple):
    x: Tensor
    y: Tensor
    indices: Indices
    dy: Tensor
    dx: Tensor
    lines: SumScratch
    winners: IndexScratch
    sums: Table
    means: Table
    strays: Indices  # one count for each worker. They sum to 0 if every index is in its window


LINES, INDEX_LINES = 3, 4  # that each worker has in `lines` and in `winners`


@helper
def neutral(p: Any) -> float:
    return -inf if p.maximum else 0.0


@helper
def join(p: Any, u: Any, v: Any) -> Any:
    return larger(u, v) if p.maximum else u + v


@helper
def steps_to(distance: int, step: int) -> int:
    """How many steps cover a distance, if it is positive."""
    if distance <= 0:
        return 0
    return distance if step == 1 else (distance + step - 1) // step


@helper
def part_inside(axis: Axis, o: int) -> tuple[int, int]:
    """The first element of the axis that window o reads, and how many it reads."""
    start = o * axis.stride - axis.before
    skipped = steps_to(-start, axis.dilation)
    taps = min(steps_to(axis.size - start, axis.dilation), axis.kernel)
    return start + skipped * axis.dilation, max(taps - skipped, 0)


@helper
def divisor(axis: Axis, o: int, count_padding: bool) -> int:
    """This axis's factor of an average's divisor. Taps past the padding never count."""
    if not count_padding:
        return max(part_inside(axis, o)[1], 1)
    room = axis.before + axis.size + axis.after - o * axis.stride
    return max(min(steps_to(room, axis.dilation), axis.kernel), 1)


@helper
def rows_averaged(p: Plan, od: int, oh: int) -> float:
    """The factor of the divisor that a whole row of outputs shares."""
    return float(divisor(p.d, od, p.count_padding)) * divisor(p.h, oh, p.count_padding)


@helper
def windows_over(axis: Axis, start: int, stop: int) -> range:
    """The windows that span any of these elements."""
    first = steps_to(start + axis.before - (axis.kernel - 1) * axis.dilation, axis.stride)
    return range(first, min(steps_to(stop + axis.before, axis.stride), axis.out))


@helper
def reads(axis: Axis, o: int, element: int) -> bool:
    """Does a window that spans the element also read it? A dilated one may step over it."""
    return axis.dilation == 1 or (element + axis.before - o * axis.stride) % axis.dilation == 0
