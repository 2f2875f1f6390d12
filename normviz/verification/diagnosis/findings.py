"""The findings of a failed verdict: which fits are tried on an output, and in what order."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np

from normviz.geometry.arrays import Array, Arrays
from normviz.verification.case import TENSORS, Case, output_names
from normviz.verification.families import family_of
from normviz.verification.families.base import Family
from normviz.verification.findings import addresses, narrow_types, other_inputs, regions
from normviz.verification.findings.addresses import Trace
from normviz.verification.findings.finding import Finding, Mismatch
from normviz.verification.verdict.checks import Check, Verdict

WHOLE = 0.9  # a finding that covers this share of the wrong elements needs no second one


def find(case: Case, verdict: Verdict) -> list[Finding]:
    """The most telling first: those of y and dx, and of those the fits before the places."""
    family, inputs = family_of(case.op), case.float64_inputs()
    order = sorted(output_names(case.op), key=lambda name: name not in TENSORS)
    found: list[Finding] = []
    for check in (verdict[name] for name in order if name in verdict.checks):
        if check.ok or not case.x.size:
            continue
        m = _mismatch(family, case, check, inputs)
        own = [] if check.values_ok else list(_explain(family, m))
        found += own + ([narrow_types.wrong_type(m)] if check.due_type else [])
    return sorted(found, key=lambda finding: finding.kind == "region")


def _mismatch(family: Family[Any], case: Case, check: Check, inputs: Arrays) -> Mismatch:
    alone = replace(case, outputs={check.name: check.got})

    def reference(inputs: Arrays) -> Array:
        return family.reference(alone, inputs)[check.name]

    axis_names = family.axis_names(check.name, check.expected.ndim)
    return Mismatch(case, check, inputs, axis_names, reference, family.passes(case.x.shape))


def _first(*searches: Iterator[Finding]) -> list[Finding]:
    """Searches are generators, so those after the first that finds something never run."""
    return list(islice(chain(*searches), 1))


def _explain(family: Family[Any], m: Mismatch) -> list[Finding]:
    if not m.check.shape_ok:
        rearranged = addresses.reshaped(m), addresses.moved_output(m)
        return _first(
            *rearranged, family.findings(m), family.observations(m), regions.other_size(m)
        )
    blank = regions.unwritten(m)
    if blank and np.mean(blank[1][m.bad]) < WHOLE:
        return _beside_a_blank(family, m, *blank)
    fitted = _first(narrow_types.stored_narrow(m), family.findings(m))
    if fitted and fitted[0].facts.get("explained") is False:  # it gives only the error's size
        exact = narrow_types.read_narrow(m), addresses.moved_output(m), other_inputs.mixed_up(m)
        fitted = _first(*exact, other_inputs.other_entries(m)) or fitted
    if fitted and blank:
        return [*fitted, blank[0]] if _stands_beside(m, fitted[0], *blank) else [blank[0]]
    if fitted or blank:
        return fitted or ([blank[0]] if blank else [])
    others = regions.clamped(m), regions.added_to(m), narrow_types.read_narrow(m)
    integers = narrow_types.through_integers(m)
    last = regions.scattered_zeros(m), narrow_types.noisy(m)
    fits = _misplaced(family, m), regions.stale(m), family.observations(m)
    found = _first(*others, integers, *fits, *last)
    return found + list(regions.region(m))


def _stands_beside(m: Mismatch, fit: Finding, blank: Finding, where: Array) -> bool:
    """A blank cannot show where anything came from, nor that it was computed."""
    if "holds" in blank.facts and m.name in TENSORS:
        return False
    # But some zeros are what a window gives that lies in the wrong place.
    return not _claims_places(fit) or (blank.facts.get("value") == 0 and not where.all())


def _claims_places(finding: Finding) -> bool:
    """Is it about which elements were read, and not about a value that won everywhere?"""
    of_a_value = list(finding.facts) in (["start"], ["padding"])
    return finding.kind in ("windows", "misplaced") and not of_a_value


def _beside_a_blank(
    family: Family[Any], m: Mismatch, blank: Finding, where: Array
) -> list[Finding]:
    """Some wrong elements look unwritten. One fault may account for them and for the rest."""
    if whole := _first(narrow_types.through_integers(m), family.findings(m)):
        return whole if whole[0].facts.get("explained", True) or where.mean() < 0.1 else [blank]
    # Or the rest has a fault of its own, such as sums that skip what is never written.
    rest = replace(m, check=replace(m.check, got=np.where(where, np.nan, m.got)))
    if more := _first(family.findings(rest)):
        return more if "lost" in more[0].facts else [blank, *more]
    return [*_first(_misplaced(family, m)), blank]


def _misplaced(family: Family[Any], m: Mismatch) -> Iterator[Finding]:
    yield from addresses.moved_output(m)
    if m.name not in TENSORS or m.name == "indices":
        return
    traces = list(family.traces(m))
    yield from addresses.misread_input(m, traces)
    yield from other_inputs.mixed_up(m)
    for name in (m.case.op.inputs[0], "dy")[: 1 + (m.name == "dx")]:
        yield from other_inputs.other_strides(m, name)
    yield from other_inputs.other_entries(m)
    for trace in [Trace(m.name, m.got, m.expected, m.got.ndim - 1), *traces]:
        yield from addresses.located_runs(m, trace)
    if not family.copies(m.name):
        yield from addresses.scrambled(m)
