"""The verb `mediate`."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from causalca.causal.analysis import MAIN, Analysis, Outcome
from causalca.causal.dif_tables import dif_table, rivals_table
from causalca.causal.extremes import (
    about_arms,
    about_effects,
    about_separation,
    allowing_for_zeros,
    check_occupied,
    effective_sizes,
)
from causalca.causal.mediation_result import Mediation, Strength
from causalca.causal.mediation_tables import MediationTables
from causalca.causal.natural_effects import Hidden, MediationEstimator
from causalca.causal.propensity import Weighting
from causalca.causal.question import Question
from causalca.causal.stated import as_stated
from causalca.classes.fit_result import Fit
from causalca.classes.options import (
    METHODS,
    Options,
    assignment_for,
    column_name,
    flag,
    number,
    refuse,
    whole,
)
from causalca.data.files import Missing
from causalca.engine.runtime import using
from causalca.errors import OptionError, listing
from causalca.model.formula import Formula, parse_terms, settled
from causalca.model.spec import Covariate
from causalca.result import doubts


def mediate(
    model: str | Fit,
    data: Any,
    treatment: str,
    treated: Any = None,
    mediator: str | None = None,
    outcome: str | None = None,
    confounders: Formula = None,
    method: str = "one-step",
    assignment: str | None = None,
    interaction: bool = True,
    dif: str = "auto",
    *,
    control: Any = None,
    step_one: str | None = None,
    draws: int | None = None,
    impute_treatment: bool = False,
    frequencies: str | None = None,
    weights: str | None = None,
    strata: str | None = None,
    cluster: str | None = None,
    missing: Missing = None,
    imputations: int | None = None,
    imputation: str | None = None,
    terms: str = "auto",
    starts: int | None = None,
    seed: int = 0,
    prior: float = 0,
    se: str = "full",
    replicates: int | None = None,
    level: float = 0.95,
    jobs: int | None = None,
    progress: bool | None = None,
) -> Mediation:
    """Split a treatment's effect on a class variable into what runs through another, and the rest.

    The effects are the exact natural direct and indirect effects. Options that `effect` also has
    mean the same.

    Args:
        model: The measurement models of the class variables, as text or as an earlier fit.
        data: A pandas or polars frame, a path, or a list of imputed frames.
        treatment: A column with two or more arms.
        treated: The treated arm. It may be left out for 0/1, false/true and no/yes.
        mediator: The class variable, or the observed column, in the middle.
        outcome: The class variable, or the observed column, at the end. At least one of the two is
            a class variable, and it may be left out if the model has no other.
        confounders: Baseline causes of any two of treatment, mediator and outcome.
        method: one-step, two-step, three-step, bch or naive.
        assignment: proportional (the default) or modal, for the methods that assign classes.
        interaction: Whether the mediator's effect may differ between the arms.
        dif: auto searches both sets of items for the treatment's direct effects; declared does not.
        draws: For the Monte Carlo intervals of indirect effects; 5,000 by default.

    Example:
        >>> import causalca as lca
        >>> model = "limited(2) =~ walking + dressing + errands; low(2) =~ interest + mood + sleep"
        >>> result = lca.mediate(model, lca.example("arthritis"), "arthritis", mediator="limited")
        >>> result.effects["effect"].unique().tolist()
        ['total', 'direct', 'indirect']
    """
    given = dict(locals()) | {"confounders": settled(confounders)}
    options = Options.pick(given)
    assignment_for(method, assignment)
    with using(options.threads):
        return result_of(shared_analysis(given, options), given, options)._announced()


def shared_analysis(given: Mapping[str, Any], options: Options) -> Analysis:
    if options.se in ("bootstrap", "none"):
        refuse("draws", given["draws"], f"with se='{options.se}'")
    flag("interaction", given["interaction"])
    terms = parse_terms(given["confounders"], "confounders")
    treatment = column_name("treatment", given["treatment"])
    question = Question(
        variables={"mediator": given["mediator"], "outcome": given["outcome"]},
        treatment=treatment,
        treated=given["treated"],
        control=given["control"],
        estimand="ate",
        confounders=terms,
        regression=[(Covariate(treatment),), *terms],
        weighting=Weighting(terms),
        dif=given["dif"],
        step_one=given["step_one"],
        impute_treatment=given["impute_treatment"],
    )
    return Analysis(given["model"], given["data"], question, options)


def _estimator(analysis: Analysis, given: Mapping[str, Any]) -> MediationEstimator:
    (mediator, outcome), method = analysis.people.variables, given["method"]
    assignment = assignment_for(method, given["assignment"])
    terms = tuple(analysis.question.regression)
    arms, interaction = analysis.people.arms, bool(given["interaction"])
    return MediationEstimator(mediator, outcome, arms, method, assignment, terms, interaction)


def _tables(analysis: Analysis, found: Outcome, given: Mapping[str, Any]) -> MediationTables:
    step, interaction = found.solution.structure, bool(given["interaction"])
    covariates = found.solution.plan.spec.without_items().covariates
    named = {**step.model.categories, **analysis.people.labels}
    mediator, outcome = (named.get(name, ("mean",)) for name in analysis.people.variables)
    estimates, formula = found.estimates[MAIN], _estimator(analysis, given).formula(step)
    if formula.sides[1][0].family == "categorical":
        people = effective_sizes(analysis.first, analysis.people.arms)
        each = people.repeat(len(people))[:, None]  # u(z, z') is learnt from the arm z
        estimates = allowing_for_zeros(estimates, each.repeat(len(outcome), 1))
    return MediationTables(
        estimates,
        formula,
        step.maximum.boundary[: step.model.structural],
        mediator=mediator,
        outcome=outcome,
        interaction=interaction,
        simple=not interaction
        and set(covariates) <= {analysis.people.arms.name, analysis.people.variables[0]},
        draws=whole("draws", 5000 if given["draws"] is None else given["draws"], 100, 200_000),
        seed=given["seed"],
    )


def result_of(analysis: Analysis, given: Mapping[str, Any], options: Options) -> Mediation:
    estimator = _estimator(analysis, given)
    found = analysis.run(estimator, options)
    if options.prior:
        check_occupied(found.measurement)
    tables, fit, notes = _tables(analysis, found, given), found.measurement, found.notes
    if np.linalg.norm(tables.boundary) > 0.1:
        notes.append(
            "Some combination of arm, mediator class and outcome class is estimated to be empty. "
            "The paths marked `boundary` are infinite and are held fixed, so intervals may be too "
            "narrow."
        )
    family, arms = tables.formula.sides[1][0].family, analysis.people.arms
    notes += about_separation(fit) + about_effects(tables.effects(), family, options.se)
    if options.se != "none":
        notes += about_arms(arms.levels, effective_sizes(analysis.first, arms))
    if not METHODS[estimator.method].corrected:
        notes.append(
            "The naive method ignores classification error, which shrinks indirect effects."
        )
    settings: dict[str, Any] = {"mediator": estimator.mediator, "outcome": estimator.outcome}
    settings |= {"latent": analysis.people.names, "outcome_family": family}
    settings |= {"mediator_family": tables.formula.sides[0][0].family}
    settings |= {"interaction": estimator.interaction}
    frames = [frame.copy(deep=False) for frame in analysis.people.frames]
    again = {**given, "data": frames if len(frames) > 1 else frames[0], "imputation": None}
    return Mediation(
        n=fit.n,
        left_out=fit.left_out,
        warnings=doubts(*notes),
        settings=settings | found.settings | as_stated(given),
        measurement=fit,
        dif=dif_table(analysis.people.spec, found.choice),
        rivals=rivals_table(found, tables.differences),
        _tables=tables,
        _refit=partial(sensitivity, again),
    )


def sensitivity(
    given: Mapping[str, Any], mediator: Any, outcome: Any, prevalence: Any
) -> pd.DataFrame:
    """Refits the structural model with the hidden confounder in it, for each stated strength."""
    options, tables = Options.pick(given), []
    grid = (
        [x] if isinstance(x, Mapping) or np.ndim(x) == 0 else x
        for x in (prevalence, mediator, outcome)
    )
    with using(options.threads):
        analysis = shared_analysis(given, options)
        if analysis.people.names != analysis.people.variables:
            raise OptionError(
                "The sensitivity analysis needs a latent mediator and a latent outcome."
            )
        for share, *strengths in product(*grid):
            labels = (analysis.people.labels[name] for name in analysis.people.names)
            hidden = Hidden(
                number("prevalence", share, 1e-3, 1),
                *map(_log_ratios, strengths, labels, strict=True),
            )
            found = analysis.run(replace(_estimator(analysis, given), hidden=hidden), options)
            table = _tables(analysis, found, given).effects()
            shown = [str(dict(s)) if isinstance(s, Mapping) else s for s in strengths]
            stated = dict(zip(("prevalence", "mediator", "outcome"), (share, *shown), strict=True))
            tables.append(pd.concat([pd.DataFrame(stated, table.index), table], axis=1))
    if not tables:
        raise OptionError(
            "The sensitivity analysis has nothing to try. Give at least one strength."
        )
    return pd.concat(tables, ignore_index=True)


def _log_ratios(strength: Strength, labels: tuple[Any, ...]) -> tuple[float, ...]:
    ratios = strength if isinstance(strength, Mapping) else {labels[-1]: strength}
    if unknown := [label for label in ratios if label not in labels]:
        raise OptionError(f"There is no class {listing(unknown)}. Choose from {listing(labels)}.")
    return tuple(
        float(np.log(number("an odds ratio", ratios.get(k, 1), 1e-3, 1e3))) for k in labels
    )
