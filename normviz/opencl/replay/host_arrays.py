"""Calls with numpy arrays on a GPU, where the trip there and back takes longer than the kernels.

Small arrays travel together. A large input is staged through pinned memory in pieces, each of
which leaves while the next is copied. A large result lands in pinned memory, and is returned there.
"""

import os
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from normviz.allocator import allocate
from normviz.geometry.arrays import Array, Arrays, DType, Shape
from normviz.geometry.placeholder import Placeholder, View
from normviz.opencl.recovery import explaining
from normviz.opencl.replay import host_copy
from normviz.opencl.replay import recipe as recipes
from normviz.opencl.replay.bundles import Arena, Bundle
from normviz.opencl.replay.pinned import Pinned
from normviz.opencl.replay.recipe import Pass, Recipe
from normviz.opencl.replay.stream import Stream
from normviz.opencl.runtime import Runtime

LARGEST_ARRAY = 2**29  # a larger one would take all the pinned memory that there may be
LARGEST_BUNDLED_INPUT = host_copy.MOST_FOR_ONE_THREAD
LARGEST_BUNDLED_RESULT = 2**16  # it is copied once more, which soon costs more than it saves
PIECE = 2**22  # bytes that are staged at a time. Smaller pieces lose more than their overlap gains


class Route(NamedTuple):
    recipe: Recipe
    inputs: Bundle
    results: Bundle


def call(opened: Runtime, task: Pass, arrays: Arrays, out: Any) -> Arrays | None:
    """The results, or None if this call must be an ordinary job."""
    if (layouts := _layouts(arrays)) is None or not (out is None or _is_plain(out)):
        return None
    with opened.lock, explaining(opened):
        if opened.lost:
            return None
        link = _link(opened)
        route = link.stream.planned((task, *layouts), lambda: link.route(task, arrays))
        if route is None:
            return None
        if out is not None:
            y = route.recipe.results[task.result]
            task.check_out(out, y.shape, y.dtype)
        return link.trip(route, arrays, {} if out is None else {task.result: out})


def repeat(opened: Runtime, task: Pass, arrays: dict[str, Any]) -> Arrays | None:
    """`call` without options, for arrays like some that it has checked before. Else None."""
    if (layouts := _layouts(arrays)) is None:
        return None
    with opened.lock, explaining(opened):
        if opened.lost:
            return None
        link = _link(opened)
        route = link.stream.known((task, *layouts))
        return route and link.trip(route, arrays, {})


def _layouts(arrays: dict[str, Any]) -> list[tuple[str, Shape, DType]] | None:
    """None unless all the arrays can make the trip as they are."""
    layouts = [(name, a.shape, a.dtype) for name, a in arrays.items() if _is_plain(a)]
    return layouts if len(layouts) == len(arrays) else None


def _is_plain(array: Any) -> bool:
    return type(array) is np.ndarray and array.flags.c_contiguous and array.nbytes <= LARGEST_ARRAY


