"""A paragraph for a paper's methods section, and what the analysis assumes."""

from collections.abc import Iterator

from causalca.causal.effect_result import Effect
from causalca.causal.mediation_result import Approaches, Mediation
from causalca.classes.enumeration import Comparison
from causalca.classes.fit_result import Fit
from causalca.origin import class_model, origin
from causalca.report.sections import METHODS
from causalca.report.selection import parts, population
from causalca.report.text import count, joined
from causalca.report.wording import Settings, adjustment
from causalca.result import Result

_ERRORS = {
    "full": "Standard errors came from a sandwich estimator that covers every step of the analysis",
    "linearized": "Standard errors came from Taylor linearisation of every step of the analysis",
    "robust": "Standard errors came from the last step's sandwich estimator",
    "hessian": "Standard errors came from the last step's observed information",
    "bootstrap": "Standard errors came from {replicates:,} bootstrap replicates of the analysis",
}


def methods(result: Result) -> Iterator[str]:
    settings, fit = result.settings, class_model(result)
    if fit is None:
        yield _simulation(settings)
    else:
        yield f"We analysed {count(result.n)} people."
        yield from _classes(result, fit)
        yield from _question(result)
        if settings["weights"] or settings["strata"] or settings["cluster"]:
            yield "The analysis allowed for the survey design."
        if settings["imputations"]:
            yield f"Results were pooled over {settings['imputations']} imputed data sets."
        if (errors := _ERRORS.get(settings.get("se", ""))) and not isinstance(result, Comparison):
            yield f"{errors.format(**settings)}; intervals are at the {100 * settings['level']:g}%"
            yield "level."
    yield f"We used causalca {origin(result)['versions'].get('causalca')}."


def _simulation(settings: Settings) -> str:
    if "replicates" not in settings:
        return "We applied each estimator to exact populations, so there is no sampling error."
    sizes = joined(f"{n:,}" for n in sorted({*settings["n"].values()}))
    return (
        f"We drew {settings['replicates']:,} samples of {sizes} people from each population (seed "
        f"{settings['seed']}), analysed each, and compared the estimates with the true values."
    )


def _classes(result: Result, fit: Fit) -> Iterator[str]:
    for name, table in parts(fit.profiles, "variable"):
        items, classes = table["item"].unique(), table["latent_class"].nunique()
        listed = f" ({joined(items)})" * (len(items) <= 12)
        counted = f", with {classes} class{'es' * (classes > 1)},"
        size = "" if isinstance(result, Comparison) else counted
        yield f"The latent variable “{name}”{size} was measured by"
        yield f"{len(items)} item{'s' * (len(items) > 1)}{listed}."
    if isinstance(result, Comparison):
        yield f"We fitted models with {joined(result.table['classes'])} classes by maximum"
        criterion = "design-based BIC" if "dbic" in result.table else "BIC"
        yield f"likelihood from several random starts, and chose among them by {criterion}."
    elif isinstance(result, Approaches):
        yield f"We compared these approaches to estimation: {joined(result.results)}."
    else:
        settings = result.settings
        yield f"Estimation was {METHODS[settings['method']].format(settings['assignment'])}."


def _question(result: Result) -> Iterator[str]:
    if not isinstance(result, Effect | Mediation | Approaches):
        return
    settings = result.settings
    yield "We estimated the effect of {treatment} on {outcome}".format(**settings)
    if isinstance(result, Effect):
        yield f"for {population(result)}."
    else:
        yield f"and split it into a natural indirect effect through {settings['mediator']} and a"
        yield f"natural direct effect, {'with' if settings['interaction'] else 'without'} an"
        yield "interaction of treatment and mediator."
    how = adjustment(settings).wording if "adjust" in settings else "regression"
    if settings["confounders"]:
        yield f"We adjusted for {joined(settings['confounders'])} by {how}."
    elif settings.get("propensity"):
        yield f"We adjusted by {how}."
    else:
        yield "We adjusted for no confounders."
    if settings.get("terms") == "auto" and settings["confounders"]:
        yield "Curves, levels and products of the confounders were added to any model that we did"
        yield "not state in full, where score tests called for them."
    if settings["dif"] == "auto":
        yield "We searched for direct effects of the treatment on the items (differential item"
        yield "functioning), and kept any that BIC favoured."


def assumptions(result: Result) -> Iterator[str]:
    if class_model(result) is None:
        yield "The findings hold for the simulated populations, and may not hold for others."
        return
    if not isinstance(result, Comparison):
        yield "The number of classes is right."
    yield (
        "Within a class, the items are independent of each other and of other variables, apart "
        "from any dependences and direct effects in the model."
    )
    yield "Whatever is missing is missing at random, given the observed values in the model."
    if isinstance(result, Fit | Comparison):
        yield "Associations with the classes are descriptive, and need not be causal."
        return
    settings = result.settings
    yield "No common cause of {treatment} and {outcome} is left unadjusted.".format(**settings)
    if "mediator" in settings:
        yield (
            "The same holds for {treatment} and {mediator}, and for {mediator} and {outcome}; and "
            "no common cause of those last two is itself changed by {treatment}.".format(**settings)
        )
    yield "Everyone could have been in each arm, and nobody's arm changes another's outcome."
    if settings["confounders"] or settings.get("propensity"):
        yield adjustment(settings).assumption
