"""One output of a port, and how near a replay comes to it."""

from dataclasses import replace
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np

from normviz.geometry.arrays import FLOAT64, Array
from normviz.reference.pools import from_nchw, to_nchw
from normviz.verification.case import TENSORS
from normviz.verification.families import family_of
from normviz.verification.families.model import Model
from normviz.verification.families.port import Port, Shuffle
from normviz.verification.rounding import Bound, roundoff
from normviz.verification.verdict.checks import Check, distance
from normviz.verification.verdict.judge import make_check

SAMPLE = 256  # failing elements, and as many others, that every replay is first tried on
LEEWAY = 1.5  # a mistaken port rounds in places that the definition does not have
FAR = 1e12
MOST_BITS = 16  # of evidence from one value
UNKNOWN_BITS = 10  # or from each of the first few that the mistake foresees as left open
COPY_BITS = 3  # or from one that is a copy, and so one of the few in its window


class Match(NamedTuple):
    """A replay against every element."""

    error: Array
    bad: Array
    misfit: float  # the root mean square of the error, in tolerances
    left: float  # the share of the error that remains in the elements that failed
    bits: float  # of evidence
    best_bits: float  # from the one value that gives the most

    @property
    def ok(self) -> bool:
        return not self.bad.any()


def rms(values: Array) -> float:
    return float(np.sqrt(np.mean(np.square(values)))) if values.size else 0.0


