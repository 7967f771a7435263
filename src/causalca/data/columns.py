"""A column of the user's data, as codes into its sorted distinct values."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from causalca.arrays import Floats, Ints
from causalca.errors import DataError, listing

BLANKS = ("", ".", "NA", "NaN", "nan", "#N/A", "#NULL!")
ONLY_BLANKS = ("",)  # the missing codes of a column for which the user states none
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_CHOICES = re.compile(r"[1-9]\d?(, ?[1-9]\d?)+")
_MOST_CHOICES = 30
_DOTTED = re.compile(r"\d+\.(0|[1-9]\d*)")
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
NO_ANSWER = "causalca: no answer"  # in a frame's attrs: by column, codes that are labelled as such
ALL_REAL = "causalca: all real"  # in a frame's attrs: the columns whose values are all real


class Label(str):
    """A value label that keeps its code through any filtering of the frame."""

    code: float

    @classmethod
    def of(cls, text: str, code: float) -> Label:
        label = cls(text)
        label.code = code
        return label


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    codes: Ints  # -1 where missing
    values: np.ndarray  # floats if the column is numeric, otherwise labels
    ordered: bool = False  # whether the user's data give the labels an order
    flagged: tuple[float, ...] = ()  # codes whose value labels say "no answer"
    settled: bool = False  # whether the user has said which of its values are real

    @property
    def numeric(self) -> bool:
        return self.values.dtype != object

    @property
    def whole(self) -> bool:
        return self.numeric and bool((self.values % 1 == 0).all())

    @cached_property
    def levels(self) -> tuple[Any, ...]:
        """The values as the user wrote them."""
        if self.uncoded is not None:
            return tuple(map(str, self.values))
        return tuple(map(int, self.values) if self.whole else self.values.tolist())

    @cached_property
    def uncoded(self) -> Column | None:
        """The numbers behind value labels."""
        if len(self.values) and all(isinstance(value, Label) for value in self.values):
            return replace(self, values=np.array([value.code for value in self.values]))
        return None

    def numbers(self, rows: Ints | slice = slice(None)) -> Floats:
        if self.uncoded is not None:
            return self.uncoded.numbers(rows)
        if not self.numeric:
            words = [value for value in self.values if not is_number(value)]
            raise DataError(
                f"Column '{self.name}' must hold numbers but has {listing(words or self.values)}. "
                "Correct those cells, or declare them with the option `missing`."
            )
        codes = self.codes[rows]
        return np.where(codes < 0, np.nan, self.values[codes] if len(self.values) else 0.0)

    def take(self, rows: Ints) -> Column:
        """These rows, without the values that none of them has."""
        codes = self.codes[rows]
        present = np.bincount(codes + 1, minlength=len(self.values) + 1)[1:] > 0
        renumbered = np.append(np.cumsum(present) - 1, -1)
        return replace(self, codes=renumbered[codes], values=self.values[present])

    def filled(self, code: int) -> Column:
        """Everyone at one value."""
        return replace(self, codes=np.broadcast_to(code, len(self.codes)))

    def recode(
        self, levels: tuple[Any, ...], unseen: int | None = None, rows: Ints | slice = slice(None)
    ) -> Ints:
        """Codes into `levels`. Other values get the code `unseen`, or else are an error."""
        if levels == self.levels:
            return self.codes[rows]
        known = {label_key(level): code for code, level in enumerate(levels)}
        codes = [known.get(label_key(level), unseen) for level in self.levels]
        if new := [level for level, code in zip(self.levels, codes, strict=True) if code is None]:
            raise DataError(
                f"Column '{self.name}' has {listing(new)}, but the model knows only "
                f"{listing(levels)}. Recode those cells or make them missing."
            )
        return np.array([*codes, -1], np.int64)[self.codes[rows]]


def tidy(text: str) -> str:
    """Without the differences that no one can see."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).replace("\u2212", "-")
    return " ".join(text.split())


def is_number(value: Any) -> bool:
    """With a decimal point or a decimal comma."""
    return _NUMBER.fullmatch(str(value)) is not None


def label_key(value: Any) -> Any:
    """What two spellings of one category have in common."""
    if not isinstance(value, str) and isinstance(value, Real | np.bool_):
        return float(value)
    if is_number(text := tidy(str(value))):
        return float(text.replace(",", "."))
    text = unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'").removesuffix(".")
    return {"false": 0.0, "true": 1.0}.get(text, text)


def lists_choices(texts: Sequence[str]) -> list[str]:
    """The cells such as "1,3", if they answer "tick all that apply" rather than hold decimals.

    Decimal commas would also give 0,4 or 2,2 or 3,05, unless they are all halves.
    """
    lists = [text for text in texts if "," in text]
    if not all(map(_CHOICES.fullmatch, lists)):
        return []
    choices = [[int(part) for part in text.split(",")] for text in lists]
    if any(len(set(each)) < len(each) or max(each) > _MOST_CHOICES for each in choices):
        return []
    if all(each[1:] == [5] for each in choices):
        return []
    first = {text.partition(",")[0] for text in texts}
    rising = all(each == sorted(each) for each in choices)
    known = all(str(choice) in first for each in choices for choice in each)
    return lists if rising or known else []


