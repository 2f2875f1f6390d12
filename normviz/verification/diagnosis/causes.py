"""From a failed verdict to its causes, one output after another."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from normviz.errors import InputError
from normviz.verification.case import GRADIENTS, Case, output_names
from normviz.verification.diagnosis import search
from normviz.verification.diagnosis.catalogue import MISTAKES, Mistake
from normviz.verification.diagnosis.evidence import Evidence
from normviz.verification.diagnosis.search import Explanation, Scope
from normviz.verification.families import family_of
from normviz.verification.families.model import Model
from normviz.verification.findings.finding import Finding
from normviz.verification.verdict.checks import Check, Verdict

FEWEST = 4  # elements. Fewer may be 0, or equal to an input's, by chance


@dataclass(frozen=True)
class Cause:
    id: str
    explanation: str
    fitted: dict[str, Any]
    fix: str
    convention: str  # whose way this is, if anyone's
    outputs: list[str]  # those that it explains
    error_before: float  # the largest, in the first of those outputs
    error_after: float
    exact: bool  # it leaves nothing but rounding. Only reports of format 1 have others
    together_with: list[str] = field(default_factory=list)  # mistakes that it needs beside it
    instead_of: list[str] = field(default_factory=list)  # better ones that fit the same output


class Diagnosis(NamedTuple):
    causes: list[Cause]
    unexplained: list[str]  # failing outputs
    rivals: list[Explanation]  # the explanations of the first output that has several


def allowed_ids(allow: Iterable[str]) -> tuple[str, ...]:
    ids = (allow,) if isinstance(allow, str) else tuple(allow)
    for name in ids:
        if not isinstance(name, str) or name not in MISTAKES:
            raise InputError(f"allow names {name!r}; it may name {', '.join(MISTAKES)}")
    return ids


@np.errstate(all="ignore")
def allowed_causes(case: Case, verdict: Verdict, allow: tuple[str, ...]) -> list[Cause]:
    """The allowed mistakes that give every failing output, or none if anything is left over."""
    if verdict.ok or not allow:
        return []
    mistakes = tuple(MISTAKES[name] for name in allow)
    if any(_has_lost_values(verdict[name]) for name in verdict.failing):
        mistakes = tuple(m for m in mistakes if not m.signatures)
    found = _search(case, verdict, Scope(mistakes, wary=False))
    return [] if found.unexplained else [c for c in found.causes if not c.instead_of]


def diagnose(case: Case, verdict: Verdict, findings: list[Finding]) -> Diagnosis:
    """Causes are named only if together they explain every wrong value."""
    mistakes = tuple(m for m in MISTAKES.values() if not _ruled_out(m, case, findings))
    if any(_may_be_untouched(case, verdict[name]) for name in verdict.failing):
        # Too many slips give such an output. But sums in a 16-bit port do overflow.
        mistakes = tuple(m for m in mistakes if m.signatures and case.x.itemsize == 2)
    if case.x.itemsize > 2 and any(_holds_one_value(verdict[name]) for name in verdict.failing):
        mistakes = tuple(m for m in mistakes if m.id != "half-accumulation")  # nothing shows halves
    return _search(case, verdict, Scope(mistakes))


def _has_lost_values(check: Check) -> bool:
    """Rounding can give NaN or zeros, but so does a kernel that never wrote them."""
    wrong = check.got[check.bad] if check.shape_ok else check.got
    return not np.isfinite(wrong).all() or (wrong.size >= FEWEST and not wrong.any())


def _holds_one_value(check: Check) -> bool:
    got = check.got
    return _is_telling(check) and bool((got == got.flat[0]).all() or np.isnan(got).all())


def _is_telling(check: Check) -> bool:
    return check.name in ("y", "dx") and check.got.size >= FEWEST


def _may_be_untouched(case: Case, check: Check) -> bool:
    """Does a tensor hold only zeros, or an input as it would if the kernel worked in place?"""
    if not _is_telling(check):
        return False
    got = check.got.ravel()
    inputs = (case.inputs[name] for name in ("x", "dy") if name in case.inputs)
    if any(np.array_equal(got, array.ravel()[: got.size]) for array in inputs):
        return True
    return not got.any() and not family_of(case.op).copies(check.name)  # a maximum may start at 0


def _ruled_out(mistake: Mistake, case: Case, findings: list[Finding]) -> bool:
    """Mistakes that fit many numbers yield to a finding that has a plainer account."""
    if not findings:
        return False
    first = findings[0]
    if mistake.signatures:
        if first.facts.get("overflows") == case.precision.compute.name:
            return True  # wider sums would overflow too
        plainer = first.kind == "unwritten" or first.facts.get("explained")
        return first.kind != "rounding" and bool(plainer)
    if mistake.id == "eps-value":  # a variance that has cancelled is off by about a constant too
        return bool(first.facts.get("cancels"))
    if mistake.id == "output-clamped":  # a blank part may hold all the values beyond a bound
        return first.kind == "unwritten"
    in_place = first.kind in ("statistics", "affine", "divisor") or "kernel" in first.facts
    return mistake.id == "row-padding" and in_place and case.x.flags.c_contiguous


def _search(case: Case, verdict: Verdict, scope: Scope) -> Diagnosis:
    nothing = Diagnosis([], verdict.failing, [])
    if not case.x.size:
        return nothing
    model = family_of(case.op).model(case)
    names = [name for name in output_names(case.op) if name in verdict.checks]
    evidence: dict[str, Evidence] = {}

    def of(name: str) -> Evidence:
        if name not in evidence:
            own = _as_dx(case, verdict[name]) if name == "dresidual" else (model, verdict[name])
            evidence[name] = Evidence(*own, granted=not scope.wary)
        return evidence[name]

    failing = [name for name in names if not verdict[name].values_ok]
    failing.sort(key=lambda name: name == "dweight")  # dbias is a plainer sum of the same rows
    causes: dict[str, Cause] = {}
    rivals: list[Explanation] = []
    leader = None
    while failing:
        name = failing.pop(0)
        found: list[Explanation] = []
        if leader and not leader.by_signature:  # one more mistake, on top of those found
            found = search.explain(of(name), scope, leader.guess)
        found = found or search.explain(of(name), scope)
        others = [n for n in names if n != name and (len(found) > 1 or n in failing or n == "y")]
        agree = [[n for n in others if _also_fits(of(n), e)] for e in found]
        # The statistics come from the pass that made y, so their mistake must leave y as it is.
        needs_y = "y" in others and verdict["y"].ok and name not in GRADIENTS
        order = [i for i in range(len(found)) if "y" in agree[i] or not needs_y]
        if not order:
            return nothing
        order = [i for i in order if len(agree[i]) == max(len(agree[k]) for k in order)]
        leader = found[order[0]]
        rivals = rivals or ([found[i] for i in order] if len(order) > 1 else [])
        for i in order:
            explained = [name, *(n for n in agree[i] if n in failing)]
            for cause in _causes(verdict, found[i], leader, explained):
                if cause.id in causes and i == order[0]:
                    known = causes[cause.id].outputs
                    known += [n for n in explained if n not in known]
                causes.setdefault(cause.id, cause)
        failing = [n for n in failing if n not in agree[order[0]]]
    ordered = sorted(causes.values(), key=lambda cause: bool(cause.instead_of))
    return Diagnosis(ordered, [n for n in names if verdict[n].due_type], rivals)


def _as_dx(case: Case, dresidual: Check) -> tuple[Model, Check]:
    """A residual's gradient is dx, so it is explained as if the port had called it that."""
    renamed = replace(case, outputs=case.outputs | {"dx": dresidual.got})
    return family_of(case.op).model(renamed), replace(dresidual, name="dx")


