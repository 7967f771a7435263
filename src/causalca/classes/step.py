"""One maximised likelihood, and what can be read from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from causalca.arrays import Floats, Ints
from causalca.classes.binding import Bound
from causalca.classes.profiles import profiles
from causalca.data.sample import Sample
from causalca.engine.likelihood import Pseudocounts, prior_variance
from causalca.engine.logit import Block
from causalca.engine.multistart import Search
from causalca.engine.newton import Maximum, maximise
from causalca.inference.sandwich import Jacobians, Stage, Weights
from causalca.model.table import Model


@dataclass(frozen=True, eq=False)
class Step:
    bound: Bound
    weights: Weights
    counts: Floats  # the weight of each of the bound model's records
    maximum: Maximum
    search: Search | None = None
    # Methods that fix an earlier step say how their terms and cross-derivatives are found.
    terms: Callable[[Ints], Floats] | None = None
    cross: Callable[[], Jacobians] = dict
    shared: Step | None = None  # the step of several tied variables, if this is one's part of it
    prior: Sequence[Pseudocounts] = ()
    untilted: Floats | None = None  # the counts under the survey weights alone, if they differ
    _profiles_at: dict[tuple[str, int], tuple[Floats, Floats]] = field(
        default_factory=dict, init=False
    )

    @property
    def model(self) -> Model:
        return self.bound.model

    @property
    def theta(self) -> Floats:
        return self.maximum.theta

    @cached_property
    def stage(self) -> Stage:
        if self.shared:
            return self.shared.stage
        # Without the prior's own variance, a cell that only it fills would look certain.
        cells = [each for each in self.prior if isinstance(each.block, Block)]
        noise, terms = prior_variance(self.theta, cells) if cells else 0.0, self.terms
        return Stage(terms or self._scores, self.weights, self.maximum.inverse, self.cross, noise)

    @cached_property
    def _scorer(self) -> Callable[[Ints], Floats]:
        return self.bound.likelihood.scorer(self.theta)

    def _scores(self, rows: Ints) -> Floats:
        # People outside the step have no weight, so any record will do for them.
        return self._scorer(self.bound.record[rows])

    @cached_property
    def _classified(self) -> list[Floats]:
        return self.bound.likelihood.classify(self.theta)

    @property
    def posteriors(self) -> list[Floats]:
        """For each class variable, (records, classes)."""
        return self._classified[:-1]

    @property
    def entropy(self) -> float:
        return float(self._classified[-1] @ self.counts)

    @cached_property
    def profiles(self) -> dict[str, tuple[Floats, Floats]]:
        """With DIF, averaged over the people whom the class sizes describe."""
        counts = self.counts if self.untilted is None else self.untilted
        return {
            name: profiles(self.bound, self.theta, name, counts)
            for name, items in self.model.measurements.items()
            if items
        }

    def in_sample(self, sample: Sample) -> Step:
        """The sample's own model of class, where the weights stood for another population."""
        bound, free = self.bound, np.arange(self.model.structural)
        weights = Weights(sample.weights).among(bound.members, sample.frequencies)
        counts, start = bound.totals(sample.frequencies * weights.values), self.theta.copy()
        start[free] = self.maximum.restart()[free]
        best = maximise(
            lambda t: bound.likelihood.point(t, counts, self.prior), start, counts, free
        )
        through_items = -best.point.information * (np.arange(len(start)) >= len(free))
        return Step(
            bound,
            weights,
            counts,
            best,
            cross=lambda: {self.stage: through_items},
            prior=self.prior,
        )

    def profiles_at(self, covariate: str, code: int) -> tuple[Floats, Floats]:
        """A lone variable's, with everyone at one value. Imputations often share a step."""
        if (covariate, code) not in self._profiles_at:
            bound, name = self.bound.at(covariate, code), self.model.spec.names[0]
            self._profiles_at[covariate, code] = profiles(bound, self.theta, name, self.counts)
        return self._profiles_at[covariate, code]
