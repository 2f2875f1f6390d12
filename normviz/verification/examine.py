"""`verify`: the verdict, its causes, its blind spots and where the error lies, in one report."""

import hashlib
import platform
from collections.abc import Iterable
from dataclasses import replace
from importlib import import_module
from itertools import combinations
from typing import Any

import ml_dtypes
import numpy as np

from normviz.geometry.storage import FLOATS, Array
from normviz.ops import Op
from normviz.verification.beside import with_backends
from normviz.verification.case import GRADIENTS, Case, sort_arrays
from normviz.verification.catalogue import MISTAKES
from normviz.verification.diagnosis import Diagnosis, diagnose
from normviz.verification.locate import locate
from normviz.verification.models import model_of
from normviz.verification.models.port import Port
from normviz.verification.pieces import pieces
from normviz.verification.probe_inputs import fill, styles
from normviz.verification.replays import hidden, reference_case, run_port, shows
from normviz.verification.report import SEPARATED, Fingerprint, Report
from normviz.verification.rounding import roundoff
from normviz.verification.search import Explanation
from normviz.verification.verdict import LARGE, Verdict, blocks, judge_case

DIAGNOSED = 2**20  # of a large tensor, the piece that is diagnosed first
WIDEST = 2**23  # and the most that is diagnosed at once


def verify(
    op: Op, /, *, fixed_stats: bool = False, beside: Iterable[str] = (), **arrays: Any
) -> Report:
    """Check outputs that somebody else computed, and name the mistake if they are off.

    `arrays` are the op's inputs and any of its outputs; with dy, its gradients too.
    `beside` names backends to run on the same inputs, such as ("numba", "opencl").
    """
    case = sort_arrays(op, arrays, fixed_stats)
    report = examine(case, judge_case(case))
    return with_backends(report, case, [beside] if isinstance(beside, str) else beside)


def assert_matches(op: Op, /, *, fixed_stats: bool = False, **arrays: Any) -> None:
    """Raise AssertionError, with the report as its text, unless every given output is right."""
    __tracebackhide__ = True  # pytest then points at the caller
    case = sort_arrays(op, arrays, fixed_stats)
    if not (verdict := judge_case(case)).ok:
        raise AssertionError(str(examine(case, verdict)))


def examine(case: Case, verdict: Verdict) -> Report:
    notes = _notes(case)
    with np.errstate(all="ignore"):
        found = Diagnosis([], [], [])
        if not verdict.ok and (coarser := _coarser_type(case)):
            notes.append(coarser)
            found.unexplained.extend(n for n, check in verdict.checks.items() if not check.ok)
        elif not verdict.ok:
            found = _diagnose(case, verdict, notes)
        named = {cause.id for cause in found.causes}
        blind_spots = [name for name in _blind_spots(case, verdict) if name not in named]
        if verdict.ok and "eps-value" not in blind_spots:
            notes += _other_eps(case, verdict)
        return Report(
            verdict.ok,
            found.causes,
            blind_spots,
            case.op.name,
            case.op.settings(),
            [locate(case, check) for check in verdict.checks.values()],
            found.unexplained,
            notes,
            _separating_style(case, found.rivals),
            [],
            {n: fingerprint(a, "input") for n, a in case.inputs.items()}
            | {n: fingerprint(a, "output") for n, a in case.outputs.items()},
            versions(),
        )


def _notes(case: Case) -> list[str]:
    notes = []
    if (storage := case.precision.storage) != case.x.dtype:
        notes.append(
            f"The input is {case.x.dtype} but the result {storage}, so it is judged as that."
        )
    if "dy" in case.inputs and not case.checks_backward:
        notes.append("dy was given without dx, so the backward pass is not checked.")
    if "var" in case.inputs and "var" not in case.outputs:
        notes.append("The saved statistics were taken as given. Add y to have them checked too.")
    return notes


def _coarser_type(case: Case) -> str:
    """Tensors are often widened to be saved. Then the arrays' type is not the port's."""
    names = [n for n in (case.op.result, "dx") if n in case.outputs]
    for dtype in sorted(FLOATS.values(), key=roundoff):
        if not names or roundoff(dtype) <= roundoff(case.precision.storage):
            continue
        tensors = [case.x, *(case.outputs[name] for name in names)]
        parts = (a[part] for a in tensors for part in blocks(a.shape))
        if case.x.size > 16 and all(np.array_equal(a.astype(dtype), a, True) for a in parts):
            narrowed = case.outputs | {name: case.outputs[name].astype(dtype) for name in names}
            if judge_case(replace(case, outputs=narrowed)).ok:
                return (
                    f"The input and the result hold only {dtype} values, and as {dtype} they are "
                    "within rounding. If the port runs in that type, give the arrays that type."
                )
    return ""


