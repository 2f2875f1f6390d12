"""Which kernels a norm's backward pass needs on a device, and how each is launched."""

from functools import lru_cache
from typing import Any, NamedTuple

from normviz.geometry.sets import Sets
from normviz.opencl import build
from normviz.opencl.runtime import Target
from normviz.opencl.tuned import norm_plans, tile_plans, tiles
from normviz.opencl.tuned.norm_plans import Cut, Problem, merge_step, step, takes_whole_sets
from normviz.opencl.tuned.tiles import Map, Step, TileLayout, Tiles, ceil_div

FILE = "norm_backward.cl"
# For column_sums.cl. By the size of an element, the items that were fastest on an NVIDIA H100.
ITEMS_PER_UNIT = {2: 1024, 4: 768, 8: 256}
CPU_GROUPS = 8  # for each core
FEWEST_BYTES_SUMMED = 96  # of x, into each partial sum of dweight and of dbias
MOST_ROUNDS = 512  # or a sum in float32 would lose digits


class Split(NamedTuple):
    """What follows norm_gradient_sums when no team has a whole set."""

    merge: Step
    apply: Step | None  # None if the pass by weight writes dx
    weighed_in: str  # the kernel that multiplies dy by the weight: "sums", "merge" or "apply"


class Backward(NamedTuple):
    first: Step  # norm_backward, or norm_gradient_sums before a `split`
    measures: bool  # does `first` find the statistics itself?
    split: Split | None
    by_weight: Step | None  # a pass for dweight and dbias, if `first` leaves no pieces of them
    parameter_cut: Cut
    parameter_merge: Step | None  # None if an earlier launch finishes dweight and dbias


@lru_cache(maxsize=1024)
def backward_steps(p: Problem, given: bool, fixed: bool, parameters: bool) -> Backward:
    """The launches for dx.

    Args:
        given: the statistics were saved.
        fixed: they count as constants.
        parameters: dweight or dbias is wanted too.
    """
    plan, flags = _first_plan(p, fixed, parameters)
    whole = takes_whole_sets(p, plan)
    splits = not (whole or fixed or "SET_IN_GROUP" in flags)
    by_weight, cut = None, _parameter_cut(p, plan, flags)
    if parameters and flags["WEIGHTS"] != "FIXED" and "COLUMN_SUMS" not in flags:
        by_weight, cut = _pass_by_weight(p, writes_dx=splits)
    measures = whole and not (given or by_weight)
    finished = cut.is_one_piece and "COLUMN_SUMS" not in flags  # with no merge to follow
    if splits:
        first = step(p, plan, FILE, "norm_gradient_sums", **flags)
        split = _split(p, plan, flags, cut, applies=not by_weight)
        finished = finished if by_weight else split.weighed_in == "apply"
    else:
        flags["PIECE_TYPE"] = _piece_type(p, finished and not by_weight)
        first, split = step(p, plan, FILE, "norm_backward", MEASURE=measures, **flags), None
    merge = None
    if parameters and not finished:
        merge = merge_step(p, "merge_sums", cut, p.parameter_type)
    return Backward(first, measures, split, by_weight, cut, merge)


