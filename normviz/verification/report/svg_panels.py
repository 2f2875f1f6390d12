"""A finding's panels as SVG, in the look of the chapters' boards. A saved report runs no script."""

from collections.abc import Iterator
from html import escape

import numpy as np

from normviz.colours import BAD, RAMPS
from normviz.verification.findings.drawings import Panel, largest
from normviz.verification.findings.words import number

WIDTH, HEIGHT, MARGIN = 46, 28, 34  # of an element, and of the row labels, in pixels
FONT, LETTER = 12, 0.7  # in pixels, and a digit's or sign's width as a share of that
STOPS = np.array([list(bytes.fromhex(colour[1:])) for colour in RAMPS["signed"]])


def _fill(share: float) -> str:
    """Blue below zero and orange above, for a share of the largest value."""
    if not np.isfinite(share):
        return BAD
    places = np.linspace(-1, 1, len(STOPS))
    return "#" + bytes(round(np.interp(share, places, part)) for part in STOPS.T).hex()


def _element(panel: Panel, row: int, column: int, limit: float) -> str:
    value, index = float(panel.values[row][column]), row * len(panel.values[0]) + column
    x, y = MARGIN + column * WIDTH, (row + 0.6) * HEIGHT
    faded = ' opacity=".25"' if panel.lit and index not in panel.lit + panel.marked else ""
    ring = f' stroke="{BAD}" stroke-width="2.5"' if index in panel.marked else ""
    ink = "#1c2430" if abs(value) < 0.7 * limit else "#fff"
    text = _short(value)
    size = min(FONT, (WIDTH - 6) / (LETTER * len(text)))
    return (
        f'<g{faded}><title>{value:.7g}</title><rect x="{x + 2}" y="{y + 2:g}" width="{WIDTH - 4}" '
        f'height="{HEIGHT - 4}" rx="3" fill="{_fill(value / limit)}"{ring}/>'
        f'<text x="{x + WIDTH / 2:g}" y="{y + 18:g}" fill="{ink}" font-size="{size:.3g}">'
        f"{text}</text></g>"
    )


def _short(value: float) -> str:
    text = number(round(value, 2), 3) if 0.01 <= abs(value) < 1000 else number(value, 1)
    return text.replace("e-0", "e-").replace("e+0", "e").replace("-", "−")


def svg_panels(panels: list[Panel]) -> Iterator[str]:
    limit = largest(panels)
    for panel in panels:
        rows, columns = np.shape(panel.values)
        parts = [_element(panel, i, j, limit) for i, j in np.ndindex(rows, columns)]
        across = ((MARGIN + (j + 0.5) * WIDTH, 12, int(panel.left) + j) for j in range(columns))
        down = ((MARGIN / 2, (i + 1.25) * HEIGHT, int(panel.top) + i) for i in range(rows))
        parts += (
            f'<text x="{x:g}" y="{y:g}" fill="#566170">{n}</text>' for x, y, n in (*across, *down)
        )
        width, height, title = MARGIN + columns * WIDTH, (rows + 0.7) * HEIGHT, escape(panel.title)
        yield (
            f'<figure><figcaption>{title}</figcaption><svg width="{width}" '
            f'viewBox="0 0 {width} {height:g}" role="img" aria-label="{title}" font-size="{FONT}" '
            f'text-anchor="middle">{"".join(parts)}</svg></figure>'
        )
