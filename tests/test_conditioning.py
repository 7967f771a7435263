"""Class variables are conditioned on their descendants' covariates, and matched by profile."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import causalca as lca

METHODS = ["one-step", "two-step", "three-step", "bch"]
LOGITS = 1.5 * np.array([[-1, -1, -1, -1, -1, -1], [1, 1, 1, -1, -1, -1], [1, 1, 1, 1, 1, 1]])


def draw(rng, logits):
    return (logits + rng.gumbel(size=logits.shape)).argmax(1)


def answers(rng, classes, prefix, scale="binary", shift=0):
    logits = LOGITS[classes] + shift
    values = {
        "binary": lambda: rng.binomial(1, expit(logits)),
        "ordinal": lambda: rng.binomial(3, expit(logits)),
        "continuous": lambda: 50 + 10 * (logits + 1.5 * rng.normal(size=logits.shape)),
        "count": lambda: rng.poisson(np.exp(1 + 0.6 * logits)),
    }[scale]()
    return pd.DataFrame(values, columns=[f"{prefix}{j}" for j in range(6)])


def measured(name, scale="binary", items=6):
    names = " + ".join(f"{name}{j}" for j in range(items))
    return f"{name}(3) =~ {names}; " + ("" if scale == "binary" else f"{scale}: {names}; ")


def moving(rng, classes, pull=0):
    return draw(rng, 2 * np.eye(3)[classes] + pull)


def panel(rng, *waves, scale="binary"):
    return pd.concat(
        [answers(rng, x, p, scale) for x, p in zip(waves, "abc", strict=False)], axis=1
    )


def z_values(fit, response, term):
    rows = fit.coefficients.query("response == @response and term.str.startswith(@term)")
    assert len(rows)
    return (rows["estimate"] / rows["se"]).abs().to_numpy()


@pytest.fixture(scope="module")
def two_waves():
    """Medication follows the first class, and does nothing."""
    rng, n = np.random.default_rng(0), 20_000
    a = rng.choice(3, n, p=[0.5, 0.3, 0.2])
    return panel(rng, a, moving(rng, a)).assign(drug=rng.binomial(1, expit(2.5 * (a - 1))))


TWO_WAVES = measured("a") + measured("b") + "a == b; b ~ a"


@pytest.mark.parametrize("method", METHODS)
def test_a_covariate_that_follows_the_earlier_class_has_no_effect(two_waves, method):
    fit = lca.fit(f"{TWO_WAVES} + drug", two_waves, method)
    assert fit.settings["added_terms"] == {"model of a": ["drug"]}
    assert z_values(fit, "b", "drug").max() < 3
    stated = lca.fit(fit.model, two_waves, method, terms="declared")
    np.testing.assert_allclose(stated.coefficients["estimate"], fit.coefficients["estimate"])


def test_declared_terms_keep_the_model_as_written(two_waves):
    fit = lca.fit(f"{TWO_WAVES} + drug", two_waves, terms="declared")
    assert not fit.settings["added_terms"]
    assert z_values(fit, "b", "drug").max() > 4


def test_an_outcome_of_the_class_is_not_also_its_predictor(two_waves):
    fit = lca.fit(f"{TWO_WAVES} + drug; drug ~ a", two_waves)
    assert not fit.settings["added_terms"]
    assert z_values(fit, "b", "drug").max() < 3


@pytest.mark.parametrize("method", METHODS)
def test_a_distal_outcome_does_not_credit_the_class_to_its_covariate(method):
    rng, n = np.random.default_rng(1), 6000
    a = rng.choice(3, n)
    data = answers(rng, a, "a").assign(age=(2 * a + rng.normal(size=n)).round(1))
    data["income"] = 2 * a + rng.normal(size=n)
    fit = lca.fit(measured("a") + "income ~ a + age", data, method)
    assert fit.settings["added_terms"] == {"model of a": ["age"]}
    assert z_values(fit, "income", "age").max() < 3
    if method != "one-step":
        held = lca.fit(measured("a") + "income ~ a + age", data, method, sizes="fixed")
        assert not held.settings["added_terms"]


def three_waves(numeric, effect=0.0, n=8000):
    """Each wave's dose follows its class and the dose before."""
    rng = np.random.default_rng(2)

    def dose(classes, before):
        if numeric:
            return (classes + 0.8 * before + rng.lognormal(size=n)).round(1)
        return rng.binomial(1, expit(2 * classes + 3 * before - 3.5))

    a = rng.choice(3, n, p=[0.5, 0.3, 0.2])
    b, d1 = moving(rng, a), dose(a, 0.5)
    d2 = dose(b, d1)
    c = moving(rng, b, effect * np.outer(d2, [0, 1, 2]))
    age = rng.integers(20, 60, n)
    return panel(rng, a, b, c).assign(d1=d1, d2=d2, age1=age, age2=age + 2), b, c


