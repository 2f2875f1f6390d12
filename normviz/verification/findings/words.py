"""Lists, indices and ranges of numbers, as a sentence gives them."""

from collections.abc import Callable, Iterable

import numpy as np

from normviz.geometry.arrays import Array
from normviz.verification.findings import finite

MOST_LISTED = 4


def listed(words: Iterable[object], last: str = "and") -> str:
    *first, final = [*map(str, words)] or [""]
    return f"{', '.join(first)} {last} {final}" if first else final


def axes(numbers: Iterable[int]) -> str:
    return listed(f"axis {axis}" for axis in numbers)


def number(value: Array | float, digits: int = 4) -> str:
    return f"{float(value) + 0.0:.{digits}g}".replace("nan", "NaN")


def factor(value: Array | float) -> str:
    """With enough digits to tell it from 1."""
    gap = abs(float(value) - 1)
    return number(value, int(np.clip(2 - np.log10(gap), 3, 9)) if gap > 0 else 3)


def span(values: Array, write: Callable[[float], str] = number) -> str:
    """The least and the greatest, or one number if they read the same."""
    low, high = map(write, finite.extremes(values))
    return low if low == high else f"{low} to {high}"


def plural(name: str) -> str:
    return name.replace("index", "indices") if "index" in name else f"{name}s"


def indices(hit: Array, length: int, name: str) -> str:
    """Some indices of an axis in a few words, or "" if they follow no pattern."""
    if hit.size == 1:
        last = length > 1 and hit[0] == length - 1
        return f"the last {name}" if last else f"{name} {hit[0]}"
    if hit.size > 2 and hit[-1] - hit[0] == hit.size - 1:
        return f"{plural(name)} {hit[0]} to {hit[-1]}"
    if hit.size <= MOST_LISTED:
        return f"{plural(name)} {listed(hit)}"
    steps = np.diff(hit)
    gaps = np.flatnonzero(steps > 1)
    period = int(hit[gaps[0] + 1] - hit[0])
    if len(gaps) > 1:
        period = int(hit[gaps[1] + 1] - hit[gaps[0] + 1])
    again = hit[:64][hit[:64] + period < length] + period
    if (hit[np.searchsorted(hit, again).clip(max=hit.size - 1)] != again).any():
        return ""  # the first few show that nothing repeats, which saves a pass over all
    in_period = np.bincount(hit % period, minlength=period) > 0  # np.unique takes far longer
    places = np.flatnonzero(in_period)
    periodic = np.array_equal(hit, np.flatnonzero(in_period[np.arange(length) % period]))
    within = indices(places, 0, "position") if periodic and places.size < hit.size else ""
    if within and len(gaps) == 1 and hit.size < 2 * places.size:  # nothing has repeated yet
        runs = (span(run, "{:.0f}".format) for run in np.split(hit, gaps + 1))
        return f"{plural(name)} {listed(runs)}"
    return f"{within} of every {period} {plural(name)}" if within else ""


def some(chosen: Array, name: str) -> str:
    """Those of the sets or channels that a mask chooses."""
    hit = np.flatnonzero(chosen)
    if hit.size == chosen.size:
        return f"every {name}" if hit.size > 1 else f"the {name}"
    return indices(hit, chosen.size, name) or f"{hit.size:,} of the {chosen.size:,} {plural(name)}"
