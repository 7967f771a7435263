"""Step one: the highest maximum for one class variable, with its classes in a stable order."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from causalca.arrays import Floats, Ints, Mask
from causalca.classes.binding import Bound, bind
from causalca.classes.groups import paired_by_profile
from causalca.classes.identification import check_identified
from causalca.classes.options import Options
from causalca.classes.profiles import best_match, profile_labels, profile_units, profiles
from causalca.classes.stacking import stacked
from causalca.classes.step import Step
from causalca.data.columns import label_key
from causalca.data.sample import Sample
from causalca.engine.graph import lay_out
from causalca.engine.lanes import LANES
from causalca.engine.likelihood import Pseudocounts
from causalca.engine.multistart import Search, nearest, search
from causalca.engine.newton import Maximum, maximise, person
from causalca.engine.thinning import pilots
from causalca.errors import DataError, EstimationError, listing
from causalca.inference.sandwich import Weights
from causalca.model.compiler import compile_model
from causalca.model.spec import Spec
from causalca.model.table import Model
from causalca.model.terms import Term

_NEARBY = 15  # random starts beside the solution of a similar model
_MANY_RECORDS = 20_000
_CHEAP_NEWTON = 3e7  # records times parameters squared


@dataclass(frozen=True, eq=False)
class Reference:
    """An earlier solution for one class variable, to start from and to match classes to."""

    model: Model
    theta: Floats
    variable: str
    profiles: Floats
    search: Search | None = None  # that found it

    @classmethod
    def of(cls, step: Step, variable: str) -> Reference:
        values = step.profiles[variable][0]
        return cls(step.model, step.maximum.restart(), variable, values, step.search)

    def start(self, model: Model) -> Floats:
        """Starting values for another model of the same items, away from any boundary."""
        origin = model.origin()
        return origin + (model.adopt(self.model, self.theta) - origin).clip(-8, 8)

    def gaps(self, model: Model, values: Floats) -> Floats:
        """Differences (its classes, the other's, categories) over the categories both have."""
        own, other = (profile_labels(each, self.variable) for each in (self.model, model))
        units = profile_units(self.model, self.variable)
        if own == other:
            return (self.profiles[:, None] - values) / units
        for item, ours in self.model.categories.items():
            keys = [
                set(map(label_key, levels)) for levels in (ours, model.categories.get(item, ours))
            ]
            if not (keys[0] <= keys[1] or keys[1] <= keys[0]):
                raise DataError(
                    f"'{item}' had the categories {listing(ours)} in the earlier fit but now has "
                    f"{listing(model.categories[item])}, so the classes cannot be matched. Code it "
                    "as before, or pass the model text."
                )
        place = {(item, label_key(level)): j for j, (item, level) in enumerate(other)}
        found = np.array([place.get((item, label_key(level)), -1) for item, level in own])
        return ((self.profiles[:, None] - values[:, found]) / units)[..., found >= 0]

    def match(self, model: Model, values: Floats) -> list[int]:
        """The other's classes, in the order of these."""
        return best_match(self.gaps(model, values))


class Fitter:
    """Fits the models of one analysis, to its first sample, other imputations and replicates.

    A model is compiled once, on the first sample, so its parameters always mean the same. The first
    solution of each model is searched for or, for a variable whose classes were `shown`, climbs
    from those. Later solutions start from the first.
    """

    def __init__(
        self,
        sample: Sample,
        options: Options,
        references: Mapping[str, Reference] | None = None,
        polish: bool = True,
        shown: Mapping[str, Reference] = frozendict(),
    ) -> None:
        self.sample, self.options, self.polish = sample, options, polish
        self.references = dict(references or {})
        self.shown = shown
        self.solved: dict[Hashable, Step] = {}
        self.dropout_terms: dict[Hashable, list[Term]] = {}
        self._models: dict[Spec, Model] = {}
        self._bound: dict[Spec, tuple[Bound, Sequence[Ints]]] = {}

    def fork(self) -> Fitter:
        """For a replicate, which must not leave its solutions for other replicates to find."""
        other = Fitter(self.sample, self.options, self.references, self.polish, self.shown)
        other.solved, other._models, other._bound = dict(self.solved), self._models, self._bound
        other.dropout_terms = self.dropout_terms
        return other

    def model(self, spec: Spec, members: Mask) -> Model:
        if spec not in self._models:
            rows = self.sample if members.all() else self.sample.take(np.flatnonzero(members))
            like = [model for model in self._models.values() if model.spec.items]
            self._models[spec] = compile_model(spec, rows, like)
        return self._models[spec]

    def bind(self, spec: Spec, sample: Sample, members: Mask, keys: Sequence[Ints] = ()) -> Bound:
        """Only each model's latest binding is kept, so that imputations do not fill memory."""

        def fits(other: Spec) -> bool:
            old, old_keys = self._bound[other]
            same = set(other.columns) == set(spec.columns) and len(old_keys) == len(keys)
            same = same and all(old.columns[name] is sample.columns[name] for name in spec.columns)
            return same and all(
                map(np.array_equal, (old.members, *old_keys), (members, *keys), strict=True)
            )

        if not (spec in self._bound and fits(spec)):
            model, twin = self.model(spec, members), next(filter(fits, self._bound), None)
            if twin:
                self._bound[spec] = self._bound[twin][0].under(model), keys
            else:
                self._bound[spec] = bind(model, sample.columns, members, keys), keys
        return self._bound[spec][0]

    def measure(
        self, spec: Spec, sample: Sample, weights: Weights, near: Step | None = None
    ) -> Step:
        """Fit one class variable, or tied ones. `near` is a solution of a similar model."""
        members = sample.has_any(spec.items) & sample.has_all(spec.covariates)
        bound = self.bind(spec, sample, members)
        weights = weights.among(members, sample.frequencies)
        counts = bound.totals(sample.frequencies * weights.values)
        prior, first = bound.prior(self.options.prior, counts), self.solved.get(spec)
        found = first.search if first else None
        # Classes go by their sizes in the sample, so that no option changes their numbers.
        people = bound.totals(sample.frequencies * sample.weights) if weights.tilted else None
        if first and first.bound is bound and np.array_equal(first.counts, counts):
            same = first.weights.source is weights.source
            return first if same else replace(first, weights=weights)
        if first:
            theta = first.maximum.restart()
            # Newton's method is slow to reach a boundary, and each of its steps has an overhead.
            if len(spec.variables) == 1 and not prior and len(counts) < _MANY_RECORDS:
                theta = nearest(bound.graph.weighted(counts), theta)
        elif shown := self.shown.get(spec.names[0]):
            theta, found = self._climb_from(shown, near, bound, counts, prior), shown.search
        elif len(spec.variables) > 1:
            theta, found = self._search_stacked(bound, sample, weights)
        else:
            found = self._search(bound, counts, prior, near)
            theta = paired_by_profile(bound, found.theta, counts, prior)
        if not first and len(spec.variables) == 1:
            theta = self._ordered(bound, theta, counts, people)

        def climb(start: Floats) -> Maximum:
            likelihood, total = bound.likelihood, counts.sum()
            if self.polish or first or likelihood.n * likelihood.size**2 < _CHEAP_NEWTON:
                return maximise(lambda theta: likelihood.point(theta, counts, prior), start, counts)
            point = likelihood.point(start, counts, prior, scores=False)
            return Maximum(start, point, np.arange(len(start)), person(total), converged=True)

        maximum = climb(theta)
        if maximum.theta is not theta or len(spec.variables) > 1:
            theta = self._ordered(bound, maximum.theta, counts, people)
            maximum = maximum if theta is maximum.theta else climb(theta)
        step = Step(bound, weights, counts, maximum, found, prior=prior, untilted=people)
        self.solved.setdefault(spec, step)
        return step

    def _climb_from(
        self,
        shown: Reference,
        near: Step | None,
        bound: Bound,
        counts: Floats,
        prior: Sequence[Pseudocounts],
    ) -> Floats:
        """The maximum that EM reaches from the shown classes, or from `near` if that is higher."""
        if len(bound.model.spec.variables) > 1:
            return shown.start(bound.model)
        check_identified(bound)
        graph = lay_out(bound.memberships[0], bound.items[0], counts, prior)
        starts = [shown, Reference.of(near, shown.variable)] if near else [shown]
        ends = [nearest(graph, start.start(bound.model)) for start in starts]
        if len(ends) == 1:
            return ends[0]
        return max(
            ends, key=lambda end: bound.likelihood.point(end, counts, prior, scores=False).value
        )

    def _search(
        self, bound: Bound, counts: Floats, prior: Sequence[Pseudocounts], near: Step | None
    ) -> Search:
        check_identified(bound)
        model, (name,), options = bound.model, bound.model.spec.names, self.options
        starts = [Reference.of(near, name)] if near else []
        starts += filter(None, [self.references.get(name)])
        origin, given = model.origin(), [start.start(model) for start in starts]
        few = _NEARBY if len(counts) < _MANY_RECORDS else LANES - len(given)
        number = min(options.starts or few, few) if near else options.starts
        data = bound.memberships[0], bound.items[0], counts, prior
        thinned = pilots(*data, len(model))
        found = search(lay_out(*data), origin, number, options.seed, given, pilots=thinned)
        if not found.reached:
            raise EstimationError(
                f"In every start, a class of '{name}' closed in on a few people or one value and "
                "its variance collapsed. Use fewer classes, one variance for all classes, or "
                "prior=1."
            )
        return found

    def _search_stacked(
        self, bound: Bound, sample: Sample, weights: Weights
    ) -> tuple[Floats, Search | None]:
        """Starting values for tied variables, from their waves taken as one sample."""
        spec, first = bound.model.spec, bound.model.spec.names[0]
        waves = stacked(bound.model, sample)
        fitter = Fitter(waves, self.options, self.references)
        fitter._models[spec] = bound.model  # so that the items are coded alike
        one = spec.measurement(first).predicting(first, spec.terms(first))
        step = fitter.measure(one, waves, Weights(np.tile(weights.values, len(spec.variables))))
        return bound.model.adopt(step.model, step.maximum.restart()), step.search

    def anchor(self, step: Step, name: str) -> None:
        """Match every later solution to these classes, unless an earlier fit came first."""
        if name not in self.references:
            self.references[name] = Reference.of(step, name)

    def _ordered(
        self, bound: Bound, theta: Floats, counts: Floats, people: Floats | None
    ) -> Floats:
        model, membership, name = bound.model, bound.memberships[0], bound.model.spec.names[0]
        if reference := self.references.get(name) or self.shown.get(name):
            values = profiles(bound, theta, name, counts if people is None else people)[0]
            return model.reorder(theta, name, reference.match(model, values))
        if len(model.classes) > 1:  # tied variables go by their sizes over all waves
            return theta
        share = np.bincount(membership.unit, counts) / counts.sum()
        log = membership.block.table(np.append(theta, 0.0), np.arange(len(share)))[0][0]
        sizes = np.exp(log) @ share
        if people is not None:
            sizes = people @ bound.likelihood.posteriors(theta)[0] / people.sum()
        order = np.argsort(-sizes)
        if (tied := -np.diff(sizes[order]) < 1e-5).any():
            # Equal sizes go by profile, so that even their order does not depend on the seed.
            values = profiles(bound, theta, name, counts)[0][order].round(3)
            order = order[np.lexsort([*values.T[::-1], np.append(0, np.cumsum(~tied))])]
        return model.reorder(theta, name, order.tolist())
