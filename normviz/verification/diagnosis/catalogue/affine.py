"""Mistakes after the division: in the weight and bias, the gradient, and folding."""

from collections.abc import Iterator
from math import inf, prod

import numpy as np

from normviz.ops import FoldBatchNorm, NormOp
from normviz.verification.case import Case
from normviz.verification.diagnosis.catalogue.mistake import (
    FOLD,
    NORMS,
    POOLS,
    VALUES,
    Mistake,
    Variant,
    default_in,
    measures,
)
from normviz.verification.diagnosis.evidence import Evidence
from normviz.verification.families.port import Pitch, Port

ACTIVATIONS = {(0, inf): "a fused ReLU", (0, 6): "a fused ReLU6"}


def weight_offsets(case: Case) -> Iterator[Variant]:
    if "weight" in case.inputs:
        gemma = "what Gemma's RMSNorm does"
        yield Variant("multiplies by 1 + weight", {"weight_offset": 1}, {"offset": 1}, True, gemma)
        yield Variant("multiplies by weight − 1", {"weight_offset": -1}, {"offset": -1})


def missing_affine(case: Case) -> Iterator[Variant]:
    for names in (["weight"], ["bias"], ["weight", "bias"]):
        if all(name in case.inputs for name in names):
            yield Variant(
                f"does not apply the {' or the '.join(names)}",
                {f"no_{name}": True for name in names},
                {"missing": " and ".join(names)},
            )


def clamps(case: Case, low: float | None = None, high: float | None = None) -> Iterator[Variant]:
    if low is None and high is None:
        low, high = -10, 10
    bounds = (-inf if low is None else float(low), inf if high is None else float(high))
    text = f"clamps y to [{bounds[0]:g}, {bounds[1]:g}]"
    if bounds[0] == -inf or bounds[1] == inf:  # the other bound may be there, unreached
        text = (
            f"clamps y to at most {bounds[1]:g}"
            if bounds[1] < inf
            else f"clamps y to at least {bounds[0]:g}"
        )
    full = (-bounds[1], bounds[1]) if bounds[0] == -inf else bounds
    yield Variant(
        "leaves out the op's clamp" if bounds == (-inf, inf) else text,
        {"clamp": bounds},
        {name: v for name, v in zip(("low", "high"), bounds, strict=True) if abs(v) < inf},
        convention=ACTIVATIONS.get(bounds) or default_in(case, "clamp", full),  # type: ignore[arg-type]
        doubt=1.1,
    )


def fit_clamp(evidence: Evidence, base: Port) -> Iterator[Variant]:
    """A bound is an extreme of the output that elements should have gone beyond."""
    free = evidence.replay(base._replace(clamp=(-inf, inf)))
    # A bound would explain any output that holds one value, such as one that was never written.
    if free is None or evidence.holds_one_value or not np.isfinite(evidence.got).any():
        return
    got, unit = evidence.got[evidence.at], evidence.unit[evidence.at]
    low, high = evidence.model.remember(
        "extremes",
        lambda: (float(np.fmin.reduce(evidence.got)), float(np.fmax.reduce(evidence.got))),
    )
    if isinstance(base.read, Pitch) and evidence.family.copies(evidence.name):
        # A maximum that reads the padding may hold whatever lies there, which is no bound.
        _, padded = evidence.model.run(base._replace(garbage=True), evidence.name, evidence.at)
        free = np.where(padded, got, free)
    bounds, own = [], getattr(evidence.case.op, "clamp", None)
    for bound, beyond in ((low, free < low - unit), (high, free > high + unit)):
        held = free[beyond]
        stops_there = bool(held.size and (got[beyond] == bound).all())
        short = np.array([float(f"{bound:.{digits}g}") for digits in (2, 3)])
        stored_as_bound = short.astype(evidence.check.got.dtype) == bound
        is_round = bool(stored_as_bound[0])
        # Any one value that is a little short could be called a bound.
        if stops_there and (is_round or np.ptp(held) > unit[beyond].max()):
            bounds.append(float(next(iter(short[stored_as_bound]), bound)))
        else:
            bounds.append(inf if bounds else -inf)
    if tuple(bounds) != (own or (-inf, inf)):
        yield from clamps(evidence.case, *bounds)


