"""`dif="auto"`: which items the treatment affects directly."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain

from causalca.causal.people import People
from causalca.causal.question import Question
from causalca.classes.measurement import Fitter, Reference
from causalca.classes.options import Options
from causalca.classes.search import Found, Terms, search
from causalca.classes.term_tests import Line, Test, score_tests
from causalca.data.sample import Sample
from causalca.inference.sandwich import Weights
from causalca.model.spec import Regression, Spec
from causalca.model.terms import Covariate

_RIVALS = 2
_WIDEST = 3  # DIF that several items share passes for an effect on the class until all are freed
_BLATANT = 15.0  # times BIC's penalty; the bias is then about half a standard error


@dataclass(frozen=True)
class Choice:
    """Direct effects beyond the declared ones."""

    found: Mapping[str, Found] = field(default_factory=dict)  # on weighted data, by class variable
    confounding: Mapping[Line, Test] = field(default_factory=dict)  # for a confounder's DIF
    # As `found`, but with the left-out terms' unweighted tests, unless these hint at such DIF.
    precise: Mapping[str, Found] = field(default_factory=dict)

    @cached_property
    def tests(self) -> dict[Line, Test]:
        own = {term: found.tests[term] for found in self.found.values() for term in found.terms}
        return own | dict(self.confounding)

    @cached_property
    def terms(self) -> Terms:
        return tuple(self.tests)

    @cached_property
    def rivals(self) -> dict[Terms, float]:
        """None, the chosen terms and the nearest other sets, with how much higher their BIC is."""
        near: dict[Terms, float] = {}
        for name, found in self.found.items():
            for terms, gap in found.rivals.items():
                parts = [terms if other == name else f.terms for other, f in self.found.items()]
                near[tuple(dict.fromkeys(chain(*parts, self.confounding)))] = gap
        if not self.found:
            return {}
        others = {
            frozenset(terms): terms for terms in near if terms and set(terms) != set(self.terms)
        }
        nearest = sorted(others.values(), key=lambda terms: round(near[terms], 3))[:_RIVALS]
        none = sum(found.rivals.get((), 0.0) for found in self.found.values())
        none += sum(test.gain for test in self.confounding.values())
        return {(): none, self.terms: 0.0} | {terms: near[terms] for terms in nearest}


class DifSearch:
    def __init__(
        self,
        people: People,
        question: Question,
        options: Options,
        step_one: Callable[[str], Spec],
        shown: Mapping[str, Reference],
    ) -> None:
        """`step_one` gives a variable's declared model, with the treatment predicting its class."""
        self.people, self.question, self.step_one = people, question, step_one
        self._fitters = [Fitter(people.samples[0], options, shown=shown) for _ in range(2)]
        self._confounded = not (question.weighting.randomised or question.step_one == "unweighted")

    def choose(self, sample: Sample, weights: Weights, replicate: bool = False) -> Choice:
        weighted, plain = (fitter.fork() if replicate else fitter for fitter in self._fitters)
        found: dict[str, Found] = {}
        precise: dict[str, Found] = {}
        blatant: dict[Line, Test] = {}
        for name in self.people.names if self.question.dif == "auto" else ():
            spec = self.step_one(name)
            if first := self._extend(weighted, spec, sample, weights, 1.0):
                found[name] = first
            # Unweighted, a confounder's DIF shows as the treatment's. Weighting removes most of
            # the bias from it, and freeing those items the rest, which matters once it is blatant.
            if first and self._confounded:
                second = self._extend(
                    plain, spec.adding(first.terms), sample, Weights(sample.weights), _BLATANT
                )
                blatant |= {term: second.tests[term] for term in second.terms} if second else {}
                if second and all(test.gain <= 0 for test in second.tests.values()):
                    precise[name] = replace(first, tests={**first.tests, **second.tests})
        return Choice(found, blatant, found | precise)

    def _extend(
        self, fitter: Fitter, spec: Spec, sample: Sample, weights: Weights, strictness: float
    ) -> Found | None:
        """Search the items without a direct effect of the treatment, until half have one."""
        taken, arm = (
            spec.affected_by(self.question.treatment),
            (Covariate(self.question.treatment),),
        )
        candidates = [Regression(item, arm) for item in spec.items if item not in taken]
        if (most := len(spec.items) // 2 - len(taken)) <= 0:
            return None
        return search(fitter, spec, sample, weights, candidates, most, strictness, _WIDEST)

    def without_weights(self, choice: Choice) -> Choice:
        """For a method that estimates the measurement model unweighted.

        There the treatment's direct effects would take up a confounder's DIF, so those items are
        tested for the confounders' own direct effects.
        """
        sample, fitter = self.people.samples[0], self._fitters[1]
        tests: dict[Line, Test] = {}
        own = Choice(choice.found).terms
        for name in self.people.names if self.question.dif == "auto" and self._confounded else ():
            chosen = self.people.spec.adding(choice.terms).measurement(name)
            items = chosen.affected_by(self.question.treatment)
            spec = self.people.spec.adding(own).measurement(name)
            spec = spec.predicting(name, self.question.regression)
            lines: Sequence[Line] = [
                Regression(item, term) for item in items for term in self.question.used
            ]
            if lines := [line for line in lines if line not in spec.dif]:
                step = fitter.measure(spec, sample, Weights(sample.weights))
                tests |= score_tests(fitter, spec, step, sample, lines)
        return replace(choice, confounding={t: test for t, test in tests.items() if test.gain > 0})
