"""What pages are made of. pages/who_shares_a_mean.py uses nearly all of it."""

from normviz.ui.cache import cached
from normviz.ui.cases import Case, pick_case
from normviz.ui.controls import choice, entry, slider, toggle
from normviz.ui.layout import (
    beside,
    formula,
    narrow,
    remember,
    row,
    show,
    show_board,
    show_pictures,
)
from normviz.ui.page import Page
from normviz.ui.panels import show_results, show_sources, show_times, show_verdict
from normviz.ui.questions import Question
from normviz.ui.running import Both, Run, both, device, live, no_opencl, run
from normviz.ui.text import plain
from normviz.ui.uploads import pick_photo, pick_tokens, read_upload, upload

__all__ = [
    "Both",
    "Case",
    "Page",
    "Question",
    "Run",
    "beside",
    "both",
    "cached",
    "choice",
    "device",
    "entry",
    "formula",
    "live",
    "narrow",
    "no_opencl",
    "pick_case",
    "pick_photo",
    "pick_tokens",
    "plain",
    "read_upload",
    "remember",
    "row",
    "run",
    "show",
    "show_board",
    "show_pictures",
    "show_results",
    "show_sources",
    "show_times",
    "show_verdict",
    "slider",
    "toggle",
    "upload",
]
