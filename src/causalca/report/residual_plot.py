"""Bivariate residuals, as a heat map."""

import math

import numpy as np
import pandas as pd
lazy from matplotlib import colormaps
lazy from matplotlib.colors import BoundaryNorm
lazy from matplotlib.figure import Figure

from causalca.classes.fit_result import Fit
from causalca.errors import OptionError
from causalca.report import canvas
from causalca.report.selection import where
from causalca.report.text import width

_BANDS = (0, 1, 2, 3.84, 10, 30)  # 3.84 is the usual limit
_ROOM = 0.3  # inches across, in which a cell can show its value


def residuals(fit: Fit) -> Figure:
    return heat_map(fit.residuals(), list(fit.profiles["item"].unique()))


def heat_map(table: pd.DataFrame, items: list[str]) -> Figure:
    """Items are numbered, so that long names are written once. Covariates follow them."""
    if (table := where(table, by_class=False)).empty:
        raise OptionError("There are no residuals to plot: the model leaves nothing to test.")
    covariates = list(where(table, kind="dif")["other"].unique())
    names, count = items + covariates, len(items)
    values = np.full((len(names), count), np.nan)
    for row in table.itertuples():
        places = names.index(row.item), names.index(row.other)
        values[max(places), min(places)] = row.bvr
    tall = max(min(0.36, (canvas.TALLEST - 1) / len(names)), 0.13)
    labels = [canvas.caption(name, 32, 2 if tall > _ROOM else 1) for name in names]
    labels[:count] = (f"{text} ({at})" for at, text in enumerate(labels[:count], 1))
    margin = 1.2 + 0.065 * max(width(line) for text in labels for line in text.split("\n"))
    wide = min(0.36, (canvas.WIDEST - margin) / count)
    figure = canvas.new_figure(max(margin + wide * count, 4.5), max(1 + tall * len(names), 3))
    axes = figure.subplots()
    bands = BoundaryNorm(_BANDS, 256, extend="max")
    colours = colormaps["YlOrBr"]
    mesh = axes.pcolormesh(values, cmap=colours, norm=bands, edgecolors="white", linewidth=0.5)
    for y, x in np.argwhere(~np.isnan(values)) if wide >= _ROOM else ():
        value = values[y, x]
        text, ink = f"{value:.{int(value < 100)}f}", "white" if value >= 10 else "black"
        axes.text(x + 0.5, y + 0.5, text, ha="center", va="center", color=ink, size=8)
    axes.set_yticks(np.arange(len(names)) + 0.5, labels)
    numbers = np.arange(1, count + 1, math.ceil(0.22 / wide))
    axes.set_xticks(numbers - 0.5, [*map(str, numbers)])
    axes.invert_yaxis()
    axes.tick_params(length=0, labelsize=canvas.SMALL)
    axes.spines[:].set_visible(False)
    axes.set_xlabel("Item")
    bar = figure.colorbar(mesh, format="%g", shrink=min(1, 3 / figure.get_figheight()))
    bar.set_label("Bivariate residual (usual limit: 3.84)", size=canvas.SMALL)
    bar.ax.tick_params(labelsize=canvas.SMALL)
    return figure
