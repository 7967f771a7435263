"""The terms that the data call for, beyond the confounders as the user wrote them.

Leaving out a term biases an effect only if the term predicts both sides. So the treatment, the
mediator and the outcome each get a search, and every model takes what any of them found: the double
selection of Belloni, Chernozhukov and Hansen (2014). A term that is missed is weak on both sides.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from causalca.arrays import Floats
from causalca.causal.people import People
from causalca.causal.question import Question
from causalca.classes.options import Options
from causalca.classes.step import Step
from causalca.data.sample import Sample
from causalca.inference.term_selection import select_terms
from causalca.inference.working_models import Categories, Numbers, Response
from causalca.model.responses import is_numeric, scale_of
from causalca.model.spec import Spec
from causalca.model.terms import Covariate, Term, merged, new_terms, without, written


def extended(
    question: Question, people: People, shown: Mapping[str, Step], options: Options
) -> Question:
    """The question with the added terms in each model that the user did not write out."""
    treatment, mediator, sample = question.treatment, question.mediator, people.samples[0]
    observed = [name for name in people.variables[:-1] if name not in shown]
    numeric_mediator = any(is_numeric(people.spec, sample.columns[name]) for name in observed)
    if options.terms == "declared" or not (question.confounders or numeric_mediator):
        return question
    # A numeric treatment's values are arms.
    spec = replace(people.spec, nominal=(*people.spec.nominal, treatment))
    terms = select_along(
        [treatment, *people.variables],
        question.confounders,
        spec,
        sample,
        shown,
        question.interaction,
    )
    before_mediator = without(terms, [mediator] if mediator else [])
    before_treatment = without(before_mediator, [treatment])
    found = {"propensity": merged([*before_treatment, *question.weighting.terms])}
    found |= {"mediator": before_mediator, "outcome": terms} if mediator else {"outcome": terms}
    models = question.models | {
        name: own for name, own in found.items() if name not in question.as_written
    }
    added = {name: written(new_terms(question.models[name], own)) for name, own in models.items()}
    return replace(
        question.with_models(models),
        added_terms=frozendict({name: own for name, own in added.items() if own}),
    )


def select_along(
    chain: Sequence[str],
    confounders: Sequence[Term],
    spec: Spec,
    sample: Sample,
    shown: Mapping[str, Step],
    interaction: bool = True,
) -> list[Term]:
    """The terms for the last variable of `chain`, which runs from the treatment to the outcome.

    An earlier variable's model is these terms without itself and what follows it. A class variable
    is a response through its items' likelihood, and a predictor through its posterior.
    """
    terms: list[Term] = list(confounders)
    posteriors: dict[str, Floats] = {}
    nominal = [*spec.nominal]
    for place, name in enumerate(chain):
        earlier = chain[:place]
        if earlier:
            terms.append((Covariate(earlier[-1]),))
        if len(earlier) == 2 and interaction:
            terms.append(tuple(map(Covariate, earlier)))
        selection = select_terms(
            terms,
            _response(name, spec, sample, shown),
            sample,
            nominal,
            scores=posteriors,
            focal=earlier,
            apart=earlier if len(earlier) == 2 and not interaction else (),
        )
        terms, fitted = selection.terms, selection.fitted
        if name in shown:
            posteriors[name] = np.zeros((len(fitted.means), len(sample)))
            posteriors[name][:, selection.rows] = fitted.means + fitted.residuals
            known = np.isin(np.arange(len(sample)), selection.rows)
            sample = replace(sample, weights=sample.weights * known)
        elif not is_numeric(spec, sample.columns[name]):
            nominal.append(name)
    return terms


def _response(name: str, spec: Spec, sample: Sample, shown: Mapping[str, Step]) -> Response:
    if name in shown:
        return Categories(_item_likelihoods(shown[name]))
    column = sample.columns[name]
    if is_numeric(spec, column):
        return Numbers.of(column, log_link=scale_of(spec, column).link == "log")
    return Categories.of(column)


def _item_likelihoods(step: Step) -> Floats:
    """P(a person's answers | class), up to a factor: (classes, rows), and 0 without answers."""
    bound, theta = step.bound, np.append(step.theta, 0.0)
    (items,) = bound.items
    parts = bound.likelihood.chunks(np.arange(len(bound.example)), scores=False)
    logs = np.hstack([items.evaluate(theta, part, False)[0] for part in parts])
    return np.exp(logs - logs.max(0))[:, bound.record] * bound.members
