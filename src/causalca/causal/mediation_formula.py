"""The mediation formula. u[z, z', k] is the mean over people of

    sum_m E(outcome k | treatment z, mediator m, C) P(mediator = m | treatment z', C).

The mediator's values m are its classes or categories or, if it is a number, a fine grid.
Where a number keeps its observed distribution, `natural_effects` computes u, and this module only
the paths and the second-order term.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from causalca.arrays import Floats, Ints, chunks, distinct
from causalca.causal.arms import Arms
from causalca.classes.binding import Bound
from causalca.data.columns import Column
from causalca.data.sample import Columns
from causalca.engine.family import Family
from causalca.engine.runtime import in_threads
from causalca.errors import ModelError
from causalca.model.scales import Numeric
from causalca.model.table import Equation

_REPRESENTATIVES = 200  # covariate patterns, which are plenty for a second-order term
_MOST_NODES = 1000
_QUANTILES = 20  # that stand for an observed distribution

Table = tuple[Floats, Floats]  # values (mediator states, cells, units); slopes add parameters at 2


@dataclass(frozen=True, eq=False)
class Formula:
    beta: Floats  # the structural parameters
    arms: Arms
    sides: Sequence[tuple[Equation, Family]]  # the mediator's and the outcome's
    strata: Floats  # the shares of a hidden confounder's values; [1] without one
    nodes: Column | None  # the values of an observed mediator
    grid: Floats | None  # where a normal or Poisson mediator's density is taken, for each node
    quartiles: Floats | None  # of a numeric mediator
    columns: Columns  # the covariates of each unit
    shares: Floats  # of the people, in each unit
    unit: Ints  # of each record

    @classmethod
    def of(
        cls,
        bound: Bound,
        theta: Floats,
        counts: Floats,
        arms: Arms,
        names: Sequence[str],
        observed: bool = False,
    ) -> Formula:
        """`names` are the mediator's and the outcome's. An `observed` number has no grid."""
        model, beta = bound.model, theta[: bound.model.structural]
        equations = *model.memberships.values(), *model.distals
        blocks = *(f.block for f in bound.memberships), *(f.blocks[0] for f in bound.distals)
        found = {e.responses[0]: (e, block) for e, block in zip(equations, blocks, strict=True)}
        sides, padded = [found[name] for name in names], np.append(beta, 0.0)
        used = {name for equation, _ in sides for name in equation.columns} - {arms.name, names[0]}
        codes = [bound.columns[name].codes[bound.example] for name in sorted(used)]
        example, unit = distinct(codes, len(counts))
        columns = {name: bound.columns[name].take(bound.example[example]) for name in used}
        columns[arms.name] = replace(bound.columns[arms.name], codes=np.zeros_like(example))
        hidden = [found[name][1] for name in sides[0][0].parents]
        strata = hidden[0].means(padded, np.arange(1))[0].ravel() if hidden else np.ones(1)
        nodes = grid = quartiles = None
        if levels := model.categories.get(names[0]):
            nodes = Column(names[0], np.arange(len(levels)), np.fromiter(levels, object))
        elif names[0] not in model.classes:
            column = bound.columns[names[0]]
            quartiles = _quantiles(bound, column, counts, 2)
            if observed:
                values = _quantiles(bound, column, counts, _QUANTILES)
            else:
                values = grid = _grid(bound, names[0], sides[0][1], padded)
                if any(c.name == names[0] and c.function in ("C", "log") for c in model.codings):
                    # Those functions are defined only at values that were seen.
                    middles = (column.values[1:] + column.values[:-1]) / 2
                    values = column.values[np.searchsorted(middles, grid)]
            nodes = Column(names[0], np.arange(len(values)), values)
        shares = np.bincount(unit, counts) / counts.sum()
        return cls(beta, arms, sides, strata, nodes, grid, quartiles, columns, shares, unit)

    @property
    def numeric_mediator(self) -> bool:
        return self.sides[0][0].family != "categorical"

    def _block(self, side: int, arm: int, units: Ints, nodes: Column | None) -> Family:
        """One side with everyone in one arm. Its rows run over any `nodes`, and then the units."""
        equation, block = self.sides[side]
        columns = {**self.columns, self.arms.name: self.columns[self.arms.name].filled(arm)}
        if nodes:
            rows = np.tile(units, len(nodes.values))
            columns = {name: replace(c, codes=c.codes[rows]) for name, c in columns.items()}
            columns[nodes.name] = replace(nodes, codes=nodes.codes.repeat(len(units)))
        design = equation.design(columns, np.arange(len(rows)) if nodes else units)
        return replace(block, design=design, index=equation.index)

    def _tables(self, units: Ints, slopes: bool = True) -> tuple[list[Table], list[Table]]:
        """For each arm, the mediator's distribution and the outcome's means given the mediator."""
        theta, size, n = np.append(self.beta, 0.0), len(self.beta), len(units)
        before, after = [], []

        def spread_out(block: Family, local: Floats) -> Floats:
            return block.spread_out(local, size) if slopes else local[:, :, :0]

        for arm in range(len(self.arms.levels)):
            block = self._block(0, arm, units, None)
            if (grid := self.grid) is not None:
                log, score = replace(block, outcomes=grid[:, None]).table(theta, np.arange(n), True)
                values = np.exp(log) * (grid[1] - grid[0])
                local = values[:, :, None] * score
            elif self.nodes and self.numeric_mediator:
                # Equally likely quantiles, tilted as the mean moves.
                centred = self.nodes.values - self.nodes.values.mean()
                values = np.full((1, len(centred), n), 1 / len(centred))
                tilt = centred / (centred @ centred)
                local = tilt[:, None, None] * block.means(theta, np.arange(n))[1]
            else:
                values, local = block.means(theta, np.arange(n))
            values = (values * self.strata[:, None, None]).reshape(-1, n)
            local = spread_out(block, local) * self.strata[:, None, None, None]
            before.append((values, local.reshape(len(values), size * slopes, n)))
            block = self._block(1, arm, units, self.nodes)
            values, local = block.means(theta, np.arange(len(block.design)))
            table = values, spread_out(block, local)
            if self.nodes:
                table = tuple(
                    np.moveaxis(x[0].reshape(*x.shape[1:-1], x.shape[-1] // n, n), -2, 0)
                    for x in table
                )
            after.append(table)
        return before, after

    def _in_chunks(self, function: Callable[[Ints], Floats]) -> list[Floats]:
        states = len(self.nodes.values) if self.nodes else len(self.sides[1][0].index)
        parts = chunks(len(self.shares), states * len(self.beta))
        return list(in_threads(function, [np.arange(part.start, part.stop) for part in parts]))

    def evaluate(self) -> Floats:
        """Each unit's u: (units, z * z' * cells)."""

        def part(units: Ints) -> Floats:
            pairs = product(*reversed(self._tables(units, slopes=False)))
            return np.hstack([np.einsum("skr,sr->rk", y, w) for (y, _), (w, _) in pairs])

        return np.vstack(self._in_chunks(part))

    def jacobian(self) -> Floats:
        """Of the mean of u."""

        def part(units: Ints) -> Floats:
            share, rows = self.shares[units], []
            for (y, dy), (w, dw) in product(*reversed(self._tables(units))):
                direct = np.einsum("skpr,sr->kp", dy, w * share)
                rows.append(direct + np.einsum("skr,spr->kp", y * share, dw))
            return np.vstack(rows)

        return np.add.reduce(self._in_chunks(part))

    def products(self, moves: Floats) -> Floats:
        """What the delta method leaves out of u(beta + move): errors in one path times the other's.

        Each probability moves in proportion to the draw. Moving its logit instead would send one
        that is near 0, and so has a huge standard error there, most of the way to 1.
        """
        units, shares = np.arange(len(self.shares)), self.shares
        if len(units) > _REPRESENTATIVES:
            spots = (np.arange(_REPRESENTATIVES) + 0.5) / _REPRESENTATIVES
            units = np.searchsorted(shares.cumsum(), spots)
            shares = np.full(len(spots), 1 / len(spots))
        before, after = self._tables(units)
        forms = (
            np.tensordot(dy * shares, dw, ((0, 3), (0, 2)))
            for (_, dy), (_, dw) in product(after, before)
        )
        return np.column_stack([((moves @ f) * moves).sum(1) for each in forms for f in each])

    def paths(self, side: int, arm: int) -> Floats:
        """The map from beta to one side's linear predictors: (mediator states, cells, parameters).

        They are averaged over the people. A numeric mediator's states are 0 and 1, on the line
        through its quartiles.
        """
        nodes = self.nodes if side else None
        if nodes and self.quartiles is not None:
            nodes = Column(nodes.name, np.arange(2), self.quartiles)
        block = self._block(side, arm, np.arange(len(self.shares)), nodes)
        design = self.shares @ block.design.reshape(-1, len(self.shares), block.design.shape[1])
        if nodes and self.quartiles is not None:
            slope = (design[1] - design[0]) / np.ptp(self.quartiles)
            design = design[0] + np.outer(np.arange(2) - self.quartiles[0], slope)
        block = replace(block, design=design)
        return np.vstack([block.predictor(row, len(self.beta)) for row in range(len(design))])


def _quantiles(bound: Bound, column: Column, counts: Floats, number: int) -> Floats:
    """The values in the middle of `number` equal shares of the people; never all the same."""
    below = np.bincount(column.codes[bound.example], counts, len(column.values)).cumsum()
    codes = np.searchsorted(below, (np.arange(number) + 0.5) / number * below[-1])
    if codes[0] == codes[-1]:
        codes[0] = max(codes[0] - 1, 0)
        codes[-1] = codes[0] + 1
    return column.values[codes]


def _grid(bound: Bound, name: str, block: Family, theta: Floats) -> Floats:
    """Values that cover a normal or Poisson mediator's distribution for everyone."""
    response, column = bound.model.responses[name], bound.columns[name]
    scale = response.scale
    assert isinstance(scale, Numeric)
    fitted = block.means(theta, np.arange(len(block.design)))[0]
    # The other arm's means may lie beyond those of the people as they were treated.
    low, high = fitted.min() - np.ptp(fitted), fitted.max() + np.ptp(fitted)
    variance = theta[block.index[0, -1]] if scale.variance else np.nan  # the last term
    grid = scale.grid(low, high, column.values[-1], np.sqrt(variance) * response.spread)
    if len(grid) > _MOST_NODES:
        raise ModelError(
            f"The mediator '{name}' spans more than {_MOST_NODES:,} counts or steps of its "
            "residual SD. Transform it, and declare it continuous."
        )
    return grid.astype(float)
