"""A population's covariates, its treatment, and the chance that a value is missing."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from math import prod
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax
lazy from scipy.stats import qmc

from causalca.arrays import Floats, Ints, distinct
from causalca.data.columns import BLANKS, label_key
from causalca.data.files import as_frame
from causalca.data.sample import Columns, code_columns
from causalca.errors import DataError, OptionError, suggestion
from causalca.model.encoding import Encoder, Predictors
from causalca.model.formula import parse_terms
from causalca.model.table import INTERCEPT
from causalca.model.terms import Covariate, Term, columns_of, unique_terms
from causalca.simulation.parameters import mapping, numbers, shares_of

MOST_ROWS = 1_000_000  # of anything that is enumerated
_POINTS = 2**16  # that stand for covariates which cannot be enumerated


@dataclass(frozen=True, eq=False)
class Rows:
    """A finite distribution of one or more columns."""

    frame: pd.DataFrame
    shares: Floats

    def quantile(self, uniform: Floats) -> pd.DataFrame:
        return take(self.frame, np.searchsorted(self.shares.cumsum()[:-1], uniform, "right"))

    def collapsed(self) -> Rows:
        codes = [pd.factorize(column)[0] for _, column in self.frame.items()]
        example, pattern = distinct(codes, len(self.frame))
        return Rows(take(self.frame, example), np.bincount(pattern, self.shares))

    def split(self, chances: Floats) -> tuple[Rows, Ints]:
        """Each row once for each column of `chances` that it can have, and those columns."""
        row, outcome = np.nonzero(chances)
        return Rows(take(self.frame, row), self.shares[row] * chances[row, outcome]), outcome

    def joined(self, other: pd.DataFrame) -> Rows:
        return Rows(self.frame.assign(**dict(other.items())), self.shares)


@dataclass(frozen=True, eq=False)
class Continuous:
    name: str
    distribution: Any

    def quantile(self, uniform: Floats) -> pd.DataFrame:
        try:
            values = self.distribution.ppf(uniform.clip(1e-16, 1 - 1e-16))
        except TypeError, ValueError:
            values = np.nan
        if not np.isfinite(values).all():
            raise OptionError(
                f"The distribution of '{self.name}' gives no numbers. Give it one valid value for "
                "each parameter, as in scipy.stats.norm(50, 10)."
            )
        return pd.DataFrame({self.name: values})


@dataclass(frozen=True, eq=False)
class Choice:
    """A category whose logits are linear in the covariates."""

    values: pd.DataFrame  # one column, with a row for each category
    predictors: Predictors
    base: Floats  # (categories,): the odds where every term is 0
    slopes: Floats  # (columns, categories)

    def chances(self, frame: pd.DataFrame) -> Floats:
        columns = code_columns(frame, self.predictors.columns, None)
        x = self.predictors.natural(columns, np.arange(len(frame)))
        with np.errstate(divide="ignore"):
            return softmax(np.log(self.base) + x @ self.slopes, axis=1)

    def draw(self, frame: pd.DataFrame, rng: np.random.Generator) -> Ints:
        return (rng.random((len(frame), 1)) >= self.chances(frame).cumsum(1)[:, :-1]).sum(1)


@dataclass(frozen=True, eq=False)
class Covariates:
    sources: tuple[Rows | Continuous, ...]  # independent of each other
    treatments: Mapping[str, Choice]  # each depends on the sources only
    given: Rows | None = None  # the one source, if it is a table of people

    @cached_property
    def enumerable(self) -> bool:
        sizes = (len(s.frame) if isinstance(s, Rows) else np.inf for s in self.sources)
        return self.given is not None or prod(sizes) <= MOST_ROWS

    @cached_property
    def support(self) -> Rows:
        """Every distinct row with its share or, if there are too many, a quasi-random set."""
        if self.given:
            rows = self.given.collapsed()
        elif self.enumerable:
            rows = Rows(pd.DataFrame(index=range(1)), np.ones(1))
            for source in (s for s in self.sources if isinstance(s, Rows)):
                rows, chosen = rows.split(np.tile(source.shares, (len(rows.frame), 1)))
                rows = rows.joined(take(source.frame, chosen))
        else:
            points = qmc.Sobol(len(self.sources), seed=0).random(_POINTS)
            rows = Rows(self._at(points), np.full(_POINTS, 1 / _POINTS))
        for choice in self.treatments.values():
            rows, chosen = rows.split(choice.chances(rows.frame))
            rows = rows.joined(take(choice.values, chosen))
        return rows

    def draw(self, n: int | None, rng: np.random.Generator) -> pd.DataFrame:
        """Without `n`, the given rows as they are."""
        if n is None and self.given:
            frame = self.given.frame
        else:
            frame = self._at(rng.random((n or 0, len(self.sources))))
        drawn = {
            name: take(choice.values, choice.draw(frame, rng))[name]
            for name, choice in self.treatments.items()
        }
        return frame.assign(**drawn)

    def _at(self, uniform: Floats) -> pd.DataFrame:
        parts = (source.quantile(u) for source, u in zip(self.sources, uniform.T, strict=True))
        return pd.concat([pd.DataFrame(index=range(len(uniform))), *parts], axis=1)


def take(frame: pd.DataFrame, rows: Ints) -> pd.DataFrame:
    return frame.take(rows).reset_index(drop=True)


def categories(name: str, values: Iterable[Any]) -> pd.DataFrame:
    """One row for each value. Text keeps its order, so that a fit has the same reference."""
    series = pd.Series(list(values))
    keys = {label_key(value) for value in series.dropna().tolist() if value not in BLANKS}
    if not keys or len(keys) < len(series):
        raise OptionError(f"The values of '{name}' must be distinct, and none can be blank.")
    text = series.dtype.kind not in "iufb"
    return pd.DataFrame({name: pd.Categorical(series, series.tolist()) if text else series})


def read_covariates(stated: Any, replaced: Iterable[str]) -> Covariates:
    """From a table of people, whose columns `replaced` are dropped, or from distributions."""
    if stated is None or isinstance(stated, Mapping):
        stated = mapping("covariates", stated)
        if twice := [name for name in replaced if name in stated]:
            raise OptionError(
                f"'{twice[0]}' is an item or a treatment. Remove it from `covariates`."
            )
        return Covariates(tuple(_source(name, value) for name, value in stated.items()), {})
    if isinstance(stated, list | tuple | np.ndarray):
        raise OptionError("`covariates` must be a frame, a path, or a dict by column name.")
    if not isinstance(stated, Rows):
        frame = as_frame(stated, ()).reset_index(drop=True)
        if not len(frame):
            raise DataError("`covariates` has no rows. Check the filter that made it.")
        stated = Rows(frame, np.full(len(frame), 1 / len(frame)))
    rows = Rows(stated.frame.drop(columns=list(replaced), errors="ignore"), stated.shares)
    return Covariates((rows,), {}, rows)


def _source(name: str, stated: Any) -> Rows | Continuous:
    if hasattr(stated, "ppf"):
        return Continuous(name, stated)
    if isinstance(stated, Mapping):
        return Rows(categories(name, stated), shares_of(f"'{name}'", list(stated.values())))
    if isinstance(stated, str) or not isinstance(stated, Iterable):
        raise OptionError(
            f"The covariate '{name}' must be a list of equally likely values, a dict of "
            f"probabilities by value, or a scipy.stats distribution, not {stated!r}."
        )
    frame = categories(name, stated)
    return Rows(frame, np.full(len(frame), 1 / len(frame)))


def complete_columns(frame: pd.DataFrame, names: Iterable[str]) -> Columns:
    for name in (names := list(names)):
        if name not in frame:
            hint = suggestion(name, frame) if len(frame.columns) else ""
            raise OptionError(
                f"The population has no covariate '{name}'. State it in `covariates` or, if it is "
                f"a treatment, in `propensity`. {hint}".strip()
            )
    columns = code_columns(frame, names, None)
    for name, column in columns.items():
        if (column.codes < 0).any():
            raise DataError(
                f"The covariate '{name}' has blanks. Remove those rows, and state the chance of a "
                "blank in `missing`."
            )
    return columns


def read_choice(option: str, name: str, stated: Any, rows: Rows, nominal: Iterable[str]) -> Choice:
    """From P(1), from the coefficients of its logit, or from a dict of those by category."""
    what = f"`{option}` of '{name}'"
    base, by_level = np.ones(2), {0: {}, 1: stated}
    if isinstance(stated, Real):
        (chance,) = numbers(what, stated, 1)
        base, by_level = shares_of(what, [1 - chance, chance]), {0: {}, 1: {}}
    elif not isinstance(stated, Mapping) or not stated:
        raise OptionError(f"The {what} must be a probability or a dict of logit coefficients.")
    elif option == "propensity" and all(isinstance(each, Mapping) for each in stated.values()):
        base, by_level = np.ones(len(stated)), dict(stated)
    keys = [key for each in by_level.values() for key in mapping(option, each) if key != INTERCEPT]
    terms = unique_terms(term for key in keys for term in _terms(key, rows.frame, option))
    columns = complete_columns(rows.frame, columns_of(terms))
    predictors = Encoder(columns, rows.shares, tuple(nominal)).predictors(terms)
    names = [INTERCEPT, *predictors.names]
    logits = np.zeros((len(names), len(by_level)))
    for level, coefficients in enumerate(by_level.values()):
        for key, value in coefficients.items():
            if key not in names:
                raise OptionError(
                    f"The {what} has no coefficient '{key}'. {suggestion(key, names)}"
                )
            (logits[names.index(key), level],) = numbers(f"'{key}' in the {what}", value, 1)
    return Choice(categories(name, by_level), predictors, base * softmax(logits[0]), logits[1:])


def _terms(key: str, frame: pd.DataFrame, option: str) -> list[Term]:
    """The term behind a coefficient's name, such as "age:sex" behind "age:sex[male]"."""
    if key.casefold() == INTERCEPT.casefold() and key not in frame:
        return []  # so that the error suggests the right spelling
    bare = key if key in frame else re.sub(r"\[[^\]]*\]", "", key)
    return [(Covariate(bare),)] if bare in frame else parse_terms(bare, option)
