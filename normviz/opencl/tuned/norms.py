"""Launching the norms: buffers and kernels in the order that the plan gives."""

from typing import Any

import numpy as np

from normviz.geometry.arrays import Array, DType, compute_type
from normviz.geometry.backend import Affine, Residual, Running, Stats
from normviz.geometry.rows import Rows
from normviz.geometry.sets import Norm
from normviz.opencl import build
from normviz.opencl.job import Job
from normviz.opencl.tuned import gradient_plans, norm_plans
from normviz.opencl.tuned.gradient_plans import Backward
from normviz.opencl.tuned.norm_plans import Problem
from normviz.opencl.tuned.tiles import Step

Pair = tuple[Any, Any]  # two buffers
ABSENT: Pair = None, None


def forward(
    job: Job,
    norm: Norm,
    x: Rows,
    affine: Affine,
    stats: Stats,
    y: Rows,
    running: Running | None,
    residual: Residual,
) -> None:
    others = (running.mean,) if running else ()
    p = _problem(job, norm, x, y, y.elements.dtype, residual.values, affine, others, stats)
    main = norm_plans.forward_step(p, stats.given)
    source = (
        job.input(x.elements),
        build.rows(p.index_type, x.width, x.pitch),
        job.input(residual.values),
    )
    target = job.output(y), build.rows(p.index_type, y.width, y.pitch), job.output(residual.sum)
    move = job.input if stats.given else job.output
    moments = move(stats.mean), move(stats.var)
    if main.launch.kernel == "norm_apply" and not stats.given:
        _measure(job, p, source, moments)
    shares, running_buffers = _running(job, running)
    formula = np.array((norm.eps, norm.scale, *_bounds(norm, p.real), *shares), p.real)
    tables = job.input(affine.weight), job.input(affine.bias), *running_buffers, *moments
    _launch(job, main, formula, *source, *target, *tables)
    job.describe(main.tiles.describe)


def _running(job: Job, running: Running | None) -> tuple[tuple[float, ...], tuple[Any, ...]]:
    """The last three numbers of norm_forward.cl's Formula, and the buffers of its RunningStats."""
    if not running:
        return (0, 0, 0), (None,) * 4
    old = job.input(running.mean), job.input(running.var)
    new = job.output(running.new_mean), job.output(running.new_var)
    return (1 - running.momentum, running.momentum, running.correction), (*old, *new)


def backward(
    job: Job,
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
    p = _problem(job, norm, x, dy, dx.dtype, residual, (weight,), grads, stats)
    parameters = grads.weight is not None or grads.bias is not None
    steps = gradient_plans.backward_steps(p, stats.given, fixed_stats, parameters)
    source = job.input(x.elements), build.rows(p.index_type, x.width, x.pitch), job.input(residual)
    moments = ABSENT
    if stats.given:
        moments = job.input(stats.mean), job.input(stats.var)
    elif not steps.measures:
        moments = _scratch(job, norm.sets.number, p.real)
        _measure(job, p, source, moments)
    formula = np.array((norm.eps, norm.sets.n, norm.centre, not fixed_stats), p.real)
    gradient = job.input(dy.elements), build.rows(p.index_type, dy.width, dy.pitch)
    gamma = job.input(weight)
    inputs = formula, *source, *gradient, gamma, *moments
    dx_buffer, results = job.output(dx), (job.output(grads.bias), job.output(grads.weight))
    if steps.split:
        pieces = _split_sets(job, p, steps, inputs, gamma, dx_buffer, results)
    else:
        pieces = _pieces(job, p, steps, results)
        _launch(job, steps.first, *inputs, dx_buffer, *(ABSENT if steps.by_weight else pieces))
        if steps.by_weight:
            _launch(job, steps.by_weight, *inputs, None, *ABSENT, *pieces)
    if steps.parameter_merge:
        _launch(job, steps.parameter_merge, None, *pieces, *results)
    job.describe(steps.first.tiles.describe)


def _split_sets(
    job: Job, p: Problem, steps: Backward, inputs: Any, gamma: Any, dx: Any, results: Pair
) -> Pair:
    """Sum each chunk, merge, and write dx. Returns the pieces of dbias and dweight."""
    assert steps.split
    merge, apply, weighed_in = steps.split
    pieces = _scratch(job, norm_plans.set_cut(p, steps.first.tiles).size, p.real)
    sums = _scratch(job, p.norm.sets.number, p.real)
    _launch(job, steps.first, *inputs, *pieces)
    _launch(job, merge, gamma if weighed_in == "merge" else None, *pieces, *sums)
    if steps.by_weight:
        pieces = _pieces(job, p, steps, results)
        _launch(job, steps.by_weight, *inputs, dx, *sums, *pieces)
    elif apply:
        _launch(job, apply, *inputs, dx, *sums, *results)
    return pieces


def _pieces(job: Job, p: Problem, steps: Backward, results: Pair) -> Pair:
    """Room for the partial sums of dbias and dweight, unless no launch is to merge them."""
    if not steps.parameter_merge:
        return results
    dbias, dweight = (
        wanted and job.scratch(steps.parameter_cut.size, p.real) for wanted in results
    )
    return dbias, dweight


def _problem(
    job: Job,
    norm: Norm,
    x: Rows,
    other: Rows,
    y_type: DType,
    residual: Array | None,
    affine: tuple[Array | None, ...],
    other_parameters: tuple[Array | None, ...],
    stats: Stats,
) -> Problem:
    """`other` is y or dy."""
    x_type = x.elements.dtype
    parameter_types = (table.dtype for table in (*affine, *other_parameters) if table is not None)
    return Problem(
        norm=norm._replace(eps=0.0, scale=1.0, low=0.0, high=0.0),  # these are arguments
        x_type=x_type,
        y_type=y_type,
        padded=not (x.dense and other.dense),
        index_type=build.index_type(x.elements.size, other.elements.size),
        plain=(norm.scale, norm.low, norm.high) == (1, -np.inf, np.inf),
        affine=all(table is not None for table in affine),
        in_place=not job.target.cpu and job.overlap(x.elements, other.elements),
        target=job.target,
        residual=residual is not None,
        parameter_type=next(parameter_types, compute_type(x_type)),
        statistic_type=stats.var.dtype,
    )


def _bounds(norm: Norm, real: DType) -> tuple[float, float]:
    """A bound beyond the type's range never binds."""
    largest = float(np.finfo(real).max)
    return (
        -np.inf if norm.low < -largest else norm.low,
        np.inf if norm.high > largest else norm.high,
    )


def _launch(job: Job, step: Step, *arguments: Any) -> None:
    job.launch(step.launch, step.plan, *arguments)


def _scratch(job: Job, elements: int, real: DType) -> Pair:
    return job.scratch(elements, real), job.scratch(elements, real)


def _measure(job: Job, p: Problem, source: tuple[Any, ...], moments: Pair) -> None:
    measure, merge = norm_plans.measure_steps(p)
    plan, real = measure.tiles, p.real
    counts = job.scratch(plan.chunks, real)
    if norm_plans.takes_whole_sets(p, plan):
        _launch(job, measure, *source, counts, *moments)
        return
    pieces = _scratch(job, plan.pieces * plan.sums, real)
    per_chunk = build.struct(p.index_type, *build.divisor(plan.view.repeats * plan.sums))
    _launch(job, measure, *source, counts, *pieces)
    _launch(job, merge, per_chunk, real.type(p.norm.sets.n), counts, *pieces, *moments)
