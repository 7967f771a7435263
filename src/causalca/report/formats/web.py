"""A document as HTML: a page that needs no other file, or a fragment for a notebook."""

from base64 import b64encode
from collections.abc import Iterator, Sequence
from html import escape

from causalca.report.document import Block, Bullets, Code, Heading, Paragraph, Picture, Table
from causalca.report.images import image
from causalca.writing import MARK

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_TABLES = """
.causalca { overflow-wrap: anywhere }
.causalca figure { margin: 1.6em 0 }
.causalca figcaption { margin-bottom: .4em; text-align: left }
.causalca figcaption b { margin-right: .4em }
.causalca .scroll { overflow-x: auto }
.causalca table { border-collapse: collapse; border-block: 1.5px solid; width: 100%;
  font-size: .88em; font-variant-numeric: tabular-nums lining-nums; overflow-wrap: normal }
.causalca th, .causalca td { padding: .22em .55em; text-align: right; font-weight: normal }
.causalca td { white-space: nowrap; vertical-align: top }
.causalca thead th { border-bottom: 1px solid; vertical-align: bottom }
.causalca th.key { text-align: left }
.causalca tbody th { vertical-align: top }
.causalca .note { font-size: .85em; margin: .4em 0 0 }
"""
_PAGE = """
body { font: 17px/1.5 Charter, Cambria, "Times New Roman", serif; color: #1a1a1a;
  background: white; max-width: 50em; margin: 0 auto; padding: 1.5em 1em 4em }
h1 { font-size: 1.7em; line-height: 1.2 }
h1 + p { font-size: 1.1em; border-left: 4px solid #0072b2; padding-left: .8em }
h2 { font-size: 1.3em; margin-top: 1.8em; border-bottom: 1px solid #ccc }
h3 { font-size: 1.05em; margin-top: 1.5em }
img { display: block; max-width: max(100%, 30em) }
pre { font-size: .78em; background: #f4f4f4; padding: 1em; overflow-x: auto }
@media print { body { font-size: 11pt } figure { break-inside: avoid }
  h2, h3 { break-after: avoid } }
"""


def page(document: Sequence[Block]) -> bytes:
    title = next(block.text for block in document if isinstance(block, Heading))
    return (
        f'<!DOCTYPE html>\n<!-- {MARK} -->\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{escape(title)}</title>\n<style>{_TABLES}{_PAGE}</style>\n</head>\n"
        f'<body>\n<main class="causalca">\n{_body(document)}\n</main>\n</body>\n</html>\n'
    ).encode()


def fragment(document: Sequence[Block]) -> str:
    # The further classes stop a notebook from reading $ in a label as mathematics.
    classes = "causalca tex2jax_ignore mathjax_ignore"
    return f'<style>{_TABLES}</style><div class="{classes}">\n{_body(document, 2)}\n</div>'


def _body(document: Sequence[Block], lower: int = 0) -> str:
    return "\n".join(line for block in document for line in _block(block, lower))


def _block(block: Block, lower: int) -> Iterator[str]:
    match block:
        case Heading(text, level):
            yield f"<h{level + lower}>{escape(text)}</h{level + lower}>"
        case Paragraph(text):
            yield f"<p>{escape(text)}</p>"
        case Bullets(points):
            yield f"<ul>{''.join(f'<li>{escape(point)}</li>' for point in points)}</ul>"
        case Code(text):
            yield f'<pre tabindex="0">{escape(text)}</pre>'
        case Table() | Picture():
            caption = f"<b>{block.name}</b> " * bool(block.name) + f"<i>{escape(block.title)}</i>"
            yield f'<figure><figcaption>{caption}</figcaption><div class="scroll" tabindex="0">'
            yield from _table(block) if isinstance(block, Table) else [_picture(block)]
            yield "</div>"
            if isinstance(block, Table) and block.note:
                yield f'<p class="note"><i>Note.</i> {escape(block.note)}</p>'
            yield "</figure>"


def _picture(picture: Picture) -> str:
    data = b64encode(image(picture.figure, "svg")).decode()
    return f'<img alt="{escape(picture.title)}" src="data:image/svg+xml;base64,{data}">'


def _table(table: Table) -> Iterator[str]:
    key = ' class="key"'
    header = (
        f'<th scope="col"{key * (at < table.keys)}>{escape(cell)}</th>'
        for at, cell in enumerate(table.header)
    )
    yield f"<table><thead><tr>{''.join(header)}</tr></thead><tbody>"
    for row in table.rows:
        if isinstance(row, str):
            yield f'<tr><th{key} colspan="{len(table.header)}">{escape(row)}</th></tr>'
        else:
            names = (f'<th scope="row"{key}>{escape(cell)}</th>' for cell in row[: table.keys])
            values = (f"<td>{escape(cell)}</td>" for cell in row[table.keys :])
            yield f"<tr>{''.join(names)}{''.join(values)}</tr>"
    yield "</tbody></table>"
