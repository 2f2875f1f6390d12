"""Memory for the ops' outputs. Large blocks are reused, since fresh pages are slow."""

import os
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from math import prod
from typing import Any

import numpy as np

from normviz.geometry.arrays import Array, DType, Shape

# With NORMVIZ_POISON=1 every output starts as NaN, so an element that no kernel wrote shows.
POISON = os.environ.get("NORMVIZ_POISON") == "1"
CACHE_LINE, PAGE = 64, 4096
RECYCLED = range(2**20, 2**28)  # bytes of an output whose memory is kept for the next
LARGE_BLOCK = 2**23  # bytes
# A call has up to two large outputs, and beside them up to four tables such as dweight.
_spare_large: deque[memoryview] = deque(maxlen=2)
_spare_small: deque[memoryview] = deque(maxlen=4)
_in_use: dict[int, weakref.ref[Array]] = {}  # a reference must live for its callback to be called
_replacement: ContextVar[Callable[[Shape, DType], Array] | None] = ContextVar("new", default=None)


def _new_block(nbytes: int) -> memoryview:
    # x usually starts just after a page does. If y were a little further into its page, the CPU
    # would take each read of x for a read of what it has just written, and wait.
    block = np.empty(nbytes + PAGE, np.uint8)
    start = -block.ctypes.data % PAGE
    return block.data[start : start + nbytes]


def page_aligned(elements: int, dtype: DType) -> Array:
    """Like `np.empty`, but whole vectors from its start each lie in one cache line."""
    return np.frombuffer(_new_block(elements * dtype.itemsize), dtype)


def _take_block(spare: deque[memoryview], nbytes: int) -> memoryview:
    for _ in range(len(spare)):
        try:
            block = spare.pop()
        except IndexError:  # another thread took the last. Each deque operation is atomic
            break
        if block.nbytes == nbytes:
            return block
        spare.appendleft(block)
    return _new_block(nbytes)


def _recycled(nbytes: int, shape: Shape, dtype: DType) -> Array:
    """An array that starts on a page, in the memory of a dead output of this size if one is kept.

    The system zeroes fresh pages as they are first touched, which takes as long as a whole op.
    """
    spare, in_use = _spare_large if nbytes >= LARGE_BLOCK else _spare_small, _in_use
    block = _take_block(spare, nbytes)

    def give_back(_: object) -> None:
        del in_use[id(block)]
        spare.append(block)

    # The block is no array, so every view of the result keeps `elements` itself alive.
    elements = np.frombuffer(block, dtype)
    in_use[id(block)] = weakref.ref(elements, give_back)
    return elements.reshape(shape)


def _poisoned(make: Callable[[], Array]) -> Array:
    array = make()
    array.fill(113 if array.dtype.kind in "iu" else np.nan)
    return array


def check_room(nbytes: int) -> None:
    """A system may promise more memory than it has, and kill the process that then uses it."""
    if nbytes > 2**30:
        import psutil

        if nbytes > psutil.virtual_memory().total:
            raise MemoryError


@contextmanager
def replaced_by(new_array: Callable[[Shape, DType], Any]) -> Iterator[None]:
    """Let this thread's outputs come from `new_array`, such as arrays on a device."""
    token = _replacement.set(new_array)
    try:
        yield
    finally:
        _replacement.reset(token)


def maker(shape: Shape, dtype: DType) -> Callable[[], Array]:
    """A function that makes such outputs."""
    nbytes = prod(shape) * dtype.itemsize
    check_room(nbytes)
    large = RECYCLED.start <= nbytes < RECYCLED.stop
    make = partial(_recycled, nbytes, shape, dtype) if large else partial(np.empty, shape, dtype)
    return partial(_poisoned, make) if POISON else make


def allocate(shape: Shape | int, dtype: DType) -> Array:
    """An output for a kernel to fill."""
    shape = shape if isinstance(shape, tuple) else (shape,)
    new_array = _replacement.get()
    return new_array(shape, dtype) if new_array else maker(shape, dtype)()
