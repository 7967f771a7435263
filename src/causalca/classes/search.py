"""The one term search: tests propose moves, and BIC judges the refitted models."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from causalca.classes.measurement import Fitter
from causalca.classes.step import Step
from causalca.classes.term_tests import Line, Test, joint_ratio, score_tests
from causalca.data.sample import Sample
from causalca.errors import EstimationError, ModelError
from causalca.inference.sandwich import Weights
from causalca.model.spec import Spec

Terms = tuple[Line, ...]
Tests = Mapping[Line, Test]

_BEAM = 150  # sets of one size that are extended to the next
_WITHIN_REACH = 5  # sound items for each chosen one, beyond which the classes hold their shape
_WORTH_FITTING = 0.6  # of its penalty; a score statistic can understate the likelihood ratio


@dataclass(frozen=True)
class Found:
    terms: Terms
    tests: Tests  # of every candidate, at the chosen model
    rivals: dict[Terms, float]  # other sets, and how much higher their BIC is
    path: tuple[tuple[Test, Step], ...]  # each term that was added or dropped, and the fit after it
    room: int  # further terms that the search would have allowed


def search(
    fitter: Fitter,
    spec: Spec,
    sample: Sample,
    weights: Weights,
    candidates: Sequence[Line],
    most: int,
    strictness: float = 1.0,
    widest: int = 1,
) -> Found:
    """Add or drop terms while BIC improves, up to `most` for each covariate or of the pairs.

    A move has up to `widest` terms. Each term's penalty is multiplied by `strictness`, and by how
    much the weights and the design inflate its variance.
    """
    return _Search(fitter, spec, sample, weights, candidates, most, strictness, widest).run()


@dataclass
class _Search:
    fitter: Fitter
    spec: Spec
    sample: Sample
    weights: Weights
    candidates: Sequence[Line]
    most: int
    strictness: float
    widest: int

    def run(self) -> Found:
        step = self.fitter.measure(self.spec, self.sample, self.weights)
        tests = self._tests(step)
        usual = float(np.mean([test.inflation for test in tests.values() if test.df] or [1.0]))
        usual = usual if usual > 1e-6 else 1.0  # a replicate can have no variance between clusters
        # With few clusters a term's own inflation is noisy, so it counts only where it is larger.
        self.penalties = {
            t: self.strictness * own.penalty * max(own.inflation, usual) for t, own in tests.items()
        }
        self.steps: dict[Terms, Step | None] = {(): step}
        chosen: Terms = ()
        path: list[tuple[Test, Step]] = []
        reversible = self.widest > 1
        while True:
            expected: dict[Terms, float] = {}
            for moves in self._moves(tests, chosen):
                expected |= {self._ordered({*chosen} ^ {*move}): gap for move, gap in moves.items()}
                move = _least(moves)
                if moves[move] < (1 - _WORTH_FITTING) * self._cost(move):
                    self._fit(self._ordered({*chosen} ^ {*move}), step)
            if reversible and chosen and _least(self._gaps(chosen)) == chosen:
                reversible = False
                self._from_the_other_side(chosen, step)
            if (gaps := self._gaps(chosen))[best := _least(gaps)] > -1e-4:
                break
            step = self.steps[best] or step
            path += [(tests[t], step) for t in self._ordered({*best} ^ {*chosen}) if t in tests]
            chosen, tests = best, self._tests(step)
        rivals = {terms: gap for terms, gap in expected.items() if terms not in self.steps} | gaps
        rivals = {terms: gap / usual for terms, gap in rivals.items() if terms != chosen}
        return Found(chosen, tests, rivals, tuple(path), self.most - len(chosen))

    def _tests(self, step: Step) -> Tests:
        return score_tests(self.fitter, self.spec, step, self.sample, self.candidates)

    def _ordered(self, terms: Iterable[Line]) -> Terms:
        wanted = set(terms)
        return tuple(term for term in self.candidates if term in wanted)

    def _allowed(self, terms: Terms) -> bool:
        counts = Counter(getattr(term, "term", None) for term in terms)
        return max(counts.values(), default=0) <= self.most

    def _cost(self, terms: Iterable[Line]) -> float:
        return sum(self.penalties.get(term, np.inf) for term in terms)

    def _fit(self, terms: Terms, near: Step) -> Step | None:
        if terms not in self.steps:
            try:
                trial = self.fitter.measure(
                    self.spec.adding(terms), self.sample, self.weights, near
                )
                self.steps[terms] = None if trial.maximum.flat else trial
            except ModelError, EstimationError:  # not identified, or a variance collapsed
                self.steps[terms] = None
        return self.steps[terms]

    def _gaps(self, chosen: Terms) -> dict[Terms, float]:
        """How much higher BIC is for each allowed set that was fitted."""
        fitted = ((t, step) for t, step in self.steps.items() if step and self._allowed(t))
        bic = {terms: self._cost(terms) - 2 * step.maximum.point.loglik for terms, step in fitted}
        return {terms: value - bic[chosen] for terms, value in bic.items()}

    def _from_the_other_side(self, chosen: Terms, step: Step) -> None:
        """Free every item but the chosen ones, and fit the set that dropping terms leads to.

        Strong DIF can bend the classes towards the treatment. The tests then blame the sound items,
        and no move of a few terms leads to the others.
        """
        rest = self._ordered({*self.penalties} - {*chosen})
        if len(chosen) * _WITHIN_REACH < len(rest) or not (wide := self._fit(rest, step)):
            return
        if self._allowed(rest) and len(rest) <= 2:
            return
        tests, dropped = self._tests(wide), list[Line]()
        expected, kept = {}, [term for term in rest if term in tests and tests[term].df]
        while len(kept) > 1:
            losses: dict[Terms, float] = {
                (t,): joint_ratio([tests[each] for each in (*dropped, t)]) for t in kept
            }
            (weakest,) = _least(losses)
            dropped.append(weakest)
            kept.remove(weakest)
            if self._allowed(tuple(kept)):
                expected[tuple(kept)] = losses[weakest,] + self._cost(kept)
        if expected:
            self._fit(_least(expected), wide)

    def _moves(self, tests: Tests, chosen: Terms) -> Iterator[dict[Terms, float]]:
        """For drops, swaps and additions of each size: the terms that change, and BIC's change."""

        def room(terms: Terms) -> bool:
            return self._allowed((*chosen, *terms))

        def gap(terms: Terms) -> float:
            return self._cost(terms) - joint_ratio([tests[term] for term in terms])

        outside = [term for term, test in tests.items() if term not in chosen and test.df]
        drops: dict[Terms, float] = {(t,): -gap((t,)) for t in chosen if t in tests and tests[t].df}
        singles: dict[Terms, float] = {(term,): gap((term,)) for term in outside}
        additions = {move: value for move, value in singles.items() if room(move)}
        full = [move for move in singles if move not in additions and self.widest > 1]
        swaps = {a + b: drops[a] + singles[b] for a in drops for b in full}
        yield from filter(None, (drops, swaps, additions))
        for _ in range(1, self.widest):
            width = max(_BEAM // max(len(outside), 1), 5)
            best = (
                [*map(outside.index, move)]
                for move in sorted(additions, key=additions.__getitem__)[:width]
            )
            wider = {
                tuple(sorted([*m, j])) for m in best for j in range(len(outside)) if j not in m
            }
            moves = (tuple(outside[j] for j in move) for move in sorted(wider))
            if additions := {move: gap(move) for move in moves if room(move)}:
                yield additions


def _least(values: Mapping[Terms, float]) -> Terms:
    """Rounded, so that ties go to the first whatever the order of the rows."""
    return min(values, key=lambda terms: round(values[terms], 4))
