"""Launch plans for kernels/window.cl: a pure function of the problem and the device."""

from functools import lru_cache
from math import gcd, prod
from typing import Any, NamedTuple

import numpy as np

from normviz.geometry.storage import DType
from normviz.geometry.windows import Axis, Pool
from normviz.opencl import build
from normviz.opencl.runtime import Launch, Target
from normviz.opencl.strips import ceil_div, power_above, power_below

GROUP = 128
MOST_UNROLLED_TAPS = 64
MOST_FLOAT32_TAPS = 1024  # along one axis; a longer sum is kept in float64 where there is one


class Problem(NamedTuple):
    pool: Pool
    dtype: DType
    padded: bool
    index_type: str
    target: Target

    @property
    def cells(self) -> int:
        return self.pool.P * self.pool.C * prod(a.size for a in self.pool.axes)

    @property
    def outputs_per_plane(self) -> int:
        return self.pool.C * prod(a.out for a in self.pool.axes)

    @property
    def winner_type(self) -> DType:
        return np.dtype(np.int8 if self.pool.taps <= 128 else np.int32)


class Windows(NamedTuple):
    launch: Launch  # for one plane's items; see `over`
    pool: bytes
    numbering: tuple[int, ...]
    items_per_plane: int
    index_type: str
    text: str

    def over(self, first_plane: int, planes: int) -> tuple[Launch, bytes, bytes]:
        """The launch for a slab of planes, with its first two arguments."""
        groups = ceil_div(planes * self.items_per_plane, self.launch.group_size)
        items = build.struct(self.index_type, *self.numbering, first_plane, planes)
        return self.launch._replace(groups=groups), self.pool, items


@lru_cache(maxsize=1024)
def plan(p: Problem, backward: bool, winners: bool) -> Windows:
    pool, target = p.pool, p.target
    D, H, W = (a.size if backward else a.out for a in pool.axes)
    large = p.cells >= target.large
    built_in = large and pool.taps <= MOST_UNROLLED_TAPS
    channels, lanes = _lanes(p, W, large)
    rows = _rows(p, H, backward, channels) if built_in else 1
    per_position = ceil_div(pool.C, lanes)
    vectors = W * per_position if channels else ceil_div(W * pool.C, lanes)
    whole_vectors = (pool.C if channels else W * pool.C) % lanes == 0
    flags = build.type_flags(p.dtype) | {
        "IDX": p.index_type,
        "V": lanes,
        "ROWS": rows,
        "CHANNELS": channels,
        "ALIGNED": large and whole_vectors and not target.cpu and not p.padded,
        "PADDED": p.padded and not backward,
        "MAXIMUM": pool.maximum,
        "WINNERS": winners,
        "WINNER": "char" if p.winner_type.itemsize == 1 else "int",
    }
    if not pool.maximum and target.fp64 and max(a.kernel for a in pool.axes) > MOST_FLOAT32_TAPS:
        flags["ACC"] = "double"
    if built_in:
        flags |= _built_in(p, backward, channels)
    name = "pool_backward" if backward else "pool_forward"
    group = 1 if target.cpu and not large else min(GROUP, power_below(target.group_limit))
    launch = Launch(f"{name}.cl", name, build.frozen(flags), 0, group)
    numbers = (*pool.d, *pool.h, *pool.w, pool.C, pool.count_padding, pool.clamp_edges)
    lengths = vectors, ceil_div(H, rows), D
    numbering = tuple(part for n in (*lengths, per_position) for part in build.divisor(n))
    what = f"{lanes} channels of one position" if channels else f"{lanes} cells along a row"
    text = f"One item takes {what}" + (f", in {rows} rows." if rows > 1 else ".")
    argument = np.array(numbers, np.int32).tobytes()
    return Windows(launch, argument, numbering, prod(lengths), p.index_type, text)


def _lanes(p: Problem, W: int, large: bool) -> tuple[bool, int]:
    """Whether the lanes are channels, and how many there are."""
    C = p.pool.C
    if not large:
        return C > 1, 4
    if p.target.cpu:
        channels = C >= 4 and (C >= 8 or p.pool.w.stride > 1)
        return channels, min(8, power_below(C) if channels else power_above(W * C))
    if C % 2 == 0 or C > 16:
        return True, gcd(C, 16 // p.dtype.itemsize)
    return False, min(4, power_above(W)) if C == 1 else 1


def _rows(p: Problem, H: int, backward: bool, channels: bool) -> int:
    """Neighbouring rows share loads where their windows overlap."""
    h = p.pool.h
    if p.pool.taps > 27 or H == 1:
        return 1
    if backward and h.stride > 1:
        return h.stride if h.stride <= 4 else 1
    return 2 if p.target.cpu or h.stride > 1 else 4


def _built_in(p: Problem, backward: bool, channels: bool) -> dict[str, Any]:
    pool = p.pool
    named = zip("dhw", pool.axes, strict=True)
    shape = [f"BUILT_IN(g.{n}, {a.kernel}, {a.stride}, {a.dilation}, {a.before})" for n, a in named]
    shape += [f"g.count_padding = {pool.count_padding:d}", f"g.clamp_edges = {pool.clamp_edges:d}"]
    if pool.d == Axis():
        shape.append("g.d.size = g.d.out = 1, g.d.after = 0")
    if not channels:
        shape.append(f"g.C = {pool.C}")
    flags: dict[str, Any] = {"SHAPE": ", ".join(shape)}
    if p.target.cpu and not (channels or p.padded or pool.clamp_edges):
        if pool.w.stride == 1:
            flags["CLOSE"] = 1
        elif pool.C == 1 and (backward or pool.w.stride == 2):
            flags["CLOSE"] = 1 if backward else 2
    return flags
