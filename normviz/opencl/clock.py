"""Checking a device's clock against the host's.

Event times should be nanoseconds. On Apple silicon they are ticks of about 42 ns.
"""

from collections.abc import Callable
from time import perf_counter

import numpy as np
import pyopencl as cl

NANOSECOND = 1e-9
LONG_ENOUGH = 0.02  # seconds, beside which the cost of a launch is small
MOST_TURNS = 2**30
SOURCE = """kernel void spin(uint turns, global uint *result) {
    uint n = turns;
    for (uint turn = 0; turn < turns; turn++) n = n * n + turn;
    *result = n;
}"""

Spin = Callable[[int], tuple[float, int]]  # from turns, to the host's seconds and the ticks


def ticks(first: cl.Event, last: cl.Event) -> int:
    return int(last.profile.end - first.profile.start)


def spinner(queue: cl.CommandQueue) -> Spin:
    kernel = cl.Kernel(cl.Program(queue.context, SOURCE).build(), "spin")
    result = cl.Buffer(queue.context, cl.mem_flags.WRITE_ONLY, 4)

    def spin(turns: int) -> tuple[float, int]:
        started = perf_counter()
        event = kernel(queue, (1,), (1,), np.uint32(turns), result)
        event.wait()
        return perf_counter() - started, ticks(event, event)

    return spin


def tick_length(spin: Spin) -> float:
    """In seconds. The host can only be late, so of several tries the shortest counts."""
    turns = 1024
    while turns < MOST_TURNS and any(spin(turns)[0] < LONG_ENOUGH for _ in range(3)):
        turns *= 2
    tries = [spin(turns) for _ in range(3)]
    length = min((seconds / count for seconds, count in tries if count), default=NANOSECOND)
    return length if length > 4 * NANOSECOND else NANOSECOND
