"""A document in no particular format. The summaries build it, and each format renders it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, ClassVar, Literal

import pandas as pd
lazy from matplotlib.figure import Figure

from causalca.report.text import label, number, p_value

Role = Literal["answer", "results", "diagnostics", "methods", "warnings"]
Row = tuple[str, ...] | str  # a string runs across the table
_COUNTS = ("df", "n_parameters")  # whole numbers that do not name a row


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Bullets:
    points: tuple[str, ...]


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Heading:
    text: str
    level: int  # 1 is the title


@dataclass(frozen=True)
class Table:
    header: tuple[str, ...]
    rows: tuple[Row, ...]
    keys: int  # the first columns, which name the rows
    title: str  # for a report
    note: str  # above it in a terminal, and below it in a report
    name: str = ""  # such as "Table 1"
    SHORT: ClassVar[int] = 20  # rows, up to which it is never split between pages

    @property
    def columns(self) -> list[tuple[str, ...]]:
        """Each with its heading first."""
        full = (row for row in self.rows if not isinstance(row, str))
        return list(zip(self.header, *full, strict=True))

    def keeping(self, kept: Sequence[bool]) -> Table:
        rows = (row if isinstance(row, str) else tuple(compress(row, kept)) for row in self.rows)
        header, keys = tuple(compress(self.header, kept)), sum(kept[: self.keys])
        return Table(header, tuple(rows), keys, self.title, self.note, self.name)


type _Figure = Figure  # a dataclass evaluates its annotations, which would import matplotlib


@dataclass(frozen=True)
class Picture:
    figure: _Figure
    title: str
    name: str = ""

    def inches(self, widest: float, tallest: float) -> float:
        """Its width on a page."""
        across, down = self.figure.get_size_inches()
        return float(across * min(1, widest / across, tallest / down))


@dataclass(frozen=True)
class Section:
    title: str
    body: Parts
    role: Role


Block = Paragraph | Bullets | Code | Heading | Table | Picture
Parts = tuple[Block | Section, ...]  # empty if there is nothing to say


def paragraph(*sentences: str) -> Parts:
    """The sentences that are not empty."""
    text = _sentences(sentences)
    return (Paragraph(text),) if text else ()


def _sentences(sentences: Iterable[str]) -> str:
    return " ".join(filter(None, (label(each).strip(" ") for each in sentences)))


def bullets(points: Iterable[object]) -> Parts:
    found = tuple(label(point).strip(" ") for point in points if point)
    return (Bullets(found),) if found else ()


def blocks(*parts: Parts | str) -> Parts:
    """One after another. A string is a paragraph."""
    return tuple(b for part in parts for b in (paragraph(part) if isinstance(part, str) else part))


def section(title: str, *parts: Parts | str, role: Role = "results") -> Parts:
    """Nothing, if all the parts are empty."""
    body = blocks(*parts)
    return (Section(label(title), body, role),) if body else ()


def grid(
    header: Sequence[Any],
    rows: Iterable[Sequence[Any]],
    keys: int = 1,
    title: str = "",
    note: str = "",
) -> Parts:
    """A table without its empty columns. With no title, a report gives it its section's."""
    cells = tuple(label(row) if isinstance(row, str) else tuple(map(label, row)) for row in rows)
    table = Table(tuple(map(label, header)), cells, keys, label(title), _sentences([note]))
    filled = [any(column[1:]) for column in table.columns]
    return (table.keeping(filled),) if any(filled) else ()


def frame_grid(frame: pd.DataFrame) -> Parts:
    """Any table of a result, with all its columns."""
    floats = [frame[name].dtype.kind == "f" for name in frame]
    columns = [
        map(p_value if name.split("_")[0] == "p" else number, frame[name])
        if real
        else ("" if pd.isna(cell) else cell for cell in frame[name])
        for name, real in zip(frame.columns, floats, strict=True)
    ]
    figures = [real or name in _COUNTS for name, real in zip(frame.columns, floats, strict=True)]
    keys = max((i + 1 for i, figure in enumerate(figures) if not figure), default=0)
    header = [name.replace("_", " ") for name in frame]  # so that long names can wrap
    return grid(header, zip(*columns, strict=True), keys) or paragraph("(no rows)")
