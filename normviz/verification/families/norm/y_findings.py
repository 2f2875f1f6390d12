"""What a norm's y shows: each set as a line in x, and each channel as a line in x̂."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from normviz.geometry.arrays import TYPES, Array
from normviz.ops import NormOp
from normviz.verification.families.norm import tolerances
from normviz.verification.families.norm.statistics_findings import Statistics, broken_sets
from normviz.verification.families.norm.terms import Terms, norm_terms
from normviz.verification.findings import drawings, finite, narrow_types, regions, words
from normviz.verification.findings.finding import Finding, Mismatch
from normviz.verification.findings.fitting import (
    SPARE,
    Fit,
    Measured,
    Rule,
    axes_of_lines,
    by_index,
    fit_failing,
    fit_rows,
    mostly,
    recognise,
)
from normviz.verification.findings.partial_sums import PERIODS
from normviz.verification.rounding import as_rows, rounded


class ScaledY(NamedTuple):
    """y before the op's scale, shaped like the terms. NaN where a bound hides it."""

    y: Array
    noise: Array  # of each element's own rounding
    bad: Array
    t: Terms
    x_hat: Array
    d: tolerances.Slack


def _seen(m: Mismatch, op: NormOp) -> ScaledY:
    t, p = norm_terms(op, m.inputs), m.case.precision
    got, (low, high) = m.got.reshape(t.x.shape), op.clamp or (-np.inf, np.inf)
    if m.check.storage.kind in "iu":
        limits = np.iinfo(m.check.storage)
        low, high = max(low, limits.min), min(high, limits.max)
    y = np.where((got > low) & (got < high), got / op.scale, np.nan)
    size = np.abs(np.nan_to_num(y)) + np.abs(t.bias)
    size += size.mean(t.axes, keepdims=True)
    step = 2 * p.u * (2 + np.abs(t.mean) * t.r) + 1.5 * p.s + 2 * m.text_noise
    noise = m.grain.reshape(y.shape) / op.scale + step * size
    return ScaledY(y, noise, m.bad.reshape(y.shape), t, t.x_hat, tolerances.slack(t, p))


def fit_y(m: Mismatch, op: NormOp, set_name: str, channel_name: str) -> Iterator[Finding]:
    s = _seen(m, op)
    t = s.t
    if m.check.storage.kind in "iu":
        yield from narrow_types.quantised(
            m, (s.x_hat * t.weight + t.bias).reshape(m.got.shape) * op.scale
        )
    failing = t.rows(s.bad).any(1)
    lost = t.rows(~np.isfinite(m.got).reshape(s.y.shape) | (np.abs(s.y - t.bias) <= s.noise / 8))
    broken = np.asarray(failing & lost.all(1))
    if broken.any() and (found := broken_sets(m, t, broken, set_name)):
        yield found
        return
    if regions.bounded(m) or m.one_wrong_value:
        return
    weight = t.rows(t.weight)
    terms = [weight, weight * t.rows(s.x_hat)]
    sets = fit_failing(t.rows(s.y - t.bias), terms, t.rows(s.noise), failing & ~broken)
    statistics = _statistics(m, s, sets, set_name) if mostly(sets.fits, failing & ~broken) else None
    affine = _Affine(m, s, op, channel_name)
    explained = statistics and statistics.explained()
    if not explained and affine.fit and affine.misfit < 0.7 * np.mean(sets.misfit[failing]):
        statistics = None if t.weight_per_element and affine.given else statistics
    lone_factor = explained and "factor" in explained.facts.get("rstd", {})
    if explained and not lone_factor:
        yield explained
    elif found := affine.explained(rules_only=bool(statistics)) or _weights_by_set(m, s, set_name):
        yield found
    elif explained:
        yield explained
    elif affine.fit and (not statistics or affine.repeats_over_sets):
        yield affine.described()
    elif statistics:
        yield statistics.described()
    elif found := _both(m, s, affine, set_name):
        yield found


def _statistics(m: Mismatch, s: ScaledY, sets: Fit, set_name: str) -> Statistics:
    """(y − bias)/weight = shift + ratio·x̂, so rstd′ = ratio·rstd and mean′ = mean − shift/rstd′."""
    (shift, ratio), (shift_error, ratio_error) = (
        np.where(sets.fits, sets.values, np.nan),
        sets.errors,
    )
    mean, r, d = s.t.mean.ravel(), s.t.r.ravel(), s.d
    wide = tolerances.slack(s.t, m.case.precision._replace(storage=m.case.precision.compute))
    rstd = Measured(ratio * r, (ratio_error + wide.r.ravel() * np.abs(ratio)) * r, r)
    mean_error = (shift_error + np.abs(shift / ratio) * ratio_error) / np.abs(rstd.used)
    means = Measured(mean - shift / rstd.used, mean_error + d.mean.ravel(), mean)
    return Statistics(m, s.t, means, rstd, set_name)


