"""What step one and the structural model must hold for a causal analysis to be unbiased."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from causalca.arrays import Floats, group_sums
from causalca.causal.balance import POOR_BALANCE
from causalca.classes.planning import condition_on, dif_terms
from causalca.data.sample import Sample
from causalca.errors import OptionError
from causalca.inference.imputation import coding
from causalca.model.spec import Spec
from causalca.model.terms import Covariate, Term, columns_of, crossed, unique_terms


@dataclass(frozen=True)
class Adjustment:
    """For one class variable."""

    step_one: Spec
    implied: bool  # D is the model's for each person
    given: list[Term]  # besides the treatment, what D depends on
    marginal: list[Term]  # the smallest model of class that is right under propensity weights


def adjust_for(
    spec: Spec,
    treatment: str,
    regression: Sequence[Term],
    skipping: Sequence[Term],
    sample: Sample,
    by_arm: bool = False,
) -> Adjustment:
    """`regression` is the class's model on everything; `skipping` predicts missing items.

    Classification errors differ with whatever has DIF or predicts missing items. The class is
    modelled freely given those, or, if they are continuous, by the whole regression.
    """
    arm: list[Term] = [(Covariate(treatment),)]
    terms = (
        tuple(c for c in term if c.name != treatment) for term in (*dif_terms(spec), *skipping)
    )
    given = unique_terms(term for term in terms if term)
    by_arm = by_arm or treatment in spec.covariates or not sample.observed(spec.items).all()
    conditioning = condition_on(columns_of(given), given, spec, sample, within=[treatment])
    given = conditioning.terms
    marginal = unique_terms(arm + given + crossed(arm, given))
    if conditioning.implied:
        # A category that one arm lacks has no interaction to estimate.
        numeric = [term for term in given if all(_numeric(c, spec, sample) for c in term)]
        marginal = unique_terms([*regression, *arm, *given, *crossed(arm, numeric)])
    first = marginal if by_arm or conditioning.implied else given
    return Adjustment(spec.predicting(spec.names[0], first), conditioning.implied, given, marginal)


def with_given(regression: Sequence[Term], adjustment: Adjustment) -> list[Term]:
    """A regression must hold whatever the classification errors depend on."""
    lacking = set(columns_of(adjustment.given)) - set(columns_of(regression))
    return [*regression, *(term for term in adjustment.given if set(columns_of([term])) <= lacking)]


def check_baseline(name: str, treatment: str, sample: Sample, weights: Floats) -> None:
    """A covariate with DIF is adjusted for, which is wrong if the treatment affects it.

    That makes no difference where the `weights` balance it, as if it had been randomised.
    """
    column, arm = sample.columns[name], sample.columns[treatment].codes
    x, people = coding(sample, name, categorical=False)[column.codes], sample.frequencies * weights
    x -= people @ x / people.sum()
    sizes, sd = np.bincount(arm, people), np.sqrt(people @ x**2 / people.sum()).clip(1e-12)
    means = group_sums(arm, x * people[:, None], len(sizes)) / sizes[:, None] / sd
    statistic = (sizes**2 / np.bincount(arm, people * weights) @ means**2).sum()
    clear = statistic > 2 * x.shape[1] * (len(sizes) - 1) * np.log(max(sample.n, 10))
    if clear and np.ptp(means, axis=0).max() > POOR_BALANCE:
        raise OptionError(
            f"'{name}' has DIF and differs between the arms, so the effect would be adjusted for "
            "it. If it came before the treatment, add it to `confounders`. If the treatment "
            "affects it, use `effect` with adjust='ipw' and method='bch', which does not adjust."
        )


def _numeric(covariate: Covariate, spec: Spec, sample: Sample) -> bool:
    column = sample.columns[covariate.name]
    plain = covariate.function != "C" and covariate.name not in spec.nominal
    return plain and column.numeric and len(column.values) > 2
