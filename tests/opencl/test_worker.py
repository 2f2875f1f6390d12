"""The app's child process. The functions that stand in for a bad driver run inside it."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from queue import LifoQueue

import numpy as np
import pytest

from normviz import DeviceError, InputError, InstanceNorm, LayerNorm, Record
from normviz.opencl import worker
from tests.support import BFLOAT16, inputs_for, padded
from tests.ui.conftest import draw  # noqa: F401


@pytest.fixture(autouse=True)
def started(opencl, monkeypatch):
    monkeypatch.setattr(worker, "_started", threading.Event())
    monkeypatch.setattr(worker, "_idle", LifoQueue())
    worker.start()
    yield
    for child in filter(None, worker._idle.queue):
        child.close()


def process_id(backend):
    os.write(1, b"a driver's chatter\n")
    return os.getpid()


def crash(backend):
    signal.raise_signal(signal.SIGTERM)


def hang(backend):
    time.sleep(60)


def lose_the_device(backend):
    raise DeviceError("it was reset")


@pytest.mark.parametrize(
    ("driver", "message"), [(crash, "crashed"), (hang, "no answer"), (lose_the_device, "reset")]
)
def test_after_a_failure_the_next_call_has_a_new_process(driver, message, monkeypatch):
    first = worker.call(process_id, backend="opencl")
    assert worker.call(process_id, backend="opencl") == first != os.getpid()
    with monkeypatch.context() as patch, pytest.raises(DeviceError, match=message):
        patch.setattr(worker, "MOST_SECONDS", 0.1 if driver is hang else 60)
        worker.call(driver, backend="opencl")
    assert worker.call(process_id, backend="opencl") not in (first, os.getpid())


def test_any_job_runs_in_the_child_and_its_crash_is_an_error():
    assert worker.run(os.getpid, None) != os.getpid()
    with pytest.raises(DeviceError, match="crashed"):
        worker.run(partial(crash, "opencl"), None)


def test_a_page_says_that_the_driver_crashed_and_works_when_reloaded(draw, monkeypatch):  # noqa: F811
    ask = worker.Worker.ask
    with monkeypatch.context() as patch:
        patch.setattr(worker.Worker, "ask", lambda child, *_: ask(child, crash, {"backend": ""}))
        assert "crashed. Reload the page" in draw("playground", eps=0.011).text
    assert "did not run" not in draw("playground", eps=0.011).text


def meet(backend, folder):
    (folder / str(os.getpid())).touch()
    while len(list(folder.iterdir())) < 2:
        time.sleep(0.01)


def test_a_long_call_does_not_hold_up_another(tmp_path):
    with ThreadPoolExecutor(2) as threads:
        calls = [threads.submit(worker.call, meet, backend="opencl", folder=tmp_path) for _ in "ab"]
    assert [call.result() for call in calls] == [None, None]


def test_loading_the_compilers_leaves_every_worker_running_and_free():
    worker.load_compilers()
    running = {child.process.pid for child in worker._idle.queue if child.process.poll() is None}
    assert len(running) == worker.WORKERS
    assert worker.run(os.getpid, None) in running


def test_results_records_padding_and_refusals_cross_unchanged():
    ignores_padding = InstanceNorm(summation="serial", addressing="dense")
    x = padded(inputs_for(ignores_padding, (1, 2, 4, 5))["x"], fill=9)
    for op, array in (ignores_padding, x), (LayerNorm(), x.astype(BFLOAT16)):
        here, there = Record(), Record()
        expected = op.forward(array, backend="opencl", record=here)
        got = worker.call(op.forward, x=array, backend="opencl", record=there)
        assert got["y"].dtype == array.dtype
        np.testing.assert_array_equal(got["mean"], expected["mean"])
        assert there.sources == here.sources != []
    with pytest.raises(InputError, match="weight"):
        worker.call(LayerNorm().forward, x=x, weight=np.ones(2), backend="opencl")
