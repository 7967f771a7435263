"""AIC and BIC for the number of classes under weights, strata and clusters.

A pseudo-likelihood gains delta times as much from needless parameters as a likelihood would, where
delta is their design effect. Following Lumley and Scott (2015), each parameter then costs 2 delta
in AIC, and delta log(n / delta) in BIC. Each further class is charged the design effect of the
parameters that it adds. That of the whole model would be too large, since clusters usually differ
far more in their class sizes and item means than in how the items go together.
"""

from collections.abc import Mapping

import numpy as np

from causalca.arrays import Floats, Ints, weighted_square
from causalca.classes.step import Step
from causalca.data.sample import Sample
from causalca.inference.effective_df import whitening
from causalca.inference.survey import total_variance

COLUMNS = ("daic", "dbic", "design_effect")


def design_penalties(steps: Mapping[int, Step], sample: Sample) -> dict[int, dict[str, float]]:
    """By number of classes: what `daic` and `dbic` add to the deviance, and the last delta."""
    penalties: dict[int, dict[str, float]] = {}
    smaller, aic, bic = None, 0.0, 0.0
    for classes, step in sorted(steps.items()):
        added = len(step.theta) - (len(smaller.theta) if smaller else 0)
        delta = _design_effect(step, smaller, added, sample)
        aic += added * delta * 2
        bic += added * delta * max(np.log(step.counts.sum() / delta), 1.0)
        penalties[classes] = {"daic": aic, "dbic": bic, "design_effect": delta}
        smaller = step
    return penalties


def _design_effect(larger: Step, smaller: Step | None, added: int, sample: Sample) -> float:
    """The mean, over the `added` scores of `larger` that those of `smaller` explain least.

    A score's design effect is its variance under the design over the weighted sum of its squares.
    The mean is noisy, so it is taken to be at least Kish's design effect of the weights alone.
    """
    steps, weights = [larger, smaller] if smaller else [larger], larger.weights.values
    people = sample.frequencies * weights

    def terms(rows: Ints) -> tuple[Floats, Floats]:
        scores = np.hstack([step.stage.terms(rows) for step in steps])
        return scores * weights[rows, None], weighted_square(scores.T, people[rows])

    size = len(larger.theta)
    meat, nominal = total_variance(sample, terms, sum(len(step.theta) for step in steps))
    own, earlier = whitening(nominal[:size, :size]), whitening(nominal[size:, size:])
    residuals = np.vstack([own, -earlier @ earlier.T @ nominal[size:, :size] @ own])
    unexplained, directions = np.linalg.eigh(residuals.T @ nominal @ residuals)
    new = np.flatnonzero(unexplained > 1e-8)[-added:]
    scores = residuals @ directions[:, new] / np.sqrt(unexplained[new])
    kish = people @ weights / people.sum()
    return float(max(np.trace(scores.T @ meat @ scores) / max(len(new), 1), kish))
