"""Numbers that look like codes for no answer, such as -9 or 999.

A number is suspect if surveys use it as a code and the rest of its column does not explain it. The
functions take a column's sorted distinct `values` and the number of people at each, `counts`.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from scipy.special import chdtrc, pdtrc

from causalca.arrays import Floats, Mask

FEW_VALUES = 12  # more are unlikely to be categories

# 7, 8, 9; 66, 777, 5555; 95 to 99, 996, 9998; and the same with decimals, as in 99.9.
_USUAL_DIGITS = re.compile(r"[789]|5{3,}|6{2,}|7{2,}|8{2,}|9+[5-9]|9{2,}[0-4]")
_INTEGER_LIMITS = (-(2**63), -(2**31), 1 - 2**31, -(2**15), 2**15 - 1, 2**31 - 1)
_FLOAT_LIMIT = 1e30  # programs store a missing value as a number near the largest float
_TAIL = 20  # people who show how a column thins out
_NEIGHBOURS = 10  # values on each side of a heap
_HEAP = 5  # people; fewer may share a value by chance
_RARE = 1e-4  # a chance that is too small to be a coincidence
_Z = 3.5  # the same in standard errors


def is_usual_code(value: float) -> bool:
    if value in _INTEGER_LIMITS or abs(value) > _FLOAT_LIMIT:
        return True
    if value in range(-9, 0):
        return True
    # Seven digits are all that single precision holds of a code such as 99.9.
    digits = f"{abs(value):.7g}".replace(".", "") if value % 1 else f"{abs(value):.0f}"
    if value % 1 and (abs(value) < 9 or len(set(digits)) > 1):
        return False
    return _USUAL_DIGITS.fullmatch(digits) is not None


def suspect_codes(values: Floats, counts: Floats) -> list[float]:
    """The usual codes that lie apart from the other values, or that too many people share.

    Negative numbers that adjoin 0 are left to `adjoining_negatives`.
    """
    usual = _usual(values, counts)
    if not usual.any():
        return []
    if np.array_equal(values, -values[::-1]) and often_negative(values, counts):
        return []  # a scale such as -2, -1, 1, 2
    suspect = usual & ((np.abs(values) >= 2**31 - 1) | _inner_heaps(values, counts, usual))
    # Codes at one end widen the column's range, and so can hide those at the other.
    for _ in range(2):
        upward = np.flatnonzero(~suspect)
        high = _codes_at_top(values[upward], counts[upward], (usual & (values > 0))[upward])
        suspect[upward[high]] = True
        downward = np.flatnonzero(~suspect)[::-1]
        low = _codes_at_top(-values[downward], counts[downward], (usual & (values < 0))[downward])
        suspect[downward[low]] = True
    rest = np.flatnonzero(~suspect)
    if _negatives_are_codes(values[rest], counts[rest], usual[rest]):
        suspect |= values < 0
    return values[suspect].tolist()


def _usual(values: Floats, counts: Floats) -> Mask:
    """Only the ends of a long column, and its heaps, are worth a look."""
    usual = np.zeros(len(values), bool)
    position = np.arange(len(values))
    at_an_end = (position < _TAIL) | (position >= len(values) - _TAIL)
    for at in np.flatnonzero(at_an_end | (counts >= 2 * _HEAP)):
        usual[at] = is_usual_code(float(values[at]))
    return usual


def often_negative(values: Floats, counts: Floats) -> bool:
    """More often than people fail to answer, as a rule."""
    return bool(counts[values < 0].sum() >= counts.sum() / 4)


def _inner_heaps(values: Floats, counts: Floats, usual: Mask) -> Mask:
    """Codes amid the real values, such as a body weight of 99, that dwarf all their neighbours.

    People round to 95 or 100 as readily as to 99, so a real heap has others near it.
    """
    heaps = np.zeros(len(values), bool)
    if len(values) <= 2 * FEW_VALUES:
        return heaps
    for at in np.flatnonzero(usual & ((values < 0) | (values >= 97))):
        if usual[:at].all() or usual[at:].all():  # at an end, where it may be a top or bottom code
            continue
        near = slice(max(at - _NEIGHBOURS, 0), at + _NEIGHBOURS + 1)
        ordinary = (~usual[near] | (values[near] == 95)) & (values[near] != 0)
        heaps[at] = _too_many(counts[at], 2 * counts[near][ordinary].max(initial=1))
    return heaps


def _codes_at_top(values: Floats, counts: Floats, usual: Mask) -> Mask:
    """The usual codes at the top of a column, from the first that does not belong to it."""
    first = len(values)
    while first > 2 and usual[first - 1]:
        first -= 1
    for at in range(first, len(values)):
        below = values[:at], counts[:at]
        if _lies_apart(*below, values[at], counts[at:].sum()):
            return np.arange(len(values)) >= at
        if _exceeds_tail(*below, values[at], counts[at]):
            return np.arange(len(values)) >= at
    return np.zeros(len(values), bool)


def _lies_apart(values: Floats, counts: Floats, code: float, people: float) -> bool:
    """Whether the gap between the highest of `values` and `people` at or above `code` is too wide.

    In an exponential tail with scale s, the gap below the top k people exceeds g with probability
    exp(-k g / s) (the Renyi representation of order statistics).
    """
    step = float(np.diff(values[-4:]).max())
    gap = code - values[-1]
    if gap < 2 * step or (step > 1 and gap == 2 * step):  # as in 1, 3, 5, 7 or 1, 2, 4, 8
        return False
    # A count trails off with gaps, whereas a scale ends with many people at its last value.
    most_at_edge = _TAIL if gap == 2 else 2 * _HEAP
    trails_off = counts[-1] < min(most_at_edge, counts.sum() / 8) and people < _HEAP
    if len(values) <= FEW_VALUES and not trails_off:
        return True
    if abs(code) >= 9999:  # even a heavy tail seldom hits so long a code
        return True
    in_tail = np.cumsum(counts[::-1])[::-1] - counts < _TAIL
    tail, tail_counts = values[in_tail], counts[in_tail]
    scale = max(np.average(tail - tail[0], weights=tail_counts), step)
    density = tail_counts.sum() / (tail[-1] - tail[0] + step)
    # A heap, such as a top code, makes a gap no less likely than the density below it does.
    rate = min(people / scale, density)
    return rate * (gap - step) > -np.log(_RARE)


def _exceeds_tail(values: Floats, counts: Floats, code: float, people: float) -> bool:
    """Whether more people are at `code` than top-coding there would collect.

    If the last two tenths of the range hold b and then a people, and the decline goes on, then
    a r / (1 - r) lie beyond them, with r = a / b.
    """
    if len(values) <= FEW_VALUES or abs(code) in range(10):
        return False
    tenth = (code - values[0]) / 10
    last = counts[values >= code - tenth].sum() + 1
    before = counts[(values >= code - 2 * tenth) & (values < code - tenth)].sum() + 1
    if last < _HEAP:  # too few to show a decline
        return _too_many(people, 3 * last)
    ratio = last / before * np.exp(2 * np.sqrt(1 / last + 1 / before))  # its upper limit
    return ratio < 1 and _too_many(people, 3 * last * ratio / (1 - ratio))


def _negatives_are_codes(values: Floats, counts: Floats, usual: Mask) -> bool:
    """Whether the column's only negative numbers are usual codes, and no tail that crosses 0."""
    negative = values < 0
    if not negative.any() or not usual[negative].all() or (~negative).sum() < 2:
        return False
    if (values % 1).any():  # a tail of decimals would not keep to whole numbers
        return counts[negative].sum() > 2
    step = -values[negative][-1]
    if step > 1 and not (values % step).any():  # such as -5, 0, 5, 10
        return False
    people = Counter(dict(zip(values.tolist(), counts.tolist(), strict=True)))
    if len(values) <= FEW_VALUES and not people[0]:  # such as -1 below 1 to 5
        return bool(people[1])
    if people[0] >= 2 * _HEAP and not people[-1]:  # the column stops at 0
        return len(values) > FEW_VALUES or bool(people[1])
    if values[-1] <= -2 * max(values[0], -9):  # a scale that is centred near 0
        return False
    # A real tail declines from each whole number to the next, and has a counterpart above 0.
    return any(
        _too_many(people[value], 1.5 * min(people[value + 1], 2 * people[-value]) + 0.5)
        for value in values[negative].tolist()
    )


