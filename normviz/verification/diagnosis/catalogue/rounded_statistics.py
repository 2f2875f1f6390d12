"""Fits a norm's outputs to statistics that rounding has moved, but no further than it can.

Each set must be a right result for some mean and variance, within the `Room` of a mistake.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from normviz.geometry.arrays import FLOAT32, FLOAT64, Array, DType
from normviz.verification.diagnosis.catalogue.mistake import (
    Signature,
    Variant,
)
from normviz.verification.diagnosis.evidence import Evidence, Match
from normviz.verification.families.norm import tolerances
from normviz.verification.families.norm.terms import Terms, fit_sets
from normviz.verification.families.norm.tolerances import Slack
from normviz.verification.families.port import Port
from normviz.verification.rounding import (
    finfo,
    lane_sum,
    rounded,
    roundoff,
)

LANES = (1, 0, 2, 4, 8, 16, 32, 64, 128, 256)  # of the orders that a 16-bit sum is replayed in
FAR_FROM_ZERO = 4  # |mean|/σ below which one pass is sound


class Room(NamedTuple):
    """How far a mistake can move each set's statistics, and where it can overflow."""

    mean: Array
    var: Array
    overflows: Any = False
    cancels_in: DType | None = None  # a 16-bit type, if E[x²] − mean² is taken in one


def terms_and_slack(evidence: Evidence) -> tuple[Terms, Slack]:
    model: Any = evidence.model
    t = model.terms(Port(), evidence.name)
    return t, model.remember(
        ("slack", t.measured), lambda: tolerances.slack(t, model.case.precision)
    )


def recognise(
    evidence: Evidence, room: Room, text: str, fitted: dict[str, Any], half: DType | None = None
) -> Iterator[Signature]:
    if evidence.name == "dbias":  # it does not depend on the statistics
        return
    t, d = terms_and_slack(evidence)
    total = t.var + t.eps
    breaks = room.overflows | (room.var >= total)
    if t.measured and not np.any(breaks | (room.var / total + (room.mean - d.mean) * t.r > d.r)):
        return  # here the mistake does no more harm than ordinary rounding
    if evidence.name in ("y", "dx"):
        got = evidence.got.reshape(t.x.shape)
        broken = breaks & ~np.isfinite(got).any(t.axes, keepdims=True)
        fit = fit_y if evidence.name == "y" else fit_dx
        match, ratio = fit(evidence, room, broken, half)
        if not match.ok or match.left > 0.5 or not scattered(evidence, t, ratio, broken, half):
            return
        if not (follows_half_sums if half else cancels)(evidence, t, ratio, broken, half):
            return
        if room.cancels_in and not cancels_in_half(evidence, t, ratio, broken, room.cancels_in):
            return
        broken |= ratio < 1e-6
        if broken.any() and not explains_the_loss(evidence, t, broken, half or room.cancels_in):
            return
        implied = total / ratio**2 - t.eps
        off = np.abs(implied - t.var) / total
        at = np.nan_to_num(np.where(broken, np.inf, off), posinf=1e300).argmax()
        true = float(t.var.flat[at])
        if broken.flat[at]:
            why = "a sum overflows" if np.any(room.overflows) else "the variance comes out negative"
            text += f": {why} in {np.count_nonzero(broken):,} of {broken.size:,} sets"
        else:
            seen = float(implied.flat[at])
            if abs(seen - true) > 1e-5 * true:  # or else it is the mean or eps that was lost
                text += f": one set acts as if its variance were {seen:.6g}, not {true:.6g}"
            fitted = fitted | {"implied_variance": seen}
        fitted = fitted | {"variance": true}
    else:
        match, broken = fit_small(evidence, room, breaks), np.zeros_like(breaks)
        if not match.ok or not (evidence.follows or alone_in_half(evidence, t, half)):
            return
    allowed = np.log((room.var / total + d.r) * (room.mean * t.r + d.r))
    width = float(np.nan_to_num(np.where(broken, 1.0 - room.overflows, allowed)).mean())
    unlikely = half is not None and not evidence.case.precision.s  # few float32 ports add in half
    yield Signature(Variant(text, {}, fitted), match, width + 2 * unlikely)


