"""SPSS, Stata and SAS files, with their value labels."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
lazy import pyreadstat

from causalca.data.columns import NO_ANSWER, Column, Label, code_column, label_key, tidy
from causalca.data.tables import respell

READERS = {
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
_WITH_DECLARED = ("read_sav", "read_dta", "read_sas7bdat")
_NO_ANSWER = re.compile(
    r"n/?a|nap|iap|dk|dk/\w+|missing|refus(ed|al)|no (answer|response)|(don'?t|do not) know"
    r"|not (applicable|answered|asked|ascertained)|inapplicable|prefer not to (say|answer)"
)


def read_labelled(
    path: Path, wanted: Collection[str], labels: bool, unticked: Collection[str]
) -> pd.DataFrame:
    """Codes that the file declares missing are missing, except in the `unticked` columns."""
    reader = READERS[path.suffix.lower()]

    def load(**options: Any) -> Any:
        try:
            with path.open("rb") as file:
                return getattr(pyreadstat, reader)(file, dates_as_pandas_datetime=True, **options)
        except (pyreadstat.PyreadstatError, pyreadstat.ReadstatError) as error:
            raise ValueError(error) from None

    frame, about = load()
    columns = {}
    flagged: dict[str, list[int]] = {}
    spelling = dict(zip(frame, respell(list(frame), wanted), strict=True))
    ticks = [own for own, name in spelling.items() if name in unticked]
    # Otherwise "not asked" would be a blank, and so become "not ticked".
    declared = (
        load(usecols=ticks, user_missing=True)[0] if ticks and reader in _WITH_DECLARED else {}
    )
    for own, name in spelling.items():
        series = frame[own]
        if own in declared:
            series = declared[own]
        elif about.readstat_variable_types[own] != "string" and series.dtype.kind != "M":
            series = series.infer_objects()  # Stata's whole numbers, where some are missing
            if series.dtype.kind in "iuf" and (texts := about.variable_value_labels.get(own)):
                column = code_column(name, series)
                found = {v: tidy(texts[v]) for v in column.values if texts.get(v, "").strip()}
                silent = [int(v) for v in found if _NO_ANSWER.fullmatch(str(label_key(found[v])))]
                flagged |= {name: silent} if silent else {}
                if labels and _categorical(column, found, silent):
                    series = _with_labels(column, found)
        columns[name] = series
    frame = pd.DataFrame(columns)
    frame.attrs = {NO_ANSWER: flagged} if flagged else {}
    return frame


def _categorical(column: Column, texts: Mapping[float, str], silent: list[int]) -> bool:
    """Not age with "89 or older", nor a scale that is labelled at its ends or with its numbers."""
    real = np.setdiff1d(column.values, [*silent, *(v for v in column.apart() if v not in texts)])
    named = sum(value in texts and label_key(texts[value]) != value for value in real)
    return 3 * named > 2 * len(real)


def _with_labels(column: Column, texts: Mapping[float, str]) -> pd.Categorical:
    words = [texts.get(level, str(level)) for level in column.levels]
    uses, labels = Counter(map(label_key, words)), []
    for word, level in zip(words, column.levels, strict=True):
        # Two codes with one label stay two categories.
        text = word if uses[label_key(word)] == 1 else f"{word} ({level})"
        labels.append(Label.of(text, float(level)))
    return pd.Categorical.from_codes(column.codes, pd.Index(labels, dtype=object), ordered=True)
