"""Tests of y that look at whole sets, for errors that no single element gives away."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from normviz.geometry.arrays import FLOAT32, FLOAT64, Array, DType
from normviz.ops import NormOp
from normviz.verification.families.norm import tolerances
from normviz.verification.families.norm.rounding_orders import matching_order, rounded_rstd
from normviz.verification.families.norm.terms import Terms, fit_sets
from normviz.verification.families.norm.tolerances import Slack
from normviz.verification.findings import finite
from normviz.verification.findings.fitting import fit_rows
from normviz.verification.rounding import Precision, last_place, rounded, underflow
from normviz.verification.verdict.checks import Check

SIGMAS = 6  # deviations of a fit's own noise that a sound port may show
FEWEST = 32  # independent roundings that a set needs before its fit says anything
ONE_ROUNDING = 1.15  # a residual within this factor of ULP/√12 comes from a single rounding
# In units of a 16-bit rounding, the stretch that all sets of a sound port may share. Roundings do
# not quite average out, since a type has few significands: 128 in bfloat16.
SHARED_ONCE, SHARED_OFTEN = 1 / 32, 1 / 4
SQUARES = 2  # rounding n squares moves 1/σ by about 0.35·s/√n. This is six of those deviations


def tighten(op: NormOp, t: Terms, d: Slack, p: Precision, check: Check) -> Check:
    """`check` has passed element by element. Returns it as it is, or with a tolerance it fails."""
    if check.name != "y" or check.storage.kind in "iu" or not t.measured:
        return check
    check = _one_statistic_per_set(op, t, d, p, check)
    return _sixteen_bit(op, t, d, p, check) if p.s and check.values_ok else check


def _unclamped(op: NormOp, check: Check) -> Array:
    low, high = op.clamp or (-np.inf, np.inf)
    inside = (check.expected > low + check.tolerance) & (check.expected < high - check.tolerance)
    usable: Array = inside & np.isfinite(check.got)
    return usable


def _one_statistic_per_set(op: NormOp, t: Terms, d: Slack, p: Precision, check: Check) -> Check:
    """Rounded statistics move a whole set. An element that strays from its set has no excuse."""
    view = t.x.shape
    tolerance = check.tolerance.reshape(view)
    own = tolerance - tolerances.y_tolerance(t, d, p)[1] * op.scale
    allowed = 2 * own + 2 * own.mean(t.axes, keepdims=True)  # the fit is a little off too
    if not (check.error.reshape(view) > allowed).any():
        return check
    error = (check.got.astype(FLOAT64) - check.expected).reshape(view)
    usable = _unclamped(op, check).reshape(view)
    shift, stretch = fit_sets(error / op.scale, t, usable)
    moved = np.abs((shift + stretch * t.x_hat) * t.weight) * op.scale
    strays = usable & np.isfinite(allowed) & (np.abs(error) > moved + allowed)
    tolerance = np.where(strays, moved + allowed, tolerance).reshape(check.expected.shape)
    basis = check.basis + "; the elements of a set must agree on one mean and σ"
    return replace(check, tolerance=tolerance, basis=basis)


def _independent(t: Terms, got: Array) -> Array:
    """How many independent roundings each set has: equal elements round alike, and count once."""
    rows = np.sort(t.rows(t.x * np.pi + got), 1)
    starts = np.flatnonzero(np.diff(rows, prepend=np.nan) != 0)
    repeats = np.diff(starts, append=rows.size).astype(FLOAT64)
    squares = np.bincount(starts // t.n, repeats**2, len(rows))
    return np.reshape(t.n**2 / squares, t.var.shape)


class Moves(NamedTuple):
    """Per set: how far the port moved x̂, and how well its output shows that."""

    shift: Array
    stretch: Array
    shift_noise: Array
    stretch_noise: Array
    rounds_once: bool
    proven: bool = False  # every element, however small, is one rounding from the fit


def _mean(t: Terms, values: Array, usable: Array) -> Array:
    total: Array = np.where(usable, values, 0).sum(t.axes, keepdims=True)
    mean: Array = total / usable.sum(t.axes, keepdims=True)
    return mean


def _moves(t: Terms, error: Array, gap: Array, usable: Array, count: Array) -> Moves:
    """For a port that rounds in any order. `gap` is each element's ULP."""
    x_hat, variance = t.x_hat, np.square(gap) / 12  # of one rounding
    shift, stretch = fit_sets(error, t, usable)
    residual = _mean(t, np.square(error - (shift + stretch * x_hat) * t.weight), usable)
    roundings = np.maximum(np.sqrt(residual / _mean(t, variance, usable)), 1)

    def noise(term: Array) -> Array:
        """The variance of a fitted factor is Σ(term²·variance)/(Σ term²)²."""
        power = np.square(term)
        deviation = np.sqrt(_mean(t, power * variance, usable) / count) / _mean(t, power, usable)
        bound: Array = SIGMAS * roundings * deviation
        return bound

    once = finite.median(roundings[count >= FEWEST]) < ONE_ROUNDING
    return Moves(shift, stretch, noise(t.weight), noise(x_hat * t.weight), once)


