"""The one likelihood: a product of factors, with the class variables summed out one at a time.

Summing out variable v leaves a message, log sum_v exp(factors), whose score is the conditional mean
of theirs. By Louis's identity and the law of total covariance, the observed information is the
information with classes known, less the conditional covariance of the scores at each such step.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from causalca.arrays import Floats, Ints, chunks, weighted_square
from causalca.engine.factors import Factor
from causalca.engine.family import Family
from causalca.engine.newton import Point
from causalca.engine.runtime import in_threads, kernel


class Pseudocounts(NamedTuple):
    """A prior on one block: observations added to each of its states."""

    block: Family
    counts: Floats  # (the block's first codes, units)


@dataclass(frozen=True, eq=False)
class _Step:
    """The summing out of one variable. Sources are the factors, then the steps' messages."""

    sources: list[int]
    states: list[Ints]  # for each source, its state in each joint state of this step
    index: Ints  # (joint states, terms of all sources)
    kept: Ints  # the message's state in each joint state
    classes: int  # of the variable that goes, which varies fastest


@dataclass(frozen=True, eq=False)
class Records:
    """The likelihood at some records."""

    loglik: Floats  # (rows,)
    score: Floats  # (parameters, rows)
    marginals: list[Floats]  # the posterior of each source's states
    steps: list[tuple[Floats, Floats, Floats]]  # joint posterior, sources' scores, message's score


@dataclass(frozen=True, eq=False)
class Likelihood:
    classes: tuple[int, ...]  # of each class variable, parents first
    factors: tuple[Factor, ...]
    size: int  # parameters
    n: int  # records

    @cached_property
    def _steps(self) -> list[_Step]:
        scopes = [factor.scope for factor in self.factors]
        indices = [factor.index for factor in self.factors]
        steps = []
        for variable in reversed(range(len(self.classes))):
            sources = [s for s, scope in enumerate(scopes) if scope and scope[-1] == variable]
            joint = sorted({v for s in sources for v in scopes[s]})
            states = [self._states(joint, scopes[s]) for s in sources]
            index = np.hstack([indices[s][state] for s, state in zip(sources, states, strict=True)])
            kept = self._states(joint, joint[:-1])
            steps.append(_Step(sources, states, index, kept, self.classes[variable]))
            scopes.append(tuple(joint[:-1]))
            indices.append(np.tile(np.arange(self.size), (kept[-1] + 1, 1)))
        return steps

    def _states(self, joint: Sequence[int], scope: Sequence[int]) -> Ints:
        shape = [self.classes[v] if v in scope else 1 for v in joint]
        full = np.zeros([self.classes[v] for v in joint], np.int64)
        return (full + np.arange(prod(shape)).reshape(shape)).ravel()

    def chunks(self, rows: Ints, scores: bool = True) -> list[Ints]:
        width = sum(step.index.size if scores else 8 * len(step.index) for step in self._steps)
        return [rows[part] for part in chunks(len(rows), width)]

    def at(self, theta: Floats, rows: Ints, scores: bool = True) -> Records:
        theta, n = np.append(theta, 0.0), len(rows)
        values = [factor.evaluate(theta, rows, scores) for factor in self.factors]
        loglik, score = np.zeros(n), np.zeros((self.size if scores else 0, n))
        passed = []
        for step in self._steps:
            parts = list(zip(step.sources, step.states, strict=True))
            log = np.add.reduce([values[s][0][state] for s, state in parts])
            log = log.reshape(-1, step.classes, n)
            top = log.max(1, keepdims=True)
            given = np.exp(log - top)
            total = given.sum(1, keepdims=True)
            given = (given / total).reshape(-1, n)
            local = np.empty((len(given), step.index.shape[1] if scores else 0, n))
            message = np.zeros((len(log), self.size + 1 if scores else 0, n))
            offset = 0
            for s, state in parts if scores else ():
                _absorb(values[s][1], state, step.index, step.kept, given, local, message, offset)
                offset += values[s][1].shape[1]
            message = np.ascontiguousarray(message[:, :-1])
            values.append(((top + np.log(total))[:, 0], message))
            passed.append((given, local, message))
            if len(log) == 1 and not any(len(values) - 1 in s.sources for s in self._steps):
                loglik += values[-1][0][0]
                score += message[0]
        marginals = [np.ones((1, n))] * len(values)
        for t in reversed(range(len(passed))):
            step, (joint, _, _) = self._steps[t], passed[t]
            joint *= marginals[len(self.factors) + t][step.kept]
            for s, state in zip(step.sources, step.states, strict=True):
                whole = len(values[s][0]) == len(joint)
                marginals[s] = joint if whole else np.eye(len(values[s][0]))[:, state] @ joint
        return Records(loglik, score, marginals, passed)

    def logliks(self, theta: Floats) -> Floats:
        """Each record's log-likelihood."""
        parts = self.chunks(np.arange(self.n), scores=False)
        return np.concatenate([self.at(theta, rows, False).loglik for rows in parts])

    def scorer(self, theta: Floats) -> Callable[[Ints], Floats]:
        """Looks up scores (records, parameters). Only a small table of them is ever kept."""

        def compute(rows: Ints) -> Floats:
            return np.vstack([self.at(theta, part).score.T for part in self.chunks(rows)])

        if self.n * self.size <= 2_000_000:
            return compute(np.arange(self.n)).__getitem__
        return compute

    def posteriors(self, theta: Floats) -> list[Floats]:
        """For each class variable, (records, classes)."""
        return self.classify(theta)[:-1]

    def classify(self, theta: Floats) -> list[Floats]:
        """`posteriors`, and then the entropy of each record's joint posterior."""

        def part(rows: Ints) -> list[Floats]:
            records = self.at(theta, rows, scores=False)
            joints = [joint for joint, _, _ in reversed(records.steps)]
            shared = [m for m in records.marginals[len(self.factors) :] if len(m) > 1]
            entropy = entr(np.vstack(joints)).sum(0) - sum(entr(m).sum(0) for m in shared)
            pairs = zip(joints, self.classes, strict=True)
            return [*(joint.reshape(-1, k, len(rows)).sum(0).T for joint, k in pairs), entropy]

        parts = in_threads(part, self.chunks(np.arange(self.n), scores=False))
        return [np.concatenate(pieces) for pieces in zip(*parts, strict=True)]

    def posterior_slopes(self, theta: Floats, rows: Ints) -> Floats:
        """Derivatives of the posterior (classes, parameters, rows) of a lone class variable."""
        (step,), records = self._steps, self.at(theta, rows)
        ((posterior, local, _),) = records.steps
        slopes = np.zeros((step.classes, self.size + 1, len(rows)))
        own = np.arange(step.classes)
        _absorb(local, own, step.index, own, posterior, local, slopes, 0)
        return slopes[:, :-1] - posterior[:, None] * records.score

    def point(
        self,
        theta: Floats,
        weights: Floats,
        prior: Sequence[Pseudocounts] = (),
        scores: bool = True,
    ) -> Point:
        """Weighted totals. Without `scores`, only the values and the complete information hold."""
        padded, side = np.append(theta, 0.0), self.size + 1

        def part(rows: Ints) -> tuple[float, Floats, Floats, Floats]:
            records, w = self.at(theta, rows, scores), weights[rows]
            complete, lost = np.zeros((side, side)), np.zeros((side, side))
            for factor, marginal in zip(self.factors, records.marginals, strict=False):
                factor.inform(padded, rows, marginal * w, complete)
            for t, (joint, local, message) in enumerate(records.steps if scores else ()):
                squares = np.array([*map(weighted_square, local, joint * w, strict=True)])
                _scatter(squares, self._steps[t].index, lost)
                shares = records.marginals[len(self.factors) + t] * w
                for mean, share in zip(message, shares, strict=True):
                    lost[:-1, :-1] -= weighted_square(mean, share)
            return float(records.loglik @ w), records.score @ w, complete, lost

        loglik, gradient = 0.0, np.zeros(side)
        complete, lost = np.zeros((side, side)), np.zeros((side, side))
        for piece in in_threads(part, self.chunks(np.flatnonzero(weights), scores)):
            loglik += piece[0]
            gradient[: len(piece[1])] += piece[1]
            complete += piece[2]
            lost += piece[3]
        value = loglik + sum(_penalise(padded, *p, gradient, complete) for p in prior)
        return Point(value, loglik, gradient[:-1], (complete - lost)[:-1, :-1], complete[:-1, :-1])


