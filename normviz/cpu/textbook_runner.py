"""Running textbook programs with numba."""

import ctypes
import hashlib
import inspect
import sys
import threading
from functools import cache
from time import perf_counter
from types import ModuleType
from typing import Any

import numba
import numpy as np
from llvmlite import binding
from numba import types
from numba.extending import is_jitted

from normviz.cpu.device import cpu_name
from normviz.cpu.disk_cache import keep_on_disk
from normviz.cpu.tuned.simd.jit import POLICY
from normviz.cpu.tuned.simd.numba_internals import HelperCompiler, TextbookCompiler
from normviz.cpu.tuned.simd.threads import threads_if_free
from normviz.geometry.arrays import Array
from normviz.geometry.record import Record, Share, Source
from normviz.textbook.listing import PYTHON, listing_of, path_of
from normviz.textbook.program import Launch, Program, Runner, kernel_scalar
from normviz.textbook.script import script_of

# Compiling prange for threads takes a second or two more, and fewer steps than these take about
# 10 ms on one thread. Below this, prange is compiled as a plain range.
FEWEST_PARALLEL_STEPS = 2**23
# A page waits while a kernel compiles. So LLVM optimises it once, with the functions that it calls,
# which get no machine code of their own. That takes 40% less time and half the memory.
SERIAL = POLICY | {"pipeline_class": TextbookCompiler}
CALLED = POLICY | {"pipeline_class": HelperCompiler, "no_cpython_wrapper": True}

# Added after a traced program. Numba looks names up as it compiles, so its kernels call this.
TRACING = """
untraced_sum = group_sum

@njit
def group_sum(slots):
    report_slots(slots.ctypes)
    return untraced_sum(slots)
"""
_loading = threading.Lock()
_listener = threading.local()


_report_slots = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda address: _listener.hear(address))
# By name and not by address, so that a traced build can be kept on disk too.
binding.add_symbol("normviz_report_slots", ctypes.cast(_report_slots, ctypes.c_void_p).value)


class NumbaRunner(Runner):
    has_float64 = True

    def __init__(self, device: str | None, record: Record | None) -> None:
        self.record, self.recording = record or Record(), record is not None
        self.trace = self.record.trace

    def admit(self, nbytes: int) -> None:
        """The tensor is in this machine's memory already."""

    def run(self, program: Program) -> None:
        record, listing = self.record, listing_of(program, PYTHON)
        if self.recording:
            record.listings.append(listing._replace(script=script_of(program, listing)))
        text = listing.text
        # With vectors, an item's elements are no plain range, so they make no Share.
        in_ranges = program.lanes == 1 and program.launches[0].slot_width == 1
        if traced := program.traced is not None and in_ranges:
            text += TRACING
            _listener.hear = _SlotListener(program, record.shares).hear
        for launch in program.launches:
            path = str(path_of(launch.file, PYTHON))
            large = np.prod(launch.grid, dtype=float) * launch.steps >= FEWEST_PARALLEL_STEPS
            with threads_if_free(large and not traced) as parallel:
                self._call(_kernel(text, path, launch.kernel, parallel), launch, program)
            record.sources.append(Source(path, launch.kernel))
        record.device, record.kind, record.plan = cpu_name(), "CPU", program.plan or record.plan

    def _call(self, kernel: Any, launch: Launch, program: Program) -> None:
        names = inspect.signature(kernel).parameters
        arguments = [kernel_scalar(launch.arguments[name], program.real) for name in names]
        started = perf_counter()
        new = not kernel.signatures
        if new:
            kernel.compile(tuple(map(numba.typeof, arguments)))
        compiled = perf_counter()
        kernel(*arguments)
        if self.record.trace is None:
            self.record.compile += compiled - started if new else 0
            self.record.kernel += perf_counter() - compiled


@cache
def _kernel(text: str, path: str, name: str, parallel: bool) -> Any:
    """The function `name` of a program. `path` is its own file, beside which it is cached."""
    function = inspect.unwrap(getattr(_module(text, path), name))
    # As in numpy and OpenCL, 1 / 0 is infinite and raises nothing.
    options = {"parallel": True, "error_model": "numpy"} if parallel else SERIAL
    jit = numba.njit(nogil=True, **options)
    return keep_on_disk(jit(function), "parallel" if parallel else "serial")


def _module(text: str, path: str) -> ModuleType:
    # Numba names machine code after its module, so no two programs may share that name.
    module = ModuleType(f"textbook_{hashlib.sha256(text.encode()).hexdigest()[:16]}")
    with _loading:
        if module.__name__ not in sys.modules:
            names, signature = vars(module), types.void(types.voidptr)
            names["report_slots"] = types.ExternalFunction("normviz_report_slots", signature)
            exec(compile(text, path, "exec"), names)  # our own files, joined
            jitted = {name: value for name, value in names.items() if is_jitted(value)}
            names |= {name: numba.njit(**CALLED)(value.py_func) for name, value in jitted.items()}
            sys.modules[module.__name__] = module
    return sys.modules[module.__name__]


class _SlotListener:
    """Hears of every call of group_sum, in order, and keeps those of the traced set."""

    def __init__(self, program: Program, shares: list[Share]) -> None:
        self.program, self.shares, self.calls = program, shares, 0

    def hear(self, address: int) -> None:
        program = self.program
        row, which = divmod(self.calls, len(program.sums))
        self.calls += 1
        if row != program.traced:
            return
        memory = ctypes.string_at(address, program.group * program.real.itemsize)
        slots: Array = np.frombuffer(memory, program.real)
        n = program.launches[0].arguments["x"].shape[1]
        for item, value in enumerate(slots[:n].tolist()):
            cells = range(item, n, program.group)
            self.shares.append(Share(program.sums[which], item, cells, value))
