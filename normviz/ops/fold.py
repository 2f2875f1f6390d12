"""Folding a batch norm into the convolution or linear layer before it."""

from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import ClassVar

import numpy as np

from normviz.allocator import allocate
from normviz.errors import InputError
from normviz.geometry.arrays import Array, Arrays, Shape
from normviz.geometry.backend import Affine, Backend, Fold, Stats
from normviz.geometry.rows import packed
from normviz.geometry.sets import adjacent_axes, split_shape
from normviz.ops.arguments import check_shape, deliver, destination
from normviz.ops.base import Op
from normviz.ops.fields import AXES, COUNT, library_param, param
from normviz.ops.norm_arrays import parameter_type
from normviz.ops.norms import eps_param
from normviz.reference import fold as reference
from normviz.textbook import fold as textbook
from normviz.textbook.program import Runner


@dataclass(frozen=True, repr=False)
class FoldBatchNorm(Op):
    """w′ = γ·w/√(var + eps) and b′ = γ·(b − mean)/√(var + eps) + β.

    A transposed convolution keeps its output channels on axis 1, one group's worth of them,
    and its groups along axis 0. On any other axis all the channels are there, whatever `groups`.
    """

    name: ClassVar[str] = "fold_batch_norm"
    title: ClassVar[str] = "Batch-norm folding"
    inputs: ClassVar[tuple[str, ...]] = (
        "conv_weight",
        "conv_bias",
        "running_mean",
        "running_var",
        "weight",
        "bias",
    )
    result: ClassVar[str] = "folded_weight"

    eps: float = eps_param()
    channel_axis: int | tuple[int, ...] = param(AXES, "Where the output channels lie", 0)
    groups: int = param(COUNT, "The convolution's groups", 1)
    library: str | None = library_param("arm")

    @property
    def required(self) -> tuple[str, ...]:
        return "conv_weight", "running_mean", "running_var"

    @property
    def outputs(self) -> tuple[str, ...]:
        return "folded_weight", "folded_bias"

    def problem(self, shape: Shape) -> Fold:
        axes = adjacent_axes("channel_axis", self.channel_axis, shape)
        outer, period, step = (prod(part) for part in split_shape(shape, axes))
        if not prod(shape):
            raise InputError(f"conv_weight has shape {shape}; it must not be empty")
        transposed = axes == range(1, 2)
        if (grouped := outer if transposed else period) % self.groups:
            raise InputError(
                f"groups is {self.groups}; it must divide the {grouped} channels of conv_weight"
            )
        groups = self.groups if transposed else 1
        return Fold(groups, outer // groups, period, step, self.eps)

    def input_shapes(self, shape: Shape) -> dict[str, Shape]:
        fold = self.problem(shape)
        return {"conv_weight": shape} | dict.fromkeys(self.inputs[1:], (fold.groups * fold.period,))

    def _check(self, a: Arrays) -> Fold:
        fold, shapes = _describe(self, a["conv_weight"].shape)
        for name, array in a.items():
            if array.shape != shapes[name]:
                why = f"one value per output channel on axis {self.channel_axis} of conv_weight"
                check_shape(name, array, shapes[name], why)
        return fold

    def _check_differentiable(self) -> None:
        raise InputError("fold_batch_norm prepares weights for inference; it has no backward pass")

    def _forward(self, backend: Backend | Runner, a: Arrays, out: Array | None) -> Arrays:
        fold = self._check(a)
        w = a["conv_weight"]
        folded_w = destination(out, w.shape, w.dtype, a.values(), in_place=w)
        if isinstance(backend, Runner):
            folded_b = textbook.forward(backend, fold, self.library, a, folded_w)
        else:
            parameter = parameter_type(backend, a, w.dtype)
            t = {name: packed(a[name], parameter) for name in a if name != "conv_weight"}
            folded_b = allocate(t["running_mean"].size, parameter)
            backend.fold(
                fold,
                packed(w, w.dtype),
                t.get("conv_bias"),
                Affine(t.get("weight"), t.get("bias")),
                Stats(t["running_mean"], t["running_var"], given=True),
                folded_w.reshape(-1),
                folded_b,
            )
        if folded_b.dtype != w.dtype:
            with np.errstate(over="ignore"):
                folded_b = folded_b.astype(w.dtype)
        return {"folded_weight": deliver(folded_w, out), "folded_bias": folded_b}

    def _reference_forward(self, a: Arrays) -> Arrays:
        self._check(a)
        w, mean = a["conv_weight"], a["running_mean"]
        numbers = self.channel_numbers(w.shape)
        zeros, ones = np.zeros_like(mean), np.ones_like(mean)
        b, gamma, beta = a.get("conv_bias", zeros), a.get("weight", ones), a.get("bias", zeros)
        return reference.fold(w, numbers, b, mean, a["running_var"], gamma, beta, self.eps)

    def channel_numbers(self, shape: Shape) -> Array:
        """The output channel of each weight, shaped to broadcast against conv_weight."""
        axes = adjacent_axes("channel_axis", self.channel_axis, shape)
        return reference.output_channels(shape, axes, self.groups)


@lru_cache(maxsize=1024)
def _describe(op: FoldBatchNorm, shape: Shape) -> tuple[Fold, dict[str, Shape]]:
    return op.problem(shape), op.input_shapes(shape)
