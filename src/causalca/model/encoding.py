"""Terms to design matrices. What is learnt from the data is kept, so new rows are coded alike."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from math import prod
from typing import Any

import numpy as np
lazy from scipy.interpolate import BSpline, CubicSpline

from causalca.arrays import Floats, Ints, distinct
from causalca.data.columns import Column
from causalca.data.sample import Columns
from causalca.errors import DataError, ModelError, listing
from causalca.model.terms import Covariate, Term, columns_of, quote, spans

MOST_CATEGORIES = 200
_MOST_COLUMNS = 1000
_KNOT_PEOPLE = 10
_FARTHEST = 1e9  # times the usual range; beyond it, rounding swamps the other rows' information


# Each function, with the name of its whole-number argument.
FUNCTIONS = {"C": "", "log": "", "positive": "", "center": "", "scale": ""}
FUNCTIONS |= {"poly": "degree", "bs": "df", "ns": "df", "cr": "df"}


@dataclass(frozen=True, eq=False)
class Coding:
    """How one covariate becomes columns."""

    covariate: Covariate
    levels: tuple[Any, ...] = ()  # if it is categorical
    centre: float = 0.0
    spread: float = 1.0
    shape: Floats | None = None  # a spline's knots, or a polynomial's coefficients

    def names(self) -> list[str]:
        covariate = self.covariate
        label = str(covariate) if covariate.function else str(covariate.name)
        if self.levels:
            return [f"{label}[{level}]" for level in self.levels]
        return [f"{label}[{i + 1}]" for i in range(covariate.argument or 0)] or [label]

    def matrix(self, column: Column, rows: Ints) -> Floats:
        if self.levels:
            return np.eye(len(self.levels))[column.recode(self.levels, rows=rows)]
        x, function = (column.numbers(rows) - self.centre) / self.spread, self.covariate.function
        if function == "log":
            if (x <= 0).any():
                raise DataError(f"{self.covariate} needs values above 0. Transform it another way.")
            return np.log(x)[:, None]
        if function == "positive":
            return (x > 0).astype(float)[:, None]
        if self.shape is None:
            return x[:, None]
        if function == "poly":
            return (np.vander(x, len(self.shape), increasing=True) @ self.shape)[:, 1:]
        return _spline(x, self.shape, natural=function != "bs")


def _spline(x: Floats, knots: Floats, natural: bool) -> Floats:
    if natural:
        curve = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")
        inside = x.clip(*knots[[0, -1]])
        basis, beyond = curve(inside), np.flatnonzero(x != inside)
        basis[beyond] += (x - inside)[beyond, None] * curve(inside[beyond], 1)
        return basis[:, 1:]
    return BSpline(np.pad(knots, 3, mode="edge"), np.eye(len(knots) + 2), 3)(x)[:, 1:]


def _knots(x: Floats, people: Floats, count: int) -> Floats:
    """Evenly spaced quantiles, from the least to the greatest.

    Each is the mean of the people around it, because a saved model must hold no one's own value.
    """
    order = np.argsort(x)
    below = np.append(0.0, people[order].cumsum())
    sums = np.append(0.0, (x * people)[order].cumsum())
    width = min(_KNOT_PEOPLE, below[-1] / count)
    starts = (np.linspace(0, below[-1], count) - width / 2).clip(0, below[-1] - width)
    return (np.interp(starts + width, below, sums) - np.interp(starts, below, sums)) / width


def learn_coding(covariate: Covariate, column: Column, weights: Floats, nominal: bool) -> Coding:
    function, size = covariate.function, covariate.argument or 0
    if len(column.values) < 2:
        raise DataError(
            f"'{column.name}' has only one value among the people analysed. Leave it out."
        )
    if function == "C" or (function is None and (nominal or not column.numeric)):
        if len(column.values) > MOST_CATEGORIES:
            raise DataError(
                f"'{column.name}' has {len(column.values):,} categories, and the limit is "
                f"{MOST_CATEGORIES}. Group them, or store the column as numbers."
            )
        return Coding(covariate, column.levels)
    x = replace(column, codes=np.arange(len(column.values))).numbers()  # each value once
    if function in (None, "log", "positive"):
        return Coding(covariate)
    known = column.codes >= 0
    weights = np.bincount(column.codes[known], weights[known], len(column.values))
    mean = float(np.average(x, weights=weights))
    spread = float(np.average((x - mean) ** 2, weights=weights) ** 0.5)
    if not size:
        return Coding(covariate, (), mean, spread if function == "scale" else 1.0)
    x, count = (x - mean) / spread, size - 1 if function == "bs" else size + 1
    if function == "bs" and size < 3:
        raise ModelError(
            f"{covariate} is cubic, so it needs a df of 3 or more. Raise it, or use ns()."
        )
    knots = _knots(x, weights, count)
    if (np.diff(knots) < 1e-9).any():  # many people share one value, so each value counts once
        knots = _knots(x, np.ones(len(x)), count)
    if len(column.values) <= size:
        raise ModelError(f"'{column.name}' has too few distinct values for {covariate}. Lower it.")
    if function != "poly":
        return Coding(covariate, (), mean, spread, knots)
    root = np.sqrt(weights / weights.sum())[:, None]
    upper = np.linalg.qr(np.vander(x, size + 1, increasing=True) * root).R
    return Coding(covariate, (), mean, spread, np.linalg.inv(upper) * np.sign(upper.diagonal()))


@dataclass(frozen=True, eq=False)
class Predictors:
    """The columns of some terms, without the intercept.

    Estimation uses (natural - centre) @ rotation: uncorrelated columns of about 1 in size, so
    that the optimiser and its tolerances are the same whatever the covariates' units.
    """

    parts: tuple[tuple[tuple[Coding, int], ...], ...]  # per term: codings, and 1 to drop a level
    centre: Floats
    rotation: Floats

    @cached_property
    def columns(self) -> list[str]:
        return columns_of(self.names_by_term)

    @cached_property
    def names_by_term(self) -> dict[Term, list[str]]:
        found = {}
        for part in self.parts:
            cells = product(*(coding.names()[first:] for coding, first in part))
            names = [":".join(cell) for cell in cells]
            found[tuple(coding.covariate for coding, _ in part)] = names[_spans_intercept(part) :]
        return found

    @cached_property
    def names(self) -> list[str]:
        return [name for names in self.names_by_term.values() for name in names]

    def natural(self, columns: Columns, rows: Ints) -> Floats:
        blocks = [np.empty((len(rows), 0))]
        for part in self.parts:
            block = np.ones((len(rows), 1))
            for coding, first in part:
                matrix = coding.matrix(columns[coding.covariate.name], rows)[:, first:]
                block = (block[:, :, None] * matrix[:, None, :]).reshape(len(rows), -1)
            blocks.append(block[:, _spans_intercept(part) :])
        return np.hstack(blocks)

    def matrix(self, columns: Columns, rows: Ints) -> Floats:
        return (self.natural(columns, rows) - self.centre) @ self.rotation


def _spans_intercept(part: tuple[tuple[Coding, int], ...]) -> int:
    """1 if the term has a column for every cell of its factors; its first is then the reference."""
    return int(all(coding.levels and not first for coding, first in part))


class Encoder:
    """Learns predictors from the rows of one analysis, coding each covariate once."""

    def __init__(
        self,
        columns: Columns,
        weights: Floats,
        nominal: Collection[str] = (),
        codings: Mapping[Covariate, Coding] | None = None,
    ) -> None:
        self.columns, self.weights, self.nominal = columns, weights, nominal
        self.codings = dict(codings or {})
        self._learnt: dict[Any, Predictors] = {}

    def coding(self, covariate: Covariate) -> Coding:
        if covariate not in self.codings:
            column, nominal = self.columns[covariate.name], covariate.name in self.nominal
            self.codings[covariate] = learn_coding(covariate, column, self.weights, nominal)
        return self.codings[covariate]

    def predictors(self, terms: Sequence[Term], beside: Sequence[Term] = ()) -> Predictors:
        """`beside` are other terms of the same equation."""
        if (key := (tuple(terms), tuple(beside))) not in self._learnt:
            self._learnt[key] = self._learn(sorted(terms, key=len), beside)
        return self._learnt[key]

    def _learn(self, terms: Sequence[Term], beside: Sequence[Term]) -> Predictors:
        present: dict[frozenset[str], list[Term]] = {}
        for term in ((), *terms, *beside):
            present.setdefault(frozenset(columns_of([term])), []).append(term)

        def part(covariate: Covariate, term: Term) -> tuple[Coding, int]:
            # As in R: a category is the reference only if the rest of the term stands for it.
            coding, rest = self.coding(covariate), tuple(c for c in term if c != covariate)
            margins = present.get(frozenset(columns_of([rest])), [])
            return coding, int(bool(coding.levels) and any(spans(m, rest) for m in margins))

        parts = tuple(tuple(part(covariate, term) for covariate in term) for term in terms)
        raw = Predictors(parts, np.empty(0), np.empty((0, 0)))
        if not terms:
            return raw
        if sum(prod(len(c.names()) - first for c, first in part) for part in parts) > _MOST_COLUMNS:
            raise ModelError(f"The terms make more than {_MOST_COLUMNS:,} columns. Use fewer.")
        return self.whitened(raw)

    def whitened(self, raw: Predictors) -> Predictors:
        codes = [self.columns[name].codes for name in raw.columns]
        rows, pattern = distinct(codes, len(self.weights))
        whole = np.all([code[rows] >= 0 for code in codes], axis=0)
        x = raw.natural(self.columns, rows[whole])
        people = np.bincount(pattern, self.weights)[whole]
        return Predictors(raw.parts, *_whiten(x, people, raw.names))


def _whiten(x: Floats, people: Floats, names: Sequence[str]) -> tuple[Floats, Floats]:
    """The centre and rotation of `Predictors`. Collinear columns are an error."""
    if not np.abs(x).max() < 1e100:
        raise DataError(
            f"The term {quote(names[int(np.abs(x).max(0).argmax())])} is too large. Rescale it."
        )
    if (tiny := (np.ptp(x, axis=0) > 0) & (np.ptp(x, axis=0) < 1e-100)).any():
        raise DataError(f"The term {quote(names[int(tiny.argmax())])} is too small. Rescale it.")
    # Rows far from the rest count for less, or one of them would set the scale for everyone.
    typical = x[np.searchsorted(people.cumsum(), (np.arange(400) + 0.5) / 400 * people.sum())]
    low, middle, high = np.sort(typical, axis=0)[[20, 200, -21]]
    far = np.abs(x - middle) / np.where(high > low, 3 * (high - low), np.inf)
    if far.max() > _FARTHEST:
        row, place = np.argwhere(far == far.max())[0].tolist()
        raise DataError(
            f"The term {quote(names[place])} has the value {x[row, place]:g}, too far from the "
            "rest to estimate anything beside it. Correct it, or transform the column."
        )
    weight = 1 / np.maximum(far.max(1, keepdims=True), 1)
    centre = (x * weight**2).sum(0) / (weight**2).sum()
    size = np.maximum(np.linalg.norm(x * weight, axis=0), 1e-300)
    centred = (x - centre) * weight / size
    upper = np.zeros((len(names), len(names)))
    upper[: len(x)] = np.linalg.qr(centred, mode="r")
    if len(aliased := np.flatnonzero(np.abs(upper.diagonal()) < 1e-9)):
        j = int(aliased[0])
        shares = np.linalg.solve(upper[:j, :j], upper[:j, j])
        others = [names[i] for i in np.flatnonzero(np.abs(shares) > 1e-6).tolist()]
        cause = f"is determined by {listing(others)}" if others else "does not vary"
        raise ModelError(
            f"The term {quote(names[j])} {cause} among the people analysed, so its effect cannot "
            "be estimated. Remove the term or merge categories."
        )
    rotation = np.linalg.inv(upper) * np.sign(upper.diagonal())
    # Rounded to a power of two, or a saved boundary would give away the most extreme person.
    largest = np.exp2(np.round(np.log2(np.abs(centred @ rotation).max(0))))
    return centre, rotation / largest / size[:, None]
