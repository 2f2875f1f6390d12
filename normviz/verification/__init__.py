"""Is a port right, and if not, why? `judge` gives the verdict and `verify` adds the diagnosis."""

from normviz.verification.catalogue import MISTAKES, Mistake
from normviz.verification.diagnosis import Cause
from normviz.verification.examine import assert_matches, verify
from normviz.verification.probe_inputs import probes
from normviz.verification.replays import replay
from normviz.verification.report import Report
from normviz.verification.verdict import Check, Verdict, judge

__all__ = [
    "MISTAKES",
    "Cause",
    "Check",
    "Mistake",
    "Report",
    "Verdict",
    "assert_matches",
    "judge",
    "probes",
    "replay",
    "verify",
]
