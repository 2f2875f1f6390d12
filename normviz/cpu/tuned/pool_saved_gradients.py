"""Max pooling's backward pass from saved indices, in the same boxes as `pool_max_gradients`.

The indices come from the caller. One that is not in its window, even −1, takes no gradient and is
noted in `a.strays`.
"""

from typing import Any

from normviz.cpu.tuned.pool_arguments import INDEX_LINES, Arrays, Plan, Tile, windows_over
from normviz.cpu.tuned.pool_max_gradients import (
    add_queued,
    box_of,
    finish_sums,
    queue,
    queue_of,
    start_sums,
)
from normviz.cpu.tuned.simd.arrays import filled, lane_numbers
from normviz.cpu.tuned.simd.jit import helper
from normviz.cpu.tuned.simd.vectors import (
    any_lane,
    converted,
    floor,
    only,
    start_of,
    vectors,
    where,
)
from normviz.geometry.windows import Axis


@helper
def divided(number: Any, size: int) -> tuple[Any, Any]:
    """Quotient and remainder in floating point, since CPUs divide no integer vectors.

    The half keeps the product away from a whole number: float32 is then exact up to 2²¹.
    """
    quotient = floor((number + 0.5) * (1.0 / size))
    return quotient, number - quotient * size


@helper
def misses(axis: Axis, offset: Any) -> Any:
    """In which lanes is an offset from a window's start none of the window's taps?"""
    missed = offset * (offset - (axis.kernel - 1) * axis.dilation) > 0  # outside the two roots
    if axis.dilation > 1:
        missed |= divided(offset, axis.dilation)[1] > 0
    return missed


@helper
def outside_window(p: Plan, index: Any, front: int, top: Any, left: Any) -> Any:
    """In which lanes does an index name no element of the window that starts at this corner?"""
    outside = index * (index - (p.d.size * p.h.size * p.w.size - 1)) > 0
    row, column = divided(index, p.w.size)
    if p.d.size > 1 or front != 0:
        layer, row = divided(row, p.h.size)
        outside |= misses(p.d, layer - front)
    return outside | misses(p.h, row - top) | misses(p.w, column - left)


@helper
def describe_batch(t: Tile, p: Plan, a: Arrays, outputs: range) -> tuple[Any, Any, Any]:
    """For each output in a batch: an offset, and its window's first row and column.

    The offset is its channel, plus the start of its plane in a stack. Rows count from the batch's
    first window.
    """
    offsets = a.winners + INDEX_LINES * t.worker * p.line
    tops, lefts = offsets + 2 * p.line, offsets + 3 * p.line
    length = len(outputs) * p.C
    for o in outputs:
        for i in vectors(0, p.C):
            here = i + (o - outputs.start) * p.C
            offsets[here] = lane_numbers(offsets) + start_of(i)
            lefts[here] = o * p.w.stride - p.w.before
    for row in range(p.batch):
        for i in vectors(0, length):
            here = i + row * length
            offsets[here], lefts[here], tops[here] = offsets[i], lefts[i], row * p.h.stride
    for plane in range(1, p.stack):
        for i in vectors(0, p.batch * length):
            here = i + plane * p.batch * length
            offsets[here] = offsets[i] + plane * p.h.size * p.w.size * p.C
            lefts[here], tops[here] = lefts[i], tops[i]
    return offsets, tops, lefts


def scatter_gradients(t: Tile, p: Plan, a: Arrays) -> None:
    """Check and queue a batch of outputs with vectors, and then add them one by one."""
    C, (first, positions) = p.C, box_of(t, p)
    rows, outputs = windows_over(p.h, t.h.start, t.h.stop), windows_over(p.w, t.w.start, t.w.stop)
    offsets, tops, lefts = describe_batch(t, p, a, outputs)
    places, amounts = queue_of(t, p, a)
    zero = strays = filled(amounts, 0.0)
    for plane in range(t.planes.start, t.planes.stop, p.stack):
        planes = min(p.stack, t.planes.stop - plane)
        box = planes * positions * C
        sums, start = start_sums(t, p, a, plane, box)
        for od in windows_over(p.d, t.d.start, t.d.stop):
            front = od * p.d.stride - p.d.before
            for oh in range(rows.start, rows.stop, p.batch):
                batch = (((plane * p.d.out + od) * p.h.out + oh) * p.w.out + outputs.start) * C
                count = planes * min(p.batch, rows.stop - oh) * len(outputs) * C
                for i in vectors(0, count):
                    index = converted(a.indices[i + batch], zero)
                    top = converted(tops[i], zero) + (oh * p.h.stride - p.h.before)
                    outside = outside_window(p, index, front, top, converted(lefts[i], zero))
                    strays += only(i, where(outside, 1.0, zero))
                    place = (index - first) * C + converted(offsets[i], zero)
                    place = where(outside, -1.0, place)  # or it could reach a neighbour in a stack
                    queue(places, amounts, i, place, a.dy[i + batch], box)
                add_queued(t, p, a, sums, count, batch + count)
        finish_sums(p, a, sums, start, box)
    if any_lane(strays > 0):
        a.strays[t.worker] = 1
