"""Is x one picture, handed over without its batch axis?

PyTorch and many C libraries take a picture as (C, H, W). Our ops read that as (N, C, L).
The verdict stands, since a wrong port can give the very same numbers. But no cause is named.
"""

from normviz.errors import InputError
from normviz.verification.case import Case
from normviz.verification.diagnosis.causes import Diagnosis
from normviz.verification.diagnosis.large_tensors import explain_any_size
from normviz.verification.families import family_of
from normviz.verification.findings.finding import Finding
from normviz.verification.findings.words import listed
from normviz.verification.verdict.checks import Verdict
from normviz.verification.verdict.chunks import LIKE_X
from normviz.verification.verdict.judge import judge_case

MOST_PASSES = 8  # windows of about 48 × 48. Longer ones are for signals, and are slow to judge


def _tensors(case: Case) -> list[str]:
    return [name for name in case.inputs | case.outputs if name in LIKE_X]


def may_be_missing(case: Case) -> bool:
    return case.x.ndim == 3 and family_of(case.op).pictures


def advice(case: Case) -> str:
    return (
        f"give {listed(_tensors(case))} a batch axis, so that x has shape {(1, *case.x.shape)}. "
        "In Python that is x[None]"
    )


def _as_a_picture(case: Case) -> Case | None:
    """None if the op's settings or its weights fit only three axes."""
    if not may_be_missing(case):
        return None
    batch = case.changed(_tensors(case), lambda a: a[None])
    try:
        shapes = case.op.input_shapes(batch.x.shape)
        if family_of(case.op).passes(batch.x.shape) > MOST_PASSES:
            return None
    except InputError:
        return None
    given = {name: a.shape for name, a in batch.inputs.items() if name in shapes and a.size > 1}
    return batch if given.items() <= shapes.items() else None


def notes(case: Case) -> list[str]:
    """Also for a match: a port that takes each row for a plane passes as (N, C, L)."""
    text = "The first axis of x was taken for its batch. If x is one picture, {}."
    return [text.format(advice(case))] if _as_a_picture(case) else []


def _judged_as_a_picture(case: Case) -> tuple[Case, Verdict] | None:
    if (batch := _as_a_picture(case)) is None:
        return None
    try:
        return batch, judge_case(batch)
    except InputError:  # the saved statistics fit only three axes
        return None


def _finding(case: Case, verdict: Verdict, if_so: str) -> Finding:
    text = (
        f"{if_so} If it is, {advice(case)}. "
        "If the first axis of x is its batch, the port mixes the channels."
    )
    facts = {"handover": "no batch axis"}
    return Finding(family_of(case.op).misreads, text, facts, verdict.failing[0])


def right_as_a_picture(case: Case, verdict: Verdict) -> list[Finding]:
    judged = _judged_as_a_picture(case)
    if judged is None or not judged[1].ok:
        return []
    return [_finding(case, verdict, f"{verdict.failing[0]} is right if x is one picture.")]


def plainer_as_a_picture(case: Case, verdict: Verdict, found: Diagnosis) -> list[Finding]:
    """A picture's sets look like wrong axes, and must not be blamed beside the port's real slip."""
    blamed = {cause.id for cause in found.causes}
    if "wrong-axis" not in blamed or (judged := _judged_as_a_picture(case)) is None:
        return []
    causes = [cause for cause in explain_any_size(*judged, [])[1].causes if not cause.instead_of]
    if not causes or any(cause.id == "wrong-axis" for cause in causes):
        return []
    slips = " ".join(cause.explanation for cause in causes)
    return [_finding(case, verdict, f"{slips} That is all that is wrong if x is one picture.")]