def prior_variance(theta: Floats, prior: Sequence[Pseudocounts]) -> Floats:
    """What the pseudo-observations would add to the variance of the score if they were real."""
    padded, out = np.append(theta, 0.0), np.zeros((len(theta) + 1, len(theta) + 1))
    for block, counts in prior:
        for part in chunks(counts.shape[1], block.index.size * len(counts)):
            score = block.table(padded, np.arange(part.start, part.stop), True, len(counts))[1]
            squares = np.einsum("gcjr,gckr->gjk", score * counts[:, None, part], score)
            np.add.at(out, (block.index[:, :, None], block.index[:, None]), squares)
    return out[:-1, :-1]


def _penalise(theta: Floats, block: Family, counts: Floats, gradient: Floats, out: Floats) -> float:
    """The log prior. Its derivatives are added to `gradient` and `out`."""
    value = 0.0
    for part in chunks(counts.shape[1], block.index.size * len(counts)):
        unit = np.arange(part.start, part.stop)
        log, score = block.table(theta, unit, scores=True, codes=len(counts))
        value += float((log * counts[:, part]).sum())
        np.add.at(gradient, block.index, np.einsum("gcjr,cr->gj", score, counts[:, part]))
        code, weights = np.arange(len(counts)).repeat(len(unit)), counts[:, part].reshape(1, -1)
        block.inform(theta, np.tile(unit, len(counts)), code, weights.repeat(len(log), 0), out)
    return value


@kernel
def _absorb(
    score: Floats,
    state: Ints,
    index: Ints,
    kept: Ints,
    given: Floats,
    local: Floats,
    message: Floats,
    offset: int,
) -> None:
    """Copy a source's scores into `local`, and add their conditional mean to `message`."""
    for g in range(len(state)):
        for j in range(score.shape[1]):
            source, copy = score[state[g], j], local[g, offset + j]
            mean, weight = message[kept[g], index[g, offset + j]], given[g]
            for r in range(len(source)):
                copy[r] = source[r]
            for r in range(len(source)):
                mean[r] += weight[r] * source[r]


@kernel
def _scatter(squares: Floats, index: Ints, out: Floats) -> None:
    for g in range(len(index)):
        for j in range(index.shape[1]):
            for i in range(index.shape[1]):
                out[index[g, j], index[g, i]] += squares[g, j, i]
