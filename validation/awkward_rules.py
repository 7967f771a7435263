"""What makes a result sound, and a refusal fair. Each function yields the rules that were broken.

A number may be absent or uninformative only if a warning on the result says so in these words.
"""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from awkward_data import Case

import causalca as lca

NO_ERRORS = "have no standard errors"
HELD = "at the boundary|never to occur|estimated to be empty"
NO_RATIO = "ratios are undefined"
VAGUE = "say almost nothing"
NO_INTERVAL = "effects on .* have no interval"
NARROW = f"too narrow|{VAGUE}"

_SLACK = 1e-9
_RANGES = {
    "probability": (0, 1),
    "difference": (-1, 1),
    "ratio": (0, np.inf),
    "odds ratio": (0, np.inf),
    "number": (-np.inf, np.inf),
}
_NOT_A_NUMBER = re.compile(r"\b(nan|inf|None)\b")


def refusal(error: lca.Error, case: Case) -> Iterator[str]:
    message = str(error)
    if case.ordinary:
        yield "ordinary data were refused"
    if isinstance(error, lca.OptionError):
        yield "valid options were blamed"
    if not re.search(r"\w.*[.;] \w.*\.", message) or _NOT_A_NUMBER.search(message):
        yield "the error does not give a cause and a remedy"
    if case.culprit and case.culprit not in message:
        yield "the error does not name the column at fault"


def result(found: Any, case: Case) -> Iterator[str]:
    said = " ".join(map(str, found.warnings))
    if word := _NOT_A_NUMBER.search(found.summary()):
        yield f"the summary shows '{word[0]}'"
    frequencies = case.options.get("frequencies")
    people = case.data[frequencies].sum() if frequencies else len(case.data)
    if not np.isclose(found.n + sum(found.left_out.values()), people, rtol=1e-6, atol=0):
        yield "people were left out without being counted"
    if isinstance(found, lca.Fit):
        yield from _fit(found, said)
    elif isinstance(found, lca.Comparison):
        yield from _comparison(found, said)
    else:
        yield from _causal(found, case, said)


def _fit(fit: Any, said: str) -> Iterator[str]:
    sizes, profiles = fit.sizes, fit.profiles
    if not np.isfinite(fit.statistics[["loglik", "aic", "bic"]]).all():
        yield "a fit statistic is not finite"
    if len(sizes) > 1:
        yield from _table("sizes", sizes, "probability", fit, said)
        if not -_SLACK <= fit.statistics["entropy"] <= 1 + _SLACK:
            yield "the entropy is outside 0 to 1"
    if not np.isclose(sizes["estimate"].sum(), sizes["variable"].nunique()):
        yield "the class sizes do not sum to 1"
    scales = np.where(profiles["category"] == "mean", "number", "probability")
    yield from _table("profiles", profiles, scales, fit, said)
    yield from _table("coefficients", fit.coefficients, "number", fit, said)


def _comparison(comparison: Any, said: str) -> Iterator[str]:
    table = comparison.table
    fitted = table["classes"].isin(list(comparison.fits))
    if (table["note"][~fitted] == "").any():
        yield "a number of classes has no fit and no reason"
    if not np.isfinite(table.loc[fitted, ["loglik", "bic", "smallest_class"]]).all(axis=None):
        yield "a fit statistic is not finite"
    p = table.filter(regex="_p$").to_numpy(float)
    if ((p < 0) | (p > 1)).any():
        yield "a p-value is outside 0 to 1"
    loglik = table["loglik"][fitted].to_numpy()
    falls = np.diff(loglik) < -1e-6 * np.abs(loglik[1:])
    if falls.any() and not comparison.settings["prior"] and "`starts`" not in said:
        yield "more classes fit worse, with no warning"
    best = comparison.best
    yield from _fit(best, " ".join(map(str, best.warnings)))


