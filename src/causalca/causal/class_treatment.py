"""`effect` with a class variable as the treatment, and an observed outcome."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from causalca.arrays import Floats, Ints, chunks, group_sums
from causalca.causal.arms import read_arms
from causalca.causal.balance import NO_CHANCE, THIN, Diagnostics, Exposure
from causalca.causal.dif_search import Choice
from causalca.causal.dif_tables import dif_table
from causalca.causal.effect_result import Effect
from causalca.causal.effect_tables import Layout, main_tables
from causalca.causal.estimators import ADJUSTMENTS, LINEAR, Adjust
from causalca.causal.extension import select_along
from causalca.causal.learners import is_learner
from causalca.causal.people import about_unused, check_apart, measurement_only
from causalca.causal.stated import as_stated
from causalca.classes import doubts
from causalca.classes.binding import answers
from causalca.classes.classification import classify
from causalca.classes.fitting import estimate, read_model
from causalca.classes.inputs import complete, read_frames, read_samples
from causalca.classes.measurement import Fitter
from causalca.classes.options import Options, assignment_for, choose, refuse
from causalca.classes.planning import dif_terms, plan_fit
from causalca.classes.prediction import Prediction, class_means
from causalca.classes.profiles import cell_labels, families
from causalca.classes.shown import shown_classes, starting_points
from causalca.classes.structural import Solution
from causalca.data.columns import Column
from causalca.data.sample import Sample
from causalca.errors import EstimationError, ModelError, OptionError
from causalca.inference.response import LEAST_CHANCE, MATERIAL
from causalca.inference.sandwich import Jacobians, Quantity, Stage, added
from causalca.model.formula import parse_terms
from causalca.model.responses import is_numeric
from causalca.model.spec import Spec
from causalca.model.terms import (
    Covariate,
    Term,
    columns_of,
    factors_of,
    new_terms,
    unique_terms,
    without,
    written,
)
from causalca.result import doubts as as_warnings

_WEIGHTING = ("link", "scores", "stabilize", "truncate", "trim", "folds")
_FOR_OBSERVED_TREATMENTS = ("step_one", *_WEIGHTING, "item_effects", "impute_treatment")


def class_effect(given: Mapping[str, Any], options: Options, method: str) -> Effect:
    treatment, outcome, adjust = given["treatment"], given["outcome"], ADJUSTMENTS[given["adjust"]]
    method = _check_options(given, method)
    assignment = assignment_for(method, given["assignment"])
    spec, labels, earlier = read_model(given["model"])
    confounders = parse_terms(given["confounders"], "confounders")
    before, after = (
        confounders if given[option] is None else parse_terms(given[option], option)
        for option in ("propensity_model", "outcome_model")
    )
    names = [name for name in columns_of([*before, *after]) if name != treatment]
    if outcome in spec.names:
        raise OptionError(
            f"When the treatment is a class variable, the outcome must be a column, and "
            f"'{outcome}' is a class variable. Regress one on the other in `fit`."
        )
    unused = about_unused(spec, [treatment], names)
    spec = measurement_only(spec, [treatment], [*names, treatment] if earlier else [])
    check_apart([*spec.items, *spec.names], [outcome], names)
    if (classes := len(labels[treatment])) == 1:
        raise ModelError(
            f"'{treatment}' has one class, so there is nothing to compare. Give it two or more."
        )
    measurement, modelled = spec, adjust.modelled
    spec = _with_structure(measurement, outcome, before, after if modelled else None)
    needed = list(dict.fromkeys([*names, *spec.covariates]))
    frames = read_frames(given["data"], [*spec.columns, *needed], options)

    def select(sample: Sample) -> Sample:
        # People without the outcome stay in, since the effect is for them too.
        sample = sample.keep_complete([outcome] if options.terms == "declared" else [])
        return sample.keep_complete(needed if options.imputations == 0 else [])

    samples = read_samples(frames, spec, needed, options, select)
    samples = complete(samples, spec, [*before, *after], needed, options)
    shown = shown_classes(measurement, samples[0], options, earlier, frames[0])
    stated = {"propensity": before, "outcome": [(Covariate(treatment),), *after]}
    selected: dict[str, list[Term]] = {}
    if options.terms == "auto" and confounders:
        terms = select_along([treatment, outcome], confounders, spec, samples[0], shown)
        found = {"propensity": without(terms, [treatment])}
        found |= {"outcome": terms} if modelled else {}
        selected = {name: own for name, own in found.items() if given[f"{name}_model"] is None}
        before, after = selected.get("propensity", before), selected.get("outcome", after)
        spec = _with_structure(measurement, outcome, before, after if modelled else None)
    if is_numeric(spec, samples[0].columns[outcome]) and given["method"] is None:
        method = "bch"  # the one corrected method that assumes no distribution for the outcome
    column = Column(treatment, np.arange(classes), np.fromiter(labels[treatment], object))
    unnamed = classes == 2 and given["treated"] is None and given["control"] is None
    arms = read_arms(
        column, labels[treatment][1] if unnamed else given["treated"], given["control"], "ate"
    )
    # Missing items may follow a confounder that only the outcome's model has.
    wider = spec.predicting(treatment, [t for t in after if treatment not in columns_of([t])])
    plan = replace(plan_fit(wider, samples[0], method, assignment), spec=spec)
    if not samples[0].has_all(spec.items).all():  # who skips items may follow the confounders
        plan = replace(plan, implied=(True,))
    diagnostics = Diagnostics(arms, names, [*spec.nominal, *factors_of([*before, *after])])
    estimator = _Means(treatment, outcome, adjust)

    dropout_notes: list[str] = []

    def further(solution: Solution, sample: Sample) -> dict[str, Quantity]:
        if sample is samples[0]:
            dropout_notes.extend(_about_dropout(solution, sample, outcome))
        if sample in samples:
            diagnostics.add(estimator.exposure(solution, sample))
        return {"means": estimator.estimate(solution, sample)}

    fitter = Fitter(samples[0], options, earlier)
    fitter.shown = starting_points(shown)
    fit, estimates = estimate(fitter, plan, samples, frames[0], labels, further)
    cells = cell_labels(fit._model, [outcome])
    layout = Layout(
        arms, ["latent_class"], [cell[1:] for cell in cells], families(fit._model, cells)
    )
    sizes, balance = diagnostics.sample_sizes(), diagnostics.balance()
    people = sizes["effective"].to_numpy()
    if not adjust.weighted:
        f, w = samples[0].frequencies, samples[0].weights
        people = sizes["n"].to_numpy() * (f @ w) ** 2 / (f @ w**2) / f.sum()
    people = people * np.average(samples[0].has_all([outcome]), weights=samples[0].frequencies)
    tables, notes = main_tables(estimates["means"], layout, people, fit, options.se)
    notes += diagnostics.doubts(balance, adjust.weighted) + dropout_notes
    settings: dict[str, Any] = {
        "treatment": treatment,
        "outcome": outcome,
        "adjust": given["adjust"],
        "estimand": "ate",
        "latent": "treatment",
        "outcome_family": layout.families[0],
        "dif": "declared",
        "confounders": written(without(unique_terms(chain(*stated.values())), [treatment])),
        "propensity": "logit" if before else None,
        "propensity_terms": written(before),
        "outcome_terms": written(spec.terms(outcome)),
        "shapes_checked": diagnostics.shapes_checked,
    }
    new = {name: written(new_terms(stated[name], own)) for name, own in selected.items()}
    if not adjust.weighted:  # the class's model then only serves the classification
        new.pop("propensity", None)
    new = {name: own for name, own in new.items() if own}
    settings["added_terms"] = {**fit.settings["added_terms"], **new}
    settings["selected_models"] = {f"{n}_model": " + ".join(written(selected[n])) for n in new}
    return Effect(
        n=fit.n,
        left_out=fit.left_out,
        warnings=as_warnings(*unused, *notes, *map(str, fit.warnings)),
        settings={**fit.settings, **settings, **as_stated(given)},
        **tables,
        measurement=fit,
        profiles=fit.profiles,
        dif=dif_table(spec, Choice()),
        rivals=pd.DataFrame(
            columns=["added", "chosen", "bic", "treated", "control", *layout.names, "estimate"]
        ),
        balance=balance,
        _propensity=diagnostics.propensity(frames[0].index),
        sample_sizes=sizes,
        item_effects=None,
    )


def _with_structure(
    measurement: Spec, outcome: str, before: Sequence[Term], after: Sequence[Term] | None
) -> Spec:
    """The class on the terms `before`, and the outcome on the class and any terms `after`."""
    (treatment,), dif = measurement.names, dif_terms(measurement)
    adjusted = [] if after is None else [*after, *dif]
    spec = measurement.predicting(treatment, [*before, *dif])
    return spec.predicting(outcome, [(Covariate(treatment),), *adjusted])


def _inverse_chances(chances: Floats) -> Floats:
    """1 / e, but 0 for a class that someone has no chance of: BCH weights there are only noise."""
    return np.divide(1, chances, out=np.zeros_like(chances), where=chances >= NO_CHANCE)


def _about_dropout(solution: Solution, sample: Sample, outcome: str) -> list[str]:
    for dropout in solution.dropouts.values():
        stranded = dropout.chances.min(1) < LEAST_CHANCE
        if np.average(stranded, weights=sample.frequencies) > MATERIAL:
            return [
                f"{sample.frequencies[stranded].sum():,.0f} people have less than a 1% chance of "
                f"having '{outcome}', so almost no one can stand for them. Remove their rows, and "
                "the effect is for the other people."
            ]
    return []


def _check_options(given: Mapping[str, Any], method: str) -> str:
    """The method, which for weighting is BCH by default."""
    why = "when the treatment is a class variable"
    able = [name for name, each in ADJUSTMENTS.items() if each.class_treatment]
    adjust = ADJUSTMENTS[choose("adjust", given["adjust"], able)]
    for option in _FOR_OBSERVED_TREATMENTS:
        refuse(option, given[option], why)
    if not isinstance(given["outcome"], str):
        raise OptionError(f"Name the observed `outcome` column {why}.")
    models = given["propensity_model"], given["outcome_model"]
    if given["estimand"] != "ate" or any(map(is_learner, models)):
        raise OptionError(
            f"Only the ATE, from formulas, is available {why}. Leave the other options out."
        )
    choose("dif", given["dif"], ("auto", "declared"))
    if not adjust.weighted:
        refuse("propensity_model", given["propensity_model"], f"on a regression {why}")
        return method
    if given["se"] == "hessian":
        raise OptionError(f"Weighting has no likelihood for se='hessian' {why}. Use se='full'.")
    if given["method"] not in (None, *LINEAR):
        raise OptionError(
            f"Weighting works only with method='bch' or 'naive' {why}. Or use adjust='regression'."
        )
    return given["method"] or "bch"


@dataclass(frozen=True)
class _Means:
    """The outcome's mean, or its categories' probabilities, with everyone in each class."""

    treatment: str
    outcome: str
    adjust: Adjust

    def _chances(self, solution: Solution) -> Prediction:
        return Prediction(solution.structure, solution.structure.bound.memberships, self.treatment)

    def exposure(self, solution: Solution, sample: Sample) -> Exposure:
        """For diagnostics, BCH weights stand in for the unseen class under every method."""
        step, rows = solution.step_one[self.treatment], np.arange(len(sample))
        each = solution.classifications.get(self.treatment)
        each = each or classify(step, sample, "proportional", solution.plan.implied[0], True)
        scores, everyone = self._chances(solution).at(rows), rows >= 0
        member = each.bch()[step.bound.record].T
        return Exposure(sample, member, _inverse_chances(scores.T), scores, everyone, everyone)

    def estimate(self, solution: Solution, sample: Sample) -> Quantity:
        step, chances = solution.structure, self._chances(solution)
        doubts.check_unique(step)
        stranded = chances.at(np.arange(len(sample))).min(1) < NO_CHANCE
        share = np.average(stranded, weights=sample.frequencies * step.weights.values)
        if self.adjust.weighted and share > THIN:
            raise EstimationError(
                f"{share:.0%} of the people have no chance of one class of '{self.treatment}', "
                "given their confounders, so weighting cannot compare the classes. Merge rare "
                "categories, or use adjust='regression' or prior=1."
            )
        (factor,) = step.bound.distals
        (block,) = factor.blocks
        averaged = class_means(step, block, factor.units[0], np.eye(len(block.loadings())), sample)
        if not self.adjust.weighted:
            return averaged
        corrections, stage = self._weighted_residuals(solution, sample, chances)
        modelled = self.adjust.modelled

        def jacobians() -> Jacobians:
            return {stage: np.eye(corrections.size), **(averaged.jacobians() if modelled else {})}

        def last() -> tuple[Stage, ...]:
            return tuple(each for each in jacobians() if each is not step.stage)

        values = averaged.values + corrections if modelled else corrections
        return Quantity(values, jacobians, last)

    def _weighted_residuals(
        self, solution: Solution, sample: Sample, chances: Prediction
    ) -> tuple[Floats, Stage]:
        """Each class's mean of y - m[k](C) under the weights B[k] R / (e[k](C) P(R = 1)).

        B is the BCH weight, e the chance of the class, and R having the outcome. The prediction m
        is 0 without an outcome model.
        """
        step, rows = solution.structure, np.arange(len(sample))
        (factor,) = step.bound.distals
        (block,), unit = factor.blocks, factor.units[0][step.bound.record]
        theta, size = np.append(step.theta, 0.0), len(step.theta)
        units, cells, modelled = len(block.design), len(block.loadings()), self.adjust.modelled
        fitted = block.means(theta, np.arange(units))[0].transpose(2, 0, 1)[unit] * modelled
        y = answers(step.model, sample.columns[self.outcome], rows)
        y = np.eye(cells)[y] if self.outcome in step.model.categories else np.nan_to_num(y)[:, None]

        each, dropout = solution.classifications[self.treatment], solution.dropouts.get(0)
        record, people = each.step.bound.record, sample.frequencies * step.weights.values
        observed = dropout.weights(rows) if dropout else sample.has_all([self.outcome])[:, None]
        inverse, evidence = observed * _inverse_chances(chances.at(rows)), each.bch()[record]
        weights = evidence * inverse * people[:, None]
        totals = weights.sum(0)
        corrections = np.einsum("rk,rkc->kc", weights, y[:, None] - fitted) / totals[:, None]
        residuals = y[:, None] - fitted - corrections

        def terms(r: Ints) -> Floats:
            return ((evidence[r] * inverse[r])[..., None] * residuals[r]).reshape(len(r), -1)

        def cross() -> Jacobians:
            weighted = weights[..., None] * residuals
            pulls = group_sums(chances.unit, weighted, len(chances.values))
            pulls /= np.maximum(chances.values, 1e-300)[..., None]
            by_cell = [chances.jacobian(pull) for pull in pulls.transpose(2, 0, 1)]
            own = -np.stack(by_cell, 1).reshape(-1, size)
            if modelled:
                own -= block.average(theta, group_sums(unit, weights, units).T)[1].reshape(-1, size)
            found: list[Jacobians] = [{step.stage: own}]
            if dropout:
                moved = sum(
                    np.einsum("rkc,rkp->kcp", weighted[r], dropout.log_weight_slopes(rows[r]))
                    for r in chunks(len(rows), len(totals) * len(dropout.stage.inverse))
                )
                found.append({dropout.stage: np.reshape(moved, (corrections.size, -1))})
            # Each class's evidence moves only that class's equations.
            spread = (inverse * people[:, None])[..., None] * residuals
            spread = np.einsum("rkc,ks->rskc", spread, np.eye(len(totals)))
            spread = group_sums(record, spread.reshape(*weights.shape, -1), len(each.assigned))
            if solution.plan.method == "naive":
                return added(*found, each.rule_cross(spread, sample))
            return added(*found, each.weights_cross(spread))

        stage = Stage(terms, step.weights, np.diag(1 / totals.repeat(cells)), cross)
        return corrections.ravel(), stage
