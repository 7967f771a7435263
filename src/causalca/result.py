"""What every result shares. This is the only place that calls up into `report`."""

import os
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import pandas as pd
lazy from matplotlib.figure import Figure

from causalca.arrays import Floats
from causalca.errors import DataError, FitWarning
lazy from causalca.report.article import display
lazy from causalca.report.files import write
lazy from causalca.report.formats.terminal import as_text
lazy from causalca.report.formats.web import fragment
lazy from causalca.report.kinds import draw, summarise
lazy from causalca.report.plain import to_plain
lazy from causalca.storage.files import save


class Summary(str):
    """Text that a prompt or a notebook shows as it is, without quotes."""

    def __repr__(self) -> str:
        return str(self)


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    n: float  # people analysed
    left_out: Mapping[str, float]  # people, by reason
    warnings: tuple[FitWarning, ...]
    settings: Mapping[str, Any]  # the options as they were used, with defaults filled in
    _saved_origin: Mapping[str, Any] | None = field(default=None, kw_only=True)  # see origin.py

    def __post_init__(self) -> None:
        for name in ("left_out", "settings"):
            object.__setattr__(self, name, frozendict(getattr(self, name)))

    def summary(self) -> Summary:
        """The result as text, 80 columns wide."""
        return Summary(as_text(summarise(self)))

    def report(self, path: str | Path, plots: Sequence[str] | None = None) -> Path:
        """Write a report, and return its path. It replaces no file but an earlier report.

        Args:
            path: Ending in .html, .docx, .tex, .md or .xlsx.
            plots: The kinds of `plot` to include; by default, all that apply.
        """
        return write(self, path, plots)

    def _repr_html_(self) -> str:
        return fragment(display(self))

    def to_dict(self) -> dict[str, Any]:
        """The tables and settings as plain lists and dicts, without person-level data."""
        return to_plain(self)

    def plot(self, kind: str | None = None) -> Figure:
        """A matplotlib figure. An unknown `kind` is an error that lists the kinds."""
        return draw(self, kind)

    def save(self, path: str | os.PathLike[str], people: bool = False) -> None:
        """Write a .json file that `load` opens, in this version and every later one.

        It holds no person's values, unless `people` is true: then it holds all the data. It
        replaces no file but an earlier saved result.
        """
        save(self, path, people)

    def __repr__(self) -> str:
        return str(self.summary())

    def _announced(self) -> Self:
        for warning in self.warnings:
            with suppress(ValueError):  # standard error is closed; the result keeps the warning
                warnings.warn(warning, stacklevel=3)
        return self


def unsaved() -> DataError:
    return DataError(
        "This needs the people's data, and the result was saved without them. Run the analysis "
        "again (a loaded fit can be its `model`), and save with people=True to keep them. For "
        "class probabilities, pass the data: posterior(data)."
    )


def labelled(
    names: Sequence[str], rows: Sequence[Sequence[Any]], columns: Mapping[str, Floats]
) -> pd.DataFrame:
    """A table whose rows start with their labels. Adding the columns one by one is far slower."""
    return pd.DataFrame(
        {name: [row[j] for row in rows] for j, name in enumerate(names)} | {**columns}
    )


def doubts(*messages: str) -> tuple[FitWarning, ...]:
    return tuple(map(FitWarning, dict.fromkeys(messages)))
