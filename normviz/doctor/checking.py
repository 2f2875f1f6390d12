"""Running the cases, and judging what they give against the float64 reference.

Compiled code is cached on disk, so whatever runs next starts at once.
"""

import time
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from normviz.bench import ladder
from normviz.doctor.cases import BUSY_COPY, BUSY_STEPS, PROGRAMS, KernelTest, cases
from normviz.geometry.arrays import FLOATS, Array, Arrays, Shape, as_numpy
from normviz.geometry.record import Record
from normviz.opencl.devices import Device
from normviz.ops import PoolOp
from normviz.verification import judge

ROW_PADDING = 3  # elements


class KernelOutcome(NamedTuple):
    case: KernelTest
    backend: str
    problem: str  # empty if every output is within rounding
    seconds: float  # compiling included


def plan(device: Device | None, quick: bool = False) -> list[tuple[KernelTest, str]]:
    """Every case with each backend that can run it. Without a device, that is numba alone."""
    found = [(case, "numba") for case in cases(quick) if not case.program]
    if device:
        found += [(c, "opencl") for c in cases(quick) if device.fp64 or c.dtype != "float64"]
    return found


def check(
    planned: Iterable[tuple[KernelTest, str]], device: Device | None
) -> Iterator[KernelOutcome]:
    """Run a `plan`. A kernel that fails to build is a result like any other."""
    for case, backend in planned:
        start = time.perf_counter()
        try:
            problem = _judge(case, backend, device.key if device and backend == "opencl" else None)
        except Exception as error:  # compilers and drivers have many kinds
            problem = f"{type(error).__name__}: {error}"
        yield KernelOutcome(case, backend, problem, time.perf_counter() - start)


def run(case: KernelTest, inputs: dict[str, Any], backend: str, device: str | None) -> Arrays:
    """The outputs of the passes that `case` has."""
    if case.program:
        return {"y": ladder.run(PROGRAMS[case.program], inputs, device)}
    how: dict[str, Any] = {"backend": backend, "device": device, "tuned": case.tuned}
    if case.on_device and backend == "opencl":
        inputs = _on_device(inputs, device)
    forward_inputs = {name: array for name, array in inputs.items() if name != "dy"}
    record = Record(trace=0) if case.traced else None
    outputs = case.op.forward(record=record, **forward_inputs | how)
    if case.backward:
        saved: dict[str, Any] = {"indices": outputs["indices"]} if "indices" in outputs else {}
        outputs |= case.op.backward(**inputs | saved | how)
    return {name: as_numpy(output) for name, output in outputs.items()}


def _on_device(inputs: Arrays, device: str | None) -> dict[str, Any]:
    """In column-major order, so that the kernel which rearranges arrays is checked too."""
    from pyopencl.array import to_device  # only now: without a driver it may not load

    from normviz.opencl.runtime import runtime

    queue = runtime(device).queue
    return {name: to_device(queue, np.asfortranarray(array)) for name, array in inputs.items()}


def input_shapes(case: KernelTest) -> dict[str, Shape]:
    """With that of `dy`, if the case has a backward pass."""
    op, shapes = case.op, case.op.input_shapes(case.shape)
    if case.residual:
        shapes["residual"] = case.shape
    if case.backward:
        shapes["dy"] = op.output_shape(case.shape) if isinstance(op, PoolOp) else case.shape
    return shapes


def _random_inputs(case: KernelTest) -> Arrays:
    random, inputs = np.random.default_rng(0), {}
    for name, shape in input_shapes(case).items():
        lowest = 0.25 if name == "running_var" else -1
        inputs[name] = random.uniform(lowest, 2, shape).astype(FLOATS[case.dtype])
    if case.padded:
        inputs["x"] = padded(inputs["x"])
    return inputs


def padded(x: Array) -> Array:
    """The same values, with NaN after each row for a kernel that reads too far."""
    rows = np.full((*x.shape[:-1], x.shape[-1] + ROW_PADDING), np.nan, x.dtype)
    rows[..., : x.shape[-1]] = x
    return rows[..., : x.shape[-1]]


def _judge(case: KernelTest, backend: str, device: str | None) -> str:
    """Twice, since a NaN hides every other fault in the outputs that it reaches."""
    inputs = _random_inputs(case)
    problem = _mismatches(case, inputs, backend, device)
    if problem or not case.takes_nan:
        return problem
    tensor = inputs[case.op.inputs[0]]
    tensor.flat[tensor.size // 3] = np.nan
    problem = _mismatches(case, inputs, backend, device)
    return problem and f"with a NaN in {case.op.inputs[0]}, {problem}"


def _mismatches(case: KernelTest, inputs: Arrays, backend: str, device: str | None) -> str:
    outputs = run(case, inputs, backend, device)
    if case.program == BUSY_COPY:
        return _busy_copy_mismatch(inputs["x"], outputs["y"])
    verdict = judge(case.op, inputs, outputs)
    return "; ".join(str(output) for output in verdict.checks.values() if not output.ok)


def _busy_copy_mismatch(x: Array, y: Array) -> str:
    """Each step is 1 · x + 1. The product is exact, so a step rounds once, fused or not."""
    for _ in range(BUSY_STEPS):
        x = x + 1
    return "" if np.array_equal(x, y, equal_nan=True) else f"y is not x + {BUSY_STEPS}"
