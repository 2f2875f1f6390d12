"""The OpenCL backend: each call is one job on one device."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from normviz.errors import InputError
from normviz.geometry.arrays import FLOAT32, FLOAT64, Array, DType, compute_type
from normviz.geometry.backend import Affine, Fold, Residual, Running, Stats
from normviz.geometry.record import Record
from normviz.geometry.rows import Rows
from normviz.geometry.sets import Norm, Sets
from normviz.geometry.windows import Pool
from normviz.opencl import build
from normviz.opencl.job import Job
from normviz.opencl.recovery import run_job, too_large
from normviz.opencl.runtime import Runtime, Target, runtime
from normviz.opencl.tuned import norms, pools, tile_plans, tiles
from normviz.opencl.tuned.tile_plans import Load
from normviz.opencl.tuned.tiles import Map, Step

EVICTION_BYTES = 2**28  # several times the last cache of today's devices


class OpenCLBackend:
    takes_16_bit_parameters = True  # converting each would cost a launch

    def __init__(self, device: str | None, record: Record | None) -> None:
        self.runtime, self.record = runtime(device), record
        if record:
            record.device, record.kind = self.runtime.device.name, self.runtime.device.kind

    def admit(self, nbytes: int) -> None:
        if nbytes > self.runtime.largest_buffer:
            raise too_large(self.runtime, f"the tensor has {nbytes:,} bytes")

    def _run(self, prepare: Callable[..., None], types: tuple[DType, ...], *arguments: Any) -> bool:
        """False if a kernel found its input invalid."""
        if FLOAT64 in types and not self.runtime.target.fp64:
            raise InputError(f"{self.runtime.device.name} has no float64; use float32 on it")
        return self._submit(lambda job: prepare(job, *arguments))

    def _submit(self, prepare: Callable[[Job], None]) -> bool:
        def prepared(job: Job) -> Job:
            prepare(job)
            return job

        return not run_job(self.runtime.device.key, self.record, prepared, repeat_cold).alarmed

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
        types = x.elements.dtype, y.elements.dtype
        self._run(norms.forward, types, norm, x, affine, stats, y, running, residual)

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
        arguments = norm, x, dy, weight, stats, fixed_stats, dx, grads, residual
        self._run(norms.backward, (dx.dtype,), *arguments)

    def pool_forward(self, pool: Pool, x: Rows, y: Array, indices: Array | None) -> None:
        self._run(pools.forward, (y.dtype,), pool, x, y, indices)

    def pool_backward(self, pool: Pool, x: Rows, dy: Array, dx: Array) -> None:
        self._run(pools.backward, (dx.dtype,), pool, x, dy, dx)

    def pool_scatter(self, pool: Pool, indices: Array, dy: Array, dx: Array) -> bool:
        return self._run(pools.backward_from_indices, (dx.dtype,), pool, indices, dy, dx)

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
        def prepare(job: Job) -> None:
            channels = Sets(fold.groups, fold.outer, fold.period, fold.step, 1, 1)
            parameter = build.table_type(folded_b.dtype)
            step = _walk("fold.cl", "fold", channels, w.dtype, job.target, parameter)
            count = build.struct(build.index_type(w.size), folded_b.size)
            inputs = map(job.input, (w, b, *affine, stats.mean, stats.var))
            arguments = compute_type(w.dtype).type(fold.eps), count, *inputs
            job.launch(
                step.launch, step.plan, *arguments, job.output(folded_w), job.output(folded_b)
            )
            job.describe(step.tiles.describe)

        self._run(prepare, (w.dtype,))

    def copy(self, source: Array, target: Array) -> None:
        """The floor that benchmarks compare with. Both arrays have one axis and the same type."""

        def prepare(job: Job) -> None:
            step = _walk(
                "copy.cl", "copy", Sets(1, 1, 1, source.size, 1, 1), source.dtype, job.target
            )
            job.launch(step.launch, step.plan, job.input(source), job.output(target))

        self._run(prepare, (source.dtype,))


@lru_cache(maxsize=256)
def _walk(
    file: str, kernel: str, sets: Sets, dtype: DType, target: Target, parameter: str = "real"
) -> Step:
    """A launch that visits every element and sums nothing."""
    plan = tile_plans.plan(tiles.best_view(sets), Load(dtype.itemsize), target)
    flags = build.type_flags(dtype) | {"IDX": build.index_type(plan.view.elements)}
    return plan.step(file, kernel, flags | {"PARAMETER": parameter}, (Map(), tiles.set_map(sets)))


def repeat_cold(job: Job) -> None:
    """Time a finished job as often as its record asks, each time from a cold cache."""
    if job.record.repeats:
        job.repeat(eviction(job.runtime).enqueue)


@lru_cache(maxsize=1)  # so that the buffer of a lost context is let go
def eviction(device: Runtime) -> Job:
    """A job whose `enqueue` pushes everything else out of the device's cache."""
    nbytes = min(EVICTION_BYTES // (2 if device.target.cpu else 1), device.largest_buffer)
    zeros = np.full(nbytes // 4, 0, FLOAT32)  # np.zeros would map one page many times over
    job = Job(device, None, device.target)
    step = _walk("copy.cl", "evict", Sets(1, 1, 1, zeros.size, 1, 1), FLOAT32, job.target)
    job.launch(step.launch, step.plan, job.input(zeros))
    job.run()
    return job
