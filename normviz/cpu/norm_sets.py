"""The steps of a norm that work on whole sets and not on cells. Both schedules use them."""

from math import isfinite, sqrt

from normviz.cpu.machine.blocks import WideScratch
from normviz.cpu.machine.cells import present, rounded
from normviz.cpu.machine.jit import helper
from normviz.cpu.machine.vectors import vectors
from normviz.cpu.norm_job import NOTE, SHARE, Arrays, Plan, Tile


@helper
def slots(t: Tile, p: Plan) -> int:
    """The tile's set b keeps its notes in this slot plus b."""
    return t.a.start * p.B if p.parts > 1 else t.worker * p.worker_slots - t.b.start


@helper
def inverse_deviation(var: float, eps: float) -> float:
    return 1.0 / sqrt(var + eps)


@helper
def without_mean(squares: float, n: float, mean: float) -> float:
    """Σ(d − mean)² from Σd². Rounding may not take it below 0, and NaN stays NaN."""
    M2 = squares - n * mean * mean
    return 0.0 if M2 < 0 else M2


@helper
def merge(note: WideScratch, count: float, mean: float, M2: float) -> None:
    """Take more cells into a note of count, mean and M2 = Σ(x − mean)², by Chan's formula."""
    before, delta = note[0], mean - note[1]
    note[0] = before + count
    if before == 0:
        note[1], note[2] = mean, M2
    else:
        share = count / (before + count)
        note[1] += delta * share if isfinite(delta) else mean  # so that inf and inf give inf
        note[2] += M2 + delta * delta * before * share


def settle(t: Tile, p: Plan, a: Arrays) -> None:
    """Merge the parts of each set into its mean and variance."""
    slot, first, per_cell = slots(t, p), t.a.start * p.B, 1.0 / p.n
    for b in t.b:
        note = a.moments + (slot + b) * p.parts * NOTE
        for part in range(1, p.parts):
            other = note + part * NOTE
            merge(note, other[0], other[1], other[2])
        mean = note[1]
        a.mean[first + b] = mean
        a.var[first + b] = note[2] * per_cell
        # A mean of 10,000 moves by up to 0.0005 in float32. y need not move with it.
        a.rests[slot + b] = mean - rounded(a.mean, mean)


def copy_shares(t: Tile, p: Plan, a: Arrays) -> None:
    """For a trace: what each thread has noted of one set, before the notes are merged."""
    b = p.traced - t.a.start * p.B
    if t.b.start <= b < t.b.stop:
        note, share = (
            a.moments + ((slots(t, p) + b) * p.parts + t.part) * NOTE,
            a.shares + SHARE * t.part,
        )
        share[0], share[1], share[2] = t.worker, t.cells.start, t.cells.stop
        share[3], share[4] = note[0] * note[1], note[2]


def update_running(t: Tile, p: Plan, a: Arrays) -> None:
    """new = (1 − momentum)·old + momentum·batch."""
    for c in t.b:
        a.new_mean[c] = (1 - p.momentum) * a.old_mean[c] + p.momentum * a.mean[c]
        a.new_var[c] = (1 - p.momentum) * a.old_var[c] + p.momentum * p.correction * a.var[c]


@helper
def gradient_means(p: Plan, a: Arrays, slot: int) -> tuple[float, float]:
    """mean(g) and mean(g·x̂) of one set, or 0 for a term that dx does not have."""
    g = g_x_hat = 0.0
    if p.through_var:
        for part in range(slot * p.parts, (slot + 1) * p.parts):
            g += a.sums[part * NOTE]
            g_x_hat += a.sums[part * NOTE + 1]
    per_cell = 1.0 / p.n
    return g * per_cell if p.through_mean else 0.0, g_x_hat * per_cell


def bank_gradients(t: Tile, p: Plan, a: Arrays) -> None:
    """Move a worker's recent sums to its float64 tallies, before their rounding errors grow."""
    if (t.turn + 1) % p.bank_every == 0:
        tally, mine = a.tallies + 2 * t.worker * p.tally, t.worker * p.recent
        for recent in (a.recent_dweight + mine, a.recent_dbias + mine):
            for i in vectors(0, p.period):
                tally[i] += recent[i]
                recent[i] = 0.0
            tally = tally + p.tally


def total_gradients(t: Tile, p: Plan, a: Arrays) -> None:
    """dweight = Σ dy·x̂ and dbias = Σ dy: add up the workers' sums, always in the same order."""
    tally = a.tallies
    for gradient, recent in ((a.dweight, a.recent_dweight), (a.dbias, a.recent_dbias)):
        if present(gradient):
            for c in t.cells:
                total = 0.0
                for worker in range(p.workers):
                    total += tally[2 * worker * p.tally + c] if p.tally else 0.0
                    total += recent[worker * p.recent + c] if p.recent else 0.0
                gradient[c] = total
        tally = tally + p.tally
