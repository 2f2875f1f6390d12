"""Is a port right, and if not, why? `judge` gives the verdict and `verify` adds the diagnosis."""

from normviz.verification.catalogue import MISTAKES, Mistake
from normviz.verification.replay import replay
from normviz.verification.verdict import Check, Verdict, judge

__all__ = ["MISTAKES", "Check", "Mistake", "Verdict", "judge", "replay"]
