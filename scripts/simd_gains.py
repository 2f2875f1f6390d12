"""What each part of normviz/cpu/tuned/simd/ gains: `python -m scripts.simd_gains [PART]...`

Each task runs in two processes with empty caches, one with the part and one without. Both results
are checked. The processes take turns, and each one's least time counts. A gain is the time without
the part over the time with it. NUMBA_NUM_THREADS sets the threads.
"""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache
from multiprocessing import get_context
from time import perf_counter, process_time
from typing import Any, NamedTuple

from normviz import allocator
from normviz.bench.cases import select
from normviz.bench.workload import Task, Workload
from normviz.cpu.tuned import norm_plan, pool_patches, pool_plan
from normviz.cpu.tuned.simd import arrays, jit, threads
from normviz.cpu.tuned.simd.vectors import LANES
from scripts.plain_kernels import plain_call

ROUNDS, RUNS = 8, 5
NEVER = 2**60


def swap_one_by_one(square: Any) -> None:
    for row in range(LANES):
        for column in range(row):
            here, there = row * LANES + column, column * LANES + row
            square[here], square[there] = square[there], square[here]


# How to take each part out: a module, a name in it, and what to put there.
REMOVALS = {
    "non-temporal stores": (threads, "STREAMED", NEVER),
    "prefetching": (arrays, "_hint", lambda b, line, cache: None),
    "aligning first step": (arrays, "LONG_RUN", NEVER),
    "transposes": (pool_patches, "transpose", jit.helper(swap_one_by_one)),
    "stride-2 shuffles": (arrays, "SHUFFLED_STEP", -1),
    "built-in windows": (pool_plan, "LARGE", NEVER),
    "built-in switches": (norm_plan, "LARGE", NEVER),
    "built-in rows": (norm_plan, "LONGEST_BUILT_IN", 0),
    "recycled outputs": (allocator, "RECYCLED", range(0)),
}
PLAIN = "plain"


class Comparison(NamedTuple):
    without: tuple[str, ...]  # PLAIN, or keys of REMOVALS
    tasks: tuple[str, ...]  # a case of the benchmark, then perhaps its type and direction
    both_lack: tuple[str, ...] = ()


FLOAT32 = (
    "layer_norm/gpt2",
    "layer_norm/short-rows",
    "layer_norm/gpt2 float32 backward",
    "layer_norm/swin float32 backward",
    "instance_norm/style-transfer/nhwc",
    "max_pool/resnet/nchw",
)
TASKS_FOR_REMOVALS = {
    "non-temporal stores": ("layer_norm/gpt2", "batch_norm/resnet-inference/nhwc"),
    "prefetching": ("layer_norm/gpt2 float32 backward", "max_pool/resnet/nchw"),
    "aligning first step": ("layer_norm/odd-width", "max_pool/photo-odd-width/nchw"),
    "transposes": ("max_pool/yolo-13/nchw", "avg_pool/inception-auxiliary/nchw"),
    "stride-2 shuffles": ("max_pool/resnet/nchw", "max_pool/vgg/nchw"),
    "built-in windows": ("max_pool/resnet/nchw", "avg_pool/inception/nchw"),
    "built-in switches": ("rms_norm/gemma-2 bfloat16", "layer_norm/gpt2 bfloat16"),
    "built-in rows": ("layer_norm/short-rows", "layer_norm/segformer"),
    "recycled outputs": ("rms_norm/llama",),
}
PARTS = {
    "everything": Comparison((PLAIN,), FLOAT32),
    "vectors alone": Comparison((PLAIN,), FLOAT32, ("non-temporal stores", "prefetching")),
    "16-bit types": Comparison((PLAIN,), ("layer_norm/gpt2 float16", "layer_norm/gpt2 bfloat16")),
    **{name: Comparison((name,), tasks) for name, tasks in TASKS_FOR_REMOVALS.items()},
}


def remove(names: tuple[str, ...]) -> None:
    for name in set(names) - {PLAIN}:
        getattr(*REMOVALS[name][:2])  # a name that has gone must not pass for a part that is idle
        setattr(*REMOVALS[name])


@cache
def prepared(text: str, plain: bool) -> tuple[Callable[[], Any], float]:
    """The task's call, once checked, and the CPU time of its first use."""
    case, *options = text.split()
    workload = Workload(Task(select([case])[0], *options))  # type: ignore[arg-type]
    call = plain_call(workload) if plain else workload.call
    start = process_time()
    outputs = call()
    first_use = process_time() - start
    grade, why = workload.check(outputs)
    if grade == "wrong":
        raise SystemExit(f"{text}: {why}")
    return call, first_use


def measure(text: str, plain: bool) -> tuple[float, float]:
    """The least time of a few runs, and the first use."""
    call, first_use = prepared(text, plain)
    times = []
    for _ in range(RUNS):
        start = perf_counter()
        call()
        times.append(perf_counter() - start)
    return min(times), first_use


@contextmanager
def process_without(names: tuple[str, ...]) -> Iterator[Callable[[str], tuple[float, float]]]:
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, get_context("spawn")) as pool,
    ):
        os.environ["NUMBA_CACHE_DIR"] = folder  # patched loops must never reach the real cache
        pool.submit(remove, names).result()
        yield lambda text: pool.submit(measure, text, PLAIN in names).result()


def compare(part: str) -> None:
    without, tasks, both_lack = PARTS[part]
    with process_without(both_lack) as ours, process_without(without) as other:
        for text in tasks:
            rounds = [(ours(text), other(text)) for _ in range(ROUNDS)]
            (kept, kept_first), (lost, lost_first) = map(min, zip(*rounds, strict=True))
            print(
                f"{part:20}{text:40}{kept * 1e3:6.2f} ms, {lost * 1e3:6.2f} without: "
                f"gain {lost / kept:5.2f}; first use {kept_first:.1f} s, {lost_first:.1f} without",
                flush=True,
            )


if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        compare(name)
