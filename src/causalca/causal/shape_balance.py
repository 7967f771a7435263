"""Whether weighting also balanced the confounders' squares, levels and products.

A logit that is linear in a confounder balances its mean almost exactly, whether or not the model is
right. So equal means show nothing about curves, or about categories that are coded as numbers.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from causalca.arrays import Floats
from causalca.data.columns import Column
from causalca.data.sample import Sample
from causalca.model.responses import FEW_VALUES

_LEVEL = 0.05  # the chance that any shape is shown although the weights are right
_MOST_SHOWN = 10
_BANDS = 5


class Feature(NamedTuple):
    """A number for each value of one column."""

    column: str
    level: Any
    values: Floats

    def at(self, sample: Sample) -> Floats:
        return self.values[sample.columns[self.column].codes]


class Shape(NamedTuple):
    """A row of the balance table: the product of its features."""

    name: str
    level: Any
    features: tuple[Feature, ...]

    def at(self, sample: Sample) -> Floats:
        return np.prod([feature.at(sample) for feature in self.features], axis=0)


def unbalanced_shapes(
    means: Sequence[Feature],
    sample: Sample,
    shares: Floats,
    pairs: Sequence[tuple[int, int]],
    limit: float,
) -> tuple[list[Shape], int]:
    """The shapes whose standardised difference passes both `limit` and chance; and how many tried.

    `means` are the features of the usual table. `shares` (stage, arm, rows) are each person's
    share of an arm, before and after weighting.
    """
    people = sample.frequencies
    centred = []
    for feature in means:
        mean = np.average(feature.at(sample), weights=people)
        centred.append(feature._replace(values=feature.values - mean))
    shapes, features = _shapes(centred, sample)
    if not shapes:
        return [], 0
    x = np.array([np.ones(len(sample)), *(feature.at(sample) for feature in features)])
    first, second = np.array(list(shapes)).T

    def sums(weights: Floats) -> tuple[Floats, Floats]:
        """Of each shape, and of its square."""
        partners = x[: len(centred) + 1].T
        totals, squares = (x * weights) @ partners, (x**2 * weights) @ partners**2
        return totals[first, second], squares[first, second]

    spreads, after, noise = [], [], []
    for unweighted, weighted in zip(*shares, strict=True):
        mean, square = sums(unweighted * people)
        spreads.append(square - mean**2)
        after.append(mean := sums(weighted * people)[0])
        total, square = sums(weighted**2 * people)
        noise.append(square - 2 * mean * total + mean**2 * (weighted**2 @ people))
    critical, worst = -ndtri(_LEVEL / 2 / len(shapes) / len(pairs)), np.zeros(len(shapes))
    for t, c in pairs:
        gap = np.abs(after[t] - after[c])
        size = gap / np.sqrt(np.maximum((spreads[t] + spreads[c]) / 2, 1e-300))
        clear = gap**2 > critical**2 * (noise[t] + noise[c]) + 1e-18
        worst = np.maximum(worst, size * clear)
    listed = list(shapes.values())
    order = np.argsort(-worst.round(8), kind="stable")[:_MOST_SHOWN]
    return [listed[j] for j in sorted(order) if worst[j] > limit], len(shapes)


def _shapes(
    centred: Sequence[Feature], sample: Sample
) -> tuple[Mapping[tuple[int, int], Shape], list[Feature]]:
    """Each shape by the places of its two features, which count from 1; place 0 is a constant."""
    features, shapes = list(centred), {}
    for place, feature in enumerate(centred, 1):
        column = sample.columns[feature.column]
        if feature.level is None and len(column.values) > 2:
            shapes[place, place] = Shape(f"{column.name}^2", None, (feature, feature))
            for shape in _levels(column, sample.frequencies):
                features += shape.features
                shapes[len(features), 0] = shape
    for (i, first), (j, second) in combinations(enumerate(centred, 1), 2):
        if first.column != second.column:
            shapes[i, j] = Shape(f"{_name(first)}:{_name(second)}", None, (first, second))
    return shapes, features


def _name(feature: Feature) -> str:
    return feature.column if feature.level is None else f"{feature.column}[{feature.level}]"


def _levels(column: Column, people: Floats) -> Iterator[Shape]:
    """A number's values if they are few, and otherwise its fifths."""
    if len(column.values) <= FEW_VALUES:
        name, labels, band = f"C({column.name})", column.levels, np.arange(len(column.values))
    else:
        counts = np.bincount(column.codes, people, len(column.values))
        band = ((counts.cumsum() - counts / 2) / counts.sum() * _BANDS).astype(int)
        name, labels = f"fifth of {column.name}", tuple(range(1, _BANDS + 1))
    for code, label in enumerate(labels):
        if (band == code).any():
            yield Shape(name, label, (Feature(column.name, label, (band == code).astype(float)),))
