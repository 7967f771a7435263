"""The verb `power`."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from causalca.causal import effects, mediation
from causalca.classes.fit_result import Fit
from causalca.classes.options import choose, whole
from causalca.errors import OptionError
from causalca.model.terms import unique_terms, written
from causalca.result import Result
from causalca.simulation import stating
from causalca.simulation.populations import Population
from causalca.simulation.replicates import Design
from causalca.simulation.studies import Path, Study, study

_SET_HERE = ("data", "treatment", "frequencies", "imputation")


@dataclass(frozen=True, eq=False, repr=False)
class Power(Result):
    """The chance of detecting an effect, by sample size."""

    table: pd.DataFrame  # `estimate` is the power; `se` and the interval are its Monte Carlo error
    study: Study  # the bias and coverage behind it


def power(
    population: Population | Fit,
    n: int | Sequence[int],
    treatment: str,
    effect: str = "total",
    replicates: int = 500,
    *,
    seed: int = 0,
    checkpoint: Path = None,
    jobs: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Power:
    """Estimate by simulation how often the interval for an effect excludes 0.

    The effect is the difference in each class's probability. A replicate that fails, or has no
    interval, counts as not detecting it.

    Args:
        population: A population, or a fit to take as one.
        n: One or more sample sizes.
        treatment: One of the population's columns.
        effect: total is estimated by `effect`; indirect and direct by `mediate`.
        replicates: Samples of each size. This and the next four options are those of `study`.
        options: Those of the analysis, such as `method`, `dif` and `level`. By default its `model`
            is the population's measurement model, and its `confounders` are the covariates that
            predict the treatment or a class.
    """
    source = population if isinstance(population, Population) else _from_fit(population)
    total = choose("effect", effect, ("total", "indirect", "direct")) == "total"
    verb: Any = effects.effect if total else mediation.mediate
    known = [name for name in inspect.signature(verb).parameters if name not in _SET_HERE]
    for option in options:
        choose("an option", option, known)
    if options.get("se") == "none":
        raise OptionError(
            "se='none' gives no intervals, so nothing is ever detected. Leave it out."
        )
    sizes = sorted({whole("n", size, 2, 100_000_000) for size in np.ravel(np.array(n, object))})
    if not sizes:
        raise OptionError("Give at least one sample size in `n`.")
    arms: dict[str, Any] = {key: options.get(key) for key in ("treated", "control")}
    if total:
        asked = {key: options[key] for key in ("outcome", "estimand") if key in options}
        truth = source.effects(treatment, **arms, **asked)
    else:
        truth = source.mediation(treatment, **arms)
        truth = truth[truth["effect"] == effect]
        for role, name in zip(("mediator", "outcome"), source._model.spec.names, strict=True):
            choose(role, options.setdefault(role, str(name)), [name])
    truth = truth[truth["contrast"] == "difference"]
    model = options.pop("model", None)
    options.setdefault("confounders", _confounders(source, treatment))
    found = study(
        {f"n = {size}": Design(source, size, truth, model) for size in sizes},
        {verb.__name__: partial(verb, treatment=treatment, **options)},
        replicates,
        seed=seed,
        checkpoint=checkpoint,
        jobs=jobs,
        progress=progress,
    )
    settings = {"treatment": treatment, "effect": effect, "level": 0.95, **options}
    settings |= found.settings
    return Power(found.n, {}, found.warnings, settings, _table(found), found)


def _from_fit(fit: Any) -> Population:
    if not isinstance(fit, Fit):
        raise OptionError("`population` must be a population or a fit. Make one with `population`.")
    return stating.population(fit)


def _confounders(source: Population, treatment: str) -> str | None:
    spec, choice = source._model.spec, source._covariates.treatments.get(treatment)
    terms = [line.term for line in spec.structure]
    terms += choice.predictors.names_by_term if choice else ()
    own = (tuple(c for c in term if c.name not in (treatment, *spec.names)) for term in terms)
    return " + ".join(written(term for term in unique_terms(own) if term)) or None


def _table(found: Study) -> pd.DataFrame:
    tables, r, z = [], found.settings["replicates"], ndtri(0.975)
    for cell in found._cells:
        estimate, _, lower, upper = np.moveaxis(cell.values, -1, 0)
        rate = ((lower > 0) | (upper < 0)).mean(0)
        # Wilson's interval, which stays sound when nearly every sample detects the effect.
        centre = (r * rate + z**2 / 2) / (r + z**2)
        reach = z * np.sqrt(r * rate * (1 - rate) + z**2 / 4) / (r + z**2)
        table = cell.truth[["treated", "control", "latent_class", "truth"]].assign(
            failed=np.isnan(estimate + lower).sum(0),
            estimate=rate,
            se=np.sqrt(rate * (1 - rate) / r),
            lower=(centre - reach).clip(0, 1),
            upper=(centre + reach).clip(0, 1),
        )
        table.insert(0, "n", found.settings["n"][cell.design])
        tables.append(table)
    return pd.concat(tables, ignore_index=True)
