"""Plots of studies, power analyses and the papers' studies."""

import numpy as np
import pandas as pd
lazy from matplotlib.figure import Figure

from causalca.report import canvas
from causalca.report.selection import parts
from causalca.report.studies import IPW_BIAS, MEASURES, Shown, power_title
from causalca.report.wording import class_name, versus
from causalca.simulation.papers import Reproduction
from causalca.simulation.powers import Power
from causalca.simulation.studies import Study


def performance_plot(result: Study) -> Figure:
    return _panels(result.averages, "Averages over each design's quantities")


def reproduction_plot(result: Reproduction) -> Figure:
    if result.study is None:
        return _panels(result.table, "The IPW paper's Table 1", {"bias": Shown(IPW_BIAS, 1, 3, 0)})
    return _panels(result.table, "The mediation paper's Tables 3 to 5")


def _panels(table: pd.DataFrame, title: str, measures: dict[str, Shown] = MEASURES) -> Figure:
    """One panel for each measure, one row for each estimator and one series for each design."""
    estimators, designs = list(table["estimator"].unique()), list(table["design"].unique())
    labels = [canvas.caption(name, 28) for name in estimators]
    height = 1.9 + len(labels) * canvas.row_height(labels, len(designs))
    figure = canvas.new_figure(canvas.WIDEST, height)
    panels = figure.subplots(1, len(measures), sharey=True, squeeze=False)[0]
    for axes, (name, shown) in zip(panels, measures.items(), strict=True):
        canvas.name_rows(axes, labels)
        axes.set_xlabel(shown.title)
        axes.locator_params(axis="x", nbins=3)
        if shown.ideal is not None:
            axes.axvline(shown.ideal, color="0.3", linewidth=0.8)
        handles = []
        for series, (_, own) in enumerate(parts(table, "design")):
            shift = 0.8 * ((series + 0.5) / len(designs) - 0.5)
            rows = np.array([estimators.index(each) for each in own["estimator"]]) + shift
            value, reach = own[name], 1.96 * own.get(f"{name}_mcse", np.nan)
            ends = pd.DataFrame({"estimate": value, "lower": value - reach, "upper": value + reach})
            handles.append(canvas.estimates(axes, ends * shown.scale, rows, series))
            if (published := own.get(f"published_{name}")) is not None:
                axes.plot(published * shown.scale, rows, "k|", markersize=5, zorder=4)
        if name == "rmse":  # from 0, so that its ticks need few digits
            axes.update_datalim([(0, 0)])
            axes.autoscale_view(scaley=False)
    canvas.legend(figure, handles, designs)
    notes = ["lines are 95% Monte Carlo intervals"] * ("bias_mcse" in table)
    notes += ["ticks are published"] * any(name.startswith("published_") for name in table)
    figure.suptitle(f"{title}\n({'; '.join(notes)})", fontsize=11)
    return figure


def power_curve(result: Power) -> Figure:
    figure = canvas.new_figure(6.5, 4.2)
    axes, handles, names = figure.subplots(), [], []
    groups = parts(result.table, ["treated", "control", "latent_class"])
    for series, ((*pair, name), own) in enumerate(groups):
        colour, dashes = canvas.colour(series), canvas.dashes(series)
        axes.fill_between(own["n"], own["lower"], own["upper"], color=colour, alpha=0.15, lw=0)
        axes.plot(own["n"], own["estimate"], dashes, color=colour)
        handles.append(canvas.dots(axes, own["n"], own["estimate"], series))
        names.append(f"{class_name(name)}: {versus(result.settings, *pair)}")
    canvas.tidy(axes)
    axes.grid(axis="y", color="0.88", linewidth=0.6)
    axes.set(xlabel="People", ylabel="Power (95% Monte Carlo interval)", ylim=(0, 1.02))
    canvas.legend(figure, handles, names)
    figure.suptitle(canvas.caption(power_title(result), 76, 3), fontsize=11)
    return figure
