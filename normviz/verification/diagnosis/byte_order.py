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
from normviz.verification.findings.words import listed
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
    """Are the exponent's leading bits 0 in each? They share the first byte with the sign."""
    first_bytes = sample.view(f"u{sample.itemsize}") >> 8 * (sample.itemsize - 1)
    return not (first_bytes & 0x7F).any()


def _may_be_reversed(array: Array) -> bool:
    if array.dtype.kind in "iu":
        return False
    sample = _glance(array)
    return (_next_to_nothing(sample) or _scattered(sample)) and _ordinary(sample.byteswap())


def _looks_reversed(array: Array) -> bool:
    """In float16, next to nothing is under 2e-5, which real gradients often are."""
    common = array.dtype == np.float16 and _next_to_nothing(_glance(array))
    return _may_be_reversed(array) and not common


def _only_once_reversed(names: list[str]) -> str:
    return (
        f"The numbers in {listed(names)} are of ordinary sizes only once the bytes of each are "
        "reversed."
    )


def refuse_a_hollow_match(case: Case) -> None:
    """Such inputs vanish or overflow, and then an output that was never written would pass."""
    if names := [name for name, array in case.inputs.items() if _looks_reversed(array)]:
        raise InputError(f"{_only_once_reversed(names)} As they are, a match shows nothing. {FIX}")


def _output_is_right_once_reversed(check: Check) -> bool:
    """Where only zeros are due this shows nothing: NaN and 1, reversed, are next to nothing."""
    reversed_is_right = replace(check, got=check.got.byteswap()).ok
    return reversed_is_right and bool((np.abs(check.expected) > check.tolerance).any())


def _right_once_reversed(case: Case, verdict: Verdict) -> list[str]:
    """The arrays that have the other byte order, if the port is right but for that."""
    failing = (verdict[name] for name in verdict.failing)
    if all(map(_output_is_right_once_reversed, failing)):
        return verdict.failing
    arrays = case.inputs | case.outputs
    suspects = [name for name, array in arrays.items() if _may_be_reversed(array)]
    if case.inputs.keys().isdisjoint(suspects):
        return []
    for names in dict.fromkeys(map(tuple, (suspects, arrays, case.inputs))):
        if judge_case(case.changed(names, np.ndarray.byteswap)).ok:
            return list(names)
    return []


def findings(case: Case, verdict: Verdict) -> list[Finding]:
    """Fits to such numbers would be inventions, so this comes first even if the port is wrong."""
    name = verdict.failing[0]
    suspects = [n for n, a in (case.inputs | case.outputs).items() if _looks_reversed(a)]
    if names := _right_once_reversed(case, verdict):
        text = f"{name} is right once the bytes of each element of {listed(names)} are reversed."
    elif suspects:
        again = f"That alone does not make {name} right, so check it again afterwards."
        text = f"{_only_once_reversed(suspects)} {again}"
    else:
        return []
    return [Finding("misplaced", f"{text} {FIX}", {"handover": "other byte order"}, name)]
