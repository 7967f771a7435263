"""One item's regression on the treatment and the confounders, and its predictions for each arm."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from causalca.arrays import Floats, Ints, chunks
from causalca.classes.binding import answers
from causalca.classes.profiles import margin
from causalca.classes.step import Step
from causalca.data.sample import Sample
from causalca.errors import EstimationError
from causalca.inference.sandwich import Jacobians, Stage, Weights
from causalca.inference.working_models import Categories, Fitted, Numbers, Response, regress


@dataclass(frozen=True, eq=False)
class _Shares(Categories):
    """A multinomial logit for a person who is split among the categories, by `evidence`."""

    def take(self, rows: Ints | slice) -> _Shares:
        return _Shares(self.evidence[:, rows])

    def at(self, logits: Floats) -> Fitted:
        logs = log_softmax(np.vstack([np.zeros(logits.shape[1]), logits]), axis=0)
        means = np.exp(logs)
        return Fitted((self.evidence * logs).sum(0), (self.evidence - means)[1:], means[1:])

    def information(self, fitted: Fitted) -> Floats:
        return self.variances(fitted.means)


class ItemRegression:
    """A logit, log-linear or linear model, fitted by quasi-likelihood.

    A skipped answer is replaced by its expectation given the person's other answers, from the class
    model in `step`. The model has R means: the chances of all categories but the first, or one
    standardised number. `offset` + `loadings` @ means gives the item's own cells.
    """

    def __init__(self, step: Step, item: str, sample: Sample, design: Floats) -> None:
        self.step, self.design = step, design
        equation, self.block, self.unit, _ = next(
            each for each in step.bound.responses() if item in each[0].responses
        )
        response, column = step.model.responses[item], sample.columns[item]
        given = answers(step.model, column, np.arange(len(sample)))
        if response.levels:
            size = len(response.levels)
            cells, self.offset = np.eye(size)[given].T, np.eye(size)[0]
            self.loadings = np.vstack([-np.ones(size - 1), np.eye(size - 1)])
        elif response.scale.link == "log":
            cells, self.offset, self.loadings = (
                given[None],
                np.zeros(1),
                np.array([[response.mean]]),
            )
        else:
            cells, self.offset = given[None], np.array([response.mean])
            self.loadings = np.array([[response.spread]])
        self.skipped = np.flatnonzero(column.codes < 0)
        to_means, own = np.linalg.pinv(self.loadings), margin(equation, item)
        self._from_block = to_means @ own.T
        if len(self.skipped):
            records = step.bound.record[self.skipped]
            by_class = self.block.means(np.append(step.theta, 0.0), self.unit[records])[0]
            cells[:, self.skipped] = np.einsum(
                "rk,kcr,cd->dr", step.posteriors[0][records], by_class, own
            )
        self.values = to_means @ (cells - self.offset[:, None])  # (R, rows)
        self.response: Response = _Shares(cells)
        if not response.levels:
            self.response = Numbers(self.values[0], response.scale.link == "log")

        weights = Weights(sample.weights).among(step.bound.members, sample.frequencies)
        self.people = sample.frequencies * weights.values
        self.maximum, self.fitted = regress(self.response, design, self.people)
        if not self.maximum.converged:
            raise EstimationError(
                f"The regression of '{item}' for `item_effects` did not settle. Look for extreme "
                "values among the confounders, or use adjust='ipw'."
            )
        # On this scale, the inverse is also the covariance that se="hessian" reports.
        self.dispersion = self.response.dispersion(self.fitted, self.people)
        inverse = self.maximum.inverse * self.dispersion
        self.stage = Stage(self._scores, weights, inverse, self._cross)

    def predict(self, design: Floats) -> Floats:
        """The means (R, rows) at a `design` (columns, rows)."""
        return self.response.at(self.maximum.theta.reshape(-1, len(design)) @ design).means

    def jacobian(self, design: Floats, shares: Floats) -> Floats:
        """Of `predict`(design) @ `shares`: (R, parameters)."""
        slopes = (self.response.variances(self.predict(design)) * shares) @ design.T
        return slopes.reshape(len(slopes), -1)

    def through_skipped(self, weights: Floats) -> Floats:
        """How `values` @ each row of `weights` moves with `step`: (R, its rows, parameters)."""
        step = self.step
        theta, size = np.append(step.theta, 0.0), len(step.theta)
        total = np.zeros((len(self.values), len(weights), size))
        for part in chunks(
            len(self.skipped), self._from_block.shape[1] * len(self.block.index) * size
        ):
            rows = self.skipped[part]
            records = step.bound.record[rows]
            by_class, slopes = self.block.means(theta, self.unit[records])
            moves = np.einsum(
                "kcr,kpr->cpr",
                by_class,
                step.bound.likelihood.posterior_slopes(step.theta, records),
            )
            moves += np.einsum(
                "rk,kcpr->cpr", step.posteriors[0][records], self.block.spread_out(slopes, size)
            )
            total += (np.tensordot(self._from_block, moves, 1) @ weights[:, rows].T).swapaxes(1, 2)
        return total

    def _scores(self, rows: Ints) -> Floats:
        scores = self.fitted.residuals[:, None, rows] * self.design[:, rows] / self.dispersion
        return scores.reshape(-1, len(rows)).T

    def _cross(self) -> Jacobians:
        if not len(self.skipped):
            return {}
        moves = self.through_skipped(self.design * self.people / self.dispersion)
        return {self.step.stage: moves.reshape(-1, len(self.step.theta))}
