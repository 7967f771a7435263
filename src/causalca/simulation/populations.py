"""A population, and what is true of it."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from causalca.arrays import Floats, Ints
from causalca.causal.arms import Arms, read_arms
from causalca.causal.effect_tables import Layout
from causalca.causal.mediation_formula import Formula
from causalca.causal.mediation_tables import MediationTables
from causalca.classes.binding import Bound, bind
from causalca.classes.measurement import Reference
from causalca.classes.options import choose
from causalca.classes.profiles import profile_labels, profiles
from causalca.data.columns import Column
from causalca.data.sample import code_columns
from causalca.engine.factors import Membership
from causalca.engine.likelihood import Likelihood
from causalca.errors import ModelError
from causalca.inference.estimates import Estimates
from causalca.model.table import Labels, Model
from causalca.simulation.covariates import Choice, Covariates, categories, complete_columns


@dataclass(frozen=True, eq=False, repr=False)
class Population:
    """A model with known parameters. Its tables have a result's rows, with a column `truth`."""

    _model: Model
    _labels: Labels
    _theta: Floats
    _covariates: Covariates
    _missing: Mapping[str, Choice]

    @property
    def model(self) -> str:
        """The model text."""
        return str(self._model.spec)

    @property
    def measurement(self) -> str:
        """The model text without the predictors of class, as `effect` and `mediate` take it."""
        spec = self._model.spec
        return str(spec.measurement(*spec.names))

    @property
    def coefficients(self) -> pd.DataFrame:
        rows = [self._model.name(p, self._labels) for p in self._model.parameters]
        names = pd.DataFrame(rows, columns=["response", "level", "term"])
        return names.assign(truth=self._model.natural(self._theta))

    @property
    def sizes(self) -> pd.DataFrame:
        rows = [(name, label) for name in self._model.classes for label in self._labels[name]]
        shares = [self._shares @ p for p in self._class_chances(self._bound.memberships)]
        return pd.DataFrame(rows, columns=["variable", "latent_class"]).assign(
            truth=np.concatenate(shares)
        )

    @property
    def profiles(self) -> pd.DataFrame:
        """P(category | class). With DIF, it is averaged over the covariates."""
        rows = [
            (name, label, *cell)
            for name in self._references
            for label in self._labels[name]
            for cell in profile_labels(self._model, name)
        ]
        values = [reference.profiles.ravel() for reference in self._references.values()]
        names = pd.DataFrame(rows, columns=["variable", "latent_class", "item", "category"])
        return names.assign(truth=np.concatenate(values))

    def effects(
        self,
        treatment: str,
        treated: Any = None,
        control: Any = None,
        outcome: str | None = None,
        estimand: str = "ate",
    ) -> pd.DataFrame:
        """The treatment's total effects, which `effect` estimates."""
        names = self._model.spec.names
        lone = names[0] if len(names) == 1 and outcome is None else outcome
        outcome, column = choose("outcome", lone, names), self._treatment(treatment)
        arms, shares = read_arms(column, treated, control, estimand), self._shares
        if arms.target is not None:
            shares = self._bound.totals(
                self._covariates.support.shares * (column.codes == arms.target)
            )
        chances = (self._class_chances(arm)[names.index(outcome)] for arm in self._under(arms))
        values = np.concatenate([shares @ p / shares.sum() for p in chances])
        layout = Layout(arms, ["latent_class"], [(label,) for label in self._labels[outcome]])
        return _as_truth(layout.contrasts(_known(values)))

    def mediation(self, treatment: str, treated: Any = None, control: Any = None) -> pd.DataFrame:
        """The total, direct and indirect effects, which `mediate` estimates."""
        return _as_truth(self._mediation(treatment, treated, control).effects())

    def paths(
        self, treatment: str, treated: Any = None, control: Any = None, reference: str = "first"
    ) -> pd.DataFrame:
        """The a-, b- and c-paths, and Equation 3 if it applies, as in a mediation's `paths`."""
        reference = choose("reference", reference, ("first", "last"))
        tables = replace(self._mediation(treatment, treated, control), reference=reference)
        return _as_truth(tables.paths())

    def __repr__(self) -> str:
        return "A population of the model\n  " + self.model.replace("\n", "\n  ")

    def __getstate__(self) -> dict[str, Any]:
        """Workers only draw samples, so the large bound support stays at home."""
        return {k: v for k, v in vars(self).items() if k not in ("_bound", "_shares")}

    def _bind(self, frame: pd.DataFrame, answers: Mapping[str, Ints] | None = None) -> Bound:
        """The model on these covariates. Without `answers`, no one has answered any item."""
        columns = code_columns(frame, self._model.spec.covariates, None)
        none = np.full(len(frame), -1)
        for item, (column, _) in self._items.items():
            columns[item] = replace(column, codes=answers[item] if answers else none)
        for name in self._model.responses.keys() - self._items.keys():
            columns[name] = Column(name, none, np.empty(0))
        return bind(self._model, columns, np.ones(len(frame), bool))

    @cached_property
    def _items(self) -> dict[str, tuple[Column, Any]]:
        """Each item's categories, coded and as a data set holds them."""
        levels = self._model.categories.items()
        return {str(i): (item_column(i, own), categories(i, own)[i].values) for i, own in levels}

    @cached_property
    def _bound(self) -> Bound:
        return self._bind(self._covariates.support.frame)

    @cached_property
    def _shares(self) -> Floats:
        return self._bound.totals(self._covariates.support.shares)

    @cached_property
    def _references(self) -> dict[str, Reference]:
        model, theta = self._model, self._theta
        return {
            name: Reference(model, theta, name, profiles(self._bound, theta, name, self._shares)[0])
            for name in model.classes
        }

    def _digest(self) -> str:
        """The same for populations that are stated alike."""
        support = self._covariates.support
        numbers = [self._model.natural(self._theta), support.shares * len(support.shares)]
        numbers += [part for c in self._missing.values() for part in (c.base, c.slopes.ravel())]
        digest = hashlib.sha256(f"{self.model}{list(self._missing)}".encode())
        digest.update((np.concatenate(numbers).round(6) + 0.0).tobytes())
        if len(support.frame.columns):
            digest.update(pd.util.hash_pandas_object(support.frame.round(6)).to_numpy().tobytes())
        return digest.hexdigest()[:16]

    def _class_chances(self, memberships: Sequence[Membership]) -> list[Floats]:
        """For each class variable, P(class | covariates) as (records, classes)."""
        classes, size = tuple(self._model.classes.values()), len(self._model)
        likelihood = Likelihood(classes, tuple(memberships), size, len(self._shares))
        return likelihood.posteriors(self._theta)

    def _treatment(self, name: str) -> Column:
        frame = self._covariates.support.frame
        return complete_columns(frame, [name])[name]

    def _under(self, arms: Arms) -> list[tuple[Membership, ...]]:
        return [self._bound.at(arms.name, arm).memberships for arm in range(len(arms.levels))]

    def _mediation(self, treatment: str, treated: Any, control: Any) -> MediationTables:
        model, spec = self._model, self._model.spec
        if len(spec.names) != 2 or not model.memberships[spec.names[1]].parents:
            raise ModelError(
                "Mediation needs exactly two class variables, and a line such as 'outcome ~ "
                "mediator' that joins them. Its coefficient may be 0."
            )
        arms = read_arms(self._treatment(treatment), treated, control, "ate")
        formula = Formula.of(self._bound, self._theta, self._shares, arms, spec.names)
        terms = ({c.name for c in term} for term in spec.terms(spec.names[1]))
        interaction = any({treatment, spec.names[0]} <= term for term in terms)
        return MediationTables(
            _known(np.append(formula.shares @ formula.evaluate(), formula.beta)),
            formula,
            np.empty((model.structural, 0)),
            mediator=self._labels[spec.names[0]],
            outcome=self._labels[spec.names[1]],
            interaction=interaction,
            simple=not interaction and set(spec.without_items().covariates) <= {treatment},
            draws=1,
            seed=0,
        )


def item_column(item: str, levels: Iterable[Any]) -> Column:
    """The categories, in the order that a fit would give them."""
    return code_columns(categories(item, levels), [item], None)[item]


def _known(values: Floats) -> Estimates:
    """As estimates without standard errors, so that the results' own tables can lay them out."""
    shape = len(values), len(values)
    return Estimates(values, np.full(shape, np.nan), np.zeros(shape))


def _as_truth(table: pd.DataFrame) -> pd.DataFrame:
    unwanted = ["boundary", "se", "lower", "upper", "p"]
    return table.drop(columns=unwanted, errors="ignore").rename(columns={"estimate": "truth"})
