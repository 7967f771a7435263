"""Numbers the classes of untied waves alike, so that staying does not read as moving."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np

from causalca.classes.conditioning import descendants
from causalca.classes.measurement import Reference
from causalca.classes.profiles import best_match, profile_labels, profile_units
from causalca.data.columns import label_key
from causalca.model.responses import Response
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
    pairs = _item_pairs(earlier, later)
    if len(earlier.profiles) != len(later.profiles) or not pairs:
        return None
    if not all(_parallel(earlier.model.responses[a], later.model.responses[b]) for a, b in pairs):
        return None
    ours, theirs = _cells(earlier, [a for a, _ in pairs]), _cells(later, [b for _, b in pairs])
    shared = [cell for cell in ours if cell in theirs]
    first = earlier.profiles[:, [ours[cell] for cell in shared]]
    second = later.profiles[:, [theirs[cell] for cell in shared]]
    units = profile_units(earlier.model, earlier.variable)[[ours[cell] for cell in shared]]
    # Centred, because a shift of all classes alike says nothing about which is which.
    gaps = ((first - first.mean(0))[:, None] - (second - second.mean(0))) / units
    order, distances = best_match(gaps), (gaps**2).sum(2)
    between_matched = distances[np.arange(len(order)), order].mean()
    return order if between_matched < _ALIKE * distances.mean() else None


def _item_pairs(earlier: Reference, later: Reference) -> list[tuple[str, str]]:
    """The same question at each wave: by name, as in sleep_1 and sleep_2, or else by position."""
    first, second = (wave.model.spec.variable(wave.variable).items for wave in (earlier, later))
    ours, theirs = _by_stem(first), _by_stem(second)
    shared = [stem for stem in ours if stem in theirs]
    # Two unrelated scales can both be numbered from 1, so only words can show a dropped item.
    named = len(first) == len(second) or not any(stem.isdigit() for stem in shared)
    if named and len(shared) == min(len(first), len(second)):
        return [(ours[stem], theirs[stem]) for stem in shared]
    return list(zip(first, second, strict=True)) if len(first) == len(second) else []


def _by_stem(items: Sequence[str]) -> dict[str, str]:
    """Each item under its name, less the beginning and the end that all the names share."""

    def shared(names: Sequence[str]) -> int:
        columns = zip(*names, strict=False)
        return len(list(takewhile(lambda letters: len(set(letters)) == 1, columns)))

    start, end = shared(items), shared([item[::-1] for item in items])
    return {item[start : len(item) - end]: item for item in items}


def _parallel(one: Response, other: Response) -> bool:
    """Whether two items have the same scale. A wave may lack a rare category."""
    ours, theirs = set(map(label_key, one.levels)), set(map(label_key, other.levels))
    return one.scale.family == other.scale.family and (ours <= theirs or theirs <= ours)


def _cells(wave: Reference, items: Sequence[str]) -> dict[tuple[int, object], int]:
    """The column of the profiles for each category of these items, and the item's position."""
    return {
        (items.index(item), label_key(level)): j
        for j, (item, level) in enumerate(profile_labels(wave.model, wave.variable))
        if item in items
    }
