"""What the Verify page did, as a command and as Python, and in the report that it saves."""

import html
import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import fields

from normviz import files
from normviz.files.hint_texts import HintTexts, contradiction, parse_hints
from normviz.files.reader import NPZ, RAW, SAFETENSORS, TEXT, format_of
from normviz.geometry.arrays import Arrays
from normviz.ops import Op
from normviz.ui.tools.verify_files import Item

# The kinds of file that a hint can bear on. None is a name with no known ending, read as raw.
USED_BY = {"shape": (RAW, TEXT, None), "pitch": (RAW, None)} | dict.fromkeys(
    ("decimal", "header", "index", "empty"), (TEXT,)
)


def options(name: str, values: Iterable[str]) -> list[str]:
    return [word for value in values for word in (f"--{name}", value)]


def command(verb: str, op: Op, arguments: Sequence[str]) -> str:
    settings = options("set", map("=".join, op.settings().items()))
    return shlex.join(["normviz", verb, op.name, *arguments, *settings])


def program_opening(op: Op, *imports: str) -> list[str]:
    """The lines of a program up to the one that makes `op`, whose repr may spell `inf` bare."""
    lines = ["from math import inf", ""] if re.search(r"\binf\b", repr(op)) else []
    lines += [*imports, "import normviz", "from normviz import files"]
    return [*lines, "", f"op = normviz.{op!r}"]


def hints_in_effect(op: Op, roles: dict[str, Item], hints: HintTexts, arrays: Arrays) -> HintTexts:
    """Controls outlast the files that they were set for. The command refuses such leftovers."""
    kinds = {format_of(item.file.name) for item in roles.values()}

    def in_effect(hint: str, text: str) -> bool:
        has_a_file = hint not in USED_BY or bool(kinds.intersection(USED_BY[hint]))
        return has_a_file and not contradiction(parse_hints({hint: [text]}), arrays, op.inputs[0])

    return {hint: [t for t in texts if in_effect(hint, t)] for hint, texts in hints.items()}


def idle_hint_notes(hints: HintTexts, in_effect: HintTexts) -> list[str]:
    """Or a verdict would seem to be about the shape or type that was typed."""
    idle = [
        f"{hint} {text}"
        for hint, texts in hints.items()
        for text in texts
        if text not in in_effect[hint]
    ]
    why = "A file that states its own shape or type keeps it."
    return [f"These settings changed nothing: {'; '.join(idle)}. {why}"] if idle else []


def verify_command(
    op: Op, items: list[Item], roles: dict[str, Item], hints: HintTexts, allow: Sequence[str]
) -> str | None:
    """None if an array inside a file has another role than its name, which no option can say."""
    words = []
    for role, item in roles.items():
        siblings = [other for other in items if other.file.id == item.file.id]
        if len(siblings) > 1 and item.key != role:
            return None
        whole = all(
            other.key in roles and roles[other.key].label == other.label for other in siblings
        )
        archive = whole and format_of(item.file.name) in (NPZ, SAFETENSORS)
        words.append(files.as_argument(item.file.name) if archive else f"{role}={item.file.name}")
    stated = [word for hint, texts in hints.items() for word in options(hint, texts)]
    return command("verify", op, [*dict.fromkeys(words), *stated, *options("allow", allow)])


def verify_program(op: Op, roles: dict[str, Item], hints: HintTexts, allow: Sequence[str]) -> str:
    lines = [*program_opening(op), "entries = ["]
    for role, item in roles.items():
        key = f", key={item.key!r}" if item.key not in (None, role) else ""
        lines += [f"    files.Entry({item.file.name!r}, role={role!r}{key}),"]
    lines += ["]"]
    stated = [f"{role!r}: {_as_python(own)}" for role, own in parse_hints(hints).items()]
    lines += [f"hints = {{{', '.join(stated)}}}"] if stated else []
    lines += [f"arrays = files.read_case(op, entries{', hints' if stated else ''})"]
    lines += [f"report = normviz.verify(op, {f'allow={list(allow)!r}, ' if allow else ''}**arrays)"]
    return "\n".join([*lines, "print(report)"])


def _as_python(hints: files.Hints) -> str:
    stated = ((f.name, getattr(hints, f.name), f.default) for f in fields(hints))
    arguments = (f"{name}={value!r}" for name, value, default in stated if value != default)
    return f"files.Hints({', '.join(arguments)})"


def with_origin(document: str, sentences: Iterable[str], repeat: str) -> str:
    """An HTML report, followed by where its arrays came from and how to repeat it."""
    items = "".join(f"<li>{html.escape(sentence)}</li>" for sentence in sentences)
    code = f'<pre style="white-space: pre-wrap">{html.escape(repeat)}</pre>'
    section = f'<div class="normviz"><h3>Files</h3><ul>{items}</ul>{code}</div>'
    start, end, rest = document.rpartition("</body>")
    return start + section + end + rest
