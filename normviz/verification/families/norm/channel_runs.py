"""A port that finds an element's channel from its flat index, with another length for a plane."""

from collections.abc import Iterator
from itertools import combinations_with_replacement
from math import prod

import numpy as np

from normviz.geometry.arrays import Array, Shape
from normviz.ops import NormOp
from normviz.verification.families.norm.terms import Terms, norm_terms
from normviz.verification.findings.finding import Finding, Mismatch

SAMPLE = 256  # wrong elements on which each length is tried first
MOST_FACTORS = 3  # axes in a length: a volume has three


def other_run(m: Mismatch, op: NormOp) -> Iterator[Finding]:
    """Element i takes the tables of channel i // run % C, such as with H in place of H·W."""
    t = norm_terms(op, m.inputs)
    tables = _tables(t, op.grouping(m.got.shape).affine)
    C, wrong = tables["weight"].size, np.flatnonzero(m.bad)
    if C < 2 or wrong.size < 8 or m.one_wrong_value:
        return
    some = np.random.default_rng(0).choice(wrong, SAMPLE)
    got, room = m.got.flat[some], m.room.flat[some]
    # Statistics that all images share are tables too, and may be read at the same wrong index.
    starts = {"the weight and bias": (t.x_hat.ravel(), False)}
    if "mean" in tables:
        starts["the statistics, weight and bias"] = t.x.ravel(), True

    def y(i: Array, run: int, values: Array, normalise: bool) -> Array:
        c = i // run % C
        x_hat = (values[i] - tables["mean"][c]) * tables["rstd"][c] if normalise else values[i]
        result = (x_hat * tables["weight"][c] + tables["bias"][c]) * op.scale
        clamped: Array = np.clip(result, *op.clamp or (-np.inf, np.inf))
        return clamped

    for run in _runs(m.got.shape, int(wrong[0])):
        for what, start in starts.items():
            if np.mean(np.abs(y(some, run, *start) - got) <= room) < 0.9:
                continue
            if m.explained_by(y(np.arange(m.got.size), run, *start).reshape(m.got.shape)):
                index = f"i // {run} % {C}" if run > 1 else f"i % {C}"
                text = f"y is right if the element at flat index i takes {what} of channel {index}"
                yield m.finding("misplaced", text, run=run, statistics=start[1])
                return


def _tables(t: Terms, affine: Shape) -> dict[str, Array]:
    """What has one entry for each channel."""
    tables = {"weight": t.weight, "bias": t.bias}
    if t.var.shape == affine:
        tables |= {"mean": t.mean, "rstd": t.r}
    return {name: np.broadcast_to(table, affine).ravel() for name, table in tables.items()}


def _runs(shape: Shape, first_wrong: int) -> list[int]:
    """Products of the axes' lengths. And too short a run ends at the first wrong element."""
    counts = range(MOST_FACTORS + 1)
    runs = {prod(lengths) for k in counts for lengths in combinations_with_replacement(shape, k)}
    return sorted(runs | {max(first_wrong, 1)})
