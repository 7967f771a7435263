"""Which shapes and products the data call for, beyond the terms that a regression already has.

The search goes forward. Every candidate gets a robust score test. The strongest that passes is
refitted, and is kept if its likelihood ratio passes too: each test alone is too liberal somewhere,
the first in thin cells and the second under unequal variances. BIC chooses among rival forms.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import combinations, product
from math import prod
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from causalca.arrays import Floats, Ints, group_sums
from causalca.data.columns import Column
from causalca.data.sample import Sample
from causalca.engine.runtime import in_threads
from causalca.errors import DataError, ModelError
from causalca.inference.working_models import Fitted, Response, regress
from causalca.model.encoding import Encoder
from causalca.model.terms import (
    Covariate,
    Term,
    columns_of,
    is_linear,
    spans,
    supersedes,
    with_term,
)

LEVEL = 0.01  # the chance of adding a needless term of each kind, by Bonferroni's bound
_SPLINE_DEGREES = (3, 5, 8)
_MOST_LEVELS = 60  # of a number that may be a code for categories
_PEOPLE_PER_PARAMETER = 10
_MOST_COLUMNS = 200
_MOST_CROSSED = 30  # variables whose products are tried: those that follow the response most
_WORTH_THREADS = 10_000  # rows
_MOST_ROWS = 200_000  # beyond these, the search reads evenly spaced rows


class Selection(NamedTuple):
    terms: list[Term]
    rows: Ints  # those that the search read
    fitted: Fitted  # the response at those rows, under the chosen terms


def select_terms(
    terms: Sequence[Term],
    response: Response,
    sample: Sample,
    nominal: Collection[str] = (),
    *,
    scores: Mapping[str, Floats] = frozendict(),
    focal: Collection[str] = (),
    apart: Collection[str] = (),
) -> Selection:
    """`terms`, with the curves, levels and products that the response calls for.

    A curve or a set of levels takes the place of the straight line that it contains. The order of
    the terms is kept, and new ones come last.

    Args:
        response: With an entry for each row of `sample`. Rows that lack it or a predictor, and
            rows without weight, are not read.
        nominal: Numeric columns that are categories.
        scores: Predictors that are not columns, as (predictors, rows): a class variable's
            posteriors, say. They enter products, and get no curve.
        focal: Variables whose products count as a kind of their own, such as the treatment.
        apart: Variables that no new term may hold all together.
    """
    search = _Search(response, sample, terms, nominal, scores, set(focal), set(apart))
    return search.run(list(terms))


class _Model(NamedTuple):
    terms: list[Term]
    x: Floats  # (columns, rows)
    loglik: float
    fitted: Fitted


class _Test(NamedTuple):
    statistic: float
    df: int
    clustering: float  # how much clusters inflate the score's variance; `statistic` allows for it


class _Refit(NamedTuple):
    model: _Model
    gain: float  # in BIC


class _Search:
    def __init__(
        self,
        response: Response,
        sample: Sample,
        terms: Sequence[Term],
        nominal: Collection[str],
        scores: Mapping[str, Floats],
        focal: set[str],
        apart: set[str],
    ) -> None:
        self.scores, self.focal, self.apart = scores, focal, apart
        observed = [name for name in columns_of(terms) if name not in scores]
        rows = np.flatnonzero(response.known & sample.has_all(observed) & (sample.weights > 0))
        # Whether a term can be estimated is judged on all of these rows.
        columns = {name: sample.columns[name].take(rows) for name in observed}
        self.encoder = Encoder(columns, sample.frequencies[rows], nominal)
        self.read = np.arange(0, len(rows), -(-len(rows) // _MOST_ROWS) or 1)
        self.rows = rows = rows[self.read]
        self.response, self.frequencies = response.take(rows), sample.frequencies[rows]
        self.n = float(self.frequencies.sum())
        self.weights = sample.weights[rows] * self.n / (self.frequencies @ sample.weights[rows])
        self.people = self.frequencies * self.weights
        self.cluster = None
        if sample.clusters:
            self.cluster = np.unique(sample.clusters.of_row[rows], return_inverse=True)[1]
        self._blocks: dict[Covariate, Floats] = {}

    def run(self, terms: list[Term]) -> Selection:
        self.stated, model = terms, self._fit(terms)
        self.crossed = self._strongest(columns_of(terms))
        refused: set[Term] = set()
        promising: set[frozenset[str]] = set()  # only these are tested again, while any remain
        while True:
            candidates = list(self._candidates(model))
            kinds = Counter(map(self._kind, candidates))
            candidates = [term for term in candidates if term not in refused]
            if promising:
                candidates = [t for t in candidates if frozenset(columns_of([t])) in promising]
            passed = {
                term: test
                for term, test in self._score_tests(model, candidates)
                if chdtrc(test.df, test.statistic) < LEVEL / kinds[self._kind(term)]
            }
            if not passed and not promising:
                return Selection(model.terms, self.rows, model.fitted)
            promising = {frozenset(columns_of([term])) for term in passed}
            if not passed:
                continue
            best = max(passed, key=lambda t: passed[t].statistic - passed[t].df * np.log(self.n))
            # A score statistic understates a strong curve, so rival forms compete by their refits.
            refits = {}
            for term in passed:
                if set(columns_of([term])) != set(columns_of([best])):
                    continue
                if refit := self._refit(model, term, passed[term], LEVEL / kinds[self._kind(term)]):
                    refits[term] = refit
                else:
                    refused.add(term)
            if refits:
                best = max(refits, key=lambda term: refits[term].gain)
                model = refits[best].model
                refused.add(best)  # and so is added only once

    def _kind(self, term: Term) -> str:
        if len(term) == 1:
            return "shape"
        return "modifier" if self.focal & set(columns_of([term])) else "product"

    def _block(self, covariate: Covariate) -> Floats:
        """A covariate's standardised columns, without a reference level: (columns, rows)."""
        if covariate not in self._blocks:
            if covariate.name in self.scores:
                x = self.scores[covariate.name][:, self.rows]
            else:
                coding = self.encoder.coding(covariate)
                x = coding.matrix(self.encoder.columns[covariate.name], self.read).T
                x = x[1:] if coding.levels else x
            x = np.ascontiguousarray(x - (x @ self.people / self.n)[:, None])
            self._blocks[covariate] = x / np.abs(x).max(1, keepdims=True).clip(1e-300)
        return self._blocks[covariate]

    def _columns(self, term: Term) -> Floats:
        x = self._block(term[0])
        for covariate in term[1:]:
            x = (x[:, None] * self._block(covariate)).reshape(-1, len(self.rows))
        return x

    def _fit(self, terms: list[Term]) -> _Model:
        x = np.vstack([np.ones(len(self.rows)), *map(self._columns, terms)])
        x = _whitening((x * self.people) @ x.T).T @ x
        x /= np.abs(x).max(1, keepdims=True)
        best, fitted = regress(self.response, x, self.people)
        return _Model(terms, x, best.point.loglik, fitted)

    def _strongest(self, names: Sequence[str]) -> set[str]:
        """The variables whose products are tried."""
        if len(names) <= _MOST_CROSSED:
            return set(names)
        residuals = self._fit([]).fitted.residuals * self.people

        def association(name: str) -> float:
            x = self._block(Covariate(name))
            return float(((residuals @ x.T) ** 2 / (x**2 @ self.people + 1e-300)).sum(0).max())

        return {*sorted(names, key=association)[-_MOST_CROSSED:], *self.focal}

    def _candidates(self, model: _Model) -> Iterator[Term]:
        room = self.n / _PEOPLE_PER_PARAMETER / max(self.response.predictors, 1)
        room = min(room, _MOST_COLUMNS) - len(model.x)
        for term in (*self._shapes(model.terms), *self._products(model.terms)):
            if any(supersedes(old, term) for old in model.terms):
                continue
            with suppress(ModelError, DataError):  # the column has too few values for this shape
                if prod(len(self._block(covariate)) for covariate in term) <= room:
                    yield term

    def _shapes(self, terms: Sequence[Term]) -> Iterator[Term]:
        """For each number that was stated as a straight line, in itself or in its log."""
        for covariate, *others in self.stated:
            straight = is_linear(covariate) or covariate.function == "log"
            if others or not straight or covariate.name in self.scores:
                continue
            if not self.encoder.coding(covariate).levels:
                column = self.encoder.columns[covariate.name]
                yield from ((shape,) for shape in _shapes_of(column))

    def _products(self, terms: Sequence[Term]) -> Iterator[Term]:
        """Of two variables, and of three once each pair of them has its product."""
        forms: dict[str, list[Covariate]] = {}
        for covariate in (term[0] for term in terms if len(term) == 1):
            if covariate.name in self.crossed:
                own = forms.setdefault(covariate.name, [])
                if covariate.argument:  # a curve enters a product as a line too
                    own.append(Covariate(covariate.name))
                own.append(covariate)
        present = {frozenset(columns_of([term])) for term in terms}
        paired = [name for name in forms if any(name in key and len(key) == 2 for key in present)]
        triples = (
            names
            for names in combinations(paired, 3)
            if all(frozenset(pair) in present for pair in combinations(names, 2))
        )
        for names in (*combinations(forms, 2), *triples):
            if self.apart and self.apart <= set(names):
                continue
            for term in product(*(forms[name] for name in names)):
                margins = combinations(term, len(term) - 1)
                if all(any(spans(old, margin) for old in terms) for margin in margins):
                    yield term

    def _score_tests(self, model: _Model, terms: Sequence[Term]) -> Iterator[tuple[Term, _Test]]:
        """U' V^-1 U, where U = sum_i w_i c_i r_i and V is the sum of those terms' squares.

        r is the residual, and c is the candidate less its projection on the model's columns.
        """
        information = self.people * np.einsum("aar->r", self.response.variances(model.fitted.means))
        basis = _whitening((model.x * information) @ model.x.T).T @ model.x
        weighted, residuals = basis * information, model.fitted.residuals * self.people

        def test(term: Term) -> _Test:
            own = self._columns(term)
            size = ((own * information) @ own.T).diagonal().max()
            rest = own - (own @ weighted.T) @ basis
            # What the model already holds is left as rounding error, and is not tested.
            rest = _whitening((rest * information) @ rest.T, size).T @ rest
            each = (rest[:, None] * residuals).reshape(-1, len(self.rows))
            root = _whitening((each / self.frequencies) @ each.T)
            df, clustering = root.shape[1], 1.0
            if df and self.cluster is not None and not self._names_the_clusters(term):
                totals = group_sums(self.cluster, each.T, int(self.cluster.max()) + 1) @ root
                # Centred, or a real term would pass for differences between a few clusters.
                shares = np.bincount(self.cluster, self.people) / self.n
                totals -= np.outer(shares, totals.sum(0))
                clustering = max((totals**2).sum() / max(1 - shares @ shares, 1e-12) / df, 1.0)
            score = each.sum(1) @ root
            return _Test(float(score @ score) / clustering, df, clustering)

        tests = in_threads(test, terms) if len(self.rows) > _WORTH_THREADS else map(test, terms)
        return ((term, own) for term, own in zip(terms, tests, strict=True) if own.df)

    def _names_the_clusters(self, term: Term) -> bool:
        """If so, differences between clusters are what is tested, and must not count as noise."""
        if len(term) > 1 or term[0].function != "C":
            return False
        codes = self.encoder.columns[term[0].name].codes[self.read]
        return bool(np.array_equal(codes, self.cluster))  # type: ignore[arg-type]

    def _refit(self, model: _Model, term: Term, test: _Test, level: float) -> _Refit | None:
        """The model with the term, if it can be estimated and its likelihood ratio passes."""
        terms = with_term(model.terms, term)
        try:
            self.encoder.predictors([t for t in terms if not self.scores.keys() & columns_of([t])])
        except ModelError, DataError:  # as when a product has an empty cell
            return None
        wider = self._fit(terms)
        df = (len(wider.x) - len(model.x)) * self.response.predictors
        design_effect = test.clustering * (self.people @ self.weights) / self.n
        scale = design_effect * self.response.dispersion(model.fitted, self.people)
        ratio = max(2 * (wider.loglik - model.loglik) / scale, 0.0)
        if df <= 0 or chdtrc(df, ratio) >= level:
            return None
        return _Refit(wider, ratio - df * np.log(self.n))


def _shapes_of(column: Column) -> Iterator[Covariate]:
    """The other ways in which a numeric column could enter a regression."""
    name, values = column.name, column.values
    if len(values) <= 2:
        return
    if len(values) <= _MOST_LEVELS:
        yield Covariate(name, "C")
    if len(values) > 3:
        yield Covariate(name, "poly", 2)
    yield from (Covariate(name, "ns", df) for df in _SPLINE_DEGREES if len(values) > 2 * df)
    if len(values) > 3 and values[0] > 0:
        yield Covariate(name, "log")
    if len(values) > 3 and values[0] == 0:
        yield Covariate(name, "positive")


def _whitening(square: Floats, size: float | None = None) -> Floats:
    """R such that R' square R = I, without the directions that are negligible beside `size`."""
    values, vectors = np.linalg.eigh(square)
    kept = values > 1e-11 * (values.max(initial=0.0) if size is None else size) + 1e-300
    return vectors[:, kept] / np.sqrt(values[kept])