class _Affine:
    """The weight and the bias that a port used for each channel."""

    def __init__(self, m: Mismatch, s: ScaledY, op: NormOp, name: str) -> None:
        self.m, self.name, t = m, name, s.t
        shape = op.grouping(m.got.shape).affine
        across = tuple(a for a, n in enumerate(shape) if n == 1)

        def rows(array: Array) -> Array:
            return as_rows(np.broadcast_to(array, s.y.shape), across)

        self.given: list[str] = [name for name in ("weight", "bias") if name in m.inputs]
        self.weight, self.bias = (np.broadcast_to(a, shape).ravel() for a in (t.weight, t.bias))
        self.sets_per_channel = t.var.size / np.prod(np.minimum(t.var.shape, shape))
        self.y, self.x_hat, self.failing = rows(s.y), rows(s.x_hat), rows(s.bad).any(1)
        moved = s.d.r * np.abs(s.y - t.bias) + (s.d.mean * t.r) * (1 + np.abs(t.weight))
        self.noise = rows(s.noise + moved)
        lines = fit_failing(self.y, [np.ones_like(self.y), self.x_hat], self.noise, self.failing)
        self.fit = self._measured(lines) if mostly(lines.fits, self.failing) else None
        self.misfit = float(np.mean(lines.misfit[self.failing]))
        if self.fit and not (self.fit[0].wrong | self.fit[1].wrong).any():
            self.fit = None

    def _measured(self, lines: Fit) -> tuple[Measured, Measured]:
        bias, weight = np.where(lines.fits, lines.values, np.nan)
        errors = lines.errors
        return Measured(weight, errors[1], self.weight), Measured(bias, errors[0], self.bias)

    @property
    def repeats_over_sets(self) -> bool:
        """Wrong statistics differ from image to image, and a wrong weight does not."""
        return bool(self.given and self.sets_per_channel > 1)

    def _formulas(self) -> tuple[dict[str, Array | float], dict[str, Array | float]]:
        w, b, c = self.weight, self.bias, self.name[0]
        both = {"0": 0.0, "1": 1.0, f"weight[{c}]": w, f"bias[{c}]": b}
        halves = {name: TYPES[name] for name in ("float16", "bfloat16")}
        weights = {"1 + weight": 1 + w, "weight − 1": w - 1, "weight²": w * w, "1/weight": 1 / w}
        weights |= {"|weight|": np.abs(w), "−weight": -w, "√|weight|": np.sqrt(np.abs(w))}
        weights |= {f"rounded to {name}": rounded(w, half) for name, half in halves.items()}
        biases = {"bias·weight, as if it were added first": b * w, "−bias": -b, "2·bias": 2 * b}
        biases |= {"bias·weight + bias": b * w + b, "bias/weight": b / w}
        biases |= {f"rounded to {name}": rounded(b, half) for name, half in halves.items()}
        return {**both, **weights}, {**both, **biases}

    def _guesses(self) -> Iterator[tuple[Measured, Measured]]:
        """With too few rows for a line, assume one of the two and work out the other."""
        y, x_hat, noise = self.y, self.x_hat, self.noise
        exact = np.zeros_like(self.bias)
        for bias in (self.bias, exact, self.weight, self.bias * self.weight):
            used, error = (y - bias[:, None]) / x_hat, 2 * noise / np.abs(x_hat)
            best = np.nan_to_num(error, nan=np.inf).argmin(1)[:, None]
            used, error = (np.take_along_axis(a, best, 1)[:, 0] for a in (used, error))
            yield Measured(used, error, self.weight), Measured(bias, exact + 1e-300, self.bias)
        shift = y[:, 0] - x_hat[:, 0] * self.weight
        yield Measured(self.weight, exact, self.weight), Measured(shift, 2 * noise[:, 0], self.bias)

    def explained(self, rules_only: bool) -> Finding | None:
        """With `rules_only`, a mere factor or difference does not count: statistics give those."""
        few_rows = self.y.shape[1] < 2 + SPARE
        tables = {name: self.m.inputs[name].ravel() for name in self.given}
        for pair in [self.fit] if self.fit else self._guesses() if few_rows else ():
            each = zip(("weight", "bias"), pair, self._formulas(), strict=True)
            rules = {
                what: recognise(measured, formulas, tables, self.name[0])
                for what, measured, formulas in each
                if measured.wrong.any()
            }
            telling = [r for r in rules.values() if r and {"formula", "table"} & r.facts.keys()]
            if few_rows and (None in rules.values() or not self._holds(*pair)):
                continue
            if telling or (any(rules.values()) and not rules_only and not few_rows):
                return self._finding(pair, rules)
        return None

    def _holds(self, weight: Measured, bias: Measured) -> bool:
        y = self.x_hat * weight.used[:, None] + bias.used[:, None]
        room = 2 * self.noise + np.abs(self.x_hat) * weight.error[:, None] + bias.error[:, None]
        return mostly((np.abs(y - self.y) <= room).all(1), self.failing)

    def described(self) -> Finding:
        assert self.fit
        wrong = zip(("weight", "bias"), self.fit, strict=True)
        return self._finding(self.fit, {what: None for what, v in wrong if v.wrong.any()})

    def _finding(self, pair: tuple[Measured, Measured], rules: dict[str, Rule | None]) -> Finding:
        measured, parts = dict(zip(("weight", "bias"), pair, strict=True)), []
        for what, rule in rules.items():
            used, _, right = (a[measured[what].wrong] for a in measured[what])
            size = f"off by up to {words.number(np.abs(used - right).max(), 2)}"
            parts.append(f"the {what} is {rule.text if rule else size}")
        wrong = pair[0].wrong | pair[1].wrong
        text = (
            f"x is normalised rightly, but in {words.some(wrong, self.name)} {words.listed(parts)}"
        )
        if f"[{self.name[0]}" in text or f"{self.name[0]}]" in text:
            text += f", where {self.name[0]} is the {self.name}"
        what = next(iter(rules))
        drawing = drawings.tables(what, measured[what].right, measured[what].used, wrong)
        facts = {what: rule.facts if rule else {} for what, rule in rules.items()}
        return self.m.finding("affine", text, drawing, explained=any(rules.values()), **facts)


