"""A maximum that has the right windows: which element wins, and where its gradient goes."""

from collections.abc import Iterator
from math import prod

import numpy as np

from normviz.geometry.arrays import Array
from normviz.reference import pools
from normviz.verification.families.pool import window_findings, windows
from normviz.verification.families.pool.planes import Planes
from normviz.verification.findings import drawings, finite, regions, words
from normviz.verification.findings.finding import Finding

SAMPLE = 48  # wrong outputs that are looked up in x


def same_windows(p: Planes) -> Iterator[Finding]:
    if not p.m.check.shape_ok:
        return
    if p.dy is not None:
        yield from _gradient(p, p.dy)
    elif p.m.name == "indices":
        yield from _indices(p)
    else:
        yield from _values(p)


def _values(p: Planes) -> Iterator[Finding]:
    m, x, box = p.m, p.x, p.box
    wrong, right = p.got[p.bad], p.expected[p.bad]
    if np.isnan(right).all():
        yield m.finding("windows", "y is wrong only in windows that hold NaN, which the port loses")
        return
    value = float(wrong[0])
    if (wrong == value).all():
        if not (right < value).all():
            return
        outside = pools.divisors(box, False) < windows.longest(box)
        floor = f"{words.number(value)} wins"
        if np.array_equal(p.bad, p.expected < value) and (value <= 0 or value < 1e-4):
            if not p.bad.all() or not outside.all() or value:
                text = f"{floor} in every window whose elements are all below it, as if the "
                yield m.finding("windows", f"{text}maximum started from it", start=value)
        elif np.array_equal(p.bad, outside & (p.expected < value)):
            text = f"{floor} in windows that reach outside the plane, as if it were padded with it"
            yield m.finding("windows", text, padding=value)
        return
    sums, (high, low) = pools.pool(x, box, np.add, 0), (pools.max_pool(s * x, box) for s in (1, -1))
    others = {
        "minimum": -low,
        "average": sums / pools.divisors(box, False),
        "average with the padding counted": sums / pools.divisors(box, True),
        "sum": sums,
        "largest absolute value": np.maximum(high, low),
        "element of the largest size": np.where(high >= low, high, -low),
    }
    # A maximum has no tolerance, but a sum rounds.
    precision, largest = m.case.precision, others["largest absolute value"]
    room = (windows.longest(box) * precision.u + precision.s) * largest
    for text in (text for text in others if text.startswith(("average", "sum"))):
        near = np.abs(others[text] - p.got) <= room * (windows.longest(box) if text == "sum" else 1)
        others[text] = np.where(near, p.got, others[text])
    for text, values in others.items():
        if m.check.bad_count > 1 and p.explained_by(values):
            yield m.finding("windows", f"y is each window's {text}, not its maximum", join=text)
            return
    for values, text in window_findings.beyond_the_edge(p, np.maximum):
        if m.check.bad_count > 1 and p.explained_by(values):
            yield m.finding("windows", f"outside the plane, a window reads {text}", outside=text)
            return


def _indices(p: Planes) -> Iterator[Finding]:
    m, winners = p.m, pools.max_indices(p.x, p.box)
    nchw = winners.reshape(len(m.got), -1, *winners.shape[1:])
    for numbering, text in windows.NUMBERINGS.items():
        if np.array_equal(windows.renumbered(nchw, p.box, numbering).reshape(p.got.shape), p.got):
            text = f"indices name the right elements, but count them {text}"
            yield m.finding("misplaced", text, numbering=numbering)
            return
    flat, named = p.x.reshape(len(p.x), -1), np.nan_to_num(p.got).astype(int).reshape(len(p.x), -1)
    named = named - (p.expected - winners).astype(int).reshape(named.shape)  # within the plane
    inside = ((named >= 0) & (named < flat.shape[1])).reshape(p.got.shape)
    values = np.take_along_axis(flat, named.clip(0, flat.shape[1] - 1), 1).reshape(p.got.shape)
    maxima = pools.max_pool(p.x, p.box)
    if (inside & ((values == maxima) | (np.isnan(values) & np.isnan(maxima))))[p.bad].all():
        text = "indices name a maximum of each window, but another of the equal ones than the first"
        yield m.finding("windows", text, tie=True)
    elif not np.isfinite(maxima[p.bad]).any():
        yield m.finding("windows", "indices are wrong only where the maximum is NaN or infinite")


