"""The people in an analysis: their coded columns, their weights and how they were sampled."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from causalca.arrays import Floats, Ints, Mask, distinct
from causalca.data.columns import Column, code_column
from causalca.data.files import Missing, check_missing, missing_codes
from causalca.errors import DataError, suggestion

Columns = Mapping[str, Column]

MOST_PEOPLE = 1e11
_FEWEST_PEOPLE = 0.99  # rounded shares that sum to 1 can stand for an exact population


@dataclass(frozen=True)
class Roles:
    """The columns that describe the sampling."""

    frequencies: str | None = None
    weights: str | None = None
    strata: str | None = None
    cluster: str | None = None

    def names(self) -> list[str]:
        return [name for name in vars(self).values() if name is not None]


@dataclass(frozen=True, eq=False)
class Clusters:
    """The sampled clusters. One whose rows were all left out still counts in its stratum."""

    of_row: Ints
    stratum: Ints  # of each cluster
    copies: Floats  # times drawn: 1, except in a bootstrap replicate


@dataclass(frozen=True, eq=False)
class Sample:
    columns: Columns
    rows: Ints  # positions in the user's frame
    frequencies: Floats  # people in each row
    weights: Floats  # each person's survey weight
    strata: Ints | None = None
    clusters: Clusters | None = None
    left_out: Mapping[str, float] = field(default_factory=dict)  # people, by reason
    absent: Floats | None = None  # with strata: the people of each who were left out
    # Terms that preparing the data added, by the model that took them, such as "imputation of age".
    added_terms: Mapping[str, Sequence[str]] = frozendict()

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def n(self) -> float:
        return people(self.frequencies)

    @property
    def designed(self) -> bool:
        return self.clusters is not None or self.strata is not None

    def take(self, rows: Ints) -> Sample:
        return replace(
            self,
            columns={name: column.take(rows) for name, column in self.columns.items()},
            rows=self.rows[rows],
            frequencies=self.frequencies[rows],
            weights=self.weights[rows],
            strata=None if self.strata is None else self.strata[rows],
            clusters=self.clusters and replace(self.clusters, of_row=self.clusters.of_row[rows]),
        )

    def keep(self, mask: Mask, reason: str) -> Sample:
        """The rows in `mask`. The rest are counted under `reason`."""
        if mask.all():
            return self
        if not mask.any():
            raise DataError(
                f"No one is left after leaving out people with {reason}. Check the data."
            )
        count = people(self.frequencies[~mask])
        counted = {**self.left_out, reason: count} if count else self.left_out
        absent = self.absent
        if absent is not None and self.strata is not None:
            absent = absent + np.bincount(self.strata, self.frequencies * ~mask, len(absent))
        return replace(self.take(np.flatnonzero(mask)), left_out=counted, absent=absent)

    def keep_complete(self, names: Iterable[str]) -> Sample:
        for name in names:
            self = self.keep(self.columns[name].codes >= 0, f"no '{name}'")
        return self

    def observed(self, names: Iterable[str]) -> Mask:
        """Which of the columns each row has: (columns, rows)."""
        return np.array([self.columns[name].codes >= 0 for name in names], bool).reshape(
            -1, len(self)
        )

    def has_all(self, names: Iterable[str]) -> Mask:
        return np.logical_and.reduce(self.observed(names))

    def has_any(self, names: Iterable[str]) -> Mask:
        return np.logical_or.reduce(self.observed(names))

    def with_columns(self, *columns: Column) -> Sample:
        return replace(self, columns={**self.columns, **{c.name: c for c in columns}})


def people(frequencies: Floats) -> float:
    """Their sum, as an int if it is whole."""
    total = float(frequencies.sum())
    return round(total) if total >= 1 and abs(total - round(total)) < 1e-9 * total else total


def code_columns(frame: pd.DataFrame, names: Iterable[str], missing: Missing) -> dict[str, Column]:
    check_missing(missing, frame)
    columns = {}
    for name in dict.fromkeys(names):
        if name not in frame.columns:
            place = getattr(name, "place", "")
            raise DataError(f"The data have no column '{name}'. {suggestion(name, frame)}{place}")
        if (series := frame[name]).ndim > 1:
            raise DataError(
                f"The data have more than one column named '{name}'. Rename the others."
            )
        columns[str(name)] = code_column(str(name), series, missing_codes(missing, name))
    return columns


def build_sample(
    frame: pd.DataFrame,
    names: Sequence[str],
    roles: Roles,
    missing: Missing = None,
    tied: Sequence[Sequence[str]] = (),
) -> Sample:
    """`tied` lists each item's columns at waves that share a model. Only one needs answers."""
    if not (n := len(frame)):
        raise DataError("The data have no rows. Check the file or the filter that made them.")
    for each in tied:
        lacking = [name for name in each if name not in frame.columns]
        if 0 < len(lacking) < len(each):
            raise DataError(
                f"The data have no column '{lacking[0]}'. {suggestion(lacking[0], frame)} If the "
                "item was not asked at that wave, add a blank column of that name."
            )
    columns = code_columns(frame, names, missing)
    asked = {name for each in tied if any(len(columns[n].values) for n in each) for name in each}
    for column in columns.values():
        if not len(column.values) and column.name not in asked:
            raise DataError(f"Column '{column.name}' is empty. Leave it out of the analysis.")
    design = code_columns(frame, roles.names(), None)
    for role, name in vars(roles).items():
        if name and (blank := int((design[name].codes < 0).sum())):
            remedy = "Fill them in or remove them."
            if role == "weights":
                remedy = (
                    "Give those people a weight of 0, which leaves them out but keeps the survey "
                    "design whole. Removing their rows can change the standard errors."
                )
            raise DataError(f"`{role}` column '{name}' is blank in {blank} rows. {remedy}")
    frequencies, weights = (
        np.ones(n) if name is None else _amounts(design[name])
        for name in (roles.frequencies, roles.weights)
    )
    if not (frequencies * weights).any():
        raise DataError("Every row has a weight or frequency of 0. Check those columns.")
    if not _FEWEST_PEOPLE <= frequencies.sum() <= MOST_PEOPLE:
        raise DataError(
            f"The frequencies in '{roles.frequencies}' add up to {frequencies.sum():.2g} people, "
            f"not from 1 to {MOST_PEOPLE:.0e}. Give counts, or pass survey weights as `weights`."
        )
    strata = design[roles.strata].codes if roles.strata else None
    clusters = None
    if roles.cluster:
        within = np.zeros(n, np.int64) if strata is None else strata
        example, of_row = distinct([within, design[roles.cluster].codes], n)
        clusters = Clusters(of_row, within[example], np.ones(len(example)))
    absent = None if strata is None else np.zeros(strata.max() + 1)
    sample = Sample(columns, np.arange(n), frequencies, weights, strata, clusters, {}, absent)
    return sample.keep(frequencies > 0, "a frequency of 0").keep(weights > 0, "a weight of 0")


def _amounts(column: Column) -> Floats:
    numbers = column.numbers()
    if numbers.min() < 0:
        raise DataError(
            f"Column '{column.name}' has the negative value {numbers.min():g}. Weights and "
            "frequencies must be 0 or more; correct or remove those rows."
        )
    return numbers
