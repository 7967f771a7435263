"""The continuous family: a multivariate normal, summed over the responses that are missing.

A row of `features` is (a, -1) for the mean of response a, or (a, b) for a variance or covariance.
`outcomes` holds rows of responses, with NaN for those missing. Parameters are in units of `spread`.
"""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from causalca.arrays import Floats, Ints, Mask, distinct
from causalca.engine.family import Family, OutOfBounds

LEAST_VARIANCE = 1e-6  # as a share of the response's own; below it, a class has collapsed


@dataclass(frozen=True, eq=False)
class Normal(Family):
    spread: Floats

    @cached_property
    def patterns(self) -> tuple[Mask, Ints]:
        """The distinct sets of observed responses, the whole set last, and each code's set."""
        seen = np.vstack([~np.isnan(self.outcomes), np.ones(len(self.spread), bool)])
        example, which = distinct(list(seen.T.astype(np.int64)), len(seen))
        return seen[example], which[:-1]

    @cached_property
    def centre(self) -> Floats:
        """Near each response's mean, in units of `spread`."""
        return (
            np.nansum(self.outcomes, 0)
            / np.maximum((~np.isnan(self.outcomes)).sum(0), 1)
            / self.spread
        )

    @cached_property
    def _terms(self) -> tuple[Ints, Ints, Mask, Floats]:
        """Each term's pair of responses, whether it is for a mean, and a half for variances."""
        a, b = self.features[self.feature].astype(np.int64).T
        return a, b, b < 0, np.where(a == b, 0.5, 1.0)

    def _moments(self, theta: Floats) -> tuple[Floats, Floats]:
        """Each state's coefficients (responses, columns) and covariance matrix."""
        (a, b, mean, _), values, size = self._terms, theta[self.index], len(self.spread)
        coefficients = np.zeros((len(values), size, self.design.shape[1]))
        states = np.arange(len(values))[:, None]
        np.add.at(coefficients, (states, a[mean], self.column[mean]), values[:, mean])
        covariance = np.zeros((len(values), size, size))
        covariance[:, a[~mean], b[~mean]] = covariance[:, b[~mean], a[~mean]] = values[:, ~mean]
        if not np.linalg.eigvalsh(covariance).min() > LEAST_VARIANCE:
            raise OutOfBounds
        return coefficients, covariance

    def _residuals(self, theta: Floats, unit: Ints, code: Ints) -> tuple[Floats, Floats, Floats]:
        """Log densities (states, rows), the precision times the residuals (states, responses,
        rows), and each pattern's precision, with zeros for missing responses.
        """
        (coefficients, covariance), (seen, pattern) = self._moments(theta), self.patterns
        both = seen[:, :, None] & seen[:, None]
        filled = np.where(both, covariance[:, None], np.eye(len(self.spread)))
        precision = np.linalg.inv(filled) * both
        scaling = seen @ np.log(2 * np.pi * self.spread**2)
        # Where all rows share a pattern or a unit, one stands for them all.
        pattern = pattern[code if len(seen) > 1 else code[:1]]
        x = self.design if len(self.design) == 1 else self.design[unit]
        y = self.outcomes.take(code, 0).T / self.spread[:, None]
        y[np.isnan(y)] = 0.0
        residual = y - coefficients @ x.T
        own = precision.transpose(0, 2, 3, 1).take(pattern, 3)
        pulled = (own * residual[:, None]).sum(2)
        constant = (np.linalg.slogdet(filled)[1] + scaling)[:, pattern]
        return -((residual * pulled).sum(1) + constant) / 2, pulled, precision

    def observe(
        self, theta: Floats, unit: Ints, code: Ints, log: Floats, score: Floats, offset: int
    ) -> None:
        a, b, mean, half = self._terms
        terms = offset + np.arange(len(a))
        for answer, codes in enumerate(code):
            density, z, precision = self._residuals(theta, unit, codes)
            log[:, answer] += density
            if score.shape[2]:
                own, c, d = score[:, answer], a[~mean], b[~mean]
                own[:, terms[mean]] = z[:, a[mean]] * self.design[unit].T[self.column[mean]]
                expected = precision[:, :, c, d].swapaxes(1, 2).take(self.patterns[1][codes], 2)
                own[:, terms[~mean]] = half[~mean, None] * (z[:, c] * z[:, d] - expected)

    def inform(self, theta: Floats, unit: Ints, code: Ints, weights: Floats, out: Floats) -> None:
        (a, b, mean, half), pattern = self._terms, self.patterns[1][code]
        _, pulled, precisions = self._residuals(theta, unit, code)
        local = np.zeros((len(weights), len(a), len(a)))
        m, q, c, d, h = a[mean], self.column[mean], a[~mean], b[~mean], half[~mean]
        means, others = np.flatnonzero(mean), np.flatnonzero(~mean)
        for number in (present := np.flatnonzero(np.bincount(pattern))):
            rows = pattern == number if len(present) > 1 else slice(None)
            x, z, w = self.design[unit[rows]].T, pulled[..., rows], weights[:, None, rows]
            p, xx, xz = precisions[:, number], (x * w) @ x.T, (x * w) @ z.swapaxes(1, 2)
            zz = (z * w) @ z.swapaxes(1, 2)
            mixed = h * (_at(p, m, c) * _at(xz, q, d) + _at(p, m, d) * _at(xz, q, c))
            rest = zz - xx[:, :1, :1] * p / 2
            pairs = sum(
                _at(rest, i, k) * _at(p, j, n)
                for i, j in ((c, d), (d, c))
                for k, n in ((c, d), (d, c))
            )
            local[:, means[:, None], means] += _at(p, m, m) * _at(xx, q, q)
            local[:, means[:, None], others] += mixed
            local[:, others[:, None], means] += mixed.swapaxes(1, 2)
            local[:, others[:, None], others] += np.outer(h, h) * pairs
        np.add.at(out, (self.index[..., None], self.index[:, None]), local)

    def means(self, theta: Floats, unit: Ints) -> tuple[Floats, Floats]:
        slopes = self.loadings()[:, self.feature, None] * self.design[unit].T[self.column]
        values = np.tensordot(theta[self.index], slopes, (1, 1))
        return values, np.broadcast_to(slopes, (len(self.index), *slopes.shape))

    def draw(self, theta: Floats, unit: Ints, state: Ints, rng: np.random.Generator) -> Floats:
        coefficients, covariance = self._moments(theta)
        out = rng.standard_normal((len(unit), len(self.spread)))
        for g, root in enumerate(np.linalg.cholesky(covariance)):
            rows = state == g
            out[rows] = out[rows] @ root.T + self.design[unit[rows]] @ coefficients[g].T
        return out * self.spread

    def loadings(self) -> Floats:
        a, b = self.features.T
        return self.spread[:, None] * ((a == np.arange(len(self.spread))[:, None]) & (b < 0))


