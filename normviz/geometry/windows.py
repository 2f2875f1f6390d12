"""Every pool as one problem: view x as (P, D, H, W, C) and slide a window over D, H and W."""

from math import prod
from typing import Any, NamedTuple

import numpy as np

from normviz.errors import InputError
from normviz.geometry.arrays import Array, Shape
from normviz.geometry.sets import planes

# Positions along one axis, padding included, fit a 32-bit integer in the kernels.
LONGEST_AXIS = 2**30


class Axis(NamedTuple):
    """Output o reads the elements o·stride − before + t·dilation, for taps t below kernel."""

    size: int = 1
    out: int = 1
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def reach(self) -> int:
        """Positions from a window's first element to its last."""
        return (self.kernel - 1) * self.dilation + 1

    def taps(self, o: int) -> range:
        start = o * self.stride - self.before
        return range(start, start + self.kernel * self.dilation, self.dilation)

    def bounds(self) -> tuple[Array, Array]:
        """Where each window starts, and the position after its last."""
        starts = np.arange(self.out) * self.stride - self.before
        return starts, starts + self.reach


class AdaptiveAxis(Axis):
    """Output o reads from ⌊o·size/out⌋ up to ⌈(o + 1)·size/out⌉. Only textbook kernels take it.

    No window is longer than `kernel`, and `stride` is the shorter of the steps between them.
    """

    def taps(self, o: int) -> range:
        return range(o * self.size // self.out, -(-(o + 1) * self.size // self.out))

    def bounds(self) -> tuple[Array, Array]:
        edges = np.arange(self.out + 1) * self.size
        return edges[:-1] // self.out, -(-edges[1:] // self.out)


class Pool(NamedTuple):
    """NCHW has P = N·C and C = 1; NHWC has P = N; NC4HW4 has P = N·C/4 and C = 4.

    A maximum lets NaN win and gives a tie to the first element; among NaNs the last wins, as
    in PyTorch. A window with no element inside gives −inf and index −1, or an average of 0.
    """

    P: int
    d: Axis
    h: Axis
    w: Axis
    C: int
    maximum: bool
    count_padding: bool  # an average divides by the taps from −before to size + after
    clamp_edges: bool  # a maximum reads the nearest element for a tap outside

    @property
    def axes(self) -> tuple[Axis, Axis, Axis]:
        return self.d, self.h, self.w

    @property
    def taps(self) -> int:
        return prod(a.kernel for a in self.axes)

    @property
    def covers_plane(self) -> bool:
        return all(a.kernel == a.size and a.out == 1 and not a.before for a in self.axes) and all(
            a.dilation == 1 or a.kernel == 1 for a in self.axes
        )


def spatial_sizes(shape: Shape, layout: str) -> Shape:
    space = planes(shape, layout)[2]
    if not 1 <= len(space) <= 3 or 0 in space:
        raise InputError(
            f"x has shape {shape}; a pool needs a batch axis, channels and one to three "
            f"spatial axes that are not empty, such as (1, 3, 32, 32) in nchw"
        )
    return space


def per_axis(name: str, value: Any, rank: int) -> tuple[Any, ...]:
    if not isinstance(value, tuple):
        return (value,) * rank
    if len(value) != rank:
        raise InputError(
            f"{name} is {value}, but x has {rank} spatial axes besides its batch and its channels; "
            "give one int, or one entry per axis"
        )
    return value


def slide(size: int, kernel: int, stride: int, dilation: int, padding: Any, ceil: bool) -> Axis:
    """Count the windows along one axis."""
    reach = (kernel - 1) * dilation + 1
    if isinstance(padding, str):
        out = -(-size // stride)
        total = max((out - 1) * stride + reach - size, 0)
        before = total // 2 if padding == "same_upper" else total - total // 2
        after = total - before
    else:
        before, after = padding if isinstance(padding, tuple) else (padding, padding)
        room = size + before + after - reach
        out = (-(-room // stride) if ceil else room // stride) + 1
        if ceil and (out - 1) * stride >= size + before:
            out -= 1  # as in PyTorch and ONNX, a last window may not start in the end padding
    if out < 1:
        raise InputError(
            f"kernel {kernel} with dilation {dilation} spans {reach} elements, but that axis of x "
            f"has {size}, or {size + before + after} with padding; use a smaller kernel or pad more"
        )
    if max(size + before + after, stride, reach, dilation) > LONGEST_AXIS:
        raise InputError(f"a padded axis, a stride or a window exceeds {LONGEST_AXIS:,} elements")
    return Axis(size, out, kernel, stride, dilation, before, after)


def adapt(space: Shape, outputs: Shape) -> tuple[Axis, ...]:
    """The windows of an adaptive pool: plain axes if one fixed window gives them all.

    With size = stride·out + rest, window o starts at o·stride + ⌊o·rest/out⌋. That is evenly
    spaced for a rest of 0 or 1, and each window then has stride + rest elements.
    """
    if max(*space, *outputs) > LONGEST_AXIS:
        raise InputError(f"an axis of x or of output_size exceeds {LONGEST_AXIS:,} elements")
    axes = [(size, out, *divmod(size, out)) for size, out in zip(space, outputs, strict=True)]
    if all(stride and rest <= 1 for _, _, stride, rest in axes):
        return tuple(Axis(size, out, stride + rest, stride) for size, out, stride, rest in axes)
    return tuple(
        AdaptiveAxis(size, out, min(stride + min(rest, 2), size), max(stride, 1))
        for size, out, stride, rest in axes
    )


def pooled_shape(shape: Shape, layout: str, axes: tuple[Axis, ...]) -> Shape:
    first = 1 if layout == "nhwc" else 2
    return (*shape[:first], *(a.out for a in axes), *shape[first + len(axes) :])


def planes_and_lanes(shape: Shape, layout: str) -> tuple[int, int]:
    """P and C of the five-axis view."""
    N, C, _ = planes(shape, layout)
    return {"nchw": (N * C, 1), "nhwc": (N, C), "nc4hw4": (N * C // 4, 4)}[layout]
