"""The structural model under the five methods, which differ only in their evidence about class."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from causalca.arrays import Floats, Ints, distinct, group_sums
from causalca.classes.assigned import Assigned, groups_of
from causalca.classes.binding import Bound
from causalca.classes.classification import Classification, assign, classify
from causalca.classes.dropout import fit_dropouts
from causalca.classes.measurement import Fitter, Reference
from causalca.classes.options import METHODS
from causalca.classes.pseudolikelihood import Dropout, two_step
from causalca.classes.stacking import by_variable
from causalca.classes.step import Step
from causalca.data.sample import Sample
from causalca.engine.factors import Evidence, Factor
from causalca.engine.likelihood import Likelihood
from causalca.engine.newton import Maximum, maximise
from causalca.inference.sandwich import Jacobians, Stage, Weights, added
from causalca.model.spec import Spec
from causalca.model.table import Model, Parameter


@dataclass(frozen=True)
class Plan:
    """The models of one analysis."""

    spec: Spec  # the whole model
    step_one: tuple[Spec, ...]  # for each class variable, or each set of tied ones
    implied: tuple[bool, ...]  # whether its D is the model's for each person
    method: str
    assignment: str | None
    fixed: tuple[tuple[Parameter, float], ...] = ()  # structural intercepts that are not estimated
    hold_sizes: bool = False  # keep the class sizes at step one's

    def start(self, model: Model, theta: Floats | None) -> tuple[Floats, Ints]:
        """`theta`, or else the origin, with the fixed values in place; and the free parameters."""
        theta = model.origin() if theta is None else theta.copy()
        held = [model.position[parameter] for parameter, _ in self.fixed]
        theta[held] = [value for _, value in self.fixed]
        return theta, np.delete(np.arange(len(theta)), held)


@dataclass(frozen=True, eq=False)
class Solution:
    plan: Plan
    step_one: Mapping[str, Step]
    classifications: Mapping[str, Classification]
    structure: Step
    dropouts: Mapping[int, Dropout]  # by the place of the distal equation

    def measurement(self, variable: str) -> Step:
        """The step that defines this variable's classes."""
        return self.step_one[variable] if METHODS[self.plan.method].stepwise else self.structure


def solve(
    fitter: Fitter,
    plan: Plan,
    sample: Sample,
    first: Weights,
    last: Weights,
    near: Solution | None = None,
) -> Solution:
    """Every step, with weights `first` in step one and `last` in the structural model.

    `near` is the solution of a similar plan, which spares step one most of its random starts.
    """
    step_one: dict[str, Step] = {}
    implied: dict[str, bool] = {}
    for spec, own in zip(plan.step_one, plan.implied, strict=True):
        similar = near.step_one[spec.names[0]] if near else None
        step_one |= by_variable(fitter.measure(spec, sample, first, similar), sample)
        implied |= dict.fromkeys(spec.names, own)
    members, held = sample.has_all(plan.spec.covariates), plan
    if plan.hold_sizes:
        members &= sample.has_any(plan.spec.distals)
        held = replace(
            plan, fixed=tuple(size for step in step_one.values() for size in _sizes(step))
        )
    last = last.among(members, sample.frequencies)
    classifications, earlier = {}, fitter.solved.get(plan)
    start = earlier.maximum.restart() if earlier else None
    nearby = None
    if near and not earlier and not near.structure.maximum.boundary.size:
        nearby = near.structure
    if plan.assignment is None:
        bound = fitter.bind(plan.spec, sample, members)
        joint = _Joint(held, bound, step_one, sample, last, fitter.options.prior)
        structure, dropouts = joint.fit(start, nearby), {}
        if plan.method == "two-step":
            dropouts = fit_dropouts(fitter, plan.spec, bound, step_one, sample, last)
        if dropouts:
            begin = held.start(bound.model, structure.maximum.restart())[0], structure.maximum.free
            bayes = fitter.options.prior
            structure = two_step(bound, sample, last, joint.steps, *begin, dropouts, bayes)
    else:
        corrected = METHODS[plan.method].corrected
        for name in (name for name in plan.spec.names if name in step_one):
            step = step_one[name]
            by_model = implied[name] or _has_thin_cell(step, plan.assignment)
            classifications[name] = classify(step, sample, plan.assignment, by_model, corrected)
        ordered = list(classifications.values())
        bound = fitter.bind(plan.spec.without_items(), sample, members, [*map(groups_of, ordered)])
        start = bound.model.adopt(nearby.model, nearby.theta) if nearby else start
        dropouts = fit_dropouts(fitter, plan.spec, bound, step_one, sample, last)
        assigned = Assigned(plan.method, bound, ordered, sample, last, dropouts)
        structure = assigned.fit(*held.start(bound.model, start), fitter.options.prior)
    if plan.hold_sizes:
        structure = _through_sizes(structure, step_one)
    fitter.solved.setdefault(plan, structure)
    return Solution(plan, step_one, classifications, structure, dropouts)


