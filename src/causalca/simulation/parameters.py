"""Stated probabilities and named coefficients to rows of the parameter table.

Everything here is in natural units, and NaN marks a parameter that is not yet stated.
"""

import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from causalca.arrays import Floats
from causalca.data.columns import label_key
from causalca.engine.logit import Block
from causalca.errors import OptionError, listing, suggestion
from causalca.model.table import INTERCEPT, Equation, Labels, Model, Parameter

_LEAST = 1e-12  # stands for a probability of 0, whose logit is infinite
_TILDE = re.compile(r"(?<!~)~(?!~)")


def mapping(option: str, value: Any) -> Mapping[str, Any]:
    if value is None:
        return {}
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise OptionError(f"`{option}` must be a dict whose keys are names, not {value!r:.60}.")
    return value


def by_name(option: str, stated: Any, known: Collection[str]) -> dict[str, Any]:
    """An option's value for each name. A key such as "y1 + y2" stands for several."""
    found = {}
    for key, value in mapping(option, stated).items():
        for name in [key] if key in known else (part.strip(" `") for part in key.split("+")):
            if name not in known:
                raise OptionError(f"`{option}` cannot have '{name}'. {suggestion(name, known)}")
            if name in found:
                raise OptionError(f"`{option}` has '{name}' twice. Keep one.")
            found[name] = value
    return found


def numbers(what: str, value: Any, count: int) -> Floats:
    try:
        found = np.atleast_1d(np.asarray(value, float))
    except TypeError, ValueError:
        found = np.full(count, np.nan)
    if found.shape != (count,) or not np.isfinite(found).all():
        wanted = "one number" if count == 1 else f"{count} numbers"
        raise OptionError(f"Give {wanted} for {what}, not {value!r:.60}.")
    return found


def shares_of(what: str, values: Any, count: int | None = None) -> Floats:
    found = numbers(what, values, count or len(values))
    if (found < 0).any() or abs(found.sum() - 1) > 1e-6:
        raise OptionError(
            f"The probabilities for {what} must lie from 0 to 1 and sum to 1, but they are "
            f"{found.round(6).tolist()}."
        )
    return found / found.sum()


def read_profile(item: str, stated: Any, classes: int) -> dict[Any, Floats]:
    """P(category | class) by category. A plain list is P(1) for an item that is 0 or 1."""
    if isinstance(stated, Mapping):
        by_level = {k: numbers(f"'{item}' = {k!r}", v, classes) for k, v in stated.items()}
    else:
        chance = numbers(f"'{item}', one for each class", stated, classes)
        by_level = {0: 1 - chance, 1: chance}
    if len(by_level) < 2:
        raise OptionError(f"Give the probabilities of every category of '{item}'.")
    for k, column in enumerate(np.transpose(list(by_level.values())), 1):
        shares_of(f"'{item}' in class {k}", column)
    return by_level


