"""Joins a compiled model to the rows of a sample, as the engine's arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain

import numpy as np

from causalca.arrays import Floats, Ints, Mask, distinct
from causalca.data.columns import Column
from causalca.data.sample import Columns
from causalca.engine.factors import Factor, Items, Membership
from causalca.engine.family import Family
from causalca.engine.graph import Graph, lay_out
from causalca.engine.likelihood import Likelihood, Pseudocounts
from causalca.engine.logit import Block
from causalca.model.scales import Arrays, Numeric
from causalca.model.table import Equation, Model


@dataclass(frozen=True, eq=False)
class Bound:
    """A model on data. People who look the same to it share one record."""

    model: Model
    columns: Columns
    record: Ints  # of each row of the sample; -1 for those outside this step
    example: Ints  # a row of each record
    memberships: tuple[Membership, ...]
    distals: tuple[Items, ...]
    items: tuple[Items, ...]
    _codes: dict[object, Ints]  # of lone items, shared with other models on these records
    _changed: dict[tuple[str, int], Bound] = field(default_factory=dict)

    @cached_property
    def members(self) -> Mask:
        return self.record >= 0

    @cached_property
    def likelihood(self) -> Likelihood:
        classes = tuple(self.model.classes.values())
        factors: tuple[Factor, ...] = (*self.memberships, *self.distals, *self.items)
        return Likelihood(classes, factors, len(self.model), len(self.example))

    @cached_property
    def graph(self) -> Graph:
        """A model with one class variable, laid out for EM. Every record has a weight of 1."""
        return lay_out(self.memberships[0], self.items[0], np.ones(len(self.example)), ())

    def totals(self, values: Floats) -> Floats:
        """Sums over the rows of each record."""
        return np.bincount(self.record + 1, values, len(self.example) + 1)[1:]

    def at(self, name: str, code: int) -> Bound:
        """The same records with everyone at one value of a covariate, such as everyone treated."""
        if name not in self.model.spec.covariates:
            return self
        if (name, code) not in self._changed:
            columns = {**self.columns, name: self.columns[name].filled(code)}
            self._changed[name, code] = _attach(
                self.model, columns, self.record, self.example, self._codes
            )
        return self._changed[name, code]

    def under(self, model: Model) -> Bound:
        """The same records under another model of the same columns."""
        return _attach(model, self.columns, self.record, self.example, self._codes)

    def responses(self) -> list[tuple[Equation, Family, Ints, Items]]:
        """Each distal and item equation, with its block, its records' units and its factor."""
        equations = (*self.model.distals, *chain(*self.model.measurements.values()))
        factors = (*self.distals, *self.items)
        blocks = ((*part, f) for f in factors for part in zip(f.blocks, f.units, strict=True))
        return [(equation, *rest) for equation, rest in zip(equations, blocks, strict=True)]

    def prior(self, size: float, weights: Floats) -> list[Pseudocounts]:
        """Latent GOLD's Bayes constant.

        Each equation gets `size` observations, shared equally among the classes and the covariate
        patterns. Items take them in proportion to their observed margins.
        """
        if not size:
            return []
        covariates = [self.columns[name].codes[self.example] for name in self.model.spec.covariates]
        patterns = distinct(covariates, len(self.example))[0]

        def counts(block: Family, unit: Ints, margin: Floats) -> Pseudocounts:
            share = np.bincount(unit[patterns], minlength=len(block.design)) / len(patterns)
            return Pseudocounts(block, np.outer(margin, share) * size / len(block.index))

        prior = []
        for factor in self.memberships:
            classes = len(factor.block.features)
            prior.append(counts(factor.block, factor.unit, np.full(classes, 1 / classes)))
        for equation, block, unit, _ in self.responses():
            if isinstance(block, Block):
                pairs = zip(equation.responses, equation.cells.T, strict=True)
                margin = np.prod([self._margin(item, weights)[cell] for item, cell in pairs], 0)
            else:
                # Points on each response's axis that have its mean and its variance.
                own = [self.model.responses[name] for name in equation.responses]
                reach = np.diag([r.spread * r.scale.variance for r in own]) * len(own) ** 0.5
                block = replace(block, outcomes=np.vstack([reach, -reach]) + [r.mean for r in own])
                margin = np.full(2 * len(own), 0.5 / len(own))
            prior.append(counts(block, unit, margin))
        return prior

    def _margin(self, item: str, weights: Floats) -> Floats:
        levels = self.model.categories[item]
        codes = self.columns[item].recode(levels)[self.example]
        counts = np.bincount(codes + 1, weights, len(levels) + 1)[1:]
        return counts / max(counts.sum(), 1e-300)


