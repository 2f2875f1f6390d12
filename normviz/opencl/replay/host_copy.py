"""Copying to and from pinned memory. One core moves 3 to 12 GB/s, and the bus carries 53."""

from collections.abc import Callable
from functools import cache

from normviz.geometry.arrays import FLOAT32, Array

MOST_FOR_ONE_THREAD = 2**20  # bytes. Waking other threads takes about as long as copying these


def copy(target: Array, source: Array) -> None:
    """Copy between contiguous arrays of bytes."""
    if source.size > MOST_FOR_ONE_THREAD:
        whole = source.size - source.size % FLOAT32.itemsize
        words = source[:whole].view(FLOAT32), target[:whole].view(FLOAT32)
        if all(array.flags.aligned for array in words):
            _tuned_copy()(*words)
            target, source = target[whole:], source[whole:]
    target[...] = source


@cache
def _tuned_copy() -> Callable[[Array, Array], None]:
    """numba's threads wake sooner than Python's, and the bus reads its streamed stores faster."""
    from normviz.cpu.tuned.backend import NumbaBackend  # loading it takes longer than most calls

    return NumbaBackend().copy
