"""Is the port right, and were its arrays handed over in another form than the op takes?

The verdict stands, since a wrong port can give the very same numbers. But no cause is named.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from normviz.errors import InputError
from normviz.geometry.arrays import FLOAT64, Array, Arrays
from normviz.verification.case import Case
from normviz.verification.families import family_of
from normviz.verification.findings.finding import Finding
from normviz.verification.findings.words import listed
from normviz.verification.verdict.checks import Verdict
from normviz.verification.verdict.chunks import LIKE_X
from normviz.verification.verdict.judge import judge_case

MOST_PASSES = 8  # windows of about 48 × 48. Longer ones are for signals, and are slow to judge
GLANCE = 256  # elements that show an array's byte order


def findings_of(case: Case, verdict: Verdict) -> list[Finding]:
    return [*_one_picture(case, verdict), *_other_byte_order(case, verdict)]


def _changed(case: Case, names: list[str], change: Callable[[Array], Array]) -> Case:
    def each(arrays: Arrays) -> Arrays:
        return {name: change(a) if name in names else a for name, a in arrays.items()}

    return replace(case, inputs=each(case.inputs), outputs=each(case.outputs))


# PyTorch and many C libraries take one picture as (C, H, W). Our ops read that as (N, C, L).


def _tensors(case: Case) -> list[str]:
    return [name for name in case.inputs | case.outputs if name in LIKE_X]


def may_be_a_picture(case: Case) -> bool:
    return case.x.ndim == 3 and family_of(case.op).pictures


def picture_advice(case: Case) -> str:
    return (
        f"give {listed(_tensors(case))} a batch axis, so that x has shape {(1, *case.x.shape)}. "
        "In Python that is x[None]"
    )


def _right_as_a_picture(case: Case) -> bool:
    if not may_be_a_picture(case):
        return False
    batch = _changed(case, _tensors(case), lambda a: a[None])
    try:
        return family_of(case.op).passes(batch.x.shape) <= MOST_PASSES and judge_case(batch).ok
    except InputError:  # the op's settings or its weights fit only three axes
        return False


def _one_picture(case: Case, verdict: Verdict) -> Iterator[Finding]:
    if _right_as_a_picture(case):
        name = verdict.failing[0]
        text = (
            f"{name} is right if x is one picture. If it is, {picture_advice(case)}. "
            "If the first axis of x is its batch, the port mixes the channels."
        )
        yield Finding(family_of(case.op).misreads, text, {"handover": "no batch axis"}, name)


# A raw file does not say which byte order it has.


def _octaves(sample: Array) -> float:
    """How widely the sizes of the elements spread. Reversed bytes make the exponents random."""
    sizes = np.abs(sample.astype(FLOAT64))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    return float(np.log2(sizes).std()) if sizes.size else 0.0


def _right_once_swapped(case: Case, verdict: Verdict) -> list[str]:
    """The arrays that have the other byte order: the failing outputs, or all, or none."""
    failing = (verdict[name] for name in verdict.failing)
    if all(replace(check, got=check.got.byteswap()).ok for check in failing):
        return verdict.failing
    every, sample = list(case.inputs | case.outputs), case.x.flat[:GLANCE]
    if _octaves(sample.byteswap()) < _octaves(sample):
        return every if judge_case(_changed(case, every, np.ndarray.byteswap)).ok else []
    return []


def _other_byte_order(case: Case, verdict: Verdict) -> Iterator[Finding]:
    if names := _right_once_swapped(case, verdict):
        name = verdict.failing[0]
        text = (
            f"{name} is right once the bytes of each element of {listed(names)} are reversed. "
            "Write raw files as little-endian, or save a .npy file, which states its byte order."
        )
        yield Finding("misplaced", text, {"handover": "other byte order"}, name)
