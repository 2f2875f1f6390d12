"""Every way of cutting up the work gives the reference's answer."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from normviz import (
    AvgPool,
    BatchNorm,
    FoldBatchNorm,
    GroupNorm,
    InputError,
    InstanceNorm,
    LayerNorm,
    MaxPool,
    Record,
    RMSNorm,
    allocator,
)
from normviz.cpu.tuned import backend, norm_plan, pool_patches_plan, pool_plan, replay
from tests.support import check_backward, check_both, check_forward, inputs_for, padded, with_dy


@pytest.fixture
def workers(monkeypatch):
    """Shrink the tiles, so that small tensors meet the plans of large ones."""

    def use(count):
        monkeypatch.setattr(backend, "workers_for", lambda elements: int(count))
        replay._recipes.clear()

    def forget():
        backend._norm_job.cache_clear()
        backend._pool_job.cache_clear()
        replay._recipes.clear()

    sizes = {"TILE": 64, "ROWS_TILE": 64, "CACHED": 1000}
    for name, value in (sizes | {"BAND": 16, "BLOCK": 40, "MOST_ADDITIONS": 4}).items():
        monkeypatch.setattr(norm_plan, name, value)
    for name, value in {"TILE": 200, "LONGEST_LINE": 40, "WIDEST": 5}.items():
        monkeypatch.setattr(pool_plan, name, value)
    for name, value in {
        "PATCH": 4096,
        "CHANNELS": 32,
        "TILE_PER_WINDOW": 1,
        "LEAST_TAPS": 0,
        "STEPS_BY_PARTS": 8,
    }.items():
        monkeypatch.setattr(pool_patches_plan, name, value)
    forget()
    yield use
    forget()


def random_norm(rng):
    N, G, K = (int(rng.choice(n)) for n in ([1, 2, 3, 9], [1, 2, 3, 16], [1, 2, 5, 17]))
    S, layout = int(rng.choice([7, 16, 33, 100, 300])), str(rng.choice(["nchw", "nhwc"]))
    planes = (N, G * K, S) if layout == "nchw" else (N, S, G * K)
    options = [
        (LayerNorm(), (N * G, S * K)),
        (RMSNorm(), (N * G * K, S)),
        (LayerNorm(axis=1), (N, S, G * K)),
        (InstanceNorm(layout=layout), planes),
        (InstanceNorm(layout="nc4hw4"), (N, G, S, 4)),
        (GroupNorm(G, layout=layout), planes),
        (BatchNorm(layout=layout), planes),
        (BatchNorm(training=True, layout=layout), planes),
    ]
    return options[rng.integers(len(options))]


def random_pool(rng):
    rank, layout = int(rng.integers(1, 4)), str(rng.choice(["nchw", "nhwc"]))
    space = rng.integers(1, [120, 36, 9][rank - 1], rank).tolist()
    C = int(rng.choice([1, 3, 16, 35]))
    shape = (2, C, *space) if layout == "nchw" else (2, *space, C)
    kernel, stride, dilation = (tuple(rng.integers(1, n, rank).tolist()) for n in (5, 5, 3))
    padding = tuple(map(tuple, rng.choice([0, 0, 1, 2, 7], (rank, 2)).tolist()))
    window = (kernel, stride, padding, dilation, bool(rng.integers(2)))
    window = ("global", None, 0, 1, False) if rng.random() < 0.1 else window
    return (MaxPool if rng.integers(2) else AvgPool)(*window, layout, bool(rng.integers(2))), shape


@pytest.mark.parametrize("seed", range(4))
def test_norms_on_any_number_of_workers(seed, workers):
    rng = np.random.default_rng(seed)
    for _ in range(60):
        workers(rng.choice([1, 2, 3, 7]))
        op, shape = random_norm(rng)
        arrays = with_dy(op, inputs_for(op, shape))
        if rng.random() < 0.3:
            arrays |= {name: padded(arrays[name]) for name in ("x", "dy")}
        if rng.random() < 0.3:
            del arrays[rng.choice(["weight", "bias"])]
        check_backward(op, arrays, "numba", fixed_stats=bool(rng.random() < 0.2))
        del arrays["dy"]
        check_forward(op, arrays, "numba")


def random_large_pool(rng):
    rank, layout = int(rng.choice([1, 2, 2])), str(rng.choice(["nchw", "nhwc"]))
    space = rng.integers(1, [300, 36][rank - 1], rank).tolist()
    N, C = (1, int(rng.choice([16, 35]))) if rng.integers(2) else (17, int(rng.choice([1, 3])))
    shape = (N, C, *space) if layout == "nchw" else (N, *space, C)
    kernel = tuple(rng.integers(7, 16, rank).tolist())
    padding = tuple(map(tuple, rng.choice([0, 3, 6, 17], (rank, 2)).tolist()))
    window = kernel, 1, "same_upper" if rng.integers(2) else padding, 1, False
    return (MaxPool if rng.integers(2) else AvgPool)(*window, layout, bool(rng.integers(2))), shape


def random_pool_of_small_planes(rng):
    layout, C = str(rng.choice(["nchw", "nchw", "nhwc"])), int(rng.choice([1, 3]))
    space = rng.choice([1, 2, 5, 7, 8, 16], 2).tolist()
    shape = (35, C, *space) if layout == "nchw" else (35, *space, C)
    kernel, stride = (tuple(rng.integers(1, n, 2).tolist()) for n in (5, 4))
    padding = tuple(map(tuple, rng.choice([0, 0, 1, 4], (2, 2)).tolist()))
    window = kernel, stride, padding, 1, bool(rng.integers(2))
    return (MaxPool if rng.integers(2) else AvgPool)(*window, layout, bool(rng.integers(2))), shape


@pytest.mark.parametrize("draw", [random_pool, random_large_pool, random_pool_of_small_planes])
@pytest.mark.parametrize("seed", range(4))
def test_pools_on_any_number_of_workers(seed, draw, workers, monkeypatch):
    rng = np.random.default_rng(seed)
    if draw is random_pool_of_small_planes:
        monkeypatch.setattr(pool_patches_plan, "compiles_window", lambda pool: True)
    for _ in range(60 if draw is random_pool else 25):
        workers(rng.choice([1, 2, 3, 7]))
        op, shape = draw(rng)
        try:
            op.output_shape(shape)
        except InputError:  # the window is larger than the plane
            continue
        x = inputs_for(op, shape)["x"]
        if isinstance(op, MaxPool):
            rare = 0.002 if draw is random_large_pool else 0.02
            odds = [0.2, 0.2, 10 * rare, 0.6 - 11 * rare, rare]
            x = rng.choice(np.float32([0, 1, 2, -np.inf, np.nan]), shape, p=odds)
        arrays = {"x": padded(x) if rng.random() < 0.3 else x}
        results = check_forward(op, arrays, "numba")
        check_backward(op, arrays, "numba")
        if "indices" in results:
            check_backward(op, with_dy(op, arrays) | {"indices": results["indices"]}, "numba")


@pytest.mark.parametrize("axis", [0, 1, 3])
def test_folding_on_several_workers(axis, workers):
    workers(3)
    check_both(FoldBatchNorm(channel_axis=axis, groups=2), (6, 10, 3, 38), "numba")


@pytest.mark.parametrize(
    ("op", "shape"), [(LayerNorm(), (2, 9000)), (InstanceNorm(layout="nhwc"), (2, 9000, 1 + 2))]
)
def test_a_poor_first_guess_at_the_mean_costs_no_accuracy(op, shape):
    x = np.random.default_rng(0).normal(0, 1, shape).astype(np.float32)
    x[:, :16] += 1e4
    if len(shape) == 3:
        x[:, :: 9000 // 160 * 20] += 1e4
    got, expected = (op.forward(x=x, backend=name)["var"] for name in ("numba", "reference"))
    np.testing.assert_allclose(got, expected, rtol=3e-6)


@pytest.mark.parametrize("offset", [0, 1, 4])
def test_a_tensor_written_past_the_cache_is_whole_at_any_alignment(offset):
    op, shape = LayerNorm(), (1100, 1001)
    buffer = np.full(1100 * 1001 + 8, 7, np.float32)
    out = buffer[offset : offset + 1100 * 1001].reshape(shape)
    check_forward(op, inputs_for(op, shape), "numba", out=out)
    assert (np.delete(buffer, np.s_[offset : offset + out.size]) == 7).all()


@pytest.mark.parametrize(
    ("op", "shape"),
    [
        (LayerNorm(), (2, 1_000_000)),
        (LayerNorm(), (50_000, 40)),
        (LayerNorm(), (500, 4096)),
        (InstanceNorm(layout="nhwc"), (1, 800, 800, 3)),
        (BatchNorm(), (20, 2048, 7, 7)),
        (MaxPool(3, 2, 1), (1, 1, 2_000_000)),
        (MaxPool(3, 2, 1, layout="nhwc"), (1, 180, 180, 64)),
        (AvgPool(3, 1, 1), (1, 3, 800, 800)),
    ],
    ids=repr,
)
def test_working_memory_is_under_a_tenth_of_x(op, shape, monkeypatch):
    monkeypatch.setattr(allocator, "RECYCLED", range(0))
    monkeypatch.setattr(replay, "_recipes", {})
    monkeypatch.setattr(backend, "workers_for", lambda elements: 2)
    arrays = {name: np.ones(size, np.float32) for name, size in op.input_shapes(shape).items()}
    dy = op.forward(**arrays)["y"]
    for call in (lambda: op.forward(**arrays), lambda: op.backward(**arrays, dy=dy)):
        call()
        tracemalloc.start()
        outputs = sum(array.nbytes for array in call().values())
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak - outputs < arrays["x"].nbytes / 10


def test_an_output_is_reused_only_when_nothing_sees_it():
    op, x = LayerNorm(), np.random.default_rng(0).normal(size=(300, 1024)).astype(np.float32)
    corner = op.forward(x=x)["y"][:2, :2]
    before, address = corner.copy(), corner.ctypes.data
    assert op.forward(x=-x)["y"].ctypes.data != address
    assert (corner == before).all()
    del corner
    assert op.forward(x=x)["y"].ctypes.data == address


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_saved_indices_in_other_types(dtype):
    op = MaxPool(3, 2, 1, return_indices=True)
    x = np.random.default_rng(0).normal(size=(2, 3, 60, 70)).astype(dtype)
    results = op.forward(x=x, backend="reference")
    dy = results["y"].astype(dtype)
    check_backward(op, {"x": x, "dy": dy, "indices": results["indices"]}, "numba")


@pytest.mark.parametrize("side", [1444, 1500], ids=["the largest for float32", "float64"])
def test_saved_indices_are_exact_at_the_end_of_a_large_plane(side, monkeypatch):
    monkeypatch.setattr(pool_plan, "LARGE", 2**30)
    op, x = MaxPool(2), np.zeros((1, 1, side, side), np.float32)
    indices = np.arange(x.size).reshape(x.shape)[..., 1::2, 1::2].copy()
    dy = np.ones(indices.shape, np.float32)
    dx = op.backward(x=x, dy=dy, indices=indices)["dx"]
    assert (np.flatnonzero(dx) == indices.ravel()).all()
    indices[0, 0, -1, -2] += 1
    with pytest.raises(InputError, match="no element"):
        op.backward(x=x, dy=dy, indices=indices)


@pytest.mark.parametrize(
    ("op", "shape"),
    [(LayerNorm(), (300, 40)), (RMSNorm(), (9, 300)), (AvgPool("global"), (5, 9, 7, 7))],
    ids=repr,
)
def test_loops_with_their_plans_compiled_in(op, shape, workers, monkeypatch):
    monkeypatch.setattr(norm_plan, "LARGE", 0)
    monkeypatch.setattr(norm_plan, "BLOCK", 4096)
    monkeypatch.setattr(pool_plan, "LARGE", 0)
    workers(3)
    check_both(op, shape, "numba")


@pytest.mark.parametrize(
    ("op", "shape", "dtype"),
    [
        (MaxPool(3, 2, 1, layout="nhwc"), (2, 29, 31, 70), np.float32),
        (MaxPool(3, 2, ceil_mode=True, layout="nhwc"), (3, 4, 6, 64), np.float32),
        (MaxPool((2, 3), (3, 1), (0, 1), layout="nhwc"), (1, 20, 7, 65), np.float16),
        (MaxPool(2, 1, 3, layout="nhwc"), (2, 40, 64), np.float64),  # windows in the padding
    ],
    ids=repr,
)
def test_gathered_gradients_take_exactly_the_sound_indices(op, shape, dtype, workers, monkeypatch):
    monkeypatch.setattr(pool_plan, "LARGE", 0)
    workers(3)
    rng, record = np.random.default_rng(0), Record()
    x = rng.normal(size=shape).astype(dtype)
    saved = replace(op, return_indices=True).forward(x=x, backend="reference")["indices"]
    arrays = {"x": x, "dy": rng.normal(size=saved.shape).astype(dtype)}
    op.backward(**arrays, indices=saved, record=record)
    assert [source.function for source in record.sources] == ["gather_gradients"]
    check_backward(op, arrays | {"indices": saved}, "numba")
    some_absent = np.where(rng.random(saved.shape) < 0.3, -1, saved)
    check_backward(op, arrays | {"indices": some_absent}, "numba")

    sound = np.flatnonzero(saved >= 0)
    for output, other in [(sound[0], sound[-1]), (sound[-1], sound[0])]:
        for stray in (saved.flat[other], saved.flat[output] + 2**32, -2):
            indices = saved.copy()
            indices.flat[output] = stray
            with pytest.raises(InputError, match="no element"):
                op.backward(**arrays, indices=indices)


def test_sound_gathered_indices_need_no_second_check(workers, monkeypatch):
    """Or every call would pay for numpy's check of them."""
    monkeypatch.setattr(pool_plan, "LARGE", 0)
    workers(3)
    op = MaxPool(3, 2, 1, layout="nhwc", return_indices=True)
    x = np.random.default_rng(0).normal(size=(2, 29, 31, 70)).astype(np.float32)
    y, indices = op.forward(x=x, backend="reference").values()
    checks = []
    monkeypatch.setattr(MaxPool, "_check_indices", lambda *_: checks.append(1))
    op.backward(x=x, dy=y.astype(x.dtype), indices=indices)
    assert not checks
    indices.flat[5] = -1
    op.backward(x=x, dy=y.astype(x.dtype), indices=indices)
    assert checks


def test_a_tall_window_is_summed_in_float64():
    x = np.full((1, 1, 100_003, 2), 0.1, np.float32)
    assert AvgPool((100_000, 1), 1).forward(x=x)["y"] == pytest.approx(0.1, rel=1e-6)
