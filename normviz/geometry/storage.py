"""How cells lie in memory: their types, and rows that may be padded."""

import os
import weakref
from collections import deque
from contextlib import suppress
from math import prod
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from normviz.errors import InputError

Array = NDArray[Any]
Arrays = dict[str, Array]
DType = np.dtype[Any]
Shape = tuple[int, ...]

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
FLOATS: dict[str, DType] = {
    "float32": FLOAT32,
    "float16": np.dtype(np.float16),
    "bfloat16": np.dtype(ml_dtypes.bfloat16),
    "float64": FLOAT64,
}
TYPES: dict[str, DType] = FLOATS | {"int8": np.dtype(np.int8), "uint8": np.dtype(np.uint8)}
_FLOAT_TYPES = frozenset(FLOATS.values())

# With NORMVIZ_POISON=1 every output starts as NaN, so a cell that no kernel wrote shows.
POISON = os.environ.get("NORMVIZ_POISON") == "1"

CACHE_LINE, PAGE = 64, 4096
RECYCLED = range(2**20, 2**28)  # bytes of an output whose memory is kept for the next
_spare: deque[Array] = deque(maxlen=2)


def compute_type(storage: DType) -> DType:
    """The type of sums, statistics and parameters: the 16-bit types only store."""
    return FLOAT64 if storage == FLOAT64 else FLOAT32


def float_array(name: str, value: Any) -> Array:
    """`value` as an array of a storage type, in this machine's byte order."""
    if type(value) is np.ndarray and value.dtype in _FLOAT_TYPES:
        return value
    if isinstance(value, np.ma.MaskedArray):
        raise InputError(f"{name} is a masked array; choose what to fill it with: {name}.filled()")
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} is not an array of numbers: {error}") from None
    if array.dtype.kind in "iu" and isinstance(value, int | list | tuple):
        return array.astype(FLOAT64)  # weight=2 and [1, 3] are numbers, not quantised data
    native = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
    if native not in _FLOAT_TYPES:
        raise InputError(
            f"{name} has type {array.dtype}; it must be one of {', '.join(FLOATS)}. "
            f'Convert it with {name}.astype("float32").'
        )
    return array.astype(native, copy=False)


def _take_spare(size: int) -> Array:
    with suppress(IndexError):  # another thread took the last. Each deque operation is atomic
        for _ in range(len(_spare)):
            if (block := _spare.pop()).size == size:
                return block
            _spare.appendleft(block)
    return np.empty(size, np.uint8)


def _recycled(nbytes: int, dtype: DType) -> Array:
    """Cells that start on a page, in the memory of a dead output of this size if one is kept.

    The system zeroes fresh pages as they are first touched, which takes as long as a whole op.
    """
    block = _take_spare(nbytes + PAGE)
    # x usually starts just after a page does. If y were a little further into its page, the CPU
    # would take each read of x for a read of what it has just written, and wait.
    start = -block.ctypes.data % PAGE
    # Through a memoryview, so that every view of the result keeps `cells` alive, not `block`.
    cells = np.frombuffer(block.data[start : start + nbytes], dtype)
    weakref.finalize(cells, _spare.append, block).atexit = False
    return cells


def check_room(nbytes: int) -> None:
    """A system may promise more memory than it has, and kill the process that then uses it."""
    if nbytes > 2**30:
        import psutil

        if nbytes > psutil.virtual_memory().total:
            raise MemoryError


def allocate(shape: Shape | int, dtype: DType) -> Array:
    """An output for a kernel to fill."""
    nbytes = (prod(shape) if isinstance(shape, tuple) else shape) * dtype.itemsize
    check_room(nbytes)
    large = RECYCLED.start <= nbytes < RECYCLED.stop
    array = _recycled(nbytes, dtype).reshape(shape) if large else np.empty(shape, dtype)
    if POISON:
        array.fill(113 if dtype.kind in "iu" else np.nan)
    return array


class Rows(NamedTuple):
    """A tensor in memory. Cell number i is at cells[i // width * pitch + i % width]."""

    cells: Array  # one axis, contiguous, from the first cell to the last with the padding between
    width: int  # cells in a row; all of them if the tensor is dense
    pitch: int  # cells from the start of one row to the start of the next

    @property
    def dense(self) -> bool:
        return self.width == self.pitch


def rows_of(array: Array) -> Rows | None:
    """The array's own memory as evenly spaced rows, or None if it does not lie that way."""
    flags = array.flags
    if not flags.aligned:
        return None
    if flags.c_contiguous:
        return Rows(array.ravel(), array.size, array.size)
    axes = [(n, step) for n, step in zip(array.shape, array.strides, strict=True) if n > 1]
    width = 1
    while axes[-1][1] == width * array.itemsize:
        width *= axes.pop()[0]
    pitch, count = axes[-1][1] // array.itemsize, 1
    while axes and axes[-1][1] == count * pitch * array.itemsize:
        count *= axes.pop()[0]
    if axes or width == 1 or pitch < width:
        return None
    return Rows(as_strided(array, ((count - 1) * pitch + width,), (array.itemsize,)), width, pitch)


def readable_rows(array: Array) -> Rows:
    """Padded rows are read where they are. Any other arrangement is packed first."""
    return rows_of(array) or Rows(array.flatten(), array.size, array.size)


def packed(array: Array, dtype: DType) -> Array:
    """The cells in one contiguous axis of type `dtype`, copied only if need be."""
    flat = np.asarray(array, dtype).ravel()
    return flat if flat.flags.aligned else flat.copy()