def dotted_identifiers(texts: Collection[str]) -> bool:
    """Such as 2.1 and 2.10, for the first and the tenth school of a district."""
    return all(map(_DOTTED.fullmatch, texts)) and len(set(map(float, texts))) < len(set(texts))


def code_column(name: str, series: pd.Series, missing: Collection[Any] = ONLY_BLANKS) -> Column:
    """Code a column. Spellings that differ only in case or spaces are one category.

    An empty `missing` states that all values are real, even the text "NA" among other words.
    """
    all_real = not missing or series.name in series.attrs.get(ALL_REAL, ())
    column = _code(name, series, {label_key(code) for code in missing}, all_real)
    flagged = tuple(series.attrs.get(NO_ANSWER, {}).get(series.name, ()))
    return replace(column, flagged=flagged, settled=all_real)


def _code(name: str, series: pd.Series, dropped: set[Any], all_real: bool) -> Column:
    if series.dtype.kind in "iuf":
        # Coded before they become floats, which cannot tell long identifiers apart.
        codes, found = pd.factorize(series.values, sort=True)
        return _numeric(name, codes, np.asarray(found, float), dropped)
    if series.dtype.kind in "mMc":
        raise DataError(f"Column '{name}' holds {series.dtype}. Convert it to numbers or labels.")
    labelled = isinstance(series.dtype, pd.CategoricalDtype)
    try:
        codes, found = pd.factorize(series, sort=labelled)
    except TypeError, NotImplementedError:
        raise DataError(f"Column '{name}' has cells of several values. Put one in each.") from None
    if labelled and len(found) and all(isinstance(label, Label) for label in found):
        return _labelled(name, codes, list(found), dropped)
    labels = [tidy(label) if isinstance(label, str) else label for label in found.tolist()]
    blanks = set(BLANKS)
    if all_real and not any(map(is_number, labels)):
        blanks.remove("NA")
    keys = [None if label in blanks else label_key(label) for label in labels]
    kept = [i for i, key in enumerate(keys) if key is not None and key not in dropped]
    texts = [str(labels[i]) for i in kept]
    if not labelled and all(map(is_number, texts)) and not lists_choices(texts):
        _check_commas(name, texts)
        position = np.full(len(labels) + 1, -1)
        position[kept], values = _distinct_numbers(texts, [keys[i] for i in kept])
        return _numeric(name, position[codes], values, set())
    # The commonest spelling names the category.
    counts = np.bincount(codes + 1, minlength=len(labels) + 1)[1:].tolist()
    names = {keys[i]: labels[i] for i in sorted(kept, key=lambda i: (counts[i], str(labels[i])))}
    order = [key for key in dict.fromkeys(keys) if key in names]
    if not labelled:
        order.sort(key=lambda key: (isinstance(key, str), key))
    place = {key: code for code, key in enumerate(order)}
    recoded = np.array([*(place.get(key, -1) for key in keys), -1])[codes]
    return Column(
        name,
        recoded,
        np.fromiter((names[key] for key in order), object),
        labelled and series.cat.ordered,
    )


def _labelled(name: str, codes: Ints, labels: list[Label], dropped: set[Any]) -> Column:
    """A number in `dropped` is a code, even if some label is that number."""
    words = {key for key in dropped if isinstance(key, str)}
    gone = [i for i, v in enumerate(labels) if v.code in dropped or label_key(v) in words]
    codes = np.where(np.isin(codes, gone), -1, codes)
    return Column(name, codes, np.fromiter(labels, object), True).take(np.arange(len(codes)))


def _distinct_numbers(texts: list[str], numbers: list[Any]) -> tuple[Ints, Floats]:
    """Codes into the sorted values. Identifiers stay apart even if they are equal as floats."""
    if all(map(str.isdecimal, texts)):
        keys: list[Any] = [int(text) for text in texts]
    elif dotted_identifiers(texts):
        keys = list(zip(numbers, texts, strict=True))
    else:
        keys = numbers
    number_of = dict(zip(keys, numbers, strict=True))
    code_of = {key: code for code, key in enumerate(sorted(number_of))}
    codes = np.array([code_of[key] for key in keys], np.int64)
    return codes, np.array([number_of[key] for key in code_of], float)


def _check_commas(name: str, numbers: list[str]) -> None:
    commas = [number for number in numbers if "," in number]
    points = any("." in number for number in numbers)
    if commas and (points or all(map(THOUSANDS.fullmatch, commas))):
        raise DataError(
            f"Column '{name}' has '{commas[0]}', where the comma could mark decimals or thousands. "
            "Save the column with decimal points and no thousands separators."
        )


def _numeric(name: str, codes: Ints, values: Floats, dropped: set[Any]) -> Column:
    declared = [code for code in dropped if isinstance(code, float)]
    # Stata and Parquet may store a code such as 99.9 in single precision.
    declared += [float(np.float32(code)) for code in declared if code % 1]
    # A nullable column can hold NaN beside its own kind of null.
    kept = ~np.isin(values, declared) & ~np.isnan(values)
    if not kept.all():
        codes, values = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)[codes], values[kept]
    if len(values) and np.isinf(values[[0, -1]]).any():
        raise DataError(f"Column '{name}' has an infinite value. Correct it or make it missing.")
    return Column(name, codes.astype(np.int64, copy=False), values)