def _has_thin_cell(step: Step, assignment: str) -> bool:
    """Whether some covariate pattern has less than one person in a class, or assigned to one.

    That pattern's observed D is then singular, or nearly so, and step three has no unique solution
    there. The model-implied D estimates the same matrix from everyone's answers.
    """
    bound, (posterior,) = step.bound, step.posteriors
    codes = [bound.columns[name].codes[bound.example] for name in step.model.spec.covariates]
    if not codes:
        return False
    examples, pattern = distinct(codes, len(posterior))
    shares = np.hstack([posterior, assign(posterior, assignment)])
    people = group_sums(pattern, shares * step.counts[:, None], len(examples))
    return bool(people.min() < step.maximum.person)


def _sizes(step: Step) -> list[tuple[Parameter, float]]:
    """The class intercepts of a step one that has no covariates."""
    rows = zip(step.model.parameters, step.theta, strict=True)
    return [(row, value) for row, value in rows if row.response[0] in step.model.classes]


def _through_sizes(structure: Step, step_one: Mapping[str, Step]) -> Step:
    """The same step, moving with the class sizes that it took from step one."""

    def cross() -> Jacobians:
        information, parts = structure.maximum.point.information, [structure.cross()]
        for step in step_one.values():
            own = np.zeros((len(information), len(step.theta)))
            for row, _ in _sizes(step):
                own[:, step.model.position[row]] = -information[:, structure.model.position[row]]
            parts.append({step.stage: own})
        return added(*parts)

    return replace(structure, cross=cross)


class _Joint:
    """Two-step, and one-step starting from it: the evidence is the items' own likelihood."""

    def __init__(
        self,
        plan: Plan,
        bound: Bound,
        step_one: Mapping[str, Step],
        sample: Sample,
        weights: Weights,
        bayes: float,
    ) -> None:
        self.plan, self.bound, self.step_one, self.weights = plan, bound, step_one, weights
        self.steps = list(dict.fromkeys(step.shared or step for step in step_one.values()))
        self.counts = bound.totals(sample.frequencies * weights.values)
        self.untilted = (
            bound.totals(sample.frequencies * sample.weights) if weights.tilted else None
        )
        self.prior = bound.prior(bayes, self.counts)
        # The structural parameters come first in the table, so they make a model of their own.
        self.size = bound.model.structural

    def fit(self, start: Floats | None, nearby: Step | None) -> Step:
        """`nearby` fits a similar model, and suggests the structural parameters."""
        guess = self.bound.model.adopt(nearby.model, nearby.theta) if nearby else None
        if self.plan.method == "two-step":
            return self._two_step(guess if start is None else start)
        if start is None:
            start = self._items(lambda step: step.maximum.restart())
            start[: self.size] = self._structure(start, guess).restart()
        step = self._one_step(start)
        theta, model = step.theta, step.model
        for name in (name for name in self.step_one if name not in model.spec.aliases):
            separate = self.step_one[name]
            order = Reference.of(separate, name).match(model, step.profiles[name][0])
            theta = model.reorder(theta, name, order)
        return step if theta is step.theta else self._one_step(theta)

    def _items(self, values: Callable[[Step], Floats]) -> Floats:
        """Step one's item parameters, in their places in the whole model."""
        adopt, steps = self.bound.model.adopt, self.steps
        return np.add.reduce([adopt(step.model, values(step), items_only=True) for step in steps])

    def _climb(self, likelihood: Likelihood, start: Floats, free: Ints) -> Maximum:
        structural = len(self.bound.memberships) + len(self.bound.distals)
        prior = self.prior if likelihood.size > self.size else self.prior[:structural]
        return maximise(lambda t: likelihood.point(t, self.counts, prior), start, self.counts, free)

    def _structure(self, theta: Floats, start: Floats | None) -> Maximum:
        """The best structural parameters for the item parameters in `theta`."""
        bound, whole = self.bound, self.bound.likelihood
        padded, records = np.append(theta, 0.0), np.arange(whole.n)
        factors: list[Factor] = [*bound.memberships, *bound.distals]
        for items in bound.items:
            logs = [items.evaluate(padded, rows, False)[0] for rows in whole.chunks(records, False)]
            factors.append(Evidence.fixed(items.scope[0], np.hstack(logs), records))
        start, free = self.plan.start(bound.model, start)
        likelihood = Likelihood(whole.classes, tuple(factors), self.size, whole.n)
        return self._climb(likelihood, start[: self.size], free[free < self.size])

    def _one_step(self, start: Floats) -> Step:
        maximum = self._climb(self.bound.likelihood, *self.plan.start(self.bound.model, start))
        # It stands on the separate fits, so it is as well replicated as the weakest of them.
        searches = [step.search for step in self.step_one.values() if step.search]
        weakest = min(searches, key=lambda search: search.reached, default=None)
        return Step(
            self.bound,
            self.weights,
            self.counts,
            maximum,
            weakest,
            prior=self.prior,
            untilted=self.untilted,
        )

    def _two_step(self, start: Floats | None) -> Step:
        theta, model = self._items(lambda step: step.theta), self.bound.model
        best = self._structure(theta, start)
        theta[: self.size] = best.theta
        maximum = self._climb(self.bound.likelihood, theta, best.free)

        def cross() -> dict[Stage, Floats]:
            return {
                step.stage: -maximum.point.information
                @ model.adopt(step.model, np.eye(len(step.theta)), items_only=True)
                for step in self.steps
            }

        return Step(self.bound, self.weights, self.counts, maximum, cross=cross, prior=self.prior)
