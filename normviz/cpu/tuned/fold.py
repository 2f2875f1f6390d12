"""Folding a batch norm into the weights before it, and the copy that ops are timed against."""

from math import sqrt
from typing import NamedTuple

from normviz.cpu.tuned.simd.arguments import Result, Table, Tensor
from normviz.cpu.tuned.simd.arrays import get, lead
from normviz.cpu.tuned.simd.vectors import vectors
from normviz.geometry.backend import Fold


class Tile(NamedTuple):
    worker: int
    done: int
    part: int
    groups: range
    outer: range
    channels: range
    elements: range


class Arrays(NamedTuple):
    w: Tensor
    folded_w: Result
    b: Table
    gamma: Table
    beta: Table
    mean: Table
    var: Table
    scales: Table
    folded_b: Table


def fold_bias(t: Tile, p: Fold, a: Arrays) -> None:
    """scale = γ/√(var + eps) and b′ = (b − mean)·scale + β, for each channel."""
    for c in t.channels:
        a.scales[c] = scale = get(a.gamma, c, 1.0) / sqrt(a.var[c] + p.eps)
        a.folded_b[c] = (get(a.b, c, 0.0) - a.mean[c]) * scale + get(a.beta, c, 0.0)


def fold_weights(t: Tile, p: Fold, a: Arrays) -> None:
    """w′ = w·scale, with the scale of the channel that the weight feeds."""
    w, folded_w = a.w, a.folded_w
    for group in t.groups:
        scales = a.scales + group * p.period
        for outer in t.outer:
            row = (group * p.outer + outer) * p.period
            if p.step == 1:  # channels last: the vectors run along them
                for i in vectors(t.channels.start, t.channels.stop):
                    folded_w[i + row] = w[i + row] * scales[i]
                continue
            for c in t.channels:
                first, scale = (row + c) * p.step + t.elements.start, scales[c]
                count = t.elements.stop - t.elements.start
                for i in vectors(first, first + count, lead(folded_w, first, count)):
                    folded_w[i] = w[i] * scale


def copy(t: Tile, p: Fold, a: Arrays) -> None:
    first, count = t.elements.start, t.elements.stop - t.elements.start
    for i in vectors(first, first + count, lead(a.folded_w, first, count)):
        a.folded_w[i] = a.w[i]
