"""pyopencl arrays in and out, on a context and a queue of the caller's own."""

import os
import subprocess
import sys

import numpy as np
import pyopencl as cl
import pytest
from pyopencl import array as cl_array

from normviz import (
    AdaptiveAvgPool,
    AvgPool,
    BatchNorm,
    FoldBatchNorm,
    InputError,
    InstanceNorm,
    LayerNorm,
    MaxPool,
    Record,
    verify,
)
from normviz.geometry.arrays import FLOATS, as_numpy
from normviz.opencl import devices
from normviz.opencl.replay import device_arrays
from normviz.opencl.runtime import runtime
from tests.ops.table import TUNED, label
from tests.support import (
    assert_same_results,
    check_forward,
    inputs_for,
    need,
    with_dy,
    with_residual,
)


@pytest.fixture(scope="module")
def queue():
    need(not devices.survey().advice, "an OpenCL device")
    return cl.CommandQueue(cl.Context([runtime().handle]))


@pytest.fixture
def no_copies(monkeypatch):
    monkeypatch.setattr(device_arrays, "_through_the_host", None)


def sent(queue, arrays):
    return {name: cl_array.to_device(queue, array) for name, array in arrays.items()}


def check(method, arrays, queue, **options):
    """Device arrays must give the types and the values that numpy arrays give."""
    got = method(**arrays, backend="opencl", **options)
    assert all(result.queue == queue for result in got.values())
    found = {name: as_numpy(result) for name, result in got.items()}
    options.pop("out", None)
    expected = method(
        **{n: np.array(as_numpy(a)) for n, a in arrays.items()}, backend="opencl", **options
    )
    assert {n: a.dtype for n, a in found.items()} == {n: a.dtype for n, a in expected.items()}
    assert_same_results(found, expected)
    return got


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize(("op", "shape"), TUNED, ids=label)
def test_every_op_stays_on_the_device(op, shape, dtype, queue, no_copies):
    for seed in range(2):  # the second call is a replay
        arrays = inputs_for(op, shape, FLOATS[dtype], seed)
        found = check(op.forward, sent(queue, arrays), queue)
        if not isinstance(op, FoldBatchNorm):
            saved = {name: found[name] for name in op.backward_inputs if name in found}
            check(op.backward, sent(queue, with_dy(op, arrays)) | saved, queue)


@pytest.mark.parametrize(("op", "shape"), [*TUNED, (BatchNorm(), (2, 3, 5))], ids=label)
def test_16_bit_parameters_are_read_as_they_are(op, shape, queue):
    arrays, record = inputs_for(op, shape, np.float16), Record()
    op.forward(**sent(queue, arrays), backend="opencl", record=record)
    if not isinstance(op, FoldBatchNorm):
        op.backward(**sent(queue, with_dy(op, arrays)), backend="opencl", record=record)
    assert record.sources
    assert "convert" not in [source.function for source in record.sources]


def test_16_bit_tensors_take_parameters_of_mixed_types(queue):
    op, shape = BatchNorm(), (2, 3, 5)
    for wide in op.inputs[1:]:
        arrays = inputs_for(op, shape, np.float16) | {wide: inputs_for(op, shape)[wide]}
        check_forward(op, arrays, "opencl")
        check(op.backward, sent(queue, with_dy(op, arrays)), queue)


def test_options_and_mixed_inputs_stay_on_the_device(queue, no_copies):
    arrays = with_residual(LayerNorm(), (3, 5, 37))
    check(LayerNorm().forward, sent(queue, arrays), queue)
    check(LayerNorm().backward, sent(queue, with_dy(LayerNorm(), arrays)), queue, fixed_stats=True)
    x = cl_array.to_device(queue, arrays["x"])
    check(InstanceNorm().forward, {"x": x, "weight": 2.0, "bias": np.arange(5.0)}, queue)
    check(BatchNorm(training=True).forward, {"x": x}, queue)


