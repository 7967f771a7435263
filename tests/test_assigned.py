"""BCH and naive assignment on data that strain them."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from test_sandwich import check_influence

import causalca as lca

ITEMS = ["y1", "y2", "y3", "y4", "y5", "y6"]
CHANCES = np.array([[0.12] * 6, [0.88] * 3 + [0.12] * 3, [0.88] * 6])
MODEL = "x(3) =~ " + " + ".join(ITEMS)
QUICK = {"starts": 8, "jobs": 1}


def sample(seed, n, chances=CHANCES):
    """The items, a predictor z of class, and the class k."""
    rng = np.random.default_rng(seed)
    z = rng.integers(2, size=n)
    sizes = softmax(np.column_stack([0 * z, 0.6 * z - 0.3, 0.9 * z - 0.8]), axis=1)
    k = (rng.random(n)[:, None] > sizes.cumsum(1)).sum(1)
    items = rng.random((n, chances.shape[1])) < chances[k]
    return pd.DataFrame(items * 1, columns=ITEMS[: chances.shape[1]]).assign(z=z, k=k, f=1.0)


def drinks(seed, n=600):
    data = sample(seed, n)
    rng = np.random.default_rng([seed, 1])
    return data.assign(d=rng.poisson(np.array([0, 3, 8])[data["k"]] * rng.gamma(1, 1, n)))


def bch_weights(fit):
    posterior = fit.posterior().to_numpy()
    return posterior @ np.linalg.inv(posterior.T @ posterior / posterior.sum(0)[:, None])


def test_abstainers_have_the_weighted_mean_or_0_and_its_standard_error():
    negative = 0
    for seed in range(6):
        count, free = (
            lca.fit(f"{MODEL}; d ~ x; {scale}: d", drinks(seed), **QUICK).distal
            for scale in ("count", "continuous")
        )
        np.testing.assert_allclose(count["estimate"], free["estimate"].clip(0), atol=1e-6)
        np.testing.assert_allclose(count["se"], free["se"], rtol=1e-3)
        negative += free["estimate"].min() < 0
    assert 0 < negative < 6


def test_standard_errors_beside_a_negative_mean_count(monkeypatch):
    def analyse(data, se):
        options = {"mediator": "x", "outcome": "d", "dif": "declared", "frequencies": "f", "se": se}
        result = lca.mediate(
            f"{MODEL}; count: d", data, "z", assignment="modal", **options, **QUICK
        )
        assert result.measurement.distal["estimate"].min() == 0
        return result.effects.query("contrast == 'difference'")

    model = f"{MODEL}; d ~ x; continuous: d"
    free = (lca.fit(model, drinks(s), "bch", "modal", **QUICK) for s in range(20))
    seed = next(s for s, fit in enumerate(free) if fit.distal["estimate"].min() < -0.05)
    check_influence(monkeypatch, analyse, drinks(seed))


def test_a_count_with_an_extreme_covariate_value_in_a_class_of_abstainers():
    """That person's negative weight in the other classes leaves the log link with no solution."""
    data = drinks(1)
    data["income"] = np.random.default_rng(5).normal(size=len(data)) + 0.02 * data["d"]
    data.loc[data[ITEMS].sum(axis=1).eq(0).idxmax(), "income"] = 40.5
    fit = lca.fit(f"{MODEL}; d ~ x + income; count: d", data, terms="declared", **QUICK)
    found = fit.distal.sort_values("estimate")
    assert (np.abs(found["estimate"] - [0, 3, 8]) < 2.5 * found["se"]).all()
    assert found["se"].max() < 1


@pytest.mark.parametrize("scale", ["count", "continuous"])
def test_a_cell_with_a_negative_size_gets_a_wide_interval(scale):
    """No one of the third class is in the rare category, whose members' answers are typical."""
    data = drinks(0, 1000)
    typical = data[ITEMS].sum(axis=1).eq(3 * data["k"]) & (data["k"] < 2)
    data = data.assign(rare=(typical & (data.index < 60)) * 1, d=data["d"] + 1)
    fit = lca.fit(f"{MODEL}; d ~ x * rare; {scale}: d", data, terms="declared", **QUICK)
    assert (data["rare"] @ bch_weights(fit)).min() < 0
    truth = data.groupby("k")["d"].mean().to_numpy()
    found = fit.distal.sort_values("estimate")
    assert (np.abs(found["estimate"] - truth) < 2 * found["se"]).all()
    slopes = fit.coefficients.query("response == 'd' and term.str.contains('rare')")
    assert slopes["se"].max() > 0.5
    assert not slopes["boundary"].any()


def test_a_skewed_outcomes_coefficients_are_weighted_least_squares():
    data = sample(1, 500)
    data["d"] = np.exp(data["k"] + data["z"] + np.random.default_rng(2).normal(size=500))
    fit = lca.fit(f"{MODEL}; d ~ x + z", data, terms="declared", **QUICK)
    weights = bch_weights(fit).ravel()
    x = np.column_stack([np.tile(np.eye(3), (500, 1)), data["z"].to_numpy().repeat(3)])
    slopes = np.linalg.solve((x.T * weights) @ x, (x.T * weights) @ data["d"].to_numpy().repeat(3))
    found = fit.coefficients.query("response == 'd' and term == 'z'")["estimate"]
    np.testing.assert_allclose(found, slopes[-1], atol=1e-4)


def test_an_outcome_of_two_variables_when_some_answered_no_item_of_one(monkeypatch):
    data, rng = sample(3, 500), np.random.default_rng(4)
    second = rng.random(500) < expit(data["k"] - 1)
    answers = rng.random((500, 3)) < 0.15 + 0.7 * second.to_numpy()[:, None]
    data[["a", "b", "c"]] = np.where(rng.random((500, 1)) < 0.2, np.nan, answers)
    data["d"] = data["k"] + second + rng.normal(size=500)

    def analyse(data, se):
        model = f"{MODEL}; w(2) =~ a + b + c; w ~ x; d ~ x + w; continuous: d"
        fit = lca.fit(model, data, "bch", "modal", frequencies="f", se=se, **QUICK)
        assert fit.n == pytest.approx(data["f"].sum())
        return fit.distal

    check_influence(monkeypatch, analyse, data)


def test_naive_modal_errors_agree_with_the_bootstrap_near_a_boundary():
    chances = [
        [0.02, 0.1, 0.2, 0.05, 0.1],
        [0.95, 0.8, 0.3, 0.1, 0.03],
        [0.9, 0.97, 0.8, 0.8, 0.95],
    ]
    data, model = sample(27, 400, np.array(chances)), f"x(3) =~ {' + '.join(ITEMS[:5])}; x ~ z"
    full, resampled = (
        lca.fit(model, data, "naive", "modal", **options, **QUICK).coefficients.query("term == 'z'")
        for options in ({}, {"se": "bootstrap", "replicates": 100})
    )
    np.testing.assert_allclose(full["se"], resampled["se"], rtol=0.25)


def test_a_mean_count_within_sampling_error_of_0_has_0_in_its_interval():
    warned = 0
    for seed in range(6):
        fit = lca.fit(f"{MODEL}; d ~ x; count: d", drinks(seed), **QUICK)
        least = fit.distal.sort_values("estimate").iloc[0]
        assert (least["lower"] == 0) == (least["estimate"] < 1.96 * least["se"])
        said = any("cannot be told from 0" in str(warning) for warning in fit.warnings)
        assert said == (least["estimate"] == 0)
        warned += said
    assert 0 < warned < 6
