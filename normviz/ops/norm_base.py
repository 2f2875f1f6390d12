"""What the five norms share. Each norm only says which elements share statistics."""

from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from math import inf
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from normviz.allocator import allocate
from normviz.errors import InputError
from normviz.geometry.arrays import FLOAT64, Array, Arrays, DType, Shape, compute_type
from normviz.geometry.backend import Affine, Backend, Residual, Running, Stats
from normviz.geometry.rows import as_if_dense, packed, readable_rows
from normviz.geometry.sets import Norm, Sets
from normviz.ops.arguments import deliver, destination
from normviz.ops.base import Op
from normviz.ops.fields import BOUNDS, one_of, param
from normviz.ops.norm_arrays import (
    affine_table,
    check_shapes,
    like_parameter,
    parameter_type,
    summands,
)
from normviz.reference import groupings
from normviz.reference import norms as reference
from normviz.textbook import norm_gradients, norms
from normviz.textbook.norm_problem import Method, NormProblem
from normviz.textbook.program import Runner, store

SUMMATIONS = one_of("auto", "serial", "funnel", "interleaved", "sequential")
VARIANCES = one_of("auto", "two_pass", "one_pass", "one_pass_clamped", "welford")
ACCUMULATORS = one_of("auto", "float16", "float32", "float64")
GROUP_SIZES = one_of(*(2**k for k in range(11)))
GRADIENTS = one_of("exact", "uncentred", "keep_mean")
Saved = tuple[Array, Array] | None  # a mean and a variance that the caller supplied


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
    lanes: int = param(
        one_of(1, 2, 4, 8), "Elements in one load: for two passes, and Arm", 1, lesson=True
    )
    gradient: str = param(GRADIENTS, "How dx is found", "exact", lesson=True)
    addressing: str = param(
        one_of("strided", "dense"), "dense ignores row padding: a bug", "strided", lesson=True
    )

    if TYPE_CHECKING:  # each norm declares it, so that it can be given by position

        @property
        def eps(self) -> float: ...

    def sets(self, shape: Shape) -> Sets:
        """Which elements share statistics, for the kernels. Raises InputError on a bad shape."""
        raise NotImplementedError

    def grouping(self, shape: Shape) -> groupings.Grouping:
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
        check_shapes(self, a, stats_shape, affine_shape, self.scalar_affine)
        if self.centre and ("mean" in a) != ("var" in a):
            raise InputError("only one of mean and var was given; give both or neither")
        return norm, stats_shape

    def _saved(self, a: Arrays) -> Saved:
        """The statistics that the caller supplied, if any."""
        if self.stored_stats:
            return a["running_mean"], a["running_var"]
        if "var" not in a:
            return None
        var = a["var"]
        return a["mean"] if self.centre else np.zeros(var.shape, compute_type(var.dtype)), var

    def _stats(self, a: Arrays, norm: Norm, real: DType, parameter: DType) -> Stats:
        if saved := self._saved(a):
            dtype = parameter if self.stored_stats else real
            return Stats(packed(saved[0], dtype), packed(saved[1], dtype), given=True)
        return Stats(allocate(norm.sets.number, real), allocate(norm.sets.number, real), False)

    def _running(self, a: Arrays, norm: Norm, parameter: DType) -> Running | None:
        return None

    def _normalised_axes(self, shape: Shape) -> range:
        """The axes of a norm that has no channels."""
        return range(0)

    def _textbook_problem(self, norm: Norm, x: Array) -> NormProblem:
        method = Method(*(getattr(self, name, None) for name in Method._fields))  # type: ignore[arg-type]
        arrangement = getattr(self, "layout", ""), self._normalised_axes(x.shape), norm.sets.number
        scales = getattr(self, "src_scale", 1.0), getattr(self, "dst_scale", 1.0)
        formula = self.eps, *scales, norm.low, norm.high
        return NormProblem(self.name, x.shape, x.dtype, *arrangement, method, *formula)

    def _addressed(self, array: Array) -> Array:
        return as_if_dense(array) if self.addressing == "dense" else array

    def _textbook_x(self, runner: Runner, x: Array, residual: Array | None) -> Array:
        x = self._addressed(x)
        return x if residual is None else norms.add_residual(runner, x, residual)

    def _textbook_forward(
        self,
        runner: Runner,
        norm: Norm,
        a: Arrays,
        stats: Stats,
        y: Array,
        running: Running | None,
        residual: Residual,
    ) -> None:
        problem = self._textbook_problem(norm, a["x"])
        a, y = a | {"x": self._textbook_x(runner, a["x"], residual.values)}, self._addressed(y)
        if residual.sum is not None:
            store(residual.sum, a["x"])
        if stats.given:
            norms.inference(runner, problem, a, y)
            return
        mean, var = norms.forward(runner, problem, a, y)
        store(stats.mean, mean)
        store(stats.var, var)
        if running:
            norms.update_running(runner, running, stats.mean, stats.var)

    def _forward(self, backend: Backend | Runner, a: Arrays, out: Array | None) -> Arrays:
        norm, stats_shape = self._check(a)
        x, added = summands(a)
        real, y_type = compute_type(x.dtype), self.y_type(a["x"].dtype)
        y = destination(out, x.shape, y_type, a.values(), in_place=x, padded=True)
        residual = Residual(added, None if added is None else allocate(x.size, x.dtype))
        parameter = parameter_type(backend, a, x.dtype)
        stats, running = self._stats(a, norm, real, parameter), self._running(a, norm, parameter)
        if not x.size:
            pass
        elif isinstance(backend, Runner):
            self._textbook_forward(backend, norm, a | {"x": x}, stats, y, running, residual)
        else:
            weight, bias = (
                affine_table(a, "weight", norm, parameter),
                affine_table(a, "bias", norm, parameter),
            )
            source, target = readable_rows(x), readable_rows(y)
            backend.norm_forward(
                norm, source, Affine(weight, bias), stats, target, running, residual
            )
        results = {"y": deliver(y, out)}
        if not stats.given:
            if self.centre:
                results["mean"] = stats.mean.reshape(stats_shape)
            results["var"] = stats.var.reshape(stats_shape)
        if running:
            results |= {"new_running_mean": running.new_mean, "new_running_var": running.new_var}
        if residual.sum is not None:
            results["sum"] = residual.sum.reshape(x.shape)
        return results

    def _backward(self, backend: Backend | Runner, a: Arrays, fixed_stats: bool) -> Arrays:
        norm, _ = self._check(a)
        x, residual = summands(a)
        real, parameter = compute_type(x.dtype), parameter_type(backend, a, x.dtype)
        dy, dx = a["dy"].astype(x.dtype, copy=False), allocate(x.shape, x.dtype)
        size, fixed = norm.sets.period * norm.sets.pack, fixed_stats or self.stored_stats
        make = allocate if x.size else np.zeros
        grads = Affine(*(make(size, parameter) if name in a else None for name in Affine._fields))
        if not x.size:
            pass
        elif isinstance(backend, Runner):
            problem = self._textbook_problem(norm, x)
            given = a | {"x": self._textbook_x(backend, x, residual), "dy": self._addressed(dy)}
            found = norm_gradients.backward(backend, problem, given, self._saved(a), fixed, dx)
            grads = Affine(found.get("dweight"), found.get("dbias"))
        else:
            weight = affine_table(a, "weight", norm, parameter)
            stats = self._stats(a, norm, real, parameter)
            rows = readable_rows(x), readable_rows(dy)
            backend.norm_backward(
                norm, *rows, weight, stats, fixed, dx.reshape(-1), grads, residual
            )
        results = {
            f"d{name}": like_parameter(dx, a[name]) for name in ("x", "residual") if name in a
        }
        for name, gradient in zip(("weight", "bias"), grads, strict=True):
            if name in a and gradient is not None:
                results[f"d{name}"] = like_parameter(gradient, a[name])
        return results

    def _check_differentiable(self) -> None:
        for name in ("clamp", "src_scale", "dst_scale", "out_dtype"):
            if getattr(self, name, None) not in (None, 1.0):
                raise InputError(
                    f"{name} is {getattr(self, name)}, which is for inference; "
                    "backward needs an op that leaves it unset"
                )

    def _reference_arguments(self, a: Arrays) -> tuple[groupings.Grouping, Arrays, Saved]:
        """The arrays and any saved statistics, shaped to broadcast against each other."""
        self._check(a)
        grouping = self.grouping(a["x"].shape)
        shaped: Arrays = {
            name: a[name].reshape(grouping.shape) for name in ("x", "dy") if name in a
        }
        if "residual" in a:
            shaped["x"] = shaped["x"] + a["residual"].reshape(grouping.shape)
        for name, missing in (("weight", 1.0), ("bias", 0.0)):
            value = a.get(name, np.array(missing))
            shaped[name] = value.reshape(() if value.size == 1 else grouping.affine)
        if saved := self._saved(a):
            saved = saved[0].reshape(grouping.stats), saved[1].reshape(grouping.stats)
        return grouping, shaped, saved

    def _reference_forward(self, a: Arrays) -> Arrays:
        grouping, shaped, saved = self._reference_arguments(a)
        x, weight, bias = shaped["x"], shaped["weight"], shaped["bias"]
        results = reference.forward(x, weight, bias, grouping.axes, self.eps, self.centre, saved)
        y = reference.finish(results.pop("y"), self.scale, self.clamp, self.y_type(FLOAT64))
        shape = a["x"].shape
        wanted = (name for name in self.outputs if name in results)
        stats = {name: results[name].reshape(self.stats_shape(shape)) for name in wanted}
        total = {"sum": x.reshape(shape)} if "residual" in a else {}
        return {"y": y.reshape(shape)} | stats | total

    def _reference_backward(self, a: Arrays, fixed_stats: bool) -> Arrays:
        grouping, shaped, saved = self._reference_arguments(a)
        x, dy, weight = shaped["x"], shaped["dy"], shaped["weight"]
        fixed = fixed_stats or self.stored_stats
        gradients = reference.backward(x, dy, weight, grouping, self.eps, self.centre, saved, fixed)
        results = {"dx": gradients["dx"].reshape(a["x"].shape)}
        gradients["dresidual"] = results["dx"]
        for name in ("residual", "weight", "bias"):
            if name in a:
                results[f"d{name}"] = like_parameter(gradients[f"d{name}"], a[name])
        return results


@lru_cache(maxsize=1024)
def _describe(op: NormOp, shape: Shape) -> tuple[Norm, Shape, Shape]:
    """All that follows from the op and the shape alone. Cached, since small calls feel it."""
    sets = op.sets(shape)
    if sets.n == 0:
        raise InputError(f"x has shape {shape}, which leaves {op.name} no elements to average over")
    norm = Norm(sets, op.centre, op.eps, op.scale, *(op.clamp or (-inf, inf)))
    return norm, op.stats_shape(shape), op.affine_shape(shape)
