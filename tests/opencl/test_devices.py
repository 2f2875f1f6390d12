import os
import subprocess
import sys
from itertools import cycle

import numpy as np
import pytest

from normviz import DeviceError, MaxPool, Record
from normviz.opencl import clock, devices
from normviz.opencl.devices import Device, Survey
from normviz.opencl.runtime import runtime
from tests.support import need

CPU = Device("0:0", "pthread-Ryzen", "CPU", "Portable Computing Language", "3", True, "")
BROKEN = Device("1:0", "Old Radeon", "GPU", "Clover", "1", False, "crashed or hung")
GPU = Device("2:0", "GeForce", "GPU", "NVIDIA CUDA", "580", True, "")

BOTH_BACKENDS = """
import normviz, numpy
print(normviz.MaxPool(2).forward(x=[[[1, 3]]], backend="reference")["y"].item())
try:
    normviz.MaxPool(2).forward(x=numpy.ones((1, 1, 2), "f"), backend="opencl")
except normviz.DeviceError as error:
    print(error)
"""


@pytest.fixture
def three(monkeypatch):
    monkeypatch.setattr(devices, "survey", lambda: Survey((CPU, BROKEN, GPU), ""))
    monkeypatch.delenv("PYOPENCL_CTX", raising=False)


def test_a_working_gpu_is_preferred(three):
    assert devices.choose() == GPU


@pytest.mark.parametrize("wanted", ["0", "0:0", "portable", ":ryzen", "Portable:0"])
def test_pyopencl_ctx_chooses(wanted, three, monkeypatch):
    monkeypatch.setenv("PYOPENCL_CTX", wanted)
    assert devices.choose() == CPU
    assert devices.choose("2:0") == GPU


@pytest.mark.parametrize(("wanted", "cause"), [("1:0", "crashed"), ("7", "no device")])
def test_another_device_is_never_used_in_place_of_the_one_asked_for(wanted, cause, three):
    with pytest.raises(DeviceError, match=cause):
        devices.choose(wanted)


@pytest.mark.parametrize("problem", ["unknown target CPU 'generic'", "cannot find crtbeginS.o"])
def test_an_old_pocl_that_cannot_build_is_told_how_to_upgrade(problem):
    advice = devices._advice((CPU._replace(problem=f"failed a trial kernel ({problem})"),), "")
    assert problem in advice
    assert "pip install -U pocl-binary-distribution" in advice


def run_with(**environment):
    command = [sys.executable, "-c", BOTH_BACKENDS]
    return subprocess.check_output(command, env=os.environ | environment, text=True).splitlines()


def advice_after(start_up, folder):
    """What a user is told when every Python process begins with these statements."""
    (folder / "sitecustomize.py").write_text(start_up)
    result, advice = run_with(PYTHONPATH=os.pathsep.join([str(folder), *sys.path]))
    assert result == "3.0"
    return advice


def test_with_no_device_the_advice_says_what_to_install(tmp_path):
    advice = advice_after("import pyopencl; pyopencl.get_platforms = list", tmp_path)
    assert advice.startswith("No OpenCL device was found")
    assert "install" in advice


def test_pyopencl_that_cannot_load_is_a_device_error(tmp_path):
    """As on Windows with no graphics driver, and so no OpenCL.dll."""
    advice = advice_after("import sys; sys.modules['pyopencl._cl'] = None", tmp_path)
    assert "pyopencl._cl" in advice
    assert "install" in advice


@pytest.mark.parametrize(
    ("aborts", "remedy"), [("Program.build", "install"), ("get_platforms", "remove the driver")]
)
def test_a_driver_that_aborts_takes_only_the_trial_with_it(aborts, remedy, tmp_path, opencl):
    need(sys.platform == "linux", "Linux, where an abort opens no dialogue")
    advice = advice_after(
        f"import os, pyopencl as cl; cl.{aborts} = lambda *_: os.abort()", tmp_path
    )
    assert "crashed" in advice
    assert remedy in advice


def test_opencl_runs_where_no_cache_can_be_written(tmp_path, opencl):
    need(sys.platform == "linux", "Linux, where an account may have no home")
    (home := tmp_path / "home").touch()  # a file, since root may write in any folder
    assert run_with(HOME=str(home), XDG_CACHE_HOME="", TMPDIR=str(tmp_path)) == ["3.0"]
    assert list(tmp_path.iterdir()) == [home]


@pytest.mark.parametrize("tick", [1e-9, 125 / 3 * 1e-9])
@pytest.mark.parametrize("late", [(0.5, 2e-4, 0.1), (0.016,), (0.3,)], ids=str)
def test_the_length_of_a_tick_is_found_though_the_host_is_late(tick, late):
    delays = cycle(late)

    def spin(turns):
        seconds = turns * 3e-8
        return seconds + next(delays), round(seconds / tick)

    assert clock.tick_length(spin) == pytest.approx(tick, rel=0.02)


def test_the_spinning_kernel_moves_the_clock(opencl):
    _, ticks = clock.spinner(runtime().queue)(2**20)
    assert ticks > 0


def test_recorded_times_are_in_the_measured_unit(opencl, monkeypatch):
    monkeypatch.setattr(clock, "ticks", lambda first, last: 3)
    monkeypatch.setattr(runtime(), "tick", 2.0)
    record = Record(repeats=1)
    MaxPool(2).forward(x=np.ones((1, 1, 2), "f"), backend="opencl", record=record)
    assert (record.kernel, record.repeated) == (6, [6])
