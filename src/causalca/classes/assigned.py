"""The structural model when the evidence is an assigned class: three-step, BCH and naive."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from math import prod

import numpy as np

from causalca.arrays import Floats, Ints, chunks
from causalca.classes.bch_outcomes import fit_numeric, outcome_of
from causalca.classes.binding import Bound
from causalca.classes.classification import Classification
from causalca.classes.pseudolikelihood import Dropout, PseudoLikelihood, Share, total
from causalca.classes.step import Step
from causalca.data.sample import Sample
from causalca.engine.factors import Evidence, Factor, Items, Membership
from causalca.engine.likelihood import Pseudocounts
from causalca.engine.newton import Maximum, maximise
from causalca.inference.sandwich import Stage, Weights, added

# Under a negative BCH weight, log P(class) is floored here. That bounds the likelihood, so a class
# whose weighted count is negative gets probability 0 and the others share the rest.
_BCH_FLOOR = 1e-8


def groups_of(classification: Classification) -> Ints:
    """Each row's D. People who answered none of the variable's items get one past the last."""
    group = np.append(classification.group, len(classification.errors))
    return group[classification.step.bound.record]


class Assigned:
    """Each record has a copy for every combination of assigned classes.

    Someone who answered no item of a variable has no assignment, so that variable is summed out.
    `dropouts` are keyed by the outcome's place among the distal equations.
    """

    def __init__(
        self,
        method: str,
        bound: Bound,
        classifications: list[Classification],
        sample: Sample,
        weights: Weights,
        dropouts: Mapping[int, Dropout] = frozendict(),
    ) -> None:
        self.method, self.bound, self.classifications = method, bound, classifications
        self.sample, self.weights = sample, weights
        # Variables that nothing measures come first, and are only summed over.
        self.hidden = len(bound.model.classes) - len(classifications)
        self.names = bound.model.spec.names[self.hidden :]
        self.classes = tuple(bound.model.classes[name] for name in self.names)
        self.copies, self.records = prod(self.classes), len(bound.example)
        self.assignments = np.unravel_index(np.arange(self.copies), self.classes)
        self.shares = [self._shares(each) for each in classifications]
        self.groups = [groups_of(each)[bound.example] for each in classifications]
        self.pseudo = PseudoLikelihood(bound, sample, weights, self.copies, self._split)
        self.numeric: dict[int, int] = {}  # under BCH, the part of each numeric outcome
        if method == "bch":
            self._add_bch_parts(dropouts)
        else:
            self.evidence = [self._ml_evidence(v) for v in range(len(self.classes))]
            self.pseudo.add_mixture(self.evidence, dropouts)

    def _shares(self, classification: Classification) -> Floats:
        """How each of step one's records is split among classes. The last row is for no items."""
        own = classification.bch() if self.method == "bch" else classification.assigned
        return np.vstack([own, np.eye(own.shape[1])[:1]])

    def _split(self, rows: Ints, whole: int | None = None) -> Floats:
        """Each person's share in each copy. Variable `whole` counts 1 for every class."""
        split = np.ones((len(rows), 1))
        for v, (shares, each) in enumerate(zip(self.shares, self.classifications, strict=True)):
            own = shares[each.step.bound.record[rows]]
            split = split[:, :, None] * (np.ones_like(own) if v == whole else own)[:, None]
            split = split.reshape(len(rows), -1)
        return split

    def _evidence(self, v: int, tables: Floats, table: Ints) -> Evidence:
        """From `tables` of P(assigned class | class), and the one that each copy uses."""
        values = np.hstack(list(tables))
        log = np.log(values, out=np.full_like(values, -1e8), where=values > 0)
        entry = table * self.classes[v] + self.assignments[v]
        return Evidence.fixed(self.hidden + v, log, entry.ravel())

    def _ml_evidence(self, v: int) -> Evidence:
        errors = np.maximum(self.classifications[v].errors, 1e-12 * (self.method == "three-step"))
        tables = np.concatenate([errors, np.ones_like(errors[:1])])
        return self._evidence(v, tables, self.groups[v][:, None])

    def _bch_evidence(self, v: int, counts: Floats, floor: float) -> Evidence:
        """Each copy's class is known, apart from the `floor`, or else wholly unknown."""
        known = np.eye(self.classes[v])
        unassigned = self.groups[v] == len(self.classifications[v].errors)
        table = np.where(unassigned[:, None], 2, counts.reshape(self.records, -1) < 0)
        return self._evidence(v, np.array([known, known + floor, np.ones_like(known)]), table)

    def _add_bch_parts(self, dropouts: Mapping[int, Dropout]) -> None:
        """With the classes known, the log-likelihood is a sum over the model's equations.

        An outcome is a part of its own if it has weights of its own, or if it is numeric: summing
        over classes, even under the floor, would bring its distribution into the estimate. So it
        is fitted to the people who have an assignment for each class variable in its equation.
        """
        bound, equations = self.bound, self.bound.model.distals
        apart = [j for j, e in enumerate(equations) if e.family != "categorical" or j in dropouts]
        together = [factor for j, factor in enumerate(bound.distals) if j not in apart]
        self._add_bch([*bound.memberships, *together], Share(np.ones(len(self.sample))), _BCH_FLOOR)
        for j in apart:
            assigned = np.ones(len(self.sample))
            for name, each in zip(self.names, self.classifications, strict=True):
                if name in equations[j].parents:
                    assigned *= each.step.bound.members
            share = Share(assigned, dropouts.get(j))
            if share.dropout and share.dropout.variable:
                v = self.names.index(share.dropout.variable)
                share = share._replace(classes=self.assignments[v])
            if equations[j].family == "categorical":
                self._add_bch([bound.distals[j]], share, _BCH_FLOOR)
            else:
                self.numeric[j] = len(self.pseudo.parts)
                self._add_bch([bound.distals[j]], share, 0.0)

    def _add_bch(self, factors: Sequence[Membership | Items], share: Share, floor: float) -> None:
        counts, record = self.pseudo.counts(share), np.arange(self.records).repeat(self.copies)
        copied: list[Factor] = [factor.take(record) for factor in factors]
        copied += [self._bch_evidence(v, counts, floor) for v in range(len(self.classes))]
        self.pseudo.add(copied, share, counts)

    def fit(self, start: Floats, free: Ints, bayes: float) -> Step:
        counts = self.bound.totals(self.pseudo.people)
        prior = self.bound.prior(bayes, counts)
        if self.numeric:
            maximum = self._fit_apart(start, free, counts, prior)
        else:
            maximum = maximise(lambda theta: self.pseudo.point(theta, prior), start, counts, free)
        self.theta = maximum.theta
        return Step(
            self.bound, self.weights, counts, maximum, None, self._terms, self._cross, prior=prior
        )

    def _fit_apart(
        self, start: Floats, free: Ints, counts: Floats, prior: list[Pseudocounts]
    ) -> Maximum:
        """Each numeric outcome alone, since it shares no parameter, and then all the rest."""
        model, parts, distals = self.bound.model, self.pseudo.parts, list(self.bound.distals)
        priors = dict(enumerate(prior, -len(model.memberships)))  # distal outcomes count from 0
        theta, maxima = start, []
        for j, place in self.numeric.items():
            own_prior = [priors.pop(j)] if prior else []
            maximum, parts[place] = fit_numeric(
                model, model.distals[j], parts[place], own_prior, theta
            )
            distals[j] = replace(distals[j], blocks=outcome_of(parts[place]).blocks)
            theta, free = maximum.theta, np.setdiff1d(free, model.distals[j].index)
            maxima.append(maximum)
        self.bound = replace(self.bound, distals=tuple(distals))
        rest = [part for place, part in enumerate(parts) if place not in self.numeric.values()]
        prior = list(priors.values())
        maxima.append(maximise(lambda t: self.pseudo.point(t, prior, rest), theta, counts, free))
        return replace(
            maxima[-1],
            point=total([each.point for each in maxima]),
            free=np.sort(np.concatenate([each.free for each in maxima])),
            converged=all(each.converged for each in maxima),
        )

    @cached_property
    def _scores(self) -> Callable[[Ints], Floats]:
        return self.pseudo.scorer(self.theta)

    def _terms(self, rows: Ints) -> Floats:
        return (self._split(rows)[:, None] @ self._scores(rows))[:, 0]

    def _cross(self) -> dict[Stage, Floats]:
        found = [self.pseudo.through_dropout(self.theta)]
        for v, each in enumerate(self.classifications):
            if self.classes[v] == 1:
                continue
            if self.method == "three-step":
                found.append(self._ml_cross(v))
            elif self.method == "bch":
                found.append(each.weights_cross(self._pull(v)))
            else:  # nothing corrects the naive estimate for its assignment rule, so that moves it
                found.append(each.rule_cross(self._pull(v), self.sample))
        return added(*found)

    def _ml_cross(self, v: int) -> dict[Stage, Floats]:
        each = self.classifications[v]
        stage, slopes = each.source()
        slopes = slopes / np.maximum(each.errors, 1e-12)[..., None]
        slopes = np.concatenate([slopes, np.zeros_like(slopes[:1])]).transpose(1, 3, 0, 2)
        slopes = np.ascontiguousarray(slopes).reshape(*slopes.shape[:2], -1)
        moving = replace(self.evidence[v], slopes=slopes, parameters=np.arange(slopes.shape[1]))
        return {stage: self.pseudo.through_evidence(self.theta, moving)}

    def _by_class(self, values: Floats, v: int) -> Floats:
        """From (rows, copies, ...) to (rows, classes of v, the other variables' classes, ...)."""
        spread = values.reshape(len(values), *self.classes, *values.shape[2:])
        return np.moveaxis(spread, 1 + v, 1).reshape(
            len(values), self.classes[v], -1, *values.shape[2:]
        )

    def _pull(self, v: int) -> Floats:
        """The score's derivative in the share of each of step one's records in each class of v.

        Shape (those records, classes, parameters).
        """
        each = self.classifications[v]
        rows = np.flatnonzero(self.bound.members & each.step.bound.members)
        record = each.step.bound.record
        pull = np.zeros((len(each.assigned), self.classes[v], len(self.theta)))
        for part in chunks(len(rows), self.copies * len(self.theta)):
            r = rows[part]
            others = self._by_class(self._split(r, whole=v) * self.pseudo.people[r, None], v)
            scores = self._by_class(self._scores(r), v)
            np.add.at(pull, record[r], np.einsum("rko,rkop->rkp", others, scores))
        return pull
