"""Recording what a call allocates and launches, so that the next like it skips the planning.

Once a large tensor has passed through the caches, every Python function around the loops must be
fetched from memory again, and checking and planning a call then take a tenth of a millisecond.
"""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from normviz import allocator
from normviz.cpu.tuned import backend
from normviz.geometry.arrays import FLOAT64, Array, Arrays, DType, Shape
from normviz.geometry.placeholder import NeedsHost, Placeholder, Slot, View

MOST_RECIPES = 1024  # of a few kilobytes each: they hold no arrays
ABSENT = -1  # the place of None among a replay's arrays


class Recipe(NamedTuple):
    """A replay's arrays are the inputs, then one from each of `makers`, and then None."""

    makers: list[Callable[[], Array]]
    steps: list[tuple[backend.Step, Callable[[list[Any]], Any]]]  # with what picks its arrays
    results: dict[str, int]


_recipes: dict[Any, Recipe | None] = {}


class RecordingBackend(backend.NumbaBackend):
    """It is given placeholders, and notes each step in place of taking it."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.inputs, self.recipe = inputs, Recipe([], [], {})

    def _made_by(self, make: Callable[[], Array], shape: Shape, dtype: DType) -> Placeholder:
        slot = Slot(self.inputs + len(self.recipe.makers))
        self.recipe.makers.append(make)
        return Placeholder(slot, shape, dtype, self.converted)

    def output(self, shape: Shape, dtype: DType) -> Placeholder:
        return self._made_by(allocator.maker(shape, dtype), shape, dtype)

    def converted(self, source: Slot, view: View, dtype: DType) -> Placeholder:
        """A copy in another type. The loops would round float64 twice on its way to 16 bits."""
        if not view.is_dense or FLOAT64 in (view.dtype, dtype):
            raise NeedsHost
        target = self.output(view.shape, dtype)
        arrays: Any = Placeholder(source, view.shape, view.dtype, self.converted), target
        self.copy(*arrays)
        return target

    def keep(self, name: str, result: Any) -> None:
        """The loops ignore shapes, so a result is made in the shape that it is returned in."""
        if not isinstance(result, Placeholder):
            raise NeedsHost
        make = allocator.maker(result.shape, result.dtype)
        self.recipe.makers[result.slot.number - self.inputs] = make
        self.recipe.results[name] = result.slot.number

    def _scratch(self, elements: int, dtype: DType = FLOAT64, make: Any = np.empty) -> Any:
        return self._made_by(partial(make, elements, dtype), (elements,), dtype)

    def _take(self, step: backend.Step, arrays: tuple[Any, ...]) -> None:
        if any(isinstance(array, np.ndarray) for array in arrays):
            raise NeedsHost
        places = [ABSENT if array is None else array.slot.number for array in arrays]
        self.recipe.steps.append((step, itemgetter(*places)))


def _record(task: Any, given: Arrays) -> Recipe | None:
    """Run `task`, with all its checks, on placeholders. None if it needs their values."""
    recorder = RecordingBackend(len(given))
    arrays = {
        name: Placeholder(Slot(number), array.shape, array.dtype, recorder.converted)
        for number, (name, array) in enumerate(given.items())
    }
    try:
        with allocator.replaced_by(recorder.output):
            for name, result in task.run(recorder, arrays).items():
                recorder.keep(name, result)
    except NeedsHost:
        return None
    return recorder.recipe


def _kind(task: Any, given: dict[str, Any]) -> tuple[Any, ...] | None:
    """All that a recipe depends on, or None if an input is not a dense numpy array."""
    kind = [task]
    for name, array in given.items():
        if array is None:
            continue
        if type(array) is not np.ndarray or not (array.flags.c_contiguous and array.flags.aligned):
            return None
        kind += name, array.shape, array.dtype
    return tuple(kind)


def repeat(task: Any, given: dict[str, Any]) -> Arrays | None:
    """The results of a call that is like one recorded, or else None.

    Args:
        task: one pass of an op. It is hashable, and has `run(backend, arrays)`.
        given: its inputs by name, which need not have been checked.
    """
    recipe = _recipes.get(_kind(task, given))
    if recipe is None:
        return None
    arrays: list[Any] = [array for array in given.values() if array is not None]
    for make in recipe.makers:
        arrays.append(make())
    arrays.append(None)
    for step, pick in recipe.steps:
        if step(pick(arrays)):
            return None
    return {name: arrays[place] for name, place in recipe.results.items()}


def call(task: Any, given: Arrays) -> Arrays | None:
    """Like `repeat`, but a new kind of call is recorded first. The inputs' types are checked."""
    kind = _kind(task, given)
    if kind and kind not in _recipes and all(array.size for array in given.values()):
        if len(_recipes) >= MOST_RECIPES:
            _recipes.clear()
        _recipes[kind] = _record(task, given)
    return repeat(task, given)
