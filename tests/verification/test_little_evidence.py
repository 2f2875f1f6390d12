"""Where a mistake with free numbers could fit another fault, it is not named or allowed."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

from normviz import (
    AdaptiveAvgPool,
    AvgPool,
    BatchNorm,
    GroupNorm,
    InstanceNorm,
    LayerNorm,
    MaxPool,
    RMSNorm,
    verify,
)


def normalised(x, axes, eps=1e-5, ddof=0):
    x = x.astype(float)
    var = x.var(axes, ddof=ddof, keepdims=True)
    return ((x - x.mean(axes, keepdims=True)) / np.sqrt(var + eps)).astype("f")


def two_rows(sigmas):
    return (np.random.default_rng(0).normal(size=(2, 5000)) * np.array(sigmas)[:, None]).astype("f")


@pytest.mark.parametrize("factor", [0.9993, 0.9977])
def test_one_shrunken_row_is_no_evidence_of_an_eps(factor):
    x = two_rows([30, 0.5])
    y = normalised(x, 1) * np.float32([[1], [factor]])
    report = verify(LayerNorm(), x=x, y=y)
    assert not report.ok
    assert report.causes == []


def test_two_rows_that_one_eps_shrinks_are():
    x = two_rows([1, 0.5])
    report = verify(LayerNorm(), x=x, y=normalised(x, 1, eps=3.7e-3))
    assert [(cause.id, cause.fitted) for cause in report.causes] == [("eps-value", {"eps": 3.7e-3})]


@pytest.mark.parametrize(("ddof", "passes"), [(0, True), (1, False)])
def test_allowing_ignored_padding_excuses_no_second_fault(ddof, passes):
    memory = np.zeros((2, 3, 7, 16), "f")
    memory[..., :11] = np.random.default_rng(0).normal(1, 2, (2, 3, 7, 11))
    x = memory[..., :11]
    as_read = memory.ravel()[: x.size].reshape(x.shape)
    y = normalised(as_read, (2, 3), ddof=ddof)
    assert verify(InstanceNorm(), ["row-padding"], x=x, y=y).ok == passes


@pytest.mark.parametrize("filler", [0, 1, -1, 0.5, 6, np.nan, np.inf])
@pytest.mark.parametrize(
    "op", [LayerNorm(), AvgPool(3, 1, 1), AdaptiveAvgPool(3), MaxPool(3, 2, 1)], ids=repr
)
def test_an_output_that_holds_one_value_gets_no_cause(op, filler):
    x = np.random.default_rng(0).normal(size=(1, 4, 8, 6)).astype("f")
    given = {"x": x} | ({"weight": np.ones(6, "f")} if "weight" in op.inputs else {})
    y = op.forward(**given)["y"]
    forward = {"y": np.full_like(y, filler)}
    for outputs in (forward, {"dy": x.ravel()[: y.size].reshape(y.shape), "dx": 0 * x + filler}):
        report = verify(op, **given, **outputs)
        assert report.causes == []
        assert report.findings[0].kind == "unwritten"


RAMP = np.arange(128, dtype="f").reshape(2, 4, 4, 4)
MASK = np.random.default_rng(0).integers(2, size=(4, 16)).astype("f")
TENTHS = np.full(RAMP.shape, 0.1)


@pytest.mark.parametrize(
    ("op", "arrays"),
    [
        (InstanceNorm(), {"x": 9 * RAMP, "y": 0 * RAMP}),
        (InstanceNorm(), {"x": 90 * RAMP, "y": np.nan * RAMP}),
        (BatchNorm(training=True), {"x": RAMP, "dy": np.sin(RAMP), "dx": 0 * RAMP}),
        (GroupNorm(2), {"x": RAMP**0, "y": RAMP**0}),
        (GroupNorm(2), {"x": TENTHS, "dy": TENTHS, "dx": TENTHS}),
        (LayerNorm(), {"x": MASK, "y": MASK}),
        (AvgPool(2), {"x": RAMP, "y": RAMP.ravel()[:32].reshape(2, 4, 2, 2)}),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, dict) else repr(value),
)
def test_a_blank_or_leftover_output_gets_no_cause_on_plain_inputs(op, arrays):
    report = verify(op, **arrays)
    assert (report.ok, report.causes) == (False, [])


def test_no_eps_is_fitted_where_only_an_infinite_one_would_do():
    report = verify(GroupNorm(2), x=TENTHS, dy=TENTHS, dx=2 * TENTHS)
    assert (report.ok, report.causes) == (False, [])


def test_zeros_that_an_overflow_would_give_get_both_accounts():
    report = verify(InstanceNorm(), x=90 * RAMP, y=0 * RAMP)
    assert [finding.kind for finding in report.findings] == ["rounding", "unwritten"]


def test_a_match_that_zeros_would_get_too_says_so():
    x = two_rows([1, 2])
    for dy, noted in ((np.ones_like(x), True), (x[::-1], False)):
        report = verify(LayerNorm(), x=x, dy=dy, **LayerNorm().backward(x=x, dy=dy))
        assert report.ok and ("all zeros would pass for dx" in str(report)) == noted


def test_noise_on_numbers_near_the_largest_gets_a_report():
    x = np.random.default_rng(0).uniform(-1, 1, (1, 2, 4, 4)) * 1e308
    y = x * np.random.default_rng(1).uniform(0.999, 1.001, x.shape)
    assert not verify(AvgPool(1), x=x, y=y).ok


@pytest.mark.parametrize("filler", [0, np.nan, "x"])
@pytest.mark.parametrize("written", [1 / 4, 1 / 2, 3 / 4])
@pytest.mark.parametrize(
    "op", [LayerNorm(), InstanceNorm(), BatchNorm(training=True), AvgPool(3, 1, 1)], ids=repr
)
def test_an_output_that_stops_early_is_called_unwritten_and_gets_no_cause(op, written, filler):
    x, dy = np.random.default_rng(0).normal(size=(2, 2, 4, 8, 8)).astype("f")
    late = np.arange(x.size).reshape(x.shape) >= written * x.size
    y, dx = op.forward(x=x)["y"], op.backward(x=x, dy=dy)["dx"]
    y, dx = (np.where(late, x if filler == "x" else np.float32(filler), a) for a in (y, dx))
    for report in (verify(op, x=x, y=y), verify(op, x=x, dy=dy, dx=dx)):
        assert report.causes == []
        assert report.findings[0].kind == "unwritten"


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_result_that_is_added_in_twice_is_no_divisor_four_times_too_large(dtype):
    x, dy = np.random.default_rng(0).normal(0, 9, (2, 8, 64)).astype(dtype)
    y, dx = LayerNorm().forward(x=x)["y"], LayerNorm().backward(x=x, dy=dy)["dx"]
    for outputs in ({"y": 2 * y}, {"dy": dy, "dx": 2 * dx}):
        report = verify(LayerNorm(), x=x, **outputs)
        assert (report.ok, report.causes) == (False, [])


def test_one_value_that_falls_short_shows_no_clamp():
    x = np.arange(24, dtype="f").reshape(8, 3)  # every row comes to -1.22, 0 and 1.22
    report = verify(LayerNorm(), x=x, y=normalised(x, 1) * np.float32(0.97))
    assert report.causes == []
    assert "bounds" not in report.findings[0].text


@pytest.mark.parametrize("fault", [lambda y: y * 1.1, lambda y: y + 0.02], ids=["scale", "shift"])
def test_not_every_fault_far_from_zero_is_one_pass_in_16_bits(fault):
    x = np.random.default_rng(1).normal(10, 1, (24, 3)).astype(bfloat16)
    report = verify(LayerNorm(), x=x, y=fault(normalised(x, 1)).astype(bfloat16))
    assert (report.ok, report.causes) == (False, [])


def test_no_eps_is_fitted_on_top_of_unknown_padding():
    x = np.array([0.291, 0, 0.793, 0.486, 0, 0], bfloat16).reshape(1, 2, 1, 3)
    y = x / np.abs(x.astype("f")).mean(3, keepdims=True)
    assert not verify(RMSNorm(eps=1e-5), x=x, y=y.astype(bfloat16)).ok


@pytest.mark.parametrize("filler", [0, np.nan])
@pytest.mark.parametrize("mean", [10, 1000])
@pytest.mark.parametrize("dtype", [np.float32, np.float16, bfloat16])
def test_rows_that_were_never_written_are_not_put_down_to_rounding(dtype, mean, filler):
    x = np.random.default_rng(0).normal(mean, 1, (32, 768)).astype(dtype)
    y = normalised(x, 1).astype(dtype)
    y[24:] = filler
    assert verify(LayerNorm(), x=x, y=y).causes == []
    for blank in (y, np.full_like(y, filler)):
        assert not verify(LayerNorm(), ["half-accumulation", "one-pass-variance"], x=x, y=blank).ok


def test_allowing_16_bit_sums_excuses_no_average_of_nan():
    x = np.full((2, 8, 28, 28), 1000, "f")
    y = np.full((2, 8, 1, 1), np.nan, "f")
    assert not verify(AvgPool("global"), ["half-accumulation"], x=x, y=y).ok


def test_unknown_padding_is_no_excuse_for_other_faults():
    x = np.random.default_rng(0).normal(size=(2, 8, 14, 14)).astype("f")
    padded = np.pad(normalised(x, (2, 3)), [(0, 0)] * 3 + [(0, 2)])
    read_as_dense = padded.ravel()[: x.size].reshape(x.shape)
    assert verify(InstanceNorm(), x=x, y=read_as_dense).causes == []
    stops_early = normalised(x, 3) * np.linspace(1, 1.1, 14, dtype="f")[:, None]
    stops_early[1, 4:] = 0
    assert verify(LayerNorm(), x=x, y=stops_early).causes == []


def test_a_doubled_16_bit_maximum_is_not_traced_to_other_planes():
    x = np.random.default_rng(0).normal(size=(2, 8, 28, 28)).astype(np.float16)
    report = verify(MaxPool(2), x=x, y=2 * MaxPool(2).forward(x=x)["y"])
    assert report.findings[0].facts["factor"] == 2


@pytest.mark.parametrize("first", [-0.02, -2])
def test_a_relu_is_named_however_small_the_first_value_that_it_cuts(first):
    x = np.random.default_rng(0).normal(size=(1, 2, 16, 16)).astype(bfloat16)
    x[0, 0, :2, :2] = [[1 + first, -1 + first], [first, first]]
    y = np.maximum(AvgPool(2).forward(x=x)["y"], 0).astype(bfloat16)
    assert [cause.id for cause in verify(AvgPool(2), x=x, y=y).causes] == ["output-clamped"]