def _weights_by_set(m: Mismatch, s: ScaledY, set_name: str) -> Finding | None:
    """Each set has one weight and one bias, picked by the set's number and not by the channel."""
    t, tables = s.t, {n: m.inputs[n].ravel() for n in ("weight", "bias") if n in m.inputs}
    if not tables:
        return None
    x_hat = t.rows(s.x_hat)
    noise = t.rows(s.noise + s.d.r * np.abs(s.y) + s.d.mean * t.r * np.abs(t.weight).max())
    failing = t.rows(s.bad).any(1)
    lines = fit_failing(t.rows(s.y), [np.ones_like(x_hat), x_hat], noise, failing)
    if not mostly(lines.fits, failing, 0.5):
        return None
    for k, what in ((1, "weight"), (0, "bias")):
        right = t.rows(getattr(t, what))[:, 0]
        measured = Measured(np.where(lines.fits, lines.values[k], np.nan), lines.errors[k], right)
        if what in tables and (rule := by_index(measured, {what: tables[what]}, "i")):
            text = f"x is normalised rightly, but all of {set_name} i has {rule.text}"
            drawing = drawings.tables(what, right, measured.used, measured.wrong)
            return m.finding("affine", text, drawing, explained=True, **{what: rule.facts})
    return None


def _both(m: Mismatch, s: ScaledY, affine: _Affine, set_name: str) -> Finding | None:
    """Other statistics, in a port that also leaves out the weight or the bias."""
    t = s.t
    x_hat, noise, failing = t.rows(s.x_hat), t.rows(s.noise), t.rows(s.bad).any(1)
    for missing in dict.fromkeys([tuple(affine.given), *((name,) for name in affine.given)]):
        weight = t.rows(np.ones(()) if "weight" in missing else t.weight)
        target = t.rows(s.y if "bias" in missing else s.y - t.bias)
        sets = fit_failing(target, [weight, weight * x_hat], noise, failing)
        if missing and mostly(sets.fits, failing):
            statistics = _statistics(m, s, sets, set_name)
            found = statistics.explained() or statistics.described()
            left_out = f"{words.listed(missing, 'and the')} {'are' if missing[1:] else 'is'}"
            text = f"{found.text[:-1]}; the {left_out} left out too"
            return m.finding(found.kind, text, found.drawing, missing=missing, **found.facts)
    return None


