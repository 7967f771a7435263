"""The classes that `fit` and `compare` show, which every later analysis keeps to.

A latent class likelihood has several maxima, and weights or covariates can change which is the
highest. A search of each later model would then swap one of the user's classes for another. So
only the measurement model is searched, and every later model climbs from its solution.
"""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from causalca.classes import doubts
from causalca.classes.measurement import Fitter, Reference
from causalca.classes.options import METHODS, Options
from causalca.classes.planning import dif_terms
from causalca.classes.step import Step
from causalca.classes.structural import Plan
from causalca.data.sample import Sample, build_sample
from causalca.inference.sandwich import Weights
from causalca.model.spec import Spec


def shown_classes(
    spec: Spec,
    sample: Sample,
    options: Options,
    earlier: Mapping[str, Reference],
    frame: pd.DataFrame,
) -> dict[str, Step]:
    """Each class variable's measurement model alone, under the survey weights.

    Tied variables share one, which is listed under the first. If `sample` leaves out people whom
    `fit` would keep, the classes are found in the whole `frame` and then refitted to `sample`.
    """
    shown = {}
    for name in spec.names:
        if name in spec.aliases:
            continue
        model = _measurement_model(spec, name)
        fitter = Fitter(sample, options, earlier)
        if sample.left_out:
            everyone = build_sample(frame, model.columns, options.roles, options.missing)
            in_everyone = Fitter(everyone, options, earlier).measure(
                model, everyone, Weights(everyone.weights)
            )
            fitter.shown = starting_points({name: in_everyone})
        shown[name] = fitter.measure(model, sample, Weights(sample.weights))
    return shown


def starting_points(shown: Mapping[str, Step]) -> dict[str, Reference]:
    """The shown classes, as a `Fitter` takes them."""
    return {name: Reference.of(step, name) for name, step in shown.items()}


def keeping_classes(plan: Plan, fitter: Fitter, sample: Sample, weights: Weights) -> Plan:
    """The plan without the covariates of a step one in which they alone re-form the classes.

    With no DIF, covariates are in step one only because they predict who skips an item. The
    model-implied D of each pattern of answered items is valid without them.
    """
    if not METHODS[plan.method].stepwise or fitter.options.terms == "declared":
        return plan
    step_one, implied = list(plan.step_one), list(plan.implied)
    for v, spec in enumerate(plan.step_one):
        if spec.dif or not spec.covariates:
            continue
        if doubts.moved(fitter.shown[spec.names[0]], fitter.measure(spec, sample, weights)):
            step_one[v], implied[v] = spec.measurement(*spec.names), True
    return replace(plan, step_one=tuple(step_one), implied=tuple(implied))


def _measurement_model(spec: Spec, name: str) -> Spec:
    """A covariate with DIF predicts the class too, or its direct effects would absorb that."""
    model = spec.measurement(*spec.tied(name))
    for each in model.names:
        model = model.predicting(each, dif_terms(model))
    return model
