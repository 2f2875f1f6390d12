"""Max pooling's backward pass: each dy goes to its window's winner, which is found again.

A tile is a box of dx. It visits every window that reaches into it and adds only to its own
elements, so no two threads write to one place, and each sum keeps the order of the outputs.
"""

from typing import Any

from normviz.cpu.tuned.pool_arguments import (
    INDEX_LINES,
    LINES,
    Arrays,
    Plan,
    Tile,
    part_inside,
    windows_over,
)
from normviz.cpu.tuned.pool_winners import find_winners
from normviz.cpu.tuned.simd.arrays import lane_numbers, lead, prefetch_near, present
from normviz.cpu.tuned.simd.jit import helper, outlined
from normviz.cpu.tuned.simd.vectors import (
    LANES,
    start_of,
    vectors,
    where,
)

AHEAD = 256  # outputs to prefetch: a kilobyte of dy


@helper
def box_of(t: Tile, p: Plan) -> tuple[int, int]:
    """The tile's first position within its plane, and how many follow from there."""
    first = (t.d.start * p.h.size + t.h.start) * p.w.size + t.w.start
    return first, len(t.d) * len(t.h) * len(t.w)


@helper
def start_sums(t: Tile, p: Plan, a: Arrays, plane: int, count: int) -> tuple[Any, int]:
    """Zeroed sums from the start of the tile's box in a plane, and where that lies in dx."""
    start = (plane * p.d.size * p.h.size * p.w.size + box_of(t, p)[0]) * p.C
    sums = a.sums + (t.worker * p.box if p.box else start)
    for i in vectors(0, count):
        sums[i] = 0.0
    return sums, start


@helper
def finish_sums(p: Plan, a: Arrays, sums: Any, start: int, count: int) -> None:
    """Copy the sums to dx, unless they were made there."""
    if p.box:
        for i in vectors(0, count, lead(a.dx, start, count)):
            a.dx[i + start] = sums[i]


@helper
def queue_of(t: Tile, p: Plan, a: Arrays) -> tuple[Any, Any]:
    """A worker's queue of additions: their places in the tile's box, and their amounts."""
    return a.winners + (INDEX_LINES * t.worker + 1) * p.line, a.lines + LINES * t.worker * p.line


@helper
def queue(places: Any, amounts: Any, i: Any, place: Any, dy: Any, count: int) -> None:
    """Note where each dy is to be added. One for another tile becomes a zero for this one."""
    elsewhere = (place < 0) | (place > count - 1)
    places[i], amounts[i] = where(elsewhere, 0, place), where(elsewhere, 0.0, dy)


@outlined
def add_queued(t: Tile, p: Plan, a: Arrays, sums: Any, count: int, following: int) -> None:
    """Empty the queue, and meanwhile prefetch as many outputs from `following` on.

    With few channels, neighbours in the queue often share a winner, and each addition would wait
    for the last. So the additions come from the queue's four quarters in turn.
    """
    places, amounts = queue_of(t, p, a)
    whole = count // LANES * LANES
    gap, step = (whole // 4, 1) if p.C < LANES else (1, 4)
    for i in vectors(0, whole):
        prefetch_near(a.dy, i + following)
        if present(a.indices):
            prefetch_near(a.indices, i + following)
        for turn in range(4):
            first = (start_of(i) // 4 + turn) * step
            for quarter in range(4):
                j = first + quarter * gap
                sums[places[j]] += amounts[j]
    for j in range(whole, count):
        sums[places[j]] += amounts[j]


@outlined
def add_by_channel(t: Tile, p: Plan, a: Arrays, sums: Any, od: int, oh: int, row: int) -> None:
    """With many channels, each position of a window takes a vector of dy, but only where it won."""
    C, winners = p.C, a.winners + INDEX_LINES * t.worker * p.line
    first, positions = box_of(t, p)
    (d, depth), (h, height) = part_inside(p.d, od), part_inside(p.h, oh)
    for ow in windows_over(p.w, t.w.start, t.w.stop):
        w, width = part_inside(p.w, ow)
        for layer in range(depth):
            for k in range(height):
                left = ((d + layer * p.d.dilation) * p.h.size + h + k * p.h.dilation) * p.w.size
                for column in range(width):
                    position = left + w + column * p.w.dilation
                    if first <= position < first + positions:
                        channels = sums + (position - first) * C
                        for i in vectors(0, C):
                            channels[i] += where(winners[i] == position, a.dy[i + row], 0.0)
        winners, row = winners + C, row + C


def route_gradients(t: Tile, p: Plan, a: Arrays) -> None:
    """dx, with each row of winners found again from x."""
    C, (first, positions) = p.C, box_of(t, p)
    winners = a.winners + INDEX_LINES * t.worker * p.line
    places, amounts = queue_of(t, p, a)
    outputs = windows_over(p.w, t.w.start, t.w.stop)
    runs, length = (1, len(outputs) * C) if p.along_w else (len(outputs), C)
    for plane in t.planes:
        sums, start = start_sums(t, p, a, plane, positions * C)
        for od in windows_over(p.d, t.d.start, t.d.stop):
            for oh in windows_over(p.h, t.h.start, t.h.stop):
                row = (((plane * p.d.out + od) * p.h.out + oh) * p.w.out + outputs.start) * C
                for i in vectors(row, row + len(outputs) * C):
                    prefetch_near(a.dy, i + AHEAD)
                find_winners(t, p, a, plane, od, oh, outputs)
                if not p.along_w and C >= LANES:
                    add_by_channel(t, p, a, sums, od, oh, row)
                    continue
                for run in range(runs):
                    for i in vectors(0, length):
                        here = i + run * C
                        place = winners[here]
                        if not p.along_w:
                            place = place * C + lane_numbers(winners) + start_of(i)
                        dy = a.dy[here + row]
                        queue(places, amounts, here, place - first * C, dy, positions * C)
                add_queued(t, p, a, sums, len(outputs) * C, row + p.w.out * C)
        finish_sums(p, a, sums, start, positions * C)
