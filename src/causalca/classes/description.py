"""From solved steps to a `Fit`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from causalca.arrays import Floats
from causalca.classes import doubts
from causalca.classes.classification import assign
from causalca.classes.fit_result import Fit
from causalca.classes.measurement import Fitter, Reference
from causalca.classes.not_applicable import about_follow_ups
from causalca.classes.prediction import as_observed, class_means, standardise
from causalca.classes.profiles import families, margin, profile_labels, profile_units
from causalca.classes.scoring import Scorer
from causalca.classes.step import Step
from causalca.classes.structural import Solution
from causalca.data.filter_questions import fillings
from causalca.data.sample import Sample, people
from causalca.engine.runtime import Once
from causalca.errors import EstimationError
from causalca.inference.estimates import AT_BOUNDARY, Estimates
from causalca.inference.sandwich import Quantity, Stage, chained
from causalca.model.table import Labels, Model
from causalca.result import doubts as as_warnings


@dataclass(frozen=True, eq=False)
class Description:
    """The steps behind a fit of `model`: one for the structure, and one for each set of items."""

    model: Model
    structure: Step
    measurements: Mapping[str, Step]
    sample: Sample
    sizes_held: bool = False  # at step one's, which then supplies them

    @classmethod
    def of(cls, step: Step, sample: Sample) -> Description:
        """A model that was fitted in one step."""
        return cls(step.model, step, dict.fromkeys(step.model.spec.names, step), sample)

    @classmethod
    def of_steps(cls, solution: Solution, fitter: Fitter, sample: Sample) -> Description:
        spec, structure = solution.plan.spec, solution.structure
        measurements = {name: solution.measurement(name) for name in spec.names}
        model = fitter.model(spec, structure.bound.members)
        for dropout in solution.dropouts.values():
            sample = replace(sample, added_terms={**sample.added_terms, **dropout.added_terms})
        return cls(model, structure, measurements, sample, solution.plan.hold_sizes)

    @cached_property
    def _rows(self) -> dict[Step, tuple[list[int], list[int]]]:
        """For each step, the model's parameters that it estimates and their places in it."""
        model = self.model
        source: dict[str, Step] = {}
        for variable in model.spec.variables:
            step = self.measurements[variable.name]
            names = (*variable.items, *[variable.name] * self.sizes_held)
            source |= dict.fromkeys(names, step.shared or step)
        rows: dict[Step, tuple[list[int], list[int]]] = {self.structure: ([], [])}
        for p, parameter in enumerate(model.parameters):
            step = source.get(parameter.response[0], self.structure)
            ours, theirs = rows.setdefault(step, ([], []))
            ours.append(p)
            theirs.append(step.model.position[parameter])
        return rows

    def _gather(self, step: Step, own: Floats) -> Floats:
        """From a step's parameters (first axis) to the model's, in natural units."""
        out, (ours, theirs) = np.zeros((len(self.model), *own.shape[1:])), self._rows[step]
        out[ours] = step.model.natural(own)[theirs]
        return out

    def _stages(self) -> tuple[Stage, ...]:
        return tuple(step.stage for step in self._rows)

    @cached_property
    def _quantities(self) -> dict[str, Quantity]:
        steps, structure, sample = self._rows, self.structure, self.sample
        coefficients = Quantity(
            np.add.reduce([self._gather(step, step.theta) for step in steps]),
            Once(lambda: {s.stage: self._gather(s, np.eye(len(s.theta))) for s in steps}),
            self._stages,
        )
        found = {"coefficients": coefficients}
        for name, step in self.measurements.items():
            source = step if self.sizes_held else structure
            source = source.in_sample(sample) if source.weights.tilted else source
            sizes = as_observed(source, name)
            found[f"sizes {name}"] = standardise([sizes], source.weights, sample)
            found[f"profiles {name}"] = profile_quantity(step, *step.profiles[name])
            for parent in self.model.memberships[name].parents:
                both = as_observed(structure, parent, name)
                joint = standardise([both], structure.weights, sample)
                found[f"transitions {parent} {name}"] = _by_row(joint, self.model.classes[name])
        for equation, block, unit, _ in structure.bound.responses()[: len(self.model.distals)]:
            for name in equation.responses:
                found[f"distal {name}"] = class_means(
                    structure, block, unit, margin(equation, name), sample
                )
        return found

    def quantities(self, prefix: str = "") -> dict[str, Quantity]:
        return {prefix + name: quantity for name, quantity in self._quantities.items()}

    def boundary(self) -> Floats:
        """Directions (parameters, k), in natural units, along which the fit is at a boundary."""
        return np.hstack([self._gather(step, step.maximum.boundary) for step in self._rows])

    @property
    def classifiers(self) -> list[Step]:
        return list(dict.fromkeys(step.shared or step for step in self.measurements.values()))

    @cached_property
    def figures(self) -> list[Floats]:
        """What is simply averaged over imputations: the log-likelihood with the entropy and its
        most, and then each variable's people by class and modal class.
        """
        steps, tables = self.classifiers, []
        for name, step in self.measurements.items():
            posterior = step.posteriors[step.model.spec.names.index(name)]
            tables.append((posterior.T * step.counts) @ assign(posterior, "modal"))
        most = sum(s.counts.sum() * np.log([*s.model.classes.values()]).sum() for s in steps)
        entropy = sum(step.entropy for step in steps)
        return [np.array([self.structure.maximum.point.loglik, entropy, most]), *tables]


