"""Run as a script: try each OpenCL device whose key is not an argument, and print a JSON line.

Each device is printed as crashed before it is tried, and again after, so the last line
about it is true whatever happens.
"""

import json
import sys
from typing import Any

import numpy as np
import pyopencl as cl

SOURCE = "kernel void twice(global int *x) { x[get_global_id(0)] *= 2; }"


def kind_of(device: cl.Device) -> str:
    if device.type & cl.device_type.CPU:  # first: a simulator claims to be every kind
        return "CPU"
    return "GPU" if device.type & cl.device_type.GPU else "accelerator"


def problem_with(device: cl.Device) -> str:
    try:
        context = cl.Context([device])
        queue, x = cl.CommandQueue(context), np.arange(4, dtype=np.int32)
        buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=x)
        cl.Kernel(cl.Program(context, SOURCE).build(), "twice")(queue, x.shape, (1,), buffer)
        cl.enqueue_copy(queue, x, buffer)
    except cl.Error as error:
        return f"failed a trial kernel ({str(error).splitlines()[0]})"
    return "" if x.tolist() == [0, 2, 4, 6] else "gave a wrong answer to a trial kernel"


def report(key: str, device: cl.Device, problem: str) -> None:
    facts = {
        "key": key,
        "name": device.name.strip(),
        "kind": kind_of(device),
        "platform": device.platform.name.strip(),
        "driver": device.driver_version.strip(),
        "fp64": "cl_khr_fp64" in device.extensions.split(),
        "problem": problem,
    }
    print("\n" + json.dumps(facts), flush=True)


def listed(query: Any) -> Any:
    """OpenCL reports an empty list as an error."""
    try:
        return query()
    except cl.Error:
        return []


if __name__ == "__main__":
    for p, platform in enumerate(listed(cl.get_platforms)):
        for d, device in enumerate(listed(platform.get_devices)):
            if (key := f"{p}:{d}") not in sys.argv[1:]:
                report(key, device, "crashed or hung on a trial kernel")
                report(key, device, problem_with(device))