class Evidence:
    def __init__(self, model: Model, check: Check, granted: bool = False) -> None:
        self.granted = granted  # has the user named the mistakes, so that they need no proof?
        self.model, self.case, self.check, self.name = model, model.case, check, check.name
        self.family = family_of(model.case.op)
        self.tries = 0  # guesses so far
        self.follows = False  # has a mistake already been found in another output?
        self.got = check.got.astype(FLOAT64).ravel()
        size = np.abs(np.nan_to_num(self.got, posinf=0, neginf=0))
        whole = check.storage.kind in "iu"
        self.unit = np.full(size.shape, 0.5) if whole else roundoff(check.storage) * size + 1e-300
        if check.shape_ok:
            self.unit += check.tolerance.ravel()
            self.failing = np.flatnonzero(check.bad)
            self.before = np.minimum(check.error.ravel() / self.unit, FAR)
        else:
            self.unit += 0 if whole else 8 * roundoff(check.storage) * rms(size)
            self.failing = np.arange(size.size)
            self.before = np.full(size.shape, FAR)
        self.random = np.random.default_rng(0)
        self.at = self._sample(self.failing, self.before)

    def _sample(self, failing: Array, error: Array) -> Array:
        if self.got.size <= 3 * SAMPLE:
            return np.arange(self.got.size)
        worst = failing[[error[failing].argmax()]] if failing.size else np.zeros(1, int)
        others = self.model.cheap_sample(
            self.check.got.shape, np.append(worst, self._some(failing))
        )
        if others.size < self.got.size:
            failing = failing[np.isin(failing, others, kind="table")]
        return np.unique(np.concatenate([worst, self._some(failing), self._some(others)]))

    def _some(self, elements: Array) -> Array:
        return elements if elements.size <= SAMPLE else self.random.choice(elements, SAMPLE)

    def learn(self, match: Match) -> None:
        """Add elements on which a promising replay failed."""
        self.at = np.union1d(self.at, self._sample(np.flatnonzero(match.bad), match.error))

    @cached_property
    def holds_one_value(self) -> bool:
        return bool((self.got == self.got[:1]).all())

    @cached_property
    def shows_only_a_blank(self) -> bool:
        """Does every wrong element hold what a buffer was filled with, or x if it is in place?"""
        wrong, x = self.got[self.failing], self.case.x
        if x.size == self.got.size and np.array_equal(wrong, x.flat[self.failing]):
            return True
        return bool((wrong == wrong[:1]).all() or np.isnan(wrong).all())

    @cached_property
    def factor(self) -> float | None:
        """If a norm's y or dx is one factor off throughout, that is all that it shows."""
        if self.name not in ("y", "dx") or not self.check.shape_ok:
            return None
        ports = Port(), Port(eps=np.inf)  # such an eps leaves only the bias
        right, bias = (self.model.run(port, self.name, self.at).values for port in ports)
        part, got = right - bias, self.got[self.at] - bias
        factor = float(np.dot(part, got) / np.dot(part, part))
        return factor if self.off_from(bias + factor * part).max() <= 1 else None

    def fits_shape(self, port: Port) -> bool:
        try:
            shape = self.model.shape(port, self.name)
        except ValueError:  # these windows do not fit x
            return False
        got = self.check.got.shape
        if self.name not in TENSORS:
            return prod(shape) == self.got.size
        if got != shape and isinstance(move := port.write, Shuffle) and not move.back:
            elements = np.broadcast_to(np.int8(0), shape)
            return got == from_nchw(to_nchw(elements, move.layout), move.other).shape
        return got == shape

    def replay(self, port: Port) -> Array | None:
        """The sampled elements, with the port's own values where the mistake leaves them open."""
        if not self.fits_shape(port):
            return None
        try:
            values, unknown = self.model.run(port, self.name, self.at)
        except ValueError:  # these mistakes cannot be made together on this shape
            return None
        if self.check.storage.kind in "iu":
            limits = np.iinfo(self.check.storage)
            values = np.nan_to_num(values).clip(limits.min, limits.max)
        if port.garbage and np.mean(unknown) > 0.6:
            return None
        return np.where(unknown, self.got[self.at], values)

    def off(self, port: Port) -> Array | None:
        """How many tolerances each sampled element is from this port's replay."""
        values = self.replay(port)
        return None if values is None else self.off_from(values)

    def off_from(self, values: Array) -> Array:
        unit = self.unit[self.at]
        error = distance(self.got[self.at], values, unit, self.check.storage, self.check.exact)
        return np.minimum(error / unit, FAR)

    def misfit(self, port: Port) -> float:
        off = self.off(port)
        return np.inf if off is None else typical(off)

    def confirm(self, port: Port) -> Match | None:
        if not self.fits_shape(port):
            return None
        try:
            values, unknown = self.model.run(port, self.name)
            tolerance = LEEWAY * self.model.tolerance(port, self.name)
        except ValueError:
            return None
        if self.check.shape_ok and self.case.digits.keys() & self.case.inputs.keys():
            tolerance = tolerance + LEEWAY * self.check.tolerance.ravel()  # for the lost digits
        unknown = unknown & self.model.admits(port, self.name, self.got)
        if port.garbage and np.broadcast_to(unknown, values.shape)[self.failing].mean() > 0.9:
            return None  # it would explain nothing, only excuse
        return self.match(values, tolerance, unknown, port)

    def bits(self, after: Array, open_ended: Array | bool) -> Array:
        """How much a replay has predicted: for each distinct wrong value, log2 of how much
        nearer it comes than the reference did."""
        mended = self.failing[~np.broadcast_to(open_ended, after.shape)[self.failing]]
        mended = mended[:: max(mended.size // 4096, 1)]
        # Of equal values, the furthest off counts.
        mended = mended[np.argsort(-self.before[mended])]
        mended = mended[np.unique(self.got[mended], return_index=True)[1]]
        gain = np.log2(self.before[mended] / np.maximum(after[mended], 0.5)).clip(0)
        most = COPY_BITS if self.family.copies(self.name) else MOST_BITS
        each: Array = np.minimum(gain, np.where(np.isfinite(self.got[mended]), most, 6))
        return each

    def match(
        self,
        values: Array,
        tolerance: Array,
        unknown: Array | bool = False,
        port: Port | None = None,
    ) -> Match:
        shape = self.check.got.shape
        case = replace(self.case, outputs=self.case.outputs | {self.name: self.check.got})
        check = make_check(case, self.name, values.reshape(shape), Bound(tolerance, ""))
        if port is not None and check.values_ok:
            check = self.model.tighten(port, check)
        error = np.where(unknown, 0, check.error.ravel())
        after = np.minimum(error / self.unit, FAR)
        left = rms(after[self.failing]) / (rms(self.before[self.failing]) or 1)
        # An element that the mistake leaves open is no evidence for it.
        misfit = rms(np.where(unknown, 1, after))
        # But to foresee where the unwritten or NaN elements lie is evidence.
        left_open = int(np.broadcast_to(unknown, after.shape)[self.failing].sum())
        foreseen = UNKNOWN_BITS * min(left_open, 3)
        each = self.bits(after, unknown)
        bits = each.sum() + (0 if port and port.garbage else foreseen)
        bad = error > check.tolerance.ravel()
        return Match(error, bad, misfit, left, float(bits), float(each.max(initial=0)))


def typical(off: Array) -> float:
    """A mean of errors on a log scale, so that explaining only some elements counts too."""
    return float(np.sqrt(np.expm1(np.log1p(np.square(off)).mean()))) if off.size else 0.0
