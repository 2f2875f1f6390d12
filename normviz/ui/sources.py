"""Cutting a function out of the file that it ran from."""

import ast
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple


class Listing(NamedTuple):
    first: int  # its line number in the file
    text: str


@cache
def functions(file: Path) -> dict[str, Listing]:
    """The top-level functions of a Python or OpenCL C file, with their decorators or comments."""
    text = file.read_text("utf-8")
    if file.suffix != ".py":
        pattern = r"^(?://.*\n)*(?!typedef)[A-Za-z_][^;{}#/]*?(\w+)\((?:[^;{}]|//.*)*?\)\s*\{(?:.*\}$|[\s\S]*?^\})"
        found = re.finditer(pattern, text, re.MULTILINE)
        return {m[1]: Listing(text.count("\n", 0, m.start()) + 1, m[0]) for m in found}
    lines, listings = text.splitlines(), {}
    for node in ast.parse(text).body:
        if isinstance(node, ast.FunctionDef):
            first = min(n.lineno for n in [node, *node.decorator_list])
            listings[node.name] = Listing(first, "\n".join(lines[first - 1 : node.end_lineno]))
    return listings
