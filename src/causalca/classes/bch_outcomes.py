"""A numeric outcome under BCH weights, some of which are negative.

The means solve sum_i sum_k B[i, k] x[i, k] (y[i] - mean[i, k]) = 0, which holds whatever the
outcome's distribution. The normal or Poisson likelihood only supplies these equations, and negative
weights can leave it without a maximum.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from causalca.arrays import Floats, Ints
from causalca.classes.pseudolikelihood import Part
from causalca.engine.factors import Items
from causalca.engine.family import Family, OutOfBounds
from causalca.engine.likelihood import Pseudocounts
from causalca.engine.newton import Maximum, Point, maximise
from causalca.engine.normal import LeastSquares, Normal
from causalca.engine.poisson import Poisson
from causalca.errors import EstimationError
from causalca.model.table import COVARIANCE, VARIANCE, Equation, Model

_UNBOUNDED = 60.0  # a log ratio of means that only a likelihood with no maximum reaches
_MOST_STRAYS = 10  # steps out of the concave region, each of which is then shortened


class _Diverged(Exception):
    pass


def fit_numeric(
    model: Model, equation: Equation, part: Part, prior: Sequence[Pseudocounts], start: Floats
) -> tuple[Maximum, Part]:
    """The outcome's parameters, and its part of the likelihood as it was fitted."""
    own = np.unique(equation.index[equation.index >= 0])
    start = start.copy()
    start[own] = model.origin()[own]
    if equation.family == "count":
        return _fit_count(equation.responses[0], part, prior, start, own)
    return _fit_continuous(model, equation, part, prior, start, own)


def outcome_of(part: Part) -> Items:
    factor = part.likelihood.factors[0]
    assert isinstance(factor, Items)
    return factor


def _fit_continuous(
    model: Model,
    equation: Equation,
    part: Part,
    prior: Sequence[Pseudocounts],
    start: Floats,
    own: Ints,
) -> tuple[Maximum, Part]:
    """Least squares, unless the model text states the variances or a covariance.

    Maximum likelihood would weight each class by its variance, which BCH estimates poorly for a
    skewed outcome. A variance can even be negative; all are then held at the outcome's own.
    """
    is_mean = np.array([model.parameters[p].column not in (VARIANCE, COVARIANCE) for p in own])
    objective = _Objective(part, prior, start, own[is_mean])
    means = maximise(objective, start, part.counts, own[is_mean])
    name, *correlated = equation.responses
    likelihood = bool(correlated or model.spec.declared(name) or not equation.parents)
    both = maximise(objective, means.theta, part.counts, own if likelihood else own[~is_mean])
    if not _interior(both):
        return means, part
    if likelihood:
        return both, part
    (block,) = outcome_of(part).blocks
    assert isinstance(block, Normal)
    objective.part = _with_block(part, LeastSquares.like(block))
    return replace(both, point=objective(both.theta), free=own), objective.part


def _fit_count(
    name: str, part: Part, prior: Sequence[Pseudocounts], start: Floats, free: Ints
) -> tuple[Maximum, Part]:
    """The log link if it gives a solution, or else one that is linear outside two knots.

    In a class of abstainers, half of all samples have a negative weighted mean, which no log gives.
    Below the lower knot the estimate and its standard error are those of the weighted mean, and
    tables show it as 0. The upper knot is for a negative weight on an extreme covariate value,
    which would send that person's mean to infinity. The knots close in until there is a solution,
    and end in the identity link, which always has one.
    """
    outcome = outcome_of(part)
    (block,) = outcome.blocks
    assert isinstance(block, Poisson)
    counts = block.outcomes[outcome.codes[0], 0]
    seen = ~np.isnan(counts)
    counts, people = counts[seen], np.abs(part.counts[seen])
    mean = float(np.average(counts, weights=people))
    se = min(float(np.sqrt(np.cov(counts, aweights=people, ddof=0) / people.sum())), mean)
    at_boundary = []  # as when no one in some category has the outcome, which no link can help
    for knots in None, (se / 4, np.inf), (se, 4 * mean), (se, mean), (mean, mean):
        linked = _with_block(part, replace(block, knots=knots))
        objective = _guarded(_Objective(linked, prior, start, free), start, free)
        try:
            maximum = maximise(objective, start, part.counts, free)
        except _Diverged:
            continue
        if _interior(maximum):
            return maximum, linked
        if maximum.converged:
            at_boundary.append((maximum, linked))
    if not at_boundary:
        raise EstimationError(
            f"BCH cannot estimate every term in the model of the count '{name}'. Look for extreme "
            f"values among its predictors, use fewer terms, or declare `continuous: {name}`."
        )
    return at_boundary[0]


class _Objective:
    """The weighted log-likelihood, made concave in the parameters of the `means`.

    A thin cell, such as a small class in a rare category, can have a negative total weight, which
    turns the curvature upwards in one direction. A quadratic penalty on that direction alone
    reverses it. The cell's estimate is then pulled towards the overall mean, and its standard error
    is that of a cell of so few people.
    """

    def __init__(
        self, part: Part, prior: Sequence[Pseudocounts], origin: Floats, means: Ints
    ) -> None:
        self.part, self.prior, self.origin = part, prior, origin
        information = part.likelihood.point(origin, part.counts, prior).information
        values, vectors = np.linalg.eigh(information[np.ix_(means, means)])
        upwards = values < -1e-9 * values.max()
        self.penalty = np.zeros_like(information)
        self.penalty[np.ix_(means, means)] = (vectors * (-2 * values * upwards)) @ vectors.T

    def __call__(self, theta: Floats) -> Point:
        point = self.part.likelihood.point(theta, self.part.counts, self.prior)
        pull = self.penalty @ (theta - self.origin)
        return Point(
            point.value - pull @ (theta - self.origin) / 2,
            point.loglik,
            point.gradient - pull,
            point.information + self.penalty,
            point.complete + self.penalty,
        )


def _guarded(objective: _Objective, start: Floats, free: Ints) -> Callable[[Floats], Point]:
    """Keeps Newton's method where the objective is concave, and ends a climb that has no top."""
    strays = 0

    def guarded(theta: Floats) -> Point:
        nonlocal strays
        if strays > _MOST_STRAYS or np.abs(theta - start).max() > _UNBOUNDED:
            raise _Diverged
        point = objective(theta)
        curvature = np.linalg.eigvalsh(point.information[np.ix_(free, free)])
        if curvature[0] < -1e-6 * curvature[-1]:
            strays += 1
            raise OutOfBounds
        return point

    return guarded


def _with_block(part: Part, block: Family) -> Part:
    factors = replace(outcome_of(part), blocks=(block,)), *part.likelihood.factors[1:]
    return part._replace(likelihood=replace(part.likelihood, factors=factors))


def _interior(maximum: Maximum) -> bool:
    return maximum.converged and not maximum.flat and not maximum.boundary.size
