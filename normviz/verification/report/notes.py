"""What a reader should know about how the arrays were judged."""

from normviz.verification.case import Case
from normviz.verification.families import family_of
from normviz.verification.findings.words import listed
from normviz.verification.rounding import blocks
from normviz.verification.verdict.checks import Check, Verdict


def case_notes(case: Case) -> list[str]:
    notes = []
    if case.digits:
        texts = listed(f"{name} to {digits}" for name, digits in case.digits.items())
        notes.append(f"Text is judged to the digits that it has: {texts}. A finer fault passes.")
    if "dy" in case.inputs and not case.checks_backward:
        notes.append("dy was given without dx, so the backward pass is not checked.")
    return notes + family_of(case.op).notes(case)


def weak_match_notes(verdict: Verdict) -> list[str]:
    """On inputs such as a constant x or dy, the right result is within rounding of 0."""
    tensors = (check for check in verdict.checks.values() if check.name in ("y", "dx"))
    names = [check.name for check in tensors if _zeros_would_pass(check)]
    text = "On this input, all zeros would pass for {} too. Try the inputs from normviz probe."
    return [text.format(listed(names))] if names else []


def _zeros_would_pass(check: Check) -> bool:
    due, room = check.expected, check.tolerance
    return bool(due.size) and all(
        (abs(due[part]) <= room[part]).all() for part in blocks(due.shape)
    )
