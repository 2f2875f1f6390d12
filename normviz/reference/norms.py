"""The norms and their gradients. They differ only in which cells share a mean."""

from math import prod
from typing import NamedTuple

import numpy as np

from normviz.geometry.storage import Array, Arrays, Shape


class Grouping(NamedTuple):
    """Reshaped to `shape`, x has its statistics over `axes` and takes weights shaped `affine`."""

    shape: Shape
    axes: tuple[int, ...]
    affine: Shape

    @property
    def stats(self) -> Shape:
        return tuple(1 if a in self.axes else n for a, n in enumerate(self.shape))


def layer(shape: Shape, axes: range) -> Grouping:
    return Grouping(shape, tuple(axes), tuple(n if a in axes else 1 for a, n in enumerate(shape)))


def group(shape: Shape, layout: str, G: int) -> Grouping:
    if layout == "nhwc":
        N, *space, C = shape
        return Grouping((N, prod(space), G, C // G), (1, 3), (1, 1, G, C // G))
    N, C, *space = shape
    return Grouping((N, G, C // G, prod(space)), (2, 3), (1, G, C // G, 1))


def per_channel(shape: Shape, layout: str, across_batch: bool) -> Grouping:
    """Instance norm, or batch norm if the images share their statistics."""
    channels = {"nchw": [1], "nhwc": [len(shape) - 1], "nc4hw4": [1, len(shape) - 1]}[layout]
    axes = tuple(a for a in range(0 if across_batch else 1, len(shape)) if a not in channels)
    return Grouping(shape, axes, tuple(n if a in channels else 1 for a, n in enumerate(shape)))


def moments(x: Array, axes: tuple[int, ...], centre: bool) -> tuple[Array, Array]:
    """The mean and the biased variance. RMSNorm takes the mean as 0."""
    mean = x.mean(axes, keepdims=True)
    if not centre:
        mean = np.zeros_like(mean)
    return mean, np.square(x - mean).mean(axes, keepdims=True)


def standardise(x: Array, mean: Array, var: Array, eps: float) -> Array:
    x_hat: Array = (x - mean) / np.sqrt(var + eps)
    return x_hat


def input_gradient(
    g: Array, x_hat: Array, r: Array, axes: tuple[int, ...], centre: bool, fixed_stats: bool
) -> Array:
    """dx, from g = dy·weight and r = 1/√(var + eps)."""
    through_mean = g.mean(axes, keepdims=True) if centre and not fixed_stats else 0
    through_var = 0 if fixed_stats else x_hat * (g * x_hat).mean(axes, keepdims=True)
    dx: Array = r * (g - through_mean - through_var)
    return dx


def parameter_gradient(terms: Array, affine: Shape) -> Array:
    """Add up over all the cells that took the same weight."""
    total: Array = terms.sum(tuple(a for a, n in enumerate(affine) if n == 1))
    return total


def quantise(y: Array, dtype: str) -> Array:
    """Round to even and saturate. NaN has no integer, and becomes 0."""
    limits = np.iinfo(dtype)
    rounded: Array = np.clip(np.rint(np.nan_to_num(y)), limits.min, limits.max)
    return rounded


def running_average(old: Array, batch: Array, momentum: float) -> Array:
    return (1 - momentum) * old + momentum * batch


def output_channels(shape: Shape, axes: range, groups: int) -> Array:
    """The output channel that each weight of a convolution feeds."""
    lengths = layer(shape, axes).affine
    channel = np.arange(prod(lengths)).reshape(lengths)
    if axes == range(1, 2):  # transposed: each group of input channels has its own outputs
        group_of_input = np.arange(groups).repeat(shape[0] // groups)
        channel = channel + shape[1] * group_of_input.reshape(-1, *[1] * (len(shape) - 1))
    return channel


def fold(
    w: Array,
    channel: Array,
    b: Array,
    mean: Array,
    var: Array,
    gamma: Array,
    beta: Array,
    eps: float,
) -> Arrays:
    scale = gamma / np.sqrt(var + eps)
    return {"folded_weight": w * scale[channel], "folded_bias": (b - mean) * scale + beta}
