"""What the five norms share. Each norm only says which cells share statistics."""

from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from math import inf, prod
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from normviz.errors import InputError
from normviz.geometry.backend import Affine, Backend, Running, Stats
from normviz.geometry.sets import Method, Norm, Sets
from normviz.geometry.storage import (
    TYPES,
    Array,
    Arrays,
    DType,
    Rows,
    Shape,
    allocate,
    compute_type,
    packed,
    readable_rows,
)
from normviz.ops.base import Op, check_shape, deliver, destination
from normviz.ops.fields import BOUNDS, one_of, param
from normviz.reference import norms as reference

SUMMATIONS = one_of("auto", "serial", "funnel", "interleaved", "sequential")
VARIANCES = one_of("auto", "two_pass", "one_pass", "welford")
ACCUMULATORS = one_of("auto", "float16", "float32", "float64")
GROUP_SIZES = one_of(*(2**k for k in range(11)))
GRADIENTS = one_of("exact", "uncentred", "keep_mean")


@dataclass(frozen=True, repr=False)
class NormOp(Op):
    """y = (x − mean)/√(var + eps)·weight + bias."""

    inputs: ClassVar[tuple[str, ...]] = ("x", "weight", "bias")
    backward_inputs: ClassVar[tuple[str, ...]] = ("dy", "mean", "var")
    centre: ClassVar[bool] = True
    scalar_affine: ClassVar[bool] = False  # may one number serve as the weight or the bias?

    _: KW_ONLY
    clamp: tuple[float, float] | None = param(BOUNDS, "Bounds on y: (0, inf) is ReLU", None)
    summation: str = param(SUMMATIONS, "How a work-group joins its sums", "auto", lesson=True)
    variance: str = param(VARIANCES, "How the variance is found", "auto", lesson=True)
    accumulator: str = param(ACCUMULATORS, "The type of the statistics' sums", "auto", lesson=True)
    group_size: int = param(GROUP_SIZES, "Items that share one sum", 256, lesson=True)
    lanes: int = param(one_of(1, 2, 4, 8), "Cells that an item adds at once", 1, lesson=True)
    gradient: str = param(GRADIENTS, "How dx is found", "exact", lesson=True)
    addressing: str = param(
        one_of("strided", "dense"), "dense ignores row padding: a bug", "strided", lesson=True
    )

    if TYPE_CHECKING:  # each norm declares it, so that it can be given by position

        @property
        def eps(self) -> float: ...

    def sets(self, shape: Shape) -> Sets:
        """Which cells share statistics, for the kernels. Raises InputError on a bad shape."""
        raise NotImplementedError

    def grouping(self, shape: Shape) -> reference.Grouping:
        """The same for the reference, worked out separately so that a slip in one shows."""
        raise NotImplementedError

    def stats_shape(self, shape: Shape) -> Shape:
        raise NotImplementedError

    def affine_shape(self, shape: Shape) -> Shape:
        raise NotImplementedError

    @property
    def outputs(self) -> tuple[str, ...]:
        return ("y", "mean", "var") if self.centre else ("y", "var")

    @property
    def stored_stats(self) -> bool:
        """Does the op read running statistics instead of measuring x?"""
        return False

    @property
    def scale(self) -> float:
        return 1.0

    def input_shapes(self, shape: Shape) -> dict[str, Shape]:
        _describe(self, shape)
        return {"x": shape} | dict.fromkeys(self.inputs[1:], self.affine_shape(shape))

    def _check(self, a: Arrays) -> tuple[Norm, Shape]:
        shape = a["x"].shape
        norm, stats_shape, affine_shape = _describe(self, shape)
        for name, array in a.items():
            if name in ("x", "dy"):
                if array.shape != shape:
                    check_shape(name, array, shape, "like x")
            elif name in ("mean", "var"):
                # Frameworks save these flat or with the reduced axes kept.
                if array.squeeze().shape not in (_squeezed(stats_shape), (prod(stats_shape),)):
                    check_shape(name, array, stats_shape, "one value per set of cells")
            elif array.shape != affine_shape and not (self.scalar_affine and array.size == 1):
                check_shape(name, array, affine_shape, f"for {self!r} on x of shape {shape}")
        if self.centre and ("mean" in a) != ("var" in a):
            raise InputError("only one of mean and var was given; give both or neither")
        return norm, stats_shape

    def _saved(self, a: Arrays) -> tuple[Array, Array] | None:
        """The statistics that the caller supplied, if any."""
        if self.stored_stats:
            return a["running_mean"], a["running_var"]
        if "var" not in a:
            return None
        return a["mean"] if self.centre else np.zeros_like(a["var"]), a["var"]

    def _stats(self, a: Arrays, norm: Norm, real: DType) -> Stats:
        if saved := self._saved(a):
            return Stats(packed(saved[0], real), packed(saved[1], real), given=True)
        return Stats(allocate(norm.sets.number, real), allocate(norm.sets.number, real), False)

    def _running(self, a: Arrays, norm: Norm, real: DType) -> Running | None:
        return None

    def _rows(self, array: Array) -> Rows:
        rows = readable_rows(array)
        if self.addressing == "dense":
            return Rows(rows.cells[: array.size], array.size, array.size)
        return rows

    def _forward(self, backend: Backend, a: Arrays, out: Array | None) -> Arrays:
        norm, stats_shape = self._check(a)
        x, real = a["x"], compute_type(a["x"].dtype)
        y = destination(out, x.shape, self.y_type(x.dtype), a.values(), in_place=x, padded=True)
        affine = Affine(_table(a, "weight", norm, real), _table(a, "bias", norm, real))
        stats, running = self._stats(a, norm, real), self._running(a, norm, real)
        if x.size:
            backend.norm_forward(norm, self._rows(x), affine, stats, self._rows(y), running)
        results = {"y": deliver(y, out)}
        if not stats.given:
            if self.centre:
                results["mean"] = stats.mean.reshape(stats_shape)
            results["var"] = stats.var.reshape(stats_shape)
        if running:
            results |= {"new_running_mean": running.new_mean, "new_running_var": running.new_var}
        return results

    def _backward(self, backend: Backend, a: Arrays, fixed_stats: bool) -> Arrays:
        norm, _ = self._check(a)
        x, real = a["x"], compute_type(a["x"].dtype)
        dy, dx = a["dy"].astype(x.dtype, copy=False), allocate(x.shape, x.dtype)
        size = norm.sets.period * norm.sets.pack
        make = allocate if x.size else np.zeros
        grads = Affine(
            make(size, real) if "weight" in a else None, make(size, real) if "bias" in a else None
        )
        if x.size:
            weight, stats = _table(a, "weight", norm, real), self._stats(a, norm, real)
            fixed = fixed_stats or self.stored_stats
            rows = self._rows(x), self._rows(dy)
            backend.norm_backward(norm, *rows, weight, stats, fixed, dx.reshape(-1), grads)
        results = {"dx": dx}
        if grads.weight is not None:
            results["dweight"] = _like(grads.weight, a["weight"])
        if grads.bias is not None:
            results["dbias"] = _like(grads.bias, a["bias"])
        return results

    def _check_differentiable(self) -> None:
        for name in ("clamp", "src_scale", "dst_scale", "out_dtype"):
            if getattr(self, name, None) not in (None, 1.0):
                raise InputError(
                    f"{name} is {getattr(self, name)}, which is for inference; "
                    "backward needs an op that leaves it unset"
                )

    def _reference_terms(self, a: Arrays) -> tuple[reference.Grouping, Arrays]:
        """The formula's terms, shaped so that they broadcast against each other."""
        self._check(a)
        view = self.grouping(a["x"].shape)
        x = a["x"].reshape(view.shape)
        if saved := self._saved(a):
            mean, var = (s.reshape(view.stats) for s in saved)
        else:
            mean, var = reference.moments(x, view.axes, self.centre)
        terms = {"mean": mean, "var": var, "x_hat": reference.standardise(x, mean, var, self.eps)}
        for name, missing in (("weight", 1.0), ("bias", 0.0)):
            value = a.get(name, np.array(missing))
            terms[name] = value.reshape(() if value.size == 1 else view.affine)
        return view, terms

    def _reference_forward(self, a: Arrays) -> Arrays:
        _, t = self._reference_terms(a)
        shape = a["x"].shape
        y = (t["x_hat"] * t["weight"] + t["bias"]) * self.scale
        if self.clamp:
            y = np.clip(y, *self.clamp)
        if (y_type := self.y_type(TYPES["float64"])).kind in "iu":
            y = reference.quantise(y, y_type.name)
        stats = {n: t[n].reshape(self.stats_shape(shape)) for n in self.outputs if n in t}
        return {"y": y.reshape(shape)} | stats

    def _reference_backward(self, a: Arrays, fixed_stats: bool) -> Arrays:
        view, t = self._reference_terms(a)
        dy, x_hat, r = a["dy"].reshape(view.shape), t["x_hat"], 1 / np.sqrt(t["var"] + self.eps)
        fixed = fixed_stats or self.stored_stats
        dx = reference.input_gradient(dy * t["weight"], x_hat, r, view.axes, self.centre, fixed)
        results = {"dx": dx.reshape(a["x"].shape)}
        for name, terms in (("weight", dy * x_hat), ("bias", dy)):
            if name in a:
                results[f"d{name}"] = _like(
                    reference.parameter_gradient(terms, view.affine), a[name]
                )
        return results