THREE_WAVES = measured("a") + measured("b") + measured("c") + "a == b == c; "
DOSES = THREE_WAVES + "b ~ a + d1; c ~ b + d2"


@pytest.mark.parametrize("numeric", [False, True])
def test_a_persistent_treatment_that_does_nothing_has_no_effect_at_any_wave(numeric):
    fit = lca.fit(DOSES, three_waves(numeric, n=2500)[0])
    assert fit.settings["added_terms"] == {"model of a": ["d1"], "model of d2": ["b", "a", "d1"]}
    assert "d2" in set(fit.coefficients["term"])
    assert max(*z_values(fit, "b", "d1"), *z_values(fit, "c", "d2")) < 3


def test_a_numeric_covariate_is_not_assumed_normal():
    fit = lca.fit(DOSES, three_waves(True, n=1500)[0], "two-step", se="none")
    assert fit.settings["added_terms"] == {"model of a": ["d1", "d2"], "model of b": ["d2"]}
    assert any("holds 'd2' fixed" in str(warning) for warning in fit.warnings)


def test_transitions_allow_for_a_covariate_that_follows_the_class():
    data, b, c = three_waves(False, effect=1.0)
    fit = lca.fit(DOSES, data)
    got = fit.transitions.query("variable == 'c'")
    truth = pd.crosstab(b, c, normalize="index").to_numpy()
    order = fit.profiles.query("variable == 'a' and category == 1").groupby("latent_class")
    order = order["estimate"].sum().rank().to_numpy(int) - 1
    gaps = got["estimate"].to_numpy() - truth[np.ix_(order, order)].ravel()
    assert np.abs(gaps / got["se"]).max() < 3


def test_their_standard_errors_are_those_of_the_delta_method():
    """Against each estimate's derivative in the rows' frequencies, along one cluster."""
    data = three_waves(False, effect=1.0, n=1200)[0].assign(half=np.arange(1200) % 2)

    def transitions(frequencies, **options):
        fit = lca.fit(DOSES, data.assign(f=frequencies), "one-step", frequencies="f", **options)
        return pd.concat([fit.transitions, fit.sizes])

    direction = 2 * data["half"] - 1
    up, down = (transitions(1 + h * direction, se="none")["estimate"] for h in (1e-3, -1e-3))
    se = transitions(1.0, cluster="half", se="linearized")["se"]
    np.testing.assert_allclose(se, np.abs(up - down) / 2e-3, rtol=0.02, atol=1e-4)


def test_ages_that_determine_each_other_are_added_once():
    data = three_waves(False, n=1500)[0]
    fit = lca.fit(THREE_WAVES + "b ~ a + age1; c ~ b + age2", data, se="none")
    assert fit.settings["added_terms"] == {"model of a": ["age1"]}


