"""SPSS, Stata and SAS files, with their value labels."""

import io
import re
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
lazy import pyreadstat

from causalca.arrays import Floats
from causalca.data.columns import NO_ANSWER, Column, Label, code_column, label_key, tidy
from causalca.data.compressed import format_suffix, read_bytes
from causalca.data.missing_codes import suspect_codes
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
_NUMBERING = re.compile(r"^[(\[]?[-+]?\d+[.:)\]]*\s*[-=]?\s*")  # as in "-9. Refused"
_NO_ANSWER = re.compile(
    r"n/?a|nap|iap|niu|dk|dk/.+|missing( data| values?)?|refus(ed|al)( to (answer|say))?"
    r"|no (answer|response)|(don'?t|do not) know|not in universe|(valid|legitimate) skip"
    r"|not (applicable|answered|asked|ascertained|stated)|inapplicable"
    r"|(prefer not|declined?) to (say|answer)"
)
_SPSS_DATE = re.compile(r"[AEJS]?DATE|YMDHMS|MOYR|QYR|WKYR")
_SAS_DATETIME = re.compile(r"DATETIME|DATEAMPM|(E|B|IS)8601DT|MDYAMPM")
_SAS_DATE = re.compile(r"DATE|WEEKDATE|WORDDATE|DDMMYY|MMDDYY|YYMMDD|MONYY|(E|B|IS)8601DA")
_DAY = 86400  # seconds
_LATEST = 1e13  # seconds from the origin, beyond which a number is no date


def read_labelled(
    path: Path,
    wanted: Collection[str],
    labels: bool,
    unticked: Collection[str],
    encoding: str | None,
) -> pd.DataFrame:
    """Codes that the file declares missing are missing, except in the `unticked` columns."""
    reader, content = READERS[format_suffix(path)], read_bytes(path)
    if reader == "read_xport" and encoding is None:
        encoding = "windows-1252"  # the format records none, and this is SAS's usual one

    def load(**options: Any) -> Any:
        if encoding is not None:
            # iconv does not know Python's spellings, such as latin-1 and utf_8.
            options["encoding"] = encoding.lower().replace("_", "-").replace("latin-", "latin")
        try:
            # pyreadstat would wrap durations at 24 hours, and stop at a date after the year 9999.
            return getattr(pyreadstat, reader)(
                io.BytesIO(content), disable_datetime_conversion=True, **options
            )
        except (pyreadstat.PyreadstatError, pyreadstat.ReadstatError) as error:
            raise ValueError(error) from None

    frame, about = load()
    columns, texts = {}, {}
    spelling = dict(zip(frame, respell(list(frame), wanted), strict=True))
    ticks = [own for own, name in spelling.items() if name in unticked]
    # Otherwise "not asked" would be a blank, and so become "not ticked".
    declared = (
        load(usecols=ticks, user_missing=True)[0] if ticks and reader in _WITH_DECLARED else {}
    )
    for own, name in spelling.items():
        if own in declared:
            columns[name] = declared[own]
        elif about.readstat_variable_types[own] == "string":
            columns[name] = frame[own]
        elif calendar := _calendar(reader, about.original_variable_types[own] or ""):
            origin, seconds = calendar
            columns[name] = as_dates(frame[own].to_numpy(float, na_value=np.nan) * seconds, origin)
        else:
            columns[name] = frame[own].infer_objects()  # Stata's whole numbers, if some are missing
            texts[name] = about.variable_value_labels.get(own, {})
    return with_value_labels(pd.DataFrame(columns), texts, labels)


def _calendar(reader: str, display_format: str) -> tuple[str, float] | None:
    """The origin of a date format, and the seconds in its unit. Durations stay numbers."""
    if reader == "read_dta":
        if re.match(r"%-?t?d", display_format):
            return "1960-01-01", _DAY
        if re.match(r"%-?t[cC]", display_format):
            return "1960-01-01", 0.001
    elif reader in ("read_sav", "read_por"):
        if _SPSS_DATE.match(display_format):
            return "1582-10-14", 1
    elif _SAS_DATETIME.match(display_format):
        return "1960-01-01", 1
    elif _SAS_DATE.match(display_format):
        return "1960-01-01", _DAY
    return None


def as_dates(seconds: Floats, origin: str) -> pd.Series:
    milliseconds = np.where(np.abs(seconds) < _LATEST, np.round(seconds * 1000), np.nan)
    return pd.Series(np.datetime64(origin, "ms") + milliseconds.astype("timedelta64[ms]"))


def with_value_labels(
    frame: pd.DataFrame, texts: Mapping[str, Mapping[float, str]], categorical: bool
) -> pd.DataFrame:
    """Note the codes that are labelled as no answer and, if `categorical`, show the labels."""
    flagged = {}
    for name, own in texts.items():
        if not own or frame[name].dtype.kind not in "iuf":
            continue
        column = code_column(name, frame[name])
        found = {v: tidy(own[v]) for v in column.values.tolist() if own.get(v, "").strip()}
        no_answer = _no_answer_codes(column, found)
        if no_answer:
            flagged[name] = no_answer
        if categorical and _categorical(column, found, no_answer):
            frame[name] = _with_labels(column, found)
    frame.attrs = {NO_ANSWER: flagged} if flagged else {}
    return frame


def _no_answer_codes(column: Column, texts: Mapping[float, str]) -> list[float]:
    def says_so(text: str) -> bool:
        """The label may go on, as in "Don't know/Not sure" or "Inapplicable, no job"."""
        words = str(label_key(_NUMBERING.sub("", text)))
        start = re.split(r" ?[,;:(/]| or | - ", words)[0]
        return any(_NO_ANSWER.fullmatch(each) for each in (words, start))

    # In any language: labelled negative numbers below answers that have no labels.
    negative = column.values[column.values < 0].tolist()
    real = column.values[column.values >= 0].tolist()
    unlabelled = sum(value not in texts for value in real)
    amounts = 2 * unlabelled > len(real) > 2 * len(negative) + 1
    if not (amounts and all(value in texts for value in negative)):
        negative = []
    return [value for value, text in texts.items() if value in negative or says_so(text)]


def _categorical(column: Column, texts: Mapping[float, str], no_answer: list[float]) -> bool:
    """Not age with "89 or older", nor a scale that is labelled at its ends or with its numbers."""
    counts = np.bincount(column.codes[column.codes >= 0]).astype(float)
    unlabelled = [code for code in suspect_codes(column.values, counts) if code not in texts]
    real = np.setdiff1d(column.values, [*no_answer, *unlabelled])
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
