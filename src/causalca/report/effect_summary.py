"""The summary of a treatment effect."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from causalca.causal.balance import POOR_BALANCE
from causalca.causal.effect_result import Effect
from causalca.model.terms import quote
from causalca.report import sections
from causalca.report.document import Parts, blocks, grid, paragraph, section
from causalca.report.selection import (
    contents,
    headline,
    informative,
    is_mean,
    pairs,
    population,
    where,
)
from causalca.report.text import (
    GLUE,
    count,
    interval,
    joined,
    level_name,
    number,
    p_value,
    places,
    width,
    with_interval,
)
from causalca.report.wording import Variable, adjustment, classes_are_arms, versus


def summarise_effect(result: Effect) -> Parts:
    settings = result.settings
    return blocks(
        section(
            f"Effect of {settings['treatment']} on {settings['outcome']}",
            *(_comparison(result, t, c, table) for (t, c), table in pairs(result.effects)),
            paragraph(_test(result), _assumption(result)),
            role="answer",
        ),
        sections.classes(result.measurement),
        _item_effects(result),
        sections.direct_effects(result),
        sections.closing(
            result,
            sections.method(settings),
            _adjustment(result),
            " ".join(_models(result)),
            " ".join(_weights(result)),
            *sections.data_handling(settings, result.effects),
            sections.uncertainty(settings),
            sections.measurement(result.measurement),
        ),
    )


def _comparison(result: Effect, treated: Any, control: Any, effects: pd.DataFrame) -> Parts:
    settings, differences = result.settings, where(effects, contrast="difference")
    before, after = (
        where(result.probabilities, arm=arm).set_index("latent_class")["estimate"].to_dict()
        for arm in (control, treated)
    )
    top, outcome = headline(differences), Variable.of(settings)
    answer = paragraph(
        f"For {population(result)}, {versus(settings, treated, control)} changes "
        f"{outcome.quantity(top.latent_class, sole=True)} by "
        f"{outcome.change(top, settings['level'])}, from "
        f"{outcome.value(before[top.latent_class])} to {outcome.value(after[top.latent_class])}.",
        f"No {outcome.noun} changes more." * (len(differences) > 2),
    )
    ratios = {
        row.latent_class: with_interval(row, 2)
        for row in where(effects, contrast="ratio").itertuples()
    }
    rows = []
    for row in differences.itertuples():
        cell, digits = row.latent_class, outcome.digits(row.estimate, row.se)
        values = (number(x, digits) for x in (before[cell], after[cell], row.estimate))
        tested = interval(row, digits), p_value(row.p), ratios.get(cell)
        rows.append([outcome.key(cell), *values, *tested])
    arms = [_arm(result, arm) for arm in (control, treated)]
    if max(map(width, arms)) > len("control"):
        arms = ["control", "treated"]
    header = [outcome.noun.capitalize(), *(f"If {arm}" for arm in arms), "Difference"]
    header += [level_name(settings["level"]), "p", outcome.ratio]
    title = f"Effect on {outcome.name} of {versus(settings, treated, control)}"
    return blocks(answer, _balance(result, treated, control), grid(header, rows, title=title))


def _arm(result: Effect, arm: Any) -> str:
    return f"class{GLUE}{arm}" if classes_are_arms(result.settings) else str(arm)


def _balance(result: Effect, treated: Any, control: Any) -> Parts:
    if not (adjustment(result.settings).weighted and result.settings["propensity"]):
        return ()
    table = where(result.balance, treated=treated, control=control)
    if table.empty:
        return paragraph("Balance was not checked, because no confounders were named.")
    before, after = table["smd_before"].abs(), table["smd_after"].abs()
    largest = (
        f"largest standardised difference between the arms is {after.max():.2f} after weighting "
        f"({before.max():.2f} before; the usual limit is {POOR_BALANCE:g})."
    )
    if len(poor := table["confounder"][after > POOR_BALANCE].unique()):
        return paragraph(f"POOR BALANCE in {joined(poor)} may bias this estimate. The {largest}")
    shapes = "Their squares, levels and products differ by no more than that limit or chance."
    return paragraph(
        f"The confounders are balanced: the {largest}",
        shapes if result.settings.get("shapes_checked") else "",
    )


def _test(result: Effect) -> str:
    test, outcome = result.test, Variable.of(result.settings)
    if math.isnan(test["p"]):
        return ""
    p = f"p = {p_value(test['p'])}".replace("= <", "< ").replace(" ", GLUE)
    on = "the mean" if outcome.numeric else f"any {outcome.noun}"
    return f"Test of no effect on {on}: Wald {test['statistic']:.1f}, {test['df']:g} df, {p}."


def _adjusted(result: Effect) -> bool:
    return bool(result.settings["propensity"] or result.settings["confounders"])


def _assumption(result: Effect) -> str:
    if _adjusted(result):
        return "The effect is causal only if no confounder was left out."
    if classes_are_arms(result.settings):
        return "The effect is causal only if the classes and the outcome have no common cause."
    return f"The effect is causal only if {result.settings['treatment']} was randomised."


def _item_effects(result: Effect) -> Parts:
    if result.item_effects is None:
        return ()
    tables, means = [], is_mean(result.item_effects)
    for pair, table in pairs(informative(where(result.item_effects, contrast="difference"))):
        rows = []
        for row in table.itertuples():
            digits = places(row.estimate, row.se) if means[row.Index] else 3
            cells = number(row.estimate, digits), interval(row, digits), p_value(row.p)
            rows.append([row.item, row.category, *cells])
        header = ["Item", "Answer", "Difference", level_name(result.settings["level"]), "p"]
        lead = (
            f"The change in {contents(result.item_effects)}, through the classes and directly, for "
            f"{versus(result.settings, *pair)}."
        )
        tables.append(grid(header, rows, keys=2, note=lead))
    return section("Total effects on the items", *tables)


def _adjustment(result: Effect) -> str:
    settings = result.settings
    if not _adjusted(result):
        return (
            f"Confounders: none{', as in a randomised trial' * (not classes_are_arms(settings))}."
        )
    named = f"Confounders: {', '.join(settings['confounders'])}. " * bool(settings["confounders"])
    return f"{named}Adjustment is by {adjustment(settings).wording}."


def _models(result: Effect) -> Iterator[str]:
    """The terms of each model, where the confounders and the adjustment do not imply them."""
    settings = result.settings
    named, adjust = set(settings["confounders"]), adjustment(settings)
    if (terms := settings.get("propensity_terms")) and adjust.weighted and {*terms} != named:
        yield f"The propensity model has {joined(terms)}."
    usual = {quote(settings["treatment"]), *(named if adjust.modelled else ())}
    if (terms := settings.get("outcome_terms")) and {*terms} != usual:
        yield f"The model of {settings['outcome']} has {joined(terms)}."


def _weights(result: Effect) -> Iterator[str]:
    settings, sizes = result.settings, result.sample_sizes
    if not (source := settings["propensity"]):
        return
    if adjustment(settings).weighted:
        origin = "supplied scores" if source == "supplied" else f"a {source} model"
        yield f"Weights: from {origin}{', stabilised' * settings.get('stabilize', 0)}."
        if settings.get("truncate"):
            yield f"The most extreme {100 * settings['truncate']:g}% at each end are capped."
        effective = (
            f"{row.effective:,.0f} of {count(row.n)} for {_arm(result, row.arm)}"
            for row in sizes.itertuples()
        )
        yield f"The effective sample size is {joined(effective)}."
    if settings.get("trim"):
        yield (
            f"Trimming left out {sizes['trimmed'].sum():,.0f} people with less than a "
            f"{100 * settings['trim']:g}% chance of some arm."
        )
    yield sections.step_one(settings)
