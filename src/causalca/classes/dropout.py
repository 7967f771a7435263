"""Who has a distal outcome, so that its estimates can be for everyone.

Dropout may follow the covariates alone, the covariates and the item answers (missing at random), or
the covariates and the class. The last two call for different corrections: among people with the
same answers, only dropout that follows the class leaves a different mix of classes. So each form is
fitted, and AIC chooses. It is more liberal than BIC, which suits weights: a needless term costs
almost no precision, and a missed one is a bias.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from causalca.arrays import Floats, Ints, Mask
from causalca.classes import doubts
from causalca.classes.binding import Bound, answers, bind
from causalca.classes.measurement import Fitter
from causalca.classes.profiles import profile_labels
from causalca.classes.pseudolikelihood import Dropout, two_step
from causalca.classes.step import Step
from causalca.data.columns import Column
from causalca.data.sample import Sample
from causalca.errors import DataError, ModelError
from causalca.inference.response import MATERIAL, ResponseLogit
from causalca.inference.sandwich import Stage, Weights
from causalca.inference.term_selection import select_terms
from causalca.inference.working_models import Categories
from causalca.model.compiler import compile_model
from causalca.model.encoding import Encoder
from causalca.model.spec import Spec
from causalca.model.table import Equation
from causalca.model.terms import (
    Covariate,
    Term,
    columns_of,
    crossed,
    factors_of,
    unique_terms,
    without,
    written,
)

_HAS_OUTCOME = "has the outcome"
_FEW_VALUES = 5  # of an item that gets an effect for each
_AIC = 2.0


def fit_dropouts(
    fitter: Fitter,
    spec: Spec,
    bound: Bound,
    step_one: Mapping[str, Step],
    sample: Sample,
    weights: Weights,
) -> dict[int, Dropout]:
    """For each distal equation in `bound` whose dropout follows something, keyed by its place.

    Terms are chosen on the first sample, and kept for other imputations and for replicates.
    """
    found: dict[int, Dropout] = {}
    if fitter.options.terms == "declared":
        return found
    for place, equation in enumerate(bound.model.distals):
        if not equation.parents or sample.has_any(equation.responses)[bound.members].all():
            continue
        models = _Models(spec, equation, step_one, sample, bound.members, weights)
        key = equation.responses, tuple(spec.covariates)
        if key not in fitter.dropout_terms:
            fitter.dropout_terms[key] = models.choose()
        if terms := fitter.dropout_terms[key]:
            found[place] = models.fit(terms)
    return found


class _Models:
    """Logits for having one outcome, among the people who answered items of each of its parents."""

    def __init__(
        self,
        spec: Spec,
        equation: Equation,
        step_one: Mapping[str, Step],
        sample: Sample,
        members: Mask,
        weights: Weights,
    ) -> None:
        self.spec, self.step_one, self.parents = spec, step_one, equation.parents
        self.name, self.sample = " ~~ ".join(equation.responses), sample
        self.modelled = members.copy()
        for name in self.parents:
            self.modelled &= sample.has_any(spec.variable(name).items)
        self.observed = self.modelled & sample.has_any(equation.responses)
        self.rows = np.flatnonzero(self.modelled)
        self.weights = weights.among(self.modelled, sample.frequencies)
        self.people = sample.frequencies * self.weights.values
        self.own = sample.take(self.rows)
        self.encoder = Encoder(self.own.columns, self.own.frequencies, spec.nominal)
        self.items = [item for name in self.parents for item in spec.variable(name).items]
        self.skipped = [item for item in self.items if not self.own.has_all([item]).all()]

    def choose(self) -> list[Term]:
        if not MATERIAL <= np.average(self.observed, weights=self.people) <= 1 - MATERIAL:
            return []
        factors = factors_of(line.term for line in self.spec.regressions)
        names = self.spec.covariates
        linear = self._estimable([(Covariate(n, "C" if n in factors else None),) for n in names])
        covariates = self._searched(linear)
        items = [self._item_term(item) for item in self.items if item not in self.skipped]
        complete = self._estimable([*covariates, *items])
        skipped: list[Term] = [(Covariate(item),) for item in self.skipped]
        by_answers = [*complete, *skipped]
        forms = [
            (self._logit(terms).criterion(_AIC), terms) for terms in ([], covariates, by_answers)
        ]
        for name in self.parents:
            own: list[Term] = [(Covariate(name),)]
            # The items' own likelihood is no part of that of dropout, given the answers.
            of_items = _aic(self._mixture(name, covariates, None))
            shifts, slopes = (
                [*covariates, *own],
                crossed(own, [term for term in covariates if len(term) == 1]),
            )
            for terms in [shifts, [*shifts, *slopes]] if slopes else [shifts]:
                step = self._mixture(name, covariates, terms)
                if step.maximum.converged and not step.maximum.flat:
                    forms.append((_aic(step) - of_items, terms))
        best = min(forms, key=lambda form: form[0])[1]
        return [*self._searched(complete), *skipped] if best is by_answers else best

    def fit(self, terms: list[Term]) -> Dropout:
        listed = {f"dropout on {self.name}": written(terms)}
        for name in self.parents:
            if name in columns_of(terms):
                return self._by_class(name, terms, listed)
        logit, place = self._logit(terms), (np.cumsum(self.modelled) - 1).clip(0)
        stage = Stage(lambda rows: logit.scores(place[rows]), self.weights, logit.maximum.inverse)

        def slopes(rows: Ints) -> Floats:
            return logit.slopes(place[rows])[:, None]

        chances = logit.chances[place, None]
        return Dropout(self.modelled, self.observed, None, chances, slopes, stage, listed)

    def _by_class(self, name: str, terms: list[Term], listed: Mapping[str, list[str]]) -> Dropout:
        covariates = [term for term in terms if name not in columns_of([term])]
        step = self._mixture(name, covariates, terms)
        doubts.check_converged(step)
        (factor,) = step.bound.distals
        (block,), unit = factor.blocks, factor.units[0][step.bound.record]
        theta = np.append(step.theta, 0.0)

        def slopes(rows: Ints) -> Floats:
            scores = block.table(theta, unit[rows], scores=True, codes=2)[1][:, 1:]
            return block.spread_out(scores, len(step.theta))[:, 0].transpose(2, 0, 1)

        chances = np.exp(block.table(theta, unit, codes=2)[0][:, 1].T)
        return Dropout(self.modelled, self.observed, name, chances, slopes, step.stage, listed)

    def _logit(self, terms: Sequence[Term]) -> ResponseLogit:
        skipped = [name for name in columns_of(terms) if name in self.skipped]
        predictors = self.encoder.predictors(without(terms, skipped))
        x = predictors.matrix(self.own.columns, np.arange(len(self.rows)))
        x = np.hstack([x, *map(self._completed, skipped)])
        return ResponseLogit.fit(x, self.observed[self.rows], self.people[self.rows])

    def _completed(self, item: str) -> Floats:
        """An item's predictor columns, with their expectation given the other answers for a blank.

        With any other filling, people who break off a questionnaire would seem to differ in their
        answers. The standard errors take the filling as known.
        """
        variable = self.spec.variable(item).name
        step = self.step_one[variable]
        cells = np.array([name == item for name, _ in profile_labels(step.model, variable)])
        posterior = step.posteriors[0][step.bound.record[self.rows]]
        expected = posterior @ step.profiles[variable][0][:, cells]
        column = self.sample.columns[item]
        given, answered = answers(step.model, column, self.rows), column.codes[self.rows] >= 0
        if item in step.model.categories:
            return np.where(answered[:, None], np.eye(cells.sum())[given], expected)[:, 1:]
        x = np.where(answered, given, expected[:, 0]) - step.model.responses[item].mean
        return x[:, None] / np.abs(x).max()

    def _mixture(self, name: str, covariates: list[Term], terms: list[Term] | None) -> Step:
        """Two-step estimates, with having the outcome as a distal outcome on `terms`, if any."""
        of_class = self._estimable([*self.spec.observed_terms(name), *covariates])
        spec = self.spec.measurement(name).predicting(name, of_class)
        spec = spec.predicting(_HAS_OUTCOME, terms or [])
        has_outcome = Column(_HAS_OUTCOME, self.observed.astype(np.int64), np.arange(2.0))
        sample = self.sample.with_columns(has_outcome)
        first = self.step_one[name].shared or self.step_one[name]
        model = compile_model(spec, sample.take(self.rows), [first.model])
        bound, free = bind(model, sample.columns, self.modelled), np.arange(model.structural)
        return two_step(bound, sample, self.weights, [first], model.origin(), free)

    def _item_term(self, item: str) -> Term:
        column = self.own.columns[item]
        categories = column.numeric and 2 < len(column.values) <= _FEW_VALUES
        return (Covariate(item, "C" if categories else None),)

    def _searched(self, terms: list[Term]) -> list[Term]:
        if not terms:
            return terms
        response = Categories(np.array([~self.observed, self.observed], float)[:, self.rows])
        return select_terms(terms, response, self.own, self.spec.nominal).terms

    def _estimable(self, terms: list[Term]) -> list[Term]:
        """Without any that is constant, or that earlier ones determine: it would add nothing."""
        terms = unique_terms(terms)
        try:
            self.encoder.predictors(terms)
        except DataError, ModelError:
            earlier = self._estimable(terms[:-1])
            return (
                earlier
                if len(earlier) == len(terms) - 1
                else self._estimable([*earlier, terms[-1]])
            )
        return terms


def _aic(step: Step) -> float:
    return _AIC * len(step.maximum.free) - 2 * step.maximum.point.loglik
