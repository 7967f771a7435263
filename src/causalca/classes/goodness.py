"""How well a model of categorical items fits their whole table."""

from collections import Counter
from math import prod

import numpy as np
from scipy import sparse
from scipy.special import chdtrc, xlogy

from causalca.arrays import Floats, Mask, distinct
from causalca.classes.binding import answers
from causalca.classes.step import Step

COLUMNS = ("df", "pearson", "pearson_p", "g_squared", "g_squared_p")
_MOST_CELLS = 5_000_000  # the patterns' possible completions, in all
_MOST_OVERLAPS = 1_000_000  # of sets of items answered, that are worth working through


class WholeTable:
    """The unrestricted model of the data in `step`, to hold others against.

    With missing items, each statistic is less the unrestricted model's own, which tests only
    whether they are missing completely at random (Fuchs, 1982).
    """

    def __init__(self, step: Step) -> None:
        model, bound, self.counts = step.model, step.bound, step.counts
        self.fitted: Floats | None = None
        if model.spec.covariates or len(model.categories) < len(model.responses):
            return
        codes = np.array(
            [answers(model, bound.columns[name], bound.example) for name in model.responses]
        )
        sizes = [len(levels) for levels in model.categories.values()]
        example, pattern = distinct(list((codes < 0).astype(np.int64)), len(self.counts))
        self.people = np.bincount(pattern, self.counts)[pattern]  # with the same items missing
        completions = np.where(codes < 0, np.array(sizes, float)[:, None], 1).prod(0)
        if not pattern.any() and (codes >= 0).all():
            self.fitted = self.counts / self.counts.sum()
        elif prod(sizes) < 2**62 and completions.sum() <= _MOST_CELLS:
            self.fitted = self._unrestricted(codes, sizes)
        if self.fitted is not None:
            self.parameters = free_probabilities(codes[:, example].T >= 0, sizes)

    def _unrestricted(self, codes: np.ndarray, sizes: list[int]) -> Floats:
        """Each record's probability under a free probability for every cell, by EM."""
        record, cell = np.arange(len(self.counts)), np.zeros(len(self.counts), np.int64)
        for code, size in zip(codes, sizes, strict=True):
            own, level = np.nonzero(
                (code[record, None] == np.arange(size)) | (code[record, None] < 0)
            )
            record, cell = record[own], cell[own] * size + level
        allows = sparse.csr_array(
            (np.ones(len(cell)), (record, np.unique(cell, return_inverse=True)[1]))
        )
        shares, p = self.counts / self.counts.sum(), np.full(allows.shape[1], 1 / allows.shape[1])
        for _ in range(max(200, 200_000_000 // (len(cell) + 10_000))):
            growth = (shares / np.maximum(allows @ p, 1e-300)) @ allows
            p = p * growth
            if (growth.max() - 1) * self.counts.sum() < 0.01:  # bounds the log-likelihood left
                break
        return np.maximum(allows @ p, 1e-300)

    def tests(self, step: Step) -> dict[str, float]:
        if self.fitted is None:
            return dict.fromkeys(COLUMNS, np.nan)
        log = step.bound.likelihood.logliks(step.theta)
        squares = self.counts**2 / np.maximum(self.people, 1e-300)
        pearson = squares @ (np.exp(np.minimum(-log, 600)) - 1 / np.maximum(self.fitted, 1e-300))
        deviance = 2 * (xlogy(self.counts, self.fitted).sum() - self.counts @ log)
        df = self.parameters - len(step.theta)
        tails = [float(chdtrc(df, max(x, 0))) if df > 0 else np.nan for x in (pearson, deviance)]
        return dict(zip(COLUMNS, (df, pearson, tails[0], deviance, tails[1]), strict=True))


def free_probabilities(answered: Mask, sizes: list[int]) -> float:
    """The parameters of the unrestricted model that data with these patterns can determine.

    `answered` is (patterns, items). The data say nothing of how items go together if no one
    answered them all. So the cells of each pattern's own table are counted, less what the tables
    share, by inclusion and exclusion. It is NaN if the patterns overlap in too many ways.
    """
    signs: Counter[frozenset[int]] = Counter()
    work = 0
    for row in answered[np.argsort(-answered.sum(1))]:
        items = frozenset(np.flatnonzero(row).tolist())
        if any(items <= earlier for earlier in signs):
            continue
        if (work := work + len(signs)) > _MOST_OVERLAPS:
            return np.nan
        for earlier, sign in list(signs.items()):
            signs[earlier & items] -= sign
        signs[items] += 1
        signs = Counter({shared: sign for shared, sign in signs.items() if sign})
    return float(sum(sign * prod(sizes[j] for j in items) for items, sign in signs.items()) - 1)
