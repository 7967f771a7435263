"""The count family. Its one feature is the log of the mean; `outcomes` holds counts, or NaN."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from causalca.arrays import Floats, Ints
from causalca.engine.family import Family


@dataclass(frozen=True, eq=False)
class Poisson(Family):
    # Outside these two means the inverse link follows its tangent, so it can be negative. The
    # result is a quasi-likelihood, whose score is still (count - mean) * covariate.
    knots: tuple[float, float] | None = None

    def _moments(self, rate: Floats) -> tuple[Floats, Floats, Floats]:
        """The cumulant function, its derivative (the mean) and its second derivative."""
        if self.knots is None:
            mean = np.exp(rate)
            return mean, mean, mean
        inside = rate.clip(*np.log(self.knots))
        slope, beyond = np.exp(inside), rate - inside
        return slope * (1 + beyond + beyond**2 / 2), slope * (1 + beyond), slope

    def _rates(self, theta: Floats, unit: Ints) -> tuple[Floats, Floats]:
        """Log means (states, rows), and each term's covariate (terms, rows)."""
        x = self.design[unit].T[self.column]
        return np.minimum(theta[self.index] @ x, 200.0), x

    def observe(
        self, theta: Floats, unit: Ints, code: Ints, log: Floats, score: Floats, offset: int
    ) -> None:
        (rate, x), y = self._rates(theta, unit), self.outcomes[code, 0]
        cumulant, mean, _ = self._moments(rate[:, None])
        seen, y = ~np.isnan(y), np.nan_to_num(y)
        log += y * rate[:, None] - cumulant * seen - gammaln(y + 1)
        if score.shape[2]:
            score[:, :, offset : offset + len(x)] = (y - mean * seen)[:, :, None] * x

    def inform(self, theta: Floats, unit: Ints, code: Ints, weights: Floats, out: Floats) -> None:
        rate, x = self._rates(theta, unit)
        expected = weights * self._moments(rate)[2] * ~np.isnan(self.outcomes[code, 0])
        np.add.at(out, (self.index[..., None], self.index[:, None]), (expected[:, None] * x) @ x.T)

    def means(self, theta: Floats, unit: Ints) -> tuple[Floats, Floats]:
        rate, x = self._rates(theta, unit)
        _, mean, slope = self._moments(rate)
        return mean[:, None], slope[:, None, None] * x

    def draw(self, theta: Floats, unit: Ints, state: Ints, rng: np.random.Generator) -> Floats:
        rate = self._rates(theta, unit)[0][state, np.arange(len(unit))]
        return rng.poisson(np.exp(rate))[:, None].astype(float)

    def loadings(self) -> Floats:
        return np.ones((1, 1))
