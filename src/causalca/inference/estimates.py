"""Estimates with their uncertainty: Rubin's rules, the delta method, intervals and tests."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from scipy import special

from causalca.arrays import Floats, Ints, Mask
from causalca.inference.effective_df import ClusterShares, SavedDegrees
from causalca.model.scales import FAMILIES, Scale, bounds

COLUMNS = ["estimate", "se", "lower", "upper"]
AT_BOUNDARY = 1e-7  # a probability this close to 0 or 1 is there
VACUOUS = 0.95  # the width of an interval for a probability that rules almost nothing out
_FARTHEST = 2.5  # times the reach of a symmetric interval; about the exact limit for one event
_FEWEST_DRAWS = 10  # beyond a percentile that is read from them
# Each link, its inverse and its derivative.
LINKS: dict[str, tuple] = {
    "identity": (np.positive, np.positive, np.ones_like),
    "log": (np.log, np.exp, np.reciprocal),
    "logit": (special.logit, special.expit, lambda p: 1 / (p * (1 - p))),
}


@dataclass(frozen=True, eq=False)
class Estimates:
    """The variances are matrices, or only their diagonals, and NaN if they were not asked for."""

    values: Floats
    within: Floats
    between: Floats  # imputations, already multiplied by 1 + 1/m
    imputations: int = 1
    df: float = np.inf  # with complete data
    level: float = 0.95
    replicates: Floats | None = None  # each bootstrap replicate less its data set's estimate
    clusters: ClusterShares | SavedDegrees | None = None  # which may leave a value fewer than `df`
    nominal: Floats | None = None  # under a survey design, the covariance that ignores it

    @classmethod
    def pool(cls, values: Sequence[Floats], within: Floats, df: float, level: float) -> Estimates:
        m, mean = len(values), np.mean(values, axis=0)
        between = spread(np.array(values) - mean, within.ndim == 2) * (1 + 1 / m) / max(m - 1, 1)
        return cls(mean, within, between, m, df, level)

    @property
    def covariance(self) -> Floats:
        return self.within + self.between

    @property
    def se(self) -> Floats:
        return np.sqrt(np.maximum(_diagonal(self.covariance), 0.0))

    def map(self, values: Floats, jacobian: Floats) -> Estimates:
        """The delta method."""
        within, between = (jacobian @ part @ jacobian.T for part in (self.within, self.between))
        clusters = self.clusters and self.clusters.map(jacobian)
        nominal = None if self.nominal is None else jacobian @ self.nominal @ jacobian.T
        return replace(
            self,
            values=values,
            within=within,
            between=between,
            replicates=None,
            clusters=clusters,
            nominal=nominal,
        )

    def deviations(self, draws: int, seed: int) -> Floats:
        """Draws of the estimates' error: the bootstrap's own, or else normal ones."""
        size = len(self.values)
        if self.replicates is not None:
            return self.replicates + _normal(len(self.replicates), size, seed) @ square_root(
                self.between
            )
        if np.isnan(self.within).any():
            return np.full((1, size), np.nan)
        half = _normal(-(-draws // 2), size, seed) @ square_root(self.covariance)
        return np.vstack([half, -half])  # opposite pairs steady the tails

    def percentiles(self, draws: Floats, null: float) -> dict[str, Floats]:
        """lower, upper and p from draws (draws, values), widened for few degrees of freedom."""
        df, n = self.degrees, len(draws)
        critical = special.stdtrit(df, (1 + self.level) / 2)
        # Few degrees of freedom call for a tail that the draws do not reach; it is extrapolated.
        farthest = max(-special.ndtri(_FEWEST_DRAWS / (n + 1)), special.ndtri((1 + self.level) / 2))
        if not self.clusters:
            farthest = np.inf
        tail = special.ndtr(-np.minimum(critical, farthest))
        stretch = np.maximum(critical / farthest, 1)
        ordered, each = np.sort(draws, axis=0), np.arange(draws.shape[1])
        place = np.nan_to_num(tail * (n + 1) - 1).clip(0, n - 1).round().astype(int)
        # A few bootstrap replicates can all fall on one side of the estimate.
        ends = (
            np.minimum(ordered[place, each], self.values),
            np.maximum(ordered[n - 1 - place, each], self.values),
        )
        beyond = np.minimum((draws <= null).sum(0), (draws >= null).sum(0))
        z = -special.ndtri(np.minimum((beyond + 1) / (n + 1), 0.5))
        # Ratios, whose null is 1, are stretched on the log scale.
        forward, back, _ = LINKS["log" if null else "identity"]
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            centre = forward(self.values)
            reach = [forward(end) - centre for end in ends]
            found = {
                key: np.where(stretch > 1, back(centre + stretch * own), end)
                for key, end, own in zip(("lower", "upper"), ends, reach, strict=True)
            }
            nearer = np.where(centre > 0, *reach)
            z = np.where(z > farthest, farthest * np.abs(centre / nearer), z)
        p = 2 * special.stdtr(df, -z)
        found["p"] = p
        return {key: np.where(np.isnan(self.se), np.nan, value) for key, value in found.items()}

    def linear(self, matrix: Floats) -> Estimates:
        return self.map(matrix @ self.values, matrix)

    def take(self, rows: Ints) -> Estimates:
        key = np.ix_(*[rows] * self.within.ndim)
        return replace(
            self,
            values=self.values[rows],
            within=self.within[key],
            between=self.between[key],
            clusters=self.clusters and self.clusters.take(rows),
            nominal=None if self.nominal is None else self.nominal[key],
        )

    def holding(self, held: Mask) -> Estimates:
        """With no variance for the values that are `held` at a boundary."""
        keep = np.outer(~held, ~held) if self.within.ndim == 2 else ~held
        clusters = self.clusters
        if isinstance(clusters, ClusterShares):
            loadings, sandwich = clusters.loadings * ~held[:, None], clusters.sandwich * keep
            clusters = replace(clusters, loadings=loadings, sandwich=sandwich)
        return replace(
            self, within=self.within * keep, between=self.between * keep, clusters=clusters
        )

    def _missing_share(self) -> Floats:
        return (_diagonal(self.between) / np.maximum(self.se**2, 1e-300)).clip(0, 1 - 1e-9)

    def _degrees(self, share: Floats, complete: Floats | float) -> Floats:
        """Barnard and Rubin (1999), from the degrees of freedom with `complete` data."""
        complete = np.minimum(complete, self.df)
        if self.imputations == 1:
            return np.full(np.shape(share), np.minimum(complete, 1e12))
        observed = (1 - 2 / (self.df + 3)) * self.df * (1 - share)
        if self.clusters:
            # Their discount would take a third off 3 degrees of freedom with nothing missing.
            observed = complete
        least = np.minimum(complete, 1)
        return np.maximum(1 / (share**2 / (self.imputations - 1) + 1 / observed + 1e-12), least)

    @cached_property
    def complete_degrees(self) -> Floats:
        """Each value's degrees of freedom if nothing had been imputed."""
        if not self.clusters:
            return np.full(len(self.values), self.df)
        return np.minimum(self.clusters.degrees(_diagonal(self.within)), self.df)

    @property
    def degrees(self) -> Floats:
        return self._degrees(self._missing_share(), self.complete_degrees)

    @property
    def missing_information(self) -> Floats:
        share, df = self._missing_share(), self.degrees
        return share + (1 - share) * 2 / (df + 3)

    def columns(self, link: str = "identity", null: float | None = None) -> dict[str, Floats]:
        """estimate, se, lower and upper, and p if there is a `null` value to test."""
        x, se, df = self.values, self.se, self.degrees
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            forward, back, slope = LINKS[link]
            centre, width = forward(x), np.where(se == 0, 0.0, se * slope(x))
            reach = special.stdtrit(df, (1 + self.level) / 2) * width
            out = {
                "estimate": x,
                "se": se,
                "lower": back(centre - reach),
                "upper": back(centre + reach),
            }
            if null is not None:
                z = (centre - forward(null)) / width
                out["p"] = np.where(se > 0, 2 * special.stdtr(df, -np.abs(z)), np.nan)
        return out

    def wald(self) -> dict[str, float]:
        """The test that all values are 0, in as many directions as they vary."""
        test = self.hotelling()
        return {key: test[key] for key in ("statistic", "df", "p")}

    def hotelling(self) -> dict[str, float]:
        """`wald`, with the F test behind its p: statistic / scale / df is F(df, denominator_df)."""
        if np.isnan(self.covariance).any():
            return dict.fromkeys(("statistic", "df", "p", "scale", "denominator_df"), np.nan)
        # In units of its own standard error, unless a value is held at a boundary.
        se = np.where(self.se > 1e-12 * max(self.se.max(), 1e-8), self.se, np.inf)
        variances, vectors = np.linalg.eigh(self.covariance / np.outer(se, se))
        varies = variances > 1e-9
        root, df = vectors[:, varies] / np.sqrt(variances[varies]) / se[:, None], int(varies.sum())
        statistic = float(((self.values @ root) ** 2).sum())
        share = np.clip(np.trace(root.T @ self.between @ root) / max(df, 1), 0, 1 - 1e-9)
        # Hotelling's reference distribution allows for few clusters or imputations.
        complete = self.df
        if self.clusters and 0 < df <= self.df:
            tested = self.linear(root.T)
            assert tested.clusters
            complete = tested.clusters.joint_degrees(tested.values, tested.within)
        degrees = float(self._degrees(share, complete))
        denominator = degrees - df + 1
        test = {"statistic": statistic, "df": df}
        if not df or df > self.df or denominator < (1e-3 if self.clusters else 1):
            return test | dict.fromkeys(("p", "scale", "denominator_df"), np.nan)
        scale = degrees / denominator
        p = float(special.fdtrc(df, denominator, statistic / scale / df))
        return test | {"p": p, "scale": scale, "denominator_df": denominator}


