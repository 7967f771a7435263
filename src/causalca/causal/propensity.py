"""Propensity scores, and the weights that come from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from causalca.arrays import Floats, Ints, Mask, group_sums
from causalca.causal.arms import Arms
from causalca.causal.balance import NO_CHANCE, THIN, Exposure
from causalca.causal.learners import Learner
from causalca.data.sample import Sample
from causalca.engine.newton import Maximum, maximise
from causalca.engine.regression import Logit, Probit
from causalca.errors import DataError, EstimationError, OptionError, listing
from causalca.inference.sandwich import Stage, Weights
from causalca.model.encoding import Encoder
from causalca.model.terms import Term, written

LINKS = {"logit": Logit, "probit": Probit}
_DECISIVE = 10.0  # a log-likelihood ratio that chance passes in under e^-10 of samples


@dataclass(frozen=True)
class Weighting:
    """How the scores are found, and what is done to the weights."""

    terms: Sequence[Term] = ()
    link: str = "logit"
    learner: Learner | None = None
    supplied: Sequence[str] = ()  # columns of scores
    stabilize: bool = False
    truncate: float | None = None
    trim: float | None = None
    added: Sequence[Term] = ()  # those of `terms` that the data called for

    @property
    def randomised(self) -> bool:
        return not (self.terms or self.supplied)


@dataclass(frozen=True, eq=False)
class Scores:
    values: Floats  # (rows, arms)
    arm: Ints
    sample: Sample
    weighting: Weighting
    stage: Stage | None = None
    slopes: Callable[[Ints, Ints], Floats] | None = None  # of log P(arm) at some rows

    @cached_property
    def kept(self) -> Mask:
        """Everyone whom trimming leaves in."""
        return self.values.min(1) >= (self.weighting.trim or 0.0)

    def population(self, target: int | None) -> Weights:
        """The people whom the effect is for."""
        wanted = self.kept if target is None else self.kept & (self.arm == target)
        return Weights(self.sample.weights * wanted)

    def factors(self, target: int | None) -> tuple[Floats, Mask]:
        """The inverse propensity weights alone, and which of them truncation left untouched."""
        weighting, sample = self.weighting, self.sample
        if weighting.randomised:
            return np.ones(len(sample)), self.kept
        own = np.maximum(self.values[np.arange(len(sample)), self.arm], 1e-300)
        raw = np.where(self.kept, (1.0 if target is None else self.values[:, target]) / own, 0.0)
        if weighting.stabilize:
            sizes = np.bincount(self.arm, sample.frequencies * sample.weights)
            raw = raw * (sizes / (sizes.sum() if target is None else sizes[target]))[self.arm]
        if not weighting.truncate:
            return raw, self.kept
        cuts, people = [weighting.truncate, 1 - weighting.truncate], sample.frequencies * self.kept
        clipped = raw.clip(*np.quantile(raw, cuts, weights=people, method="inverted_cdf"))
        return clipped * self.kept, clipped == raw

    def exposure(self, target: int | None) -> Exposure:
        member = np.eye(self.values.shape[1])[self.arm].T
        wanted = self.population(target).values > 0
        return Exposure(
            self.sample, member, self.factors(target)[0], self.values, self.kept, wanted
        )

    def weights(self, target: int | None) -> Weights:
        """Survey weights times inverse propensity weights."""
        factors, moving = self.factors(target)

        def slopes(rows: Ints) -> Floats:
            assert self.slopes
            towards = 0.0 if target is None else self.slopes(rows, np.full(len(rows), target))
            return (towards - self.slopes(rows, self.arm[rows])) * moving[rows, None]

        return Weights(
            self.sample.weights * factors,
            self.stage,
            self.slopes and slopes,
            not self.weighting.randomised,
        )


class PropensityModel:
    """Compiled on the first sample, and fitted to each imputation and replicate."""

    def __init__(
        self, weighting: Weighting, arms: Arms, sample: Sample, nominal: Sequence[str]
    ) -> None:
        self.weighting, self.arms = weighting, arms
        self._start: Floats | None = None
        encoder = Encoder(sample.columns, sample.frequencies, nominal)
        self.predictors = encoder.predictors(weighting.terms)
        self._design: tuple[object, Floats] = None, np.empty(0)
        if weighting.link == "probit" and len(arms.levels) > 2:
            raise OptionError("link='probit' is for two arms. Use link='logit'.")
        if weighting.trim and weighting.trim >= 1 / len(arms.levels):
            raise OptionError(f"`trim` would leave no one. Keep it below 1/{len(arms.levels)}.")

    def fit(self, sample: Sample) -> Scores:
        weighting, arm = self.weighting, sample.columns[self.arms.name].recode(self.arms.levels)
        maximum = None
        if weighting.supplied:
            scores = Scores(self._supplied(sample, arm), arm, sample, weighting)
        elif weighting.learner:
            x = self.predictors.natural(sample.columns, np.arange(len(sample)))
            scores = Scores(weighting.learner.classify(x, arm, sample), arm, sample, weighting)
        else:
            scores, maximum = self._regress(sample, arm)
        self._check_overlap(scores, maximum)
        return scores

    def _supplied(self, sample: Sample, arm: Ints) -> Floats:
        names, arms = self.weighting.supplied, self.arms
        values = np.column_stack([sample.columns[name].numbers() for name in names])
        if len(names) == 1 and len(arms.levels) == 2:
            values = np.hstack([1 - values, values] if arms.pairs[0][0] else [values, 1 - values])
        if values.shape[1] != len(arms.levels):
            raise OptionError(
                f"`scores` needs a column for each of {listing(arms.levels)}, in order."
            )
        if not ((values > 0) & (values < 1)).all() or np.abs(values.sum(1) - 1).max() > 0.02:
            raise DataError(
                f"The scores in {listing(names)} must all be present, lie strictly between 0 and "
                "1, and sum to 1 over the arms. Correct or remove the other rows."
            )
        people = sample.frequencies * sample.weights
        people *= people.sum() / (people @ sample.weights)  # to the effective sample size
        logliks = group_sums(arm, np.log(values) * people[:, None], len(arms.levels))
        best = linear_sum_assignment(logliks, maximize=True)
        if logliks[best].sum() - np.trace(logliks) > _DECISIVE:
            if len(names) == 1:
                treated = arms.levels[arms.pairs[0][0]]
                remedy = f"Give the chance of '{arms.name}' = {treated}, which is 1 less these."
            else:
                remedy = f"Give them in the order {listing(names[j] for j in best[1])}."
            raise DataError(
                f"The scores in {listing(names)} fit the arms far better when they are swapped, so "
                f"they seem to be those of another arm. {remedy}"
            )
        return values

    def _regress(self, sample: Sample, arm: Ints) -> tuple[Scores, Maximum]:
        rows = np.arange(len(sample))
        if self._design[0] is not sample.columns:
            x = np.column_stack([np.ones(len(rows)), self.predictors.matrix(sample.columns, rows)])
            self._design = sample.columns, x
        model = LINKS[self.weighting.link](self._design[1], arm, len(self.arms.levels))
        weights = Weights(sample.weights).among(rows >= 0, sample.frequencies)
        people = sample.frequencies * weights.values
        start = np.zeros(model.size) if self._start is None else self._start
        maximum = maximise(lambda theta: model.point(theta, people), start, people)
        if not maximum.converged:
            raise EstimationError(
                "The propensity model did not settle. Look for extreme values among the "
                "confounders, and transform or remove them."
            )
        if self._start is None:
            self._start = maximum.restart()

        def slopes(rows: Ints, category: Ints) -> Floats:
            return model.slopes(maximum.theta, rows, category)

        values = model.probabilities(maximum.theta).T
        if self.weighting.randomised:
            return Scores(values, arm, sample, self.weighting), maximum
        stage = Stage(lambda rows: slopes(rows, arm[rows]), weights, maximum.inverse)
        return Scores(values, arm, sample, self.weighting, stage, slopes), maximum

    def _check_overlap(self, scores: Scores, maximum: Maximum | None) -> None:
        """Everyone in the target population must have a chance of every arm."""
        arms, sample = self.arms, scores.sample
        sizes = np.bincount(
            scores.arm, sample.frequencies * sample.weights * scores.kept, len(arms.levels)
        )
        present = sample.frequencies * scores.population(arms.target).values > 0
        stranded = present & (scores.values.min(1) < NO_CHANCE)
        separated = maximum is None or maximum.boundary.size > 0
        if stranded.any() and separated and self.weighting.terms:
            culprits = self._culprits(scores, maximum)
            added = any(term in self.weighting.added for term in culprits)
            count = sample.frequencies[stranded].sum()
            # A thin cell of a term that the user did not ask for must not stop the analysis.
            thin = added and count <= THIN * sample.frequencies[present].sum()
            if not (thin or _too_few_to_matter(sample, stranded, present)):
                raise EstimationError(self._no_overlap(scores, stranded, culprits, added))
        if (sizes == 0).any():
            raise EstimationError(
                f"No one with a weight is left with '{arms.name}' = {arms.levels[sizes.argmin()]}. "
                "Check the weights, `trim`, and the overlap of the confounders."
            )

    def _no_overlap(self, scores: Scores, stranded: Mask, culprits: list[Term], added: bool) -> str:
        sample, arms = scores.sample, self.arms
        lacking = arms.levels[scores.values[stranded].min(0).argmin()]
        message = (
            f"The arms do not overlap on {listing(written(culprits))}: "
            f"{sample.frequencies[stranded].sum():,.0f} people have no counterpart with "
            f"'{arms.name}' = {lacking}. Merge its categories, leave those people out (in "
            "`effect`, with trim=0.01), or remove it if it is not a confounder."
        )
        if added:
            message += (
                " The data called for that term; terms='declared' leaves it out, and extrapolates."
            )
        if sample.weights.max() > 100 * np.median(sample.weights):
            message += " Check the weights too."
        return message

    def _culprits(self, scores: Scores, maximum: Maximum | None) -> list[Term]:
        """The terms that carry the logits to infinity or, for a learner, that its scores follow."""
        x = self.predictors.natural(scores.sample.columns, np.arange(len(scores.arm)))
        if maximum is None:
            blame = np.abs((scores.values - scores.values.mean(0)).T @ x).max(0) / x.std(0)
        else:
            along = maximum.boundary @ (maximum.boundary.T @ maximum.theta)
            slopes = along.reshape(len(self.arms.levels) - 1, -1)[:, 1:]
            # A rare category has a small SD, yet separates as much as a common one.
            indicator = ((x == x.min(0)) | (x == x.max(0))).all(0)
            spread = np.where(indicator, np.ptp(x, 0) / 2, x.std(0))
            blame = np.abs(slopes @ self.predictors.rotation.T).max(0) * spread
        guilty = {
            name
            for name, size in zip(self.predictors.names, blame, strict=True)
            if size >= 0.3 * blame.max()
        }
        terms = self.predictors.names_by_term.items()
        return [term for term, names in terms if guilty & set(names)]


def _too_few_to_matter(sample: Sample, stranded: Mask, present: Mask) -> bool:
    """Whether the people with no counterpart, as in a rare category, can stay in the analysis.

    They bias a difference of probabilities by at most their share of the population. That may be
    half of 1 / sqrt(n), which is the standard error of an even trial with an even outcome.
    """
    people = sample.frequencies * sample.weights
    share = people[stranded].sum() / people[present].sum()
    return bool(share <= 0.5 / np.sqrt(sample.frequencies[present].sum()))