def _finer_moves(t: Terms, error: Array, room: Array, usable: Array, plain: Moves) -> Moves:
    """For a port that rounds y once, so that `room` is half a ULP.

    Where the bias nearly cancels x̂·weight, y has a tiny ULP and shows the statistics to many more
    digits. A fit that weighs each element by its room makes use of that.
    """
    weight = t.rows(t.weight)
    terms = [weight, weight * t.rows(t.x_hat)]
    fit = fit_rows(t.rows(np.where(usable, error, np.nan)), terms, t.rows(room))
    shape = plain.stretch.shape
    stretch, noise = fit.values[1].reshape(shape), fit.errors[1].reshape(shape)
    finer = noise < plain.stretch_noise
    if not (fit.fits.all() and fit.misfit.mean() < ONE_ROUNDING / np.sqrt(3)):
        return plain
    return plain._replace(
        stretch=np.where(finer, stretch, plain.stretch),
        stretch_noise=np.where(finer, noise, plain.stretch_noise),
        proven=True,
    )


def _sixteen_bit(op: NormOp, t: Terms, d: Slack, p: Precision, check: Check) -> Check:
    """A 16-bit element may be off by a few roundings, but roundings average out over a set.

    So each set's shift and stretch of x̂ are fitted, which finds them about √n times finer than
    one element shows them. They must be what rounding the statistics can give.
    """
    view, half, wide = t.x.shape, p.storage, Precision(FLOAT32)
    got, expected = check.got.astype(FLOAT64).reshape(view), check.expected.reshape(view)
    if t.n < FEWEST or np.array_equal(got, rounded(expected, half)):
        return check
    gap, d_wide = last_place(expected, half), tolerances.slack(t, wide)
    own, shared = tolerances.y_tolerance(t, d_wide, wide)
    once = (own + shared) * op.scale + gap / 2
    if not (check.error.reshape(view) > once).any():
        return check
    usable, error = _unclamped(op, check).reshape(view), (got - expected) / op.scale
    count = _independent(t, got) * usable.mean(t.axes, keepdims=True)
    moves = _moves(t, error, gap / op.scale, usable, count)
    if moves.rounds_once:
        moves = _finer_moves(t, error, own + last_place(got, half) / 2 / op.scale, usable, moves)
    tested = (count >= FEWEST) & np.isfinite(moves.stretch_noise + moves.shift_noise)
    if not tested.any():
        return check

    # A port may round float32 parameters to its own type, which moves every set alike.
    cast = t.x_hat * (rounded(t.weight, half) - t.weight) + rounded(t.bias, half) - t.bias
    cast_shift, cast_stretch = map(np.abs, fit_sets(cast, t, usable))
    shift_room = _shift_room(t, d, p, usable) + moves.shift_noise + cast_shift
    shifted = tested & (np.abs(moves.shift) > shift_room)
    floor = d_wide.r + (underflow(half) + d.mean**2) * t.r**2
    sets = np.unique(t.var).size
    squares = SQUARES * p.s / np.sqrt(count * sets)
    noise, rstds = moves.stretch_noise + cast_stretch, list(rounded_rstd(t, half).values())
    if moves.proven and sets == 1:
        rstds += _rstd_within(t, half, squares + floor, moves.stretch)
    else:
        floor += squares
    if moves.proven:  # only the statistics are left to round, and that can be replayed
        rstds += _rstd_of_rounded_squares(t, half)
    else:
        floor += p.s * (SHARED_ONCE if moves.rounds_once else SHARED_OFTEN)
    shared_noise = moves.stretch_noise / np.sqrt(sets if moves.proven else 1) + cast_stretch
    known = [(moves.stretch + 1 - rstd / t.r)[tested] for rstd in rstds]
    sure = moves.rounds_once and t.weight_per_element
    stretched = _shared(known, floor[tested], noise[tested], shared_noise[tested].mean(), sure)
    if stretched and not matching_order(op, t, check):
        failing = tested
        why = f"1/σ is off by {moves.stretch[tested].mean():.1e} of itself in all sets"
    elif shifted.any():
        failing, why = shifted, f"a set's mean is off by {np.abs(moves.shift[shifted]).max():.1e} σ"
    else:
        return check
    tolerance = np.where(failing & usable, once, check.tolerance.reshape(view))
    basis = f"{why}, which no rounding to {half} explains, so y may be rounded only once"
    return replace(check, tolerance=tolerance.reshape(check.expected.shape), basis=basis)


