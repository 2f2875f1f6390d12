"""Which way a call with backend="opencl" takes."""

from typing import Any

from pyopencl.array import Array as DeviceArray

from normviz.geometry.record import Record
from normviz.opencl.replay import device_arrays, host_arrays
from normviz.opencl.replay.device_arrays import OnHost
from normviz.opencl.replay.recipe import Pass
from normviz.opencl.runtime import runtime


def call(
    task: Pass,
    tuned: bool,
    arrays: dict[str, Any],
    out: Any,
    device: str | None,
    record: Record | None,
    as_a_job: OnHost,
) -> dict[str, Any]:
    """Replay `task` where that pays. `as_a_job` plans it afresh, on numpy arrays."""
    for array in (*arrays.values(), out):
        if isinstance(array, DeviceArray):
            return device_arrays.call(task, tuned, arrays, out, device, record, as_a_job)
    results = None
    if tuned and record is None and (opened := runtime(device)).stages_copies:
        results = host_arrays.call(opened, task, arrays, out)
    return results or as_a_job(arrays, out, device)


def repeat(task: Pass, arrays: dict[str, Any]) -> dict[str, Any] | None:
    """Replay a call without options that is like an earlier one. None if there was no such call."""
    tensor = arrays.get(task.tensor)
    if type(tensor) is DeviceArray and tensor.queue is not None:
        return device_arrays.repeat(task, tensor.queue, arrays)
    if not (opened := runtime()).stages_copies:
        return None
    return host_arrays.repeat(opened, task, {n: a for n, a in arrays.items() if a is not None})
