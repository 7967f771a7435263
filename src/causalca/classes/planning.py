"""Which covariates step one must hold, so that its classification errors are valid later."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from causalca.arrays import distinct
from causalca.classes.options import METHODS
from causalca.classes.structural import Plan
from causalca.data.sample import Sample
from causalca.errors import ModelError, OptionError
from causalca.model.encoding import Encoder
from causalca.model.size import MOST_JOINT_CLASSES, check_size
from causalca.model.spec import Spec
from causalca.model.terms import Covariate, Term, columns_of, crossed, unique_terms

# Limits on the groups of an observed D, and the people that each must then have.
_FEW_GROUPS, _MOST_GROUPS = 24, 100
_FEWEST_PEOPLE, _FEWEST_IF_MANY = 20, 100
_MATERIAL = 0.02  # the SD, over people, of a term's effect on the chance of skipping an item


@dataclass(frozen=True)
class Conditioning:
    """How class membership is modelled given the columns that D depends on."""

    terms: list[Term]
    implied: bool  # the columns are continuous, or their groups too thin, for an observed D


def condition_on(
    names: Sequence[str],
    terms: Sequence[Term],
    spec: Spec,
    sample: Sample,
    within: Sequence[str] = (),
) -> Conditioning:
    """A free probability for each group of `names` if all are well filled; otherwise `terms`.

    Groups must be well filled `within` each value of those further columns too.
    """
    if not names:
        return Conditioning([], implied=False)
    columns = [sample.columns[name] for name in dict.fromkeys([*names, *within])]
    groups = prod(len(column.values) for column in columns)
    if groups <= max(_FEW_GROUPS, min(_MOST_GROUPS, 5_000_000 // len(sample))):
        rows = np.flatnonzero(sample.has_all(column.name for column in columns))
        group = distinct([column.codes[rows] for column in columns], len(rows))[1]
        # A row of an exact population stands for many people, however small its frequency.
        people = np.bincount(group, np.maximum(sample.frequencies[rows], 1), groups)
        fewest = _FEWEST_PEOPLE if len(columns) > 1 or columns[0].numeric else 1
        if people.min() >= (fewest if groups <= _FEW_GROUPS else _FEWEST_IF_MANY):
            saturated: list[Term] = []
            for name in names:
                own: list[Term] = [(as_factor(name, spec, sample),)]
                saturated += own + crossed(saturated, own)
            return Conditioning(saturated, implied=False)
    return Conditioning(list(terms), implied=True)


def as_factor(name: str, spec: Spec, sample: Sample) -> Covariate:
    """A column with one effect for each of its values."""
    column = sample.columns[name]
    plain = not column.numeric or len(column.values) <= 2 or name in spec.nominal
    return Covariate(name, None if plain else "C")


def dif_terms(spec: Spec) -> list[Term]:
    return list(dict.fromkeys(line.term for line in spec.dif))


def skipping_terms(
    spec: Spec, terms: Sequence[Term], sample: Sample, within: str | None = None
) -> list[Term]:
    """The terms that clearly and materially predict skipping some item, `within` a column's groups.

    Such an item is not missing at random in a model that leaves them out.
    """
    if not terms or sample.has_all(spec.items).all():
        return []
    sample = sample.take(
        np.flatnonzero(sample.has_any(spec.items) & sample.has_all(columns_of(terms)))
    )
    skipped, people = ~sample.observed(spec.items), sample.frequencies
    arm = sample.columns[within].codes if within else np.zeros(len(sample), np.int64)
    skipped = skipped[skipped @ people > _MATERIAL / 2 * people.sum()]
    if not len(skipped):
        return []
    # A term can raise the skipping of all items by too little to show in any one.
    y = np.vstack([skipped, skipped.mean(0)]).T
    predictors = Encoder(sample.columns, people, spec.nominal).predictors(terms)
    x = predictors.natural(sample.columns, np.arange(len(sample)))
    found = set()
    for rows in (arm == code for code in range(arm.max() + 1)):
        w, n = people[rows] / people[rows].sum(), people[rows].sum()
        own, answers = (x[rows] - w @ x[rows]) / x.std(0), y[rows] - w @ y[rows]
        gram = (own.T * w) @ own
        inverse = np.linalg.pinv(gram, 1e-10, hermitian=True)
        slopes = inverse @ (own.T * w) @ answers
        noise = w @ (answers - own @ slopes) ** 2
        for term, names in predictors.names_by_term.items():
            j = [predictors.names.index(name) for name in names]
            alone = (slopes[j] * (np.linalg.pinv(inverse[np.ix_(j, j)]) @ slopes[j])).sum(0)
            effect = (slopes[j] * (gram[np.ix_(j, j)] @ slopes[j])).sum(0)
            threshold = len(j) * np.log(n) + 2 * np.log(y.shape[1] * len(terms))
            if ((effect > _MATERIAL**2) & (n * alone > threshold * noise)).any():
                found.add(term)
    return [term for term in predictors.names_by_term if term in found]


def plan_fit(spec: Spec, sample: Sample, method: str, assignment: str | None) -> Plan:
    """Covariates with DIF, and predictors that missing items follow, go into step one."""
    check_size(spec, sample.columns)
    joint = prod(variable.classes or 1 for variable in spec.variables)
    if METHODS[method].assigns and joint > MOST_JOINT_CLASSES:
        raise ModelError(
            f"The class variables have more than {MOST_JOINT_CLASSES:,} joint classes, the limit "
            f"of method='{method}'. Use method='two-step'."
        )
    step_one, implied = [], []
    parts = (tuple(c for c in line.term if c.name not in spec.names) for line in spec.structure)
    observed = unique_terms(t for t in parts if t and not {*columns_of([t])} & {*spec.distals})
    for name in (name for name in spec.names if name not in spec.aliases):
        own = spec.measurement(*spec.tied(name))
        skipping = skipping_terms(own, observed, sample) if METHODS[method].stepwise else []
        terms = unique_terms(dif_terms(own) + skipping)
        conditioning = condition_on(columns_of(terms), terms, spec, sample)
        for each in own.names:
            own = own.predicting(each, conditioning.terms)
        step_one.append(own)
        implied.append(conditioning.implied)
    return by_items_answered(
        Plan(spec, tuple(step_one), tuple(implied), method, assignment), sample
    )


def by_items_answered(plan: Plan, sample: Sample) -> Plan:
    """With the model's D for each person, where a pooled one would not be step three's.

    People who break off a questionnaire are classified worse, and also tell step three less. And
    those who skip items may differ in a distal outcome.
    """
    spec, method = plan.spec, METHODS[plan.method]

    def uneven(own: Spec) -> bool:
        members = sample.has_any(own.items)
        people, skipped = sample.frequencies * members, ~sample.observed(own.items)
        if not skipped[:, members].any():
            return False
        later: list[Sequence[str]] = [spec.covariates, *([name] for name in spec.distals)]
        later += [variable.items for variable in spec.variables if variable.name not in own.names]
        for names in filter(None, later):
            telling = people * sample.observed(names).mean(0)
            shift = skipped @ (telling / max(telling.sum(), 1e-300) - people / people.sum())
            if np.abs(shift).max() > _MATERIAL / 2:
                return True
        return any(skipping_terms(own, [(Covariate(name),)], sample) for name in spec.distals)

    if not (method.assigns and method.corrected):
        return plan
    each = (
        implied or any(uneven(own.measurement(name)) for name in own.names)
        for own, implied in zip(plan.step_one, plan.implied, strict=True)
    )
    return replace(plan, implied=tuple(each))


def holding_sizes(plan: Plan) -> Plan:
    spec = plan.spec
    predicted = spec.dif or any(map(spec.terms, spec.names))
    if predicted or not spec.distals or not METHODS[plan.method].stepwise:
        raise OptionError(
            "sizes='fixed' is for distal outcomes under a stepwise method, with no predictor of "
            "class and no DIF. Leave it out, or change the model."
        )
    return replace(plan, hold_sizes=True)
