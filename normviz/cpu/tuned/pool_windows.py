"""Sliding a window, one axis at a time: first down the rows, then along the row that results.

A maximum and a sum both allow that, and a 3×3 window then costs 3 + 3 steps instead of 9.
"""

from typing import Any

from normviz.cpu.tuned.pool_arguments import (
    LINES,
    Arrays,
    Plan,
    Tile,
    divisor,
    join,
    neutral,
    part_inside,
    rows_averaged,
)
from normviz.cpu.tuned.simd.arrays import filled, lead, prefetch_near, spaced
from normviz.cpu.tuned.simd.jit import helper
from normviz.cpu.tuned.simd.vectors import LANES, start_of, vectors

ROWS_AT_ONCE = 16  # joined in the compute type, before the line takes over
NEW_ROWS = 8  # of those. With more streams from memory, the CPU no longer fetches them ahead


@helper
def join_rows(p: Plan, x: Any, corner: int, od: int, oh: int, line: Any, length: int) -> None:
    """Down the window: line = the maximum or the sum of the rows that outputs (od, oh) read."""
    (d, depth), (h, height) = part_inside(p.d, od), part_inside(p.h, oh)
    width, begun = p.w.size * p.C, False
    gap = p.h.dilation * width
    at_once = min(p.h.kernel, NEW_ROWS if p.h.stride > NEW_ROWS else ROWS_AT_ONCE)
    for layer in range(depth):
        top = corner + ((d + layer * p.d.dilation) * p.h.size + h) * width
        for done in range(0, height, at_once):
            last, rows = top + (min(done + at_once, height) - 1) * gap, min(height - done, at_once)
            for i in vectors(0, length):
                prefetch_near(x, i + (last + p.ahead))
                v = x[i + last]
                for up in range(1, at_once):  # a count that the compiler may know
                    if up < rows:
                        if up < p.h.stride:  # otherwise the window above has read this row
                            prefetch_near(x, i + (last - up * gap + p.ahead))
                        v = join(p, v, x[i + (last - up * gap)])
                if begun:  # two statements, since a long sum's line is wider than v
                    line[i] = join(p, line[i], v)
                else:
                    line[i] = v
            begun = True
    for i in vectors(length if begun else 0, length + LANES):
        line[i] = neutral(p)


@helper
def join_neighbours(
    t: Tile, p: Plan, y: Any, out: int, line: Any, divisors: Any, rows: float
) -> None:
    """Along a line that holds its padding too. A vector holds neighbouring outputs."""
    w, length = p.w, (t.w.stop - t.w.start) * p.C
    for i in vectors(0, length, lead(y, out, length)):
        here = i + start_of(i) * (w.stride - 1)
        v = spaced(line, here, w.stride)
        for tap in range(1, w.kernel):
            v = join(p, v, spaced(line, here + tap * w.dilation * p.C, w.stride))
        y[i + out] = v if p.maximum else v / (divisors[i] * rows)


@helper
def join_channels(t: Tile, p: Plan, y: Any, out: int, line: Any, left: int, rows: float) -> None:
    """Along a line that starts at column `left`. A vector holds the channels of one output."""
    for o in t.w:
        start, taps = part_inside(p.w, o)
        window = line + (start - left) * p.C
        whole = 1.0 if p.maximum else rows * divisor(p.w, o, p.count_padding)
        for i in vectors(0, p.C):
            v = window[i] if taps else filled(line, neutral(p))
            for tap in range(1, taps):
                v = join(p, v, window[i + tap * p.w.dilation * p.C])
            y[i + out] = v if p.maximum else v / whole
        out += p.C


def pool_windows(t: Tile, p: Plan, a: Arrays) -> None:
    """y = the maximum of each window, or its sum over the divisor."""
    C, w = p.C, p.w
    # The tile's windows span the columns from `origin` to `right`, and x's own start at `left`.
    origin = t.w.start * w.stride - w.before
    right = (t.w.stop - 1) * w.stride - w.before + (w.kernel - 1) * w.dilation + 1
    left = max(origin, 0)
    length = max(min(right, w.size) - left, 0) * C
    margin = (min(left, right) - origin) * C if p.along_w else 0
    divisors = a.lines + LINES * t.worker * p.line
    lines = divisors + p.line
    if p.along_w:
        for i in vectors(0, p.line):
            lines[i] = neutral(p)
    if p.along_w and not p.maximum:
        for o in t.w:
            for i in vectors(0, C):
                divisors[i + (o - t.w.start) * C] = divisor(w, o, p.count_padding)

    for plane in t.planes:
        corner = (plane * p.d.size * p.h.size * w.size + left) * C
        for od in t.d:
            # Short rows go in batches: a line that was only just stored is slow to read askew.
            for top in range(t.h.start, t.h.stop, p.batch):
                batch = range(top, min(top + p.batch, t.h.stop))
                for oh in batch:
                    line = lines + ((oh - top) * p.pitch + margin)
                    join_rows(p, a.x, corner, od, oh, line, length)
                for oh in batch:
                    line = lines + (oh - top) * p.pitch
                    out = (((plane * p.d.out + od) * p.h.out + oh) * w.out + t.w.start) * C
                    rows = 1.0 if p.maximum else rows_averaged(p, od, oh)
                    if p.along_w:
                        join_neighbours(t, p, a.y, out, line, divisors, rows)
                    else:
                        join_channels(t, p, a.y, out, line, left, rows)