def at_boundary(estimates: Estimates, families: Sequence[str]) -> Estimates:
    """With the probabilities and mean counts that are at a boundary put exactly on it.

    They keep any real variance, such as a bootstrap's, and lose what is only rounding.
    """
    x, (least, most) = estimates.values, bounds(families)
    there = np.minimum(x - least, most - x) < AT_BOUNDARY
    held = there & (estimates.se < 100 * AT_BOUNDARY)
    return replace(
        estimates.holding(held), values=np.where(there, np.where(x < least + 0.5, least, most), x)
    )


def probabilities(estimates: Estimates) -> dict[str, Floats]:
    return _bounded(at_boundary(estimates, ["categorical"]), FAMILIES["categorical"])


def _bounded(estimates: Estimates, scale: Scale) -> dict[str, Floats]:
    """Intervals on the link's scale, reined in near a boundary, where they would span all of it."""
    x, columns, (least, most) = estimates.values, estimates.columns(scale.link), scale.bounds
    if np.isinf(least):
        return columns
    reach, edge = estimates.columns()["upper"] - x, (x == least) | (x == most)
    lower = np.where(edge, x - reach, np.maximum(columns["lower"], x - _FARTHEST * reach))
    upper = np.where(edge, x + reach, np.minimum(columns["upper"], x + _FARTHEST * reach))
    if np.isinf(most):
        # Classification error gives a mean count of 0 a variance, which the log scale would hide.
        lower = np.where(x - reach < least, least, lower)
    return columns | {"lower": lower.clip(least, most), "upper": upper.clip(least, most)}


def means(estimates: Estimates, families: Sequence[str]) -> dict[str, Floats]:
    """Columns for a mix of probabilities and means, each with its interval on its own scale."""
    columns = {key: np.empty(len(families)) for key in COLUMNS}
    for family in set(families):
        rows = np.flatnonzero(np.array(families) == family)
        own = at_boundary(estimates.take(rows), [family])
        for key, values in _bounded(own, FAMILIES[family]).items():
            columns[key][rows] = values
    return columns


def spread(deviations: Floats, joint: bool) -> Floats:
    """Sums of products over the rows, or only the sums of squares."""
    return deviations.T @ deviations if joint else (deviations**2).sum(0)


@lru_cache(maxsize=2)
def _normal(draws: int, size: int, seed: int) -> Floats:
    return np.random.default_rng([seed, 4]).standard_normal((draws, size))


def square_root(covariance: Floats) -> Floats:
    values, vectors = np.linalg.eigh(np.nan_to_num(covariance))
    return (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T


def _diagonal(variance: Floats) -> Floats:
    return variance.diagonal() if variance.ndim == 2 else variance