def missing_terms(case: Case) -> Iterator[Variant]:
    assert isinstance(case.op, NormOp)
    mean, var = "mean(g)", "x̂·mean(g·x̂)"
    yield Variant(f"leaves {var} out of dx", {"no_var_term": True}, {"missing": "variance"})
    if case.op.centre:
        yield Variant(f"leaves {mean} out of dx", {"mean_term": False}, {"missing": "mean"})
        yield Variant(
            f"leaves {mean} and {var} out of dx, as if the statistics were constants",
            {"mean_term": False, "no_var_term": True},
            {"missing": "both"},
        )


def fold_biases(case: Case) -> Iterator[Variant]:
    texts = {
        "unscaled": "adds the convolution's bias without scaling it",
        "dropped": "drops the convolution's bias",
    }
    for how, text in texts.items() if "conv_bias" in case.inputs else ():
        yield Variant(text, {"conv_bias": how}, {"bias": how})


def fold_axes(case: Case) -> Iterator[Variant]:
    assert isinstance(case.op, FoldBatchNorm)
    shape, fold = case.x.shape, case.op.problem(case.x.shape)
    C = fold.groups * fold.period
    seen = {(fold.step, C)} if fold.groups == 1 else set()
    options = [
        ((prod(shape[a + 1 :]), min(n, C)), f"along axis {a} of the weights", {"axis": a})
        for a, n in sorted(enumerate(shape), key=lambda item: item[1] != C)
    ]
    options += [
        ((prod(shape) // C, C), "as if the channels came first in memory", {"axis": 0}),
        ((1, C), "as if the channels came last in memory", {"axis": len(shape) - 1}),
    ]
    for channel, text, fitted in options:
        if channel not in seen and channel[0]:
            seen.add(channel)
            yield Variant(f"lays the scales {text}", {"channel": channel}, fitted)


WEIGHT_OFFSET = Mistake(
    "weight-offset",
    "Weight off by one",
    "multiplies by 1 + weight, or by weight − 1",
    "Add the 1 once, either in the kernel or when the weights are converted.",
    "a weight",
    (*NORMS, *FOLD),
    weight_offsets,
    (*VALUES, "dx"),
)

AFFINE_MISSING = Mistake(
    "affine-missing",
    "Weight or bias dropped",
    "drops the weight, the bias or both",
    "Multiply by the weight and add the bias, and check that both reach the kernel.",
    "a weight other than 1 or a bias other than 0",
    (*NORMS, *FOLD),
    missing_affine,
    (*VALUES, "dx"),
)

OUTPUT_CLAMPED = Mistake(
    "output-clamped",
    "Output clamped",
    "clamps its output",
    "Remove the clamp or fused activation. If it is meant, give the op the same one.",
    "results beyond ±10",
    (*NORMS, *POOLS),
    clamps,
    ("y",),
    fit=fit_clamp,
    bits=5,
)

GRADIENT_TERM_MISSING = Mistake(
    "gradient-term-missing",
    "Gradient term missing",
    "leaves mean(g), x̂·mean(g·x̂) or both out of dx",
    "With g = dy·weight, dx = (g − mean(g) − x̂·mean(g·x̂))/σ. RMSNorm has no mean(g).",
    "dx among the outputs, and a dy with a mean and a part along x̂",
    NORMS,
    missing_terms,
    ("dx",),
    when=measures,
)

RMS_GRADIENT_CENTRED = Mistake(
    "rms-gradient-centred",
    "RMSNorm's gradient centred",
    "subtracts mean(g) in RMSNorm's dx",
    "Remove mean(g): the forward pass subtracts no mean, so dx = (g − x̂·mean(g·x̂))/σ.",
    "dx among the outputs, and a dy whose mean is not 0",
    ("rms_norm",),
    lambda case: [Variant("subtracts mean(g) in dx, as layer norm would", {"mean_term": True})],
    ("dx",),
    "what one version of oneDNN's reusable layer norm does",
)

FOLD_BIAS = Mistake(
    "fold-bias",
    "Convolution bias mishandled",
    "drops the convolution's bias, or leaves it unscaled",
    "Scale it with the mean: b′ = (b − mean)·γ/σ + β.",
    "a conv_bias other than 0, and folded_bias among the outputs",
    FOLD,
    fold_biases,
    ("folded_bias",),
)

FOLD_AXIS = Mistake(
    "fold-axis",
    "Folded along the wrong axis",
    "scales the wrong axis of the weights",
    "Scale the output channels. A transposed convolution keeps them on axis 1, group by group.",
    "channels with different scales",
    FOLD,
    fold_axes,
    ("folded_weight",),
)
