"""The columns schedule: neighbouring elements belong to different sets, so each lane has its own.

It serves NHWC and NC4HW4, batch norm on small planes, and layer norm over a middle axis. View
x as rows of B·R2 elements, in which a set owns R2 columns. A tile is a band of columns, or some
rows of one. Tables give each column its set's numbers.
"""

from typing import Any

from normviz.cpu.tuned.norm_arguments import BLOCK_ROWS, COLUMN_TABLES, Arrays, Plan, Tile
from normviz.cpu.tuned.norm_sets import clamped, notes, recentred, set_tables
from normviz.cpu.tuned.simd.arrays import filled, get, lead, prefetch
from normviz.cpu.tuned.simd.jit import helper, outlined
from normviz.cpu.tuned.simd.vectors import (
    any_lane,
    finite,
    only,
    sum_lanes,
    vectors,
    where,
    wide,
)

SAMPLE = 8  # rows whose mean is the first guess


@helper
def band_of(t: Tile, p: Plan) -> tuple[int, int, int, int]:
    """The tile's first element in x and its end, the elements in its rows, and their spacing."""
    row, columns = p.B * p.R2, (t.b.stop - t.b.start) * p.R2
    first = (t.a.start * p.R1 + t.elements.start) * row + t.b.start * p.R2
    end = first + (t.elements.stop - t.elements.start - 1) * row + columns
    return first, end, columns * p.fold, row * p.fold


@helper
def column_tables(t: Tile, p: Plan, a: Arrays) -> tuple[Any, Any, Any, Any, Any, Any]:
    """The worker's tables, with a number for each column. Each loop names those that it needs."""
    mine, size = a.tables + COLUMN_TABLES * t.worker * p.table, p.table
    return mine, mine + size, mine + 2 * size, mine + 3 * size, mine + 4 * size, mine + 5 * size


@helper
def column_totals(t: Tile, p: Plan, a: Arrays) -> tuple[Any, Any]:
    """Its two float64 tables."""
    mine = a.totals + 2 * t.worker * p.table
    return mine, mine + p.table


@helper
def weights_of(t: Tile, p: Plan) -> tuple[int, int]:
    """The first weight that the band takes, and how many columns in a row take each."""
    if p.pack > 1:
        return t.a.start % p.period * p.pack + t.b.start, 1
    if p.period == 1 or p.row_weights:
        return 0, (t.b.stop - t.b.start) * p.R2
    return (t.b.start * p.R2, 1) if p.step == 1 else (t.b.start, p.R2)


