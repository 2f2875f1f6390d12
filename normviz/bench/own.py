"""Running normviz's own two backends, and the copies that set the floor."""

from collections.abc import Callable, Iterator

import numpy as np

from normviz.bench.clocks import Attempt, wall
from normviz.bench.trial import Trial
from normviz.geometry.record import Record


def numba(trial: Trial, device: str | None) -> Iterator[Attempt]:
    """The public call, which allocates its result."""
    yield Attempt(trial.call, wall(trial.call, trial.nbytes))


def numba_out(trial: Trial, device: str | None) -> Iterator[Attempt]:
    """The public call with `out=`, which only the forward pass has."""
    if not trial.backward:
        out = np.full(trial.result_shape(trial.shape), np.nan, trial.tensor.dtype)
        yield Attempt(lambda: trial.call(out=out), wall(lambda: trial.call(out=out), trial.nbytes))


def _on_device(call: Callable[[Record], object]) -> Callable[[int], list[float]]:
    def seconds(repeats: int) -> list[float]:
        record = Record(repeats=repeats)
        call(record)
        return record.repeated

    return seconds


def opencl(trial: Trial, device: str | None) -> Iterator[Attempt]:
    """From the start of the first kernel to the end of the last, by the device's clock."""
    yield Attempt(
        lambda: trial.call(backend="opencl", device=device),
        _on_device(lambda record: trial.call(backend="opencl", device=device, record=record)),
    )


def opencl_call(trial: Trial, device: str | None) -> Iterator[Attempt]:
    """The public call, with its copies to the device and back."""

    def call() -> dict[str, np.ndarray]:
        return trial.call(backend="opencl", device=device)

    yield Attempt(call, wall(call, trial.nbytes))


def host_copy(trial: Trial, device: str | None) -> Iterator[Attempt]:
    from normviz.cpu.backend import NumbaBackend

    source = trial.tensor.reshape(-1)
    target = np.empty_like(source)
    yield Attempt(dict, wall(lambda: NumbaBackend().copy(source, target), trial.nbytes), "numba")
    yield Attempt(dict, wall(lambda: np.copyto(target, source), trial.nbytes), "numpy")


def device_copy(trial: Trial, device: str | None) -> Iterator[Attempt]:
    from normviz.opencl.backend import OpenCLBackend

    source = trial.tensor.reshape(-1)
    target = np.empty_like(source)
    seconds = _on_device(lambda record: OpenCLBackend(device, record).copy(source, target))
    yield Attempt(dict, seconds, "OpenCL")
