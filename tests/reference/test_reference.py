"""The reference judges everything else, so it is checked from first principles."""

import tracemalloc

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from normviz import PRESETS, AvgPool, BatchNorm, FoldBatchNorm, MaxPool, RMSNorm, samples
from tests.ops.table import NORMS, POOLS, label
from tests.support import inputs_for, with_dy


@pytest.mark.parametrize(("op", "shape"), NORMS + POOLS, ids=label)
def test_gradients_match_finite_differences(op, shape):
    arrays = inputs_for(op, shape, np.float64)
    dy = with_dy(op, arrays)["dy"]
    rng, h = np.random.default_rng(2), 1e-6

    def y(**changed):
        return np.nan_to_num(op.forward(**arrays | changed, backend="reference")["y"], neginf=0)

    for name, gradient in op.backward(**arrays, dy=dy, backend="reference").items():
        value = arrays[name[1:]]
        way = rng.normal(size=value.shape)
        change = y(**{name[1:]: value + h * way}) - y(**{name[1:]: value - h * way})
        slope = (change * dy).sum() / (2 * h)
        assert (gradient * way).sum() == pytest.approx(slope, rel=1e-6, abs=1e-6), name


def test_the_gradient_of_rms_norm_has_no_mean_term():
    dx = RMSNorm().backward(x=[1, 2, 3], dy=[1, 0, 0], backend="reference")["dx"]
    assert dx == pytest.approx([0.430, -0.066, -0.099], abs=5e-4)


def convolve(x, w):
    patches = sliding_window_view(x, w.shape[2:], (2, 3))[:, :, ::2, ::2]
    return np.einsum("nchwij,ocij->nohw", patches.astype(np.float64), w.astype(np.float64))


def test_folded_equals_unfolded_on_resnet18(backend):
    layer, x = dict(samples.resnet18()), samples.photo()[:, :, :40, :40]
    assert layer["running_var"].min() < 1e-44  # a dead channel
    folded = FoldBatchNorm().forward(**layer, backend=backend)
    features = convolve(x, layer.pop("conv_weight"))
    unfolded = BatchNorm().forward(x=features, **layer, backend="reference")["y"]
    got = convolve(x, folded["folded_weight"]) + folded["folded_bias"][:, None, None]
    np.testing.assert_allclose(got, unfolded, atol=1e-5)


def test_memory_does_not_grow_with_the_window():
    x = np.random.default_rng(0).normal(size=(1, 1, 128, 128))
    tracemalloc.start()
    for op in (MaxPool(31, 1, 15), AvgPool(31, 1, 15)):
        op.backward(x=x, dy=x, backend="reference")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16 * x.nbytes


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_indices_over_the_tensor_find_each_maximum(backend, layout):
    op = PRESETS["onnx"].apply(MaxPool(2, layout=layout, return_indices=True))
    x = inputs_for(op, (2, 4, 6, 8))["x"]
    nchw = np.moveaxis(x, -1, 1) if layout == "nhwc" else x
    for how in (backend, "reference"):
        results = op.forward(x, backend=how)
        np.testing.assert_array_equal(nchw.ravel()[results["indices"]], results["y"])


@pytest.mark.parametrize(("kernel", "stride", "dilation"), [(13, 1, 1), (16, 2, 1), (11, 1, 2)])
def test_long_windows_that_overlap_match_their_elements_one_by_one(kernel, stride, dilation):
    """These are joined from halves. x has ties, a run of −inf and a NaN."""
    rng, pad = np.random.default_rng(0), kernel // 2
    x = rng.integers(0, 6, (1, 2, 90)).astype(float)
    x[0, 1, :30], x[0, 1, 70] = -np.inf, np.nan
    numbers = np.pad(np.arange(90), pad, constant_values=-1)
    reads = sliding_window_view(numbers, (kernel - 1) * dilation + 1)[::stride, ::dilation]
    reads = [read[read >= 0] for read in reads]
    window = {"kernel": (kernel,), "stride": stride, "padding": pad, "dilation": dilation}

    found = MaxPool(**window, return_indices=True).forward(x, backend="reference")
    winners = np.array([[read[row[read].argmax()] for read in reads] for row in x[0]])
    np.testing.assert_array_equal(found["indices"][0], winners)
    np.testing.assert_array_equal(found["y"][0], np.take_along_axis(x[0], winners, 1))

    dy, dx = rng.normal(size=found["y"].shape), np.zeros_like(x)
    for o, read in enumerate(reads):
        dx[..., read] += dy[..., o, None] / read.size
    op = AvgPool(**window, count_include_pad=False)
    np.testing.assert_allclose(op.backward(x=x, dy=dy, backend="reference")["dx"], dx, atol=1e-12)


@pytest.mark.parametrize("beyond_float32", [[], [1e300, 1 + 1e-12]], ids=["float32", "float64"])
def test_the_first_maximum_wins_among_zeros_infinities_and_negatives(beyond_float32):
    values = [-np.inf, -np.inf, -3.0, -2.0, -(2.0**-149), -0.0, 0.0, 1.0, np.inf, *beyond_float32]
    x = np.random.default_rng(0).choice(values, (1, 1, 2000))
    indices = MaxPool(3, 1, return_indices=True).forward(x, backend="reference")["indices"]
    first = sliding_window_view(x, 3, -1).argmax(-1) + np.arange(1998)
    np.testing.assert_array_equal(indices, first)
