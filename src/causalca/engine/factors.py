"""The factors of a likelihood. Each scores every record in every state of its class variables."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from causalca.arrays import Floats, Ints
from causalca.engine.family import Family
from causalca.engine.logit import Block


class Factor(Protocol):
    @property
    def scope(self) -> tuple[int, ...]:
        """Its class variables, in rising order. States run over them, the last fastest."""

    @property
    def index(self) -> Ints:
        """The parameter behind each of its scores: (states, terms)."""

    def evaluate(self, theta: Floats, rows: Ints, scores: bool) -> tuple[Floats, Floats]:
        """Its logarithm (states, rows) and the derivatives of that (states, terms, rows)."""

    def inform(self, theta: Floats, rows: Ints, weights: Floats, out: Floats) -> None:
        """Add minus its Hessian, under `weights` (states, rows), to `out`."""


@dataclass(frozen=True, eq=False)
class Items:
    """P(items | class, covariates), or the same for distal outcomes."""

    scope: tuple[int, ...]
    blocks: tuple[Family, ...]
    units: tuple[Ints, ...]  # for each block, each record's covariate row
    codes: tuple[Ints, ...]  # and its observation, in any type of integer

    @cached_property
    def index(self) -> Ints:
        return np.hstack([block.index for block in self.blocks])

    def evaluate(self, theta: Floats, rows: Ints, scores: bool) -> tuple[Floats, Floats]:
        states, terms = self.index.shape
        log = np.zeros((states, 1, len(rows)))
        score = np.empty((states, 1, terms if scores else 0, len(rows)))
        offset = 0
        for block, unit, code in zip(self.blocks, self.units, self.codes, strict=True):
            block.observe(theta, unit[rows], code[rows][None].astype(np.int64), log, score, offset)
            offset += len(block.feature)
        return log[:, 0], score[:, 0]

    def inform(self, theta: Floats, rows: Ints, weights: Floats, out: Floats) -> None:
        for block, unit, code in zip(self.blocks, self.units, self.codes, strict=True):
            block.inform(theta, unit[rows], code[rows].astype(np.int64), weights, out)

    def take(self, records: Ints) -> Items:
        units, codes = (tuple(each[records] for each in part) for part in (self.units, self.codes))
        return replace(self, units=units, codes=codes)


@dataclass(frozen=True, eq=False)
class Membership:
    """P(class | parents' classes, covariates). The last variable in scope is the response."""

    scope: tuple[int, ...]
    block: Block
    unit: Ints

    @cached_property
    def index(self) -> Ints:
        return self.block.index.repeat(len(self.block.features), axis=0)

    def evaluate(self, theta: Floats, rows: Ints, scores: bool) -> tuple[Floats, Floats]:
        log, score = self.block.table(theta, self.unit[rows], scores)
        states = len(self.index)
        return log.reshape(states, -1), score.reshape(states, *score.shape[2:])

    def inform(self, theta: Floats, rows: Ints, weights: Floats, out: Floats) -> None:
        # The Hessian of a logit model is the same whichever class is the response.
        pooled = weights.reshape(len(self.block.index), -1, len(rows)).sum(1)
        self.block.inform(theta, self.unit[rows], np.zeros_like(rows), pooled, out)

    def take(self, records: Ints) -> Membership:
        return replace(self, unit=self.unit[records])


@dataclass(frozen=True, eq=False)
class Evidence:
    """Evidence about a class that an earlier step fixed.

    `slopes` are the derivatives of `log` in that step's parameters. With them, the information
    matrix has the cross-derivatives that the sandwich needs.
    """

    scope: tuple[int]
    log: Floats  # (classes, entries)
    entry: Ints  # (records,)
    slopes: Floats  # (classes, parameters, entries)
    parameters: Ints

    @classmethod
    def fixed(cls, variable: int, log: Floats, entry: Ints) -> Evidence:
        return cls((variable,), log, entry, np.empty((len(log), 0, log.shape[1])), np.arange(0))

    @cached_property
    def index(self) -> Ints:
        return np.tile(self.parameters, (len(self.log), 1))

    def evaluate(self, theta: Floats, rows: Ints, scores: bool) -> tuple[Floats, Floats]:
        entry = self.entry[rows]
        return self.log.take(entry, 1), (self.slopes if scores else self.slopes[:, :0]).take(
            entry, 2
        )

    def inform(self, theta: Floats, rows: Ints, weights: Floats, out: Floats) -> None:
        """Only cross-derivatives are used, and the evidence adds nothing to those."""
