"""A figure as an image, marked so that a later plot may replace it and no other file."""

from io import BytesIO
from pathlib import Path
from typing import Any

lazy from matplotlib.figure import Figure

from causalca.errors import OptionError, listing
from causalca.report.canvas import without_tex
from causalca.writing import MARK, check_destination, first_bytes, write_file

# The arguments of `savefig` that put the mark in each format's metadata.
_MARKS: dict[str, dict[str, Any]] = {
    "png": {"metadata": {"Comment": MARK}},
    "pdf": {"metadata": {"Creator": MARK}},
    "svg": {"metadata": {"Creator": MARK}},
    "eps": {"metadata": {"Creator": MARK}},
    "jpg": {"pil_kwargs": {"comment": MARK}},
    "jpeg": {"pil_kwargs": {"comment": MARK}},
    "tif": {"pil_kwargs": {"software": MARK}},
    "tiff": {"pil_kwargs": {"software": MARK}},
}
_MATPLOTLIB_PDF = b"%PDF-1.4\n%\xac\xdc \xab\xba\n"


def image(figure: Figure, kind: str, dpi: int = 300) -> bytes:
    stream = BytesIO()
    with without_tex():
        figure.savefig(stream, format=kind, dpi=dpi, **_MARKS[kind])
    return stream.getvalue()


def is_plot(path: Path) -> bool:
    """A manuscript that includes one of our plots has the mark too, but not at its start."""
    start = first_bytes(path, 1000)
    if start.startswith(_MATPLOTLIB_PDF):  # its metadata come last
        return MARK.encode() in path.read_bytes()
    return not start.startswith(b"%PDF") and MARK.encode() in start


def check_plot(path: Path) -> None:
    if _format(path) not in _MARKS:
        endings = listing(f".{kind}" for kind in _MARKS)
        raise OptionError(f"The plot '{path}' must end in one of {endings}.")
    check_destination(path, "an earlier plot", _is_picture)


def _is_picture(path: Path) -> bool:
    """A plot replaces an older image of its name. A PDF could be a manuscript, so it is checked."""
    return _format(path) != "pdf" or first_bytes(path, len(_MATPLOTLIB_PDF)) == _MATPLOTLIB_PDF


def write_plot(figure: Figure, path: Path) -> None:
    check_plot(path)
    write_file(path, image(figure, _format(path), dpi=200))


def _format(path: Path) -> str:
    return path.suffix.lower().removeprefix(".")
