"""Which kernels a norm's forward pass needs on a device, and how each is launched."""

from functools import lru_cache
from typing import Any, NamedTuple

from normviz.geometry.arrays import DType, compute_type
from normviz.geometry.sets import Norm, Sets
from normviz.opencl import build
from normviz.opencl.runtime import Target
from normviz.opencl.tuned import tile_plans, tiles
from normviz.opencl.tuned.tile_plans import Load
from normviz.opencl.tuned.tiles import Map, Step, TileLayout, Tiles, set_map, weight_map

LONG_WEIGHTS = 2**17  # too many to stay in a cache from one row to the next
SHORTEST_RUN = 64  # bytes that a GPU reads well by rows


class Problem(NamedTuple):
    """All that a plan depends on."""

    norm: Norm
    x_type: DType
    y_type: DType
    padded: bool
    index_type: str
    plain: bool  # no scale and no clamp
    affine: bool  # has it the weight, and going forward the bias too?
    in_place: bool
    target: Target
    residual: bool
    parameter_type: DType
    statistic_type: DType

    @property
    def real(self) -> DType:
        return compute_type(self.x_type)

    @property
    def flags(self) -> dict[str, Any]:
        return build.type_flags(self.x_type, self.y_type) | {
            "PARAMETER": build.table_type(self.parameter_type),
            "STATISTIC": build.table_type(self.statistic_type),
            "IDX": self.index_type,
            "PADDED": self.padded,
            "CENTRE": self.norm.centre,
            "RESIDUAL": self.residual,
        }

    def load(self, **needs: Any) -> Load:
        return Load(self.x_type.itemsize, self.padded, **needs)


def step(p: Problem, plan: Tiles, file: str, kernel: str, **flags: Any) -> Step:
    if plan.built_in:
        flags |= {"PLAIN": p.plain, "AFFINE": p.affine, "IN_PLACE": p.in_place}
        if not plan.held:  # too long to hold, so one pass must do
            flags["VARIANCE"] = "WELFORD"
    return plan.step(file, kernel, p.flags | flags, (weight_map(p.norm.sets), set_map(p.norm.sets)))


def view_and_weights(s: Sets, columns: bool = True) -> tuple[TileLayout, str]:
    """How to walk the tensor, and how the weight changes (see kernels/tuned/tables.cl)."""
    if columns and tiles.prefers_columns(s):
        fixed = s.pack > 1 or s.B * s.R2 % (s.step * s.period) == 0
        return tiles.column_view(s, fixed), "FIXED" if fixed else "SAME"
    if s.period == 1 or (s.step == s.R2 and (s.R1 == 1 or s.B == s.period)):
        return tiles.row_view(s), "FIXED"
    if s.step == 1 and s.R1 == 1 and s.R2 >= LONG_WEIGHTS:
        return TileLayout(
            1, 1, s.number * s.R2, s.R2
        ), "NEXT"  # all rows use a chunk of them in turn
    if s.step == 1:
        return tiles.row_view(s), "NEXT"
    return TileLayout(s.number, s.R2 // s.step, s.step, s.step), "SAME"  # a run per channel


def views(p: Problem) -> list[tuple[TileLayout, str]]:
    """Columns cut a set of short runs into pieces. By rows, one team might take it whole."""
    s = p.norm.sets
    itemsize = p.x_type.itemsize
    whole_words = s.R2 * itemsize % 4 == 0  # loading two bytes at a time is slower than two passes
    also_rows = not p.target.cpu and whole_words and s.R2 * itemsize >= SHORTEST_RUN
    return [view_and_weights(s, columns) for columns in (True, False)[: 1 + also_rows]]


class Cut(NamedTuple):
    """The shape of a tensor of partial results. Sum s is that of [:, s, :]."""

    pieces: int
    sums: int
    run: int

    @property
    def size(self) -> int:
        return self.pieces * self.sums * self.run

    @property
    def is_one_piece(self) -> bool:
        return self.size == self.sums


def merge_step(p: Problem, kernel: str, cut: Cut, out: DType, weight_of: Map | None = None) -> Step:
    """The pieces have the compute type, and the results the type `out`."""
    large = p.norm.sets.number * p.norm.sets.n >= p.target.large
    plan = tile_plans.merge_plan(*cut, p.real.itemsize, p.target, large)
    weight_type = p.parameter_type if weight_of else p.real
    flags = build.type_flags(weight_type, out)
    flags |= {"IDX": p.index_type, "PARAMETER": build.table_type(weight_type)}
    flags["WEIGH_SUMS"] = weight_of is not None
    if p.target.cpu and p.target.fp64:
        flags["ACC"] = "double"  # one item adds thousands of pieces in a row
    return plan.step("merge.cl", kernel, flags, (weight_of or Map(), Map(0, 0, cut.run, cut.sums)))


def set_cut(p: Problem, plan: Tiles) -> Cut:
    return Cut(plan.pieces, p.norm.sets.number, plan.sums // p.norm.sets.number)


def takes_whole_sets(p: Problem, plan: Tiles) -> bool:
    return plan.pieces == 1 and plan.sums == p.norm.sets.number


@lru_cache(maxsize=1024)
def measure_steps(p: Problem) -> tuple[Step, Step]:
    view, weights = view_and_weights(p.norm.sets)
    plan = tile_plans.plan(view, p.load(sums_only=True), p.target)
    measure = step(p, plan, "norm_forward.cl", "norm_measure", WEIGHTS=weights)
    return measure, merge_step(p, "merge_moments", set_cut(p, plan), p.real)


@lru_cache(maxsize=1024)
def forward_step(p: Problem, given: bool) -> Step:
    """norm_forward if one launch can do it all, else norm_apply."""
    sets = p.norm.sets
    for view, weights in () if given else views(p):
        plan = tile_plans.plan(view, p.load(whole=True), p.target)
        if takes_whole_sets(p, plan):
            return step(p, plan, "norm_forward.cl", "norm_forward", WEIGHTS=weights)
    view, weights = view_and_weights(sets)
    plan = tile_plans.plan(in_memory_order(view, weights), p.load(), p.target)
    return step(p, plan, "norm_forward.cl", "norm_apply", WEIGHTS=weights, LAST_USE=not given)


def in_memory_order(view: TileLayout, weights: str) -> TileLayout:
    """With nothing to sum, each long run can be a tile of its own."""
    if view.columns or weights != "FIXED" or view.run < 512:
        return view
    return TileLayout(view.elements // view.run, 1, view.run, view.run)
