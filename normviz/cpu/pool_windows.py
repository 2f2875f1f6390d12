"""Sliding a window, one axis at a time: first down the rows, then along the row that results.

A maximum and a sum both allow that, and a 3×3 window then costs 3 + 3 steps instead of 9.
"""

from math import inf
from typing import Any

from normviz.cpu.machine.cells import filled, prefetch, spaced
from normviz.cpu.machine.jit import helper
from normviz.cpu.machine.vectors import LANES, first_cell, larger, vectors
from normviz.cpu.pool_job import (
    LINES,
    Arrays,
    Plan,
    Tile,
    divisor,
    reads,
    taps_inside,
    windows_over,
)

ROWS_AT_ONCE = 8  # more streams than this, and the CPU no longer fetches them ahead


@helper
def join(p: Plan, u: Any, v: Any) -> Any:
    return larger(u, v) if p.maximum else u + v


def pool_windows(t: Tile, p: Plan, a: Arrays) -> None:
    """y = the maximum of each window, or its sum over the divisor."""
    x, y, C, w = a.x, a.y, p.C, p.w
    nothing = filled(x, -inf if p.maximum else 0.0)
    # The line holds the tile's columns of one row. Along w it holds their padding too.
    origin = t.w.start * w.stride - w.before
    span = (len(t.w) - 1) * w.stride + (w.kernel - 1) * w.dilation + 1
    left = max(origin, 0)
    cells = max(min(origin + span, w.size) - left, 0) * C
    padded = a.lines + LINES * t.worker * p.line
    line, divisors = padded + ((left - origin) * C if p.along_w else 0), padded + p.line
    for i in vectors(0, p.line):
        padded[i] = nothing
    if p.along_w and not p.maximum:
        for o in t.w:
            for c in range(C):
                divisors[(o - t.w.start) * C + c] = divisor(w, o, p.count_padding)

    row_cells, tap_cells = w.size * C, p.h.dilation * w.size * C
    ahead = max(p.h.stride * row_cells, 1024)
    for plane in t.planes:
        for od in t.d:
            d, depth = taps_inside(p.d, od)
            for oh in t.h:
                h, height = taps_inside(p.h, oh)
                begun = False
                for layer in range(depth):
                    top = ((plane * p.d.size + d + layer * p.d.dilation) * p.h.size + h) * row_cells
                    for done in range(0, height, ROWS_AT_ONCE):
                        first, rows = (
                            top + done * tap_cells + left * C,
                            min(height - done, ROWS_AT_ONCE),
                        )
                        for i in vectors(0, cells):
                            v = x[i + first]
                            for row in range(1, rows):
                                prefetch(x, i + (first + row * tap_cells + ahead))
                                v = join(p, v, x[i + (first + row * tap_cells)])
                            line[i] = join(p, line[i], v) if begun else v
                        begun = True
                for i in vectors(cells if begun else 0, cells + LANES):
                    line[i] = nothing

                out = ((plane * p.d.out + od) * p.h.out + oh) * w.out * C + t.w.start * C
                count = 1.0
                if not p.maximum:
                    count = divisor(p.d, od, p.count_padding) * divisor(p.h, oh, p.count_padding)
                if p.along_w:
                    for i in vectors(0, len(t.w) * C):
                        here = i + first_cell(i) * (w.stride - 1)
                        v = spaced(padded, here, w.stride)
                        for tap in range(1, w.kernel):
                            v = join(p, v, spaced(padded, here + tap * w.dilation * C, w.stride))
                        y[i + out] = v if p.maximum else v / (divisors[i] * count)
                    continue
                for o in t.w:
                    start, taps = taps_inside(w, o)
                    window = line + (start - left) * C
                    whole = 1.0 if p.maximum else count * divisor(w, o, p.count_padding)
                    for i in vectors(0, C):
                        v = window[i] if taps else nothing
                        for tap in range(1, taps):
                            v = join(p, v, window[i + tap * w.dilation * C])
                        y[i + out] = v if p.maximum else v / whole
                    out += C


def spread_averages(t: Tile, p: Plan, a: Arrays) -> None:
    """dx = Σ dy/divisor over the windows that read the cell. Each cell gathers, so none races."""
    dy, dx, C, w = a.dy, a.dx, p.C, p.w
    outputs = windows_over(w, t.w.start, t.w.stop)
    cells, reach = len(outputs) * C, (w.kernel - 1) * w.dilation
    line = a.lines + LINES * t.worker * p.line
    # Along w, each window's share goes where the window starts, with zeros between.
    starts, shares, origin = line + p.line, line + 2 * p.line, t.w.start + w.before - reach
    for i in vectors(0, p.line):
        starts[i] = 0.0
    if p.along_w:
        for o in outputs:
            for c in range(C):
                shares[(o - outputs.start) * C + c] = 1.0 / divisor(w, o, p.count_padding)
    placed = starts + (outputs.start * w.stride - origin) * C

    for plane in t.planes:
        for d in t.d:
            layers = windows_over(p.d, d, d + 1)
            for h in t.h:
                begun = False
                for od in layers:
                    for oh in windows_over(p.h, h, h + 1):
                        if not (reads(p.d, od, d) and reads(p.h, oh, h)):
                            continue
                        first = (
                            ((plane * p.d.out + od) * p.h.out + oh) * w.out + outputs.start
                        ) * C
                        count = divisor(p.d, od, p.count_padding) * divisor(
                            p.h, oh, p.count_padding
                        )
                        share = 1.0 / count
                        for i in vectors(0, cells):
                            v = dy[i + first] * share
                            line[i] = line[i] + v if begun else v
                        begun = True
                if not begun:
                    for i in vectors(0, cells):
                        line[i] = 0.0

                out = (((plane * p.d.size + d) * p.h.size + h) * w.size + t.w.start) * C
                if p.along_w:
                    if w.stride == 1:
                        for i in vectors(0, cells):
                            placed[i] = line[i] * shares[i]
                        for i in vectors(cells, cells + LANES):
                            placed[i] = 0.0
                    else:
                        for o in range(cells):
                            placed[o * w.stride] = line[o] * shares[o]
                    for i in vectors(0, len(t.w) * C):
                        v = starts[i]
                        for tap in range(1, w.kernel):
                            v += starts[i + tap * w.dilation * C]
                        dx[i + out] = v
                    continue
                for o in outputs:
                    window = line + (o - outputs.start) * C
                    share = 1.0 / divisor(w, o, p.count_padding)
                    for i in vectors(0, C):
                        shares[i + (o - outputs.start) * C] = window[i] * share
                for cell in t.w:
                    over = windows_over(w, cell, cell + 1)
                    for i in vectors(0, C):
                        v = filled(dy, 0.0)
                        for o in over:
                            if reads(w, o, cell):
                                v += shares[i + (o - outputs.start) * C]
                        dx[i + out] = v
                    out += C
