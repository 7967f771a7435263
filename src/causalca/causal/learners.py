"""Cross-fitted nuisance models from scikit-learn."""

from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from sklearn.base import clone
lazy from sklearn.utils.validation import has_fit_parameter

from causalca.arrays import Floats, Ints, Mask
from causalca.data.sample import Sample
from causalca.errors import EstimationError, OptionError


def is_learner(value: Any) -> bool:
    return hasattr(value, "fit") and hasattr(value, "get_params") and not isinstance(value, type)


@dataclass(frozen=True)
class Learner:
    """Each person's prediction comes from a fit to the other folds. Clusters stay together."""

    estimator: Any
    folds: int
    seed: int

    def classify(self, x: Floats, arm: Ints, sample: Sample) -> Floats:
        """(rows, arms)."""
        if not hasattr(self.estimator, "predict_proba"):
            raise OptionError("`propensity_model` must be a classifier with predict_proba.")
        out = np.empty((len(x), arm.max() + 1))
        for held in self._folds(sample):
            fitted = self._fit(x, arm, ~held, sample)
            if len(fitted.classes_) < out.shape[1]:
                raise EstimationError("An arm is too small to appear in every fold. Lower `folds`.")
            out[held] = fitted.predict_proba(x[held])
        return out

    def regress(self, x: Floats, y: Floats, members: Mask, sample: Sample) -> Floats:
        """Predictions for everyone of shares `y` (rows, classes), learnt from the `members`."""
        if hasattr(self.estimator, "predict_proba"):
            raise OptionError("`outcome_model` must be a regressor, since BCH weights are numbers.")
        out = np.empty_like(y)
        for held in self._folds(sample):
            for k in range(y.shape[1]):
                out[held, k] = self._fit(x, y[:, k], members & ~held, sample).predict(x[held])
        return out + (1 - out.sum(1, keepdims=True)) / y.shape[1]

    def _folds(self, sample: Sample) -> list[Mask]:
        unit = sample.clusters.of_row if sample.clusters else np.arange(len(sample))
        fold = np.random.default_rng([self.seed, 3]).permutation(unit.max() + 1)[unit] % self.folds
        return [fold == number for number in np.unique(fold)]

    def _fit(self, x: Floats, y: np.ndarray, train: Mask, sample: Sample) -> Any:
        estimator = clone(self.estimator)
        unseeded = [
            k for k, v in estimator.get_params().items() if k.endswith("random_state") and v is None
        ]
        estimator.set_params(**dict.fromkeys(unseeded, self.seed % 2**32))
        weights = (sample.frequencies * sample.weights)[train]
        x, y, weights = x[train][weights > 0], y[train][weights > 0], weights[weights > 0]
        if not len(y):
            raise EstimationError("An arm is too small to appear in every fold. Lower `folds`.")
        keywords = {"sample_weight": weights / weights.mean()} if np.ptp(weights) else {}
        name = type(estimator).__name__
        if keywords and not has_fit_parameter(estimator, "sample_weight"):
            raise OptionError(
                f"{name} takes no sample_weight, which survey weights and the bootstrap need. Use "
                "an estimator that does."
            )
        try:
            return estimator.fit(x, y, **keywords)
        except ValueError as error:
            raise EstimationError(f"{name} could not be fitted: {error}") from error
