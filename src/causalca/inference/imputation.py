"""Multiple imputation by chained equations.

Numbers are imputed by predictive mean matching, categories by multinomial logit; both first draw
their coefficients from an approximate posterior. So every imputed value is one that was observed.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, orth, solve_triangular

from causalca.arrays import Floats, Ints, Mask
from causalca.data.filter_questions import FollowUp, Skip, follow_ups, skipped_rows
from causalca.data.sample import Sample
from causalca.engine.newton import maximise
from causalca.engine.regression import Logit
from causalca.errors import DataError
from causalca.model.encoding import learn_coding
from causalca.model.terms import Covariate, Term, columns_of, is_linear

_BURN_IN = 8
_RIDGE = 0.1  # a normal prior with SD 3 on each logit, so that perfect prediction does no harm
_DONORS = 2  # on each side of the nearest
_MOST_STRATA = 30
MOST_COEFFICIENTS = 4000


@dataclass(frozen=True, eq=False)
class Equations:
    """Each target is imputed from the others, the predictors and its own further terms.

    For an incomplete predictor, having no value is one more category.
    """

    targets: Sequence[str]
    predictors: Sequence[str]
    categorical: Collection[str]
    # By target. A curve of the target itself says that it has a curved effect on the responses.
    terms: Mapping[str, Sequence[Term]] = frozendict()
    scores: Mapping[str, Floats] = frozendict()  # (rows, scores), for a class variable in a term


def impute(sample: Sample, equations: Equations, m: int, seed: int) -> Iterator[Sample]:
    """Yield `m` samples with the targets filled in. Each incomplete row must be one person."""
    chain = _Chain(sample, equations, np.random.default_rng([seed, 2]))
    several = len(equations.targets) > 1
    # One chain, thinned: draws are about as correlated as the share of missing information.
    share = missing_shares(sample, equations.targets).max()
    gap = int(np.clip(np.ceil(15 * share), 2, 10)) if several else 1
    if several:
        chain.advance(_BURN_IN)
    for _ in range(m):
        yield chain.advance(gap)


def impute_roughly(sample: Sample, equations: Equations, seed: int) -> Sample:
    """One data set from a short chain, which is good enough to choose terms on."""
    return _Chain(sample, equations, np.random.default_rng([seed, 3])).advance(2)


def missing_shares(sample: Sample, names: Sequence[str]) -> Floats:
    return ~sample.observed(names) @ sample.frequencies / sample.frequencies.sum()


def one_person_a_row(sample: Sample, targets: Sequence[str]) -> Sample:
    """Split incomplete rows that stand for many people, so that each gets a draw of their own."""
    incomplete = ~sample.has_all(targets)
    thinning = max(1.0, sample.frequencies[incomplete].sum() / 200_000)
    copies = np.where(incomplete, np.ceil(sample.frequencies / thinning), 1).astype(int)
    if (copies == 1).all():
        return sample
    split = sample.take(np.repeat(np.arange(len(sample)), copies))
    return replace(split, frequencies=split.frequencies / np.repeat(copies, copies))


def _standardise(x: Floats, weights: Floats) -> Floats:
    centred = x - np.average(x, weights=weights)
    spread = np.sqrt(np.average(centred**2, weights=weights))
    return centred / spread if spread > 1e-12 * np.abs(x).max() else np.zeros_like(x)


def coding(sample: Sample, name: str, categorical: bool) -> Floats:
    """The predictor columns for each code of a column. The last row is for a missing value."""
    column = sample.columns[name]
    counts = np.bincount(
        column.codes % (len(column.values) + 1), sample.frequencies, len(column.values) + 1
    )
    kept = counts > 0
    kept[-1] = counts[-1] >= 0.01 * counts.sum()
    if column.numeric and not categorical:
        values = np.append(_standardise(column.values, counts[:-1]), 0.0)
        return np.column_stack(
            [values, *[np.arange(len(values)) == len(values) - 1] * int(kept[-1])]
        )
    kept[counts.argmax()] = False
    return np.eye(len(counts))[:, kept]


def covariate_coding(sample: Sample, covariate: Covariate, categorical: Collection[str]) -> Floats:
    """As `coding`, for a column that may stand inside a function."""
    name, column = covariate.name, sample.columns[covariate.name]
    if is_linear(covariate) or covariate.function == "C":
        return coding(sample, name, name in categorical or covariate.function == "C")
    each_value = np.arange(len(column.values))
    curve = learn_coding(covariate, column, sample.frequencies, nominal=False)
    basis = curve.matrix(replace(column, codes=each_value), each_value)
    counts = np.bincount(column.codes + 1, sample.frequencies, len(each_value) + 1)[1:]
    return np.column_stack([np.append(_standardise(each, counts), 0.0) for each in basis.T])


class _Chain:
    """The data as they are now filled in, and the equations that redraw them in turn."""

    def __init__(self, sample: Sample, equations: Equations, rng: np.random.Generator) -> None:
        self.sample, self.rng, self.scores = sample, rng, equations.scores
        self.columns = dict(sample.columns)
        names = [*equations.targets, *equations.predictors]
        covariates = [Covariate(name) for name in names]
        covariates += [c for terms in equations.terms.values() for term in terms for c in term]
        self.codings = {
            covariate: covariate_coding(sample, covariate, equations.categorical)
            for covariate in dict.fromkeys(covariates)
            if covariate.name not in self.scores
        }
        blocks = [self._block(Covariate(name)) for name in names]
        # Survey weights enter as a predictor, so the imputations suit the weighted population too.
        weight = _standardise(np.log1p(sample.weights / sample.weights.mean()), sample.frequencies)
        self.main_effects = np.column_stack([np.ones(len(sample)), *blocks, weight])
        ends = np.cumsum([1, *(block.shape[1] for block in blocks)])
        self.places = {name: slice(*ends[i : i + 2]) for i, name in enumerate(names)}
        # A filter question is drawn before the questions that it skips, which have more filters.
        filters = {column.name: len(column.skips) for column in _filled_follow_ups(sample)}
        self.equations = [
            _Equation(self, name, name in equations.categorical, equations.terms.get(name, ()))
            for name in sorted(equations.targets, key=lambda name: filters.get(name, 0))
        ]

    def advance(self, cycles: int) -> Sample:
        for _ in range(cycles):
            for equation in self.equations:
                equation.update()
        return replace(self.sample, columns=dict(self.columns))

    def write(self, name: str, rows: Ints, drawn: Ints) -> None:
        codes = self.columns[name].codes.copy()
        codes[rows] = drawn
        self.columns[name] = replace(self.columns[name], codes=codes)
        self.main_effects[rows, self.places[name]] = self.codings[Covariate(name)][drawn]

    def product(self, term: Term) -> Floats:
        """A term's columns, from the latest draws."""
        x = self._block(term[0])
        for covariate in term[1:]:
            x = (x[:, :, None] * self._block(covariate)[:, None]).reshape(len(x), -1)
        return x

    def _block(self, covariate: Covariate) -> Floats:
        if covariate.name in self.scores:
            return self.scores[covariate.name]
        return self.codings[covariate][self.columns[covariate.name].codes]


