"""Which mean and which 1/σ a norm used, from their values in each set."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from normviz.geometry.arrays import FLOAT32, TYPES, Array
from normviz.ops import NormOp
from normviz.verification.families.norm import tolerances
from normviz.verification.families.norm.terms import Terms, norm_terms
from normviz.verification.findings import drawings, finite, partial_sums, words
from normviz.verification.findings.finding import Finding, Mismatch
from normviz.verification.findings.fitting import (
    Measured,
    Rule,
    by_constant,
    by_formula,
    by_index,
    fit_rows,
    recognise,
)
from normviz.verification.findings.partial_sums import Reduction
from normviz.verification.rounding import CAP, finfo, lane_sum, rounded, serial_loss

SETS = 8  # whose sums are replayed to see what rounding loses
BLOCKS = (4, 8, 16, 32, 64, 128, 256, 512, 1024)  # that a kernel may find statistics in
FAR_FROM_ZERO = 8  # |mean|/σ at which E[x²] − mean² starts to cancel
CARRIED = 24  # earlier sets that still count in a carried sum: the next has at most 2⁻²⁴
ONE_PASS = "E[x²] − mean²"


def _carried(means: Array, n: int) -> Array:
    """What `sum /= n` gives for each set, if nothing resets `sum` in between."""
    return np.convolve(means, float(n) ** -np.arange(CARRIED))[: means.size]


class Statistics:
    """The mean and 1/σ that a port used in each set, beside the right ones."""

    def __init__(self, m: Mismatch, t: Terms, mean: Measured, rstd: Measured, name: str) -> None:
        self.m, self.t, self.mean, self.rstd, self.set_name = m, t, mean, rstd, name
        self.rows, self.var = t.rows(t.x), t.var.ravel()
        self.centre = np.where(mean.wrong, mean.used, mean.right)  # that the port subtracts

    def explained(self) -> Finding | None:
        """A finding that says how the port came by its statistics."""
        if not (self.mean.wrong | self.rstd.wrong).any():
            return None
        if found := self._partial_sums():
            return found
        rules = {}
        if self.mean.wrong.any():
            rules["mean"] = recognise(self.mean, self._means(), {"mean": self.mean.right}, "i")
        if self.rstd.wrong.any():
            rules["rstd"] = self._rstd_rule()
        if not any(rules.values()) or (None in rules.values() and not self._telling(rules)):
            return None
        return self._finding("statistics", rules)

    def _telling(self, rules: dict[str, Rule | None]) -> bool:
        return any(rule and {"formula", "table"} & rule.facts.keys() for rule in rules.values())

    def described(self) -> Finding:
        """A finding that gives the size of the error, and rounding if that would do as much."""
        rules: dict[str, Rule | None] = {}
        rules |= {"mean": by_constant(self.mean)} if self.mean.wrong.any() else {}
        rules |= {"rstd": None} if self.rstd.wrong.any() or not rules else {}
        if reason := self._rounding():
            found = self._finding("rounding", rules, f". {reason}")
            return replace(found, facts=found.facts | {"cancels": ONE_PASS in reason})
        return self._finding("statistics", rules)

    def _finding(self, kind: str, rules: dict[str, Rule | None], more: str = "") -> Finding:
        parts, facts = [], dict[str, Any]()
        wrong = self.mean.wrong | self.rstd.wrong
        wrong = wrong if wrong.any() else self.rstd.known
        ratio = (self.rstd.used / self.rstd.right)[wrong]
        away = np.abs((self.mean.used - self.mean.right) * self.rstd.right)[wrong]
        for what, rule in rules.items():
            if what == "mean":
                size = f"off by {words.span(away, lambda v: words.number(v, 2))} σ"
                parts.append(f"the mean is {rule.text if rule else size}")
            else:
                size = f"{words.span(ratio, words.factor)} times the right one"
                parts.append(f"1/σ is {rule.text if rule else size}")
            facts[what] = rule.facts if rule else {}
        facts["rstd_ratio"] = finite.extremes(ratio)
        text = f"in {words.some(wrong, self.set_name)}, {' and '.join(parts)}"
        if any(rule and "table" in rule.facts for rule in rules.values()):
            text += f", where i numbers the {words.plural(self.set_name)}"
        shown, what = (self.rstd, "1/σ") if "rstd" in rules else (self.mean, "mean")
        drawing = drawings.tables(what, shown.right, shown.used, shown.wrong)
        explained = all(rules.values()) or self._telling(rules)
        return self.m.finding(kind, text + more, drawing, explained=explained, **facts)

    def _stored(self, name: str) -> dict[str, Array]:
        stored = self.m.inputs.get(f"running_{name}")
        return {f"running_{name}": stored} if stored is not None else {}

    def _means(self) -> dict[str, Array | float]:
        n, own = self.t.n, self.rows.mean(1)
        return {
            "0": 0.0,
            "that of x": own,
            "added, not subtracted": -self.mean.right,
            "the sum, not divided by n": own * n,
            "the sum divided by n − 1": own * n / max(n - 1, 1),
            "a running total, as if the sum were never reset": own.cumsum(),
            "a sum that starts from the last mean, not from 0": _carried(own, n),
            "the first element": self.rows[:, 0],
            "that of the whole tensor": own.mean(),
            "the variance": self.var,
            "divided by the weight, as if the shift left that out": (
                self.mean.right / self.t.rows(self.t.weight)[:, 0]
            ),
            **self._stored("mean"),
            **self._stored("var"),
            **{f"rounded to {t}": rounded(own, TYPES[t]) for t in ("float16", "bfloat16")},
        }

    def variances(self) -> dict[str, Array]:
        """What may stand for the variance."""
        n, var, deviations = self.t.n, self.var, self.rows - self.centre[:, None]
        weighted = self.rows * self.t.rows(self.t.weight)
        about_centre = np.square(deviations).mean(1)
        return {
            "the variance about that mean": about_centre,
            "the variance of x": self.rows.var(1),
            "the mean of x²": np.square(self.rows).mean(1),
            "E[x²] − that mean²": np.square(self.rows).mean(1) - self.centre**2,
            "the sum of squares, not divided by n": var * n,
            "the sum of squares divided by n − 1": var * n / max(n - 1, 1),
            "a running total, as if the sum were never reset": about_centre.cumsum(),
            "a sum that starts from the last variance, not from 0": _carried(about_centre, n),
            "the mean of |x − mean|": np.abs(deviations).mean(1),
            "the squared mean of |x − mean|": np.abs(deviations).mean(1) ** 2,
            "x·weight, as if the weight came first": (
                weighted.var(1) if self.t.centre else np.square(weighted).mean(1)
            ),
            "σ": np.sqrt(var),
            "1/σ": self.rstd.right,
            "the mean": self.mean.right,
            **self._stored("var"),
            **self._stored("mean"),
        }

    def _rstd_rule(self) -> Rule | None:
        var, eps, n, rstd = self.var, self.t.eps, self.t.n, self.rstd
        formulas: dict[str, Array | float] = {
            "1, so nothing is divided": 1.0,
            "1/√var, with no eps, or one too small to show": var**-0.5,
            "1/√max(var, eps)": np.maximum(var, eps) ** -0.5,
            "1/(√var + eps)": 1 / (np.sqrt(var) + eps),
            "1/max(√var, eps)": 1 / np.maximum(np.sqrt(var), eps),
            "1/√(var − eps)": (var - eps) ** -0.5,
            "1/√(var + eps/n), as if eps were added to the sum": (var + eps / n) ** -0.5,
            "1/√(var + eps²)": (var + eps**2) ** -0.5,
            "1/(var + eps), with no root": 1 / (var + eps),
            "1/var, with no root and no eps": 1 / var,
            "1/(var + eps)²": (var + eps) ** -2,
            "√(var + eps), its own inverse": np.sqrt(var + eps),
            "the variance itself": var,
            "var + eps": var + eps,
            **{f"taken from {text}": (v + eps) ** -0.5 for text, v in self.variances().items()},
            **{f"rounded to {t}": rounded(rstd.right, TYPES[t]) for t in ("float16", "bfloat16")},
        }
        if rule := by_formula(rstd, formulas) or by_index(rstd, {"rstd": rstd.right}, "i"):
            return rule
        if rule := self._unmerged_blocks():
            return rule
        best = np.where(rstd.wrong, rstd.error / rstd.used**3, np.inf).argmin()
        other_eps = rstd.used[best] ** -2 - var[best]
        if (rule := by_constant(rstd)) and "factor" in rule.facts:
            divisor = n * rule.facts["factor"] ** 2
            whole = abs(divisor - round(divisor)) < min(0.05, abs(divisor - n) / 50)
            text = f", as if the squares were divided by {round(divisor):,}, not {n:,}"
            return rule._replace(text=rule.text + text) if whole and divisor > 0.5 else rule
        if rstd.follows((var + other_eps) ** -0.5, 1):
            return Rule(f"1/√(var + {words.number(other_eps, 3)})", {"eps": other_eps})
        return rule

    def _unmerged_blocks(self) -> Rule | None:
        """Partial variances added up without the term for how far their means lie apart."""
        n, chosen = self.t.n, partial_sums.sample(self.rstd.wrong, self.t.n)
        rows, rstd = self.rows[chosen], Measured(*(a[chosen] for a in self.rstd))
        sizes = dict.fromkeys((*BLOCKS, *(self.t.x.shape[a] for a in self.t.axes)))
        for size in (size for size in sizes if 1 < size < n and n % size == 0):
            parts = {
                f"blocks of {size} elements": rows.reshape(-1, n // size, size).var(2),
                f"{size} blocks": rows.reshape(-1, size, n // size).var(2),
                f"{size} lanes": rows.reshape(-1, n // size, size).var(1),
            }
            for text, variances in parts.items():
                if rstd.follows((variances.mean(1) + self.t.eps) ** -0.5):
                    text = f"taken from the variances of {text}, ignoring how their means differ"
                    return Rule(text, {"formula": text})
        return None

    def _partial_sums(self) -> Finding | None:
        """Sums over other elements than the set's, divided by their own count or by n."""
        n, wrong = self.t.n, (self.mean.wrong | self.rstd.wrong) & self.rstd.known
        chosen = partial_sums.sample(wrong, n)
        if not chosen.size or n < 3 or not self.t.measured:
            return None
        for way in partial_sums.reductions(n):
            terms = way.terms(self.rows, chosen)
            sums, squares = way.sums(terms), way.sums(np.square(terms - self.centre[chosen, None]))
            for divisors in (np.full(way.period - 1, n), way.counts()):
                fits = {
                    "the mean": (self.mean, sums / divisors),
                    "the variance": (self.rstd, (squares / divisors + self.t.eps) ** -0.5),
                }
                if found := _shared_k(fits, chosen):
                    k, short = found
                    return self._short_sum(short, way, k, int(divisors[k - 1]), chosen[0])
        return None

    def _short_sum(
        self, sums: list[str], way: Reduction, k: int, divisor: int, row: int
    ) -> Finding:
        wrong = self.mean.wrong | self.rstd.wrong
        text = (
            f"in {words.some(wrong, self.set_name)}, the {'sums' if sums[1:] else 'sum'} for "
            f"{words.listed(sums)} {'cover' if sums[1:] else 'covers'} {way.text(k, 'elements')}, "
            f"divided by {divisor:,}"
        )
        values, times = way.terms(self.rows, np.array([row]))[0], way.times(k)
        due = np.arange(values.size) < self.t.n
        edge = int(np.flatnonzero(np.diff(times != due)).min(initial=values.size - 1))
        how = {"": "skip", "twice": "repeat", "next": "also add"}[way.extra]
        title = f"The sums of {self.set_name} {row} should read"
        read, other = np.flatnonzero(times), np.flatnonzero(times != due)
        drawing = [
            drawings.panel(title, values, edge, np.flatnonzero(due)),
            drawings.panel(f"They {how} the ringed ones", values, edge, read, other),
        ]
        return self.m.finding("statistics", text, drawing, explained=True, **way.facts(k))

    def _rounding(self) -> str:
        """Why rounding may have moved the statistics this far, or ""."""
        wrong = np.flatnonzero(self.mean.wrong | self.rstd.wrong)[:SETS]
        t, p = self.t, self.m.case.precision
        if not wrong.size or not t.measured:
            return ""
        rows, mean, r = self.rows[wrong], self.mean.right[wrong], self.rstd.right[wrong]
        away = np.abs(self.mean.used[wrong] - mean) * r
        off = np.abs((r / self.rstd.used[wrong]) ** 2 - 1)  # of the variance, relative
        squares = np.square(rows - mean[:, None])
        if p.compute == FLOAT32:
            mean_loss = serial_loss(rows) / t.n * r * t.centre
            loss = np.maximum(serial_loss(squares), serial_loss(rows**2)) / t.n * r**2
            loss += 2 * np.abs(mean) * r * mean_loss
            # A long sum moves the mean too, which a wrong factor or eps does not.
            moved = not t.centre or away.max() > mean_loss.max() / 300
            within = off.max() < 3 * loss.max() and away.max() <= 3 * mean_loss.max() + CAP / 10
            if within and moved and (np.abs(mean) * r).min() < FAR_FROM_ZERO and t.n > 2**12:
                return (
                    f"A long sum is the likely reason: on this input, adding {t.n:,} elements "
                    f"one by one in float32 can move 1/σ by {loss.max() / 2:.1g} of itself. "
                    "Add in blocks, in a tree or in float64"
                )
        offset = np.abs(mean) * r
        moved_less = away.max() < min(0.1, off.max())  # one pass harms the variance, not the mean
        cancelled = max(p.u * np.sqrt(t.n), p.s) * 4 * offset**2
        if (offset > FAR_FROM_ZERO).all() and (off < cancelled).all() and moved_less:
            return (
                f"The mean is {words.number(offset.max(), 2)} σ from 0, where a variance found "
                f"as {ONE_PASS} loses this much"
            )
        for half in (TYPES["float16"], TYPES["bfloat16"]):
            loss = np.abs(lane_sum(squares, half).astype(float) / t.n * r**2 - 1)
            if p.storage == half and loss.max() / 30 < off.max() < 2 * loss.max() < np.inf:
                return f"Adding the squares in {half} loses about as much"
        return ""


