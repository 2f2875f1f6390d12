"""Where a mistake with free numbers could fit another fault, it is not named or allowed."""

import numpy as np
import pytest

from normviz import AdaptiveAvgPool, AvgPool, InstanceNorm, LayerNorm, MaxPool, verify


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
