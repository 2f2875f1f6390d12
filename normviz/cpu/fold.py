"""Folding a batch norm into the weights before it, and the copy that ops are timed against."""

from typing import NamedTuple

from normviz.cpu.machine.blocks import Table, Tensor
from normviz.cpu.machine.cells import get, prefetch
from normviz.cpu.machine.vectors import vectors
from normviz.cpu.norm_sets import inverse_deviation
from normviz.geometry.backend import Fold

AHEAD = 1024  # cells to prefetch


class Tile(NamedTuple):
    worker: int
    turn: int
    part: int
    groups: range
    outer: range
    channels: range
    cells: range


class Arrays(NamedTuple):
    w: Tensor
    folded_w: Tensor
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
        a.scales[c] = scale = get(a.gamma, c, 1.0) * inverse_deviation(a.var[c], p.eps)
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
                first, scale = (row + c) * p.step, scales[c]
                for i in vectors(first + t.cells.start, first + t.cells.stop):
                    prefetch(w, i + AHEAD)
                    folded_w[i] = w[i] * scale


def copy(t: Tile, p: Fold, a: Arrays) -> None:
    for i in vectors(t.cells.start, t.cells.stop):
        prefetch(a.w, i + AHEAD)
        a.folded_w[i] = a.w[i]
