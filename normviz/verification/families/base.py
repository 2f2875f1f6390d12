"""What verification needs to know about a family of ops. Nothing else asks which op it has."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from math import prod
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from normviz.geometry.arrays import Array, Arrays, DType, Shape
from normviz.ops import Op
from normviz.verification.case import Case
from normviz.verification.families.model import Model
from normviz.verification.families.port import Tail
from normviz.verification.findings.addresses import Trace
from normviz.verification.findings.finding import Finding, Mismatch
from normviz.verification.rounding import Bound
from normviz.verification.verdict.checks import Check

AnyOp = TypeVar("AnyOp", bound=Op)


class Judging(NamedTuple):
    """The tolerances of one case."""

    bounds: dict[str, Bound]  # per output, before the rounding of the output itself
    # Tests that look at many elements together. They narrow the tolerance of a check that fails.
    tighten: Callable[[Check], Check] = lambda check: check


class Seen(NamedTuple):
    """One output of a port, flat."""

    name: str
    got: Array
    unit: Array  # each element's tolerance


class Cut(NamedTuple):
    """An axis of x that no sum crosses, so that a large case can be cut along it."""

    axis: int
    step: int  # a part is a multiple of this many indices
    others: dict[str, int]  # the same axis in the arrays that are not shaped like x


class Extent(NamedTuple):
    """An axis of x, as `check` varies its length."""

    name: str  # of one index along it, such as "column"
    step: int = 1  # its length is a multiple of this. With 0 it has only one length
    reduced: bool = False  # do sets or windows run along it?


class Family(ABC, Generic[AnyOp]):
    """One op, as verification sees it."""

    styles: tuple[str, ...]  # of probes; the first two are always written
    elementwise = False  # does the result have the shape of x, and lie in memory as x does?
    reads = "elements"  # what the inputs of one output are called
    misreads = "misplaced"  # the kind of finding for a kernel that takes others
    pictures = False  # has x a batch axis and channels, so that a caller may leave the first out?
    exact_nan = False  # does no order of the arithmetic turn an infinity into NaN?

    def __init__(self, op: AnyOp) -> None:
        self.op = op

    # The verdict

    def reference(self, case: Case, inputs: Arrays) -> Arrays:
        """The exact value of at least the outputs that the case checks."""
        given: dict[str, Any] = inputs
        results: Arrays = {}
        if case.checks_forward:
            forward = {name: given[name] for name in self.op.inputs if name in given}
            results |= self.op.forward(backend="reference", **forward)
        if case.checks_backward:
            results |= self.op.backward(backend="reference", fixed_stats=case.fixed_stats, **given)
        return results

    @abstractmethod
    def judging(self, case: Case, inputs: Arrays) -> Judging: ...

    def copies(self, name: str) -> bool:
        """Is this output copied from the input, with no arithmetic?"""
        return False

    def cuts(self, case: Case) -> list[Cut]:
        return []

    def op_for_part(self, axis: int, steps: int) -> Op:
        """The op for a part that is so many steps of a cut long."""
        return self.op

    # Findings and causes

    @abstractmethod
    def model(self, case: Case) -> Model:
        """The op with switches for the catalogue's mistakes."""

    @abstractmethod
    def findings(self, m: Mismatch) -> Iterator[Finding]:
        """Fits that reproduce the output, the most telling first."""

    def passes(self, shape: Shape) -> float:
        """What one run of the reference costs, beside that of a norm on as many elements."""
        return 1

    def observations(self, m: Mismatch) -> Iterator[Finding]:
        """What can still be said when no fit reproduces the output."""
        yield from ()

    def traces(self, m: Mismatch) -> Iterator[Trace]:
        """Where an input shows through the output, so that its addresses can be found."""
        yield from ()

    def rounding_order(self, case: Case, check: Check) -> Finding | None:
        """The order of rounding that a passing 16-bit output matches, if one does."""
        return None

    def vector_runs(self, shape: Shape) -> dict[int, tuple[int, str]]:
        """What a kernel may loop over in vectors: by `Tail.run`, its length and its name."""
        return {shape[-1]: (shape[-1], "row")}

    def tail_loops(self, case: Case, shape: Shape | None) -> list[tuple[int, int, str]]:
        """The loops that may drop a tail in an output of this shape: run, length and name."""
        shape = shape or case.x.shape
        runs = self.vector_runs(shape)
        runs.setdefault(prod(shape), (prod(shape), "tensor"))
        return [(run, *named) for run, named in runs.items()]

    def tail_forms(self, case: Case, tail: Tail, loop: str) -> Iterator[tuple[Tail, str]]:
        """What may become of the elements that such a loop skips."""
        yield tail, "they are never written"

    def likely_gaps(self, model: Any, seen: Seen, width: int, gaps: Array) -> list[int]:
        """Of these gaps after each row of `width` elements, those that a dense read would fit."""
        return []

    # The report

    @abstractmethod
    def worked_element(self, case: Case, name: str, at: Shape) -> str:
        """How the reference arrives at one element, with the real numbers."""

    def axis_names(self, name: str, rank: int) -> list[str]:
        return ["channel"] if rank == 1 else numbered_axes(rank)

    def notes(self, case: Case) -> list[str]:
        return []

    # Probes

    @abstractmethod
    def probe_shapes(self) -> list[Shape]:
        """Odd lengths, so that no vector width divides them: an ordinary shape, then others."""

    @abstractmethod
    def path_shapes(self) -> dict[str, Shape]:
        """Shapes that take a kernel down its other paths, by a key of probing's PATHS."""

    @abstractmethod
    def probe_values(
        self, shape: Shape, style: str, dtype: DType, random: np.random.Generator
    ) -> Arrays:
        """The inputs that a style decides. Any others are drawn around ±1."""

    def rare_inputs(self) -> tuple[str, ...]:
        """Optional inputs that so few ports take that probes leave them out."""
        return ()

    def due_outputs(self) -> tuple[str, ...]:
        """What a port must give for a forward probe."""
        return self.op.outputs

    # Checking a function

    def small_shape(self) -> Shape:
        """A few sets or windows, to be drawn whole. The sweep stretches each axis of it."""
        return self.probe_shapes()[0]

    def rank_shapes(self) -> list[Shape]:
        """Small shapes with other numbers of axes."""
        return []

    def extents(self, shape: Shape) -> list[Extent]:
        return [Extent(name) for name in self.axis_names(self.op.result, len(shape))]

    def ordinary(self, shape: Shape) -> bool:
        """Would any library take this shape? Raises InputError if the op itself does not."""
        self.op.input_shapes(shape)
        return True

    def saved(self, inputs: Arrays) -> Arrays:
        """What a forward pass may keep for the backward pass, as exact as its type allows."""
        return {}

    def updates(self) -> dict[str, str]:
        """The inputs that a kernel may overwrite, with the output that each then holds."""
        return {}


