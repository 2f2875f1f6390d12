"""The files of a port: the arrays in them, the role of each, and what was left out."""

import hashlib
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from pathlib import PurePath
from typing import NamedTuple

import streamlit as st
from streamlit.typing import UploadedFile

from normviz import files
from normviz.errors import InputError
from normviz.files.hint_texts import HintTexts, parse_hints
from normviz.files.printed import is_printed
from normviz.files.reader import NPZ, SAFETENSORS, TEXT, contents, format_of
from normviz.files.text import OPENING_CHARS
from normviz.geometry.arrays import Arrays
from normviz.ops import Op
from normviz.ui.kit import uploads
from normviz.ui.kit.cache import remembered
from normviz.ui.kit.escaping import plain
from normviz.ui.tools.verify_settings import kept
from normviz.verification.case import array_names
from normviz.verification.file_roles import guess_roles, suggests_a_role

UNUSED, MOST_ARRAYS = "not used", 40
SET_ASIDE = "set aside"  # left out for want of a role, which another op may have for it
PASTED = "pasted.txt"
DOCUMENTS = ".md .rst .pdf .doc .docx .html .svg .log .ipynb .yaml .yml .toml .ini .cmake"
PROGRAMS = ".py .pyc .sh .cl .cu .cuh .cc .cpp .hpp .metal .wgsl .glsl .rs .js .o .so .dll .exe"
OTHER_SUFFIXES = f"{DOCUMENTS} {PROGRAMS}".split()
WORD = re.compile(r'[^\s,;"]+')
NUMBER = re.compile(r"[-+−]?(\.?\d|nan$|inf$)", re.IGNORECASE)


class Dropped(NamedTuple):
    name: str
    id: str  # for the cache: nobody can name it without having the file
    content: bytes


class Item(NamedTuple):
    """One array: a whole file, or one of several in it."""

    file: Dropped
    key: str | None = None

    @property
    def label(self) -> str:
        return self.file.name if self.key is None else f"{self.key} in {self.file.name}"


def gather(uploaded: Sequence[UploadedFile], pasted: str) -> tuple[list[Dropped], list[str]]:
    """The files to use, and a sentence on any others."""
    every = [Dropped(file.name, file.file_id, file.getvalue()) for file in uploaded]
    if content := pasted.strip().encode(errors="replace"):
        every.append(Dropped(PASTED, hashlib.sha256(content).hexdigest(), content))
    # The browser removes a file that another replaces, but a pasted text may share a name too.
    latest = {file.name: file for file in every}
    replaced = dict.fromkeys(file.name for file in every if file is not latest[file.name])
    notes = [f"{name} was given twice, and the latest is used." for name in replaced]
    if others := [name for name, file in latest.items() if _holds_no_tensor(file)]:
        notes.append(f"Left out, as holding no tensor: {', '.join(others)}.")
    return [file for name, file in latest.items() if name not in others], notes


def _holds_no_tensor(file: Dropped) -> bool:
    """Notes, source code and the like. In doubt it is a tensor, whose reader says what is wrong."""
    path, opening = PurePath(file.name), file.content[:OPENING_CHARS]
    if path.suffix.lower() in OTHER_SUFFIXES or file.name.startswith("."):
        return True
    if format_of(file.name) not in (TEXT, None) or suggests_a_role(path.stem):
        return False
    if file.name == PASTED or is_report(file) or b"\0" in opening:
        return False
    text = opening.decode(errors="replace")
    return "\ufffd" not in text[:-1] and not is_printed(text) and not _may_be_a_table(text)


def _may_be_a_table(text: str) -> bool:
    """A line that is mostly numbers, or nothing but a label and a number on every line."""
    lines = filter(None, map(WORD.findall, text.splitlines()))
    shares = [sum(bool(NUMBER.match(word)) for word in words) / len(words) for words in lines]
    return max(shares, default=0) > 1 / 2 or min(shares[1:], default=0) == 1 / 2


def is_report(file: Dropped) -> bool:
    """Other JSON holds tensors. Every report has these two fields."""
    named = file.name.lower().endswith(".json")
    return named and b'"format"' in file.content and b'"ok"' in file.content


def list_items(dropped: list[Dropped]) -> list[Item]:
    items = [Item(file, key) for file in dropped for key in _keys(file)]
    if len(items) > MOST_ARRAYS:
        raise InputError(f"the files hold {len(items):,} arrays; this page takes {MOST_ARRAYS}")
    return items


