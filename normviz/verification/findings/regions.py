"""Findings from where the wrong elements lie: never written, held at a bound, or just there."""

from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np

from normviz.geometry.arrays import Array
from normviz.verification.findings import finite, words
from normviz.verification.findings.finding import STRAYS, Finding, Mismatch
from normviz.verification.verdict.checks import Check

FEWEST = 8  # equal elements that are no coincidence


def _hits(mask: Array) -> list[Array]:
    """Along each axis, the indices at which the mask holds anywhere."""
    cubes = (mask.reshape(prod(mask.shape[:a]), n, -1) for a, n in enumerate(mask.shape))
    return [np.flatnonzero(np.any(np.any(cube, 0), -1)) for cube in cubes]


def _views(mask: Array, names: list[str]) -> Iterator[tuple[Array, list[str]]]:
    """The mask as it is, then with its axes joined into rows and columns, and then flat."""
    yield mask, names
    for k in range(1, mask.ndim if mask.ndim > 2 else 0):
        whole = "plane" if names[k - 1] == "channel" else names[k - 1]
        whole = "row" if "index" in whole else whole
        inner = names[-1] if k == mask.ndim - 1 else "element"
        yield mask.reshape(prod(mask.shape[:k]), -1), [whole, inner]
    if mask.ndim > 1:
        yield mask.ravel(), ["element"]


def boxes(mask: Array, names: list[str]) -> Iterator[tuple[Array, str]]:
    """Regions that hold all of the mask and can be named, each as a mask with its name."""
    for view, axis_names in _views(np.atleast_1d(mask), names or ["element"]):
        hits = _hits(view)
        parts = []
        for axis, (hit, n, name) in enumerate(zip(hits, view.shape, axis_names, strict=True)):
            if hit.size < n and not words.indices(hit, n, name):
                hits[axis] = hit = np.arange(hit[0], hit[-1] + 1)
            if hit.size < n:
                parts.append(words.indices(hit, n, name))
        box = np.zeros(view.shape, bool)
        box[np.ix_(*hits)] = True
        yield box.reshape(mask.shape), " of ".join(reversed(parts))


def place(mask: Array, names: list[str]) -> str:
    """The smallest region with a name that holds the mask, or "" if that is everything."""
    box, name = min(boxes(mask, names), key=lambda box: np.count_nonzero(box[0]))
    return name if box.mean() <= 0.5 or (box.mean() < 0.95 and mask[box].mean() > 0.9) else ""


def repeats_a_result(check: Check, value: float) -> bool:
    """Is this also the right value of some element, and too odd to have filled a buffer?"""
    short = np.array(float(f"{value:.3g}")).astype(check.got.dtype)
    if check.got.itemsize < 4 or not check.shape_ok or short == value:  # 16-bit values often meet
        return False
    return bool(((check.got == value) & ~check.bad).any())


def _former_contents(m: Mismatch) -> Iterator[tuple[Array, str, dict[str, Any]]]:
    """What a buffer may have held before: where the output still holds it, and in words."""
    wrong = m.got[m.bad]
    old = m.name.removeprefix("new_")
    for name in dict.fromkeys((old, m.case.op.inputs[0], "dy")):
        if name in m.inputs and m.inputs[name].shape == m.got.shape:
            yield m.got == m.inputs[name], f"still holds {name}", {"holds": name}
    yield np.isnan(m.got), "is NaN", {"value": np.nan}
    yield m.got == 0, "is exactly 0", {"value": 0.0}
    for value in {wrong[-1], wrong[0]} - {0}:
        copied = (m.case.x == value).any() or repeats_a_result(m.check, value)
        if np.count_nonzero(wrong == value) > 1 and not copied:
            yield m.got == value, f"is exactly {words.number(value, 7)}", {"value": value}


def unwritten(m: Mismatch) -> tuple[Finding, Array] | None:
    """A region that holds one value throughout, or an input as it was. Also returns its mask."""
    for holds, text, facts in _former_contents(m):
        count, zero = np.count_nonzero(holds & m.bad), facts.get("value") == 0
        # Among many other wrong elements, a few will be equal or 0 by chance.
        if count < m.check.bad_count:
            # But not 0 in a wide type, unless it is a variance that has cancelled.
            telling = zero and m.expected.all() and m.check.storage.itemsize > 2
            least = 1 if telling and m.name != "var" else FEWEST
        else:
            least = 1 if zero else 2
        for box, where in boxes(holds & m.bad, m.axis_names) if count >= least else ():
            varied = zero or "holds" in facts or np.ptp(m.expected[box]) != 0
            # Scattered elements share a box with others, which must hold the same.
            if holds[box].all() and varied and (count > 3 or count == np.count_nonzero(box)):
                text = f"{m.name} {text} {f'in {where}' if where else 'everywhere'}"
                text += ", as if it was never written"
                return m.finding("unwritten", text, elements=count, region=where, **facts), box
    return None


