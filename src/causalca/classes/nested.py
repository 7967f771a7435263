"""The verb `compare_nested`: tests of the terms that one fit has and another lacks."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc

from causalca.arrays import Floats
from causalca.classes.conditioning import with_added_terms
from causalca.classes.fit_result import Fit
from causalca.classes.profiles import best_match
from causalca.classes.residuals import refit
from causalca.data.sample import Sample
from causalca.errors import OptionError
from causalca.inference.effective_df import AMPLE, standardising
from causalca.inference.estimates import Estimates

_DESIGN = ("weights", "strata", "cluster")
_SAME = ("method", "assignment", "frequencies", *_DESIGN, "prior")
_COLUMNS = ["test", "statistic", "df", "p", "scale", "numerator_df", "denominator_df", "note"]


def compare_nested(first: Fit, second: Fit) -> pd.DataFrame:
    """The likelihood-ratio and Wald tests of a fit against one that has all its terms and more.

    Each `statistic` has been divided by `scale`, and `p` refers statistic / df to the F
    distribution with `numerator_df` and `denominator_df`. For a simple random sample that is the
    usual chi-square test. Under a survey design the likelihood ratio's scale is the mean design
    effect, and the Wald test's allows for the number of clusters. Parameters at a boundary are left
    out of the Wald test. Where a test has no p-value, `note` says why.
    """
    if not (isinstance(first, Fit) and isinstance(second, Fit)):
        raise OptionError("`compare_nested` takes two results of `fit`.")
    small, large = sorted((first, second), key=lambda fit: len(fit._model))
    small = _with_the_added_terms(small, large)
    sources = large._model.sources(small._model)
    _check_nested(small, large, set(sources.tolist()))
    df = len(sources) - len(small._model)
    ratio = 2 * (large.loglik - small.loglik)
    for name, leader in small._model.spec.aliases.items():
        if name in large._labels and leader not in large._model.spec.tied(name):
            large = _aligned(large, name, leader)
    # Each parameter that the smaller model lacks is 0, and each that it shares equals the first.
    unit, free, constraints = np.eye(len(sources)), ~large._held(), []
    for row in np.flatnonzero(free):
        twin = np.flatnonzero(free & (sources == sources[row]))[0]
        if sources[row] < 0 or twin < row:
            constraints.append(unit[row] - unit[twin] * (sources[row] >= 0))
    tested = large._coefficients().linear(np.array([*constraints, 0 * unit[0]]))
    rows = [
        {"test": "likelihood ratio", "note": ""} | _ratio_test(ratio, df, tested, large.settings),
        {"test": "Wald", "note": ""} | _wald_test(tested, len(constraints)),
    ]
    table = pd.DataFrame(rows, columns=_COLUMNS)
    table.loc[table["denominator_df"] >= AMPLE / 2, "denominator_df"] = np.inf
    return table


def _with_the_added_terms(small: Fit, large: Fit) -> Fit:
    """The smaller model, refitted so that only the terms that the user wrote are tested."""
    spec = with_added_terms(small._model.spec, large._model.spec, large.settings["added_terms"])
    comparable = small._model.classes == large._model.classes and small.n == large.n
    if spec == small._model.spec or not (comparable and _same_answers(small, large)):
        return small
    return refit(small, spec, large._scorer.frame)


def _ratio_test(
    ratio: float, df: int, tested: Estimates, settings: Mapping[str, Any]
) -> dict[str, Any]:
    plain = {"statistic": ratio, "df": df, "scale": 1.0}
    if settings["method"] != "one-step" or settings["imputations"]:
        return plain | {"note": "Not chi-square for stepwise or imputed fits."}
    if tested.nominal is not None:
        if np.isfinite(tested.within).all() and tested.within.any():
            return _rao_scott(ratio, df, tested)
        return plain | {"note": "The added terms have no standard errors to scale it by."}
    if any(settings[key] for key in _DESIGN):
        return plain | {"note": "Scaling it needs the design effects. Refit with se='full'."}
    return plain | {"p": chdtrc(df, max(ratio, 0)), "numerator_df": df, "denominator_df": np.inf}


def _rao_scott(ratio: float, df: int, tested: Estimates) -> dict[str, Any]:
    """The ratio is a sum of chi-squares, weighted by the design effects of the tested parameters.

    It is divided by their mean (Rao and Scott, 1984; Satorra and Bentler, 1994). Unequal effects
    lower the numerator's degrees of freedom to v = (sum)^2 / (sum of squares). They are estimated
    with d degrees of freedom, so the denominator has v d (Thomas and Rao, 1987), and v is freed of
    the spread that estimation alone gives them (Huynh and Feldt, 1976).
    """
    assert tested.nominal is not None
    basis = standardising(tested.nominal)
    effects, axes = np.linalg.eigh(basis.T @ tested.within @ basis)
    total, squares = effects.sum(), effects @ effects
    d = min(total / (effects @ (1 / tested.linear((basis @ axes).T).degrees.clip(0, AMPLE))), AMPLE)
    v = ((d + 1) * total**2 - 2 * squares) / max(d * squares - total**2, 1e-300)
    v = np.clip(v, total**2 / squares, len(effects)) * df / len(effects)
    scale = effects.mean()
    p = fdtrc(v, v * d, max(ratio, 0) / scale / df)
    test = {"statistic": ratio / scale, "df": df, "p": p, "scale": scale}
    return test | {"numerator_df": v, "denominator_df": v * d}


def _wald_test(tested: Estimates, constraints: int) -> dict[str, Any]:
    if constraints > tested.df:
        note = f"The design has {tested.df:g} degrees of freedom, too few for so many terms."
        return {"df": constraints, "note": note}
    test = tested.hotelling()
    if np.isnan(test["p"]):
        return test | {"note": "The added terms have no standard errors to test them by."}
    note = "Few clusters for so many terms leave it little power."
    return test | {
        "statistic": test["statistic"] / test["scale"],
        "numerator_df": test["df"],
        "note": note if test["scale"] > 2 else "",
    }


def _check_nested(small: Fit, large: Fit, sources: set[int]) -> None:
    a, b = small._model, large._model
    if a.classes != b.classes:
        raise OptionError(
            "The fits differ in their class variables or numbers of classes, and then neither test "
            "is chi-square. Use `compare`, with its bootstrap test."
        )
    if (
        small.n != large.n
        or not _same_answers(small, large)
        or any(small.settings[key] != large.settings[key] for key in _SAME)
    ):
        raise OptionError(
            f"The fits must be of the same people ({small.n:,} and {large.n:,} here), with the "
            "same method and weights. Leave out rows that lack a covariate before fitting both."
        )
    kinds = [{name: each.kind for name, each in model.responses.items()} for model in (a, b)]
    if kinds[0] != kinds[1] or len(a) == len(b) or not sources >= set(range(len(a))):
        raise OptionError(
            "Neither fit has all the other's items and terms and some more, so they are not nested."
        )


def _same_answers(*fits: Fit) -> bool:
    """Whether the items that both have were answered alike, as far as the fits hold their data."""
    first, second = (fit._scorer.solutions[0][0] for fit in fits)

    def counts(sample: Sample, item: str) -> Floats:
        return np.bincount(sample.columns[item].codes + 1, sample.frequencies)

    shared = set(fits[0]._model.spec.items) & first.columns.keys() & second.columns.keys()
    return all(
        np.array_equal(counts(first, item).round(6), counts(second, item).round(6))
        for item in shared
    )


def _aligned(fit: Fit, name: str, leader: str) -> Fit:
    """The same fit, with one wave's classes in the order of another's."""
    labels = fit._labels[name]
    ours, theirs = (
        fit._estimates[f"profiles {v}"].values.reshape(len(labels), -1) for v in (name, leader)
    )
    if ours.shape != theirs.shape:
        raise OptionError(
            f"'{name}' and '{leader}' have different categories, so the fits are not nested."
        )
    return fit.relabel({labels[k]: labels[k] for k in best_match(theirs[:, None] - ours)}, name)
