"""Which OpenCL devices work here, and which one to use.

A broken driver can abort the whole process, so a child process tries each device first.
"""

import json
import os
import platform
import subprocess
import sys
import threading
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from normviz.errors import DeviceError

if TYPE_CHECKING:
    import pyopencl as cl

TRIAL_SECONDS = 60
_surveying = threading.Lock()


class Device(NamedTuple):
    key: str  # "platform:device", by number, as PYOPENCL_CTX writes it
    name: str
    kind: str  # "CPU", "GPU" or "accelerator"
    platform: str
    driver: str
    fp64: bool
    problem: str  # empty if a trial kernel ran and gave the right answer


class Survey(NamedTuple):
    devices: tuple[Device, ...]
    advice: str  # empty if a device works; else one sentence on what to install


def survey() -> Survey:
    with _surveying:
        return _survey()


@cache
def _survey() -> Survey:
    devices: dict[str, Device] = {}
    # A crash ends the child, so start another that goes on after the device that caused it.
    while True:
        found, finished = _try_devices(skip=list(devices))
        devices |= found
        if finished or not found:
            break
    working = any(not device.problem for device in devices.values())
    return Survey(tuple(devices.values()), "" if working else _advice(list(devices.values())))


def _try_devices(skip: list[str]) -> tuple[dict[str, Device], bool]:
    # -P keeps this folder off the child's path, where its modules could hide others.
    command = [sys.executable, "-P", str(Path(__file__).with_name("trial.py")), *skip]
    try:
        child = subprocess.run(command, capture_output=True, timeout=TRIAL_SECONDS, check=False)
        output, finished = child.stdout, child.returncode == 0
    except subprocess.TimeoutExpired as late:
        output, finished = late.stdout or b"", False
    lines = [
        line for line in output.splitlines() if line.startswith(b'{"key"')
    ]  # drivers print too
    return {d.key: d for d in (Device(**json.loads(line)) for line in lines)}, finished


def _advice(broken: list[Device]) -> str:
    conda = "`conda install -c conda-forge pocl`"
    if any("Portable" in device.platform for device in broken):
        remedy = (
            f"install a linker for PoCL (`apt install gcc libc6-dev`) or a newer PoCL ({conda})"
        )
    elif sys.platform == "win32":
        remedy = "install your graphics driver, or Intel's CPU Runtime for OpenCL"
    elif sys.platform == "darwin":
        remedy = f"install PoCL and pyopencl from conda-forge ({conda} `pyopencl`)"
    elif platform.machine() == "x86_64":
        remedy = "run `pip install pocl-binary-distribution`, or install your GPU's OpenCL driver"
    else:
        remedy = f"install PoCL (`apt install pocl-opencl-icd` or {conda})"
    cause = f"{broken[0].name} {broken[0].problem}" if broken else "No OpenCL device was found"
    return f"{cause}; to run the OpenCL kernels, {remedy}."


def choose(key: str | None = None) -> Device:
    """The device named by `key`, else by PYOPENCL_CTX, else a working GPU, else any that works."""
    devices, advice = survey()
    if advice:
        raise DeviceError(advice)
    working = [device for device in devices if not device.problem]
    wanted = key or os.environ.get("PYOPENCL_CTX")
    if not wanted:
        return min(working, key=lambda device: device.kind != "GPU")
    named = [device for device in devices if _matches(device, wanted)]
    if usable := [device for device in named if not device.problem]:
        return usable[0]
    cause = f"that device {named[0].problem}" if named else "no device has that number or name"
    choices = ", ".join(f"{device.key} ({device.name})" for device in working)
    raise DeviceError(
        f"{'device' if key else 'PYOPENCL_CTX'} is {wanted!r}, but {cause}; use {choices}"
    )


def _matches(device: Device, wanted: str) -> bool:
    """pyopencl's rule: a platform, then maybe a device, each by number or by part of its name."""
    parts = zip(
        wanted.split(":"), device.key.split(":"), (device.platform, device.name), strict=False
    )
    return all(
        part == n if part.isdecimal() else part.lower() in name.lower() for part, n, name in parts
    )


def find(device: Device) -> "cl.Device":
    import pyopencl as cl

    platform_number, device_number = map(int, device.key.split(":"))
    found: Any = cl.get_platforms()[platform_number].get_devices()[device_number]
    return found  # type: ignore[no-any-return]
