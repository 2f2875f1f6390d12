"""A work-group's local memory, step by step, above the line of the kernel that wrote it."""

from collections.abc import Sequence

from normviz.figures.reduction import stages_board
from normviz.geometry.record import Stage
from normviz.paths import KERNELS
from normviz.ui.cache import cached
from normviz.ui.layout import show_board


def show_stages(stages: Sequence[Stage], key: str, source: bool = True) -> None:
    show_board(_board(stages, source), key, "Local memory after each barrier", pace=1500)


@cached
def _board(stages: Sequence[Stage], source: bool) -> str:
    board = stages_board(stages)
    if source:
        lines = (KERNELS / "team.cl").read_text("utf-8").splitlines()
        first, last = min(s.line for s in stages) - 1, max(s.line for s in stages) + 2
        board.listing("kernels/team.cl", lines[first - 1 : last], first)
    return board.json()
