"""The steps of a norm that work on whole sets and not on elements. Both schedules use them."""

from typing import Any

from normviz.cpu.tuned.norm_arguments import SET_TABLES, Arrays, Plan, Tile
from normviz.cpu.tuned.simd.arrays import filled, get, present, rounded
from normviz.cpu.tuned.simd.jit import helper, on_tables
from normviz.cpu.tuned.simd.vectors import clamp, finite, root, vectors, where, wide


@helper
def notes(t: Tile, p: Plan, table: Any, part: int) -> tuple[Any, Any]:
    """Two numbers for each of the tile's sets. Unless sets are split, a worker reuses its own."""
    first = t.a.start * p.B + t.b.start if p.parts > 1 else t.worker * p.sets
    return table + (2 * part * p.slots + first), table + ((2 * part + 1) * p.slots + first)


@helper
def set_tables(t: Tile, p: Plan, a: Arrays) -> tuple[Any, Any, Any, Any, Any]:
    """Per set of the tile: mean, rstd, rest, mean(g) and mean(g·x̂). x̂ = (x − mean)·rstd − rest."""
    mine, size = a.set_tables + SET_TABLES * t.worker * p.sets, p.sets
    return mine, mine + size, mine + 2 * size, mine + 3 * size, mine + 4 * size


@helper
def clamped(p: Plan, y: Any) -> Any:
    return clamp(y, p.low, p.high) if p.finishes else y


@on_tables
def settle(t: Tile, p: Plan, a: Arrays) -> None:
    """Join each set's parts into its mean and variance, and find rstd = 1/√(var + eps)."""
    (means, rstds, rests, _, _), first = set_tables(t, p, a), t.a.start * p.B + t.b.start
    for i in vectors(0, t.b.stop - t.b.start):
        if p.measured:
            part_means, M2s = notes(t, p, a.moments, 0)
            mean, M2 = part_means[i], M2s[i]
            for part in range(1, p.parts):  # Chan's formula
                part_means, M2s = notes(t, p, a.moments, part)
                before = part * p.part_elements
                count = min(p.part_elements, p.n - before)
                delta, share = part_means[i] - finite(mean), count / (before + count)
                mean, M2 = mean + delta * share, M2 + M2s[i] + delta * delta * (before * share)
            var = M2 * (1.0 / p.n)
            if t.part == 0:
                a.mean[i + first], a.var[i + first] = mean, var
        else:
            mean, var = wide(a.mean[i + first]), wide(a.var[i + first])
        rstd = 1.0 / root(wide(rounded(rstds, var)) + p.eps)
        # A mean of 10,000 moves by up to 0.0005 as it is rounded to float32. y need not move.
        means[i], rstds[i], rests[i] = mean, rstd, finite((mean - rounded(means, mean)) * rstd)


@on_tables
def settle_gradients(t: Tile, p: Plan, a: Arrays) -> None:
    """mean(g) and mean(g·x̂), from the sums over each set's parts."""
    _, _, _, mean_g, mean_g_x_hat = set_tables(t, p, a)
    for i in vectors(0, t.b.stop - t.b.start):
        g = g_x_hat = filled(a.sums, 0.0)
        for part in range(p.parts):
            sums, products = notes(t, p, a.sums, part)
            g, g_x_hat = g + sums[i], g_x_hat + products[i]
        mean_g[i] = g * (1.0 / p.n) if p.through_mean else filled(a.sums, 0.0)
        mean_g_x_hat[i] = g_x_hat * (1.0 / p.n)


@helper
def recentred(sums: Any, squares: Any, n: float) -> tuple[Any, Any]:
    """The mean of d and Σ(d − that mean)², from Σd and Σd². It is not below 0, but may be NaN."""
    offset = sums * (1.0 / n)
    M2 = squares - sums * offset
    return offset, where(M2 < 0.0, 0.0, M2)


@on_tables
def update_running(t: Tile, p: Plan, a: Arrays) -> None:
    """new = (1 − momentum)·old + momentum·batch."""
    keep, take = 1 - p.momentum, p.momentum
    if t.part == 0:
        for c in t.b:
            a.new_mean[c] = keep * a.old_mean[c] + take * a.mean[c]
            a.new_var[c] = keep * a.old_var[c] + take * p.correction * a.var[c]


@on_tables
def bank_gradients(t: Tile, p: Plan, a: Arrays) -> None:
    """Move a worker's recent sums to its float64 tallies, before their rounding errors grow."""
    if (t.done + 1) % p.bank_every == 0:
        tally, mine = a.tallies + 2 * t.worker * p.tally, t.worker * p.recent
        for recent in (a.recent_dweight + mine, a.recent_dbias + mine):
            for i in vectors(0, p.period):
                tally[i] += recent[i]
                recent[i] = 0.0
            tally = tally + p.tally


@on_tables
def store_gradients(t: Tile, p: Plan, a: Arrays) -> None:
    """A tile that has all the rows has found its columns of dweight and dbias by itself."""
    mine = t.worker * p.recent - t.elements.start
    for gradient, recent in ((a.dweight, a.recent_dweight), (a.dbias, a.recent_dbias)):
        sums = recent + mine
        for i in vectors(t.elements.start, t.elements.stop):
            if present(gradient):
                gradient[i] = sums[i]
            sums[i] = 0.0


@on_tables
def total_gradients(t: Tile, p: Plan, a: Arrays) -> None:
    """dweight = Σ dy·x̂ and dbias = Σ dy: add up the workers' sums, always in the same order."""
    tally = a.tallies
    for gradient, recent in ((a.dweight, a.recent_dweight), (a.dbias, a.recent_dbias)):
        if present(gradient):
            for i in vectors(t.elements.start, t.elements.stop):
                total = filled(tally, 0.0)
                for worker in range(p.workers):
                    total += get(tally, i + 2 * worker * p.tally, 0.0)
                    total += get(recent, i + worker * p.recent, 0.0)
                gradient[i] = total
        tally = tally + p.tally
