"""Reading data into a pandas frame."""

import codecs
import csv
import io
import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from causalca.data.columns import ALL_REAL, ONLY_BLANKS, Column, code_column, label_key
from causalca.data.compressed import COMPRESSED_SUFFIXES, format_suffix, read_bytes
from causalca.data.labelled import READERS, read_labelled
from causalca.data.r_files import R_SUFFIXES, read_r
from causalca.data.tables import read_text, read_workbook, respell
from causalca.errors import DataError, OptionError, listing, suggestion

Missing = Collection[Any] | Mapping[str, Collection[Any]] | None

READ_WITH = "causalca: read with"  # in a frame's attrs: the options of `read`, as Python text

TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".dat", "")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PARQUET = (".parquet", ".pq")
_OTHER_COLUMNS = "*"
_EXAMPLES = {"arthritis": "nhanes_arthritis.csv"}


def example(name: str = "arthritis") -> pd.DataFrame:
    """A shipped data set.

    "arthritis" is 4,837 adults from NHANES 2017-2018 (US National Center for Health Statistics).
    It is cross-sectional and lacks its survey weights, so it is for teaching only.
    """
    if name not in _EXAMPLES:
        raise OptionError(f"There is no example '{name}'. {suggestion(name, _EXAMPLES)}")
    with resources.files("causalca.data").joinpath(_EXAMPLES[name]).open("rb") as file:
        return pd.read_csv(file)


