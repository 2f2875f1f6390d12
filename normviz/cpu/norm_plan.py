"""Choosing a norm's schedule and tiles: a pure function of the problem and the worker count."""

from math import gcd
from typing import NamedTuple

from normviz.cpu import norm_columns as columns
from normviz.cpu import norm_lessons as lessons
from normviz.cpu import norm_rows as rows
from normviz.cpu import norm_sets as whole
from normviz.cpu.machine.jit import Loop
from normviz.cpu.machine.threads import Cut, Stage
from normviz.cpu.machine.vectors import LANES
from normviz.cpu.norm_job import NOTE, Lesson, Plan
from normviz.geometry.sets import FASTEST, Method, Norm, Sets

TILE = 4096  # cells of the rows schedule: x and y then fit the first cache
MOST_TILE_SETS = 256
BAND = 1024  # columns: their tables fit the first cache
SHORT_RUN = 256  # below this, batch norm's planes go faster as columns
MOST_ADDITIONS = 256  # to one float32 sum of a weight's gradient

SUMMATIONS = {
    "serial": lessons.SERIAL,
    "funnel": lessons.FUNNEL,
    "interleaved": lessons.INTERLEAVED,
}
VARIANCES = {"two_pass": lessons.TWO_PASS, "one_pass": lessons.ONE_PASS, "welford": lessons.WELFORD}


class Request(NamedTuple):
    """What a call needs, besides the norm itself."""

    real_bits: int
    measure: bool
    apply: bool = True
    backward: bool = False
    fixed_stats: bool = False
    gradients: bool = False  # of the weight or the bias
    running: tuple[float, float] | None = None  # momentum and correction
    traced: int = -1


class Layout(NamedTuple):
    """How the tensor is cut up."""

    sets: Sets
    by_columns: bool
    part: Cut
    b: Cut
    fold: int = 1
    shared_gradients: bool = False  # each worker owns some columns of dweight and dbias


class Schedule(NamedTuple):
    plan: Plan
    stages: list[Stage]
    notes: int  # numbers in `moments` and in `sums`
    by_columns: bool
    sentence: str


def is_lesson(method: Method) -> bool:
    return method._replace(gradient="exact") != FASTEST


def _simplest(s: Sets) -> tuple[Sets, bool]:
    """The same sets with as few axes as will do, and whether they lie in columns."""
    if s.pack > 1:
        return s, True
    if s.R1 == 1 or (s.B == 1 and (s.period == 1 or s.step >= s.n)):
        s = Sets(1, 1, s.number, s.n, s.step, s.period)
    elif s.B == 1 and s.R2 == 1:
        s = Sets(1, 1, s.A, s.R1, s.step, s.period)
    elif s.step == 1 or s.R2 < 2 * LANES or (s.R2 < SHORT_RUN and s.R1 >= 8):
        return s, True
    return s._replace(step=s.R2) if s.period == 1 else s, False


