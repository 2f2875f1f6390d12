"""Run as a script, in a folder that holds a job: build a typed kernel and launch it.

Each result is saved as soon as it exists, since the next launch may crash or never end.
This imports nothing of normviz, so that it starts quickly.
"""

import faulthandler
import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl

LAST_RESORT = 180  # seconds, should the server die and leave this running


def tell(**news: Any) -> None:
    with Path("news.jsonl").open("a", encoding="utf-8") as file:
        file.write(json.dumps(news) + "\n")


def build(context: cl.Context, job: dict[str, Any]) -> tuple[cl.Kernel, int] | None:
    """The first of the job's versions that compiles, and its number."""
    for number, (source, name, count) in enumerate(job["versions"]):
        try:
            program = cl.Program(context, source).build(job["options"])
        except cl.Error as error:
            news = {"log": str(error)}
            continue
        found = [k for k in program.all_kernels() if k.function_name == name]
        if found and found[0].num_args == count:
            return found[0], number
        news = {"signature": name}
    tell(**news)
    return None


def launch(queue: cl.CommandQueue, kernel: cl.Kernel, job: dict[str, Any], trial: int) -> None:
    """Each array has `guard` cells before and after it, and the kernel is given the middle."""
    arrays, guard = dict(np.load(f"in{trial}.npz")), job["guard"]
    wholes = {}
    arguments: list[Any] = []
    for name in job["arguments"][: kernel.num_args]:
        array = arrays[name]
        if array.ndim == 0:
            arguments.append(cl.LocalMemory(int(array)) if name == job["local"] else array[()])
            continue
        whole = wholes[name] = cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=array)
        middle = guard * array.itemsize, array[guard:-guard].nbytes
        arguments.append(whole.get_sub_region(*middle) if guard else whole)
    kernel(queue, (job["items"][trial],), (job["group"],), *arguments)
    for name, whole in wholes.items():
        cl.enqueue_copy(queue, arrays[name], whole)
    np.savez(f"out{trial}.npz", **{name: arrays[name] for name in wholes})


def main() -> None:
    faulthandler.dump_traceback_later(LAST_RESORT, exit=True)
    warnings.simplefilter("ignore")
    job = json.loads(Path("job.json").read_text("utf-8"))
    platform, device = map(int, job["device"].split(":"))
    context = cl.Context([cl.get_platforms()[platform].get_devices()[device]])
    tell(started=context.devices[0].name)
    if built := build(context, job):
        kernel, number = built
        tell(version=number)
        queue = cl.CommandQueue(context)
        for trial in range(len(job["items"])):
            launch(queue, kernel, job, trial)
            tell(done=trial + 1)


if __name__ == "__main__":
    main()
