"""Which kernels a norm needs on a device, and how each is launched."""

from functools import lru_cache
from typing import Any, NamedTuple

from normviz.errors import InputError
from normviz.geometry.sets import FASTEST, Norm, Sets
from normviz.geometry.storage import DType, compute_type
from normviz.opencl import build, strips
from normviz.opencl.runtime import Target
from normviz.opencl.strips import Load, Map, Step, Strips, View, ceil_div, set_map, weight_map


LONG_WEIGHTS = 2**17  # too many to stay in a cache from one row to the next
SHORTEST_RUN = 64  # bytes that a GPU reads well by rows


class Problem(NamedTuple):
    """All that a plan depends on."""

    norm: Norm
    x_type: DType
    y_type: DType
    padded: bool
    index_type: str
    traced: bool
    plain: bool  # no scale and no clamp
    in_place: bool
    target: Target

    @property
    def lesson(self) -> bool:
        return self.traced or self.norm.method != FASTEST

    @property
    def flags(self) -> dict[str, Any]:
        types = build.type_flags(self.x_type, self.y_type)
        return types | {"IDX": self.index_type, "PADDED": self.padded, "CENTRE": self.norm.centre}

    def load(self, **needs: Any) -> Load:
        return Load(self.x_type.itemsize, self.padded, **needs)


def step(p: Problem, plan: Strips, file: str, kernel: str, **flags: Any) -> Step:
    if plan.built_in:
        flags |= {"PLAIN": p.plain, "IN_PLACE": p.in_place}
        if not plan.held:  # too long to hold, so one pass must do
            flags["VARIANCE"] = "WELFORD"
    return plan.step(file, kernel, p.flags | flags, (weight_map(p.norm.sets), set_map(p.norm.sets)))


