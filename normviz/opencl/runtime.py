"""An open device, what plans need to know of it, and the kernels built for it."""

import os
import threading
from functools import cached_property
from math import prod
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np
import pyopencl as cl

from normviz.errors import DeviceError
from normviz.opencl import build, clock, devices, driver_caches, programs
from normviz.opencl.build import Flags

MEMORY = cl.mem_flags


class Target(NamedTuple):
    """What a launch plan needs to know about a device."""

    cpu: bool
    group_limit: int
    local_bytes: int
    units: int
    fp64: bool
    nvidia: bool  # the assembly of kernels/tuned/vendor/nvidia.cl builds here
    # From this many elements on, shapes are built into the kernels. Below it they are only
    # arguments, so that a page's sliders never wait for the compiler.
    large: int = 2**20
    # Windows resets a GPU whose launch takes 2 s, and other systems do likewise. A step is one
    # turn of an inner loop: a load and a few operations. One item of an NVIDIA H200 takes 125 ns
    # for it, so these are 2 ms there, and leave room for a GPU that is a hundred times slower.
    item_steps: int = 2**14
    # For each compute unit, in one launch. An H100 takes 1.6 to 13 ms for a pool's. The smallest
    # units, with 8 lanes at 1 GHz, would need 60 to 500 ms.
    unit_steps: int = 2**24


class Ranges(NamedTuple):
    """Work-items along each dimension: in all, in a work-group, and before the first."""

    items: tuple[int, ...]
    group: tuple[int, ...]
    offset: tuple[int, ...]


class Launch(NamedTuple):
    file: str
    kernel: str
    flags: Flags
    groups: int
    group_size: int
    text: str = ""  # a whole program, to build in place of `file`
    ranges: Ranges | None = None  # in place of `groups` in one dimension
    shown_as: str = ""  # the kernel to record, if `kernel` only wraps it

    @classmethod
    def of_text(
        cls, file: str, text: str, kernel: str, ranges: Ranges, shown_as: str = ""
    ) -> "Launch":
        """A launch of a program that is built as it stands. `file` is where the kernel is from."""
        size = prod(ranges.group)
        groups = prod(ranges.items) // size
        return cls(file, kernel, (("text", text),), groups, size, text, ranges, shown_as)


class BuiltKernel(NamedTuple):
    kernel: cl.Kernel
    group_limit: int  # below the device's, if the kernel needs many registers
    program: cl.Program


class GroupTooLarge(Exception):
    """A built kernel allows fewer items in a work-group than its launch has."""

    def __init__(self, launch: Launch, allowed: int) -> None:
        super().__init__(
            f"{launch.kernel} needs {launch.group_size} items in a work-group, and gets {allowed}"
        )
        self.allowed = allowed


