"""What this CPU calls itself."""

import platform
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from llvmlite import binding


def _model() -> str:
    if sys.platform == "win32":
        import winreg

        path = r"HARDWARE\DESCRIPTION\System\CentralProcessor\0"
        with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, path) as key:
            return str(winreg.QueryValueEx(key, "ProcessorNameString")[0])
    if sys.platform == "darwin":
        return subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True)
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    return next((value for name, _, value in lines if name.strip() == "model name"), "")


@cache
def cpu_name() -> str:
    """The maker's name for it, or LLVM's where the system gives none, as on most Arm boards."""
    with suppress(OSError, subprocess.SubprocessError):
        if name := " ".join(_model().split()):
            return name
    return f"{platform.machine()} {binding.get_host_cpu_name()}"
