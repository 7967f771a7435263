"""The summaries of a mediation analysis, by one approach and by several."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from causalca.causal.mediation_result import Approaches, Mediation
from causalca.report import sections
from causalca.report.document import Parts, blocks, grid, paragraph, section
from causalca.report.selection import headline, pairs, parts, where
from causalca.report.text import (
    estimate_cells,
    interval,
    level_name,
    number,
    p_value,
    with_interval,
    with_se,
)
from causalca.report.wording import (
    Settings,
    Variable,
    everyone,
    mediation_title,
    path_scales,
    versus,
)

_EQUATION_3 = "Equation 3"
_APPROXIMATION = (
    "Equation 3 is the rare-outcome approximation to the indirect effect, as an odds ratio against "
    "the last classes."
)


def summarise_mediation(result: Mediation) -> Parts:
    settings = result.settings
    split = result.decompositions
    default = where(split, decomposition=split["decomposition"].iloc[0])
    return blocks(
        section(
            mediation_title(settings),
            *(_comparison(result, pair, table) for pair, table in pairs(default)),
            _assumption(settings),
            role="answer",
        ),
        _paths(result),
        sections.classes(result.measurement),
        sections.direct_effects(result),
        sections.closing(
            result,
            sections.method(settings),
            _structure(settings),
            *sections.data_handling(settings, result.effects),
            sections.uncertainty(settings) + _draws(settings),
            sections.measurement(result.measurement),
        ),
    )


def _assumption(settings: Settings) -> Parts:
    return paragraph(
        f"The direct effect holds {settings['mediator']} as it would be in the control arm. The "
        "split is causal only if no common cause of any two of treatment, mediator and outcome "
        "was left out; randomising the treatment does not ensure that."
    )


def _structure(settings: Settings) -> str:
    named = ", ".join(settings["confounders"])
    adjusted = f"{named}, by regression. {sections.step_one(settings)}" if named else "none."
    differs = "may differ between" if settings["interaction"] else "is taken to be the same in"
    said = f"Confounders: {adjusted} The mediator's effect {differs} the arms."
    if settings.get("mediator_distribution") == "observed":
        said += " Effects are averaged over the mediator's observed values in each arm."
    elif settings.get("mediator_distribution") == "parametric":
        shape = "Poisson" if settings["mediator_family"] == "count" else "normal"
        said += f" The mediator is taken to be {shape}."
    return said


def _draws(settings: Settings) -> str:
    drawn = settings["se"] not in ("bootstrap", "none")
    return " Intervals of indirect effects come from Monte Carlo draws." * drawn


def _opening(settings: Settings, pair: tuple[Any, Any], cell: Any) -> str:
    quantity = Variable.of(settings).quantity(cell)
    return f"For {everyone(settings)}, {versus(settings, *pair)} changes {quantity}"


def _comparison(result: Mediation, pair: tuple[Any, Any], table: pd.DataFrame) -> Parts:
    settings, level = result.settings, result.settings["level"]
    differences, outcome = where(table, contrast="difference"), Variable.of(settings)
    top = headline(where(differences, effect="indirect"))
    total, direct, *_ = where(differences, latent_class=top.latent_class).itertuples()
    runs, does = ("runs", "does") if outcome.numeric else ("run", "do")
    answer = paragraph(
        f"{_opening(settings, pair, top.latent_class)} by {outcome.change(total, level)}. Of that, "
        f"{outcome.change(top, level)} {runs} through {settings['mediator']}, and "
        f"{outcome.change(direct, level)} {does} not.",
        f"No {outcome.noun} has a larger indirect effect." * (table["latent_class"].nunique() > 2),
    )
    contrast, heading = (
        ("ratio", outcome.ratio) if outcome.numeric else ("odds ratio", "Odds ratio")
    )
    rows = []
    for name, own in parts(differences, "latent_class"):
        relative = where(table, latent_class=name, contrast=contrast).itertuples()
        ratios = {row.effect: with_interval(row, 2) for row in relative}
        for at, row in enumerate(own.itertuples()):
            share = row.effect == "proportion mediated"
            digits = 3 if share else outcome.digits(total.estimate, direct.estimate, top.estimate)
            estimate = number(row.estimate, digits) or "undefined", interval(row, digits)
            tested = "" if share else p_value(row.p), ratios.get(row.effect)
            rows.append(["" if at else outcome.key(name), row.effect, *estimate, *tested])
    header = [outcome.noun.capitalize(), "Effect", "Difference", level_name(level), "p", heading]
    title = f"Total, direct and indirect effects of {versus(settings, *pair)}"
    return blocks(answer, grid(header, rows, keys=2, title=title))


def _path_notes(settings: Settings, paths: pd.DataFrame) -> Parts:
    return paragraph(
        "Path a is {treatment} to {mediator}, b is {mediator} to {outcome}, and c is {treatment} "
        "to {outcome}.".format(**settings),
        path_scales(settings),
        _APPROXIMATION * bool((paths["path"] == _EQUATION_3).any()),
        "A path at the boundary is infinite and held fixed; * marks estimates that rest on one."
        * bool(paths["boundary"].any()),
    )


def _odds_ratio(row: Any) -> str:
    return number(row.estimate) + "*" * row.boundary


def _paths(result: Mediation) -> Parts:
    settings, found = result.settings, []
    mediator, outcome = Variable.of(settings, "mediator"), Variable.of(settings)
    header = ["Path", *(f"{v.noun.capitalize()} of {v.name}" for v in (mediator, outcome))]
    header += ["Estimate", "SE", level_name(settings["level"]), "p"]
    for pair, table in pairs(result.paths):
        rows = []
        for row in table.itertuples():
            cells = estimate_cells(row)
            if row.path == _EQUATION_3:
                cells = [_odds_ratio(row), number(row.se), interval(row), p_value(row.p)]
            keys = mediator.key(row.mediator_class), outcome.key(row.outcome_class)
            rows.append([row.path, *keys, *cells])
        found.append(grid(header, rows, keys=3, note=f"For {versus(settings, *pair)}."))
    return section("Paths", _path_notes(settings, result.paths), *found)


def summarise_approaches(result: Approaches) -> Parts:
    name, first = next(iter(result.results.items()))
    settings, differences = first.settings, where(result.effects, contrast="difference")
    errors = {name: sections.uncertainty(each.settings) for name, each in result.results.items()}
    kinds = [
        text if len(set(errors.values())) == 1 else f"{approach}. {text}"
        for approach, text in errors.items()
    ]
    return blocks(
        section(
            f"{mediation_title(settings)}, by approach",
            *(_side_by_side(settings, pair, table) for pair, table in pairs(differences)),
            _assumption(settings),
            role="answer",
        ),
        section("Paths", _path_notes(settings, result.paths), *_paths_side_by_side(result)),
        sections.classes(first.measurement, f"These are from the {name} approach."),
        sections.direct_effects(first, f" by the {name} approach"),
        sections.closing(
            result,
            _structure({**settings, "step_one": result.settings.get("step_one")}),
            *sections.data_handling(settings, result.effects),
            *dict.fromkeys(kinds),
            sections.search(first.measurement),
        ),
    )


def _side_by_side(settings: Settings, pair: tuple[Any, Any], table: pd.DataFrame) -> Parts:
    indirect, outcome = where(table, effect="indirect"), Variable.of(settings)
    top = headline(where(indirect, approach=indirect["approach"].iloc[0]))
    spread = where(indirect, latent_class=top.latent_class)["estimate"]
    least, most = outcome.changes(spread.min(), spread.max())
    answer = paragraph(
        f"{_opening(settings, pair, top.latent_class)} through {settings['mediator']} by "
        f"{outcome.change(top, settings['level'])}, by the {top.approach} approach.",
        f"The approaches range from {least} to {most}." * (len(spread) > 1),
    )
    rows, digits = [], outcome.digits(*table["estimate"])
    for name, own in parts(table, "latent_class"):
        for at, (approach, effects) in enumerate(parts(own, "approach")):
            *_, row = effects.itertuples()
            estimates = (number(x, digits) for x in effects["estimate"])
            tested = interval(row, digits), p_value(row.p)
            rows.append(["" if at else outcome.key(name), approach, *estimates, *tested])
    header = [outcome.noun.capitalize(), "Approach", "Total", "Direct", "Indirect"]
    header += [level_name(settings["level"]), "p"]
    title = f"Effects of {versus(settings, *pair)}, by approach"
    return blocks(answer, grid(header, rows, keys=2, title=title))


def _paths_side_by_side(result: Approaches) -> Iterator[Parts]:
    settings = result.settings
    mediator, outcome = Variable.of(settings, "mediator"), Variable.of(settings)
    for pair, table in pairs(result.paths):
        path = {
            (p.approach, p.path, p.mediator_class, p.outcome_class): p for p in table.itertuples()
        }
        shown = table[table["path"].isin(["b", _EQUATION_3])]
        for (kind, m, k), own in parts(shown, ["path", "mediator_class", "outcome_class"]):
            if kind == _EQUATION_3:
                header = ["Approach", _EQUATION_3, level_name(settings["level"])]
                rows = [[p.approach, _odds_ratio(p), interval(p)] for p in own.itertuples()]
            else:
                header = ["Approach", "a (SE)", "b (SE)", "c (SE)"]
                keys = ("a", m, None), ("b", m, k), ("c", None, k)
                rows = [
                    [name, *(_with_se(path[name, *key]) for key in keys)]
                    for name in own["approach"]
                ]
            note = (
                f"Through {mediator.phrase(m)} to {outcome.phrase(k)}, for "
                f"{versus(settings, *pair)}."
            )
            yield grid(header, rows, note=note)


def _with_se(row: Any) -> str:
    return "boundary" if row.boundary else with_se(row)
