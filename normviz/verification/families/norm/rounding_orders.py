"""The orders in which 16-bit norms round, and which of them an output matches bit for bit."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from normviz.geometry.arrays import FLOAT32, FLOAT64, Array, DType
from normviz.ops import NormOp
from normviz.verification.families.model import pick
from normviz.verification.families.norm.terms import Terms
from normviz.verification.findings.finding import Finding
from normviz.verification.findings.words import listed
from normviz.verification.rounding import last_place, rounded
from normviz.verification.verdict.checks import Check

SAMPLE = 4096  # elements, spread over the tensor
# Two float32 computations differ by about 1e-6, which moves 1 in 500 float16 roundings.
EQUAL_SHARE = 0.99


def rounded_rstd(t: Terms, half: DType) -> dict[tuple[str, ...], Array]:
    """1/σ of each set, by the steps on the way to it that are rounded."""
    var = rounded(t.var, half)
    total = rounded(var + t.eps, half)
    from_sum = rounded(t.var * t.n, half) / t.n
    from_length = rounded(np.sqrt(t.var * t.n), half) ** 2 / t.n
    return {
        (): t.r,
        ("1/σ",): rounded(t.r, half),
        ("the variance",): (var + t.eps) ** -0.5,
        ("σ",): 1 / rounded(1 / t.r, half),
        ("the variance", "1/σ"): rounded((var + t.eps) ** -0.5, half),
        ("the variance", "var + eps", "1/σ"): rounded(total**-0.5, half),
        ("the variance", "var + eps", "σ"): 1 / rounded(total**0.5, half),
        ("the variance", "var + eps", "σ", "1/σ"): rounded(1 / rounded(total**0.5, half), half),
        ("the sum of squares",): (from_sum + t.eps) ** -0.5,
        ("the Euclidean norm",): (from_length + t.eps) ** -0.5,
    }


def _orders(t: Terms, at: Array, half: DType) -> Iterator[tuple[tuple[str, ...], Array]]:
    """The steps that are rounded and y before its own rounding, from the fewest steps up."""

    def sample(array: Array) -> Array:
        return np.asarray(pick(array, t.x.shape, at))

    def maybe(rounds: bool, values: Array) -> Array:
        return rounded(values, half) if rounds else values

    x, mean, weight, bias = map(sample, (t.x, t.mean, t.weight, t.bias))
    centrings = [(), ("the mean",), ("the mean", "x − mean")] if t.centre else [()]
    endings = [(), ("x̂ before the weight",), ("x̂·weight before the bias",)]
    endings.append(endings[1] + endings[2])
    for (steps, rstd), centring in product(rounded_rstd(t, half).items(), centrings):
        deviation = maybe(len(centring) > 1, x - maybe(len(centring) > 0, mean))
        x_hat = deviation * sample(rstd)
        for ending in endings:
            scaled = maybe(endings[1][0] in ending, x_hat) * weight
            yield (*centring, *steps, *ending), maybe(endings[2][0] in ending, scaled) + bias
    scale = sample(t.r) * weight
    folded = x * rounded(scale, half) + rounded(bias - mean * scale, half)
    yield ("the scale and the shift of x·scale + shift",), folded


def matching_order(op: NormOp, t: Terms, check: Check) -> Finding | None:
    half = check.storage
    if half.itemsize != 2 or half.kind in "iu" or not t.x.size:
        return None
    at = np.unique(np.linspace(0, t.x.size - 1, SAMPLE).astype(int))
    got = check.got.flat[at].astype(FLOAT64)

    def equal_share(y: Array) -> float:
        return float(np.mean((y == got) | (np.isnan(y) & np.isnan(got))))

    def finished(y: Array) -> Array:
        return np.clip(y * op.scale, *(op.clamp or (-np.inf, np.inf))).astype(FLOAT32)

    for steps, y in _orders(t, at, half):
        if (share := equal_share(rounded(finished(y), half))) >= EQUAL_SHARE:
            how = f"rounds {listed(steps)} to {half}, and then y"
            how = how if steps else f"computes in float32 and rounds to {half} once, at the end"
            return _finding(how, share, at.size, list(steps))
    exact = check.expected.flat[at]
    place = last_place(exact, half)
    if (share := equal_share(np.trunc(exact / place) * place)) >= EQUAL_SHARE:
        return _finding(f"cuts y off to {half}, rounding toward zero", share, at.size, ["cut"])
    return None


def _finding(how: str, share: float, compared: int, steps: list[str]) -> Finding:
    equal = "all" if share == 1 else f"{share:.1%} of"
    text = f"y matches a kernel that {how}: {equal} {compared:,} elements compared are bit-equal."
    return Finding("rounding", text, {"rounded": steps, "equal": share}, "y")