def _rstd_of_rounded_squares(t: Terms, half: DType) -> list[Array]:
    """1/σ of a port that rounds each square, and may round what it squares, but adds in float32."""

    def mean_square(values: Array) -> Array:
        mean: Array = rounded(np.square(values), half).mean(t.axes, keepdims=True)
        return mean

    deviations = [rounded(t.x - mean, half) for mean in (t.mean, rounded(t.mean, half))]
    variances = [mean_square(t.x - t.mean), mean_square(t.x) - t.mean**2]
    variances += map(mean_square, deviations)
    variances += (np.square(deviation).mean(t.axes, keepdims=True) for deviation in deviations)
    return [r for var in variances for r in rounded_rstd(t._replace(var=var), half).values()]


def _rstd_within(t: Terms, half: DType, reach: Array, stretch: Array) -> list[Array]:
    """1/σ of a port whose sum of squares moves it by up to `reach`, and that may then round it.

    A rounded 1/σ, σ or variance is a number of the type, so `reach` excuses nothing between those.
    """
    moves = -reach, reach, np.clip(stretch, -reach, reach)
    variances = ((t.r * (1 + move)) ** -2 - t.eps for move in moves)
    return [r for var in variances for r in rounded_rstd(t._replace(var=var), half).values()]


def _shift_room(t: Terms, d: Slack, p: Precision, usable: Array) -> Array:
    """Adding one number to many rounds them all one way, by up to a third of a rounding each."""
    along = t.bias * t.weight
    pull = _mean(t, along if t.weight_per_element else np.abs(along), usable)
    share = np.abs(pull) / _mean(t, np.square(t.weight), usable)
    room: Array = p.s * (0.75 + 2 * share) + d.mean * t.r + d.offset
    return room


def _shared(
    known: list[Array], floor: Array, noise: Array, mean_noise: float, rounds_once: bool
) -> bool:
    """Do the sets share a stretch? `known` is what each known rounding of 1/σ leaves of it.

    `noise` is that of each set's fit, and `mean_noise` that of their mean.
    """
    left = [rest for rest in known if np.isfinite(rest).all()]
    fitting = (rest for rest in left if (np.abs(rest) <= floor + noise).all())
    if not left or any(abs(rest.mean()) <= floor.mean() + mean_noise for rest in fitting):
        return False
    rest = min(left, key=np.std)
    sets = np.unique(rest).size  # equal sets round alike, and count once
    if sets == 1:
        return rounds_once
    # Student's t at five deviations, for a port that rounds in some way that is not known.
    t_value = np.sqrt((sets - 1) * np.expm1(25 / (sets - 1.5)))
    t_value = min(t_value, 10) if rounds_once else t_value
    scatter = t_value * rest.std(ddof=1) / np.sqrt(sets)
    return bool(abs(rest.mean()) > floor.mean() + max(mean_noise, scatter))
