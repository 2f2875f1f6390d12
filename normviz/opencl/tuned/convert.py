"""Launching kernels/tuned/convert.cl."""

from math import prod
from typing import Any, Protocol

import numpy as np

from normviz.geometry.arrays import FLOAT32, DType, Shape
from normviz.opencl import build
from normviz.opencl.job import Job
from normviz.opencl.runtime import Launch
from normviz.opencl.tuned.tile_plans import GROUP
from normviz.opencl.tuned.tiles import ceil_div, power_below


class View(Protocol):
    """Where an array lies in its buffer, in elements."""

    @property
    def shape(self) -> Shape: ...
    @property
    def dtype(self) -> DType: ...
    @property
    def strides(self) -> Shape: ...
    @property
    def offset(self) -> int: ...


def launch(job: Job, source: Any, source_view: View, target: Any, target_view: View) -> None:
    """Copy one view into another of the same shape. Both hold floats, or both integers."""
    lengths = source_view.shape or (1,)
    views = (_longs(v.offset, *(v.strides or (0,))) for v in (source_view, target_view))
    flags = _type_flags(source_view.dtype, target_view.dtype) | {"RANK": len(lengths)}
    group = min(GROUP, power_below(job.target.group_limit))
    groups = ceil_div(prod(lengths), group)
    kernel = Launch("convert.cl", "convert", build.frozen(flags), groups, group)
    job.launch(kernel, _longs(*lengths, prod(lengths)), *views, source, target)


def _longs(*fields: int) -> bytes:
    return np.array(fields, np.int64).tobytes()


def _type_flags(source: DType, target: DType) -> dict[str, Any]:
    if source != target and source.kind not in "iu":
        return build.type_flags(source, target) | {"AS_INTEGERS": False}
    source_bits, target_bits = (
        "u" * (dtype.kind != "i") + build.INTEGERS[dtype.itemsize] for dtype in (source, target)
    )
    bits = {"IN_BITS": source_bits, "OUT_BITS": target_bits, "AS_INTEGERS": True}
    return build.type_flags(FLOAT32) | bits
