"""Faults that no catalogue holds get a true finding, and no cause."""

from itertools import accumulate

import numpy as np
import pytest

from normviz import (
    AvgPool,
    BatchNorm,
    FoldBatchNorm,
    GroupNorm,
    InstanceNorm,
    LayerNorm,
    MaxPool,
    Report,
    RMSNorm,
    verify,
)
from normviz.figures.findings import finding_board
from normviz.verification import probes
from normviz.verification.probing import folder_text
from normviz.verification.probing.folders import FolderReport
from tests.support import inputs_for
from tests.verification.ports import (
    BF16,
    EPS,
    F,
    first_finding,
    layer_norm,
    named,
    normal,
    parameters,
    right,
)
from tests.verification.slips import SLIPS

TYPES = pytest.mark.parametrize("dtype", [F, np.float16, BF16], ids=lambda t: np.dtype(t).name)
X = normal(12, 77, mean=0.5) * np.geomspace(0.5, 2, 12, dtype=F)[:, None]
AFFINE = parameters(77)


def mean_of(x):
    return x.astype(F).mean(1, keepdims=True)


def var_of(x):
    return x.astype(F).var(1, keepdims=True)


def carried(means, n):
    return np.array(list(accumulate(means, lambda last, own: own + last / n)))


def with_zeros(y, where):
    y[where] = 0
    return y


def in_pieces(x, weight, bias):
    pieces = [layer_norm(x[:, part], weight[part], bias[part]) for part in np.s_[:32, 32:]]
    return np.concatenate(pieces, 1)


def early(x, by):
    return np.concatenate([normal(by, seed=5).astype(x.dtype), x.ravel()[:-by]]).reshape(x.shape)


# What a layer norm does, the kind of its first finding, and words of it.
NORM_SLIPS = {
    "rows never written": (
        lambda x, w, b: with_zeros(layer_norm(x, w, b), np.s_[8:]),
        "unwritten",
        "exactly 0 in rows 8 to 11",
    ),
    "a view's offset ignored": (
        lambda x, w, b: layer_norm(early(x, 64), w, b),
        "misplaced",
        "64 elements earlier",
    ),
    "y transposed": (
        lambda x, w, b: layer_norm(x, w, b).T.reshape(x.shape),
        "misplaced",
        "order (1, 0)",
    ),
    "the mean stops short": (
        lambda x, w, b: layer_norm(x, w, b, mean=x[:, :-4].astype(F).sum(1, keepdims=True) / 77),
        "statistics",
        "first 73 of 77",
    ),
    "a sum not reset": (
        lambda x, w, b: layer_norm(x, w, b, var=var_of(x).cumsum(0)),
        "statistics",
        "never reset",
    ),
    "no root": (
        lambda x, w, b: layer_norm(x, w, b, var=var_of(x) ** 2 - EPS),
        "statistics",
        "no root",
    ),
    "the statistics of row 0": (
        lambda x, w, b: layer_norm(x, w, b, mean_of(x)[0], var_of(x)[0]),
        "statistics",
        "mean[0]",
    ),
    "σ for the variance": (
        lambda x, w, b: layer_norm(x, w, b, var=np.sqrt(var_of(x))),
        "statistics",
        "taken from σ",
    ),
    "pieces on their own": (in_pieces, "statistics", "do not share"),
    "weight and bias swapped": (
        lambda x, w, b: layer_norm(x, b, w),
        "affine",
        "the weight is bias[c] and the bias is weight[c]",
    ),
    "the weight's index wraps": (
        lambda x, w, b: layer_norm(x, w[np.arange(77) % 64], b),
        "affine",
        "weight[c % 64]",
    ),
    "the bias comes first": (lambda x, w, b: layer_norm(x, w, w * b), "affine", "added first"),
    "the weight by row": (
        lambda x, w, b: layer_norm(x, w[:12, None], b[:12, None]),
        "affine",
        "row i has weight[i]",
    ),
}


