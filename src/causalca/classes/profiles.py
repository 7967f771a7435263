"""Each class's category probabilities and means, and the labels of their cells."""

from collections.abc import Sequence

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from causalca.arrays import Floats
from causalca.classes.binding import Bound
from causalca.model.scales import Numeric
from causalca.model.table import Equation, Model


def profiles(bound: Bound, theta: Floats, variable: str, counts: Floats) -> tuple[Floats, Floats]:
    """Each class's category probabilities and means, (classes, cells), and their Jacobian.

    With DIF they are averaged over the covariates, with `counts` (records,) or (classes, records).
    """
    found: dict[str, tuple[Floats, Floats]] = {}
    for equation, block, unit, _ in bound.responses():
        if equation not in bound.model.measurements[variable]:
            continue
        share, units = np.ones((1, 1)), len(block.design)
        if units > 1:
            share = np.array([np.bincount(unit, c, units) for c in np.atleast_2d(counts)])
            share /= share.sum(1, keepdims=True)
        mean, jacobian = block.average(np.append(theta, 0.0), share)
        for name in equation.responses:
            own = margin(equation, name)
            found[name] = mean @ own, own.T @ jacobian
    items = bound.model.spec.variable(variable).items
    values, jacobians = zip(*(found[item] for item in items), strict=True)
    return np.hstack(values), np.concatenate(jacobians, axis=1)


def best_match(gaps: Floats) -> list[int]:
    """The second axis's classes in the order of the first's, from their profiles' differences."""
    cost = (gaps**2).sum(2)
    if len(set(nearest := cost.argmin(1).tolist())) == len(cost):
        return nearest
    return linear_sum_assignment(cost)[1].tolist()


def margin(equation: Equation, response: str) -> Floats:
    """From the cells of the equation's means to one response's."""
    place = equation.responses.index(response)
    if equation.family != "categorical":
        return np.eye(len(equation.responses))[:, [place]]
    return np.eye(equation.cells[-1, place] + 1)[equation.cells[:, place]]


def cell_labels(model: Model, responses: Sequence[str]) -> list[tuple[str, object]]:
    """Each response's categories or, if it has none, its mean."""
    return [
        (str(name), level) for name in responses for level in model.categories.get(name, ["mean"])
    ]


def profile_labels(model: Model, variable: str) -> list[tuple[str, object]]:
    """The item and category of each column of `profiles`."""
    return cell_labels(model, model.spec.variable(variable).items)


def families(model: Model, cells: Sequence[tuple[str, object]]) -> list[str]:
    return [model.responses[name].scale.family for name, _ in cells]


def profile_units(model: Model, variable: str) -> Floats:
    """For each column of `profiles`, a difference about as large as from probability 0 to 1."""
    responses = (model.responses[name] for name, _ in profile_labels(model, variable))
    return np.array(
        [
            4 * r.scale.deviation(r.mean, r.spread) if isinstance(r.scale, Numeric) else 1.0
            for r in responses
        ]
    )
