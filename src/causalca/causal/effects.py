"""The verb `effect`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from causalca.causal.analysis import ITEMS, MAIN, Analysis
from causalca.causal.balance import Diagnostics
from causalca.causal.class_treatment import class_effect
from causalca.causal.dif_tables import determined, dif_table, rivals_table
from causalca.causal.effect_result import Effect
from causalca.causal.effect_tables import Layout, main_tables
from causalca.causal.estimators import ADJUSTMENTS, EffectEstimator
from causalca.causal.extremes import effective_sizes
from causalca.causal.item_effects import ItemMeans, finished
from causalca.causal.learners import Learner, is_learner
from causalca.causal.propensity import LINKS, Weighting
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
from causalca.classes.profiles import families, profile_labels
from causalca.data.files import Missing
from causalca.engine.runtime import using
from causalca.errors import OptionError, listing
from causalca.inference.estimates import Estimates
from causalca.model.formula import Formula, parse_terms, settled
from causalca.model.terms import Covariate, Term, columns_of, factors_of, unique_terms
from causalca.result import doubts


def effect(
    model: str | Fit,
    data: Any,
    treatment: str,
    confounders: Formula = None,
    treated: Any = None,
    control: Any = None,
    outcome: str | None = None,
    adjust: str = "ipw",
    method: str | None = None,
    assignment: str | None = None,
    estimand: str = "ate",
    dif: str = "auto",
    step_one: str | None = None,
    *,
    propensity_model: Any = None,
    outcome_model: Any = None,
    link: str | None = None,
    scores: str | Sequence[str] | None = None,
    stabilize: bool = False,
    truncate: float | None = None,
    trim: float | None = None,
    folds: int | None = None,
    item_effects: bool = False,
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
) -> Effect:
    """Estimate a treatment's effect on class membership.

    The default is three-step latent class analysis with inverse propensity weights, corrected for
    differential item functioning (Clouth, Pauws and Vermunt, 2023). Missing confounders are imputed
    20 times. The options from `frequencies` on are those of `fit`.

    Args:
        model: The measurement model, as text or as an earlier fit.
        data: A pandas or polars frame, a path, or a list of imputed frames.
        treatment: A column with two or more arms, or a class variable whose classes are the arms.
        confounders: A formula or a list of columns, to which the curves, levels and products that
            the data call for are added. None means a randomised trial.
        treated: The treated arm. It may be left out for 0/1, false/true and no/yes.
        control: The control arm. With more than two arms, every pair that fits is compared.
        outcome: The class variable, if the model has several; or, for a latent treatment, a column.
        adjust: ipw, regression or aipw.
        method: one-step, two-step, three-step, bch or naive; three-step by default, bch for AIPW.
        assignment: proportional (the default) or modal, for the methods that assign classes.
        estimand: ate (everyone), att (the treated) or atc (the controls).
        dif: auto searches for the treatment's direct effects on items; declared takes the model's.
        step_one: weighted or unweighted; by default weighted if the treatment has direct effects.
        propensity_model: A formula to take as written or, for AIPW, a classifier.
        outcome_model: A formula to take as written or, for AIPW, a regressor.
        link: logit (the default) or probit.
        scores: A column of propensity scores to use as they are, or one column for each arm.
        stabilize: Multiply the weights by each arm's share.
        truncate: Cap the weights at this quantile from each end, such as 0.01.
        trim: Leave out people whose chance of some arm is below this.
        folds: For cross-fitting scikit-learn models; 5 by default.
        item_effects: Also estimate the treatment's total effect on each item.
        impute_treatment: Impute a missing treatment instead of leaving the row out.

    Example:
        >>> import causalca as lca
        >>> model = "low(2) =~ interest + mood + sleep + energy"
        >>> result = lca.effect(model, lca.example("arthritis"), "arthritis", "age + sex")
        >>> result.effects["contrast"].unique().tolist()
        ['difference', 'ratio', 'odds ratio']
    """
    confounders = settled(confounders)
    given = dict(locals())
    options, method = Options.pick(given), _method(given)
    column_name("treatment", treatment)
    flag("stabilize", stabilize)
    flag("item_effects", item_effects)
    if treatment in read_model(model)[1]:
        with using(options.threads):
            return class_effect(given, options, method)._announced()
    assignment_for(method, assignment)
    with using(options.threads):
        return _result(_analysis(given, options), given, options)._announced()


def _analysis(given: dict[str, Any], options: Options) -> Analysis:
    """The imputations, the propensity scores and the DIF, which every estimator can share."""
    terms = parse_terms(given["confounders"], "confounders")
    weighting, regression, _ = _nuisance(given, terms)
    own = ("treatment", "treated", "control", "estimand", "dif", "step_one", "impute_treatment")
    question = Question(
        variables={"outcome": given["outcome"]},
        confounders=terms,
        regression=regression,
        weighting=weighting,
        as_written=_as_written(given),
        **{name: given[name] for name in own},
    )
    return Analysis(given["model"], given["data"], question, options)


def _as_written(given: dict[str, Any]) -> frozenset[str]:
    """The models that the user gave, and to which no term is added."""
    options = {"propensity_model": "propensity", "scores": "propensity", "outcome_model": "outcome"}
    return frozenset(model for option, model in options.items() if given[option] is not None)


def _result(analysis: Analysis, given: dict[str, Any], options: Options) -> Effect:
    (outcome,), arms, question = analysis.people.names, analysis.people.arms, analysis.question
    adjust, method = ADJUSTMENTS[given["adjust"]], _method(given)
    estimator = EffectEstimator(
        outcome,
        arms,
        adjust,
        method,
        assignment_for(method, given["assignment"]),
        question.regression,
        _nuisance(given, list(question.confounders))[2],
    )
    used = question.used
    categorical = [*analysis.people.spec.nominal, *factors_of(used)]
    diagnostics = Diagnostics(arms, columns_of(used), categorical)
    means = None
    if given["item_effects"]:
        means = ItemMeans(analysis.people, question, options, analysis.skipping[outcome], adjust)
    found = analysis.run(
        estimator, options, lambda scores: diagnostics.add(scores.exposure(arms.target)), means
    )

    labels, fit = analysis.people.labels[outcome], found.measurement
    classes = Layout(arms, ["latent_class"], [(label,) for label in labels])
    cells = profile_labels(fit._model, outcome)
    kinds = families(fit._model, cells)
    by_class = [(label, *cell) for label in labels for cell in cells]
    profiles = Layout(arms, ["latent_class", "item", "category"], by_class, kinds * len(labels))
    sizes, balance = diagnostics.sample_sizes(), diagnostics.balance()
    people = sizes["effective"].to_numpy()
    if not adjust.weighted:
        people = effective_sizes(analysis.first, arms)

    def weighted(estimates: Estimates) -> Estimates:
        least = len(found.estimates[MAIN].values)  # which the overall test needs
        degrees = np.inf if question.weighting.randomised else max(diagnostics.degrees(), least)
        return replace(estimates, df=min(estimates.df, degrees))

    shares = weighted(found.estimates[MAIN]) if adjust.weighted else found.estimates[MAIN]
    tables, notes = main_tables(shares, classes, people, fit, options.se)
    notes += diagnostics.doubts(balance, adjust.weighted)
    items = None
    if means:
        layout = Layout(arms, ["item", "category"], cells, kinds)
        by_item = found.estimates[ITEMS]
        items = layout.contrasts(weighted(by_item) if adjust.weighted else by_item)
        items, more = finished(items, analysis.people, options.se)
        notes += more
    by_arm = profiles.by_arm(found.estimates["profiles"])
    settings: dict[str, Any] = {
        "outcome": outcome,
        "adjust": given["adjust"],
        "estimand": question.estimand,
        "latent": "outcome",
        "outcome_family": "categorical",
        "propensity": _source(question.weighting),
        "stabilize": given["stabilize"],
        "truncate": given["truncate"],
        "trim": given["trim"],
    }
    settings |= found.settings | as_stated(given) | {"shapes_checked": diagnostics.shapes_checked}
    if means:
        settings["added_terms"] = {**settings["added_terms"], **means.added_terms}
    left_out = dict(fit.left_out)
    if trimmed := round(sizes["trimmed"].sum()):
        left_out["a propensity score beyond `trim`"] = trimmed
    return Effect(
        n=fit.n - trimmed,
        left_out=left_out,
        warnings=doubts(*notes, *found.notes),
        settings=settings | about_added_terms(question, settings, adjust.modelled),
        **tables,
        measurement=fit,
        profiles=determined(by_arm, analysis.people, found.choice),
        dif=dif_table(analysis.people.spec, found.choice),
        rivals=rivals_table(found, classes.differences),
        balance=balance,
        _propensity=diagnostics.propensity(analysis.people.frames[0].index),
        sample_sizes=sizes,
        item_effects=items,
    )


def _method(given: dict[str, Any]) -> str:
    adjust = choose("adjust", given["adjust"], ADJUSTMENTS)
    support = ADJUSTMENTS[adjust]
    method = support.methods[0] if given["method"] is None else given["method"]
    choose("method", method, METHODS)
    if method not in support.methods:
        raise OptionError(f"adjust='{adjust}' works only with method={listing(support.methods)}.")
    for option in (option for each in ADJUSTMENTS.values() for option in each.options):
        if option not in support.options:
            refuse(option, given[option], f"with adjust='{adjust}'")
    if given["se"] == "hessian" and not support.likelihood:
        raise OptionError(f"adjust='{adjust}' has no likelihood for se='hessian'. Use se='full'.")
    return method


def _nuisance(
    given: dict[str, Any], confounders: list[Term]
) -> tuple[Weighting, list[Term], Learner | None]:
    """The propensity model, and the outcome model as terms and perhaps as a learner."""
    terms: dict[str, list[Term]] = {}
    learners: dict[str, Learner] = {}
    adjust = ADJUSTMENTS[given["adjust"]]
    for option in ("propensity_model", "outcome_model"):
        value = given[option]
        own = value is not None and not is_learner(value)
        terms[option] = parse_terms(value, option) if own else confounders
        if is_learner(value):
            if not adjust.learners or given["frequencies"] or not confounders:
                able = listing(name for name, each in ADJUSTMENTS.items() if each.learners)
                raise OptionError(
                    f"A scikit-learn `{option}` needs adjust={able}, `confounders`, and one person "
                    "in each row (no `frequencies`)."
                )
            folds = whole("folds", 5 if given["folds"] is None else given["folds"], 2, 100)
            learners[option] = Learner(value, folds, given["seed"])
    if not learners:
        refuse("folds", given["folds"], "without a scikit-learn model")
    scores = given["scores"]
    listed = scores if isinstance(scores, list | tuple) else [] if scores is None else [scores]
    supplied = [column_name("scores", name) for name in listed]
    if supplied:
        refuse("propensity_model", given["propensity_model"], "when `scores` are supplied")
    if supplied or "propensity_model" in learners:
        refuse("link", given["link"], "unless the scores come from a formula")
    weighting = Weighting(
        [] if supplied else terms["propensity_model"],
        choose("link", "logit" if given["link"] is None else given["link"], LINKS),
        learners.get("propensity_model"),
        supplied,
        bool(given["stabilize"]),
        truncate=_share(given, "truncate"),
        trim=_share(given, "trim"),
    )
    for option in ("link", "stabilize", "truncate", "trim") if weighting.randomised else ():
        refuse(option, given[option], "without confounders, since no one is weighted")
    if not adjust.weighted and not terms["outcome_model"]:
        for option in ("scores", "propensity_model"):
            refuse(option, given[option], "on a regression without `confounders`")
    regression = unique_terms([(Covariate(given["treatment"]),), *terms["outcome_model"]])
    return weighting, regression, learners.get("outcome_model")


def _share(given: dict[str, Any], option: str) -> float | None:
    return None if given[option] is None else number(option, given[option], 0, 0.5)


def _source(weighting: Weighting) -> str | None:
    if weighting.learner:
        return type(weighting.learner.estimator).__name__
    return "supplied" if weighting.supplied else None if weighting.randomised else weighting.link
