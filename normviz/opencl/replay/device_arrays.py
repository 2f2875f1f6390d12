"""Calls with pyopencl arrays. They run on the arrays' queue, and return before the kernels end."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
from pyopencl.array import Array as DeviceArray

from normviz.errors import InputError
from normviz.geometry.arrays import Arrays, DType, Shape, as_numpy
from normviz.geometry.placeholder import View
from normviz.geometry.record import Record
from normviz.opencl import devices
from normviz.opencl.recovery import explaining
from normviz.opencl.replay import recipe as recipes
from normviz.opencl.replay.recipe import OUT, Pass, Recipe
from normviz.opencl.replay.stream import Stream
from normviz.opencl.runtime import MEMORY, runtime_in

MOST_QUEUES = 16  # that are kept open, each with its context and its spare buffers
OnHost = Callable[[Arrays, Any, str | None], Arrays]  # the call on numpy arrays, out and a device


def call(
    task: Pass,
    tuned: bool,
    arrays: dict[str, Any],
    out: Any,
    device: str | None,
    record: Record | None,
    on_host: OnHost,
) -> dict[str, Any]:
    """Run `task`. Any numpy arrays are copied to the device, and all results stay there."""
    if out is not None and not isinstance(out, DeviceArray):
        raise InputError(
            f"out is a {type(out).__name__}, but the inputs are on a device; "
            "it must be a pyopencl array too"
        )
    named = arrays if out is None else arrays | {OUT: out}
    stream = _stream(_queue_of(named))
    if device is not None and devices.choose(device) != stream.runtime.device:
        raise InputError(
            f"device is {device!r}, but the arrays are on {stream.runtime.device.name}"
        )
    with stream.runtime.lock, explaining(stream.runtime):
        results = _replay(stream, task, named, record) if tuned else None
        if results is None:
            return _through_the_host(stream, task, arrays, out, on_host)
    return results if out is None else {task.result: out} | results


def _queue_of(arrays: dict[str, Any]) -> cl.CommandQueue:
    for array in (arrays.get("x"), *arrays.values()):
        if isinstance(array, DeviceArray) and array.queue is not None:
            return array.queue
    raise InputError("none of the pyopencl arrays has a queue; give one with x.with_queue(queue)")


@lru_cache(maxsize=MOST_QUEUES)
def _stream(queue: cl.CommandQueue) -> Stream:
    return Stream(runtime_in(queue.context, queue.device), queue)


def _replay(
    stream: Stream, task: Pass, arrays: dict[str, Any], record: Record | None
) -> dict[str, DeviceArray] | None:
    """The results but for `out`, or None if the call needs the host."""
    layouts, buffers, pending = [], [], []
    for name, array in arrays.items():
        if not isinstance(array, DeviceArray):
            array = _uploaded(stream, array)
        elif array.queue is not stream.queue:
            _admit_from_another_queue(stream, name, array)
        layouts.append((name, array.shape, array.dtype, array.strides, array.offset))
        buffers.append(array.base_data)
        pending += array.events
    out_is_free = OUT in arrays and _shares_nothing(buffers[-1], buffers[:-1])

    def first_time() -> Recipe | None:
        views = {layout[0]: _view(*layout) for layout in layouts}
        return recipes.record(stream.runtime, task, views, out_is_free)

    recipe = stream.planned((task, out_is_free, *layouts), first_time)
    if recipe is None:
        return None
    return _run(stream, recipe, buffers, pending, arrays.get(OUT), record)


def repeat(
    task: Pass, queue: cl.CommandQueue, arrays: dict[str, Any]
) -> dict[str, DeviceArray] | None:
    """`call` without options, for arrays like some that it has checked before. Else None."""
    layouts, buffers, pending = [], [], []
    for name, array in arrays.items():
        if type(array) is DeviceArray and array.queue is queue:
            layouts.append((name, array.shape, array.dtype, array.strides, array.offset))
            buffers.append(array.base_data)
            pending += array.events
        elif array is not None:
            return None
    stream = _stream(queue)
    if (recipe := stream.known((task, False, *layouts))) is None:
        return None
    with stream.runtime.lock, explaining(stream.runtime):
        return _run(stream, recipe, buffers, pending, None, None)


def _run(
    stream: Stream,
    recipe: Recipe,
    buffers: list[Any],
    pending: list[cl.Event],
    out: DeviceArray | None,
    record: Record | None,
) -> dict[str, DeviceArray] | None:
    """Replay once the `pending` events have ended. None if a kernel found its input invalid."""
    buffers += stream.new_buffers(recipe, {})
    events = []
    if record is None:
        events = stream.replay(recipe, buffers, pending)
    else:
        cl.enqueue_marker(stream.queue, pending)
        stream.replay_timed(recipe, buffers, record)
    if out is not None and events:
        out.add_event(events[-1])
    results = {
        name: _array(stream, y.shape, y.dtype, buffers[y.slot.number], events[-1:])
        for name, y in recipe.results.items()
    }
    return None if stream.alarmed(recipe, events) else results


def _array(
    stream: Stream, shape: Shape, dtype: DType, buffer: Any, events: list[cl.Event]
) -> DeviceArray:
    """A copy of a template, which takes 1 µs. The constructor's checks take 12."""
    array = object.__new__(DeviceArray)
    template = stream.planned(
        (shape, dtype), lambda: DeviceArray(stream.queue, shape, dtype, data=NotImplemented)
    )
    vars(array).update(vars(template), base_data=buffer, events=events)
    return array


