"""The columns schedule: neighbouring cells belong to different sets, so each lane has its own.

It serves NHWC and NC4HW4, batch norm on small planes, and layer norm over a middle axis. View
x as rows of B·R2 cells, in which a set owns R2 columns. A tile is a band of columns, or some
rows of one. Tables give each column its set's numbers.
"""

from typing import Any

from normviz.cpu.machine.cells import filled, get, prefetch, rounded
from normviz.cpu.machine.jit import helper
from normviz.cpu.machine.vectors import clamp, only, sum_lanes, vectors, where
from normviz.cpu.norm_job import BLOCK_ROWS, NOTE, Arrays, Plan, Tile
from normviz.cpu.norm_sets import gradient_means, inverse_deviation, merge, slots, without_mean

TABLES = 6


@helper
def band_of(t: Tile, p: Plan) -> tuple[int, int, int, int]:
    """The tile's first cell in x and its end, the cells in its rows, and their spacing."""
    row, columns = p.B * p.R2, len(t.b) * p.R2
    first = (t.a.start * p.R1 + t.cells.start) * row + t.b.start * p.R2
    return first, first + (len(t.cells) - 1) * row + columns, columns * p.fold, row * p.fold


@helper
def channel_of(t: Tile, p: Plan, b: int) -> tuple[int, int]:
    """The weight of set b's first column, and how far it is to the next column's."""
    if p.pack > 1:
        return t.a.start % p.period * p.pack + b, 0
    if p.period == 1 or p.row_weights:
        return 0, 0
    return (b * p.R2, 1) if p.step == 1 else (b, 0)


@helper
def repeat(table: Any, columns: int, width: int) -> None:
    """Copy a narrow row's numbers for the rows that are folded in beside it."""
    for j in range(columns, width):
        table[j] = table[j - columns]


def measure_columns(t: Tile, p: Plan, a: Arrays) -> None:
    """Sum each column's deviations from a pivot, and move the pivot to the mean after each block.

    The first blocks double in height, so the pivot is always as near the mean as the sums need.
    """
    x, (first, end, width, pitch) = a.x, band_of(t, p)
    pivots, S1 = a.tables + TABLES * t.worker * p.table, a.totals + 2 * t.worker * p.table
    S2, rows = S1 + p.table, len(t.cells) // p.fold
    for i in vectors(0, min(width, end - first)):
        v = x[i + first]
        pivots[i] = where(v - v == 0.0, v, 0.0) if p.centre else filled(x, 0.0)
        S1[i] = S2[i] = 0.0
    done = 0
    while done < rows:
        height = min(max(done, 2), BLOCK_ROWS, rows - done)
        top, done = first + done * pitch, done + height
        for i in vectors(0, width):
            pivot, total, squares = pivots[i], filled(x, 0.0), filled(x, 0.0)
            for row in range(height):
                prefetch(x, i + (top + (row + height) * pitch))
                deviation = x[i + (top + row * pitch)] - pivot
                total += deviation
                squares += deviation * deviation
            s1, s2 = S1[i] + total, S2[i] + squares
            if p.centre:
                moved = rounded(pivots, s1 * (1.0 / done) + pivot)
                moved = where(moved - moved == 0.0, moved, pivot)
                delta = filled(S1, 0.0) + moved - pivot
                s1, s2 = s1 - delta * done, s2 - delta * (s1 + s1 - delta * done)
                pivots[i] = moved
            S1[i], S2[i] = s1, s2
    spare = len(t.cells) % p.fold  # rows that do not fill a last folded row
    columns = width // p.fold
    for j in range(spare * columns):
        alone = x[first + rows * pitch + j] - pivots[j]
        S1[j] += alone
        S2[j] += alone * alone

    slot = slots(t, p)
    for b in t.b:
        note = a.moments + ((slot + b) * p.parts + t.part) * NOTE
        note[0] = 0.0
        for copy in range(min(p.fold, len(t.cells))):
            count, left = rows + (copy < spare), copy * columns + (b - t.b.start) * p.R2
            # The set's columns, all measured from the first one's pivot.
            origin, sum1, sum2 = pivots[left], 0.0, 0.0
            for j in range(left, left + p.R2):
                apart = pivots[j] - origin
                sum1 += S1[j] + count * apart
                sum2 += S2[j] + apart * (2 * S1[j] + count * apart)
            n = float(count * p.R2)
            offset = sum1 / n if p.centre else 0.0
            merge(note, n, origin + offset, without_mean(sum2, n, offset))


def apply_columns(t: Tile, p: Plan, a: Arrays) -> None:
    """y = clamp((x − mean)·slope + shift), where slope = weight/√(var + eps) in each column."""
    x, y, (first, end, width, pitch) = a.x, a.y, band_of(t, p)
    means = a.tables + TABLES * t.worker * p.table
    slopes, shifts, slot, j = means + p.table, means + 2 * p.table, slots(t, p), 0
    for b in t.b:
        s, (c, onward) = t.a.start * p.B + b, channel_of(t, p, b)
        r = inverse_deviation(a.var[s], p.eps)
        rest = a.rests[slot + b] * r if p.measured else 0.0
        for _ in range(p.R2):
            weight = 1.0 if p.row_weights else get(a.weight, c, 1.0) * p.scale
            bias = 0.0 if p.row_weights else get(a.bias, c, 0.0) * p.scale
            means[j], slopes[j], shifts[j] = a.mean[s], r * weight, bias - rest * weight
            c, j = c + onward, j + 1
    for table in (means, slopes, shifts):
        repeat(table, j, width)

    row = t.cells.start
    while first < end:
        if p.row_weights:
            weight, bias = get(a.weight, row, 1.0) * p.scale, get(a.bias, row, 0.0) * p.scale
        for i in vectors(0, min(width, end - first)):
            prefetch(x, i + (first + p.ahead))
            v = (x[i + first] - means[i]) * slopes[i] + shifts[i]
            y[i + first] = clamp(v * weight + bias if p.row_weights else v, p.low, p.high)
        first, row = first + pitch, row + 1


