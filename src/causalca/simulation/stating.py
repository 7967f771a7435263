"""The verb `population`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from causalca.classes.fit_result import Fit
from causalca.classes.fitting import read_model
from causalca.data.sample import Columns, Sample
from causalca.errors import ModelError, OptionError, listing
from causalca.model.compiler import compile_model
from causalca.model.spec import Spec
from causalca.model.table import Model
from causalca.simulation.covariates import (
    Rows,
    categories,
    complete_columns,
    read_choice,
    read_covariates,
)
from causalca.simulation.parameters import by_name, mapping, read_profile, state
from causalca.simulation.populations import Population, item_column


def population(
    model: str | Fit,
    items: Mapping[str, Any] | None = None,
    coefficients: Mapping[str, Any] | None = None,
    *,
    sizes: Mapping[str, Any] | None = None,
    covariates: Any = None,
    propensity: Mapping[str, Any] | None = None,
    missing: Mapping[str, Any] | None = None,
) -> Population:
    """State a population to draw from, or take one from a fit.

    In `items`, `coefficients` and `missing`, a key such as "y1 + y2" stands for several names.

    Args:
        model: Model text, or a fit, which supplies whatever the other options do not state.
        items: For each item, P(item = 1) by class, or a dict of such lists by category. With DIF,
            these hold where the covariates are 0 or in their first category.
        coefficients: Logits, named as in a fit's `vcov`: {"c[2] ~ age": 0.1, "y1 ~~ y2": 1}.
            Without its [level], a name takes one number for all levels but the first, or a list.
        sizes: Each class variable's shares where its predictors are 0; equal by default.
        covariates: A frame or path with one row a person. Or independent columns, each a list of
            equally likely values, a dict of probabilities by value or a scipy.stats distribution.
        propensity: For each treatment, P(treatment = 1), the coefficients of its logit as in
            {"Intercept": -1, "age": 0.02}, or a dict of such coefficients for each arm.
        missing: For items and covariates, the chance of a blank or the coefficients of its logit.

    Example:
        >>> import causalca as lca
        >>> people = lca.population(
        ...     "c(2) =~ y1 + y2 + y3; c ~ z",
        ...     items={"y1 + y2 + y3": [0.2, 0.8]},
        ...     coefficients={"c ~ z": 1},
        ...     propensity={"z": 0.5},
        ... )
        >>> people.effects("z").query("contrast == 'difference'")["truth"].round(3).tolist()
        [-0.231, 0.231]
    """
    spec, labels, _ = read_model(model)
    fit = model if isinstance(model, Fit) else None
    if not fit and (spec.scales or spec.distals or spec.ties):
        raise ModelError(
            "A stated population has nominal items, no distal outcomes and no '=='. For the "
            "others, give a fit of the model, and change its `coefficients`."
        )
    if looped := set(spec.distals) & set(spec.covariates):
        raise ModelError(
            f"'{looped.pop()}' is both an outcome and a predictor, which cannot be simulated. "
            "If `fit` added its equation, fit the model with terms='declared'."
        )
    treatments = mapping("propensity", propensity)
    if clash := [name for name in treatments if name in spec.items]:
        raise OptionError(f"'{clash[0]}' is an item, so it cannot have a `propensity`.")
    if fit and covariates is None:
        covariates = _people_of(fit)
    baseline = read_covariates(covariates, [*spec.items, *treatments])
    choices = {
        name: read_choice("propensity", name, stated, baseline.support, spec.nominal)
        for name, stated in treatments.items()
    }
    everything = replace(baseline, treatments=choices) if choices else baseline
    rows = everything.support
    if clash := [name for name in spec.names if name in rows.frame]:
        raise ModelError(f"The class variable '{clash[0]}' has the name of a column. Rename it.")
    columns = complete_columns(rows.frame, spec.covariates)
    profiles = {
        item: read_profile(item, stated, spec.variable(item).classes or 1)
        for item, stated in by_name("items", items, spec.items).items()
    }
    table = fit._model if fit else _compiled(spec, profiles, columns, rows)
    earlier = fit._estimates["coefficients"].values if fit else None
    blanks = {
        name: read_choice("missing", name, stated, rows, spec.nominal)
        for name, stated in by_name("missing", missing, [*spec.items, *rows.frame]).items()
    }
    natural = state(table, labels, profiles, sizes, coefficients, earlier)
    return Population(table, labels, table.internal(natural), everything, blanks)


def _compiled(spec: Spec, profiles: Mapping[str, Any], columns: Columns, rows: Rows) -> Model:
    if unstated := [item for item in spec.items if item not in profiles]:
        raise OptionError(f"State the probabilities of {listing(unstated)} in `items`.")
    n = len(rows.frame)
    items = {i: replace(item_column(i, own), codes=np.full(n, -1)) for i, own in profiles.items()}
    sample = Sample({**columns, **items}, np.arange(n), rows.shares, np.ones(n))
    return compile_model(spec, sample)


def _people_of(fit: Fit) -> Rows:
    """The covariates that the fit saw (in its first imputed data set), with their weights."""
    names = fit._model.spec.covariates
    sample = fit._scorer.solutions[0][0].keep_complete(names)
    frame = pd.DataFrame(index=range(len(sample)))
    for name in names:
        column = sample.columns[name]
        frame[str(name)] = categories(name, column.levels)[name].array[column.codes]
    weights = sample.frequencies * sample.weights
    return Rows(frame, weights / weights.sum())
