"""A plain code editor. What is typed stays in the browser, whatever befalls the server."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import streamlit as st


def editor(name: str, starter: str, ran: str | None, flagged: Iterable[int]) -> None:
    """`flagged` are lines of `ran`, the text that ran last."""
    data = {"name": name, "starter": starter, "ran": ran, "flagged": list(flagged)}
    key = f"editor-{name}"

    def submit() -> None:
        st.session_state[f"submitted-{name}"] = st.session_state[key].run

    _component()(key=key, data=data, on_run_change=submit)


def submitted(name: str) -> str | None:
    """The text, if Run has just been pressed."""
    text = st.session_state.pop(f"submitted-{name}", None)
    return text if isinstance(text, str) else None


@cache
def _component() -> Any:
    css, js = (Path(__file__).with_suffix(end).read_text("utf-8") for end in (".css", ".js"))
    return st.components.v2.component("normviz_editor", css=css, js=js)
