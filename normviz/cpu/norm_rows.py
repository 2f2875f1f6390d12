"""The rows schedule: a set's cells lie side by side, so the lanes of a vector share a set.

It serves layer norm and RMSNorm, and the other norms in NCHW. A set is one or more runs, such
as the planes of a group. A tile holds a few sets, or one part of a huge set.
"""

from math import isfinite

from normviz.cpu.machine.cells import filled, get, prefetch, present, rounded
from normviz.cpu.machine.jit import helper
from normviz.cpu.machine.vectors import clamp, only, sum_lanes, vectors
from normviz.cpu.norm_job import BLOCK, NOTE, Arrays, Plan, Tile
from normviz.cpu.norm_sets import gradient_means, inverse_deviation, merge, slots, without_mean


@helper
def runs_of(t: Tile, p: Plan) -> range:
    """The runs that the tile's part of a set touches."""
    return range(t.cells.start // p.run, (t.cells.stop - 1) // p.run + 1)


@helper
def run_of(t: Tile, p: Plan, s: int, k: int) -> tuple[int, int, int]:
    """Where run k of set s starts in x, and which of its cells belong to the tile."""
    start, stop = t.cells.start - k * p.run, t.cells.stop - k * p.run
    return s * p.R2 + k * p.jump, max(start, 0), min(stop, p.run)


@helper
def first_weight(p: Plan, s: int) -> int:
    return 0 if p.step * p.period == p.R2 else s * (p.R2 // p.step) % p.period


def measure_rows(t: Tile, p: Plan, a: Arrays) -> None:
    """Two passes over each block while it is in the cache: its mean, then its deviations."""
    x, slot, runs = a.x, slots(t, p), runs_of(t, p)
    for s in t.b:
        note = a.moments + ((slot + s) * p.parts + t.part) * NOTE
        note[0] = 0.0
        for k in runs:
            run, start, stop = run_of(t, p, s, k)
            while start < stop:
                first, n = run + start, min(stop - start, BLOCK)
                total = squares = filled(x, 0.0)
                mean = correction = 0.0
                if p.centre:
                    # Measured from one of its own cells, a constant block sums to exactly 0.
                    origin = x[first] if isfinite(x[first]) else 0.0
                    for i in vectors(first, first + n):
                        total += only(i, x[i] - origin)
                    mean = rounded(a.mean, origin + sum_lanes(total) * (1.0 / n))
                    total = filled(x, 0.0)
                for i in vectors(first, first + n):
                    deviation = only(i, x[i] - mean)
                    total += deviation
                    squares += deviation * deviation
                M2 = sum_lanes(squares)
                if p.centre and isfinite(mean):  # Σ(x − mean) is what the first pass rounded off
                    correction = sum_lanes(total) * (1.0 / n)
                    M2 = without_mean(M2, float(n), correction)
                merge(note, float(n), mean + correction, M2)
                start += n


def apply_rows(t: Tile, p: Plan, a: Arrays) -> None:
    """y = clamp(((x − mean)·r·weight + bias)·scale), with r = 1/√(var + eps)."""
    x, y, slot, runs = a.x, a.y, slots(t, p), runs_of(t, p)
    for s in t.b:
        mean, r = a.mean[s], inverse_deviation(a.var[s], p.eps)
        rest = a.rests[slot + s] * r if p.measured else 0.0
        c = first_weight(p, s)
        for k in runs:
            run, start, stop = run_of(t, p, s, k)
            if p.step == 1:  # a weight per cell
                for i in vectors(start, stop):
                    prefetch(x, i + (run + p.ahead))
                    x_hat = (x[i + run] - mean) * r - rest
                    affine = x_hat * get(a.weight, i + c, 1.0) + get(a.bias, i + c, 0.0)
                    y[i + run] = clamp(affine * p.scale, p.low, p.high)
            else:  # one weight for the run
                channel = c + k * p.weight_jump
                weight = get(a.weight, channel, 1.0) * p.scale
                slope, shift = r * weight, get(a.bias, channel, 0.0) * p.scale - rest * weight
                for i in vectors(run + start, run + stop):
                    prefetch(x, i + p.ahead)
                    y[i] = clamp((x[i] - mean) * slope + shift, p.low, p.high)


def gather_rows(t: Tile, p: Plan, a: Arrays) -> None:
    """With g = dy·weight: Σg and Σg·x̂ for each set, and Σdy·x̂ and Σdy for each weight."""
    x, dy, slot, runs = a.x, a.dy, slots(t, p), runs_of(t, p)
    tally = a.tallies + 2 * t.worker * p.tally
    dweight, dbias = a.recent_dweight + t.worker * p.recent, a.recent_dbias + t.worker * p.recent
    for s in t.b:
        mean, r = a.mean[s], inverse_deviation(a.var[s], p.eps)
        rest = a.rests[slot + s] * r if p.measured else 0.0
        c = first_weight(p, s)
        sum_g = sum_g_x_hat = 0.0
        for k in runs:
            run, start, stop = run_of(t, p, s, k)
            while start < stop:
                end = min(start + BLOCK, stop)
                total = products = filled(x, 0.0)
                weight = 1.0
                if p.step == 1:
                    for i in vectors(start, end):
                        x_hat, slope = (x[i + run] - mean) * r - rest, dy[i + run]
                        g = slope * get(a.weight, i + c, 1.0)
                        total += only(i, g)
                        products += only(i, g * x_hat)
                        if present(dweight):
                            dweight[i + c] += slope * x_hat
                        if present(dbias):
                            dbias[i + c] += slope
                else:
                    for i in vectors(run + start, run + end):
                        x_hat, slope = only(i, (x[i] - mean) * r - rest), only(i, dy[i])
                        total += slope
                        products += slope * x_hat
                    channel = c + k * p.weight_jump
                    weight = get(a.weight, channel, 1.0)
                    tally[channel] += sum_lanes(products)
                    tally[p.tally + channel] += sum_lanes(total)
                sum_g += sum_lanes(total) * weight
                sum_g_x_hat += sum_lanes(products) * weight
                start = end
        note = a.sums + ((slot + s) * p.parts + t.part) * NOTE
        note[0], note[1] = sum_g, sum_g_x_hat


def dx_rows(t: Tile, p: Plan, a: Arrays) -> None:
    """dx = r·(g − mean(g) − x̂·mean(g·x̂)). With fixed statistics, dx = r·g."""
    x, dy, dx, slot, runs = a.x, a.dy, a.dx, slots(t, p), runs_of(t, p)
    for s in t.b:
        mean, r = a.mean[s], inverse_deviation(a.var[s], p.eps)
        rest = a.rests[slot + s] * r if p.measured else 0.0
        mean_g, mean_g_x_hat = gradient_means(p, a, slot + s)
        c = first_weight(p, s)
        for k in runs:
            run, start, stop = run_of(t, p, s, k)
            weight = filled(x, get(a.weight, c + k * p.weight_jump, 1.0))
            for i in vectors(start, stop):
                prefetch(x, i + (run + p.ahead))
                prefetch(dy, i + (run + p.ahead))
                g = dy[i + run] * (get(a.weight, i + c, 1.0) if p.step == 1 else weight)
                if p.through_var:
                    g = g - mean_g - ((x[i + run] - mean) * r - rest) * mean_g_x_hat
                dx[i + run] = g * r
