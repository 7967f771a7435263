"""A causal question, as the options of `effect` or `mediate` state it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from causalca.causal.propensity import Weighting
from causalca.classes.options import choose, flag
from causalca.model.spec import Term, columns_of, unique_terms


@dataclass(frozen=True)
class Question:
    variables: Mapping[str, str | None]  # the class variable that each option names
    treatment: str
    treated: Any
    control: Any
    estimand: str
    confounders: Sequence[Term]
    regression: Sequence[Term]  # the model of a class on the treatment and the confounders
    weighting: Weighting
    dif: str
    step_one: str | None
    impute_treatment: bool
    added_terms: Mapping[str, Sequence[str]] = frozendict()  # as model text, by model

    @property
    def used(self) -> list[Term]:
        """The confounders, as any of the options name them."""
        terms = unique_terms([*self.confounders, *self.weighting.terms, *self.regression])
        return [term for term in terms if self.treatment not in columns_of([term])]

    def __post_init__(self) -> None:
        choose("dif", self.dif, ("auto", "declared"))
        flag("impute_treatment", self.impute_treatment)
        if self.step_one is not None:
            choose("step_one", self.step_one, ("weighted", "unweighted"))
