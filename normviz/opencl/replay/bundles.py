"""Small arrays that cross the bus together. A copy costs about 8 µs, however little it moves."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyopencl as cl

from normviz.geometry.arrays import Array
from normviz.geometry.placeholder import View
from normviz.opencl.replay.pinned import never_free, pin
from normviz.opencl.runtime import MEMORY

ARENA_BYTES = 2**22
MOST_REGIONS = 4096  # of an arena. Arrays that would need another travel alone


class Arena:
    """Pinned bytes and their twin on the device. Every call uses them from the start."""

    def __init__(self, queue: cl.CommandQueue) -> None:
        pinned = pin(queue, ARENA_BYTES)
        self.memory = np.empty(ARENA_BYTES, np.uint8) if pinned is None else pinned
        self.buffer = cl.Buffer(queue.context, MEMORY.READ_WRITE, ARENA_BYTES)
        self.alignment = queue.device.mem_base_addr_align // 8  # it counts bits
        self.regions: dict[tuple[int, int], Any] = {}
        never_free((self.buffer, self.regions))  # NVIDIA's driver crashes on freeing a sub-buffer

    def region(self, start: int, nbytes: int) -> Any:
        """A sub-buffer, or None if there are too many."""
        if (start, nbytes) not in self.regions and len(self.regions) < MOST_REGIONS:
            self.regions[start, nbytes] = self.buffer.get_sub_region(start, nbytes)
        return self.regions.get((start, nbytes))


class Bundle:
    """A place in an arena for each of the views that has at most `largest` bytes."""

    def __init__(self, arena: Arena, views: Mapping[int, View], largest: int) -> None:
        self.arrays: dict[int, Array] = {}  # by the number of the view's slot
        self.buffers: dict[int, Any] = {}
        memory, end = arena.memory, 0
        for slot, view in views.items():
            start, nbytes = end + -end % arena.alignment, view.size * view.dtype.itemsize
            fits = nbytes <= min(largest, ARENA_BYTES - start)
            if fits and (region := arena.region(start, nbytes)) is not None:
                self.arrays[slot] = np.ndarray(view.shape, view.dtype, memory, start)
                self.buffers[slot] = region
                end = start + nbytes
        self.on_host, self.on_device = memory[:end], arena.buffer