def _too_many(people: float, expected: float) -> bool:
    """Whether a Poisson count with this mean would hardly ever be so large."""
    return people >= _HEAP and pdtrc(round(people) - 1, expected) < _RARE


def adjoining_negatives(values: Floats) -> list[float]:
    """-1, or -2 and -1, where they could be either codes or the low end of a scale.

    0/1 answers with -1 for no answer have the same values as a scale of worse, same and better.
    """
    negatives = values[values < 0].tolist()
    if negatives not in ([-1], [-2, -1]) or (values % 1).any() or not np.isin([0, 1], values).all():
        return []
    centred = 1 < values[-1] <= 2 * len(negatives) and len(negatives) > 1
    return [] if centred else negatives


def shaped_like_a_scale(values: Floats, counts: Floats) -> bool:
    """Whether the numbers of people at -1, 0 and 1 suit a scale that has `adjoining_negatives`."""
    minus_one, zero, one = (counts[values == value].sum() for value in (-1, 0, 1))
    if often_negative(values, counts):
        return True
    if len(values) > 3 and not _too_many(counts.max(), 1.5 * counts.min()):  # flat
        return True
    if values[0] == -2:
        return values[-1] > 1 and counts[0] < minus_one
    if values[-1] <= 2:  # about as many on each side of 0
        return minus_one > 0.4 * one and not _too_many(one, 1.3 * minus_one)
    thin = minus_one < max(0.03 * counts.sum(), _HEAP)
    return thin and zero < one and not _too_many(minus_one, 1.5 * zero * zero / one)


