"""One output against the reference, and the verdict on all of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from normviz.geometry.arrays import FLOAT64, Array, DType, Shape
from normviz.verification.rounding import blocks, finfo

LARGE = 2**21  # above this many elements, a case is judged in chunks


@dataclass(frozen=True, eq=False)
class Check:
    """One output against the reference. With a wrong shape, no element is compared."""

    name: str
    got: Array  # as the port gave it
    expected: Array  # the reference
    tolerance: Array  # per element, shaped like `expected`
    basis: str  # how the tolerance was derived
    storage: DType
    exact: bool = False  # must NaN and infinity be told apart?
    due_type: str = ""  # the op's own type, if the port gave a narrower one

    @property
    def shape_ok(self) -> bool:
        return self.got.shape == self.expected.shape

    @cached_property
    def error(self) -> Array:
        """|got − expected|: 0 where a NaN or infinity is right, and inf where one is wrong."""
        if not self.shape_ok:
            return np.full(self.expected.shape, np.inf)
        if self.expected.size <= LARGE:
            return distance(self.got, self.expected, self.tolerance, self.storage, self.exact)
        error = np.empty(self.expected.shape, self.tolerance.dtype)
        for part in blocks(error.shape):
            arrays = self.got[part], self.expected[part], self.tolerance[part]
            with np.errstate(over="ignore"):
                error[part] = distance(*arrays, self.storage, self.exact)
        return error

    @cached_property
    def bad(self) -> Array:
        return np.asarray(self.error > self.tolerance)

    @cached_property
    def bad_count(self) -> int:
        return int(np.count_nonzero(self.bad))

    @property
    def values_ok(self) -> bool:
        return self.shape_ok and not self.bad_count

    @property
    def ok(self) -> bool:
        return self.values_ok and not self.due_type

    @cached_property
    def max_error(self) -> float:
        return float(self.error.max(initial=0))

    @property
    def used(self) -> Array:
        """The share of its tolerance that each element uses. Above 1 it fails."""
        with np.errstate(all="ignore"):
            used = np.zeros_like(self.error)
            return np.divide(self.error, self.tolerance, out=used, where=self.error > 0)

    @cached_property
    def worst(self) -> Shape:
        """The failing element with the largest error, or the one that comes nearest to failing."""
        if not self.expected.size:
            return ()
        score = np.where(self.bad, self.error, 0) if self.bad_count else self.used
        return tuple(int(i) for i in np.unravel_index(score.argmax(), score.shape))

    def __str__(self) -> str:
        if not self.shape_ok:
            return f"{self.name} has shape {self.got.shape}; it must be {self.expected.shape}"
        if self.ok:
            return f"{self.name} is within rounding (largest error {self.max_error:.2g})"
        if self.values_ok:
            return f"{self.name} has type {self.got.dtype}; it must be {self.due_type}"
        at = self.worst
        return (
            f"{self.name} is off in {self.bad_count:,} of {self.expected.size:,} elements: "
            f"{self.name}{list(at)} is {float(self.got[at]):.8g}, not {self.expected[at]:.8g} "
            f"± {self.tolerance[at]:.2g}"
        )


@dataclass(frozen=True, eq=False)
class Verdict:
    checks: dict[str, Check]

    @property
    def ok(self) -> bool:
        return all(check.ok for check in self.checks.values())

    @property
    def failing(self) -> list[str]:
        return [name for name, check in self.checks.items() if not check.ok]

    @property
    def max_error(self) -> float:
        return max(check.max_error for check in self.checks.values())

    def __bool__(self) -> bool:
        return self.ok

    def __getitem__(self, name: str) -> Check:
        return self.checks[name]

    def __str__(self) -> str:
        return "\n".join(map(str, self.checks.values()))

    __repr__ = __str__


def distance(got: Array, expected: Array, tolerance: Array, storage: DType, exact: bool) -> Array:
    with np.errstate(all="ignore"):
        got = got.astype(FLOAT64, copy=False)
        error = np.asarray(np.abs(got - expected))
        if np.isfinite(error.sum()):
            return error
        right = (got == expected) | (np.isnan(got) & np.isnan(expected))
        if not exact:  # whether inf − inf arises depends on the order of the arithmetic
            right |= (np.isnan(got) & np.isinf(expected)) | (np.isinf(got) & np.isnan(expected))
        if storage.kind not in "iu":
            too_large = np.abs(expected) + tolerance > float(finfo(storage).max)
            right |= too_large & (got == np.copysign(np.inf, expected))
        return np.where(right, 0, np.where(np.isnan(error), np.inf, error))
