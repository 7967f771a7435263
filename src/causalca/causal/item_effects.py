"""The treatment's total effect on each item: the contrasts of its adjusted means in the arms."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
lazy from scipy.linalg import block_diag

from causalca.arrays import Floats, Ints
from causalca.causal.adjustment import adjust_for, with_given
from causalca.causal.estimators import Adjust
from causalca.causal.extremes import about_effects
from causalca.causal.item_regression import ItemRegression
from causalca.causal.people import People
from causalca.causal.propensity import Scores
from causalca.causal.question import Question
from causalca.classes import doubts
from causalca.classes.measurement import Fitter
from causalca.classes.options import Options
from causalca.classes.prediction import Prediction, standardise
from causalca.classes.profiles import profiles
from causalca.classes.step import Step
from causalca.data.columns import Column
from causalca.data.sample import Columns
from causalca.errors import EstimationError, ModelError, listing
from causalca.inference.sandwich import Jacobians, Quantity, Stage, Weights, added, chained
from causalca.inference.term_selection import select_terms
from causalca.inference.working_models import Categories, Numbers, Response
from causalca.model.encoding import Encoder
from causalca.model.responses import scale_of
from causalca.model.scales import SCALES
from causalca.model.spec import Regression, Spec
from causalca.model.terms import Covariate, Term, new_terms, written


class ItemMeans:
    """Each item's mean under each arm, by weighting, regression or both, as `adjust` says.

    They come from a model in which the treatment acts freely on every item. The analysis's own
    model will not do, since a direct effect that it lacks is part of the total. Classes serve only
    to predict missing answers, so without those there is one.
    """

    def __init__(
        self,
        people: People,
        question: Question,
        options: Options,
        skipping: Sequence[Term],
        adjust: Adjust,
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
            adjustment = adjust_for(spec, self._arms.name, question.regression, skipping, first)
            if adjust.modelled:
                spec = spec.predicting(spec.names[0], with_given(question.regression, adjustment))
            else:
                spec = adjustment.step_one
        self._spec, self._fitter, self._adjust = spec, Fitter(first, options), adjust
        terms = list(question.regression) if adjust.modelled else []
        if len(terms) > 1 and options.terms == "auto" and "outcome" not in question.as_written:
            # A direct effect can vary with a confounder where the effect on the class does not.
            for item in spec.items:
                response = _response(spec, first.columns[item])
                found = select_terms(terms, response, first, spec.nominal, focal=[self._arms.name])
                terms = found.terms
        self._predictors = Encoder(first.columns, first.frequencies, spec.nominal).predictors(terms)
        new = written(new_terms(question.regression, terms))
        self.added_terms = {"item effects": new} if new else {}

    def _fit(self, fitter: Fitter, scores: Scores) -> Step:
        weights = Weights(scores.sample.weights)
        if self._adjust.weighted:
            weights = scores.weights(self._arms.target)
        try:
            step = fitter.measure(self._spec, scores.sample, weights)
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
        if self._adjust.modelled:
            return self._standardised(step, scores)
        return self._weighted(step, scores)

    def _design(self, columns: Columns, n: int) -> Floats:
        return np.vstack([np.ones(n), self._predictors.matrix(columns, np.arange(n)).T])

    def _standardised(self, step: Step, scores: Scores) -> Quantity:
        """The mean of each item's prediction m[a](C) over the target population.

        AIPW adds the propensity-weighted mean of y - m[a](C) in the arm a.
        """
        sample, name, arms = scores.sample, self._arms.name, range(len(self._arms.levels))
        f, n = sample.frequencies, len(sample)
        design = self._design(sample.columns, n)
        items = [ItemRegression(step, item, sample, design) for item in self._spec.items]
        designs = [
            self._design(sample.with_columns(sample.columns[name].filled(a)).columns, n)
            for a in arms
        ]
        target = scores.population(self._arms.target)
        shares = f * target.values / (f @ target.values)
        predicted = np.vstack([item.predict(each) for each in designs for item in items])
        means = predicted @ shares
        stages = [Stage.mean(lambda rows: predicted[:, rows].T - means, len(means), target, f)]
        in_arm, corrections = np.zeros((len(arms), n)), np.zeros_like(means)
        if self._adjust.weighted:
            residuals = np.vstack([item.fitted.residuals for item in items])
            corrections, in_arm, stage = _by_arm(residuals, scores, self._arms.target)
            stages.append(stage)
        # From the regressions' means to the items' cells, in each arm.
        loadings = np.kron(np.eye(len(arms)), block_diag(*(item.loadings for item in items)))
        offsets = np.tile(np.concatenate([item.offset for item in items]), len(arms))

        def jacobians() -> Jacobians:
            found: list[Jacobians] = [dict.fromkeys(stages, loadings)]
            ends = np.cumsum([len(item.values) for item in items])
            by_item = np.split(loadings.reshape(len(loadings), len(arms), -1), ends[:-1], axis=2)
            for item, own in zip(items, by_item, strict=True):
                slopes = [item.jacobian(designs[a], shares - in_arm[a]) for a in arms]
                found.append({item.stage: np.tensordot(own, slopes, 2)})
                if self._adjust.weighted and len(item.skipped):
                    moves = item.through_skipped(in_arm).swapaxes(0, 1)
                    found.append({step.stage: np.tensordot(own, moves, 2)})
            return added(*found)

        last = stages if self._adjust.weighted else [item.stage for item in items]
        return Quantity(offsets + loadings @ (means + corrections), jacobians, lambda: tuple(last))

    def _weighted(self, step: Step, scores: Scores) -> Quantity:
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


def _response(spec: Spec, column: Column) -> Response:
    scale = scale_of(spec, column)
    if scale.family == "categorical":
        return Categories.of(column)
    return Numbers.of(column, log_link=scale.link == "log")


def _by_arm(values: Floats, scores: Scores, target: int | None) -> tuple[Floats, Floats, Stage]:
    """Each arm's propensity-weighted means of `values` (means, rows), one arm after another.

    Also each person's share in each arm's mean, and the means' stage.
    """
    weights, member = scores.weights(target), np.eye(scores.values.shape[1])[scores.arm]
    people = member.T * scores.sample.frequencies * weights.values
    sizes = people.sum(1)
    shares = people / sizes[:, None]
    means = shares @ values.T

    def terms(rows: Ints) -> Floats:
        return (member[rows, :, None] * (values[:, rows].T[:, None] - means)).reshape(len(rows), -1)

    return means.ravel(), shares, Stage(terms, weights, np.diag(1 / sizes.repeat(len(values))))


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
