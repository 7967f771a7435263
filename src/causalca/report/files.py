"""A report as a file, whose extension chooses the format."""

import os
import re
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from causalca.errors import OptionError, listing
from causalca.report.article import article
from causalca.report.document import Block, Parts, Picture
from causalca.report.formats import latex, markdown, web
from causalca.report.images import image, is_plot
from causalca.result import Result
from causalca.writing import MARK, as_path, check_destination, first_bytes, write_file
lazy from causalca.report.formats.excel import workbook
lazy from causalca.report.formats.word import word

_EXTENSIONS = (".html", ".docx", ".tex", ".md", ".xlsx")
_FIGURE_LINK = re.compile(r"[({]([\w-]+/figure-\d+\.(?:png|pdf))[)}]")  # in Markdown or LaTeX


def checked(path: str | os.PathLike[str]) -> Path:
    """Only an earlier report is replaced, so data and manuscripts are safe."""
    path = as_path(path)
    if path.suffix.lower() not in _EXTENSIONS:
        raise OptionError(f"The report '{path}' must end in one of {listing(_EXTENSIONS)}.")
    check_destination(path, "an earlier report", _is_report)
    return path


def _is_report(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return MARK.encode() in first_bytes(path, 100)
    try:
        with zipfile.ZipFile(path) as archive:
            return MARK.encode() in archive.read("docProps/core.xml")
    except KeyError, RuntimeError, zipfile.BadZipFile, zlib.error:  # RuntimeError: a password
        return False


def write(
    result: Result, path: str | os.PathLike[str], plots: Sequence[str] | None, further: Parts = ()
) -> Path:
    path = checked(path)
    document = article(result, plots, further)
    match path.suffix.lower():
        case ".html":
            write_file(path, web.page(document))
        case ".docx":
            write_file(path, word(document))
        case ".xlsx":
            write_file(path, workbook(document, result.to_dict()))
        case _:
            _write_with_figures(document, path)
    return path


def _write_with_figures(document: Sequence[Block], path: Path) -> None:
    """Markdown and LaTeX keep their figures in a folder beside the report."""
    report = path.resolve()
    folder, earlier = _figure_folder(report), _linked_figures(report)
    figures: dict[Path, bytes] = {}

    def link(picture: Picture, kind: str) -> str:
        name = f"{folder}/{picture.name.lower().replace(' ', '-')}.{kind}"
        file = report.parent / name
        if file.parent.exists():
            check_destination(file, "a report's figure", lambda f: name in earlier or is_plot(f))
        figures[file] = image(picture.figure, kind)
        return name

    render = markdown.markdown if path.suffix.lower() == ".md" else latex.latex
    content = render(document, link)
    write_file(path, content, figures)


def _figure_folder(report: Path) -> str:
    """NAME-figures, or NAME-figures-2 and so on if another report shows figures from it.

    That happens when two names differ only in punctuation, or a report was copied or renamed.
    """
    taken = set()
    for other in report.parent.glob(f"*{report.suffix}", case_sensitive=False):
        if not (other.exists() and report.exists() and other.samefile(report)):
            taken |= {name.split("/")[0].casefold() for name in _linked_figures(other)}
    stem = re.sub(r"[^\w-]", "-", report.stem)  # a name that needs no escaping
    folder, number = f"{stem}-figures", 1
    while folder.casefold() in taken or (report.parent / folder).is_file():
        number += 1
        folder = f"{stem}-figures-{number}"
    return folder


def _linked_figures(report: Path) -> list[str]:
    """Nothing, if the file is not a report that can be read."""
    with suppress(OSError):
        if report.is_file() and _is_report(report):
            return _FIGURE_LINK.findall(report.read_text("utf-8", "replace"))
    return []
