import os
import subprocess
import sys

import pytest

from normviz import DeviceError
from normviz.opencl import devices
from normviz.opencl.devices import Device, Survey
from tests.support import need

CPU = Device("0:0", "pthread-Ryzen", "CPU", "Portable Computing Language", "3", True, "")
BROKEN = Device("1:0", "Old Radeon", "GPU", "Clover", "1", False, "crashed or hung")
GPU = Device("2:0", "GeForce", "GPU", "NVIDIA CUDA", "580", True, "")

BOTH_BACKENDS = """
import normviz
print(normviz.MaxPool(2).forward(x=[[[1, 3]]], backend="reference")["y"].item())
try:
    normviz.MaxPool(2).forward(x=[[[1, 3]]], backend="opencl")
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


def run_with(**environment):
    command = [sys.executable, "-c", BOTH_BACKENDS]
    return subprocess.check_output(command, env=os.environ | environment, text=True).splitlines()


def test_with_no_device_the_advice_says_what_to_install(tmp_path):
    no_platforms = "import pyopencl; pyopencl.get_platforms = list"
    (tmp_path / "sitecustomize.py").write_text(no_platforms)
    result, advice = run_with(PYTHONPATH=os.pathsep.join([str(tmp_path), *sys.path]))
    assert result == "3.0"
    assert advice.startswith("No OpenCL device was found")
    assert "install" in advice


def test_a_device_that_aborts_takes_only_the_trial_with_it(tmp_path, opencl):
    need(sys.platform == "linux", "Linux, where an abort opens no dialogue")
    aborts = "import os, pyopencl; pyopencl.Program.build = lambda *_: os.abort()"
    (tmp_path / "sitecustomize.py").write_text(aborts)
    result, advice = run_with(PYTHONPATH=os.pathsep.join([str(tmp_path), *sys.path]))
    assert result == "3.0"
    assert "crashed" in advice
    assert "install" in advice
