"""Long sums, 16-bit types, text, and the options that say what to accept."""

import numpy as np
import pytest

from normviz import (
    AvgPool,
    BatchNorm,
    InputError,
    InstanceNorm,
    LayerNorm,
    MaxPool,
    Op,
    assert_matches,
    files,
    samples,
    verify,
)
from normviz.verification import judge
from normviz.verification.families import family_of
from tests.verification.ports import (
    BF16,
    EPS,
    F,
    layer_norm,
    named,
    normal,
    parameters,
    right,
    serial_mean,
)


def grey_photo(height, width):
    grey = np.round(samples.photo("cat")[0].mean(0) * 255) / 255
    rows, columns = (
        np.arange(n) * m // n for n, m in zip((height, width), grey.shape, strict=True)
    )
    return grey[np.ix_(rows, columns)][None, None].astype(F)


@pytest.mark.parametrize("size", [(256, 256), (1080, 1920)])
def test_statistics_may_not_be_off_by_more_than_a_part_in_a_thousand(size):
    x = grey_photo(*size)
    y = right(InstanceNorm(), x=x)
    assert not judge(InstanceNorm(), {"x": x}, {"y": y * F(1.0015)})
    lanes = x.reshape(-1, 8).T
    mean = serial_mean(lanes).mean()
    var = serial_mean(np.square(lanes - mean)).mean()
    assert judge(InstanceNorm(), {"x": x}, {"y": (x - mean) / np.sqrt(var + EPS)})


def test_a_long_serial_sum_fails_and_is_told_why():
    x = grey_photo(1080, 1920)
    row = x.reshape(1, -1)
    mean = serial_mean(row)
    y = layer_norm(row, mean=mean, var=serial_mean(np.square(row - mean)))
    report = verify(InstanceNorm(), x=x, y=y.reshape(x.shape))
    assert (report.ok, named(report), report.findings[0].kind) == (False, [], "rounding")
    assert "long sum" in report.findings[0].text


def test_sums_that_stop_early_fail_on_repeated_values():
    x = normal(1, 1, 270, 480).clip(0)
    row = x.reshape(1, -1)
    mean = row[:, : 256 * 480].sum() / F(row.size)
    var = np.square(row[:, : 256 * 480] - mean).sum() / F(row.size)
    report = verify(InstanceNorm(), x=x, y=layer_norm(row, mean=mean, var=var).reshape(x.shape))
    assert report.findings[0].facts["summed"] == 256 * 480


@pytest.mark.parametrize("rows", [1, 4, 32])
@pytest.mark.parametrize("n", [768, 4099])
def test_float16_finds_an_error_that_the_rows_share(rows, n):
    inputs = {"x": normal(rows, n).astype(np.float16)} | parameters(n, np.float16)
    assert judge(LayerNorm(), inputs, {"y": layer_norm(**inputs)})
    report = verify(LayerNorm(), **inputs, y=layer_norm(**inputs, ddof=1))
    assert not report.ok
    if rows > 1 or n < 1000:
        assert named(report)[:1] == ["unbiased-variance"]


@pytest.mark.parametrize("half", [np.float16, BF16])
def test_a_lone_row_may_round_its_norm_but_not_take_another_eps(half):
    for seed in range(8):
        inputs = {"x": normal(1, 768, seed=seed).astype(half)} | parameters(768, half)
        length = F(np.sqrt(768 * F(inputs["x"]).var(1, keepdims=True)).astype(half))
        assert judge(LayerNorm(), inputs, {"y": layer_norm(**inputs, var=length**2 / 768)}), seed
    inputs["x"] = normal(1, 768, seed=769).astype(half)  # this rstd lands next to a rounded one
    var = F(inputs["x"]).var(1, keepdims=True) + F(1e-3)
    assert not judge(LayerNorm(), inputs, {"y": layer_norm(**inputs, var=var)})


@pytest.mark.parametrize("divisor", [4099, 4096])
def test_float16_finds_three_elements_left_out_of_4099(divisor):
    inputs = {"x": normal(32, 4099).astype(np.float16)} | parameters(4099, np.float16)
    kept = inputs["x"][:, :4096].astype(F)
    mean = kept.sum(1, keepdims=True) / F(divisor)
    var = np.square(kept - mean).sum(1, keepdims=True) / F(divisor)
    assert not judge(LayerNorm(), inputs, {"y": layer_norm(**inputs, mean=mean, var=var)})