@TYPES
@pytest.mark.parametrize("slip", NORM_SLIPS)
def test_a_slip_in_a_layer_norm(slip, dtype):
    port, kind, words = NORM_SLIPS[slip]
    x, w, b = (a.astype(dtype) for a in (X, *AFFINE.values()))
    found = first_finding(LayerNorm(), x=x, weight=w, bias=b, y=port(x, w, b))
    assert found.kind == kind, found.text
    assert words in found.text


@pytest.mark.parametrize("name", SLIPS)
def test_an_everyday_slip(name):
    op, inputs, kernel, kinds, words = SLIPS[name]
    outputs = kernel(**inputs)
    found = first_finding(op, **inputs, **outputs if isinstance(outputs, dict) else {"y": outputs})
    assert found.kind in kinds, found.text
    assert words in found.text


def test_noise_in_a_16_bit_parameter_gradient_is_no_16_bit_sum():
    x, dy = (normal(18, 16, seed=seed).astype(np.float16) for seed in (0, 1))
    arrays = {"x": x, "dy": dy} | parameters(16, np.float16)
    noisy = F(dy).sum(0) + normal(16, seed=2) / 30
    assert first_finding(LayerNorm(), **arrays, dbias=noisy.astype(np.float16)).kind == "gradient"


@pytest.mark.parametrize(
    ("op", "shape", "name"),
    [
        (RMSNorm(), (2, 6), "y"),
        (RMSNorm(), (2, 6), "dresidual"),
        (BatchNorm(), (1, 4, 2, 2), "dbias"),
    ],
)
def test_random_outputs_get_a_report(op, shape, name):
    arrays = inputs_for(op, shape) | ({"residual": normal(*shape)} if op.extras else {})
    arrays |= {} if name == "y" else {"dy": normal(*shape, seed=1)}
    got = normal(*arrays["bias" if name == "dbias" else "x"].shape, seed=2)
    report = verify(op, **arrays, **{name: got})
    assert (report.ok, named(report)) == (False, [])


def test_a_single_row_is_enough_to_see_the_weight():
    x, (w, b) = X[:1], AFFINE.values()
    assert first_finding(LayerNorm(), x=x, **AFFINE, y=layer_norm(x, b, w)).kind == "affine"


def test_eps_as_a_floor():
    x = X * F(0.004)
    y = layer_norm(x, var=np.maximum(var_of(x), EPS) - EPS)
    assert "max(var, eps)" in first_finding(LayerNorm(), x=x, y=y).text


