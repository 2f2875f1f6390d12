"""The landing page."""

from normviz import ui

page = ui.Page(
    "normviz",
    "Normalisation and pooling, drawn from kernels that really ran.",
    section="start",
)
