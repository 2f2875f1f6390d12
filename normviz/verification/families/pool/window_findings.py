"""Which elements a pool's windows really hold.

First the window's parameters are changed one at a time, for as long as the result comes nearer.
If no sliding window fits, each output's range along each axis is fitted on its own.
"""

from collections.abc import Iterator
from dataclasses import replace
from math import prod
from typing import NamedTuple

import numpy as np

from normviz.geometry.arrays import Array
from normviz.reference import pools
from normviz.reference.pools import Box, Ranges
from normviz.verification.families.pool import windows
from normviz.verification.families.pool.planes import Planes
from normviz.verification.findings import finite, regions, words
from normviz.verification.findings.finding import Finding

SEARCHED = 2**11  # elements of x on which windows are tried
CORNER = 12  # outputs along each axis that the search looks at
STEPS = 4  # parameters that may have changed together
REACH = 3  # how far each end of one output's range may have moved


class Slide(NamedTuple):
    """A sliding window along one axis."""

    kernel: int
    stride: int
    before: int
    dilation: int


def _as_slide(r: Ranges) -> Slide:
    stride = int(r.first[1] - r.first[0]) if len(r.first) > 1 else int(r.length[0])
    return Slide(int(r.length[0]), stride, -int(r.first[0]), r.step)


def _slid(own: Ranges, s: Slide, count: int) -> Ranges:
    first, length = np.arange(count) * s.stride - s.before, np.full(count, s.kernel)
    after = max(own.before + own.after - s.before, own.after, 0)
    if windows.last(own).max() < own.size + own.after:  # no window hangs over the padding
        after = max(after, int(first[-1]) + (s.kernel - 1) * s.dilation + 1 - own.size)
    return Ranges(own.size, first, length, s.dilation, s.before, after, own.clamp)


def _divided(own: Ranges, count: int) -> dict[str, Ranges]:
    """Ways to divide an axis among so many outputs, as adaptive pools do."""
    edges = np.arange(count + 1) * own.size / count
    low, high, near = np.floor(edges), np.ceil(edges), np.floor(edges + 0.5)
    ways = {
        "start rounded down and end rounded up": (low[:-1], high[1:]),
        "start and end both rounded down": (low[:-1], low[1:]),
        "start and end both rounded up": (high[:-1], high[1:]),
        "start and end both rounded to the nearest": (near[:-1], near[1:]),
    }
    return {
        text: Ranges(own.size, start.astype(int), (stop - start).astype(int))
        for text, (start, stop) in ways.items()
    }