def numbered_axes(rank: int) -> list[str]:
    return [f"axis-{axis} index" for axis in range(rank)]


def image_axes(layout: str, rank: int) -> list[str]:
    spatial = rank - 2 - (layout == "nc4hw4")
    space = ["depth", "row", "column"][3 - spatial :] if spatial < 4 else numbered_axes(spatial)
    return {
        "nchw": ["image", "channel", *space],
        "nhwc": ["image", *space, "channel"],
        "nc4hw4": ["image", "channel block", *space, "lane"],
    }[layout]


def image_extents(layout: str, rank: int, reduced: tuple[str, ...] = ()) -> list[Extent]:
    """The spatial axes are reduced, and so are those of "image" and "channel" that are named."""
    kept = {"image", "channel", "channel block", "lane"} - set(reduced)
    return [
        Extent(name, 0 if name == "lane" else 1, name not in kept)
        for name in image_axes(layout, rank)
    ]


def image_runs(layout: str, shape: Shape) -> dict[int, tuple[int, str]]:
    runs = {shape[-1]: (shape[-1], "pixel's channels" if layout == "nhwc" else "row")}
    if layout == "nchw":
        plane = prod(shape[2:])
        runs.setdefault(plane, (plane, "plane"))
    return runs


def image_shape(layout: str, N: int, C: int, space: Shape) -> Shape:
    packed = (N, -(-C // 4), *space, 4)
    return {"nchw": (N, C, *space), "nhwc": (N, *space, C), "nc4hw4": packed}[layout]


def term(value: Array | float) -> str:
    """A number inside a formula."""
    return f"({float(value):.6g})" if value < 0 else f"{float(value):.6g}"
