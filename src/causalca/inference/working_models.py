"""Regressions that are quick to fit, for judging which terms a response calls for."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from causalca.arrays import Floats, Ints, Mask, chunks
from causalca.data.columns import Column
from causalca.engine.newton import Maximum, Point, maximise


class Fitted(NamedTuple):
    """Each person's part in a regression with R linear predictors."""

    loglik: Floats  # (rows,)
    residuals: Floats  # (R, rows): its derivatives in the linear predictors
    means: Floats  # (R, rows)


@dataclass(frozen=True, eq=False)
class Categories:
    """A multinomial logit for a category that is observed, or known only through its items.

    Person i contributes log sum_k P(k | x_i) L_ik, the likelihood of two-step estimation (Bakk and
    Kuha, 2018). An observed category has L_ik = 1, and the others 0.
    """

    evidence: Floats  # L, (categories, rows); all 0 for a person whose response is missing

    @classmethod
    def of(cls, column: Column) -> Categories:
        return cls((column.codes == np.arange(len(column.values))[:, None]).astype(float))

    @property
    def known(self) -> Mask:
        return self.evidence.any(0)

    @property
    def predictors(self) -> int:
        return len(self.evidence) - 1

    def take(self, rows: Ints | slice) -> Categories:
        return Categories(self.evidence[:, rows])

    def at(self, logits: Floats) -> Fitted:
        logits = np.vstack([np.zeros(logits.shape[1]), logits])
        prior = np.exp(np.maximum(logits - logits.max(0), -600))
        prior /= prior.sum(0)
        joint = prior * self.evidence
        total = joint.sum(0)
        return Fitted(np.log(total), (joint / total - prior)[1:], prior[1:])

    def variances(self, means: Floats) -> Floats:
        """(R, R, rows): the covariance of the categories' indicators."""
        return np.eye(len(means))[:, :, None] * means - means[:, None] * means

    def information(self, fitted: Fitted) -> Floats:
        """What knowing the category would give, less what its posterior leaves open."""
        return self.variances(fitted.means) - self.variances(fitted.means + fitted.residuals)

    def dispersion(self, fitted: Fitted, people: Floats) -> float:
        return 1.0


@dataclass(frozen=True, eq=False)
class Numbers:
    """A linear or log-linear mean, fitted by quasi-likelihood, so no distribution is assumed."""

    values: Floats  # NaN where missing; about 1 in size
    log_link: bool

    @classmethod
    def of(cls, column: Column, log_link: bool = False) -> Numbers:
        values = column.numbers()
        if log_link:
            return cls(values / (np.nanmean(values) or 1.0), True)
        return cls((values - np.nanmean(values)) / (np.nanstd(values) or 1.0), False)

    @property
    def known(self) -> Mask:
        return ~np.isnan(self.values)

    @property
    def predictors(self) -> int:
        return 1

    def take(self, rows: Ints | slice) -> Numbers:
        return Numbers(self.values[rows], self.log_link)

    def at(self, linear: Floats) -> Fitted:
        if self.log_link:
            means = np.exp(linear.clip(-300, 300))
            return Fitted((self.values * linear - means)[0], self.values - means, means)
        residuals = self.values - linear
        return Fitted(-(residuals[0] ** 2) / 2, residuals, linear)

    def variances(self, means: Floats) -> Floats:
        return (means if self.log_link else np.ones_like(means))[None]

    def information(self, fitted: Fitted) -> Floats:
        return self.variances(fitted.means)

    def dispersion(self, fitted: Fitted, people: Floats) -> float:
        """How much more the response varies than `variances` says."""
        expected = people @ self.variances(fitted.means)[0, 0]
        return max(float(people @ fitted.residuals[0] ** 2 / expected), 1e-12)


type Response = Categories | Numbers


def regress(response: Response, x: Floats, people: Floats) -> tuple[Maximum, Fitted]:
    """The weighted fit on the design `x` (columns, rows), and each person's part in it."""
    count, width = response.predictors, len(x)

    def point(theta: Floats) -> Point:
        loglik, gradient = 0.0, np.zeros((count, width))
        information = np.zeros((count, width, count, width))
        for part in chunks(len(people), width + count**2):
            own, design, weights = response.take(part), x[:, part], people[part]
            fitted = own.at(theta.reshape(count, width) @ design)
            loglik += float(weights @ fitted.loglik)
            gradient += (fitted.residuals * weights) @ design.T
            curvature = own.information(fitted) * weights
            for a, b in zip(*np.tril_indices(count), strict=True):
                information[a, :, b] += (design * curvature[a, b]) @ design.T
                information[b, :, a] = information[a, :, b]
        square = information.reshape(theta.size, theta.size)
        return Point(loglik, loglik, gradient.ravel(), square, square)

    best = maximise(point, np.zeros(count * width), people)
    return best, response.at(best.theta.reshape(count, width) @ x)
