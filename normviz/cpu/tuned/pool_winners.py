"""Max pooling that knows which element won: for indices, for clamped edges, and going backward.

An element takes over only if it is larger, so a tie goes to the first. Windows whose maximum is NaN
or −inf are rare, and are looked at again one element at a time.
"""

from math import inf

from normviz.cpu.tuned.pool_arguments import (
    INDEX_LINES,
    LINES,
    Arrays,
    Plan,
    Tile,
    part_inside,
)
from normviz.cpu.tuned.simd.arrays import filled, lane_numbers, prefetch_near, present, spaced
from normviz.cpu.tuned.simd.jit import helper, outlined
from normviz.cpu.tuned.simd.vectors import (
    LANES,
    any_lane,
    larger,
    only,
    start_of,
    vectors,
    where,
)
from normviz.geometry.windows import Axis


@helper
def taps_of(axis: Axis, o: int, clamp_edges: bool) -> tuple[int, int]:
    if clamp_edges:
        return o * axis.stride - axis.before, axis.kernel
    return part_inside(axis, o)


@helper
def element_of(p: Plan, axis: Axis, start: int, tap: int) -> int:
    element = start + tap * axis.dilation
    return min(max(element, 0), axis.size - 1) if p.clamp_edges else element


@outlined
def odd_winner(p: Plan, a: Arrays, first: int, od: int, oh: int, ow: int) -> int:
    """As in PyTorch: the last NaN, or else the first element. An empty window has −1."""
    (d, depth), (h, height) = taps_of(p.d, od, p.clamp_edges), taps_of(p.h, oh, p.clamp_edges)
    (w, width), winner = taps_of(p.w, ow, p.clamp_edges), -1
    for tap in range(depth * height * width):
        row = element_of(p, p.d, d, tap // width // height) * p.h.size
        row += element_of(p, p.h, h, tap // width % height)
        element = row * p.w.size + element_of(p, p.w, w, tap % width)
        if winner < 0 or a.x[first + element * p.C] != a.x[first + element * p.C]:
            winner = element
    return winner


@outlined
def find_winners(t: Tile, p: Plan, a: Arrays, plane: int, od: int, oh: int, outputs: range) -> None:
    """One row of outputs: each window's maximum, and its element within the plane.

    With the lanes along w, columns and winners count single channels, not whole elements.
    """
    x, C, w, count = a.x, p.C, p.w, outputs.stop - outputs.start
    maxima, winners = (
        a.lines + LINES * t.worker * p.line,
        a.winners + INDEX_LINES * t.worker * p.line,
    )
    (d, depth), (h, height) = taps_of(p.d, od, p.clamp_edges), taps_of(p.h, oh, p.clamp_edges)
    width, stride, gap, odd = w.size * C, w.stride, w.dilation * C, filled(x, 0.0)
    base, ahead = plane * p.d.size * p.h.size * width, max(p.h.stride * width, 1024)
    lanes = lane_numbers(winners) * stride
    for i in vectors(0, count * C if p.along_w else 0):
        best, winner = filled(x, -inf), filled(winners, 0)
        start = (outputs.start * C + start_of(i)) * stride - w.before * C
        stop, here = start + w.kernel * gap, i + (base - start_of(i))
        at_edge = start < 0 or stop - gap + (LANES - 1) * stride >= width
        for layer in range(depth):
            left = ((d + layer * p.d.dilation) * p.h.size + h) * width
            for _ in range(height):
                prefetch_near(x, here + (left + start + ahead))
                prefetch_near(x, here + (left + start + ahead + LANES))
                column = start
                while column < stop:
                    v = spaced(x, here + (left + column), stride)
                    if at_edge:
                        v = where(lanes < -column, -inf, v)
                        v = where(lanes < width - column, v, -inf)
                    winner = where(v > best, left + column, winner)
                    best, column = larger(best, v), column + gap
                left += p.h.dilation * width
        maxima[i], winners[i] = best, winner + lanes
        odd = where(only(i, best) > -inf, odd, 1.0)
    for o in range(0 if p.along_w else count):
        start, taps = taps_of(w, outputs.start + o, p.clamp_edges)
        for i in vectors(0, C):
            best, winner = filled(x, -inf), filled(winners, 0)
            for layer in range(depth):
                for row in range(height):
                    left = (
                        element_of(p, p.d, d, layer) * p.h.size + element_of(p, p.h, h, row)
                    ) * w.size
                    for tap in range(taps):
                        element = left + element_of(p, w, start, tap)
                        prefetch_near(x, i + (base + element * C + ahead))
                        v = x[i + (base + element * C)]
                        best, winner = larger(best, v), where(v > best, element, winner)
            maxima[i + o * C], winners[i + o * C] = best, winner
            odd = where(only(i, best) > -inf, odd, 1.0)
    for j in range(count * C if any_lane(odd > 0.0) else 0):
        if not maxima[j] > -inf:
            element = odd_winner(p, a, base + j % C, od, oh, outputs.start + j // C)
            winners[j] = element * C + j % C if p.along_w else element


def pool_winners(t: Tile, p: Plan, a: Arrays) -> None:
    """y = the maximum of each window, and indices = where it lies."""
    maxima, winners = (
        a.lines + LINES * t.worker * p.line,
        a.winners + INDEX_LINES * t.worker * p.line,
    )
    for plane in t.planes:
        for od in t.d:
            for oh in t.h:
                find_winners(t, p, a, plane, od, oh, t.w)
                out = (((plane * p.d.out + od) * p.h.out + oh) * p.w.out + t.w.start) * p.C
                for i in vectors(0, len(t.w) * p.C):
                    a.y[i + out] = maxima[i]
                    if present(a.indices):
                        a.indices[i + out] = winners[i]