def _shared_k(
    fits: dict[str, tuple[Measured, Array]], chosen: Array
) -> tuple[int, list[str]] | None:
    """The k of a reduction that gives a wrong statistic, and the names of all that it gives."""
    wrong = {what: fit for what, fit in fits.items() if fit[0].wrong[chosen].any()}
    for measured, values in wrong.values():
        if k := partial_sums.fitting_k(measured, chosen, values):
            return k, [
                what
                for what, (other, given) in wrong.items()
                if Measured(*(a[chosen] for a in other)).equals(given[:, k - 1]).all()
            ]
    return None


def broken_sets(m: Mismatch, t: Terms, broken: Array, name: str) -> Finding | None:
    """Sets that came out as NaN, or with 1/σ = 0, because of something special in them."""
    rows, var, offset = t.rows(t.x), t.var.ravel(), (np.abs(t.mean) * t.r).ravel()
    where, p = words.some(broken, name), m.case.precision
    squares = np.square(rows)
    for dtype in dict.fromkeys((p.compute, p.storage if p.s else TYPES["float16"])):
        largest = float(finfo(dtype).max)
        for what, size in (("x²", squares.max(1)), ("the sum of x²", squares.sum(1))):
            over = size > largest
            # A set with a large mean may be spared by two passes, unless it varies as much.
            exposed = (np.abs(t.mean.ravel()) < 1) | (var >= var[broken].min())
            if over[broken].all() and not (over & ~broken & exposed).any():
                text = f"{m.name} is lost in {where}, where {what} overflows {dtype}"
                return m.finding("rounding", text, overflows=dtype.name, lost=where, explained=True)
    if not t.measured:
        return None
    others = ~broken & np.isfinite(var)
    if var[broken].max() < min(t.eps, var[others].min(initial=np.inf)):
        text = (
            f"{m.name} is lost in {where}, where the variance is {words.span(var[broken])}: "
            "the port divides by 0 there, or takes the root of a variance just below it"
        )
        return m.finding("statistics", text, lost=where, variance=var[broken].max())
    cancels = offset[broken].min() ** 2 * max(p.s, p.u * np.sqrt(t.n)) > 0.01
    if cancels and not np.isfinite(m.got).all():  # the root of a negative variance is NaN, not 0
        text = (
            f"{m.name} is lost in {where}, where the mean is {words.span(offset[broken])} σ from "
            "0: a variance found as E[x²] − mean² can come out negative there"
        )
        return m.finding("rounding", text, lost=where, offset=offset[broken].max())
    return None


