"""Sums of weighted log-likelihoods, which is what the last step of a stepwise method maximises."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from causalca.arrays import Floats, Ints, Mask, chunks, group_sums
from causalca.classes.binding import Bound
from causalca.classes.step import Step
from causalca.data.sample import Sample
from causalca.engine.factors import Evidence, Factor
from causalca.engine.likelihood import Likelihood, Pseudocounts
from causalca.engine.newton import Point, maximise
from causalca.engine.runtime import Once
from causalca.inference.response import LEAST_CHANCE
from causalca.inference.sandwich import Jacobians, Stage, Weights, added


@dataclass(frozen=True, eq=False)
class Dropout:
    """Each person's fitted chance of having an outcome, in each class if it follows a class."""

    modelled: Mask  # the people whom the model is for
    observed: Mask  # those of them who have the outcome
    variable: str | None  # the class variable that it follows
    chances: Floats  # (rows, classes of that variable or 1)
    slopes: Callable[[Ints], Floats]  # of log(chances) at some rows: (rows, classes, parameters)
    stage: Stage
    added_terms: Mapping[str, list[str]]  # its terms, as the result lists them

    def weights(self, rows: Ints) -> Floats:
        """R / P(R = 1), where R is having the outcome. Shape (rows, classes or 1)."""
        return self.observed[rows, None] / np.maximum(self.chances[rows], LEAST_CHANCE)

    def log_weight_slopes(self, rows: Ints) -> Floats:
        return -self.slopes(rows) * (self.chances[rows] > LEAST_CHANCE)[..., None]

    def evidence(self, bound: Bound) -> Evidence:
        """P(R | class) for each record: what having the outcome, or not, says about the class."""
        rows = bound.example
        chances, observed = self.chances[rows].clip(1e-12, 1 - 1e-12), self.observed[rows, None]
        modelled = self.modelled[rows, None]
        log = np.log(np.where(observed, chances, 1 - chances)) * modelled
        factor = np.where(observed, 1.0, -chances / (1 - chances)) * modelled
        slopes = (self.slopes(rows) * factor[..., None]).transpose(1, 2, 0)
        scope = (bound.model.spec.names.index(str(self.variable)),)
        return Evidence(scope, log.T, np.arange(len(rows)), slopes, np.arange(slopes.shape[1]))


class Share(NamedTuple):
    """What a person's weight is multiplied by in one log-likelihood of the sum."""

    factor: Floats  # (rows,)
    dropout: Dropout | None = None  # then also by its weights
    classes: Ints | slice = slice(None)  # for each copy, its column of those weights

    def at(self, rows: Ints) -> Floats:
        """(rows, copies or 1)."""
        if self.dropout is None:
            return self.factor[rows, None]
        return self.factor[rows, None] * self.dropout.weights(rows)[:, self.classes]


class Part(NamedTuple):
    likelihood: Likelihood
    share: Share
    counts: Floats  # the total weight of each copy of each record