def _neighbours(
    slides: tuple[Slide, ...], box: Box, counts: list[int]
) -> Iterator[tuple[Slide, ...]]:
    """The windows that differ in one parameter, on one axis or on all."""
    yield slides[::-1]
    for field in Slide._fields:
        swapped = [getattr(s, field) for s in slides[::-1]]
        yield tuple(s._replace(**{field: v}) for s, v in zip(slides, swapped, strict=True))
    rules = []
    for s, r, count in zip(slides, box, counts, strict=True):
        same = max((count - 1) * s.stride + (s.kernel - 1) * s.dilation + 1 - r.size, 0)
        others = slides[::-1][slides.index(s)]
        kernels = [s.kernel - 1, s.kernel + 1, s.stride, others.kernel, r.size, 1, 2]
        kernels.append(r.size - (count - 1) * s.stride)
        strides = [1, s.kernel, s.stride - 1, s.stride + 1, others.stride, r.size // count]
        befores = [0, s.before - 1, s.before + 1, r.after, r.before + r.after, others.before]
        befores += [s.kernel // 2, same // 2, same - same // 2, -s.before, s.before * s.dilation]
        options = [("kernel", v) for v in kernels] + [("stride", v) for v in strides]
        options += [("before", v) for v in befores]
        options += [("dilation", v) for v in (1, s.stride, others.dilation, s.dilation + 1)]
        changed = [s._replace(**{f: v if f == "before" else max(v, 1)}) for f, v in options]
        changed.append(s._replace(kernel=(s.kernel - 1) * s.dilation + 1, dilation=1))
        changed.append(s._replace(kernel=s.stride, stride=s.kernel))
        rules.append(changed)
    yield from zip(*rules, strict=True)
    for axis, changed in enumerate(rules if len(slides) > 1 else ()):
        yield from ((*slides[:axis], s, *slides[axis + 1 :]) for s in changed)


class _Search:
    def __init__(self, planes: Planes) -> None:
        self.whole, self.planes = planes, planes.worst(SEARCHED)
        counts = planes.got.shape[1:] if planes.dy is None else planes.dy.shape[1:]
        self.counts = list(counts)

    def box(self, slides: tuple[Slide, ...]) -> Box:
        return tuple(map(_slid, self.planes.box, slides, self.counts))

    def cost(self, box: Box, counts_padding: bool) -> float:
        """How far these windows are from the output, in the corner of the plane."""
        p = self.planes
        if p.x[0].size > SEARCHED and p.m.name != "indices":
            corner = CORNER * (1 if p.dy is None else 3)
            parts = [windows.part_of(r, slice(corner), 0, CORNER) for r in box]
            outputs = (slice(None), *[slice(corner)] * len(box))
            x = p.x[(slice(None), *(part[0] for part in parts))]
            p = replace(p, x=x, dy=None if p.dy is None else p.dy[outputs])
            box = tuple(part[1] for part in parts)
            shown = (slice(None), *[slice(CORNER)] * len(box))
            values = p.pooled(box, counts_padding)[shown]
            p = replace(p, got=p.got[shown], room=p.room[shown])
        else:
            values = p.pooled(box, counts_padding)
        missed = ~p.close(values)
        gap = np.nan_to_num(np.abs(p.got - values), nan=np.inf)[missed]
        scale = finite.mean(np.abs(p.got)) + 1e-300
        return float((missed.sum() + np.minimum(gap / scale, 2).sum() * 2) / missed.size)

    def descend(self, counts_padding: bool) -> tuple[Slide, ...] | None:
        own = tuple(map(_as_slide, self.planes.box))
        costs = {own: self.cost(self.box(own), counts_padding)}
        best = own
        for _ in range(STEPS):
            if not costs[best]:
                break
            for slides in _neighbours(best, self.planes.box, self.counts):
                reasonable = prod(s.kernel for s in slides) <= 4 * max(
                    windows.longest(self.planes.box), SEARCHED
                )
                if slides not in costs and reasonable:
                    costs[slides] = self.cost(self.box(slides), counts_padding)
                    if not costs[slides]:
                        break
            nearest = min(costs, key=costs.__getitem__)
            if costs[nearest] > 0.97 * costs[best]:
                break
            best = nearest
        return None if costs[best] else best


def other_windows(planes: Planes) -> Iterator[Finding]:
    if planes.dy is None and planes.m.one_wrong_value and planes.m.check.bad_count > 2:
        return
    search, m = _Search(planes), planes.m
    names = [name for name in m.axis_names if name in ("depth", "row", "column")]
    padded = planes.averages and any(r.before + r.after for r in planes.box)
    for counts_padding in (planes.counts_padding, not planes.counts_padding)[: 1 + padded]:
        more = "" if counts_padding == planes.counts_padding else "; the divisor differs too"
        if slides := search.descend(counts_padding):
            box = search.box(slides)
            changes = _changes(planes, slides, search.counts, names)
            if changes and _fits(planes, box, counts_padding):
                facts = dict(zip(Slide._fields, zip(*slides, strict=True), strict=True))
                yield m.finding("windows", "; ".join(changes) + more, planes.reads(box), **facts)
                return
    for text in _divided(planes.box[0], 1):
        box = tuple(_divided(r, n)[text] for r, n in zip(planes.box, search.counts, strict=True))
        if not search.cost(box, False) and _fits(planes, box, False):
            text = f"the port divides each axis evenly among its outputs, with a window's {text}"
            yield m.finding("windows", text, planes.reads(box))
            return
    if m.name == "y" and m.check.shape_ok:
        yield from _ranges_one_by_one(planes, names)


def carried_over(planes: Planes) -> Iterator[Finding]:
    """An accumulator that is not reset: each window starts from its neighbour's result."""
    m = planes.m
    if m.name != "y" or not m.check.shape_ok or m.check.bad_count < 4:
        return
    for axis in (a for a, n in reversed(list(enumerate(m.got.shape))) if n > 1):
        stride = prod(m.got.shape[axis + 1 :])
        earlier = np.roll(m.got, stride)
        if planes.averages:  # the neighbour's sum, or its sum once divided
            share = finite.median(((m.got - m.expected) / earlier)[m.bad])
            carried = m.expected + share * earlier
        else:
            carried = np.maximum(m.expected, earlier)
        if m.explained_by(np.where(m.bad, carried, m.expected)):
            text = f"each window starts from the result for the {m.axis_names[axis]} before it"
            yield m.finding("windows", f"{text}, as if the accumulator were never reset", axis=axis)
            return


def _fits(planes: Planes, box: Box, counts_padding: bool) -> bool:
    values = planes.pooled(box, counts_padding)
    if planes.dy is None:  # a window with no element holds whatever its port starts from
        inside = pools.pool(np.ones((1, *planes.x.shape[1:])), box, np.add, 0) > 0
        values = np.where(inside, values, planes.got) if inside.mean() > 0.5 else values
    return planes.explained_by(values)


def _changes(
    planes: Planes, slides: tuple[Slide, ...], counts: list[int], names: list[str]
) -> list[str]:
    """What differs along each axis. Axes that differ alike share a sentence."""
    axes: dict[str, list[str]] = {}
    for r, s, count, name in zip(planes.box, slides, counts, names, strict=True):
        own = _as_slide(r)
        parts = [
            f"the {field} is {getattr(s, field)}, not {getattr(own, field)}"
            for field in ("kernel", "stride", "dilation")
            if getattr(s, field) != getattr(own, field)
        ]
        if s.before != own.before:
            after = max(
                (count - 1) * s.stride + (s.kernel - 1) * s.dilation + 1 - s.before - r.size, 0
            )
            padding = f"the padding is ({s.before}, {after}), not ({r.before}, {r.after})"
            parts.append(padding if s.before >= 0 else f"the first window starts at {-s.before}")
        if count != len(r.first):
            parts.append(f"there are {count} windows, not {len(r.first)}")
        if np.ptp(r.length) or np.diff(r.first, 2).any():  # adaptive: it has no kernel or stride
            parts = [f"every window has {s.kernel} elements, and starts {s.stride} after the last"]
        if parts:
            axes.setdefault(words.listed(parts), []).append(words.plural(name))
    return [f"along the {words.listed(names)}, {text}" for text, names in axes.items()]


def _best_ranges(p: Planes, box: Box, axis: int) -> Ranges:
    """For each output along one axis, the nearby range that fits best, with the others held."""
    r, (join, outside) = p.box[axis], p.join
    lines = p.x
    for other, ranges in enumerate(box):
        if other != axis:
            lines = pools.pool_axis(lines, other + 1, ranges, join, outside)
    moves = sorted(
        ((a, b) for a in range(-REACH, REACH + 1) for b in range(-REACH, REACH + 1)),
        key=lambda move: abs(move[0]) + abs(move[1]),
    )
    best, least = r, np.full(len(r.first), np.inf)
    across = tuple(a for a in range(p.x.ndim) if a != axis + 1)
    for start, end in moves:
        tried = r._replace(first=r.first + start * r.step, length=(r.length + end - start).clip(1))
        values = pools.pool_axis(lines, axis + 1, tried, join, outside)
        if p.averages:
            values = values / pools.divisors(
                (*box[:axis], tried, *box[axis + 1 :]), p.counts_padding
            )
        cost = np.where(p.close(values), 0, np.nan_to_num(np.abs(values - p.got), nan=1e30))
        cost = np.sqrt(cost).sum(across)
        better, least = cost < least, np.minimum(cost, least)
        first, length = (
            np.where(better, new, old) for new, old in zip(tried[1:3], best[1:3], strict=True)
        )
        best = r._replace(first=first, length=length)
    return best


def _ranges_one_by_one(planes: Planes, names: list[str]) -> Iterator[Finding]:
    if planes.x[0].size > 2**17:
        return
    sample, box = planes.worst(16 * SEARCHED), planes.box
    for axis in [*range(len(box))] * min(len(box), 2):
        box = (*box[:axis], _best_ranges(sample, box, axis), *box[axis + 1 :])
    moved = [
        (new.first != r.first) | (new.length != r.length)
        for new, r in zip(box, planes.box, strict=True)
    ]
    fitted = sum(map(np.count_nonzero, moved))
    # A maximum is one of few values, so it takes several of them to tell one range from another.
    enough = planes.m.check.bad_count >= (1 if planes.averages else 2) * fitted + 1
    if not fitted or not enough:
        return
    # Windows of uneven length cost their whole length, so the sample must bear them out first.
    on_sample = sample.nearly_all_close(sample.pooled(box, planes.counts_padding))
    if not on_sample or not _fits(planes, box, planes.counts_padding):
        return
    parts = []
    for r, new, changed, name in zip(planes.box, box, moved, names, strict=True):
        for o in np.flatnonzero(changed)[:1]:
            read, due = (words.span(windows.positions_of(v, o), "{:.0f}".format) for v in (new, r))
            more = np.count_nonzero(changed) - 1
            parts.append(
                f"output {name} {o} reads {words.plural(name)} {read} of x, not {due}"
                + (f", and {more} more differ" if more else "")
            )
    ranges = [[r.first, r.length] if len(r.first) <= 64 else [] for r in box]
    yield planes.m.finding("windows", "; ".join(parts), planes.reads(box), ranges=ranges)


def beyond_the_edge(planes: Planes, join: np.ufunc) -> Iterator[tuple[Array, str]]:
    """The windows joined, for each thing that a port may read outside the plane."""
    x, box = planes.x, planes.box
    pads = [
        (max(-int(r.first.min()), 0), max(int(windows.last(r).max()) + 1 - r.size, 0)) for r in box
    ]
    if not np.any(pads) or np.max(pads) > max(x.shape[1:]):
        return
    inside = tuple(
        Ranges(r.size + low + high, r.first + low, r.length, r.step)
        for r, (low, high) in zip(box, pads, strict=True)
    )
    modes = {"edge": "the nearest element", "reflect": "a mirror image", "wrap": "the far side"}
    for mode, text in modes.items():
        yield pools.pool(np.pad(x, [(0, 0), *pads], mode), inside, join, 0), text  # type: ignore[call-overload]
    (low, high), width, outside = pads[-1], x.shape[-1], 0 if planes.averages else -np.inf
    memory = np.pad(x.ravel(), (low, high), constant_values=outside)
    rows = np.lib.stride_tricks.sliding_window_view(memory, width + low + high)[::width]
    rows = rows.reshape(*x.shape[:-1], -1)
    yield pools.pool(rows, (*box[:-1], inside[-1]), join, outside), "the neighbouring row in memory"


def observations(planes: Planes) -> Iterator[Finding]:
    m = planes.m
    if not m.check.shape_ok:
        got, due = planes.got.shape[1:], windows.outputs_of(planes.box)
        text = f"the port has {got} windows in each plane, not {due}, so it lays them out otherwise"
        yield m.finding("windows", text, outputs=got)
        return
    if planes.dy is not None:
        return
    whole = [r.within(0, r.size) == r.length for r in planes.box]
    inner = planes.bad[(slice(None), *np.ix_(*whole))]
    if inner.size and not inner.any() and m.check.bad_count > 2:
        where = regions.place(m.bad, m.axis_names)
        text = f"{m.name} is wrong only in windows that reach outside the plane"
        yield m.finding("windows", text + (f", in {where}" if where else ""), edge_only=True)
