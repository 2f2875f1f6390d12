"""Choosing a norm's schedule and tiles: a pure function of the problem and the worker count."""

from math import gcd, inf
from typing import NamedTuple

from normviz.cpu.tuned import norm_columns as columns
from normviz.cpu.tuned import norm_layers as layers
from normviz.cpu.tuned import norm_rows as rows
from normviz.cpu.tuned import norm_sets as whole
from normviz.cpu.tuned.norm_arguments import BLOCK, BLOCK_ROWS, Plan
from normviz.cpu.tuned.norm_residual import save_sum_columns, save_sum_rows
from normviz.cpu.tuned.simd.jit import LARGE, LONGEST_BUILT_IN, Loop
from normviz.cpu.tuned.simd.threads import Cut, Stage
from normviz.cpu.tuned.simd.vectors import LANES
from normviz.geometry.sets import Norm, Sets

TILE = 8192  # elements: 32 KB of float32, the first cache of most CPUs
# Memory idles while a tile of whole rows is summed, unless requests are still queued from writing
# the last. So those tiles are small, and two ahead are fetched: a fifth faster from a cold cache.
ROWS_TILE, AHEAD = 2048, 4096
MOST_TILE_SETS = 256
SOON = 2048  # elements to prefetch ahead: memory delivers 8 KB in about twice its latency
CACHED = 32 * TILE  # elements in a tile that a 1 MB second cache can still hold
BAND = 512  # columns: their tables fit the first cache
TALL = 256  # rows of a band that fill half of a 1 MB second cache
SHORT_RUN = 256  # below this, batch norm's planes go faster as columns
FEW_ROWS = 48  # for each worker. With more, the sums of dweight and dbias are under 5% of x
PARTS_PER_WORKER = 32  # at most, since every tile joins the notes on all the parts
MOST_ADDITIONS = 256  # to one float32 sum of a weight's gradient


class Request(NamedTuple):
    """What a call needs, besides the norm itself."""

    measure: bool
    apply: bool = True
    backward: bool = False
    fixed_stats: bool = False
    gradients: bool = False  # of the weight or the bias
    running: tuple[float, float] | None = None  # momentum and correction
    residual: bool = False
    narrow: bool = False  # x has 16 bits, so arithmetic limits the speed and memory does not

    @property
    def sums(self) -> bool:
        """Is anything summed over a set? In inference batch norm, nothing is."""
        return self.measure or self.backward

    @property
    def waits(self) -> bool:
        """Must a set be summed before any of it is written?"""
        return self.measure or (self.backward and not self.fixed_stats)


class Layout(NamedTuple):
    """How the tensor is cut up."""

    sets: Sets
    by_columns: bool
    part: Cut
    b: Cut
    fold: int = 1
    owns_columns: bool = False  # a tile has all the rows, so no other takes its weights


class Schedule(NamedTuple):
    plan: Plan
    stages: list[Stage]
    run: int  # elements written in one sweep
    sentence: str
    built_in: tuple[tuple[str, int], ...]


def _simplest(s: Sets, request: Request) -> tuple[Sets, bool]:
    """The same sets with as few axes as will do, and whether they lie in columns."""
    if s.pack > 1:
        return s, True
    if s.R1 == 1 or (s.B == 1 and (s.period == 1 or s.step >= s.n)):
        s = Sets(1, 1, s.number, s.n, s.step, s.period)
    elif s.B == 1 and s.R2 == 1:
        s = Sets(1, 1, s.A, s.R1, s.step, s.period)
    elif s.step == 1 or s.R2 < 2 * LANES or (s.R2 < SHORT_RUN and s.R1 >= 8 and request.sums):
        return s, True
    return s._replace(step=s.R2) if s.period == 1 else s, False


