"""Whether the arms overlap, and whether weighting made them alike."""

import numpy as np
import pandas as pd
lazy from matplotlib.figure import Figure

from causalca.causal.balance import POOR_BALANCE
from causalca.causal.effect_result import Effect
from causalca.errors import OptionError
from causalca.report import canvas
from causalca.report.selection import pairs, where
from causalca.report.wording import adjustment, arm_name, classes_are_arms, versus


def _stages(result: Effect) -> dict[str, str]:
    if not adjustment(result.settings).weighted:
        return {"before": "Before adjustment"}
    return {"before": "Before weighting", "after": "After weighting"}


def overlap(result: Effect) -> Figure:
    if not result.settings["propensity"]:
        raise OptionError("There are no propensity scores to plot. Name the `confounders`.")
    bands, settings, stages = result.overlap, result.settings, _stages(result)
    if classes_are_arms(settings):  # each person has a weight in every class, not in one
        stages = {"before": "By likeliest class, before adjustment"}
    arms = result.sample_sizes["arm"].tolist()
    scores = bands["propensity_for"].drop_duplicates().tolist()
    figure = canvas.new_figure(min(2 + 3.2 * len(stages), canvas.WIDEST), 0.9 + 2.6 * len(scores))
    panels = figure.subplots(len(scores), len(stages), squeeze=False, sharey="row")
    for row, scored in zip(panels, scores, strict=True):
        for axes, (stage, title) in zip(row, stages.items(), strict=True):
            handles = []
            for a, own in enumerate(where(bands, propensity_for=scored, arm=arm) for arm in arms):
                shares, edges = own[stage].to_numpy(), np.append(own["from"], 1)
                axes.stairs(shares, edges, fill=True, color=canvas.colour(a), alpha=0.15)
                line = {"color": canvas.colour(a), "linestyle": canvas.dashes(a), "linewidth": 1.3}
                handles.append(axes.stairs(shares, edges, **line))
            canvas.tidy(axes)
            axes.set_xlim(0, 1)
            axes.set_xticks([0, 0.25, 0.5, 0.75, 1], ["0", "0.25", "0.5", "0.75", "1"])
            axes.set_xlabel(canvas.caption(f"Propensity for {arm_name(settings, scored)}", 44))
            axes.set_title(title, fontsize=10)
        row[0].set_ylabel("Share of the arm")
    canvas.legend(figure, handles, [arm_name(settings, arm) for arm in arms])
    return figure


def love(result: Effect) -> Figure:
    if result.balance.empty:
        raise OptionError("There is no balance to plot. Name the `confounders`.")
    tables, stages = dict(pairs(result.balance)), _stages(result)
    first = next(iter(tables.values()))
    worst = np.max([table["smd_before"].abs() for table in tables.values()], axis=0)
    places = np.argsort(np.argsort(-worst, kind="stable"))
    labels = [
        canvas.caption(name if pd.isna(level) else f"{name}: {level}", 40)
        for name, level in first[["confounder", "level"]].to_numpy()[np.argsort(places)]
    ]
    size = 3.8 + 2.8 * len(tables), 1.7 + len(labels) * canvas.row_height(labels)
    figure = canvas.new_figure(*size)
    (panels,) = figure.subplots(1, len(tables), squeeze=False, sharex=True, sharey=True)
    for axes, (pair, table) in zip(panels, tables.items(), strict=True):
        canvas.name_rows(axes, labels)
        axes.axvline(0, color="0.3", linewidth=0.8)
        limits = [
            axes.axvline(x, color="0.3", linewidth=0.8, linestyle="--")
            for x in (-POOR_BALANCE, POOR_BALANCE)
        ]
        handles = [
            canvas.dots(axes, table[f"smd_{stage}"], places, series=int(stage == "before"))
            for stage in stages
        ]
        axes.set_title(canvas.caption(versus(result.settings, *pair), 36, 4), fontsize=10)
        axes.locator_params(axis="x", nbins=5)
        axes.set_xlabel("Standardised mean difference")
    canvas.legend(figure, [*handles, limits[0]], [*stages.values(), f"±{POOR_BALANCE:g}"])
    return figure
