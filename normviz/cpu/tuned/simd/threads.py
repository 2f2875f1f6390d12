"""Run loops over tiles, on numba's threads.

A stage cuts a grid of up to four axes into tiles and gives each worker an even run of them. The
worker takes a tile through all the stage's loops while its elements are still in the cache. A
stage ends before the next begins, as a kernel launch does on a device.
"""

import multiprocessing
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from math import prod
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import prange, types
from numba.extending import NativeValue, intrinsic, models, register_model, unbox

from normviz.cpu.tuned.simd.arguments import READABLE, Block, Variant, numbers_of
from normviz.cpu.tuned.simd.arrays import LONG_RUN
from normviz.cpu.tuned.simd.jit import POLICY, Loop, address, compiled, helper
from normviz.cpu.tuned.simd.loads_and_stores import DESCRIPTION, POINTER
from normviz.cpu.tuned.simd.numba_internals import cgutils
from normviz.cpu.tuned.simd.vectors import I32, I64, LANES, call, either, primitive

AXES, MOST_LOOPS, MOST_ARRAYS = 4, 8, 24
# A program is 64-bit numbers: a header, the stages and then the plan. A stage has its count of
# tiles, three numbers for each axis, the addresses of its loops and a closing 0.
HEADER, AXIS = 3, 3
STAGE = 1 + AXIS * AXES + MOST_LOOPS + 1
STREAMED = 2**22  # bytes. A tensor this large would not stay in the cores' own caches
NEVER = 2**62
# Fewer take tens of microseconds. On a busy machine, waiting for a thread takes milliseconds.
ELEMENTS_PER_WORKER = 131_072


