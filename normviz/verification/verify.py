"""`verify`: the verdict, then what the port computed in its place, then any known cause."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from normviz.errors import InputError
from normviz.ops import Op
from normviz.verification.case import Case, in_precision, sort_arrays
from normviz.verification.diagnosis import batch_axis, byte_order
from normviz.verification.diagnosis.blind_spots import find_blind_spots, other_eps_notes
from normviz.verification.diagnosis.causes import Cause, Diagnosis, allowed_causes, allowed_ids
from normviz.verification.diagnosis.large_tensors import explain_any_size
from normviz.verification.families import family_of
from normviz.verification.findings.finding import Finding
from normviz.verification.probing.separating import separating_style
from normviz.verification.report.error_location import locate
from normviz.verification.report.notes import case_notes, weak_match_notes
from normviz.verification.report.own_kernels import with_backends
from normviz.verification.report.provenance import fingerprint, versions
from normviz.verification.report.report import Report
from normviz.verification.verdict.checks import LARGE, Verdict
from normviz.verification.verdict.judge import judge_case


def verify(
    op: Op,
    /,
    allow: Iterable[str] = (),
    *,
    fixed_stats: bool = False,
    precision: DTypeLike | None = None,
    beside: Iterable[str] = (),
    **arrays: Any,
) -> Report:
    """Check outputs that somebody else computed and, if they are off, say what it did instead.

    Args:
        op: what the port should compute.
        allow: ids of mistakes to accept, such as ["nan-dropped"]. The result passes if replaying
            them gives every output.
        fixed_stats: the port's dx treats the mean and the variance as constants.
        precision: the type that the port ran in, if its arrays were widened to be saved.
        beside: backends to run on the same inputs, such as ("numba", "opencl").
        arrays: the op's inputs and any of its outputs; with dy, its gradients too.
    """
    case = _case(op, arrays, fixed_stats, precision)
    verdict = _judge(case)
    report = build_report(case, verdict, allowed_causes(case, verdict, allowed_ids(allow)))
    return with_backends(report, case, [beside] if isinstance(beside, str) else beside)


def assert_matches(
    op: Op,
    /,
    allow: Iterable[str] = (),
    *,
    fixed_stats: bool = False,
    precision: DTypeLike | None = None,
    **arrays: Any,
) -> None:
    """Raise AssertionError, with the report as its text, unless `verify` would pass the outputs."""
    __tracebackhide__ = True  # pytest then points at the caller
    case = _case(op, arrays, fixed_stats, precision)
    verdict = _judge(case)
    if not allowed_causes(case, verdict, allowed_ids(allow)) and not verdict.ok:
        raise AssertionError(str(build_report(case, verdict, [])))


def _case(op: Op, arrays: dict[str, Any], fixed_stats: bool, precision: DTypeLike | None) -> Case:
    case = sort_arrays(op, arrays, fixed_stats)
    return case if precision is None else in_precision(case, precision)


def _judge(case: Case) -> Verdict:
    try:
        verdict = judge_case(case)
    except InputError as error:
        if not batch_axis.may_be_missing(case):
            raise
        raise InputError(f"{error}. If x is one picture, {batch_axis.advice(case)}") from None
    if verdict.ok:
        byte_order.refuse_a_hollow_match(case)
    return verdict


def _rounding_orders(case: Case, verdict: Verdict) -> list[Finding]:
    if not case.precision.s or case.x.size > 4 * LARGE:
        return []
    orders = (family_of(case.op).rounding_order(case, check) for check in verdict.checks.values())
    return [order for order in orders if order]


def _explain(case: Case, verdict: Verdict, notes: list[str]) -> tuple[list[Finding], Diagnosis]:
    """Arrays that were handed over in another form get a finding, and never a cause."""
    handover = byte_order.findings(case, verdict) or batch_axis.right_as_a_picture(case, verdict)
    if not handover:
        findings, found = explain_any_size(case, verdict, notes)
        if not (handover := batch_axis.plainer_as_a_picture(case, verdict, found)):
            notes += batch_axis.notes(case)
            return findings, found
    return handover, Diagnosis([], verdict.failing, [])


@np.errstate(all="ignore")
def build_report(case: Case, verdict: Verdict, allowed: list[Cause]) -> Report:
    notes, ok = case_notes(case), verdict.ok or bool(allowed)
    if ok:
        findings, found = _rounding_orders(case, verdict), Diagnosis([], [], [])
        notes += weak_match_notes(verdict) + batch_axis.notes(case)
    else:
        findings, found = _explain(case, verdict, notes)
    named = {cause.id for cause in found.causes + allowed}
    blind_spots = [name for name in find_blind_spots(case, verdict) if name not in named]
    if verdict.ok and "eps-value" not in blind_spots:
        notes += other_eps_notes(case, verdict)
    arrays = {name: fingerprint(a, "input") for name, a in case.inputs.items()}
    arrays |= {name: fingerprint(a, "output") for name, a in case.outputs.items()}
    return Report(
        ok=ok,
        causes=found.causes,
        blind_spots=blind_spots,
        op=case.op.name,
        settings=case.op.settings(),
        outputs=[locate(case, check) for check in verdict.checks.values()],
        unexplained=found.unexplained,
        notes=notes,
        separating_probe=separating_style(case, found.rivals),
        beside=[],
        arrays=arrays,
        versions=versions(),
        findings=findings,
        allowed=allowed,
    )
