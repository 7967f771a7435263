"""Posterior class probabilities for the rows of any data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from causalca.arrays import Floats, Mask, group_sums
from causalca.classes.binding import bind
from causalca.data.files import Missing, as_frame, missing_codes
from causalca.data.filter_questions import with_fillings
from causalca.data.sample import Columns, Sample, code_columns
from causalca.engine.runtime import cores, using
from causalca.model.table import Model


@dataclass(frozen=True, eq=False)
class Scorer:
    """The models that classify people, as solved on each imputed data set, and the user's data."""

    models: Sequence[Model]
    solutions: Sequence[tuple[Sample, Sequence[Floats]]]
    frame: pd.DataFrame
    missing: Missing
    fillings: Sequence[Mapping[str, Any]]  # for the questions that do not apply to everyone

    @property
    def columns(self) -> list[str]:
        return [name for model in self.models for name in model.spec.columns]

    def reordered(self, variable: str, order: Sequence[int]) -> Scorer:
        def each(model: Model, theta: Floats) -> Floats:
            return model.reorder(theta, variable, order) if variable in model.classes else theta

        solutions = [
            (sample, list(map(each, self.models, thetas, strict=True)))
            for sample, thetas in self.solutions
        ]
        return replace(self, solutions=solutions)

    def posteriors(self, data: Any = None) -> tuple[pd.Index, dict[str, Floats]]:
        names = self.columns
        frame = self.frame if data is None else as_frame(data, names)
        missing = {name: missing_codes(self.missing, name) for name in names if name in frame}
        # New people need not have the distal outcomes, which then say nothing about them.
        unknown = [
            n for m in self.models for n in m.spec.distals if n not in (*frame, *m.spec.covariates)
        ]
        columns = code_columns(frame.assign(**dict.fromkeys(unknown, np.nan)), names, missing)
        columns = with_fillings(columns, self.fillings)
        found: dict[str, Floats] = {}
        with using(cores()):
            for j, model in enumerate(self.models):
                each = [self._score(model, t[j], columns, data is None) for _, t in self.solutions]
                for name in model.classes:
                    found[name] = np.mean([scores[name] for scores in each], axis=0)
                if data is None and len(self.solutions) > 1:
                    self._fill_imputed(j, found, len(frame))
        return frame.index, found

    def logliks(self, data: Any) -> pd.Series:
        names = self.columns
        frame = as_frame(data, names)
        columns = code_columns(frame, names, {n: missing_codes(self.missing, n) for n in frame})
        columns = with_fillings(columns, self.fillings)
        total = np.zeros(len(frame))
        for j, model in enumerate(self.models):
            usable = _with_covariates(model, columns)
            total[~usable] = np.nan
            if len(rows := np.flatnonzero(usable)):
                bound = bind(model, {n: c.take(rows) for n, c in columns.items()}, usable[rows])
                for _, thetas in self.solutions:
                    own = bound.likelihood.logliks(thetas[j])
                    total[rows] += own[bound.record] / len(self.solutions)
        return pd.Series(total, frame.index, name="loglik")

    def _fill_imputed(self, j: int, found: dict[str, Floats], n: int) -> None:
        model, sample = self.models[j], self.solutions[0][0]
        each = [self._score(model, t[j], s.columns, lenient=True) for s, t in self.solutions]
        people = np.bincount(sample.rows, sample.frequencies, n)[sample.rows, None]
        for name in model.classes:
            mean = np.mean([scores[name] for scores in each], axis=0) * sample.frequencies[:, None]
            found[name][sample.rows] = group_sums(sample.rows, mean / people, n)[sample.rows]

    @staticmethod
    def _score(model: Model, theta: Floats, columns: Columns, lenient: bool) -> dict[str, Floats]:
        """NaN for rows that lack a covariate.

        If `lenient`, also for those with a category that only people left out of the fit had.
        """
        usable = _with_covariates(model, columns)
        levels = {c.name: coding.levels for c, coding in model.codings.items() if coding.levels}
        for name, known in (levels | dict(model.categories)).items() if lenient else ():
            usable &= columns[name].recode(known, unseen=-2) != -2 if name in columns else True
        rows = np.flatnonzero(usable)
        scores = {name: np.full((len(usable), k), np.nan) for name, k in model.classes.items()}
        if len(rows):
            kept = {name: columns[name].take(rows) for name in model.spec.columns}
            bound = bind(model, kept, np.ones(len(rows), bool))
            for name, posterior in zip(scores, bound.likelihood.posteriors(theta), strict=True):
                scores[name][rows] = posterior[bound.record]
        return scores


def _with_covariates(model: Model, columns: Columns) -> Mask:
    usable = np.ones(len(next(iter(columns.values())).codes), bool)
    for name in model.spec.covariates:
        usable &= columns[name].codes >= 0
    return usable
