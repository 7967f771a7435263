"""On an exact population, a right estimator returns the truth."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from populations import (
    LOGITS,
    MODEL,
    ON_3_AND_6,
    arm_probabilities,
    class_order,
    treatment_population,
)
from scipy.special import expit, softmax

import causalca as lca
from causalca.classes import planning

ASSIGNING = [(m, a) for m in ("three-step", "bch") for a in ("proportional", "modal")]
CORRECTED = [("one-step", None), ("two-step", None), *ASSIGNING]
ESTIMATORS = [(adjust, *each) for adjust in ("ipw", "regression") for each in CORRECTED]
ESTIMATORS += [("aipw", "bch", "proportional"), ("aipw", "bch", "modal")]
FINE = np.linspace(-2, 2, 15)

# The population, and the direct effects that the model declares.
CASES = {
    "no DIF": ({}, ""),
    "DIF from the treatment": ({"dif": lambda z, c1, c2: z * ON_3_AND_6}, "y3 + y6 ~ z"),
    "DIF by class": (
        {"dif": lambda z, c1, c2: z * np.outer([1, -0.5, 0.5], ON_3_AND_6)},
        "y3 + y6 ~ z | x",
    ),
    "DIF from a category": ({"dif": lambda z, c1, c2: c1 * ON_3_AND_6}, "y3 + y6 ~ c1"),
    "DIF from a count": ({"dif": lambda z, c1, c2: c2 * ON_3_AND_6 / 2}, "y3 + y6 ~ c2"),
    "DIF from a continuous confounder": (
        {"dif": lambda z, c1, c2: c2 * ON_3_AND_6 / 2, "c2_values": FINE},
        "y3 + y6 ~ c2",
    ),
    "DIF from both": (
        {"dif": lambda z, c1, c2: (z + c2 / 2) * ON_3_AND_6, "c2_values": FINE},
        "y3 + y6 ~ c2 + z",
    ),
    "three arms": (
        {
            "arms": lambda c1, c2: [0, c1 + c2 / 2, 0.3 - c2 / 2],
            "classes": lambda z, c1, c2: [0, c1 + c2 + [0, 1, -1][z], c1 + c2 + [0, 0.3, 1][z]],
            "dif": lambda z, c1, c2: [0, 1, -0.5][z] * ON_3_AND_6,
        },
        "y3 + y6 ~ z",
    ),
    "items missing in one arm": ({"skips": lambda z, c1, c2: 0.5 * z}, ""),
    "missing items follow a category": ({"skips": lambda z, c1, c2: 0.3 + 0.5 * c1}, ""),
    "missing items follow a continuous confounder": (
        {"skips": lambda z, c1, c2: 0.7 * expit(2 * c2), "c2_values": FINE},
        "",
    ),
}


@pytest.fixture(autouse=True)
def fifteen_values_are_continuous(monkeypatch):
    """They would otherwise be few enough for a D of their own, which is the easier case."""
    monkeypatch.setattr(planning, "_MOST_GROUPS", 0)


@cache
def population(case):
    return treatment_population(**CASES[case][0])


def analyse(model, data, confounders="c1 + c2", **options):
    options = {"dif": "declared", "se": "none", "starts": 16} | options
    return lca.effect(model, data, "z", confounders, frequencies="f", **options)


@pytest.mark.parametrize(("adjust", "method", "assignment"), ESTIMATORS)
@pytest.mark.parametrize("case", CASES)
def test_corrected_estimators_return_the_truth(case, adjust, method, assignment):
    data, truth = population(case)
    for estimand, target in {"ate": "all", "att": 1}.items():
        how = {"adjust": adjust, "method": method, "assignment": assignment, "estimand": estimand}
        result = analyse(f"{MODEL}; {CASES[case][1]}", data, treated=1, **how)
        np.testing.assert_allclose(arm_probabilities(result), truth[target], atol=2e-5)


def test_the_atc_is_for_the_controls():
    data, truth = population("no DIF")
    result = analyse(MODEL, data, estimand="atc")
    np.testing.assert_allclose(arm_probabilities(result), truth[0], atol=2e-5)


@pytest.mark.parametrize("estimand", ["ate", "att"])
@pytest.mark.parametrize("wrong", ["propensity_model", "outcome_model"])
@pytest.mark.parametrize("case", ["DIF from the treatment", "DIF from a category"])
def test_aipw_survives_one_wrong_model(case, wrong, estimand):
    (data, truth), model = population(case), f"{MODEL}; {CASES[case][1]}"
    truth = truth["all" if estimand == "ate" else 1]
    result = analyse(model, data, adjust="aipw", estimand=estimand, **{wrong: "c1"})
    np.testing.assert_allclose(arm_probabilities(result), truth, atol=2e-5)
    alone = "ipw" if wrong == "propensity_model" else "regression"
    biased = analyse(model, data, adjust=alone, estimand=estimand, **{wrong: "c1"})
    assert np.abs(arm_probabilities(biased) - truth).max() > 0.02


def test_naive_assignment_is_biased():
    data, truth = population("no DIF")
    assert (
        np.abs(arm_probabilities(analyse(MODEL, data, method="naive")) - truth["all"]).max() > 0.03
    )


def test_a_randomised_trial_needs_no_confounders():
    data, truth = treatment_population(arms=lambda c1, c2: [0, 0.7])
    result = analyse(MODEL, data, confounders=None)
    np.testing.assert_allclose(arm_probabilities(result), truth["all"], atol=2e-5)
    assert (result.propensity["weight"] == 1).all()


def test_the_search_finds_the_true_direct_effects():
    data, truth = population("DIF from the treatment")
    result = analyse(MODEL, data, dif="auto")
    assert result.dif["item"].tolist() == ["y3", "y6"]
    np.testing.assert_allclose(arm_probabilities(result), truth["all"], atol=2e-5)
    assert analyse(MODEL, population("no DIF")[0], dif="auto").dif.empty


@pytest.mark.parametrize("n", [50_000, 10_000_000])
@pytest.mark.parametrize(("on_class_3", "on_treatment"), [(1, 1), (1, 2), (2, 1), (2, 2)])
def test_defaults_withstand_undeclared_dif_from_a_confounder(on_class_3, on_treatment, n):
    data, truth = treatment_population(
        dif=lambda z, c1, c2: 0.5 * c2 * ON_3_AND_6,
        arms=lambda c1, c2: [0, c1 + on_treatment * c2],
        classes=lambda z, c1, c2: [0, 0.5 + c1 + c2 + z, 0.5 + c1 + c2 + on_class_3 * z],
        n=n,
    )
    found = arm_probabilities(lca.effect(MODEL, data, "z", "c1 + c2", frequencies="f"))
    np.testing.assert_allclose(np.diff(found, axis=0), np.diff(truth["all"], axis=0), atol=0.005)


def test_total_effects_on_items_add_both_routes():
    data, _ = population("DIF from both")
    result = analyse(f"{MODEL}; y3 + y6 ~ c2 + z", data, item_effects=True)

    def mean(z):
        return np.mean(
            [
                softmax([0, 0.5 + c1 + c2 + z, 0.5 + c1 + c2 + 2 * z])
                @ expit(LOGITS + (z + c2 / 2) * ON_3_AND_6)
                for c1 in (-0.5, 0.5)
                for c2 in FINE
            ],
            axis=0,
        )

    found = result.item_effects.query("contrast == 'difference' and category == 1")
    np.testing.assert_allclose(found["estimate"], mean(1) - mean(0), atol=2e-5)


@pytest.mark.parametrize(("items", "size"), [([1, 1, 0, 0, 0, 0], -1), ([1, 1, 1, 0, 0, 0], 1)])
def test_the_search_finds_dif_that_no_one_item_shows(items, size):
    """On items that set two classes apart, DIF passes for an effect on the class."""
    data, truth = treatment_population(dif=lambda z, c1, c2: size * z * np.array(items), n=10_000)
    result = analyse(MODEL, data, dif="auto")
    assert result.dif["item"].tolist() == ["y1", "y2", "y3"][: sum(items)]
    np.testing.assert_allclose(arm_probabilities(result), truth["all"], atol=2e-5)


def test_a_close_rival_widens_the_interval():
    def widening(n):
        data = treatment_population(dif=lambda z, c1, c2: z * np.array([1, 1, 1, 0, 0, 0]), n=n)[0]
        searched = analyse(MODEL, data, dif="auto", se="full").effects
        declared = analyse(MODEL + "; y1 + y2 + y3 ~ z", data, se="full").effects
        np.testing.assert_allclose(searched["estimate"], declared["estimate"], atol=1e-5)
        return (searched["se"] / declared["se"])[searched["contrast"] == "difference"]

    with pytest.warns(lca.FitWarning, match="Other sets of direct effects"):
        assert widening(3000).max() > 1.5
    assert widening(30_000).between(0.999, 1.01).all()


def test_the_interval_allows_for_dif_that_the_search_missed():
    """Its widening must follow the bias: small without DIF, and large just short of detection."""

    def widening(size):
        data = treatment_population(dif=lambda z, c1, c2: size * z * ON_3_AND_6, n=3000)[0]
        searched, declared = (analyse(MODEL, data, dif=d, se="full") for d in ("auto", "declared"))
        assert searched.dif.empty
        return (searched.effects["se"] ** 2 - declared.effects["se"] ** 2)[::3].sum()

    assert widening(0.35) > 2 * widening(0) > 0


def test_one_step_regression_gives_a_confounders_dif_to_the_confounder():
    data, truth = treatment_population(dif=lambda z, c1, c2: (z + c2 / 2) * ON_3_AND_6)
    result = analyse(MODEL, data, dif="auto", method="one-step", adjust="regression")
    found = set(result.dif[["item", "covariate"]].itertuples(index=False, name=None))
    assert found >= {(item, name) for item in ("y3", "y6") for name in ("z", "c2")}
    np.testing.assert_allclose(arm_probabilities(result), truth["all"], atol=2e-5)


@pytest.mark.parametrize("lost", [lambda d: 0.4 * d["z"], lambda d: d["z"] * expit(d["c2"] - 1)])
def test_people_who_answered_nothing_stay_in_the_target_population(lost):
    data, truth = population("no DIF")
    silent = data.assign(f=data["f"] * lost(data), **{f"y{j}": np.nan for j in range(1, 7)})
    result = analyse(MODEL, pd.concat([data.assign(f=data["f"] - silent["f"]), silent]))
    assert result.left_out["no item answered"] == pytest.approx(silent["f"].sum())
    assert result.settings["nonresponse_follows"][0] == "z"
    np.testing.assert_allclose(arm_probabilities(result), truth["all"], atol=1e-4)


def test_class_numbers_do_not_depend_on_the_weights():
    """Under propensity weights, the sample's smaller class would be the larger."""
    data = treatment_population(
        arms=lambda c1, c2: [0, c2 / 2 - 2.5],
        classes=lambda z, c1, c2: [0.0, -0.6 + 2 * z, -1.5],
        dif=lambda z, c1, c2: z * ON_3_AND_6,
    )[0]
    model = f"{MODEL}; y3 + y6 ~ z"
    sizes = lca.fit(f"{model}; x ~ z", data, frequencies="f").sizes["estimate"]
    for options in ({}, {"step_one": "unweighted"}, {"method": "one-step"}):
        fit = analyse(model, data, **options).measurement
        assert class_order(fit, "x", LOGITS) == [1, 2, 3]
        np.testing.assert_allclose(fit.sizes["estimate"], sizes, atol=1e-4)


@pytest.mark.parametrize("method", ["two-step", "three-step", "bch"])
def test_stepwise_fit_allows_for_missing_items_that_follow_a_predictor(method):
    data = population("items missing in one arm")[0]
    stepwise = lca.fit(f"{MODEL}; x ~ z + c1 + c2", data, method, frequencies="f")
    fits = stepwise, lca.fit(stepwise, data, "one-step", frequencies="f")  # in the same class order
    np.testing.assert_allclose(*(fit.coefficients["estimate"] for fit in fits), atol=1e-4)


def test_aipw_survives_a_wrong_outcome_model_under_dif_from_a_many_valued_confounder(monkeypatch):
    monkeypatch.undo()
    data, truth = treatment_population(
        dif=lambda z, c1, c2: c2 * ON_3_AND_6 / 2,
        classes=lambda z, c1, c2: [0, c1 + z - c2**2 / 2, c2 + z * (1 + 2 * c1)],
        c2_values=FINE,
    )
    result = analyse(f"{MODEL}; y3 + y6 ~ c2", data, adjust="aipw")
    np.testing.assert_allclose(arm_probabilities(result), truth["all"], atol=2e-5)
