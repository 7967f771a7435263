"""What the plots share. matplotlib is imported on first use, and pyplot never."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib import rc_context
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure
lazy from matplotlib.font_manager import findfont, findSystemFonts, fontManager, get_font
lazy from matplotlib.ft2font import FT2Font
lazy from matplotlib.text import Text

from causalca.report.layout import PAGE_INCHES
from causalca.report.text import width, wrap

# Okabe and Ito's colours. Markers and dashes differ too, for grey print.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "osD^vPX<>*hp"
_DASHES = ("-", "--", "-.", ":")
SMALL = 9  # points
# Inches. A page shrinks a figure of this size no further than to 8-point type.
WIDEST, TALLEST = (side * SMALL / 8 for side in PAGE_INCHES)


def colour(series: int) -> str:
    return _COLOURS[series % len(_COLOURS)]


def dashes(series: int) -> str:
    return _DASHES[series % len(_DASHES)]


def without_tex() -> AbstractContextManager[None]:
    """Labels are plain text, even where the user's matplotlibrc sends all text to LaTeX."""
    return rc_context({"text.usetex": False})


def new_figure(width: float, height: float) -> Figure:
    return Figure((width, height), layout="constrained")


def with_fonts(figure: Figure) -> Figure:
    """Adds an installed font to any label, such as a Chinese one, that its own cannot draw."""
    for text in figure.findobj(Text):
        if not text.get_text().isascii():
            own = _characters(findfont(text.get_fontproperties()))
            if lacking := frozenset(map(ord, text.get_text().replace("\n", ""))) - own:
                text.set_fontfamily([*text.get_fontfamily(), *_families(lacking)])
                text.set_fontweight("normal")  # few such fonts have a bold
    return figure


@cache
def _characters(path: str) -> frozenset[int]:
    try:
        font = FT2Font(str(path))
    except OSError, RuntimeError:
        return frozenset()
    return frozenset(font.get_charmap() if font.scalable else ())


@cache
def _installed() -> list[str]:
    # Not matplotlib's own list, which misses the fonts that were installed after it was made.
    return sorted(findSystemFonts())


@cache
def _families(characters: frozenset[int]) -> list[str]:
    """The font that has most of them, if any has one."""
    path = max(_installed(), key=lambda each: len(characters & _characters(each)), default=None)
    if path is None or not characters & _characters(path):
        return []
    if all(font.fname != path for font in fontManager.ttflist):
        fontManager.addfont(path)
    return [get_font(path).family_name]


def caption(value: Any, most: int = 60, lines: int = 2) -> str:
    """A label, wrapped, cut in the middle if it must be, and never read as mathtext."""
    wrapped = wrap(value, most)
    if len(wrapped) > lines:
        end = " ".join(wrapped)[1 - most :].split(" ", 1)[-1]
        wrapped = [*wrapped[: lines - 1], f"…{end}"]
    return "\n".join(wrapped).replace("$", r"\$")


def row_height(labels: Sequence[str], series: int = 1) -> float:
    """In inches."""
    lines = 1 + max(text.count("\n") for text in labels)
    return 0.07 + max(0.15 * lines, 0.08 * series)


def tidy(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=SMALL)
    axes.set_axisbelow(True)


def name_rows(axes: Axes, labels: Sequence[str]) -> None:
    """For a plot whose rows run down from 0."""
    tidy(axes)
    axes.spines["left"].set_visible(False)
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x", color="0.88", linewidth=0.6)


def dots(axes: Axes, values: Any, rows: Any, series: int = 0) -> Any:
    """Returns the handle for a legend."""
    marker = _MARKERS[series % len(_MARKERS)]
    return axes.plot(values, rows, marker, color=colour(series), markersize=4.5, zorder=3)[0]


def estimates(axes: Axes, table: pd.DataFrame, rows: Any, series: int = 0) -> Any:
    """Dots with their intervals, where they have them."""
    known = np.isfinite(table[["lower", "upper"]].to_numpy()).all(1)
    ends = table["lower"][known], table["upper"][known]
    axes.hlines(np.asarray(rows)[known], *ends, color=colour(series), linewidth=1.3)
    return dots(axes, table["estimate"], rows, series)


def legend(figure: Figure, handles: Sequence[Any], names: Sequence[Any]) -> None:
    labels = [caption(name, 30, 3) for name in names]
    entry = 0.7 + 0.07 * max(width(line) for text in labels for line in text.split("\n"))  # inches
    across = min(max(int(figure.get_figwidth() / entry), 1), 3)
    figure.legend(
        handles, labels, loc="outside lower center", ncols=across, frameon=False, fontsize=SMALL
    )


def interval_note(table: pd.DataFrame, level: float) -> str:
    return f" ({100 * level:g}% CI)" if table["lower"].notna().any() else ""
