"""Blanks that mean "does not apply", such as cigarettes a day for people who do not smoke.

Such a blank hides no value, so none is imputed. Beside an indicator of the people who were not
asked, any constant in its place gives the same fit, and the follow-up question has an effect only
among those who were asked. The filter question supplies that indicator.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betainc

from causalca.arrays import Floats, Mask
from causalca.data.columns import Column, code_column
from causalca.data.files import Missing, missing_codes
from causalca.data.sample import Columns, Sample
from causalca.errors import DataError

_NEARLY_ALL = 0.95  # of the people who were not asked have a blank; a few answer anyway
_MOST_BLANK = 0.75  # among those who were asked; more is a gradient of ordinary missingness
_BY_CHANCE = 1e-6  # the p-value for so many blanks at one answer to the filter
_FEWEST_PEOPLE = 10
_FEW_VALUES = 12
_NEIGHBOURS = 50  # people just past a threshold, most of whom must have answered
# Columns and categories that only record that an answer is missing.
_FLAG = re.compile(r"miss|flag|imput|observed|(^|[._ ])na($|[._ ])", re.IGNORECASE)
_NO_ANSWER = re.compile(r"miss|unknown|refus|don.?t know|no answer|^-\d+$", re.IGNORECASE)


@dataclass(frozen=True)
class Skip:
    """The answers to a filter question after which a follow-up question is not asked."""

    filter: str
    levels: tuple[Any, ...]

    def rows(self, column: Column) -> Mask:
        """The people who gave one of those answers in `column`, which is the filter's."""
        return column.recode(self.levels, unseen=-1) >= 0

    def __str__(self) -> str:
        if len(self.levels) > _FEW_VALUES:
            return f"'{self.filter}' is from {self.levels[0]} to {self.levels[-1]}"
        return f"'{self.filter}' is {' or '.join(map(str, self.levels))}"


@dataclass(frozen=True, eq=False)
class FollowUp(Column):
    """A column that is blank for the people whom its `skips` describe."""

    skips: tuple[Skip, ...] = ()
    constant: Any = None  # the level that stands in those blanks, if they are filled

    @property
    def where(self) -> str:
        return f"'{self.name}' is blank where {', and where '.join(map(str, self.skips))}"


def find_skips(
    name: str, sample: Sample, named: Iterable[str], unnamed: Iterable[Column]
) -> tuple[Skip, ...]:
    """The filters that determine blanks in the column `name`.

    Those among the `named` columns of the sample come first. Each further filter is sought among
    the people whom the earlier ones let through.
    """
    blank, people = sample.columns[name].codes < 0, sample.frequencies
    skips: list[Skip] = []
    for candidates in (sample.columns[other] for other in named), unnamed:
        if people @ blank < _FEWEST_PEOPLE:
            break
        filters = [column for column in candidates if column.name != name]
        while filters:
            found = [_skipping_levels(column, blank, people) for column in filters]
            rows = [
                np.append(levels, False)[c.codes] for c, levels in zip(filters, found, strict=True)
            ]
            best = int(np.argmax([people @ (blank & each) for each in rows]))
            if not found[best].any():
                break
            column = filters.pop(best)
            levels = tuple(column.levels[code] for code in np.flatnonzero(found[best]).tolist())
            skips.append(Skip(column.name, levels))
            people = people * ~rows[best]
        # Blanks beside a blank filter are accounted for, though a copy of it may be complete.
        people = people * sample.has_all(s.filter for s in skips if s.filter in sample.columns)
    return tuple(skips)


def _skipping_levels(column: Column, blank: Mask, people: Floats) -> Mask:
    """The values of a filter at which nearly everyone is blank, unlike at all its other values."""
    size = len(column.values)
    everyone = np.bincount(column.codes + 1, people, size + 1)[1:]
    blanks = np.bincount(column.codes + 1, people * blank, size + 1)[1:]
    if column.numeric and size > _FEW_VALUES:
        skipping = _blank_start(blanks, everyone) | _blank_start(blanks[::-1], everyone[::-1])[::-1]
        group_blanks, group = (
            blanks[skipping].sum(keepdims=True),
            everyone[skipping].sum(keepdims=True),
        )
        others = np.zeros(size, bool)
    else:
        skipping = (blanks >= _NEARLY_ALL * everyone) & (everyone > 0)
        group_blanks, group = blanks[skipping], everyone[skipping]
        others = ~skipping & (everyone >= _NEIGHBOURS)
    asked, unanswered = everyone[~skipping].sum(), blanks[~skipping].sum()
    gradual = unanswered >= _MOST_BLANK * asked or (blanks > _MOST_BLANK * everyone)[others].any()
    rate = (unanswered + 1) / (asked + 2)
    chance = betainc(np.maximum(group_blanks, 1), group - group_blanks + 1, rate)  # binomial tail
    if gradual or not ((group >= _FEWEST_PEOPLE) & (chance < _BY_CHANCE)).any():
        return np.zeros(size, bool)
    return skipping


