"""Numbers as a reader would write them."""

import math
from typing import SupportsFloat


def number(value: SupportsFloat, digits: int = 3) -> str:
    """So many significant digits, with a real minus sign: −1.34, 1,695, 2.4e−7, NaN."""
    v = float(value) + 0.0  # adding 0 turns −0 into 0
    if not math.isfinite(v):
        return "NaN" if math.isnan(v) else "∞" if v > 0 else "−∞"
    whole = 10**digits - 0.5 <= abs(v) < 1e6
    text = f"{v:,.0f}" if whole else f"{v:.{digits}g}"
    return text.replace("e-0", "e-").replace("e+0", "e").replace("e+", "e").replace("-", "−")


def minus(a: SupportsFloat, b: SupportsFloat) -> str:
    """The subtraction written out: 3 − 2, or 3 + 2 if b is −2."""
    return f"{number(a)} {'+' if float(b) < 0 else '−'} {number(abs(float(b)))}"


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"
