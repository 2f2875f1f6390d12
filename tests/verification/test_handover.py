"""A right port whose arrays come in another form is told what to change, and gets no cause."""

import numpy as np
import pytest

from normviz import (
    AdaptiveAvgPool,
    AvgPool,
    GroupNorm,
    InstanceNorm,
    LayerNorm,
    MaxPool,
    assert_matches,
    verify,
)
from normviz.errors import InputError
from normviz.verification.diagnosis import byte_order
from tests.verification.ports import BF16

OPS = [
    MaxPool(2),
    MaxPool(3, 1, 1, return_indices=True),
    AvgPool(3, 1, 1, layout="nhwc"),
    AdaptiveAvgPool(1),
    InstanceNorm(),
    GroupNorm(2),
]


def picture(seed=0, shape=(4, 8, 6)):
    return np.random.default_rng(seed).normal(size=shape).astype("f")


def run_on_picture(op, x):
    results = op.forward(x=x[None], backend="reference")
    y = results["y"][0].astype("f")
    return {"y": y, "indices": results["indices"][0]} if "indices" in results else {"y": y}


@pytest.mark.parametrize("op", OPS, ids=repr)
def test_the_finding_says_what_to_give_and_that_passes(op):
    x = picture()
    arrays = {"x": x} | run_on_picture(op, x)
    report = verify(op, **arrays)
    assert (report.ok, report.causes) == (False, [])
    (finding,) = report.findings
    assert "x has shape (1, 4, 8, 6)" in finding.text
    assert "No known mistake" not in str(report)
    assert verify(op, **{name: a[None] for name, a in arrays.items()}).ok


@pytest.mark.parametrize("op", OPS, ids=repr)
def test_a_port_that_is_wrong_either_way_gets_only_a_note(op):
    x = picture()
    y = run_on_picture(op, x)["y"] * np.float32(1.01)
    report = verify(op, x=x, y=y)
    assert not any("handover" in finding.facts for finding in report.findings)
    assert any("If x is one picture" in note for note in report.notes)


def test_a_pictures_one_slip_is_told_and_its_axes_are_not_blamed():
    x = picture()
    report = verify(InstanceNorm(), x=x, **run_on_picture(InstanceNorm(eps=1e-3), x))
    (finding,) = report.findings
    assert "with 0.001" in finding.text and "x[None]" in finding.text and not report.causes


def test_a_match_says_which_axis_was_the_batch_unless_the_weight_does():
    x, weight = picture(), picture(1, 8)
    for given, noted in (({"x": x}, True), ({"x": x, "weight": weight}, False)):
        report = verify(InstanceNorm(), **given, y=InstanceNorm().forward(**given)["y"])
        assert report.ok and ("taken for its batch" in str(report)) == noted


def test_a_gradient_gets_the_finding_too():
    op, x, dy = InstanceNorm(), picture(), picture(1)
    dx = op.backward(x=x[None], dy=dy[None], backend="reference")["dx"][0].astype("f")
    assert "give x, dy and dx a batch axis" in verify(op, x=x, dy=dy, dx=dx).findings[0].text


def test_weights_that_fit_only_a_batch_leave_no_doubt():
    x, weight = picture(), picture(1, 8)
    y = run_on_picture(InstanceNorm(), x)["y"] * weight[:, None]
    report = verify(InstanceNorm(), x=x, weight=weight, y=y)
    assert [cause.id for cause in report.causes] == ["wrong-axis"]


@pytest.mark.parametrize(
    ("op", "parameters"),
    [(MaxPool((2, 2)), {}), (InstanceNorm(), {"weight": np.ones(4, "f")}), (GroupNorm(4), {})],
    ids=repr,
)
def test_an_op_that_fits_only_the_picture_says_so_in_its_error(op, parameters):
    x = picture(shape=(4, 6, 6))
    with pytest.raises(InputError, match=r"If x is one picture.*\(1, 4, 6, 6\)"):
        verify(op, x=x, **parameters, **run_on_picture(op, x))


def right_port(dtype):
    x = picture(shape=(1, 4, 8, 6)).astype(dtype)
    return {"x": x, "y": InstanceNorm().forward(x=x, backend="reference")["y"].astype(dtype)}


@pytest.mark.parametrize("swapped", [["x"], ["y"], ["x", "y"]], ids=" and ".join)
@pytest.mark.parametrize("dtype", ["d", "f", "e", BF16], ids=lambda t: np.dtype(t).name)
def test_arrays_in_the_other_byte_order(dtype, swapped):
    arrays = {n: a.byteswap() if n in swapped else a for n, a in right_port(dtype).items()}
    report = verify(InstanceNorm(), **arrays)
    assert (report.ok, report.causes) == (False, [])
    assert f"each element of {' and '.join(swapped)} are reversed" in report.findings[0].text


