"""Arrays without values, on which an op can be run to see which launches it makes."""

from collections.abc import Callable
from math import prod
from types import SimpleNamespace
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from normviz.geometry.arrays import DType, Shape


class NeedsHost(Exception):
    """The op looks at values, or does something else that launches cannot repeat."""


class Slot(NamedTuple):
    """Stands for the buffer that each replay puts at this place in its list."""

    number: int


class View(NamedTuple):
    """Where an array's elements lie in its buffer. Strides and the offset count elements."""

    shape: Shape
    dtype: DType
    strides: Shape
    offset: int = 0

    @classmethod
    def row(cls, size: int, dtype: DType) -> "View":
        return cls((size,), dtype, (1,))

    @classmethod
    def dense(cls, shape: Shape, dtype: DType) -> "View":
        return cls(shape, dtype, tuple(prod(shape[axis + 1 :]) for axis in range(len(shape))))

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def is_dense(self) -> bool:
        """Does it fill its buffer from the start, in row-major order?"""
        steps = zip(
            self.shape, self.strides, self.dense(self.shape, self.dtype).strides, strict=True
        )
        return not self.offset and all(n == 1 or step == dense for n, step, dense in steps)


Pack = Callable[[Slot, View, DType], "Placeholder"]  # adds a launch that makes a dense copy


class Placeholder(NDArrayOperatorsMixin):
    """A dense array with as much of numpy's interface as the ops use. The rest raises NeedsHost."""

    flags = SimpleNamespace(aligned=True, c_contiguous=True)

    def __init__(self, slot: Slot, shape: Shape, dtype: DType, pack: Pack) -> None:
        self.slot, self.shape, self.dtype, self._pack = slot, shape, dtype, pack
        self.size = prod(shape)
        self.nbytes = self.size * dtype.itemsize

    def reshape(self, *lengths: Any) -> "Placeholder":
        shape = np.broadcast_to(0, self.size).reshape(*lengths).shape  # numpy resolves a −1
        return Placeholder(self.slot, shape, self.dtype, self._pack)

    def ravel(self) -> "Placeholder":
        return self.reshape(-1)

    def squeeze(self) -> "Placeholder":
        return self.reshape(tuple(n for n in self.shape if n != 1))

    def astype(self, dtype: Any, copy: bool = True) -> "Placeholder":
        if dtype == self.dtype and not copy:
            return self
        row = View.row(self.size, self.dtype)
        return self._pack(self.slot, row, np.dtype(dtype)).reshape(self.shape)

    def repeat(self, times: int) -> "Placeholder":
        repeated = View((self.size, times), self.dtype, (1, 0))
        return self._pack(self.slot, repeated, self.dtype).ravel()

    def _needs_host(self, *arguments: Any, **options: Any) -> NoReturn:
        raise NeedsHost

    __getattr__ = __getitem__ = __setitem__ = _needs_host
    __array__ = __array_function__ = __array_ufunc__ = _needs_host