class LeastSquares(Normal):
    """Scores for the means as if every variance were 1, and the usual ones for the variances.

    They are estimating equations, and not the derivatives of the log density. The variances'
    equations are taken not to move with the means, which holds at the true means.
    """

    @classmethod
    def like(cls, block: Normal) -> LeastSquares:
        return cls(*(getattr(block, field.name) for field in fields(block)))

    def _unit_variances(self, theta: Floats) -> Floats:
        a, b, mean, _ = self._terms
        theta = theta.copy()
        theta[self.index[:, ~mean]] = (a == b)[~mean]
        return theta

    def observe(
        self, theta: Floats, unit: Ints, code: Ints, log: Floats, score: Floats, offset: int
    ) -> None:
        super().observe(theta, unit, code, log, score, offset)
        if score.shape[2]:
            means, plain = offset + np.flatnonzero(self._terms[2]), np.empty_like(score)
            super().observe(self._unit_variances(theta), unit, code, log.copy(), plain, offset)
            score[:, :, means] = plain[:, :, means]

    def inform(self, theta: Floats, unit: Ints, code: Ints, weights: Floats, out: Floats) -> None:
        mean = self._terms[2]
        for terms, at in (mean, self._unit_variances(theta)), (~mean, theta):
            whole, own = np.zeros_like(out), np.unique(self.index[:, terms])
            super().inform(at, unit, code, weights, whole)
            out[np.ix_(own, own)] += whole[np.ix_(own, own)]


def _at(matrices: Floats, rows: Ints, columns: Ints) -> Floats:
    return matrices[:, rows[:, None], columns]