def _diagnose(case: Case, verdict: Verdict, notes: list[str]) -> Diagnosis:
    """A large tensor is diagnosed on the piece with the most failing cells."""
    if case.x.size <= LARGE:
        return diagnose(case, verdict)
    failing = [check for check in verdict.checks.values() if not check.ok]
    tried: list[object] = []
    found = Diagnosis([], [check.name for check in failing], [])
    for cells, channels_first in ((DIAGNOSED, False), (WIDEST, False), (DIAGNOSED, True)):
        name, bad = failing[0].name, failing[0].bad
        parts = pieces(case, cells, channels_first)
        piece = max(parts, key=lambda p: np.count_nonzero(bad[p.where(name, bad.ndim)]))
        # A sum over the whole tensor cannot be compared with that over a piece.
        outputs = {
            n: a for n, a in piece.case.outputs.items() if n in piece.cuts or len(parts) == 1
        }
        if len(parts) > 1:
            outputs = {n: a for n, a in outputs.items() if n not in GRADIENTS[1:]}
        if name not in outputs or piece.case.x.shape in tried or piece.case.x.size > 4 * WIDEST:
            continue
        tried.append(piece.case.x.shape)
        part = replace(piece.case, outputs=outputs)
        attempt = diagnose(part, verdict if len(parts) == 1 else judge_case(part))
        if attempt.causes:
            if len(parts) > 1:
                notes.append(
                    f"Every cell was judged. Causes come from a piece of shape {part.x.shape}."
                )
            return attempt
    if case.x.size > WIDEST:
        notes.append(
            f"Every cell was judged, but causes were sought only in pieces of up to {WIDEST:,} "
            "cells. A smaller tensor may show more."
        )
    return found


def _blind_spots(case: Case, verdict: Verdict) -> list[str]:
    mistakes = [m for m in MISTAKES.values() if m.befalls(case.op)]
    if case.x.size <= LARGE:
        return [m.id for m in hidden(case, verdict, mistakes)]
    # A mistake that some piece exposes is exposed. The last piece holds the tensor's tail.
    parts = pieces(case, DIAGNOSED)
    for piece in {i: parts[i] for i in (0, len(parts) // 2, len(parts) - 1)}.values():
        mistakes = list(hidden(piece.case, judge_case(piece.case), mistakes))
    return [m.id for m in mistakes]


def _other_eps(case: Case, verdict: Verdict) -> list[str]:
    """An input that exposes eps 1e-3 may still hide 1e-6, so a pass says which it cannot tell."""
    mistake = MISTAKES["eps-value"]
    if not mistake.befalls(case.op) or case.x.size > LARGE:
        return []
    model, checks = model_of(case), [c for n, c in verdict.checks.items() if n in mistake.outputs]
    passing = [v for v in mistake.variants(case) if not shows(model, Port(**v.switches), checks)]
    values = [f"{variant.fitted['eps']:g}" for variant in passing]
    return [f"A port with eps {' or '.join(values)} would have passed too."] if values else []


def _separating_style(case: Case, rivals: list[Explanation]) -> str:
    if len({e.guess.ids for e in rivals}) < 2 or case.x.size > SEPARATED:
        return ""
    op, names = case.op, tuple(n for n in (*case.op.inputs, "dy") if n in case.inputs)
    ports = [_replayable(case, e) for e in rivals]
    best, most = "", 0
    for style in (style for style in styles(op) if style != "padded"):
        inputs = fill(op, case.x.shape, case.x.dtype, style, names)
        probe = reference_case(op, inputs, case.outputs)
        model, checks = model_of(probe), judge_case(probe).checks
        try:
            results = [run_port(model, port) for port in ports]
        except ValueError:
            continue
        apart = sum(
            any(
                not replace(c, got=a[n], expected=b[n].astype(float), tolerance=4 * c.tolerance).ok
                if b[n].shape == c.expected.shape
                else not np.array_equal(a[n], b[n], True)
                for n, c in checks.items()
            )
            for a, b in combinations(results, 2)
        )
        if apart > most:
            best, most = style, apart
    return best


def _replayable(case: Case, explanation: Explanation) -> Port:
    """A mistake known by its signature stands in with one order of summation."""
    mistake = explanation.guess.parts[0][0]
    if explanation.by_signature:
        return Port(**next(iter(mistake.variants(case))).switches)
    return explanation.guess.port


def fingerprint(array: Array, role: str) -> Fingerprint:
    digest = hashlib.sha256()
    for part in blocks(array.shape):
        bits = np.ascontiguousarray(array[part]).view(f"u{array.itemsize}")
        digest.update(bits.astype(f"<u{array.itemsize}", copy=False).data)
    return Fingerprint(list(array.shape), array.dtype.name, digest.hexdigest(), role)


def versions() -> dict[str, str]:
    return {
        "normviz": import_module("normviz").__version__,
        "numpy": np.__version__,
        "ml_dtypes": ml_dtypes.__version__,
        "python": platform.python_version(),
    }