class Link:
    """The way to one GPU and back."""

    def __init__(self, opened: Runtime) -> None:
        # A queue without a clock, which would add 7 µs to each command on an NVIDIA H100.
        self.queue = cl.CommandQueue(opened.context, opened.handle)
        self.stream = Stream(opened, self.queue)
        self.arenas = Arena(self.queue), Arena(self.queue)
        # Two stores, so that the results which a caller keeps leave room for staging.
        self.staging, self.results = Pinned(self.queue), Pinned(self.queue)
        # Of the call under way:
        self.copies: list[cl.Event] = []  # pyopencl waits for a copy whose event is dropped
        self.blocks: list[Array] = []

    def route(self, task: Pass, arrays: Arrays) -> Route | None:
        views = {name: View.dense(a.shape, a.dtype) for name, a in arrays.items()}
        if (recipe := recipes.record(self.stream.runtime, task, views)) is None:
            return None
        results = {y.slot.number: View.dense(y.shape, y.dtype) for y in recipe.results.values()}
        there = Bundle(self.arenas[0], dict(enumerate(views.values())), LARGEST_BUNDLED_INPUT)
        back = Bundle(self.arenas[1], results, LARGEST_BUNDLED_RESULT)
        return Route(recipe, there, back)

    def trip(self, route: Route, arrays: Arrays, outs: Arrays) -> Arrays | None:
        """Upload, replay and download. None if a kernel found its input invalid."""
        try:
            buffers = self._upload(route.inputs, arrays)
            buffers += self.stream.new_buffers(route.recipe, route.results.buffers)
            self.stream.replay(route.recipe, buffers, None)
            results = self._download(route, buffers, outs)
            return None if self.stream.alarmed(route.recipe, []) else results
        except BaseException:  # after Ctrl-C too, no copy may outlive its arrays
            with suppress(cl.Error):  # a lost device fails this too; the first error says more
                self.queue.finish()
            raise
        finally:
            self.copies.clear()
            while self.blocks:
                self.staging.give_back(self.blocks.pop())

    def _upload(self, bundle: Bundle, arrays: Arrays) -> list[Any]:
        """The small arrays leave first, while the large ones are staged."""
        given = list(arrays.values())
        for slot, place in bundle.arrays.items():
            place[...] = given[slot]
        if bundle.arrays:
            self._start_copy(bundle.on_device, bundle.on_host)
        placed = bundle.buffers
        return [placed[n] if n in placed else self._upload_large(a) for n, a in enumerate(given)]

    def _upload_large(self, array: Array) -> Any:
        buffer, source = self.stream.pool.allocate(array.nbytes), _bytes(array)
        staged = None if self.results.has_lent(array) else self._stage(array.nbytes)
        if staged is None:
            self._start_copy(buffer, source)
            return buffer
        for start in range(0, source.size, PIECE):
            piece = slice(start, start + PIECE)
            host_copy.copy(staged[piece], source[piece])
            self._start_copy(buffer, staged[piece], dst_offset=start)
            self.queue.flush()
        return buffer

    def _download(self, route: Route, buffers: list[Any], outs: Arrays) -> Arrays:
        bundle, results, landed = route.results, {}, []
        if bundle.arrays:
            self._start_copy(bundle.on_host, bundle.on_device)
        for name, y in route.recipe.results.items():
            slot = y.slot.number
            result = results[name] = outs[name] if name in outs else self._new_result(y)
            if slot in bundle.arrays:
                landed.append((result, bundle.arrays[slot]))
            elif self.results.has_lent(result) or (staged := self._stage(y.nbytes)) is None:
                self._start_copy(_bytes(result), buffers[slot])
            else:
                self._start_copy(staged, buffers[slot])
                landed.append((_bytes(result), staged))
        self.queue.finish()
        for result, copy in landed:
            if copy.nbytes <= LARGEST_BUNDLED_RESULT:
                result[...] = copy
            else:
                host_copy.copy(result, copy)
        return results

    def _new_result(self, like: Placeholder) -> Array:
        if like.nbytes <= LARGEST_BUNDLED_RESULT:
            return np.empty(like.shape, like.dtype)
        lent = self.results.lend(like.size, like.dtype)
        return allocate(like.shape, like.dtype) if lent is None else lent.reshape(like.shape)

    def _stage(self, nbytes: int) -> Array | None:
        if (block := self.staging.take(nbytes)) is None:
            return None
        self.blocks.append(block)
        return block[:nbytes]

    def _start_copy(self, target: Any, source: Any, **where: int) -> None:
        self.copies.append(cl.enqueue_copy(self.queue, target, source, is_blocking=False, **where))  # type: ignore[call-overload]


def _bytes(array: Array) -> Array:
    return array.ravel().view(np.uint8)


_link = lru_cache(maxsize=2)(Link)  # bounded, so that a lost context is let go
if hasattr(os, "register_at_fork"):  # after a fork, older systems move the pages that are written
    os.register_at_fork(after_in_parent=_link.cache_clear)
