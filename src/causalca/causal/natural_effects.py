"""Natural direct and indirect effects: their structural model, and u(z, z') from its fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit

from causalca.causal.adjustment import Adjustment, with_given
from causalca.causal.arms import Arms
from causalca.causal.mediation_formula import Formula
from causalca.causal.propensity import Scores
from causalca.classes import doubts
from causalca.classes.description import Description
from causalca.classes.measurement import Fitter
from causalca.classes.prediction import Prediction, standardise
from causalca.classes.step import Step
from causalca.classes.structural import Plan, Solution
from causalca.data.sample import Sample
from causalca.engine.runtime import Once
from causalca.inference.sandwich import Jacobians, Quantity, Stage, Weights, added, chained
from causalca.model.spec import ClassVariable, Spec
from causalca.model.table import INTERCEPT, Parameter
from causalca.model.terms import Covariate, Term

_HIDDEN = "hidden confounder"


@dataclass(frozen=True)
class Hidden:
    """An unmeasured binary cause of both classes, independent of the treatment and confounders."""

    prevalence: float
    mediator: tuple[float, ...]  # its log odds ratio for each class
    outcome: tuple[float, ...]


@dataclass(frozen=True)
class MediationEstimator:
    mediator: str
    outcome: str
    arms: Arms
    method: str
    assignment: str | None
    mediator_terms: tuple[Term, ...]
    outcome_terms: tuple[Term, ...]
    distribution: str | None  # of a numeric mediator: observed or parametric
    hidden: Hidden | None = None

    @property
    def reweights(self) -> bool:
        return self.method != "one-step"

    def parameters(self, solution: Solution) -> int:
        return solution.structure.model.structural

    def plan(self, spec: Spec, adjustments: Mapping[str, Adjustment]) -> Plan:
        names, parts = (self.mediator, self.outcome), list(adjustments.values())
        whole = spec
        terms: Sequence[Term]
        for name, terms in zip(names, (self.mediator_terms, self.outcome_terms), strict=True):
            for part in parts:
                terms = with_given(terms, part)
            whole = whole.predicting(name, terms)
        fixed = []
        if hidden := self.hidden:
            # The confounder is one more class variable, with no items and known coefficients.
            whole = replace(whole, variables=(ClassVariable(_HIDDEN, 2, ()), *whole.variables))
            fixed.append((Parameter((_HIDDEN,), (1,), INTERCEPT), float(logit(hidden.prevalence))))
            for name, logs in zip(names, (hidden.mediator, hidden.outcome), strict=True):
                whole = whole.predicting(name, [(Covariate(_HIDDEN),)])
                for k in range(1, len(logs)):
                    parameter = Parameter((name,), (k,), INTERCEPT, ((_HIDDEN, 1),))
                    fixed.append((parameter, logs[k] - logs[0]))
        step_one, implied = tuple(p.step_one for p in parts), tuple(p.implied for p in parts)
        return Plan(whole, step_one, implied, self.method, self.assignment, tuple(fixed))

    def weights(self, scores: Scores) -> Weights:
        return Weights(scores.sample.weights)

    def describe(self, solution: Solution, fitter: Fitter, sample: Sample) -> Description:
        if self.hidden:
            return Description.of(solution.step_one[self.mediator], sample)
        return Description.of_steps(solution, fitter, sample)

    def estimate(self, solution: Solution, scores: Scores) -> Quantity:
        """The main quantity is u, followed by the structural parameters."""
        step, sample = solution.structure, scores.sample
        doubts.check_unique(step)
        if self.distribution == "observed":
            return self._over_observed_values(step, scores)
        formula = self.formula(step)
        each, size = formula.evaluate(), len(formula.beta)
        u = formula.shares @ each

        @Once
        def jacobians() -> Jacobians:
            own = np.vstack([formula.jacobian(), np.eye(size)])
            found = {step.stage: np.pad(own, ((0, 0), (0, len(step.theta) - size)))}
            if len(each) > 1:  # the covariates that are averaged over were sampled too
                unit = formula.unit[step.bound.record]
                mean = Stage.mean(
                    lambda r: each[unit[r]] - u, len(u), step.weights, sample.frequencies
                )
                found[mean] = np.eye(len(own), len(u))
            return found

        return Quantity(np.append(u, formula.beta), jacobians, lambda: (step.stage,))

    def _over_observed_values(self, step: Step, scores: Scores) -> Quantity:
        """u without a model of the mediator's distribution:

            u(z, t) = sum_i w_i P(outcome | z, M_i, C_i) / sum_i w_i,

        over the people of arm t, whose inverse propensity weights w make them stand for everyone.
        """
        sample, arms = scores.sample, range(len(self.arms.levels))
        bounds = [step.bound.at(self.arms.name, z) for z in arms]
        predictions = [Prediction(step, bound.memberships, self.outcome) for bound in bounds]
        weights = scores.weights(None)
        by_arm = [
            standardise(predictions, weights.among(scores.arm == t, sample.frequencies), sample)
            for t in arms
        ]
        beta = step.theta[: step.model.structural]
        size = len(arms) * len(by_arm[0].values)
        places = np.arange(size).reshape(len(arms), len(arms), -1)  # z, t, class
        placing = [np.eye(size + len(beta))[:, places[:, t].ravel()] for t in arms]
        values = np.append(np.zeros(size), beta)
        for t in arms:
            values += placing[t] @ by_arm[t].values

        @Once
        def jacobians() -> Jacobians:
            own = np.zeros((len(values), len(step.theta)))
            own[size:, : len(beta)] = np.eye(len(beta))
            parts = (chained(placing[t], by_arm[t].jacobians()) for t in arms)
            return added({step.stage: own}, *parts)

        return Quantity(values, jacobians, lambda: tuple(jacobians()))

    def formula(self, step: Step) -> Formula:
        names, observed = (self.mediator, self.outcome), self.distribution == "observed"
        return Formula.of(step.bound, step.theta, step.counts, self.arms, names, observed)

    def details(self, solution: Solution, scores: Scores) -> dict[str, Quantity]:
        return {}
