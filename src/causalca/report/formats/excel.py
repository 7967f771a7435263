"""A document as a workbook: its text, a sheet for each table and figure, then unrounded tables."""

import re
from collections.abc import Iterator, Mapping, Sequence
from io import BytesIO
from typing import Any

from xlsxwriter import Workbook

from causalca.report.document import Block, Bullets, Code, Heading, Paragraph, Picture, Table
from causalca.report.images import image
from causalca.report.text import MINUS, label, width, wrap
from causalca.writing import MARK

_NUMBER = re.compile(r"-?\d+(?:\.(\d+))?")
_LINE = 100  # characters
_LEADING = 15  # points


def workbook(document: Sequence[Block], values: Mapping[str, Any]) -> bytes:
    """`values` is the result's plain form. Text is always written as text, never as a formula."""
    book = Workbook(stream := BytesIO(), {"in_memory": True})
    book.set_properties({"comments": MARK})
    text, bold = book.add_worksheet("Report"), book.add_format({"bold": True})
    text.set_column(0, 0, _LINE)
    text.hide_gridlines(2)
    text.set_landscape()
    lines = (line for block in document for line in _lines(block))
    for at, (line, style) in enumerate(lines):
        text.write_string(at, 0, line, book.add_format({"text_wrap": 1, "valign": "top", **style}))
        if not style.get("bold"):  # not every program fits a row to its wrapped text
            text.set_row(at, min(_LEADING * len(wrap(line, _LINE)), 409))
    for block in document:
        if isinstance(block, Table | Picture):
            sheet = book.add_worksheet(block.name)
            sheet.hide_gridlines(2)
            sheet.write_string(0, 0, f"{block.name}. {block.title}", bold)
            if isinstance(block, Table):
                _table(book, sheet, block)
            else:
                data = BytesIO(image(block.figure, "png"))
                sheet.insert_image(2, 0, "figure.png", {"image_data": data, "object_position": 3})
    for name, rows in _records(values):
        sheet = book.add_worksheet(name)
        sheet.freeze_panes(1, 0)
        for at, row in enumerate([rows[0], *(row.values() for row in rows)]):
            for place, value in enumerate(row):
                if isinstance(value, int | float):
                    sheet.write(at, place, value)
                elif value is not None:
                    sheet.write_string(at, place, label(value), None if at else bold)
        sheet.autofit()
    for sheet in book.worksheets():
        sheet.fit_to_pages(1, 0)
    book.close()
    return stream.getvalue()


def _lines(block: Block) -> Iterator[tuple[str, dict[str, Any]]]:
    match block:
        case Heading(text, level):
            yield from [("", {})] * (level > 1)
            yield text, {"bold": True, "font_size": 17 - 2 * level}
        case Paragraph(text):
            yield text, {}
        case Bullets(points):
            yield from ((f"• {point}", {}) for point in points)
        case Code(text):
            yield from ((line, {"font_name": "Courier New"}) for line in text.split("\n"))
        case Table() | Picture():
            yield f"See the sheet {block.name}: {block.title}", {"italic": True}


def _table(book: Any, sheet: Any, table: Table) -> None:
    for place, column in enumerate(table.columns):
        sheet.set_column(place, place, min(max(map(width, column)), 60) + 2)
    for at, row in enumerate([table.header, *table.rows]):
        for place, cell in enumerate([row] if isinstance(row, str) else row):
            value = place >= table.keys and not isinstance(row, str)
            style: dict[str, Any] = {"align": "right" if value else "left"}
            style |= {"top": int(at == 0), "bottom": int(at in (0, len(table.rows)))}
            if value and at and (found := _NUMBER.fullmatch(cell.replace(MINUS, "-"))):
                style["num_format"] = f"0.{'0' * len(found[1])}" if found[1] else "0"
                sheet.write_number(at + 2, place, float(found[0]), book.add_format(style))
            else:
                sheet.write_string(at + 2, place, cell, book.add_format(style))
    for at, line in enumerate(wrap(f"Note. {table.note}", _LINE) if table.note else ()):
        sheet.write_string(len(table.rows) + 3 + at, 0, line)


def _records(values: Mapping[str, Any]) -> Iterator[tuple[str, list[dict[str, Any]]]]:
    inner = {f"measurement.{key}": rows for key, rows in values.get("measurement", {}).items()}
    for name, rows in {**values, **inner}.items():
        if isinstance(rows, list) and rows and isinstance(rows[0], dict):
            yield name, rows
