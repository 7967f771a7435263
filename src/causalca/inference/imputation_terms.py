"""The terms that make the imputation equations compatible with the analysis.

If a response follows the product of a and b, then a follows the product of that response and b. An
equation without it draws values in which the first product is absent, and adjusting for them
leaves confounding (Meng, 1994; Bartlett, Seaman, White and Carpenter, 2015). So the responses'
terms are found first, and each target's equation is derived from them.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from math import prod

import numpy as np

from causalca.arrays import Floats
from causalca.data.sample import Sample
from causalca.inference.imputation import (
    MOST_COEFFICIENTS,
    Equations,
    coding,
    covariate_coding,
    impute_roughly,
    missing_shares,
)
from causalca.inference.term_selection import select_terms
from causalca.inference.working_models import Categories, Numbers, Response
from causalca.model.encoding import MOST_CATEGORIES
from causalca.model.responses import FEW_VALUES
from causalca.model.spec import ClassVariable
from causalca.model.terms import (
    Covariate,
    Term,
    columns_of,
    is_linear,
    merged,
    new_terms,
    unique_terms,
)

_MOST_SCORES = 3
_PEOPLE_PER_COLUMN = 10


def compatible_equations(
    sample: Sample,
    equations: Equations,
    stated: Sequence[Term],
    responses: Sequence[str],
    variables: Sequence[ClassVariable],
    seed: int,
) -> Equations:
    """`equations` with what the `stated` terms call for, and those that the data show.

    Args:
        responses: In causal order, the treatment, mediator, class variables and outcomes.
        variables: The class variables, for each of which some scores of its items stand.
    """
    latent = [variable for variable in variables if variable.classes != 1]
    scores = {v.name: item_scores(sample, v, equations.categorical) for v in latent}
    responses = [name for name in responses if name in scores or name in sample.columns]
    items = {item for variable in variables for item in variable.items}
    columns = [*equations.targets, *equations.predictors]
    confounders = [name for name in columns if name not in items and name not in responses]
    searched = _most_informative(sample, equations, seed)
    terms = [term for term in stated if set(columns_of([term])) <= {*columns, *scores}]
    for i, name in enumerate(responses):
        causes = [*confounders, *responses[:i]]
        for response in _as_responses(searched, name, scores, equations.categorical):
            terms += _search(searched, response, causes, responses, scores, equations.categorical)
    terms = unique_terms(tuple(_plain(c, equations.categorical) for c in term) for term in terms)

    # A logit keeps every shape of a number that has few values.
    curved = {c.name for term in terms for c in term if c.function}
    few = [name for name in equations.targets if len(sample.columns[name].values) <= FEW_VALUES]
    categorical = {*equations.categorical, *(name for name in few if name in curved)}
    terms = merged(tuple(_plain(c, categorical) for c in term) for term in terms)
    extended = replace(equations, categorical=categorical, scores=scores)
    own = {
        name: _within_room(sample, extended, name, terms_for(name, terms, responses))
        for name in equations.targets
    }
    return replace(extended, terms={name: each for name, each in own.items() if each})


def terms_for(target: str, terms: Sequence[Term], responses: Sequence[str]) -> list[Term]:
    """A target's terms beyond the main effects, given all that any of the responses follows.

    Confounding needs a term to act on two responses, so a term that shows in one of them is
    crossed with all. The terms without the target come last, because they matter least.
    """
    own: list[Term] = []
    others: list[Term] = []
    for term in terms:
        rest = tuple(covariate for covariate in term if covariate.name != target)
        if len(rest) == len(term):
            others.append(term)
            continue
        own += [(covariate,) for covariate in term if covariate.name == target]
        if rest:
            partners = [name for name in responses if name not in columns_of([term])]
            own += [(Covariate(name), *rest) for name in partners]
            others.append(rest)
    return [term for term in unique_terms([*own, *others]) if len(term) > 1 or term[0].function]


def item_scores(sample: Sample, variable: ClassVariable, categorical: Collection[str]) -> Floats:
    """The leading principal components of a class variable's items: (rows, scores).

    K classes differ along K - 1 directions. Each item's columns are whitened first, as in multiple
    correspondence analysis, and an item that was not answered counts as average.
    """
    shares = sample.frequencies / sample.frequencies.sum()
    blocks = []
    for name in variable.items:
        codes = sample.columns[name].codes
        x, answered = coding(sample, name, name in categorical)[codes], codes >= 0
        x = (x - np.average(x[answered], 0, shares[answered])) * answered[:, None]
        blocks.append(_principal_components(x, shares))
    count = min((variable.classes or _MOST_SCORES) - 1, _MOST_SCORES)
    return _principal_components(np.hstack(blocks), shares)[:, :count]


def _principal_components(centred: Floats, shares: Floats) -> Floats:
    """Each with a variance of 1, the leading one first."""
    variances, directions = np.linalg.eigh((centred.T * shares) @ centred)
    kept = np.flatnonzero(variances > 1e-10)[::-1]
    return centred @ (directions[:, kept] / np.sqrt(variances[kept]))


def _most_informative(sample: Sample, equations: Equations, seed: int) -> Sample:
    """The sample to search: as it is, which leaves its complete cases, or roughly imputed.

    A test's noncentrality is proportional to the share of complete cases. Imputing a share s from
    main effects shrinks the term instead, and the noncentrality by (1 - s)^2.
    """
    complete = np.average(sample.has_all(equations.targets), weights=sample.frequencies)
    if complete >= (1 - missing_shares(sample, equations.targets).max()) ** 2:
        return sample
    return impute_roughly(sample, equations, seed)


def _as_responses(
    sample: Sample, name: str, scores: Mapping[str, Floats], categorical: Collection[str]
) -> list[Response]:
    if name in scores:
        return [Numbers(score, log_link=False) for score in scores[name].T]
    column = sample.columns[name]
    if name in categorical or not column.numeric or len(column.values) <= 2:
        return [Categories.of(column)]
    return [Numbers.of(column)]


def _search(
    sample: Sample,
    response: Response,
    causes: Sequence[str],
    focal: Collection[str],
    scores: Mapping[str, Floats],
    categorical: Collection[str],
) -> list[Term]:
    """The curves and products of the `causes` that one response calls for."""
    observed = [name for name in causes if name not in scores]
    rows = np.flatnonzero(response.known & sample.has_all(observed) & (sample.weights > 0))
    if sample.frequencies[rows].sum() < _PEOPLE_PER_COLUMN * len(causes) or not response.predictors:
        return []
    columns = [sample.columns[name].take(rows) for name in observed]
    unusable = [
        column.name
        for column in columns
        if len(column.values) < 2
        or (
            len(column.values) > MOST_CATEGORIES
            and (column.name in categorical or not column.numeric)
        )
    ]
    main: list[Term] = [(Covariate(name),) for name in causes if name not in unusable]
    transposed = {name: each.T for name, each in scores.items()}
    chosen = select_terms(main, response, sample, categorical, scores=transposed, focal=focal)
    return new_terms(main, chosen.terms)


def _plain(covariate: Covariate, categorical: Collection[str]) -> Covariate:
    """Without a function that adds nothing to the column's main effect."""
    if is_linear(covariate) or covariate.name in categorical:
        return Covariate(covariate.name)
    return covariate


def _within_room(
    sample: Sample, equations: Equations, target: str, terms: Sequence[Term]
) -> list[Term]:
    """As many of the terms as the people who have the target can support."""

    def width(covariate: Covariate) -> int:
        if covariate.name in equations.scores:
            return equations.scores[covariate.name].shape[1]
        return covariate_coding(sample, covariate, equations.categorical).shape[1]

    column = sample.columns[target]
    room = sample.frequencies[column.codes >= 0].sum() / _PEOPLE_PER_COLUMN
    if target in equations.categorical or not column.numeric:
        room = min(room, MOST_COEFFICIENTS / len(column.values))
    kept = []
    for term in terms:
        size = prod(map(width, term))
        if size <= room:
            kept.append(term)
            room -= size
    return kept
