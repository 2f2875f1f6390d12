"""Were arrays written in one byte order and read in the other? A raw file does not say its own.

Reversing a float's bytes puts its last digits in its exponent. So ordinary numbers come out with
sizes all over the type's range or, if their last digits are 0, next to nothing.
"""

from dataclasses import replace

import numpy as np

from normviz.errors import InputError
from normviz.geometry.arrays import FLOAT64, Array
from normviz.verification.case import Case
from normviz.verification.findings.finding import Finding
from normviz.verification.findings.words import listed, span
from normviz.verification.rounding import finfo
from normviz.verification.verdict.checks import Check, Verdict
from normviz.verification.verdict.judge import judge_case

GLANCE = 1024  # elements that show an array's byte order
FEWEST = 8  # different values. A few can come out ordinary by chance
OCTAVES = 4  # ordinary sizes spread less, as a standard deviation. Random float16 has 9
FAR = 30  # octaves from 1, which ordinary sizes are not
FIX = "Write raw files as little-endian, or save a .npy file, which states its byte order."


def _glance(array: Array) -> Array:
    """Some elements from all over the array, but for zeros, which are the same either way."""
    sample = array.flat[:: array.size // GLANCE | 1]
    return sample.compress(sample.view(f"u{array.itemsize}") != 0)


@np.errstate(all="ignore")
def _octaves(sample: Array) -> Array:
    sizes = np.abs(sample.astype(FLOAT64))
    return np.log2(sizes[np.isfinite(sizes) & (sizes > 0)])


def _ordinary(sample: Array) -> bool:
    octaves = _octaves(sample)
    if octaves.size <= sample.size / 2 or _next_to_nothing(sample):
        return False
    return bool(octaves.std() < OCTAVES and abs(octaves.mean()) < FAR)


def _scattered(sample: Array) -> bool:
    octaves = _octaves(sample)
    return bool(np.unique(octaves).size >= FEWEST and octaves.std() > OCTAVES)


def _next_to_nothing(sample: Array) -> bool:
    """Is the first byte of each 0? It holds the sign and the exponent's leading bits."""
    return bool((sample.view(f"u{sample.itemsize}") >> 8 * (sample.itemsize - 1) == 0).all())


def _looks_reversed(array: Array) -> bool:
    if array.dtype.kind in "iu":
        return False
    sample = _glance(array)
    return (_next_to_nothing(sample) or _scattered(sample)) and _ordinary(sample.byteswap())


def refuse_a_hollow_match(case: Case) -> None:
    """Whole numbers, reversed, are so small that a port may flush them to 0. Any output passes."""
    x, name = case.x, case.op.inputs[0]
    flushed = x.dtype != np.float16 and _next_to_nothing(_glance(x))
    if flushed and _looks_reversed(x) and np.abs(x).max() < 2 * finfo(x.dtype).smallest_normal:
        raise InputError(
            f"{name} holds only numbers so near 0 that a wrong output would pass. With the bytes "
            f"of each element reversed, it holds {span(x.byteswap().astype(FLOAT64))}. {FIX}"
        )


def _output_is_right_once_reversed(check: Check) -> bool:
    """Where only zeros are due this shows nothing: NaN and 1, reversed, are next to nothing."""
    reversed_is_right = replace(check, got=check.got.byteswap()).ok
    return reversed_is_right and bool((np.abs(check.expected) > check.tolerance).any())


def _right_once_reversed(case: Case, verdict: Verdict, suspects: list[str]) -> list[str]:
    """The arrays that have the other byte order: the failing outputs, the inputs, all, or none."""
    failing = (verdict[name] for name in verdict.failing)
    if all(map(_output_is_right_once_reversed, failing)):
        return verdict.failing
    if case.op.inputs[0] not in suspects:
        return []
    for names in dict.fromkeys(map(tuple, (case.inputs | case.outputs, case.inputs, suspects))):
        if judge_case(case.changed(names, np.ndarray.byteswap)).ok:
            return list(names)
    return []


def findings(case: Case, verdict: Verdict) -> list[Finding]:
    """Fits to such numbers would be inventions, so this comes first even if the port is wrong."""
    name = verdict.failing[0]
    suspects = [n for n, a in (case.inputs | case.outputs).items() if _looks_reversed(a)]
    if names := _right_once_reversed(case, verdict, suspects):
        text = f"{name} is right once the bytes of each element of {listed(names)} are reversed."
    elif suspects:
        text = (
            f"The numbers in {listed(suspects)} are of ordinary sizes only once the bytes of each "
            f"are reversed. That alone does not make {name} right, so check it again afterwards."
        )
    else:
        return []
    return [Finding("misplaced", f"{text} {FIX}", {"handover": "other byte order"}, name)]
