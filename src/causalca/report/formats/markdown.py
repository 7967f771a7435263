"""A document as GitHub-flavoured Markdown."""

import re
from collections.abc import Callable, Iterator, Sequence

from causalca.report.document import Block, Bullets, Code, Heading, Paragraph, Picture, Table
from causalca.writing import MARK


def markdown(document: Sequence[Block], link: Callable[[Picture, str], str]) -> bytes:
    """`link` stores a picture in a format, and says where."""
    parts = (part for block in document for part in _block(block, link))
    return ("\n\n".join([f"<!-- {MARK} -->", *parts]) + "\n").encode()


def _escape(text: str) -> str:
    text = re.sub(r"[\\`*_\[\]<>|$&~#^@]", r"\\\g<0>", text)
    return re.sub(r"^(\d*)([-+.)])(?= |$)", r"\1\\\2", text)  # not a list


def _block(block: Block, link: Callable[[Picture, str], str]) -> Iterator[str]:
    match block:
        case Heading(text, level):
            yield f"{'#' * level} {_escape(text)}"
        case Paragraph(text):
            yield _escape(text)
        case Bullets(points):
            yield "\n".join(f"- {_escape(point)}" for point in points)
        case Code(text):
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
            yield f"{fence}python\n{text}\n{fence}"
        case Picture():
            yield f"**{block.name}.** {_escape(block.title)}"
            yield f"![{block.name}]({link(block, 'png')})"
        case Table():
            yield f"**{block.name}.** {_escape(block.title)}"
            yield "\n".join(f"| {' | '.join(cells)} |" for cells in _rows(block))
            if block.note:
                yield f"*Note.* {_escape(block.note)}"


def _rows(table: Table) -> Iterator[list[str]]:
    across = len(table.header)
    yield [*map(_escape, table.header)]
    yield [":--"] * table.keys + ["--:"] * (across - table.keys)
    for row in table.rows:
        yield [*map(_escape, [row] + [""] * (across - 1) if isinstance(row, str) else row)]
