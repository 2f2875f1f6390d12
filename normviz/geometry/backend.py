"""What a backend must do. Ops check the arguments and allocate the outputs first.

Tensors come as `Rows` and are never empty. All other arrays are contiguous, have one axis
and hold the compute type. A missing weight is 1 and a missing bias is 0. An output shares
no memory with an input, except that y may be exactly x in a norm or a fold.

A backend that `takes_16_bit_parameters` may get all of a layer's parameters in the type of x
instead: the weight, the bias, their gradients, the old running statistics and a fold's biases.
"""

from typing import NamedTuple, Protocol

from normviz.geometry.arrays import Array
from normviz.geometry.rows import Rows
from normviz.geometry.sets import Norm
from normviz.geometry.windows import Pool


class Stats(NamedTuple):
    """One mean and one variance per set. RMSNorm's mean is all zeros."""

    mean: Array
    var: Array
    given: bool  # read them; otherwise find them from x and write them


class Running(NamedTuple):
    """new = (1 − momentum)·old + momentum·batch, with the batch's var times `correction`."""

    momentum: float
    correction: float
    mean: Array
    var: Array
    new_mean: Array
    new_var: Array


class Affine(NamedTuple):
    """A weight and a bias, or their gradients."""

    weight: Array | None
    bias: Array | None


class Residual(NamedTuple):
    """Added to x as it is read, in the compute type. Both arrays are dense, with the type of x."""

    values: Array | None = None
    sum: Array | None = None  # receives x + residual in a forward pass


NO_RESIDUAL = Residual()


class Fold(NamedTuple):
    """View the weights as (groups, outer, period, step). [g, :, c, :] is channel g·period + c."""

    groups: int
    outer: int
    period: int
    step: int
    eps: float


class Backend(Protocol):
    takes_16_bit_parameters: bool

    def admit(self, nbytes: int) -> None:
        """Raise InputError if a tensor of this size cannot be held."""

    def norm_forward(
        self,
        norm: Norm,
        x: Rows,
        affine: Affine,
        stats: Stats,
        y: Rows,
        running: Running | None,
        residual: Residual,
    ) -> None:
        """y may have another type than x. Integers round to even and saturate; NaN gives 0."""

    def norm_backward(
        self,
        norm: Norm,
        x: Rows,
        dy: Rows,
        weight: Array | None,
        stats: Stats,
        fixed_stats: bool,
        dx: Array,
        grads: Affine,
        residual: Array | None,
    ) -> None:
        """dy and the dense dx have the type of x. Stats that are not given need not be written."""

    def pool_forward(self, pool: Pool, x: Rows, y: Array, indices: Array | None) -> None:
        """y is dense, with the type of x. Indices are int64, flat within a plane."""

    def pool_backward(self, pool: Pool, x: Rows, dy: Array, dx: Array) -> None:
        """dy and dx are dense, with the type of x."""

    def pool_scatter(self, pool: Pool, indices: Array, dy: Array, dx: Array) -> bool:
        """A max pool's dx from saved indices, which are as `pool_forward` writes them.

        They are not checked yet, so any int64 must be safe. Return True only after seeing that
        each is −1 or lies in its own window. Otherwise the op checks them on the host.
        """

    def fold(
        self,
        fold: Fold,
        w: Array,
        b: Array | None,
        affine: Affine,
        stats: Stats,
        folded_w: Array,
        folded_b: Array,
    ) -> None:
        """w and folded_w are dense, in their storage type."""
