"""The tables of a mediation analysis, from the pooled estimates."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from causalca.arrays import Floats, Ints
from causalca.causal.arms import Arms
from causalca.causal.contrasts import contrasts
from causalca.causal.mediation_formula import Formula
from causalca.inference.estimates import Estimates
from causalca.model.scales import FAMILIES
from causalca.result import labelled

# Each effect compares two u(z, z'), where 1 is the treated arm and 0 the control.
_TOTAL = (1, 1), (0, 0)
DECOMPOSITIONS = {
    "pure direct, total indirect": {
        "total": _TOTAL,
        "direct": ((1, 0), (0, 0)),
        "indirect": ((1, 1), (1, 0)),
    },
    "total direct, pure indirect": {
        "total": _TOTAL,
        "direct": ((1, 1), (0, 1)),
        "indirect": ((0, 1), (0, 0)),
    },
}
_DEFAULT = next(iter(DECOMPOSITIONS))
_NAMES = ["treated", "control", "latent_class"]


@dataclass(frozen=True, eq=False)
class MediationTables:
    estimates: Estimates  # u, then the structural parameters
    formula: Formula
    boundary: Floats  # directions in the structural parameters
    mediator: tuple[Any, ...]  # its classes or categories, or "mean"
    outcome: tuple[Any, ...]
    interaction: bool
    simple: bool  # no interaction and no covariate, as Equation 3 assumes
    draws: int
    seed: int
    reference: str = "first"  # the class that paths are against, or "last"

    @property
    def arms(self) -> Arms:
        return self.formula.arms

    @property
    def _families(self) -> list[str]:
        return [equation.family for equation, _ in self.formula.sides]

    @property
    def _size(self) -> int:
        return len(self.arms.levels) ** 2 * len(self.outcome)

    @cached_property
    def _deviations(self) -> Floats:
        return self.estimates.deviations(self.draws, self.seed)

    @cached_property
    def _u_draws(self) -> Floats:
        values, size, moves = self.estimates.values, self._size, self._deviations
        u = values[:size] + moves[:, :size]
        if self.estimates.replicates is None and len(moves) > 1:
            u += replace(self.formula, beta=values[size:]).products(moves[:, size:])
        return u

    def _places(self, corner: tuple[int, int]) -> Ints:
        """Where one u(z, z') is, for each pair of arms and each outcome class."""
        arms = len(self.arms.levels)
        place = np.arange(self._size).reshape(arms, arms, -1)
        return np.concatenate(
            [place[pair[1 - corner[0]], pair[1 - corner[1]]] for pair in self.arms.pairs]
        )

    def _cells(self) -> list[tuple[Any, ...]]:
        levels = self.arms.levels
        return [(levels[t], levels[c], label) for t, c in self.arms.pairs for label in self.outcome]

    @cached_property
    def _usual(self) -> pd.DataFrame:
        return self._effects(_DEFAULT)

    def effects(self, decomposition: str = _DEFAULT) -> pd.DataFrame:
        return self._usual.copy() if decomposition == _DEFAULT else self._effects(decomposition)

    def _effects(self, decomposition: str) -> pd.DataFrame:
        u, parts = self.estimates.take(np.arange(self._size)), DECOMPOSITIONS[decomposition]
        family, each = self._families[1], []
        for name, (a, b) in parts.items():
            draws = self._u_draws if name == "indirect" else None
            each.append(contrasts(u, self._places(a), self._places(b), family, draws))
        scales = FAMILIES[family].contrasts
        columns = {
            key: np.hstack([c[key].reshape(-1, len(scales)) for c in each]).ravel()
            for key in each[0]
        }
        rows = [(*cell, *kind) for cell in self._cells() for kind in product(parts, scales)]
        return labelled([*_NAMES, "effect", "contrast"], rows, columns)

    def differences(self, values: Floats) -> tuple[list[str], list[tuple]]:
        parts = DECOMPOSITIONS[_DEFAULT].items()
        gaps = {name: values[self._places(a)] - values[self._places(b)] for name, (a, b) in parts}
        rows = [
            (*cell, name, gaps[name][i]) for i, cell in enumerate(self._cells()) for name in gaps
        ]
        return [*_NAMES, "effect"], rows

    def decompositions(self) -> pd.DataFrame:
        tables = []
        for name in DECOMPOSITIONS:
            table = pd.concat([self.effects(name), self._proportion(name)])
            table.insert(0, "decomposition", name)
            tables.append(table)
        return pd.concat(tables, ignore_index=True)

    def _proportion(self, decomposition: str) -> pd.DataFrame:
        """The indirect effect over the total, as differences."""
        parts, unit = DECOMPOSITIONS[decomposition], np.eye(self._size)
        top, bottom = (
            unit[self._places(a)] - unit[self._places(b)] for a, b in (parts["indirect"], _TOTAL)
        )
        u, draws = self.estimates.take(np.arange(self._size)), self._u_draws.T
        with np.errstate(divide="ignore", invalid="ignore"):
            total = bottom @ u.values
            share = top @ u.values / total
            mapped = u.map(share, (top - share[:, None] * bottom) / total[:, None])
            columns = mapped.columns() | mapped.percentiles((top @ draws / (bottom @ draws)).T, 0)
        names = pd.DataFrame(self._cells(), columns=_NAMES)
        return names.assign(effect="proportion mediated", contrast="difference", **columns)

    def _path_maps(self, t: int, c: int, reference: int) -> tuple[Floats, ...]:
        """From beta to the mediator's intercepts and the paths a, b, c and the interaction.

        Each runs over the mediator's classes, the outcome's or both, and then the parameters.
        """
        sides = []
        for side, family in enumerate(self._families):
            maps = np.array([self.formula.paths(side, arm) for arm in (c, t)])
            sides.append(maps - maps[:, :, [reference]] if family == "categorical" else maps)
        (base, treated), (after, after_treated) = sides[0][:, 0], sides[1]
        shift = after_treated - after
        if self.formula.numeric_mediator:  # its states are 0 and 1, and its one path is the first
            return base, treated - base, after[1:] - after[0], shift[0], shift[1:] - shift[0]
        direct = shift[reference]
        return base, treated - base, after - after[reference], direct, shift - direct

    def _compared(self, side: int, reference: int) -> list[tuple[int, Any]]:
        """The places and names of the classes that are compared with the reference."""
        cells = list(enumerate((self.mediator, self.outcome)[side]))
        if self._families[side] == "categorical":
            del cells[reference]
        return cells

    def paths(self) -> pd.DataFrame:
        """Logits against the reference classes, and Equation 3 as an odds ratio."""
        beta = self.estimates.take(np.arange(self._size, len(self.estimates.values)))
        rows, maps, triples = [], [], []
        reference = 0 if self.reference == "first" else -1
        mediators, outcomes = self._compared(0, reference), self._compared(1, reference)
        for t, c in self.arms.pairs:
            pair = self.arms.levels[t], self.arms.levels[c]
            _, a, b, direct, interaction = self._path_maps(t, c, reference)
            both = list(product(mediators, outcomes))
            found = [("a", m, None, a[i]) for i, m in mediators]
            found += [("b", m, k, b[i, j]) for (i, m), (j, k) in both]
            found += [("c", None, k, direct[j]) for j, k in outcomes]
            if self.interaction:
                found += [("interaction", m, k, interaction[i, j]) for (i, m), (j, k) in both]
            rows += [(*pair, *path[:3]) for path in found]
            maps += [path[3] for path in found]
            if self.simple and set(self._families) == {"categorical"}:
                # The paper defines it against the last classes.
                base, a, b, *_ = self._path_maps(t, c, -1)
                for (i, m), (j, k) in product(self._compared(0, -1), self._compared(1, -1)):
                    triples.append(((*pair, "Equation 3", m, k), [base[i], a[i], b[i, j]]))
        held = self._held(np.array(maps))
        columns = {"boundary": held} | beta.linear(np.array(maps)).holding(held).columns(null=0)
        if triples:
            rows += [names for names, _ in triples]
            extra = self._equation_3(beta, np.array([parts for _, parts in triples]))
            columns = {key: np.append(value, extra[key]) for key, value in columns.items()}
        names = ["treated", "control", "path", "mediator_class", "outcome_class"]
        cells: dict[str, Any] = dict(zip(names, zip(*rows, strict=True), strict=True))
        cells |= {name: pd.Series(cells[name], dtype=object) for name in names[3:]}
        return pd.DataFrame(cells | columns)

    def _held(self, maps: Floats) -> np.ndarray:
        return np.linalg.norm(maps @ self.boundary, axis=-1) > 1e-2 * np.linalg.norm(maps, axis=-1)

    def _equation_3(self, beta: Estimates, maps: Floats) -> dict[str, Floats]:
        """`maps` (rows, 3, parameters) give the mediator's intercept, the a-path and the b-path."""
        # Its logarithm is a signed sum of log(1 + exp(x)) at four sums of those three.
        sums = np.array([[1, 0, 0], [1, 1, 1], [1, 1, 0], [1, 0, 1]]) @ maps
        signs = np.array([1, 1, -1, -1])

        def odds_ratio(betas: Floats) -> Floats:
            logits = np.tensordot(betas, sums, (-1, -1))
            return np.exp((np.log1p(np.exp(-np.abs(logits))) + np.maximum(logits, 0)) @ signs)

        value = odds_ratio(beta.values)
        slopes = np.einsum("rs,rsp->rp", expit(sums @ beta.values) * signs, sums)
        mapped = beta.map(value, value[:, None] * slopes)
        with np.errstate(over="ignore", invalid="ignore"):
            draws = odds_ratio(beta.values + self._deviations[:, self._size :])
        columns = mapped.columns("log") | mapped.percentiles(draws, 1)
        return {"boundary": np.logical_or.reduce(self._held(maps), 1)} | columns
