"""Launching the pools."""

from collections.abc import Iterator
from functools import lru_cache
from math import prod
from typing import Any

from normviz.geometry.arrays import Array, DType, compute_type
from normviz.geometry.rows import Rows
from normviz.geometry.sets import Sets
from normviz.geometry.windows import Pool
from normviz.opencl import build
from normviz.opencl.job import Job
from normviz.opencl.tuned import pool_long, pool_plans, pool_tiles, tile_plans, tiles
from normviz.opencl.tuned.pool_plans import Problem
from normviz.opencl.tuned.tile_plans import Load
from normviz.opencl.tuned.tiles import Map, Step, TileLayout, even_share

WINNERS_SHARE = 0.09  # of the input's bytes, at most, for a large tensor's winners


def forward(job: Job, pool: Pool, x: Rows, y: Array, indices: Array | None) -> None:
    p = _problem(job, pool, x)
    source = job.input(x.elements), build.rows(p.index_type, x.width, x.pitch)
    if pool.covers_plane and indices is None:
        _pool_planes(job, p, source, job.output(y))
        return
    task = "y" if indices is None else "indices"
    _pool(job, p, task, range(pool.P), source, (job.output(y), job.output(indices), None))


def backward(job: Job, pool: Pool, x: Rows, dy: Array, dx: Array) -> None:
    p = _problem(job, pool, x)
    gradient, result = job.input(dy), job.output(dx)
    if pool.maximum:
        source = job.input(x.elements), build.rows(p.index_type, x.width, x.pitch)
        for planes, winners in _slabs(job, p):
            _pool(job, p, "winners", planes, source, (None, None, winners))
            _gather(job, p, planes, gradient, winners, result)
    elif pool.covers_plane:
        step = _plane_step(p._replace(padded=False), "unpool_plane", _planes(pool), p.dtype)
        job.launch(step.launch, step.plan, compute_type(p.dtype).type(pool.taps), gradient, result)
        job.describe(step.tiles.describe)
    else:
        _gather(job, p, range(pool.P), gradient, None, result)


def backward_from_indices(job: Job, pool: Pool, indices: Array, dy: Array, dx: Array) -> None:
    """A max pool's dx. An index that is not in its window raises the job's alarm."""
    p = _problem(job, pool, Rows(dx, dx.size, dx.size))
    saved, gradient, result = job.input(indices), job.input(dy), job.output(dx)
    windows = pool_plans.plan(p, "saved")
    assert windows  # an item has no loop that could be too long
    for planes, winners in _slabs(job, p):
        for launch in windows.over(planes):
            job.launch(*launch, saved, winners, job.alarm())
        _gather(job, p, planes, gradient, winners, result)


def _pool(
    job: Job,
    p: Problem,
    task: str,
    planes: range,
    source: tuple[Any, bytes],
    outputs: tuple[Any, Any, Any],
) -> None:
    """Pool `planes` of x into the buffers y, indices and winners."""
    windows = pool_tiles.plan(p, task) or pool_plans.plan(p, task)
    if not windows:
        pool_long.pool(job, p, planes, source, outputs)
        return
    for launch in windows.over(planes):
        job.launch(*launch, *source, build.struct(p.index_type, p.elements), *outputs)
    job.describe(lambda: windows.text)


def _gather(job: Job, p: Problem, planes: range, dy: Any, winners: Any, dx: Any) -> None:
    """Write `planes` of the buffer dx."""
    windows = pool_tiles.plan(p, "dx") or pool_plans.plan(p, "dx")
    if not windows:
        pool_long.gather(job, p, planes, dy, winners, dx)
        return
    outputs = build.struct(p.index_type, len(planes) * p.outputs_per_plane)
    arguments: tuple[Any, ...] = dy, outputs, winners, dx
    if windows.launch.kernel == "pool_separable":  # it pools dy into dx, as a forward pass would
        arguments = dy, build.rows(p.index_type, 1, 1), outputs, dx, None, None
    for launch in windows.over(planes):
        job.launch(*launch, *arguments)
    job.describe(lambda: windows.text)


def _problem(job: Job, pool: Pool, x: Rows) -> Problem:
    padded_elements = pool.P * pool.C * prod(a.before + a.size + a.after for a in pool.axes)
    index_type = build.index_type(x.elements.size, padded_elements)
    return Problem(pool, x.elements.dtype, not x.dense, index_type, job.target)


def _slabs(job: Job, p: Problem) -> Iterator[tuple[range, Any]]:
    """The planes to take at a time, so that their winners need little memory, and that memory."""
    # On a GPU, a launch for fewer winners than these would cost more than it works.
    least = p.target.large // 8 if p.target.cpu else 64 * p.target.large
    room = max(int(WINNERS_SHARE * p.elements * p.dtype.itemsize), least)
    most = max(room // (p.outputs_per_plane * p.winner_type.itemsize), 1)
    slab = even_share(p.pool.P, most)
    winners = job.scratch(slab * p.outputs_per_plane, p.winner_type)
    for first in range(0, p.pool.P, slab):
        yield range(first, min(first + slab, p.pool.P)), winners


def _planes(pool: Pool) -> Sets:
    if pool.C == 1:
        return Sets(1, 1, pool.P, pool.taps, 1, 1)
    return Sets(pool.P, pool.taps, pool.C, 1, 1, 1)


@lru_cache(maxsize=1024)
def _plane_step(p: Problem, kernel: str, sets: Sets, y_type: DType) -> Step:
    """If this leaves pieces, they are stored in the compute type rather than `y_type`."""
    view, pooling = tiles.best_view(sets), kernel == "pool_plane"
    flags: dict[str, Any] = {}
    if not pooling and not p.target.cpu and view.run % 4:
        view, flags = TileLayout(1, 1, view.elements, view.elements), {"STATS": "ANY"}
    plan = tile_plans.plan(view, Load(p.dtype.itemsize, p.padded, sums_only=pooling), p.target)
    cut = plan.pieces > 1 and pooling
    flags |= build.type_flags(p.dtype, compute_type(p.dtype) if cut else y_type)
    flags |= {"IDX": p.index_type, "PADDED": p.padded, "MAXIMUM": p.pool.maximum}
    return plan.step("pool_plane.cl", kernel, flags, (Map(), tiles.set_map(sets)))


def _pool_planes(job: Job, p: Problem, source: tuple[Any, bytes], y: Any) -> None:
    y_type, real, sets = p.dtype, compute_type(p.dtype), _planes(p.pool)
    step = _plane_step(p, "pool_plane", sets, y_type)
    job.describe(step.tiles.describe)
    while step.tiles.pieces > 1:
        pieces = job.scratch(step.tiles.pieces * sets.number, real)
        job.launch(step.launch, step.plan, real.type(1), *source, pieces)
        p, source = p._replace(dtype=real, padded=False), (pieces, source[1])
        sets = Sets(1, step.tiles.pieces, sets.number, 1, 1, 1)
        step = _plane_step(p, "pool_plane", sets, y_type)
    job.launch(step.launch, step.plan, real.type(p.pool.taps), *source, y)
