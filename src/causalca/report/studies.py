"""Summaries of studies, power analyses and the papers' studies."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from causalca.report.document import Parts, blocks, bullets, grid, paragraph, section
from causalca.report.selection import parts
from causalca.report.text import interval, number
from causalca.report.wording import class_name, versus
from causalca.result import Result
from causalca.simulation.papers import Reproduction
from causalca.simulation.powers import Power
from causalca.simulation.studies import Study


class Shown(NamedTuple):
    title: str
    scale: float
    digits: int
    ideal: float | None


MEASURES: dict[str, Shown] = {
    "standardised_bias": Shown("Std. bias", 1, 2, 0),
    "relative_se_bias": Shown("SE bias %", 100, 1, 0),
    "coverage": Shown("Coverage %", 100, 1, None),
    "rmse": Shown("RMSE", 1, 3, None),
}
_HEADER = ("", *(shown.title for shown in MEASURES.values()), "Failed")
_DEFINITIONS = (
    "Standardised bias is the mean error over the estimates' SD. SE bias is the mean standard "
    "error against that SD."
)
IPW_BIAS = "Bias of the ATE on class 3"


def summarise_study(result: Study) -> Parts:
    found = []
    for design, table in parts(result.table, "design"):
        rows: list[Sequence[Any]] = []
        for name, own in parts(table.assign(quantity=_quantities(table)), "quantity"):
            rows.append(f"{name}{': t' if name else 'T'}ruth {number(own['truth'].iloc[0])}")
            rows += _performance(own, "{}_mcse")
        n = result.settings["n"][design]
        title = design if design == f"n = {n}" else f"{design} ({n:,} people)"
        found.append(section(title, grid(_HEADER, rows)))
    lead = paragraph(
        _ranges(result.averages),
        _samples(result),
        _DEFINITIONS,
        "Monte Carlo errors are in brackets.",
    )
    return blocks(section("Monte Carlo study", lead, role="answer"), *found, _warnings(result))


def summarise_power(result: Power) -> Parts:
    settings, found = result.settings, []
    for (*pair, name), table in parts(result.table, ["treated", "control", "latent_class"]):
        rows = [
            [f"{row.n:,}", number(row.estimate), interval(row), row.failed]
            for row in table.itertuples()
        ]
        title = f"{class_name(name)}: {versus(settings, *pair)}"
        note = f"The true difference is {number(table['truth'].iloc[0])}."
        header = ["People", "Power", "95% Monte Carlo interval", "Failed"]
        found.append(section(title, grid(header, rows, note=note)))
    top = max(result.table.itertuples(), key=lambda row: (row.n, row.estimate))
    lead = paragraph(
        f"With {top.n:,} people, power reaches {top.estimate:.0%}, for "
        f"{class_name(top.latent_class)}.",
        f"Power is the share of samples whose {100 * settings['level']:g}% interval excludes 0.",
        "One that fails, or has no interval, counts as not detecting the effect.",
        _samples(result),
        f"Confounders: {settings['confounders'] or 'none'}.",
    )
    return blocks(section(power_title(result), lead, role="answer"), *found, _warnings(result))


def summarise_reproduction(result: Reproduction) -> Parts:
    if result.study is None:
        return _table_1(result.table)
    lead = paragraph(
        _ranges(result.table),
        _samples(result),
        "The estimand is Equation 3, averaged over the mediator's classes.",
        _DEFINITIONS,
        "The published figures are in brackets. Rows that end in 'full' are not in the paper:",
        "their standard errors include every step's uncertainty.",
    )
    errors = (
        f"{shown.title} {number(shown.scale * result.table[f'{name}_mcse'].max(), shown.digits)}"
        for name, shown in MEASURES.items()
    )
    return blocks(
        section("The mediation paper's Tables 3 to 5", lead, role="answer"),
        *(
            section(d, grid(_HEADER, _performance(t, "published_{}")))
            for d, t in parts(result.table, "design")
        ),
        section(
            "Precision",
            f"The largest Monte Carlo errors are: {'; '.join(errors)}.",
            role="diagnostics",
        ),
        _warnings(result),
    )


def _table_1(table: pd.DataFrame) -> Parts:
    source = table["design"].str.rpartition(", ")
    found = []
    for title, own in parts(table.assign(source=source[0], condition=source[2]), "source"):
        rows = [
            [name, *(_pair(row.bias, row.published_bias, 3) for row in each.itertuples())]
            for name, each in parts(own, "estimator")
        ]
        found.append(section(title, grid(["", *own["condition"].unique()], rows)))
    gap = (table["bias"] - table["published_bias"]).abs().max()
    lead = paragraph(
        f"{IPW_BIAS}, as truth minus estimate, on exact populations. The published figures are in",
        f"brackets, and the largest gap from them is {number(gap, 4)}. The treatment z has the",
        "logit g on class 3, and the confounder c2 has the logit b on z.",
    )
    return blocks(section("The IPW paper's Table 1", lead, role="answer"), *found)


def _performance(table: pd.DataFrame, beside: str) -> list[Sequence[Any]]:
    return [
        [
            row["estimator"],
            *(
                _pair(shown.scale * row[name], shown.scale * row[beside.format(name)], shown.digits)
                for name, shown in MEASURES.items()
            ),
            row["failed"] or "",
        ]
        for row in table.to_dict("records")
    ]


def _pair(value: float, other: float, digits: int) -> str:
    return number(value, digits) + ("" if math.isnan(other) else f" ({number(other, digits)})")


def _quantities(table: pd.DataFrame) -> list[str]:
    """A name for each row of a study's table, from the keys that tell its quantities apart."""
    keys = table.iloc[:, 2 : table.columns.get_loc("truth")].astype(object)
    keys = keys[[key for key in keys if keys[key].nunique(dropna=False) > 1]]
    return [
        ", ".join(
            f"{key.replace('_', ' ')} {value}" for key, value in row.items() if not pd.isna(value)
        )
        for _, row in keys.iterrows()
    ]


def _ranges(averages: pd.DataFrame) -> str:
    found = [
        f"{words} {_extent(scale * values, digits)}{unit}"
        for name, words, scale, digits, unit in (
            ("standardised_bias", "standardised bias", 1, 2, ""),
            ("coverage", "coverage", 100, 1, "%"),
        )
        if len(values := averages[name].dropna())
    ]
    return f"Over the estimators and designs, mean {' and '.join(found)}." * bool(found)


def _extent(values: pd.Series, digits: int) -> str:
    least, most = number(values.min(), digits), number(values.max(), digits)
    return f"is {least}" if least == most else f"runs from {least} to {most}"


def _samples(result: Result) -> str:
    return "There were {replicates:,} samples of each design (seed {seed}).".format(
        **result.settings
    )


def _warnings(result: Result) -> Parts:
    return section("Warnings", bullets(result.warnings), role="warnings")


def power_title(result: Power) -> str:
    return "Power to detect the {effect} effect of {treatment}".format(**result.settings)
