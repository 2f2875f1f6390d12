"""Findings that a kernel has the right formula, and passed through a narrower type."""

from collections.abc import Iterator

import numpy as np

from normviz.geometry.arrays import FLOATS, Array, DType
from normviz.verification.findings import finite
from normviz.verification.findings.finding import Finding, Mismatch
from normviz.verification.rounding import finfo, holds_only, rounded, roundoff

FEWEST = 8  # distinct values, below which any type may hold them by chance
ROUNDINGS = 8  # of a narrow type, that the steps of one formula add up to


def _narrower(m: Mismatch) -> list[DType]:
    """The coarsest first."""
    if m.check.storage.kind in "iu":
        return []
    narrower = (t for t in FLOATS.values() if roundoff(t) > roundoff(m.check.storage))
    return sorted(narrower, key=roundoff, reverse=True)


def _accurate_to(m: Mismatch, dtype: DType) -> bool:
    size = np.abs(m.expected)
    room = ROUNDINGS * roundoff(dtype) * (size + finite.mean(size))
    return bool((m.check.error <= room + m.check.tolerance).all())


def wrong_type(m: Mismatch) -> Finding:
    got, due = m.check.got.dtype, m.check.due_type
    text = f"{m.name} comes back as {got}, though the op's type is {due}"
    if m.check.values_ok:
        text += f". As {got} it is within rounding; if the port runs in {got}, give x that type"
    return m.finding("rounding", text, dtype=got.name, due=due)


def stored_narrow(m: Mismatch) -> Iterator[Finding]:
    """An output that is right for a narrower type, and holds only that type's values."""
    distinct = np.unique(m.got.flat[:256]).size >= FEWEST
    for dtype in _narrower(m):
        exactly = m.got.any() and m.explained_by(rounded(m.expected, dtype))
        if holds_only(m.got, dtype) and (exactly or (distinct and _accurate_to(m, dtype))):
            text = f"{m.name} holds only {dtype} values, and is as accurate as that type allows"
            if holds_only(m.case.x, dtype):
                text += (
                    f". So does the input: if the port runs in {dtype}, say so with "
                    f'precision="{dtype}" or --precision {dtype}'
                )
            yield m.finding("rounding", text, dtype=dtype.name)
            return


def read_narrow(m: Mismatch) -> Iterator[Finding]:
    """An output that is right for inputs rounded to a narrower type."""
    for dtype in (t for t in _narrower(m) if _accurate_to(m, t)):
        changed = {n: rounded(a, dtype) for n, a in m.inputs.items() if not holds_only(a, dtype)}
        first = m.case.op.inputs[0]
        for names in dict.fromkeys([(first,), tuple(changed), tuple(set(changed) - {first})]):
            inputs = {name: changed[name] for name in sorted(names) if name in changed}
            if inputs and m.explained_by(m.rerun(inputs)):
                text = f"{m.name} is right for {', '.join(inputs)} rounded to {dtype}"
                yield m.finding("rounding", text, dtype=dtype.name, inputs=list(inputs))
                return


def through_integers(m: Mismatch) -> Iterator[Finding]:
    """An input or the result that lost its fraction, as it does in a variable of type int."""
    first = m.case.op.inputs[0]
    if m.check.storage.kind in "iu" or np.unique(m.got[m.bad][:256]).size < 3:
        return
    if m.explained_by(np.trunc(m.expected)):
        yield m.finding("rounding", f"{m.name} is the right result, cut to an integer", dtype="int")
    elif m.explained_by(m.rerun({first: np.trunc(m.inputs[first])})):
        yield m.finding("rounding", f"{m.name} is right for {first} cut to integers", dtype="int")


def noisy(m: Mismatch) -> Iterator[Finding]:
    """An error that is small, widespread and of both signs, as rounding's is."""
    if m.check.bad_count < max(FEWEST, m.got.size / 20) or not np.isfinite(m.check.max_error):
        return
    above = np.mean((m.got > m.expected)[m.bad])
    coarsest = max(FLOATS.values(), key=roundoff)
    if 0.2 < above < 0.8 and _accurate_to(m, coarsest) and m.check.storage.kind not in "iu":
        share = m.check.error.mean() / finite.mean(np.abs(m.expected))
        if not 0 < share < np.inf:  # a mean has overflowed
            return
        bits = int(-np.log2(share))
        due = finfo(m.check.storage).nmant + 1
        text = (
            f"{m.name} scatters around the right values, and has about {bits} good bits where "
            f"{m.check.storage} holds {due}, as if a step ran in a narrower type"
        )
        yield m.finding("rounding", text, bits=bits)


def quantised(m: Mismatch, exact: Array) -> Iterator[Finding]:
    """Integers that were made from the `exact` values in another way."""
    limits = np.iinfo(m.check.storage)
    ways = {
        "rounds toward zero": np.trunc(exact).clip(limits.min, limits.max),
        "rounds down": np.floor(exact).clip(limits.min, limits.max),
        "wraps around where it should saturate": (np.rint(exact) - limits.min) % 256 + limits.min,
    }
    for text, values in ways.items():
        if np.mean(values != m.got) < 0.02 * np.mean(m.bad):
            yield m.finding("rounding", f"the conversion to {m.check.storage} {text}", how=text)
            return
