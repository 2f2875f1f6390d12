"""Checks on the arrays that a caller gives an op, and where its result is written."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from normviz.allocator import allocate
from normviz.errors import InputError
from normviz.geometry.arrays import Array, DType, Shape
from normviz.geometry.rows import rows_of


def check_names(
    op: str, what: str, given: Mapping[str, Any], known: Iterable[str], needed: Iterable[str]
) -> None:
    for name in given:
        if name not in known:
            raise InputError(f"{op} has no {what} {name!r}; it takes {', '.join(known)}")
    for name in needed:
        if name not in given:
            raise InputError(f"{op} needs the {what} {name}; it takes {', '.join(known)}")


def check_shape(name: str, array: Array, shape: Shape, why: str) -> None:
    if array.shape != shape:
        raise InputError(f"{name} has shape {array.shape}; it must be {shape}, {why}")


def check_out(out: Any, shape: Shape, dtype: DType) -> None:
    if not isinstance(out, np.ndarray):
        raise InputError(
            f"out is a {type(out).__name__}; it must be a numpy array, "
            "or a tensor on the CPU that needs no gradients"
        )
    check_like_result(out, shape, dtype)
    if not out.flags.writeable:
        raise InputError("out is read-only; it must be an array that can be written")


def check_like_result(out: Any, shape: Shape, dtype: DType) -> None:
    check_shape("out", out, shape, "like the result")
    if out.dtype != dtype:
        raise InputError(f"out has type {out.dtype}; it must be {dtype}, like the result")


def destination(
    out: Array | None,
    shape: Shape,
    dtype: DType,
    inputs: Iterable[Array],
    in_place: Array | None = None,
    padded: bool = False,
) -> Array:
    """Where the kernel writes: `out` if that is safe, else a new array to `deliver` from."""
    if out is None:
        return allocate(shape, dtype)
    check_out(out, shape, dtype)
    rows = rows_of(out)
    fits = rows is not None and (padded or rows.dense)
    overlaps = (a for a in inputs if np.may_share_memory(a, out))
    if fits and all(a is in_place and _same_cells(a, out) for a in overlaps):
        return out
    return allocate(shape, dtype)


def _same_cells(a: Array, b: Array) -> bool:
    return a is b or (a.dtype, a.strides, a.ctypes.data) == (b.dtype, b.strides, b.ctypes.data)


def deliver(y: Array, out: Array | None) -> Array:
    if out is None or out is y:
        return y
    out[...] = y
    return out