def _filled_follow_ups(sample: Sample) -> list[FollowUp]:
    return [column for column in follow_ups(sample) if column.constant is not None]


class _Prediction(NamedTuple):
    fitted: Floats  # for the people who have a value
    wanted: Floats  # for those who lack one, from drawn coefficients
    chi_square: float  # the explained sum of squares over the residual variance


class _Equation:
    """Imputes one column from all the others."""

    def __init__(self, chain: _Chain, name: str, categorical: bool, terms: Sequence[Term]) -> None:
        sample, self.chain, self.name, self.rng = chain.sample, chain, name, chain.rng
        source = sample.columns[name]
        filled = {column.name: column for column in _filled_follow_ups(sample)}
        self.follow_up = filled.get(name)
        known = source.codes >= 0
        if self.follow_up:  # its equation is for the people who were asked
            known &= ~skipped_rows(self.follow_up.skips, sample.columns)
        self.known, self.absent = np.flatnonzero(known), np.flatnonzero(source.codes < 0)
        self.weights, self.y = sample.frequencies[self.known], source.codes[self.known]

        # A follow-up would give away its filter's last draw, so the chain could never leave it.
        self.followers = [
            column for column in filled.values() if name in (skip.filter for skip in column.skips)
        ]
        left_out = [name, *(column.name for column in self.followers)]
        places = np.r_[*(chain.places[each] for each in left_out)]
        self.others = np.delete(np.arange(chain.main_effects.shape[1]), places)
        self.terms = [term for term in terms if not set(columns_of([term])) & set(left_out)]

        self.categories = len(source.values)
        self.matching = source.numeric and not categorical and self.categories > 2
        self.values = chain.codings[Covariate(name)][self.y]
        curves = [chain.codings[term[0]][self.y] for term in terms if term[0].name == name]
        self.curvature = _curvature(self.values, curves, self.weights) if curves else None
        width = len(self.others) + sum(chain.product(term).shape[1] for term in self.terms)
        if not self.matching and (self.categories - 1) * len(self.others) > MOST_COEFFICIENTS:
            raise DataError(f"'{name}' has too many categories to impute. Group them.")
        self.theta = np.zeros(0 if self.matching else (self.categories - 1) * width)
        shares = self.weights / self.weights.sum()
        chain.write(name, self.absent, self.rng.choice(self.y, len(self.absent), p=shares))

    def update(self) -> None:
        if self.categories == 1:
            return
        x = self.chain.main_effects
        known, absent = (x[rows][:, self.others] for rows in (self.known, self.absent))
        if self.terms:
            further = np.hstack([self.chain.product(term) for term in self.terms])
            known = np.hstack([known, further[self.known]])
            absent = np.hstack([absent, further[self.absent]])
        drawn = self._match(known, absent) if self.matching else self._draw(known, absent)
        if column := self.follow_up:
            skipped = skipped_rows(column.skips, self.chain.columns)[self.absent]
            drawn[skipped] = column.levels.index(column.constant)
        self.chain.write(self.name, self.absent, drawn)

    def _noise(self, lower: Floats) -> Floats:
        return solve_triangular(lower, self.rng.standard_normal(len(lower)), lower=True, trans="T")

    def _match(self, known: Floats, absent: Floats) -> Ints:
        """Predictive mean matching (Little, 1988), with drawn coefficients for the recipients.

        If the column has a curved effect, the arms or classes differ in its spread or skew, which
        equal means hide. That curve is then predicted too, and donors are matched on the stronger
        prediction within strata of the weaker.
        """
        w, rng = self.weights, self.rng
        weighted = known.T * w
        lower = np.linalg.cholesky(weighted @ known + 1e-6 * w.sum() * np.eye(known.shape[1]))

        def predict(y: Floats) -> _Prediction:
            beta = cho_solve((lower, True), weighted @ y)
            fitted = known @ beta
            variance = w @ (y - fitted) ** 2 / rng.chisquare(max(w.sum() - len(beta), 1))
            wanted = absent @ (beta + np.sqrt(variance) * self._noise(lower))
            explained = w @ (fitted - np.average(fitted, weights=w)) ** 2
            return _Prediction(fitted.round(10), wanted, explained / max(variance, 1e-12))

        mean = predict(self.values[:, 0])
        if self.curvature is None or not self.curvature.size:
            return self.y[_donors(mean.fitted, mean.wanted, w, rng)]
        # The one curve that the predictors foretell best: the first canonical variate.
        projected = solve_triangular(lower, weighted @ self.curvature, lower=True)
        curve = predict(self.curvature @ np.linalg.svd(projected, full_matrices=False).Vh[0])
        weaker, stronger = sorted([mean, curve], key=lambda each: each.chi_square)
        donor_strata, recipient_strata = _strata(weaker, w)
        donors = np.empty(len(absent), np.int64)
        for stratum in np.unique(recipient_strata):
            pool, own = np.flatnonzero(donor_strata == stratum), recipient_strata == stratum
            donors[own] = pool[_donors(stronger.fitted[pool], stronger.wanted[own], w[pool], rng)]
        return self.y[donors]

    def _draw(self, known: Floats, absent: Floats) -> Ints:
        logit, w = Logit(known, self.y, self.categories), self.weights
        point = logit.point(self.theta, w, _RIDGE)
        step = np.linalg.solve(point.information, point.gradient)
        if step @ point.gradient < 4:  # so near last cycle's fit that one Newton step is enough
            self.theta = self.theta + step
        else:
            best = maximise(lambda theta: logit.point(theta, w, _RIDGE), self.theta, w)
            self.theta, point = best.theta, best.point
        drawn = self.theta + self._noise(np.linalg.cholesky(point.information))
        chances = replace(logit, x=absent).probabilities(drawn)
        if self.followers:
            chances = self._given_follow_ups(chances)
        return (self.rng.random(len(absent)) >= chances.cumsum(0)[:-1]).sum(0)

    def _given_follow_ups(self, chances: Floats) -> Floats:
        """A missing filter's probabilities, (categories, rows), updated by Bayes' rule.

        Whoever answered a follow-up was asked it. A blank counts against having been asked, as
        far as the people who lack the filter answered the follow-up as often as they were asked.
        """
        sample = self.chain.sample
        each_value = replace(sample.columns[self.name], codes=np.arange(self.categories))
        people = sample.frequencies[self.absent]
        answered: dict[Skip, Mask] = {}
        for column in self.followers:
            answers = column.codes[self.absent] >= 0
            # A constant that stands for another filter's skip is no answer.
            answers &= ~skipped_rows(column.skips, sample.columns)[self.absent]
            for skip in column.skips:
                if skip.filter == self.name:
                    answered[skip] = answered.get(skip, False) | answers
        for skip, answers in answered.items():
            asked = ~skip.rows(each_value)[:, None]
            blank_if_asked = 1 - people @ answers / (people @ (chances * asked).sum(0))
            likelihood = np.where(answers, asked, np.where(asked, blank_if_asked, 1.0))
            chances = chances * np.maximum(likelihood, 1e-9)
            chances /= chances.sum(0)
        return chances


