"""The verb `fit`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from causalca.classes import doubts
from causalca.classes.conditioning import conditioned
from causalca.classes.description import Description, FitBuilder, references
from causalca.classes.fit_result import Fit
from causalca.classes.inputs import complete, read_frames, read_samples
from causalca.classes.measurement import Fitter, Reference
from causalca.classes.options import METHODS, Options, assignment_for, choose
from causalca.classes.planning import holding_sizes, plan_fit
from causalca.classes.shown import keeping_classes, shown_classes, starting_points
from causalca.classes.structural import Plan, Solution, solve
from causalca.classes.waves import matched_waves
from causalca.data.files import Missing
from causalca.data.sample import Sample
from causalca.engine.poisson import Poisson
from causalca.engine.runtime import using
from causalca.errors import ModelError
from causalca.inference.estimates import Estimates
from causalca.inference.sandwich import Quantity, Weights
from causalca.inference.uncertainty import infer
from causalca.model.responses import is_numeric
from causalca.model.spec import Spec
from causalca.model.table import VARIANCE, Labels
from causalca.model.text import parse


def fit(
    model: str | Fit,
    data: Any,
    method: str | None = None,
    assignment: str | None = None,
    *,
    sizes: str = "free",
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
) -> Fit:
    """Fit a latent class model by maximum likelihood.

    Args:
        model: Model text, or an earlier fit whose starting values, class order and names are kept.
        data: A pandas or polars frame, a path, or a list of imputed frames.
        method: one-step, two-step, three-step (the ML correction), bch or naive. By default
            one-step, but bch if there is a numeric distal outcome and two-step if there are only
            categorical ones, so that no outcome shapes the classes.
        assignment: proportional (the default) or modal, for the methods that assign classes.
        sizes: fixed holds the class sizes at step one's while distal outcomes are fitted.
        frequencies: A column with the number of people in each row. Fractions are allowed.
        weights: A column of survey weights.
        strata: A column of sampling strata.
        cluster: A column of clusters, numbered within strata or across them.
        missing: Codes for no answer: one list for all columns, or a dict of lists by column.
        imputations: How many data sets to impute for missing covariates; 0 leaves those rows out.
        imputation: A column that numbers stacked data sets which were imputed elsewhere.
        terms: auto adds the terms that the data call for, and lists them; declared adds none.
        starts: Random starts. By default, more are added until the best maximum is replicated.
        seed: For starts, imputation and resampling.
        prior: Pseudo-observations that keep probabilities off 0 (Latent GOLD's Bayes constant).
        se: full (every step's uncertainty), linearized (the same, with no allowance for few or
            unequal clusters), robust (the last step's), hessian, bootstrap or none.
        replicates: For the bootstrap; 500 by default.
        level: Of the intervals.
        jobs: Cores to use; all by default. Results do not depend on it.
        progress: Whether to report long work on standard error; by default, on a terminal.

    Example:
        >>> import causalca as lca
        >>> model = "low(2) =~ interest + mood + sleep + energy; low ~ sex"
        >>> lca.fit(model, lca.example("arthritis")).sizes["estimate"].round(2).tolist()
        [0.7, 0.3]
    """
    options = Options.pick(locals())
    if method is not None:
        assignment_for(method, assignment)  # refuses a wrong pair before the data are read
    spec, labels, earlier = read_model(model)
    frames = read_frames(data, spec.columns, options)

    choose("sizes", sizes, ("free", "fixed"))
    with using(options.threads):
        stepwise = bool(spec.outcomes) if method is None else METHODS[method].stepwise
        samples = samples_for(frames, spec, options, stepwise)
        notes: list[str] = []
        if sizes == "free":  # fixed sizes are the same for everyone
            spec, samples, notes = conditioned(spec, samples, options, method)
        method = method or default_method(spec, samples[0])
        plan = plan_fit(spec, samples[0], method, assignment_for(method, assignment))
        plan = holding_sizes(plan) if sizes == "fixed" else plan
        fitter = Fitter(samples[0], options, earlier, polish=se != "none")
        return estimate(fitter, plan, samples, frames[0], labels, notes=notes)[0]._announced()


def default_method(spec: Spec, sample: Sample) -> str:
    """The method under which no distal outcome shapes the classes or has its distribution assumed.

    One-step makes an outcome one more item. Two-step and three-step fix the items first, but still
    weigh each person's classes by the outcome's density, which is safe only for categories. BCH
    weights do not depend on the outcome at all (Bakk and Vermunt, 2016).
    """
    if not spec.outcomes:
        return "one-step"
    numeric = any(is_numeric(spec, sample.columns[name]) for name in spec.outcomes)
    return "bch" if numeric else "two-step"


def samples_for(
    frames: Sequence[pd.DataFrame], spec: Spec, options: Options, stepwise: bool
) -> list[Sample]:
    """Rows that lack a covariate are imputed on request; else the steps that use it skip them."""

    def select(sample: Sample) -> Sample:
        used = spec.measurement(*spec.names) if stepwise else spec
        return sample.keep_complete([] if options.imputations else used.covariates)

    samples = read_samples(frames, spec, (), options, select)
    if options.imputations:
        terms = [line.term for line in spec.regressions]
        samples = complete(samples, spec, terms, spec.covariates, options)
    samples[0].keep_complete(spec.covariates)  # stops if no one has them all
    return samples


def estimate(
    fitter: Fitter,
    plan: Plan,
    samples: Sequence[Sample],
    frame: pd.DataFrame,
    labels: Labels,
    further: Callable[[Solution, Sample], dict[str, Quantity]] | None = None,
    notes: Sequence[str] = (),
) -> tuple[Fit, dict[str, Estimates]]:
    """The fit, and the estimates of any `further` quantities."""
    builder, earlier, options = FitBuilder("fit "), dict(fitter.references), fitter.options
    notes = list(notes)
    if not _fitted_at_once(plan):
        if not fitter.shown:
            shown = shown_classes(plan.spec, samples[0], options, earlier, frame)
            fitter.shown = matched_waves(plan.spec, starting_points(shown), earlier)
        plan = keeping_classes(plan, fitter, samples[0], Weights(samples[0].weights))

    def more(solution: Solution | None, sample: Sample) -> dict[str, Quantity]:
        return further(solution, sample) if further and solution else {}

    def analyse(sample: Sample) -> dict[str, Quantity]:
        description, solution = _describe(fitter, plan, sample)
        if sample is samples[0]:
            notes.extend(about_steps(description, solution, labels, earlier, fitter.shown))
            several = len(samples) > 1 or options.se == "bootstrap"
            for name, step in description.measurements.items() if several else ():
                fitter.anchor(step, name)
        return builder.add(description) | more(solution, sample)

    def replicate(sample: Sample) -> dict[str, Quantity]:
        description, solution = _describe(fitter.fork(), plan, sample)
        return description.quantities(builder.prefix) | more(solution, sample)

    inference = infer(samples, analyse, replicate, options.inference)
    settings = {"method": plan.method, "assignment": plan.assignment}
    settings |= {"sizes": "fixed" if plan.hold_sizes else "free"}
    settings |= options.record(len(samples), inference.failed)
    notes += inference.doubts
    return builder.build(inference.estimates, frame, labels, settings, notes), inference.estimates


def read_model(model: str | Fit, counted: bool = True) -> tuple[Spec, Labels, dict[str, Reference]]:
    """A verb's `model`: what it says, its classes' names, and any earlier solution."""
    if isinstance(model, Fit):
        return model._model.spec, model._labels, references(model)
    if not isinstance(model, str):
        raise ModelError(f"`model` must be model text or a fit, not {type(model).__name__}.")
    spec = parse(model, counted)
    return spec, numbered(spec), {}


def numbered(spec: Spec) -> Labels:
    return {str(v.name): tuple(range(1, (v.classes or 1) + 1)) for v in spec.variables}


def _fitted_at_once(plan: Plan) -> bool:
    """Whether the whole model is searched from random starts, with no separate step one."""
    return plan.method == "one-step" and len(plan.spec.variables) == 1 and not plan.spec.distals


def _describe(fitter: Fitter, plan: Plan, sample: Sample) -> tuple[Description, Solution | None]:
    weights, spec = Weights(sample.weights), plan.spec
    if _fitted_at_once(plan):
        step = fitter.measure(spec, sample, weights)
        doubts.check_converged(step)
        return Description.of(step, sample), None
    solution = solve(fitter, plan, sample, weights, weights)
    for step in (*solution.step_one.values(), solution.structure):
        doubts.check_converged(step)
    return Description.of_steps(solution, fitter, sample), solution


def about_steps(
    description: Description,
    solution: Solution | None,
    labels: Labels,
    earlier: Mapping[str, Reference],
    shown: Mapping[str, Reference],
) -> list[str]:
    """Doubts that compare one step with another, or with an earlier fit."""
    found = []
    for name, step in description.measurements.items():
        if name in earlier:
            found += doubts.about_movement(
                earlier[name], step, labels[name], "since the earlier fit"
            )
        elif name in shown and solution and METHODS[solution.plan.method].stepwise:
            since = "from those of `fit` when step one took in direct effects or weights"
            found += doubts.about_movement(shown[name], step, labels[name], since)
        if solution and solution.plan.method == "one-step":
            separate = solution.step_one[name]
            since = "when the one-step model re-estimated them"
            moved = doubts.about_movement(Reference.of(separate, name), step, labels[name], since)
            found += [
                f"{doubt} Classes that re-form around a predictor invent effects, with intervals "
                "that are too narrow; compare with method='two-step'."
                for doubt in moved
            ]
    if not solution or solution.plan.method != "bch":
        return found
    structure = solution.structure
    if any(
        structure.model.parameters[p].column == VARIANCE
        for p in np.delete(np.arange(len(structure.theta)), structure.maximum.free)
    ):
        found.append(
            "BCH's negative weights leave an outcome with no positive variance in some class, so "
            "the variances are held at the outcome's own and mean nothing. The means are still "
            "valid."
        )
    for equation, block, _, _ in structure.bound.responses():
        if isinstance(block, Poisson) and block.knots:
            low, high = block.knots
            found.append(
                f"A log-linear model of '{equation.responses[0]}' has no solution under BCH, as "
                "when its mean cannot be told from 0 in some class. So it is linear for means "
                f"outside {low:.2g} to {high:.2g}, where coefficients and paths are not log "
                "ratios. Report the means and their differences."
            )
    if structure.maximum.boundary.size:
        found.append(
            "BCH gave some class a negative count, so its probability was constrained to 0 and the "
            "other classes share the rest. Compare with method='three-step'."
        )
    return found
