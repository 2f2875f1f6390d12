"""Recording a call's launches, so that the next call like it skips all checking and planning."""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from operator import itemgetter
from typing import Any, Protocol

import numpy as np
import pyopencl as cl

from normviz import allocator
from normviz.geometry.arrays import FLOAT64, Array, DType, Shape
from normviz.geometry.placeholder import NeedsHost, Placeholder, Slot, View
from normviz.geometry.record import Record
from normviz.geometry.rows import Rows
from normviz.opencl.job import Job
from normviz.opencl.recovery import run_within_group_limits
from normviz.opencl.runtime import MEMORY, Launch, Runtime, Target
from normviz.opencl.tuned import convert
from normviz.opencl.tuned.backend import OpenCLBackend

OUT = "out"  # among the names of the inputs


class Pass(Hashable, Protocol):
    """One pass of one op."""

    @property
    def tensor(self) -> str:
        """The input that the op works on."""

    @property
    def result(self) -> str:
        """The output that `out=` receives."""

    def run(self, backend: Any, arrays: dict[str, Any], /) -> dict[str, Any]: ...

    def check_out(self, out: Any, shape: Shape, dtype: DType, /) -> None: ...


class Recipe:
    """The buffers of a replay are the arrays given, in order, and then one for each of `sizes`."""

    def __init__(self, job: "Recording", results: dict[str, Placeholder]) -> None:
        self.results, self.plan = results, job.record.plan
        self.checked_after = job.checked_after
        self.sizes = job.sizes  # in bytes, by slot
        self.constants: list[Any] = []  # the arguments that are no slots
        # Each launch, with a function that picks its arguments from buffers + constants.
        self.launches: list[tuple[cl.Kernel, Launch, Callable[[list[Any]], Any]]] = []
        for kernel, (launch, arguments) in zip(job.kernels, job.launches, strict=True):
            places = [self._place(argument, job.given + len(job.sizes)) for argument in arguments]
            self.launches.append((kernel, launch, itemgetter(*places)))

    def _place(self, argument: Any, buffers: int) -> int:
        if isinstance(argument, Slot):
            return argument.number
        self.constants.append(argument)
        return buffers + len(self.constants) - 1


class Recording(Job):
    """A job on placeholders. Running it only builds its kernels."""

    def __init__(self, runtime: Runtime, record: Record | None, target: Target, given: int) -> None:
        super().__init__(runtime, Record(), target)
        self.given = given
        self.sizes: dict[int, int] = {}

    def scratch(self, elements: int, dtype: DType) -> Any:
        slot = Slot(self.given + len(self.sizes))
        self.sizes[slot.number] = elements * dtype.itemsize
        return slot

    def new_array(self, shape: Shape, dtype: DType) -> Placeholder:
        slot = self.scratch(View.dense(shape, dtype).size, dtype)
        return Placeholder(slot, shape, dtype, self.pack)

    def pack(self, source: Slot, view: View, dtype: DType) -> Placeholder:
        """A dense copy of a view, in the type `dtype`."""
        copy = self.new_array(view.shape, dtype)
        self.copy(source, view, copy.slot, View.dense(view.shape, dtype))
        return copy

    def copy(self, source: Slot, view: View, target: Slot, target_view: View) -> None:
        types = {view.dtype, target_view.dtype}
        if len(types) > 1 and FLOAT64 in types and not self.target.fp64:
            raise NeedsHost
        convert.launch(self, source, view, target, target_view)

    def input(self, array: Any) -> Any:
        if not isinstance(array, np.ndarray):
            return None if array is None else array.slot
        # No value of a placeholder can have gone into it, so it is the same in every call.
        flags = MEMORY.READ_ONLY | MEMORY.COPY_HOST_PTR
        return cl.Buffer(self.runtime.context, flags, hostbuf=array.view("u1"))

    def output(self, array: Array | Rows | None) -> Any:
        elements = array.elements if isinstance(array, Rows) else array
        if isinstance(elements, np.ndarray):
            raise NeedsHost
        return self.input(elements)

    def overlap(self, one: Array, other: Array) -> bool:
        return False  # a replay writes to new buffers, or to an `out` that no input shares

    def run(self) -> None:
        self.build()


class RecordingBackend(OpenCLBackend):
    def __init__(self, job: Recording) -> None:
        self.runtime, self.job = job.runtime, job

    def _submit(self, prepare: Callable[[Job], None]) -> bool:
        prepare(self.job)
        return True


def record(
    opened: Runtime, task: Pass, views: Mapping[str, View], out_is_free: bool = False
) -> Recipe | None:
    """The launches of `task` for arrays like `views`, or None if it needs the host.

    With `out_is_free`, kernels may write straight into the array named OUT.
    """
    if not all(view.size for view in views.values()):
        return None
    new_job = partial(Recording, given=len(views))
    try:
        job, results = run_within_group_limits(
            opened, None, lambda job: _run(job, task, views, out_is_free), new_job
        )
    except NeedsHost:
        return None
    return Recipe(job, results)


def _run(
    job: Recording, task: Pass, views: Mapping[str, View], out_is_free: bool
) -> dict[str, Placeholder]:
    backend, slots = RecordingBackend(job), {name: Slot(n) for n, name in enumerate(views)}
    arrays = {}
    for name, view in views.items():
        backend.admit(view.size * view.dtype.itemsize)
        if name != OUT and view.is_dense:
            arrays[name] = Placeholder(slots[name], view.shape, view.dtype, job.pack)
        elif name != OUT:
            arrays[name] = job.pack(slots[name], view, view.dtype)
    with allocator.replaced_by(job.new_array):
        results = task.run(backend, arrays)
    if OUT in views:
        y = results.pop(task.result)
        task.check_out(views[OUT], y.shape, y.dtype)
        if out_is_free and views[OUT].is_dense:
            _redirect(job, y.slot, slots[OUT])
        else:
            job.copy(y.slot, View.dense(y.shape, y.dtype), slots[OUT], views[OUT])
    return results


def _redirect(job: Recording, old: Slot, new: Slot) -> None:
    """Let the launches use another buffer in place of one of the job's own."""
    job.sizes[old.number] = 0
    job.launches = [
        (launch, tuple(new if a is old else a for a in arguments))
        for launch, arguments in job.launches
    ]
