"""Is a port right, and if not, why? `judge` gives the verdict and `verify` adds the diagnosis."""

from normviz.verification.verdict import Check, Verdict, judge

__all__ = ["Check", "Verdict", "judge"]
