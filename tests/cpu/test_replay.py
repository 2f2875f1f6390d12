"""A call that repeats an earlier one skips the checks, and must differ in nothing else."""

import numpy as np
import pytest

from normviz import BatchNorm, InputError, LayerNorm, MaxPool, Record
from normviz.cpu.tuned import replay
from tests.support import inputs_for, with_dy


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("op", [LayerNorm(), BatchNorm(training=True), MaxPool(2)], ids=repr)
def test_a_repeated_call_gives_new_arrays_with_the_bits_of_a_planned_one(op, dtype):
    forward = {name: a.astype(dtype) for name, a in inputs_for(op, (2, 3, 20)).items()}
    for run, arrays in ((op.forward, forward), (op.backward, with_dy(op, forward))):
        first = run(**arrays)
        arrays = {name: np.sqrt(abs(array)) for name, array in arrays.items()}
        repeated, planned = run(**arrays), run(**arrays, record=Record())
        assert list(repeated) == list(planned)
        for name, array in repeated.items():
            np.testing.assert_array_equal(array, planned[name], strict=True)
            assert not np.shares_memory(array, first[name])


def test_a_call_that_is_nearly_a_repeat_is_checked_anew():
    op, x = LayerNorm(), np.arange(16, dtype=np.float32).reshape(4, 4) ** 2
    weight = np.arange(4, dtype=np.float32)
    op.forward(x=x, weight=weight)
    for arrays in ({"x": x.T, "weight": weight}, {"x": x, "weight": None, "bias": weight}):
        expected = op.forward(**arrays, backend="reference")["y"]
        np.testing.assert_allclose(op.forward(**arrays)["y"], expected, atol=1e-5)
    for wrong, message in (
        ({"x": x, "weight": weight[:3]}, "weight has shape"),
        ({"x": x, "weight": weight.astype(np.int32)}, "weight has type"),
        ({"x": x, "gamma": weight}, "no array 'gamma'"),
        ({"x": np.ma.masked_array(x), "weight": weight}, "masked"),
    ):
        for _ in range(2):
            with pytest.raises(InputError, match=message):
                op.forward(**wrong)


def test_only_so_many_recipes_are_kept(monkeypatch):
    monkeypatch.setattr(replay, "MOST_RECIPES", 3)
    monkeypatch.setattr(replay, "_recipes", {})
    for width in range(1, 9):
        LayerNorm().forward(x=np.ones((2, width), np.float32))
        assert 1 <= len(replay._recipes) <= 3