def saved_statistic(m: Mismatch, op: NormOp, name: str) -> Iterator[Finding]:
    """A wrong mean, var or rstd among the outputs, or a wrong update of the running ones."""
    if not m.check.shape_ok:
        text = f"{m.name} has {m.got.size:,} values, so the port forms other sets than the op's"
        yield m.finding("statistics", f"{text} {m.expected.size:,}", shape=m.got.shape)
        return
    t = norm_terms(op, m.inputs)
    d = tolerances.slack(t, m.case.precision)
    got, error = m.got.ravel(), (m.check.tolerance + 4 * m.grain).ravel()
    if m.name.startswith("new_"):
        yield _running_update(m, t, Measured(got, error, m.expected.ravel()))
        return
    mean, rstd = (
        Measured(v.ravel(), e.ravel(), v.ravel()) for v, e in ((t.mean, d.mean), (t.r, d.r))
    )
    if m.name == "mean":
        mean = mean._replace(used=got, error=error)
    else:
        used = got if m.name == "rstd" else (got + t.eps) ** -0.5
        rstd = rstd._replace(used=used, error=error * (1 if m.name == "rstd" else used**3 / 2))
    statistics = Statistics(m, t, mean, rstd, name)
    found = statistics.explained() or statistics.described()
    yield replace(found, text=f"By the {m.name} given: {found.text[0].lower()}{found.text[1:]}")


