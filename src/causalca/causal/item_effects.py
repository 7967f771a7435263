"""The treatment's total effect on each item: the contrasts of its weighted means in the arms."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from causalca.causal.adjustment import adjust_for
from causalca.causal.extremes import about_effects
from causalca.causal.people import People
from causalca.causal.propensity import Scores
from causalca.causal.question import Question
from causalca.classes import doubts
from causalca.classes.measurement import Fitter
from causalca.classes.options import Options
from causalca.classes.prediction import Prediction, standardise
from causalca.classes.profiles import profiles
from causalca.classes.step import Step
from causalca.errors import EstimationError, ModelError, listing
from causalca.inference.sandwich import Jacobians, Quantity, added, chained
from causalca.model.scales import SCALES
from causalca.model.spec import Covariate, Regression, Term


class ItemMeans:
    """From a weighted model in which the treatment acts freely on every item.

    The analysis's own model will not do, since a direct effect that it lacks is part of the total.
    Classes serve only to predict missing answers, so without those there is one.
    """

    def __init__(
        self, people: People, question: Question, options: Options, skipping: Sequence[Term]
    ) -> None:
        spec, first, self._arms = people.spec, people.samples[0], people.arms
        complete = first.observed(spec.items).all()
        if complete:
            one = replace(spec.variables[0], classes=1)
            spec = replace(spec, variables=(one,), regressions=(), dependences=())
        # One slope would tie an ordinal item's categories together.
        scales = (replace(s, kind="nominal") if SCALES[s.kind].ranked else s for s in spec.scales)
        spec = replace(spec, scales=tuple(scales))
        spec = spec.adding(Regression(item, (Covariate(self._arms.name),)) for item in spec.items)
        if not complete:
            spec = adjust_for(spec, self._arms.name, question.regression, skipping, first).step_one
        self._spec, self._fitter = spec, Fitter(first, options)

    def _fit(self, fitter: Fitter, scores: Scores) -> Step:
        try:
            step = fitter.measure(self._spec, scores.sample, scores.weights(self._arms.target))
            doubts.check_unique(step)
        except (ModelError, EstimationError) as error:
            raise EstimationError(
                "`item_effects` needs a model with a direct effect on every item, and these data "
                "cannot support one. Leave that option out, or use fewer classes."
            ) from error
        return step

    def __call__(self, scores: Scores, replicate: bool) -> Quantity:
        """Each category's probability, or each mean, under each arm."""
        step = self._fit(self._fitter.fork() if replicate else self._fitter, scores)
        sample, arms, (name,) = scores.sample, self._arms, self._spec.names
        bounds = [step.bound.at(arms.name, a) for a in range(len(arms.levels))]
        predictions = [Prediction(step, bound.memberships, name) for bound in bounds]
        target, rows = scores.population(arms.target), np.arange(len(sample))
        shares = standardise(predictions, target, sample)
        values, direct, through = [], [], []
        for a, mu in enumerate(shares.values.reshape(len(bounds), -1)):
            # Where a confounder has DIF, each class has its own mix of that confounder.
            members = predictions[a].at(rows).T * sample.frequencies * target.values
            counts = np.array([step.bound.totals(each) for each in members])
            profile, jacobian = profiles(bounds[a], step.theta, name, counts)
            values.append(mu @ profile)
            direct.append(np.tensordot(mu, jacobian, 1))
            through.append(np.kron(np.eye(len(bounds))[a], profile.T))

        def jacobians() -> Jacobians:
            own = {step.stage: np.vstack(direct)}
            return added(chained(np.vstack(through), shares.jacobians()), own)

        return Quantity(np.concatenate(values), jacobians, shares.last)


def finished(table: pd.DataFrame, people: People, se: str) -> tuple[pd.DataFrame, list[str]]:
    """The table without the items that an arm never answered, and doubts about it."""
    unasked = people.unasked()
    rows = table.itertuples()
    known = np.array([not {(r.treated, r.item), (r.control, r.item)} & unasked for r in rows])
    categorical = table[known & (table["category"] != "mean")]
    notes = about_effects(categorical.rename(columns={"item": "latent_class"}), "categorical", se)
    if lost := dict.fromkeys(table["item"][~known]):
        notes.append(f"`item_effects` omits {listing(lost)} for an arm in which no one answered.")
    return table[known].reset_index(drop=True), notes
