"""Launch plans for kernels/tuned/tile.cl: a pure function of the problem and the device."""

from itertools import chain
from math import gcd, log2
from typing import Any, NamedTuple

from normviz.geometry.sets import Sets
from normviz.opencl import build
from normviz.opencl.runtime import Launch, Target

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


class Map(NamedTuple):
    """Element number i takes entry (i // outer % outers)·inners + i // inner % inners."""

    outer: int = 0  # 0 leaves this part out
    outers: int = 0  # likewise
    inner: int = 1
    inners: int = 1


def weight_map(s: Sets) -> Map:
    return Map(s.step, s.period, 1, s.pack) if s.pack > 1 else Map(0, 0, s.step, s.period)


def set_map(s: Sets) -> Map:
    if s.R1 == 1:
        return Map(s.R2)
    return Map(s.R1 * s.B * s.R2 if s.A > 1 else 0, 0, s.R2, s.B)


class TileLayout(NamedTuple):
    """The tensor as (A, runs, width). A row tile takes `run` elements from each of the runs."""

    A: int
    runs: int
    width: int
    run: int  # 0 for columns, where a tile takes one vector from each
    repeats: int = 1

    @property
    def columns(self) -> bool:
        return not self.run

    @property
    def elements(self) -> int:
        return self.A * self.runs * self.width

    @property
    def sums_across(self) -> int:
        return self.width // (self.run or self.repeats)


def row_view(s: Sets) -> TileLayout:
    if s.R1 == 1:
        return TileLayout(s.number, 1, s.R2, s.R2)
    return TileLayout(s.A, s.R1, s.B * s.R2, s.R2)


def column_view(s: Sets, may_repeat: bool = True) -> TileLayout:
    """Rows too short for vectors, such as a photo's three channels, are laid end to end."""
    width, repeats = s.B * s.R2, 1
    if may_repeat and width < 16 and s.R1 >= 4096:
        fitting = (m for m in range(1, 256 // width) if s.R1 % m == 0)
        repeats = max(
            fitting, key=lambda m: (gcd(m * width, 64), -m if m * width >= 32 else m - 256)
        )
    return TileLayout(s.A, s.R1 // repeats, width * repeats, 0, repeats)


def prefers_columns(s: Sets) -> bool:
    return s.pack > 1 or (s.R1 > 1 and s.R2 == 1) or (s.R1 >= 32 and (s.step == 1 or s.R2 < 64))


def best_view(s: Sets) -> TileLayout:
    return column_view(s) if prefers_columns(s) else row_view(s)


class Tiles(NamedTuple):
    view: TileLayout
    lanes: int
    aligned: bool = False
    whole: bool = False  # no leftover elements; aligned vectors never leave any
    team: int = 1
    teams: int = 1
    held: int = 0
    chunk_vectors: int = 0  # 0 leaves the tiles whole
    summation: str = "serial"
    rounds: int = 1
    built_in: bool = False  # is the plan compiled into the kernel?
    nvidia: bool = False

    @property
    def run_vectors(self) -> int:
        return 1 if self.view.columns else ceil_div(self.view.run, self.lanes)

    @property
    def vectors(self) -> int:
        return self.view.runs * self.run_vectors

    @property
    def across(self) -> int:
        return ceil_div(self.view.width, self.view.run or self.lanes)

    @property
    def number(self) -> int:
        return self.view.A * self.across

    @property
    def chunks(self) -> int:
        return ceil_div(self.vectors, self.chunk_vectors or self.vectors)

    @property
    def groups(self) -> int:
        return ceil_div(self.number * self.chunks, self.teams * self.rounds)

    @property
    def pieces(self) -> int:
        """How many partial results each sum is left in."""
        return self.chunks * self.view.repeats

    @property
    def sums(self) -> int:
        return self.view.A * self.view.sums_across

    def fields(self, weight_of: Map, set_of: Map) -> dict[str, tuple[Any, ...]]:
        """The members of the Plan struct, in order."""
        view, divisor = self.view, build.divisor
        return {
            "A": (view.A,),
            "runs, width, run": (view.runs, view.width, view.run or self.lanes),
            "across": divisor(self.across),
            "run_vectors": divisor(self.run_vectors),
            "chunks": divisor(self.chunks),
            "chunk_vectors": (min(self.chunk_vectors or self.vectors, self.vectors),),
            "rounds": (self.rounds,),
            "sums_across": divisor(view.sums_across),
            "repeats": (view.repeats,),
            "weight_of": tuple(chain(*map(divisor, weight_of))),
            "set_of": tuple(chain(*map(divisor, set_of))),
        }

    @property
    def busy(self) -> bool:
        """Does every team have a tile?"""
        return self.number * self.chunks % self.teams == 0

    @property
    def full(self) -> bool:
        """Does every item also have a vector in every iteration?"""
        return self.busy and self.held > 0 and self.vectors % (self.team * self.held) == 0

    def step(self, file: str, kernel: str, flags: dict[str, Any], maps: tuple[Map, Map]) -> "Step":
        fields = self.fields(*maps)
        argument = build.struct(flags["IDX"], *chain(*fields.values()))
        own = {
            "V": self.lanes,
            "ALIGNED": self.aligned,
            "WHOLE": self.whole or self.aligned,
            "COLUMNS": self.view.columns,
            "ONE_RUN": self.view.runs == 1 and not self.view.columns,
            "TEAM": self.team,
            "TEAMS": self.teams,
            "HELD": self.held,
            "SUMMATION": self.summation.upper(),
            "FIRST_GAP": power_above(self.team) // 2,
            "NVIDIA": self.nvidia,
        }
        if self.built_in:  # but for the fields that change with the batch
            constants = chain(*(fields | {"A": ("p.A",), "rounds": ("p.rounds",)}).values())
            own["BUILT_IN_PLAN"] = f"(Plan){build.c_list(constants)}"
            own |= {"BUSY": self.busy, "FULL": self.full}
        size = self.team * self.teams
        return Step(
            Launch(file, kernel, build.frozen(own | flags), self.groups, size), argument, self
        )

    def describe(self) -> str:
        tile = f"{self.lanes} neighbouring columns" if self.view.columns else "a set"
        share = f"one of {self.chunks:,} chunks of {tile}" if self.chunks > 1 else tile
        who = f"A team of {self.team} items" if self.team > 1 else "One item"
        how = (
            f", {self.lanes} elements at a time" if self.lanes > 1 and not self.view.columns else ""
        )
        groups = f"{self.groups:,} work-group{'s' * (self.groups > 1)}"
        return f"{who} takes {share}{how}; {groups} in all."


class Step(NamedTuple):
    launch: Launch
    plan: bytes  # the kernel's first argument
    tiles: Tiles


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def even_share(length: int, most: int) -> int:
    """The size of the fewest equal pieces of at most `most` that cover `length`."""
    return ceil_div(length, ceil_div(length, most))


def power_above(n: int) -> int:
    return 1 << (n - 1).bit_length()


def power_below(n: int) -> int:
    return 1 << n.bit_length() - 1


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
