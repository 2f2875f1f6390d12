"""Is the port right, and x one picture without its batch axis?

PyTorch and many C libraries take (C, H, W). Our ops read three axes as (N, C, L).
"""

from dataclasses import replace

from normviz.errors import InputError
from normviz.geometry.arrays import Arrays
from normviz.verification.case import Case
from normviz.verification.families import family_of
from normviz.verification.findings.finding import Finding
from normviz.verification.findings.words import listed
from normviz.verification.verdict.checks import Verdict
from normviz.verification.verdict.chunks import LIKE_X
from normviz.verification.verdict.judge import judge_case

MOST_PASSES = 8  # windows of about 48 × 48. Longer ones are for signals, and are slow to judge


def _as_batch(arrays: Arrays) -> Arrays:
    return {name: a[None] if name in LIKE_X else a for name, a in arrays.items()}


def _right_as_picture(case: Case) -> bool:
    if case.x.ndim != 3 or not hasattr(case.op, "layout"):
        return False
    batch = replace(case, inputs=_as_batch(case.inputs), outputs=_as_batch(case.outputs))
    try:
        return family_of(case.op).passes(batch.x.shape) <= MOST_PASSES and judge_case(batch).ok
    except InputError:  # the op's settings or its weights fit only three axes
        return False


def missing_batch_axis(case: Case, verdict: Verdict) -> list[Finding]:
    """The verdict stands, since a port that mixes up channels gives the very same numbers."""
    if not _right_as_picture(case):
        return []
    name = verdict.failing[0]
    tensors = listed(f"{n}[None]" for n in case.inputs | case.outputs if n in LIKE_X)
    text = (
        f"{name} is right if x is one picture with no batch axis. If it is, give {tensors}. "
        f"If x is a batch of {len(case.x)}, the port mixes its channels."
    )
    return [Finding(family_of(case.op).misreads, text, {"batch_axis": False}, name)]
