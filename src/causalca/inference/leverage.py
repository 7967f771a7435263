"""The leverage of clusters, which makes the plain cluster sandwich too small.

A cluster's residual total is e_g = u_g - H_g U, where u_g is its total of the estimating function
at the true parameters, U the sum of all u_g, and H_g = J_g J^-1 its share of the information. If a
few clusters hold most of the information, the fit follows them and their residuals shrink. Bell and
McCaffrey (2002) and Young (2016) correct this for least squares. Here it is done for each stage of
the stacked sandwich, with J_g estimated by the outer product of the estimating function.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from causalca.arrays import Floats, Ints, chunks, weighted_square
from causalca.data.sample import Sample
from causalca.engine.runtime import in_threads
from causalca.inference.effective_df import (
    ClusterShares,
    shortfall,
    standardising,
    undoing,
    whitening,
)

# Clusters that are followed one by one. The others have less leverage, and are taken to be alike.
_MOST_FOLLOWED = 64
_MOST_KEPT = 4_000_000  # values of the estimating function that are kept between passes


@dataclass(frozen=True, eq=False)
class Block:
    """One stage's columns in the stacked estimating function."""

    place: slice
    weights: Floats  # (rows,)
    is_mean: bool  # then a cluster's leverage is its share of the weight


class Leverage:
    """`terms(rows)` is the stacked, weighted estimating function: (rows, width)."""

    def __init__(
        self, sample: Sample, terms: Callable[[Ints], Floats], blocks: Sequence[Block]
    ) -> None:
        assert sample.clusters
        self._sample, self._clusters = sample, sample.clusters
        self._blocks, self._terms = blocks, terms
        self._width = blocks[-1].place.stop
        everyone = np.arange(len(sample))
        if len(sample) * self._width <= _MOST_KEPT:
            self._terms = np.vstack([terms(rows) for rows in self._parts(everyone)]).__getitem__

        self._variance = np.zeros((self._width, self._width))  # if people were independent
        information = np.zeros_like(self._variance)
        for variance_part, information_part in in_threads(self._squares, self._parts(everyone)):
            self._variance += variance_part
            information += information_part
        # Each stage is worked in coordinates in which its variance is I.
        self._bases, self._breads = [], []
        for block in blocks:
            basis = whitening(self._variance[block.place, block.place])
            self._bases.append(basis)
            own = basis.T @ information[block.place, block.place] @ basis
            self._breads.append(np.linalg.inv(own))

        self._followed = self._most_influential()
        self._members = [np.flatnonzero(self._clusters.of_row == g) for g in self._followed]
        self._others = len(self._clusters.stratum) - len(self._followed)

    def _parts(self, rows: Ints) -> list[Ints]:
        return [rows[part] for part in chunks(len(rows), self._width)]

    def _squares(self, rows: Ints) -> tuple[Floats, Floats]:
        """Sums of w^2 psi psi', and within each stage of w psi psi'."""
        terms, people = self._terms(rows), self._sample.frequencies[rows]
        information = np.zeros((self._width, self._width))
        for block in self._blocks:
            own = people * _reciprocal(block.weights[rows])
            information[block.place, block.place] = weighted_square(terms[:, block.place].T, own)
        return weighted_square(terms.T, people), information

    def _whitened(self, rows: Ints) -> Iterator[Floats]:
        terms = self._terms(rows)
        for block, basis in zip(self._blocks, self._bases, strict=True):
            yield terms[:, block.place] @ basis

    def _most_influential(self) -> Ints:
        """The clusters that may hold the largest share of the variance in some direction."""
        count, of_row = len(self._clusters.stratum), self._clusters.of_row
        if count <= _MOST_FOLLOWED:
            return np.arange(count)

        def lengths(rows: Ints) -> Floats:
            return np.array([(terms**2).sum(1) for terms in self._whitened(rows)])

        people = self._sample.frequencies
        by_person = np.hstack(list(in_threads(lengths, self._parts(np.arange(len(of_row))))))
        largest = np.zeros(count)
        for block, basis, own in zip(self._blocks, self._bases, by_person, strict=True):
            size = np.bincount(of_row, people * block.weights**2, count)
            # The trace of a cluster's share, less what its size gives it in the other directions.
            trace = np.bincount(of_row, people * own, count)
            largest = np.maximum(largest, trace - max(basis.shape[1] - 1, 0) * size / size.sum())
        return np.argsort(-largest)[:_MOST_FOLLOWED]

    @cached_property
    def _centring(self) -> Floats:
        """Q, for which the followed clusters give the variance estimate sum_gh Q_gh e_g e_h'."""
        stratum = self._clusters.stratum[self._followed]
        size = np.bincount(self._clusters.stratum)[stratum]
        same = (stratum[:, None] == stratum) & (size > 1)
        return (np.diag(size) - same) / np.maximum(size - 1, 1)

    def correction(self) -> Floats:
        """T (width, width), for which T meat T' is unbiased if people are independent."""
        by_cluster = list(in_threads(self._cluster_sums, self._members))
        correction = np.eye(self._width)
        for b, (block, basis) in enumerate(zip(self._blocks, self._bases, strict=True)):
            variances, leverages, chance = np.stack([sums[b] for sums in by_cluster], 1)
            lost = shortfall(leverages, variances, self._centring, self._others) - chance.sum(0)
            back = self._variance[block.place, block.place] @ basis
            growth = undoing(lost) - np.eye(len(lost))
            correction[block.place, block.place] += back @ growth @ basis.T
        return correction

    def _cluster_sums(self, members: Ints) -> list[Floats]:
        """For each stage, one cluster's variance S_g, its leverage H_g, and the chance in H_g H_g'.

        The outer product varies from person to person, most of all where an answer is rare. That is
        not leverage, so the part of H_g H_g' that it explains is taken out of the correction.
        """
        sums = [np.zeros((3, *bread.shape)) for bread in self._breads]
        for rows in self._parts(members):
            people = self._sample.frequencies[rows]
            for b, terms in enumerate(self._whitened(rows)):
                unweighted = terms * _reciprocal(self._blocks[b].weights[rows])[:, None]
                response = unweighted @ self._breads[b]
                sums[b][0] += weighted_square(terms.T, people)
                sums[b][1] += (terms.T * people) @ response
                sums[b][2] += weighted_square(terms.T, people * (response**2).sum(1))
        people = self._sample.frequencies[members]
        for block, (_, leverage, chance) in zip(self._blocks, sums, strict=True):
            weights = block.weights[members]
            if block.is_mean:
                share = people @ weights / (self._sample.frequencies @ block.weights)
                leverage[:] = share * np.eye(len(leverage))
                chance[:] = 0
            else:
                chance[:] = _chance(chance, leverage @ leverage.T, people @ (weights > 0))
        return sums

    def shares(
        self, loadings: Mapping[str, Floats], covariances: Mapping[str, Floats]
    ) -> dict[str, ClusterShares]:
        """How the variance of each quantity is spread over the clusters.

        A quantity's `loadings` (values, width) give its influence function from the terms.
        """
        names = [name for name in loadings if np.isfinite(loadings[name]).all()]
        variances, bases = {}, {}
        for name in names:
            variances[name] = loadings[name] @ self._variance @ loadings[name].T
            bases[name] = standardising(variances[name])

        def cluster_sums(members: Ints) -> list[tuple[Floats, Floats]]:
            squares = [np.zeros((bases[name].shape[1],) * 2) for name in names]
            powers = [np.zeros((2, len(bases[name]))) for name in names]
            for rows in self._parts(members):
                terms, people = self._terms(rows), self._sample.frequencies[rows]
                for name, square, power in zip(names, squares, powers, strict=True):
                    influence = terms @ loadings[name].T
                    square += weighted_square((influence @ bases[name]).T, people)
                    part = influence**2 * _reciprocal(variances[name].diagonal())
                    power += people @ part, people @ part**2
            size = self._sample.frequencies[members] @ (self._sample.weights[members] > 0)
            chances = [_chance(fourth, second**2, size) for second, fourth in powers]
            return list(zip(squares, chances, strict=True))

        by_cluster = list(in_threads(cluster_sums, self._members))
        sizes, shares = self._sizes(), {}
        for n, name in enumerate(names):
            own = np.array([sums[n][0] for sums in by_cluster])
            shares[name] = ClusterShares(
                loadings=variances[name] @ bases[name],
                sandwich=covariances[name],
                chance=reduce(np.add, (sums[n][1] for sums in by_cluster)),
                shares=own,
                sizes=sizes,
                centring=self._centring,
                correction=undoing(shortfall(own, own, self._centring, self._others)),
            )
        return shares

    def _sizes(self) -> Floats:
        """Kish's effective size of each followed cluster, and last that of a typical other one."""
        sample, count = self._sample, len(self._clusters.stratum)
        totals, squares = (
            np.bincount(self._clusters.of_row, sample.frequencies * sample.weights**power, count)
            for power in (1, 2)
        )
        others = ~np.isin(np.arange(count), self._followed)
        numerators = np.append(totals[self._followed] ** 2, (totals[others] ** 2).sum())
        denominators = np.append(squares[self._followed], squares[others].sum())
        return np.maximum(numerators * _reciprocal(denominators), 1.0)


def _chance(sum_of_squares: Floats, square_of_sum: Floats, people: Floats | float) -> Floats:
    """The variance of a sum over one cluster's people, estimated from how they differ."""
    if people < 2:
        return sum_of_squares
    return (people * sum_of_squares - square_of_sum) / (people - 1)


def _reciprocal(values: Floats) -> Floats:
    """1 / values, and 0 where they are 0."""
    return np.divide(1.0, values, out=np.zeros(values.shape), where=values > 1e-300)
