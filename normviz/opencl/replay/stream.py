"""A queue on which recipes are replayed, and the device memory that they reuse."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeVar
from weakref import WeakSet

import numpy as np
import pyopencl as cl
from pyopencl import tools

from normviz import allocator
from normviz.geometry.record import Record
from normviz.opencl.job import Job, enqueue
from normviz.opencl.recovery import run_within_group_limits
from normviz.opencl.replay.recipe import Recipe
from normviz.opencl.runtime import Runtime
from normviz.opencl.tuned.backend import repeat_cold

T = TypeVar("T")
MOST_PLANS = 512
IDLE_SHARE = 1 / 32  # of the device's memory, that dead buffers may keep for the next call
NAN_BYTE = np.array([0xFF], np.uint8)  # all ones are a NaN in every float type
_streams: WeakSet["Stream"] = WeakSet()


class Stream:
    """Commands run in order, so a dead buffer can be reused before its last kernel ends."""

    def __init__(self, runtime: Runtime, queue: cl.CommandQueue) -> None:
        self.runtime, self.queue = runtime, queue
        for older in list(_streams):  # a caller who makes new queues has done with old ones
            older.pool.free_held()
        any_order = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
        self.needs_barriers = bool(queue.properties & any_order)
        # A new buffer costs an NVIDIA H100 60 µs, and a reused one 0.3.
        self.pool: tools.MemoryPool = tools.MemoryPool(tools.ImmediateAllocator(queue))
        self.most_idle = IDLE_SHARE * runtime.handle.global_mem_size
        self.plans: dict[Hashable, Any] = {}
        _streams.add(self)

    def planned(self, call: Hashable, plan: Callable[[], T]) -> T:
        """What `plan` returned when a call like this was first made."""
        key = call, self.runtime.target
        try:
            return self.plans[key]  # type: ignore[no-any-return]
        except KeyError:
            pass
        if len(self.plans) >= MOST_PLANS:
            self.plans.clear()
        made = self.plans[key] = plan()
        return made

    def known(self, call: Hashable) -> Any:
        """What was planned for a call like this, if anything."""
        return self.plans.get((call, self.runtime.target))

    def new_buffers(self, recipe: Recipe, placed: Mapping[int, Any]) -> list[Any]:
        """For the recipe's results and scratch. `placed` has those that exist, by slot."""
        buffers = []
        for slot, size in recipe.sizes.items():
            buffer = placed[slot] if slot in placed else self.pool.allocate(size) if size else None
            buffers.append(buffer)
            if allocator.POISON and size:
                cl.enqueue_fill_buffer(self.queue, buffer, NAN_BYTE, 0, size)  # type: ignore[arg-type]
        return buffers

    def replay(
        self, recipe: Recipe, buffers: list[Any], after: list[cl.Event] | None
    ) -> list[cl.Event]:
        """Start the launches once the events `after` have ended. Returns each one's event."""
        values, events = buffers + recipe.constants, []
        for kernel, launch, pick in recipe.launches:
            if self.needs_barriers:
                cl.enqueue_barrier(self.queue)
            events.append(enqueue(self.queue, kernel, launch, pick(values), after))
            after = None
        if self.needs_barriers:
            cl.enqueue_barrier(self.queue)
        self._free_idle_memory()  # only now, so that the first launch starts sooner
        return events

    def _free_idle_memory(self) -> None:
        if self.pool.managed_bytes - self.pool.active_bytes > self.most_idle:
            self.pool.free_held()

    def replay_timed(self, recipe: Recipe, buffers: list[Any], record: Record) -> None:
        """The same as an ordinary job, on a queue that has a clock. It waits for the end."""

        def prepare(job: Job) -> None:
            for _, launch, pick in recipe.launches:
                job.launch(launch, *pick(buffers + recipe.constants))

        self.queue.finish()
        record.device, record.kind = self.runtime.device.name, self.runtime.device.kind
        record.plan = recipe.plan
        job, _ = run_within_group_limits(self.runtime, record, prepare, Job)
        repeat_cold(job)
        self._free_idle_memory()

    def alarmed(self, recipe: Recipe, events: list[cl.Event]) -> bool:
        """Did a kernel find its input invalid? `events` are those of launches still under way.

        This waits for the launches that check, while the later ones run on.
        """
        if not recipe.checked_after:
            return False
        return self.runtime.take_alarm(events[recipe.checked_after - 1 : recipe.checked_after])
