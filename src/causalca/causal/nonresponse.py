"""People who answered no item are not analysed, but the effect is for them too."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from causalca.arrays import Floats
from causalca.classes.inputs import answering
from causalca.data.sample import Sample
from causalca.errors import EstimationError
from causalca.inference.imputation import coding
from causalca.inference.response import LEAST_CHANCE, MATERIAL, ResponseLogit
from causalca.inference.term_selection import select_terms
from causalca.inference.working_models import Categories
from causalca.model.encoding import Encoder
from causalca.model.spec import Spec
from causalca.model.terms import Covariate, Term, columns_of, new_terms, without, written

_FEW_VALUES = 5  # of a numeric mediator or outcome that gets an effect for each


class _Form(NamedTuple):
    """What a logit for answering holds."""

    arm: bool = True
    confounders: bool = False
    observed: bool = False
    by_arm: bool = False


def responders(
    samples: Sequence[Sample],
    spec: Spec,
    treatment: str,
    confounders: Sequence[Term],
    observed: Sequence[str],
    search: bool,
) -> tuple[list[Sample], list[str]]:
    """Those who answered, and the columns that answering depends on.

    If BIC favours any, the survey weights are divided by the chance of answering. They are then
    taken as known, which errs towards wide intervals. `observed` are the mediator or the outcome,
    where they are columns. With `search`, the confounders get any curves and products that
    answering calls for.
    """
    first = samples[0]
    answered, people = first.has_any(spec.items), first.frequencies
    if np.average(~answered, weights=people) < MATERIAL:
        return answering(samples, spec), []
    stated = confounders
    if search and confounders:
        response = Categories(np.array([~answered, answered], float))
        terms = [(Covariate(treatment),), *stated]
        found = select_terms(terms, response, first, spec.nominal, focal=[treatment])
        confounders = without(found.terms, [treatment])  # `by_arm` holds the treatment's products
    predictors = Encoder(first.columns, people, spec.nominal).predictors(confounders)
    rows = np.arange(len(first))

    def fitted(sample: Sample, form: _Form) -> tuple[float, Floats]:
        """BIC and the chances."""
        column, parts = sample.columns[treatment], [np.empty((len(rows), 0))]
        arms = np.eye(len(column.values))[column.codes, 1:]
        if form.confounders:
            parts.append(predictors.matrix(sample.columns, rows))
        for name in observed if form.observed else ():
            own = sample.columns[name]
            parts.append(coding(sample, name, len(own.values) <= _FEW_VALUES)[own.codes])
        x = np.hstack(parts)
        by_arm = [(arms[:, :, None] * x[:, None]).reshape(len(rows), -1)] if form.by_arm else []
        logit = ResponseLogit.fit(np.hstack([*[arms] * form.arm, x, *by_arm]), answered, people)
        return logit.criterion(np.log(max(people.sum(), 10))), logit.chances

    both = False, True
    held = filter(any, product(both[: 1 + bool(confounders)], both[: 1 + bool(observed)]))
    forms = [_Form(False), _Form(), *(_Form(True, *own, by_arm) for own in held for by_arm in both)]
    form = min(forms, key=lambda form: fitted(first, form)[0])
    new = written(new_terms(stated, confounders))
    added = {"answering": new} if new and form.confounders else {}
    weighted = []
    for sample in samples if form.arm else ():
        chance = fitted(sample, form)[1]
        if np.average(chance < LEAST_CHANCE, weights=people) > MATERIAL:
            raise EstimationError(
                "Almost no one in some group answered any item, so no one can stand for that "
                "group. Remove its rows, and the effect is for the other people."
            )
        weights = sample.weights / np.maximum(chance, LEAST_CHANCE)
        listed = {**sample.added_terms, **added}
        weighted.append(replace(sample, weights=weights, added_terms=listed))
    follows = [treatment] * form.arm + columns_of(confounders) * form.confounders
    return answering(weighted or samples, spec), follows + [*observed] * form.observed
