"""The treatment's total effect on each item: through the classes, and directly."""

import numpy as np
import pandas as pd

from causalca.causal.estimators import EffectEstimator
from causalca.causal.extremes import about_effects
from causalca.causal.people import People, Question
from causalca.causal.propensity import Scores
from causalca.classes.profiles import profiles
from causalca.classes.search import Terms
from causalca.classes.structural import Solution
from causalca.errors import listing
from causalca.inference.sandwich import Jacobians, Quantity, Stage, added, chained
from causalca.model.encoding import Encoder
from causalca.model.spec import Covariate, Regression


def every_direct_effect(people: People, question: Question, weighted: bool) -> Terms:
    """The treatment's on every item, since one that the search missed is part of the total.

    Without weights the confounders need theirs too. A term that an item's answers cannot determine
    is left out.
    """
    sample, items, found = people.samples[0], people.spec.items, []
    encoder = Encoder(sample.columns, sample.frequencies, people.spec.nominal)
    for term in [(Covariate(question.treatment),), *(() if weighted else question.used)]:
        x = encoder.predictors([term]).matrix(sample.columns, np.arange(len(sample)))
        x = np.column_stack([np.ones(len(x)), x])
        for item, answered in zip(items, sample.observed(items), strict=True):
            if np.linalg.matrix_rank(x[answered].T @ x[answered], rtol=1e-10) == x.shape[1]:
                found.append(Regression(item, term))
    return tuple(found)


def on_items(
    estimator: EffectEstimator, solution: Solution, scores: Scores, shares: Quantity
) -> Quantity:
    """Each category's probability, or each mean, under each arm."""
    step, arms = solution.measurement(estimator.outcome), len(estimator.arms.levels)
    sample = scores.sample
    people = sample.frequencies * scores.population(estimator.arms.target).values
    mu, rows = shares.values.reshape(arms, -1), np.arange(len(people))
    values, direct, through = [], [], []
    # Where a confounder has DIF, each class has its own mix of that confounder.
    if estimator.linear:  # whose model of class lacks the confounder
        weights = sample.frequencies * estimator.weights(scores).values
        evidence = solution.classifications[estimator.outcome].bch()[step.bound.record]
        by_arm = ((weights * (scores.arm == a))[:, None] * evidence for a in range(arms))
    else:
        by_arm = (people[:, None] * each.at(rows) for each in estimator.predictions(solution))
    for a, members in enumerate(by_arm):
        counts = np.array([step.bound.totals(each) for each in members.T])
        profile, jacobian = profiles(
            step.bound.at(estimator.arms.name, a), step.theta, estimator.outcome, counts
        )
        values.append(mu[a] @ profile)
        direct.append(np.tensordot(mu[a], jacobian, 1))
        through.append(np.kron(np.eye(arms)[a], profile.T))

    def jacobians() -> Jacobians:
        own = {step.stage: np.vstack(direct)}
        return added(chained(np.vstack(through), shares.jacobians()), own)

    def last() -> tuple[Stage, ...]:
        return tuple(dict.fromkeys((*shares.last(), step.stage)))

    return Quantity(np.concatenate(values), jacobians, last)


def about_items(table: pd.DataFrame, people: People, se: str) -> list[str]:
    sample, items, arms = people.samples[0], people.spec.items, people.arms
    arm = sample.columns[arms.name].codes
    answered = zip(items, sample.observed(items), strict=True)
    unasked = [item for item, rows in answered if len(np.unique(arm[rows])) < len(arms.levels)]
    categorical = table[table["category"] != "mean"].rename(columns={"item": "latent_class"})
    found = about_effects(categorical, "categorical", se)
    if unasked:
        found.append(
            f"In some arm no one answered {listing(unasked)}, so the effect there is only a "
            "prediction from the classes."
        )
    return found