VIEWS = {
    "offset": lambda a: a[2:],
    "transposed": lambda a: a.T,
    "padded": lambda a: a[:, :5],
    "reversed": lambda a: a[::-2],
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_views_are_read_and_written_where_they_lie(view, queue, no_copies):
    x = inputs_for(LayerNorm(), (6, 8))["x"]
    expected, out = np.zeros_like(x), cl_array.zeros(queue, x.shape, x.dtype)
    view(expected)[...] = LayerNorm().forward(view(x), backend="opencl")["y"]
    LayerNorm().forward(view(cl_array.to_device(queue, x)), out=view(out), backend="opencl")
    assert np.array_equal(out.get(), expected)


@pytest.mark.parametrize("op", [LayerNorm(), AvgPool(3, 1, 1), LayerNorm(summation="serial")])
def test_out_may_be_x_or_another_array(op, queue):
    x = cl_array.to_device(queue, inputs_for(op, (2, 3, 40))["x"])
    out = cl_array.empty_like(x)
    assert check(op.forward, {"x": x}, queue, out=out)["y"] is out
    assert op.forward(x, out=x, backend="opencl")["y"] is x
    assert np.array_equal(x.get(), out.get())


def test_what_the_host_works_out_comes_back_as_device_arrays(queue):
    x = cl_array.to_device(queue, inputs_for(LayerNorm(), (2, 3, 8))["x"])
    check(LayerNorm().forward, {"x": x}, queue, tuned=False)
    check(MaxPool(2, return_indices=True, index_over="tensor").forward, {"x": x}, queue)
    check(AdaptiveAvgPool(3).forward, {"x": x}, queue)
    check(InstanceNorm().backward, {"x": x, "dy": x, "weight": np.float32(2)}, queue)
    check(LayerNorm().forward, {"x": cl_array.empty(queue, (0, 8), np.float32)}, queue)


def test_other_backends_and_verify_take_them_too(queue):
    x = cl_array.to_device(queue, inputs_for(LayerNorm(), (6, 8))["x"])[1:, ::-1]
    assert isinstance(LayerNorm().forward(x, backend="reference")["y"], np.ndarray)
    assert verify(LayerNorm(), x=x, y=LayerNorm().forward(x, backend="opencl")["y"]).ok


@pytest.mark.parametrize(
    "properties", [0, cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE]
)
def test_a_call_waits_for_its_inputs_but_its_caller_does_not(properties, queue):
    values = inputs_for(LayerNorm(), (3, 5, 37))["x"]
    other = cl.CommandQueue(queue.context, properties=properties)
    x = cl_array.to_device(other, np.zeros_like(values))
    LayerNorm().forward(x, backend="opencl")[
        "y"
    ].finish()  # the first of its kind builds, and waits
    gate, source = cl.UserEvent(queue.context), cl_array.to_device(queue, values)
    x.add_event(cl.enqueue_copy(queue, x.data, source.data, wait_for=[gate]))
    queue.flush()
    y = LayerNorm().forward(x, backend="opencl")["y"]
    gate.set_status(cl.command_execution_status.COMPLETE)
    assert np.array_equal(y.get(), LayerNorm().forward(values, backend="opencl")["y"])


def test_a_record_has_the_kernels_and_no_copies(queue):
    x, record = cl_array.to_device(queue, np.ones((3, 5, 37), np.float32)), Record()
    LayerNorm().forward(x, backend="opencl", record=record)
    assert [source.function for source in record.sources] == ["norm_forward"]
    assert record.plan
    assert record.kernel > 0 == record.upload == record.download


FORKING = """
import os, numpy as np, pyopencl as cl, normviz
from pyopencl.array import to_device
from normviz.opencl.runtime import runtime
on_host = np.ones((8, 64), np.float32)
on_device = to_device(cl.CommandQueue(cl.Context([runtime().handle])), on_host)
normviz.LayerNorm().forward(on_device, backend="opencl")["y"].get()
if os.fork():
    os.wait()
    raise SystemExit
for x in (on_device, on_host):
    try:
        normviz.LayerNorm().forward(x, backend="opencl")
    except normviz.DeviceError as error:
        print(error, flush=True)
os._exit(0)
"""


def test_a_forked_child_is_refused(queue):
    need(hasattr(os, "fork"), "fork")
    said = subprocess.check_output([sys.executable, "-c", FORKING], text=True, timeout=120)
    assert said.count("does not survive a fork") == 2


def test_bad_arguments_are_named(queue):
    x = cl_array.to_device(queue, np.ones((2, 8), np.float32))
    foreign = cl_array.to_device(runtime().queue, np.ones(8, np.float32))
    for arguments, message in (
        ({"x": x, "weight": foreign}, "weight belongs to another OpenCL context"),
        ({"x": x.with_queue(None)}, "has a queue"),
        ({"x": x.view(np.int32)}, "x has type int32"),
        ({"x": x.view(x.dtype.newbyteorder())}, "x is byte-swapped"),
        ({"x": x, "weight": x}, r"weight has shape \(2, 8\)"),
        ({"x": x, "out": x[0]}, r"out has shape \(8,\)"),
        ({"x": x, "out": np.ones((2, 8), np.float32)}, "must be a pyopencl array"),
    ):
        with pytest.raises(InputError, match=message):
            LayerNorm().forward(**arguments, backend="opencl")
