"""Max and average pooling, over one to three spatial axes."""

from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from math import prod
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from normviz.allocator import allocate
from normviz.errors import InputError
from normviz.geometry import windows as geometry
from normviz.geometry.arrays import Array, Arrays, Shape
from normviz.geometry.backend import Backend
from normviz.geometry.indices import NO_ELEMENT, STRAY, places_in_windows
from normviz.geometry.rows import packed, readable_rows
from normviz.geometry.windows import Axis, Pool, per_axis
from normviz.ops.arguments import check_shape, deliver, destination
from normviz.ops.base import Op
from normviz.ops.fields import FLAG, PADS, SIZES, library_param, one_of, or_else, param
from normviz.ops.norms import layout_param
from normviz.reference import pools as reference
from normviz.textbook import pools
from normviz.textbook.production import mnn
from normviz.textbook.program import Runner

INDEX = np.dtype(np.int64)


@dataclass(frozen=True, repr=False)
class PoolOp(Op):
    """Each window of a plane gives one number. A pool only says where its windows lie."""

    inputs: ClassVar[tuple[str, ...]] = ("x",)
    averages: ClassVar[bool]  # or takes the maximum

    if TYPE_CHECKING:  # each pool declares it, so that it can be given by position

        @property
        def layout(self) -> str: ...

    def axes(self, shape: Shape) -> tuple[Axis, ...]:
        """Where the windows lie along each spatial axis of x, for the kernels."""
        raise NotImplementedError

    def box(self, shape: Shape) -> reference.Box:
        """The same for the reference and the verdict, worked out separately."""
        raise NotImplementedError

    def output_shape(self, shape: Shape) -> Shape:
        return _describe(self, shape)[1]

    def _rules(self) -> tuple[bool, bool, bool]:
        """`maximum`, `count_padding` and `clamp_edges` of the problem."""
        return not self.averages, False, False

    def _forward(self, backend: Backend | Runner, a: Arrays, out: Array | None) -> Arrays:
        x = a["x"]
        pool, shape = _describe(self, x.shape)
        y = destination(out, shape, x.dtype, [x])
        indices = allocate(shape, INDEX) if "indices" in self.outputs else None
        if not x.size:
            pass
        elif not isinstance(backend, Runner):
            flat = None if indices is None else indices.reshape(-1)
            backend.pool_forward(pool, readable_rows(x), y.reshape(-1), flat)
        elif getattr(self, "library", None) == "mnn" and mnn.runs(pool) and indices is None:
            mnn.forward(backend, pool, self.layout, x, y)
        else:
            pools.forward(backend, pool, self.layout, x, y, indices)
        results = {"y": deliver(y, out)}
        return results if indices is None else results | {"indices": indices}

    def _backward(self, backend: Backend | Runner, a: Arrays, fixed_stats: bool) -> Arrays:
        x = a["x"]
        pool, shape = _describe(self, x.shape)
        check_shape("dy", a["dy"], shape, "like y")
        dx = allocate(x.shape, x.dtype)
        if not x.size:
            pass
        elif isinstance(backend, Runner):
            pools.backward(backend, pool, self.layout, x, a["dy"].astype(x.dtype, copy=False), dx)
        else:
            backend.pool_backward(pool, readable_rows(x), packed(a["dy"], x.dtype), dx.reshape(-1))
        return {"dx": dx}

    def _reference_forward(self, a: Arrays) -> Arrays:
        _describe(self, a["x"].shape)
        results = self._pool(reference.to_nchw(a["x"], self.layout), self.box(a["x"].shape))
        return {name: reference.from_nchw(y, self.layout) for name, y in results.items()}

    def _reference_backward(self, a: Arrays, fixed_stats: bool) -> Arrays:
        check_shape("dy", a["dy"], self.output_shape(a["x"].shape), "like y")
        x, dy = (reference.to_nchw(a[name], self.layout) for name in ("x", "dy"))
        dx = self._unpool(x, dy, self.box(a["x"].shape))
        return {"dx": reference.from_nchw(dx, self.layout)}

    def _pool(self, x: Array, box: reference.Box) -> Arrays:
        if self.averages:
            return {"y": reference.avg_pool(x, box, count_include_pad=self._rules()[1])}
        indices = {"indices": reference.max_indices(x, box)} if "indices" in self.outputs else {}
        return {"y": reference.max_pool(x, box)} | indices

    def _unpool(self, x: Array, dy: Array, box: reference.Box) -> Array:
        if self.averages:
            return reference.avg_pool_gradient(dy, box, count_include_pad=self._rules()[1])
        return reference.max_pool_gradient(x, dy, box)


