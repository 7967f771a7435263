"""Labels, settings, arrays and tables as strict JSON, with their types."""

import math
import re
from collections.abc import Callable, Collection, Mapping
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from causalca.arrays import Floats
from causalca.data.columns import Label

Json = Any

_NUMERIC = re.compile(r"bool|u?int(8|16|32|64)|float(32|64)")
# Only these names reach pandas, so a file cannot choose what gets imported.
_TYPES = re.compile(
    rf"{_NUMERIC.pattern}|boolean|U?Int(8|16|32|64)|Float(32|64)|str|string"
    r"|(datetime|timedelta)64\[[mun]?s\]"
)
_TAGS: Mapping[str, Callable[[Json], Any]] = {
    "float": float,
    "tuple": lambda own: tuple(read_value(own)),
    "dict": lambda own: {read_value(key): read_value(each) for key, each in own},
    "label": lambda own: Label.of(*own),
    "interval": lambda own: pd.Interval(*read_value(own)),
    "timestamp": pd.Timestamp,
    "date": date.fromisoformat,
    "duration": pd.Timedelta,
    "decimal": Decimal,
    "absent": lambda own: {"NA": pd.NA, "NaT": pd.NaT}[own],
}


def write_value(value: Any) -> Json:
    """What JSON lacks becomes {tag: content}. A type with no tag is kept as its text."""
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if value is pd.NA or value is pd.NaT:
        return {"absent": "NA" if value is pd.NA else "NaT"}
    match value:
        case float() if not math.isfinite(value):
            return {"float": str(value)}
        case None | int() | float():
            return value
        case Label():
            return {"label": [str(value), float(value.code)]}
        case str() | bytes():
            return str(value)
        case tuple():
            return {"tuple": [*map(write_value, value)]}
        case Mapping():
            return {"dict": [[*map(write_value, pair)] for pair in value.items()]}
        case pd.Interval():
            return {"interval": write_value([value.left, value.right, value.closed])}
        case date():
            return {"timestamp" if isinstance(value, datetime) else "date": value.isoformat()}
        case timedelta():
            return {"duration": pd.Timedelta(value).isoformat()}
        case Decimal():
            return {"decimal": str(value)}
        case Collection() if not hasattr(value, "fit"):  # an ensemble has a length too
            return [*map(write_value, value)]
    return str(value)


def read_value(saved: Json) -> Any:
    if isinstance(saved, list):
        return [*map(read_value, saved)]
    if isinstance(saved, dict):
        ((tag, content),) = saved.items()
        return _TAGS[tag](content)
    return saved


def write_named(values: Mapping[str, Any]) -> Json:
    return {str(name): write_value(value) for name, value in values.items()}


def read_named(saved: Json) -> dict[str, Any]:
    return {name: read_value(value) for name, value in saved.items()}


def write_array(array: np.ndarray) -> Json:
    """Nested lists, with "nan", "inf" and "-inf" as text."""
    cells, odd = array.astype(object), ~np.isfinite(array)
    cells[odd] = [str(value) for value in cells[odd]]
    return cells.tolist()


def read_array(saved: Json) -> Floats:
    return np.array(saved, object).astype(float)


def write_table(table: pd.DataFrame | None) -> Json:
    if table is None:
        return None
    saved = {"rows": len(table), "columns": [_write_column(*pair) for pair in table.items()]}
    index = table.index
    if not (index.dtype.kind == "i" and index.equals(pd.RangeIndex(len(table)))) or index.name:
        levels = map(index.get_level_values, range(index.nlevels))
        saved["index"] = [_write_column(level.name, level) for level in levels]
    return saved


def read_table(saved: Json) -> Any:
    if saved is None:
        return None
    table = pd.DataFrame(dict(enumerate(map(_read_column, saved["columns"]))))
    table.columns = [read_value(column["name"]) for column in saved["columns"]]
    if len(table) != saved["rows"]:
        raise ValueError("a table has the wrong number of rows")
    if levels := [pd.Index(own, own.dtype) for own in map(_read_column, saved.get("index", ()))]:
        table.index = levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)
    return table


def _write_column(name: Any, cells: Any) -> Json:
    kind, saved = str(cells.dtype), {"name": write_value(name)}
    if kind == "category":
        own = cells.array
        saved |= {"categories": _write_column(None, own.categories), "ordered": bool(own.ordered)}
        return saved | {"type": kind, "values": own.codes.tolist()}
    if _NUMERIC.fullmatch(kind):
        return saved | {"type": kind, "values": write_array(cells.to_numpy())}
    known = _TYPES.fullmatch(kind)
    return saved | {"type": kind if known else "object", "values": write_value(cells.tolist())}


def _read_column(saved: Json) -> pd.Series:
    kind, values, name = saved["type"], saved["values"], read_value(saved["name"])
    if kind == "category":
        own = _read_column(saved["categories"])
        bands = len(own) and all(isinstance(label, pd.Interval) for label in own)
        labels = pd.Index(own.tolist()) if bands else pd.Index(own, own.dtype).rename(None)
        return pd.Series(pd.Categorical.from_codes(values, labels, saved["ordered"]), name=name)
    cells = pd.Series(read_value(values), dtype=object, name=name)
    return cells.astype(kind) if _TYPES.fullmatch(kind) else cells
