"""The five norms: their parameters, and which elements share statistics in each."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from math import prod
from typing import Any, ClassVar

import numpy as np

from normviz.allocator import allocate
from normviz.errors import InputError
from normviz.geometry import sets as geometry
from normviz.geometry.arrays import TYPES, Arrays, DType, Shape, compute_type
from normviz.geometry.backend import Running
from normviz.geometry.rows import packed
from normviz.geometry.sets import Norm, Sets
from normviz.ops.fields import (
    AXES,
    COUNT,
    EPS,
    FLAG,
    FRACTION,
    OUT_DTYPE,
    SCALE,
    library_param,
    one_of,
    param,
)
from normviz.ops.norm_base import NormOp
from normviz.reference import groupings
from normviz.reference import norms as reference


def eps_param() -> Any:
    return param(EPS, "Added to the variance before its root", 1e-5)


def layout_param(*more: str) -> Any:
    return param(one_of("nchw", "nhwc", *more), "Where the channels lie in memory", "nchw")


@dataclass(frozen=True, repr=False)
class LayerNorm(NormOp):
    """Each position shares statistics along `axis`, and has a weight per element of it."""

    name: ClassVar[str] = "layer_norm"
    title: ClassVar[str] = "Layer norm"
    extras: ClassVar[Mapping[str, str]] = {"residual": "sum"}

    axis: int | tuple[int, ...] = param(AXES, "The axes to normalise over", -1)
    eps: float = eps_param()
    _: KW_ONLY
    src_scale: float = param(SCALE, "Multiplies y", 1.0)
    dst_scale: float = param(SCALE, "Divides y: the step of a quantised type", 1.0)
    out_dtype: str | None = param(OUT_DTYPE, "The type of y, if not that of x", None)
    library: str | None = library_param("onednn")

    @property
    def scale(self) -> float:
        return self.src_scale / self.dst_scale

    def y_type(self, x_type: DType) -> DType:
        return TYPES[self.out_dtype] if self.out_dtype else x_type

    def axes(self, shape: Shape) -> range:
        return geometry.adjacent_axes("axis", self.axis, shape)

    _normalised_axes = axes

    def sets(self, shape: Shape) -> Sets:
        return geometry.layer_sets(shape, self.axes(shape))

    def grouping(self, shape: Shape) -> groupings.Grouping:
        return groupings.layer(shape, self.axes(shape))

    def stats_shape(self, shape: Shape) -> Shape:
        before, _, after = geometry.split_shape(shape, self.axes(shape))
        return before + after

    def affine_shape(self, shape: Shape) -> Shape:
        return geometry.split_shape(shape, self.axes(shape))[1]


@dataclass(frozen=True, repr=False)
class RMSNorm(LayerNorm):
    """Layer norm without the mean: `var` is the mean square."""

    name: ClassVar[str] = "rms_norm"
    title: ClassVar[str] = "RMSNorm"
    backward_inputs: ClassVar[tuple[str, ...]] = ("dy", "var")
    centre: ClassVar[bool] = False


@dataclass(frozen=True, repr=False)
class InstanceNorm(NormOp):
    """Each channel of each image has its own statistics."""

    name: ClassVar[str] = "instance_norm"
    title: ClassVar[str] = "Instance norm"
    scalar_affine: ClassVar[bool] = True

    eps: float = eps_param()
    layout: str = layout_param("nc4hw4")
    library: str | None = library_param("bender", "arm")

    def sets(self, shape: Shape) -> Sets:
        if not geometry.planes(shape, self.layout)[2]:
            raise InputError(f"x has shape {shape}; instance norm needs a spatial axis: (N, C, L)")
        return geometry.instance_sets(shape, self.layout)

    def grouping(self, shape: Shape) -> groupings.Grouping:
        return groupings.per_channel(shape, self.layout, across_batch=False)

    def stats_shape(self, shape: Shape) -> Shape:
        return geometry.planes(shape, self.layout)[:2]

    def affine_shape(self, shape: Shape) -> Shape:
        return self.stats_shape(shape)[1:]


@dataclass(frozen=True, repr=False)
class GroupNorm(NormOp):
    """Each image splits its channels into `groups` runs, each with its own statistics."""

    name: ClassVar[str] = "group_norm"
    title: ClassVar[str] = "Group norm"

    groups: int = param(COUNT, "How many groups the channels form")
    eps: float = eps_param()
    layout: str = layout_param()

    def sets(self, shape: Shape) -> Sets:
        (C,) = self.affine_shape(shape)
        if C % self.groups:
            raise InputError(f"groups is {self.groups}; it must divide the {C} channels of x")
        return geometry.group_sets(shape, self.layout, self.groups)

    def grouping(self, shape: Shape) -> groupings.Grouping:
        return groupings.group(shape, self.layout, self.groups)

    def stats_shape(self, shape: Shape) -> Shape:
        return shape[0], self.groups

    def affine_shape(self, shape: Shape) -> Shape:
        return (geometry.planes(shape, self.layout)[1],)


@dataclass(frozen=True, repr=False)
class BatchNorm(NormOp):
    """Each channel shares statistics across the batch: measured in training, stored otherwise."""

    name: ClassVar[str] = "batch_norm"
    title: ClassVar[str] = "Batch norm"
    inputs: ClassVar[tuple[str, ...]] = ("x", "running_mean", "running_var", "weight", "bias")

    eps: float = eps_param()
    training: bool = param(FLAG, "Measure the batch and update the running statistics", False)
    momentum: float = param(FRACTION, "The batch's share of the new running statistics", 0.1)
    layout: str = layout_param()
    _: KW_ONLY
    running_variance: str = param(
        one_of("unbiased", "biased"), "Whether the stored variance divides by n − 1", "unbiased"
    )
    library: str | None = library_param("arm")

    @property
    def stored_stats(self) -> bool:
        return not self.training

    @property
    def required(self) -> tuple[str, ...]:
        return self.inputs[: 1 if self.training else 3]

    @property
    def outputs(self) -> tuple[str, ...]:
        return ("y", "mean", "var", "new_running_mean", "new_running_var")[
            : 5 if self.training else 1
        ]

    def sets(self, shape: Shape) -> Sets:
        sets = geometry.batch_sets(shape, self.layout)
        if self.training and sets.n == 1 and self.running_variance == "unbiased":
            raise InputError(
                f"x has shape {shape}; training needs two or more elements per channel"
            )
        # Stored statistics need no elements, so an empty batch is fine.
        return sets if self.training or sets.n else sets._replace(R1=1, R2=1)

    def grouping(self, shape: Shape) -> groupings.Grouping:
        return groupings.per_channel(shape, self.layout, across_batch=True)

    def stats_shape(self, shape: Shape) -> Shape:
        return (geometry.planes(shape, self.layout)[1],)

    affine_shape = stats_shape

    def _old_and_correction(self, a: Arrays, n: int) -> tuple[Arrays, float]:
        """Without running statistics, training starts from a new layer's: 0 and 1."""
        old = a
        if "running_mean" not in a or "running_var" not in a:
            C = self.stats_shape(a["x"].shape)
            old = {"running_mean": np.zeros(C), "running_var": np.ones(C)} | a
        return old, n / (n - 1) if self.running_variance == "unbiased" else 1.0

    def _running(self, a: Arrays, norm: Norm, parameter: DType) -> Running | None:
        if not self.training:
            return None
        old, correction = self._old_and_correction(a, norm.sets.n)
        mean, var = packed(old["running_mean"], parameter), packed(old["running_var"], parameter)
        real = compute_type(parameter)
        new = allocate(mean.size, real), allocate(var.size, real)
        return Running(self.momentum, correction, mean, var, *new)

    def _reference_forward(self, a: Arrays) -> Arrays:
        results = super()._reference_forward(a)
        if self.training:
            view = self.grouping(a["x"].shape)
            old, correction = self._old_and_correction(a, prod(view.shape[i] for i in view.axes))
            for name, batch in (("mean", results["mean"]), ("var", results["var"] * correction)):
                new = reference.running_average(old[f"running_{name}"], batch, self.momentum)
                results[f"new_running_{name}"] = new
        return results