class PseudoLikelihood:
    """sum over parts p, people i and copies s of w[i] split[i, s] share[p, i, s] log L[p, i, s].

    Methods that assign classes have a copy of each record for each assignment; others have one.
    """

    def __init__(
        self,
        bound: Bound,
        sample: Sample,
        weights: Weights,
        copies: int = 1,
        split: Callable[[Ints], Floats] = lambda rows: np.ones((len(rows), 1)),
    ) -> None:
        self.bound, self.weights, self.copies, self.split = bound, weights, copies, split
        self.people = sample.frequencies * weights.values
        self.rows = np.flatnonzero(bound.members)
        self.parts: list[Part] = []
        self._moving: list[tuple[Stage, Evidence]] = []

    def counts(self, share: Share) -> Floats:
        rows = self.rows
        weighted = self.split(rows) * self.people[rows, None] * share.at(rows)
        return group_sums(self.bound.record[rows], weighted, len(self.bound.example)).ravel()

    def add(self, factors: Sequence[Factor], share: Share, counts: Floats | None = None) -> None:
        counts = self.counts(share) if counts is None else counts
        model = self.bound.model
        classes = tuple(model.classes.values())
        likelihood = Likelihood(classes, tuple(factors), len(model), len(counts))
        self.parts.append(Part(likelihood, share, counts))

    def add_mixture(self, evidence: Sequence[Factor], dropouts: Mapping[int, Dropout]) -> None:
        """The likelihood of the outcomes and of some `evidence` about class, summed over classes.

        `dropouts` are keyed by the outcome's place among the distal factors. Dropout that follows a
        class is more evidence about it. Otherwise the outcome o enters as
        R / P(R = 1) log P(o | the rest), which leaves the rest to be fitted to everyone.
        """
        bound, everyone = self.bound, np.ones(len(self.people))
        record = np.arange(len(bound.example)).repeat(self.copies)
        weighted = {j: dropout for j, dropout in dropouts.items() if dropout.variable is None}
        rest: list[Factor] = [factor.take(record) for factor in bound.memberships]
        rest += [f.take(record) for j, f in enumerate(bound.distals) if j not in weighted]
        rest += evidence
        for dropout in dropouts.values():
            if dropout.variable is not None:
                moving = replace(dropout.evidence(bound), entry=record)
                self._moving.append((dropout.stage, moving))
                rest.append(Evidence.fixed(moving.scope[0], moving.log, record))
        self.add(rest, Share(everyone))
        for j, dropout in weighted.items():
            self.add([*rest, bound.distals[j].take(record)], Share(everyone, dropout))
            self.add(rest, Share(-everyone, dropout))

    def point(
        self, theta: Floats, prior: Sequence[Pseudocounts] = (), parts: Sequence[Part] = ()
    ) -> Point:
        first, *others = parts or self.parts
        points = [first.likelihood.point(theta, first.counts, prior)]
        points += [part.likelihood.point(theta, part.counts) for part in others]
        return total(points)

    def scorer(self, theta: Floats, parts: Sequence[Part] = ()) -> Callable[[Ints], Floats]:
        """People's scores in each copy, summed over the parts: (rows, copies, parameters)."""
        scorers = [(part.likelihood.scorer(theta), part.share) for part in parts or self.parts]

        def scores(rows: Ints) -> Floats:
            # People outside the step have no weight, so any record will do for them.
            records, record = np.unique(self.bound.record[rows].clip(0), return_inverse=True)
            copies = (records[:, None] * self.copies + np.arange(self.copies)).ravel()
            summed = np.zeros((len(rows), self.copies, len(theta)))
            for scorer, share in scorers:
                each = scorer(copies).reshape(len(records), self.copies, -1)
                summed += each[record] * share.at(rows)[..., None]
            return summed

        return scores

    def through_evidence(self, theta: Floats, moving: Evidence) -> Floats:
        """The score's derivative in the parameters behind the evidence with `moving`'s `log`."""
        size, extra = len(theta), len(moving.parameters)
        moving = replace(moving, parameters=size + np.arange(extra))
        cross = np.zeros((size, extra))
        for likelihood, _, counts in self.parts:
            factors = tuple(
                moving if isinstance(factor, Evidence) and factor.log is moving.log else factor
                for factor in likelihood.factors
            )
            both = replace(likelihood, factors=factors, size=size + extra)
            cross -= both.point(np.append(theta, np.zeros(extra)), counts).information[:size, size:]
        return cross

    def through_dropout(self, theta: Floats) -> Jacobians:
        """The score's derivatives in the parameters of the dropout models."""
        found = [{stage: self.through_evidence(theta, moving)} for stage, moving in self._moving]
        for part in self.parts:
            if (dropout := part.share.dropout) is None:
                continue
            scores, width = self.scorer(theta, [part]), len(dropout.stage.inverse)
            cross = np.zeros((len(theta), width))
            for piece in chunks(len(self.rows), self.copies * max(len(theta), width)):
                rows = self.rows[piece]
                terms = scores(rows) * (self.split(rows) * self.people[rows, None])[..., None]
                slopes = dropout.log_weight_slopes(rows)[:, part.share.classes]
                slopes = np.broadcast_to(slopes, (*terms.shape[:2], width))
                cross += np.tensordot(terms, slopes, ((0, 1), (0, 1)))
            found.append({dropout.stage: cross})
        return added(*found)


def total(points: Sequence[Point]) -> Point:
    return Point._make(map(sum, zip(*points, strict=True)))


def two_step(
    bound: Bound,
    sample: Sample,
    weights: Weights,
    steps: Sequence[Step],
    start: Floats,
    free: Ints,
    dropouts: Mapping[int, Dropout] = frozendict(),
    bayes: float = 0.0,
) -> Step:
    """The `free` parameters, with those of the items held at their values in `steps`.

    This is the estimator of Bakk and Kuha (2018), with an allowance for any `dropouts`.
    """
    model, pseudo = bound.model, PseudoLikelihood(bound, sample, weights)
    pseudo.add_mixture(bound.items, dropouts)
    counts = pseudo.parts[0].counts
    prior = bound.prior(bayes, counts)
    theta = np.add.reduce([model.adopt(s.model, s.theta, items_only=True) for s in steps])
    theta[: model.structural] = start[: model.structural]
    maximum = maximise(lambda t: pseudo.point(t, prior), theta, counts, free)
    if dropouts:  # fits with other dropout models must stay comparable
        loglik = float(bound.likelihood.logliks(maximum.theta) @ counts)
        maximum = replace(maximum, point=maximum.point._replace(loglik=loglik))
    scorer = Once(lambda: pseudo.scorer(maximum.theta))

    def cross() -> Jacobians:
        through_items = {
            step.stage: -maximum.point.information
            @ model.adopt(step.model, np.eye(len(step.theta)), items_only=True)
            for step in steps
        }
        return added(through_items, pseudo.through_dropout(maximum.theta))

    return Step(
        bound, weights, counts, maximum, None, lambda r: scorer()(r)[:, 0], cross, prior=prior
    )