def _by_row(joint: Quantity, width: int) -> Quantity:
    """A table of joint probabilities as conditional ones."""
    adding = np.kron(np.eye(len(joint.values) // width), np.ones((width, width)))
    totals = np.maximum(adding @ joint.values, 1e-100)
    values = joint.values / totals
    slopes = (np.eye(len(values)) - values[:, None] * adding) / totals[:, None]
    return Quantity(values, lambda: chained(slopes, joint.jacobians()), joint.last, joint=False)


def profile_quantity(step: Step, values: Floats, jacobian: Floats) -> Quantity:
    slopes = jacobian.reshape(values.size, -1)
    return Quantity(
        values.ravel(), lambda: {step.stage: slopes}, lambda: (step.stage,), joint=False
    )


class FitBuilder:
    """Collects the description of each imputed data set, and then makes the `Fit`."""

    def __init__(self, prefix: str = "") -> None:
        self.prefix = prefix
        self._figures: list[list[Floats]] = []
        self._scored: list[tuple[Sample, list[Floats]]] = []

    def add(self, description: Description) -> dict[str, Quantity]:
        if not self._figures:
            self.first = description
        self._figures.append(description.figures)
        self._scored.append((description.sample, [step.theta for step in description.classifiers]))
        return description.quantities(self.prefix)

    def build(
        self,
        estimates: Mapping[str, Estimates],
        frame: pd.DataFrame,
        labels: Labels,
        settings: Mapping[str, Any],
        notes: Sequence[str] = (),
    ) -> Fit:
        first, model = self.first, self.first.model
        own = {
            name.removeprefix(self.prefix): e
            for name, e in estimates.items()
            if name.startswith(self.prefix)
        }
        sample, structure = first.sample, first.structure
        labels = {name: labels[name] for name in model.classes}
        n, left_out = people(sample.frequencies[structure.bound.members]), dict(sample.left_out)
        if not structure.bound.members.all():
            outside = sample.frequencies[~structure.bound.members]
            left_out["a missing covariate or outcome (they count in step one)"] = people(outside)
        searches = [step.search for step in first.classifiers if step.search]
        (loglik, entropy, most), *tables = (np.mean(f, 0) for f in zip(*self._figures, strict=True))
        models = [step.model for step in first.classifiers]
        added_terms = {**sample.added_terms, **settings.get("added_terms", {})}
        rules = fillings(sample)
        fit = Fit(
            n=n,
            left_out=left_out,
            warnings=(),
            settings={**settings, "added_terms": added_terms, "not_applicable": rules},
            loglik=float(loglik),
            n_parameters=len(structure.maximum.free),
            starts=min((len(search.values) for search in searches), default=0),
            replications=min((search.reached for search in searches), default=0),
            steps=None,
            _entropy=(float(entropy), float(most)),
            _assignments=dict(zip(first.measurements, tables, strict=True)),
            _model=model,
            _labels=labels,
            _estimates=own,
            _boundary=first.boundary(),
            _scorer=Scorer(
                models, self._scored, frame.copy(deep=False), settings["missing"], rules
            ),
        )
        if sample.clusters:
            _check_clusters(fit)
        found = [*notes, *about_follow_ups(sample), *self._doubts(fit, own, labels, settings["se"])]
        return replace(fit, warnings=as_warnings(*found))

    def _doubts(self, fit: Fit, own: Mapping[str, Estimates], labels: Labels, se: str) -> list[str]:
        first = self.first
        found = [doubt for step in first.classifiers for doubt in doubts.about_search(step)]
        found += doubts.about_replicates(fit.settings)
        for name, step in first.measurements.items():
            sizes = own[f"sizes {name}"].values
            scaled = step.profiles[name][0] / profile_units(step.model, name)
            found += doubts.about_classes(name, labels[name], sizes, scaled, fit.n)
            if se == "none":
                continue
            kinds = families(step.model, profile_labels(step.model, name)) * len(sizes)
            chances = own[f"profiles {name}"].take(np.flatnonzero(np.array(kinds) == "categorical"))
            found += doubts.about_precision(name, own[f"sizes {name}"], chances)
        steps = {first.structure, *first.classifiers}
        if se != "none" and any(step.maximum.flat for step in steps):
            found.append(
                "Other parameter values fit these data just as well, so the estimates are not "
                "unique and have no standard errors. Use fewer classes or terms."
            )
        remedy = "" if fit.settings["prior"] else "; prior=1 keeps them off it"
        if separated := fit._separated():
            found.append(
                f"Separation: some class or answer never occurs at some values of a predictor "
                f"({'; '.join(separated)}). Those coefficients are at the boundary, and are held "
                f"there for the standard errors{remedy}."
            )
        if held := fit._at_boundary():
            named = "; ".join(held[:3]) + (f"; and {len(held) - 3} more" if len(held) > 3 else "")
            found.append(
                f"Some probabilities are at the boundary of 0 or 1 ({named}). They are "
                f"held there for the standard errors{remedy}."
            )
        return found


def _check_clusters(fit: Fit) -> None:
    """Where the model can reproduce each cluster, clusters show no sampling error at all."""
    model, estimates = fit._model, fit._estimates
    logits = np.array([row.response[0] in model.classes for row in model.parameters])
    scaled = [(estimates["coefficients"].se / fit._units())[logits & ~fit._held()]]
    for sizes in (estimates[f"sizes {name}"] for name in model.classes):
        spread = sizes.values * (1 - sizes.values)
        scaled.append(sizes.se[spread > AT_BOUNDARY] / np.sqrt(spread[spread > AT_BOUNDARY]))
    if (np.concatenate(scaled) * np.sqrt(fit.n) < 1e-4).any():
        raise EstimationError(
            f"There are too few clusters in '{fit.settings['cluster']}': the model fits each one "
            "exactly, so some standard errors would be 0. Remove predictors that only tell the "
            "clusters apart, or pass se='none'."
        )


def references(fit: Fit) -> dict[str, Reference]:
    """An earlier fit, as something to start from and match to."""
    model, theta = fit._model, fit._model.internal(fit._estimates["coefficients"].values)
    return {
        name: Reference(
            model, theta, name, fit._estimates[f"profiles {name}"].values.reshape(k, -1)
        )
        for name, k in model.classes.items()
    }
