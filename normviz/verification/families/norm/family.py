"""The norms' families. They differ only in where their sets and channels lie."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any, TypeVar

import numpy as np

from normviz.errors import InputError
from normviz.geometry.arrays import Array, Arrays, DType, Shape, compute_type
from normviz.ops import BatchNorm, GroupNorm, InstanceNorm, LayerNorm, NormOp, Op
from normviz.verification.case import STATISTICS, TENSORS, Case
from normviz.verification.families import styles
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
    numbered_axes,
)
from normviz.verification.families.norm import (
    channel_runs,
    gradient_findings,
    residual,
    rounding_orders,
    row_gaps,
    set_tests,
    sharings,
    statistics_findings,
    tolerances,
    worked_element,
    y_findings,
)
from normviz.verification.families.norm.model import NormModel
from normviz.verification.families.norm.terms import norm_terms
from normviz.verification.families.port import Tail
from normviz.verification.findings.addresses import Trace
from normviz.verification.findings.finding import Finding, Mismatch
from normviz.verification.verdict.checks import Check

AnyNorm = TypeVar("AnyNorm", bound=NormOp)
ChannelNorm = TypeVar("ChannelNorm", InstanceNorm, GroupNorm, BatchNorm)


class NormFamily(Family[AnyNorm]):
    styles = ("mixed", "faint", "offset", "large", "padded")
    elementwise = True
    reads, misreads = "sets", "statistics"
    set_name: str  # what one set of elements that share statistics is called
    channel_name = "channel"  # and what takes one weight

    def reference(self, case: Case, inputs: Arrays) -> Arrays:
        op: Any = self.op
        unquantised = replace(op, out_dtype=None) if getattr(op, "out_dtype", None) else op
        results = Family.reference(type(self)(unquantised), case, inputs)
        if "var" in results:
            results["rstd"] = np.asarray(1 / np.sqrt(results["var"] + op.eps))
        return results

    def judging(self, case: Case, inputs: Arrays) -> Judging:
        p, bounds = case.precision, {}
        if case.checks_backward:
            bounds = tolerances.backward_bounds(self.op, inputs, p, case.fixed_stats)
        if not case.checks_forward:
            return Judging(bounds)
        t = norm_terms(self.op, inputs)
        d = tolerances.slack(t, p)
        bounds |= tolerances.forward_bounds(self.op, inputs, t, d, p)
        return Judging(bounds, partial(set_tests.tighten, self.op, t, d, p))

    def model(self, case: Case) -> NormModel:
        return NormModel(case)

    def findings(self, m: Mismatch) -> Iterator[Finding]:
        words = self.set_name, self.channel_name
        if m.check.shape_ok and m.name == "y":
            yield from y_findings.fit_y(m, self.op, *words)
        elif m.check.shape_ok and m.name == "dx":
            yield from gradient_findings.fit_dx(m, self.op, self.set_name)

    def observations(self, m: Mismatch) -> Iterator[Finding]:
        if m.name in ("dweight", "dbias"):
            yield from gradient_findings.parameter_gradient(m, self.op, self.channel_name)
        elif m.name == "dx":
            yield from gradient_findings.wrong_dx(m, self.op, self.set_name)
        elif m.name == "y" and m.check.shape_ok:
            yield from y_findings.activated(m)
            yield from channel_runs.other_run(m, self.op)
            yield from y_findings.smaller_sets(m, self.op, self.set_name)
        elif m.name not in TENSORS:
            yield from statistics_findings.saved_statistic(m, self.op, self.set_name)

    def traces(self, m: Mismatch) -> Iterator[Trace]:
        """Within a set, (y − bias)/weight is a line in x, and dx/weight nearly one in dy."""
        t = norm_terms(self.op, m.inputs)
        got, shape = m.got.reshape(t.x.shape), m.got.shape
        axis = self.axis_in_set(shape)
        if m.name == "y":
            seen = (got / self.op.scale - t.bias) / t.weight
            yield Trace("x", seen.reshape(shape), m.inputs["x"], axis)
        elif m.name == "dx":
            yield Trace("dy", (got / t.weight).reshape(shape), m.inputs["dy"], axis)

    def axis_in_set(self, shape: Shape) -> int:
        """The innermost axis of x along which elements share statistics."""
        raise NotImplementedError

    def other_sharings(self, shape: Shape) -> Iterator[sharings.Other]:
        """The sets that a port may form in place of the op's."""
        raise NotImplementedError

    def rounding_order(self, case: Case, check: Check) -> Finding | None:
        if check.name != "y":
            return None
        t = norm_terms(self.op, case.float64_inputs())
        return rounding_orders.matching_order(self.op, t, check)

    def vector_runs(self, shape: Shape) -> dict[int, tuple[int, str]]:
        view = self.op.grouping(shape)
        n = prod(view.shape[a] for a in view.axes)
        contiguous = prod(view.shape[min(view.axes, default=0) :]) == n
        return {n if contiguous else 0: (n, "set")} | self.memory_runs(shape)

    def memory_runs(self, shape: Shape) -> dict[int, tuple[int, str]]:
        return super().vector_runs(shape)

    def tail_forms(self, case: Case, tail: Tail, loop: str) -> Iterator[tuple[Tail, str]]:
        if not self.op.stored_stats and loop in ("set", "row", "plane"):
            divisors = ("all", "kept", "zeros", "var") if self.op.centre else ("all", "kept")
            forms = [(statistics, False) for statistics in divisors]
            if case.checks_backward:
                forms = [("all", True), *forms, ("kept", True), ("", True)]
            for statistics, sums in forms:
                short = tail._replace(statistics=statistics, gradient_sums=sums)
                yield short, "they are left out of the sums and never written"
                yield short._replace(unwritten=False), "they are left out of the sums"
        yield from super().tail_forms(case, tail, loop)

    def likely_gaps(self, model: NormModel, seen: Seen, width: int, gaps: Array) -> list[int]:
        return [] if seen.name == "sum" else row_gaps.likely_gaps(model, seen, width, gaps)

    def worked_element(self, case: Case, name: str, at: Shape) -> str:
        return worked_element.arithmetic(self.op, case, name, at)

    def notes(self, case: Case) -> list[str]:
        saved = [name for name in STATISTICS if name in case.inputs and name not in case.outputs]
        if not saved or not case.x.size:
            return []
        notes = ["The saved statistics were taken as given. Add y to have them checked too."]
        if "var" in saved:
            rstd = norm_terms(self.op, case.float64_inputs()).r.ravel()
            if np.allclose(case.inputs["var"].ravel().astype(float), rstd, 0.01, 0):
                notes.append("var holds 1/√(var + eps) of x. If that is rstd, give it as rstd.")
        return notes

    def probe_values(
        self, shape: Shape, style: str, dtype: DType, random: np.random.Generator
    ) -> Arrays:
        view = self.op.grouping(shape)
        mean, sigma, arrays = styles.statistics(view.stats, style, dtype, random)
        arrays["x"] = (mean + sigma * random.normal(size=view.shape)).reshape(shape)
        if style == "mixed":
            size = self.op.affine_shape(shape)
            arrays |= {name: styles.parameter(size, random) for name in ("weight", "bias")}
            arrays["weight"].flat[prod(size) // 2] = 24  # to reach a clamp
            arrays["bias"].flat[0] = -12
        return arrays

    def due_outputs(self) -> tuple[str, ...]:
        return tuple(name for name in self.op.outputs if name not in STATISTICS)

    def saved(self, inputs: Arrays) -> Arrays:
        forward: dict[str, Any] = {name: a for name, a in inputs.items() if name in self.op.inputs}
        results = self.op.forward(backend="reference", **forward)
        if "var" in results:
            results["rstd"] = 1 / np.sqrt(results["var"] + self.op.eps)
        real = compute_type(inputs["x"].dtype)
        return {name: results[name].astype(real) for name in STATISTICS if name in results}


class LayerNormFamily(NormFamily[LayerNorm]):
    set_name, channel_name = "row", "column"

    def reference(self, case: Case, inputs: Arrays) -> Arrays:
        results = super().reference(case, inputs) | {"sum": inputs["x"]}
        return results | {"dresidual": results["dx"]} if case.checks_backward else results

    def judging(self, case: Case, inputs: Arrays) -> Judging:
        judged = super().judging(case, inputs)
        if "sum" in case.outputs:
            judged.bounds["sum"] = residual.sum_bound(inputs["x"], case.precision)
        if case.checks_backward:
            judged.bounds["dresidual"] = judged.bounds["dx"]
        return judged

    def updates(self) -> dict[str, str]:
        return {"residual": "sum"}

    def findings(self, m: Mismatch) -> Iterator[Finding]:
        if "residual" in m.case.inputs and m.check.shape_ok:
            yield from residual.findings(m)
        yield from super().findings(m)

    def cuts(self, case: Case) -> list[Cut]:
        free = [a for a in range(case.x.ndim) if a not in self.op.axes(case.x.shape)]
        return [Cut(axis, 1, dict.fromkeys(STATISTICS, i)) for i, axis in enumerate(free)]

    def axis_in_set(self, shape: Shape) -> int:
        return self.op.axes(shape)[-1]

    def other_sharings(self, shape: Shape) -> Iterator[sharings.Other]:
        return sharings.of_layer_norm(self.op, shape)

    def rare_inputs(self) -> tuple[str, ...]:
        return () if self.op.centre else ("bias",)  # hardly any RMSNorm has one

    def axis_names(self, name: str, rank: int) -> list[str]:
        if name in TENSORS and 0 < rank < 3:
            return ["row", "column"][-rank:]
        if rank == 1:
            return ["row" if name in STATISTICS else "column"]
        return numbered_axes(rank)

    def _shape(self, rows: int, K: int, more_axes: int = 0) -> Shape:
        """K along the last normalised axis, `rows` along the first other one, and 3 elsewhere."""
        axes = np.atleast_1d(self.op.axis)
        rank = max(int(axes.max()) + 2, 1 - int(axes.min()), 2) + more_axes
        if rank > 8 + more_axes:
            raise InputError(f"{self.op!r} needs {rank} axes; give the probes a shape")
        shared = sorted(int(a) % rank for a in axes)
        shape = [3] * rank
        shape[next((a for a in range(rank) if a not in shared), 0)] = rows
        shape[shared[-1]] = K
        return tuple(shape)

    def probe_shapes(self) -> list[Shape]:
        return [self._shape(6, K) for K in (77, 5, 1501)]

    def path_shapes(self) -> dict[str, Shape]:
        others = prod(self._shape(1, 1))
        return {
            "vectors": self._shape(8, 256),
            "long": self._shape(2, max(33_800 // others, 77)),
            "many": self._shape(max(66_000 // others, 77), 4),
            "rank": self._shape(5, 40, more_axes=int(self._any_rank())),
        }

    def _any_rank(self) -> bool:
        """Axes counted from both ends are adjacent at only one rank."""
        return not np.min(self.op.axis) < 0 <= np.max(self.op.axis)

    def small_shape(self) -> Shape:
        return self._shape(4, 7)

    def rank_shapes(self) -> list[Shape]:
        return [self._shape(2, 8, more_axes) for more_axes in (1, 2) if self._any_rank()]

    def extents(self, shape: Shape) -> list[Extent]:
        reduced, names = self.op.axes(shape), self.axis_names("y", len(shape))
        names[-1] = "column"
        return [Extent(name, 1, axis in reduced) for axis, name in enumerate(names)]


class ChannelNormFamily(NormFamily[ChannelNorm]):
    """Instance norm, and what group and batch norm share with it."""

    set_name = "plane"
    pictures = True
    channel_step = 1  # a probe's channels are a multiple of this
    across: tuple[str, ...] = ()  # the axes that a set crosses, besides the spatial ones

    def channel_axis(self, rank: int) -> int:
        return rank - 1 if self.op.layout == "nhwc" else 1

    def tables(self, case: Case) -> dict[str, int]:
        """The arrays that have one entry for each channel."""
        arrays = case.inputs | case.outputs
        return {n: 0 for n, a in arrays.items() if a.size > 1 and n not in ("x", "dy", *TENSORS)}

    def cuts(self, case: Case) -> list[Cut]:
        per_channel = self.tables(case) | dict.fromkeys(STATISTICS, 1)
        images = Cut(0, 1, dict.fromkeys(STATISTICS, 0))
        return [images, Cut(self.channel_axis(case.x.ndim), 1, per_channel)]

    def axis_in_set(self, shape: Shape) -> int:
        if self.op.layout != "nchw":
            return len(shape) - 2
        return len(shape) - 1 if prod(shape[2:]) > 1 else 0

    def other_sharings(self, shape: Shape) -> Iterator[sharings.Other]:
        yield from sharings.of_channels(self.op, shape, getattr(self.op, "groups", 0))
        yield from sharings.of_axes(shape, usual=False)

    def memory_runs(self, shape: Shape) -> dict[int, tuple[int, str]]:
        return image_runs(self.op.layout, shape)

    def axis_names(self, name: str, rank: int) -> list[str]:
        if name in TENSORS:
            return image_axes(self.op.layout, rank)
        return super().axis_names(name, rank)

    def _shape(self, N: int, C: int, space: Shape) -> Shape:
        channels = -(-C // self.channel_step) * self.channel_step
        return image_shape(self.op.layout, N, channels, space)

    def probe_shapes(self) -> list[Shape]:
        C = 8 if self.op.layout == "nc4hw4" else 13
        C = 3 * self.channel_step if self.channel_step > 1 else C
        return [self._shape(2, C, space) for space in ((7, 11), (1, 3), (37, 41))]

    def path_shapes(self) -> dict[str, Shape]:
        step = self.channel_step
        return {
            "vectors": self._shape(2, 16 if step == 1 else 8 * step, (8, 16)),
            "long": self._shape(1, 2, (182, 184) if step <= 8 else (48, 50)),
            "many": self._shape(67, 260, (2, 2)),
            "rank": self._shape(3, 2 * max(step, 2), (3, 4, 6)),
        }

    def small_shape(self) -> Shape:
        return self._shape(2, max(3, 2 * self.channel_step), (2, 5))

    def rank_shapes(self) -> list[Shape]:
        return [self._shape(2, 3 * self.channel_step, space) for space in ((9,), (2, 3, 5))]

    def extents(self, shape: Shape) -> list[Extent]:
        extents = image_extents(self.op.layout, len(shape), self.across)
        channel = self.channel_axis(len(shape))
        extents[channel] = extents[channel]._replace(step=self.channel_step)
        return extents

    def ordinary(self, shape: Shape) -> bool:
        """PyTorch refuses to measure a set of one element."""
        return super().ordinary(shape) and (self.op.stored_stats or self.op.sets(shape).n > 1)


class GroupNormFamily(ChannelNormFamily[GroupNorm]):
    set_name = "group"
    across = ("channel",)

    def __init__(self, op: GroupNorm) -> None:
        super().__init__(op)
        self.channel_step = op.groups

    def cuts(self, case: Case) -> list[Cut]:
        images, channels = super().cuts(case)
        return [images, channels._replace(step=case.x.shape[channels.axis] // self.op.groups)]

    def op_for_part(self, axis: int, steps: int) -> Op:
        return replace(self.op, groups=steps) if axis else self.op


class BatchNormFamily(ChannelNormFamily[BatchNorm]):
    set_name = "channel"
    across = ("image",)

    def rank_shapes(self) -> list[Shape]:
        return [self._shape(9, 5, ()), *super().rank_shapes()]

    def updates(self) -> dict[str, str]:
        names = ("running_mean", "running_var") if self.op.training else ()
        return {name: f"new_{name}" for name in names}

    def cuts(self, case: Case) -> list[Cut]:
        channel = self.channel_axis(case.x.ndim)
        axes = range(case.x.ndim) if self.op.stored_stats else [channel]
        return [Cut(a, 1, self.tables(case) if a == channel else {}) for a in axes]