@lru_cache(maxsize=1024)
def _describe(op: NormOp, shape: Shape) -> tuple[Norm, Shape, Shape]:
    """All that follows from the op and the shape alone. Cached, since small calls feel it."""
    sets = op.sets(shape)
    if sets.n == 0:
        raise InputError(f"x has shape {shape}, which leaves {op.name} no cells to average over")
    method = Method(*(getattr(op, name) for name in Method._fields))
    norm = Norm(sets, method, op.centre, op.eps, op.scale, *(op.clamp or (-inf, inf)))
    return norm, op.stats_shape(shape), op.affine_shape(shape)


def _squeezed(shape: Shape) -> Shape:
    return tuple(n for n in shape if n != 1)


def _table(a: Arrays, name: str, norm: Norm, real: DType) -> Array | None:
    """A weight or a bias as the kernels read it: a scalar stands for every channel."""
    if name not in a:
        return None
    table, size = packed(a[name], real), norm.sets.period * norm.sets.pack
    return table if table.size == size else table.repeat(size)


def _like(gradient: Array, parameter: Array) -> Array:
    """A gradient in its parameter's shape and type. A scalar collects every channel's."""
    if gradient.shape == parameter.shape and gradient.dtype == parameter.dtype:
        return gradient
    if gradient.size != parameter.size:
        gradient = np.asarray(gradient.sum(dtype=np.float64))
    with np.errstate(over="ignore"):
        return gradient.reshape(parameter.shape).astype(parameter.dtype, copy=False)