def _running_update(m: Mismatch, t: Terms, new: Measured) -> Finding:
    """new = a·old + b·batch, for each statistic of the batch that a port might store."""
    old_name, is_var = m.name.removeprefix("new_"), m.name.endswith("var")
    old = m.inputs.get(old_name, np.full(new.used.shape, float(is_var)))
    mean, var, bessel = t.mean.ravel(), t.var.ravel(), t.n / max(t.n - 1, 1)
    variances = {"the biased variance": var, "the unbiased variance": var * bessel}
    batches = variances | {"σ": var**0.5, "1/σ": t.r.ravel(), "var + eps": var + t.eps}
    batches = batches | {"the mean of x²": var + mean**2, "the batch's mean": mean}
    best: tuple[float, str, Array] | None = None
    for text, batch in batches.items() if is_var else reversed(batches.items()):
        fit = fit_rows(new.used[None], [old[None], batch[None]], new.error[None])
        a, b = np.where(np.abs(fit.values) < fit.errors / 3, 0, fit.values)[:, 0]
        if fit.fits[0] and (best is None or abs(a + b - 1) < best[0] - 1e-6):
            best = abs(a + b - 1), text, np.array([a, b])
    if best:
        a, b = best[2]
        text = f"{m.name} is {words.number(a)}·{old_name} + {words.number(b)}·({best[1]})"
        return m.finding("statistics", text, old_share=a, batch_share=b, batch=best[1])
    rule = recognise(new, {}, {m.name: new.right}, "c")
    how = rule.text if rule else f"off by up to {words.number(m.check.max_error, 2)}"
    return m.finding("statistics", f"in {words.some(new.wrong, 'channel')}, {m.name} is {how}")