def view_and_weights(s: Sets, columns: bool = True) -> tuple[View, str]:
    """How to walk the tensor, and how the weight changes on the way (see kernels/tables.cl)."""
    if columns and strips.prefers_columns(s):
        fixed = s.pack > 1 or s.B * s.R2 % (s.step * s.period) == 0
        return strips.column_view(s, fixed), "FIXED" if fixed else "SAME"
    if s.period == 1 or (s.step == s.R2 and (s.R1 == 1 or s.B == s.period)):
        return strips.row_view(s), "FIXED"
    if s.step == 1 and s.R1 == 1 and s.R2 >= LONG_WEIGHTS:
        return View(1, 1, s.number * s.R2, s.R2), "NEXT"  # all rows use a chunk of them in turn
    if s.step == 1:
        return strips.row_view(s), "NEXT"
    return View(s.number, s.R2 // s.step, s.step, s.step), "SAME"  # a run per channel


def _views(p: Problem) -> list[tuple[View, str]]:
    """Columns cut a set of short runs into pieces. By rows, one team might take it whole."""
    s = p.norm.sets
    also_rows = not p.target.cpu and s.R2 % 2 == 0 and s.R2 * p.x_type.itemsize >= SHORTEST_RUN
    return [view_and_weights(s, columns) for columns in (True, False)[: 1 + also_rows]]


def lesson_flags(p: Problem) -> dict[str, Any]:
    method = p.norm.method
    flags: dict[str, Any] = {"STRICT": True, "WEIGHTS": "ANY"}
    if method.variance != "auto":
        flags["VARIANCE"] = method.variance.upper()
    if method.accumulator == "float64" and not p.target.fp64:
        raise InputError("accumulator is 'float64', which this device lacks; use 'float32'")
    if method.accumulator != "auto":
        flags["ACC"] = "double" if method.accumulator == "float64" else "float"
    return flags | {"HALF_SUMS": method.accumulator == "float16"}


def merge_step(p: Problem, kernel: str, cut: tuple[int, int, int], weight_of: Map = Map()) -> Step:  # noqa: B008
    """`cut` is the shape (pieces, sums, run) of the partial results."""
    real = compute_type(p.x_type)
    plan = strips.merge_plan(*cut, real.itemsize, p.target)
    flags = build.type_flags(real) | {"IDX": p.index_type}
    if p.target.cpu and p.target.fp64:
        flags["ACC"] = "double"  # one item adds thousands of pieces in a row
    return plan.step("merge.cl", kernel, flags, (weight_of, Map(0, 0, cut[2], cut[1])))


def set_cut(p: Problem, plan: Strips) -> tuple[int, int, int]:
    return plan.pieces, p.norm.sets.number, plan.sums // p.norm.sets.number


def takes_whole_sets(p: Problem, plan: Strips) -> bool:
    return plan.pieces == 1 and plan.sums == p.norm.sets.number


@lru_cache(maxsize=1024)
def measure_steps(p: Problem) -> tuple[Step, Step]:
    if p.lesson:
        plan, flags = strips.lesson_plan(p.norm.sets, p.norm.method, p.target), lesson_flags(p)
    else:
        view, weights = view_and_weights(p.norm.sets)
        plan, flags = strips.plan(view, p.load(sums_only=True), p.target), {"WEIGHTS": weights}
    measure = step(p, plan, "norm_forward.cl", "norm_measure", **flags)
    return measure, merge_step(p, "merge_moments", set_cut(p, plan))


@lru_cache(maxsize=1024)
def forward_step(p: Problem, given: bool) -> Step:
    """norm_forward if one launch can do it all, else norm_apply."""
    sets = p.norm.sets
    if p.lesson and not given:
        plan = strips.lesson_plan(sets, p.norm.method, p.target)
        return step(p, plan, "norm_forward.cl", "norm_forward", TRACE=p.traced, **lesson_flags(p))
    for view, weights in () if given else _views(p):
        plan = strips.plan(view, p.load(whole=True), p.target)
        if takes_whole_sets(p, plan):
            return step(p, plan, "norm_forward.cl", "norm_forward", WEIGHTS=weights)
    view, weights = view_and_weights(sets)
    plan = strips.plan(_in_memory_order(view, weights), p.load(), p.target)
    return step(p, plan, "norm_forward.cl", "norm_apply", WEIGHTS=weights)


def _in_memory_order(view: View, weights: str) -> View:
    """With nothing to sum, each long run can be a strip of its own."""
    if view.columns or weights != "FIXED" or view.run < 512:
        return view
    return View(view.cells // view.run, 1, view.run, view.run)


class Backward(NamedTuple):
    """Either `whole`, or `sums` → `merge` → `apply`. Then the parameters' pieces are added up."""

    first: Step  # norm_backward or norm_gradient_sums
    measures: bool  # does `first` find the statistics itself?
    merge: Step | None
    apply: Step | None
    parameter_sums: Step | None  # a pass of their own, if `first` cannot leave their pieces
    parameter_merge: Step
    parameter_cut: tuple[int, int, int]
    shared: bool  # are the sets' sums the parameters' too, as in batch norm?


@lru_cache(maxsize=1024)
def backward_steps(p: Problem, given: bool, fixed: bool, parameters: bool) -> Backward:
    sets, file = p.norm.sets, "norm_backward.cl"
    view, weights = view_and_weights(sets)
    if weights == "SAME" and not view.columns and view.run >= 32:
        view, weights = (
            View(view.A * view.runs, 1, view.run, view.run),
            "FIXED",
        )  # a strip per plane
    flags: dict[str, Any] = {"WEIGHTS": weights}
    plan = strips.plan(view, p.load(tensors=2, whole=not fixed), p.target)
    if p.lesson:  # of the lesson pieces, only the order of the sums and `gradient` touch dx
        plan = strips.lesson_plan(sets, p.norm.method, p.target)
        flags = {
            "STRICT": True,
            "WEIGHTS": "ANY",
            "UNCENTRED": p.norm.method.gradient == "uncentred",
        }
    elif parameters and (per_cell := _cell_gradient_plan(p, view, weights)):
        plan, flags["CELL_GRADIENTS"] = per_cell, True
    whole = takes_whole_sets(p, plan)
    if not whole:  # with fixed statistics dx is written in the same pass, but columns sum too often
        streams = not fixed or view.columns
        plan = strips.plan(view, p.load(tensors=2, sums_only=streams), p.target)
    measures = whole and not given and not p.lesson
    size = sets.period * sets.pack
    run = sets.step if view.columns and sets.pack == 1 else 1
    merge = apply = parameter_sums = None
    shared = False
    if whole or fixed:
        first = step(p, plan, file, "norm_backward", MEASURE=measures, **flags)
    else:
        first = step(p, plan, file, "norm_gradient_sums", **flags)
        merge = merge_step(p, "merge_sums", set_cut(p, plan), Map(0, 0, run, size))
        shared = weights == "FIXED" and parameters and sets.number == size == plan.sums // run
        walk = strips.plan(_in_memory_order(view, weights), p.load(tensors=2), p.target)
        apply = step(p, walk, file, "norm_gradient_apply", WEIGH_SUMS=shared, **flags)
    if "CELL_GRADIENTS" in flags:
        cut = plan.groups, size, 1
    elif flags["WEIGHTS"] == "FIXED":
        cut = plan.pieces * plan.sums // (size * run), size, run
    else:
        parameter_sums, cut = _parameter_pass(p)
        if parameters and measures:  # that pass needs the statistics in memory
            return backward_steps(p, True, fixed, parameters)
    return Backward(
        first, measures, merge, apply, parameter_sums, merge_step(p, "merge_sums", cut), cut, shared
    )


def _cell_gradient_plan(p: Problem, view: View, weights: str) -> Strips | None:
    """A plan for kernels/cell_gradients.cl, if this is layer norm on enough rows that fit."""
    rows, target = p.norm.sets.number, p.target
    if weights != "NEXT" or view.runs > 1 or view.run != p.norm.sets.period:
        return None
    plan = strips.plan(view, p.load(tensors=4, whole=True), target)
    if plan.chunks > 1 or not (plan.held or target.cpu):
        return None
    # A work-group's two rows of partial sums stay a small share of the rows that it reads.
    least = ceil_div(96, p.x_type.itemsize * plan.teams)
    groups = target.units * (
        8 if target.cpu else max(2048 // p.x_type.itemsize // (plan.team * plan.teams), 1)
    )
    rounds = min(max(ceil_div(rows, groups * plan.teams), least), 512)
    plan = plan._replace(rounds=rounds)
    idle = view.cells >= target.large and plan.groups < target.units // 2 + target.cpu
    return None if idle else plan


def _parameter_pass(p: Problem) -> tuple[Step, tuple[int, int, int]]:
    """Walk the tensor by weight instead of by set, and look each cell's statistics up."""
    s = p.norm.sets
    cells, size = s.number * s.n, s.period * s.pack
    if s.pack > 1:
        by_weight = Sets(cells // s.step, s.step // s.pack, s.pack, 1, 1, 1)
    else:
        by_weight = Sets(1, cells // (s.period * s.step), s.period, s.step, 1, 1)
    columns = by_weight.R2 == 1
    view = strips.column_view(by_weight, False) if columns else strips.row_view(by_weight)
    stats = "ANY"
    if s.pack == 1 and columns and s.R1 == 1 and s.R2 == s.period:
        stats = "SAME"  # layer norm on the last axes
    elif s.pack == 1 and not columns and s.R2 == 1 and s.B == s.step:
        stats = "NEXT"  # layer norm on an inner axis
    plan = strips.plan(view, p.load(tensors=2, sums_only=True), p.target)
    sums = step(p, plan, "norm_backward.cl", "norm_gradient_sums", STATS=stats)
    return sums, (plan.pieces * plan.sums // size, size, 1)
