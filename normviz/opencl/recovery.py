"""Running one job to its end, or failing with a message and a device that can be used again."""

import sqlite3
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import platformdirs
import pyopencl as cl

from normviz.errors import DeviceError, InputError
from normviz.geometry.record import Record
from normviz.opencl import driver_caches
from normviz.opencl.job import Job
from normviz.opencl.runtime import GroupTooLarge, Runtime, Target, discard, runtime

T = TypeVar("T")
J = TypeVar("J", bound=Job)
OUT_OF_MEMORY = (cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE, cl.status_code.INVALID_BUFFER_SIZE)


def run_job(
    key: str | None,
    record: Record | None,
    prepare: Callable[[Job], T],
    afterwards: Callable[[Job], None] = lambda job: None,
) -> T:
    """Run the launches that `prepare` adds to a job, and return what it returned.

    Args:
        key: the device, as in `devices.choose`.
        record: to fill with the plan and the times, or None.
        prepare: plans for `job.target`. It is called again if a kernel needs smaller work-groups.
        afterwards: more to do on the device once the job has run, such as timing it again.
    """
    opened = runtime(key)
    with opened.lock:
        if opened.lost:  # by the call that this one waited for
            return run_job(key, record, prepare, afterwards)
        with explaining(opened):
            job, result = run_within_group_limits(opened, record, prepare, Job)
            afterwards(job)
            return result


class explaining:
    """Turns a driver's errors into normviz's. `contextmanager` would add 1 µs to every call."""

    def __init__(self, opened: Runtime) -> None:
        self.opened = opened

    def __enter__(self) -> None:
        self.opened.check_process()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, cl.Error):
            raise _explained(self.opened, error) from error
        if isinstance(error, sqlite3.Error):  # pyopencl was imported with its caches on
            folder = platformdirs.user_cache_dir("pytools", "pytools")
            raise DeviceError(f"pyopencl's cache failed ({error}): delete {folder}.") from error


def run_within_group_limits(
    opened: Runtime,
    record: Record | None,
    prepare: Callable[[J], T],
    new_job: Callable[[Runtime, Record | None, Target], J],
) -> tuple[J, T]:
    """A kernel's limit holds for this job alone, so no plan depends on what ran before."""
    target = opened.target
    while True:
        job = new_job(opened, record, target)
        try:
            result = prepare(job)
            job.run()
            return job, result
        except GroupTooLarge as refusal:
            if refusal.allowed >= target.group_limit:
                raise DeviceError(f"{opened.device.name} cannot run this: {refusal}") from None
            target = target._replace(group_limit=refusal.allowed)
        finally:  # after Ctrl-C too, no kernel may outlive the arrays that it works in
            with suppress(cl.Error):  # a lost device fails this too; the first error says more
                opened.queue.finish()


def _explained(opened: Runtime, error: cl.Error) -> Exception:
    if error.code in OUT_OF_MEMORY:
        return too_large(opened, "the arrays do not fit in the device's memory")
    name, advice = opened.device.name, driver_caches.advice(opened.device.platform)
    if error.code == cl.status_code.BUILD_PROGRAM_FAILURE:
        return DeviceError(f"{name} could not build a kernel.{advice}\n{error}")
    # Drivers report a reset with many different codes, so no context is trusted after an error.
    remedy = "The next call opens it afresh" if discard(opened) else "Make a new context"
    return DeviceError(
        f"{name} failed in the middle of a call ({error}). The system may have reset it. "
        f"{remedy}.{advice}"
    )


def too_large(opened: Runtime, what: str) -> InputError:
    return InputError(
        f"{what}, and {opened.device.name} takes at most {opened.largest_buffer:,} "
        'bytes in one buffer; run part of the batch, or use backend="numba"'
    )
