"""Max pooling that knows which cell won: for indices, for clamped edges, and going backward.

The taps are visited from last to first. A cell takes over unless it is smaller or a NaN holds
the place, so a tie goes to the first cell and among NaNs the last wins, as in PyTorch.
"""

from math import inf

from normviz.cpu.machine.cells import filled, lane_numbers, prefetch, present, spaced
from normviz.cpu.machine.jit import helper, outlined
from normviz.cpu.machine.vectors import LANES, first_cell, vectors, where
from normviz.cpu.pool_job import LINES, Arrays, Plan, Tile, taps_inside, windows_over
from normviz.geometry.windows import Axis


@helper
def taps_of(axis: Axis, o: int, clamp_edges: bool) -> tuple[int, int]:
    if clamp_edges:
        return o * axis.stride - axis.before, axis.kernel
    return taps_inside(axis, o)


@helper
def nearest(axis: Axis, start: int, tap: int) -> int:
    return min(max(start + tap * axis.dilation, 0), axis.size - 1)


@outlined
def find_winners(t: Tile, p: Plan, a: Arrays, plane: int, od: int, oh: int, outputs: range) -> None:
    """One row of outputs: each window's maximum, and its cell within the plane or −1."""
    x, C, w = a.x, p.C, p.w
    maxima, winners = a.lines + LINES * t.worker * p.line, a.winners + t.worker * p.line
    (d, depth), (h, height) = taps_of(p.d, od, p.clamp_edges), taps_of(p.h, oh, p.clamp_edges)
    base = plane * p.d.size * p.h.size * w.size
    ahead = max(p.h.stride * w.size * C, 1024)
    if p.along_w:
        stride = w.stride
        for i in vectors(0, len(outputs)):
            best, winner = filled(x, -inf), filled(winners, -1)
            start = (outputs.start + first_cell(i)) * stride - w.before
            here, lanes = i + (base - first_cell(i)), lane_numbers(winners) * stride
            for layer in range(depth - 1, -1, -1):
                for row in range(height - 1, -1, -1):
                    left = ((d + layer * p.d.dilation) * p.h.size + h + row * p.h.dilation) * w.size
                    prefetch(x, here + (left + start + ahead))
                    prefetch(x, here + (left + start + ahead + LANES))
                    for tap in range(w.kernel - 1, -1, -1):
                        column = start + tap * w.dilation
                        v = spaced(x, here + (left + column), stride)
                        loses = (v < best) | (best != best)
                        if column < 0 or column + (LANES - 1) * stride >= w.size:
                            loses = loses | (lanes < -column) | (lanes >= w.size - column)
                        best = where(loses, best, v)
                        winner = where(loses, winner, lanes + (left + column))
            maxima[i], winners[i] = best, winner
        return
    for o in outputs:
        start, taps = taps_of(w, o, p.clamp_edges)
        for i in vectors(0, C):
            best, winner = filled(x, -inf), filled(winners, -1)
            for layer in range(depth - 1, -1, -1):
                for row in range(height - 1, -1, -1):
                    left = (nearest(p.d, d, layer) * p.h.size + nearest(p.h, h, row)) * w.size
                    for tap in range(taps - 1, -1, -1):
                        cell = left + nearest(w, start, tap)
                        v = x[i + (base + cell) * C]
                        loses = (v < best) | (best != best)
                        best, winner = where(loses, best, v), where(loses, winner, cell)
            place = i + (o - outputs.start) * C
            maxima[place], winners[place] = best, winner


def pool_winners(t: Tile, p: Plan, a: Arrays) -> None:
    """y = the maximum of each window, and indices = where it lies."""
    maxima, winners = a.lines + LINES * t.worker * p.line, a.winners + t.worker * p.line
    for plane in t.planes:
        for od in t.d:
            for oh in t.h:
                find_winners(t, p, a, plane, od, oh, t.w)
                out = (((plane * p.d.out + od) * p.h.out + oh) * p.w.out + t.w.start) * p.C
                for i in vectors(0, len(t.w) * p.C):
                    a.y[i + out] = maxima[i]
                    if present(a.indices):
                        a.indices[i + out] = winners[i]


def route_gradients(t: Tile, p: Plan, a: Arrays) -> None:
    """Each dy goes to its window's winner. A tile adds only to its own cells, so none races."""
    C, winners = p.C, a.winners + t.worker * p.line
    slopes = a.lines + (LINES * t.worker + 1) * p.line
    outputs = windows_over(p.w, t.w.start, t.w.stop)
    first = (t.d.start * p.h.size + t.h.start) * p.w.size + t.w.start
    cells = len(t.d) * len(t.h) * len(t.w)  # they follow each other in the plane
    for plane in t.planes:
        box = (plane * p.d.size * p.h.size * p.w.size + first) * C
        sums = a.sums + (t.worker * p.box if p.box else box)
        for i in vectors(0, cells * C):
            sums[i] = 0.0
        for od in windows_over(p.d, t.d.start, t.d.stop):
            for oh in windows_over(p.h, t.h.start, t.h.stop):
                find_winners(t, p, a, plane, od, oh, outputs)
                row = (((plane * p.d.out + od) * p.h.out + oh) * p.w.out + outputs.start) * C
                for i in vectors(0, len(outputs) * C):
                    slopes[i] = a.dy[i + row]
                c = 0
                for j in range(len(outputs) * C):
                    cell = winners[j] - first
                    if 0 <= cell < cells:
                        sums[cell * C + c] += slopes[j]
                    c = c + 1 if c + 1 < C else 0
        if p.box:  # a 16-bit dx is summed in float32 and rounded once
            for i in vectors(0, cells * C):
                a.dx[i + box] = sums[i]