def scattered(
    evidence: Evidence, t: Terms, ratio: Array, broken: Array, half: DType | None
) -> bool:
    """Rounding treats every set differently, and spares none that it could reach."""
    stretch = (ratio - 1)[~broken & np.isfinite(ratio)]
    if broken.any() or (ratio < 1e-6).any() or stretch.size < 3 or np.ptp(t.var) == 0:
        return True
    if stretch.std() < 0.01 * abs(stretch.mean()):
        return False
    failed = evidence.check.bad.reshape(t.x.shape).any(t.axes)
    return half is None or evidence.case.precision.s > 0 or bool(failed.mean() > 0.3)


def _failing_sets(evidence: Evidence, t: Terms, ratio: Array, broken: Array) -> Array:
    """Up to 8 sets that fail though their 1/σ is finite, the furthest off first."""
    failing = evidence.check.bad.reshape(t.x.shape).any(t.axes, keepdims=True)
    off = np.where(failing & ~broken & (ratio > 1e-6), np.abs(ratio - 1) + 1e-12, 0).ravel()
    worst = np.argsort(-np.nan_to_num(off))[: max(min(8, 2**18 // t.n), 1)]
    return worst[off[worst] > 0]


def cancels(evidence: Evidence, t: Terms, ratio: Array, broken: Array, half: Any) -> bool:
    """E[x²] − mean² errs by at least about the last place of mean², and only far from 0."""
    offset, sets = (np.abs(t.mean) * t.r).ravel(), _failing_sets(evidence, t, ratio, broken)
    if not sets.size:
        return True
    off = np.abs(ratio.ravel()[sets] ** -2 - 1)
    p = evidence.case.precision
    least = 0.05 * p.u * offset[sets] ** 2 + 3 * p.s  # less would not show in a 16-bit output
    return bool(offset[sets].min() > FAR_FROM_ZERO and (off > least).any())


def half_variances(rows: Array, centre: bool, half: DType) -> Iterator[Array]:
    """The variance of each row, for the ways in which a port may square and add in `half`."""
    n = rows.shape[1]

    def mean_of(terms: Array, lanes: int, kind: DType) -> Array:
        return np.array(lane_sum(rounded(terms, half), kind, lanes)[:, None].astype(FLOAT64) / n)

    exact = rows.mean(1, keepdims=True) * centre
    for lanes, kind in [*product((k for k in LANES if k < n), [half]), (0, FLOAT32)]:
        mean = mean_of(rows, lanes, kind) * centre
        yield mean_of(np.square(rows - mean), lanes, kind)[:, 0]
        if centre:
            yield mean_of(np.square(rows - exact), lanes, kind)[:, 0]
            yield (mean_of(np.square(rows), lanes, kind) - mean**2)[:, 0]


def follows_half_sums(evidence: Evidence, t: Terms, ratio: Array, broken: Array, half: Any) -> bool:
    """A 16-bit sum can be off by so much that nearly any small fault lies within its reach.

    So some order of summation must give each set's own error, or the sums must be 16-bit numbers.
    """
    sets, p = _failing_sets(evidence, t, ratio, broken), evidence.case.precision
    if not sets.size:  # only lost sets are to be explained, and float32 must not overflow too
        return bool(np.square(t.x).sum(t.axes).max() < float(finfo(FLOAT32).max))
    rows, seen = t.rows(t.x)[sets], ratio.ravel()[sets]
    total = t.var.ravel()[sets] + t.eps
    if not p.s and sets.size > 2 and _are_halves((total / seen**2 - t.eps) * t.n, half):
        return True
    return _some_variance_fits(half_variances(rows, t.centre, half), total, seen, t.eps, p.s)


def cancels_in_half(evidence: Evidence, t: Terms, ratio: Array, broken: Array, half: DType) -> bool:
    """In 16 bits, one pass can lose a whole variance. So here too a replay must give the error."""
    sets = _failing_sets(evidence, t, ratio, broken)
    if not sets.size:
        return True
    variances, total = one_pass_variances(t.rows(t.x)[sets], half), t.var.ravel()[sets] + t.eps
    return _some_variance_fits(variances, total, ratio.ravel()[sets], t.eps, roundoff(half))


def explains_the_loss(evidence: Evidence, t: Terms, lost: Array, half: DType | None) -> bool:
    """Sets of zeros or NaN may never have been written. So they are never allowed, and are put
    down to rounding only if it would spare the others."""
    if evidence.granted:
        return False
    # A variance that cancels is as likely too large, so it does not lose many unlike sets at once.
    may_cancel = not lost.all() or np.unique(t.mean).size < 4
    if half:
        return _a_replay_loses(t, lost.ravel(), half, may_cancel)
    offset, wrong = np.abs(t.mean) * t.r, evidence.check.bad.reshape(t.x.shape)
    unharmed = ~wrong.any(t.axes, keepdims=True) & (t.var > t.eps)
    return may_cancel and not (unharmed & (offset >= offset[lost].min())).any()


def _a_replay_loses(t: Terms, lost: Array, half: DType, may_cancel: bool) -> bool:
    most = max(min(16, 2**17 // t.n), 1)
    sets = np.append(np.flatnonzero(lost)[:most], np.flatnonzero(~lost)[:most])
    rows, lost = t.rows(t.x)[sets], lost[sets]
    for var in one_pass_variances(rows, half) if t.centre else half_variances(rows, False, half):
        loses = ~np.isfinite(var) | (may_cancel & (var + t.eps <= 0))
        if all(np.mean(loses[lost == kind] == kind) >= 0.75 for kind in np.unique(lost)):
            return True
    return False


def one_pass_variances(rows: Array, half: DType) -> Iterator[Array]:
    """E[x²] − mean² with each of its four steps rounded to `half` or not, then with its sums."""
    steps: list[Callable[[Array], Array]] = [np.asarray, lambda values: rounded(values, half)]
    for square, power, mean, mean_squared in product(steps, repeat=4):
        yield power(square(rows**2).mean(1)) - mean_squared(mean(rows.mean(1)) ** 2)
    yield from half_variances(rows, True, half)


def _some_variance_fits(
    variances: Iterable[Array], total: Array, seen: Array, eps: Array | float, s: float
) -> bool:
    """`seen` is each set's 1/σ over the right one, 1/√total. `s` is the output's roundoff."""
    room = np.abs(seen - 1) * (0.05 if seen.size > 2 else 0.01) + 1.5 * s + 1e-6
    replayed = (np.sqrt(total / (var + eps)) for var in variances)
    near = max(np.mean(np.abs(one - seen) <= room) for one in replayed)
    return bool(near >= 0.75 and np.median(np.abs(seen - 1) / room) > 2)


def _are_halves(values: Array, half: DType) -> bool:
    return bool(np.mean(np.abs(rounded(values, half) - values) <= 4e-6 * np.abs(values)) > 0.8)


def alone_in_half(evidence: Evidence, t: Terms, half: DType | None) -> bool:
    """Is a wrong statistic enough on its own, with no y or dx to bear it out?"""
    if half is None:
        return evidence.name in ("var", "rstd", "new_running_var")
    wider = evidence.check.got.dtype.itemsize > 2 and evidence.got.size > 2
    return wider and evidence.name in ("mean", "var") and _are_halves(evidence.got * t.n, half)


def limits(t: Terms, d: Slack, room: Room) -> tuple[Array, Array]:
    """The least and the most that the port's 1/σ can be, over the true one."""
    total = t.var + t.eps
    least = np.sqrt(total / (total + room.var)) * np.maximum(1 - d.r, 0)
    most = np.sqrt(total / np.maximum(total - room.var, 1e-12 * total)) * (1 + d.r)
    return np.where(room.overflows, 0, least), most


def fit_y(evidence: Evidence, room: Room, broken: Array, half: DType | None) -> tuple[Match, Array]:
    (t, d), op = terms_and_slack(evidence), evidence.case.op
    scale, (low, high) = op.scale, op.clamp or (-np.inf, np.inf)  # type: ignore[attr-defined]
    if evidence.check.storage.kind in "iu":
        ends = np.iinfo(evidence.check.storage)
        low, high = max(low, ends.min), min(high, ends.max)
    got, x_hat = evidence.got.reshape(t.x.shape), t.x_hat

    def fit() -> tuple[Array, Array]:
        error = got / scale - x_hat * t.weight - t.bias
        return fit_sets(error, t, (got > low) & (got < high))

    shift, stretch = evidence.model.remember("fitted sets", fit)
    ratio = np.clip(1 + stretch, *limits(t, d, room))
    reach = (room.mean * t.r + d.offset) * ratio + d.r
    y = (x_hat * ratio + np.clip(shift, -reach, reach)) * t.weight + t.bias
    p = evidence.case.precision
    step = 4 * p.u + 2 * max(p.s, roundoff(half) if half else 0)
    own = (step * (np.abs(x_hat) * ratio + np.abs(shift)) + d.offset * ratio) * np.abs(t.weight)
    own += step * np.abs(t.bias)
    own += own.mean(t.axes, keepdims=True) + 0.5 / scale * (evidence.check.storage.kind in "iu")
    unknown = np.broadcast_to(broken, y.shape).ravel()
    return evidence.match((y * scale).clip(low, high), 2 * own * scale, unknown), ratio


def fit_dx(
    evidence: Evidence, room: Room, broken: Array, half: DType | None
) -> tuple[Match, Array]:
    """Whatever the sums came to, dx is a·g + b + c·x̂ in each set."""
    model: Any = evidence.model
    (t, d), p = terms_and_slack(evidence), evidence.case.precision
    g, x_hat, got = model.g(Port()), t.x_hat, evidence.got.reshape(t.x.shape)

    def fit() -> list[Array]:
        plain, dx = t._replace(weight=np.ones(())), np.nan_to_num(got / t.r, False, 0, 0, 0)
        (g0, g1), (dx0, dx1) = (fit_sets(v, plain) for v in (g, dx))
        rest = g - g0 - g1 * x_hat  # the part of g that neither term can reach
        a = (rest * dx).sum(t.axes, keepdims=True) / np.square(rest).sum(t.axes, keepdims=True)
        a = np.where(np.isfinite(a), a, 1)
        return [a, dx0 - a * g0, dx1 - a * g1]

    a, b, c = model.remember("fitted gradient", fit)
    ratio = np.clip(a, *limits(t, d, room)) if t.measured else np.clip(a, 1 - d.r, 1 + d.r)
    s = max(p.s, roundoff(half) if half else 0)
    # b and c follow from the statistics, up to the rounding of the gradient's own sums.
    mean_g, mean_gx = (v.mean(t.axes, keepdims=True) for v in (g, g * x_hat))
    loose = 2 * (np.sqrt(t.n) * (s if half else p.u) + s) * np.abs(g).mean(t.axes, keepdims=True)
    away = room.mean * t.r + d.offset
    c_room = ratio**3 * (away * np.abs(mean_g) + loose * (1 + away) + (4 * d.r) * np.abs(mean_gx))
    c_room += ratio**3 * np.abs(t.mean) * t.r * tolerances.uncentred_error(g, t.axes, p) / t.n
    c = np.clip(c, -(ratio**3) * mean_gx - c_room, -(ratio**3) * mean_gx + c_room)
    b_room, b_due = ratio * (loose + d.r * np.abs(mean_g)) + away * np.abs(c), -ratio * mean_g
    b = np.clip(b, b_due - b_room, b_due + b_room) * t.centre
    own = (8 * p.u + 3 * s) * (np.abs(ratio * g) + np.abs(b) + np.abs(c * x_hat))
    own += own.mean(t.axes, keepdims=True) + np.abs(c) * d.offset
    unknown = np.broadcast_to(broken, g.shape).ravel()
    return evidence.match((ratio * g + b + c * x_hat) * t.r, 2 * own * t.r, unknown), ratio


def fit_small(evidence: Evidence, room: Room, breaks: Array) -> Match:
    """A statistic, or a gradient of the weight, has no inner structure to check."""
    model: Any = evidence.model
    (t, d), name, expected = terms_and_slack(evidence), evidence.name, evidence.check.expected
    if name == "dweight":
        least, most = limits(t, d, room)
        wide = Slack(
            room.mean, room.var, np.minimum(np.maximum(1 - least, most - 1), 1e3), d.offset
        )
        dy, affine = model.x(Port(), "dy"), model.view(Port()).affine
        off = tolerances.gradient_tolerance(name, t, wide, model.case.precision, dy, affine, False)
        off = off if off.size == expected.size else off.sum()
        lost = bool(breaks.any())
    else:
        off = (room.mean if name.endswith("mean") else room.var).ravel()
        if name == "rstd":
            least, most = limits(t, d, room)
            off = (np.maximum(1 - least, most - 1) * t.r).ravel()
        off = off * (2 * model.op.momentum if name.startswith("new_") else 1)
        lost = np.broadcast_to(room.overflows, t.var.shape).ravel()  # type: ignore[assignment]
    tolerance = evidence.check.tolerance.ravel() + off.ravel()
    return evidence.match(expected, tolerance, lost & ~np.isfinite(evidence.got))
