"""Global pooling: one window covers the plane, so the lanes run along the window itself."""

from math import inf

from normviz.cpu.tuned.norm_arguments import BLOCK
from normviz.cpu.tuned.pool_arguments import Arrays, Plan, Tile
from normviz.cpu.tuned.simd.arrays import filled, lead, prefetch_near, present
from normviz.cpu.tuned.simd.jit import helper
from normviz.cpu.tuned.simd.vectors import larger, largest_lane, only, otherwise, sum_lanes, vectors

AHEAD = 2048  # elements to prefetch


@helper
def plane_maximum(a: Arrays, first: int, elements: int) -> float:
    best = filled(a.x, -inf)
    for i in vectors(first, first + elements):
        prefetch_near(a.x, i + AHEAD)
        best = larger(best, otherwise(i, a.x[i], -inf))
    return float(largest_lane(best))


@helper
def plane_winner(a: Arrays, first: int, elements: int, best: float) -> int:
    """The first element that holds the maximum, or the last that holds NaN."""
    element = 0 if best == best else elements - 1
    while a.x[first + element] != best and a.x[first + element] == a.x[first + element]:
        element += 1 if best == best else -1
    return element


def pool_planes(t: Tile, p: Plan, a: Arrays) -> None:
    """y = the maximum or the mean of each plane."""
    x, elements = a.x, p.d.size * p.h.size * p.w.size
    for plane in t.planes:
        first = plane * elements
        if p.maximum:
            a.y[plane] = best = plane_maximum(a, first, elements)
            if present(a.indices):
                a.indices[plane] = plane_winner(a, first, elements, best)
            continue
        total = 0.0
        for start in range(0, elements, BLOCK):
            block = filled(x, 0.0)
            for i in vectors(start, min(start + BLOCK, elements)):
                prefetch_near(x, i + (first + AHEAD))
                block += only(i, x[i + first])
            total += sum_lanes(block)
        a.y[plane] = total / elements


def plane_gradients(t: Tile, p: Plan, a: Arrays) -> None:
    """dx = dy at the plane's maximum, or dy/elements everywhere."""
    elements = p.d.size * p.h.size * p.w.size
    for plane in t.planes:
        first = plane * elements
        share = filled(a.dy, 0.0 if p.maximum else a.dy[plane] / elements)
        for i in vectors(first, first + elements, lead(a.dx, first, elements)):
            a.dx[i] = share
        if p.maximum:
            a.dx[first + plane_winner(a, first, elements, plane_maximum(a, first, elements))] = (
                a.dy[plane]
            )


def store_means(t: Tile, p: Plan, a: Arrays) -> None:
    """With channels last, a global average is instance norm's mean, and is found by its loops."""
    for i in vectors(t.planes.start * p.C, t.planes.stop * p.C):
        a.y[i] = a.means[i]