@outlined
def repeat_per_column(t: Tile, p: Plan, values: Any, missing: float, each: int, table: Any) -> None:
    """Give each value to `each` columns in turn, and the same again to the rows folded in."""
    columns = (t.b.stop - t.b.start) * p.R2
    for left in range(0, columns * p.fold, columns):
        if each == 1:
            for i in vectors(0, columns):
                table[i + left] = get(values, i, missing)
        else:
            for k in range(columns // each):
                for i in vectors(0, each):
                    table[i + (left + k * each)] = get(values, k, missing)


@outlined
def repeat_set_tables(t: Tile, p: Plan, a: Arrays, count: int) -> None:
    """Fill the first column tables from the set tables in the same places."""
    of_sets, of_columns = set_tables(t, p, a)[0], column_tables(t, p, a)[0]
    for k in range(count):
        repeat_per_column(t, p, of_sets + k * p.sets, 0.0, p.R2, of_columns + k * p.table)


@outlined
def collect(table: Any, columns: int, folded: int, each: int) -> None:
    """The reverse: add up the folded rows, and then each `each` columns into one number."""
    for left in range(columns, columns * folded, columns):
        for i in vectors(0, columns):
            table[i] += only(i, table[i + left])
    for k in range(columns // each if each > 1 else 0):
        total = filled(table, 0.0)
        for i in vectors(k * each, (k + 1) * each):
            total += only(i, table[i])
        table[k] = sum_lanes(total)


@outlined
def bank(recent: Any, totals: Any, width: int, keep: bool) -> None:
    """Move the sums of a block of rows to float64, before their rounding errors grow."""
    for i in vectors(0, width):
        totals[i] = totals[i] + recent[i] if keep else filled(totals, 0.0)
        recent[i] = 0.0


@helper
def sum_deviations(t: Tile, p: Plan, a: Arrays, step: int, stop: int, ahead: int) -> None:
    """Leave each set's Σd and Σd² in the totals, over rows `step` apart and up to `stop`."""
    row, _, width, _ = band_of(t, p)
    guesses, sums, squares, _, _, _ = column_tables(t, p, a)
    sum_totals, square_totals = column_totals(t, p, a)
    done = 0
    while True:
        if done % BLOCK_ROWS == 0 or row >= stop:
            bank(sums, sum_totals, width, done > 0)
            bank(squares, square_totals, width, done > 0)
        if row >= stop:
            break
        for i in vectors(0, min(width, stop - row)):
            prefetch(a.x, i + (row + ahead))
            d = only(i, a.x[i + row] - guesses[i])
            sums[i] += d
            squares[i] += d * d
        row, done = row + step, done + 1
    columns = (t.b.stop - t.b.start) * p.R2
    collect(sum_totals, columns, p.fold, p.R2)
    collect(square_totals, columns, p.fold, p.R2)


def measure_columns(t: Tile, p: Plan, a: Arrays) -> None:
    """Each column sums d = x − guess and d², so mean = guess + Σd/n and M2 = Σd² − (Σd)²/n.

    A first round over a few rows finds the guess. The formula cancels only if that was poor,
    and then a third round starts from the true mean. A guess within one σ of 0 is replaced by 0:
    it would turn a ReLU's zeros, which add exactly, into equal terms that all round one way.
    """
    first, end, width, pitch = band_of(t, p)
    sets, rows = t.b.stop - t.b.start, t.elements.stop - t.elements.start
    guesses = set_tables(t, p, a)[0]
    means, M2s = notes(t, p, a.moments, t.part)
    sums, squares = column_totals(t, p, a)
    sampled = p.centre and rows >= 2 * SAMPLE * p.fold
    for j in range(sets):
        guesses[j] = a.x[first + j * p.R2] if p.centre else 0.0
    for attempt in range(0 if sampled else 1, 3):
        step, stop, n = pitch, end, rows * p.R2
        if attempt == 0:
            step = (rows // p.fold // SAMPLE - 1 | 1) * pitch  # odd, to miss the data's own rhythms
            stop, n = first + (SAMPLE - 1) * step + width, SAMPLE * p.fold * p.R2
        for i in vectors(0, sets):
            guesses[i] = finite(guesses[i])
        repeat_set_tables(t, p, a, 1)
        sum_deviations(t, p, a, step, stop, p.soon if attempt else step)
        poor = False
        for i in vectors(0, sets):
            mean, M2 = wide(guesses[i]), only(i, squares[i])
            if p.centre:
                offset, M2 = recentred(only(i, sums[i]), M2, float(n))
                mean += offset
                poor |= any_lane(offset * offset * n > M2 * 4.0)
            means[i], M2s[i], guesses[i] = mean, M2, mean
            if attempt == 0:
                guesses[i] = where(mean * mean * n < M2, 0.0, mean)
        if attempt and not poor:
            break


def apply_columns(t: Tile, p: Plan, a: Arrays) -> None:
    """y = clamp((x − mean)·slope + shift), where slope = rstd·weight in each column."""
    x, y = a.x, a.y
    row, end, width, pitch = band_of(t, p)
    c, each = weights_of(t, p)
    means, slopes, shifts, weights, biases, _ = column_tables(t, p, a)
    repeat_set_tables(t, p, a, 3)  # slopes start as rstd, and shifts as the rest
    repeat_per_column(t, p, a.weight + c, 1.0, each, weights)
    repeat_per_column(t, p, a.bias + c, 0.0, each, biases)
    for i in vectors(0, width):
        weight = filled(x, 1.0) if p.row_weights else weights[i] * p.scale
        bias = filled(x, 0.0) if p.row_weights else biases[i] * p.scale
        slopes[i], shifts[i] = slopes[i] * weight, bias - shifts[i] * weight

    c, weight, bias = t.elements.start, filled(x, p.scale), filled(x, 0.0)
    while row < end:
        if p.row_weights:
            weight = filled(x, get(a.weight, c, 1.0) * p.scale)
            bias = filled(x, get(a.bias, c, 0.0) * p.scale)
        elements = min(width, end - row)
        for i in vectors(0, elements, lead(y, row, elements)):
            prefetch(x, i + (row + p.ahead))
            v = (x[i + row] - means[i]) * slopes[i] + shifts[i]
            y[i + row] = clamped(p, v * weight + bias if p.row_weights else v)
        row, c = row + pitch, c + 1


@outlined
def share_out(t: Tile, p: Plan, a: Arrays, totals: Any, tally: Any, noted: Any) -> None:
    """Add the columns' totals to their weights' tally. Then note each set's, times the weights."""
    sets = t.b.stop - t.b.start
    columns = sets * p.R2
    c, each = weights_of(t, p)
    if p.period * p.pack == 1:  # all the sets take one weight
        collect(totals, columns, p.fold, 1)
        for j in range(columns):
            tally[0] += totals[j]
            totals[j] *= get(a.weight, 0, 1.0)
    elif not p.row_weights:
        collect(totals, columns, p.fold, each)
        columns //= each
        for i in vectors(0, columns):
            tally[i + c] += totals[i]
            totals[i] *= get(a.weight, i + c, 1.0)
    collect(totals, columns, 1, columns // sets)
    for i in vectors(0, sets):
        noted[i] = totals[i]


def gather_columns(t: Tile, p: Plan, a: Arrays) -> None:
    """With g = dy·weight: Σg and Σg·x̂ for each set, and Σdy·x̂ and Σdy for each weight."""
    x, dy, done = a.x, a.dy, 0
    row, end, width, pitch = band_of(t, p)
    means, rstds, rests, sums, products, _ = column_tables(t, p, a)
    sum_totals, product_totals = column_totals(t, p, a)
    dweight = a.tallies + 2 * t.worker * p.tally
    dbias = dweight + p.tally
    repeat_set_tables(t, p, a, 3)
    while True:
        if done % BLOCK_ROWS == 0 or row >= end:
            bank(sums, sum_totals, width, done > 0)
            bank(products, product_totals, width, done > 0)
        if row >= end:
            break
        along = along_x_hat = filled(x, 0.0)
        weight = filled(x, get(a.weight, t.elements.start + done, 1.0) if p.row_weights else 1.0)
        for i in vectors(0, min(width, end - row)):
            prefetch(x, i + (row + p.soon))
            prefetch(dy, i + (row + p.soon))
            x_hat = only(i, (x[i + row] - means[i]) * rstds[i] - rests[i])
            g = only(i, dy[i + row])
            if p.row_weights:
                along += g
                along_x_hat += g * x_hat
                g *= weight
            sums[i] += g
            products[i] += g * x_hat
        if p.row_weights:
            dweight[t.elements.start + done] += sum_lanes(along_x_hat)
            dbias[t.elements.start + done] += sum_lanes(along)
        row, done = row + pitch, done + 1

    noted_sums, noted_products = notes(t, p, a.sums, t.part)
    share_out(t, p, a, sum_totals, dbias, noted_sums)
    share_out(t, p, a, product_totals, dweight, noted_products)


def dx_columns(t: Tile, p: Plan, a: Arrays) -> None:
    """dx = rstd·(g − mean(g) − x̂·mean(g·x̂)) = rstd·(dy·weight − shift − (x − mean)·slope)."""
    x, dy, dx = a.x, a.dy, a.dx
    row, end, width, pitch = band_of(t, p)
    c, each = weights_of(t, p)
    means, rstds, rests, shifts, slopes, weights = column_tables(t, p, a)
    repeat_set_tables(t, p, a, 5 if p.through_var else 2)  # to mean(g) and mean(g·x̂)
    repeat_per_column(t, p, a.weight + c, 1.0, each, weights)
    for i in vectors(0, width if p.through_var else 0):
        shifts[i], slopes[i] = shifts[i] - rests[i] * slopes[i], rstds[i] * slopes[i]

    c = t.elements.start
    while row < end:
        weight = filled(x, get(a.weight, c if p.row_weights else 0, 1.0))
        elements = min(width, end - row)
        for i in vectors(0, elements, lead(dx, row, elements)):
            prefetch(x, i + (row + p.ahead))
            prefetch(dy, i + (row + p.ahead))
            g = dy[i + row] * (weight if p.row_weights else weights[i])
            if p.through_var:
                g = g - shifts[i] - (x[i + row] - means[i]) * slopes[i]
            dx[i + row] = g * rstds[i]
        row, c = row + pitch, c + 1