def gather_columns(t: Tile, p: Plan, a: Arrays) -> None:
    """With g = dy·weight: Σg and Σg·x̂ for each set, and Σdy·x̂ and Σdy for each weight."""
    x, dy, (first, _, width, pitch) = a.x, a.dy, band_of(t, p)
    means, totals = a.tables + TABLES * t.worker * p.table, a.totals + 2 * t.worker * p.table
    rs, rests, products = means + p.table, means + 2 * p.table, totals + p.table
    tally, slot, j = a.tallies + 2 * t.worker * p.tally, slots(t, p), 0
    for b in t.b:
        s = t.a.start * p.B + b
        r = inverse_deviation(a.var[s], p.eps)
        for _ in range(p.R2):
            means[j], rs[j], rests[j] = a.mean[s], r, a.rests[slot + b] * r if p.measured else 0.0
            j += 1
    columns, rows = j, len(t.cells) // p.fold
    for table in (means, rs, rests):
        repeat(table, columns, width)
    for i in vectors(0, width):
        totals[i] = products[i] = 0.0

    for done in range(0, rows, BLOCK_ROWS):
        height, top = min(BLOCK_ROWS, rows - done), first + done * pitch
        for i in vectors(0, width):
            mean, scale, rest = means[i], rs[i], rests[i]
            total = product = filled(x, 0.0)
            for row in range(height):
                here = i + (top + row * pitch)
                prefetch(x, here + height * pitch)
                prefetch(dy, here + height * pitch)
                x_hat, g = (x[here] - mean) * scale - rest, dy[here]
                if p.row_weights:
                    c = t.cells.start + done + row
                    tally[c] += sum_lanes(only(i, g * x_hat))
                    tally[p.tally + c] += sum_lanes(only(i, g))
                    g *= get(a.weight, c, 1.0)
                total += g
                product += g * x_hat
            totals[i] += total
            products[i] += product
    for j in range(len(t.cells) % p.fold * columns):
        k = first + rows * pitch + j
        totals[j] += dy[k]
        products[j] += dy[k] * ((x[k] - means[j]) * rs[j] - rests[j])

    for j in range(width - columns - 1, -1, -1):  # unfold
        totals[j] += totals[j + columns]
        products[j] += products[j + columns]
    j = 0
    for b in t.b:
        (c, onward), sum_g, sum_g_x_hat = channel_of(t, p, b), 0.0, 0.0
        for _ in range(p.R2):
            weight = 1.0
            if not p.row_weights:
                weight = get(a.weight, c, 1.0)
                tally[c] += products[j]
                tally[p.tally + c] += totals[j]
            sum_g, sum_g_x_hat = sum_g + totals[j] * weight, sum_g_x_hat + products[j] * weight
            c, j = c + onward, j + 1
        note = a.sums + ((slot + b) * p.parts + t.part) * NOTE
        note[0], note[1] = sum_g, sum_g_x_hat


def dx_columns(t: Tile, p: Plan, a: Arrays) -> None:
    """dx = r·(g − mean(g) − x̂·mean(g·x̂)) = r·(dy·weight − shift − (x − mean)·slope)."""
    x, dy, dx, (first, end, width, pitch) = a.x, a.dy, a.dx, band_of(t, p)
    means = a.tables + TABLES * t.worker * p.table
    rs, weights = means + p.table, means + 2 * p.table
    slopes, shifts, slot, j = means + 3 * p.table, means + 4 * p.table, slots(t, p), 0
    for b in t.b:
        s, (c, onward) = t.a.start * p.B + b, channel_of(t, p, b)
        r = inverse_deviation(a.var[s], p.eps)
        rest = a.rests[slot + b] * r if p.measured else 0.0
        mean_g, mean_g_x_hat = gradient_means(p, a, slot + b)
        for _ in range(p.R2):
            means[j], rs[j], weights[j] = a.mean[s], r, get(a.weight, c, 1.0)
            slopes[j], shifts[j] = r * mean_g_x_hat, mean_g - rest * mean_g_x_hat
            c, j = c + onward, j + 1
    for table in (means, rs, weights, slopes, shifts):
        repeat(table, j, width)

    row = t.cells.start
    while first < end:
        weight = filled(x, get(a.weight, row if p.row_weights else 0, 1.0))
        for i in vectors(0, min(width, end - first)):
            prefetch(x, i + (first + p.ahead))
            prefetch(dy, i + (first + p.ahead))
            g = dy[i + first] * (weight if p.row_weights else weights[i])
            if p.through_var:
                g = g - shifts[i] - (x[i + first] - means[i]) * slopes[i]
            dx[i + first] = g * rs[i]
        first, row = first + pitch, row + 1