def _also_fits(evidence: Evidence, explanation: Explanation) -> bool:
    guess = explanation.guess
    if guess.parts[0][0].signatures:
        evidence.follows = True
        return evidence.check.ok or bool(search.signatures(evidence, [guess.parts[0][0]]))
    for port in (guess.port, guess.port._replace(autograd=True))[: 1 + (evidence.name == "dx")]:
        if evidence.misfit(port) < 100 and (match := evidence.confirm(port)) and match.ok:
            return True
    return False


def _causes(
    verdict: Verdict, explanation: Explanation, leader: Explanation, outputs: list[str]
) -> list[Cause]:
    guess, match = explanation.guess, explanation.match
    causes = []
    for mistake, variant in guess.parts:
        convention = variant.convention or mistake.convention
        causes.append(
            Cause(
                mistake.id,
                f"The port {variant.text}" + (f" ({convention})." if convention else "."),
                dict(variant.fitted),
                mistake.fix,
                convention,
                list(outputs),
                verdict[outputs[0]].max_error,
                float(np.max(match.error, initial=0)),
                match.ok,
                [i for i in MISTAKES if i in guess.ids and i != mistake.id],
                [] if mistake.id in leader.guess.ids else sorted(leader.guess.ids - guess.ids),
            )
        )
    return causes