def _parameter_cut(p: Problem, plan: Tiles, flags: dict[str, Any]) -> Cut:
    """The pieces of dweight and dbias that the first launch leaves."""
    sets = p.norm.sets
    weights = sets.period * sets.pack
    if "COLUMN_SUMS" in flags:
        return Cut(plan.groups, weights, 1)
    run = sets.step if plan.view.columns and sets.pack == 1 else 1
    return Cut(max(plan.pieces * plan.sums // (weights * run), 1), weights, run)


def _piece_type(p: Problem, is_one_piece: bool) -> str:
    """A single piece of dweight or dbias is the gradient itself, in its parameter's type."""
    return build.table_type(p.parameter_type if is_one_piece else p.real)


def _view(p: Problem) -> tuple[TileLayout, str]:
    view, weights = norm_plans.view_and_weights(p.norm.sets)
    if weights == "SAME" and not view.columns and view.run >= 32:  # a tile per plane
        return TileLayout(view.A * view.runs, 1, view.run, view.run), "FIXED"
    return view, weights


def _first_plan(p: Problem, fixed: bool, parameters: bool) -> tuple[Tiles, dict[str, Any]]:
    view, weights = _view(p)
    if parameters and weights != "FIXED" and (per_element := _column_sums_plan(p, view)):
        return per_element, {"WEIGHTS": weights, "COLUMN_SUMS": True}
    plan = tile_plans.plan(view, p.load(tensors=2, whole=not fixed), p.target)
    if takes_whole_sets(p, plan):
        return plan, {"WEIGHTS": weights}
    for by_rows, its_weights in () if fixed else norm_plans.views(p)[1:]:
        plan = tile_plans.plan(by_rows, p.load(tensors=2, whole=True), p.target)
        if its_weights == "FIXED" and takes_whole_sets(p, plan):
            return plan, {"WEIGHTS": "FIXED"}
    if weights == "FIXED" and not fixed and (by_set := _set_in_group_plan(p, view)):
        return by_set, {"WEIGHTS": weights, "SET_IN_GROUP": True}
    # With fixed statistics, dx is written in the same pass.
    plan = tile_plans.plan(view, p.load(tensors=2, sums_only=not fixed), p.target)
    return plan, {"WEIGHTS": weights}


def _set_in_group_plan(p: Problem, view: TileLayout) -> Tiles | None:
    """Group norm in one pass: a tile for each channel, and a work-group for each set."""
    sets = p.norm.sets
    channels = sets.R2 if view.columns else sets.R2 // view.run
    is_group_norm = sets.pack == 1 and (sets.step == 1 if view.columns else sets.R1 == 1)
    if not is_group_norm or channels < 2 or view.repeats > 1 or sets.number < p.target.units:
        return None
    return tile_plans.plan_side_by_side(view, channels, p.load(tensors=2), p.target)


def _split(p: Problem, plan: Tiles, flags: dict[str, Any], by_weight: Cut, applies: bool) -> Split:
    by_set, weighed_in = norm_plans.set_cut(p, plan), "sums"
    if flags["WEIGHTS"] == "FIXED":  # in batch norm the sets' sums are the parameters' too
        weighed_in = "apply" if by_set == by_weight else "merge"
    weight_of = Map(0, 0, by_weight.run, by_weight.sums) if weighed_in == "merge" else None
    merge = merge_step(p, "merge_sums", by_set, p.real, weight_of)
    if not applies:
        return Split(merge, None, weighed_in)
    view = norm_plans.in_memory_order(_view(p)[0], flags["WEIGHTS"])
    walk = tile_plans.plan(view, p.load(tensors=2), p.target)
    flags = flags | {"WEIGH_SUMS": weighed_in == "apply", "LAST_USE": True}
    apply = step(p, walk, FILE, "norm_gradient_apply", **flags)
    return Split(merge, apply, weighed_in)


def _column_sums_plan(p: Problem, view: TileLayout) -> Tiles | None:
    """A plan for kernels/tuned/column_sums.cl, if this is layer norm on enough sets that fit."""
    sets, target, itemsize = p.norm.sets, p.target, p.x_type.itemsize
    on_last_axes = view.runs == 1 and view.run == sets.period and sets.step == 1
    on_inner_axis = view.columns and (view.runs, view.width, 1) == (sets.period, sets.step, sets.R2)
    if not (on_last_axes or on_inner_axis):
        return None
    # An item holds x and dy, and along a row also a sum for each of its elements in both gradients.
    plan = tile_plans.plan(view, p.load(tensors=4 if on_last_axes else 2, whole=True), target)
    if plan.chunks > 1 or not (plan.held or (target.cpu and on_last_axes)):
        return None
    plan = plan._replace(rounds=_rounds(plan, itemsize, target))
    idle = view.elements >= target.large and plan.groups <= target.units // 2
    return None if idle else plan


def _rounds(plan: Tiles, itemsize: int, target: Target) -> int:
    """Fill the device once, but keep a work-group's partial sums a small share of what it reads."""
    fewest = ceil_div(FEWEST_BYTES_SUMMED, itemsize * plan.teams)
    one_per_unit = ceil_div(plan.number, target.units * plan.teams)
    if target.cpu:
        return min(max(ceil_div(one_per_unit, CPU_GROUPS), fewest), MOST_ROUNDS)
    fitting = max(ITEMS_PER_UNIT[itemsize] // (plan.team * plan.teams), 1)
    # Every unit gets the same number of work-groups, unless it would not get even one.
    rounds = ceil_div(one_per_unit, min(fitting, ceil_div(one_per_unit, fewest)))
    return min(rounds if one_per_unit >= fewest else fewest, MOST_ROUNDS)


def _pass_by_weight(p: Problem, writes_dx: bool) -> tuple[Step, Cut]:
    """Walk the tensor by weight instead of by set, and look each element's statistics up."""
    s = p.norm.sets
    elements, size = s.number * s.n, s.period * s.pack
    if s.pack > 1:
        by_weight = Sets(elements // s.step, s.step // s.pack, s.pack, 1, 1, 1)
    else:
        by_weight = Sets(1, elements // (s.period * s.step), s.period, s.step, 1, 1)
    columns, stats = by_weight.R2 == 1, "ANY"
    if s.pack == 1 and columns and (1, s.period) == (s.R1, s.R2):
        stats = "SAME"  # layer norm on the last axes
    elif s.pack == 1 and not columns and (s.step, 1) == (s.B, s.R2):
        stats = "NEXT"  # layer norm on an inner axis
    view = tiles.column_view(by_weight, False) if columns else tiles.row_view(by_weight)
    plan = tile_plans.plan(view, p.load(tensors=2, sums_only=not writes_dx), p.target)
    cut = Cut(plan.pieces * plan.sums // size, size, 1)
    flags = {"STATS": stats, "WRITES_DX": writes_dx, "PIECE_TYPE": _piece_type(p, cut.is_one_piece)}
    return step(p, plan, FILE, "norm_parameter_sums", **flags), cut
