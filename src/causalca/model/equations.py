"""Builds the rows of the parameter table, one equation at a time."""

from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np

from causalca.errors import ModelError, listing
from causalca.model.encoding import Encoder, Predictors
from causalca.model.responses import Response
from causalca.model.scales import SCALES, Scale
from causalca.model.size import check_cells, check_parameters
from causalca.model.spec import Dependence, Spec
from causalca.model.table import (
    COVARIANCE,
    INTERCEPT,
    LINEAR,
    VARIANCE,
    Equation,
    Given,
    Parameter,
    Rescaling,
)
from causalca.model.terms import Covariate, Term, crossed, spans, written
from causalca.model.words import fail

_MOST_CORRELATED = 40

Level = tuple[int, ...]
# For each level and class, the intercepts that absorb a slope's centring, and by how much.
Intercepts = dict[Level, dict[Given, dict[int, float]]]


class Table:
    def __init__(self, spec: Spec, encoder: Encoder, responses: Mapping[str, Response]) -> None:
        self.spec, self.encoder, self.responses = spec, encoder, responses
        self.sizes = {name: len(response.levels) for name, response in responses.items()}
        self.sizes |= {variable.name: variable.classes or 1 for variable in spec.variables}
        self.position: dict[Parameter, int] = {}
        self.rescalings: dict[int, Rescaling] = {}  # by first slope, since tied items share theirs

    def scale(self, name: str) -> Scale:
        """Classes are nominal."""
        return self.responses[name].scale if name in self.responses else SCALES["nominal"]

    def add(self, parameter: Parameter) -> int:
        """Its row. An item that is tied to an earlier one gets that one's."""
        item = parameter.response[0] in self.spec.items
        shared = parameter.aliased(self.spec.aliases) if item else parameter
        if shared == parameter and parameter in self.position:
            raise ModelError(f"Two terms are both called '{parameter.column}'. Rename that column.")
        row = self.position.setdefault(shared, len(self.position))
        check_parameters(len(self.position))
        return row

    def structural(self, names: tuple[str, ...]) -> Equation:
        """For a class variable, or for a set of dependent distal outcomes."""
        spec = self.spec
        parents = tuple(v for v in spec.names if any(v in spec.parents(name) for name in names))
        equation = _Equation(self, names, parents)
        for name in names:
            for term in spec.terms(name):
                self._check_margins(name, term)
            equation.contrasts(name, spec.terms(name))
        return equation.finish()

    def _check_margins(self, name: str, term: Term) -> None:
        """Without its margins, an interaction would depend on which class comes first."""
        present = ((), *self.spec.terms(name))
        for dropped in term if any(c.name in self.spec.names for c in term) else ():
            rest = tuple(c for c in term if c != dropped)
            if not any(spans(other, rest) for other in present):
                whole, margin = written([term, rest])
                fail(dropped.name, f"The term {whole} needs {margin} beside it. Write '*' for ':'.")

    def items(self, variable: str, items: tuple[str, ...]) -> Equation:
        equation, predictors = _Equation(self, items, (variable,)), self.encoder.predictors
        for item in items:
            uniform, specific = self.spec.terms(item), self.spec.terms(item, by_class=True)
            if self.scale(item).ranked:
                own: list[Term] = [(Covariate(variable),)]
                equation.contrasts(item, [*own, *uniform, *specific, *crossed(specific, own)])
                continue
            each = equation.every_state()
            intercepts = equation.intercepts((item,), each)
            if uniform or specific:
                predictors(uniform + specific)  # refuses collinear terms
                equation.slopes(item, predictors(uniform, specific), [()], intercepts)
                equation.slopes(item, predictors(specific, uniform), each, intercepts)
        return equation.finish()


