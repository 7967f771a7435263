"""Whether weighting made the arms alike."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from causalca.arrays import Floats, Ints, Mask, group_sums
from causalca.causal.arms import Arms
from causalca.causal.shape_balance import Feature, Shape, unbalanced_shapes
from causalca.data.sample import Sample
from causalca.errors import listing
from causalca.inference.estimates import Estimates
from causalca.inference.survey import degrees_of_freedom, total_variance

POOR_BALANCE = 0.1  # a standardised mean difference
_POOR_OVERLAP = 0.01  # a propensity score
NO_CHANCE = 1e-6
THIN = 0.01  # the share of people whom thin cells may leave with no counterpart in some arm
_AMPLE = 100  # degrees of freedom that count as infinite
_STAGES = ("before", "after")


class Exposure(NamedTuple):
    sample: Sample
    member: Floats  # (arms, rows): 1 in each person's arm, or their BCH weights for a class
    factors: Floats  # their inverse propensity weights, (rows,) or (arms, rows)
    scores: Floats  # (rows, arms)
    kept: Mask  # by trimming
    wanted: Mask  # in the target population


@dataclass
class Diagnostics:
    """Collects each imputed data set's scores, and reports their means."""

    arms: Arms
    confounders: Sequence[str]
    categorical: Sequence[str]
    shapes_checked: int = field(default=0, init=False)  # squares, levels and products
    _means: list[Floats] = field(default_factory=list)  # (stage, arm, row of the table)
    _variances: list[Floats] = field(default_factory=list)
    _errors: list[Floats] = field(default_factory=list)  # the covariance of the means
    _sizes: list[Floats] = field(default_factory=list)
    _people: Any = 0.0  # sums of each row's arm, scores and weight

    def add(self, exposure: Exposure) -> None:
        sample, member, factors, scores, kept, wanted = exposure
        f = sample.frequencies
        weights = np.array([member, member * factors]) * sample.weights
        shares = weights / (weights @ f)[..., None]
        features = self._features(sample)
        if not self._means:
            self._unbalanced, self.shapes_checked = unbalanced_shapes(
                features, sample, shares, self.arms.pairs, POOR_BALANCE
            )
        rows = [Shape(own.column, own.level, (own,)) for own in features] + self._unbalanced
        self._rows = [(row.name, row.level) for row in rows]
        x = np.reshape([row.at(sample) for row in rows], (-1, len(sample))).T
        means = (shares * f) @ x
        centre = means[0].mean(0)
        self._means.append(means)
        self._variances.append((shares * f) @ (x - centre) ** 2 - (means - centre) ** 2)

        def terms(rows: Ints) -> tuple[Floats, Floats]:
            parts = shares[:, :, rows, None] * (x[rows] - means[:, :, None])
            return parts.transpose(2, 0, 1, 3).reshape(len(rows), -1), np.zeros(())

        self._errors.append(
            total_variance(sample, terms, means.size)[0] if means.size else np.empty((0, 0))
        )
        extreme = wanted & (scores.min(1) < _POOR_OVERLAP)
        stranded = wanted & (scores.min(1) < NO_CHANCE)
        counts = [member @ people for people in (f, f * ~kept, f * extreme, f * stranded)]
        self._sizes.append(np.array([*counts, 1 / (shares[1] ** 2 @ f)]))
        self._people = self._people + np.column_stack([member.T, scores, (member * factors).sum(0)])
        self._sample = sample

    def _features(self, sample: Sample) -> list[Feature]:
        """Each numeric confounder, and each category of the others."""
        features = []
        for name in map(str, self.confounders):
            column = sample.columns[name]
            if column.numeric and name not in self.categorical:
                features.append(Feature(name, None, column.values))
            else:
                unit = np.eye(len(column.values))
                levels = [Feature(name, level, unit[j]) for j, level in enumerate(column.levels)]
                features += levels[1:] if len(levels) == 2 else levels
        return features

    def balance(self) -> pd.DataFrame:
        """Differences are standardised by the arms' pooled SD before weighting, at both stages."""
        df, names = degrees_of_freedom(self._sample), [name for name, _ in self._rows]
        pooled = Estimates.pool(
            [m.ravel() for m in self._means], np.mean(self._errors, 0), df, 0.95
        )
        means, variances = np.mean(self._means, 0), np.maximum(np.mean(self._variances, 0), 0)
        unit, tables = np.eye(means.size).reshape(*means.shape, means.size), []
        for t, c in self.arms.pairs:
            table: dict[str, Any] = {"treated": self.arms.levels[t], "control": self.arms.levels[c]}
            table |= {"confounder": names, "level": pd.array([v for _, v in self._rows], object)}
            for s, stage in enumerate(_STAGES):
                gaps = unit[s, t] - unit[s, c]
                tests = {
                    n: pooled.linear(gaps[np.array(names) == n]).wald()["p"] for n in set(names)
                }
                with np.errstate(divide="ignore", invalid="ignore"):
                    columns = {
                        "mean_treated": means[s, t],
                        "mean_control": means[s, c],
                        "sd_treated": np.sqrt(variances[s, t]),
                        "sd_control": np.sqrt(variances[s, c]),
                        "smd": (means[s, t] - means[s, c]) / np.sqrt(variances[0, [t, c]].mean(0)),
                        "variance_ratio": variances[s, t] / variances[s, c],
                        "p": np.array([tests[name] for name in names]),
                    }
                table |= {f"{key}_{stage}": values for key, values in columns.items()}
            tables.append(pd.DataFrame(table))
        return pd.concat(tables, ignore_index=True)

    def sample_sizes(self) -> pd.DataFrame:
        n, trimmed, _, _, effective = np.mean(self._sizes, 0)
        return pd.DataFrame(
            {"arm": self.arms.levels, "n": n, "trimmed": trimmed, "effective": effective}
        )

    def degrees(self) -> float:
        """Satterthwaite's, for a difference of weighted means: few, if a few weights dominate.

        The sandwich then rests on those few people, and varies as much as a small sample's.
        """
        f, weights = self._sample.frequencies, self._people[:, -1]
        shares = self._people[:, : len(self.arms.levels)].T * weights
        parts = ((shares / (shares @ f)[:, None]) ** 2).sum(0)
        excess = f @ parts**2 / (f @ parts) ** 2 - 1 / _AMPLE
        return float(1 / excess) if excess > 0 else np.inf

    def propensity(self, index: pd.Index) -> pd.DataFrame:
        """For the rows analysed. `score` is the chance of the treated arm."""
        sample, levels = self._sample, self.arms.levels
        rows, which = np.unique(sample.rows, return_inverse=True)
        f = np.bincount(which, sample.frequencies)
        mean = group_sums(which, self._people * sample.frequencies[:, None], len(rows))
        mean /= f[:, None] * len(self._means)
        arm, scores = mean[:, : len(levels)].argmax(1), mean[:, len(levels) : -1]
        treated = {t for t, _ in self.arms.pairs}
        # With no single treated arm, each person's score is for the arm that they are in.
        shown = treated.pop() if len(treated) == 1 else arm
        table = {
            "arm": pd.Index(levels).take(arm),
            "people": f,
            "score": scores[np.arange(len(rows)), shown],
            "weight": mean[:, -1],
        }
        if len(levels) > 2:
            table |= {f"score[{level}]": scores[:, a] for a, level in enumerate(levels)}
        return pd.DataFrame(table, index[rows])

    def doubts(self, balance: pd.DataFrame, weighted: bool) -> list[str]:
        n, trimmed, extreme, stranded, _ = np.mean(self._sizes, 0).sum(1)
        found, size = [], balance["smd_after"].abs()
        if weighted and (size > POOR_BALANCE).any():
            poor = dict.fromkeys(balance["confounder"][size > POOR_BALANCE])
            found.append(
                f"Poor balance: after weighting, the arms still differ in {listing(poor)} (largest "
                f"standardised difference {size.max():.2f}). Add curves or products of them to "
                "`confounders` or `propensity_model`, or use adjust='aipw'."
            )
        if extreme > 0.01 * n:
            found.append(
                f"Poor overlap: {extreme:,.0f} people have less than a 1% chance of some arm, so a "
                "few weights carry much of the estimate. Consider `trim` or another estimand."
            )
        elif stranded >= 0.5:
            found.append(
                f"{stranded:,.0f} people have next to no chance of some arm, so no one there "
                "stands for them. Merge the rare categories of the confounders."
            )
        if trimmed:
            found.append(
                f"Trimming left out {trimmed:,.0f} people; the effect is for those who remain."
            )
        return found
