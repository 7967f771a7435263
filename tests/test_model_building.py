"""Choosing the number of classes, finding what a model lacks, and testing nested fits."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from populations import MODEL, ON_3_AND_6, draw, treatment_population
from scipy import stats
from scipy.special import expit, softmax
from shared_files import study
from test_transitions import model as waves
from test_transitions import population as transitions

import causalca as lca

USE = "use =~ alcohol + cigarettes + marijuana + cocaine"
MIXED = "k(2) =~ a + b + o + p + n + u + v; ordinal: o + p; count: n; k ~ z"


@cache
def sample(n=1500, dif=0.6):
    return draw(treatment_population(dif=lambda z, c1, c2: dif * z * ON_3_AND_6)[0], n, 0)


@cache
def college():
    return lca.compare(USE, study("nhanes_college"))


def test_college_has_two_classes_and_too_many_are_marked():
    table = college().table
    assert college().best is college().fits[2]
    assert list(table["identified"]) == [True] * 4 + [False] * 2
    assert list(college().fits) == [1, 2, 3, 4]
    assert list(table["loglik"].isna()) == list(table["note"] != "") == list(~table["identified"])


def test_refine_finds_dependence_on_cocaine_and_then_the_direct_effects_of_college():
    refined = college().best.refine("college")
    *dependences, first, second = refined.steps["statement"]
    assert dependences and all("~~" in line and "cocaine" in line for line in dependences)
    assert {first, second} == {"alcohol ~ college", "cigarettes ~ college"}
    again = lca.fit(refined.model, study("nhanes_college"))
    assert again.loglik == pytest.approx(refined.loglik)
    assert again.loglik == pytest.approx(refined.steps["loglik"].iloc[-1])


def test_the_bootstrap_test_is_never_zero_and_ignores_jobs():
    data = sample(300).mask(np.random.default_rng(0).random((300, 9)) < 0.05)
    one, two = (lca.compare(f"{MODEL}; x ~ z", data, [2, 4], 9, starts=8, jobs=j) for j in (1, 2))
    pd.testing.assert_frame_equal(one.table, two.table, check_exact=True)
    assert one.table["blrt_p"][0] == 0.1 < one.table["blrt_p"][1]


def test_frequencies_give_the_table_of_the_people_that_they_count():
    data = sample(300).filter(like="y")
    counted = data.value_counts().reset_index()
    first = lca.compare(MODEL, data, [1, 2, 3]).table
    second = lca.compare(MODEL, counted, [1, 2, 3], frequencies="count").table
    pd.testing.assert_frame_equal(first, second, rtol=1e-4)


def test_the_table_matches_a_hand_computation():
    data = sample().filter(like="y")
    comparison = lca.compare(MODEL, data, [2, 3])
    fit, row = comparison.fits[3], comparison.table.iloc[1]
    cells = data.value_counts().reindex(pd.MultiIndex.from_product([[0, 1]] * 6), fill_value=0)
    p = fit.profiles.query("category == 1")["estimate"].to_numpy().reshape(3, 1, 6)
    expected = 1500 * fit.sizes["estimate"] @ np.where(list(cells.index), p, 1 - p).prod(2)
    for name, power in {"pearson": 1, "g_squared": 0}.items():
        test = stats.power_divergence(cells, expected, ddof=20, lambda_=power)
        assert [row[name], row[f"{name}_p"]] == pytest.approx([test.statistic, test.pvalue])
    assert row["lr"] == pytest.approx(2 * (fit.loglik - comparison.fits[2].loglik))
    posterior, size = fit.posterior(), fit.sizes["estimate"].to_numpy()
    average = posterior.max(axis=1).groupby(posterior.idxmax(axis=1)).mean()
    odds = average / (1 - average) * (1 - size) / size
    np.testing.assert_allclose(fit.classification["odds_correct"], odds, rtol=1e-5)
    assert row["smallest_class"] == size.min()


@cache
def slightly_wrong(n=20_000, size=0.1):
    """Every item has some DIF, and three pairs are dependent."""
    rng = np.random.default_rng(0)
    z, shared = rng.integers(0, 2, n), rng.normal(size=(3, n)) * size**0.5
    k = rng.random(n) < expit(z - 1)

    def ranks(eta, levels):
        return (rng.random((n, 1)) > softmax(np.outer(eta, range(levels)), 1).cumsum(1)).sum(1)

    data = {name: ranks(2.4 * k - 1.2 + shared[0] + size * z, 2) for name in "ab"}
    data |= {name: ranks(1.4 * k - 0.7 + shared[1] / 2 + size * z, 4) for name in "op"}
    data |= {name: 9 * (2 * k + shared[2] / 2 + rng.normal(size=n)) for name in "uv"}
    data["u"] += 9 * size * z
    data["n"] = rng.poisson(np.exp(k + size * z * k))
    data = pd.DataFrame(data).mask(rng.random((n, 7)) < 0.1).assign(z=z)
    fit = lca.fit(MIXED, data, starts=8)
    return data, fit, fit.residuals().set_index("statement")


@pytest.mark.parametrize(
    "line",
    [
        "a ~~ b",
        "o ~~ p",
        "u ~~ v",
        "o ~~ p | k",
        "u ~~ v | k",
        "o ~ z",
        "u ~ z",
        "n ~ z",
        "n ~ z | k",
    ],
)
def test_score_tests_and_expected_changes_are_near_the_refit(line):
    data, fit, residuals = slightly_wrong()
    larger, row = lca.fit(f"{MIXED}; {line}", data, starts=8), residuals.loc[line]
    assert row["df"] == larger.n_parameters - fit.n_parameters
    assert row["statistic"] == pytest.approx(2 * (larger.loglik - fit.loglik), rel=0.1, abs=0.3)
    assert row["p"] == pytest.approx(stats.chi2.sf(row["statistic"], row["df"]))
    added = larger.coefficients["estimate"][~larger.vcov.index.isin(fit.vcov.index)]
    assert row["epc"] == pytest.approx(max(added, key=abs), rel=0.1)


def test_residuals_do_not_depend_on_class_order_or_a_covariates_units():
    fit = lca.fit(f"{MODEL}; x ~ c2", sample())
    other = lca.fit(f"{MODEL}; x ~ c2", sample().assign(c2=sample()["c2"] * 10 + 50))
    first, second = (
        f.residuals("z").set_index("statement").sort_index()
        for f in (fit, other.relabel({3: "c", 1: "a", 2: "b"}))
    )
    np.testing.assert_allclose(first["statistic"], second["statistic"], rtol=1e-3)
    assert first["epc"]["y1 ~ c2"] == pytest.approx(10 * second["epc"]["y1 ~ c2"], rel=1e-3)


def test_refine_leaves_a_true_model_alone_and_finds_true_dif():
    assert lca.fit(MODEL, sample(dif=0)).refine("z").steps.empty
    refined = lca.fit(f"{MODEL}; x ~ c1", sample(6000, 1), "three-step").refine("z")
    assert set(refined.steps["statement"]) == {"y3 ~ z", "y6 ~ z"}
    assert refined.settings["method"] == "three-step"


@pytest.mark.parametrize("option", ["sizes", "imputations"])
def test_refine_keeps_the_options_of_its_fit(option):
    data = sample(dif=0).assign(c1=sample(dif=0)["c1"][300:])
    if option == "sizes":
        fit = lca.fit(f"{MODEL}; c2 ~ x", data, "three-step", sizes="fixed")
    else:
        fit = lca.fit(f"{MODEL}; x ~ c1", data, imputations=2, jobs=1)
    refined = fit.refine()
    assert refined.steps.empty
    assert (refined.n, refined.n_parameters) == (fit.n, fit.n_parameters)


def wald(fit, contrasts):
    # A pair may be named in either order.
    known = {name.replace("b ~~ a", "a ~~ b"): name for name in fit.vcov.index}
    contrasts = [{known[name]: sign for name, sign in each.items()} for each in contrasts]
    matrix = pd.DataFrame(contrasts, columns=fit.vcov.index).fillna(0).to_numpy(float)
    gaps = matrix @ fit.coefficients["estimate"].to_numpy()
    return gaps @ np.linalg.solve(matrix @ fit.vcov.to_numpy() @ matrix.T, gaps)


def equal(name):
    return [{name.format(1): 1, name.format(2): -1}]


@pytest.mark.parametrize(
    ("smaller", "larger", "contrasts"),
    [
        ("", "a ~ z; u ~~ v", [{"a[1] ~ z": 1}, {"u ~~ v[covariance] ~ Covariance": 1}]),
        ("n ~ z", "n ~ z | k", equal("n[log mean] ~ z:k[{}]")),
        ("o ~ z", "o ~ z | k", [{"o[rank] ~ z:k[2]": 1}]),
        ("", "continuous: u | k", equal("u[variance] ~ Variance:k[{}]")),
        ("a ~~ b", "a ~~ b | k", equal("a ~~ b[1:1] ~ k[{}]")),
        ("a ~~ b", "b ~~ a | k", equal("a ~~ b[1:1] ~ k[{}]")),
    ],
)
def test_nested_tests_match_a_hand_computation(smaller, larger, contrasts):
    data = slightly_wrong()[0][:1500].astype({"a": "Int64", "b": "Int64"})
    small, large = (lca.fit(f"{MIXED}; {lines}", data, starts=8) for lines in (smaller, larger))
    expected = [2 * (large.loglik - small.loglik), wald(large, contrasts)]
    for table in (lca.compare_nested(small, large), lca.compare_nested(large, small)):
        assert list(table["statistic"]) == pytest.approx(expected)
        assert list(table["df"]) == [len(contrasts)] * 2
        assert list(table["p"]) == pytest.approx(stats.chi2.sf(expected, len(contrasts)))


def test_invariance_over_waves_is_tested_whatever_the_class_order():
    data = draw(transitions(drift=0.2)[0], 3000, 0)
    tied, free = (lca.fit(waves(2, ties), data) for ties in (True, False))
    names = [f"{item}{{}}[1] ~ w{{}}[{k}]" for item in "abc" for k in (1, 2)]
    expected = wald(free, [{name.format(0, 0): 1, name.format(1, 1): -1} for name in names])
    for larger in (free, free.relabel({2: 1, 1: 2}, "w1")):
        table = lca.compare_nested(tied, larger)
        assert list(table["df"]) == [6, 6]
        assert table["statistic"][1] == pytest.approx(expected)


def test_the_likelihood_ratio_has_no_p_value_where_it_is_not_chi_square():
    data = sample().assign(w=1 + sample()["z"])
    for options in ({"weights": "w", "se": "hessian"}, {"method": "bch"}):
        fits = [lca.fit(text, data, **options) for text in (MODEL, f"{MODEL}; x ~ c1")]
        assert list(lca.compare_nested(*fits)["p"].isna()) == [True, False]


@pytest.mark.parametrize(
    ("text", "change"),
    [
        (f"{MODEL}; x ~ z", None),
        (f"{MODEL}; x ~ c1 + c2", None),
        (f"{MODEL.replace('(3)', '(2)')}; x ~ z", None),
        (f"{MODEL.removesuffix(' + y6')}; x ~ z", None),
        (f"{MODEL}; x ~ z + c1", lambda data: data[1:]),
        (f"{MODEL}; x ~ z + c1", lambda data: sample(dif=0)),
    ],
    ids=["same", "other terms", "classes", "items", "fewer people", "other people"],
)
def test_fits_that_are_not_nested_are_refused(text, change):
    other = lca.fit(text, change(sample()) if change else sample())
    with pytest.raises(lca.Error):
        lca.compare_nested(lca.fit(f"{MODEL}; x ~ z", sample()), other)


@pytest.mark.parametrize(
    "options",
    [
        *({"classes": bad} for bad in ([], [0], [2.5], "auto", None, [1000], [40])),
        *({"blrt": bad} for bad in (-1, 0.5, "many")),
        {"blrt": 5, "cluster": "c2"},
        {"blrt": 5, "frequencies": "half"},
    ],
    ids=str,
)
def test_bad_comparisons_are_refused(options):
    with pytest.raises(lca.Error):
        lca.compare(MODEL, sample().assign(half=0.5), **options)


@pytest.mark.parametrize("verb", ["residuals", "refine"])
@pytest.mark.parametrize("covariates", ["absent", "y1", "x", 3, "z +", "constant", "blank"])
def test_bad_covariates_are_refused(verb, covariates):
    fit = lca.fit(MODEL, sample().assign(constant=1, blank=np.nan), starts=8)
    with pytest.raises(lca.Error):
        getattr(fit, verb)(covariates)


def test_refine_does_not_make_an_outcome_a_predictor_of_its_own_class():
    with pytest.raises(lca.Error):
        lca.fit(f"{MODEL}; c2 ~ x", sample(), "bch").refine("c2")
