"""A right port of one (C, H, W) picture is told to add the batch axis, and gets no cause."""

import numpy as np
import pytest

from normviz import AdaptiveAvgPool, AvgPool, GroupNorm, InstanceNorm, MaxPool, verify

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
    assert all(f"{name}[None]" in finding.text for name in arrays)
    assert verify(op, **{name: a[None] for name, a in arrays.items()}).ok


@pytest.mark.parametrize("op", OPS, ids=repr)
def test_a_port_that_is_wrong_either_way_is_not_told_so(op):
    x = picture()
    y = run_on_picture(op, x)["y"] * np.float32(1.01)
    assert "no batch axis" not in str(verify(op, x=x, y=y))


def test_a_gradient_gets_the_finding_too():
    op, x, dy = InstanceNorm(), picture(), picture(1)
    dx = op.backward(x=x[None], dy=dy[None], backend="reference")["dx"][0].astype("f")
    assert "give x[None], dy[None] and dx[None]." in verify(op, x=x, dy=dy, dx=dx).findings[0].text


def test_weights_that_fit_only_a_batch_leave_no_doubt():
    x, weight = picture(), picture(1, 8)
    y = run_on_picture(InstanceNorm(), x)["y"] * weight[:, None]
    report = verify(InstanceNorm(), x=x, weight=weight, y=y)
    assert [cause.id for cause in report.causes] == ["wrong-axis"]
