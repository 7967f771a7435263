"""The uncertainty of `dif="auto"`: direct effects that the search missed, or wrongly chose.

The constants that temper it were set by simulation, so that intervals cover at least 91% under
the DIF that is hardest to detect and at most 97% under none.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations
from math import comb

import numpy as np
from scipy.special import softmax

from causalca.arrays import Floats, Ints, weighted_square
from causalca.classes.search import Found
from causalca.classes.term_tests import Test
from causalca.data.sample import Sample
from causalca.inference.sandwich import Quantity, Sandwich, Stage, Weights

_TEMPERATURE = 4.0
_USUAL, _STEEP, _WIDEST = 0.08, 10.0, 0.8  # the margin's start, slope and limit
_SLAB = 3.0  # the prior SD of a direct effect that exists, in standard errors
_SUSPECTS, _TOGETHER = 8, 3  # sets of several missed effects come from the most suspect items


def of_rivals(rivals: Sequence[tuple[float, Floats]]) -> Floats:
    """The mean square of the moves to other sets, given each one's BIC gap and its move."""
    gaps, moves = map(np.array, zip(*(r for r in rivals if np.isfinite(r[1]).all()), strict=True))
    return (moves.T * softmax(-np.maximum(gaps, 0) / _TEMPERATURE)) @ moves


def of_missed(quantity: Quantity, searches: Iterable[Found], sample: Sample) -> Floats:
    """The posterior mean square of the bias from direct effects that were left out."""
    size = len(quantity.values)
    mean, spread = np.zeros(size), np.zeros((size, size))
    pairs = [(found, tests) for found in searches if found.room and (tests := _left_out(found))]
    if not pairs:
        return spread
    biases = _biases(quantity, [tests for _, tests in pairs], sample)
    for (found, tests), bias in zip(pairs, biases, strict=True):
        first, second = _posterior(found, tests)
        mean += bias @ first
        spread += bias @ (second - np.outer(first, first)) @ bias.T
    return spread + np.outer(mean, mean)


def with_margin(missed: Floats, sampling: Floats) -> Floats:
    """More variance in each direction in which `missed` is a larger share of `sampling` than usual.

    The posterior mean square alone is too small when weak DIF is in fact there.
    """
    values, vectors = np.linalg.eigh(np.nan_to_num(sampling))
    varies = values > max(1e-9 * values.max(initial=0), 1e-18)
    root, inverse = (vectors[:, varies] * values[varies] ** power for power in (0.5, -0.5))
    shares, axes = np.linalg.eigh(inverse.T @ missed @ inverse)
    return missed + weighted_square(root @ axes, (_STEEP * (shares - _USUAL)).clip(0, _WIDEST))


def _left_out(found: Found) -> list[Test]:
    tests = (test for term, test in found.tests.items() if term not in found.terms and test.df)
    return sorted(tests, key=lambda test: round(-test.gain, 4))


def _biases(quantity: Quantity, groups: Sequence[Sequence[Test]], sample: Sample) -> list[Floats]:
    """The quantity's bias for each standard error of each left-out effect.

    By Le Cam's third lemma, it is the covariance of the estimate with that effect's score.
    """
    loadings = [np.vstack([t.own * t.inflation**0.5 for t in tests]) for tests in groups]

    def scores(rows: Ints) -> Floats:
        pairs = zip(groups, loadings, strict=True)
        return np.hstack([tests[0].scores(rows) @ own.T for tests, own in pairs])

    size, ends = len(quantity.values), np.cumsum([len(own) for own in loadings])
    probe = Stage(scores, Weights(np.ones(len(sample))), np.eye(ends[-1]))
    jacobians = {s: np.pad(j, ((0, ends[-1]), (0, 0))) for s, j in quantity.jacobians().items()}
    jacobians[probe] = np.eye(size + ends[-1])[:, size:]
    # DIF acts on each person, so the design has no part in this covariance.
    both = Sandwich(jacobians, replace(sample, strata=None, clusters=None)).covariance(jacobians)
    return np.split(np.nan_to_num(both[:size, size:]), ends[:-1], axis=1)


def _posterior(found: Found, tests: Sequence[Test]) -> tuple[Floats, Floats]:
    """The first and second moments of the left-out effects, in standard errors.

    The score tests give a normal likelihood. Every number of items with DIF that the search allows
    is equally likely beforehand.
    """
    root = np.vstack([test.root for test in tests])
    value = np.concatenate([test.value / test.inflation**0.5 for test in tests])
    # A last, empty dimension pads every term to the same number.
    information, value = np.pad(root @ root.T, (0, 1)) * _SLAB**2, np.append(value, 0.0) * _SLAB
    places = np.full((len(tests), max(test.df for test in tests)), -1)
    places[np.arange(places.shape[1]) < [[test.df] for test in tests]] = np.arange(len(root))
    chosen, total = len(found.terms), len(found.terms) + len(tests)
    logs, parts = [np.array([-np.log(comb(total, chosen))])], []
    for size in range(1, min(found.room, _TOGETHER, len(tests)) + 1):
        among = range(len(tests) if size == 1 else min(len(tests), _SUSPECTS))
        own = places[list(combinations(among, size))].reshape(-1, size * places.shape[1])
        precision = information[own[:, :, None], own[:, None]] + np.eye(own.shape[1])
        covariance = np.linalg.inv(precision)
        means = (covariance @ value[own][..., None])[..., 0]
        evidence = (means * value[own]).sum(1) - np.linalg.slogdet(precision)[1]
        logs.append(evidence / 2 - np.log(comb(total, chosen + size)))
        parts.append((own, means, covariance + means[:, :, None] * means[:, None]))
    chances = np.split(softmax(np.concatenate(logs)), np.cumsum([*map(len, logs)])[:-1])
    first, second = np.zeros(len(value)), np.zeros(information.shape)
    for chance, (own, means, squares) in zip(chances[1:], parts, strict=True):
        np.add.at(first, own, chance[:, None] * means)
        np.add.at(second, (own[:, :, None], own[:, None]), chance[:, None, None] * squares)
    return _SLAB * first[:-1], _SLAB**2 * second[:-1, :-1]