def _split(tiles: int, length: int, workers: int, multiple: int) -> Cut:
    """Split the sets only if whole ones would leave threads idle."""
    idle = -tiles % workers / (tiles + -tiles % workers)
    parts = workers // gcd(tiles, workers) if idle > 0.15 else 1
    return Cut(length, -(-length // (parts * multiple)) * multiple)


def _row_layout(s: Sets, request: Request, workers: int, may_split: bool) -> Layout:
    b = Cut(s.B, max(1, min(TILE // s.n, MOST_TILE_SETS)))
    if not may_split:
        return Layout(s, False, Cut(s.n, s.n), b)
    per_cell = request.gradients and s.step == 1
    if request.traced >= 0:
        return Layout(s, False, Cut(s.n, -(-s.n // workers)), b)
    if per_cell and 48 * workers >= s.B and s.period == s.R2 > TILE:
        # With so few rows, a copy of dweight for each worker would rival x in size.
        return Layout(s, False, _split(1, s.n, workers, LANES), Cut(s.B, s.B), 1, True)
    return Layout(s, False, _split(b.count, s.n, workers, LANES), b)


def _column_layout(s: Sets, request: Request, workers: int, may_split: bool) -> Layout:
    row = s.B * s.R2
    whole_vectors = LANES // gcd(s.R2, LANES)
    band = s.B if row <= 2 * BAND else max(1, BAND // s.R2 // whole_vectors) * whole_vectors
    b = Cut(s.B, min(s.B, band if band * s.R2 <= 4 * BAND else max(1, BAND // s.R2)))
    fold = LANES // gcd(row, LANES) if row < 8 * LANES and not _row_weights(s) else 1
    if not may_split:
        part = Cut(s.R1, s.R1)
    elif request.traced >= 0:
        part = Cut(s.R1, -(-s.R1 // workers))
    else:
        part = _split(s.A * b.count, s.R1, workers, fold)
    return Layout(s, True, part, b, fold)


def _row_weights(s: Sets) -> bool:
    return s.pack == 1 and s.period > 1 and s.step == s.B * s.R2 and s.R1 > 1


def _lesson(norm: Norm, real_bits: int) -> Lesson:
    m = norm.method
    return Lesson(
        SUMMATIONS.get(m.summation, lessons.SEQUENTIAL),
        VARIANCES.get(m.variance, lessons.CORRECTED),
        real_bits if m.accumulator == "auto" else int(m.accumulator.removeprefix("float")),
        1 if m.summation == "serial" else m.group_size,
        m.lanes,
        norm.sets.R2,
    )


def _plan(norm: Norm, request: Request, layout: Layout, workers: int) -> Plan:
    s, lesson = layout.sets, _lesson(norm, request.real_bits)
    run = s.R2 if s.step == 1 else min(s.step, s.R2)
    table = layout.b.tile * s.R2 * layout.fold if layout.by_columns else 0
    if is_lesson(norm.method):
        table = max(table, 2 * lesson.items * lesson.lanes)
    per_cell = request.backward and not layout.by_columns and s.step == 1
    weights = _padded(s.period * s.pack)
    banks = per_cell and request.gradients and MOST_ADDITIONS * workers < s.B
    return Plan(
        *s,
        n=s.n,
        centre=norm.centre,
        eps=norm.eps,
        scale=norm.scale,
        low=norm.low,
        high=norm.high,
        measured=request.measure and not is_lesson(norm.method),
        through_mean=norm.centre or norm.method.gradient == "keep_mean",
        through_var=not request.fixed_stats,
        momentum=request.running[0] if request.running else 0.0,
        correction=request.running[1] if request.running else 1.0,
        lesson=lesson,
        traced=request.traced,
        workers=workers,
        parts=layout.part.count,
        ahead=_ahead(layout),
        worker_slots=_padded(layout.b.tile),
        run=run,
        jump=s.B * s.R2 if s.R1 > 1 else run,
        weight_jump=int(s.R1 == 1),
        fold=layout.fold,
        row_weights=layout.by_columns and _row_weights(s),
        table=_padded(table),
        tally=weights if banks or (request.backward and not per_cell) else 0,
        recent=weights if per_cell and request.gradients and not layout.shared_gradients else 0,
        bank_every=max(1, MOST_ADDITIONS // layout.b.tile),
    )


def _ahead(layout: Layout) -> int:
    """While a tile is written the next is fetched, or if tiles are large, what comes soon."""
    s = layout.sets
    if layout.by_columns:
        return 2 * s.B * s.R2 if layout.b.count > 1 else 1024
    cells = layout.b.tile * s.R2
    return cells if layout.part.count == 1 and cells <= 32 * TILE else 1024


def _padded(cells: int) -> int:
    """Whole vectors, and one more so that no two workers write to one cache line."""
    return (-(-cells // LANES) + 1) * LANES


def _stages(norm: Norm, request: Request, layout: Layout, p: Plan) -> list[Stage]:
    s, down = layout.sets, layout.by_columns
    each_set = (Cut(), Cut(s.A), layout.b)
    each_part = (layout.part, *each_set[1:])
    steps: list[tuple[Loop, tuple[Cut, ...]]] = []
    if request.measure and is_lesson(norm.method):
        steps += [(lessons.measure_lesson, each_part)]
    elif request.measure:
        steps += [(columns.measure_columns if down else rows.measure_rows, each_part)]
        steps += [(whole.copy_shares, each_part)] * (request.traced >= 0)
        steps += [(whole.settle, each_set)]
    steps += [(whole.update_running, each_set)] * bool(request.running)
    if not request.backward:
        steps += [(columns.apply_columns if down else rows.apply_rows, each_part)] * request.apply
    else:
        if p.through_var or request.gradients:
            steps += [(columns.gather_columns if down else rows.gather_rows, each_part)]
        steps += [(whole.bank_gradients, each_part)] * bool(p.recent and p.tally)
        steps += [(lessons.gather_uncentred, each_part)] * (norm.method.gradient == "uncentred")
        steps += [(columns.dx_columns if down else rows.dx_rows, each_part)]

    if p.parts == 1:
        stages = [Stage([loop for loop, _ in steps], each_part)]
    else:  # every part must be summed before any is used
        stages = [Stage([loop], grid) for loop, grid in steps]
    if request.gradients and not layout.shared_gradients:
        stages.append(Stage([whole.total_gradients], [Cut(s.period * s.pack, TILE)]))
    return stages


def _sentence(layout: Layout, workers: int) -> str:
    threads = "One thread takes" if workers == 1 else f"{workers} threads share"
    lanes = "neighbouring columns" if layout.by_columns else "neighbouring cells of one set"
    split = f", each in {layout.part.count} parts" if layout.part.count > 1 else ""
    sets = f"{layout.sets.number:,} set{'s' * (layout.sets.number > 1)} of {layout.sets.n:,} cells"
    return f"{threads} {sets}{split}; a vector holds {LANES} {lanes}."


def schedule(norm: Norm, request: Request, workers: int) -> Schedule:
    sets, by_columns = _simplest(norm.sets)
    in_order = (request.measure and is_lesson(norm.method)) or norm.method.gradient == "uncentred"
    layout = (_column_layout if by_columns else _row_layout)(sets, request, workers, not in_order)
    workers = min(workers, layout.part.count * sets.A * layout.b.count)
    plan = _plan(norm, request, layout, workers)
    slots = sets.number * plan.parts if plan.parts > 1 else workers * plan.worker_slots
    sentence = _sentence(layout, workers)
    if request.measure and is_lesson(norm.method):
        sentence += f" Each set is summed in the order of a team of {plan.lesson.items}."
    return Schedule(plan, _stages(norm, request, layout, plan), slots * NOTE, by_columns, sentence)
