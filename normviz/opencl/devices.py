"""Which OpenCL devices work here, and which one to use.

A broken driver can abort the whole process, so a child process tries each device first.
"""

import json
import logging
import os
import platform
import subprocess
import sys
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from normviz.errors import DeviceError
from normviz.opencl import driver_caches, pocl_cache

if TYPE_CHECKING:
    import pyopencl as cl

TRIAL_SECONDS = 60
UNKNOWN_CPU = "unknown target CPU"  # what PoCL says of a CPU that is newer than its compiler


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
    cache_problem: str = ""  # why kernels are compiled again on every start, if they are


_surveying = threading.Lock()
_known: Survey | None = None


def survey() -> Survey:
    """Try every device, once in each process."""
    global _known
    with _surveying:
        _known = _known or _survey()
        return _known


def adopt(known: Survey) -> None:
    """Take over the survey of a parent process, so as not to try every device again."""
    global _known
    _known = known


def _survey() -> Survey:
    # pyopencl reads this on import, which comes later. Once one of its caches is damaged or full
    # it fails every run, so programs.py keeps compiled code instead.
    os.environ.setdefault("PYOPENCL_NO_CACHE", "1")
    cache_problem = driver_caches.lend_if_unwritable()  # before any driver looks for its cache
    pocl_cache.drop_cut_files(driver_caches.folder_of(driver_caches.POCL))
    devices, failure = _try_all(skip=[])
    if mended := _try_with_an_empty_cache(devices):
        devices |= mended.devices
        cache_problem = (
            f"PoCL fails with its cache and works without, so kernels are compiled again on every "
            f"start: delete {driver_caches.folder_of(driver_caches.POCL)}, or make room for it."
        )
        logging.getLogger("normviz").warning(cache_problem)
        os.environ["POCL_CACHE_DIR"] = mended.folder
    listed = tuple(devices.values())
    advice = _advice(listed, failure) if all(d.problem for d in listed) else ""
    return Survey(listed, advice, cache_problem)


class Mended(NamedTuple):
    devices: dict[str, Device]
    folder: str  # the cache with which they work


def _try_with_an_empty_cache(devices: dict[str, Device]) -> Mended | None:
    """A damaged or full cache makes PoCL fail in many ways, none of which names the cache."""
    sound = [
        key
        for key, device in devices.items()
        if device.platform != driver_caches.POCL
        or not device.problem
        or UNKNOWN_CPU in device.problem
    ]
    if len(sound) == len(devices):
        return None
    folder = driver_caches.temporary_folder()
    again, _ = _try_all(skip=sound, POCL_CACHE_DIR=folder)
    return Mended(again, folder) if any(not d.problem for d in again.values()) else None


def _try_all(skip: list[str], **environment: str) -> tuple[dict[str, Device], str]:
    """A crash ends the child, so start another that goes on after the device that caused it."""
    devices: dict[str, Device] = {}
    while True:
        found, failure = _try_devices([*skip, *devices], environment)
        devices |= found
        if not (failure and found):
            return devices, failure


def _try_devices(skip: list[str], environment: dict[str, str]) -> tuple[dict[str, Device], str]:
    """The devices that the child told of and, if it did not finish, what it did instead."""
    # -P keeps this folder off the child's path, where its modules could hide others.
    command = [sys.executable, "-P", str(Path(__file__).with_name("device_trial.py")), *skip]
    try:
        child = subprocess.run(
            command,
            capture_output=True,
            env=os.environ | environment,
            timeout=TRIAL_SECONDS,
            check=False,
        )
        output, failure = child.stdout, "crashed" if child.returncode else ""
        if child.returncode == 1 and child.stderr.strip():  # a traceback ends with its cause
            failure = f"failed ({child.stderr.decode(errors='replace').strip().splitlines()[-1]})"
    except subprocess.TimeoutExpired as late:
        output, failure = late.stdout or b"", "hung"
    ours = (line for line in output.splitlines() if line.startswith(b'{"key"'))  # drivers print too
    return {d.key: d for d in (Device(**json.loads(line)) for line in ours)}, failure


def _advice(broken: tuple[Device, ...], failure: str) -> str:
    conda = "`conda install -c conda-forge pocl`"
    if any(device.platform == driver_caches.POCL for device in broken):
        remedy = (
            "install a newer PoCL: `pip install -U pocl-binary-distribution` on x86-64 Linux, or "
            f"{conda} with OCL_ICD_VENDORS set to that environment's etc/OpenCL/vendors"
        )
    elif failure in ("crashed", "hung"):
        remedy = "update or remove the driver at fault"
        remedy += " (each has a file in /etc/OpenCL/vendors)" if sys.platform == "linux" else ""
    elif sys.platform == "win32":
        remedy = "install your graphics driver, or Intel's CPU Runtime for OpenCL"
    elif sys.platform == "darwin":
        remedy = f"install PoCL and pyopencl from conda-forge ({conda} `pyopencl`)"
    elif platform.machine() == "x86_64":
        remedy = "run `pip install pocl-binary-distribution`, or install your GPU's OpenCL driver"
    else:
        remedy = f"install PoCL (`apt install pocl-opencl-icd` or {conda})"
    cause = f"OpenCL {failure} while loading" if failure else "No OpenCL device was found"
    cause = f"{broken[0].name} {broken[0].problem}" if broken else cause
    return f"{cause}; to run the OpenCL kernels, {remedy}."


def working() -> list[Device]:
    """At least one device. Without any, the error holds the advice."""
    devices, advice, _ = survey()
    if advice:
        raise DeviceError(advice)
    return [device for device in devices if not device.problem]


def choose(key: str | None = None) -> Device:
    """The device named by `key`, else by PYOPENCL_CTX, else a working GPU, else any that works."""
    good = working()
    wanted = key or os.environ.get("PYOPENCL_CTX")
    if not wanted:
        return min(good, key=lambda device: device.kind != "GPU")
    named = [device for device in survey().devices if _matches(device, wanted)]
    if usable := [device for device in named if not device.problem]:
        return usable[0]
    cause = f"that device {named[0].problem}" if named else "no device has that number or name"
    choices = ", ".join(f"{device.key} ({device.name})" for device in good)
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


def of_handle(handle: "cl.Device") -> Device:
    """The device that pyopencl's `handle` is, or is a part of."""
    while handle.parent_device is not None:
        handle = handle.parent_device
    for device in survey().devices:
        if find(device) == handle:
            return choose(device.key)
    raise DeviceError(f"{handle.name} did not answer when the devices were tried")


def find(device: Device) -> "cl.Device":
    import pyopencl as cl

    platform_number, device_number = map(int, device.key.split(":"))
    found: Any = cl.get_platforms()[platform_number].get_devices()[device_number]
    return found  # type: ignore[no-any-return]
