"""The kernels that GPUs would be asked to build, found by planning calls without running them."""

import re
from unittest import mock

import numpy as np

from normviz import allocator
from normviz.doctor import checking
from normviz.geometry.arrays import FLOATS
from normviz.geometry.placeholder import NeedsHost
from normviz.opencl.job import Job
from normviz.opencl.replay.recipe import Recording
from normviz.opencl.replay.stream import Stream
from normviz.opencl.textbook_trace import Tracer
from normviz.paths import KERNELS
from tests.opencl.schedules import pretending

# An Apple M1 and an NVIDIA H200, as far as a plan can tell.
PORTABLE = {"group_limit": 256, "local_bytes": 32768, "units": 8, "fp64": False, "nvidia": False}
NVIDIA = {"group_limit": 1024, "local_bytes": 49152, "units": 132, "fp64": True, "nvidia": True}


def launches(cases, gpu):
    """Each launch that the doctor's `cases` need on `gpu`."""
    found = []

    def note(job):
        found.extend(launch for launch, _ in job.launches)

    def note_and_leave_it_to_the_host(job):
        note(job)
        raise NeedsHost

    with (
        pretending(cpu=False, **gpu),
        mock.patch.object(Job, "run", note),
        mock.patch.object(Recording, "run", note_and_leave_it_to_the_host),
        mock.patch.object(Stream, "planned", lambda stream, call, plan: plan()),
        mock.patch.object(Tracer, "stages", lambda *_: []),
        mock.patch.object(allocator, "POISON", False),  # zeros that nothing touches cost no memory
    ):
        for case in cases:
            if gpu["fp64"] or case.dtype != "float64":
                checking.run(case, zeros_for(case), "opencl", None)
    return found


def zeros_for(case):
    inputs = {n: np.zeros(s, FLOATS[case.dtype]) for n, s in checking.input_shapes(case).items()}
    return inputs | {"x": checking.padded(inputs["x"])} if case.padded else inputs


def kernel_names():
    sources = (file.read_text("utf-8") for file in KERNELS.rglob("*.cl"))
    return {name for source in sources for name in re.findall(r"kernel void (\w+)\(", source)}
