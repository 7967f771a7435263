"""Effects with their intervals, one to a row."""

from collections.abc import Sequence
from functools import partial

import pandas as pd
lazy from matplotlib.figure import Figure

from causalca.causal.effect_result import Effect
from causalca.causal.mediation_result import Approaches, Mediation
from causalca.report import canvas
from causalca.report.selection import pairs, parts, population, where
from causalca.report.text import typeset, with_interval
from causalca.report.wording import Settings, Variable, mediation_title, versus

Groups = Sequence[tuple[str, pd.DataFrame]]  # a heading, and estimates with a column `name`


def effect_forest(result: Effect) -> Figure:
    settings, table = result.settings, where(result.effects, contrast="difference")
    table = table.assign(name=table["latent_class"].map(Variable.of(settings).heading))
    groups = [(versus(settings, *pair), own) for pair, own in pairs(table)]
    title = f"Effect on {settings['outcome']}, for {population(result)}"
    return _forest(groups, title, "Difference in", settings)


def mediation_forest(result: Mediation) -> Figure:
    table = where(result.effects, contrast="difference").rename(columns={"effect": "name"})
    return _by_class(table, result.settings, "Difference in")


def approaches_forest(result: Approaches) -> Figure:
    table = where(result.effects, contrast="difference", effect="indirect")
    return _by_class(
        table.rename(columns={"approach": "name"}), result.settings, "Indirect effect on"
    )


def _by_class(table: pd.DataFrame, settings: Settings, quantity: str) -> Figure:
    groups = [
        (f"{Variable.of(settings).heading(name)}: {versus(settings, *pair)}", own)
        for (*pair, name), own in parts(table, ["treated", "control", "latent_class"])
    ]
    return _forest(groups, mediation_title(settings), quantity, settings)


def _forest(groups: Groups, title: str, quantity: str, settings: Settings) -> Figure:
    table, outcome = pd.concat([own for _, own in groups]), Variable.of(settings)
    labels: list[str] = []
    rows: list[int] = []
    headings = {}
    for heading, own in groups:
        text = canvas.caption(heading, 66)
        headings[len(labels) + text.count("\n") / 2] = text
        labels += [""] * (1 + text.count("\n"))
        rows += range(len(labels), len(labels) + len(own))
        labels += [canvas.caption(name, 28) for name in own["name"]]
    figure = canvas.new_figure(
        canvas.WIDEST, 1.3 + len(labels) * (canvas.row_height(labels) + 0.04)
    )
    axes = figure.subplots()
    canvas.name_rows(axes, labels)
    axes.axvline(0, color="0.3", linewidth=0.8)
    canvas.estimates(axes, table, rows)
    write = partial(axes.text, transform=axes.get_yaxis_transform(), va="center", size=canvas.SMALL)
    for place, row in zip(rows, table.itertuples(), strict=True):
        write(1.02, place, typeset(with_interval(row, outcome.digits(*table["estimate"]))))
    for middle, text in headings.items():
        written = write(0, middle, text, weight="bold", bbox={"color": "white", "pad": 2})
        written.set_in_layout(False)
    note = canvas.interval_note(table, settings["level"])
    axes.set_xlabel(f"{quantity} {outcome.measure}{note}")
    figure.suptitle(canvas.caption(title, 76, 3), fontsize=11)
    return figure
