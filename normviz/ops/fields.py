"""The kinds of parameter that an op can have: how each is checked, and written as text."""

import ast
import math
from collections.abc import Callable
from dataclasses import MISSING, field
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from normviz import syntax_trees
from normviz.errors import InputError
from normviz.geometry.arrays import TYPES, type_name


class Kind(NamedTuple):
    """`clean` returns the value in its one stored form, or raises ValueError or TypeError."""

    fits: str
    clean: Callable[[Any], Any]
    choices: tuple[Any, ...] = ()

    def check(self, name: str, value: Any) -> Any:
        try:
            return self.clean(value)
        except (ValueError, TypeError, OverflowError):
            raise InputError(f"{name} is {value!r}; it must be {self.fits}") from None


def param(kind: Kind, doc: str, default: Any = MISSING, *, lesson: bool = False) -> Any:
    """Declare a parameter. A lesson piece changes how a result is found, never the reference."""
    return field(default=default, metadata={"kind": kind, "doc": doc, "lesson": lesson})


def library_param(*libraries: str) -> Any:
    """The lesson piece that names a production library's kernel. It is given by keyword."""
    doc = "Whose production kernel to run"
    metadata = {"kind": one_of(None, *libraries), "doc": doc, "lesson": True}
    return field(default=None, metadata=metadata, kw_only=True)


def require(condition: object) -> None:
    if not condition:
        raise ValueError


def whole(value: Any, least: float = -math.inf) -> int:
    require(isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least)
    return int(value)


def number(value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    require(isinstance(value, Real) and not isinstance(value, bool) and low <= float(value) <= high)
    return float(value)


def one_or_many(value: Any, each: Callable[[Any], Any]) -> Any:
    if isinstance(value, tuple | list | range):
        require(len(value))
        return tuple(each(v) for v in value)
    return whole(each(value))


def one_of(*choices: Any) -> Kind:
    def clean(value: Any) -> Any:
        return choices[choices.index(value)]

    return Kind("one of " + ", ".join(map(str, choices)), clean, choices)


def or_else(kind: Kind, *words: str | None) -> Kind:
    def clean(value: Any) -> Any:
        return value if isinstance(value, str | None) and value in words else kind.clean(value)

    return Kind(f"{kind.fits}, or {' or '.join(map(repr, words))}", clean)


def _pad(value: Any) -> int | tuple[int, int]:
    if isinstance(value, tuple | list):
        before, after = value
        return whole(before, 0), whole(after, 0)
    return whole(value, 0)


def _bounds(value: Any) -> tuple[float, float]:
    low, high = value
    return number(low), number(high, low)


def _out_dtype(value: Any) -> str | None:
    name = None if value is None else type_name(value)
    require(name is None or name in TYPES)
    return name


_LARGEST = float(np.finfo(np.float32).max)
_SMALLEST = float(np.finfo(np.float32).tiny)

FLAG = one_of(False, True)
EPS = Kind("a finite number, 0 or more", lambda v: number(v, 0, _LARGEST))
FRACTION = Kind("a number from 0 to 1", lambda v: number(v, 0, 1))
SCALE = Kind("a finite number above 0", lambda v: number(v, _SMALLEST, _LARGEST))
COUNT = Kind("an int, 1 or more", lambda v: whole(v, 1))
AXES = Kind("an int or a tuple of adjacent axes", lambda v: one_or_many(v, whole))
SIZES = Kind("an int of 1 or more, or one per axis", lambda v: one_or_many(v, COUNT.clean))
OUTPUT_SIZES = Kind(
    "an int of 1 or more, or one per axis, where None keeps an axis as it is",
    lambda v: one_or_many(v, or_else(COUNT, None).clean),
)
PADS = Kind(
    "an int of 0 or more, one per axis, one (before, after) pair per axis",
    lambda v: one_or_many(v, _pad),
)
BOUNDS = or_else(Kind("a pair (low, high) with low ≤ high", _bounds), None)
OUT_DTYPE = Kind("one of " + ", ".join(TYPES), _out_dtype, (None, *TYPES))

_WORDS: dict[str, Any] = {"true": True, "false": False, "none": None, "inf": math.inf}


class _Words(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.Constant:
        return ast.Constant(_WORDS.get(node.id.lower(), node.id))


def from_text(text: str) -> Any:
    """Read a value as people type it: 1e-3, nhwc, true, 3,3 or (0, inf)."""
    try:
        return ast.literal_eval(_Words().visit(syntax_trees.parse(text.strip(), mode="eval")))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return text  # the parameter's own check then says what would fit


def to_text(value: Any) -> str:
    return str(value).replace(" ", "")
