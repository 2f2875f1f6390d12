"""A norm, forward and backward, with any of the catalogue's mistakes."""

from dataclasses import replace
from math import prod
from typing import NamedTuple

import numpy as np

from normviz.geometry.arrays import FLOAT64, TYPES, Array, Shape
from normviz.ops import BatchNorm, NormOp
from normviz.reference import groupings
from normviz.reference import norms as reference
from normviz.verification.case import GRADIENTS, TENSORS, Case
from normviz.verification.families.model import Model, Replay, pick
from normviz.verification.families.norm import residual, set_tests, tolerances
from normviz.verification.families.norm.terms import (
    Terms,
    fit_sets,
    given_statistics,
    statistics_source,
)
from normviz.verification.families.port import Port, Sharing, Tail
from normviz.verification.rounding import as_rows, kept, lane_sum
from normviz.verification.verdict.checks import Check


class Statistics(NamedTuple):
    """Per set: what the port subtracts and divides by, and what autograd needs besides."""

    mean: Array
    var: Array
    centre: Array  # the variance is taken about this
    pull: Array | float = 0  # ∂var/∂x = 2·(x − centre + pull)/var_count
    mean_count: Array | float = 1
    var_count: Array | float = 1


class NormModel(Model):
    def __init__(self, case: Case) -> None:
        super().__init__(case)
        assert isinstance(case.op, NormOp)
        self.op: NormOp = case.op
        self.x_shape = case.x.shape

    def view(self, port: Port) -> groupings.Grouping:
        """How the weights lie against x."""
        if port.sharing and port.sharing.affine:
            return groupings.Grouping(*port.sharing)  # type: ignore[arg-type]

        def group() -> groupings.Grouping:
            op = replace(self.op, layout=port.layout) if port.layout else self.op  # type: ignore[call-arg]
            op.sets(self.x_shape)  # raises if the other layout's channels form no groups
            return op.grouping(self.x_shape)

        return self.remember(("view", port.layout), group, passes=0)

    def sharing(self, port: Port) -> Sharing:
        return port.sharing or Sharing(*self.view(port)[:2])

    def shape(self, port: Port, name: str) -> Shape:
        if name in TENSORS:
            return self.x_shape
        if name in GRADIENTS:
            return self.a[name[1:]].shape
        shape, axes, _ = self.sharing(port)
        return kept(shape, axes)

    def stored(self, port: Port) -> bool:
        return self.op.stored_stats != port.other_mode

    def source_of_statistics(self, port: Port, name: str) -> str | None:
        if port.other_mode:
            return "running_" if self.stored(port) else None
        return statistics_source(self.op, self.a, name in GRADIENTS)

    def _key(self, port: Port) -> tuple[object, ...]:
        memory = type(port.read), port.read, port.garbage, port.filler, port.residual
        return *memory, self.sharing(port)[:2]

    def x(self, port: Port, name: str = "x") -> Array:
        if name != "x" or not port.residual:
            return self.read(port, name).reshape(self.sharing(port).shape)
        if port.read:
            raise ValueError("a mistaken residual is replayed only at the right addresses")
        x = self.remember(port.residual, lambda: residual.normalised(self.case, port.residual))
        return x.reshape(self.sharing(port).shape)

    def moments(self, port: Port) -> tuple[Array, Array]:
        """The true mean and variance of the sets that the port forms."""
        axes = self.sharing(port).axes
        return self.remember(
            ("moments", self._key(port)), lambda: reference.moments(self.x(port), axes, True)
        )

    def skipped(self, port: Port, tail: Tail, shape: Shape) -> Array:
        if tail.run:
            return super().skipped(port, tail, shape)
        view, axes, _ = self.sharing(port)
        within = tuple(n if a in axes else 1 for a, n in enumerate(view))
        if 2 * tail.elements > prod(within):
            raise ValueError("this port's sets are too short for such a tail")
        return self.remember(
            ("set tail", view, axes, tail.elements),
            lambda: np.broadcast_to(
                (np.arange(prod(within)) >= prod(within) - tail.elements).reshape(within), view
            ).ravel(),
            passes=0.2,
        )

    def _tail_sums(self, port: Port, tail: Tail, of_g: bool) -> list[Array]:
        """Over each set's skipped elements, with d = x − mean: Σ1, Σd and Σd², or Σg and Σg·d."""

        def add() -> list[Array]:
            mean = self.moments(port)[0]
            at = np.flatnonzero(self.skipped(port, tail, self.x_shape))
            self.passes += 8 * at.size / prod(self.x_shape)
            numbers = np.arange(mean.size).reshape(mean.shape)
            sets = np.broadcast_to(numbers, self.sharing(port).shape).flat[at]
            d = self.x(port).ravel()[at] - mean.ravel()[sets]
            first = self.g(port).ravel()[at] if of_g else np.ones_like(d)
            terms = (first, first * d) if of_g else (first, d, d * d)
            return [np.bincount(sets, t, mean.size).reshape(mean.shape) for t in terms]

        key = ("tail sums", self._key(port), tail[:2], of_g and self._weight_key(port))
        return self.remember(key, add, passes=0.2)

    def statistics(self, port: Port, name: str, at: Array | None = None) -> Statistics:
        """Per set, or for the set of each element in `at`."""
        subtracts = self.op.centre if port.subtracts_mean is None else port.subtracts_mean
        centres = self.op.centre if port.centres_variance is None else port.centres_variance
        shape, axes, _ = self.sharing(port)
        n = prod(shape[a] for a in axes)
        if (prefix := self.source_of_statistics(port, name)) is not None:
            mean, var = given_statistics(self.a, prefix, kept(shape, axes))
            mean, var = pick(mean, shape, at) * subtracts, pick(var, shape, at)
            return Statistics(mean, var, mean, 0, n, n)
        if port.sums or port.garbage:
            make = self._rounded if port.sums else self._implied
            key = (port.sums, self._key(port), port.garbage and port)
            mean, var = (pick(a, shape, at) for a in self.remember(key, lambda: make(port), 4))
            return Statistics(mean, var, mean, 0, n, n)
        true_mean, true_var = (pick(a, shape, at) for a in self.moments(port))
        count: Array | float = n
        first: Array | float = 0.0
        second, zeros = true_var * n, 0.0
        mean_count = var_count = count
        if port.tail and port.tail.statistics:
            sums = self._tail_sums(port, port.tail, of_g=False)
            lost, lost_first, lost_second = (pick(a, shape, at) for a in sums)
            count, first, second = n - lost, -lost_first, np.maximum(second - lost_second, 0)
            if port.tail.statistics == "kept":
                mean_count = var_count = count
            zeros = lost * (port.tail.statistics == "zeros")  # type: ignore[assignment]
        if lanes := port.lanes:
            zeros = (lanes.block - n) * lanes.deviations
            mean_count = lanes.block if lanes.divides == "both" else n
            var_count = lanes.block if lanes.divides else n
        mean = (count * true_mean + first) / mean_count
        mean = true_mean if port.tail and port.tail.statistics == "var" else mean
        centre, var_count = mean * centres, var_count - port.unbiased
        away = true_mean - centre
        var = (second + 2 * away * first + count * away**2 + zeros * centre**2) / var_count
        pull = (zeros * centre - count * away - first) / mean_count * centres
        return Statistics(mean * subtracts, var, centre, pull, mean_count, var_count)

    def _rounded(self, port: Port) -> tuple[Array, Array]:
        """The statistics from one serial loop. A real port's order, and so its error, differs."""
        shape, axes, _ = self.sharing(port)
        one_pass = port.sums == "one_pass"
        real = self.case.precision.compute
        sums = real if one_pass else TYPES[port.sums]
        rows = as_rows(self.x(port), axes).astype(real)
        n = real.type(rows.shape[1])
        mean = lane_sum(rows, sums).astype(real) / n if self.op.centre else 0 * rows[:, 0]
        var = lane_sum(np.square(rows if one_pass else rows - mean[:, None]), sums).astype(real)
        var = var / n - np.square(mean) * one_pass
        return mean.astype(FLOAT64).reshape(kept(shape, axes)), var.astype(FLOAT64).reshape(
            kept(shape, axes)
        )

    def _implied(self, port: Port) -> tuple[Array, Array]:
        """Where unknown padding went into the sums, the statistics that y itself shows."""
        shape, axes, _ = self.sharing(port)
        x, y = self.x(port), np.full(shape, np.nan)
        got = self.case.outputs.get("y", y).astype(FLOAT64).ravel()
        source = self.source(port.write, self.x_shape) if port.write else np.arange(y.size)
        y.ravel()[source[source >= 0]] = got[source >= 0]
        weight, bias = (self.broadcast_table(port, a, None) for a in self.affine(port))
        usable = np.isfinite(x + y)
        zero, eps = np.zeros(kept(shape, axes)), self.under_root(port, np.zeros(()))[1]
        plain = Terms(x, axes, zero, zero + 1, 0.0, weight, bias, self.op.centre, False)
        shift, r = fit_sets(y / self.op.scale - bias, plain, usable)
        # Two fitted numbers need several more elements to bear them out.
        r = np.where(usable.sum(axes, keepdims=True) > 4, r, np.nan)
        mean, var = reference.moments(x, axes, self.op.centre)  # NaN where they hold padding
        return np.where(np.isnan(var), -shift / r, mean), np.where(np.isnan(var), r**-2 - eps, var)

    def broadcast_table(self, port: Port, table: Array, at: Array | None) -> Array:
        """A weight or a bias, for the elements `at` or shaped to broadcast against x."""
        if table.size == 1:
            return table.reshape(())
        view, shape = self.view(port), self.sharing(port).shape
        table = table.reshape(view.affine)
        if at is not None:
            return pick(table, view.shape, at)
        return table if view.shape == shape else np.broadcast_to(table, view.shape).reshape(shape)

    def terms(self, port: Port, name: str, at: Array | None = None) -> Terms:
        s, x = self.statistics(port, name, at), self.x(port)
        var, eps = self.under_root(port, s.var)
        weight, bias = (self.broadcast_table(port, table, at) for table in self.affine(port))
        centre = self.op.centre or any((port.subtracts_mean, port.centres_variance, port.mean_term))
        x = x if at is None else x.ravel()[at]
        measured = not self.stored(port)
        return Terms(x, self.sharing(port).axes, s.mean, var, eps, weight, bias, centre, measured)

    def tighten(self, port: Port, check: Check) -> Check:
        p = self.case.precision
        in_place = not (port.write or port.garbage or port.clamp or port.sums or self.case.digits)
        if check.name != "y" or not p.s or not in_place:
            return check
        t = self.terms(port, "y")
        return set_tests.tighten(self.op, t, tolerances.slack(t, p), p, check)

    def _weight_key(self, port: Port) -> tuple[object, ...]:
        return port.no_weight, port.weight_offset, self.view(port)

    def g(self, port: Port) -> Array:
        return self.remember(
            ("g", self._key(port), self._weight_key(port)),
            lambda: self.x(port, "dy") * self.broadcast_table(port, self.affine(port)[0], None),
            passes=0.5,
        )

    def _dx(self, port: Port, at: Array | None) -> Array:
        shape, axes, _ = self.sharing(port)
        t, s = self.terms(port, "dx", at), self.statistics(port, "dx", at)
        dy = self.x(port, "dy")
        g = (dy if at is None else dy.ravel()[at]) * t.weight
        if self.case.fixed_stats or self.stored(port):
            return t.r * g  # type: ignore[no-any-return]
        true_mean = self.moments(port)[0]
        sums = self.remember(
            ("gradient sums", self._key(port), self._weight_key(port)),
            lambda: [
                a.sum(axes, keepdims=True)
                for a in (self.g(port), self.g(port) * (self.x(port) - true_mean))
            ],
        )
        sum_g, sum_gd = (pick(a, shape, at) for a in sums)
        if port.tail and port.tail.gradient_sums:
            lost = self._tail_sums(port, port.tail, of_g=True)
            sum_g, sum_gd = sum_g - pick(lost[0], shape, at), sum_gd - pick(lost[1], shape, at)
        n = prod(shape[a] for a in axes)
        through_var = sum_gd + (pick(true_mean, shape, at) - s.mean) * sum_g
        subtracts = self.op.centre
        if port.autograd:
            subtracts = self.op.centre if port.subtracts_mean is None else port.subtracts_mean
            through_mean, through_var = sum_g / s.mean_count, through_var / s.var_count
            if port.eps_outside:
                through_var = through_var * np.sqrt(self.under_root(port, s.var)[0] / s.var)
            lever = t.x - s.centre + s.pull
        else:
            through_mean, through_var, lever = sum_g / n, through_var / n, t.x - t.mean
        if subtracts if port.mean_term is None else port.mean_term:
            g = g - through_mean
        if not port.no_var_term:
            g = g - lever * t.r**2 * through_var
        return t.r * g  # type: ignore[no-any-return]

    def _per_parameter(self, port: Port, name: str, elements: Array) -> Array:
        if self.a[name[1:]].size == 1:
            return np.asarray(elements.sum())
        view = self.view(port)
        if prod(view.affine) != self.a[name[1:]].size:
            raise ValueError("this port has another number of channels than there are weights")
        return reference.parameter_gradient(elements.reshape(view.shape), view.affine)

    def _running(self, port: Port, name: str) -> tuple[Array, Array, float]:
        """The old value, the batch's, and the batch's share."""
        assert isinstance(self.op, BatchNorm)
        s, is_var = self.statistics(port, name), name.endswith("var")
        batch = (s.var if is_var else s.mean).ravel()
        old = self.a.get(name.removeprefix("new_"), np.full(batch.size, float(is_var)))
        if is_var and (self.op.running_variance == "unbiased") != port.other_running_variance:
            n = prod(self.x_shape) / batch.size
            batch = batch * (1 if port.unbiased else n / max(n - 1, 1))
        momentum = self.op.momentum if port.momentum is None else port.momentum
        return old, batch, 0.0 if self.stored(port) else momentum

    def _compute(self, port: Port, name: str, at: Array | None) -> Replay:
        if name == "y":
            t = self.terms(port, name, at)
            values = (t.x_hat * t.weight + t.bias) * self.op.scale
        elif name == "sum":
            total = self.x(port._replace(residual="") if port.residual == "sum only" else port)
            values = pick(total, total.shape, at)
        elif name in ("dx", "dresidual"):
            values = self._dx(port, at)
        elif name in GRADIENTS:
            self.passes += 1
            x_hat = self.terms(port, name).x_hat if name == "dweight" else 1
            values = self._per_parameter(port, name, self.x(port, "dy") * x_hat)
        elif name.startswith("new_"):
            values = reference.running_average(*self._running(port, name))
        else:
            s = self.statistics(port, name)
            values = s.mean if name == "mean" else s.var
            holds = port.var_holds or name
            if name != "mean" and holds != "var":
                var, eps = self.under_root(port, s.var)
                values = (var + eps) ** (0.5 if holds == "std" else -0.5)
        values = values.ravel()
        return Replay(values, np.isnan(values) if port.garbage and name == "y" else False)

    def _tolerance(self, port: Port, name: str) -> Array:
        if name == "sum":
            return residual.sum_bound(self.a["x"], self.case.precision).tolerance
        t, p = self.terms(port, name), self.case.precision
        if port.garbage:
            t = t._replace(x=np.nan_to_num(t.x))
        d = tolerances.slack(t, p)
        if name == "y":
            return sum(tolerances.y_tolerance(t, d, p)) * self.op.scale  # type: ignore[return-value]
        if name in GRADIENTS:
            view, fixed = self.view(port), self.case.fixed_stats or self.stored(port)
            affine = view.affine if view.shape == t.x.shape else t.x.shape
            dy = self.x(port, "dy")
            tolerance = tolerances.gradient_tolerance(name, t, d, p, dy, affine, fixed)
            if name == "dx" or tolerance.size == self.a[name[1:]].size:
                return tolerance
            return (
                tolerance.sum()
                if affine == view.affine
                else self._per_parameter(port, name, tolerance)
            )
        off = d.var + d.r * t.var if not name.endswith("mean") else d.mean
        if name.startswith("new_"):
            old, batch, momentum = self._running(port, name)
            return tolerances.running_tolerance(old, batch, 2 * off.ravel(), momentum, p)
        if name != "mean" and (port.var_holds or name) != "var":
            return d.r.ravel() * self._compute(port, name, None).values
        return off
