"""A causal question, as the options of `effect` or `mediate` state it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from causalca.causal.propensity import Weighting
from causalca.classes.options import choose, flag
from causalca.model.terms import Term, columns_of, merged, new_terms


@dataclass(frozen=True)
class Question:
    variables: Mapping[str, str | None]  # the class variable that each option names
    treatment: str
    treated: Any
    control: Any
    estimand: str
    confounders: Sequence[Term]
    # The model of the outcome or, in a mediation, of the mediator, on treatment and confounders.
    regression: Sequence[Term]
    weighting: Weighting
    dif: str
    step_one: str | None
    impute_treatment: bool
    mediator: str | None = None
    outcome_regression: Sequence[Term] = ()  # in a mediation, where it also holds the mediator
    as_written: frozenset[str] = frozenset()  # the `models` that the user gave in full
    added_terms: Mapping[str, Sequence[str]] = frozendict()  # as model text, by model

    @property
    def models(self) -> dict[str, Sequence[Term]]:
        models = {"propensity": self.weighting.terms}
        if self.mediator:
            return models | {"mediator": self.regression, "outcome": self.outcome_regression}
        return models | {"outcome": self.regression}

    def with_models(self, models: Mapping[str, Sequence[Term]]) -> Question:
        weighting = self.weighting
        if added := new_terms(weighting.terms, models["propensity"]):
            weighting = replace(weighting, terms=models["propensity"], added=added)
        return replace(
            self,
            weighting=weighting,
            regression=models["mediator" if self.mediator else "outcome"],
            outcome_regression=models["outcome"] if self.mediator else (),
        )

    @property
    def interaction(self) -> bool:
        """Whether the mediator's effect may differ between the arms."""
        both = {self.treatment, self.mediator}
        return any(both <= set(columns_of([term])) for term in self.outcome_regression)

    @property
    def used(self) -> list[Term]:
        """The confounders, as any of the models hold them."""
        terms = chain(self.confounders, *self.models.values())
        exposures = self.treatment, self.mediator
        rest = (tuple(c for c in term if c.name not in exposures) for term in terms)
        return merged(term for term in rest if term)

    def __post_init__(self) -> None:
        choose("dif", self.dif, ("auto", "declared"))
        flag("impute_treatment", self.impute_treatment)
        if self.step_one is not None:
            choose("step_one", self.step_one, ("weighted", "unweighted"))