@lru_cache(maxsize=1024)
def _describe(op: PoolOp, shape: Shape) -> tuple[Pool, Shape]:
    axes = op.axes(shape)
    d, h, w = (Axis(),) * (3 - len(axes)) + axes
    P, C = geometry.planes_and_lanes(shape, op.layout)
    pool = Pool(P, d, h, w, C, *op._rules())
    if pool.taps > geometry.LONGEST_AXIS:
        raise InputError(f"{op!r} has over {geometry.LONGEST_AXIS:,} taps in a window")
    return pool, geometry.pooled_shape(shape, op.layout, axes)


@dataclass(frozen=True, repr=False)
class SlidingPool(PoolOp):
    """One window slides over each plane and leaves one number at each stop."""

    kernel: Any = param(or_else(SIZES, "global"), "Elements in the window, per axis")
    stride: Any = param(or_else(SIZES, None), "The step between windows; unset, the kernel", None)
    padding: Any = param(or_else(PADS, "same_upper", "same_lower"), "Elements around the plane", 0)
    dilation: Any = param(SIZES, "The step between a window's elements", 1)
    ceil_mode: bool = param(FLAG, "Keep a last window that hangs over the edge", False)
    layout: str = layout_param("nc4hw4")
    library: str | None = library_param("mnn")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.kernel == "global" and (self.padding, self.dilation) != (0, 1):
            raise InputError(
                f"padding is {self.padding} and dilation {self.dilation}; "
                'kernel="global" covers the plane, so leave both unset'
            )

    def window(self, shape: Shape) -> reference.Window:
        """The parameters with one entry per spatial axis of x."""
        space = geometry.spatial_sizes(shape, self.layout)
        kernel = space if self.kernel == "global" else per_axis("kernel", self.kernel, len(space))
        stride = per_axis("stride", self.stride or kernel, len(space))
        padding = self.padding
        if not isinstance(padding, str):
            sides = per_axis("padding", padding, len(space))
            padding = tuple(p if isinstance(p, tuple) else (p, p) for p in sides)
        dilation = per_axis("dilation", self.dilation, len(space))
        return reference.Window(kernel, stride, dilation, padding, self.ceil_mode)

    def box(self, shape: Shape) -> reference.Box:
        """What each output reads along each spatial axis, for the reference and the verdict."""
        space = geometry.spatial_sizes(shape, self.layout)
        return reference.sliding(self.window(shape), space, clamp=self._rules()[2])

    def axes(self, shape: Shape) -> tuple[Axis, ...]:
        """How the window slides along each spatial axis of x."""
        space, window = geometry.spatial_sizes(shape, self.layout), self.window(shape)
        padding = per_axis("padding", window.padding, len(space))
        each = zip(space, window.kernel, window.stride, window.dilation, padding, strict=True)
        return tuple(geometry.slide(*axis, self.ceil_mode) for axis in each)


