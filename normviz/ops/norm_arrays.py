"""A norm's arrays: checking their shapes, and converting them for the kernels and back."""

from math import prod

import numpy as np

from normviz.geometry.arrays import Array, Arrays, DType, Shape, compute_type, sum_type
from normviz.geometry.backend import Backend
from normviz.geometry.rows import packed
from normviz.geometry.sets import Norm
from normviz.ops.arguments import check_shape
from normviz.ops.base import Op
from normviz.textbook.program import Runner

PARAMETERS = ("weight", "bias", "running_mean", "running_var", "conv_bias")


def check_shapes(
    op: Op, a: Arrays, stats_shape: Shape, affine_shape: Shape, scalar_affine: bool
) -> None:
    shape = a["x"].shape
    for name, array in a.items():
        if name in ("x", "residual", "dy"):
            if array.shape != shape:
                check_shape(name, array, shape, "like x")
        elif name in ("mean", "var"):
            # Frameworks save these flat or with the reduced axes kept.
            if array.squeeze().shape not in (_squeezed(stats_shape), (prod(stats_shape),)):
                check_shape(name, array, stats_shape, "one value per set of elements")
        elif array.shape != affine_shape and not (scalar_affine and array.size == 1):
            check_shape(name, array, affine_shape, f"for {op!r} on x of shape {shape}")


def _squeezed(shape: Shape) -> Shape:
    return tuple(n for n in shape if n != 1)


def summands(a: Arrays) -> tuple[Array, Array | None]:
    """x and a dense, flat residual in one type, so that neither is rounded before they add."""
    if "residual" not in a:
        return a["x"], None
    dtype = sum_type(a["x"].dtype, a["residual"].dtype)
    return a["x"].astype(dtype, copy=False), packed(a["residual"], dtype)


def parameter_type(backend: Backend | Runner, a: Arrays, x_type: DType) -> DType:
    """The type in which the kernels get a layer's parameters, and give their gradients."""
    if isinstance(backend, Runner) or not backend.takes_16_bit_parameters:
        return compute_type(x_type)
    # A scalar's gradient is a sum over the channels, which must not be rounded first.
    like_x = all(a[name].dtype == x_type and a[name].size > 1 for name in PARAMETERS if name in a)
    return x_type if like_x else compute_type(x_type)


def affine_table(a: Arrays, name: str, norm: Norm, dtype: DType) -> Array | None:
    """A weight or a bias as the kernels read it: a scalar stands for every channel."""
    if name not in a:
        return None
    table, size = packed(a[name], dtype), norm.sets.period * norm.sets.pack
    return table if table.size == size else table.repeat(size)


def like_parameter(gradient: Array, parameter: Array) -> Array:
    """A gradient in its parameter's shape and type. A scalar collects every channel's."""
    if gradient.shape == parameter.shape and gradient.dtype == parameter.dtype:
        return gradient
    if gradient.size != parameter.size:
        gradient = np.asarray(gradient.sum(dtype=np.float64))
    with np.errstate(over="ignore"):
        return gradient.reshape(parameter.shape).astype(parameter.dtype, copy=False)
