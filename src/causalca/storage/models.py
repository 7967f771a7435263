"""A compiled model as a description that needs no data, and back."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from causalca.arrays import Ints
from causalca.model.compiler import assemble
from causalca.model.encoding import Coding, Encoder, Predictors
from causalca.model.responses import Response
from causalca.model.spec import Declaration
from causalca.model.table import Model
from causalca.model.terms import Covariate
from causalca.model.text import parse
from causalca.storage.values import Json, read_array, read_value, write_array, write_value

_ROW = ("response", "level", "term", "given")


class _Unscaled(Encoder):
    """Known codings in the data's own units. Whitening needs people, and serves only fitting."""

    def whitened(self, raw: Predictors) -> Predictors:
        return replace(raw, centre=np.zeros(len(raw.names)), rotation=np.eye(len(raw.names)))


def write_model(model: Model) -> Json:
    spec = model.spec
    return {
        "text": str(spec),
        # The text leaves out the scales of other columns, which a later call may use.
        "nominal": list(spec.nominal),
        "scales": [
            {"column": s.name, "scale": s.kind, "by_class": s.by_class, "order": list(s.order)}
            for s in spec.scales
        ],
        "responses": [_write_response(*pair) for pair in model.responses.items()],
        "covariates": [*map(_write_coding, model.codings.values())],
        "parameters": [
            dict(zip(_ROW, (p.response, p.level, p.column, dict(p.given)), strict=True))
            for p in model.parameters
        ],
    }


def read_model(saved: Json) -> tuple[Model, Ints]:
    """The model, and the place in the file of each of its parameters."""
    scales = (
        Declaration(s["column"], s["scale"], s["by_class"], tuple(s["order"]))
        for s in saved["scales"]
    )
    spec = replace(parse(saved["text"]), nominal=tuple(saved["nominal"]), scales=tuple(scales))
    responses = {each["column"]: _read_response(each) for each in saved["responses"]}
    codings = {coding.covariate: coding for coding in map(_read_coding, saved["covariates"])}
    model = assemble(spec, _Unscaled({}, np.empty(0), (), codings), responses)
    return model, _places(model, saved["parameters"])


def _places(model: Model, saved: Sequence[Json]) -> Ints:
    def key(response: Sequence[str], level: Sequence[int], term: str, given: Any) -> Hashable:
        # The text may come back with a dependent pair the other way round.
        return frozenset(zip(response, level, strict=True)), term, frozenset(dict(given).items())

    place = {key(*map(row.get, _ROW)): at for at, row in enumerate(saved)}
    if len(saved) != len(model):
        raise ValueError("the parameters are not those of the model text")
    return np.array([place[key(*row)] for row in model.parameters])


def _write_response(name: str, response: Response) -> Json:
    return {
        "column": name,
        "scale": response.kind,
        "categories": write_value(list(response.levels)),
        "mean": response.mean,
        "sd": response.spread,
        "variance_by_class": response.by_class,
    }


def _read_response(saved: Json) -> Response:
    levels = tuple(read_value(saved["categories"]))
    return Response(saved["scale"], levels, saved["mean"], saved["sd"], saved["variance_by_class"])


def _write_coding(coding: Coding) -> Json:
    return {
        "column": coding.covariate.name,
        "function": coding.covariate.function,
        "argument": coding.covariate.argument,
        "categories": write_value(list(coding.levels)),
        "centre": coding.centre,
        "sd": coding.spread,
        "basis": None if coding.shape is None else write_array(coding.shape),
    }


def _read_coding(saved: Json) -> Coding:
    return Coding(
        Covariate(saved["column"], saved["function"], saved["argument"]),
        tuple(read_value(saved["categories"])),
        saved["centre"],
        saved["sd"],
        None if saved["basis"] is None else read_array(saved["basis"]),
    )
