"""From the files in kernels/ and a set of flags to the source that a device compiles."""

import re
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any

import numpy as np

from normviz.geometry.arrays import DType, compute_type
from normviz.paths import TUNED_KERNELS

Flags = tuple[tuple[str, Any], ...]

# The C type that holds the bits of each storage type.
BITS = {
    "float32": "float",
    "float64": "double",
    "float16": "ushort",
    "bfloat16": "ushort",
    "int8": "char",
    "uint8": "uchar",
}

INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long"}  # by size

# Every switch that a kernel may test, so that each is defined in each build.
OFF_UNLESS_SET = (
    *("WHOLE", "ALIGNED", "PADDED", "BUSY", "FULL", "NVIDIA", "LAST_USE"),  # of any kernel
    *("PLAIN", "AFFINE", "RESIDUAL"),  # of norms
    *("MEASURE", "COLUMN_SUMS", "SET_IN_GROUP", "WEIGH_SUMS", "WRITES_DX"),  # of their gradients
    *("MAXIMUM", "WINNERS", "CLOSE", "SIDE_BY_SIDE", "WHOLE_WINDOWS", "FOR_BACKWARD"),  # of pools
)
DEFAULTS: dict[str, Any] = {
    "V": 1,
    "IDX": "uint",
    "SUMMATION": "SERIAL",
    "VARIANCE": "CORRECTED",
    "WEIGHTS": "FIXED",
    "STATS": "FIXED",
    "PARAMETER": "real",
    "STATISTIC": "real",
    "PIECE_TYPE": "real",
    "WINNER": "char",
    "CENTRE": 1,
    "IN_PLACE": 1,
} | dict.fromkeys(OFF_UNLESS_SET, 0)


def type_flags(element: DType, out: DType | None = None) -> dict[str, Any]:
    out, real = element if out is None else out, BITS[compute_type(element).name]
    return {
        "IN": element.name.upper(),
        "IN_BITS": BITS[element.name],
        "OUT": out.name.upper(),
        "OUT_BITS": BITS[out.name],
        "REAL": real,
        "ACC": real,
    }


def table_type(dtype: DType) -> str:
    """The name in tables.cl of a table's type, which is the compute type or that of x."""
    return "real" if dtype == compute_type(dtype) else "element"


def frozen(flags: dict[str, Any]) -> Flags:
    merged = DEFAULTS | flags
    return tuple(sorted((k, int(v) if isinstance(v, bool) else v) for k, v in merged.items()))


@cache
def expanded(file: str) -> str:
    """The file with its includes pasted in: drivers disagree on include paths with spaces."""
    lines = [f'#line 1 "{file}"']
    for number, line in enumerate((TUNED_KERNELS / file).read_text("utf-8").splitlines(), 1):
        included = re.fullmatch(r'#include "(.+)"', line)
        lines.append(expanded(included[1]) if included else line)
        if included or re.match(r"#(else|elif|endif)", line):  # a false #if skips its #line
            lines.append(f'#line {number + 1} "{file}"')
    return "\n".join(lines)


def source(file: str, flags: Flags) -> str:
    text = "".join(f"#define {name} {value}\n" for name, value in flags) + expanded(file)
    return text.encode("ascii", "replace").decode()  # only comments have other characters


def divisor(by: int) -> tuple[int, int, int]:
    """The Divisor of memory.cl: i // by == ((i·magic >> 32) + i) >> shift for i below 2³¹."""
    if not by:
        return 0, 0, 0
    shift = (by - 1).bit_length()
    return by, (((1 << shift) - by) << 32) // by + 1, shift


def struct(index_type: str, *fields: int) -> bytes:
    """A kernel argument made of idx fields."""
    return np.array(fields, np.uint32 if index_type == "uint" else np.uint64).tobytes()


def c_list(fields: Iterable[Any]) -> str:
    """The fields of a struct, for building it into a kernel."""
    return "{" + ", ".join(str(int(f) if isinstance(f, bool) else f) for f in fields) + "}"


def index_type(*lengths: int) -> str:
    """32-bit element numbers are faster. The margin covers items that look past the end."""
    return "uint" if max(lengths) < 2**30 else "ulong"


@lru_cache(maxsize=1024)
def rows(index_type: str, width: int, pitch: int) -> bytes:
    """The Rows of memory.cl."""
    return struct(index_type, *divisor(width), pitch)
