"""How large the teams of kernels/tuned/tile.cl are: a pure function of a layout and the device."""

from math import gcd, log2
from typing import NamedTuple

from normviz.geometry.sets import Sets
from normviz.opencl.runtime import Target
from normviz.opencl.tuned.tiles import (
    TileLayout,
    Tiles,
    ceil_div,
    column_view,
    power_above,
    power_below,
)

# A GPU item holds about this many vectors, and never more than MOST_HELD.
HELD, MOST_HELD = 4, 10
GROUP = 256
# NVIDIA's compute units have 65,536 registers: for 800 items, 64 for values and 16 for the rest.
CRAMMED_TEAM, CRAMMED_VALUES = 800, 64
WARP = 32  # items that run in step
TEAM_SIZES = (1, 2, 4, 8, 16, *range(WARP, 1025, WARP))  # part of a warp, or whole warps
MERGED_SIDE_BY_SIDE = 8  # sums of float32 that fill a sector of 32 bytes
FEWEST_ITEMS = 64  # in a work-group, or a compute unit runs out of groups before it is full
MOST_SIDE_BY_SIDE = 128  # teams that share a set, since every item adds up all their sums
SHORTEST_READ = 64  # bytes side by side that a GPU reads well
REREAD_BYTES = 2**20  # that a work-group may read twice rather than cut into chunks
STREAM_GROUPS = 4  # per compute unit, where items only sum and need to hold nothing
COLUMN_BYTES = 128  # that a work-group reads side by side, if it holds whole columns
# A CPU item takes a chunk that stays in its cache between passes.
CPU_LANES, CPU_CHUNK_ELEMENTS, CPU_CHUNK_ROWS = 16, 32768, 128


class Load(NamedTuple):
    """What a kernel asks of its items, besides the shape."""

    itemsize: int
    padded: bool = False
    tensors: int = 1  # how many an item holds at once
    whole: bool = False  # is it worth large teams to leave the tiles uncut?
    sums_only: bool = False  # nothing is written per element, so nothing needs holding


