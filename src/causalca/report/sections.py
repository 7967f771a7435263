"""The parts that several summaries share."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from causalca.causal.effect_result import Effect
from causalca.causal.mediation_result import Mediation
from causalca.classes.fit_result import Fit
from causalca.report.document import Parts, blocks, bullets, grid, paragraph, section
from causalca.report.selection import contents, informative, is_mean, pairs, parts, where
from causalca.report.text import count, joined, number, places, width
from causalca.report.wording import Settings, Variable, class_name, versus
from causalca.result import Result

_LONGEST_BESIDE = 24  # an item with a longer name gets a line of its own
METHODS = {
    "one-step": "one-step; the classes and their predictors are estimated together",
    "two-step": "two-step; the classes are estimated first, and then held fixed",
    "three-step": "three-step with {} assignment, corrected for classification error (ML)",
    "bch": "three-step with {} assignment, corrected for classification error (BCH)",
    "naive": "three-step with {} assignment, not corrected for classification error",
}
_ERRORS = {
    "full": "they include the uncertainty of every step",
    "linearized": "they include the uncertainty of every step, with no allowance for few clusters",
    "robust": "the last step's sandwich, which takes earlier steps as known",
    "hessian": "from the last step's Hessian, which takes earlier steps as known",
    "bootstrap": "from {replicates:,} bootstrap replicates of the whole analysis, of which "
    "{failed_replicates:,} failed",
    "none": "not computed, so there are no intervals or tests",
}


def classes(fit: Fit, note: str = "") -> Parts:
    """Each class variable's sizes and profiles."""
    found = []
    for (name, sizes), (_, profiles) in zip(
        parts(fit.sizes, "variable"), parts(fit.profiles, "variable"), strict=True
    ):
        rows: list[Sequence[Any]] = [["Share of people", "", *map(number, sizes["estimate"])]]
        means = is_mean(profiles)
        for item, table in parts(informative(profiles), "item"):
            numeric = means[table.index].any()
            if width(item) > _LONGEST_BESIDE:
                rows.append(item)
                item = ""
            for at, (category, cells) in enumerate(parts(table, "category")):
                digits = places(*cells["estimate"]) if numeric else 3
                values = (number(value, digits) for value in cells["estimate"])
                rows.append(["" if at else item, category, *values])
        header = ["", "" if means.all() else "Answer", *map(class_name, sizes["latent_class"])]
        lead = f"{contents(profiles).capitalize()}, by class. {note}"
        title = f"The classes of {name}" if fit.sizes["variable"].nunique() > 1 else "The classes"
        found.append(section(title, grid(header, rows, keys=2, note=lead)))
    return blocks(*found)


def method(settings: Settings) -> str:
    return f"Method: {METHODS[settings['method']].format(settings['assignment'])}."


def uncertainty(settings: Settings) -> str:
    return f"Standard errors: {_ERRORS[settings['se']].format(**settings)}."


def people(result: Result) -> str:
    reasons = [f"{count(n)} with {reason}" for reason, n in result.left_out.items()]
    left_out = f"left out: {'; '.join(reasons)}" if reasons else "no one was left out"
    return f"People: {count(result.n)} analysed; {left_out}."


def data_handling(settings: Settings, estimates: pd.DataFrame | None = None) -> Iterator[str]:
    roles = {
        "frequencies": "case counts",
        "weights": "survey weights",
        "strata": "strata",
        "cluster": "clusters",
    }
    if design := [f"{role} from {settings[key]}" for key, role in roles.items() if settings[key]]:
        yield f"Design: {joined(design)}."
    if settings["imputations"]:
        lost = math.nan if estimates is None or "fmi" not in estimates else estimates["fmi"].max()
        share = f" The fraction of missing information is at most {number(lost)}."
        yield (
            f"Missing values: {settings['imputations']} imputed data sets, pooled by Rubin's "
            f"rules.{'' if math.isnan(lost) else share}"
        )
    if follow := settings.get("missing_items_follow"):
        yield (
            f"Skipped items: skipping depends on {joined(follow)}, which the class model "
            "therefore includes."
        )
    if follow := settings.get("nonresponse_follows"):
        yield (
            "Nonresponse: people who answered no item are not analysed, but stay in the target "
            f"population. Those who answered are weighted by {joined(follow)} to stand for them."
        )
    if added := added_terms(settings):
        yield added
    if settings["prior"]:
        yield f"Prior: a Bayes constant of {settings['prior']:g} keeps probabilities off 0."


