import threading

import numpy as np
import pytest

from normviz import PRESETS, InputError, InstanceNorm, LayerNorm, MaxPool, Record
from normviz.opencl import build
from normviz.opencl.runtime import runtime
from tests.opencl.schedules import GPU, pretending
from tests.ops.table import EACH
from tests.support import assert_close, check_both, check_forward, inputs_for

pytestmark = pytest.mark.usefixtures("opencl")


@pytest.mark.parametrize("limit", [1, 32, 256])
def test_work_group_limits(limit):
    bender = PRESETS["bender"].apply(InstanceNorm())
    with pretending(**GPU | {"group_limit": limit, "large": 1, "fp64": False}):
        for op, shape in (EACH[0], EACH[3], EACH[5]):
            check_both(op, shape, "opencl")
        record = Record(trace=0)
        check_forward(bender, inputs_for(bender, (1, 2, 20, 20)), "opencl", record=record)
    assert len(record.stages[0].values) == limit


def test_a_device_without_float64_refuses_it():
    with pretending(fp64=False):
        with pytest.raises(InputError, match="no float64"):
            LayerNorm().forward(x=np.ones(4), backend="opencl")
        with pytest.raises(InputError, match="accumulator"):
            LayerNorm(accumulator="float64").forward(x=np.ones(4, "f"), backend="opencl")


def test_64_bit_element_numbers(monkeypatch):
    monkeypatch.setattr(build, "index_type", lambda *lengths: "ulong")
    for op, shape in (EACH[3], EACH[5]):
        check_both(op, shape, "opencl")


def test_the_magic_number_divides_exactly():
    rng = np.random.default_rng(0)
    for by in [1, 2, 3, 7, 2**30 - 1, *(2 ** rng.uniform(0, 30, 300)).astype(int).tolist()]:
        _, magic, shift = build.divisor(by)
        last = (2**31 - 1) // by * by
        for i in (0, by - 1, by, last - 1, last, 2**31 - 1):
            assert ((i * magic >> 32) + i) % 2**32 >> shift == i // by


def test_other_small_shapes_and_numbers_need_no_compile():
    def sweep(n):
        InstanceNorm(eps=1 / n).forward(x=np.ones((1, n % 5 + 1, n, n + 1), "f"), backend="opencl")
        MaxPool(n // 2, n // 3, n // 4).forward(x=np.ones((1, 2, n, n), "f"), backend="opencl")
        return len(runtime().programs)

    runtime().programs.clear(), runtime().kernels.clear()
    sweep(200)  # long enough to be cut into chunks, which adds the merging kernel
    assert sweep(4) == sweep(7) == sweep(30) == sweep(60)


def test_only_the_kernels_that_were_used_last_are_kept(monkeypatch):
    def compiles(op):
        record = Record()
        op.forward(x=np.ones((1, 2, 4, 4), "f"), backend="opencl", record=record, tuned=False)
        return record.compile > 0

    monkeypatch.setattr(runtime(), "most_kernels", 2)
    runtime().programs.clear(), runtime().kernels.clear()
    a, b, c = LayerNorm(), InstanceNorm(), MaxPool(2)
    assert [compiles(op) for op in (a, b, a, c, a, b)] == [True, True, False, True, False, True]
    assert len(runtime().programs) == 2


def test_a_record_names_the_device_and_splits_the_time(opencl):
    record = Record(repeats=2)
    LayerNorm().forward(x=np.ones((4, 64), "f"), backend="opencl", record=record)
    assert (record.device, record.kind) == (opencl.name, opencl.kind)
    assert [source.function for source in record.sources] == ["norm_forward"]
    assert len(record.repeated) == 2
    assert record.kernel > 0


def test_eight_threads_each_get_their_own_result():
    inputs = [inputs_for(LayerNorm(), (50, 100), seed=seed) for seed in range(8)]
    results = {}

    def work(k):
        for _ in range(20):
            results[k] = LayerNorm().forward(**inputs[k], backend="opencl")["y"]

    threads = [threading.Thread(target=work, args=[k]) for k in range(8)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    for k, arrays in enumerate(inputs):
        assert_close(results[k], LayerNorm().forward(**arrays, backend="reference")["y"])