def test_a_widened_output_in_the_other_byte_order_is_no_padding():
    x, y = (a.astype("f") for a in right_port(BF16).values())
    report = verify(InstanceNorm(), x=x, y=y.byteswap(), precision="bfloat16")
    assert report.causes == []
    assert report.findings[0].facts == {"handover": "other byte order"}


@pytest.mark.parametrize("swapped", [["x"], ["y"], ["x", "y"]], ids=" and ".join)
def test_a_wrong_port_in_the_other_byte_order_is_not_called_right(swapped):
    x, y = right_port("f").values()
    arrays = {"x": x, "y": y * np.float32(1.01)}
    report = verify(InstanceNorm(), **arrays | {name: arrays[name].byteswap() for name in swapped})
    (finding,) = report.findings
    assert f"numbers in {' and '.join(swapped)} are of ordinary sizes only" in finding.text
    assert "does not make y right" in finding.text and not report.causes


@pytest.mark.parametrize("dtype", ["f", "d"])
@pytest.mark.parametrize("top", [2, 256])
def test_reversed_whole_numbers_let_no_wrong_output_pass(top, dtype):
    x = np.random.default_rng(0).integers(top, size=(2, 4, 6, 8)).astype(dtype)
    wrong = MaxPool(2).forward(x=x)["y"]
    for check in (verify, assert_matches):
        with pytest.raises(InputError, match="in x are of ordinary sizes only once"):
            check(AvgPool(2), x=x.byteswap(), y=wrong.byteswap())


@pytest.mark.parametrize("filler", [np.nan, 1])
def test_an_output_where_zeros_are_due_is_not_called_reversed(filler):
    x = np.ones((1, 2, 3, 8), "f")
    assert "reversed" not in str(verify(InstanceNorm(), x=x, y=np.full_like(x, filler)))


@pytest.mark.parametrize("dtype", ["d", "f", BF16], ids=lambda t: np.dtype(t).name)
def test_any_reversed_input_lets_no_blank_output_pass(dtype):
    x = picture(shape=(1, 4, 8, 6)).astype(dtype)
    ones = np.ones(6, dtype).byteswap()
    with pytest.raises(InputError, match="in weight are of ordinary"):
        verify(
            LayerNorm(),
            x=np.resize([1, -1], x.shape).astype(dtype),
            weight=ones,
            y=np.zeros_like(x),
        )
    with pytest.raises(InputError, match="in dy are of ordinary"):
        verify(AvgPool(1), x=x, dy=np.ones_like(x).byteswap(), dx=np.zeros_like(x))
    report = verify(LayerNorm(), x=x, weight=ones, y=LayerNorm().forward(x=x)["y"])
    assert not report.causes and "element of weight are reversed" in report.findings[0].text


def test_reversed_doubles_that_overflow_let_no_blank_output_pass():
    x = np.maximum(np.random.default_rng(0).normal(size=(8, 768)), 0)
    with pytest.raises(InputError, match="in x are of ordinary"):
        verify(LayerNorm(), x=x.byteswap(), y=np.zeros_like(x))


def test_a_small_float16_gradient_is_taken_as_it_is():
    x, dy = picture(shape=(1, 4, 16, 16)).astype("e"), np.full((1, 4, 8, 8), 1e-5, "e")
    op, other = AvgPool(3, 2, 1), AvgPool(3, 2, 1, count_include_pad=False)
    assert verify(op, x=x, dy=dy, **op.backward(x=x, dy=dy)).ok
    assert verify(op, x=x, dy=dy, **other.backward(x=x, dy=dy)).causes[0].id == "pad-count"


def test_a_test_of_subnormals_still_gets_its_verdict():
    x = np.abs(picture(shape=(1, 4, 8, 6))) * np.float32(1e-39)
    assert verify(MaxPool(2), x=x, **MaxPool(2).forward(x=x)).ok


@pytest.mark.parametrize("dtype", ["d", "f", "e", BF16], ids=lambda t: np.dtype(t).name)
def test_extreme_numbers_are_not_taken_for_reversed_ones(dtype):
    rng, most = np.random.default_rng(0), 14 if dtype == "e" else 100
    for _ in range(200):
        n, scale = rng.choice([2, 9, 40, 3000]), 2 ** rng.uniform(-most, most)
        spread = rng.uniform(-most, most, n)
        noise = rng.normal(size=n)
        near = 1 + noise * 2 ** rng.uniform(-24, -2)
        for x in (scale * noise / 4, scale * near, 2**spread, 2 ** spread.round()):
            assert not byte_order._looks_reversed(x.astype(dtype))