def _curvature(values: Floats, curves: Sequence[Floats], people: Floats) -> Floats:
    """Orthonormal columns for what the `curves` hold beyond a straight line in the `values`."""
    root = np.sqrt(people / people.sum())[:, None]
    line, basis = np.column_stack([np.ones(len(values)), values]), np.hstack(curves)
    rest = basis - line @ np.linalg.lstsq(line * root, basis * root)[0]
    return orth(rest * root, rcond=1e-6) / root


def _strata(prediction: _Prediction, people: Floats) -> tuple[Ints, Ints]:
    """Quantile groups of the donors, and the nearest group for each recipient.

    There are as many as the prediction spans standard errors, and at most n^(1/3).
    """
    count = int(
        np.ceil(min(prediction.chi_square ** (1 / 2), people.sum() ** (1 / 3), _MOST_STRATA))
    )
    shares = (np.arange(count) + 0.5) / count
    centres = np.quantile(prediction.fitted, shares, weights=people, method="inverted_cdf")
    centres = np.unique(centres)
    bounds = (centres[1:] + centres[:-1]) / 2
    return np.searchsorted(bounds, prediction.fitted), np.searchsorted(bounds, prediction.wanted)


def _donors(fitted: Floats, wanted: Floats, people: Floats, rng: np.random.Generator) -> Ints:
    """For each wanted prediction, a random one of the rows whose fitted values are nearest."""
    order = np.argsort(fitted)
    fitted, before = fitted[order], np.append(0.0, people[order].cumsum())
    nearest = fitted[np.searchsorted((fitted[1:] + fitted[:-1]) / 2, wanted)]
    # Everyone tied with the nearest is a donor, and so are a few people either side.
    low = before[np.searchsorted(fitted, nearest, "left")]
    high = before[np.searchsorted(fitted, nearest, "right")]
    margin = np.maximum(_DONORS + 0.5 - (high - low) / 2, 0) * min(1.0, people.mean())
    spot = rng.uniform(np.maximum(low - margin, 0), np.minimum(high + margin, before[-1]))
    return order[np.searchsorted(before[1:-1], spot, "right")]
