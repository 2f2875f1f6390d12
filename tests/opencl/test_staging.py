"""The way that numpy arrays take to a GPU and back, on whichever device is here."""

import numpy as np
import pyopencl as cl
import pytest

from normviz import DeviceError, InputError, LayerNorm
from normviz.opencl.job import Job
from normviz.opencl.replay import bundles, host_arrays, host_copy, pinned
from normviz.opencl.runtime import runtime
from tests.opencl.test_recovery import failing
from tests.ops.table import TUNED, label
from tests.support import assert_same_results, check_both, check_forward, inputs_for

SHAPE = (500, 100)  # large enough to be staged, and to come back in pinned memory


@pytest.fixture(autouse=True)
def staging(opencl, monkeypatch):
    monkeypatch.setattr(runtime(), "stages_copies", True)
    monkeypatch.setattr(host_copy, "MOST_FOR_ONE_THREAD", 30_000)
    monkeypatch.setattr(host_arrays, "PIECE", 2**16)
    monkeypatch.setattr(host_arrays, "LARGEST_BUNDLED_INPUT", 1000)
    monkeypatch.setattr(Job, "run", None)
    host_arrays._link.cache_clear()


@pytest.mark.parametrize(("op", "shape"), TUNED, ids=label)
def test_every_op_is_replayed(op, shape):
    for seed in range(2):
        check_both(op, shape, "opencl", np.float16, seed)


@pytest.mark.parametrize("most_bytes", [pinned.MOST_BYTES, 0])
def test_results_that_are_kept_are_never_overwritten(most_bytes, monkeypatch):
    monkeypatch.setattr(pinned, "MOST_BYTES", most_bytes)
    monkeypatch.setattr(bundles, "MOST_REGIONS", min(most_bytes, bundles.MOST_REGIONS))
    kept = []
    for seed in range(2 * pinned.MOST_OF_ONE_SIZE + 4):
        y = check_forward(LayerNorm(), inputs_for(LayerNorm(), SHAPE, seed=seed), "opencl")["y"]
        if seed % 2:
            kept.append((y[3:].T, y[3:].T.copy()))  # a view alone must hold its block
    assert all(np.array_equal(view, copy) for view, copy in kept)


@pytest.mark.parametrize(("start", "size"), [(0, 2**20), (0, 40_003), (2, 40_000), (4, 99)])
def test_a_copy_keeps_every_bit_at_any_address(start, size):
    source = np.random.default_rng(0).integers(256, size=size, dtype=np.uint8)  # NaNs of all kinds
    memory = np.zeros(size + 8, np.uint8)
    host_copy.copy(memory[start : start + size], source)
    assert memory.tobytes() == bytes(start) + source.tobytes() + bytes(8 - start)


def test_a_repeated_call_skips_the_checks_but_another_does_not(monkeypatch):
    arrays = inputs_for(LayerNorm(), (4, 8))
    check_forward(LayerNorm(), arrays, "opencl")
    with pytest.raises(InputError, match="weight has shape"):
        LayerNorm().forward(**arrays | {"weight": arrays["weight"][:7]}, backend="opencl")
    arrays = inputs_for(LayerNorm(), (4, 8), seed=1)
    expected = LayerNorm().forward(**arrays, backend="reference")
    monkeypatch.setattr(LayerNorm, "_gather", None)
    assert_same_results(LayerNorm().forward(**arrays, backend="opencl"), expected)


def test_a_dead_result_gives_its_memory_to_the_next():
    x = inputs_for(LayerNorm(), SHAPE)["x"]
    addresses = {LayerNorm().forward(x, backend="opencl")["y"].ctypes.data for _ in range(3)}
    assert len(addresses) == 1


def test_a_result_may_be_the_next_input_and_out():
    x = inputs_for(LayerNorm(), SHAPE)["x"]
    y = check_forward(LayerNorm(eps=1.0), {"x": x}, "opencl")["y"]
    for array in (x, y):
        expected = check_forward(LayerNorm(), {"x": array}, "opencl")["y"]
        assert LayerNorm().forward(array, out=array, backend="opencl")["y"] is array
        assert np.array_equal(array, expected)
    x.flags.writeable = False
    with pytest.raises(InputError, match="read-only"):
        LayerNorm().forward(y, out=x, backend="opencl")


def test_a_result_outlives_a_lost_device(monkeypatch):
    x, dead = inputs_for(LayerNorm(), SHAPE)["x"], runtime()
    y = check_forward(LayerNorm(), {"x": x}, "opencl")["y"]
    expected = y.copy()
    monkeypatch.setattr(cl, "enqueue_nd_range_kernel", failing(cl.status_code.OUT_OF_RESOURCES))
    with pytest.raises(DeviceError, match=r"OUT_OF_RESOURCES.*opens it afresh"):
        LayerNorm().forward(x, backend="opencl")
    host_arrays._link.cache_clear()
    assert runtime() is not dead
    assert np.array_equal(y, expected)