class Runtime:
    """An open device: its context, its queue, and the kernels built for it."""

    most_kernels = 512  # those used last. Each takes about 1 MB, and 40 ms to load again, on PoCL

    def __init__(self, device: devices.Device, handle: cl.Device, context: cl.Context) -> None:
        self.device, self.handle, self.context = device, handle, context
        self.queue = cl.CommandQueue(context, handle, cl.command_queue_properties.PROFILING_ENABLE)
        self.lock = threading.RLock()  # kernel objects hold their arguments: one job at a time
        self.lost = False  # see `discard`
        self.inherited = False  # by a forked child, which lacks the driver's threads
        self.largest_buffer = self.handle.max_mem_alloc_size
        self.nvidia = "cl_nv_device_attribute_query" in self.handle.extensions
        self.pocl = (device.platform, device.kind) == (driver_caches.POCL, "CPU")
        self.target = Target(
            cpu=device.kind == "CPU",
            group_limit=min(
                self.handle.max_work_group_size, self.handle.max_work_item_sizes[0], 1024
            ),
            local_bytes=self.handle.local_mem_size,
            units=self.handle.max_compute_units,
            fp64=device.fp64,
            nvidia=self.nvidia and self.handle.compute_capability_major_nv >= 8,
        )
        self.kernels: dict[tuple[str, Flags], BuiltKernel] = {}  # in the order of last use
        # A program is kept for as long as one of its kernels is.
        self.programs: WeakValueDictionary[tuple[str, Flags], cl.Program] = WeakValueDictionary()
        self.writes_in_place = self.target.cpu and self._writes_in_place()
        self.stages_copies = device.kind == "GPU"  # see replay/host_arrays.py
        self.alarm = cl.Buffer(context, MEMORY.COPY_HOST_PTR, hostbuf=np.zeros(1, np.int32))

    def check_process(self) -> None:
        if self.inherited:
            raise DeviceError(
                'OpenCL does not survive a fork; start processes with the "spawn" method'
            )

    def take_alarm(self, after: list[cl.Event]) -> bool:
        """Once these events have ended, has a kernel set `alarm` to 1? This clears it."""
        alarm = np.zeros(1, np.int32)
        cl.enqueue_copy(self.queue, alarm, self.alarm, wait_for=after)
        if alarm[0]:
            cl.enqueue_copy(self.queue, self.alarm, np.zeros_like(alarm))
        return bool(alarm[0])

    def _writes_in_place(self) -> bool:
        """A driver may work on its own copy of a host array, above all of an unaligned one."""
        host = np.zeros(9, np.uint8)[1:]
        buffer = cl.Buffer(self.context, MEMORY.USE_HOST_PTR, hostbuf=host)
        cl.enqueue_copy(self.queue, buffer, np.ones_like(host))
        return bool(host.all())

    @cached_property
    def tick(self) -> float:
        """The unit of event times, in seconds. It is measured unless the driver is known."""
        known = self.pocl or self.nvidia
        return clock.NANOSECOND if known else clock.tick_length(clock.spinner(self.queue))

    def seconds(self, first: cl.Event, last: cl.Event) -> float:
        return clock.ticks(first, last) * self.tick

    def has_built(self, launch: Launch) -> bool:
        return (launch.kernel, launch.flags) in self.kernels

    def kernel(self, launch: Launch, arguments: tuple[Any, ...]) -> cl.Kernel:
        """Compiled on first use. Raises GroupTooLarge if it cannot run this launch's groups."""
        key = launch.kernel, launch.flags
        built = self.kernels.pop(key) if key in self.kernels else self._build(launch, arguments)
        self.kernels[key] = built
        if len(self.kernels) > self.most_kernels:
            del self.kernels[next(iter(self.kernels))]
        if launch.group_size > built.group_limit:
            raise GroupTooLarge(launch, built.group_limit)
        return built.kernel

    def _compile(self, launch: Launch) -> cl.Program:
        if launch.text:
            return programs.compiled(self.context, launch.text, True, self.handle)
        source = build.source(launch.file, (*launch.flags, ("POCL", int(self.pocl))))
        if self.device.platform == "Oclgrind":  # it cannot run the notes that inlining leaves
            source = source.replace("always_inline", "noinline")
        return programs.compiled(self.context, source, False, self.handle)

    def _build(self, launch: Launch, arguments: tuple[Any, ...]) -> BuiltKernel:
        key = "" if launch.text else launch.file, launch.flags
        program = self.programs[key] = self.programs.get(key) or self._compile(launch)
        kernel = cl.Kernel(program, launch.kernel)
        allowed = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, self.handle)
        if self.nvidia:  # it answers 256 for every kernel, yet runs the size that one was built for
            allowed = self.handle.max_work_group_size
        # Told which arguments are plain bytes, pyopencl need not try every other type first.
        by_value = (isinstance(a, bytes | np.ndarray | np.generic) for a in arguments)
        kernel.set_arg_types([np.dtype("V") if plain else None for plain in by_value])
        return BuiltKernel(kernel, allowed, program)


_opening = threading.Lock()
_opened: dict[devices.Device, Runtime] = {}
_guests: WeakValueDictionary[tuple[cl.Context, cl.Device], Runtime] = WeakValueDictionary()


def _mark_inherited() -> None:
    for opened in (*_opened.values(), *_guests.values()):
        opened.inherited = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_mark_inherited)


def runtime(key: str | None = None) -> Runtime:
    """The device that `devices.choose(key)` names, opened on first use."""
    device = devices.choose(key)
    with _opening:
        if device not in _opened:
            try:
                handle = devices.find(device)
                _opened[device] = Runtime(device, handle, cl.Context([handle]))
            except cl.Error as error:
                raise DeviceError(
                    f"{device.name} could not be opened ({error}). Try again, and if it still "
                    "fails, start the program again."
                ) from error
        opened = _opened[device]
    opened.check_process()
    return opened


def runtime_in(context: cl.Context, handle: cl.Device) -> Runtime:
    """A device in a caller's context. Kernels belong to a context, so they are built again."""
    device = devices.of_handle(handle)
    with _opening:
        if device in _opened and _opened[device].context == context:
            return _opened[device]
        guest = _guests.get((context, handle)) or Runtime(device, handle, context)
        _guests[context, handle] = guest
        return guest


def discard(opened: Runtime) -> bool:
    """Give up a context that has failed, so that `runtime` makes a fresh one. Was it ours?"""
    with _opening:
        if _opened.get(opened.device) is opened:
            opened.lost = True
            del _opened[opened.device]
        return opened.lost
