"""The one way to make a plotly figure here: from plain dicts, with the shared look."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import plotly.graph_objects as go

Figure: TypeAlias = go.Figure
Spec = dict[str, Any]

LOOK: Spec = {
    "height": 300,
    "margin": {"l": 8, "r": 8, "t": 30, "b": 18},
    "font": {"size": 14},
    "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "font": {"size": 14}},
    "dragmode": False,  # so that a finger on a figure still scrolls the page
    "template": {},  # the default one is 7 kB in every figure
}


def figure(traces: Iterable[Spec], **layout: Any) -> Figure:
    """Plotly's validation takes longer than the kernels, so it is skipped.

    Write plotly.js's own nested form, as in xaxis=axis("offset"), not xaxis_title="offset".
    """
    return go.Figure({"data": list(traces), "layout": LOOK | layout}, _validate=False)


def axis(title: str = "", **more: Any) -> Spec:
    label = {"text": title, "font": {"size": 14}, "standoff": 8}
    return {"title": label, "automargin": True, "tickfont": {"size": 13}} | more


def suffix(panel: int) -> str:
    """Plotly calls its axes x, x2, x3 and so on."""
    return str(panel + 1) if panel else ""


def span(i: int, n: int, gap: float) -> list[float]:
    """The i-th of n equal parts of 0..1, with gaps between them."""
    size = (1 - gap * (n - 1)) / n
    return [i * (size + gap), min(i * (size + gap) + size, 1)]


def heading(panel: int, text: str) -> Spec:
    """A title that stays on top of its panel."""
    n = suffix(panel)
    place = {"xref": f"x{n} domain", "yref": f"y{n} domain", "x": 0, "y": 1}
    anchor = {"xanchor": "left", "yanchor": "bottom", "align": "left"}
    return {"text": text, "showarrow": False, "font": {"size": 15}} | place | anchor