def _gradient(p: Planes, dy: Array) -> Iterator[Finding]:
    m, space = p.m, p.x.shape[1:]
    winners = pools.max_indices(p.x, p.box)
    wins = pools.scatter(space, winners, np.ones_like(dy))
    if m.check.bad_count > 1 and (wins[p.bad] > 1).all():
        text = (
            "dx is wrong only at elements that win several windows: their shares of dy overwrite "
            "each other, and do not add up"
        )
        yield m.finding("gradient", text, overlapping=True)
        return
    lost = np.abs(p.got.sum(0) - p.expected.sum(0)) > p.room.sum(0)
    if m.check.bad_count > 3 and not lost.any():
        text = "dy goes to the right place in a plane, but to another plane than its own"
        yield m.finding("misplaced", text)
        return
    to_all = pools.unpool(dy, p.box)
    others = {
        "is shared evenly among its elements, as in an average": pools.avg_pool_gradient(
            dy, p.box, True
        ),
        "goes to all of its elements": to_all,
        "goes to its smallest element": pools.max_pool_gradient(-p.x, dy, p.box),
        "goes to its first element": pools.max_pool_gradient(0 * p.x, dy, p.box),
        "goes to every element that wins any window": to_all * (wins > 0),
        "is replaced by 1": wins,
        "is multiplied by the maximum": p.expected * p.x,
    }
    for text, values in others.items():
        if m.check.bad_count > 1 and p.explained_by(values):
            yield m.finding("gradient", f"each window's dy {text}")
            return
    ratio = finite.median((p.got / p.expected)[p.bad])
    if ratio and m.check.bad_count > 2 and p.explained_by(p.expected * ratio):
        yield m.finding(
            "gradient", f"dx is {words.factor(ratio)} times the right one", factor=ratio
        )


def observations(p: Planes) -> Iterator[Finding]:
    if not p.m.check.shape_ok:
        return
    if p.dy is not None:
        yield _misrouted(p, p.dy)
    elif p.m.name == "indices":
        gaps = (p.got - p.expected)[p.bad]
        text = f"indices name other elements than the maxima: they are off by {words.span(gaps)}"
        beyond = p.got.max() >= prod(p.x.shape[1:]) or np.ptp(gaps) == 0
        yield p.m.finding("misplaced" if beyond else "windows", text)
    else:
        yield from _where_from(p)


def _misrouted(p: Planes, dy: Array) -> Finding:
    """Say whether dy got lost, went to ties, or went to elements that did not win."""
    m = p.m
    gained, lost = p.bad & (p.expected == 0), p.bad & (p.got == 0)
    maxima = pools.max_pool(p.x, p.box).reshape(len(p.x), -1)
    planes = np.flatnonzero(gained.reshape(len(p.x), -1).any(1))[:8]
    tied = all(np.isin(p.x[i][gained[i]], maxima[i]).all() for i in planes)
    where = regions.place(m.bad, m.axis_names)
    text = f"{np.count_nonzero(lost):,} winners get no dy"
    if gained.any():
        who = "that only tie with a winner" if tied else "that win no window"
        text = f"{np.count_nonzero(gained):,} elements {who} get a share of dy, and {text}"
    elif not lost.any():
        text = "dy goes to the right elements, but in other amounts"
    return m.finding("gradient", text + (f", in {where}" if where else ""))


def _where_from(p: Planes) -> Iterator[Finding]:
    """A maximum is a copy, so each wrong value can be looked up in x."""
    m, wrong = p.m, np.argwhere(p.bad & np.isfinite(p.got))
    if np.unique(p.got[p.bad][-4096:]).size < min(3, m.check.bad_count) or not len(wrong):
        return
    if regions.is_scaled(m):  # in 16 bits, nearly any number is somewhere in x
        return
    places: dict[str, list[tuple[int, tuple[int, ...], int]]] = {"window": [], "plane": [], "x": []}
    chosen = wrong[:: -(-len(wrong) // SAMPLE)].tolist()
    for plane, *output in chosen:
        value, due = p.got[(plane, *output)], windows.elements_of(p.box, tuple(output))
        same = np.flatnonzero(p.x[plane] == value)
        if same.size:
            inside = np.intersect1d(same, due)
            source = int(inside[0] if inside.size else same[np.abs(same - due[:1].sum()).argmin()])
            places["window" if inside.size else "plane"].append((plane, tuple(output), source))
        elif len(places["x"]) < 8 and (p.x == value).any():
            places["x"].append((plane, tuple(output), int((p.x == value).argmax())))
    if len(places["x"]) >= min(8, max(len(chosen) / 2, 2)):
        plane, _, source = places["x"][0]
        text = f"y holds elements of other planes: plane {plane} has one of plane "
        yield m.finding("misplaced", f"{text}{source // p.x[0].size}")
    elif len(places["window"]) + len(places["plane"]) >= 0.9 * len(chosen):
        plane, at, source = (places["plane"] or places["window"])[0]
        text = "each wrong y is an element of its window, but not the largest, so some are skipped"
        if places["plane"]:
            text = (
                "some of y's values come from elements of the plane that lie outside their windows"
            )
        due = windows.elements_of(p.box, at)
        read = np.array([source])
        drawing = drawings.reads(f"plane {plane}", p.x[plane], due, read, f"Window {list(at)}")
        yield m.finding("windows", text, drawing)
