"""Mistakes of rounding. Their error depends on the order of summation, so no replay is exact.

They are recognised by signature: each set must be a right result for some mean and variance,
and those must be off by no more than the mistake can explain.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from normviz.geometry.arrays import FLOAT64, TYPES, Array, DType
from normviz.reference.pools import pool
from normviz.verification.case import Case
from normviz.verification.diagnosis.catalogue.mistake import (
    AVERAGES,
    CENTRED,
    NORMS,
    Mistake,
    Signature,
    Variant,
    measures,
)
from normviz.verification.diagnosis.catalogue.rounded_statistics import (
    FAR_FROM_ZERO,
    LANES,
    Room,
    recognise,
    terms_and_slack,
)
from normviz.verification.diagnosis.evidence import Evidence
from normviz.verification.families.norm import tolerances
from normviz.verification.families.pool import windows
from normviz.verification.families.port import Port
from normviz.verification.rounding import (
    as_rows,
    finfo,
    lane_sum,
    roundoff,
    sum_error,
    underflow,
)


def half_types(case: Case) -> list[DType]:
    storage = case.precision.storage
    return [storage] if storage.itemsize == 2 else [TYPES["float16"]]


def half_error(terms: Array, axes: tuple[int, ...], half: DType) -> tuple[Array, Array]:
    """The error of a 16-bit mean of `terms` in any order, and whether its sum can overflow."""
    rows, size = as_rows(terms, axes), np.abs(terms).mean(axes, keepdims=True)
    n = rows.shape[1]
    stalled = np.abs(lane_sum(rows, half).astype(FLOAT64) - rows.sum(1)).reshape(size.shape) / n
    scatter = (2 + 1.5 * np.sqrt(n)) * roundoff(half) * size + underflow(half)
    error = scatter + np.where(np.isfinite(stalled), 1.5 * stalled, 0)
    return error, size * n > 0.9 * float(finfo(half).max)


def one_pass_signatures(evidence: Evidence) -> Iterator[Signature]:
    (t, d), p = terms_and_slack(evidence), evidence.case.precision
    power = t.var + t.mean**2
    if not np.any(np.abs(t.mean) * t.r > FAR_FROM_ZERO):
        return

    def rounding() -> Array:
        squares, elements = (sum_error(v, t.axes, p) / t.n for v in (t.x**2, t.x))
        return squares + 2 * np.abs(t.mean) * elements + 6 * p.u * power  # type: ignore[no-any-return]

    error = evidence.model.remember(("one pass", t.measured), rounding)
    text = "finds the variance as E[x²] − mean², which cancels"
    yield from recognise(evidence, Room(d.mean, d.var + error), text, {})
    if p.s and np.any(np.abs(t.mean) * t.r > 5):
        room = Room(d.mean, d.var + error + 5 * p.s * power, cancels_in=p.storage)
        yield from recognise(evidence, room, f"{text} in {p.storage}", {})


def half_signatures(evidence: Evidence) -> Iterator[Signature]:
    for half in half_types(evidence.case):
        yield from HALF_SIGNATURES[evidence.case.op.name](evidence, half)


def half_norm(evidence: Evidence, half: DType) -> Iterator[Signature]:
    fitted = {"accumulator": half.name}
    if evidence.name in ("dweight", "dbias"):
        yield from half_parameter_sums(evidence, half)
    t, d = terms_and_slack(evidence)
    if not t.measured and evidence.name != "dx":
        return
    mean, overflows = half_error(t.x, t.axes, half) if t.centre else (0 * t.var, False)
    mean = mean + d.mean
    var, too_large = half_error(np.square(t.x - t.mean), t.axes, half)
    room = Room(mean, d.var + var + 2 * mean**2, overflows | too_large)
    yield from recognise(evidence, room, f"squares or adds in {half}", fitted, half)
    if t.centre:
        var, too_large = half_error(np.square(t.x), t.axes, half)
        room = Room(mean, d.var + var + 2 * mean * np.abs(t.mean), overflows | too_large)
        text = f"adds x² in {half}, for a variance in one pass"
        yield from recognise(evidence, room, text, fitted, half)


def plain_sums(
    evidence: Evidence, half: DType, sums: Array, error: Array, overflows: Array, text: str
) -> Iterator[Signature]:
    """Long 16-bit sums are off nearly everywhere, and leave values that 16 bits can hold."""
    check, got = evidence.check, evidence.got
    lost = overflows.ravel() & ~np.isfinite(got)
    held = [np.abs(v.astype(half).astype(FLOAT64) - v) <= 3e-7 * np.abs(v) for v in (got, sums)]
    widespread = np.mean(check.error.ravel() > roundoff(check.storage) * np.abs(got)) > 0.08
    # In a 16-bit output every value is a 16-bit number, which then says nothing about its sum.
    telling = check.got.dtype.itemsize > 2 or evidence.name != "y"
    if lost.any() or (widespread and telling and max(np.mean(h) for h in held) > 0.9):
        match = evidence.match(check.expected, check.tolerance.ravel() + error.ravel(), lost)
        if match.ok:
            yield Signature(Variant(text, {}, {"accumulator": half.name}), match, 0.0)


def half_average(evidence: Evidence, half: DType) -> Iterator[Signature]:
    model: Any = evidence.model
    box, divisors = model.box(Port()), model.divisors(Port())
    taps = windows.longest(box)
    above = np.mean(evidence.got > evidence.check.expected.ravel())
    # Short sums round both ways. Only long ones stall, and so all fall short.
    one_sided = (
        not 0.03 < above < 0.97 and evidence.got.size > 16 and np.isfinite(evidence.got).all()
    )
    if evidence.name == "y" and not (one_sided and taps * roundoff(half) < 0.125):
        size = pool(np.abs(model.planes(Port(), "x")), box, np.add, 0)
        error = min(taps * roundoff(half), 1) * size / divisors + underflow(half)
        counts = np.broadcast_to(divisors, size.shape)
        error, size, counts = (model.flat(Port(), a) for a in (error, size, counts))
        overflows = size > 0.9 * float(finfo(half).max)
        text = f"adds up each window in {half}"
        yield from plain_sums(evidence, half, evidence.got * counts, error, overflows, text)


def half_parameter_sums(evidence: Evidence, half: DType) -> Iterator[Signature]:
    model: Any = evidence.model
    terms, name = model.x(Port(), "dy"), evidence.name
    terms = terms * model.terms(Port(), name).x_hat if name == "dweight" else terms
    across = tuple(a for a, n in enumerate(model.view(Port()).affine) if n == 1)
    error, overflows = half_error(terms, across, half)
    rows, text = as_rows(terms, across), f"adds up {name} in {half}"
    if error.size != evidence.got.size:
        return
    if _some_order_fits(evidence, rows, half):
        yield from plain_sums(evidence, half, evidence.got, error * rows.shape[1], overflows, text)
    elif evidence.granted:  # the order is not known, but none loses more than the serial one
        stalled = np.abs(lane_sum(rows, half).astype(FLOAT64) - rows.sum(1))
        error = tolerances.serial_scatter(rows, roundoff(half)) + stalled
        yield from plain_sums(evidence, half, evidence.got, error, overflows, text)


def _some_order_fits(evidence: Evidence, rows: Array, half: DType) -> bool:
    """A 16-bit output holds 16-bit numbers whatever its fault, so a replay must bear them out."""
    got, error = evidence.got, evidence.check.error.ravel()
    # Sums that pass can still be off by several roundings, and so show the order.
    passing = np.setdiff1d(
        np.flatnonzero(error > 8 * roundoff(half) * np.abs(got)), evidence.failing
    )
    wrong = np.append(evidence.failing, passing if evidence.failing.size == 1 else passing[:0])[:16]
    if evidence.follows or evidence.check.got.itemsize > 2 or not np.isfinite(got).all():
        return True
    room = np.abs(got - evidence.check.expected.ravel())[wrong] / 8
    orders = (lane_sum(rows[wrong], half, lanes).astype(FLOAT64) for lanes in LANES)
    return wrong.size > 1 and any(np.mean(np.abs(v - got[wrong]) <= room) > 0.7 for v in orders)


def half_replays(case: Case) -> Iterator[Variant]:
    for half in half_types(case):
        text = f"adds up in {half}, one element after another"
        yield Variant(text, {"sums": half.name}, {"accumulator": half.name})


HALF_SIGNATURES = dict.fromkeys(NORMS, half_norm) | dict.fromkeys(AVERAGES, half_average)

ONE_PASS_VARIANCE = Mistake(
    "one-pass-variance",
    "Variance in one pass",
    "finds the variance as E[x²] − mean²",
    "Subtract the mean before squaring: take a second pass, or use Welford's update.",
    "a mean far larger than the standard deviation",
    CENTRED,
    lambda case: [
        Variant("finds the variance as E[x²] − mean², which cancels", {"sums": "one_pass"})
    ],
    convention="what Flax does by default (use_fast_variance)",
    when=measures,
    signatures=one_pass_signatures,
)

HALF_ACCUMULATION = Mistake(
    "half-accumulation",
    "Sums in 16 bits",
    "squares or adds in float16 or bfloat16",
    "Widen each element to float32 before you square or add it.",
    "long sums, or values whose squares pass 65,504",
    tuple(HALF_SIGNATURES),
    half_replays,
    when=measures,
    signatures=half_signatures,
)
