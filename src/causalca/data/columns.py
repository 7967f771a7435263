"""A column of the user's data, as codes into its sorted distinct values."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from shlex import quote
from typing import Any

import numpy as np
import pandas as pd

from causalca.arrays import Floats, Ints
from causalca.errors import DataError, listing

BLANKS = ("", ".", "NA", "NaN", "nan", "#N/A", "#NULL!")
_MISSING_CODES = {7, 8, 9, 66, 77, 88, 97, 98, 99, 777, 888, 997, 998, 999, 7777, 9998, 9999, 99999}
_FEW = 12  # distinct values; more are unlikely to be categories
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_FORMATTED = re.compile(r"[-+$€£ ]*\d[\d .,'\u2019]*[%$€£]?")
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
NO_ANSWER = "causalca: no answer"  # in a frame's attrs: by column, codes that are labelled as such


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

    @property
    def numeric(self) -> bool:
        return self.values.dtype != object

    @property
    def whole(self) -> bool:
        return self.numeric and bool((self.values % 1 == 0).all())

    @cached_property
    def levels(self) -> tuple[Any, ...]:
        """The values as the user wrote them."""
        if self._uncoded is not None:
            return tuple(map(str, self.values))
        return tuple(map(int, self.values) if self.whole else self.values.tolist())

    @cached_property
    def _uncoded(self) -> Column | None:
        """The numbers behind value labels."""
        if len(self.values) and all(isinstance(value, Label) for value in self.values):
            return replace(self, values=np.array([value.code for value in self.values]))
        return None

    def numbers(self, rows: Ints | slice = slice(None)) -> Floats:
        if self._uncoded is not None:
            return self._uncoded.numbers(rows)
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

    def check_codes(self) -> None:
        """Stop at values that look like an undeclared "no answer", and at blanks that mean "no"."""
        name, coded = self.name, self._uncoded or self
        real = f"missing={{{name!r}: []}} (--missing {quote(name + '=')})"
        if not coded.numeric and len(found := self._formatted()) > _FEW:
            raise DataError(
                f"Column '{name}' has numbers written like '{found[0]}'. Save them without units "
                f"or thousands separators. If they are categories, pass {real}."
            )
        flagged = [int(code) for code in self.flagged if coded.numeric and code in coded.values]
        if odd := sorted({*coded.apart(), *flagged}) if coded.numeric else self._strays():
            option = quote(f"{name}={','.join(map(str, odd))}")
            labels = [v for v in self.values if isinstance(v, Label) and v.code in odd]
            cause = f" ({listing(labels)})" if labels else ""
            cause += ", labelled as no answer" if odd == flagged else ", unlike its other values"
            otherwise = "If it is a real value" if coded.numeric else "If all are categories"
            raise DataError(
                f"Column '{name}' has {listing(odd)}{cause}. Correct any "
                f"mistakes. If that means no answer, pass missing={{{name!r}: {odd}}} (on the "
                f"command line, --missing {option}). {otherwise}, pass {real}."
            )
        if len(self.values) == 1 and (self.codes < 0).any():
            raise DataError(
                f"Column '{name}' has only one value, '{self.levels[0]}', and blanks. If a blank "
                f"means 'not ticked', fill the blanks in or use read(path, unticked=[{name!r}]) "
                f"(on the command line, --unticked {quote(name)}). Otherwise leave the column out."
            )

    def _formatted(self) -> list[str]:
        return [
            text for text in self.values if _FORMATTED.fullmatch(str(text)) and not is_number(text)
        ]

    def _strays(self) -> list[str]:
        numbers = np.array([is_number(value) for value in self.values])
        mostly = numbers.sum() >= 2 and numbers[self.codes[self.codes >= 0]].mean() > 0.5
        return self.values[~numbers].tolist() if mostly else []

    def apart(self) -> list[int]:
        """The usual codes for no answer, where they lie apart from the other numbers."""
        if _MISSING_CODES.isdisjoint(np.abs(self.values[self.values % 1 == 0]).tolist()):
            return []
        values = np.sort(self.values)  # labels may have been put in another order
        coded = np.isin(np.abs(values), list(_MISSING_CODES))
        plain = np.flatnonzero(~coded)
        if not len(plain):
            return []
        low, high = plain[0], plain[-1]
        # A code next to the other values, such as 7 on a scale of 1 to 7, is one of them.
        gap = 1 if len(values) <= _FEW else values[high] - values[low]
        while low > 0 and values[low] - values[low - 1] <= gap:
            low -= 1
        while high < len(values) - 1 and values[high + 1] - values[high] <= gap:
            high += 1
        return [int(v) for v in (*values[:low], *values[high + 1 :])] if high > low else []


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


def code_column(name: str, series: pd.Series, missing: Collection[Any] = ()) -> Column:
    """Code a column. Spellings that differ only in case or spaces are one category."""
    dropped = {label_key(code) for code in missing}
    flagged = tuple(series.attrs.get(NO_ANSWER, {}).get(series.name, ()))
    if series.dtype.kind in "iuf":
        # Coded before they become floats, which cannot tell long identifiers apart.
        codes, found = pd.factorize(series.values, sort=True)
        return replace(_numeric(name, codes, np.asarray(found, float), dropped), flagged=flagged)
    if series.dtype.kind in "mMc":
        raise DataError(f"Column '{name}' holds {series.dtype}. Convert it to numbers or labels.")
    labelled = isinstance(series.dtype, pd.CategoricalDtype)
    try:
        codes, found = pd.factorize(series, sort=labelled)
    except TypeError, NotImplementedError:
        raise DataError(f"Column '{name}' has cells of several values. Put one in each.") from None
    if labelled and len(found) and all(isinstance(label, Label) for label in found):
        return replace(_labelled(name, codes, list(found), dropped), flagged=flagged)
    labels = [tidy(label) if isinstance(label, str) else label for label in found.tolist()]
    keys = [None if label in BLANKS else label_key(label) for label in labels]
    kept = [i for i, key in enumerate(keys) if key is not None and key not in dropped]
    if not labelled and all(is_number(labels[i]) for i in kept):
        _check_commas(name, [str(labels[i]) for i in kept])
        numbers = np.full(len(keys), np.nan)
        numbers[kept] = [keys[i] for i in kept]
        merged, values = pd.factorize(numbers, sort=True)
        return _numeric(name, np.append(merged, -1)[codes], values, set())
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
    # A nullable column can hold NaN beside its own kind of null.
    if not (kept := ~np.isin(values, declared) & ~np.isnan(values)).all():
        codes, values = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)[codes], values[kept]
    if len(values) and np.isinf(values[[0, -1]]).any():
        raise DataError(f"Column '{name}' has an infinite value. Correct it or make it missing.")
    return Column(name, codes.astype(np.int64, copy=False), values)
