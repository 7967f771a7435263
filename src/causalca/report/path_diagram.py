"""Treatment, mediator and outcome, with each arrow's coefficients beside it."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from causalca.causal.mediation_result import Mediation
from causalca.report import canvas
from causalca.report.selection import pairs, where
from causalca.report.text import places, typeset, width, with_interval
from causalca.report.wording import Variable, class_name, path_scales

# The axes are measured in inches, from the middle of the lowest arrow.
_BASE, _APEX, _LINE, _LETTER = 2.1, 2.2, 0.165, 0.066
_MOST = 12  # coefficients beside one arrow
_LISTS = 1.15  # the height that the lists of a- and b-paths stand on


def path_diagram(result: Mediation) -> Figure:
    settings, tables = result.settings, dict(pairs(result.paths))
    first = next(iter(tables.values()))
    sides = Variable.of(settings, "mediator"), Variable.of(settings)
    top = max(_APEX + 0.6, _LISTS + _LINE * len(_b_lines(first, sides)) + 0.1)
    bottom = -0.6 - _LINE * len(_lines(first, "c", sides))
    left, right = (
        max(_BASE + 1.3, _BASE / 2 + 0.4 + _LETTER * max(map(width, lines), default=0))
        for lines in (_lines(first, "a", sides), _b_lines(first, sides))
    )
    figure = canvas.new_figure(left + right, (top - bottom) * len(tables) + 1)
    panels = figure.subplots(len(tables), squeeze=False)[:, 0]
    for axes, ((treated, control), table) in zip(panels, tables.items(), strict=True):
        axes.set(xlim=(-left, right), ylim=(bottom, top))
        axes.set_axis_off()
        arms = canvas.caption(f"{treated} against {control}", 26, 3)
        treatment = _node(axes, -_BASE, 0, settings["treatment"], arms, "square")
        mediator = _variable(axes, 0, _APEX, sides[0], result._tables.mediator[-1])
        outcome = _variable(axes, _BASE, 0, sides[1], result._tables.outcome[-1])
        for start, end in (treatment, mediator), (mediator, outcome), (treatment, outcome):
            ends = {"patchA": start.get_bbox_patch(), "patchB": end.get_bbox_patch()}
            style = {"arrowstyle": "-|>", "color": "0.15", "mutation_scale": 16, **ends}
            axes.annotate("", end.get_position(), start.get_position(), arrowprops=style, zorder=4)
        for x, y, lines, across, down in (
            (-_BASE / 2 - 0.25, _LISTS, _lines(table, "a", sides), "right", "bottom"),
            (_BASE / 2 + 0.25, _LISTS, _b_lines(table, sides), "left", "bottom"),
            (0, -0.15, _lines(table, "c", sides), "center", "top"),
        ):
            text = axes.text(x, y, "\n".join(lines), ha=across, va=down, size=canvas.SMALL)
            text.set_linespacing(1.25)
    note = f"Estimates{canvas.interval_note(result.paths, settings['level'])}."
    note = canvas.caption(f"{note} {path_scales(settings)}", int((left + right) / 0.072), 8)
    figure.supxlabel(note, size=canvas.SMALL)
    return figure


def _variable(axes: Axes, x: float, y: float, variable: Variable, last: Any) -> Any:
    """Class variables are round, and columns square."""
    reference = f"reference: {class_name(last) if variable.latent else last}"
    detail = canvas.caption(variable.family if variable.numeric else reference, 26)
    return _node(axes, x, y, variable.name, detail, "round" if variable.latent else "square")


def _node(axes: Axes, x: float, y: float, name: str, detail: str, shape: str) -> Any:
    box = {"boxstyle": f"{shape},pad=0.6", "facecolor": "#EAF3F9", "edgecolor": canvas.colour(0)}
    text = f"{canvas.caption(name, 26)}\n({detail})"
    return axes.text(x, y, text, ha="center", va="center", size=10, bbox=box)


def _b_lines(paths: pd.DataFrame, sides: Sequence[Variable]) -> list[str]:
    return _lines(paths, "b", sides) + _lines(paths, "interaction", sides)


def _lines(paths: pd.DataFrame, path: str, sides: Sequence[Variable]) -> list[str]:
    lines = []
    for row in where(paths, path=path).itertuples():
        route = " → ".join(
            canvas.caption(class_name(cell) if side.latent else cell, 14, 1)
            for side, cell in zip(sides, (row.mediator_class, row.outcome_class), strict=True)
            if side.key(cell) is not None
        )
        digits = places(row.estimate, row.se) - 1
        value = "boundary" if row.boundary else typeset(with_interval(row, digits))
        lines.append(f"{route}: {value}" if route else value)
    if len(lines) > _MOST:
        lines = [f"{len(lines)} coefficients: see the table of paths"]
    return lines and [path if path == "interaction" else f"{path}-path", *lines]
