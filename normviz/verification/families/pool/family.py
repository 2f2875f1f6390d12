"""The pools' families. All that they know of an op's windows is `op.box(shape)`."""

from collections.abc import Iterator
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from normviz.errors import InputError
from normviz.geometry.arrays import Array, Arrays, DType, Shape
from normviz.reference import pools
from normviz.reference.pools import from_nchw, to_nchw
from normviz.verification.case import Case
from normviz.verification.families.base import (
    Cut,
    Extent,
    Family,
    Judging,
    Seen,
    image_axes,
    image_extents,
    image_runs,
    image_shape,
    term,
)
from normviz.verification.families.pool import (
    average_findings,
    maximum_findings,
    tolerances,
    window_findings,
    windows,
)
from normviz.verification.families.pool.model import AvgPoolModel, MaxPoolModel, PoolModel
from normviz.verification.families.pool.planes import Planes
from normviz.verification.families.port import Port, Tail
from normviz.verification.findings.addresses import Trace
from normviz.verification.findings.finding import Finding, Mismatch
from normviz.verification.rounding import Bound

SHOWN = 9  # elements of a window in a worked example
LARGEST_PLANE = 2**20  # of a probe


class PoolFamily(Family[Any]):
    styles = ("mixed", "padded", "nan", "ties", "large")
    exact_nan = pictures = True
    reads, misreads = "windows", "windows"
    averages: bool

    def cuts(self, case: Case) -> list[Cut]:
        return [Cut(0, 1, {}), Cut(case.x.ndim - 1 if self.op.layout == "nhwc" else 1, 1, {})]

    def _gradient_bound(self, inputs: Arrays, case: Case) -> Bound:
        size = self.op.backward(x=inputs["x"], dy=np.abs(inputs["dy"]), backend="reference")["dx"]
        return tolerances.gradient(size, self.op.box(size.shape), case.precision, self.averages)

    def passes(self, shape: Shape) -> float:
        return windows.passes(self.op.box(shape))

    def planes(self, m: Mismatch) -> Planes | None:
        return Planes.of(m, self.op, self.averages)

    def traces(self, m: Mismatch) -> Iterator[Trace]:
        """Along a row, y follows the windows that start at every element of x's memory."""
        shape, box = m.case.x.shape, self.op.box(m.case.x.shape)
        if m.name != "y" or windows.longest(box) > 256:
            return
        first, memory = 1 if self.op.layout == "nhwc" else 2, m.inputs["x"].ravel()
        join, outside = (np.add, 0) if self.averages else (np.maximum, -np.inf)
        everywhere = np.arange(memory.size)
        for axis, r in enumerate(box, first):
            length, step = np.full(memory.size, r.length[0]), r.step * prod(shape[axis + 1 :])
            ranges = pools.Ranges(memory.size, everywhere, length, step)
            memory = pools.pool_axis(memory, 0, ranges, join, outside)
        starts = {axis: r.first for axis, r in enumerate(box, first)}
        yield Trace("x", m.got, memory.reshape(shape), first + len(box) - 1, starts)

    def vector_runs(self, shape: Shape) -> dict[int, tuple[int, str]]:
        return image_runs(self.op.layout, shape)

    def tail_loops(self, case: Case, shape: Shape | None) -> list[tuple[int, int, str]]:
        y_shape = self.op.output_shape(case.x.shape)
        loops = super().tail_loops(case, shape or (y_shape if case.checks_forward else None))
        box = self.op.box(case.x.shape)
        if prod(windows.outputs_of(box)) == 1:
            plane = prod(windows.space_of(box))
            loops.append((plane, plane, "window"))
        return loops

    def tail_forms(self, case: Case, tail: Tail, loop: str) -> Iterator[tuple[Tail, str]]:
        if loop != "window":
            yield from super().tail_forms(case, tail, loop)
            return
        for divisor in ("all", "kept"):
            yield tail._replace(unwritten=False, statistics=divisor), "they are never read"

    def likely_gaps(self, model: PoolModel, seen: Seen, width: int, gaps: Array) -> list[int]:
        """Each gap is tried on a few windows near the start, where little has gone astray."""
        x, usual = model.a["x"].ravel(), []
        if x.size < 2**15 and width == model.case.x.shape[-1]:
            usual = [-width % lanes for lanes in (4, 8, 16, 32, 64) if width % lanes] + [1, 2, 3, 4]
        if seen.name != "y" or windows.longest(model.box(Port())) > 128:
            return usual
        at, elements = model.first_windows(width)
        row, column = np.divmod(elements, width + gaps[:, None, None])
        read = np.where(column < width, x[np.minimum(row * width + column, x.size - 1)], 0)
        pooled = read.mean(-1) if self.averages else read.max(-1)
        hits = ((np.abs(pooled - seen.got[at]) <= seen.unit[at]) & (pooled != 0)).sum(1)
        best = np.argsort(-hits, kind="stable")[:3]
        return gaps[best[hits[best] > max(1, 0.7 * hits.max())]].tolist() or usual

    def axis_names(self, name: str, rank: int) -> list[str]:
        return image_axes(self.op.layout, rank)

    def worked_element(self, case: Case, name: str, at: Shape) -> str:
        if name == "dx":
            return "the sum of the shares of dy from the windows that take this element"
        box, first = self.op.box(case.x.shape), 1 if self.op.layout == "nhwc" else 2
        output = at[first : first + len(box)]
        plane = case.x[at[:first]][(..., *at[first + len(box) :])]
        elements = windows.elements_of(box, output)
        values = [term(v) for v in plane.flat[elements[:SHOWN]]] + ["…"] * (elements.size > SHOWN)
        if self.averages:
            divisor = pools.divisors(box, getattr(self.op, "count_include_pad", False))[output]
            return f"({' + '.join(values) or 0})/{divisor}"
        return f"{'max' if name == 'y' else 'the index of max'}({', '.join(values)})"

    def space_for(self, outputs: Shape) -> Shape:
        """A plane with room for about so many windows along the last axes. The op may fix how
        many axes it has, and otherwise there are as many as in `outputs`."""
        op = self.op
        if op.kernel == "global":
            return tuple(n + 3 for n in outputs)
        given = (op.kernel, op.stride, op.padding, op.dilation)
        rank = next((len(v) for v in given if isinstance(v, tuple)), len(outputs))
        window = op.window(image_shape(op.layout, 1, 4, (1,) * rank))
        outputs = (1, 1, *outputs)[-rank:] if rank > 1 else (prod(outputs),)
        sizes = zip(window.reach, window.stride, outputs, strict=True)
        space = tuple(reach + stride * n for reach, stride, n in sizes)
        if prod(space) > LARGEST_PLANE // 8:
            space = tuple(map(sum, zip(window.reach, window.stride, strict=True)))
        if prod(space) > LARGEST_PLANE:
            raise InputError(f"{op!r} has windows too large for probes; give the probes a shape")
        return space

    def probe_shapes(self) -> list[Shape]:
        """Planes that leave each remainder after the last window, and a larger one."""
        least, C = self.space_for((3, 10)), 8 if self.op.layout == "nc4hw4" else 13
        stride = max(int(np.diff(r.first).max(initial=1)) for r in self._box_for(least))
        spaces = [tuple(n + extra for n in least) for extra in (1, 0, stride - 1, 2, 3)]
        is_global = all(len(r.first) == 1 for r in self._box_for(least))
        spaces += [(37, 41)] * (is_global and len(least) == 2)
        return [image_shape(self.op.layout, 2, C, space) for space in dict.fromkeys(spaces)]

    def _box_for(self, space: Shape) -> pools.Box:
        box: pools.Box = self.op.box(image_shape(self.op.layout, 1, 4, space))
        return box

    def path_shapes(self) -> dict[str, Shape]:
        layout, small = self.op.layout, self.space_for((1, 1))
        even = tuple(n + -n % 16 for n in self.space_for((2, 16)))
        *rows, width = self.space_for((2, 260))
        long = [*rows, width]
        long[0] = max(long[0], 66_000 // prod(long[1:]) + 1)
        planes = max(min(66_000 // prod(small) // 3, 1400), 1)
        return {
            "vectors": image_shape(layout, 2, 16 if prod(even) < 2**12 else 4, even),
            "long": image_shape(layout, 1, 2, tuple(long)),
            "many": image_shape(layout, 3, planes + 1, small),
        }

    def small_shape(self) -> Shape:
        return image_shape(self.op.layout, 2, 2, self.space_for((1, 2)))

    def extents(self, shape: Shape) -> list[Extent]:
        return image_extents(self.op.layout, len(shape))

    def ordinary(self, shape: Shape) -> bool:
        """Libraries differ on a window that lies wholly in the padding, and PyTorch refuses a
        window that is longer than a volume."""
        self.op.output_shape(shape)
        box = self.op.box(shape)
        if len(box) == 3 and any(r.length.max() > r.size for r in box):
            return False
        return all(r.within(0, r.size).all() for r in box)

    def probe_values(
        self, shape: Shape, style: str, dtype: DType, random: np.random.Generator
    ) -> Arrays:
        x = to_nchw(random.normal(size=shape), self.op.layout)
        level = np.resize([-6, 0, 6, 1], x.shape[1]).reshape(-1, *[1] * (x.ndim - 2))
        x = np.ascontiguousarray(4 * (x + level))
        if style == "nan":
            # No window gets two, since libraries differ on which of them would win it.
            planes = x.reshape(prod(x.shape[:2]), -1)
            chosen = np.flatnonzero(np.arange(len(planes)) % 4 != 3)
            planes[chosen, random.integers(planes.shape[1], size=chosen.size)] = np.nan
        x = np.ascontiguousarray(from_nchw(x, self.op.layout))
        return {"x": {"ties": np.sign(x), "large": 40000 + 400 * x}.get(style, x)}


class MaxPoolFamily(PoolFamily):
    averages = False

    def judging(self, case: Case, inputs: Arrays) -> Judging:
        exact = Bound(np.zeros(()), "a maximum copies an element, so nothing is rounded")
        bounds = {"y": exact, "indices": exact}
        if case.checks_backward:
            bounds["dx"] = self._gradient_bound(inputs, case)
        return Judging(bounds)

    def copies(self, name: str) -> bool:
        return name != "dx"

    def cuts(self, case: Case) -> list[Cut]:
        numbered_together = getattr(self.op, "index_over", "plane") != "plane"
        return [] if numbered_together and "indices" in case.outputs else super().cuts(case)

    def saved(self, inputs: Arrays) -> Arrays:
        results = replace(self.op, return_indices=True).forward(inputs["x"], backend="reference")
        return {"indices": results["indices"]}

    def model(self, case: Case) -> MaxPoolModel:
        return MaxPoolModel(case)

    def findings(self, m: Mismatch) -> Iterator[Finding]:
        if planes := self.planes(m):
            yield from maximum_findings.same_windows(planes)
            yield from window_findings.carried_over(planes)
            yield from window_findings.other_windows(planes)

    def observations(self, m: Mismatch) -> Iterator[Finding]:
        if planes := self.planes(m):
            yield from maximum_findings.observations(planes)
            yield from window_findings.observations(planes)


class AvgPoolFamily(PoolFamily):
    averages = True

    def judging(self, case: Case, inputs: Arrays) -> Judging:
        bounds, layout = {}, self.op.layout
        if case.checks_forward:
            box = self.op.box(case.x.shape)
            divisors = pools.divisors(box, getattr(self.op, "count_include_pad", False))
            bound = tolerances.average(to_nchw(inputs["x"], layout), box, divisors, case.precision)
            bounds["y"] = bound._replace(tolerance=from_nchw(bound.tolerance, layout))
        if case.checks_backward:
            bounds["dx"] = self._gradient_bound(inputs, case)
        return Judging(bounds)

    def model(self, case: Case) -> AvgPoolModel:
        return AvgPoolModel(case)

    def findings(self, m: Mismatch) -> Iterator[Finding]:
        if planes := self.planes(m):
            yield from average_findings.same_windows(planes)
            yield from window_findings.carried_over(planes)
            yield from window_findings.other_windows(planes)

    def observations(self, m: Mismatch) -> Iterator[Finding]:
        if planes := self.planes(m):
            yield from average_findings.observations(planes)
            yield from window_findings.observations(planes)


class AdaptiveFamily(PoolFamily):
    """The outputs are given, so a probe's plane decides how long and how even the windows are."""

    def space_for(self, outputs: Shape) -> Shape:
        """Long enough to leave 2 or more over, where no fixed window fits."""
        size = self.op.output_size
        sizes = size if isinstance(size, tuple) else (size,) * len(outputs)
        rooms = (1, 1, *outputs)[-len(sizes) :]
        space = tuple(
            room + 3 if out is None else out * (room // out + 1) + out // 2 + 1
            for out, room in zip(sizes, rooms, strict=True)
        )
        if prod(space) > LARGEST_PLANE:
            raise InputError(f"{self.op!r} has an output too large for probes; give them a shape")
        return space


class AdaptiveMaxPoolFamily(AdaptiveFamily, MaxPoolFamily):
    pass


class AdaptiveAvgPoolFamily(AdaptiveFamily, AvgPoolFamily):
    pass
