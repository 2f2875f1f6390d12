"""Which set each cell of a norm belongs to, and what to call its channels."""

from math import prod

import numpy as np

from normviz.geometry.storage import Array, Shape
from normviz.ops import NormOp


def set_numbers(op: NormOp, shape: Shape) -> Array:
    """For each cell, where its statistics lie in the flattened `mean` and `var`."""
    view = op.grouping(shape)
    numbers = np.arange(prod(view.stats)).reshape(view.stats)
    return np.broadcast_to(numbers, view.shape).reshape(shape)


def channel_names(C: int) -> list[str]:
    return ["red", "green", "blue"] if C == 3 else [f"channel {c}" for c in range(C)]
