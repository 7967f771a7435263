"""Text files and spreadsheets, whose header and last row have to be found."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Sequence
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
lazy import chardet
lazy import clevercsv
lazy from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from causalca.data.columns import BLANKS, THOUSANDS, dotted_identifiers, is_number, tidy
from causalca.data.compressed import read_bytes
from causalca.errors import DataError, OptionError, listing, suggestion

_TOP = 100  # rows that show the separator and the header
_TOP_CHARACTERS = 1_000_000
_NOT_TEXT = (b"\x1f\x8b", b"PK\x03\x04")  # how gzip and zip files start
_TOP_ROWS = re.compile(rf'\A(?:(?:"[^"]*+"|[^\n])*+\n?){{,{_TOP}}}')  # a quoted cell may span lines
_TOTAL = re.compile(r"\s*((grand )?totals?|sum|mean|average):?\s*", re.IGNORECASE)


def read_text(
    path: Path, wanted: Collection[str], names: Sequence[str] | None, encoding: str | None
) -> pd.DataFrame:
    """`wanted` are columns that show which row is the header; `names` replace a header."""
    text, separator = decode(path, encoding)
    frame = _table(path, _plain_lines(text), separator, wanted, names)
    if '"' in text:
        _check_quotes(path, frame, separator)
    return frame


def _plain_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def decode(path: Path, encoding: str | None = None) -> tuple[str, str]:
    """A file's text, with its own line ends, and its separator."""
    raw = read_bytes(path)
    if raw.startswith(_NOT_TEXT):
        raise ValueError("it is a compressed file or a workbook, not text")
    if encoding is None:
        # All the bytes, because the first accent may be in the last row.
        era = chardet.EncodingEra.MODERN_WEB
        encoding = chardet.detect(raw, encoding_era=era, max_bytes=len(raw) + 1)["encoding"]
    text = raw.decode(encoding or "utf-8").removeprefix("\ufeff")
    top = _TOP_ROWS.findall(_plain_lines(text[:_TOP_CHARACTERS]))[0]
    try:
        dialect = clevercsv.Sniffer().sniff(top, delimiters=list(",;\t| "))
    except clevercsv.Error as error:
        raise ValueError(error) from None
    return text, (dialect and dialect.delimiter) or ","


def read_workbook(
    path: Path, wanted: Collection[str], names: Sequence[str] | None, sheet: str | None
) -> pd.DataFrame:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(read_bytes(path)))
        titles = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        if sheet is not None and sheet not in book.sheet_names:
            hint = suggestion(sheet, book.sheet_names)
            raise OptionError(f"'{path}' has no sheet named {sheet!r}. {hint}")
        sheets = {
            title: _cells(book.get_sheet_by_name(title, load_merged_cells=True))
            for title in (titles if sheet is None else [sheet])
        }
    except CalamineError as error:
        raise ValueError(error) from None
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(_choose(path, sheets, wanted))
    return _table(path, text.getvalue(), ",", wanted, names)


def _cells(sheet: Any) -> list[list[str]]:
    """As text. A cell that is merged down several rows belongs to each of them."""

    def text(cell: Any) -> str:
        if isinstance(cell, float):
            return str(cell).removesuffix(".0")
        return str(getattr(cell, "value", cell))  # errors, such as #DIV/0!, have a value

    rows = [list(map(text, row)) for row in sheet.to_python(preserve_errors=True)]
    top, left = sheet.start or (0, 0)
    for (first, column), (last, _) in sheet.merged_cell_ranges or ():
        if 0 <= first - top < len(rows) and 0 <= column - left < len(rows[0]):
            for row in rows[first - top + 1 : last - top + 1]:
                row[column - left] = rows[first - top][column - left]
    return rows


def _choose(
    path: Path, sheets: dict[str, list[list[str]]], wanted: Collection[str]
) -> list[list[str]]:
    """The one sheet with the most of the wanted columns, or else the one that is a table."""

    def merit(rows: list[list[str]]) -> tuple[int, bool]:
        named = max((_named(row, wanted) for row in rows[:_TOP]), default=0)
        return named, named > 0 or sum(sum(map(bool, row)) > 1 for row in rows[:_TOP]) > 1

    merits = {title: merit(rows) for title, rows in sheets.items() if any(map(any, rows))}
    best = [title for title in merits if merits[title] == max(merits.values())]
    if len(best) > 1:
        raise DataError(
            f"'{path}' has data in the sheets {listing(best)}. Choose one with "
            f"read(path, sheet={best[0]!r}) (on the command line, --sheet)."
        )
    return sheets[best[0]] if best else []


def _named(row: Iterable[str], wanted: Collection[str]) -> int:
    return len({tidy(cell).casefold() for cell in row} & {tidy(w).casefold() for w in wanted})