def stale(m: Mismatch) -> Iterator[Finding]:
    """A region of values that have nothing to do with the right ones, not even their size."""
    use = m.bad & np.isfinite(m.got + m.expected)
    got, right = m.got[use], m.expected[use]
    if got.size < 4 * FEWEST or not (got.std() > 0 and right.std() > 0):
        return
    unrelated = abs(np.corrcoef(got, right)[0, 1]) < 3 / np.sqrt(got.size)
    if (
        unrelated
        and not 0.5 < got.std() / right.std() < 2
        and (where := place(m.bad, m.axis_names))
    ):
        text = f"{m.name} holds unrelated values in {where}, as if it was never written"
        yield m.finding("unwritten", text, elements=m.check.bad_count, region=where)


def added_to(m: Mismatch) -> Iterator[Finding]:
    """The right result plus an input, as when a kernel adds into a buffer that it should fill."""
    for name in dict.fromkeys((m.case.op.inputs[0], "dy")):
        array = m.inputs.get(name)
        if array is not None and array.shape == m.got.shape and m.explained_by(m.expected + array):
            text = f"{m.name} is the right result plus {name}, as if added into {name}'s buffer"
            yield m.finding("unwritten", text, added=name)


def scattered_zeros(m: Mismatch) -> Iterator[Finding]:
    wrong = m.got[m.bad]
    if wrong.size > 3 and not wrong.any():
        text = f"{m.name} is exactly 0 in all {wrong.size:,} wrong elements, as if never written"
        yield m.finding("unwritten", text, elements=wrong.size, value=0.0)


def bounded(m: Mismatch) -> tuple[float, float] | None:
    """The bounds that the right values were clamped to, if that is the whole fault."""
    if not m.check.shape_ok or m.check.bad_count < 2 or m.bad.all():
        return None
    low, high = finite.extremes(m.got)
    if not low < high or not m.explained_by(m.expected.clip(low, high)):
        return None
    wrong = m.expected[m.bad]
    below, above = wrong[wrong < low], wrong[wrong > high]
    if not (_shows_a_bound(m, below, low) or _shows_a_bound(m, above, high)):
        return None
    return (low if below.size else -np.inf), (high if above.size else np.inf)


def _shows_a_bound(m: Mismatch, held: Array, bound: float) -> bool:
    """One value that falls short could as well have been scaled, unless it stops at a whole one."""
    return bool(held.size and (bound.is_integer() or np.ptp(held) > m.check.tolerance[m.bad].max()))


def clamped(m: Mismatch) -> Iterator[Finding]:
    if bounds := bounded(m):
        low, high = map(words.number, bounds)
        text = f"{m.name} is right between {low} and {high}, and held at those bounds beyond them"
        yield m.finding("region", text, low=bounds[0], high=bounds[1])


def _how_wrong(m: Mismatch) -> tuple[str, dict[str, Any]]:
    got, right = m.got[m.bad], m.expected[m.bad]
    if not np.isfinite(got).any():
        return f"{'NaN' if np.isnan(got).all() else 'not finite'}", {}
    ratio, gap = finite.median(got / right), finite.median(got - right)
    for values, text, facts in (
        (right * ratio, f"{words.factor(ratio)} times the right value", {"factor": ratio}),
        (right + gap, f"off by {words.number(gap)}", {"difference": gap}),
    ):
        if got.size > 2 and np.mean(np.abs(got - values) <= m.room[m.bad]) >= 1 - STRAYS:
            return text, dict(facts)
    return f"off by up to {words.number(finite.extremes(np.abs(got - right))[1], 2)}", {}


def is_scaled(m: Mismatch) -> bool:
    return "factor" in _how_wrong(m)[1]


def region(m: Mismatch) -> Iterator[Finding]:
    """Where the output is wrong, if that is only a part of it or the error is one number."""
    count, (how, facts) = m.check.bad_count, _how_wrong(m)
    if count == 1:
        where = m.element(int(np.flatnonzero(m.bad)[0]))
        yield m.finding("region", f"only {where} is wrong: it is {how}", elements=1, region=where)
        return
    where = place(m.bad, m.axis_names)
    if where:
        text = f"{m.name} is wrong only in {where}, where it is {how}"
    elif facts or count < m.got.size / 10:
        text = f"{m.name} is {how} in {count:,} of its {m.got.size:,} elements"
    else:
        return
    yield m.finding("region", text, elements=count, region=where, **facts)


def other_size(m: Mismatch) -> Iterator[Finding]:
    """An output of the wrong shape, against the part of the reference that it overlaps."""
    got, due = m.got.shape, m.expected.shape
    if len(got) == len(due) and m.got.size and m.expected.size:
        shared = tuple(slice(min(a, b)) for a, b in zip(got, due, strict=True))
        if (np.abs(m.got[shared] - m.expected[shared]) <= m.room[shared]).all():
            text = f"{m.name} has shape {got}, not {due}, and is right where the two overlap"
            yield m.finding("region", text, shape=got)
