"""R's .rds and .rda files, with factors, dates and the value labels of the haven package."""

import io
import lzma
import warnings
import zlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
lazy import rdata

from causalca.data.compressed import format_suffix, read_bytes
from causalca.data.labelled import as_dates, with_value_labels
from causalca.data.tables import respell
from causalca.errors import DataError, OptionError, listing, suggestion

R_SUFFIXES = (".rds", ".rda", ".rdata")

Attributes = Mapping[str, Any]


@dataclass(frozen=True)
class _Labelled:
    values: pd.Series
    labels: Mapping[float, str]


@dataclass(frozen=True)
class _DataFrame:
    frame: pd.DataFrame
    labels: Mapping[str, Mapping[float, str]] = field(default_factory=dict)


def read_r(
    path: Path, wanted: Collection[str], name: str | None, labels: bool, encoding: str | None
) -> pd.DataFrame:
    """`name` chooses among the data frames of a workspace."""
    constructors: dict[str | bytes, Any] = {
        "factor": _factor,
        "ordered": _factor,
        "data.frame": _data_frame,
        "Date": lambda days, _: as_dates(_numbers(days) * 86400, "1970-01-01"),
        "POSIXct": lambda seconds, _: as_dates(_numbers(seconds), "1970-01-01"),
        "POSIXlt": lambda parts, _: [parts] * len(parts["sec"]),
        "haven_labelled": _labelled,
        "integer64": _long_integers,
    }
    single = format_suffix(path) == ".rds"
    load = rdata.read_rds if single else rdata.read_rda
    content = io.BytesIO(read_bytes(path))
    try:
        with warnings.catch_warnings():
            # Other classes, such as a tibble's, add nothing to the values.
            warnings.filterwarnings(
                "ignore", "Missing constructor|Unknown file type|Wrong extension"
            )
            warnings.filterwarnings("error", "Exception while decoding")
            loaded = load(
                content, constructor_dict=constructors, default_encoding=encoding or "utf-8"
            )
    except UserWarning:
        raise UnicodeError from None
    except (AssertionError, EOFError, NotImplementedError, lzma.LZMAError, zlib.error) as error:
        reason = str(error) or "it holds an object other than data"
        raise DataError(
            f"Cannot read '{path}': {reason}. In R, save the data frame alone, with saveRDS()."
        ) from None
    chosen = _choose(path, {path.stem: loaded} if single else loaded, wanted, name)
    spelling = dict(zip(chosen.frame, respell(list(chosen.frame), wanted), strict=True))
    texts = {spelling[own]: each for own, each in chosen.labels.items()}
    return with_value_labels(chosen.frame.rename(columns=spelling), texts, labels)


def _choose(path: Path, objects: Any, wanted: Collection[str], name: str | None) -> _DataFrame:
    """The named data frame, or else the one with the most of the wanted columns."""
    named = objects.items() if isinstance(objects, Mapping) else ()
    frames = {str(key): value for key, value in named if isinstance(value, _DataFrame)}
    if not frames:
        raise DataError(f"'{path}' holds no data frame. Save one, from as.data.frame().")
    if name is not None:
        if name not in frames:
            raise OptionError(f"'{path}' has no data frame {name!r}. {suggestion(name, frames)}")
        return frames[name]
    merits = {key: len(set(wanted) & set(each.frame)) for key, each in frames.items()}
    best = [key for key in merits if merits[key] == max(merits.values())]
    if len(best) > 1:
        raise DataError(
            f"'{path}' has the data frames {listing(best)}. Choose one with "
            f"read(path, sheet={best[0]!r}) (on the command line, --sheet)."
        )
    return frames[best[0]]


def _data_frame(columns: Any, attributes: Attributes) -> _DataFrame:
    names = [str(name) for name in attributes.get("names", ())]
    if len(set(names)) < len(names):  # rdata has kept only the last of them
        raise DataError("A data frame has two columns with one name. Rename one of them in R.")
    values, labels = {}, {}
    for name in names:
        column = columns[name]
        if isinstance(column, _Labelled):
            values[name], labels[name] = column.values, column.labels
        else:
            values[name] = _series(column)
    return _DataFrame(pd.DataFrame(values), labels)


def _series(column: Any) -> pd.Series:
    """A matrix or a nested table becomes cells of several values, which no model can use."""
    if isinstance(column, _DataFrame):
        return pd.Series(column.frame.to_numpy().tolist())
    if isinstance(column, list | pd.Categorical | pd.Series):
        return pd.Series(column)
    if isinstance(column, Mapping):
        return pd.Series(list(column.values()))
    array = np.ma.asarray(column)
    if array.ndim == 2 and array.shape[1] == 1:  # as scale() returns
        array = array[:, 0]
    if array.dtype.kind == "f" and array.ndim == 1:
        return pd.Series(_numbers(array))
    return pd.Series(array.tolist())


def _numbers(array: Any) -> np.ndarray:
    # R's NA is a signalling NaN, at which arithmetic would warn.
    numbers = np.ma.filled(np.ma.asarray(array).astype(float), np.nan)
    return np.where(np.isnan(numbers), np.nan, numbers)


def _factor(codes: Any, attributes: Attributes) -> pd.Categorical:
    """A level that is itself NA, as addNA() makes, is missing."""
    levels = np.asarray(attributes["levels"]).tolist()
    cells = np.array([None, *levels], object)[np.ma.asarray(codes).filled(0)]
    categories = [level for level in levels if level is not None]
    return pd.Categorical(cells, categories, ordered="ordered" in attributes["class"])


def _long_integers(doubles: np.ndarray, _: Attributes) -> pd.Series:
    """The bit64 package stores them in the bits of doubles."""
    integers = np.asarray(doubles, float).view(np.int64)
    return pd.Series(integers, dtype="Int64").mask(integers == np.iinfo(np.int64).min)


def _labelled(column: Any, attributes: Attributes) -> _Labelled:
    """Codes that are declared missing, as SPSS declares them, are missing."""
    values = _series(column)
    values = values.mask(values.isin(list(np.asarray(attributes.get("na_values", ())))))
    if "na_range" in attributes:
        values = values.mask(values.between(*np.asarray(attributes["na_range"])))
    codes = attributes.get("labels")
    if codes is None or values.dtype.kind not in "iuf":
        return _Labelled(values, {})
    texts = map(str, codes.coords[codes.dims[0]].to_numpy())
    return _Labelled(values, dict(zip(_numbers(codes).tolist(), texts, strict=True)))
