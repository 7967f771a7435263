"""A `Spec` and the data's columns to a `Model`."""

from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np

from causalca.data.columns import label_key
from causalca.data.sample import Sample
from causalca.errors import ModelError
from causalca.model.encoding import Encoder
from causalca.model.equations import Table
from causalca.model.responses import Response, describe, pooled, scale_of
from causalca.model.spec import Spec
from causalca.model.table import Model


def compile_model(spec: Spec, sample: Sample, like: Sequence[Model] = ()) -> Model:
    """Items, and covariates with DIF, are coded as in the models `like`."""
    known = {item: model.responses[item] for model in like for item in model.spec.items}
    responses: dict[str, Response] = {}
    for name in (*spec.items, *spec.distals):
        first = spec.aliases.get(name, name)
        responses[name] = known.get(name) or responses.get(first) or _describe(spec, name, sample)
    shared = {
        covariate: model.codings[covariate]
        for model in like
        for line in model.spec.dif
        for covariate in line.term
    }
    # An observed mediator is a predictor too, on the same scale. Two ordered numbers stay numbers.
    factors = list(spec.nominal)
    for name in spec.distals:
        levels = responses[name].levels
        if levels and not (responses[name].scale.ranked and len(levels) == 2):
            factors.append(name)
    encoder = Encoder(sample.columns, sample.frequencies, factors, shared)
    return assemble(spec, encoder, responses)


def assemble(spec: Spec, encoder: Encoder, responses: Mapping[str, Response]) -> Model:
    table = Table(spec, encoder, responses)
    memberships = {name: table.structural((name,)) for name in spec.names}
    distals = tuple(map(table.structural, _sets(spec, spec.distals)))
    structural = len(table.position)
    measurements = {
        variable.name: tuple(table.items(variable.name, s) for s in _sets(spec, variable.items))
        for variable in spec.variables
    }
    return Model(
        spec,
        responses,
        encoder.codings,
        tuple(table.position),
        structural,
        memberships,
        distals,
        measurements,
        tuple(table.rescalings.values()),
    )


def _describe(spec: Spec, name: str, sample: Sample) -> Response:
    """A response, together with the items that are tied to it."""
    columns = [
        sample.columns[n] for n in (name, *(a for a, b in spec.aliases.items() if b == name))
    ]
    asked = [column for column in columns if len(column.values)]
    for first, other in product(asked[:1], asked[1:]):
        ours, theirs = scale_of(spec, first), scale_of(spec, other)
        common = set(map(label_key, first.levels)) & set(map(label_key, other.levels))
        few = len(common) < min(2, len(first.values), len(other.values))
        if ours is not theirs or (few and ours.family == "categorical"):
            raise ModelError(
                f"'==' pairs '{first.name}' ({ours.name}) with '{other.name}' ({theirs.name}), but "
                "their scales or categories differ. List the items in the same order, and code "
                "them alike."
            )
    return describe(spec, pooled(columns), np.tile(sample.frequencies, len(columns)))


def _sets(spec: Spec, names: Sequence[str]) -> list[tuple[str, ...]]:
    """The responses, with those that are linked by dependences together."""
    leader = {name: name for name in names}
    for first, second in (d.items for d in spec.dependences if d.items[0] in leader):
        joined = leader[second]
        leader |= {name: leader[first] for name in names if leader[name] == joined}
    sets: dict[str, list[str]] = {}
    for name in names:
        sets.setdefault(leader[name], []).append(name)
    return [tuple(members) for members in sets.values()]
