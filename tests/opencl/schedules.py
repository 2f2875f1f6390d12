"""Run the op table under the launch plans of other devices. As a script, for Oclgrind."""

import sys
from contextlib import contextmanager

import numpy as np

from normviz import PRESETS, AvgPool, BatchNorm, GroupNorm, InstanceNorm, LayerNorm, MaxPool, Record
from normviz.opencl.runtime import runtime
from tests.ops.table import ALL, EACH, POOLS, RESIDUALS
from tests.support import (
    check_backward,
    check_both,
    check_forward,
    check_residual,
    inputs_for,
    padded,
)

# `large` is lowered so that small tensors take the schedules of large ones.
GPU = {"cpu": False, "group_limit": 256, "units": 2, "local_bytes": 32768}
TARGETS = {
    "cpu": {"cpu": True},
    "cpu-large": {"cpu": True, "large": 1, "units": 1},
    "gpu": GPU,
    "gpu-large": GPU | {"large": 1},
    "gpu-large-32": GPU | {"large": 1, "group_limit": 32, "units": 64},
}
# Pools as if their windows were long: many items to a result, or many launches to a job.
LONG_POOLS = {
    "chunks": GPU | {"item_steps": 0, "unit_steps": 2**8, "group_limit": 8},
    "launches": GPU | {"unit_steps": 2**9, "group_limit": 8},
}
# On a GPU these take the kernels for large windows: one tile or many, and leftovers of each kind.
LARGE_WINDOWS = [
    (MaxPool(13, 1, 6, return_indices=True), (2, 4, 20, 20)),
    (MaxPool(5, 1, 2, layout="nhwc"), (1, 7, 41, 11)),
    (MaxPool((9, 7), (2, 1), (9, 3), ceil_mode=True, return_indices=True), (1, 1, 41, 10)),
    (MaxPool(20, 1, "same_lower"), (1, 2, 300)),
    (AvgPool(8), (1, 3, 42, 35)),
    (AvgPool((4, 6), 1, (1, 7), count_include_pad=False, layout="nhwc"), (2, 35, 6, 3)),
]


@contextmanager
def pretending(**facts):
    device = runtime()
    real = device.target
    device.target = real._replace(**facts)
    try:
        yield
    finally:
        device.target = real


def run_table(**options):
    for op, shape in ALL:
        check_both(op, shape, "opencl", **options)
    for op, shape in RESIDUALS[:3]:
        check_residual(op, shape, "opencl", **options)
    for op, shape in EACH[:-1]:
        arrays = inputs_for(op, shape, np.float16)
        check_forward(op, arrays, "opencl", **options)
        arrays["x"] = padded(arrays["x"])
        check_forward(op, arrays, "opencl", **options)
        check_backward(op, arrays, "opencl", **options)
    x = inputs_for(LayerNorm(), (5, 100))["x"]
    LayerNorm().forward(x=x, out=x, backend="opencl", **options)


def run_long_pools():
    for facts in LONG_POOLS.values():
        with pretending(**facts):
            for op, shape in POOLS:
                check_pool(op, inputs_for(op, shape))


def run_whole_sets_backward():
    """Group norm with a work-group for each set, and x and dy crammed into registers."""
    with pretending(**GPU | {"large": 1}):
        for op, shape in (
            (GroupNorm(2), (2, 16, 8, 8)),
            (GroupNorm(2), (1, 6, 48, 64)),
            (GroupNorm(2, layout="nhwc"), (2, 8, 8, 40)),
            (GroupNorm(2, layout="nhwc"), (1, 25, 20, 40)),
            (InstanceNorm(), (1, 2, 6000)),
        ):
            check_backward(op, inputs_for(op, shape), "opencl", record=(record := Record()))
            assert "norm_backward" in [source.function for source in record.sources]


def run_parameter_gradients():
    """The ways to dweight and dbias that small tensors miss, in both types of parameter."""
    with pretending(**GPU | {"large": 1, "group_limit": 32}):
        for op, shape, kernels in (
            (LayerNorm(1), (3, 10, 6, 20), "norm_backward merge_sums"),
            (LayerNorm(), (1, 3000), "norm_gradient_sums merge_sums norm_parameter_sums"),
            (LayerNorm(0), (3000, 4), "norm_gradient_sums merge_sums norm_parameter_sums"),
            (BatchNorm(training=True), (2000, 8), "merge_sums norm_gradient_apply"),
            (BatchNorm(training=True), (32, 2, 4, 8), "norm_backward"),  # by rows
            (InstanceNorm(layout="nhwc"), (1, 64, 64, 3), "norm_gradient_apply"),
        ):
            for dtype in (np.float32, np.float16):
                check_backward(op, inputs_for(op, shape, dtype), "opencl", record=(r := Record()))
                assert kernels in " ".join(source.function for source in r.sources), (op, r.sources)


def run_large_windows(dtype=np.float32, **facts):
    with pretending(**GPU | {"large": 1} | facts):
        for op, shape in LARGE_WINDOWS:
            check_pool(op, inputs_for(op, shape, dtype))


def check_pool(op, arrays):
    """Forward, backward, and backward from any indices that it saved."""
    found = check_forward(op, arrays, "opencl")
    check_backward(op, arrays, "opencl")
    if "indices" in found:
        check_backward(op, arrays | {"indices": found["indices"]}, "opencl")


def run_textbook():
    """Groups are kept small for the table, since Oclgrind takes long over idle items."""
    with pretending(group_limit=4):
        run_table(tuned=False)
    for summation, variance, size in (
        ("serial", "one_pass", 1),
        ("funnel", "two_pass", 256),
        ("interleaved", "one_pass_clamped", 16),
        ("sequential", "welford", 64),
    ):
        op = InstanceNorm(summation=summation, variance=variance, group_size=size)
        check_forward(op, inputs_for(op, (1, 2, 9, 9)), "opencl")
    op = LayerNorm(lanes=4, group_size=16)
    check_forward(op, inputs_for(op, (2, 70)), "opencl", record=Record(trace=1))
    more = [(BatchNorm(layout="nhwc"), (2, 3, 6)), (MaxPool(3, 2, 1), (1, 5, 4, 7))]
    more.append((InstanceNorm(layout="nhwc"), (2, 3, 4, 5)))
    for preset in (p for p in PRESETS.values() if p.kind == "production"):
        for op, shape in (case for case in EACH + more if preset.fits(case[0])):
            op = preset.apply(op)
            check_forward(op, inputs_for(op, shape), "opencl")
    check_both(PRESETS["onednn"].apply(LayerNorm(1)), (2, 6, 5), "opencl")


if __name__ == "__main__":
    if sys.argv[1] == "textbook":
        run_textbook()
    elif sys.argv[1] == "long-pools":
        run_long_pools()
    elif sys.argv[1] == "large-windows":
        run_large_windows(unit_steps=2**12)  # in several launches
    elif sys.argv[1] == "whole-sets":
        run_whole_sets_backward()
        run_parameter_gradients()
    else:
        with pretending(**TARGETS[sys.argv[1]]):
            run_table()
    print("checked on", runtime().device.name)