def negatives_fall_at_random(items: Sequence[Floats]) -> bool:
    """Whether items that go together in their positive answers do not in their negative ones.

    Each is judged by n times the sum of squared correlations between items, which under
    independence is chi-squared with one degree of freedom for each pair.
    """
    pairs = len(items) * (len(items) - 1) / 2
    if pairs < 3:
        return False

    def chi_squared(chosen: Mask, known: Mask) -> float:
        share = chosen.sum(axis=1, keepdims=True) / known.sum(axis=1, keepdims=True)
        z = known * (chosen - share) / np.sqrt(share * (1 - share))
        people = known.astype(float) @ known.T
        return float(np.triu((z @ z.T) ** 2 / np.maximum(people, 1), 1).sum())

    answers = np.array(items)
    negative = chi_squared(answers < 0, ~np.isnan(answers))
    positive = chi_squared(answers > 0, answers >= 0)
    unrelated = chdtrc(pairs, negative) > 0.01 and negative - pairs < (positive - pairs) / 4
    return bool(unrelated and chdtrc(pairs, positive) < _RARE)


def continues_the_scale(comparisons: Sequence[tuple[float, float]]) -> bool | None:
    """The verdict of `place_of_negatives` over like columns, or None if they do not tell.

    The z values are combined as their sum over the root of their number (Stouffer's method).
    """
    if not comparisons:
        return None
    short_of_zero, beyond_average = np.sum(comparisons, axis=0) / np.sqrt(len(comparisons))
    if short_of_zero > _Z:
        return False
    # Between the two, skipping may just be commoner in the lowest class.
    if beyond_average > 2 and short_of_zero < 0:
        return True
    return None


def place_of_negatives(answers: Floats, others: Iterable[Floats]) -> tuple[float, float] | None:
    """Two z values: how far people with negative `answers` fall short of those who answered 0,
    and how far they lie beyond the average, on whatever the answers are related to.

    People at the low end of a real scale are like those at 0, or beyond them. People who gave no
    answer are nearer the average. `others` are further columns, with NaN where unknown. None
    means that none of them is related.
    """
    negative, zero, positive = answers < 0, answers == 0, answers > 0
    score = np.zeros(len(answers))  # high for people like those who answered 0
    informed = np.zeros(len(answers))
    for other in others:
        known = ~np.isnan(other)
        z = _z_of_difference(other[zero & known], other[positive & known])
        if abs(z) > 2:
            answered = other[(zero | positive) & known]
            score[known] += z * (other[known] - answered.mean()) / answered.std()
            informed[known] += abs(z)
    used = informed > 0
    if not used.any():
        return None
    if not (negative & used).any():  # they have none of the related answers either
        return np.inf, 0.0
    score[used] /= informed[used]
    return (
        _z_of_difference(score[zero & used], score[negative & used]),
        _z_of_difference(score[negative & used], score[(zero | positive) & used]),
    )


def _z_of_difference(first: Floats, second: Floats) -> float:
    """The difference in means over its standard error, if both groups have one distribution."""
    if not len(first) or not len(second) or not (spread := np.concatenate([first, second]).std()):
        return 0.0
    return float(
        (first.mean() - second.mean()) / spread / np.sqrt(1 / len(first) + 1 / len(second))
    )
