"""Mistakes in addressing: the layout, padded rows, and the elements past the last vector."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from normviz.geometry.arrays import Array, Shape
from normviz.geometry.rows import rows_of
from normviz.verification.case import TENSORS, Case
from normviz.verification.diagnosis.catalogue.mistake import (
    FOLD,
    NORMS,
    POOLS,
    WITH_LAYOUT,
    Mistake,
    Variant,
)
from normviz.verification.diagnosis.evidence import Evidence
from normviz.verification.families import family_of
from normviz.verification.families.base import Seen
from normviz.verification.families.model import Model
from normviz.verification.families.port import Pitch, Port, Shuffle, Tail
from normviz.verification.findings.regions import repeats_a_result
from normviz.verification.findings.words import listed

WIDTHS = (4, 8, 16, 32, 64, 128, 256, 512, 1024, 2)  # of vectors and blocks, likeliest first
MOST_GAP = 1024
UNKNOWN_PADDING = (
    ". The padding's values are not known, so another fault could hide behind this one"
)
TINY = 600  # with so few elements, every small pitch is simply tried


def layouts(case: Case) -> Iterator[Variant]:
    own = case.op.layout  # type: ignore[attr-defined]
    for other in ("nchw", "nhwc") if case.x.ndim > 2 else ():
        if other == own:
            continue
        there, back = Shuffle(own, other, False), Shuffle(own, other, True)
        a, b = own.upper(), other.upper()
        forms = [
            (back, there, f"takes {a} memory for {b}, both when it reads and when it writes"),
            (back, None, f"reads {a} memory as {b}"),
            (None, there, f"writes its result in {b} order, not {a}"),
            (there, back, f"works in {a} on memory that was rearranged to {b} and back"),
            (there, None, f"works in {a} on memory that was rearranged to {b}"),
            (None, back, f"has its {a} result read back as {b}"),
        ]
        for number, (read, write, text) in enumerate(forms):
            yield Variant(text, {"read": read, "write": write}, {"layout": other}, number == 0)
        if own != "nc4hw4":
            text = f"takes the axes of x to be in {b} order"
            yield Variant(text, {"layout": other}, {"layout": other}, usual=False)


def row_axes(shape: Shape, width: int) -> int:
    return next((k for k in range(1, len(shape)) if prod(shape[-k:]) == width), 1)


def pitched(case: Case, axes: int, gap: int) -> Iterator[Variant]:
    width = prod(case.x.shape[-axes:])
    read, write = Pitch(axes, gap, False), Pitch(axes, gap, True)
    rows = f"rows of {width:,} elements that lie {width + gap:,} apart as if they were dense"
    forms: list[tuple[str, dict[str, Any]]] = [
        (f"reads {rows}", {"read": read}),
        (f"reads and writes {rows}", {"read": read, "write": write}),
    ]
    if not family_of(case.op).elementwise:
        forms.append((f"writes its result densely into rows padded by {gap:,}", {"write": write}))
    else:
        forms = [*forms[::-1], (f"writes {rows}", {"write": write})]
    for text, switches in forms:
        yield Variant(text, switches, {"pitch": width + gap}, doubt=1.05)
        if "read" in switches:
            unknown, garbage = text + UNKNOWN_PADDING, switches | {"garbage": True}
            yield Variant(unknown, garbage, {"pitch": width + gap}, usual=False, doubt=2)


def pitches(case: Case, pitch: int | None = None) -> Iterator[Variant]:
    """The pitch that x has in memory. A dense x gets a made-up one, which is not `usual`."""
    shape, rows = case.x.shape, rows_of(case.x)
    if rows and not rows.dense and pitch is None:
        yield from pitched(case, row_axes(shape, rows.width), rows.pitch - rows.width)
    elif len(shape) > 1:
        for variant in pitched(case, 1, (pitch or shape[-1] // 4 * 4 + 4) - shape[-1]):
            yield Variant(variant.text, variant.switches, variant.fitted, usual=False)


def fit_pitch(evidence: Evidence, base: Port) -> Iterator[Variant]:
    case, shape = evidence.case, evidence.case.x.shape
    # Some pitch leaves any end of a tensor unwritten, so a fitted one must misplace a value too.
    if evidence.name not in TENSORS or not evidence.check.shape_ok or evidence.shows_only_a_blank:
        yield from (v for v in pitches(case) if v.usual)
        return

    def search() -> list[tuple[int, int]]:
        found, rows = [], rows_of(case.x)
        if rows and not rows.dense:
            found.append((row_axes(shape, rows.width), rows.pitch - rows.width))
        for axes in range(1, min(len(shape), 4)):
            if shape[-axes] > 1 and prod(shape[:-axes]) > 1:
                gaps = [*gaps_from_the_end(evidence, axes), *gaps_from_the_start(evidence, axes)]
                small = range(1, 9) if case.x.size <= TINY and axes == 1 else ()
                found += [(axes, gap) for gap in (*gaps, *small)]
        return list(dict.fromkeys(found))

    def unreached(write: Pitch) -> Array:
        return np.flatnonzero(evidence.model.source(write, evidence.check.got.shape) < 0)

    for axes, gap in evidence.model.remember(("pitches", evidence.name), search):
        for variant in pitched(case, axes, gap):
            write, garbage = variant.switches.get("write"), "garbage" in variant.switches
            if garbage and evidence.name != "y":
                continue
            # Unknown padding frees a norm's statistics, so allowing it would pass other faults.
            if garbage and evidence.granted and evidence.family.elementwise:
                continue
            if not write or looks_unwritten(evidence, write, unreached):
                yield variant
            if garbage and not write and not evidence.family.elementwise:
                yield from with_filler(evidence, base, variant)


def with_filler(evidence: Evidence, base: Port, variant: Variant) -> Iterator[Variant]:
    """Where most windows touch the padding, fit the one value that it may hold."""
    read, got = variant.switches["read"], evidence.got[evidence.at]
    if got.size < 4:  # some pitch and filler would fit so few elements, whatever they hold
        return
    filler = float(got.max())
    if not evidence.family.copies("y"):
        zero, one = (evidence.replay(base._replace(read=read, filler=v)) for v in (0, 1))
        if zero is None or one is None or not np.any(one != zero):
            return
        filler = float(f"{np.dot(got - zero, one - zero) / np.dot(one - zero, one - zero):.3g}")
    if np.isfinite(filler):
        text = variant.text.removesuffix(UNKNOWN_PADDING)
        yield replace(variant, text=text, switches={"read": read, "filler": filler})


def gaps_from_the_end(evidence: Evidence, axes: int) -> list[int]:
    """Written densely, the last rows of a padded tensor are never reached."""
    got, n = evidence.got, evidence.got.size
    width = prod(evidence.check.got.shape[-axes:])
    filler = got[-1] if n > 1 and got[-1] == got[-2] else 0
    touched = np.flatnonzero(~untouched(evidence, np.arange(n), filler))
    if not touched.size or touched[-1] == n - 1:
        return []
    gaps = np.arange(1, 16 * width + MOST_GAP)
    written = n // (width + gaps) * width + np.minimum(n % (width + gaps), width)
    return gaps[np.argsort(np.abs(written - touched[-1] - 1), kind="stable")[:2]].tolist()  # type: ignore[no-any-return]


def gaps_from_the_start(evidence: Evidence, axes: int) -> list[int]:
    width = prod(evidence.case.x.shape[-axes:])
    gaps = np.arange(1, min(4 * width + 64, MOST_GAP) + 1)
    seen = Seen(evidence.name, evidence.got, evidence.unit)
    return evidence.family.likely_gaps(evidence.model, seen, width, gaps)


def untouched(evidence: Evidence, elements: Array, filler: float) -> Array:
    """Does each element hold what the buffer was filled with, or x if the port works in place?"""
    got = evidence.got[elements]
    same: Array = (got == filler) | np.isnan(got)
    if evidence.got.size == evidence.case.x.size:
        same |= got == evidence.model.a[evidence.case.op.inputs[0]].ravel()[elements]
    return same


def _repeated(evidence: Evidence, elements: Array, filler: float) -> bool:
    """A port that reads the first row for every row gives one result again and again."""
    return bool((evidence.got[elements] == filler).all()) and repeats_a_result(
        evidence.check, filler
    )


def looks_unwritten(evidence: Evidence, key: Any, find: Callable[[Any], Array]) -> bool:
    """Do the elements `find(key)` all hold what a buffer may have been filled with?"""

    def look() -> bool:
        try:
            elements = find(key)[-4096:]
        except ValueError:  # with the mistakes already assumed, there are no such elements
            return False
        filler = evidence.got[elements[-1]] if elements.size > 1 else 0
        filled = bool(untouched(evidence, elements, filler).all())
        return filled and not _repeated(evidence, elements, filler)

    return evidence.model.remember(("unwritten", evidence.name, key), look, 0.2)


def tails(case: Case, width: int | None = None, shape: Shape | None = None) -> Iterator[Variant]:
    family = family_of(case.op)
    for run, length, name in family.tail_loops(case, shape):
        by_tail: dict[int, list[int]] = {}
        for lanes in (width,) if width else WIDTHS:
            if lanes < length and length % lanes:
                by_tail.setdefault(length % lanes, []).append(lanes)
        for elements, widths in by_tail.items():
            text = (
                f"skips the last {elements:,} of the {length:,} elements in each {name}, "
                f"as vectors of {listed(sorted(widths), 'or')} would: "
            )
            fitted = {"width": widths[0], "cells": elements}
            for tail, how in family.tail_forms(case, Tail(run, elements), name):
                usual = name != "tensor" and widths[0] <= (width or 32)
                usual &= tail.unwritten or name == "window"
                yield Variant(text + how, {"tail": tail}, fitted, usual, doubt=1.1)


def fit_tail(evidence: Evidence, base: Port) -> Iterator[Variant]:
    """A tail is called unwritten only if it looks so."""
    model: Model = evidence.model
    tensor = evidence.name in TENSORS
    if tensor and not evidence.fits_shape(base):
        return
    shape = model.shape(base, evidence.name) if tensor else evidence.case.x.shape

    def skipped(key: tuple[Any, ...]) -> Array:
        return np.flatnonzero(model.skipped(base, Tail(*key[:2]), shape))

    variants = model.remember(("tails", shape), lambda: list(tails(evidence.case, None, shape)), 0)
    for variant in variants:
        tail = variant.switches["tail"]
        key = (tail.run, tail.elements, shape, None if tail.run else (base.sharing, base.layout))
        if not tail.unwritten or (tensor and looks_unwritten(evidence, key, skipped)):
            yield variant


LAYOUT_SWAPPED = Mistake(
    "layout-swapped",
    "Layout swapped",
    "takes NCHW memory for NHWC, or the reverse",
    "Transpose the tensor, or index it by its real layout. A reshape moves nothing.",
    "several channels, and planes of several elements",
    WITH_LAYOUT,
    layouts,
    convention="PyTorch and ONNX put the channels first, Keras and Flax last",
    bits=10,
)

ROW_PADDING = Mistake(
    "row-padding",
    "Row padding ignored",
    "reads or writes padded rows as if they were dense",
    "Address each row through its pitch, in the input and in the output.",
    "rows with padding between them",
    (*NORMS, *POOLS),
    pitches,
    fit=fit_pitch,
    bits=30,
)

TAIL_DROPPED = Mistake(
    "tail-dropped",
    "Tail dropped",
    "has no loop for the elements left over after its vectors",
    "Follow each vector loop with a loop over the leftover elements, or mask the last vector.",
    "a length that is no multiple of the vector's width",
    (*NORMS, *POOLS, *FOLD),
    tails,
    fit=fit_tail,
    bits=8,
)
