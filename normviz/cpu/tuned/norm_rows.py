"""The rows schedule: a set's elements lie side by side, so the lanes of a vector share a set.

A tile holds a few sets, or one part of a huge set. The loops that measure serve every norm with
such sets. The others serve those in NCHW, where a set is one or more runs, such as the planes of
a group, and each run has one weight. `norm_layers` has their twins for a weight on each element.
"""

from math import isfinite
from typing import Any

from normviz.cpu.tuned.norm_arguments import BLOCK, Arrays, Plan, Tile
from normviz.cpu.tuned.norm_sets import clamped, notes, recentred, set_tables
from normviz.cpu.tuned.simd.arrays import filled, get, lead, prefetch, rounded
from normviz.cpu.tuned.simd.jit import helper
from normviz.cpu.tuned.simd.vectors import (
    LANES,
    any_lane,
    finite,
    only,
    sum_lanes,
    vectors,
    wide,
)


@helper
def runs_of(t: Tile, length: int) -> range:
    """The runs of this length that the tile's part of a set touches."""
    return range(t.elements.start // length, (t.elements.stop - 1) // length + 1)


@helper
def part_of_run(t: Tile, k: int, length: int) -> tuple[int, int]:
    """Which elements of run k belong to the tile."""
    start, stop = t.elements.start - k * length, t.elements.stop - k * length
    return start if start > 0 else 0, stop if stop < length else length


@helper
def first_weight(t: Tile, p: Plan) -> int:
    """Of the tile's first set."""
    return 0 if p.set_weights == p.period else t.b.start * p.set_weights % p.period


@helper
def next_weight(p: Plan, c: int) -> int:
    """The first weight of the set after the one that starts with weight c."""
    return c + p.set_weights if c + p.set_weights < p.period else 0


@helper
def guess_mean(x: Any, first: int, n: int) -> float:
    """The mean of a row's first vector, which is seldom over σ/2 from that of the whole row."""
    guess, share = 0.0, 1 / LANES if n >= LANES else 1 / n
    for i in vectors(0, min(n, LANES)):
        guess = sum_lanes(only(i, x[i + first]) * share)
    return guess if isfinite(guess) else 0.0


@helper
def sum_deviations(p: Plan, x: Any, first: int, n: int, guess: float) -> tuple[float, float]:
    """Σd and Σd² over n elements, where d = x − guess."""
    total = squares = other_squares = filled(x, 0.0)
    for i in vectors(0, n):
        prefetch(x, i + (first + p.soon))
        d = only(i, x[i + first] - guess if p.centre else x[i + first])
        total += d
        # Two sums take turns, so that neither waits for its last multiply-add.
        squares, other_squares = other_squares, squares + d * d
    return sum_lanes(total) if p.centre else 0.0, sum_lanes(squares + other_squares)


def measure_short_rows(t: Tile, p: Plan, a: Arrays) -> None:
    """For whole sets of one block: mean = guess + Σd/n and M2 = Σd² − (Σd)²/n.

    That cancels only if a guess was poor, and the tile is then summed again from its true means.
    Each step runs over all the tile's sets, so that no set waits for its own last result.
    """
    x, n, sets = a.x, p.R2, t.b.stop - t.b.start
    means, M2s = notes(t, p, a.moments, 0)
    guesses, sums, squares, _, _ = set_tables(t, p, a)
    for j in range(sets):
        guesses[j] = guess_mean(x, (t.b.start + j) * n, n) if p.centre else 0.0
    for _ in range(2):
        for j in range(sets):
            sums[j], squares[j] = sum_deviations(p, x, (t.b.start + j) * n, n, guesses[j])
        poor = False
        for i in vectors(0, sets):
            offset, M2 = recentred(wide(sums[i]), wide(squares[i]), float(n))
            mean = wide(guesses[i]) + offset
            poor |= any_lane(only(i, offset * offset * n - M2) > 0.0)
            means[i], M2s[i], guesses[i] = mean, M2, finite(mean)
        if not poor:
            break


@helper
def measure_block(p: Plan, a: Arrays, first: int, n: int) -> tuple[float, float]:
    """The mean and M2 of one block, in the same way."""
    mean, M2 = guess_mean(a.x, first, n) if p.centre else 0.0, 0.0
    for _ in range(2):
        guess = rounded(a.mean, mean) if isfinite(mean) else 0.0
        total, squares = sum_deviations(p, a.x, first, n, guess)
        offset = total / n
        mean, M2 = guess + offset, squares - n * offset * offset
        if not n * offset * offset > M2:
            break
    return mean, 0.0 if M2 < 0 else M2


def measure_rows(t: Tile, p: Plan, a: Arrays) -> None:
    """For any sets: Chan's formula takes each block's mean and M2 into those of its set."""
    runs = runs_of(t, p.R2)
    means, M2s = notes(t, p, a.moments, t.part)
    for s in t.b:
        count = mean = M2 = 0.0
        for k in runs:
            run = (k * p.B + s) * p.R2
            start, stop = part_of_run(t, k, p.R2)
            for first in range(run + start, run + stop, BLOCK):
                n = min(run + stop - first, BLOCK)
                block_mean, block_M2 = measure_block(p, a, first, n)
                delta = block_mean - (mean if isfinite(mean) else 0.0)
                share = n / (count + n)
                M2 += block_M2 + (delta * delta * count * share if count else 0.0)
                count, mean = count + n, mean + delta * share
        means[s - t.b.start], M2s[s - t.b.start] = mean, M2


def apply_rows(t: Tile, p: Plan, a: Arrays) -> None:
    """y = clamp((x − mean)·slope + shift), where slope = rstd·weight·scale in each run."""
    x, y, runs = a.x, a.y, runs_of(t, p.run)
    means, rstds, rests, _, _ = set_tables(t, p, a)
    c = first_weight(t, p)
    for s in t.b:
        j = s - t.b.start
        mean = filled(x, means[j])
        for k in runs:
            run, channel = s * p.R2 + k * p.jump, c + k * p.weight_jump
            start, stop = part_of_run(t, k, p.run)
            weight = get(a.weight, channel, 1.0) * p.scale
            slope = filled(x, rstds[j] * weight)
            shift = filled(x, get(a.bias, channel, 0.0) * p.scale - rests[j] * weight)
            for i in vectors(run + start, run + stop, lead(y, run + start, stop - start)):
                prefetch(x, i + p.ahead)
                y[i] = clamped(p, (x[i] - mean) * slope + shift)
        c = next_weight(p, c)


def gather_rows(t: Tile, p: Plan, a: Arrays) -> None:
    """With g = dy·weight: Σg and Σg·x̂ for each set, and Σdy·x̂ and Σdy for each weight."""
    x, dy, runs = a.x, a.dy, runs_of(t, p.run)
    means, rstds, rests, _, _ = set_tables(t, p, a)
    sums, products = notes(t, p, a.sums, t.part)
    dweight = a.tallies + 2 * t.worker * p.tally
    dbias = dweight + p.tally
    c = first_weight(t, p)
    for s in t.b:
        j, sum_g, sum_g_x_hat = s - t.b.start, 0.0, 0.0
        mean, rstd, rest = filled(x, means[j]), filled(x, rstds[j]), filled(x, rests[j])
        for k in runs:
            run, channel = s * p.R2 + k * p.jump, c + k * p.weight_jump
            start, stop = part_of_run(t, k, p.run)
            weight = get(a.weight, channel, 1.0)
            while start < stop:
                total = product = filled(x, 0.0)
                for i in vectors(run + start, run + min(start + BLOCK, stop)):
                    prefetch(dy, i + p.ahead)
                    x_hat, gradient = only(i, (x[i] - mean) * rstd - rest), only(i, dy[i])
                    total += gradient
                    product += gradient * x_hat
                sum_dy, sum_dy_x_hat = sum_lanes(total), sum_lanes(product)
                dweight[channel] += sum_dy_x_hat
                dbias[channel] += sum_dy
                sum_g += sum_dy * weight
                sum_g_x_hat += sum_dy_x_hat * weight
                start += BLOCK
        sums[j], products[j] = sum_g, sum_g_x_hat
        c = next_weight(p, c)


def dx_rows(t: Tile, p: Plan, a: Arrays) -> None:
    """dx = rstd·(g − mean(g) − x̂·mean(g·x̂)). With fixed statistics, dx = rstd·g."""
    x, dy, dx, runs = a.x, a.dy, a.dx, runs_of(t, p.run)
    means, rstds, rests, mean_gs, mean_g_x_hats = set_tables(t, p, a)
    c = first_weight(t, p)
    for s in t.b:
        j = s - t.b.start
        mean, rstd, rest = filled(x, means[j]), filled(x, rstds[j]), filled(x, rests[j])
        mean_g, mean_g_x_hat = filled(x, mean_gs[j]), filled(x, mean_g_x_hats[j])
        for k in runs:
            run = s * p.R2 + k * p.jump
            start, stop = part_of_run(t, k, p.run)
            weight = filled(x, get(a.weight, c + k * p.weight_jump, 1.0))
            for i in vectors(run + start, run + stop, lead(dx, run + start, stop - start)):
                prefetch(x, i + p.ahead)
                g = dy[i] * weight
                if p.through_var:
                    x_hat = (x[i] - mean) * rstd - rest
                    g = g - mean_g - x_hat * mean_g_x_hat
                dx[i] = g * rstd
        c = next_weight(p, c)
