"""Around a report on the Verify page: working it out once, its notes and its downloads."""

import json
from collections.abc import Callable, Hashable, Sequence
from html import escape
from typing import TypeVar

import streamlit as st
from streamlit.delta_generator import DeltaGenerator
from streamlit.typing import UploadedFile

from normviz.geometry.arrays import Arrays
from normviz.ops import Op
from normviz.ui.kit import policy
from normviz.ui.kit.cache import remembered
from normviz.ui.kit.downloads import Downloads, npz
from normviz.ui.kit.escaping import plain
from normviz.ui.kit.running import device, no_opencl
from normviz.ui.tools import verify_report
from normviz.verification import Report
from normviz.verification.case import sort_arrays
from normviz.verification.report.own_kernels import with_backends

T = TypeVar("T")
UPLOADS = "verify-uploads"


def note_uploads(uploaded: Sequence[UploadedFile]) -> None:
    st.session_state[UPLOADS] = [file.file_id for file in uploaded]


def verdict_place(slot: DeltaGenerator) -> DeltaGenerator:
    """It names the uploads that it is about, so frame.js can hide it while others are listed."""
    place = slot.container(key="verdict")
    place.html(
        f"<span hidden data-uploads='{escape(json.dumps(st.session_state[UPLOADS]))}'></span>"
    )
    return place


def worked_out(key: Hashable, work: Callable[[], T]) -> tuple[T, DeltaGenerator]:
    """A cached result, and the place to draw it. The last verdict is wiped before work starts."""
    slot = st.empty()

    def run() -> T:
        slot.caption("Checking every element…")
        try:
            with policy.current.turn("A diagnosis"):
                return work()
        finally:
            slot.empty()

    return remembered((worked_out, key), run), verdict_place(slot)


def show_beside_ours(report: Report, op: Op, arrays: Callable[[], Arrays], key: Hashable) -> Report:
    chosen = None if no_opencl() else device().key

    def run() -> Report:
        with st.spinner("Running our own kernels on the same inputs."):
            return with_backends(report, sort_arrays(op, arrays()), ("numba", "opencl"), chosen)

    return verify_report.show_report(report, lambda: remembered((with_backends, key, chosen), run))


def show_notes(notes: list[str]) -> None:
    if notes:
        st.warning(plain("\n".join(notes)), icon=":material/info:")


def report_downloads(report: Report) -> Downloads:
    downloads: Downloads = {
        "Report": ("report.html", report.to_html),
        "JSON": ("report.json", report.to_json),
    }
    if report.separating_probe:
        downloads["Separating input"] = (
            "separating.npz",
            lambda: npz(report.separating_input() or {}),
        )
    return downloads
