"""A report in words. The terminal, the HTML file and the page all say these sentences."""

import shutil
import textwrap
from collections.abc import Iterator

from normviz.verification.diagnosis.catalogue import MISTAKES
from normviz.verification.diagnosis.causes import Cause
from normviz.verification.findings.finding import Finding
from normviz.verification.findings.words import listed
from normviz.verification.report.data import ReportData
from normviz.verification.report.error_location import Output

SEPARATE = "get the separating input (report.separating_input(), or --separate FILE.npz)"
FINDINGS = {
    "unwritten": "Never written",
    "misplaced": "Other addresses",
    "statistics": "Other statistics",
    "affine": "Another weight or bias",
    "windows": "Other windows",
    "divisor": "Another divisor",
    "gradient": "A wrong term in the gradient",
    "rounding": "Rounding",
    "region": "Where it is wrong",
    "unrepeatable": "Results do not repeat",
    "raised": "An exception",
}
BACKENDS = {"numba": "numba", "opencl": "OpenCL"}


def headline(report: ReportData) -> str:
    op = repr(report.make_op())
    if report.ok:
        names = [output.name for output in report.outputs]
        verb = "is" if len(names) == 1 else "are"
        but = f", allowing for {listed(c.id for c in report.allowed)}" if report.allowed else ""
        return f"Match: {listed(names)} {verb} within rounding of {op} in float64{but}."
    failing = [output.name for output in report.outputs if not output.ok]
    return (
        f"Mismatch: {listed(failing)} {'is' if len(failing) == 1 else 'are'} not what {op} gives."
    )


def title(mistake: str) -> str:
    return MISTAKES[mistake].title if mistake in MISTAKES else mistake


def finding_label(finding: Finding) -> str:
    return FINDINGS.get(finding.kind, finding.kind)


def cause_label(cause: Cause, causes: list[Cause]) -> str:
    """One that a rival could replace is only possible, even if it is the likeliest."""
    if cause.instead_of:
        return "Or"
    if any(cause.id in rival.instead_of for rival in causes):
        return "Possible cause" if cause is causes[0] else "And possibly"
    return "Cause" if cause is causes[0] else "And"


def cause_effect(cause: Cause) -> str:
    partners = f" together with {listed(cause.together_with)}" if cause.together_with else ""
    name, before, after = cause.outputs[0], cause.error_before, cause.error_after
    rest = "which is rounding" if cause.exact else "which is still more than rounding"
    also = f" It explains {listed(cause.outputs[1:])} too." if cause.outputs[1:] else ""
    if cause.exact and after > before / 2:  # no replay takes the error away: its size is the sign
        return f"The error in {name}, up to {before:.2g}, is within what this can lose.{also}"
    # A NaN or another shape leaves no error to fall from.
    change = f"falls from {before:.2g} to" if before < float("inf") else "is"
    return (
        f"Allowing for it{partners}, the largest error in {name} {change} {after:.2g}, "
        f"{rest}.{also}"
    )


def _perhaps_forgotten(report: ReportData) -> list[str]:
    """The weight and bias that were not given, unless a finding puts the fault elsewhere."""
    if any(finding.kind not in ("affine", "gradient", "region") for finding in report.findings):
        return []
    inputs = report.make_op().inputs
    return [name for name in ("weight", "bias") if name in inputs and name not in report.arrays]


def advice(report: ReportData, how: str = SEPARATE) -> Iterator[str]:
    """What is left open, and what to do next."""
    for cause in report.allowed:
        yield f"Allowed: {cause.explanation} {cause_effect(cause)}"
    may_be_right = any("handover" in finding.facts for finding in report.findings)
    if report.unexplained and not may_be_right:
        yield f"No known mistake explains {listed(report.unexplained)}."
        if absent := _perhaps_forgotten(report):
            yield f"No {listed(absent, 'or')} was given. Add any that the port used."
    if any(cause.instead_of for cause in report.causes):
        yield "Several causes fit this input. " + (
            f"To tell them apart, {how} and run the port on it."
            if report.separating_probe
            else "To tell them apart, run the port on the inputs from normviz probe."
        )
    yield from report.notes


def blind_spots(ids: list[str]) -> list[tuple[str, str]]:
    return [(i, f"needs {MISTAKES[i].needs}" if i in MISTAKES else "") for i in ids]


def details(report: ReportData, output: Output) -> Iterator[tuple[str, str]]:
    if element := output.worst:
        stray = f"; {output.stray:,} with a stray or missing NaN or inf" if output.stray else ""
        yield (
            "Largest error",
            f"{output.absolute:.3g} absolute, {output.relative:.3g} relative, "
            f"{output.ulp:.3g} ULP{stray}",
        )
        yield "Worst element", f"{output.name}{element.index} = {element.arithmetic}"
        values = [f"the port {element.got:.8g}"] + [
            f"{BACKENDS.get(run.backend, run.backend)} {run.at_worst[output.name]:.8g}"
            for run in report.beside
            if output.name in run.at_worst
        ]
        yield "It came out as", ", ".join(values)
        yield "Tolerance", f"± {element.tolerance:.2g} there: {output.basis}"
    if output.patterns:
        yield "Pattern", " ".join(output.patterns)


def beside(report: ReportData) -> Iterator[str]:
    for run in report.beside:
        name = BACKENDS.get(run.backend, run.backend)
        errors = ", ".join(f"{output} {error:.2g}" for output, error in run.errors.items())
        outcome = "is within rounding" if run.ok else "is off too"
        if run.problem:
            yield f"{name} did not run: {run.problem}"
        else:
            yield f"{name} on {run.device} {outcome}. Largest error: {errors}."


def provenance(report: ReportData) -> str:
    return ", ".join(f"{name} {version}" for name, version in report.versions.items())


def wrap(text: str, indent: int = 0, label: str = "") -> str:
    width = min(max(shutil.get_terminal_size((100, 24)).columns, 60), 100)
    lead = " " * indent + label
    return textwrap.fill(
        text,
        width,
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_long_words=False,
        break_on_hyphens=False,
    )


def causes_text(causes: list[Cause]) -> Iterator[str]:
    for cause in causes:
        lines = [f"{cause_label(cause, causes)}: {title(cause.id)} [{cause.id}]"]
        lines += [wrap(text, 2) for text in (cause.explanation, cause_effect(cause))]
        yield "\n".join([*lines, wrap(cause.fix, 2, "Fix: ")])


def findings_text(findings: list[Finding]) -> Iterator[str]:
    for finding in findings:
        yield f"Finding: {finding_label(finding)} [{finding.kind}]\n{wrap(finding.text, 2)}"


def blind_spots_text(ids: list[str], subject: str) -> Iterator[str]:
    if ids:
        width = max(map(len, ids)) + 2
        rows = (wrap(needs, 2, name.ljust(width)) for name, needs in blind_spots(ids))
        yield "\n".join([f"{subject} could not have exposed:", *rows])


def as_text(report: ReportData) -> str:
    parts = [wrap(headline(report)), *causes_text(report.causes), *findings_text(report.findings)]
    parts += map(wrap, advice(report))
    in_full = [o for o in report.outputs if not o.ok][:2] or report.outputs[:1]
    for output in report.outputs:
        rows = details(report, output) if output in in_full else ()
        lines = (wrap(text, 2, f"{label}:".ljust(16)) for label, text in rows)
        parts.append("\n".join([wrap(output.summary), *lines]))
    parts += ["\n".join(map(wrap, beside(report)))] if report.beside else []
    if report.ok:
        parts += blind_spots_text(report.blind_spots, "This input")
    return "\n\n".join(parts)
