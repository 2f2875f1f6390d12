"""Source as a newcomer can read it: it opens on the formula's lines, each with a note."""

import re
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import streamlit as st
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name

from normviz.ui import notes


class Line(NamedTuple):
    indent: int
    html: str
    note: str


@cache
def annotated(text: str, language: str) -> list[Line]:
    coloured = highlight(text, get_lexer_by_name(language), HtmlFormatter(nowrap=True))
    known = notes.LINES[language].items()
    return [
        Line(
            len(line) - len(line.lstrip()),
            html,
            next((note for snippet, note in known if snippet in line), ""),
        )
        for line, html in zip(text.strip("\n").splitlines(), coloured.splitlines(), strict=True)
    ]


def show(text: str, language: str, key: str) -> None:
    _component()(key=f"listing-{key}", data={"key": key, "lines": annotated(text, language)})
    used = set(re.findall(r"\w+", text))
    if names := [f"- `{n}`: {what}" for n, what in notes.NAMES[language].items() if n in used]:
        st.expander("What the names mean").caption("\n".join(names))


@cache
def _component() -> Any:
    css, js = (Path(__file__).with_suffix(end).read_text("utf-8") for end in (".css", ".js"))
    return st.components.v2.component("normviz_listing", css=css, js=js)
