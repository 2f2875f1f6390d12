"""The numba backend: plan a call once, then hand its arrays to the compiled loops."""

from collections.abc import Callable
from functools import lru_cache
from math import inf, prod
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from normviz.allocator import CACHE_LINE, allocate, page_aligned
from normviz.cpu.device import cpu_name
from normviz.cpu.tuned import fold as folding
from normviz.cpu.tuned import norm_plan, pool_patches, pool_patches_plan, pool_plan
from normviz.cpu.tuned.norm_arguments import COLUMN_TABLES, SET_TABLES
from normviz.cpu.tuned.norm_plan import Request
from normviz.cpu.tuned.pool_arguments import INDEX_LINES, LINES
from normviz.cpu.tuned.simd.arguments import Variant
from normviz.cpu.tuned.simd.threads import Cut, Program, Stage, workers_for
from normviz.geometry.arrays import FLOAT64, Array, DType, compute_type
from normviz.geometry.backend import NO_RESIDUAL, Affine, Fold, Residual, Running, Stats
from normviz.geometry.record import Record, Source
from normviz.geometry.rows import Rows
from normviz.geometry.sets import Norm, Sets
from normviz.geometry.windows import Pool

# A step of a call takes its arrays. If it returns True, the op must check its inputs' values.
Step = Callable[[tuple[Any, ...]], bool | None]
INDEX = np.dtype(np.int64)
NO_RUNNING = (None,) * 4
NO_AFFINE = Affine(None, None)


class Job(NamedTuple):
    """All that calls of one shape, type and op have in common."""

    program: Program
    plan: Any
    sentence: str
    sums: DType = FLOAT64  # the type of a pool's lines
    winners: DType | None = None  # and of its lines of indices, if it has any


def _found_strays(arrays: tuple[Array, ...]) -> bool:
    """Of a max pool's backward pass: did a saved index lie outside its window?"""
    return sum(arrays[-1].tolist()) != 0


def _without_padding(rows: Rows) -> Array:
    """A view of padded rows, with two axes."""
    writeable = rows.elements.flags.writeable
    return sliding_window_view(rows.elements, rows.width, writeable=writeable)[:: rows.pitch]


def _contiguous(rows: Rows) -> Array:
    """The loops take no padding. Packing rows first is over twice as fast as skipping it."""
    if rows.dense:
        return rows.elements
    view = _without_padding(rows)
    packed = allocate(view.shape, view.dtype)
    packed[...] = view
    return packed


@lru_cache(maxsize=1024)
def _norm_job(norm: Norm, stored: DType, result: DType, workers: int, request: Request) -> Job:
    s = norm_plan.schedule(norm, request, workers)
    variant = Variant(
        stored.name,
        result.name,
        residual=request.residual,
        built_in=s.built_in,
        unrolled=bool(s.built_in),
    )
    program = Program(s.stages, s.plan, variant, s.plan.workers, s.run)
    return Job(program, s.plan, s.sentence)


@lru_cache(maxsize=1024)
def _pool_job(pool: Pool, stored: DType, workers: int, backward: bool, indices: bool) -> Job:
    problem = pool, backward, indices, stored, workers
    s = pool_patches_plan.schedule(*problem) or pool_plan.schedule(*problem)
    program = Program([s.stage], s.plan, s.variant, workers, s.run)
    winners = np.dtype(s.variant.result) if s.variant.result != stored.name else None
    return Job(program, s.plan, s.sentence, np.dtype(s.variant.sums), winners)


