"""Average pooling's backward pass: dx = Σ dy/divisor over the windows that read an element.

Each element gathers its own sum, so no two threads write to one place. As going forward, the sum
runs first down the rows of dy, and then along the row that results.
"""

from typing import Any

from normviz.cpu.tuned.pool_arguments import (
    LINES,
    Arrays,
    Plan,
    Tile,
    divisor,
    reads,
    rows_averaged,
    windows_over,
)
from normviz.cpu.tuned.simd.arrays import filled, lead, prefetch_near
from normviz.cpu.tuned.simd.jit import helper
from normviz.cpu.tuned.simd.vectors import only, vectors


@helper
def sum_rows(
    t: Tile, p: Plan, dy: Any, plane: int, d: int, h: int, line: Any, divisors: Any
) -> None:
    """line = Σ dy/divisor over the rows of windows that read row (d, h) of x."""
    outputs = windows_over(p.w, t.w.start, t.w.stop)
    length, begun = len(outputs) * p.C, False
    for od in windows_over(p.d, d, d + 1):
        for oh in windows_over(p.h, h, h + 1):
            if reads(p.d, od, d) and reads(p.h, oh, h):
                row = (((plane * p.d.out + od) * p.h.out + oh) * p.w.out + outputs.start) * p.C
                rows = rows_averaged(p, od, oh)
                for i in vectors(0, length):
                    prefetch_near(dy, i + (row + p.ahead))
                    share = dy[i + row] / (divisors[i] * rows)
                    line[i] = line[i] + share if begun else share
                begun = True
    if not begun:
        for i in vectors(0, length):
            line[i] = 0.0


@helper
def sum_neighbours(t: Tile, p: Plan, line: Any, starts: Any) -> None:
    """Turn a line of the windows' shares into a row of dx, with neighbours in each vector.

    Each share goes where its window starts, with zeros between. An element then sums its taps.
    """
    w, outputs = p.w, windows_over(p.w, t.w.start, t.w.stop)
    origin = t.w.start + w.before - (w.kernel - 1) * w.dilation
    placed = starts + (outputs.start * w.stride - origin) * p.C
    if w.stride == 1:
        for i in vectors(0, len(outputs) * p.C):
            placed[i] = only(i, line[i])
    else:
        for o in range(len(outputs)):
            placed[o * w.stride] = line[o]
    for i in vectors(0, len(t.w) * p.C):
        v = starts[i]
        for tap in range(1, w.kernel):
            v += starts[i + tap * w.dilation * p.C]
        line[i] = v


@helper
def sum_channels(t: Tile, p: Plan, line: Any, dx: Any, out: int) -> None:
    """Write a row of dx, with the channels of one position in each vector."""
    first = windows_over(p.w, t.w.start, t.w.stop).start
    for column in t.w:
        over = windows_over(p.w, column, column + 1)
        for i in vectors(0, p.C):
            v = filled(line, 0.0)
            for o in over:
                if reads(p.w, o, column):
                    v += line[i + (o - first) * p.C]
            dx[i + out] = v
        out += p.C


def average_gradients(t: Tile, p: Plan, a: Arrays) -> None:
    line = a.lines + LINES * t.worker * p.line
    starts, divisors = line + p.line, line + 2 * p.line
    outputs, length = windows_over(p.w, t.w.start, t.w.stop), len(t.w) * p.C
    for i in vectors(0, p.line):
        starts[i] = 0.0
    for o in outputs:
        for i in vectors(0, p.C):
            divisors[i + (o - outputs.start) * p.C] = divisor(p.w, o, p.count_padding)

    for plane in t.planes:
        for d in t.d:
            above = -1, -1
            for h in t.h:
                rows = windows_over(p.h, h, h + 1)
                # A row that lies in the same windows as the row above gets the same line.
                if (rows.start, rows.stop) != above or p.h.dilation > 1:
                    above = rows.start, rows.stop
                    sum_rows(t, p, a.dy, plane, d, h, line, divisors)
                    if p.along_w:
                        sum_neighbours(t, p, line, starts)
                out = (((plane * p.d.size + d) * p.h.size + h) * p.w.size + t.w.start) * p.C
                if p.along_w:
                    for i in vectors(0, length, lead(a.dx, out, length)):
                        a.dx[i + out] = line[i]
                else:
                    sum_channels(t, p, line, a.dx, out)
