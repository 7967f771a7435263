"""The results of `mediate` and `compare_approaches`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from causalca.causal.mediation_tables import MediationTables
from causalca.classes.fit_result import Fit
from causalca.result import Result

Strength = float | Mapping[Any, float]


@dataclass(frozen=True, eq=False, repr=False)
class Mediation(Result):
    """How much of a treatment's effect on one class variable runs through another."""

    measurement: Fit  # the fit that defines both sets of classes
    dif: pd.DataFrame  # the direct effects on items
    rivals: pd.DataFrame  # the differences under other choices of direct effects
    _tables: MediationTables
    _refit: Callable[..., pd.DataFrame]

    @cached_property
    def effects(self) -> pd.DataFrame:
        """Total, direct and indirect effects on every outcome class, on three scales.

        The direct effect holds the mediator as it would be without treatment.
        """
        return self._tables.effects()

    @cached_property
    def decompositions(self) -> pd.DataFrame:
        """Both ways to split the total effect, each with its proportion mediated."""
        return self._tables.decompositions()

    @cached_property
    def paths(self) -> pd.DataFrame:
        """The a-, b- and c-paths, as logits against each variable's `reference` class.

        With an interaction, b is that of the controls and c that of the mediator's reference class.
        A path that differs with a confounder is averaged over the people. With no interaction and
        no covariate, the rows "Equation 3" give the rare-outcome approximation to the indirect
        effect, as an odds ratio against the last classes.
        """
        return self._tables.paths()

    def sensitivity(
        self,
        mediator: Strength | Sequence[Strength],
        outcome: Strength | Sequence[Strength],
        prevalence: float | Sequence[float] = 0.5,
    ) -> pd.DataFrame:
        """The effects if an unmeasured binary confounder of mediator and outcome had this strength.

        Args:
            mediator: Its odds ratios, as {class: ratio}, for mediator classes against the others.
                A lone number is for the last class. A list tries each entry.
            outcome: The same for the outcome, given the mediator.
            prevalence: The share of people who have it.
        """
        return self._refit(self.measurement, mediator, outcome, prevalence)


@dataclass(frozen=True, eq=False, repr=False)
class Approaches(Result):
    """One mediation analysis by several approaches."""

    results: Mapping[str, Mediation]
    failures: Mapping[str, str]  # why an approach has no result

    @property
    def effects(self) -> pd.DataFrame:
        return self._stacked("effects")

    @property
    def paths(self) -> pd.DataFrame:
        return self._stacked("paths")

    def _stacked(self, table: str) -> pd.DataFrame:
        tables = {name: getattr(result, table) for name, result in self.results.items()}
        return pd.concat(tables, names=["approach"]).reset_index(0).reset_index(drop=True)
