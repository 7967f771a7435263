"""All that is known about each scale of an item or outcome. Other modules look it up here."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from math import inf, log

import numpy as np

from causalca.arrays import Floats, Ints
from causalca.data.columns import Column
from causalca.engine.family import Family
from causalca.engine.normal import Normal
from causalca.engine.poisson import Poisson
from causalca.errors import DataError, listing
from causalca.model.terms import quote

Arrays = tuple[Floats, Floats, Ints, Ints, Ints]  # the first fields of a `Family`
_LARGEST_COUNT = 1e7


class Scale:
    name: str  # in model text and saved files
    family: str  # of distributions, whose scales must agree on the next five
    link: str  # on which a mean or a probability gets its interval
    bounds: tuple[float, float]  # of that mean: 0 or -inf, and a whole number or inf
    contrasts: tuple[str, ...]  # of two arms; the difference comes first
    coefficients: str  # what a report calls them
    ratio = ""  # and a ratio of two arms
    note: str  # above a table of coefficients
    linear = ""  # the name of its one linear predictor; empty if each category has its own
    ranked = False  # its categories have an order, and predictors act on their rank
    variance = False  # is a parameter, which may differ by class
    joint = False  # `~~` can join it to others of its family
    whole = False  # any whole number is a real answer, even 99


class Numeric(Scale, ABC):
    """A scale without categories. `spread` is the response's SD if it has a `variance`, else 1."""

    @abstractmethod
    def check(self, column: Column, item: bool) -> None:
        """Refuse values that it cannot have."""

    @abstractmethod
    def intercept(self, mean: float, spread: float) -> float:
        """The linear predictor that gives this mean."""

    @abstractmethod
    def deviation(self, mean: float, spread: float) -> float:
        """A typical distance from the mean."""

    @abstractmethod
    def grid(self, low: float, high: float, largest: float, residual_sd: float) -> Floats:
        """Evenly spaced values to sum a mediator over, if its means run from `low` to `high`."""

    @abstractmethod
    def block(self, arrays: Arrays, outcomes: Floats, spread: Floats) -> Family:
        """The engine's block for these responses."""


class Nominal(Scale):
    name, family = "nominal", "categorical"
    link, bounds, contrasts = "logit", (0.0, 1.0), ("difference", "ratio", "odds ratio")
    coefficients, ratio = "log odds", "Risk ratio"
    note = "Classes and categories have log odds against the first."
    joint = True


class Ordinal(Nominal):
    name, linear, ranked = "ordinal", "rank", True
    note = (
        "Ordinal responses have intercepts as log odds against the first category; level 'rank' "
        "is the log odds of each category against the one below."
    )


class Count(Numeric):
    name = family = "count"
    link, bounds, contrasts = "log", (0.0, inf), ("difference", "ratio")
    coefficients, ratio = "log ratios of means", "Ratio of means"
    note, linear = "Counts have log means.", "log mean"
    whole = True

    def check(self, column: Column, item: bool) -> None:
        if not column.numeric:  # yet it has numbers, which are the codes of its labels
            raise DataError(
                f"'{column.name}' is declared a count, but has the labels "
                f"{listing(column.levels, 3)}. Use their codes, with read(path, labels=False) (on "
                "the command line, --no-labels)."
            )
        if not (column.whole and 0 <= column.values[0] <= column.values[-1] <= _LARGEST_COUNT):
            raise DataError(
                f"'{column.name}' is declared a count, but not all its values are whole numbers "
                f"from 0 to {_LARGEST_COUNT:,.0f}. Correct them, or declare it continuous."
            )

    def intercept(self, mean: float, spread: float) -> float:
        return log(mean)

    def deviation(self, mean: float, spread: float) -> float:
        return mean**0.5

    def grid(self, low: float, high: float, largest: float, residual_sd: float) -> Floats:
        return np.arange(0, max(largest, high + 8 * np.sqrt(high) + 8))

    def block(self, arrays: Arrays, outcomes: Floats, spread: Floats) -> Family:
        return Poisson(*arrays, outcomes)


class Continuous(Numeric):
    name = family = "continuous"
    link, bounds, contrasts = "identity", (-inf, inf), ("difference",)
    coefficients = "differences in means"
    note, linear = "Means, variances and covariances are in the data's own units.", "mean"
    variance = joint = True

    def check(self, column: Column, item: bool) -> None:
        if item and len(column.values) == 2:
            raise DataError(
                f"The item '{column.name}' has only two values, so a class could have no variance "
                f"on it. Use the line 'nominal: {quote(column.name)}'."
            )

    def intercept(self, mean: float, spread: float) -> float:
        return mean / spread

    def deviation(self, mean: float, spread: float) -> float:
        return spread

    def grid(self, low: float, high: float, largest: float, residual_sd: float) -> Floats:
        return np.arange(low - 6 * residual_sd, high + 6 * residual_sd, 0.6 * residual_sd)

    def block(self, arrays: Arrays, outcomes: Floats, spread: Floats) -> Family:
        return Normal(*arrays, outcomes, spread)


SCALES = {scale.name: scale for scale in (Nominal(), Ordinal(), Count(), Continuous())}
FAMILIES = {scale.family: scale for scale in reversed(SCALES.values())}  # the first of each


def bounds(families: Sequence[str]) -> Floats:
    """The least and the most that each mean can be: (2, families)."""
    return np.reshape([FAMILIES[family].bounds for family in families], (-1, 2)).T
