"""Transition probabilities, as a shaded table for each pair of class variables."""

import numpy as np
lazy from matplotlib.figure import Figure

from causalca.classes.fit_result import Fit
from causalca.errors import OptionError
from causalca.report import canvas
from causalca.report.selection import parts
from causalca.report.text import interval, number
from causalca.report.wording import class_name

_ACROSS = 3  # panels


def transitions(fit: Fit) -> Figure:
    if (table := fit.transitions).empty:
        raise OptionError(
            "There are no transitions to plot. Let one class variable predict another, as in: "
            "late ~ early"
        )
    tables = list(parts(table, ["source", "variable"]))
    across, down = min(len(tables), _ACROSS), -(-len(tables) // _ACROSS)
    most = fit.sizes["variable"].value_counts().max()
    figure = canvas.new_figure(max(across * (1.4 + 0.9 * most), 5), down * (1 + 0.6 * most) + 0.5)
    for place, ((source, variable), own) in enumerate(tables, 1):
        axes = figure.add_subplot(down, across, place)
        before, after = (
            [canvas.caption(class_name(name), 13, 3) for name in own[column].unique()]
            for column in ("source_class", "latent_class")
        )
        values = own["estimate"].to_numpy().reshape(len(before), len(after))
        axes.imshow(values, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        for (y, x), row in zip(np.ndindex(values.shape), own.itertuples(), strict=True):
            text = f"{number(row.estimate, 2)}\n{interval(row, 2)}".strip()
            ink = "white" if row.estimate > 0.6 else "black"
            axes.text(x, y, text, ha="center", va="center", color=ink, size=canvas.SMALL)
        axes.set_yticks(range(len(before)), before)
        axes.set_xticks(range(len(after)), after)
        axes.tick_params(length=0, labelsize=canvas.SMALL)
        axes.spines[:].set_visible(False)
        axes.set_ylabel(canvas.caption(f"From {source}", 24))
        axes.set_xlabel(canvas.caption(f"To {variable}", 36))
    note = canvas.interval_note(table, fit.settings["level"])
    figure.suptitle(f"Transition probabilities{note}", fontsize=11)
    return figure
