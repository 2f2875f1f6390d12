"""Mistakes with eps."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from normviz.verification.case import Case
from normviz.verification.diagnosis.catalogue.mistake import (
    FOLD,
    NORMS,
    SCALED,
    Mistake,
    Variant,
    default_in,
    defaults,
)
from normviz.verification.diagnosis.evidence import Evidence, rms
from normviz.verification.families.port import Port

LARGEST_EPS = 0.01  # above this, eps must fit better than a plain factor does
DECADES = (0.0, 1e-12, *(10.0**-k for k in range(9, -1, -1)))


def with_eps(case: Case, eps: float, doubt: float = 1.0, bits: float = 0) -> Variant:
    return Variant(
        f"replaces eps {case.op.eps:g} with {eps:g}",  # type: ignore[attr-defined]
        {"eps": eps},
        {"eps": eps},
        convention=default_in(case, "eps", eps),
        doubt=doubt if eps <= LARGEST_EPS else 40,
        bits=bits,
    )


def eps_values(case: Case, eps: float | None = None) -> Iterator[Variant]:
    for value in (1e-3, 1e-4, 1e-5, 1e-6) if eps is None else (eps,):
        if value != case.op.eps:  # type: ignore[attr-defined]
            yield with_eps(case, value)


def fit_eps(evidence: Evidence, base: Port) -> Iterator[Variant]:
    """The best decade, then Gauss-Newton steps, then the roundest value that fits as well."""
    if base.garbage:  # a set that holds padding has its statistics fitted, eps and all
        return
    case = evidence.case

    def misfit(eps: float) -> float:
        return evidence.misfit(base._replace(eps=eps))

    own = case.op.eps  # type: ignore[attr-defined]
    start = min((*DECADES, own), key=misfit)
    if not np.isfinite(misfit(start)):
        return
    eps = min(start, refine(evidence, base, start or 1e-12), key=misfit)
    if not np.isfinite(eps):  # which gives only zeros
        return
    best = misfit(eps)
    decade = 10.0 ** round(np.log10(eps)) if eps else 0.0
    familiar = sorted({decade, 0.0, *defaults(case, "eps").values()} - {own}, key=misfit)[0]
    guesses = [(familiar, 1.05, 3), (float(f"{eps:.0e}"), 1.2, 12), (float(f"{eps:.1e}"), 1.3, 24)]
    for guess, doubt, bits in guesses:
        if np.hypot(misfit(guess), 0.1) <= 1.5 * np.hypot(best, 0.1):
            if guess != own and (
                (guess == familiar and guess <= LARGEST_EPS)
                or beats_a_factor(evidence, base, guess)
            ):
                yield with_eps(case, guess, doubt, bits)
            return
    if beats_a_factor(evidence, base, eps):
        yield with_eps(case, float(f"{eps:.7g}"), 1.3, 48)


def refine(evidence: Evidence, base: Port, eps: float) -> float:
    got, unit = evidence.got[evidence.at], evidence.unit[evidence.at]
    for _ in range(6):
        here: Any = evidence.replay(base._replace(eps=eps))
        there: Any = evidence.replay(base._replace(eps=eps * 1.001))
        slope, error = (there - here) / unit, (got - here) / unit
        known = np.isfinite(slope + error)
        step = 0.001 * np.dot(slope[known], error[known]) / np.dot(slope[known], slope[known])
        if not np.isfinite(step):
            break
        eps *= max(1 + float(step), 0.1)
        if abs(step) < 1e-6:
            break
    return eps


def beats_a_factor(evidence: Evidence, base: Port, eps: float) -> bool:
    """Where the sets that eps moves have one variance, any shrunken output looks like some eps."""
    full: Any = evidence.replay(base)
    rest: Any = evidence.replay(base._replace(eps=1e60))
    unit = evidence.unit[evidence.at]
    moved = np.abs(evidence.replay(base._replace(eps=eps)) - full) > unit
    part, got = (np.nan_to_num((a - rest) / unit) for a in (full, evidence.got[evidence.at]))
    factor = np.dot(part[moved], got[moved]) / np.dot(part[moved], part[moved])
    scaled = np.where(moved, rest + factor * (full - rest), evidence.got[evidence.at])
    with_it: Any = evidence.off(base._replace(eps=eps))
    return rms(with_it) < 0.7 * rms(evidence.off_from(scaled)) and rms(with_it) < 2


EPS_VALUE = Mistake(
    "eps-value",
    "Another eps",
    "adds a different eps to the variance",
    "Pass the model's own eps to the kernel, and do not rely on a default.",
    "a variance small enough for eps to matter",
    (*NORMS, *FOLD),
    eps_values,
    SCALED,
    fit=fit_eps,
)

EPS_OUTSIDE_SQRT = Mistake(
    "eps-outside-sqrt",
    "eps outside the root",
    "divides by √var + eps",
    "Add eps to the variance first, then take the root: √(var + eps).",
    "a variance small enough for eps to matter",
    (*NORMS, *FOLD),
    lambda case: [Variant("divides by √var + eps, not by √(var + eps)", {"eps_outside": True})],
    SCALED,
    derivative=True,
)
