"""The parameter table, and the equations that read it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np

from causalca.arrays import Floats, Ints
from causalca.data.sample import Columns
from causalca.model.encoding import Coding, Predictors
from causalca.model.responses import Response
from causalca.model.scales import Numeric
from causalca.model.spec import Dependence, Regression, Spec
from causalca.model.terms import Covariate

INTERCEPT, VARIANCE, COVARIANCE = "Intercept", "Variance", "Covariance"
LINEAR = -1  # in place of a category, for a scale with one linear predictor
Given = tuple[tuple[str, int], ...]
Labels = Mapping[str, tuple[Any, ...]]  # the names of each class variable's classes


class Parameter(NamedTuple):
    """The effect of one covariate column on one logit or mean. Levels and classes count from 0.

    Level 0 is the reference. Structural equations and ordinal items take each parent's first class
    as the reference too; other items, and variances, have a parameter for every class.
    """

    response: tuple[str, ...]  # an item, a distal outcome, a dependent pair, or a class variable
    level: tuple[int, ...]
    column: str
    given: Given = ()  # the classes in which it applies; empty for all

    def aliased(self, aliases: Mapping[str, str]) -> Parameter:
        if self.response[0] not in aliases:
            return self
        given = tuple((aliases[name], k) for name, k in self.given)
        return self._replace(response=tuple(map(aliases.__getitem__, self.response)), given=given)


@dataclass(frozen=True, eq=False)
class Equation:
    """The model of a class variable, a response, or a set of dependent responses.

    Its arrays are those of the engine's `Family`.
    """

    responses: tuple[str, ...]
    parents: tuple[str, ...]
    cells: Ints  # (cells, responses)
    features: Floats
    predictors: tuple[Predictors, ...]
    feature: Ints
    column: Ints
    index: Ints
    family: str

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for p in self.predictors for name in p.columns))

    def design(self, columns: Columns, rows: Ints) -> Floats:
        return np.hstack(
            [np.ones((len(rows), 1)), *(p.matrix(columns, rows) for p in self.predictors)]
        )


class Rescaling(NamedTuple):
    """Slopes estimated on whitened predictors, and the intercepts that absorb their centring."""

    slopes: list[int]
    intercepts: list[int]
    amounts: Floats
    predictors: Predictors


@dataclass(frozen=True, eq=False)
class Model:
    spec: Spec
    responses: Mapping[str, Response]  # the items and distal outcomes
    codings: Mapping[Covariate, Coding]
    parameters: tuple[Parameter, ...]
    structural: int  # the first parameters: those of the class variables and distal outcomes
    memberships: Mapping[str, Equation]  # by class variable
    distals: tuple[Equation, ...]
    measurements: Mapping[str, tuple[Equation, ...]]
    rescalings: tuple[Rescaling, ...]

    def __len__(self) -> int:
        return len(self.parameters)

    @cached_property
    def classes(self) -> dict[str, int]:
        return {name: len(equation.cells) for name, equation in self.memberships.items()}

    @cached_property
    def position(self) -> dict[Parameter, int]:
        return {parameter: p for p, parameter in enumerate(self.parameters)}

    @cached_property
    def categories(self) -> dict[str, tuple[Any, ...]]:
        return {name: each.levels for name, each in self.responses.items() if each.levels}

    @cached_property
    def _units(self) -> Floats:
        """Continuous responses are estimated in units of their SD."""
        spread = {name: each.spread for name, each in self.responses.items()}
        return np.array(
            [
                prod(spread.get(name, 1.0) for name in p.response) ** (1 + (p.column == VARIANCE))
                for p in self.parameters
            ]
        )

    def only(self, variable: str, spec: Spec) -> Model:
        """One of several tied variables, whose model is `spec`, with the same parameter table."""
        memberships, measurements = self.memberships[variable], self.measurements[variable]
        return replace(
            self,
            spec=spec,
            memberships={variable: memberships},
            measurements={variable: measurements},
        )

    def name(self, row: Parameter, labels: Labels) -> tuple[str, Any, str]:
        """A parameter's response, level and term, as users see them."""
        known = {**self.categories, **labels}
        levels = [
            known[name][at] if at != LINEAR else self.responses[name].scale.linear
            for name, at in zip(row.response, row.level, strict=True)
        ]
        term = [str(row.column)] if row.column != INTERCEPT or not row.given else []
        term += [f"{name}[{labels[name][k]}]" for name, k in row.given]
        level = levels[0] if len(levels) == 1 else ":".join(map(str, levels))
        moment = row.column in (VARIANCE, COVARIANCE) and row.level[0] == LINEAR
        return " ~~ ".join(row.response), row.column.lower() if moment else level, ":".join(term)

    def full_names(self, labels: Labels) -> list[str]:
        return ["{}[{}] ~ {}".format(*self.name(row, labels)) for row in self.parameters]

    def origin(self) -> Floats:
        """A valid theta: all classes alike, at each numeric response's mean and variance."""
        theta = np.zeros(len(self))
        for p, row in enumerate(self.parameters):
            response = self.responses.get(row.response[0])
            if not response or not isinstance(response.scale, Numeric) or len(row.response) > 1:
                continue
            if row.column == VARIANCE:
                theta[p] = 1.0
            elif row.column == INTERCEPT and not (row.given and self._contrasted(row)):
                theta[p] = response.scale.intercept(response.mean, response.spread)
        return theta

    def rows_of(self, line: Regression | Dependence) -> list[int]:
        """The parameters of one DIF term or local dependence."""
        rows = enumerate(self.parameters)
        if isinstance(line, Dependence):
            return [p for p, row in rows if row.response == line.items]
        variable = self.spec.variable(line.response).name
        (equation,) = (e for e in self.measurements[variable] if line.response in e.responses)
        names = {name for p in equation.predictors for name in p.names_by_term.get(line.term, ())}
        return [p for p, row in rows if row.response == (line.response,) and row.column in names]

    def natural(self, theta: Floats) -> Floats:
        """Parameters (along the first axis) in the data's own units."""
        out = theta.copy()
        for slopes, intercepts, amounts, predictors in self.rescalings:
            out[slopes] = predictors.rotation @ theta[slopes]
            out[intercepts] -= np.multiply.outer(amounts, predictors.centre @ out[slopes])
        return (out.T * self._units).T

    def internal(self, natural: Floats) -> Floats:
        """The inverse of `natural`."""
        natural = (natural.T / self._units).T
        out = natural.copy()
        for slopes, intercepts, amounts, predictors in self.rescalings:
            out[slopes] = np.linalg.solve(predictors.rotation, natural[slopes])
            out[intercepts] += np.multiply.outer(amounts, predictors.centre @ natural[slopes])
        return out

    def sources(self, other: Model) -> Ints:
        """Each parameter's row in a model with the same terms or fewer; -1 if it has none."""
        rows = []
        for p, row in enumerate(self.parameters):
            named = row if p < self.structural else row.aliased(other.spec.aliases)
            # What is one parameter there may be one for each class here.
            pooled = named if self._contrasted(row) else named._replace(given=())
            rows.append(other.position.get(named, other.position.get(pooled, -1)))
        return np.array(rows, np.int64)

    def adopt(self, other: Model, theta: Floats, items_only: bool = False) -> Floats:
        """Another model's parameters, matched by name. Those it lacks are 0."""
        rows, natural = self.sources(other), other.natural(theta)
        if items_only:
            rows[: self.structural] = -1
        return self.internal(np.concatenate([natural, np.zeros((1, *natural.shape[1:]))])[rows])

    def _contrasted(self, row: Parameter) -> bool:
        """Whether it is measured against its parents' first classes."""
        name = row.response[0]
        if len(row.response) > 1 or row.column == VARIANCE:
            return False
        return (
            name not in self.responses
            or name in self.spec.distals
            or self.responses[name].scale.ranked
        )

    def reorder(self, theta: Floats, variable: str, order: Sequence[int]) -> Floats:
        """The same fit, with old class order[k] as class k, here and in tied variables."""
        if list(order) == sorted(order):
            return theta
        return self.internal(self.reorder_natural(self.natural(theta), variable, order))

    def reorder_natural(self, natural: Floats, variable: str, order: Sequence[int]) -> Floats:
        for name in self.spec.tied(variable):
            natural = self._permute(natural, name, order)
        return natural

    def _permute(self, natural: Floats, variable: str, order: Sequence[int]) -> Floats:
        new, zero = np.empty_like(natural), np.zeros(natural.shape[1:])

        def old(row: Parameter) -> Floats:
            return natural[self.position[row]] if row in self.position else zero

        def within(row: Parameter, k: int) -> Floats:
            given = {**dict(row.given), variable: order[k]}
            return old(row._replace(given=tuple(sorted(given.items()))))

        for p, row in enumerate(self.parameters):
            k, (level, *_) = dict(row.given).get(variable), row.level
            if row.response == (variable,):
                reference = old(row._replace(level=(order[0],)))
                new[p] = old(row._replace(level=(order[level],))) - reference
            elif not self._contrasted(row):
                new[p] = natural[p] if k is None else within(row, k)
            elif k is not None:
                new[p] = within(row, k) - within(row, 0)
            else:
                # An ordinal response's intercepts take the new first class's effect by their rank.
                ranked = 0 if level == LINEAR else level * within(row._replace(level=(LINEAR,)), 0)
                new[p] = natural[p] + within(row, 0) + ranked
        return new
