"""Numbers the classes of untied waves alike, so that staying does not read as moving."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from causalca.classes.conditioning import descendants
from causalca.classes.measurement import Reference
from causalca.classes.profiles import best_match, profile_labels, profile_units
from causalca.data.columns import label_key
from causalca.model.spec import Spec

# The squared distance between matched classes, as a share of that between any two classes. At 0
# the profiles are the same, and at 1 they are unrelated.
_ALIKE = 0.5


def matched_waves(
    spec: Spec, shown: Mapping[str, Reference], settled: Collection[str]
) -> dict[str, Reference]:
    """Each variable with its classes in the order of the latest wave before it, if it has one.

    Two variables are waves if regressions link them, their items are parallel and their profiles
    are alike. The `settled` ones keep the order of an earlier fit.
    """
    matched: dict[str, Reference] = {}
    for name, own in shown.items():
        before = [] if name in settled else [e for e in matched if _linked(spec, e, name)]
        matched[name] = own
        for earlier in reversed(before):
            if order := _order_like(matched[earlier], own):
                theta = own.model.reorder(own.theta, name, order)
                matched[name] = replace(own, theta=theta, profiles=own.profiles[order])
                break
    return matched


def _linked(spec: Spec, first: str, second: str) -> bool:
    """Whether one descends from the other, or both from a third."""
    for name in spec.names:
        family = {name, *descendants(spec, name)}
        if family.intersection(spec.tied(first)) and family.intersection(spec.tied(second)):
            return True
    return False


def _order_like(earlier: Reference, later: Reference) -> list[int] | None:
    """The later variable's classes in the earlier one's order, or None if they are not waves."""
    if len(earlier.profiles) != len(later.profiles) or not _parallel(earlier, later):
        return None
    ours, theirs = _cells(earlier), _cells(later)
    shared = [cell for cell in ours if cell in theirs]
    first = earlier.profiles[:, [ours[cell] for cell in shared]]
    second = later.profiles[:, [theirs[cell] for cell in shared]]
    units = profile_units(earlier.model, earlier.variable)[[ours[cell] for cell in shared]]
    # Centred, because a shift of all classes alike says nothing about which is which.
    gaps = ((first - first.mean(0))[:, None] - (second - second.mean(0))) / units
    order, distances = best_match(gaps), (gaps**2).sum(2)
    between_matched = distances[np.arange(len(order)), order].mean()
    return order if between_matched < _ALIKE * distances.mean() else None


def _parallel(*waves: Reference) -> bool:
    """Whether the items have the same scales in turn. A wave may lack a rare category."""
    first, second = (
        [wave.model.responses[item] for item in wave.model.spec.variable(wave.variable).items]
        for wave in waves
    )
    if len(first) != len(second):
        return False
    for one, other in zip(first, second, strict=True):
        ours, theirs = set(map(label_key, one.levels)), set(map(label_key, other.levels))
        if one.scale.family != other.scale.family or not (ours <= theirs or theirs <= ours):
            return False
    return True


def _cells(wave: Reference) -> dict[tuple[int, object], int]:
    """The column of the profiles for each item's position and category."""
    items = wave.model.spec.variable(wave.variable).items
    labels = profile_labels(wave.model, wave.variable)
    return {(items.index(item), label_key(level)): j for j, (item, level) in enumerate(labels)}
