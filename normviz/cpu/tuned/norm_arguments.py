"""What a norm's loops are given: a tile `t`, the plan `p` and the arrays `a`."""

from typing import NamedTuple

from normviz.cpu.tuned.simd.arguments import (
    Result,
    Scratch,
    Summand,
    Table,
    Tensor,
    WideScratch,
    WideTable,
)

BLOCK = 4096  # elements summed in the compute type before a float64 total takes over
BLOCK_ROWS = 64  # the same for a column
SET_TABLES, COLUMN_TABLES = 5, 6  # that each worker has


class Tile(NamedTuple):
    """Some sets, and one part of each. A set that is not split has a single part."""

    worker: int
    done: int  # how many tiles this worker has done in this stage
    part: int
    elements: (
        range  # the part: elements of the set in the rows schedule, rows in the columns schedule
    )
    a: range
    b: range


class Plan(NamedTuple):
    A: int
    R1: int
    B: int
    R2: int
    step: int
    period: int
    pack: int
    n: int

    centre: bool
    eps: float
    scale: float
    low: float
    high: float
    finishes: bool  # there is a scale or a clamp
    measured: bool  # the statistics are in `a.moments`, not yet in `a.mean` and `a.var`
    through_mean: bool  # dx has the term mean(g)
    through_var: bool  # dx has the term x̂·mean(g·x̂)
    momentum: float
    correction: float

    workers: int
    parts: int
    whole_rows: bool  # each set is one row, and no row is split
    part_elements: int  # of a set, in each part but the last
    soon: int  # how far ahead a summing loop prefetches, in elements
    ahead: int  # the same for a writing loop, which may fetch the next tile
    slots: int  # sets that the notes have room for
    sets: int  # elements in each of a worker's set tables
    # The rows schedule: a set is runs of `run` elements, each with one weight or one per element.
    run: int
    jump: int  # from the start of a run to that of the next
    weight_jump: int  # 1 if each run of a set has its own weight
    set_weights: int  # that one set takes
    # The columns schedule.
    fold: int  # narrow rows are taken this many at a time, to fill whole vectors
    row_weights: bool  # the weight changes down a column instead of along a row
    table: int  # elements in each of a worker's column tables
    # Gradients of the weight and the bias.
    tally: int  # elements in each of a worker's float64 tallies
    recent: int  # the same for its recent sums, which a weight for each element needs
    owns_columns: bool  # a tile has all the rows, so its recent sums are some whole gradients
    bank_every: int  # tiles


class Arrays(NamedTuple):
    x: Summand  # with a residual, reading it gives x + residual
    residual: Tensor
    sum: Tensor
    y: Result
    weight: Table
    bias: Table
    mean: Table
    var: Table
    moments: WideTable  # notes on each part of each set: its mean, and M2 = Σ(x − mean)²
    set_tables: Table
    tables: Scratch  # column tables
    totals: WideScratch  # two more
    old_mean: Table
    old_var: Table
    new_mean: Table
    new_var: Table
    dy: Tensor
    dx: Tensor
    dweight: Table
    dbias: Table
    sums: WideTable  # notes too: Σg and Σg·x̂
    tallies: WideTable
    recent_dweight: Scratch
    recent_dbias: Scratch
