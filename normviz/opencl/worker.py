"""Child processes for the app's OpenCL calls, so that a driver that crashes spares the server.

A driver is native code in its caller's process, and no Python can outlive its crash. Programs and
commands call it directly, which copies nothing. The server calls `start`, and its pages `call`.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from queue import LifoQueue
from typing import IO, Any, TypeVar, cast

import numpy as np
import psutil
from numpy.lib.stride_tricks import as_strided

from normviz.errors import DeviceError
from normviz.geometry.rows import rows_of
from normviz.opencl import devices, driver_caches
from normviz.paths import PACKAGE

T = TypeVar("T")
MOST_SECONDS = 120  # for one call with its compiling, which takes a few seconds at worst
WORKERS = 2  # so that one visitor's compiling does not hold up the others
MOST_KERNELS = 64  # kept loaded: about those of all pages, with their first settings
SCRIPT = "from normviz.opencl.worker import serve; serve()"


class ArrayPickler(pickle.Pickler):
    """Keeps the padding between an array's rows, which pickle would pack away."""

    def reducer_override(self, value: Any) -> Any:
        rows = rows_of(value) if isinstance(value, np.ndarray) and value.size else None
        if rows and not rows.dense:
            return as_strided, (rows.elements, value.shape, value.strides)
        return NotImplemented


def _send(message: Any, pipe: IO[bytes]) -> None:
    ArrayPickler(pipe, pickle.HIGHEST_PROTOCOL).dump(message)
    pipe.flush()


class Worker:
    """One child process. It ends by itself when its parent does, since its input then closes."""

    def __init__(self) -> None:
        # A clone may run without being installed. -P keeps the current folder off the path.
        script = f"import sys; sys.path.insert(0, {str(PACKAGE.parent)!r}); {SCRIPT}"
        known = devices.survey()  # first, as it may lend the driver a cache through the environment
        self.process = psutil.Popen(
            [sys.executable, "-P", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self.calls = cast(IO[bytes], self.process.stdin)
        self.answers = cast(IO[bytes], self.process.stdout)
        self.hung = False
        with suppress(OSError):  # if it has died already, `ask` says so
            _send(known, self.calls)

    def ask(self, function: Callable[..., Any], arguments: dict[str, Any]) -> tuple[Any, Any]:
        """The function's result or its exception, and its record. Raises OSError on a crash."""
        timer = threading.Timer(MOST_SECONDS, self._give_up)
        timer.daemon = True
        timer.start()
        try:
            _send((function, arguments), self.calls)
            result, record = pickle.load(self.answers)
        except (EOFError, pickle.UnpicklingError) as error:
            raise BrokenPipeError from error
        finally:
            timer.cancel()
        return result, record

    def _give_up(self) -> None:
        self.hung = True
        self._kill()

    def _kill(self) -> None:
        with suppress(psutil.NoSuchProcess):
            self.process.kill()

    def close(self) -> None:
        self._kill()
        for pipe in (self.calls, self.answers):
            with suppress(OSError):
                pipe.close()
        with suppress(psutil.TimeoutExpired):  # one stuck in a driver may never end
            self.process.wait(1)


# None stands for a worker that is not running. The last one used is taken first, so a second is
# started only once two calls overlap.
_idle: LifoQueue[Worker | None] = LifoQueue()
_started = threading.Event()


def start() -> None:
    """From now on, `call` uses child processes. This waits for the survey of devices."""
    if _started.is_set():
        return
    _started.set()
    first = None
    try:
        first = None if devices.survey().advice else Worker()
    finally:
        for worker in (*[None] * (WORKERS - 1), first):
            _idle.put(worker)


def load_compilers() -> None:
    """Start every worker, and have it compile, so that no visitor waits for its first time.

    PoCL takes 1 s and 300 MB to load its compiler, and then 0.1 s for each kernel.
    """
    with suppress(DeviceError), ExitStack() as borrowed:  # a page will report a broken device
        device = devices.choose()
        for _ in range(WORKERS):
            worker = borrowed.enter_context(_borrowed(device))
            worker.ask(_compile_something, {"device": device.key})


def _compile_something(device: str) -> None:
    from normviz.opencl import programs, runtime

    unseen = f"kernel void k{uuid.uuid4().hex}() {{}}"  # so that no cache can answer
    if (opened := runtime.runtime(device)).pocl:
        programs.compiled(opened.context, unseen)


def call(function: Callable[..., T], **arguments: Any) -> T:
    """`function(**arguments)`, for an op's `forward` or `backward` without `out`.

    After `start`, a call with `backend="opencl"` runs in a child process. If that crashes,
    hangs or loses its device, this raises DeviceError, and the next call gets a new process.
    """
    if not _started.is_set() or arguments.get("backend") != "opencl":
        return function(**arguments)
    result, record = _ask(devices.choose(arguments.get("device")), function, arguments)
    if record:
        vars(arguments["record"]).update(vars(record))
    return result


def run(job: Callable[[], T], device: str | None) -> T:
    """`job()`, which uses `device` in its own way. It runs where `call` would, and must pickle."""
    if not _started.is_set():
        return job()
    result, _ = _ask(devices.choose(device), job, {})
    return result


def _ask(
    device: devices.Device, function: Callable[..., T], arguments: dict[str, Any]
) -> tuple[T, Any]:
    """The function's result and its record, from an idle worker. Its exception is raised here."""
    with _borrowed(device) as worker:
        result, record = worker.ask(function, arguments)
        if isinstance(result, DeviceError):
            raise result  # after some errors, a driver fails in every context of that process
    if isinstance(result, Exception):
        raise result
    return result, record


@contextmanager
def _borrowed(device: devices.Device) -> Iterator[Worker]:
    """An idle worker, or a new one. After any exception, it is not used again."""
    worker, sound = _idle.get(), False
    try:
        if worker and worker.process.poll() is not None:  # it ended while idle: nothing was lost
            worker.close()
            worker = None
        worker = worker or Worker()
        yield worker
        sound = True
    except OSError as error:
        if not worker:
            raise DeviceError(f"No process could be started for OpenCL ({error}).") from error
        what = f"gave no answer in {MOST_SECONDS} s" if worker.hung else "crashed"
        raise DeviceError(
            f"The driver of {device.name} {what}. Reload the page to start it afresh."
            + driver_caches.advice(device.platform)
        ) from None
    finally:
        if worker and not sound:
            worker.close()
        _idle.put(worker if sound else None)


def serve() -> None:
    """The child's side: answer calls until the parent has gone."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C reaches both, and the parent handles it
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # drivers print, which must not end up among the answers
    with suppress(EOFError, BrokenPipeError):
        devices.adopt(pickle.load(sys.stdin.buffer))
        from normviz.opencl.runtime import Runtime  # now, before a page waits for it

        Runtime.most_kernels = MOST_KERNELS
        while True:
            _send(_answer(*pickle.load(sys.stdin.buffer)), answers)


def _answer(function: Callable[..., Any], arguments: dict[str, Any]) -> tuple[Any, Any]:
    try:
        return function(**arguments), arguments.get("record")
    except Exception as error:  # the parent raises it
        return error, None