def test_small_faults_are_not_taken_for_16_bit_sums():
    rstd = 1 / np.sqrt(var_of(X) + EPS)
    twelve_bits = (rstd.view(np.uint32) & np.uint32(0xFFFFF000)).view(F)
    assert first_finding(LayerNorm(), x=X, y=(X - mean_of(X)) * twelve_bits).kind == "statistics"
    stray = layer_norm(X)
    stray[3, 5] += 0.003
    assert first_finding(LayerNorm(), x=X, y=stray).text.startswith("Only y[3, 5] is wrong")
    huge = X * F(1e20)
    assert "overflows float32" in first_finding(RMSNorm(), x=huge, y=0 * huge).text


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("images", [1, 3])
def test_parameters_taken_by_group(layout, images):
    op, x = GroupNorm(3, layout=layout), normal(images, 12, 12, 12)
    by_group = {name: values[np.arange(12) // 4] for name, values in parameters(12).items()}
    found = first_finding(op, x=x, **parameters(12), y=right(op, x=x, **by_group))
    assert (found.kind, found.facts["weight"]["index"]) == ("affine", "c // 4")


def test_running_statistics_swapped():
    op = BatchNorm()
    arrays = inputs_for(op, (2, 5, 4, 4))
    other = arrays | {"running_mean": arrays["running_mean"][::-1]}
    assert "mean[4 − i]" in first_finding(op, **arrays, y=right(op, **other)).text


def rms_dx(x, dy, w, first=1, second=1):
    rstd = 1 / np.sqrt(np.square(x).mean(1, keepdims=True) + EPS)
    g, x_hat = dy * w, x * rstd
    return rstd * (g * first - second * x_hat * (g * x_hat).mean(1, keepdims=True))


@TYPES
@pytest.mark.parametrize(
    ("slip", "words"),
    [
        (lambda w: {"second": w}, "the x̂ term is multiplied by the weight twice"),
        (lambda w: {"second": 77}, "not divided by n"),
        (lambda w: {"second": -1}, "−mean(g·x̂)"),
        (lambda w: {"first": 1 / w}, "the dy term comes without the weight"),
    ],
)
def test_a_term_of_dx(slip, words, dtype):
    x, dy, w = (a.astype(dtype) for a in (X, normal(12, 77, seed=3) + X, AFFINE["weight"]))
    dx = rms_dx(F(x), F(dy), F(w), **slip(F(w))).astype(dtype)
    found = first_finding(RMSNorm(), x=x, dy=dy, weight=w, dx=dx)
    assert found.kind == "gradient", found.text
    assert words in found.text


def test_a_parameter_gradient_that_misses_rows():
    dy = normal(12, 77, seed=3)
    found = first_finding(LayerNorm(), x=X, dy=dy, **AFFINE, dbias=dy[:8].sum(0))
    assert (found.kind, found.facts["summed"]) == ("gradient", 8)


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("pool", [MaxPool, AvgPool])
@pytest.mark.parametrize(
    ("due", "port", "words"),
    [
        ((2, 1, ((0, 0), (1, 1))), (2, 1, ((0, 1), (0, 1))), "the padding is (0, 1), not (1, 1)"),
        ((3, 1, 0, 2), (3, 1, 0, 1), "the dilation is 1, not 2"),
        (((2, 3), 1), ((3, 2), 1), "the kernel is 3, not 2"),
        ((3, 2, 1), (3, 3, 1), "the stride is 3, not 2"),
    ],
)
def test_other_windows(pool, due, port, words, layout):
    x = normal(2, 9, 9, 9)
    y = right(pool(*port, layout=layout), x=x)
    found = first_finding(pool(*due, layout=layout), x=x, y=y)
    assert found.kind == "windows", found.text
    assert words in found.text
    assert [bool(panel.lit) for panel in found.drawing] == [True, True]


def test_windows_that_end_too_early():
    x = normal(2, 3, 7)
    y = np.stack([x[..., a:b].mean(-1) for a, b in ((0, 2), (2, 4), (4, 7))], -1)
    assert "both rounded down" in first_finding(AvgPool(3, 2), x=x, y=y).text


@TYPES
def test_another_divisor(dtype):
    x = normal(1, 2, 9, 9).astype(dtype)
    y = (right(AvgPool(3), x=F(x)) * F(9 / 8)).astype(dtype)
    assert "divides by 8, not 9" in first_finding(AvgPool(3), x=x, y=y).text


def test_a_global_pool_of_another_shape():
    x = normal(2, 3, 4, 4)
    assert first_finding(AvgPool("global"), x=x, y=x.mean((2, 3))).kind == "misplaced"


def test_a_pool_that_reads_x_too_early():
    x = normal(2, 3, 12, 12)
    found = first_finding(MaxPool(2), x=x, y=right(MaxPool(2), x=early(x, 64)))
    assert (found.kind, found.facts["offset"]) == ("misplaced", -64)


def test_gradients_that_overwrite_each_other():
    op, x, dy = MaxPool(3, 1, return_indices=True), normal(1, 2, 20), normal(1, 2, 18, seed=1)
    dx = np.zeros_like(x)
    np.put_along_axis(dx, op.forward(x, backend="reference")["indices"], dy, -1)
    assert "overwrite" in first_finding(op, x=x, dy=dy, dx=dx).text


def test_onnx_indices_are_named_as_such():
    op, x = MaxPool(2, return_indices=True), normal(2, 3, 8, 8)
    onnx = MaxPool(2, return_indices=True, index_over="tensor").forward(x, backend="reference")
    report = verify(op, x=x, y=F(onnx["y"]), indices=onnx["indices"])
    assert (named(report), report.findings[0].kind) == (["index-numbering"], "misplaced")
    assert "ONNX" in report.causes[0].explanation


def test_rival_causes_are_both_given():
    x, padding = normal(1, 2, 8, 8), ((0, 1), (0, 1))
    y = right(AvgPool(3, 2, 0, ceil_mode=True), x=x)
    report = verify(AvgPool(3, 2, padding, ceil_mode=True), x=x, y=y)
    assert set(named(report)) == {"pad-count", "window-shifted"}
    assert "Several causes fit" in str(report)


def test_replays_and_the_worked_element_follow_the_border():
    op, x = MaxPool(3, 1, 1, 2, border="clamp"), normal(1, 2, 6, 6) - 5
    report = verify(op, x=x, y=right(op, x=x).clip(0))
    assert named(report)[0] == "max-start-value"
    assert report.outputs[0].worst.arithmetic.count(",") == 8


@pytest.mark.parametrize("x", [X, X[:1]], ids=["rows", "one row"])
def test_a_weight_that_was_not_given_is_asked_for(x):
    y = layer_norm(x, **AFFINE)
    assert "No weight was given" in str(verify(LayerNorm(), x=x, bias=AFFINE["bias"], y=y))
    assert "was given" not in str(verify(LayerNorm(), x=x, **AFFINE, y=y[:, ::-1]))


def test_a_cause_that_other_probes_contradict_is_not_the_folders():
    op, reports = GroupNorm(4), {}
    for name in ("long", "faint", "mixed"):
        x, w, b = probes(op)[name].values()
        rows = x.reshape(4 * len(x), -1)
        x_hat = layer_norm(rows, var=carried(var_of(rows), rows.shape[1])).reshape(x.shape)
        y = x_hat * w[:, None, None] + b[:, None, None]
        reports[name] = verify(op, x=x, weight=w, bias=b, y=y)
    assert [c.id for c in FolderReport(op, {"long": reports["long"]}, {}).causes] == ["eps-value"]
    folder = FolderReport(op, reports, {})
    assert not folder.causes and "fits here, but not" in dict(folder_text.rows(folder))["long"]


@pytest.mark.parametrize(("name", "of"), [("mean", mean_of), ("var", var_of)])
def test_a_sum_divided_in_place_and_never_reset(name, of):
    y = layer_norm(X, **{name: carried(of(X), 77)})
    assert f"starts from the last {name}" in first_finding(LayerNorm(), x=X, y=y).text


def test_one_column_that_is_spared_makes_no_period():
    w, b = np.where(np.arange(77) == 50, 1, AFFINE["weight"]), AFFINE["bias"]
    found = first_finding(LayerNorm(), x=X, weight=w, bias=b, y=layer_norm(X, w, w * b))
    assert "in columns 0 to 49 and 51 to 76 the bias" in found.text


def test_a_maximum_cut_to_an_integer_is_not_called_unwritten():
    op, x = MaxPool(3, 2, 1), 9 * normal(2, 3, 9, 11)
    y = np.trunc(right(op, x=x))
    assert (y == 0).any() and "cut to an integer" in first_finding(op, x=x, y=y).text


@pytest.mark.parametrize("counted", [False, True])
def test_an_average_in_place_of_a_maximum(counted):
    x = normal(2, 3, 9, 11)
    y = right(AvgPool(3, 2, 1, count_include_pad=counted), x=x)
    text = first_finding(MaxPool(3, 2, 1), x=x, y=y).text
    assert "each window's average" in text and ("padding counted" in text) == counted


def test_a_fold_without_the_root():
    op = FoldBatchNorm()
    arrays = inputs_for(op, (6, 3, 3, 3))
    other = arrays | {"running_var": (arrays["running_var"] + EPS) ** 2 - EPS}
    found = first_finding(op, **arrays, folded_weight=right(op, **other))
    assert (found.kind, "γ/(var + eps)" in found.text) == ("statistics", True)


def test_a_finding_is_saved_and_drawn():
    x = normal(1, 2, 8, 8)
    report = verify(InstanceNorm(), x=x, y=right(InstanceNorm(), x=early(x, 64)))
    again = Report.from_json(report.to_json())
    assert again.findings == report.findings
    assert again.to_html().count("<svg") > len(report.findings[0].drawing) > 0
    assert report.findings[0].drawing[0].title in finding_board(again.findings[0].drawing).json()
