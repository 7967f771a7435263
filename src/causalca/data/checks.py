"""Stopping at columns that would not be read as they were meant."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from shlex import quote
from typing import Any

import numpy as np

from causalca.arrays import Floats
from causalca.data.columns import Column, Label, is_number, label_key, lists_choices
from causalca.data.missing_codes import (
    FEW_VALUES,
    adjoining_negatives,
    continues_the_scale,
    is_usual_code,
    negatives_fall_at_random,
    often_negative,
    place_of_negatives,
    shaped_like_a_scale,
    suspect_codes,
)
from causalca.errors import DataError, listing

_FORMATTED = re.compile(r"[-+($€£ ]*\d[\d .,'\u2019]*[%$€£]?[-)]?")
_SPREADSHEET_ERROR = re.compile(r"#[¡¿]?[^\W\d][\w/]*[!?]|#{3,}|Err:\d{3}")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE_OR_TIME = re.compile(
    r"(\d{1,4}([-/.])\d\d?\2\d{1,4}|\d{4}-\d\d|\d+ days?,?|\d+:\d\d\S*"
    rf"|\d\d?[- ]?{_MONTH}[- ]?\d{{2,4}}|{_MONTH}[- ](\d\d?,? )?\d{{2,4}})([ T].*)?",
    re.IGNORECASE,
)
_NEGATIVE_LABEL = re.compile(r"[(\[]?(-\d+)[.:)\]]+ *[^\W\d].*")  # as in "-9. Refused"
_SMALLEST_WEIGHT_CODE = 97


def check_columns(
    columns: Mapping[str, Column],
    frequencies: Floats | None = None,
    *,
    items: Collection[str] = (),
    stated: Collection[str] = (),
    counts: Collection[str] = (),
) -> None:
    """Stop at values that look like an undeclared "no answer", and at text that is no category.

    Args:
        columns: All the columns of an analysis, since each is evidence about the others.
        frequencies: The people in each row.
        items: Columns that measure classes, and so are related to each other.
        stated: Columns whose values the user has vouched for, as by declaring them categories.
        counts: Columns that are declared counts, and so cannot be negative.
    """
    unstated = [c for c in columns.values() if c.name not in stated and not c.settled]
    for column in columns.values():
        check_spreadsheet_errors(column)
    for column in unstated:
        _check_text(column)
        _check_numbers(column, frequencies, column.name in counts)
        _check_tick_box(column)
    for battery in _batteries(unstated, items):
        if not _negatives_are_real(battery, columns.values(), frequencies):
            first = battery[0]
            codes = [_plain(value) for value in first.values[first.values < 0]]
            raise _undeclared(first, codes, ", which does not act as the low end of a scale")


def check_weights(column: Column) -> None:
    """Weights are often a few heaps of small numbers, so only long codes are suspect."""
    values, people = _tabulate(column, None)
    codes = [code for code in suspect_codes(values, people) if code >= _SMALLEST_WEIGHT_CODE]
    if codes and not column.settled:
        raise DataError(
            f"The weights in '{column.name}' have {listing(map(_plain, codes))}, unlike their "
            "other values. If that means no weight, correct or remove those rows. If it is a real "
            f"weight, pass {_option(column, [])}."
        )


def check_spreadsheet_errors(column: Column) -> None:
    if column.numeric or column.settled:
        return
    if errors := [text for text in column.values if _SPREADSHEET_ERROR.fullmatch(str(text))]:
        raise DataError(
            f"Column '{column.name}' has the spreadsheet error {listing(errors)}. Correct those "
            f"cells or, if they mean no answer, pass {_option(column, errors)}."
        )


def _check_text(column: Column) -> None:
    """Text is read as categories, which is wrong for lists, dates and numbers with units."""
    if column.numeric or column.uncoded is not None:
        return
    texts = [str(value) for value in column.values]
    remedy = f"If they are categories, pass {_option(column, [])}."
    if lists := lists_choices(texts):
        raise DataError(
            f"Column '{column.name}' has cells like '{lists[0]}', which look like several choices. "
            f"Make a 0/1 column for each choice or, if they are decimals, use points. {remedy}"
        )
    dates = [text for text in texts if _DATE_OR_TIME.fullmatch(text)]
    if len(dates) > FEW_VALUES:
        raise DataError(
            f"Column '{column.name}' has dates or times, like '{dates[0]}'. Convert them to "
            f"numbers, such as days since the start of the study. {remedy}"
        )
    formatted = [text for text in texts if _FORMATTED.fullmatch(text) and not is_number(text)]
    if len(formatted) > FEW_VALUES:
        raise DataError(
            f"Column '{column.name}' has numbers written like '{formatted[0]}'. Save them without "
            f"units, brackets or thousands separators. {remedy}"
        )
    numbers = np.array([is_number(text) for text in texts], bool)
    mostly_numbers = numbers.sum() >= 2 and numbers[column.codes[column.codes >= 0]].mean() > 0.5
    if mostly_numbers or numbers.sum() > FEW_VALUES:
        strays = column.values[~numbers].tolist()
    else:
        strays = _codes_among_words(texts)
    if strays:
        raise _undeclared(column, strays, ", unlike its other values")


def _codes_among_words(texts: Sequence[str]) -> list[str]:
    """Such as -99 beside "yes" and "no", or "-9. Refused" beside "1. Yes" and "2. No"."""
    numbers = {text: label_key(text) for text in texts if is_number(text)}
    if numbers and all(is_usual_code(n) and not 0 < n < 10 for n in numbers.values()):
        return list(numbers) if len(texts) - len(numbers) > 1 else []
    negatives = [match for text in texts if (match := _NEGATIVE_LABEL.fullmatch(text))]
    # A scale from "-2. Much worse" has "0. The same" and "2. Much better" too.
    if any(text.lstrip("([+").startswith("0") for text in texts):
        negatives = [match for match in negatives if int(match[1]) < -len(negatives)]
    return [match[0] for match in negatives]


def _check_numbers(column: Column, frequencies: Floats | None, is_count: bool) -> None:
    values, people = _tabulate(column, frequencies)
    labelled = {code for code in column.flagged if code in values}
    codes = labelled | set(suspect_codes(values, people))
    if is_count:
        codes |= {value for value in values[values < 0].tolist() if is_usual_code(value)}
    if codes:
        # Name every doubtful value at once, since naming the column ends the checks on it.
        rest = ~np.isin(values, list(codes))
        negatives = adjoining_negatives(values[rest])
        if negatives and not shaped_like_a_scale(values[rest], people[rest]):
            codes |= set(negatives)
        cause = ", labelled as no answer" if codes == labelled else ", unlike its other values"
        raise _undeclared(column, [_plain(code) for code in sorted(codes)], cause)


def _check_tick_box(column: Column) -> None:
    name = column.name
    if len(column.values) == 1 and (column.codes < 0).any():
        raise DataError(
            f"Column '{name}' has only one value, '{column.levels[0]}', and blanks. If a blank "
            f"means 'not ticked', fill the blanks in or use read(path, unticked=[{name!r}]) "
            f"(on the command line, --unticked {quote(name)}). Otherwise leave the column out."
        )


def _batteries(columns: Sequence[Column], items: Collection[str]) -> list[list[Column]]:
    """The numeric columns, with the items that have the same values together."""
    batteries: dict[bytes | str, list[Column]] = defaultdict(list)
    for column in columns:
        if column.numeric:  # labels would have said that a code is no answer
            key = column.values.tobytes() if column.name in items else column.name
            batteries[key].append(column)
    return list(batteries.values())


def _negatives_are_real(
    battery: Sequence[Column], columns: Collection[Column], frequencies: Floats | None
) -> bool:
    """Whether -1 beside 0 is the low end of a scale, in columns that have the same values."""
    if not adjoining_negatives(battery[0].values):
        return True
    weights = None if frequencies is None else np.tile(frequencies, len(battery))
    stacked = replace(battery[0], codes=np.concatenate([column.codes for column in battery]))
    values, people = _tabulate(stacked, weights)
    people /= len(battery)
    at_random = negatives_fall_at_random([column.numbers() for column in battery])
    if often_negative(values, people):
        return not at_random
    comparisons = []
    for column in battery:
        others = (_as_evidence(other) for other in columns if other is not column)
        if comparison := place_of_negatives(column.numbers(), others):
            comparisons.append(comparison)
    verdict = continues_the_scale(comparisons)
    if verdict is not None:
        return verdict
    return shaped_like_a_scale(values, people) and not at_random


def _as_evidence(column: Column) -> Floats:
    """Its numbers, or the ranks of its labels, without negative numbers that may be codes too."""
    if not column.numeric:
        return np.where(column.codes < 0, np.nan, column.codes)
    numbers = column.numbers()
    if column.whole and column.values.min(initial=0) >= -2:
        return np.where(numbers < 0, np.nan, numbers)
    return numbers


def _tabulate(column: Column, frequencies: Floats | None) -> tuple[Floats, Floats]:
    """The sorted numbers that a column holds, under any labels, and the people at each."""
    values = (column.uncoded or column).values
    if values.dtype == object:
        if not all(map(is_number, values)):
            return np.zeros(0), np.zeros(0)
        values = np.array([label_key(value) for value in values])
    people = np.bincount(column.codes + 1, frequencies, len(values) + 1)[1:].astype(float)
    if 0 < people.sum() < (rows := (column.codes >= 0).sum()):  # frequencies that are shares
        people *= rows / people.sum()
    distinct, position = np.unique(values[people > 0], return_inverse=True)
    return distinct, np.bincount(position, people[people > 0])


def _undeclared(column: Column, codes: list[Any], cause: str) -> DataError:
    labels = [value for value in column.values if isinstance(value, Label) and value.code in codes]
    meaning = f" ({listing(labels)})" if labels else ""
    otherwise = "If all are categories" if isinstance(codes[0], str) else "If it is a real value"
    return DataError(
        f"Column '{column.name}' has {listing(codes)}{meaning}{cause}. Correct any mistakes. If "
        f"that means no answer, pass {_option(column, codes)}. {otherwise}, pass "
        f"{_option(column, [])}."
    )


def _option(column: Column, codes: list[Any]) -> str:
    typed = quote(f"{column.name}={','.join(map(str, codes))}")
    return f"missing={{{column.name!r}: {codes}}} (on the command line, --missing {typed})"


def _plain(number: float) -> float:
    return int(number) if number % 1 == 0 and abs(number) < 2**53 else float(number)
