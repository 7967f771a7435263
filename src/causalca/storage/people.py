"""Tables with a row for each person. All of them pass through here, and only on request."""

from collections.abc import Iterable
from functools import cache
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from causalca.data.sample import Sample, code_columns
from causalca.result import unsaved
from causalca.storage.values import Json, read_table, write_table


class Unsaved:
    """Stands for data that a file lacks. Any use of it is an error that names the remedy."""

    def __call__(self, *_: Any) -> NoReturn:
        raise unsaved()

    __iter__ = __len__ = __getitem__ = __contains__ = __call__

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):  # so that it can be copied and sent to other processes
            raise AttributeError(name)
        raise unsaved()


class People:
    """A file's person-level tables, each held once. The result refers to them by number."""

    def __init__(self, tables: list[Json] | None) -> None:
        self.tables = tables
        self._read = cache(lambda number: read_table((tables or [])[number]))

    @property
    def wanted(self) -> bool:
        return self.tables is not None

    def add(self, table: pd.DataFrame) -> int:
        assert self.tables is not None
        if (saved := write_table(table)) not in self.tables:
            self.tables.append(saved)
        return self.tables.index(saved)

    def table(self, number: int) -> pd.DataFrame:
        return self._read(number)

    def add_sample(self, sample: Sample, names: Iterable[str]) -> Json:
        """The people analysed, with any imputed values."""
        columns = (sample.columns[name] for name in names)
        cells = {
            c.name: c.numbers()
            if c.numeric
            else pd.Categorical.from_codes(c.codes, pd.Index(c.values, object))
            for c in columns
        }
        design = {"row": sample.rows, "frequency": sample.frequencies, "weight": sample.weights}
        return {"values": self.add(pd.DataFrame(cells)), "rows": self.add(pd.DataFrame(design))}

    def sample(self, saved: Json) -> Sample:
        values, design = self.table(saved["values"]), self.table(saved["rows"])
        rows, frequencies, weights = (np.array(design[c]) for c in ("row", "frequency", "weight"))
        all_real = dict.fromkeys(values.columns, ())  # a label may be NA
        return Sample(code_columns(values, values.columns, all_real), rows, frequencies, weights)