class MaximumPool(PoolOp):
    """A pool whose backward pass may take the indices that its forward pass saved."""

    averages: ClassVar[bool] = False
    backward_inputs: ClassVar[tuple[str, ...]] = ("dy", "indices")

    if TYPE_CHECKING:

        @property
        def return_indices(self) -> bool: ...

    @property
    def outputs(self) -> tuple[str, ...]:
        return ("y", "indices") if self.return_indices else ("y",)

    def _backward(self, backend: Backend | Runner, a: Arrays, fixed_stats: bool) -> Arrays:
        if "indices" not in a:
            return super()._backward(backend, a, fixed_stats)
        x, indices = a["x"], self._saved_indices(a)
        pool = _describe(self, x.shape)[0]
        dy, dx = packed(a["dy"], x.dtype), allocate(x.shape, x.dtype)
        if not x.size:
            pass
        elif isinstance(backend, Runner):
            self._check_indices(a, indices)
            pools.scatter(backend, pool, self.layout, indices, dy.reshape(indices.shape), dx)
        elif not backend.pool_scatter(pool, packed(indices, INDEX), dy, dx.reshape(-1)):
            self._check_indices(a, indices)
        return {"dx": dx}

    def _reference_backward(self, a: Arrays, fixed_stats: bool) -> Arrays:
        if "indices" not in a:
            return super()._reference_backward(a, fixed_stats)
        a = a | {"indices": a["indices"].astype(INDEX)}
        indices = self._saved_indices(a)
        self._check_indices(a, indices)
        x, dy, indices = (reference.to_nchw(v, self.layout) for v in (a["x"], a["dy"], indices))
        return {"dx": reference.from_nchw(reference.scatter(x.shape[2:], indices, dy), self.layout)}

    def _saved_indices(self, a: Arrays) -> Array:
        """The indices, counted within their planes."""
        for name in ("dy", "indices"):
            check_shape(name, a[name], self.output_shape(a["x"].shape), "like y")
        return a["indices"]

    def _check_indices(self, a: Arrays, in_planes: Array) -> None:
        places = places_in_windows(_describe(self, a["x"].shape)[0], in_planes)
        strays = np.flatnonzero(places == STRAY)
        if strays.size:
            first = [int(k) for k in np.unravel_index(strays[0], in_planes.shape)]
            over_tensor = getattr(self, "index_over", "") == "tensor"
            counted = "over the NCHW tensor" if over_tensor else "within a plane"
            raise InputError(
                f"indices{first} is {a['indices'].flat[strays[0]]}, which is no element of that "
                f"output's window ({strays.size:,} of {places.size:,} are not). {self!r} counts "
                f"indices {counted}; check index_over, and that the forward pass had this window"
            )


@dataclass(frozen=True, repr=False)
class MaxPool(SlidingPool, MaximumPool):
    """The largest element of each window. NaN wins, and a tie goes to the first element."""

    name: ClassVar[str] = "max_pool"
    title: ClassVar[str] = "Max pool"

    return_indices: bool = param(FLAG, "Also return where each maximum lies in its plane", False)
    _: KW_ONLY
    border: str = param(
        one_of("skip", "clamp"), "A tap outside is skipped, or reads the nearest element", "skip"
    )
    index_over: str = param(
        one_of("plane", "tensor"), "Indices count within a plane, or over the NCHW tensor", "plane"
    )

    def _rules(self) -> tuple[bool, bool, bool]:
        return True, False, self.border == "clamp"

    def _check_differentiable(self) -> None:
        if self.border == "clamp":
            raise InputError("border is 'clamp', which is for inference; backward needs 'skip'")

    def _numbered(self, indices: Array, nchw_shape: Shape) -> Array:
        if self.index_over == "plane":
            return indices
        return reference.over_tensor(indices, prod(nchw_shape[2:]))

    def _forward(self, backend: Backend | Runner, a: Arrays, out: Array | None) -> Arrays:
        results = super()._forward(backend, a, out)
        if self.return_indices and self.index_over == "tensor":
            x, indices = (reference.to_nchw(v, self.layout) for v in (a["x"], results["indices"]))
            indices = reference.from_nchw(self._numbered(indices, x.shape), self.layout)
            results["indices"] = np.ascontiguousarray(indices)
        return results

    def _pool(self, x: Array, box: reference.Box) -> Arrays:
        results = super()._pool(x, box)
        if self.return_indices:
            results["indices"] = self._numbered(results["indices"], x.shape)
        return results

    def _saved_indices(self, a: Arrays) -> Array:
        shape, indices = a["x"].shape, super()._saved_indices(a)
        if self.index_over == "plane":
            return indices
        zeros = reference.to_nchw(np.zeros(indices.shape, INDEX), self.layout)
        starts = reference.over_tensor(zeros, prod(geometry.spatial_sizes(shape, self.layout)))
        starts = reference.from_nchw(starts, self.layout)
        unplaced = np.where(indices == NO_ELEMENT, NO_ELEMENT, STRAY)
        return np.where(indices >= starts, indices - starts, unplaced)


@dataclass(frozen=True, repr=False)
class AvgPool(SlidingPool):
    """The mean of each window."""

    name: ClassVar[str] = "avg_pool"
    title: ClassVar[str] = "Average pool"
    averages: ClassVar[bool] = True

    count_include_pad: bool = param(FLAG, "Count padding in the divisor", True)

    def _rules(self) -> tuple[bool, bool, bool]:
        return False, self.count_include_pad, False