def smaller_sets(m: Mismatch, op: NormOp, set_name: str) -> Iterator[Finding]:
    """y is a line in x along other axes than the op's, or only piece by piece."""
    s = _seen(m, op)
    t = s.t
    if np.unique(m.got[m.bad][-4096:]).size < 4:
        return
    arrays = (s.y - t.bias) / t.weight, t.x, 2 * s.noise / np.abs(t.weight)
    y, x, room = (a.reshape(m.got.shape) for a in arrays)
    if axes := axes_of_lines(y, x, room, m.bad, rising=True):
        text = f"the port shares a mean and σ along {words.axes(axes)}, but not within each"
        yield m.finding("statistics", f"{text} {set_name}", axes=axes)
        return
    row = int(t.rows(s.bad).sum(1).argmax())
    y, x, room = (t.rows(a)[row][: 2**15] for a in arrays)
    text = f"the elements of a {set_name} do not share one mean and σ"
    if lanes := _lanes(y, x, room):
        text += f": each of {lanes} lanes has its own, as if their partial sums were never joined"
        yield m.finding("statistics", text, lanes=lanes)
        return
    if where := _one_part(m, s):
        yield m.finding("statistics", f"{text}: others were used in {where}", region=where)
        return
    for row in np.argsort(-t.rows(s.bad).sum(1), kind="stable")[:4].tolist():
        y, x, room = (t.rows(a)[row][: 2**15] for a in arrays)
        if first := _first_change(y, x, room, t.r.flat[row], bool(m.case.precision.s)):
            text += f": in {set_name} {row} they change near element {first:,}"
            yield m.finding("statistics", f"{text}, as if each piece had its own", piece=first)
            return


def _one_part(m: Mismatch, s: ScaledY) -> str:
    """Where y is wrong, if that part of each set is a line in x of its own."""
    t, bad = s.t, s.t.rows(s.bad)
    sets = np.flatnonzero(bad.sum(1) >= 3 * SPARE)[:8]
    if not sets.size or bad[sets].mean() > 0.9:
        return ""
    y, weight, x_hat, noise = (t.rows(a)[sets] for a in (s.y - t.bias, t.weight, s.x_hat, s.noise))
    lines = fit_rows(np.where(bad[sets], y, np.nan), [weight, weight * x_hat], noise)
    rising = lines.values[1] > 3 * lines.errors[1]
    return regions.place(m.bad, m.axis_names) if (lines.fits & rising).all() else ""


def activated(m: Mismatch) -> Iterator[Finding]:
    """The right y, passed through an activation that libraries fuse with a norm."""
    y, negative = m.expected, m.expected < 0
    slope = finite.median((m.got / y)[negative])
    ways: dict[str, Callable[[], Array]] = {
        "SiLU": lambda: y / (1 + np.exp(-y)),
        "GELU": lambda: y * (1 + np.tanh(np.sqrt(2 / np.pi) * (y + 0.044715 * y * y * y))) / 2,
        f"a leaky ReLU of slope {words.number(slope, 3)}": lambda: np.where(negative, slope * y, y),
    }
    for name, apply in ways.items() if m.check.bad_count > 3 and not m.one_wrong_value else ():
        if m.explained_by(apply()):
            yield m.finding("affine", f"y is the right result, passed through {name}", then=name)
            return


def _lanes(y: Array, x: Array, room: Array) -> int:
    """The stride at which one set's y is a line in x, or 0."""
    for lanes in (p for p in PERIODS if y.size // p >= 2 + SPARE):
        whole = y.size // lanes * lanes
        seen, line, noise = (a[:whole].reshape(-1, lanes).T for a in (y, x, room))
        lines = fit_rows(seen, [np.ones_like(line), line], noise)
        if lines.fits.all() and (lines.values[1] > 3 * lines.errors[1]).mean() > 0.9:
            return int(lanes)
    return 0


def _first_change(y: Array, x: Array, room: Array, rstd: float, coarse: bool) -> int:
    """Where one set's y leaves a line in x for another, or 0. Coarse values need longer runs."""
    width = 12 if coarse else 2 + SPARE
    if y.size < 2 * width:
        return 0
    seen, line, noise = (np.lib.stride_tricks.sliding_window_view(a, width) for a in (y, x, room))
    lines = fit_rows(seen, [np.ones_like(line), line], noise)
    (shift, slope), (shift_error, slope_error) = lines.values, lines.errors
    sharp = lines.fits & (slope > 5 * slope_error)
    if lines.fits.mean() <= 0.2 or lines.fits.all() or not sharp.any():
        return 0
    other_slope = np.abs(slope - rstd) > slope_error
    other_shift = np.abs(shift - shift[sharp][0]) > shift_error
    changed = sharp & (other_slope | other_shift)
    return int(np.flatnonzero(~lines.fits)[0] + width - 1) if changed.mean() > 0.1 else 0