class Cut(NamedTuple):
    """One axis of a grid, and the length of a tile along it."""

    length: int = 1
    tile: int = 1

    @property
    def count(self) -> int:  # type: ignore[override]
        return -(-self.length // self.tile)


class Stage(NamedTuple):
    loops: Sequence[Loop]
    grid: Sequence[Cut]  # the last axis varies fastest


def workers_for(elements: int) -> int:
    """After `numba.set_num_threads`, fewer threads share these workers, and get the same bits."""
    return max(1, min(elements // ELEMENTS_PER_WORKER, int(numba.config.NUMBA_NUM_THREADS)))


class Program:
    """Stages, compiled for one variant, with the plan that their loops read."""

    def __init__(
        self, stages: Sequence[Stage], plan: Any, variant: Variant, workers: int, run: int
    ) -> None:
        """`run` is how many elements of a tensor the loops write in one sweep."""
        self.loops = [loop for stage in stages for loop in stage.loops]
        fills_lines = run % LANES == 0 or run >= LONG_RUN
        numbers = [workers, len(stages), STREAMED if fills_lines else NEVER]
        for loops, grid in stages:
            cuts = [*grid, *[Cut()] * (AXES - len(grid))]
            row = [prod(cut.count for cut in cuts), *(n for cut in cuts for n in (*cut, cut.count))]
            row += [address(loop, variant) for loop in loops]
            numbers += row + [0] * (STAGE - len(row))
        self._numbers = np.array([*numbers, *numbers_of(plan), *[0] * READABLE], np.int64)
        self._address = self._numbers.ctypes.data
        self._alone = _launcher(False)
        self._together = _launcher(True) if workers > 1 and not _forked else None

    def run(self, arrays: tuple[Any, ...]) -> None:
        """Each array is contiguous or None, in the order of the loops' third argument."""
        if not (self._together and _take_threads()):
            self._alone(self._address, arrays)
            return
        try:
            self._together(self._address, arrays)
        finally:
            _threads_in_use.release()


def _take_threads() -> bool:
    """Take numba's threads, and say whether they could be had.

    Two callers at once abort the process on numba's workqueue layer. So while the threads are
    busy, a second caller does all its work itself, and gets the same bits.
    """
    return not _forked and _threads_in_use.acquire(blocking=False)


@contextmanager
def threads_if_free(wanted: bool = True) -> Iterator[bool]:
    """Hold numba's threads for a while, if they are wanted and can be had."""
    taken = bool(wanted) and _take_threads()
    try:
        yield taken
    finally:
        if taken:
            _threads_in_use.release()


def _note_fork() -> None:
    global _forked
    _forked = True


_threads_in_use = threading.Lock()
# GNU OpenMP does not survive a fork, whether numba or PyTorch started it. A child runs alone.
_forked = bool(multiprocessing.parent_process()) and multiprocessing.get_start_method() == "fork"
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


@primitive
def _number(numbers: Any, k: Any) -> Any:
    return types.int64, lambda context, b, start, place: b.load(
        b.gep(b.inttoptr(start, I64.as_pointer()), [place])
    )


@intrinsic
def _run_loop(_: Any, loop: Any, tile: Any, plan: Any, arrays: Any) -> Any:
    def emit(context: Any, b: Any, signature: Any, values: Any) -> Any:
        blocks = [Block(Cut, Variant())] * 3
        kind = context.call_conv.get_function_type(types.none, blocks)
        numbers = I64.as_pointer()
        t = cgutils.alloca_once(b, I64, size=READABLE)
        b.store(values[1], b.bitcast(t, values[1].type.as_pointer()))
        pointers = [t, *(b.inttoptr(value, numbers) for value in values[2:])]
        function = b.inttoptr(values[0], kind.as_pointer())
        returned = [cgutils.alloca_once(b, argument.pointee) for argument in kind.args[:2]]
        b.call(function, [*returned, *pointers])
        return context.get_dummy_value()

    return types.none(loop, tile, plan, arrays), emit


@primitive
def _finish_stores(_: Any) -> Any:
    """Stores that bypass the cache are not ordered with the others."""

    def emit(context: Any, b: Any, _: Any) -> Any:
        b.fence("seq_cst")
        return context.get_dummy_value()

    return types.none, emit


@primitive
def _choose_streams(described: Any, least_bytes: Any) -> Any:
    """Replace each array's bytes by whether it is streamed. Returns the descriptions' address."""

    def emit(context: Any, b: Any, address: Any, least: Any) -> Any:
        table = b.inttoptr(address, ir.ArrayType(I64, len(DESCRIPTION)).as_pointer())
        with cgutils.for_range(b, I64(MOST_ARRAYS)) as each:
            streams = b.gep(table, [each.index, I32(DESCRIPTION.index("streams"))])
            b.store(b.zext(b.icmp_signed(">=", b.load(streams), least), I64), streams)
        return address

    return types.int64, emit


@helper
def _along(axis: int, tile: int) -> tuple[int, int, int]:
    """Where a tile starts and stops on one axis, and its number on the axes before."""
    length, size, count = _number(axis, 0), _number(axis, 1), _number(axis, 2)
    before = tile // count if count > 1 else tile  # a division takes tens of cycles
    start = (tile - before * count) * size
    return start, min(start + size, length), before


@helper
def _work(stage: int, worker: int, workers: int, plan: int, arrays: int) -> None:
    """Take one worker's tiles through the loops. The stage, plan and arrays are addresses."""
    tiles, axes = _number(stage, 0), stage + 8
    first = (tiles * worker + workers - 1) // workers
    for tile in range(first, (tiles * (worker + 1) + workers - 1) // workers):
        start3, stop3, rest = _along(axes + 8 * 3 * AXIS, tile)
        start2, stop2, rest = _along(axes + 8 * 2 * AXIS, rest)
        start1, stop1, part = _along(axes + 8 * AXIS, rest)
        start0, stop0, _ = _along(axes, part)
        t = (worker, tile - first, part, start0, stop0, start1, stop1, start2, stop2, start3, stop3)
        k = 1 + AXIS * AXES
        while _number(stage, k):
            _run_loop(_number(stage, k), t, plan, arrays)
            k += 1
    _finish_stores(stage)


def _launch(program: int, described: Any) -> None:
    workers, stages = _number(program, 0), _number(program, 1)
    arrays = _choose_streams(described, _number(program, 2))
    plan = program + 8 * (HEADER + stages * STAGE)
    for stage in range(program + 8 * HEADER, plan, 8 * STAGE):
        for worker in prange(workers):
            _work(stage, numba.int64(worker), workers, plan, arrays)


@cache
def _launcher(parallel: bool) -> Any:
    signature = types.none(types.int64, _DESCRIBED)
    label = "together" if parallel else "alone"
    if parallel:
        numba.get_num_threads()  # starts the threads, which code from the disk cache expects
    options = POLICY | {"nogil": True, "parallel": parallel, "no_rewrites": False}
    result = compiled(_launch, signature, label, **options)
    _kept.append(result)
    return result.entry_point


_kept: list[Any] = []


class _Described(types.Type):
    """A tuple of arrays, as a DESCRIPTION of each. Numba's own unboxing has no 16-bit floats."""


_DESCRIBED = _Described("Described")


@register_model(_Described)
class _DescribedModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Described) -> None:
        super().__init__(manager, kind, I64)


@unbox(_Described)
def _describe(_: Any, arrays: Any, c: Any) -> Any:
    b, api = c.builder, c.pyapi
    table = cgutils.alloca_once(b, I64, size=MOST_ARRAYS * len(DESCRIPTION) + READABLE)
    view = c.context.make_array(types.uint8[::1])(c.context, b)
    # Numba fills in a shape and strides for each axis, and numpy allows 64 of them.
    space = cgutils.alloca_once(b, I64, size=8 + 2 * 64)
    view = type(view)(c.context, b, ref=b.bitcast(space, view._getpointer().type))

    def describe(item: Any) -> Any:
        call(b, "numba_adapt_ndarray", I32, item, b.bitcast(space, POINTER))
        nbytes = b.mul(view.nitems, view.itemsize)
        return cgutils.pack_array(b, [b.ptrtoint(view.data, I64), view.nitems, nbytes])

    kind = ir.ArrayType(I64, len(DESCRIPTION))
    with cgutils.for_range(b, api.tuple_size(arrays)) as each:
        item = call(b, "PyTuple_GetItem", api.pyobj, arrays, each.index)
        absent = b.icmp_unsigned("==", item, api.borrow_none())
        numbers = either(b, absent, lambda: kind(None), lambda: describe(item))
        b.store(numbers, b.gep(b.bitcast(table, kind.as_pointer()), [each.index]))
    return NativeValue(b.ptrtoint(table, I64))