def _admit_from_another_queue(stream: Stream, name: str, array: DeviceArray) -> None:
    if array.context != stream.runtime.context:
        raise InputError(f"{name} belongs to another OpenCL context than the other arrays")
    if array.queue is not None and array.queue != stream.queue:
        array.queue.flush()  # or its events, which the launches wait for, might never start


def _view(name: str, shape: Shape, dtype: DType, strides: Shape, offset: int) -> View:
    if any(step % dtype.itemsize for step in (*strides, offset)):
        raise InputError(f"{name} has an offset or strides that are no multiple of its item size")
    steps = tuple(step // dtype.itemsize for step in strides)
    return View(shape, dtype, steps, offset // dtype.itemsize)


def _shares_nothing(buffer: Any, others: list[Any]) -> bool:
    """False if unsure: shared virtual memory does not say which allocation it is part of."""
    if not all(isinstance(each, cl.MemoryObjectHolder) for each in (buffer, *others)):
        return False
    own, *rest = ((each.associated_memobject or each).int_ptr for each in (buffer, *others))
    return own not in rest


def _uploaded(stream: Stream, array: Any) -> DeviceArray:
    if not array.size:
        return DeviceArray(stream.queue, array.shape, array.dtype)
    flags, host = MEMORY.READ_WRITE | MEMORY.COPY_HOST_PTR, np.ravel(array).view("u1")
    buffer = cl.Buffer(stream.runtime.context, flags, hostbuf=host)
    return _array(stream, array.shape, array.dtype, buffer, [])


class Delivery(NamedTuple):
    """A pass that hands its one input on, to be copied into `out`."""

    task: Pass

    @property
    def result(self) -> str:
        return self.task.result

    @property
    def tensor(self) -> str:
        return self.result

    def run(self, backend: Any, arrays: dict[str, Any]) -> dict[str, Any]:
        return {self.result: arrays[self.result].astype(arrays[self.result].dtype)}

    def check_out(self, out: Any, shape: Shape, dtype: DType) -> None:
        self.task.check_out(out, shape, dtype)


def _through_the_host(
    stream: Stream, task: Pass, arrays: dict[str, Any], out: Any, on_host: OnHost
) -> dict[str, Any]:
    """For the textbook kernels, and the few options that the host works out."""
    on_queue = {
        name: array.with_queue(array.queue or stream.queue)
        for name, array in arrays.items()
        if isinstance(array, DeviceArray)
    }
    copies = arrays | {name: as_numpy(array) for name, array in on_queue.items()}
    found = on_host(copies, None, stream.runtime.device.key)
    results = {name: _uploaded(stream, array) for name, array in found.items()}
    if out is not None:
        y, results[task.result] = results[task.result], out
        task.check_out(out, y.shape, y.dtype)
        _replay(stream, Delivery(task), {task.result: y, OUT: out}, None)
    return results
