"""One job on an open device: buffers in, launches, buffers out. It knows no op."""

from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.lib.stride_tricks import sliding_window_view

from normviz import allocator
from normviz.errors import InputError
from normviz.geometry import arrays
from normviz.geometry.arrays import Array
from normviz.geometry.record import Record, Source
from normviz.geometry.rows import Rows
from normviz.opencl.runtime import MEMORY, Launch, Runtime, Target
from normviz.paths import TUNED_KERNELS


class Job:
    """Collects launches, then runs them together. No output is touched before `run`."""

    def __init__(self, runtime: Runtime, record: Record | None, target: Target) -> None:
        self.runtime, self.target, self.record = runtime, target, record or Record()
        self.recording = record is not None
        self.buffers: dict[tuple[int, int, bool], cl.Buffer] = {}
        self.wrapped: dict[cl.Buffer, Array] = {}  # the buffers that are an array's own memory
        self.uploads: list[tuple[cl.Buffer, Array]] = []
        self.downloads: list[tuple[cl.Buffer, Rows]] = []
        self.launches: list[tuple[Launch, tuple[Any, ...]]] = []
        self.kernels: list[cl.Kernel] = []
        self.alignment = 1  # in bytes, that the kernels need. An array without it is copied
        self.checked_after = 0  # launches, of which the last may raise the alarm
        self.alarmed = False

    def _buffer(self, array: Array, upload: bool) -> cl.Buffer:
        """One buffer per piece of memory, so that y can be x."""
        key = array.__array_interface__["data"][0], array.nbytes, array.flags.writeable
        if key in self.buffers:
            if self.record.repeats and not upload:
                raise InputError("record.repeats cannot repeat a call whose out is x")
        elif self._may_wrap(array):
            access = MEMORY.READ_WRITE if array.flags.writeable else MEMORY.READ_ONLY
            flags = access | MEMORY.USE_HOST_PTR
            self.buffers[key] = cl.Buffer(self.runtime.context, flags, hostbuf=array.view("u1"))
            self.wrapped[self.buffers[key]] = array
        else:
            self.buffers[key] = self._allocate(array.nbytes)
            if upload or allocator.POISON:
                self.uploads.append((self.buffers[key], array))
        return self.buffers[key]

    def _may_wrap(self, array: Array) -> bool:
        """A CPU device works in an array's own memory, but OpenCL forbids two such to overlap."""
        if not self.target.cpu or array.__array_interface__["data"][0] % self.alignment:
            return False
        return not any(np.may_share_memory(array, other) for other in self.wrapped.values())

    def _allocate(self, nbytes: int) -> cl.Buffer:
        return cl.Buffer(self.runtime.context, MEMORY.READ_WRITE, nbytes)

    def input(self, array: Array | None) -> cl.Buffer | None:
        return None if array is None else self._buffer(array, upload=True)

    def output(self, array: Array | Rows | None) -> cl.Buffer | None:
        if array is None:
            return None
        rows = array if isinstance(array, Rows) else Rows(array, array.size, array.size)
        self.downloads.append((self._buffer(rows.elements, upload=False), rows))
        return self.downloads[-1][0]

    def overlap(self, one: Array, other: Array) -> bool:
        return np.may_share_memory(one, other)

    def alarm(self) -> cl.Buffer:
        """One int, which the next launch sets to 1 if it finds its input invalid."""
        self.checked_after = len(self.launches) + 1
        return self.runtime.alarm

    def scratch(self, elements: int, dtype: arrays.DType) -> cl.Buffer:
        buffer = self._allocate(elements * dtype.itemsize)
        if allocator.POISON:
            self.uploads.append((buffer, allocator.allocate(elements, dtype)))
        return buffer

    def launch(self, launch: Launch, *arguments: Any) -> None:
        self.launches.append((launch, arguments))

    def describe(self, plan: Callable[[], str]) -> None:
        if self.recording:
            self.record.plan = plan()

    def build(self) -> bool:
        """Find each launch's kernel. Did any have to be compiled?"""
        all_built = all(self.runtime.has_built(launch) for launch, _ in self.launches)
        self.kernels = [self.runtime.kernel(*launch) for launch in self.launches]
        return not all_built

    def run(self) -> None:
        queue, record = self.runtime.queue, self.record
        started = perf_counter()
        compiled = self.build()
        built = perf_counter()
        for buffer, array in self.uploads:
            cl.enqueue_copy(queue, buffer, array.view("u1"))
        uploaded = perf_counter()
        events = self.enqueue()
        if self.recording:
            queue.finish()
        ran = perf_counter()
        in_place = self.wrapped if self.runtime.writes_in_place else {}
        copies = [self._download(b, rows) for b, rows in self.downloads if b not in in_place]
        cl.wait_for_events(events + copies)
        self.alarmed = self.checked_after > 0 and self.runtime.take_alarm([])
        if self.recording:
            record.sources += [
                Source(str(TUNED_KERNELS / k.file), k.shown_as or k.kernel)
                for k, _ in self.launches
            ]
        if self.recording and record.trace is None:
            record.download += perf_counter() - ran if copies else 0
            record.upload += uploaded - built if self.uploads else 0
            kernel = sum(self.runtime.seconds(e, e) for e in events)
            record.kernel += kernel
            if compiled:  # some drivers finish compiling only when a kernel is first launched
                record.compile += built - started + max(ran - uploaded - kernel, 0)

    def enqueue(self) -> list[cl.Event]:
        launches = zip(self.kernels, self.launches, strict=True)
        return [enqueue(self.runtime.queue, kernel, *launch) for kernel, launch in launches]

    def _download(self, buffer: cl.Buffer, rows: Rows) -> cl.Event:
        queue, host = self.runtime.queue, rows.elements.view("u1")
        if rows.dense or buffer in self.wrapped:
            return cl.enqueue_copy(queue, host, buffer, is_blocking=False)
        landed = np.empty_like(rows.elements)  # the padding in the array may be someone else's data
        copied = cl.enqueue_copy(queue, landed.view("u1"), buffer)
        without_padding(rows.elements, rows)[...] = without_padding(landed, rows)
        return copied

    def repeat(self, evict: Callable[[], object]) -> None:
        """Time the launches again. They queue up behind `evict`, so the host adds no gaps."""
        for _ in range(self.record.repeats):
            for _ in range(1 if self.target.cpu else 4 + 2 * len(self.launches)):
                evict()
            events = self.enqueue()
            self.runtime.queue.finish()
            self.record.repeated.append(self.runtime.seconds(events[0], events[-1]))


def enqueue(
    queue: cl.CommandQueue,
    kernel: cl.Kernel,
    launch: Launch,
    arguments: Sequence[Any],
    after: list[cl.Event] | None = None,
) -> cl.Event:
    kernel.set_args(*arguments)
    in_one_dimension = (launch.groups * launch.group_size,), (launch.group_size,), None
    items, group, offset = launch.ranges or in_one_dimension
    event = cl.enqueue_nd_range_kernel(queue, kernel, items, group, offset, after)
    queue.flush()  # or a GPU's driver may join launches, and time them out as one
    return event


def without_padding(elements: Array, rows: Rows) -> Array:
    return sliding_window_view(elements, rows.width, writeable=True)[:: rows.pitch]
