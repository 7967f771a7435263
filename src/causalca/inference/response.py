"""The chance of responding, whose inverse lets those who responded stand for everyone."""

from typing import NamedTuple

import numpy as np

from causalca.arrays import Floats, Ints, Mask
from causalca.engine.newton import Maximum, maximise
from causalca.engine.regression import Logit

MATERIAL = 0.005  # a share of people who did not respond; fewer are not worth a model
LEAST_CHANCE = 0.01  # caps a weight at 100
_RIDGE = 1e-3  # keeps the logits finite in a group where everyone responded


class ResponseLogit(NamedTuple):
    logit: Logit
    maximum: Maximum

    @classmethod
    def fit(cls, predictors: Floats, responded: Mask, people: Floats) -> ResponseLogit:
        """`predictors` are (rows, columns), without the intercept."""
        design = np.column_stack([np.ones(len(people)), predictors])
        logit = Logit(design, responded.astype(np.int64), 2)
        best = maximise(lambda t: logit.point(t, people, _RIDGE), np.zeros(logit.size), people)
        return cls(logit, best)

    @property
    def chances(self) -> Floats:
        return self.logit.probabilities(self.maximum.theta)[1]

    def criterion(self, penalty: float) -> float:
        """AIC for a `penalty` of 2, and BIC for log n."""
        return penalty * self.logit.size - 2 * self.maximum.point.loglik

    def scores(self, rows: Ints) -> Floats:
        return self.logit.slopes(self.maximum.theta, rows, self.logit.y[rows])

    def slopes(self, rows: Ints) -> Floats:
        """Of the log chance of responding: (rows, parameters)."""
        return self.logit.slopes(self.maximum.theta, rows, np.ones_like(rows))
