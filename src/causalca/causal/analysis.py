"""What `effect` and `mediate` share: each data set's steps, replicates and rival DIF sets."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from causalca.arrays import Floats
from causalca.causal import search_variance
from causalca.causal.adjustment import Adjustment, adjust_for, check_baseline
from causalca.causal.dif_search import Choice, DifSearch
from causalca.causal.extension import extended
from causalca.causal.people import People
from causalca.causal.propensity import PropensityModel, Scores
from causalca.causal.question import Question
from causalca.classes import doubts
from causalca.classes.description import Description, FitBuilder, references
from causalca.classes.fit_result import Fit
from causalca.classes.fitting import about_steps
from causalca.classes.measurement import Fitter
from causalca.classes.options import METHODS, Options, refuse
from causalca.classes.planning import by_items_answered, skipping_terms
from causalca.classes.search import Terms
from causalca.classes.shown import keeping_classes, shown_classes, starting_points
from causalca.classes.structural import Plan, Solution, solve
from causalca.data.sample import Sample
from causalca.errors import Error
from causalca.inference.estimates import Estimates
from causalca.inference.sandwich import EVERY_STEP, Quantity, Weights
from causalca.inference.uncertainty import infer
from causalca.model.spec import Spec
from causalca.model.terms import columns_of, written

MAIN = "main"  # the key of the quantity that the effects are computed from
ITEMS = "items"
_MOST_KEPT = 200_000  # rows whose results are kept for other estimators to share
_RIVALS_MATTER = (
    "Other sets of direct effects fit about as well and give other estimates (see `rivals`). Most "
    "of the intervals' width is for that; declare the items that you have reason to suspect."
)


class Estimator(Protocol):
    @property
    def method(self) -> str: ...

    @property
    def reweights(self) -> bool:
        """Whether propensity weights can reach its measurement model."""

    def plan(self, spec: Spec, adjustments: Mapping[str, Adjustment]) -> Plan:
        """The whole model, from the measurement models in `spec`."""

    def weights(self, scores: Scores) -> Weights:
        """Those of the structural model."""

    def estimate(self, solution: Solution, scores: Scores) -> Quantity:
        """The main quantity, which the effects are computed from."""

    def describe(self, solution: Solution, fitter: Fitter, sample: Sample) -> Description:
        """The fit that defines the classes."""

    def details(self, solution: Solution, scores: Scores) -> dict[str, Quantity]:
        """Whatever else is reported, which may depend on the chosen direct effects."""

    def parameters(self, solution: Solution) -> int:
        """How many structural parameters the main quantity ends with."""


@dataclass(frozen=True, eq=False)
class Outcome:
    estimates: Mapping[str, Estimates]
    solution: Solution  # on the first data set
    measurement: Fit
    choice: Choice
    rivals: Mapping[Terms, tuple[float, Floats]]  # each set's BIC gap and main quantity
    notes: list[str]
    settings: dict[str, Any]


@dataclass(frozen=True, eq=False)
class _Solved:
    solution: Solution
    main: Quantity
    describe: Callable[[], Description]

    @cached_property
    def description(self) -> Description:
        return self.describe()


class Analysis:
    def __init__(
        self,
        model: str | Fit,
        data: Any,
        question: Question,
        options: Options,
        classes: Fit | None = None,
    ) -> None:
        """A refit gives its result's `classes`, to keep to in place of those that `fit` shows."""
        self.people = people = People(model, data, question, options)
        self.first, arms = people.samples[0], people.arms
        self.shown = shown_classes(
            people.spec, self.first, options, people.earlier, people.frames[0]
        )
        stated = question.used
        self.question = question = extended(question, people, self.shown, options)
        self._propensity = PropensityModel(
            question.weighting, arms, self.first, people.spec.nominal
        )
        self._scores: dict[Sample, Scores] = {}
        self.skipping = {
            name: skipping_terms(people.spec.measurement(name), stated, self.first, arms.name)
            for name in people.names
        }
        shown = references(classes) if classes else starting_points(self.shown)
        self._fitter = Fitter(self.first, options, shown=shown)
        self._plans: dict[tuple[Estimator, Terms], Plan] = {}
        self._solved: dict[tuple[Estimator, Terms], _Solved] = {}
        declared = {name: self._adjustment(name, (), by_arm=True).step_one for name in people.names}
        self._search = DifSearch(people, question, options, declared.__getitem__, shown)
        # The search takes the mean weights of the imputations that agree on all else that it uses.
        used = {name for spec in declared.values() for name in spec.columns}
        alike = [
            s for s in people.samples if all(s.columns[c] is self.first.columns[c] for c in used)
        ]
        total = sum((self.scores(s).weights(None).values for s in alike), np.zeros(len(self.first)))
        self._choice = self._search.choose(self.first, Weights(total / len(alike)))

    def scores(self, sample: Sample) -> Scores:
        if sample in self._scores:
            return self._scores[sample]
        scores = self._propensity.fit(sample)
        if sample is self.first or len(sample) * len(self.people.samples) < _MOST_KEPT:
            self._scores[sample] = scores
        return scores

    @cached_property
    def _unweighted_choice(self) -> Choice:
        return self._search.without_weights(self._choice)

    def _adjustment(self, name: str, terms: Terms, by_arm: bool = False) -> Adjustment:
        spec, question = self.people.spec.adding(terms).measurement(name), self.question
        return adjust_for(
            spec, question.treatment, question.regression, self.skipping[name], self.first, by_arm
        )

    def _weighted(self, estimator: Estimator, terms: Terms) -> bool:
        """Unweighted, step one would take a confounder's DIF for the treatment's."""
        if self.question.step_one is None:
            with_dif = self.people.spec.adding(terms).covariates
            return estimator.reweights and self.question.treatment in with_dif
        return self.question.step_one == "weighted"

    def _solve(
        self,
        estimator: Estimator,
        terms: Terms,
        fitter: Fitter,
        scores: Scores,
        near: Solution | None = None,
    ) -> _Solved:
        key, sample, people = (estimator, terms), scores.sample, self.people
        if sample is self.first and key in self._solved:
            return self._solved[key]
        first = (
            scores.weights(None) if self._weighted(estimator, terms) else Weights(sample.weights)
        )
        if key not in self._plans:
            adjustments = {name: self._adjustment(name, terms) for name in people.names}
            plan = estimator.plan(people.spec.adding(terms), adjustments)
            self._check_adjusted(plan)
            plan = by_items_answered(plan, self.first)
            self._plans[key] = keeping_classes(
                plan, self._fitter, self.first, Weights(self.first.weights)
            )
        solution = solve(fitter, self._plans[key], sample, first, estimator.weights(scores), near)
        for name in people.names:
            doubts.check_unique(solution.measurement(name))
        solved = _Solved(
            solution,
            estimator.estimate(solution, scores),
            lambda: estimator.describe(solution, fitter, sample),
        )
        if sample is self.first and fitter is self._fitter:
            self._solved[key] = solved
        return solved

    def _check_adjusted(self, plan: Plan) -> None:
        people = self.people
        named = [*columns_of(self.question.used), people.arms.name, *people.variables]
        for name in columns_of(plan.spec.terms(people.variables[-1])):
            if name not in named and name not in plan.spec.names:
                weights = self.scores(self.first).weights(None).values
                check_baseline(name, people.arms.name, self.first, weights)

    def run(
        self,
        estimator: Estimator,
        options: Options,
        observe: Callable[[Scores], None] | None = None,
        items: Callable[[Scores, bool], Quantity] | None = None,
    ) -> Outcome:
        """Estimates, pooled and with standard errors. `observe` sees each data set's scores.

        `items` gives the items' means, from the scores and whether they are a replicate's.
        """
        if not METHODS[estimator.method].stepwise:
            refuse("step_one", self.question.step_one, "with method='one-step'")
        builder, fitter, people = FitBuilder("fit "), self._fitter, self.people
        choice = self._choice if estimator.reweights else self._unweighted_choice
        main = self._solve(estimator, choice.terms, fitter, self.scores(self.first)).solution
        for name in people.names:
            fitter.anchor(main.measurement(name), name)

        def details(solved: _Solved, scores: Scores, replicate: bool) -> dict[str, Quantity]:
            found = estimator.details(solved.solution, scores)
            return found | ({ITEMS: items(scores, replicate)} if items else {})

        def analyse(sample: Sample) -> dict[str, Quantity]:
            scores = self.scores(sample)
            if observe:
                observe(scores)
            solved = self._solve(estimator, choice.terms, fitter, scores)
            rest = details(solved, scores, False) | builder.add(solved.description)
            return {MAIN: solved.main} | rest

        def replicate(sample: Sample) -> dict[str, Quantity]:
            scores, own = self._propensity.fit(sample), fitter.fork()
            solved = self._solve(estimator, choice.terms, own, scores)
            rest = details(solved, scores, True) | solved.description.quantities(builder.prefix)
            again = self._search.choose(sample, scores.weights(None), replicate=True)
            terms = (again if estimator.reweights else replace(choice, found=again.found)).terms
            if terms != choice.terms:
                solved = self._solve(estimator, terms, own, scores, solved.solution)
            return rest | {MAIN: solved.main}

        inference = infer(people.samples, analyse, replicate, options.inference)
        settings = self._settings(estimator, main, choice)
        settings |= options.record(len(people.samples), inference.failed)
        fit = builder.build(inference.estimates, people.frames[0], people.labels, settings)
        settings["added_terms"] = fit.settings["added_terms"]  # with those of the sample
        notes = [*people.notes, *map(str, fit.warnings), *inference.doubts]
        notes += about_steps(builder.first, main, people.labels, people.earlier, fitter.shown)
        estimates = inference.estimates[MAIN]
        shifts = {t: (gap, self._shift(estimator, t, choice)) for t, gap in choice.rivals.items()}
        if options.se in EVERY_STEP and shifts:
            cut = len(estimates.values) - estimator.parameters(main)
            extra = self._search_variance(estimator, choice, shifts, estimates.covariance, cut)
            inference.estimates[MAIN] = replace(estimates, within=estimates.within + extra)
            notes += [_RIVALS_MATTER] * bool(
                (extra.diagonal() > estimates.se**2 + 1e-12)[:cut].any()
            )
        rivals = {terms: (gap, estimates.values + shift) for terms, (gap, shift) in shifts.items()}
        return Outcome(inference.estimates, main, fit, choice, rivals, notes, settings)

    def _search_variance(
        self,
        estimator: Estimator,
        choice: Choice,
        shifts: Mapping[Terms, tuple[float, Floats]],
        sampling: Floats,
        cut: int,
    ) -> Floats:
        """`cut` is where the structural parameters start; they have a margin of their own."""
        chosen = self._solve(estimator, choice.terms, self._fitter, self.scores(self.first))
        # Under poor overlap, weighted tests are far noisier than an unweighted estimate.
        searches = choice.found if chosen.solution.structure.weights.tilted else choice.precise
        missed = search_variance.of_missed(chosen.main, searches.values(), self.first)
        for block in np.s_[:cut, :cut], np.s_[cut:, cut:]:
            missed[block] = search_variance.with_margin(missed[block], sampling[block])
        # The sets that only add to the chosen one are among the missed effects.
        others = [each for terms, each in shifts.items() if not set(terms) > set(choice.terms)]
        return missed + search_variance.of_rivals(others)

    def _shift(self, estimator: Estimator, terms: Terms, choice: Choice) -> Floats:
        """How far other direct effects move the main quantity, in the first data set."""
        fitter, scores = self._fitter, self.scores(self.first)
        chosen = self._solve(estimator, choice.terms, fitter, scores)
        if len(self.first) > _MOST_KEPT:
            fitter = fitter.fork()  # so that the rival's arrays are not kept
        try:
            rival = self._solve(estimator, terms, fitter, scores, chosen.solution)
        except Error:
            return np.full_like(chosen.main.values, np.nan)
        move = rival.main.values - chosen.main.values
        size = estimator.parameters(chosen.solution)
        for each in (rival, chosen):  # towards a boundary, a parameter can move any distance
            edges = each.solution.structure.maximum.boundary[:size]
            move[len(move) - size :] -= edges @ (edges.T @ move[len(move) - size :])
        return move

    def _settings(self, estimator: Estimator, main: Solution, choice: Choice) -> dict[str, Any]:
        question = self.question
        weighted = self._weighted(estimator, choice.terms) and not question.weighting.randomised
        step_one = "weighted" if weighted else "unweighted"
        return {
            "method": estimator.method,
            "assignment": main.plan.assignment,
            "treatment": self.people.arms.name,
            "confounders": written(question.used),
            "propensity_terms": written(question.weighting.terms),
            "outcome_terms": written(main.plan.spec.terms(self.people.variables[-1])),
            "dif": question.dif,
            "step_one": step_one if METHODS[estimator.method].stepwise else None,
            "missing_items_follow": columns_of(
                t for terms in self.skipping.values() for t in terms
            ),
            "nonresponse_follows": self.people.nonresponse,
            "added_terms": question.added_terms,
        }