@pytest.mark.parametrize("half", [np.float16, BF16])
def test_a_16_bit_port_is_told_its_order_of_rounding(half):
    x, weight = normal(8, 512, mean=0.3).astype(half), parameters(512, half)["weight"]
    once, twice = layer_norm(x, weight), layer_norm(x) * weight
    for y, steps in ((once, []), (twice, ["x̂ before the weight"])):
        report = verify(LayerNorm(), x=x, weight=weight, y=y)
        assert report.ok
        assert [(f.kind, f.facts["rounded"]) for f in report.findings] == [("rounding", steps)]


def test_an_output_in_a_narrower_type_fails():
    x = normal(4, 16)
    with pytest.raises(AssertionError, match="has type bfloat16; it must be float32"):
        assert_matches(LayerNorm(), x=x, y=layer_norm(x).astype(BF16))
    assert_matches(LayerNorm(out_dtype="bfloat16"), x=x, y=layer_norm(x).astype(BF16))


def test_an_infinity_has_a_sign():
    x = F([[[1, np.inf]]])
    assert judge(AvgPool(2), {"x": x}, {"y": F([[[np.inf]]])})
    assert not any(judge(AvgPool(2), {"x": x}, {"y": F([[[v]]])}) for v in (-np.inf, np.nan))


def as_text(array, form, folder):
    np.savetxt(folder / "a.csv", np.atleast_2d(array), form, ",")
    return files.read_array(folder / "a.csv").reshape(array.shape)


@pytest.mark.parametrize("form", ["%.4f", "%f", "%g"])
@pytest.mark.parametrize("shape", [(2, 5), (2, 8), (16, 200)])
@pytest.mark.parametrize("inputs_too", [False, True])
def test_text_is_judged_to_its_digits(form, shape, inputs_too, tmp_path):
    exact = {"x": normal(*shape)} | parameters(shape[1])
    inputs = {n: as_text(a, form, tmp_path) for n, a in exact.items()} if inputs_too else exact
    report = verify(LayerNorm(), **inputs, y=as_text(layer_norm(**exact), form, tmp_path))
    assert report.ok
    assert "digits that it has" in report.notes[0]
    wrong = verify(LayerNorm(), **inputs, y=as_text(layer_norm(**exact, ddof=1), form, tmp_path))
    assert named(wrong) == ["unbiased-variance"]


def test_rstd_is_taken_by_name():
    x, dy = normal(4, 16), normal(4, 16, seed=1)
    mean, rstd = x.mean(1, keepdims=True), 1 / np.sqrt(x.var(1, keepdims=True) + EPS)
    backward = {"x": x, "dy": dy, "dx": right(LayerNorm(), x=x, dy=dy), "mean": mean}
    assert verify(LayerNorm(), **backward, rstd=rstd).ok
    assert verify(LayerNorm(), **backward, rstd=rstd, y=layer_norm(x)).ok
    assert not verify(LayerNorm(), x=x, rstd=rstd * F(1.001)).ok
    assert "give it as rstd" in str(verify(LayerNorm(), **backward, var=rstd))


def test_allow_accepts_that_mistake_and_no_other():
    op, x = MaxPool(2), normal(1, 2, 6, 6)
    x[0, 0, 0, 0] = x[0, 1, 3, 3] = np.nan
    y = right(op, x=np.nan_to_num(x, nan=-np.inf))
    assert named(verify(op, x=x, y=y)) == ["nan-dropped"]
    report = verify(op, ["nan-dropped"], x=x, y=y)
    assert (report.ok, report.causes, report.allowed[0].id) == (True, [], "nan-dropped")
    assert_matches(op, allow="nan-dropped", x=x, y=y)
    for place in ((0, 0, 0, 0), (0, 1, 2, 2)):  # in a window with NaN, and in one without
        spoiled = y.copy()
        spoiled[place] = 50
        assert not verify(op, allow=["nan-dropped"], x=x, y=spoiled).ok
    assert not verify(op, allow=["max-tie"], x=x, y=y).ok
    with pytest.raises(InputError, match="allow names 'nan'"):
        verify(op, allow=["nan"], x=x, y=y)


def test_integer_pools_are_not_covered():
    with pytest.raises(InputError, match="integer average pool is not covered"):
        verify(AvgPool(2), x=np.ones((1, 1, 4), np.int8), y=np.ones((1, 1, 2), np.int8))


def test_an_unknown_op_has_no_family():
    with pytest.raises(InputError, match="no family"):
        family_of(Op())


def test_our_batch_norm_passes_on_sparse_columns_and_on_an_outlying_first_row(backend):
    op, outlying = BatchNorm(training=True), normal(64, 2048)
    outlying[0] = 100
    for x in ((normal(64, 2048) - 2).clip(0), outlying):
        verdict = judge(op, {"x": x}, op.forward(x, backend=backend))
        assert verdict.ok, verdict
