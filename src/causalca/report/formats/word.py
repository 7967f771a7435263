"""A document for Word, with real headings and tables ruled as journals rule them."""

from collections.abc import Sequence
from datetime import UTC, datetime
from io import BytesIO
from typing import Any

import docx
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Inches, Pt, RGBColor

from causalca.report.document import Block, Bullets, Code, Heading, Paragraph, Picture, Table
from causalca.report.images import image
from causalca.report.layout import PAGE_INCHES, on_page
from causalca.writing import MARK

# Points: the type's size, and the space before and after.
_STYLES = {
    "Normal": (11, 0, 8),
    "Title": (18, 0, 10),
    "Heading 1": (14, 18, 6),
    "Heading 2": (12, 14, 4),
    "Caption": (11, 10, 4),
    "Table Text": (9, 1.5, 1.5),
    "Table Number": (9, 1.5, 1.5),
    "Table Note": (9, 3, 8),
    "Code": (9, 0, 8),
}


def word(document: Sequence[Block]) -> bytes:
    file = _blank()
    for block in document:
        match block:
            case Heading(text, level):
                file.add_heading(text, level - 1)
            case Paragraph(text):
                file.add_paragraph(text)
            case Bullets(points):
                for point in points:
                    file.add_paragraph(point, "List Bullet")
            case Code(text):
                file.add_paragraph(text, "Code")
            case Picture():
                _caption(file, block)
                data, size = BytesIO(image(block.figure, "png")), block.inches(*PAGE_INCHES)
                file.add_picture(data, Inches(size))._inline.docPr.set("descr", block.title)
            case Table():
                for panel, shares in on_page(block):
                    _table(file, panel, shares)
    file.save(stream := BytesIO())
    return stream.getvalue()


def _blank() -> Any:
    file: Any = docx.Document()
    about, page = file.core_properties, file.sections[0]
    about.author, about.comments = "", MARK
    about.created = about.modified = datetime.now(UTC)
    page.left_margin = page.right_margin = (page.page_width - Inches(PAGE_INCHES[0])) // 2
    for name, (size, before, after) in _STYLES.items():
        if name not in file.styles:
            file.styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH)
        style = file.styles[name]
        for themed in style.element.xpath(".//w:rFonts | .//w:pBdr"):
            themed.getparent().remove(themed)
        style.font.name = "Courier New" if name == "Code" else "Times New Roman"
        style.font.size, style.font.color.rgb = Pt(size), RGBColor(0, 0, 0)
        style.font.bold = name.startswith(("Title", "Heading"))
        spacing = style.paragraph_format
        spacing.space_before, spacing.space_after = Pt(before), Pt(after)
        spacing.line_spacing = 1.1 if name == "Normal" else 1
    file.styles["Table Number"].paragraph_format.alignment = WD_ALIGN_PARAGRAPH.RIGHT
    file.styles["Code"].paragraph_format.keep_together = True
    file.styles["Caption"].paragraph_format.keep_with_next = True
    footer = page.footer.paragraphs[0]
    footer.alignment = WD_ALIGN_PARAGRAPH.CENTER
    _add(_add(footer._p, "fldSimple", instr="PAGE"), "r")
    return file


def _caption(file: Any, block: Table | Picture) -> None:
    caption = file.add_paragraph(style="Caption")
    caption.add_run(f"{block.name}\n").bold = True
    caption.add_run(block.title).italic = True


def _add(parent: Any, tag: str, **attributes: str) -> Any:
    parent.append(
        child := OxmlElement(f"w:{tag}", {qn(f"w:{k}"): v for k, v in attributes.items()})
    )
    return child


def _table(file: Any, table: Table, shares: list[float]) -> None:
    _caption(file, table)
    grid, last = file.add_table(0, len(shares)), len(table.rows)
    grid.autofit = False
    for column, share in zip(grid.columns, shares, strict=True):
        column.width = Inches(share * PAGE_INCHES[0])
    styles = [file.styles[name].style_id for name in ("Table Text", "Table Number")]
    for at, texts in enumerate([table.header, *table.rows]):
        row = grid.add_row()
        for tag in ["cantSplit"] + ["tblHeader"] * (at == 0):
            _add(row._tr.get_or_add_trPr(), tag)
        cells, across = row.cells, isinstance(texts, str)
        if isinstance(texts, str):
            cells, texts = [cells[0].merge(cells[-1])], (texts,)
        for place, (cell, text) in enumerate(zip(cells, texts, strict=True)):
            line = cell.paragraphs[0]
            line._p.style = styles[place >= table.keys and not across]  # by name is slow
            line.add_run(text)
            line.paragraph_format.keep_with_next = last <= table.SHORT or across or at in (0, last)
            if sides := ["top", "bottom"] if at == 0 else ["bottom"] * (at == last):
                borders = _add(cell._tc.get_or_add_tcPr(), "tcBorders")
                for side in sides:
                    _add(borders, side, val="single", sz="6", color="000000")
            if at == 0:
                _add(cell._tc.get_or_add_tcPr(), "vAlign", val="bottom")
    note = file.add_paragraph(style="Table Note")
    if table.note:
        note.add_run("Note. ").italic = True
        note.add_run(table.note)
