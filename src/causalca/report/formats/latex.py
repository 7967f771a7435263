"""A document as LaTeX. Labels outside Western European alphabets need XeLaTeX."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import reduce

from causalca.report.document import Block, Bullets, Code, Heading, Paragraph, Picture, Table
from causalca.report.layout import PAGE_INCHES, on_page
from causalca.report.text import GLUE, MINUS, width
from causalca.writing import MARK

_SPECIAL = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    '"': r"\textquotedbl{}",
    "[": "{[}",  # after \\ or \item, these would be options
    "*": "{*}",
    MINUS: "$-$",
    GLUE: "~",
}
_SERIF = ("Times New Roman", "Liberation Serif")
_WIDE = (
    "Noto Serif CJK SC",
    "Noto Sans CJK SC",
    "Microsoft YaHei",
    "Songti SC",
    "WenQuanYi Micro Hei",
)
_PREAMBLE = r"""\documentclass[11pt,a4paper]{article}
\usepackage[textwidth=%sin,vmargin=1in]{geometry}
\usepackage{array,booktabs,graphicx,iftex,longtable,parskip}
\newcommand{\widefont}{}
\ifPDFTeX
  \usepackage[T1]{fontenc}\usepackage{lmodern}
\else
  \usepackage{fontspec}
  %s
  %s
\fi
\newcommand{\wide}[1]{{\widefont #1}\allowbreak}
\newcolumntype{L}[1]{>{\raggedright\arraybackslash}p{\dimexpr#1\linewidth-2\tabcolsep}}
\newcolumntype{R}[1]{>{\raggedleft\arraybackslash}p{\dimexpr#1\linewidth-2\tabcolsep}}
\setlength{\tabcolsep}{3pt}
\setlength{\emergencystretch}{3em}
\setcounter{secnumdepth}{0}
\begin{document}"""


def latex(document: Sequence[Block], link: Callable[[Picture, str], str]) -> bytes:
    """`link` stores a picture in a format, and says where."""
    body = "\n\n".join("\n".join(_block(block, link)) for block in document)
    serif = _first_installed(_SERIF, r"\setmainfont{%s}")
    wide = _first_installed(_WIDE * (r"\wide{" in body), r"\renewfontfamily\widefont{%s}")
    preamble = _PREAMBLE % (PAGE_INCHES[0], serif, wide or "\\relax")
    opening = f"% !TeX program = xelatex\n% {MARK}"
    return f"{opening}\n{preamble}\n\n{body}\n\n\\end{{document}}\n".encode()


def _first_installed(fonts: Sequence[str], use: str) -> str:
    return reduce(
        lambda rest, font: f"\\IfFontExistsTF{{{font}}}{{{use % font}}}{{{rest}}}", fonts[::-1], ""
    )


def _escape(text: str) -> str:
    escaped = "".join(rf"\wide{{{c}}}" if width(c) > 1 else _SPECIAL.get(c, c) for c in text)
    return re.sub("-(?=-)", "-{}", escaped)


def _caption(block: Table | Picture) -> str:
    return rf"\textbf{{{block.name}}}\quad\textit{{{_escape(block.title)}}}"


def _block(block: Block, link: Callable[[Picture, str], str]) -> Iterator[str]:
    match block:
        case Heading(text, 1):
            yield rf"{{\raggedright\LARGE\bfseries {_escape(text)}\par}}\medskip"
        case Heading(text, level):
            yield rf"\{'sub' * (level - 2)}section{{{_escape(text)}}}"
        case Paragraph(text):
            yield _escape(text)
        case Bullets(points):
            yield r"\begin{itemize}"
            yield from (rf"\item {_escape(point)}" for point in points)
            yield r"\end{itemize}"
        case Code(text):
            # Not verbatim, which a label could end.
            lines = (r"\mbox{}" + _escape(line).replace(" ", "\\ ") for line in text.split("\n"))
            yield r"\nopagebreak{\raggedright\footnotesize\ttfamily\interlinepenalty=200"
            yield "\\\\\n".join(lines) + r"\par}"
        case Picture():
            size, path = block.inches(*PAGE_INCHES), link(block, "pdf")
            yield rf"\begin{{minipage}}{{\linewidth}}{_caption(block)}\par\smallskip\centering"
            yield rf"\includegraphics[width={size:.2f}in]{{{path}}}\end{{minipage}}\medskip"
        case Table():
            for panel, shares in on_page(block):
                yield from _table(panel, shares)


def _table(table: Table, shares: list[float]) -> Iterator[str]:
    def across(text: str) -> str:
        return rf"\multicolumn{{{len(shares)}}}{{L{{1}}}}{{{text}}}"

    columns = "".join(f"{'LR'[at >= table.keys]}{{{x:.4f}}}" for at, x in enumerate(shares))
    header = rf"\toprule {' & '.join(map(_escape, table.header))} \\ \midrule"
    yield rf"{{\footnotesize\begin{{longtable}}{{{columns}}}"
    yield across(rf"\normalsize {_caption(table)}") + rf" \\ {header} \endfirsthead"
    yield rf"{header} \endhead"
    for at, row in enumerate(table.rows, 1):
        cells = across(_escape(row)) if isinstance(row, str) else " & ".join(map(_escape, row))
        whole = isinstance(row, str) or len(table.rows) <= table.SHORT or at in (1, len(table.rows))
        yield cells + r" \\" + "*" * whole
    yield r"\bottomrule"
    if table.note:
        yield r"\noalign{\nobreak\smallskip}" + across(rf"\textit{{Note.}} {_escape(table.note)}")
    yield r"\end{longtable}}"