def plan(view: TileLayout, load: Load, target: Target) -> Tiles:
    if target.cpu:
        return _cpu_plan(view, load, target)
    if view.elements < target.large or load.padded:
        return _small_gpu_plan(view, load, target)
    # Each column keeps its own sums and tables, so eight can need more registers than there are.
    crowded = view.columns and (load.whole or load.tensors > 1)
    lanes = gcd(view.run or view.width, 16 // load.itemsize, 4 if crowded else 8)
    tiles = Tiles(view, lanes, aligned=True, built_in=True)
    sized = _gpu_columns if view.columns else _gpu_rows
    return with_summation(sized(tiles, load, target), load, target)


def plan_side_by_side(view: TileLayout, count: int, load: Load, target: Target) -> Tiles | None:
    """A plan whose work-groups each take `count` neighbouring rows or columns whole, if any can."""
    if target.cpu or view.elements < target.large or load.padded:
        return None
    lanes = gcd(view.run or count, 16 // load.itemsize, 4 if view.columns else 8)
    teams = count // lanes if view.columns else count
    tiles = Tiles(view, lanes, aligned=True, teams=teams, built_in=True)
    limit = _group_limit(tiles, load, target)
    sizes = [team for team in TEAM_SIZES if FEWEST_ITEMS <= team * teams <= limit]
    if (
        not sizes
        or teams > MOST_SIDE_BY_SIDE
        or (view.columns and count * load.itemsize < SHORTEST_READ)
    ):
        return None
    if holding := [team for team in sizes if team * _held(tiles, load)[1] >= tiles.vectors]:
        team = min(holding, key=lambda team: _cost(team, tiles, load))
        tiles = tiles._replace(team=team, held=ceil_div(tiles.vectors, team))
        return with_summation(tiles, load, target)
    reread = _reread(tiles._replace(team=max(sizes)), load._replace(whole=True), target)
    return reread and with_summation(reread, load, target)


def with_summation(tiles: Tiles, load: Load, target: Target) -> Tiles:
    nvidia = target.nvidia and load.itemsize <= 4
    warps = tiles.team * tiles.teams % WARP == 0 and not tiles.view.columns
    return tiles._replace(summation="shuffle" if nvidia and warps else "sequential", nvidia=nvidia)


def _cpu_plan(view: TileLayout, load: Load, target: Target) -> Tiles:
    """A core runs a work-group's items one after another, so each group is a single item."""
    tiles, length = Tiles(view, CPU_LANES), view.run or view.width
    if view.elements >= target.large:
        lanes = min(CPU_LANES, power_below(length))
        lanes = lanes // 2 if length % lanes == CPU_LANES // 2 else lanes
        tiles = Tiles(view, lanes, whole=length % lanes == 0)
    chunk = CPU_CHUNK_ROWS if view.columns else CPU_CHUNK_ELEMENTS // tiles.lanes
    if load.whole and tiles.number >= 4 * target.units and tiles.vectors <= 4 * chunk:
        return tiles
    return tiles._replace(chunk_vectors=chunk)


def _group_limit(tiles: Tiles, load: Load, target: Target) -> int:
    """Each item needs a slot of local memory, and a quarter is left for the driver."""
    slot = max(load.itemsize, 4) * (tiles.lanes if tiles.view.columns or load.tensors > 2 else 1)
    return power_below(max(min(target.group_limit, target.local_bytes * 3 // 4 // slot), 1))


def _small_gpu_plan(view: TileLayout, load: Load, target: Target) -> Tiles:
    """One build that serves every shape."""
    tiles = Tiles(view, lanes=4)
    group = min(GROUP, _group_limit(tiles, load, target))
    team = min(16 if view.columns else 64, group)
    tiles = tiles._replace(team=team, teams=group // team, chunk_vectors=32 * team)
    return with_summation(tiles, load, target)


def _held(tiles: Tiles, load: Load) -> tuple[int, int]:
    """How many vectors an item should hold, and how many it can."""
    more = 2 if tiles.lanes * load.itemsize < 16 else 1
    most = MOST_HELD * more // load.tensors // (2 if tiles.lanes > 4 else 1)
    return min(HELD * more, most), max(most, 2)


def _gpu_rows(tiles: Tiles, load: Load, target: Target) -> Tiles:
    limit, (wanted, most) = _group_limit(tiles, load, target), _held(tiles, load)
    group, vectors = min(GROUP, limit), tiles.vectors
    sizes = [team for team in TEAM_SIZES if team <= limit and team * most >= vectors]
    team = min(sizes, key=lambda t: _cost(t, tiles, load), default=0)
    if 0 < team <= group or (team and load.whole and tiles.number >= target.units // 2):
        return tiles._replace(team=team, teams=max(group // team, 1), held=ceil_div(vectors, team))
    if crammed := _crammed(tiles, load, target):
        return crammed
    if reread := _reread(tiles._replace(team=limit), load, target):
        return reread
    tiles = tiles._replace(team=group, held=wanted, chunk_vectors=group * wanted)
    return _streamed(tiles, target) if load.sums_only else tiles


def _crammed(tiles: Tiles, load: Load, target: Target) -> Tiles | None:
    """A backward pass that fills a unit's registers with x and dy, rather than read both twice."""
    held = CRAMMED_VALUES // (tiles.lanes * load.tensors)
    team = ceil_div(tiles.vectors, WARP * held) * WARP
    fits = team <= min(CRAMMED_TEAM, _group_limit(tiles, load, target))
    worth_it = load.whole and load.tensors == 2 and tiles.lanes > 2 and tiles.number >= target.units
    return tiles._replace(team=team, held=held) if fits and worth_it else None


def _cost(team: int, tiles: Tiles, load: Load) -> float:
    """Idle items cost most. The weights of the rest are fitted to timings on NVIDIA's GPUs."""
    held = ceil_div(tiles.vectors, team)
    idle = team * held / tiles.vectors
    halvings = max(log2(128 / (team * tiles.lanes * load.itemsize)), 0)  # of a cache line
    narrow = halvings * (1.5 if load.sums_only else 2.5) + 3 * (team == 1)  # stores suffer most
    barriers = (team > WARP) + team / 256
    odd_share = abs(log2(held / _held(tiles, load)[0]))
    return idle + 0.1 * (narrow + barriers + odd_share)


def _gpu_columns(tiles: Tiles, load: Load, target: Target) -> Tiles:
    limit, (wanted, most) = _group_limit(tiles, load, target), _held(tiles, load)
    if load.sums_only and tiles.view.repeats > 1 and (narrow := _fewest_repeats(tiles, limit)):
        return _streamed(narrow, target)
    group, vector_bytes = min(GROUP, limit), tiles.lanes * load.itemsize
    team = power_above(ceil_div(tiles.vectors, most))
    teams = max(group // team, min(COLUMN_BYTES // vector_bytes, power_above(tiles.across)))
    enough = tiles.number // teams >= target.units // 2
    if team * teams <= group or (load.whole and team * teams <= limit and enough):
        return tiles._replace(team=team, teams=teams, held=ceil_div(tiles.vectors, team))
    teams = min(COLUMN_BYTES // vector_bytes, limit)
    if reread := _reread(tiles._replace(team=limit // teams, teams=teams), load, target):
        return reread
    teams = min(256 // vector_bytes, gcd(tiles.across, 64) * 4, power_above(tiles.across), group)
    team = group // teams
    tiles = tiles._replace(team=team, teams=teams, held=wanted, chunk_vectors=team * wanted)
    return _streamed(tiles, target) if load.sums_only else tiles


def _fewest_repeats(tiles: Tiles, limit: int) -> Tiles | None:
    """Each repeat leaves pieces to merge, so a work-group takes whole rows of as few as will do."""
    view = tiles.view
    repeats = tiles.lanes // gcd(tiles.lanes, view.sums_across)
    runs = view.runs * view.repeats // repeats
    tiles = tiles._replace(view=TileLayout(view.A, runs, view.sums_across * repeats, 0, repeats))
    if tiles.across > limit:
        return None
    team = power_below(min(GROUP, limit) // tiles.across)
    return tiles._replace(team=team, teams=tiles.across)


def _reread(tiles: Tiles, load: Load, target: Target) -> Tiles | None:
    """Too long to hold, yet short enough that a second pass finds much of it in the cache."""
    nbytes = tiles.vectors * tiles.teams * tiles.lanes * load.itemsize * load.tensors
    fits = load.whole and nbytes <= REREAD_BYTES and tiles.groups >= 0.9 * target.units
    return tiles if fits else None


def _streamed(tiles: Tiles, target: Target) -> Tiles:
    """Cut just enough chunks to fill the device once, so that few pieces are left to merge."""
    chunks = max(STREAM_GROUPS * target.units * tiles.teams // tiles.number, 1)
    iterations = min(max(ceil_div(tiles.vectors, chunks * tiles.team), 4), 256)
    return tiles._replace(held=0, chunk_vectors=iterations * tiles.team)


def merge_plan(
    pieces: int, sums: int, run: int, itemsize: int, target: Target, large: bool
) -> Tiles:
    """A team adds up the (pieces, run) partial results of each of the sums."""
    sets = Sets(1, pieces, sums, run, 1, 1)
    columns = run == 1 and sums >= 256
    view = column_view(sets, False) if columns else TileLayout(1, pieces, sums * run, run)
    if target.cpu:
        return Tiles(view, 8 if columns else 1)
    terms = pieces * run
    group = power_below(min(target.group_limit, 1024 if terms > 1024 else GROUP))
    if columns:
        team = max(group // MERGED_SIDE_BY_SIDE, 1)
    else:
        team = group if terms > 2 * WARP else min(WARP, group)
    if large:  # small tensors share their builds instead
        team = min(team, power_above(terms))
    tiles = Tiles(view, 1, aligned=True, team=team, teams=group // team)
    return with_summation(tiles, Load(itemsize), target)