@pytest.mark.parametrize(
    ("scale", "method"),
    list(zip(["binary", "ordinal", "continuous", "count"], METHODS, strict=True)),
)
def test_untied_waves_number_their_classes_alike(scale, method):
    rng, n = np.random.default_rng(3), 2000
    a = rng.choice(3, n, p=[0.5, 0.3, 0.2])
    b = np.where(rng.random(n) < 0.3, 2, a)
    c = np.where(rng.random(n) < 0.35, 1, b)
    text = "".join(measured(name, scale) for name in "abc") + "b ~ a; c ~ b"
    data = panel(rng, a, b, c, scale=scale)
    for seed in (0, 1):
        fit = lca.fit(text, data, method, seed=seed, se="none")
        truth = [np.bincount(wave) / n for wave in (a, b, c)]
        np.testing.assert_allclose(fit.sizes["estimate"], np.ravel(truth), atol=0.04)


def test_variables_with_other_items_keep_their_order_by_size():
    rng, n = np.random.default_rng(3), 2000
    a = rng.choice(3, n, p=[0.5, 0.3, 0.2])
    data = panel(rng, a, np.where(rng.random(n) < 0.4, 2, a))
    fit = lca.fit(measured("a") + measured("b", items=5) + "b ~ a", data, se="none")
    assert fit.sizes.query("variable == 'b'")["estimate"].is_monotonic_decreasing


@pytest.mark.parametrize(
    ("scale", "method", "predictors"),
    [
        ("binary", "one-step", "site"),
        ("binary", "three-step", "site"),
        ("ordinal", "one-step", "site + noise"),
        ("continuous", "two-step", "site"),
        ("count", "one-step", "site"),
    ],
)
def test_groups_that_share_no_item_parameter_are_paired_by_profile(scale, method, predictors):
    rng, n = np.random.default_rng(4), 4500
    site = np.arange(n) % 3
    a = draw(rng, np.eye(3)[site] + [0.5, 0.25, 0])
    data = answers(rng, a, "a", scale, 0.3 * (site[:, None] - 1))
    data = data.assign(site=np.array(list("pqr"))[site], noise=rng.integers(2, size=n))
    text = (
        measured(name="a", scale=scale)
        + f"a ~ {predictors}; {' + '.join(data.columns[:6])} ~ site | a"
    )
    for seed in range(3):
        fit = lca.fit(text, data, method, seed=seed, se="none")
        assigned = fit.posterior().to_numpy().argmax(1)
        assert min(np.mean((assigned == a)[site == s]) for s in range(3)) > 0.75


def test_residuals_and_refine_take_tied_waves():
    rng, n = np.random.default_rng(5), 3000
    a, sex = rng.choice(3, n, p=[0.5, 0.3, 0.2]), rng.integers(2, size=n)
    shift = np.outer(sex, [0, 0, 0, 0, 0, 0.4])
    waves = [answers(rng, x, p, shift=shift) for x, p in [(a, "a"), (moving(rng, a), "b")]]
    data = pd.concat(waves, axis=1).assign(sex=sex)
    fit = lca.fit(TWO_WAVES, data)
    first = fit.residuals("sex").query("not by_class").iloc[0]
    assert (first["statement"], first["df"]) == ("a5 ~ sex", 1)
    both = f"{TWO_WAVES} + sex; a ~ sex"
    without, with_ = lca.fit(both, data), lca.fit(f"{both}; a5 ~ sex", data)
    assert first["statistic"] == pytest.approx(2 * (with_.loglik - without.loglik), rel=0.15)
    refined = fit.refine("sex")
    assert list(refined.steps["statement"]) == ["a5 ~ sex"]
    assert refined.loglik == pytest.approx(with_.loglik, abs=1e-4)


def test_nested_fits_differ_only_by_the_terms_that_were_written(two_waves):
    small, large = (lca.fit(text, two_waves) for text in (TWO_WAVES, f"{TWO_WAVES} + drug"))
    tests = lca.compare_nested(small, large)
    assert list(tests["df"]) == [2, 2]
    assert (tests["p"] > 0.01).all()


def test_compare_adds_the_terms_that_fit_adds(two_waves):
    data, text = two_waves.head(2000), f"{TWO_WAVES} + drug"
    comparison = lca.compare(text, data, [1, 3], se="none")
    assert comparison.settings["added_terms"] == {"model of a": ["drug"]}
    assert comparison.fits[3].loglik == pytest.approx(lca.fit(text, data, se="none").loglik)