def read(
    path: str | os.PathLike[str],
    missing: Missing = None,
    *,
    sheet: str | None = None,
    names: str | Sequence[str] | None = None,
    unticked: str | Sequence[str] = (),
    labels: bool = True,
    expect: str | Sequence[str] = (),
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a text, Excel, SPSS, Stata, SAS, R or Parquet file, which may be compressed.

    Args:
        path: The file. Its extension gives its format.
        missing: Codes for no answer: one list for all columns, or a dict of lists by column, in
            which "*" stands for the columns that are not named.
        sheet: The name of a workbook's sheet or of an R workspace's data frame, if it has several.
        names: Every column's name, for a file with no header: a list, or one text as in Mplus.
        unticked: Tick-box columns, in which a blank means no. They become 0 and 1.
        labels: False keeps the codes of SPSS and Stata variables in place of their value labels.
        expect: Some columns' names, which show the sheet and the row that hold the header. Every
            column is still read.
        encoding: That of the file's text, such as "cp1250", if names or labels come out wrong.
    """
    ticks, expected = (
        [each] if isinstance(each, str) else list(each) for each in (unticked, expect)
    )
    if names is not None:
        names = names.replace(",", " ").split() if isinstance(names, str) else list(map(str, names))
    path = _expand_home(path)
    frame = _read(path, [*ticks, *expected], sheet, names, labels, ticks, encoding)
    _check_columns("unticked", ticks, frame)
    check_missing(missing, frame)
    if ticks and format_suffix(path) in TEXT_SUFFIXES + _WORKBOOKS and {*frame} <= {*ticks, ""}:
        raise DataError(
            f"'{path}' has only tick boxes, so a person who ticked none looks like an empty row. "
            "Add a column that numbers the people."
        )
    for position, name in enumerate(frame.columns):
        series, codes = frame.iloc[:, position], missing_codes(missing, name)
        if name in ticks:
            frame.isetitem(position, _ticked(name, series, codes))
        elif codes != ONLY_BLANKS or series.dtype.kind not in "iufb":
            # A column that cannot be coded stays as it is, and stops only an analysis that uses it.
            with suppress(DataError):
                frame.isetitem(position, _cleaned(series, code_column(name, series, codes)))
    if all_real := [name for name in frame.columns if not missing_codes(missing, name)]:
        frame.attrs[ALL_REAL] = all_real
    stated: dict[str, Any] = {
        "missing": missing,
        "sheet": sheet,
        "names": names,
        "unticked": ticks or None,
    }
    stated |= {
        "labels": None if labels else False,
        "expect": expected or None,
        "encoding": encoding,
    }
    with np.printoptions(legacy="1.25"):  # so that numpy's numbers print as Python's
        used = {name: repr(value) for name, value in stated.items() if value is not None}
    frame.attrs |= {READ_WITH: used} if used else {}
    return frame


@dataclass(frozen=True)
class File:
    """A path with options of `read`. It is read once the model's columns are known."""

    path: Path
    options: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", _expand_home(self.path))

    def read(self, expect: Collection[str]) -> pd.DataFrame:
        if not self.options:
            return _read(self.path, expect)
        headed = "names" not in self.options
        return read(self.path, expect=list(dict.fromkeys(expect)) * headed, **self.options)


def _expand_home(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(path))  # Path.expanduser raises at a name like ~$book.xlsx


def _cleaned(series: pd.Series, column: Column) -> Any:
    if isinstance(series.dtype, pd.CategoricalDtype):
        categories = pd.Index(column.values, dtype=object)
        return pd.Categorical.from_codes(column.codes, categories, column.ordered)
    # Identifiers would not survive as floats.
    if series.dtype.kind in "iu" or (column.numeric and not np.diff(column.values).all()):
        return series.mask(column.codes < 0)
    return np.append(column.values, np.nan)[column.codes]


def _ticked(name: str, series: pd.Series, missing: Collection[Any]) -> Any:
    blank, column = code_column(name, series).codes < 0, code_column(name, series, missing)
    if len(column.levels) > 1 or {0.0, "no"} & set(map(label_key, column.levels)):
        raise DataError(
            f"Column '{name}' has {listing(column.levels)}, but a tick box has one value that "
            "means 'ticked'. Declare codes for no answer with `missing`, or take the column out "
            "of `unticked`."
        )
    return pd.Series(column.codes + 1).where(blank | (column.codes == 0)).to_numpy()


def missing_codes(missing: Missing, name: str) -> Collection[Any]:
    """A column's codes. They are empty only if the user says that all its values are real."""
    by_column = missing if isinstance(missing, Mapping) else {_OTHER_COLUMNS: missing}
    codes = by_column.get(name, by_column.get(_OTHER_COLUMNS))
    if codes is None:
        return ONLY_BLANKS
    listed = [codes] if np.isscalar(codes) else list(codes)
    return listed if listed or name in by_column else ONLY_BLANKS


def check_missing(missing: Missing, frame: pd.DataFrame) -> None:
    if isinstance(missing, Mapping):
        _check_columns("missing", [name for name in missing if name != _OTHER_COLUMNS], frame)


def _check_columns(option: str, names: Collection[str], frame: pd.DataFrame) -> None:
    for name in names:
        if name not in frame.columns:
            hint = suggestion(name, frame.columns)
            raise OptionError(f"`{option}` names '{name}', which is not a column. {hint}")


def as_frame(data: Any, names: Collection[str]) -> pd.DataFrame:
    """A pandas frame from a frame or a path. `names` tell a file's header from a title above it."""
    if isinstance(data, str | os.PathLike):
        return _read(_expand_home(data), names)
    if isinstance(data, File):
        return data.read(names)
    if isinstance(data, pd.DataFrame):
        return data if data.columns.inferred_type == "string" else data.rename(columns=str)
    if type(data).__module__.startswith("polars") and hasattr(data, "get_columns"):
        return pd.DataFrame({series.name: _from_polars(series) for series in data.get_columns()})
    raise DataError(
        f"`data` must be a pandas or polars frame or a path, not {type(data).__name__}."
    )


def _from_polars(series: Any) -> Any:
    # By way of NumPy, because polars needs pyarrow to convert a frame itself.
    if type(series.dtype).__name__ == "Enum":
        return pd.Categorical(series.to_numpy(), series.dtype.categories.to_list())
    return series.to_list() if series.dtype.is_nested() else series.to_numpy()


def _read(
    path: Path,
    wanted: Collection[str],
    sheet: str | None = None,
    names: Sequence[str] | None = None,
    labels: bool = True,
    unticked: Collection[str] = (),
    encoding: str | None = None,
) -> pd.DataFrame:
    try:
        suffix = format_suffix(path)
        _check_options(path, suffix, sheet, names, labels, encoding)
        if suffix in TEXT_SUFFIXES:
            return read_text(path, wanted, names, encoding)
        if suffix in _WORKBOOKS:
            return read_workbook(path, wanted, names, sheet)
        if suffix in READERS:
            return read_labelled(path, wanted, labels, unticked, encoding)
        if suffix in R_SUFFIXES:
            return read_r(path, wanted, sheet, labels, encoding)
        return _read_parquet(path, wanted)
    except OSError as error:
        reason = error.strerror or error
        raise DataError(f"Cannot read '{path}': {reason}. Check the path.") from None
    except UnicodeError:
        raise DataError(
            f"Cannot decode '{path}'. Name its encoding, as in read(path, encoding='cp1252') (on "
            "the command line, --encoding)."
        ) from None
    except (ValueError, BadZipFile, csv.Error) as error:
        reason = str(error).strip().rstrip(".")
        if "EOF inside string" in reason:
            reason = f"a quote is never closed ({reason})"
        raise DataError(
            f"Cannot read '{path}' as a table: {reason}. Correct the file, or its extension."
        ) from None


def _check_options(
    path: Path,
    suffix: str,
    sheet: str | None,
    names: Sequence[str] | None,
    labels: bool,
    encoding: str | None,
) -> None:
    if suffix not in (known := (*TEXT_SUFFIXES, *_WORKBOOKS, *READERS, *R_SUFFIXES, *_PARQUET)):
        raise DataError(
            f"The format of '{path}' is unknown. Save it as one of {' '.join(filter(None, known))}"
            f", which may be compressed as {' '.join(COMPRESSED_SUFFIXES)}."
        )
    with_encoding = {*TEXT_SUFFIXES, *READERS, *R_SUFFIXES} - {".por"}
    for option, given, formats in (
        ("sheet", sheet is not None, (*_WORKBOOKS, ".rda", ".rdata")),
        ("names", names is not None, TEXT_SUFFIXES + _WORKBOOKS),
        ("labels", not labels, (*READERS, *R_SUFFIXES)),
        ("encoding", encoding is not None, with_encoding),
    ):
        if given and suffix not in formats:
            raise OptionError(f"`{option}` has no effect on a file like '{path}'. Leave it out.")
    try:
        codecs.lookup("utf-8" if encoding is None else encoding)
    except LookupError, TypeError:
        raise OptionError(
            f"The encoding {encoding!r} is unknown. Give a name such as 'utf-8' or 'cp1252'."
        ) from None


def _read_parquet(path: Path, wanted: Collection[str]) -> pd.DataFrame:
    try:
        frame = pd.read_parquet(io.BytesIO(read_bytes(path)))
    except ImportError:
        raise DataError(f"Reading '{path}' needs pyarrow. Run: pip install pyarrow") from None
    frame = frame.reset_index([name for name in frame.index.names if name and name not in frame])
    return frame.set_axis(respell(list(map(str, frame)), wanted), axis=1)
