"""Findings and causes for a tensor of any size. A large one is explained on a chunk."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from normviz.verification.case import Case
from normviz.verification.diagnosis.causes import Diagnosis, diagnose
from normviz.verification.diagnosis.findings import find
from normviz.verification.findings.finding import Finding
from normviz.verification.verdict.checks import LARGE, Verdict
from normviz.verification.verdict.chunks import SUMMED, Chunk, chunks
from normviz.verification.verdict.judge import judge_case

DIAGNOSED = 2**20  # of a large tensor, the chunk that is explained first
WIDEST = 2**23  # and the most that is explained at once


def _explain(case: Case, verdict: Verdict) -> tuple[list[Finding], Diagnosis]:
    findings = find(case, verdict)
    return findings, diagnose(case, verdict, findings)


def explain_any_size(
    case: Case, verdict: Verdict, notes: list[str]
) -> tuple[list[Finding], Diagnosis]:
    if case.x.size <= LARGE:
        return _explain(case, verdict)
    findings: list[Finding] = []
    found, where = Diagnosis([], verdict.failing, []), ""
    for chunk in _worst_chunks(case, verdict, verdict.failing[0]):
        whole = chunk.case.x.size == case.x.size
        attempt, diagnosis = _explain(chunk.case, verdict if whole else judge_case(chunk.case))
        if diagnosis.causes or (attempt and not findings):
            findings, found = attempt, diagnosis if diagnosis.causes else found
            parts = chunk.where(case.op.inputs[0], case.x.ndim)
            cut = ", ".join(":" if p.stop is None else f"{p.start}:{p.stop}" for p in parts)
            where = "" if whole else f"x[{cut}], of shape {chunk.case.x.shape}"
        if diagnosis.causes:
            break
    if where:
        notes.append(
            f"Every element was judged. Findings, their indices and causes refer to {where}."
        )
    elif not found.causes and case.x.size > WIDEST:
        notes.append(
            f"Every element was judged, but explanations were sought only in chunks of up to "
            f"{WIDEST:,} elements. A smaller tensor may show more."
        )
    return findings, found


def _worst_chunks(case: Case, verdict: Verdict, name: str) -> Iterator[Chunk]:
    """For a few ways to cut the case, the chunk in which most of this output fails."""
    bad, shapes = verdict[name].bad, set()
    for size, channels_first in ((DIAGNOSED, False), (WIDEST, False), (DIAGNOSED, True)):
        parts = chunks(case, size, channels_first)
        chunk = max(parts, key=lambda part: np.count_nonzero(bad[part.where(name, bad.ndim)]))
        outputs = chunk.case.outputs
        if len(parts) > 1:  # a sum over the whole tensor cannot be compared with that over a chunk
            outputs = {n: a for n, a in outputs.items() if n in chunk.cuts and n not in SUMMED}
        shape = chunk.case.x.shape
        if name in outputs and shape not in shapes and chunk.case.x.size <= 4 * WIDEST:
            shapes.add(shape)
            yield chunk._replace(case=replace(chunk.case, outputs=outputs))
