"""The arguments of a causal verb that its other settings do not keep, for repeating the call."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from causalca.causal.question import Question
from causalca.classes.fitting import read_model
from causalca.model.terms import written

_KEPT = (
    *("treated", "control", "confounders", "dif", "step_one", "impute_treatment", "imputations"),
    *("propensity_model", "outcome_model", "link", "scores", "folds", "item_effects", "draws"),
    *("mediator_model", "interaction"),
)


def as_stated(given: Mapping[str, Any]) -> dict[str, Any]:
    kept = {name: _plain(given[name]) for name in _KEPT if name in given}
    return {"stated": {"model": str(read_model(given["model"])[0]), **kept}}


def about_added_terms(
    question: Question, settings: Mapping[str, Any], modelled: bool
) -> dict[str, Any]:
    """`added_terms` for the models that were fitted, and the options that would state them.

    Weighting fits no model of the outcome, unless it is `modelled` or its terms were needed.
    """
    added = dict(settings["added_terms"])
    if not (modelled or set(added.get("outcome", ())) & set(settings["outcome_terms"])):
        added.pop("outcome", None)
    if question.mediator:  # its propensity model has the mediator's terms
        names = ["mediator", "outcome"] if question.added_terms else []
    else:
        names = [name for name in question.added_terms if name == "propensity" or modelled]
    formulas = {f"{name}_model": " + ".join(written(question.models[name])) for name in names}
    return {"added_terms": added, "selected_models": formulas}


def _plain(value: Any) -> Any:
    """A learner is kept as its description."""
    if isinstance(value, np.generic | np.ndarray) or hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, list | tuple | set):
        return [_plain(each) for each in value]
    return value if value is None or isinstance(value, str | int | float) else repr(value)
