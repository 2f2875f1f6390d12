"""The rows schedule with a weight for each element, as in layer norm and RMSNorm.

A set is one row here, so these loops spend less on each set than those of `norm_rows`, which
measures the rows for them.
"""

from typing import Any

from normviz.cpu.tuned.norm_arguments import BLOCK, Arrays, Plan, Tile
from normviz.cpu.tuned.norm_rows import first_weight, next_weight
from normviz.cpu.tuned.norm_sets import clamped, notes, set_tables
from normviz.cpu.tuned.simd.arrays import filled, get, lead, prefetch, present
from normviz.cpu.tuned.simd.jit import helper
from normviz.cpu.tuned.simd.vectors import only, sum_lanes, vectors


@helper
def statistics_of(t: Tile, p: Plan, a: Arrays, s: int) -> tuple[Any, Any, Any]:
    """Set s's mean, rstd and rest, each in every lane."""
    (means, rstds, rests, _, _), j = set_tables(t, p, a), s - t.b.start
    return filled(a.x, means[j]), filled(a.x, rstds[j]), filled(a.x, rests[j])


@helper
def part_of_row(t: Tile, p: Plan) -> tuple[int, int]:
    """The tile's elements, in terms that the compiler may know."""
    return (0, p.R2) if p.whole_rows else (t.elements.start, t.elements.stop)


@helper
def normalised(p: Plan, x: Any, statistics: tuple[Any, Any, Any]) -> Any:
    """x̂."""
    mean, rstd, rest = statistics
    return (x - mean) * rstd - rest if p.centre else x * rstd


def apply_layers(t: Tile, p: Plan, a: Arrays) -> None:
    """y = clamp((x̂·weight + bias)·scale), where x̂ = (x − mean)·rstd."""
    x, y, (start, stop) = a.x, a.y, part_of_row(t, p)
    c = first_weight(t, p)
    for s in t.b:
        row = s * p.R2
        statistics = statistics_of(t, p, a, s)
        weights, biases = a.weight + c, a.bias + c
        for i in vectors(start, stop, lead(y, row + start, stop - start)):
            prefetch(x, i + (row + p.ahead))
            x_hat = normalised(p, x[i + row], statistics)
            affine = x_hat * get(weights, i, 1.0) + get(biases, i, 0.0)
            y[i + row] = clamped(p, affine * p.scale) if p.finishes else affine
        c = next_weight(p, c)


@helper
def gather(
    t: Tile, p: Plan, a: Arrays, s: int, c: int, start: int, stop: int
) -> tuple[float, float]:
    """Σg and Σg·x̂ over a block of set s, where g = dy·weight. It also adds to dweight and dbias."""
    row, mine = s * p.R2, t.worker * p.recent + (-t.elements.start if p.owns_columns else c)
    statistics = statistics_of(t, p, a, s)
    weights, dweight, dbias = a.weight + c, a.recent_dweight + mine, a.recent_dbias + mine
    total = product = filled(a.x, 0.0)
    for i in vectors(start, stop):
        prefetch(a.dy, i + (row + p.ahead))
        if not p.whole_rows:  # otherwise the two steps take turns, and each fetches one tensor
            prefetch(a.x, i + (row + p.ahead))
        x_hat = only(i, normalised(p, a.x[i + row], statistics))
        dy = only(i, a.dy[i + row])
        if present(a.dweight):
            dweight[i] += dy * x_hat
        if present(a.dbias):
            dbias[i] += dy
        g = dy * get(weights, i, 1.0)
        total += g
        product += g * x_hat
    return sum_lanes(total), sum_lanes(product)


@helper
def write_dx(
    t: Tile, p: Plan, a: Arrays, s: int, c: int, mean_g: float, mean_g_x_hat: float
) -> None:
    """dx = rstd·(g − mean(g) − x̂·mean(g·x̂)). With fixed statistics, dx = rstd·g."""
    row, (start, stop) = s * p.R2, part_of_row(t, p)
    statistics = statistics_of(t, p, a, s)
    weights = a.weight + c
    for i in vectors(start, stop, lead(a.dx, row + start, stop - start)):
        prefetch(a.x, i + (row + p.ahead))
        if not p.whole_rows:
            prefetch(a.dy, i + (row + p.ahead))
        g = a.dy[i + row] * get(weights, i, 1.0)
        if p.through_var:
            x_hat = normalised(p, a.x[i + row], statistics)
            g = g - mean_g - x_hat * mean_g_x_hat
        a.dx[i + row] = g * statistics[1]


def backward_short_layers(t: Tile, p: Plan, a: Arrays) -> None:
    """Both steps, a row at a time, for whole sets of one block."""
    c, share = first_weight(t, p), 1.0 / p.n
    for s in t.b:
        sum_g, sum_g_x_hat = gather(t, p, a, s, c, 0, p.R2)
        mean_g = sum_g * share if p.through_mean else 0.0
        write_dx(t, p, a, s, c, mean_g, sum_g_x_hat * share)
        c = next_weight(p, c)


def gather_layers(t: Tile, p: Plan, a: Arrays) -> None:
    """The first step for longer sets, which may be split."""
    sums, products = notes(t, p, a.sums, t.part)
    c = first_weight(t, p)
    for s in t.b:
        sum_g = sum_g_x_hat = 0.0
        for start in range(t.elements.start, t.elements.stop, BLOCK):
            total, product = gather(t, p, a, s, c, start, min(start + BLOCK, t.elements.stop))
            sum_g += total
            sum_g_x_hat += product
        sums[s - t.b.start], products[s - t.b.start] = sum_g, sum_g_x_hat
        c = next_weight(p, c)


def dx_layers(t: Tile, p: Plan, a: Arrays) -> None:
    """The second, once `settle_gradients` has joined the parts' sums."""
    _, _, _, mean_gs, mean_g_x_hats = set_tables(t, p, a)
    c = first_weight(t, p)
    for s in t.b:
        write_dx(t, p, a, s, c, mean_gs[s - t.b.start], mean_g_x_hats[s - t.b.start])
        c = next_weight(p, c)
