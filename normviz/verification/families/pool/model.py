"""A pool, forward and backward, with any of the catalogue's mistakes."""

from dataclasses import replace
from functools import reduce
from math import prod
from typing import Any

import numpy as np

from normviz.geometry.arrays import FLOAT64, TYPES, Array, Shape
from normviz.reference import pools
from normviz.reference.pools import Box, Ranges, from_nchw
from normviz.verification.case import Case
from normviz.verification.families.model import Model, Replay
from normviz.verification.families.pool import tolerances, windows
from normviz.verification.families.port import Port
from normviz.verification.rounding import lane_sum

SAMPLE = 2**13  # elements of x that a first try of a replay may take


class PoolModel(Model):
    def __init__(self, case: Case) -> None:
        super().__init__(case)
        self.op: Any = case.op

    def layout(self, port: Port) -> str:
        return port.layout or str(self.op.layout)

    def box(self, port: Port) -> Box:
        sliding = port.other_rounding, port.unpadded, port.keeps_last, port.before
        sliding_mistake = any(sliding) or port.leading_pad_twice

        def make() -> Box:
            op = replace(self.op, layout=self.layout(port))
            op.output_shape(self.case.x.shape)  # raises if the windows do not fit
            if port.adaptive:
                return tuple(_misadapted(r, port.adaptive) for r in op.box(self.case.x.shape))
            box: Box = self._slid(op, port) if sliding_mistake else op.box(self.case.x.shape)
            return box

        key = ("box", port.layout, sliding, port.leading_pad_twice, port.adaptive)
        return self.remember(key, make, passes=0)

    def _slid(self, op: Any, port: Port) -> Box:
        """The windows of a port that counts or places sliding windows in another way."""
        shape = self.case.x.shape
        padding = 0 if port.unpadded else op.padding
        if port.leading_pad_twice:
            padding = tuple(a.before for a in op.axes(shape))
        op = replace(op, ceil_mode=op.ceil_mode != port.other_rounding, padding=padding)
        box = []
        for axis, a in enumerate(op.axes(shape)):
            out, pads = a.out, a.before + a.after
            if port.other_rounding and isinstance(op.padding, str):
                out = max(a.size // a.stride, 1)
            if port.keeps_last:
                out = -(-(a.size + pads - (a.kernel - 1) * a.dilation - 1) // a.stride) + 1
            before = port.before[axis] if port.before else a.before
            first, length = np.arange(out) * a.stride - before, np.full(out, a.kernel)
            after, clamp = max(pads - before, 0), getattr(op, "border", "") == "clamp"
            box.append(Ranges(a.size, first, length, a.dilation, before, after, clamp))
        return tuple(box)

    def shape(self, port: Port, name: str) -> Shape:
        shape = self.case.x.shape
        if name == "dx":
            return shape
        first, outputs = 1 if self.layout(port) == "nhwc" else 2, windows.outputs_of(self.box(port))
        return (*shape[:first], *outputs, *shape[first + len(outputs) :])

    def planes(self, port: Port, name: str) -> Array:
        """x or dy, shaped (planes, *space)."""
        key = ("planes", name, port.layout, type(port.read), port.read, port.garbage, port.filler)
        return self.remember(
            key, lambda: windows.planes_of(self.read(port, name), self.layout(port))
        )

    def _place(self, port: Port, shape: Shape, at: Array) -> tuple[Array, Array]:
        """The plane of each element, and its number within that plane."""
        layout = self.layout(port)
        lanes = 1 if layout == "nchw" else shape[-1]
        size = prod(shape[1 if layout == "nhwc" else 2 :]) // lanes
        return at // (size * lanes) * lanes + at % lanes, at // lanes % size

    def flat(self, port: Port, planes: Array) -> Array:
        nchw = planes.reshape(self.case.x.shape[0], -1, *planes.shape[1:])
        return from_nchw(nchw, self.layout(port)).ravel()

    def cheap_sample(self, shape: Shape, wanted: Array) -> Array:
        """A replay takes whole rows of whole planes, so keep to those of the first `wanted`."""
        numbers, layout = np.arange(prod(shape)), self.op.layout
        if len(shape) != self.case.x.ndim or (layout == "nc4hw4" and shape[-1] != 4):
            return numbers
        planes = windows.planes_of(numbers.reshape(shape), layout)
        room = max(SAMPLE * len(planes) // self.case.x.size, 1)
        in_order = list(dict.fromkeys(self._place(Port(), shape, wanted)[0].tolist()))
        chosen = planes[in_order[:room]].ravel()
        place = int((chosen == wanted[0]).argmax())
        return chosen[max(place - SAMPLE, 0) : place + SAMPLE]

    def first_windows(self, skip: int) -> tuple[Array, Array]:
        """Some early elements of y that read x past element `skip`, and all that they read."""
        shape, box = self.case.x.shape, self.box(Port())
        outputs = self.shape(Port(), "y")
        at = np.unique(np.linspace(0, min(prod(outputs) - 1, 6 * skip + 64), 96).astype(int))
        first = 1 if self.op.layout == "nhwc" else 2
        read, inside = np.zeros((at.size, 1), int), np.ones((at.size, 1), bool)
        for axis, (o, length) in enumerate(zip(np.unravel_index(at, outputs), shape, strict=True)):
            positions = o[:, None]
            if 0 <= axis - first < len(box):
                r = box[axis - first]
                positions = r.first[positions] + np.arange(r.length.min()) * r.step
            read = (read[:, :, None] * length + positions[:, None]).reshape(at.size, -1)
            within = (positions >= 0) & (positions < length)
            inside = (inside[:, :, None] & within[:, None]).reshape(at.size, -1)
        chosen = inside.all(1) & (read.max(1) >= skip)
        return at[chosen], read[chosen]

    def _compute(self, port: Port, name: str, at: Array | None) -> Replay:
        if name == "dx" and self.shape(port, "y") != self.a["dy"].shape:
            raise ValueError("dy does not fit this port's windows")
        x = self.planes(port, "x")
        dy = self.planes(port, "dy") if name == "dx" else x
        box = self.box(port)
        if at is None:
            return Replay(*(self.flat(port, a) for a in self._pooled(port, name, x, dy, box)))
        if name == "indices" and self.numbering(port) != "plane":  # these depend on the plane
            whole = self.remember(("indices", port), lambda: self._compute(port, name, None), 0)
            return Replay(*(np.asarray(a)[at] for a in whole))
        # Only the planes that hold these elements, and only the rows that matter.
        plane, element = self._place(port, self.shape(port, name), at)
        chosen, plane = np.unique(plane, return_inverse=True)
        row = prod((windows.space_of if name == "dx" else windows.outputs_of)(box[1:]))
        inputs, outputs, part = _rows(box[0], element.min() // row, element.max() // row, name)
        element = element - (inputs if name == "dx" else outputs).start * row
        x, dy = x[chosen, inputs], dy[chosen, outputs]
        values, unknown = self._pooled(port, name, x, dy, (part, *box[1:]))
        if name == "indices":
            values = values + inputs.start * prod(x.shape[2:])
        return Replay(*(a.reshape(len(x), -1)[plane, element] for a in (values, unknown)))

    def _pooled(self, port: Port, name: str, x: Array, dy: Array, box: Box) -> tuple[Array, Array]:
        work = sum(r.length.max() * len(r.first) / r.size for r in box) / 3 + 1
        self.passes += work * (1 if name == "y" else 3) * x.size / self.case.x.size
        if port.tail and port.tail.statistics:  # a window that covers the plane, read in vectors
            x = self._without_tail(port, x.copy())
        values, unknown = self._reduce(port, name, x, dy, box)
        if port.garbage:
            unknown = unknown | np.isnan(values)
        if port.keeps_last and name != "dx":  # a window past the end holds whatever 0/0 gives
            unknown = unknown | reduce(np.logical_or.outer, (r.first >= r.size for r in box))
        return values, np.broadcast_to(unknown, values.shape)

    def numbering(self, port: Port) -> str:
        return port.numbering or getattr(self.op, "index_over", "plane")

    def _without_tail(self, port: Port, x: Array) -> Array:
        raise NotImplementedError

    def _reduce(self, port: Port, name: str, x: Array, dy: Array, box: Box) -> Replay:
        raise NotImplementedError


def _misadapted(r: Ranges, how: str) -> Ranges:
    """An adaptive pool's ranges, as one "fixed" window gives them or with their ends "down"."""
    count = len(r.first)
    if how == "down":
        return r._replace(length=np.maximum(np.diff(r.first, append=r.size), 1))
    stride = r.size // count
    return Ranges(r.size, np.arange(count) * stride, np.full(count, r.size - (count - 1) * stride))


def _inside(box: Box) -> Array:
    """How many elements of x each window holds."""
    counts: Array = reduce(np.multiply.outer, (r.within(0, r.size) for r in box))
    return counts


def _rows(r: Ranges, low: int, high: int, name: str) -> tuple[slice, slice, Ranges]:
    """The rows of x and of y that rows `low` to `high` of an output need, and their ranges."""
    if name != "dx":
        outputs = slice(low, high + 1)
        inputs, part = windows.part_of(r, outputs, r.size, 0)
        return inputs, outputs, part
    touching = np.flatnonzero((r.first <= high) & (windows.last(r) >= low))
    outputs = slice(touching[0], touching[-1] + 1) if touching.size else slice(0, 1)
    inputs, part = windows.part_of(r, outputs, low, high)
    return inputs, outputs, part


class AvgPoolModel(PoolModel):
    def divisors(self, port: Port, box: Box | None = None) -> Array:
        counts_padding = getattr(self.op, "count_include_pad", False) != port.other_count

        def count(r: Ranges) -> Array:
            inside, padded = r.within(0, r.size), r.within(-r.before, r.size + r.after)
            overhang = r.length - padded if port.counts_overhang else 0
            return (padded if counts_padding else inside) + overhang

        divisors: Array = np.maximum(
            reduce(np.multiply.outer, map(count, box or self.box(port))), 1
        )
        return divisors

    def _without_tail(self, port: Port, x: Array) -> Array:
        assert port.tail
        x.reshape(len(x), -1)[:, -port.tail.elements :] = 0
        return x / (1 - port.tail.elements / port.tail.run) if port.tail.statistics == "kept" else x

    def _reduce(self, port: Port, name: str, x: Array, dy: Array, box: Box) -> Replay:
        divisors = self.divisors(port, box)
        if name == "dx":
            return Replay(pools.unpool(dy / divisors, box))
        if port.sums:
            contents = windows.window_contents(x, box, 0)
            self.passes += contents.size / self.case.x.size
            total = lane_sum(contents, TYPES[port.sums]).astype(FLOAT64)
            return Replay(total.reshape(len(x), *divisors.shape) / divisors)
        return Replay(pools.pool(x, box, np.add, 0) / divisors)

    def _tolerance(self, port: Port, name: str) -> Array:
        box, p, divisors = self.box(port), self.case.precision, self.divisors(port)
        if name == "dx":
            shares = self.planes(port, "dy") / divisors
            size = pools.unpool(np.abs(shares), box)
            return self.flat(port, tolerances.gradient(size, box, p, divides=True).tolerance)
        x = np.nan_to_num(self.planes(port, "x"))
        return self.flat(port, tolerances.average(x, box, divisors, p).tolerance)


class MaxPoolModel(PoolModel):
    def _without_tail(self, port: Port, x: Array) -> Array:
        assert port.tail
        x.reshape(len(x), -1)[:, -port.tail.elements :] = -np.inf
        return x

    def planes(self, port: Port, name: str) -> Array:
        """Unknown padding is marked by NaN. A port that loses NaN would lose the mark too."""
        if name == "x" and port.nan and port.garbage:
            port = port._replace(garbage=False, filler=np.inf)
        return super().planes(port, name)

    def _reduce(self, port: Port, name: str, x: Array, dy: Array, box: Box) -> Replay:
        unknown: Array | bool = False
        if port.nan and (nan := np.isnan(x)).any():
            x = np.where(nan, -np.inf, x)
            if port.nan == "either":
                unknown = pools.pool(nan, box, np.logical_or, False)
        has_floor = port.start is not None or port.zeros
        if name == "dx" and not has_floor and port.tie not in ("all", "shared"):
            winners = self._known_winners(port, x, box)  # the maxima themselves are not needed
            return Replay(pools.scatter(x.shape[1:], winners, dy))
        y = pools.max_pool(x, box)
        if port.nan:
            unknown = unknown | (np.isinf(y) if port.garbage else np.isneginf(y))
        floor = self._floor(port, box)
        if name == "y":
            return Replay(np.maximum(y, floor), unknown)
        if name == "dx" and port.tie in ("all", "shared"):
            return Replay(self._to_every_tie(port, x, y, dy, box))
        winners = self._known_winners(port, x, box)
        if has_floor and (y <= floor).any():
            first = pools.max_indices(np.zeros_like(x[:1]), box)
            winners = np.where(y <= floor, first if port.start_element else -1, winners)
        if name == "dx":
            return Replay(pools.scatter(x.shape[1:], winners, dy))
        if (numbering := self.numbering(port)) != "plane":
            nchw = winners.reshape(self.case.x.shape[0], -1, *winners.shape[1:])
            winners = windows.renumbered(nchw, box, numbering).reshape(winners.shape)
        return Replay(winners.astype(FLOAT64), unknown | (winners < 0))

    def _floor(self, port: Port, box: Box) -> Array:
        """What each maximum takes in besides its elements: its start, or zeros outside."""
        floor = np.array(-np.inf if port.start is None else port.start)
        if not port.zeros:
            return floor
        reached = (
            r.length if port.zeros == "outside" else r.within(-r.before, r.size + r.after)
            for r in box
        )
        return np.where(reduce(np.multiply.outer, reached) > _inside(box), floor.clip(0), floor)

    def _known_winners(self, port: Port, x: Array, box: Box) -> Array:
        """Many mistakes leave x and the windows alone, and so share the winners of a whole run."""
        if x is not self.planes(port, "x"):
            return self._winners(port, x, box)
        ends = [a.tobytes() for r in box for a in (r.first, r.length)]
        key = ("winners", port.layout, type(port.read), port.read, port.garbage, port.filler)
        return self.remember((*key, port.tie, *ends), lambda: self._winners(port, x, box), 0)

    def _winners(self, port: Port, x: Array, box: Box) -> Array:
        if port.tie != "last":
            return pools.max_indices(x, box)
        backwards = pools.max_indices(np.flip(x, tuple(range(1, x.ndim))), windows.mirrored(box))
        return np.where(backwards < 0, -1, x[0].size - 1 - backwards)

    def _to_every_tie(self, port: Port, x: Array, y: Array, dy: Array, box: Box) -> Array:
        tied = windows.window_contents(x, box, -np.inf) == y.reshape(len(x), -1, 1)
        self.passes += 3 * tied.size / self.case.x.size
        share = dy.reshape(len(x), -1, 1)
        if port.tie == "shared":
            share = share / np.maximum(tied.sum(-1, keepdims=True), 1)
        elements = np.broadcast_to(windows.element_table(box, len(x)), tied.shape)
        return pools.scatter((x[0].size,), elements.reshape(len(x), -1), tied * share).reshape(
            x.shape
        )

    def admits(self, port: Port, name: str, got: Array) -> Array | bool:
        """Whichever way NaN is lost, a maximum is NaN or lies among its window's numbers."""
        if not port.nan or name != "y" or port.write:
            return True
        x, box = self.planes(port, "x"), self.box(port)
        low = self.flat(port, pools.pool(x, box, np.fmin, np.nan))
        high = self.flat(port, pools.pool(x, box, np.fmax, np.nan))
        outside: Array = (got < low) | (got > high)
        return ~outside

    def _tolerance(self, port: Port, name: str) -> Array:
        if name != "dx":
            return np.zeros(())
        box = self.box(port)
        size = pools.unpool(np.abs(self.planes(port, "dy")), box)
        bound = tolerances.gradient(size, box, self.case.precision, divides=False)
        return self.flat(port, bound.tolerance)
