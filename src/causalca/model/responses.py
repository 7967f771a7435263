"""Each item and distal outcome on its scale: as declared, or else as its values show."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

import numpy as np

from causalca.arrays import Floats
from causalca.data.columns import Column, label_key
from causalca.errors import DataError, ModelError, listing
from causalca.model.encoding import MOST_CATEGORIES
from causalca.model.scales import SCALES, Numeric, Scale
from causalca.model.spec import Spec
from causalca.model.terms import quote

FEW_VALUES = 12


@dataclass(frozen=True)
class Response:
    kind: str  # the name of its scale
    levels: tuple[Any, ...] = ()  # if it is categorical
    mean: float = 0.0
    spread: float = 1.0  # its SD, if its scale has a variance
    by_class: bool = False  # whether its variance is

    @property
    def scale(self) -> Scale:
        return SCALES[self.kind]


def pooled(columns: Sequence[Column]) -> Column:
    """The same item at several waves, one after another, with every value that any of them has."""
    first = columns[0]
    if len(columns) == 1:
        return first
    # A wave at which the item was not asked says nothing about its type or its categories.
    asked = next((column for column in columns if len(column.values)), first)
    columns = [
        column if len(column.values) else replace(asked, name=column.name, codes=column.codes)
        for column in columns
    ]
    first = columns[0]
    if all(column.numeric for column in columns):
        values = np.unique(np.concatenate([column.values for column in columns]))
        codes = [np.append(np.searchsorted(values, c.values), -1)[c.codes] for c in columns]
        return replace(first, codes=np.concatenate(codes), values=values)
    names = {label_key(level): level for column in reversed(columns) for level in column.levels}
    order: TopologicalSorter[Any] = TopologicalSorter(dict.fromkeys(names, ()))
    for column in columns:
        for before, after in pairwise(map(label_key, column.levels)):
            order.add(after, before)
    try:
        levels = tuple(names[key] for key in order.static_order())
    except CycleError:
        raise DataError(
            f"The categories of {listing(c.name for c in columns)} are in different orders. Give "
            "them one."
        ) from None
    codes = [column.recode(levels) for column in columns]
    return Column(
        first.name,
        np.concatenate(codes),
        np.fromiter(levels, object),
        all(c.ordered for c in columns),
    )


def scale_of(spec: Spec, column: Column) -> Scale:
    name, count = column.name, len(column.values)
    if declared := spec.declared(name):
        return SCALES[declared.kind]
    if name in spec.nominal or not column.numeric or (column.whole and count <= FEW_VALUES):
        return SCALES["nominal"]
    if not column.whole:
        return SCALES["continuous"]
    *lines, last = (f"'{kind}: {quote(name)}'" for kind in reversed(SCALES))
    raise ModelError(
        f"'{name}' has {count} different whole numbers, so its scale is in doubt. Add one of the "
        f"lines {', '.join(lines)} or {last}."
    )


def is_numeric(spec: Spec, column: Column) -> bool:
    """Whether its scale is a count's or continuous, and so has no categories."""
    return isinstance(scale_of(spec, column), Numeric)


def describe(spec: Spec, column: Column, weights: Floats) -> Response:
    name, scale, declared = column.name, scale_of(spec, column), spec.declared(column.name)
    if len(column.values) < 2:
        raise DataError(
            f"'{name}' has only one answer among the people analysed. Leave it out or, if a blank "
            "means 'no', fill the blanks in."
        )
    if not isinstance(scale, Numeric):
        return Response(scale.name, _levels(column, scale, declared.order if declared else ()))
    known = column.codes >= 0
    x, weights = column.numbers()[known], weights[known]
    mean = float(np.average(x, weights=weights))
    scale.check(column, item=name in spec.items)
    if not scale.variance:
        return Response(scale.name, (), mean)
    spread = float(np.sqrt(np.average((x - mean) ** 2, weights=weights)))
    by_class = declared.by_class if declared else name in spec.distals
    return Response(scale.name, (), mean, spread, by_class)


def _levels(column: Column, scale: Scale, order: tuple[str, ...]) -> tuple[Any, ...]:
    name, count = column.name, len(column.values)
    if count > MOST_CATEGORIES:
        raise DataError(
            f"'{name}' has {count:,} categories, and the limit is {MOST_CATEGORIES}. Group them, "
            "or declare it continuous."
        )
    if order:
        column.recode(order)  # stops at a category that the order lacks
        own = {label_key(level): level for level in column.levels}
        stated = [
            own.get(label_key(level), int(level) if column.whole and level.isdecimal() else level)
            for level in order
        ]
        # A category that no one chose keeps its place on the scale, unless it is at an end.
        used = [i for i, level in enumerate(order) if label_key(level) in own]
        return tuple(stated[used[0] : used[-1] + 1])
    if scale.ranked and not (column.numeric or column.ordered) and count > 2:
        example = " < ".join(quote(str(level)) for level in column.levels[:8])
        raise ModelError(
            f"'{name}' is text, so its order is unknown. State it, lowest first, in the form: "
            f"{scale.name}: {quote(name)} = {example}"
        )
    return column.levels
