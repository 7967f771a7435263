"""What a saved fit holds beyond the members of every result."""

from dataclasses import replace
from typing import Any

import numpy as np

from causalca.arrays import Floats
from causalca.classes.fit_result import Fit
from causalca.classes.scoring import Scorer
from causalca.data.sample import Sample
from causalca.inference.effective_df import SavedDegrees
from causalca.inference.estimates import Estimates
from causalca.model.table import Model
from causalca.storage.models import read_model, write_model
from causalca.storage.people import People, Unsaved
from causalca.storage.values import (
    Json,
    read_array,
    read_named,
    read_table,
    read_value,
    write_array,
    write_named,
    write_table,
    write_value,
)

_FIGURES = ("loglik", "n_parameters", "starts", "replications")
# For readers in other languages. A loaded fit derives them again, so that it can be relabelled.
_SHOWN = ("sizes", "profiles", "coefficients", "transitions", "distal")


def write_fit(fit: Fit, people: People) -> Json:
    scorer, (entropy, most) = fit._scorer, fit._entropy
    saved = write_named({name: getattr(fit, name) for name in _FIGURES})
    saved |= {
        "tables": {name: write_table(getattr(fit, name)) for name in _SHOWN},
        "steps": write_table(fit.steps),
        "classes": write_named({name: list(own) for name, own in fit._labels.items()}),
        "model": write_model(fit._model),
        "estimates": {name: _write_estimates(own) for name, own in fit._estimates.items()},
        "boundary": write_array(fit._boundary.T),
        "units": write_array(_coarse_units(fit)),
        "entropy": entropy,
        "greatest_entropy": most,
        "assignments": {name: write_array(own) for name, own in fit._assignments.items()},
        "classifiers": [
            {
                "model": write_model(model),
                "values": [write_array(model.natural(each[j])) for _, each in scorer.solutions],
            }
            for j, model in enumerate(scorer.models)
        ],
    }
    if fit._model.distals and fit._estimates["coefficients"].clusters:
        saved["distal_tests"] = write_table(fit.distal_tests)
    if people.wanted:
        names = [*fit._model.spec.columns, *scorer.columns]
        saved["data"] = people.add(scorer.frame)
        saved["analysed"] = [people.add_sample(sample, names) for sample, _ in scorer.solutions]
    return saved


def _coarse_units(fit: Fit) -> Floats:
    """Powers of two, because a slope's exact unit gives away its covariate's most extreme value.

    Each is rounded in the direction that leaves the same parameters held at a boundary.
    """
    powers = np.log2(fit._units())
    return np.exp2(np.where(fit._held(), np.floor(powers), np.ceil(powers)))


def read_fit(saved: Json, people: People) -> dict[str, Any]:
    model, places = read_model(saved["model"])
    estimates = {name: _read_estimates(own) for name, own in saved["estimates"].items()}
    estimates["coefficients"] = estimates["coefficients"].take(places)
    return {name: read_value(saved[name]) for name in _FIGURES} | {
        "steps": read_table(saved["steps"]),
        "_entropy": (saved["entropy"], saved["greatest_entropy"]),
        "_assignments": {name: read_array(own) for name, own in saved["assignments"].items()},
        "_model": model,
        "_labels": {name: tuple(own) for name, own in read_named(saved["classes"]).items()},
        "_estimates": estimates,
        "_boundary": read_array(saved["boundary"]).reshape(-1, len(model)).T[places],
        "_saved_units": read_array(saved["units"])[places],
        "_saved_distal_tests": read_table(saved.get("distal_tests")),
        "_scorer": _read_scorer(saved, model, people),
    }


def _read_scorer(saved: Json, whole: Model, people: People) -> Scorer:
    models, thetas = [], []
    for classifier in saved["classifiers"]:
        model, places = read_model(classifier["model"])
        models.append(model)
        thetas.append([model.internal(own[places]) for own in read_array(classifier["values"])])
    absent: Any = Unsaved()
    if "data" in saved:
        frame, samples = people.table(saved["data"]), [*map(people.sample, saved["analysed"])]
    else:
        # With no covariates, one blank person serves `population` as well as all of them.
        blank = Sample({}, np.arange(1), np.ones(1), np.ones(1))
        frame, samples = absent, [absent if whole.spec.covariates else blank] * len(thetas[0])
    solutions = list(zip(samples, zip(*thetas, strict=True), strict=True))
    settings = read_named(saved["settings"])
    return Scorer(models, solutions, frame, settings["missing"], settings.get("not_applicable", ()))


def _write_estimates(own: Estimates) -> Json:
    saved = {"values": write_array(own.values), "within": write_array(own.within)}
    if own.imputations > 1:
        saved |= {"between": write_array(own.between), "imputations": own.imputations}
    if own.clusters:  # their shares could tell of the people in a small cluster
        saved["effective_df"] = write_array(own.complete_degrees)
    if own.nominal is not None:
        saved["nominal"] = write_array(own.nominal)
    return saved | {"df": write_value(own.df), "level": write_value(own.level)}


def _read_estimates(saved: Json) -> Estimates:
    values, within = read_array(saved["values"]), read_array(saved["within"])
    df, level = read_value(saved["df"]), saved["level"]
    own = Estimates(values, within, np.zeros_like(within), df=df, level=level)
    if "effective_df" in saved:
        own = replace(own, clusters=SavedDegrees(read_array(saved["effective_df"])))
    if "nominal" in saved:
        own = replace(own, nominal=read_array(saved["nominal"]))
    if "between" in saved:
        return replace(own, between=read_array(saved["between"]), imputations=saved["imputations"])
    return own