def respell(header: Sequence[str], wanted: Collection[str]) -> list[str]:
    """The model may spell a name in another case, unless the file has that spelling too."""
    spelling = {tidy(name).casefold(): name for name in wanted}
    pairs = [(cell, spelling.get(cell.casefold(), cell)) for cell in header]
    return [cell if name in header else name for cell, name in pairs]


def _table(
    path: Path, text: str, separator: str, wanted: Collection[str], names: Sequence[str] | None
) -> pd.DataFrame:
    # Empty rows go now: later they would look like people whose cells all say "missing".
    text = re.sub(rf'(?m)^(?:[^\S\n]|{re.escape(separator)}|"")*+\n', "", text + "\n")
    if not text:
        raise ValueError("it is empty")
    lines = io.BytesIO(text.encode())  # a StringIO would take four bytes for each character
    reader = csv.reader(map(bytes.decode, lines), delimiter=separator, skipinitialspace=True)
    top = [(list(map(tidy, row)), reader.line_num) for row in islice(reader, _TOP)]
    rows = [row for row, _ in top]
    if names is None:
        header, first = _header(path, rows, wanted)
    else:
        header, first = list(names), 0
        _check_names(path, [*rows, *reader], header)
    lines.seek(0)
    for _ in range(top[first - 1][1] if first else 0):
        lines.readline()
    start = lines.tell()

    def parse(**options: Any) -> pd.DataFrame:
        lines.seek(start)
        return pd.read_csv(
            lines,
            sep=separator,
            header=None,
            names=range(len(header) + 1),  # the extra column catches rows that are too long
            index_col=False,
            keep_default_na=False,
            skipinitialspace=True,
            low_memory=False,
            **options,
        )

    blanks = BLANKS if names is None else (*BLANKS, "*")  # as Mplus saves them
    frame = parse(na_values=blanks)
    used = [at for at, name in enumerate(header) if name in wanted or not wanted]
    # Among words NA may be North America, and identifiers may be equal as numbers.
    if doubtful := [at for at in used if _spelling_may_matter(frame[at])]:
        written = parse(
            dtype=dict.fromkeys(doubtful, str), na_values=[b for b in blanks if b != "NA"]
        )
        for at in doubtful:
            if frame[at].dtype.kind != "f" or _identifiers(written[at][frame[at].notna()]):
                frame[at] = written[at]
    if len(long := np.flatnonzero(frame.pop(len(header)).notna())):
        raise DataError(
            f"Row {long[0] + 1} below the header of '{path}' has more cells than the header. Put "
            f"quotes around cells that contain '{separator}', or name every column."
        )
    frame = frame.set_axis(header, axis=1)
    _check_points(path, header, rows[first:], wanted, separator)
    _check_ends(path, frame)
    return frame


def _spelling_may_matter(parsed: pd.Series) -> bool:
    if parsed.dtype.kind == "f":
        return bool((parsed != parsed.round())[parsed.notna()].any() or parsed.max() > 2**53)
    return pd.api.types.infer_dtype(parsed) == "string"


def _identifiers(cells: pd.Series) -> bool:
    """Whole numbers that are too long for a float, or the likes of 2.1 and 2.10."""
    texts = cells.unique()
    return all(map(str.isdecimal, texts)) or dotted_identifiers(texts)


def _header(path: Path, rows: list[list[str]], wanted: Collection[str]) -> tuple[list[str], int]:
    """The column names, and the position of the first row of data."""
    widest = max(sum(map(bool, row)) for row in rows)
    merits = [(_named(row, wanted), 2 * sum(map(bool, row)) > widest) for row in rows]
    at = merits.index(max(merits))
    header, cells = rows[at], [cell for cell in rows[at] if cell not in (*BLANKS, "*")]
    # Items may be named 1, 2, 3, or by year.
    rising = all(map(str.isdecimal, cells)) and (np.diff(list(map(int, cells))) > 0).all()
    if all(map(is_number, cells)) and not merits[at][0] and not (rising and cells == header):
        raise DataError(
            f"'{path}' starts with numbers ({listing(header, 3)}), not with column names. Give "
            "them in order, with read(path, names=[...]) (on the command line, --names a,b,c)."
        )
    # Qualtrics adds a row of questions and, in text files, one of import identifiers.
    below = rows[at + 1 : at + 3]
    added = [
        count
        for count, row in enumerate(below, 1)
        if row[0].startswith('{"ImportId"')
        or ("ResponseId", "Response ID") in zip(header, row, strict=False)
    ]
    return respell(header, wanted), at + 1 + max(added, default=0)


def _check_names(path: Path, rows: list[list[str]], names: list[str]) -> None:
    """One name too many or too few would shift every later column."""
    if _named(rows[0], [name for name in names if not is_number(name)]):
        raise DataError(f"'{path}' has its own row of column names. Leave out `names`.")
    trailing = not any(row[-1].strip() for row in rows)
    for number, row in enumerate(rows, 1):
        if len(names) not in (len(row), count := len(row) - trailing):
            raise DataError(
                f"Row {number} of '{path}' has {count} cells, but `names` has {len(names)}. Name "
                "every column, and keep each person on one line with no cell left out."
            )