def _causal(found: Any, case: Case, said: str) -> Iterator[str]:
    effects = found.effects
    yield from _table("effects", effects, effects["contrast"].to_numpy(), found, said)
    yield from _fit(found.measurement, said)
    differences = effects[effects["contrast"] == "difference"]
    if abs(differences["estimate"].sum()) > 1e-6:
        yield "the differences do not sum to 0 over the classes"
    of_z = found.settings["treatment"] == "z"
    if of_z and case.no_effect and (differences["p"] < 1e-6).any() and not re.search(NARROW, said):
        yield "an effect that does not exist has p < 1e-6, with no warning"
    smallest = case.data["z"].value_counts().min()
    counted = "frequencies" not in case.options and found.settings["se"] != "none"
    if of_z and counted and smallest < 10 and not re.search(NARROW, said):
        yield "an arm has fewer than 10 people, with no warning"
    if isinstance(found, lca.Effect):
        yield from _table("probabilities", found.probabilities, "probability", found, said)
        if (items := found.item_effects) is not None:
            items = items[items["category"] != "mean"]
            yield from _table("item effects", items, items["contrast"].to_numpy(), found, said)
        if not np.isfinite(found.propensity[["score", "weight"]]).all(axis=None):
            yield "a propensity score or weight is not finite"
        if not np.isfinite(found.balance[["smd_before", "smd_after"]].to_numpy(float)).all():
            yield "a standardised difference is not finite"
        return
    total, direct, indirect = differences["estimate"].to_numpy().reshape(-1, 3).T
    if not np.allclose(direct + indirect, total, atol=1e-6):
        yield "the direct and indirect effects do not sum to the total"
    yield from _table("paths", found.paths, "number", found, said)


def _table(name: str, table: pd.DataFrame, scales: Any, owner: Any, said: str) -> Iterator[str]:
    x, se, lower, upper = (table[c].to_numpy(float) for c in ("estimate", "se", "lower", "upper"))
    scale, settings = np.broadcast_to(scales, x.shape), owner.settings
    least, most = np.array([_RANGES[each] for each in scale], float).reshape(-1, 2).T
    ratio, bounded = np.isin(scale, ["ratio", "odds ratio"]), np.isfinite(most)
    p = table["p"].to_numpy(float) if "p" in table else np.full(len(x), np.nan)
    flagged = table["boundary"].to_numpy(bool) if "boundary" in table else "effects" not in name

    def says(words: str) -> np.bool_:
        return np.bool_(re.search(words, said) is not None)

    with np.errstate(all="ignore"):
        width, slack = upper - lower, _SLACK * np.maximum(np.abs(x), 1)
        absent = np.isnan(se + lower + upper) & (settings["se"] != "none")
        certain = (se == 0) | (width <= 1e-7 * bounded)
        wild = ratio & ~absent & (upper > 1e6 * lower)
        # Few clusters or imputations make the t quantile as large as 13.
        reach = 70 if settings["cluster"] or settings["imputations"] else 12
        drawn = table["effect"].to_numpy() == "indirect" if "effect" in table else np.False_
        excused = says(NO_ERRORS) | (ratio & says(NO_RATIO))
        excused |= name.endswith("effects") & says(NO_INTERVAL)
        broken = {
            "an estimate is not finite": ~np.isfinite(x) & ~(ratio & says(NO_RATIO)),
            "an interval is absent": absent & ~excused,
            "an interval is infinite": np.isinf(width) & ~ratio,
            "a value is impossible": (np.fmin(x, lower) < least) | (np.fmax(x, upper) > most),
            "an interval misses its estimate": (lower > x + slack) | (upper < x - slack),
            "an interval has no width": certain & ~(flagged & says(HELD)),
            # A product of two paths near 0 rightly has a Monte Carlo interval of many errors.
            "an interval belies its error": bounded & ~drawn & (width > reach * se + _SLACK),
            "an interval covers all that is possible": bounded
            & (width > 0.99 * (most - least))
            & ~says(VAGUE),
            "a ratio's interval spans a factor of a million": wild,
            "a p-value is outside 0 to 1": (p < 0) | (p > 1),
        }
    yield from (f"{name}: {rule}" for rule, rows in broken.items() if rows.any())
