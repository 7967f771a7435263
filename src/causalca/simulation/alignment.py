"""A result's estimates of a population's quantities, with classes matched by profile."""

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from causalca.arrays import Floats
from causalca.causal.effect_result import Effect
from causalca.causal.mediation_result import Mediation
from causalca.classes.description import references
from causalca.classes.fit_result import Fit
from causalca.classes.fitting import fit
from causalca.data.columns import label_key
from causalca.errors import EstimationError, OptionError, listing
from causalca.inference.estimates import COLUMNS
from causalca.simulation.populations import Population
from causalca.simulation.sampling import FREQUENCY, draw, enumerable, expected

# The key column that marks each of a result's tables.
_TABLES = {"path": "paths", "term": "coefficients", "item": "profiles", "contrast": "effects"}
_LARGE = 20_000


def new_names(source: Population, found: Fit, name: str) -> dict[Any, Any]:
    """Each fitted class's name in the population, in the population's order."""
    own, labels = source._labels.get(name, ()), found._labels[name]
    if len(own) != len(labels):
        raise OptionError(
            f"The population has no class variable '{name}' with {len(labels)} classes, so the "
            "classes cannot be matched. Use its model, or return a table of your own."
        )
    order = source._references[name].match(found._model, references(found)[name].profiles)
    return {labels[k]: label for k, label in zip(order, own, strict=True)}


def aligned(source: Population, found: Fit) -> Fit:
    for name in found._labels:
        found = found.relabel(new_names(source, found, name), name)
    return found


def anchored(source: Population, model: str) -> Fit:
    """A fit to the whole population. As a verb's `model`, it makes refits keep its class order."""
    if enumerable(source, _LARGE):
        data, counts = expected(source, _LARGE), FREQUENCY
    else:
        data, counts = draw(source, _LARGE, np.random.default_rng(0)), None
    return aligned(source, fit(model, data, frequencies=counts, se="none", jobs=1, progress=False))


def estimates(source: Population, truth: pd.DataFrame, result: Any) -> Floats:
    """`COLUMNS` for each row of `truth`."""
    keys = [key for key in truth if key != "truth"]
    table = result if isinstance(result, pd.DataFrame) else _table(source, result, keys)
    if lacking := [key for key in (*keys, "estimate") if key not in table]:
        raise OptionError(
            f"The estimator's table has no column {listing(lacking)}, as `truth` has."
        )
    have = _keys(table, keys)
    rows: list[int] = []
    for key in _keys(truth, keys):
        if (count := have.count(key)) != 1:
            named = dict(truth.iloc[len(rows)][keys].astype(str))
            if count:
                raise OptionError(f"The result has {count} rows for {named}. Add a key to `truth`.")
            raise EstimationError(f"The result has no row for {named}.")
        rows.append(have.index(key))
    return table.reindex(columns=COLUMNS).to_numpy(float, na_value=np.nan)[rows]


def _keys(table: pd.DataFrame, keys: list[str]) -> list[tuple[Any, ...]]:
    cells = table.to_numpy(object)[:, [table.columns.get_loc(key) for key in keys]]
    return [tuple(map(_key, row)) for row in cells]


@lru_cache(10_000)
def _key(value: Any) -> Any:
    return None if pd.isna(value) else label_key(value)


def _table(source: Population, result: Any, keys: list[str]) -> pd.DataFrame:
    wanted = next((table for key, table in _TABLES.items() if key in keys), "sizes")
    if not isinstance(result, Fit | Effect | Mediation):
        raise OptionError(
            "An estimator must return a result of fit, effect, mediate or compare_approaches, or a "
            f"pandas frame, not {type(result).__name__}."
        )
    found = result if isinstance(result, Fit) else result.measurement
    if wanted not in ("effects", "paths"):
        return getattr(aligned(source, found), wanted)
    if not hasattr(result, wanted):
        raise OptionError(f"`truth` lists {wanted}, which the estimator's result does not have.")
    table = getattr(result, wanted)
    if wanted == "effects":
        names = new_names(source, found, result.settings["outcome"])
        return table.assign(latent_class=[names[label] for label in table["latent_class"]])
    # Paths are logits against one class, so renaming the classes afterwards cannot align them.
    for name, labels in found._labels.items():
        if tuple(new_names(source, found, name)) != labels or labels != source._labels[name]:
            raise EstimationError(f"The classes of '{name}' are not in the population's order.")
    return table