class _Equation:
    def __init__(self, table: Table, responses: tuple[str, ...], parents: tuple[str, ...]) -> None:
        self.table, self.responses, self.parents, sizes = table, responses, parents, table.sizes
        scales = [table.scale(name) for name in responses]
        self.family = scales[0].family
        if len(scales) > 1 and not all(s.joint and s.family == self.family for s in scales):
            fail(
                responses[-1],
                f"'~~' joins categorical responses or continuous ones, not {listing(responses)} "
                "together. Remove the statement, or declare other scales.",
            )
        if self.family == "categorical":
            observed = responses[0] in table.responses
            check_cells(responses if observed else responses + parents, sizes)
        check_cells(parents, sizes)
        if len(responses) > _MOST_CORRELATED:
            raise ModelError(
                f"More than {_MOST_CORRELATED} responses are linked by '~~'. Link fewer."
            )
        classes = product(*(range(sizes[name]) for name in parents))
        self.states = [set(zip(parents, state, strict=True)) for state in classes]
        self.features: dict[tuple[tuple[str, ...], Level], int] = {}
        self.predictors: list[Predictors] = []
        self.terms: list[list[int]] = []  # feature, column, then the parameter in each state

    def every_state(self, parents: Sequence[str] | None = None) -> list[Given]:
        names = sorted(self.parents if parents is None else parents)
        classes = product(*(range(self.table.sizes[name]) for name in names))
        return [tuple(zip(names, state, strict=True)) for state in classes]

    def _term(
        self, row: Parameter, column: int, where: list[Given], feature: tuple[str, ...] = ()
    ) -> dict[Given, int]:
        added = {given: self.table.add(row._replace(given=given)) for given in where}
        index = [next((p for g, p in added.items() if s.issuperset(g)), -1) for s in self.states]
        number = self.features.setdefault((feature or row.response, row.level), len(self.features))
        self.terms.append([number, column, *index])
        return added

    def _levels(self, name: str) -> Sequence[int]:
        return [LINEAR] if self.table.scale(name).linear else range(1, self.table.sizes[name])

    def intercepts(
        self, response: tuple[str, ...], where: list[Given], name: str = INTERCEPT
    ) -> Intercepts:
        found: Intercepts = {}
        for level in product(*map(self._levels, response)):
            added = self._term(Parameter(response, level, name), 0, where)
            found[level] = {given: {p: 1.0} for given, p in added.items()}
        return found

    def contrasts(self, name: str, terms: Sequence[Term]) -> None:
        """A regression in which each parent's first class is the reference."""
        groups: dict[tuple[str, ...], list[Term]] = {(): []}
        for term in terms:
            inside = tuple(sorted(c.name for c in term if c.name in self.parents))
            covariates = tuple(c for c in term if c.name not in self.parents)
            groups.setdefault(inside, []).extend([covariates] if covariates else [])
        for inside, own in groups.items():
            for given in (g for g in self.every_state(inside) if all(k for _, k in g)):
                if given or not self.table.scale(name).ranked:
                    intercepts = self.intercepts((name,), [given])
                else:  # a free intercept for each category; all else acts on the category's rank
                    ranks = {
                        self._term(Parameter((name,), (c,), INTERCEPT), 0, [()])[()]: float(c)
                        for c in range(1, self.table.sizes[name])
                    }
                    intercepts = {(LINEAR,): {(): ranks}}
                self.slopes(name, self.table.encoder.predictors(own), [given], intercepts)

    def slopes(
        self, response: str, predictors: Predictors, where: list[Given], intercepts: Intercepts
    ) -> None:
        if not predictors.names:
            return
        if predictors not in self.predictors:
            self.predictors.append(predictors)
        before = self.predictors[: self.predictors.index(predictors)]
        columns = list(enumerate(predictors.names, 1 + sum(len(p.names) for p in before)))
        for level, own in intercepts.items():
            added = [
                self._term(Parameter((response,), level, name), q, where) for q, name in columns
            ]
            for given in where:
                shares = own.get(given) or {p: s for each in own.values() for p, s in each.items()}
                slopes, amounts = [term[given] for term in added], np.array([*shares.values()])
                self.table.rescalings[slopes[0]] = Rescaling(slopes, [*shares], amounts, predictors)

    def _associations(self, dependences: Sequence[Dependence]) -> None:
        variance, spec = self.table.scale(self.responses[0]).variance, self.table.spec
        for name in self.responses if variance else ():
            parents = spec.parents(name) if self.table.responses[name].by_class else []
            row = Parameter((name,), (LINEAR,), VARIANCE)
            self._term(row, 0, self.every_state(parents), feature=(name, name))
        for dependence in dependences:
            where = self.every_state(None if dependence.by_class else ())
            self.intercepts(dependence.items, where, COVARIANCE if variance else INTERCEPT)

    def finish(self) -> Equation:
        self._associations([d for d in self.table.spec.dependences if d.items[0] in self.responses])
        place = {name: i for i, name in enumerate(self.responses)}
        cells = np.empty((0, len(place)), np.int64)
        if self.family == "categorical":
            cells = np.array(list(product(*(range(self.table.sizes[name]) for name in place))))
            features = np.ones((len(cells), len(self.features)))
            for (names, levels), f in self.features.items():
                for name, level in zip(names, levels, strict=True):
                    own = cells[:, place[name]]
                    features[:, f] *= own if level == LINEAR else own == level
        else:
            features = np.array(
                [[*(place[n] for n in names), -1][:2] for names, _ in self.features], float
            )
        terms = np.array(self.terms, np.int64).reshape(-1, 2 + len(self.states)).T.copy()
        return Equation(
            self.responses,
            self.parents,
            cells,
            features,
            tuple(self.predictors),
            feature=terms[0],
            column=terms[1],
            index=terms[2:],
            family=self.family,
        )
