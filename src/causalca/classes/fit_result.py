"""The result of `fit`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr

from causalca.arrays import Floats, Mask
from causalca.classes.profiles import cell_labels, families, profile_labels
from causalca.classes.scoring import Scorer
from causalca.errors import OptionError, listing, suggestion
from causalca.inference.estimates import (
    AT_BOUNDARY,
    COLUMNS,
    Estimates,
    at_boundary,
    means,
    probabilities,
)
from causalca.model.scales import bounds
from causalca.model.table import COVARIANCE, INTERCEPT, VARIANCE, Labels, Model
from causalca.result import Result, labelled
lazy from causalca.classes.residuals import refine, residuals

_NO_PREDICTOR = (INTERCEPT, VARIANCE, COVARIANCE)


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Result):
    """A fitted latent class model. Each table is a new frame, so changing it changes nothing."""

    loglik: float  # of the last step, without the prior
    n_parameters: int  # of the last step
    starts: int
    replications: int  # starts that reached the best log-likelihood
    steps: pd.DataFrame | None  # how `refine` reached this model
    _entropy: tuple[float, float]  # of the posteriors, and the most that it could be
    _assignments: Mapping[str, Floats]  # people by class and modal class
    _model: Model
    _labels: Labels
    _estimates: Mapping[str, Estimates]
    _boundary: Floats
    _scorer: Scorer
    _saved_units: Floats | None = None  # a loaded model has no data to take them from
    _saved_distal_tests: pd.DataFrame | None = None  # nor the clusters behind their p-values

    @property
    def model(self) -> str:
        """The model text."""
        return str(self._model.spec)

    @property
    def statistics(self) -> pd.Series:
        deviance, p, n, (entropy, most) = -2 * self.loglik, self.n_parameters, self.n, self._entropy
        values = {"n": n, "loglik": self.loglik, "n_parameters": p}
        penalties = {"aic": 2, "aic3": 3, "bic": np.log(n), "sabic": np.log((n + 2) / 24)}
        values |= {name: deviance + p * each for name, each in penalties.items()}
        values |= {"caic": values["bic"] + p, "icl": values["bic"] + 2 * entropy}
        values["awe"] = deviance + 2 * entropy + 2 * p * (1.5 + np.log(n))
        counts = [table.sum(1) for table in self._assignments.values()]
        blind = sum(each.sum() * entr(each / each.sum()).sum() for each in counts)
        values["entropy"] = 1 - entropy / most if most else np.nan
        values["entropy_r2"] = 1 - entropy / blind if blind > 1e-9 * most else np.nan
        return pd.Series(values | {"starts": self.starts, "replications": self.replications})

    @property
    def sizes(self) -> pd.DataFrame:
        """Each class's share of the people."""
        tables = [
            ([(name, label) for label in labels], probabilities(self._estimates[f"sizes {name}"]))
            for name, labels in self._labels.items()
        ]
        return _stacked(tables, ["variable", "latent_class"])

    @property
    def profiles(self) -> pd.DataFrame:
        """P(category | class), or a numeric item's mean. With DIF, averaged over the covariates."""
        tables = []
        for name, labels in self._labels.items():
            cells = profile_labels(self._model, name)
            kinds = families(self._model, cells) * len(labels)
            rows = [(name, label, *cell) for label in labels for cell in cells]
            columns = means(self._estimates[f"profiles {name}"], kinds)
            # With DIF, probabilities of 0 and 1 can average to any other.
            fixed = (columns["se"] < AT_BOUNDARY) & bool(self._boundary.size)
            held = fixed & (np.array(kinds) == "categorical")
            held |= (columns["estimate"] == bounds(kinds)).any(0)
            tables.append((rows, {"boundary": held} | columns))
        return _stacked(tables, ["variable", "latent_class", "item", "category"])

    @property
    def coefficients(self) -> pd.DataFrame:
        """Logits against the first class or category, log means of counts, means and variances.

        Those at a `boundary` have an se of 0.
        """
        rows = [self._model.name(row, self._labels) for row in self._model.parameters]
        names = pd.DataFrame(rows, columns=["response", "level", "term"])
        columns = self._coefficients().columns(null=0)
        columns["p"][[row.column == VARIANCE for row in self._model.parameters]] = np.nan
        return names.assign(boundary=self._held(), **columns)

    @property
    def vcov(self) -> pd.DataFrame:
        """The covariance matrix of `coefficients`, in the same order."""
        names = self._model.full_names(self._labels)
        return pd.DataFrame(self._coefficients().covariance, names, names)

    @property
    def transitions(self) -> pd.DataFrame:
        """P(class of `variable` | class of its `source`), among that class's people."""
        tables = []
        for name, labels in self._labels.items():
            for source in self._model.memberships[name].parents:
                rows = [(source, a, name, b) for a, b in product(self._labels[source], labels)]
                own = probabilities(self._estimates[f"transitions {source} {name}"])
                tables.append((rows, own))
        return _stacked(tables, ["source", "source_class", "variable", "latent_class"])

    @property
    def distal(self) -> pd.DataFrame:
        """Each distal outcome's mean, or its probabilities, in each class, over the covariates."""
        tables = []
        for name, classes, estimates in self._distals():
            cells = cell_labels(self._model, [name])
            rows = [(name, label, category) for label in classes for _, category in cells]
            tables.append((rows, means(estimates, families(self._model, cells) * len(classes))))
        return _stacked(tables, ["outcome", "latent_class", "category"])

    @property
    def distal_tests(self) -> pd.DataFrame:
        """Wald tests that `distal` is equal in all classes, and then in each pair.

        A pair's `estimate` is first less second: of the means, or of the last category's chance.
        """
        if self._saved_distal_tests is not None:
            return self._saved_distal_tests.copy()
        rows = []
        for name, classes, estimates in self._distals():
            unit = np.eye(len(estimates.values)).reshape(len(classes), -1, len(estimates.values))
            overall = estimates.linear(np.vstack([*(unit[1:] - unit[0]), 0 * unit[0]])).wald()
            rows.append({"outcome": name, "first": "all", "second": "all"} | overall)
            for (a, first), (b, second) in combinations(enumerate(classes), 2):
                gaps = estimates.linear(unit[a] - unit[b])
                last = {key: values[-1] for key, values in gaps.columns().items()}
                rows.append(
                    {"outcome": name, "first": first, "second": second} | last | gaps.wald()
                )
        names = ["outcome", "first", "second", "statistic", "df", *COLUMNS, "p"]
        return pd.DataFrame(rows, columns=names)

    def _distals(self) -> list[tuple[str, list[Any], Estimates]]:
        found = []
        for equation in self._model.distals:
            parents = [[(name, label) for label in self._labels[name]] for name in equation.parents]
            joint = [":".join(f"{n}[{k}]" for n, k in state) for state in product(*parents)]
            classes = [label for _, label in parents[0]] if len(parents) == 1 else joint
            for name in equation.responses if parents else ():
                estimates, family = self._estimates[f"distal {name}"], equation.family
                found.append((str(name), classes, at_boundary(estimates, [family])))
        return found

    @property
    def classification(self) -> pd.DataFrame:
        """For each class: the share `assigned` to it as their likeliest, those people's
        `average_posterior`, and the odds of correct classification against chance.
        """
        tables = []
        for name, table in self._assignments.items():
            size, assigned = table.sum(1) / table.sum(), table.sum(0) / table.sum()
            with np.errstate(divide="ignore", invalid="ignore"):
                average = table.diagonal() / table.sum(0)
                odds = average / (1 - average) / (size / (1 - size))
            odds[np.isinf(odds)] = np.nan  # no one is misclassified
            columns = {"size": size, "assigned": assigned, "average_posterior": average}
            rows = [(name, label) for label in self._labels[name]]
            tables.append((rows, columns | {"odds_correct": odds}))
        return _stacked(tables, ["variable", "latent_class"])

    @property
    def errors(self) -> pd.DataFrame:
        """The error matrix of modal assignment.

        `probability` is P(assigned | class), and `posterior` is P(class | assigned).
        """
        tables = []
        for name, table in self._assignments.items():
            rows = [(name, *pair) for pair in product(self._labels[name], repeat=2)]
            with np.errstate(divide="ignore", invalid="ignore"):
                by_class, by_assigned = table / table.sum(1)[:, None], table / table.sum(0)
            columns = {"people": table, "probability": by_class, "posterior": by_assigned}
            tables.append((rows, {key: values.ravel() for key, values in columns.items()}))
        return _stacked(tables, ["variable", "latent_class", "assigned"])

    def posterior(self, data: Any = None) -> pd.DataFrame:
        """Class probabilities for every row of `data`, by default the data that were fitted.

        A row with no items gets the probabilities that its covariates give, and one that lacks a
        covariate gets NaN. A stepwise fit classifies by its step-one model.
        """
        index, found = self._scorer.posteriors(data)
        columns = [
            label if len(self._labels) == 1 else f"{name}[{label}]"
            for name, labels in self._labels.items()
            for label in labels
        ]
        return pd.DataFrame(np.hstack([found[name] for name in self._labels]), index, columns)

    def logliks(self, data: Any) -> pd.Series:
        """The log-likelihood of each row of `data`, under the model that `posterior` uses."""
        return self._scorer.logliks(data)

    def residuals(self, covariates: str | Sequence[str] | None = None) -> pd.DataFrame:
        """A score test for each local dependence and each direct effect that the model lacks.

        `covariates`, a formula or a list of columns, are tested beside the model's own, after they
        have been added as predictors of class. `statement` is the line that would add the term, and
        `epc` the expected size of its largest parameter.
        """
        return residuals(self, covariates)

    def refine(self, covariates: str | Sequence[str] | None = None) -> Fit:
        """A new fit with the local dependences, and then the direct effects, that BIC favours.

        Terms are added one at a time, as its `steps` record. `covariates` are as in `residuals`.
        """
        return refine(self, covariates)._announced()

    def relabel(self, names: Mapping[Any, Any], variable: str | None = None) -> Fit:
        """A new fit whose classes have the new names, in that order: {2: "heavy", 1: "light"}.

        Variables that are tied by `==` are relabelled together.
        """
        spec = self._model.spec
        if variable is None and spec.tied(spec.names[0]) == spec.names:
            variable = spec.names[0]
        if variable is None or variable not in self._labels:
            raise OptionError(
                f"Name the `variable` to relabel. {suggestion(variable, self._labels)}"
            )
        old, tied = self._labels[variable], spec.tied(variable)
        if (
            not isinstance(names, Mapping)
            or set(names) != set(old)
            or len(set(names.values())) < len(old)
        ):
            raise OptionError(
                f"Give each of the classes {listing(old)} one name of its own, in a dict."
            )
        order, estimates = [old.index(label) for label in names], dict(self._estimates)
        change = self._model.reorder_natural(np.eye(len(self._model)), variable, order)
        estimates["coefficients"] = estimates["coefficients"].linear(change)
        for key, axes in class_axes(self._model).items():
            places = np.arange(len(estimates[key].values))
            places = places.reshape(*(self._model.classes[name] for name in axes), -1)
            for axis in (axis for axis, name in enumerate(axes) if name in tied):
                places = places.take(order, axis)
            estimates[key] = estimates[key].take(places.ravel())
        moved = {name: self._assignments[name][np.ix_(order, order)] for name in tied}
        return replace(
            self,
            _labels={**self._labels, **dict.fromkeys(tied, tuple(names.values()))},
            _estimates=estimates,
            _assignments={**self._assignments, **moved},
            _boundary=change @ self._boundary,
            _scorer=self._scorer.reordered(variable, order),
            _saved_distal_tests=None,
        )

    def _units(self) -> Floats:
        """For each parameter, a change that moves a typical logit by about 1."""
        if self._saved_units is not None:
            return self._saved_units
        return np.linalg.norm(self._model.natural(np.eye(len(self._model))), axis=1)

    def _held(self) -> Mask:
        return np.linalg.norm(self._boundary, axis=1) > 1e-2 * self._units()

    def _coefficients(self) -> Estimates:
        return self._estimates["coefficients"].holding(self._held())

    def _at_boundary(self) -> list[str]:
        """The probabilities that are 0 or, failing those, the intercepts that are held."""
        found = []
        for name, labels in self._labels.items():
            values = self._estimates[f"profiles {name}"].values.reshape(len(labels), -1)
            cells = profile_labels(self._model, name)
            for k, c in zip(*np.nonzero(values < AT_BOUNDARY), strict=True):
                if cells[c][0] in self._model.categories:
                    found.append(f"{cells[c][0]} = {cells[c][1]} in class {labels[k]}")
        if found or not self._boundary.size:
            return found
        names = self._model.full_names(self._labels)
        rows = zip(names, self._model.parameters, self._held(), strict=True)
        return [name for name, row, held in rows if held and row.column in _NO_PREDICTOR]

    def _separated(self) -> list[str]:
        """The predictors with an infinite coefficient, each as `response ~ column`."""
        rows = (row for row, held in zip(self._model.parameters, self._held(), strict=True) if held)
        slopes = (row for row in rows if row.column not in _NO_PREDICTOR)
        return list(dict.fromkeys(f"{row.response[0]} ~ {row.column}" for row in slopes))


def class_axes(model: Model) -> dict[str, tuple[str, ...]]:
    """The key of each quantity that is laid out by class, and the variables that it runs over."""
    axes: dict[str, tuple[str, ...]] = {}
    for name, equation in model.memberships.items():
        axes |= {f"sizes {name}": (name,), f"profiles {name}": (name,)}
        axes |= {f"transitions {source} {name}": (source, name) for source in equation.parents}
    distals = (equation for equation in model.distals if equation.parents)
    return axes | {f"distal {name}": e.parents for e in distals for name in e.responses}


def _stacked(tables: list[tuple[list[Any], dict[str, Floats]]], names: list[str]) -> pd.DataFrame:
    frames = [labelled(names, rows, columns) for rows, columns in tables]
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=names + COLUMNS)
