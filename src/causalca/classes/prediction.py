"""Class probabilities that a structural model predicts, and their means over a population."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import softmax

from causalca.arrays import Floats, Ints, distinct
from causalca.classes.conditioning import descendants
from causalca.classes.step import Step
from causalca.data.sample import Sample
from causalca.engine.factors import Evidence, Factor, Items, Membership
from causalca.engine.family import Family
from causalca.engine.likelihood import Likelihood, Records
from causalca.engine.runtime import Once
from causalca.inference.sandwich import Jacobians, Quantity, Stage, Weights


class Prediction:
    """P(classes | covariates) for some class variables jointly, with the others summed out.

    `memberships` may hold other covariate values than the step was fitted with. The prediction is
    also conditional on the distal outcomes that are `given`.
    """

    def __init__(
        self,
        step: Step,
        memberships: Sequence[Membership],
        *variables: str,
        given: Sequence[Items] = (),
    ) -> None:
        model, self.step = step.model, step
        self.wanted = [model.spec.names.index(name) for name in variables]
        last = max([*self.wanted, *(v for factor in given for v in factor.scope)])
        self.beta, memberships = step.theta[: model.structural], memberships[: last + 1]
        keys = [factor.unit for factor in memberships]
        keys += [key.astype(np.int64) for factor in given for key in (*factor.units, *factor.codes)]
        example, unit = distinct(keys, len(step.counts))
        self.unit = unit[step.bound.record]  # people outside the step never have weight
        self.factors: tuple[Membership | Items, ...] = tuple(
            factor.take(example) for factor in memberships
        )
        self.factors += tuple(factor.take(example) for factor in given)
        self.conditional = bool(given)
        self.classes = tuple(model.classes.values())[: len(memberships)]
        self.shape = len(example), *(self.classes[v] for v in self.wanted)
        if len(variables) == 1:
            likelihood = Likelihood(self.classes, self.factors, len(self.beta), len(example))
            self.values = likelihood.posteriors(self.beta)[self.wanted[0]]
        else:
            logs = [records.loglik for _, records in self._each_cell(scores=False)]
            self.values = softmax(np.concatenate(logs).reshape(len(example), -1), axis=1)

    def _each_cell(self, scores: bool) -> Iterator[tuple[Ints, Records]]:
        """The likelihood of knowing the classes, with a record for each unit and each cell."""
        unit, *known = np.indices(self.shape).reshape(len(self.shape), -1)
        factors: list[Factor] = [factor.take(unit) for factor in self.factors]
        for v, entry in zip(self.wanted, known, strict=True):
            factors.append(Evidence.fixed(v, (np.eye(self.classes[v]) - 1) * 1000, entry))
        likelihood = Likelihood(self.classes, tuple(factors), len(self.beta), len(unit))
        parts = likelihood.chunks(np.arange(len(unit)), scores)
        return ((rows, likelihood.at(self.beta, rows, scores)) for rows in parts)

    def at(self, rows: Ints) -> Floats:
        return self.values[self.unit[rows]]

    def shares(self, people: Floats) -> Floats:
        """Each unit's share of a population, given each row's weight in it."""
        return np.bincount(self.unit, people, len(self.values)) / people.sum()

    def jacobian(self, shares: Floats) -> Floats:
        """Of the values summed over units, with `shares` (units,) or (units, cells)."""
        cells = self.values.shape[1]
        weights = self.values * shares.reshape(len(shares), -1)
        jacobian = np.zeros((cells, len(self.step.theta)))
        for rows, records in self._each_cell(scores=True):
            unit, cell = np.divmod(rows, cells)
            own = (cell == np.arange(cells)[:, None]) * weights[unit, cell]
            if self.conditional:  # less the score of what is given, which is the cells' mean score
                own -= weights[unit].T * self.values[unit, cell]
            jacobian[:, : len(self.beta)] += own @ records.score.T
        return jacobian


def as_observed(step: Step, *variables: str) -> Prediction:
    """The prediction from everyone's own covariates.

    One that is an outcome of an earlier class variable tells of that class, so it is given too.
    """
    spec, given = step.model.spec, []
    for equation, factor in zip(step.model.distals, step.bound.distals, strict=True):
        later = {name for response in equation.responses for name in descendants(spec, response)}
        if equation.parents and later.intersection(variables):
            given.append(factor)
    return Prediction(step, step.bound.memberships, *variables, given=given)


def standardise(predictions: Sequence[Prediction], target: Weights, sample: Sample) -> Quantity:
    """The predictions' means over the target population, one after another."""
    step = predictions[0].step
    target = target.among(step.bound.members, sample.frequencies)
    shares = [each.shares(sample.frequencies * target.values) for each in predictions]
    pairs = list(zip(predictions, shares, strict=True))
    values = np.concatenate([share @ each.values for each, share in pairs])

    @Once
    def jacobians() -> Jacobians:
        found = {step.stage: np.vstack([each.jacobian(share) for each, share in pairs])}
        if any(len(each.values) > 1 for each in predictions):
            # The covariates that are averaged over were sampled too.
            def residuals(rows: Ints) -> Floats:
                return np.hstack([each.at(rows) for each in predictions]) - values

            sampled = Stage.mean(residuals, len(values), target, sample.frequencies)
            found[sampled] = np.eye(len(values))
        return found

    return Quantity(values, jacobians, lambda: (step.stage,))


def class_means(step: Step, block: Family, unit: Ints, cells: Floats, sample: Sample) -> Quantity:
    """A distal outcome in each class, averaged over everyone's covariates.

    `cells` maps the block's means to the outcome's.
    """
    theta, shares = np.append(step.theta, 0.0), np.bincount(unit, step.counts) / step.counts.sum()
    mean, slopes = block.average(theta, shares)
    values = (mean @ cells).ravel()

    def residuals(rows: Ints) -> Floats:
        each = block.means(theta, unit[step.bound.record[rows]])[0].transpose(2, 0, 1) @ cells
        return each.reshape(len(rows), -1) - values

    @Once
    def jacobians() -> Jacobians:
        sampled = Stage.mean(residuals, len(values), step.weights, sample.frequencies)
        return {
            step.stage: (cells.T @ slopes).reshape(len(values), -1),
            sampled: np.eye(len(values)),
        }

    return Quantity(values, jacobians, lambda: (step.stage,))
