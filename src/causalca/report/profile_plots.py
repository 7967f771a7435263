"""Item probabilities and means, with a column of panels for each class."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeGuard

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from causalca.causal.effect_result import Effect
from causalca.causal.mediation_result import Mediation
from causalca.classes.fit_result import Fit
from causalca.report import canvas
from causalca.report.selection import contents, informative, is_mean, parts, where
from causalca.report.text import width
from causalca.report.wording import arm_name, class_name, classes_are_arms

_AXIS, _TITLES, _PANEL = 0.35, 1.25, 0.8  # inches


class _Strip(NamedTuple):
    """Rows that share an axis: a variable's categorical items, or one numeric item."""

    variable: str
    table: pd.DataFrame
    numeric: bool

    @property
    def cells(self) -> pd.DataFrame:
        return self.table[["item", "category"]].drop_duplicates()

    @property
    def labels(self) -> list[str]:
        return [canvas.caption(f"{item}: {answer}", 40) for item, answer in self.cells.to_numpy()]

    def height(self, arms: int) -> float:
        return len(self.labels) * canvas.row_height(self.labels, arms)


def class_profiles(result: Fit | Effect | Mediation) -> Figure:
    return _drawn(result, table := _table(result), range(_classes(table)))


def profile_pages(result: Fit | Effect | Mediation) -> list[Figure]:
    """The same, with the items and classes shared evenly among figures that each fit a page."""
    table = _table(result)
    items = table["item"].unique()
    height = sum(strip.height(table["arm"].nunique()) + _AXIS for strip in _strips(table))
    down = min(math.ceil(height / (canvas.TALLEST - _TITLES)), len(items))
    across = math.ceil(_classes(table) / ((canvas.WIDEST - _margin(_strips(table))) // _PANEL))
    pages = []
    for rows in np.array_split(np.arange(len(items)), down):
        own = table[table["item"].isin(items[rows])]
        for shown in np.array_split(np.arange(_classes(own)), min(across, _classes(own))):
            pages.append(_drawn(result, own, range(shown[0], shown[-1] + 1)))
    return pages


def _classes(table: pd.DataFrame) -> int:
    return max(own["latent_class"].nunique() for _, own in parts(table, "variable"))


def _margin(strips: Iterable[_Strip]) -> float:
    """The width of the rows' labels."""
    lines = (line for strip in strips for text in strip.labels for line in text.split("\n"))
    return 0.4 + 0.062 * max(map(width, lines))


def _by_arm(result: Fit | Effect | Mediation) -> TypeGuard[Effect]:
    return isinstance(result, Effect) and not classes_are_arms(result.settings)


def _fit(result: Fit | Effect | Mediation) -> Fit:
    return result if isinstance(result, Fit) else result.measurement


def _table(result: Fit | Effect | Mediation) -> pd.DataFrame:
    if _by_arm(result):
        return result.profiles.assign(variable=result.settings["outcome"])
    return _fit(result).profiles.assign(arm=0)


def _drawn(result: Fit | Effect | Mediation, table: pd.DataFrame, shown: range) -> Figure:
    """`shown` are the places of the classes to draw."""
    figure, handles = _profiles(_fit(result), table, shown)
    if _by_arm(result):
        arms = [arm_name(result.settings, arm) for arm in table["arm"].unique()]
        canvas.legend(figure, handles, arms)
    return figure


def _strips(profiles: pd.DataFrame) -> Iterator[_Strip]:
    for name, table in parts(profiles, "variable"):
        means = is_mean(table)
        if not means.all():
            yield _Strip(name, informative(table[~means]), False)
        yield from (_Strip(name, own, True) for _, own in parts(table[means], "item"))


def _profiles(fit: Fit, profiles: pd.DataFrame, shown: range) -> tuple[Figure, list[Any]]:
    strips = [strip for strip in _strips(profiles) if _classes(strip.table) > shown.start]
    arms, sizes, columns = profiles["arm"].nunique(), fit.sizes, len(shown)
    heights = [strip.height(arms) for strip in strips]
    variables = profiles["variable"].nunique()
    height = sum(heights) + _AXIS * len(strips) + 0.55 * variables + 0.7
    # Panels narrow as classes multiply, so that the type stays legible on a page.
    margin = _margin(strips)
    panel = max(min(4.6, canvas.WIDEST - margin) / max(columns, 3), _PANEL)
    figure = canvas.new_figure(max(margin + panel * columns, 5.6), height)
    letters = int(15 * panel)
    panels = figure.subplots(len(strips), columns, squeeze=False, height_ratios=heights)
    for at, (row, strip) in enumerate(zip(panels, strips, strict=True)):
        own = where(sizes, variable=strip.variable).iloc[shown.start : shown.stop]
        for axes, size in zip(row, own.itertuples(), strict=False):
            handles = _panel(axes, strip, size.latent_class, arms)
            if axes is not row[0]:
                axes.set_yticks([])
            if at == 0 or strip.variable != strips[at - 1].variable:
                title = canvas.caption(class_name(size.latent_class), letters, 4)
                whose = f"{canvas.caption(strip.variable, letters)}\n" * (variables > 1)
                axes.set_title(f"{whose}{title}\n({size.estimate:.1%})", fontsize=canvas.SMALL)
        for axes in row[len(own) :]:
            axes.set_visible(False)
    note = canvas.interval_note(profiles, fit.settings["level"])
    title = f"{contents(profiles).capitalize()}, by class{note}"
    figure.suptitle(canvas.caption(title, 60), fontsize=11)
    return figure, handles


def _panel(axes: Axes, strip: _Strip, latent_class: Any, arms: int) -> list[Any]:
    canvas.name_rows(axes, strip.labels)
    items = pd.factorize(strip.cells["item"])[0]
    places = np.arange(len(items))
    for item in np.unique(items)[::2]:
        first, last = places[items == item][[0, -1]]
        axes.axhspan(first - 0.5, last + 0.5, color="0.955", linewidth=0, zorder=0)
    if strip.numeric:
        # Every class's panel gets the same limits, from all the classes' values.
        ends = strip.table[["estimate", "lower", "upper"]].to_numpy().ravel()
        axes.update_datalim([(x, 0) for x in ends[np.isfinite(ends)]])
        axes.margins(x=0.1)
        axes.locator_params(axis="x", nbins=3)
    else:
        axes.set_xticks([0, 0.5, 1], ["0", "0.5", "1"])
        axes.set_xlim(-0.06, 1.06)
    by_arm = parts(where(strip.table, latent_class=latent_class), "arm")
    return [
        canvas.estimates(axes, own, places + 0.8 * ((a + 0.5) / arms - 0.5), a)
        for a, (_, own) in enumerate(by_arm)
    ]