def bind(model: Model, columns: Columns, members: Mask, keys: Sequence[Ints] = ()) -> Bound:
    """Rows share a record only if they also agree on `keys`."""
    rows = np.flatnonzero(members)
    codes = [*(columns[name].codes for name in sorted(model.spec.columns)), *keys]
    example, inverse = distinct(codes if members.all() else [c[rows] for c in codes], len(rows))
    record = np.full(len(members), -1)
    record[rows] = inverse
    return _attach(model, columns, record, rows[example], {})


def _attach(
    model: Model, columns: Columns, record: Ints, example: Ints, known: dict[object, Ints]
) -> Bound:
    names, designs = model.spec.names, {}

    def units(equation: Equation) -> tuple[Floats, Ints]:
        if equation.predictors not in designs:
            codes = [columns[name].codes[example] for name in equation.columns]
            first, unit = distinct(codes, len(example))
            designs[equation.predictors] = equation.design(columns, example[first]), unit
        return designs[equation.predictors]

    def factor(equations: Sequence[Equation]) -> Items:
        parts = []
        for equation in equations:
            design, unit = units(equation)
            own = [columns[name] for name in equation.responses]
            key = own[0], model.categories.get(own[0].name)
            if len(own) == 1 and key in known:
                block, code = observing(model, equation, design, [known[key][:0]])[0], known[key]
            else:
                given = [answers(model, column, example) for column in own]
                block, code = observing(model, equation, design, given)
                code = code.astype(np.min_scalar_type(len(block.outcomes)))  # to spare memory
                known.update({key: code} if len(own) == 1 and key[1] else {})
            parts.append((block, unit, code))
        # A response with no class among its predictors is the same in every class of the first.
        scope = tuple(map(names.index, equations[0].parents or names[:1]))
        return Items(scope, *zip(*parts, strict=True))

    memberships = []
    for v, (name, equation) in enumerate(model.memberships.items()):
        (design, unit), cells = units(equation), np.eye(model.classes[name])
        block = Block(*_arrays(equation, design), cells)
        memberships.append(Membership((*map(names.index, equation.parents), v), block, unit))
    distals = tuple(factor([equation]) for equation in model.distals)
    items = tuple(factor(equations) for equations in model.measurements.values() if equations)
    return Bound(model, columns, record, example, tuple(memberships), distals, items, known)


def answers(model: Model, column: Column, rows: Ints) -> np.ndarray:
    """A categorical response's codes, with -1 for missing, or else its numbers, with NaN."""
    if levels := model.categories.get(column.name):
        return column.recode(levels, rows=rows)
    return column.numbers(rows)


def observing(
    model: Model, equation: Equation, design: Floats, given: Sequence[np.ndarray]
) -> tuple[Family, Ints]:
    """The equation's block for some `answers` to each of its responses, and each row's code."""
    arrays = _arrays(equation, design)
    if not equation.parents:
        arrays = (*arrays[:4], equation.index.repeat(next(iter(model.classes.values())), axis=0))
    if isinstance(scale := model.responses[equation.responses[0]].scale, Numeric):
        spread = np.array([model.responses[name].spread for name in equation.responses])
        return scale.block(arrays, np.column_stack(given), spread), np.arange(len(given[0]))
    cells = len(equation.cells)
    if len(given) == 1:
        return Block(*arrays, np.vstack([np.eye(cells), np.ones(cells)])), given[0] % (cells + 1)
    example, which = distinct(given, len(given[0]))
    seen = np.array(given)[:, example].T[:, None]
    allowed = ((seen == equation.cells) | (seen < 0)).all(2)
    partial = allowed.sum(1) > 1
    code = np.where(partial, cells + partial.cumsum() - 1, allowed.argmax(1))
    return Block(*arrays, np.vstack([np.eye(cells), allowed[partial]])), code[which]


def _arrays(equation: Equation, design: Floats) -> Arrays:
    return equation.features, design, equation.feature, equation.column, equation.index
