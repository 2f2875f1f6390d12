"""A tensor cut into the tiles of kernels/tuned/tile.cl, and the launch that walks them."""

from itertools import chain
from math import gcd
from typing import Any, NamedTuple

from normviz.geometry.sets import Sets
from normviz.opencl import build
from normviz.opencl.runtime import Launch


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
