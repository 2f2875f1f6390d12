"""Max pooling's backward pass with the indices that its forward pass saved."""

from dataclasses import replace

import numpy as np
import pytest

from normviz import AdaptiveMaxPool, AvgPool, InputError, MaxPool
from tests.support import assert_close, inputs_for, with_dy

POOLS = [
    (MaxPool(3, 2, 1), (2, 3, 9, 37)),
    (MaxPool(3, 1, 1, layout="nhwc", index_over="tensor"), (2, 5, 6, 19)),
    (MaxPool(2, 1, 3, 2, layout="nc4hw4", index_over="tensor"), (2, 2, 5, 4, 4)),
    (MaxPool(2, 1, 1, (1, 2, 1)), (1, 2, 3, 4, 5)),
    (MaxPool("global"), (2, 3, 5, 5)),
    (AdaptiveMaxPool((5, 3, 4)), (1, 2, 2, 5, 6)),
]


@pytest.fixture(params=[True, False], ids=["tuned", "textbook"])
def where(request, backend):
    return {"backend": backend, "tuned": request.param}


def saved(op, x):
    return replace(op, return_indices=True).forward(x=x, backend="reference")["indices"]


@pytest.mark.parametrize(("op", "shape"), POOLS, ids=repr)
def test_the_indices_decide_and_not_x(op, shape, where):
    arrays = with_dy(op, inputs_for(op, shape))
    x, dy = arrays["x"], arrays["dy"]
    expected = op.backward(x=x, dy=dy, backend="reference")["dx"]
    for options in (where, {"backend": "reference"}):
        got = op.backward(x=-x, dy=dy, indices=saved(op, x), **options)["dx"]
        assert_close(got, expected, repr(op))


def test_a_tie_may_go_either_way_and_minus_one_takes_nothing(where):
    x, dy = np.zeros((1, 1, 4), np.float32), np.float32([[[1, 2, np.nan]]])
    dx = MaxPool(2, 1).backward(x=x, dy=dy, indices=np.int32([[[1, 1, -1]]]), **where)["dx"]
    assert dx.tolist() == [[[0, 3, 0, 0]]]


@pytest.mark.parametrize(("op", "shape"), [*POOLS, (MaxPool(2), (4, 8, 2, 2))], ids=repr)
def test_minus_one_gives_nothing_to_another_plane(op, shape, where):
    arrays = with_dy(op, inputs_for(op, shape))
    indices = saved(op, arrays["x"])
    indices[np.random.default_rng(0).random(indices.shape) < 0.3] = -1
    expected = op.backward(**arrays, indices=indices, backend="reference")["dx"]
    assert_close(op.backward(**arrays, indices=indices, **where)["dx"], expected, repr(op))


@pytest.mark.parametrize(("op", "shape"), POOLS, ids=repr)
def test_exactly_the_elements_of_its_window_are_accepted(op, shape):
    """An element is in a window if it wins there when it alone is 1."""
    arrays, rng = with_dy(op, inputs_for(op, shape)), np.random.default_rng(0)
    right = saved(op, arrays["x"])
    outputs = [0, right.size - 1, *rng.integers(right.size, size=3)]
    members = {output: {-1} for output in outputs}
    for element in range(arrays["x"].size):
        x = np.zeros(shape, np.float32)
        x.flat[element] = 1
        winners = replace(op, return_indices=True).forward(x=x)["indices"]
        for output in outputs:
            members[output].add(int(winners.flat[output]))
    for output in outputs:
        near = int(right.flat[output]) + np.arange(-45, 45)
        for index in [*near.tolist(), -(2**63), 2**63 - 1, 2**32 + near[45]]:
            indices = right.copy()
            indices.flat[output] = index
            if index in members[output]:
                op.backward(**arrays, indices=indices)
            else:
                with pytest.raises(InputError, match=rf"is {index}, which is no element"):
                    op.backward(**arrays, indices=indices)


@pytest.mark.parametrize("wrong", [0, -2, 2**40])
def test_every_backend_refuses_a_stray_index(wrong, where):
    arrays = {"x": np.zeros((1, 1, 4), np.float32), "dy": np.ones((1, 1, 2), np.float32)}
    for options in (where, {"backend": "reference"}):
        with pytest.raises(InputError, match=rf"indices\[0, 0, 1\] is {wrong},.*index_over"):
            MaxPool(2).backward(**arrays, indices=[[[0, wrong]]], **options)


@pytest.mark.parametrize(
    ("op", "indices", "message"),
    [
        (MaxPool(2), np.float32([[[0, 2]]]), "must hold integers"),
        (MaxPool(2), [0, 2], r"indices has shape \(2,\)"),
        (AvgPool(2), [[[0, 2]]], "no array 'indices'"),
    ],
)
def test_indices_of_the_wrong_kind_are_refused(op, indices, message):
    with pytest.raises(InputError, match=message):
        op.backward(x=np.zeros((1, 1, 4)), dy=np.ones((1, 1, 2)), indices=indices)