def added_terms(settings: Settings) -> str:
    """What the data called for, and the options that state it so that nothing is searched."""
    by_terms: dict[tuple[str, ...], list[str]] = {}
    for model, terms in settings.get("added_terms", {}).items():
        by_terms.setdefault(tuple(terms), []).append(model)
    if not (lists := [f"{', '.join(terms)} ({joined(own)})" for terms, own in by_terms.items()]):
        return ""
    said = f"Added terms: the data called for {'; '.join(lists)}."
    if formulas := settings.get("selected_models"):
        options = joined(f"{option}={formula!r}" for option, formula in formulas.items())
        said += f" To state them, pass {options}."
    return f"{said} terms='declared' adds none."


def search(fit: Fit) -> str:
    reached = (
        f"The best log-likelihood was reached by {fit.replications:,} of {fit.starts:,} starts "
        f"(seed {fit.settings['seed']})."
    )
    return reached if fit.starts else ""


def measurement(fit: Fit) -> str:
    last = fit.settings["method"] != "one-step" and fit.n_parameters < len(fit.coefficients)
    return (
        f"Class model: entropy {number(fit.statistics['entropy'], 2)}; log-likelihood "
        f"{number(fit.loglik)} with {fit.n_parameters} parameters{' in the last step' * last}. "
        f"{search(fit)}"
    )


def direct_effects(result: Effect | Mediation, by: str = "") -> Parts:
    """The DIF in the model, and what the effect would be with other choices."""
    settings, dif, said = result.settings, result.dif, []
    for covariate, table in parts(where(dif, source="declared"), "covariate"):
        said.append(f"Declared: {covariate} acts directly on {joined(table['item'])}.")
    if len(found := where(dif, source="search")["item"]):
        said.append(
            f"A search found that people of the same class answer {joined(found)} differently by "
            f"{settings['treatment']}. The estimates allow for that."
        )
    elif len(result.rivals):
        said.append(
            f"A search found no {'further ' * bool(said)}item that people of the same class answer "
            f"differently by {settings['treatment']}."
        )
    else:
        said.append(f"There was no search for {'more' if said else 'DIF, and none was declared'}.")
    said += _confounders_dif(where(dif, source="confounding"), settings["treatment"])
    if settings["se"] in ("full", "linearized") and len(result.rivals):
        said.append(
            "The intervals are widened for direct effects that the search may have missed or "
            "wrongly chosen."
        )
    elif (dif["source"] != "declared").any() and settings["se"] not in ("bootstrap", "none"):
        said.append("The intervals take that choice as known; the bootstrap repeats the search.")
    title = "Differential item functioning (DIF)"
    return section(title, paragraph(*said), *_rivals(result, by), role="diagnostics")


def _confounders_dif(dif: pd.DataFrame, treatment: str) -> Iterator[str]:
    """With weights, the treatment's direct effects take it up. Without, it has its own terms."""
    if len(items := where(dif, covariate=treatment)["item"]):
        yield (
            f"A confounder seems to have strong DIF on {joined(items)}, which in unweighted data "
            f"shows as DIF by {treatment}. To remove that bias, the model lets {treatment} act "
            "directly there."
        )
    others = parts(dif[dif["covariate"] != treatment], "covariate")
    if own := [f"{covariate} on {joined(table['item'])}" for covariate, table in others]:
        yield f"The model also has the direct effects found for confounders: {'; '.join(own)}."


def _rivals(result: Effect | Mediation, by: str) -> Iterator[Parts]:
    rivals, kind, outcome = result.rivals, "differences", Variable.of(result.settings)
    if "effect" in rivals:
        rivals, kind = rivals[rivals["effect"] == "indirect"], "indirect effects"
    for pair, table in pairs(rivals):
        rows, digits = [], outcome.digits(*table["estimate"])
        for added, own in parts(table, "added"):
            first, estimates = own.iloc[0], (number(x, digits) or "failed" for x in own["estimate"])
            name = f"{added} (chosen)" if first["chosen"] else added
            rows.append([name, number(first["bic"], 1), *estimates])
        header = [
            "DIF added on",
            "Extra BIC",
            *map(outcome.heading, table["latent_class"].unique()),
        ]
        lead = f"The {kind}{by} under other choices, for {versus(result.settings, *pair)}."
        yield grid(header, rows, title="Sensitivity to the choice of DIF", note=lead)


def closing(result: Result, *done: str) -> Parts:
    return blocks(
        section("What was done", bullets([people(result), *done]), role="methods"),
        section("Warnings", bullets(result.warnings), role="warnings"),
    )


def step_one(settings: Settings) -> str:
    if not settings.get("step_one"):
        return ""
    used = "with" if settings["step_one"] == "weighted" else "without"
    return f"The classes were estimated {used} propensity weights."