def _parts(length: int, count: int, multiple: int) -> Cut:
    return Cut(length, -(-length // (count * multiple)) * multiple)


def _split(tiles: int, length: int, workers: int, multiple: int) -> Cut:
    """Split the sets only if whole ones would leave threads idle."""
    idle = -tiles % workers / (tiles + -tiles % workers)
    return _parts(length, workers // gcd(tiles, workers) if idle > 0.15 else 1, multiple)


def _row_layout(s: Sets, request: Request, workers: int) -> Layout:
    if s.R1 > 1 and s.R2 <= TILE and not request.waits:
        # A part is one image's run, so that the tiles follow each other in memory.
        return Layout(s, False, Cut(s.n, s.R2), Cut(s.B, min(TILE // s.R2, MOST_TILE_SETS)))
    elements = TILE if request.narrow else ROWS_TILE
    b = Cut(s.B, max(1, min(elements // s.n, MOST_TILE_SETS)))
    few_rows = s.number <= FEW_ROWS * workers and s.step == 1 and s.period == s.R2
    if few_rows and s.n > (BLOCK if request.gradients else CACHED // 2):
        # The weights, and a copy of dweight for each worker, would rival x in size.
        parts = workers * min(-(-s.n // (workers * TILE)), PARTS_PER_WORKER)
        return Layout(s, False, _parts(s.n, parts, LANES), Cut(s.B, s.B), owns_columns=True)
    return Layout(s, False, _split(b.count, s.n, workers, LANES), b)


def _column_layout(s: Sets, request: Request, workers: int) -> Layout:
    row, whole_vectors, fold = s.B * s.R2, LANES // gcd(s.R2, LANES), 1
    # A tall band is not cached anyway, so it is wider: memory streams better in longer runs.
    columns = BAND if s.R1 <= TALL else 2 * BAND
    band = max(1, columns // s.R2 // whole_vectors) * whole_vectors
    if row <= (3 if request.sums else 8) * BAND:  # sums need twice as many tables
        band = s.B
    elif band * s.R2 > 3 * BAND:
        band = max(1, 2 * BAND // s.R2)
    b = Cut(s.B, min(s.B, band))
    if row < BAND and not _row_weights(s):
        fold = LANES // gcd(row, LANES) if row < 8 * LANES else 1
        fold *= max(1, min(BAND // (fold * row), s.R1 // (32 * fold)))
    if request.backward and not request.waits:  # each part stays cached between its two steps
        part = Cut(s.R1, min(s.R1, BLOCK_ROWS * fold * max(1, BAND // (fold * row))))
    else:
        part = _split(s.A * b.count, s.R1, workers, fold)
    return Layout(s, True, part, b, fold)


def _row_weights(s: Sets) -> bool:
    return s.pack == 1 and s.period > 1 and s.step == s.B * s.R2 and s.R1 > 1


def _plan(norm: Norm, request: Request, layout: Layout, workers: int) -> Plan:
    s = layout.sets
    run = s.R2 if s.step == 1 else min(s.step, s.R2)
    table = layout.b.tile * s.R2 * layout.fold if layout.by_columns else 0
    per_element = request.backward and not layout.by_columns and s.step == 1
    weights = _padded(s.period * s.pack)
    recent = per_element and request.gradients
    banks = recent and s.number > MOST_ADDITIONS * workers and not layout.owns_columns
    return Plan(
        *s,
        n=s.n,
        centre=norm.centre,
        eps=norm.eps,
        scale=norm.scale,
        low=norm.low,
        high=norm.high,
        finishes=(norm.scale, norm.low, norm.high) != (1, -inf, inf),
        measured=request.measure,
        through_mean=norm.centre,
        through_var=not request.fixed_stats,
        momentum=request.running[0] if request.running else 0.0,
        correction=request.running[1] if request.running else 1.0,
        workers=workers,
        parts=layout.part.count,
        whole_rows=not layout.by_columns and s.R1 == layout.part.count == 1,
        part_elements=layout.part.tile * (s.R2 if layout.by_columns else 1),
        soon=_soon(layout),
        ahead=_ahead(layout, request),
        slots=s.number if layout.part.count > 1 else workers * _padded(layout.b.tile),
        sets=_padded(layout.b.tile),
        run=run,
        jump=s.B * s.R2 if s.R1 > 1 else run,
        weight_jump=int(s.R1 == 1),
        set_weights=s.R2 // s.step,
        fold=layout.fold,
        row_weights=layout.by_columns and _row_weights(s),
        table=_staggered(table),
        tally=weights if banks or (request.backward and not per_element) else 0,
        recent=(_padded(layout.part.tile) if layout.owns_columns else weights) * recent,
        owns_columns=layout.owns_columns,
        bank_every=max(1, MOST_ADDITIONS // layout.b.tile),
    )


def _short(layout: Layout) -> bool:
    """Is each set one whole row of one block?"""
    s = layout.sets
    return not layout.by_columns and s.R1 == layout.part.count == 1 and s.n <= BLOCK


def _loops(layout: Layout) -> tuple[Loop, Loop, Loop, Loop]:
    """Those that measure, apply, gather the gradient's sums and write dx."""
    s = layout.sets
    if layout.by_columns:
        return (
            columns.measure_columns,
            columns.apply_columns,
            columns.gather_columns,
            columns.dx_columns,
        )
    measure = rows.measure_short_rows if _short(layout) else rows.measure_rows
    if s.step == 1:
        return measure, layers.apply_layers, layers.gather_layers, layers.dx_layers
    return measure, rows.apply_rows, rows.gather_rows, rows.dx_rows


def _soon(layout: Layout) -> int:
    """A few rows down a band or a set of runs, and otherwise a little way on."""
    s = layout.sets
    width = layout.b.tile * s.R2 if layout.by_columns else s.R2
    if s.R1 > 1 and width < min(s.B * s.R2, BLOCK):
        return s.B * s.R2 * -(-SOON // width)
    return SOON


def _ahead(layout: Layout, request: Request) -> int:
    """While a tile that was summed is written from the cache, the next is fetched."""
    s = layout.sets
    if not request.waits and not layout.by_columns:
        return AHEAD if request.sums else SOON
    if not request.sums or layout.part.count > 1 or layout.b.tile * s.n > CACHED:
        return _soon(layout)
    next_tile = layout.b.tile * (s.R2 if layout.b.count > 1 else s.n)
    return next_tile if s.R1 > 1 else max(next_tile, AHEAD)


def _staggered(elements: int) -> int:
    """Tables nearly a whole number of pages apart make the CPU mistake one for another."""
    return _padded(elements) if elements < 512 else -(-(elements - 128) // 1024) * 1024 + 176


def _padded(elements: int) -> int:
    """Whole vectors, and one more so that no two workers write to one cache line."""
    return (-(-elements // LANES) + 1) * LANES


def _stages(request: Request, layout: Layout, p: Plan) -> list[Stage]:
    measure, apply, gather, dx = _loops(layout)
    grid = layout.part, Cut(layout.sets.A), layout.b
    stages: list[list[Loop]] = [[]]

    def wait_for_all_parts() -> None:
        if p.parts > 1:
            stages.append([])
        if whole.settle not in stages[-1]:
            stages[-1].append(whole.settle)

    if p.measured:
        stages[-1].append(measure)
        wait_for_all_parts()
    else:
        stages[-1].append(whole.settle)
    stages[-1] += [whole.update_running] * bool(request.running)
    if not request.backward:
        if request.residual:  # before y is written, since y may be x
            stages[-1].append(save_sum_columns if layout.by_columns else save_sum_rows)
        stages[-1] += [apply] * request.apply
        return [Stage(loops, grid) for loops in stages]

    banking = [whole.bank_gradients] * bool(p.recent and p.tally)
    banking += [whole.store_gradients] * bool(p.recent and p.owns_columns)
    if _short(layout) and p.step == 1:
        stages[-1] += [layers.backward_short_layers, *banking]
    else:
        stages[-1] += [gather] * (p.through_var or request.gradients) + banking
        if p.through_var:
            wait_for_all_parts()
            stages[-1].append(whole.settle_gradients)
        stages[-1].append(dx)
    total = Stage([whole.total_gradients], [_parts(p.period * p.pack, p.workers, LANES)])
    totals = [total] * (request.gradients and not p.owns_columns)
    return [Stage(loops, grid) for loops in stages] + totals


def _built_in(p: Plan) -> tuple[tuple[str, int], ...]:
    """For a large tensor, the plan's switches. A layer's width too, since a model has few."""
    if p.A * p.B * p.n < LARGE:
        return ()
    names = ["centre", "finishes", "through_mean", "through_var", "row_weights", "whole_rows"]
    if p.whole_rows and p.step == 1 and p.R2 <= LONGEST_BUILT_IN:
        names.append("R2")
    return tuple((name, getattr(p, name)) for name in names)


def _sentence(layout: Layout, workers: int) -> str:
    threads = "One thread takes" if workers == 1 else f"{workers} threads share"
    lanes = "neighbouring columns" if layout.by_columns else "neighbouring elements of one set"
    split = f", each in {layout.part.count} parts" if layout.part.count > 1 else ""
    sets = (
        f"{layout.sets.number:,} set{'s' * (layout.sets.number > 1)} of {layout.sets.n:,} elements"
    )
    return f"{threads} {sets}{split}; a vector holds {LANES} {lanes}."


def schedule(norm: Norm, request: Request, workers: int) -> Schedule:
    sets, by_columns = _simplest(norm.sets, request)
    layout = (_column_layout if by_columns else _row_layout)(sets, request, workers)
    workers = min(workers, layout.part.count * sets.A * layout.b.count)
    plan = _plan(norm, request, layout, workers)
    sentence = _sentence(layout, workers)
    run = layout.b.tile * sets.R2 * layout.fold if by_columns else plan.run
    return Schedule(plan, _stages(request, layout, plan), run, sentence, _built_in(plan))
