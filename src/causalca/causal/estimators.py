"""Each `adjust` of `effect`: what it supports, and its class probabilities under each arm."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from causalca.arrays import Floats, Ints, group_sums
from causalca.causal.adjustment import Adjustment, with_given
from causalca.causal.arms import Arms
from causalca.causal.learners import Learner
from causalca.causal.propensity import Scores
from causalca.classes import doubts
from causalca.classes.description import Description, profile_quantity
from causalca.classes.measurement import Fitter
from causalca.classes.prediction import Prediction, standardise
from causalca.classes.structural import Plan, Solution
from causalca.data.sample import Sample
from causalca.inference.sandwich import Jacobians, Quantity, Stage, Weights
from causalca.model.encoding import Encoder
from causalca.model.spec import Spec
from causalca.model.terms import Covariate, Term, columns_of

LINEAR = ("bch", "naive")  # methods whose evidence can be weighted person by person


class Adjust(NamedTuple):
    # From each arm's predictions to the class probabilities, by arm and then by class.
    shares: Callable[[EffectEstimator, Solution, Scores, list[Prediction]], Quantity]
    methods: tuple[str, ...]  # the default first
    options: tuple[str, ...]  # those of `effect` that only some adjustments can honour
    likelihood: bool  # has one, so takes se="hessian"
    weighted: bool  # uses the propensity weights, so their balance matters
    modelled: bool  # its structural model holds the confounders, instead of being weighted
    wording: str  # completes "We adjusted by"
    assumption: str
    class_treatment: bool = False  # class_treatment.py has it too, from `weighted` and `modelled`
    learners: bool = False  # takes scikit-learn models


@dataclass(frozen=True, eq=False)
class EffectEstimator:
    outcome: str
    arms: Arms
    adjust: Adjust
    method: str
    assignment: str | None
    regression: Sequence[Term]
    learner: Learner | None  # in place of the regression

    @property
    def reweights(self) -> bool:
        return not self.adjust.modelled or self.method != "one-step"

    @property
    def _linear(self) -> bool:
        """Whether it is a weighted mean of each person's evidence, which needs no covariate."""
        return not self.adjust.modelled and self.method in LINEAR

    def parameters(self, solution: Solution) -> int:
        return 0

    def plan(self, spec: Spec, adjustments: Mapping[str, Adjustment]) -> Plan:
        own = adjustments[self.outcome]
        if self.adjust.modelled:
            terms = with_given(self.regression, own)
        elif self._linear:
            terms = [(Covariate(self.arms.name),)]
        else:
            terms = own.marginal
        whole = spec.predicting(self.outcome, terms)
        return Plan(whole, (own.step_one,), (own.implied,), self.method, self.assignment)

    def weights(self, scores: Scores) -> Weights:
        if self.adjust.modelled:
            return Weights(scores.sample.weights)
        return scores.weights(self.arms.target)

    def describe(self, solution: Solution, fitter: Fitter, sample: Sample) -> Description:
        return Description.of(solution.measurement(self.outcome), sample)

    def estimate(self, solution: Solution, scores: Scores) -> Quantity:
        step, arms = solution.structure, range(len(self.arms.levels))
        bounds = (step.bound.at(self.arms.name, a) for a in arms)
        predictions = [Prediction(step, bound.memberships, self.outcome) for bound in bounds]
        return self.adjust.shares(self, solution, scores, predictions)

    def details(self, solution: Solution, scores: Scores) -> dict[str, Quantity]:
        step = solution.measurement(self.outcome)
        each = [step.profiles_at(self.arms.name, a) for a in range(len(self.arms.levels))]
        return {"profiles": profile_quantity(step, *map(np.array, zip(*each, strict=True)))}


def _standardised(
    estimator: EffectEstimator, solution: Solution, scores: Scores, predictions: list[Prediction]
) -> Quantity:
    doubts.check_unique(solution.structure)
    return standardise(predictions, scores.population(estimator.arms.target), scores.sample)


def _augmented(
    estimator: EffectEstimator, solution: Solution, scores: Scores, predictions: list[Prediction]
) -> Quantity:
    """AIPW: mean predictions, plus each arm's weighted mean of BCH weight less prediction."""
    sample, arm, each = scores.sample, scores.arm, solution.classifications[estimator.outcome]
    f, rows, record = sample.frequencies, np.arange(len(sample)), each.step.bound.record
    bch, member = each.bch()[record], np.eye(len(predictions))[arm]
    if estimator.learner:
        terms = [
            term for term in estimator.regression if estimator.arms.name not in columns_of([term])
        ]
        x = Encoder(sample.columns, f, each.step.model.spec.nominal).predictors(terms)
        design = x.natural(sample.columns, rows)
        fitted = np.stack(
            [estimator.learner.regress(design, bch, m > 0, sample) for m in member.T], 1
        )
    else:
        fitted = np.stack([prediction.at(rows) for prediction in predictions], 1)
    weights = scores.weights(estimator.arms.target)
    target = scores.population(estimator.arms.target).among(rows >= 0, f)
    people = member.T * (f * weights.values)
    sizes, residuals = people.sum(1), bch - fitted[rows, arm]
    means = np.tensordot(f * target.values, fitted, 1) / f.sum()
    corrections = people @ residuals / sizes[:, None]
    classes, unit = bch.shape[1], np.eye(means.size)

    def terms_of(rows: Ints) -> Floats:
        own = residuals[rows] - corrections[arm[rows]]
        return (member[rows, :, None] * own[:, None]).reshape(len(rows), -1)

    def cross() -> Jacobians:
        weighted = bch[:, :, None] * people.T[:, None]
        sums = group_sums(each.group[record], weighted, len(each.errors))
        products = np.einsum("gka,st->gksat", sums, np.eye(classes))
        return each.bch_cross(products.reshape(*each.errors.shape, -1))

    stages = (
        Stage.mean(lambda r: (fitted[r] - means).reshape(len(r), -1), means.size, target, f),
        Stage(terms_of, weights, np.diag(1 / sizes.repeat(classes)), cross),
    )

    def jacobians() -> Jacobians:
        found = dict.fromkeys(stages, unit)
        if not estimator.learner:
            pairs = zip(predictions, people, strict=True)
            gaps = [p.jacobian(p.shares(f * target.values) - p.shares(w)) for p, w in pairs]
            found[solution.structure.stage] = np.vstack(gaps)
        return found

    return Quantity((means + corrections).ravel(), jacobians, lambda: stages)


_EVERY = ("three-step", "one-step", "two-step", "bch", "naive")
ADJUSTMENTS = {
    "ipw": Adjust(
        _standardised,
        methods=_EVERY,
        options=("stabilize", "truncate"),
        likelihood=True,
        weighted=True,
        modelled=False,
        wording="inverse propensity weighting",
        assumption="The model of the propensity score is right.",
        class_treatment=True,
    ),
    "regression": Adjust(
        _standardised,
        methods=_EVERY,
        options=("outcome_model",),
        likelihood=True,
        weighted=False,
        modelled=True,
        wording="regression, with its predictions averaged over the people",
        assumption="The regressions on the confounders are right.",
        class_treatment=True,
    ),
    "aipw": Adjust(
        _augmented,
        methods=("bch",),
        options=("stabilize", "truncate", "outcome_model"),
        likelihood=False,
        weighted=True,
        modelled=True,
        wording="augmented inverse propensity weighting (doubly robust)",
        assumption="The model of the propensity score or the model of the outcome is right.",
        class_treatment=True,
        learners=True,
    ),
}
