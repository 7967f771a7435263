"""What the analysis does with a covariate that was not asked of everyone."""

from collections.abc import Collection, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np
import pandas as pd

from causalca.classes.options import Options
from causalca.data.columns import Column
from causalca.data.filter_questions import FollowUp, filled, find_skips, follow_ups, other_columns
from causalca.data.sample import Sample
from causalca.errors import DataError, listing
from causalca.model.responses import FEW_VALUES
from causalca.model.terms import Covariate, Term, columns_of, factors_of

_SMALLEST_CATEGORY = 10  # people, at each value of a numeric filter that becomes categorical

type Models = Sequence[Sequence[Term]]  # the terms of each equation


def with_follow_ups(
    sample: Sample, frame: pd.DataFrame, models: Models, nominal: Collection[str], options: Options
) -> Sample:
    """Mark each covariate that a filter question skips, and fill its blanks if the models allow.

    They do if every model with the covariate can also tell who was asked it.
    """
    terms = [term for model in models for term in model]
    categorical = {*nominal, *factors_of(terms)}
    covariates = [name for name in columns_of(terms) if name in sample.columns]
    result, made_categorical = sample, []
    for name in covariates:
        own = [model for model in models if name in columns_of(model)]
        beside = [other for other in covariates if all(_has_main_effect(m, other) for m in own)]
        beside.sort(key=lambda other: len(sample.columns[other].values))
        rest = set(frame.columns) - {*beside, *options.roles.names()}
        skips = find_skips(
            name, sample, beside, other_columns(frame, sample, rest, options.missing)
        )
        if not skips:
            continue
        column = FollowUp(**_fields(sample.columns[name]), skips=skips)
        filters = [skip.filter for skip in skips]
        if options.terms == "auto" and set(filters) <= set(beside):
            linear = [each for each in filters if _is_linear(sample, each, categorical)]
            if all(_can_be_categorical(sample, each, terms) for each in linear):
                column = filled(column, sample, name in categorical)
                made_categorical += [(each, name) for each in linear]
        result = result.with_columns(column)
    for name, follow_up in made_categorical:
        result = _as_categorical(result, name, follow_up)
    return result


def _fields(column: Column) -> dict[str, Any]:
    return {field.name: getattr(column, field.name) for field in fields(Column)}


def _has_main_effect(model: Sequence[Term], name: str) -> bool:
    return any(columns_of([term]) == [name] for term in model)


def _is_linear(sample: Sample, name: str, categorical: Collection[str]) -> bool:
    """A slope cannot stand for the step between those who were asked and the rest."""
    column = sample.columns[name]
    return column.numeric and len(column.values) > 2 and name not in categorical


def _can_be_categorical(sample: Sample, name: str, terms: Sequence[Term]) -> bool:
    codes = sample.columns[name].codes
    counts = np.bincount(codes + 1, sample.frequencies)[1:]
    plain = all(each.function is None for term in terms for each in term if each.name == name)
    return plain and len(counts) <= FEW_VALUES and bool(counts.min() >= _SMALLEST_CATEGORY)


def _as_categorical(sample: Sample, name: str, follow_up: str) -> Sample:
    column, model = sample.columns[name], f"models with {follow_up}"
    labelled = replace(column, values=np.fromiter(column.levels, object))
    added = [*sample.added_terms.get(model, ()), str(Covariate(name, "C"))]
    return replace(sample.with_columns(labelled), added_terms={**sample.added_terms, model: added})


def check_imputable(sample: Sample, targets: Collection[str]) -> None:
    """Stop rather than impute an answer for people who may have none."""
    for column in follow_ups(sample):
        if column.name in targets and column.constant is None:
            filters = listing(skip.filter for skip in column.skips)
            raise DataError(
                f"{column.where}, so the question may not apply to those people, and then there is "
                f"nothing to impute. If so, analyse only the people to whom it applies, or put "
                f"{filters} beside '{column.name}' among the confounders or predictors (for a "
                "number, add a column that is 1 where the question applies). If the values exist "
                "but were not recorded, pass terms='declared' to impute them."
            )


def about_follow_ups(sample: Sample) -> list[str]:
    """How the blanks of each follow-up question were read."""
    notes = []
    for column in follow_ups(sample):
        if column.constant is None:
            notes.append(
                f"{column.where}, and those blanks were taken as missing values. If the question "
                "does not apply there, put the filter question beside it in the model, with "
                "terms='auto'."
            )
        else:
            value = column.constant
            shown = f"{value:g}" if isinstance(value, float) else value
            notes.append(
                f"{column.where}, which was read as 'does not apply'. Those people count as "
                f"{column.name} = {shown}, and the filter question carries their "
                "difference from the rest. If the values exist but were not recorded, pass "
                "terms='declared'."
            )
    return notes