def _keys(file: Dropped) -> list[str | None]:
    kind = format_of(file.name)
    opening = file.content[:OPENING_CHARS].decode(errors="replace")
    if kind not in (NPZ, SAFETENSORS) and not (kind is TEXT and is_printed(opening)):
        return [None]

    def read_keys() -> list[str | None]:
        # Only the names matter here, so any type that lets an untyped array open will do.
        lenient = files.Hints(dtype="float64" if kind is TEXT else "bfloat16", empty="nan")
        found = contents(file.content, file.name, lenient, uploads.limits(to_verify=True), None)
        if not isinstance(found, dict):
            return [None]
        return [None] if kind is TEXT and len(found) == 1 and file.name != PASTED else [*found]

    return remembered((_keys, file.id), read_keys)


def saved_roles() -> tuple[dict[str, str], Callable[[dict[str, str]], None]]:
    """The roles that the visitor chose, by label, so that they outlast the file and a reload."""

    def parse(text: str) -> dict[str, str]:
        chosen = json.loads(text or "{}") if text.count("[") + text.count("{") < 99 else None
        if not isinstance(chosen, dict):
            raise ValueError(text)
        return chosen

    def save(chosen: dict[str, str]) -> None:
        change(json.dumps(dict(list(chosen.items())[-MOST_ARRAYS:]), separators=(",", ":")))

    text, change = kept("roles", parse)
    return parse(text), save


def pick_roles(
    op: Op, items: list[Item], saved: dict[str, str], save: Callable[[dict[str, str]], None]
) -> list[str | None]:
    """A menu per array, set to the visitor's choice, or else to a guess from its name if any."""
    op = with_indices(op)
    options = [*array_names(op), UNUSED]
    chosen = {item.label: saved[item.label] for item in items if saved.get(item.label) in options}
    undecided = [item for item in items if item.label not in chosen]
    names = [item.key or PurePath(item.file.name).stem for item in undecided]
    guesses = guess_roles(op, names, taken=chosen.values())
    by_label = {item.label: guess for item, guess in zip(undecided, guesses, strict=True)}
    for label, guess in by_label.items():
        if saved.get(label) == SET_ASIDE and guess in (None, op.inputs[0]):
            by_label[label] = UNUSED
    roles = [chosen.get(item.label) or by_label[item.label] for item in items]

    def choose(label: str, key: str) -> None:
        save(saved | {label: st.session_state[key]})

    with st.container(horizontal=True):
        for item, role in zip(items, roles, strict=True):
            key = f"role-{item.label}-{op.name}-{role}"
            st.session_state[key] = role
            label = plain(item.label)
            st.selectbox(
                label,
                options,
                0 if role else None,
                key=key,
                on_change=choose,
                args=(item.label, key),
                placeholder="Choose a role",
                width=190,
            )
    return roles


def with_indices(op: Op) -> Op:
    """A max pool's indices change no other output, so a file of them needs no setting."""
    return replace(op, **{f.name: True for f in fields(op) if f.name == "return_indices"})


def by_role(op: Op, items: list[Item], roles: Sequence[str | None]) -> dict[str, Item]:
    used = [role for role in roles if role and role != UNUSED]
    if twice := [role for role in used if used.count(role) > 1]:
        raise InputError(f"two arrays have the role {twice[0]}; give each its own")
    if op.inputs[0] not in used:
        raise InputError(f"no array has the role {op.inputs[0]}; add it, or choose its role above")
    return {role: item for role, item in zip(roles, items, strict=True) if role and role in used}


def identity(roles: dict[str, Item], hints: HintTexts) -> tuple[object, ...]:
    """All that decides the arrays, but for the op: a key for the cache."""
    sources = tuple((role, item.file.id, item.key) for role, item in roles.items())
    return sources, tuple(parse_hints(hints).items())


def read(op: Op, roles: dict[str, Item], hints: HintTexts) -> tuple[Arrays, list[str]]:
    """The arrays, through the command line's own reader, and what it skipped."""

    def read_now() -> tuple[Arrays, list[str]]:
        entries = [
            files.Entry(item.file.content, item.file.name, role, item.key)
            for role, item in roles.items()
        ]
        skipped: list[str] = []
        limits = uploads.limits(to_verify=True)
        return files.read_case(op, entries, parse_hints(hints), limits, skipped), skipped

    return remembered((read, op, identity(roles, hints)), read_now)
