"""What can be wrong with a solution, in words."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np

from causalca.arrays import Floats
from causalca.classes.measurement import Reference
from causalca.classes.profiles import profile_labels, profile_units
from causalca.classes.step import Step
from causalca.engine.multistart import REPLICATED
from causalca.errors import EstimationError
from causalca.inference.estimates import VACUOUS, Estimates, probabilities

_DUPLICATE = 0.02  # no probability of two classes differs by more
_MOVED = 0.1


def check_converged(step: Step) -> None:
    if not step.maximum.converged:
        raise EstimationError(
            "The estimates did not settle, which happens when the data say too little about the "
            "model, or a variance shrinks to 0. Use fewer classes or terms, or prior=1."
        )


def check_unique(step: Step) -> None:
    """An effect needs one best solution."""
    check_converged(step)
    if step.maximum.flat:
        raise EstimationError(
            "Many different class probabilities fit these data equally well, so the effect is not "
            "identified. Classes may duplicate each other or, with modal assignment, no one in an "
            "arm may be assigned to one. Use fewer classes, proportional assignment, or prior=1."
        )


def about_search(step: Step) -> list[str]:
    search = step.search
    if search is None or search.reached >= min(REPLICATED - 1, len(search.values) + 1):
        return []
    return [
        f"Only one of {len(search.values)} starts reached the best log-likelihood, so a "
        "higher one may exist. Raise `starts`."
    ]


def about_replicates(settings: Mapping[str, Any]) -> list[str]:
    """With fewer, the extreme replicates fall inside the interval's ends."""
    count, enough = settings["replicates"], round(2 / (1 - settings["level"]))
    if not count or count >= enough:
        return []
    return [
        f"With only {count} bootstrap replicates the standard errors are rough, and intervals may "
        f"be too narrow. Raise `replicates` well above {enough}."
    ]


def about_classes(
    variable: str, labels: tuple, sizes: Floats, profiles: Floats, n: float
) -> list[str]:
    found = [
        f"Class {label} of '{variable}' is nearly empty ({size * n:.1f} people). Use fewer classes."
        for label, size in zip(labels, sizes, strict=True)
        if size < 3 / (n if n >= 30 else 1000)
    ]
    for a, b in combinations(range(len(labels)), 2):
        if np.abs(profiles[a] - profiles[b]).max() < _DUPLICATE:
            found.append(
                f"Classes {labels[a]} and {labels[b]} of '{variable}' are duplicates: their "
                "profiles are the same. Use fewer classes."
            )
    return found


def about_precision(variable: str, *chances: Estimates) -> list[str]:
    widths = (own["upper"] - own["lower"] for own in map(probabilities, chances))
    if not any((width > VACUOUS).any() for width in widths):
        return []
    return [
        f"The data say almost nothing about some class of '{variable}': the interval for its size, "
        "or for an item's probability, runs from about 0 to 1. Use fewer classes or more items."
    ]


def _movements(earlier: Reference, step: Step) -> Floats:
    """(classes, cells). Rounded, so that the last digits of convergence decide nothing."""
    gaps = earlier.gaps(step.model, step.profiles[earlier.variable][0])
    return np.abs(np.einsum("kkc->kc", gaps)).round(3)


def moved(earlier: Reference, step: Step) -> bool:
    return bool(_movements(earlier, step).max(initial=0) >= _MOVED)


def about_movement(earlier: Reference, step: Step, labels: tuple, since: str) -> list[str]:
    """Whether the classes kept their meaning."""
    if not moved(earlier, step):
        return []
    name, gaps = earlier.variable, _movements(earlier, step)
    k, column = np.unravel_index(gaps.argmax(), gaps.shape)
    own = profile_labels(earlier.model, name)
    same = len(own) == gaps.shape[1]
    where = f" on '{own[column][0]}'" if same else ""
    units = profile_units(earlier.model, name)[column] if same else 1.0
    return [
        f"The profiles of '{name}' moved {since}: class {labels[k]} by "
        f"{gaps.max() * units:.2f}{where}. Check that the classes still mean the same."
    ]
