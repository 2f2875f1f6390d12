"""Which mistakes, alone or together, would give the output that the port gave?

Every variant of every mistake is tried on a few hundred elements. Those that come close are
replayed on all elements. If none fits, the nearest are combined with a second and a third.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from normviz.verification.diagnosis.catalogue import Mistake, Variant
from normviz.verification.diagnosis.evidence import Evidence, Match, rms, typical
from normviz.verification.families.port import Port

BEAM = (7, 2)  # how many single mistakes get a second, and how many pairs a third
WORK = 2.5e7  # elements that one search may pass over, once every single mistake has been tried
TRIES = 2000  # and how many guesses it may try
# A few elements cannot bear out several mistakes, and a learner is waiting for them.
SMALL, SMALL_TRIES = 128, 120
COMBINED_BITS = 10  # of evidence for each further mistake: there are about a thousand to add
GARBAGE = 8
Part = tuple[Mistake, Variant]


class Guess(NamedTuple):
    parts: tuple[Part, ...] = ()
    port: Port = Port()
    misfit: float = np.inf  # on the sample
    worst: float = np.inf

    @property
    def ids(self) -> frozenset[str]:
        return frozenset(mistake.id for mistake, _ in self.parts)


class Explanation(NamedTuple):
    guess: Guess
    match: Match
    score: float  # lower is better
    by_signature: bool = False


class Scope(NamedTuple):
    """What a search may name."""

    mistakes: tuple[Mistake, ...]
    wary: bool = True  # False if the user has named them, so that a replay need only fit
    deepest: int = 3  # mistakes made together

    def applicable(self, evidence: Evidence) -> list[Mistake]:
        case = evidence.case
        possible = (m for m in self.mistakes if m.befalls(case.op, inputs=case.inputs))
        return [m for m in possible if evidence.name in m.outputs]


def guess_from(evidence: Evidence, parts: tuple[Part, ...]) -> Guess:
    port = Port()._replace(**{k: v for _, variant in parts for k, v in variant.switches.items()})
    off = evidence.off(port)
    evidence.tries += 1
    if off is None:
        return Guess(parts, port)
    return Guess(parts, port, typical(off), float(off.max(initial=0)))


def extend(
    evidence: Evidence, base: Guess, mistakes: Iterable[Mistake], budgeted: bool = True
) -> Iterator[Guess]:
    taken = {key for _, variant in base.parts for key in variant.switches} - {"autograd"}
    for mistake in mistakes:
        if mistake.id in base.ids or (base.parts and mistake.signatures):
            continue
        for variant in mistake.suspects(evidence, base.port):
            if budgeted and base.parts and exhausted(evidence):
                return
            if taken.isdisjoint(variant.switches):
                yield guess_from(evidence, (*base.parts, (mistake, variant)))
                if mistake.derivative and evidence.name == "dx":
                    traced = replace(variant, switches={**variant.switches, "autograd": True})
                    yield guess_from(evidence, (*base.parts, (mistake, traced)))


def exhausted(evidence: Evidence) -> bool:
    size = evidence.case.x.size
    tries = SMALL_TRIES if size < SMALL else TRIES
    return evidence.model.passes * size > WORK or evidence.tries > tries


def best_per_kind(guesses: Iterable[Guess], each: int) -> list[Guess]:
    """The nearest guesses first, with at most `each` for one set of mistakes."""
    kept: dict[frozenset[str], list[Guess]] = {}
    for guess in sorted(guesses, key=lambda g: round(np.log(doubted(g, g.misfit)), 6)):
        same = kept.setdefault(guess.ids, [])
        if len(same) < each and np.isfinite(guess.misfit):
            same += [guess] if all(guess.misfit != g.misfit for g in same) else []
    return sorted((g for same in kept.values() for g in same), key=lambda g: doubted(g, g.misfit))


def doubted(guess: Guess, misfit: float) -> float:
    """Below a twentieth of the tolerance, a closer fit is only luck."""
    return float(np.hypot(misfit, 0.05) * np.prod([variant.doubt for _, variant in guess.parts]))


def every_part_counts(evidence: Evidence, guess: Guess) -> bool:
    for left_out in range(len(guess.parts)):
        rest = guess_from(evidence, guess.parts[:left_out] + guess.parts[left_out + 1 :])
        if rest.worst < max(1.5 * guess.worst, 0.7):
            return False
    return True


def convincing(evidence: Evidence, guess: Guess, match: Match) -> bool:
    """Has the replay predicted far more than its variants and parameters could by chance?"""
    needed = sum(mistake.bits + variant.bits for mistake, variant in guess.parts)
    needed += COMBINED_BITS * (len(guess.parts) - 1)
    searched = len(guess.parts) > 1 or not guess.parts[0][1].usual
    if searched and (factor := evidence.factor):  # among so many, some give any one factor
        is_whole = round(factor, 2) in (2, 3, 4)  # as when a result is added in twice
        return match.best_bits >= needed and not is_whole
    # Unknown padding frees elements, and in a norm each set's statistics too.
    if guess.port.garbage and evidence.family.elementwise and len(guess.parts) > 1:
        return False
    return match.bits >= needed * (GARBAGE if guess.port.garbage else 1)


def confirm(
    evidence: Evidence, guesses: list[Guess], start: Guess, wary: bool
) -> list[Explanation]:
    """Replay the promising guesses on every element, and keep those that leave only rounding.

    One of them must be convincing. The others then need only fit as well, since leaving them out
    would claim that the numbers tell them apart.
    """
    found: dict[frozenset[str], Explanation] = {}
    weak: dict[frozenset[str], Explanation] = {}
    failures, ceiling = 0, max(4, start.worst / 30)
    for guess in best_per_kind(guesses, 3):
        best = next(iter(found.values()), None)
        if failures > 2 or (best and guess.misfit > max(1, 3 * best.guess.misfit)):
            break
        if guess.ids in found or guess.worst > ceiling:
            continue
        if not every_part_counts(evidence, guess_from(evidence, guess.parts)):
            continue
        match = evidence.confirm(guess.port)
        if match and not match.ok:
            failures += 1 + exhausted(evidence)
            evidence.learn(match)
        elif match and (not wary or (match.left < 0.5 and convincing(evidence, guess, match))):
            found[guess.ids] = Explanation(guess, match, doubted(guess, match.misfit))
        elif match and not guess.port.garbage:
            weak.setdefault(guess.ids, Explanation(guess, match, doubted(guess, match.misfit)))
    kept = list(found.values())
    return kept + [
        rival._replace(score=max(rival.score, *(e.score for e in kept)))
        for ids, rival in weak.items()
        if kept and ids not in found and rival.match.misfit <= kept[0].match.misfit
    ]


def with_rivals(
    evidence: Evidence, found: list[Explanation], start: Guess, scope: Scope
) -> list[Explanation]:
    """The search tries only some combinations. So each mistake of the best is swapped for every
    other, in case that fits as well."""
    parts, mistakes = found[0].guess.parts, scope.applicable(evidence)
    if len(parts) - len(start.parts) < 2 or not scope.wary:
        return found
    others = [m for m in mistakes if m.id not in found[0].guess.ids]
    rests = (Guess(parts[:i] + parts[i + 1 :]) for i in range(len(start.parts), len(parts)))
    bases = (guess_from(evidence, rest.parts) for rest in rests)
    swaps = (g for base in bases for g in extend(evidence, base, others, budgeted=False))
    known = {e.guess.ids for e in found}
    near = [g for g in swaps if g.ids not in known and g.worst <= 1]
    return found + confirm(evidence, near, start, scope.wary)


def replays(evidence: Evidence, start: Guess, deepest: int, scope: Scope) -> list[Explanation]:
    mistakes = scope.applicable(evidence)
    fitting = [m for m in mistakes if m.id in ("eps-value", "output-clamped")]
    start = guess_from(evidence, start.parts)
    bases = [start]
    lesser: list[Guess] = []  # these are tried only with a fitted eps or clamp
    for depth in range(deepest):
        guesses = [g for base in bases for g in extend(evidence, base, mistakes)]
        guesses += [g for base in lesser for g in extend(evidence, base, fitting)]
        if found := confirm(evidence, guesses, start, scope.wary):
            return with_rivals(evidence, found, start, scope)
        if depth + 1 == deepest or exhausted(evidence):
            break
        # The sample may have grown, so the leaders are measured again.
        changed = (g for g in guesses if all(g.misfit != base.misfit for base in bases))
        ranked = best_per_kind(
            (guess_from(evidence, g.parts) for g in best_per_kind(changed, 2)[:30]), 2
        )
        ranked = [g for g in ranked if not g.parts[0][0].signatures]
        if depth:  # go on only from real progress, and let the second mistake choose a new first
            ranked = [g for g in ranked if g.misfit < 0.5 * start.misfit][: BEAM[1]]
            ranked = [guess_from(evidence, g.parts[1:]) for g in ranked] + ranked
        bases, lesser = (ranked, []) if depth else (ranked[: BEAM[0]], ranked[BEAM[0] :])
    return []


def signatures(evidence: Evidence, mistakes: Iterable[Mistake]) -> list[Explanation]:
    """The mistakes of rounding that fit, narrowest first. A far wider one adds nothing."""
    if not evidence.check.shape_ok or evidence.name == "sum":  # no statistic goes into the sum
        return []
    found = [(m, s) for m in mistakes if m.signatures for s in m.signatures(evidence)]
    found.sort(key=lambda pair: pair[1].width)
    best: dict[str, Explanation] = {}
    for mistake, (variant, match, width) in found:
        if width < found[0][1].width + 3:
            # It fits two numbers to every set, so a replay that comes anywhere near is better.
            score = 1.5 * max(np.hypot(match.misfit, 0.05), min(rms(evidence.before) / 4, 1))
            explanation = Explanation(Guess(((mistake, variant),)), match, score, True)
            best.setdefault(mistake.id, explanation)
    return [e._replace(score=next(iter(best.values())).score) for e in best.values()]


def explain(evidence: Evidence, scope: Scope, start: Guess | None = None) -> list[Explanation]:
    """Everything that fits this output, best first."""
    evidence.model.passes = evidence.tries = 0
    if start is not None:
        return sorted(replays(evidence, start, 1, scope), key=lambda e: e.score)
    found = replays(evidence, Guess(), scope.deepest, scope)
    decisive = any(
        e.match.left < 0.1 and e.score < 1
        for e in found
        # These fit the statistics or only one order of summation, so they settle nothing.
        if not (e.guess.port.garbage or e.guess.port.sums)
    )
    if not decisive and (signed := signatures(evidence, scope.applicable(evidence))):
        named = {e.guess.ids for e in signed}
        exact = [e for e in found if len(e.guess.parts) == 1]
        scores = {e.guess.ids: e.score for e in exact}
        found = [e for e in exact if e.guess.ids not in named]
        found += [e._replace(score=min(e.score, scores.get(e.guess.ids, np.inf))) for e in signed]
    return sorted(found, key=lambda e: round(np.log(e.score), 3))