def _check_points(
    path: Path, header: list[str], rows: list[list[str]], wanted: Collection[str], separator: str
) -> None:
    """Beside decimal commas or 950, or between semicolons, 45.000 may be forty-five thousand."""
    numbers = [cell for row in rows for cell in row if is_number(cell)]
    points = any("." in n and not THOUSANDS.fullmatch(n) for n in numbers)
    commas = any("," in number for number in numbers)
    # Between commas, 1,3 beside 2.5 is a list of choices.
    if points and (separator == "," or not commas):
        return
    for name, cells in zip(header, zip_longest(*rows, fillvalue=""), strict=False):
        if wanted and name not in wanted:
            continue
        pointed = [cell for cell in cells if "." in cell and is_number(cell)]
        hundreds = any(len(cell) == 3 and cell.isdecimal() and int(cell) < 990 for cell in cells)
        doubtful = commas or hundreds or separator == ";"
        if doubtful and pointed and all(map(THOUSANDS.fullmatch, pointed)):
            raise DataError(
                f"Column '{name}' of '{path}' has '{pointed[0]}', where the point could mark "
                "decimals or thousands. Save the file with no thousands separators."
            )


def _check_quotes(path: Path, frame: pd.DataFrame, separator: str) -> None:
    """A quote that opens a cell by accident swallows the rows up to the next quote."""
    for at, (name, cells) in enumerate(frame.items()):
        if not pd.api.types.is_string_dtype(cells.dtype):
            continue
        for cell in cells[cells.astype(str).str.contains("\n", regex=False, na=False)]:
            lines = cell.split("\n")
            separators = [line.count(separator) for line in lines]
            separators[0] += at
            whole_rows = set(separators[:-1]) == {frame.shape[1] - 1}
            if whole_rows and (len(lines) > 2 or separators[-1] == at) and frame.shape[1] > 1:
                raise DataError(
                    f"In column '{name}' of '{path}', the quote before {lines[0][:30]!r} is not "
                    f"closed, so {len(lines)} rows would be read as one. Remove the quote."
                )


def _all_numbers(cells: pd.Series) -> bool:
    return cells.count() > 0 and all(map(is_number, cells.dropna()))


def _check_ends(path: Path, frame: pd.DataFrame) -> None:
    """A second header, a row of totals or a footnote would otherwise count as a person."""
    if len(frame) < 20:  # too few rows to tell
        return
    top = frame.head(_TOP).replace("NA", np.nan)
    first, rest = top.iloc[0], top.iloc[1:]
    words = [at for at, cell in enumerate(first) if isinstance(cell, str) and not is_number(cell)]
    units = sum(_all_numbers(rest.iloc[:, at]) for at in words) > 1
    filled = len(words) == first.count() and (units or len(words) > len(first) / 2)
    if filled and not any(rest.iloc[:, at].eq(first.iloc[at]).any() for at in words):
        raise DataError(
            f"The row below the header of '{path}' ({listing(first.dropna(), 3)}) looks like a "
            "second header. Keep one row of names."
        )
    last = frame.iloc[-1].replace("NA", np.nan).reset_index(drop=True).dropna()
    for at, cell in last.head(1).items():
        above = frame.iloc[:-1, at]
        note = len(last) == 1 < len(first) and at == 0 and not is_number(cell)
        note = note and (_all_numbers(above.head(_TOP)) or 2 * above.nunique() < len(above))
        if (note or _TOTAL.fullmatch(str(cell))) and not above.eq(cell).any():
            raise DataError(f"The last row of '{path}' ('{cell}') is not a person. Remove it.")
    numbers = [at for at in last.index if frame.dtypes.iloc[at].kind in "iuf"]
    sums = [frame.columns[at] for at in numbers if _sums_up(frame.iloc[:, at].dropna().to_numpy())]
    if 2 * len(sums) > len(numbers) and (len(sums) > 1 or len(last) == 1 < len(first)):
        raise DataError(
            f"The last row of '{path}' has the totals or means of {listing(sums, 3)}, so it is not "
            "a person. Remove it."
        )


def _sums_up(values: np.ndarray) -> bool:
    """Whether the last value is the others' sum or, if they are whole and it is not, their mean."""
    above, last = values[:-1].astype(float), float(values[-1])
    if len(above) < 2 or not np.isfinite(values).all():
        return False
    if above.min() <= last <= above.max():
        return last % 1 != 0 and not (above % 1).any() and abs(last - above.mean()) < 0.051
    return bool(np.isclose(last, above.sum(), rtol=1e-3))
