"""The Verify page's controls. None depends on a file, so no file or error can reset one."""

import re
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import MISSING, Field, fields, replace
from functools import partial
from typing import Any, NamedTuple

import streamlit as st
from numpy.typing import DTypeLike
from streamlit.errors import StreamlitAPIException

from normviz.files import DTYPES
from normviz.files.hint_texts import HintTexts, parse_hints
from normviz.geometry.arrays import FLOAT32
from normviz.ops import OPS, PRESETS, Op
from normviz.ops.fields import FLAG, from_text, to_text
from normviz.ui.kit import url_state
from normviz.ui.kit.controls import choice, entry, toggle
from normviz.ui.kit.layout import row
from normviz.ui.tools.op_controls import RARE, SUGGESTED
from normviz.verification import MISTAKES

HINTS_TITLE = "What the files cannot say"
AS_PRESET = "preset"  # in place of a value, which may follow from the type of x
UNSTATED: dict[Any, str] = {None: "Not stated"}
UNCHOSEN: dict[Any, str] = {None: "Not chosen"}


class OpSettings(NamedTuple):
    kind: type[Op]
    preset: str | None
    values: dict[str, Any]  # they override the preset
    missing: list[str]  # parameters that have no default, and have not been chosen

    def op(self, dtype: DTypeLike = FLOAT32) -> Op:
        """The op for x of type `dtype`. Until they are chosen, missing parameters are 1."""
        op = self.kind(**dict.fromkeys(self.missing, 1), **self.values)
        return replace(PRESETS[self.preset].apply(op, dtype), **self.values) if self.preset else op


def pick_op() -> OpSettings | None:
    """None until an op is chosen: a default would condemn the files of every other op."""
    titles = {name: kind.title for name, kind in OPS.items()}
    name = choice("Op", "op", UNCHOSEN | titles, look="menu")
    if name is None:
        return None
    kind = OPS[name]
    presets: dict[Any, str] = {None: "Our defaults"}
    presets |= {key: preset.title for key, preset in PRESETS.items() if preset.fits(kind)}
    hint = "The library whose parameters the kernel should match."
    preset = choice("Preset", "preset", presets, look="menu", help=hint)

    shown = [f for f in fields(kind) if not f.metadata["lesson"]]
    needed = [f.name for f in shown if f.default is MISSING]
    by_preset = _set_by(preset, OpSettings(kind, None, {}, needed).op())
    usual = sorted((f for f in shown if f.name not in RARE), key=lambda f: f.kw_only is True)
    texts: dict[str, str] = {}
    for title, group in {"": usual, "More": [f for f in shown if f.name in RARE]}.items():
        with st.expander(title) if title and group else nullcontext():
            texts |= {f.name: _pick_parameter(f, f.name in by_preset) for f in group}
    values = {name: from_text(text) for name, text in texts.items() if text not in ("", AS_PRESET)}
    return OpSettings(kind, preset, values, [name for name in needed if name not in values])


def _set_by(preset: str | None, op: Op) -> Collection[str]:
    settings = PRESETS[preset].settings[op.name] if preset else {}
    return settings(op, FLOAT32) if callable(settings) else settings


def _pick_parameter(f: Field[Any], by_preset: bool) -> str:
    kind, doc = f.metadata["kind"], f.metadata["doc"]
    label = f.name.replace("_", r"\_")
    default = AS_PRESET if by_preset else "" if f.default is MISSING else to_text(f.default)
    if kind is FLAG and not by_preset:
        return str(toggle(label, f.name, f.default is True, help=doc))
    if options := ("False", "True") if kind is FLAG else kind.choices:
        offers = dict.fromkeys([default, *map(str, options)])
        return choice(label, f.name, list(offers), look="menu", help=doc)

    def check(text: str) -> str:
        if text != default:
            kind.check(f.name, from_text(text))
        return text

    hint = f"{doc}. Choose, or type {kind.fits}."
    suggestions = SUGGESTED.get(f.name, "").split()
    return entry(label, f.name, default, check, suggestions=suggestions, help=hint)


def pick_allowed() -> tuple[str, ...]:
    """The ids of mistakes to accept."""

    def parse(text: str) -> tuple[str, ...]:
        ids = tuple(dict.fromkeys(filter(None, text.split(","))))
        if not set(ids) <= MISTAKES.keys():
            raise ValueError(text)
        return ids

    text, change = kept("allow", parse)
    st.session_state["allow"] = list(parse(text))
    st.multiselect(
        "Allow",
        sorted(MISTAKES),
        key="allow",
        on_change=lambda: change(",".join(st.session_state["allow"])),
        placeholder="Nothing",
        help="Differences that you have chosen to live with, by the id beside their cause.",
    )
    return parse(text)


def pick_hints(expanded: bool) -> HintTexts:
    """What was stated, in the words of the command's options."""
    with st.expander(HINTS_TITLE, expanded):
        with row():
            shape = _typed("Shape", "shape", "shape", "Of x, or by name: 2,3,8,8 y=2,3,4,4")
            dtype = _menu("Type", "dtype", {name: name for name in DTYPES})
            dtype += _typed("Other types", "dtypes", "dtype", "By name: weight=float32 y=float16")
            pitch = _typed("Row pitch in bytes", "pitch", "pitch", "Or by name: x=128 y=64")
        with row():
            decimal = _menu("Decimal mark", "decimal", {".": "Point", ",": "Comma"})
            header = _menu("A first row 0, 1, 2", "header", {True: "Header", False: "Numbers"})
            index = _menu("A first column 0, 1, 2", "index", {True: "Index", False: "Numbers"})
            empty = _menu("Empty cells", "empty", {"nan": "NaN", "skip": "Skip"})
    of_tables = {"decimal": decimal, "header": header, "index": index, "empty": empty}
    return {"shape": shape, "dtype": dtype, "pitch": pitch} | of_tables


def _menu(label: str, key: str, options: dict[Any, str]) -> list[str]:
    value = choice(label, key, UNSTATED | options, look="menu")
    return [] if value is None else [{True: "yes", False: "no"}.get(value, value)]


def _typed(label: str, key: str, hint: str, example: str) -> list[str]:
    def check(text: str) -> list[str]:
        parts = re.split(r"[\s,;]+(?=[a-z_]+=)", re.sub(r"\s*=\s*", "=", text.strip()))
        parse_hints({hint: (words := [part for part in parts if part])})
        return words

    return entry(label, key, "", check, help=example)


def kept(key: str, check: Callable[[str], object]) -> tuple[str, Callable[[str], None]]:
    """Text that lives in the address and has no widget of its own, and the way to change it.

    `check` raises ValueError for a text that a link may not bring.
    """

    def read(text: str) -> str:
        check(text)
        return text

    text = url_state.bind(key, "", read, lambda name: str(st.session_state[name]))
    return text, partial(set_control, key)


def set_control(key: str, value: str) -> None:
    """For a callback, which runs before the control is drawn."""
    st.session_state[f"{url_state.visit().page}--{key}"] = value


def hidden(hide: bool, key: str) -> AbstractContextManager[object]:
    """Controls that a file overrules are drawn out of sight, so that the address keeps them."""
    return st.container(key=f"hidden-{key}") if hide else nullcontext()


def keep_hidden_controls() -> None:
    """Streamlit forgets a widget that a run did not draw, unless its value is set again."""
    for name in list(st.session_state):
        if str(name).startswith(f"{url_state.visit().page}--"):
            with suppress(StreamlitAPIException):  # it was drawn
                st.session_state[name] = st.session_state[name]