def _blank_start(blanks: Floats, everyone: Floats) -> Mask:
    """The values up to a threshold, such as an age limit, at which the blanks stop abruptly."""
    surplus = np.cumsum(blanks - _NEARLY_ALL * everyone)
    last, reached = int(surplus.argmax()), np.cumsum(everyone)
    beyond = slice(last + 1, np.searchsorted(reached, reached[last] + _NEIGHBOURS) + 1)
    abrupt = blanks[beyond].sum() < everyone[beyond].sum() / 3
    return (
        (np.arange(len(blanks)) <= last)
        & (abrupt and reached[last] >= _NEIGHBOURS)
        & (surplus[last] > 0)
    )


def other_columns(
    frame: pd.DataFrame, sample: Sample, names: Collection[str], missing: Missing
) -> Iterator[Column]:
    """The columns among `names` that could be filter questions, for the rows of the sample."""
    for name in frame.columns.drop_duplicates(keep=False):
        if name not in names or _FLAG.search(name):
            continue
        series = frame[name]
        few = series.iloc[:1000].astype(str).nunique() <= _FEW_VALUES
        if not few and series.dtype.kind not in "iuf":
            continue
        try:
            column = code_column(name, series, missing_codes(missing, name)).take(sample.rows)
        except DataError:  # a column that the analysis does not use need not be readable
            continue
        if len(column.values) <= _FEW_VALUES:
            silent = [bool(_NO_ANSWER.search(str(level))) for level in column.levels]
            yield replace(
                column, codes=np.where(np.array([*silent, True])[column.codes], -1, column.codes)
            )
        elif column.numeric:
            yield replace(column, codes=np.where(column.numbers() < 0, -1, column.codes))


def filled(column: FollowUp, sample: Sample, categorical: bool) -> FollowUp:
    """With the median, or the commonest category, in the blanks of the people who were not asked.

    It is taken from any who answered unasked, so that non-smokers who wrote 0 cigarettes stay
    alike with the other non-smokers.
    """
    skipped, answered = skipped_rows(column.skips, sample.columns), column.codes >= 0
    if (answered & skipped).any():
        answered &= skipped
    counts = np.bincount(column.codes[answered], sample.frequencies[answered])
    if categorical or not column.numeric:
        code = int(counts.argmax())
    else:
        code = int(np.searchsorted(counts.cumsum(), counts.sum() / 2))
        if counts[code] < _FEWEST_PEOPLE:
            column, code = _with_rounded_value(column, code)
    codes = np.where(skipped & (column.codes < 0), code, column.codes)
    return replace(column, codes=codes, constant=column.levels[code])


def _with_rounded_value(column: FollowUp, code: int) -> tuple[FollowUp, int]:
    """The column with a round number near one of its values, and that number's code.

    The constant is printed and saved, so it must not be one person's own answer.
    """
    value = column.values[code]
    if value == 0:
        return column, code
    size = min(abs(value), column.values.std() or np.inf)
    rounded = round(float(value), -int(np.floor(np.log10(size))))
    values = np.union1d(column.values, [rounded])
    codes = np.append(np.searchsorted(values, column.values), -1)[column.codes]
    return replace(column, codes=codes, values=values), int(np.searchsorted(values, rounded))


def skipped_rows(skips: Iterable[Skip], columns: Columns) -> Mask:
    return np.logical_or.reduce([skip.rows(columns[skip.filter]) for skip in skips])


def follow_ups(sample: Sample) -> list[FollowUp]:
    return [column for column in sample.columns.values() if isinstance(column, FollowUp)]


def fillings(sample: Sample) -> list[dict[str, Any]]:
    """Each rule by which blanks were filled, as plain data that a result can keep."""
    return [
        {"column": c.name, "filter": skip.filter, "levels": list(skip.levels), "value": c.constant}
        for c in follow_ups(sample)
        if c.constant is not None
        for skip in c.skips
    ]


def with_fillings(columns: Columns, rules: Sequence[Mapping[str, Any]]) -> dict[str, Column]:
    """Other people's columns, filled by the `fillings` of an analysis."""
    result = dict(columns)
    for rule in rules:
        if rule["column"] not in columns or rule["filter"] not in columns:
            continue
        column = result[rule["column"]]
        skipped = Skip(rule["filter"], tuple(rule["levels"])).rows(columns[rule["filter"]])
        cells = np.append(column.values, np.nan)[column.codes].astype(object)
        cells[skipped & (column.codes < 0)] = rule["value"]
        result[column.name] = code_column(column.name, pd.Series(cells).infer_objects())
    return result
