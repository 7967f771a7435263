"""The one sandwich: every stage's estimating functions, stacked."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from causalca.arrays import Floats, Ints, Mask
from causalca.data.sample import Sample
from causalca.errors import EstimationError
from causalca.inference.effective_df import ClusterShares
from causalca.inference.leverage import Block, Leverage
from causalca.inference.survey import total_variance

EVERY_STEP = ("full", "linearized")  # the values of `se` whose sandwich stacks every stage


@dataclass(frozen=True, eq=False)
class Weights:
    """Each person's weight in a stage. Estimated weights name the stage that they come from."""

    values: Floats
    source: Stage | None = None
    slopes: Callable[[Ints], Floats] | None = None  # of log(values) in the source's parameters
    tilted: bool = False  # towards a population that the sample does not stand for

    def among(self, members: Mask, frequencies: Floats) -> Weights:
        """Zero for everyone else, and scaled to sum to the number of members."""
        values = self.values * members
        if (total := frequencies @ values) <= 0:
            raise EstimationError("Everyone in one step has a weight of 0. Check the weights.")
        return replace(self, values=values * (frequencies @ members / total))


@dataclass(frozen=True, eq=False)
class Stage:
    """Parameters that solve: the sum over people of weight * terms = 0."""

    terms: Callable[[Ints], Floats]  # (rows, parameters)
    weights: Weights
    inverse: Floats  # of minus the sum's derivative in its own parameters
    derivatives: Callable[[], Jacobians] = dict  # the sum's, in earlier stages' parameters
    noise: Floats | float = 0.0  # a covariance of the sum that no one person's terms carry
    is_mean: bool = False  # its parameters are weighted means over everyone

    @cached_property
    def cross(self) -> Jacobians:
        return self.derivatives()

    @classmethod
    def mean(
        cls, residuals: Callable[[Ints], Floats], size: int, weights: Weights, frequencies: Floats
    ) -> Stage:
        """A weighted mean over people, given each one's departure from it."""
        return cls(residuals, weights, np.eye(size) / (frequencies @ weights.values), is_mean=True)


Jacobians = Mapping[Stage, Floats]


@dataclass(frozen=True, eq=False)
class Quantity:
    """Some estimates, as a function of the stages' parameters."""

    values: Floats
    jacobians: Callable[[], Jacobians]  # called only if standard errors are wanted
    last: Callable[[], tuple[Stage, ...]]  # the stages of the last step
    joint: bool = True  # whether covariances are needed, or only variances


def added(*parts: Jacobians) -> dict[Stage, Floats]:
    total: dict[Stage, Floats] = {}
    for stage, jacobian in (pair for part in parts for pair in part.items()):
        total[stage] = total.get(stage, 0.0) + jacobian
    return total


def chained(matrix: Floats, jacobians: Jacobians) -> dict[Stage, Floats]:
    return {stage: matrix @ jacobian for stage, jacobian in jacobians.items()}


class Sandwich:
    """Unless it is `full`, each of its stages takes every other as known.

    If it is `corrected`, the meat allows for the leverage of any clusters.
    """

    def __init__(
        self, stages: Iterable[Stage], sample: Sample, full: bool = True, corrected: bool = False
    ) -> None:
        self._sample, self._full = sample, full
        self._place: dict[Stage, slice] = {}  # earlier stages first
        self._width = 0
        for stage in stages:
            self._stack(stage)
        self.leverage = None
        if corrected and sample.clusters:
            blocks = [Block(place, s.weights.values, s.is_mean) for s, place in self._place.items()]
            self.leverage = Leverage(sample, self._terms, blocks)

    def _stack(self, stage: Stage) -> None:
        if stage not in self._place:
            for earlier in (*stage.cross, stage.weights.source) if self._full else ():
                if earlier:
                    self._stack(earlier)
            self._place[stage] = slice(self._width, self._width + len(stage.inverse))
            self._width += len(stage.inverse)

    def _terms(self, rows: Ints) -> Floats:
        """The stacked, weighted estimating function: (rows, width)."""
        stacked = np.empty((len(rows), self._width))
        for stage, place in self._place.items():
            stacked[:, place] = stage.terms(rows) * stage.weights.values[rows, None]
        return stacked

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        """The meat, and the derivatives of every sum that act through its weights."""
        sources = [s.weights.source for s in self._place if self._full and s.weights.source]
        reach = max((self._place[source].stop for source in sources), default=0)

        def terms(rows: Ints) -> tuple[Floats, Floats]:
            stacked, through = self._terms(rows), np.zeros((self._width, reach))
            for stage, place in self._place.items():
                weights = stage.weights
                if reach and weights.source and weights.slopes:
                    slopes = weights.slopes(rows) * self._sample.frequencies[rows, None]
                    through[place, self._place[weights.source]] = stacked[:, place].T @ slopes
            return stacked, through

        meat, through = total_variance(self._sample, terms, self._width)
        if self.leverage:
            correction = self.leverage.correction()
            meat = correction @ meat @ correction.T
        for stage, place in self._place.items() if self._full else ():
            meat[place, place] += stage.noise
        return meat, through

    def covariance(self, jacobians: Jacobians, joint: bool = True) -> Floats:
        """The covariance of a function of the stages."""
        return quadratic(self.loadings(jacobians), self._moments[0], joint)

    def loadings(self, jacobians: Jacobians) -> Floats:
        """From the stacked estimating function to a function's influence: (values, width)."""
        through = self._moments[1]
        loadings = np.zeros((len(next(iter(jacobians.values()))), self._width))
        for stage, jacobian in jacobians.items():
            loadings[:, self._place[stage]] = jacobian
        for stage, place in reversed(self._place.items()):
            if loadings[:, place].any():
                own = loadings[:, place] = loadings[:, place] @ stage.inverse
                loadings[:, : through.shape[1]] += own @ through[place]
                for earlier, cross in stage.cross.items() if self._full else ():
                    loadings[:, self._place[earlier]] += own @ cross
        return loadings


def quadratic(jacobian: Floats, middle: Floats, joint: bool) -> Floats:
    """J M J', or its diagonal."""
    return jacobian @ middle @ jacobian.T if joint else ((jacobian @ middle) * jacobian).sum(1)


def from_hessian(quantity: Quantity) -> Floats:
    """Its covariance if the last step were the likelihood of a simple random sample."""
    last = ((s, j) for s, j in quantity.jacobians().items() if s in quantity.last())
    return np.add.reduce([quadratic(j, s.inverse, quantity.joint) for s, j in last])


def covariances(
    quantities: Mapping[str, Quantity], sample: Sample, se: str, with_shares: bool
) -> tuple[dict[str, Floats], dict[str, ClusterShares]]:
    """Their covariances, for `se` of full, linearized, robust or hessian.

    If asked, and if `se` is full, also how each is spread over any clusters.
    """
    full = se in EVERY_STEP
    jacobians = {
        name: {s: j for s, j in each.jacobians().items() if full or s in each.last()}
        for name, each in quantities.items()
    }
    stages = (stage for each in jacobians.values() for stage in each)
    sandwich = Sandwich(stages, sample, full, corrected=se == "full")
    found = {}
    for name, each in jacobians.items():
        joint = quantities[name].joint
        if se == "hessian":
            found[name] = from_hessian(quantities[name])
        else:
            found[name] = sandwich.covariance(each, joint)
    if not (with_shares and sandwich.leverage):
        return found, {}
    loadings = {name: sandwich.loadings(each) for name, each in jacobians.items()}
    return found, sandwich.leverage.shares(loadings, found)
