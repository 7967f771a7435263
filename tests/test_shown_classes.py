"""Later analyses keep to the classes that `fit` shows, and thin cells do not stop them."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from shared_files import COLLEGE_DESIGN, study

import causalca as lca

ITEMS = [f"y{j}" for j in range(6)]
MODEL = "x(3) =~ " + " + ".join(ITEMS)
LOGITS = 1.8 * np.array([[-1, -1, -1, -1, -1, -1], [1, 1, 1, -1, -1, -1], [1, 1, 1, 1, 1, 1]])


def answers(rng, logits, shift=0):
    classes = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    return pd.DataFrame(rng.binomial(1, expit(LOGITS[classes] + shift)), columns=ITEMS)


def assert_same_classes(result, fit, atol):
    np.testing.assert_allclose(result.profiles["estimate"], fit.profiles["estimate"], atol=atol)


def test_people_who_are_left_out_do_not_renumber_the_classes():
    rng, n = np.random.default_rng(0), 4000
    z, lacking = rng.integers(2, size=n), rng.random(n) < 0.4
    data = answers(rng, np.where(lacking[:, None], [3, 0, -1], [-0.5, 0.5, 0]))
    data = data.assign(z=np.where(lacking, np.nan, z), cost=rng.normal(size=n))
    shown = lca.fit(MODEL, data)
    mediation = lca.mediate(MODEL, data, "z", mediator="x", outcome="cost")
    for result in (lca.effect(MODEL, data, "z"), mediation):
        assert result.measurement.sizes["estimate"].argmax() == 1
        assert_same_classes(result.measurement, shown, 0.06)


@pytest.mark.parametrize("seed", [0, 1])
def test_a_few_missing_items_do_not_change_the_classes_of_a_survey(seed):
    """With `college` in step one, the class of 5% gives way to one of 21%."""
    data, model = study("nhanes_college"), "use(3) =~ alcohol + cigarettes + marijuana + cocaine"
    shown = lca.fit(model, data, **COLLEGE_DESIGN)
    result = lca.effect(model, data, "college", "age", dif="declared", seed=seed, **COLLEGE_DESIGN)
    assert_same_classes(result.measurement, shown, 1e-3)


def test_strong_dif_is_found_from_the_shown_classes():
    rng, n = np.random.default_rng(1), 4000
    z = rng.integers(2, size=n)
    data = answers(rng, np.zeros((n, 3)), np.outer(z - 0.5, [4, 0, 0, 4, 0, 0])).assign(z=z)
    assert sorted(lca.effect(MODEL, data, "z").dif["item"]) == ["y0", "y3"]


@pytest.mark.parametrize("method", ["three-step", "one-step"])
def test_profiles_average_dif_over_the_sample_and_not_the_weighted_arms(method):
    rng, n = np.random.default_rng(2), 4000
    c = rng.integers(2, size=n)
    z = rng.binomial(1, 0.1 + 0.1 * c)
    data = answers(rng, np.zeros((n, 3)), np.outer(z, [2, 0, 0, 0, 0, 0])).assign(z=z, c=c)
    result = lca.effect(f"{MODEL}; y0 ~ z", data, "z", "c", method=method, dif="declared")
    by_arm = result.profiles["estimate"].to_numpy().reshape(2, -1)
    expected = np.bincount(z) / n @ by_arm
    np.testing.assert_allclose(result.measurement.profiles["estimate"], expected, atol=1e-9)


@pytest.mark.parametrize("assignment", ["proportional", "modal"])
def test_a_cell_without_one_class_stops_neither_the_analysis_nor_a_replicate(assignment):
    rng, n = np.random.default_rng(3), 3000
    z, site = rng.binomial(1, 0.3, n), rng.choice(3, n, p=[0.06, 0.47, 0.47])
    logits = np.c_[np.zeros(n), -0.5 + 0 * z, np.where(site == 0, -20, -1)]
    data = answers(rng, logits).mask(rng.random((n, 6)) < 0.15 * (site == 1)[:, None])
    data = data.assign(z=z, site=np.array(list("pqr"))[site])
    options = {"assignment": assignment, "dif": "declared", "se": "bootstrap", "replicates": 20}
    result = lca.effect(MODEL, data, "z", "site", jobs=1, **options)
    assert result.settings["missing_items_follow"] == ["site"]
    assert result.settings["failed_replicates"] == 0
    differences = result.effects.query("contrast == 'difference'")
    assert (differences["estimate"] / differences["se"]).abs().max() < 3


def test_a_maximum_that_few_starts_reach_is_found_by_every_seed():
    """Skewed weights make a class of careless answers the best fourth one, by a narrow lead."""
    profiles = np.array(
        [
            [0.01, 0.07, 0.08, 0.03, 0.07, 0.01],
            [0.1, 0.9, 0.7, 0.55, 0.15, 0.02],
            [0.65, 0.97, 0.9, 0.9, 0.75, 0.55],
            [0.1, 0.1, 0.45, 0.3, 0.5, 0.15],
        ]
    )
    rng, n = np.random.default_rng(1), 12_000
    for _ in range(5):  # few samples have such a maximum, and the fifth does
        c = rng.normal(size=n).round(1)
        pull = 0.6 * (rng.random(n) < expit(c - 2)) + 0.2 * c
        logits = np.log([0.65, 0.26, 0.05, 0.04]) + np.outer(pull, [0, 1, 1.5, 1])
        chances = profiles[(logits + rng.gumbel(size=(n, 4))).argmax(1)]
        chances[rng.random(n) < 0.01] = 0.5
        data = pd.DataFrame(1 * (rng.random((n, 6)) < chances), columns=ITEMS)
        data["w"] = rng.lognormal(size=n)
    model = MODEL.replace("3", "4", 1)
    logliks = [lca.fit(model, data, weights="w", seed=seed, se="none").loglik for seed in range(6)]
    assert np.ptp(logliks) < 0.01