def state(
    model: Model,
    labels: Labels,
    profiles: Mapping[str, Mapping[Any, Floats]],
    sizes: Any,
    coefficients: Any,
    earlier: Floats | None,
) -> Floats:
    """Every parameter. Those that are not stated keep their `earlier` values."""
    names = [model.name(parameter, labels) for parameter in model.parameters]
    full = model.full_names(labels)
    natural = np.full(len(model), np.nan)

    def put(rows: list[int], values: Floats) -> None:
        if twice := [full[p] for p in rows if not np.isnan(natural[p])]:
            raise OptionError(f"'{twice[0]}' is stated twice, by name or by probabilities.")
        natural[rows] = values

    for name, value in by_name("sizes", sizes, model.classes).items():
        logs = np.log(shares_of(f"the classes of '{name}'", value, model.classes[name]) + _LEAST)
        rows = [model.position[Parameter((name,), (k,), INTERCEPT)] for k in range(1, len(logs))]
        put(rows, logs[1:] - logs[0])
    targets = {item: _ordered(model, item, by_level) for item, by_level in profiles.items()}
    for item, target in targets.items():
        put(_intercepts(model, item), _logits(target))
    known: dict[str, list[int]] = {}
    for p, (response, _, term) in enumerate(names):
        known.setdefault(f"{response} ~ {term}", []).append(p)
        known[full[p]] = [p]
    for key, value in mapping("coefficients", coefficients).items():
        for rows in _named(key, known):
            spread = [value] * len(rows) if np.isscalar(value) else value
            put(rows, numbers(f"'{key}'", spread, len(rows)))

    if earlier is not None:
        natural = np.where(np.isnan(natural), earlier, natural)
    for p in range(model.structural):
        if np.isnan(natural[p]) and names[p][2] == INTERCEPT:
            natural[p] = 0.0
    if unstated := [full[p] for p in np.flatnonzero(np.isnan(natural))]:
        raise OptionError(f"State {listing(unstated)} in `coefficients`; 0 means no effect.")
    for equation in (e for each in model.measurements.values() for e in each):
        if len(equation.responses) > 1:
            _keep_margins(model, equation, targets, natural)
    return natural


def _named(key: str, known: Mapping[str, list[int]]) -> list[list[int]]:
    """The rows of each response in a name such as "y1 + y2 ~ z". No term means the intercept."""
    squeezed = {"".join(name.split()): rows for name, rows in known.items()}
    left, term = [*_TILDE.split(key, maxsplit=1), INTERCEPT][:2]
    found = []
    for response in [left] if "".join(key.split()) in squeezed else left.split("+"):
        name = f"{response.strip()} ~ {term.strip()}"
        if (short := "".join(name.replace("`", "").split())) not in squeezed:
            raise OptionError(
                f"The model has no coefficient '{name}'. {suggestion(name, known)} A term must be "
                "in the model text too, and the first class or category is the reference."
            )
        found.append(squeezed[short])
    return found


def _ordered(model: Model, item: str, by_level: Mapping[Any, Floats]) -> Floats:
    """(classes, categories), in the model's order."""
    stated = {label_key(level): values for level, values in by_level.items()}
    levels = model.categories[item]
    if len(by_level) != len(levels) or set(stated) != set(map(label_key, levels)):
        raise OptionError(f"Give the probabilities of '{item}' for exactly {listing(levels)}.")
    return np.transpose([stated[label_key(level)] for level in levels]) + _LEAST


def _intercepts(model: Model, item: str) -> list[int]:
    name = model.spec.variable(item).name
    return [
        model.position[Parameter((item,), (level,), INTERCEPT, ((name, k),))]
        for k in range(model.classes[name])
        for level in range(1, len(model.categories[item]))
    ]


def _logits(probabilities: Floats) -> Floats:
    return np.log(probabilities[:, 1:] / probabilities[:, :1]).ravel()


def _keep_margins(
    model: Model, equation: Equation, targets: Mapping[str, Floats], natural: Floats
) -> None:
    """A dependence shifts its items' probabilities. Proportional fitting shifts them back."""
    origin = np.eye(1, equation.column.max() + 1)  # every covariate at 0
    terms = equation.feature, equation.column, equation.index
    block = Block(equation.features, origin, *terms, np.eye(len(equation.cells)))
    for _ in range(2000):
        worst = 0.0
        for item, level in zip(equation.responses, equation.cells.T, strict=True):
            if item in targets:
                log = block.table(np.append(natural, 0.0), np.zeros(1, np.int64))[0]
                margin = np.exp(log[..., 0]) @ np.eye(level[-1] + 1)[level]
                natural[_intercepts(model, item)] += _logits(targets[item]) - _logits(margin)
                worst = max(worst, np.abs(margin - targets[item]).max())
        if worst < 1e-11:
            return
    raise OptionError(
        f"{listing(equation.responses)} depend on each other too strongly to have the stated "
        "probabilities. Weaken the dependence."
    )
