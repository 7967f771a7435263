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
from causalca.causal.stated import about_added_terms, as_stated
from causalca.classes.fit_result import Fit
from causalca.classes.fitting import read_model
from causalca.classes.options import (
    METHODS,
    Options,
    assignment_for,
    choose,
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
from causalca.model.responses import is_numeric
from causalca.model.terms import Covariate, Term, columns_of, merged
from causalca.result import doubts


def mediate(
    model: str | Fit,
    data: Any,
    treatment: str,
    treated: Any = None,
    mediator: str | None = None,
    outcome: str | None = None,
    confounders: Formula = None,
    method: str | None = None,
    assignment: str | None = None,
    interaction: bool | None = None,
    dif: str = "auto",
    *,
    control: Any = None,
    mediator_model: Formula = None,
    outcome_model: Formula = None,
    mediator_distribution: str | None = None,
    reference: str = "first",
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
        confounders: Baseline causes of any two of treatment, mediator and outcome. The curves,
            levels and products that the data call for are added.
        method: one-step, two-step, three-step, bch or naive. By default two-step, or bch if the
            outcome is a number, so that neither variable shapes the other's classes.
        assignment: proportional (the default) or modal, for the methods that assign classes.
        interaction: Whether the mediator's effect may differ between the arms, as by default.
        dif: auto searches both sets of items for the treatment's direct effects; declared does not.
        mediator_model: The mediator's formula, taken as written. The treatment is always in it.
        outcome_model: The outcome's formula, taken as written, in place of `interaction`. The
            treatment and the mediator are always in it.
        mediator_distribution: For a mediator that is a number: observed (the default) averages over
            the values seen in each arm; parametric takes it to be normal or Poisson.
        reference: The class that `paths` are logits against: first, as in `coefficients`, or last.
        draws: For the Monte Carlo intervals of indirect effects; 5,000 by default.

    Example:
        >>> import causalca as lca
        >>> model = "limited(2) =~ walking + dressing + errands; low(2) =~ interest + mood + sleep"
        >>> result = lca.mediate(model, lca.example("arthritis"), "arthritis", mediator="limited")
        >>> result.effects["effect"].unique().tolist()
        ['total', 'direct', 'indirect']
    """
    given = dict(locals())
    for option in ("confounders", "mediator_model", "outcome_model"):
        given[option] = settled(given[option])
    options = Options.pick(given)
    if method is not None:
        assignment_for(method, assignment)  # refuses a wrong pair before the data are read
    with using(options.threads):
        return result_of(shared_analysis(given, options), given, options)._announced()


def shared_analysis(
    given: Mapping[str, Any], options: Options, classes: Fit | None = None
) -> Analysis:
    if options.se in ("bootstrap", "none"):
        refuse("draws", given["draws"], f"with se='{options.se}'")
    choose("reference", given["reference"], ("first", "last"))
    return Analysis(given["model"], given["data"], _question(given), options, classes)


def _question(given: Mapping[str, Any]) -> Question:
    treatment, mediator = column_name("treatment", given["treatment"]), given["mediator"]
    if not isinstance(mediator, str):  # if this is not the only one left, `People` says so
        others = [name for name in read_model(given["model"])[0].names if name != given["outcome"]]
        mediator = others[0] if others else None
    confounders = parse_terms(given["confounders"], "confounders")
    stated = {
        name: parse_terms(given[f"{name}_model"], f"{name}_model")
        for name in ("mediator", "outcome")
        if given[f"{name}_model"] is not None
    }
    if given["interaction"] is not None:
        flag("interaction", given["interaction"])
        if "outcome" in stated:
            raise OptionError(
                "`outcome_model` is taken as written, so `interaction` has no effect. Leave it "
                "out, and put the product of treatment and mediator in the formula, or not."
            )
    if mediator in columns_of([*confounders, *stated.get("mediator", ())]):
        raise OptionError(
            f"'{mediator}' has two roles: it is the mediator, and a confounder or a predictor of "
            "the mediator. Remove it from `confounders` and `mediator_model`."
        )
    arm, through = Covariate(treatment), Covariate(str(mediator))
    before = merged([(arm,), *stated.get("mediator", confounders)])
    after: list[Term] = [(arm,), *stated.get("outcome", confounders), (through,)]
    if "outcome" not in stated and (given["interaction"] is None or given["interaction"]):
        after.append((arm, through))
    question = Question(
        variables={"mediator": given["mediator"], "outcome": given["outcome"]},
        treatment=treatment,
        treated=given["treated"],
        control=given["control"],
        estimand="ate",
        confounders=confounders,
        regression=before,
        weighting=Weighting(confounders),
        dif=given["dif"],
        step_one=given["step_one"],
        impute_treatment=given["impute_treatment"],
        mediator=mediator,
        outcome_regression=merged(after),
        as_written=frozenset(stated),
    )
    # Weighting must balance whatever either formula holds, and not only `confounders`.
    return replace(question, weighting=Weighting(question.used)) if stated else question


def numeric_variables(analysis: Analysis) -> list[str]:
    """Those of the mediator and the outcome that are counts or continuous."""
    people = analysis.people
    return [
        name
        for name in people.variables
        if name not in people.names and is_numeric(people.spec, analysis.first.columns[name])
    ]


def _estimator(analysis: Analysis, given: Mapping[str, Any]) -> MediationEstimator:
    people, question = analysis.people, analysis.question
    mediator, outcome = people.variables
    numeric = numeric_variables(analysis)
    method = given["method"]
    if method is None:
        method = "bch" if outcome in numeric else "two-step"
    return MediationEstimator(
        mediator,
        outcome,
        people.arms,
        method,
        assignment_for(method, given["assignment"]),
        tuple(question.regression),
        tuple(question.outcome_regression),
        _distribution(given, mediator in numeric),
    )


def _distribution(given: Mapping[str, Any], numeric: bool) -> str | None:
    """How a numeric mediator is summed over. se="hessian" says that the likelihood is right."""
    stated, likelihood = given["mediator_distribution"], given["se"] == "hessian"
    if not numeric:
        refuse("mediator_distribution", stated, "unless the mediator is a count or continuous")
        return None
    if stated is None:
        return "parametric" if likelihood else "observed"
    if stated == "observed" and likelihood:
        raise OptionError("Observed values have no likelihood for se='hessian'. Use se='full'.")
    return choose("mediator_distribution", stated, ("observed", "parametric"))


def _tables(analysis: Analysis, found: Outcome, given: Mapping[str, Any]) -> MediationTables:
    step, interaction = found.solution.structure, analysis.question.interaction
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
        reference=given["reference"],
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
    settings |= {"interaction": analysis.question.interaction, "reference": given["reference"]}
    settings |= {"mediator_distribution": estimator.distribution}
    settings |= found.settings | as_stated(given)
    frames = [frame.copy(deep=False) for frame in analysis.people.frames]
    again = {**given, "data": frames if len(frames) > 1 else frames[0], "imputation": None}
    return Mediation(
        n=fit.n,
        left_out=fit.left_out,
        warnings=doubts(*notes),
        settings=settings | about_added_terms(analysis.question, settings, modelled=True),
        measurement=fit,
        dif=dif_table(analysis.people.spec, found.choice),
        rivals=rivals_table(found, tables.differences),
        _tables=tables,
        _refit=partial(sensitivity, again),
    )


def sensitivity(
    given: Mapping[str, Any], classes: Fit, mediator: Any, outcome: Any, prevalence: Any
) -> pd.DataFrame:
    """Refits the structural model with the hidden confounder in it, for each stated strength."""
    options, tables = Options.pick(given), []
    grid = (
        [x] if isinstance(x, Mapping) or np.ndim(x) == 0 else x
        for x in (prevalence, mediator, outcome)
    )
    with using(options.threads):
        analysis = shared_analysis(given, options, classes)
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
