"""A report as a file, whose extension chooses the format."""

import os
import re
import secrets
import zipfile
from collections.abc import Sequence
from pathlib import Path

from causalca.errors import OptionError, listing
from causalca.report.article import article
from causalca.report.canvas import image
from causalca.report.document import MARK, Parts, Picture
from causalca.report.formats import latex, markdown, web
from causalca.result import Result
lazy from causalca.report.formats.excel import workbook
lazy from causalca.report.formats.word import word

_EXTENSIONS = (".html", ".docx", ".tex", ".md", ".xlsx")


def checked(path: str | os.PathLike[str]) -> Path:
    """Only an earlier report is replaced, so data and manuscripts are safe."""
    if not isinstance(path, str | os.PathLike):
        raise OptionError("`path` must be the name of a file, such as 'report.docx'.")
    path = Path(os.path.expanduser(path))
    if path.suffix.lower() not in _EXTENSIONS:
        raise OptionError(f"The report '{path}' must end in one of {listing(_EXTENSIONS)}.")
    if not os.path.isdir(path.parent):
        raise OptionError(f"There is no folder '{path.parent}' for the report. Create it.")
    if os.path.exists(path) and not _replaceable(path):
        raise OptionError(
            f"'{path}' exists and is not an earlier report, so it is left alone. Choose another "
            "name."
        )
    return path


def _replaceable(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                return MARK.encode() in archive.read("docProps/core.xml")
        with path.open("rb") as file:
            start = file.read(100)
    except OSError, KeyError, zipfile.BadZipFile:
        return False
    return not start or MARK.encode() in start


def write(
    result: Result, path: str | os.PathLike[str], plots: Sequence[str] | None, further: Parts = ()
) -> Path:
    path = checked(path)
    document, beside = article(result, plots, further), {}

    def link(picture: Picture, kind: str) -> str:
        folder = re.sub(r"[^\w-]", "-", path.stem)  # a name that needs no escaping
        name = f"{folder}-figures/{picture.name.lower().replace(' ', '-')}.{kind}"
        beside[path.parent / name] = image(picture.figure, kind)
        return name

    match path.suffix.lower():
        case ".html":
            content = web.page(document)
        case ".md":
            content = markdown.markdown(document, link)
        case ".tex":
            content = latex.latex(document, link)
        case ".docx":
            content = word(document)
        case _:
            content = workbook(document, result.to_dict())
    for target, data in (beside | {path: content}).items():
        _replace(target, data)
    return path


def _replace(path: Path, content: bytes) -> None:
    """All of it or none of it."""
    draft = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        path.parent.mkdir(exist_ok=True)
        try:
            draft.write_bytes(content)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise OptionError(
            f"Cannot write '{path}': {error.strerror}. Close it if it is open, or choose another."
        ) from None
