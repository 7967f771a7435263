"""A class variable is conditioned on the covariates of its descendants.

The model `late ~ early + x` with no equation for `early` says that `early` is independent of x.
Where that is false, x tells of `early` beyond what its items do, and the fit credits that to x's
effect on `late`. So the model gains `early ~ x` (Vermunt, 2010; Bakk, Tekle and Vermunt, 2013).

A time-varying covariate needs the other factorisation. In `w2 ~ w1 + x1; w3 ~ w2 + x2`, x2 may
follow from both w2 and x1, so holding it fixed in w2's equation would bias the effect of x1. The
model gains `x2 ~ w2 + w1 + x1` instead, and every stated equation keeps its meaning.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod

from causalca.classes.options import Options
from causalca.data.sample import Sample
from causalca.errors import ModelError, listing
from causalca.model.encoding import Encoder
from causalca.model.spec import Declaration, Spec
from causalca.model.terms import Covariate, Term, columns_of, quote, written

_MOST_JOINT_CLASSES = 100  # beyond which BCH is too slow to be anyone's default


def conditioned(
    spec: Spec, samples: Sequence[Sample], options: Options, method: str | None
) -> tuple[Spec, list[Sample], list[str]]:
    """The model with the terms that it lacks, the samples with a record of them, and any doubts.

    `method` is None if it is yet to be chosen.
    """
    if options.terms == "declared":
        return spec, list(samples), []
    stated, sample, notes = spec, samples[0], []
    for name in reversed(stated.names):
        for column in _time_varying(stated, name):
            if column in spec.distals or column in columns_of(spec.terms(name)):
                continue
            # One that the earlier covariates determine, such as age, says nothing about the class.
            if _predicting(spec, sample, name, [(Covariate(column),)]) == spec:
                continue
            if _is_categorical(spec, sample, column) or _takes_any_distribution(stated, method):
                spec = _as_outcome(spec, sample, column, name)
            else:
                notes.append(
                    f"The equation of '{name}' holds '{column}' fixed, which keeps the next "
                    f"transition unbiased. If '{column}' comes after '{name}' and depends on it, "
                    "that equation's other coefficients are biased; method='bch' avoids this."
                )
        for descendant in descendants(spec, name):
            spec = _predicting(spec, sample, name, _lacking(spec, stated, name, descendant))
        notes += _about_adjusting(spec, stated, name)
    added = {}
    for response in (*spec.names, *spec.distals):
        terms = [term for term in spec.terms(response) if term not in stated.terms(response)]
        if terms:
            added[_key(response)] = written(terms)
    if not added:
        return stated, list(samples), []
    return spec, [replace(s, added_terms={**s.added_terms, **added}) for s in samples], notes


def _about_adjusting(spec: Spec, stated: Spec, name: str) -> list[str]:
    """An added covariate changes what the stated ones mean, and no data show which came first."""
    own = _covariates(stated, name)
    added = [column for column in _covariates(spec, name) if column not in own]
    if not own or not added or stated.parents(name):
        return []
    line = f"{quote(added[0])} ~ {' + '.join(map(quote, [name, *own]))}"
    return [
        f"The coefficients of {listing(own)} on '{name}' are adjusted for {listing(added)}, which "
        f"its descendants depend on. If one of those comes after '{name}', give it an equation "
        f"instead, such as: {line}"
    ]


def with_added_terms(spec: Spec, other: Spec, added: Mapping[str, Sequence[str]]) -> Spec:
    """The model with the terms that were `added` to the `other`, so that the two are nested."""
    lines = [
        line
        for line in other.structure
        if written([line.term])[0] in added.get(_key(line.response), ())
    ]
    outcomes = {line.response for line in lines} - set(spec.distals)
    scales = [scale for scale in other.scales if scale.name in outcomes]
    return replace(spec.adding(lines), scales=(*spec.scales, *scales))


def _key(response: str) -> str:
    return f"model of {response}"


def descendants(spec: Spec, name: str) -> list[str]:
    """The class variables and distal outcomes that it predicts, directly or through others."""
    found = [name]
    for ancestor in found:  # grows as it goes
        for response in (*spec.names, *spec.distals):
            if response not in found and ancestor in columns_of(spec.terms(response)):
                found.append(response)
    return found[1:]


def _covariates(spec: Spec, response: str) -> list[str]:
    return [column for column in columns_of(spec.terms(response)) if column not in spec.names]


def _lacking(spec: Spec, stated: Spec, name: str, descendant: str) -> list[Term]:
    """The descendant's terms in columns that the class variable's `stated` equation does not have.

    A column that the class variable predicts is left out, since the model already links the two.
    """
    held, later = set(_covariates(stated, name)), set(descendants(spec, name))
    terms = spec.observed_terms(descendant)
    return [t for t in terms if set(columns_of([t])) - held and not set(columns_of([t])) & later]


def _predicting(spec: Spec, sample: Sample, response: str, terms: Sequence[Term]) -> Spec:
    """With those of the terms that are not collinear with the response's others."""
    people = sample.frequencies * sample.has_all(spec.covariates)
    encoder = Encoder(sample.columns, people, spec.nominal)
    for term in sorted(terms, key=len):
        try:
            wider = spec.predicting(response, [term])
            encoder.predictors(wider.observed_terms(response))
        except ModelError:
            continue
        spec = wider
    return spec


def _time_varying(spec: Spec, name: str) -> list[str]:
    """Covariates that the next transition has beyond those of the transition to `name`."""
    if not spec.parents(name):
        return []
    before, found = _covariates(spec, name), []
    for child in spec.names:
        after = _covariates(spec, child)
        if name in spec.parents(child) and before:
            found += [column for column in after if column not in before]
    return found


def _is_categorical(spec: Spec, sample: Sample, name: str) -> bool:
    column = sample.columns[name]
    return name in spec.nominal or not column.numeric or len(column.values) == 2


def _takes_any_distribution(spec: Spec, method: str | None) -> bool:
    """Only BCH keeps a numeric outcome's distribution from shaping the classes."""
    if method is None:
        return prod(variable.classes or 1 for variable in spec.variables) <= _MOST_JOINT_CLASSES
    return method == "bch"


def _as_outcome(spec: Spec, sample: Sample, column: str, name: str) -> Spec:
    """With an equation for the column, on the class variable and all that predicts it."""
    # On these scales it stays a number, as it was written, in the equations that it predicts.
    if sample.columns[column].numeric and column not in spec.nominal:
        kind = "ordinal" if _is_categorical(spec, sample, column) else "continuous"
        spec = replace(spec, scales=(*spec.scales, Declaration(column, kind)))
    return spec.predicting(column, [(Covariate(name),), *spec.terms(name)])