@lru_cache(maxsize=1024)
def _fold_job(fold: Fold, stored: DType, workers: int) -> Job:
    room, cuts = prod(fold[:4]) // (8 * workers) if workers > 1 else prod(fold[:4]), []
    for length in reversed(fold[:4]):
        cuts.append(Cut(length, max(1, min(length, room))))
        room //= length
    channels, run = fold.groups * fold.period, fold.step if fold.step > 1 else fold.period
    stages = [
        Stage([folding.fold_bias], [Cut(), Cut(), Cut(channels, -(-channels // workers))]),
        Stage([folding.fold_weights], cuts[::-1]),
    ]
    threads = "One thread scales" if workers == 1 else f"{workers} threads scale"
    program = Program(stages, fold, Variant(stored.name, stored.name), workers, run)
    return Job(program, fold, f"{threads} the weights of {channels:,} channels, 16 at a time.")


@lru_cache(maxsize=64)
def _copy_job(elements: int, stored: DType, result: DType, workers: int) -> Job:
    stage = Stage(
        [folding.copy], [Cut(), Cut(), Cut(), Cut(elements, -(-elements // (64 * workers)) * 64)]
    )
    program = Program(
        [stage], Fold(1, 1, 1, elements, 0.0), Variant(stored.name, result.name), workers, elements
    )
    return Job(program, None, "Each thread copies one stretch.")


class NumbaBackend:
    takes_16_bit_parameters = False

    def __init__(self, device: str | None = None, record: Record | None = None) -> None:
        self.record = record

    def admit(self, nbytes: int) -> None:
        """The tensor is in this machine's memory already."""

    def norm_forward(
        self,
        norm: Norm,
        x: Rows,
        affine: Affine,
        stats: Stats,
        y: Rows,
        running: Running | None,
        residual: Residual,
    ) -> None:
        if y.dense:
            self._normalise(norm, _contiguous(x), affine, stats, y.elements, running, residual)
            return
        target = _without_padding(y)
        packed = allocate(target.shape, target.dtype)
        self._normalise(norm, _contiguous(x), affine, stats, packed, running, residual)
        target[...] = packed

    def _normalise(
        self,
        norm: Norm,
        x: Array,
        affine: Affine,
        stats: Stats,
        y: Array | None,
        running: Running | None,
        residual: Residual = NO_RESIDUAL,
    ) -> None:
        request = Request(
            measure=not stats.given,
            apply=y is not None,
            running=running[:2] if running else None,
            residual=residual.values is not None,
            narrow=x.dtype.itemsize == 2,
        )
        result = x.dtype if y is None else y.dtype
        job = self._plan(_norm_job, norm, x.dtype, result, workers_for(x.size), request)
        working = self._working(job, stats)
        self._run(
            job, (x, *residual, y, *affine, *working, *(running[2:] if running else NO_RUNNING))
        )

    def norm_backward(
        self,
        norm: Norm,
        x: Rows,
        dy: Rows,
        weight: Array | None,
        stats: Stats,
        fixed_stats: bool,
        dx: Array,
        grads: Affine,
        residual: Array | None,
    ) -> None:
        request = Request(
            measure=not stats.given,
            backward=True,
            fixed_stats=fixed_stats,
            gradients=grads.weight is not None or grads.bias is not None,
            residual=residual is not None,
            narrow=dx.dtype.itemsize == 2,
        )
        job = self._plan(_norm_job, norm, dx.dtype, dx.dtype, workers_for(dx.size), request)
        p, real, recent = job.plan, stats.var.dtype, NO_AFFINE
        tallies = self._scratch(2 * p.workers * p.tally, make=np.zeros) if p.tally else None
        if p.recent:
            recent = Affine(*(self._aligned(p.workers * p.recent, real, np.zeros) for _ in grads))
        inputs = _contiguous(x), residual, None, None, weight, None
        forward = *inputs, *self._working(job, stats), *NO_RUNNING
        sums = self._scratch(2 * p.parts * p.slots)
        self._run(job, (*forward, _contiguous(dy), dx, *grads, sums, tallies, *recent))

    def pool_forward(self, pool: Pool, x: Rows, y: Array, indices: Array | None) -> None:
        self._pool(pool, _contiguous(x), y, indices)

    def _pool(self, pool: Pool, x: Array, y: Array, indices: Array | None) -> None:
        means = None
        if pool_plan.averages_columns(pool):
            sets = Sets(pool.P, pool.taps, pool.C, 1, 1, 1)
            means, variances = (self._scratch(y.size, compute_type(y.dtype)) for _ in range(2))
            norm = Norm(sets, True, 0.0, 1.0, -inf, inf)
            self._normalise(norm, x, NO_AFFINE, Stats(means, variances, given=False), None, None)
        workers = workers_for(y.size if means is not None else max(x.size, y.size))
        job = self._plan(_pool_job, pool, y.dtype, workers, False, indices is not None)
        lines = self._lines(job, workers)
        if isinstance(job.plan, pool_patches.Plan):
            self._run(job, (x, y, indices, *lines))
        else:
            self._run(job, (x, y, indices, None, None, *lines, None, means))

    def pool_backward(self, pool: Pool, x: Rows, dy: Array, dx: Array) -> None:
        if pool.maximum and pool_patches_plan.sweeps(pool, indices=True):
            indices = allocate(dy.size, INDEX)
            # y is not wanted, so dx holds it meanwhile if there is room.
            y = dx[: dy.size] if dy.size <= dx.size else allocate(dy.size, dy.dtype)
            self.pool_forward(pool, x, y, indices)
            self.pool_scatter(pool, indices, dy, dx)
        else:
            self._pool_gradient(pool, _contiguous(x) if pool.maximum else None, None, dy, dx)

    def pool_scatter(self, pool: Pool, indices: Array, dy: Array, dx: Array) -> bool:
        strays = self._pool_gradient(pool, None, indices, dy, dx)
        return not strays and pool_plan.visits_every_window(pool)

    def _pool_gradient(
        self, pool: Pool, x: Array | None, indices: Array | None, dy: Array, dx: Array
    ) -> bool:
        """Returns whether a saved index was found outside its window."""
        workers = workers_for(max(dx.size, dy.size))
        job = self._plan(_pool_job, pool, dx.dtype, workers, True, indices is not None)
        lines = self._lines(job, workers)
        if isinstance(job.plan, pool_patches.Plan):
            self._run(job, (dy, dx, None, *lines))
            return False
        boxes = workers * job.plan.box
        sums = self._scratch(boxes, compute_type(dx.dtype), page_aligned) if boxes else dx
        strays = self._scratch(workers, INDEX, np.zeros)
        arrays = x, None, indices, dy, dx, *lines, sums, None, strays
        self._run(job, arrays)
        return indices is not None and bool(self._take(_found_strays, arrays))

    def fold(
        self,
        fold: Fold,
        w: Array,
        b: Array | None,
        affine: Affine,
        stats: Stats,
        folded_w: Array,
        folded_b: Array,
    ) -> None:
        job = self._plan(_fold_job, fold, w.dtype, workers_for(w.size))
        scales = self._scratch(folded_b.size, folded_b.dtype)
        self._run(job, (w, folded_w, b, *affine, *stats[:2], scales, folded_b))

    def copy(self, source: Array, target: Array) -> None:
        """Copy a contiguous array, perhaps into another type. That is the floor for every op."""
        size = source.size
        job = self._plan(_copy_job, size, source.dtype, target.dtype, workers_for(size))
        self._run(job, (source, target))

    def _working(self, job: Job, stats: Stats) -> tuple[Array | None, ...]:
        p, real = job.plan, stats.var.dtype
        moments = self._scratch(2 * p.parts * p.slots) if p.measured else None
        of_sets = self._scratch(SET_TABLES * p.workers * p.sets, real)
        table = p.workers * p.table
        of_columns = self._aligned(COLUMN_TABLES * table, real) if table else None
        totals = self._aligned(2 * table, FLOAT64) if table else None
        return stats.mean, stats.var, moments, of_sets, of_columns, totals

    def _lines(self, job: Job, workers: int) -> tuple[Array, Array | None]:
        """The workers' scratch for values, and for indices."""
        if isinstance(job.plan, pool_patches.Plan):
            values = indices = pool_patches.PATCHES * job.plan.patch
        else:
            values, indices = LINES * job.plan.line, INDEX_LINES * job.plan.line
        lines = self._aligned(workers * values, job.sums)
        if job.winners is None:
            return lines, None
        return lines, self._aligned(workers * indices, job.winners)

    def _aligned(self, elements: int, dtype: DType, make: Any = np.empty) -> Array:
        """Scratch with room to start on a cache line."""
        return self._scratch(elements + CACHE_LINE, dtype, make)

    # All memory comes from `_scratch` or `allocate`, and all work goes through `_take`, so that
    # `replay` can record a call.

    def _scratch(self, elements: int, dtype: DType = FLOAT64, make: Any = np.empty) -> Array:
        return make(elements, dtype)  # type: ignore[no-any-return]

    def _take(self, step: Step, arrays: tuple[Any, ...]) -> bool | None:
        return step(arrays)

    def _plan(self, make: Any, *problem: Any) -> Job:
        """`make` is cached. Only a call that has to build its job counts as compiling."""
        if self.record is None:
            return make(*problem)  # type: ignore[no-any-return]
        start, misses = perf_counter(), make.cache_info().misses
        job: Job = make(*problem)
        if make.cache_info().misses > misses:
            self.record.compile += perf_counter() - start
        return job

    def _run(self, job: Job, arrays: tuple[Any, ...]) -> None:
        record, start = self.record, perf_counter()
        self._take(job.program.run, arrays)
        if record is None:
            return
        record.kernel += perf_counter() - start
        record.device, record.kind, record.plan = cpu_name(), "CPU", record.plan or job.sentence
        record.sources += [Source(f.__code__.co_filename, f.__name__) for f in job.program.loops]
