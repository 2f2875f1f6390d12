"""The pools and their gradients.

A window is a box, so its sum or its maximum can be taken one axis after another. Memory then
grows with the tensor, and not with the window. x is shaped (N, C, *space) throughout.
"""

from collections.abc import Iterator
from functools import reduce
from math import prod
from typing import NamedTuple

import numpy as np

from normviz.geometry.arrays import Array, Shape


class Ranges(NamedTuple):
    """What each output reads along one axis: `length[o]` positions, `step` apart, from `first[o]`.

    Positions below 0 or from `size` on lie outside x. Those from `-before` up to `size + after`
    are its padding.
    """

    size: int
    first: Array
    length: Array
    step: int = 1
    before: int = 0
    after: int = 0
    clamp: bool = False  # a position outside reads the nearest element

    def within(self, low: int, high: int) -> Array:
        """How many of each output's positions lie in low <= position < high."""
        skipped = np.maximum(-((self.first - low) // self.step), 0)
        reached = np.minimum(-((self.first - high) // self.step), self.length)
        counts: Array = np.maximum(reached - skipped, 0)
        return counts

    @property
    def span(self) -> tuple[int, int]:
        """The first position of any window, and the one after the last."""
        return int(self.first.min()), int((self.first + (self.length - 1) * self.step).max()) + 1

    @property
    def overlap_much(self) -> bool:
        """Are the windows of one length, and do they read each position over 4 times?

        Windows that lie mostly outside x do not count: their span would outgrow the tensor.
        """
        if not self.first.size or np.ptp(self.length):
            return False
        low, high = self.span
        return bool(self.length.sum() > 4 * (high - low) and high - low <= 4 * self.size)

    def positions(self) -> Iterator[Array]:
        """Tables shaped (some of the window, outputs), with `size` where nothing is read."""
        longest = int(self.length.max(initial=1))
        block = max(self.size // max(len(self.first), 1), 16 if self.size < 64 else 1)
        for start in range(0, longest, block):
            k = np.arange(start, min(start + block, longest))[:, None]
            position = self.first + k * self.step
            if self.clamp:
                position = position.clip(0, self.size - 1)
            inside = (k < self.length) & (position >= 0) & (position < self.size)
            yield np.where(inside, position, self.size)


Box = tuple[Ranges, ...]  # one for each spatial axis


class Window(NamedTuple):
    """One entry per spatial axis. `padding` is (before, after) pairs or a "same" rule."""

    kernel: Shape
    stride: Shape
    dilation: Shape
    padding: tuple[tuple[int, int], ...] | str
    ceil_mode: bool

    @property
    def reach(self) -> Shape:
        return tuple((k - 1) * d + 1 for k, d in zip(self.kernel, self.dilation, strict=True))


def to_nchw(x: Array, layout: str) -> Array:
    if layout == "nc4hw4":
        return np.moveaxis(x, -1, 2).reshape(x.shape[0], x.shape[1] * 4, *x.shape[2:-1])
    return np.moveaxis(x, -1, 1) if layout == "nhwc" else x


def from_nchw(x: Array, layout: str) -> Array:
    if layout == "nc4hw4":
        return np.moveaxis(x.reshape(x.shape[0], x.shape[1] // 4, 4, *x.shape[2:]), 2, -1)
    return np.moveaxis(x, 1, -1) if layout == "nhwc" else x


def extent(window: Window, axis: int, size: int) -> tuple[int, int, range]:
    """The padding before and after one axis, and where windows start in the padded axis."""
    reach, stride = window.reach[axis], window.stride[axis]
    if isinstance(window.padding, str):
        starts = range(0, size, stride)
        less, odd = divmod(max(starts[-1] + reach - size, 0), 2)
        before, after = (less, less + odd)[:: 1 if window.padding == "same_upper" else -1]
        return before, after, starts
    before, after = window.padding[axis]
    overhang = stride - 1 if window.ceil_mode else 0
    starts = range(0, before + size + after + overhang - reach + 1, stride)
    dropped = window.ceil_mode and starts[-1] >= before + size
    return before, after, starts[:-1] if dropped else starts


def sliding(window: Window, space: Shape, clamp: bool = False) -> Box:
    """The ranges of a window that slides over a plane of shape `space`."""
    box = []
    for axis, size in enumerate(space):
        before, after, starts = extent(window, axis, size)
        first = np.arange(starts.start, starts.stop, starts.step) - before
        length = np.full(len(first), window.kernel[axis])
        box.append(Ranges(size, first, length, window.dilation[axis], before, after, clamp))
    return tuple(box)


def adaptive(space: Shape, outputs: Shape) -> Box:
    """Each output covers an equal share of the axis, and reads every element that it touches."""
    box = []
    for size, out in zip(space, outputs, strict=True):
        whole, part = np.divmod(np.arange(out + 1) * size, out)  # the shares' edges
        first, stop = whole[:-1], whole[1:] + (part[1:] > 0)
        box.append(Ranges(size, first, stop - first))
    return tuple(box)


def window_values(x: Array, axis: int, ranges: Ranges, outside: complex) -> Iterator[Array]:
    """What the windows along one axis read, shaped (some of the window, outputs, *other axes)."""
    lines = x.swapaxes(0, axis)
    padded = np.empty((ranges.size + 1, *lines.shape[1:]), x.dtype)
    padded[:-1], padded[-1] = lines, outside
    for positions in ranges.positions():
        yield padded.take(positions, 0)


def window_parts(
    x: Array, axis: int, ranges: Ranges, join: np.ufunc, outside: complex
) -> Iterator[Array]:
    """Windows of one length in joined parts of 1, 2, 4, ... positions: 13 is 1 + 4 + 8.

    Two neighbouring parts make one of the next size, so k positions take about log2(k) passes.
    """
    start, left = ranges.first - ranges.first.min(), int(ranges.length[0])
    positions = np.arange(*ranges.span)
    each = Ranges(ranges.size, positions, np.ones_like(positions), clamp=ranges.clamp)
    parts, reach = next(window_values(x, axis, each, outside))[0], ranges.step
    while left:
        if left % 2:
            yield parts.take(start, 0)
            start = start + reach
        if left := left // 2:
            parts, reach = join(parts[:-reach], parts[reach:]), 2 * reach


def pool_axis(x: Array, axis: int, ranges: Ranges, join: np.ufunc, outside: complex) -> Array:
    if ranges.overlap_much:
        parts = window_parts(x, axis, ranges, join, outside)
    else:
        tables = window_values(x, axis, ranges, outside)
        parts = (join.reduce(v) if len(v) > 1 else v[0] for v in tables)
    pooled: Array = reduce(join, parts)
    return pooled.swapaxes(0, axis)


def pool(x: Array, box: Box, join: np.ufunc, outside: complex) -> Array:
    """Join the elements of every window, with `outside` for the positions outside x."""
    for axis, ranges in enumerate(box, x.ndim - len(box)):
        x = pool_axis(x, axis, ranges, join, outside)
    return x


def max_pool(x: Array, box: Box) -> Array:
    return pool(x, box, np.maximum, -np.inf)


def max_indices(x: Array, box: Box) -> Array:
    """The first element that holds the maximum, or the last that holds NaN, as in PyTorch.

    Elements are numbered within their plane. A window that holds none gives -1.
    """
    space = x.shape[-len(box) :]
    none = prod(space)
    numbers = np.arange(none, dtype=np.min_scalar_type(-none - 1)).reshape(space)
    with np.errstate(over="ignore"):
        narrow = x.astype(np.float32)
    if none < 2**32 and ((narrow == x) | np.isnan(x)).all():
        winner = _first_maximum_in_float32(narrow, numbers, box)
    else:
        winner = _first_maximum(x, numbers, box)
    winner = np.where(winner == none, -1, winner)
    if (nan := np.isnan(x)).any():
        last_nan = pool(np.where(nan, numbers, -1), box, np.maximum, -1)
        winner = np.where(last_nan >= 0, last_nan, winner)
    return winner.astype(np.int64)


def _first_maximum(x: Array, numbers: Array, box: Box) -> Array:
    """numpy orders complex numbers by their real parts, and then by their imaginary parts."""
    keys = np.empty(x.shape, np.complex128)
    keys.real, keys.imag = x, -numbers
    return -pool(keys, box, np.maximum, complex(-np.inf, -numbers.size)).imag


def _first_maximum_in_float32(x: Array, numbers: Array, box: Box) -> Array:
    """The same, but faster: the value is the upper half of an int64, and the number the lower."""
    bits = (x + np.float32(0)).view(np.int32)  # adding 0 turns −0 into 0, which it equals
    ordered = bits ^ ((bits >> 31) & 0x7FFFFFFF)  # a negative float's bits grow as it falls
    keys = (ordered.astype(np.int64) << 32) + (numbers.size - numbers)
    winner: Array = numbers.size - (pool(keys, box, np.maximum, -(2**63)) & 0xFFFFFFFF)
    return winner


def over_tensor(indices: Array, plane_size: int) -> Array:
    """Indices within planes as indices into the whole (N, C, *space) tensor, as in ONNX."""
    N, C, *space = indices.shape
    planes = np.arange(N * C).reshape(N, C, *[1] * len(space))
    return np.where(indices < 0, indices, indices + planes * plane_size)


def divisors(box: Box, count_include_pad: bool) -> Array:
    """The elements that each average counts, and at least 1. Those past the padding never count."""
    counts = (
        r.within(-r.before, r.size + r.after) if count_include_pad else r.within(0, r.size)
        for r in box
    )
    divisor: Array = np.maximum(reduce(np.multiply.outer, counts), 1)
    return divisor


def avg_pool(x: Array, box: Box, count_include_pad: bool) -> Array:
    y: Array = pool(x, box, np.add, 0) / divisors(box, count_include_pad)
    return y


def scatter(space: Shape, indices: Array, amounts: Array) -> Array:
    """Add each amount to the element of its plane that `indices` names. -1 names none."""
    lead = indices.shape[: indices.ndim - len(space)]
    planes, size = prod(lead), prod(space)
    first = np.arange(planes).reshape(*lead, *[1] * len(space)) * (size + 1) + 1
    total = np.bincount((first + indices).ravel(), amounts.ravel(), planes * (size + 1))
    return total.reshape(planes, size + 1)[:, 1:].reshape(*lead, *space).astype(np.float64)


def max_pool_gradient(x: Array, dy: Array, box: Box) -> Array:
    return scatter(x.shape[-len(box) :], max_indices(x, box), dy)


def unpool(shares: Array, box: Box) -> Array:
    """Add each window's share to all of its elements."""
    for axis, ranges in enumerate(box, shares.ndim - len(box)):
        lines = np.ascontiguousarray(shares.swapaxes(0, axis))
        apart = bool((np.diff(ranges.first) > 0).all()) and not ranges.clamp
        if apart and ranges.overlap_much:
            shares = _gathered_shares(lines, ranges).swapaxes(0, axis)
            continue
        total = np.zeros((ranges.size + 1, *lines.shape[1:]))
        for table in ranges.positions():
            if apart and len(table) <= 16:  # no two outputs meet at one element: the quick way
                for positions in table:
                    total[positions] += lines
            else:
                np.add.at(total, table, lines[None])
        shares = total[:-1].swapaxes(0, axis)
    return shares


def _gathered_shares(lines: Array, ranges: Ranges) -> Array:
    """Put each share where its window starts. An element's windows start at or before it, up to
    one window's reach away, so its total is a window's sum again."""
    low, length = int(ranges.first[0]), int(ranges.length[0])
    at_starts = np.zeros((ranges.first[-1] - low + 1, *lines.shape[1:]))
    at_starts[ranges.first - low] = lines
    first = np.arange(ranges.size) - (length - 1) * ranges.step - low
    readers = Ranges(len(at_starts), first, np.full(ranges.size, length), ranges.step)
    total: Array = reduce(np.add, window_parts(at_starts, 0, readers, np.add, 0))
    return total


def avg_pool_gradient(dy: Array, box: Box, count_include_pad: bool) -> Array:
    return unpool(dy / divisors(box, count_include_pad), box)
