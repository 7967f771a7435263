"""A scikit-learn estimator, for pipelines and cross-validation."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd

from causalca.arrays import Floats
from causalca.classes.fitting import fit
from causalca.classes.options import choose, whole
from causalca.data.files import Missing, as_frame
from causalca.errors import DataError, Error
from causalca.model.scales import SCALES
from causalca.model.terms import quote

try:
    from sklearn.base import BaseEstimator, DensityMixin, TransformerMixin
    from sklearn.utils.validation import (
        _check_sample_weight,
        check_is_fitted,
        check_random_state,
        validate_data,
    )
except ImportError:
    # The error waits for first use, so that `from causalca import *` and help() still work.
    DensityMixin, TransformerMixin = type("Density", (), {}), type("Transformer", (), {})

    class BaseEstimator:  # type: ignore[no-redef]
        def __new__(cls, *_: Any, **__: Any) -> Self:
            raise ImportError(
                "LatentClassModel needs scikit-learn 1.10 or later. Install causalca with its "
                "`sklearn` extra, or run: pip install -U scikit-learn"
            )


_CLASS, _PEOPLE = "latent class", "(sample_weight)"


class InputError(Error, ValueError):
    """A user error, as scikit-learn expects to catch it."""


class LatentClassModel(TransformerMixin, DensityMixin, BaseEstimator):
    """A latent class model with one class variable, fitted by `causalca.fit`.

    Args:
        n_classes: The number of classes.
        items: The columns that measure them; by default all. An array's are named x0, x1, ...
        scale: nominal, ordinal, count or continuous, for every item. By default as in `fit`.
            An item with two values cannot be continuous, and stays nominal.
        add: Further model text, such as "count: visits" or "`latent class` ~ age".
        missing: Codes for no answer. NaN is always missing.
        starts: Random starts. By default, more are added until the best maximum is replicated.
        prior: Pseudo-observations that keep probabilities off 0. Without them, one held-out
            person can dominate `score`.
        random_state: For the starts.
        n_jobs: Cores to use; -1 for all. Results do not depend on it.

    Attributes:
        result_: The `Fit`, without standard errors.
        classes_: The classes' numbers, from 1, in the order of the columns of `predict_proba`.
    """

    def __init__(
        self,
        n_classes: int = 2,
        *,
        items: Sequence[str] | None = None,
        scale: str | None = None,
        add: str = "",
        missing: Missing = None,
        starts: int | None = None,
        prior: float = 0,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_classes = n_classes
        self.items = items
        self.scale = scale
        self.add = add
        self.missing = missing
        self.starts = starts
        self.prior = prior
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """`sample_weight` is the number of people in each row. `y` is ignored."""
        frame, seed = self._frame(X, reset=True), self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        people = _check_sample_weight(sample_weight, np.empty(len(frame)), ensure_non_negative=True)
        with _as_value_errors():
            self.result_ = fit(
                self._text(frame),
                frame.assign(**{_PEOPLE: people}),
                method="one-step",  # `score` is the joint density, with any distal outcome in it
                frequencies=_PEOPLE,
                missing=self.missing,
                starts=self.starts,
                seed=seed,
                prior=self.prior,
                se="none",
                jobs=1 if self.n_jobs is None else self.n_jobs,
                progress=False,
            )
        self.classes_ = np.arange(1, self.n_classes + 1)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Each row's posterior class probabilities."""
        return self._ask("posterior", X)

    def predict(self, X: Any) -> np.ndarray:
        """Each row's likeliest class, numbered from 1 as in `result_`."""
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]

    def transform(self, X: Any) -> Floats:
        """The class probabilities, as features."""
        return self.predict_proba(X)

    def score_samples(self, X: Any) -> Floats:
        """Each row's log-likelihood."""
        return self._ask("logliks", X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-likelihood of the rows. Higher is better."""
        logliks = self.score_samples(X)
        people = _check_sample_weight(sample_weight, logliks, ensure_non_negative=True)
        return float(np.average(logliks[people > 0], weights=people[people > 0]))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        return np.array([f"class_{k}" for k in self.classes_], object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "result_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _text(self, frame: pd.DataFrame) -> str:
        names = list(frame.columns if self.items is None else self.items)
        binary = frame.columns[frame.nunique() == 2] if self.scale == "continuous" else ()
        items, scaled = (
            " + ".join(quote(n) for n in names if n not in out) for out in ((), binary)
        )
        scale = "" if self.scale is None else choose("scale", self.scale, SCALES)
        scale = f"{scale}: {scaled}" if scale and scaled else ""
        classes = whole("n_classes", self.n_classes, 1, 1000)
        return f"{quote(_CLASS)}({classes}) =~ {items}\n{scale}\n{self.add}"

    def _frame(self, X: Any, reset: bool) -> pd.DataFrame:
        """Frames keep their columns' types, which an array would lose."""
        framed = hasattr(X, "columns")
        rules = {"dtype": None, "ensure_all_finite": False, "ensure_min_samples": 1 + reset}
        X = validate_data(self, X, reset=reset, skip_check_array=framed, **rules)
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(self.n_features_in_)])
        return (as_frame(X, ()) if framed else pd.DataFrame(X)).set_axis(list(names), axis=1)

    def _ask(self, method: str, X: Any) -> Floats:
        check_is_fitted(self)
        frame = self._frame(X, reset=False)
        with _as_value_errors():
            found = getattr(self.result_, method)(frame)
            if lacking := len(found) - len(found.dropna()):
                raise DataError(f"{lacking} rows lack a covariate. Impute it in an earlier step.")
        return found.to_numpy(copy=True)


@contextmanager
def _as_value_errors() -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise InputError(str(error)) from error
