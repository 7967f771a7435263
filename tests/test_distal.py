"""Distal outcomes, on populations whose class means are known exactly."""

from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from populations import class_order, draw, pattern_probabilities
from scipy import stats
from scipy.special import expit, softmax
from test_sandwich import METHODS, check_influence

import causalca as lca

LOGITS = 1.7 * np.array([[1, 1, 1, 1, 1], [1, 1, -1, -1, -1], [-1, -1, -1, -1, 1]])
MODEL = "x(3) =~ y1 + y2 + y3 + y4 + y5"
SCALES = {
    "continuous": "continuous: d",
    "binary": "",
    "nominal": "nominal: d",
    "ordinal": "ordinal: d",
    "count": "count: d",
}
CORRECTED = [options for options in METHODS if options["method"] != "naive"]
FIVE = [options for options in METHODS if "assignment" not in options]
EXACT = {"frequencies": "f", "starts": 16}


def outcome(scale, eta):
    """Values, their probabilities (values, ...) given the linear predictor, and what is reported.

    A normal outcome is on a grid that is fine enough to integrate it.
    """
    eta = np.asarray(eta, float)[..., None]
    if scale in ("continuous", "count"):
        values = np.arange(-7, 9, 0.5) + 0.1 if scale == "continuous" else np.arange(22)
        normal = scale == "continuous"
        p = stats.norm.pdf(values, eta) / 2 if normal else stats.poisson.pmf(values, np.exp(eta))
        return values, p, eta if normal else np.exp(eta)
    loadings = {"binary": [0, 1], "nominal": [0, 1, -0.7], "ordinal": [0, 1, 2, 3]}[scale]
    p = softmax(eta * loadings - 0.2 * np.arange(len(loadings)) ** 2, -1)
    return np.arange(len(loadings)), p, p


@cache
def population(scale, confounding=0.0, slopes=(0.0, 0.0, 0.0), dif=0.0, n=5000):
    """Expected frequencies, and the outcome in each class averaged over the covariate c."""
    parts, truth = [], 0
    for c in (-1, 0, 1):
        patterns, given = pattern_probabilities(LOGITS + dif * c * np.eye(5)[0])
        sizes = softmax([0, -0.3 + confounding * c, -0.6 - confounding * c])
        values, p, reported = outcome(scale, np.array([0.8, 0.2, -0.5]) + c * np.array(slopes))
        table = pd.DataFrame(patterns.repeat(len(values), 0), columns=MODEL.split()[2::2])
        people = n / 3 * np.einsum("k,kp,kv->pv", sizes, given, p).ravel()
        parts.append(table.assign(d=np.tile(values, len(patterns)), c=c, f=people))
        truth = truth + reported / 3
    return pd.concat(parts, ignore_index=True), truth


def by_true_class(fit):
    order = class_order(fit, "x", LOGITS)
    return np.array([fit.distal.query("latent_class == @k")["estimate"] for k in order])


@pytest.mark.parametrize("options", CORRECTED, ids=str)
@pytest.mark.parametrize("scale", SCALES)
def test_class_means_are_exact(scale, options):
    data, truth = population(scale, confounding=0.7, slopes=(0.4, 0.0, -0.3))
    model = f"{MODEL}; x ~ c; d ~ x * c; {SCALES[scale]}"
    fit = lca.fit(model, data, **EXACT, **options, se="none")
    np.testing.assert_allclose(by_true_class(fit), truth, atol=1e-5)


@pytest.mark.parametrize("options", CORRECTED, ids=str)
def test_class_means_are_exact_with_dif_and_missing_outcomes(options):
    data, truth = population("count", confounding=0.7, slopes=(0.3, 0.3, 0.3), dif=0.8)
    data = pd.concat([data, data.assign(d=np.nan, f=data["f"] / 2)])
    model = f"{MODEL}; y1 + x ~ c; d ~ x + c; count: d"
    fit = lca.fit(model, data, **EXACT, **options, se="none")
    np.testing.assert_allclose(by_true_class(fit), truth, atol=1e-5)


@pytest.mark.parametrize("options", CORRECTED[1:], ids=str)
def test_fixed_sizes_are_exact_too(options):
    data, truth = population("continuous")
    fit = lca.fit(f"{MODEL}; d ~ x", data, **EXACT, **options, sizes="fixed")
    np.testing.assert_allclose(by_true_class(fit), truth, atol=1e-5)
    assert fit.n_parameters == 6


@pytest.mark.parametrize("scale", ["continuous", "binary", "nominal", "count"])
def test_the_naive_method_is_the_weighted_mean(scale):
    data, _ = population(scale)
    fit = lca.fit(f"{MODEL}; d ~ x; {SCALES[scale]}", data, "naive", **EXACT, se="none")
    weights = fit.posterior().to_numpy().T * data["f"].to_numpy()
    y = data[["d"]] if scale in ("continuous", "count") else pd.get_dummies(data["d"])
    expected = weights @ y.to_numpy(float) / weights.sum(1)[:, None]
    np.testing.assert_allclose(fit.distal["estimate"], expected.ravel(), atol=1e-6)


def separated(gap, scale, seed=0, n=2000):
    rng = np.random.default_rng(seed)
    k = rng.choice(3, n, p=[0.45, 0.33, 0.22])
    data = pd.DataFrame(rng.random((n, 5)) < expit(LOGITS[k]), columns=MODEL.split()[2::2])
    d = rng.poisson(2 + gap * k) if scale == "count" else gap * k + rng.normal(size=n)
    return data.astype(int).assign(d=d)


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("gap", [1, 4, 30])
@pytest.mark.parametrize("line", ["", "continuous: d", "count: d"])
def test_bch_means_are_weighted_means_however_far_apart(line, gap, seed):
    """Negative weights can make a class's variance negative; its mean is still well defined."""
    data = separated(gap, line.partition(":")[0], seed)
    fit = lca.fit(f"{MODEL}; d ~ x; {line}", data, "bch", starts=16)
    posterior = fit.posterior().to_numpy()
    weights = posterior @ np.linalg.inv(posterior.T @ posterior / posterior.sum(0)[:, None])
    expected = data["d"] @ weights / weights.sum(0)
    np.testing.assert_allclose(fit.distal["estimate"], expected, atol=1e-4)


@pytest.mark.parametrize("method", ["one-step", "two-step", "three-step"])
@pytest.mark.parametrize("scale", ["continuous", "count"])
@pytest.mark.parametrize("gap", [4, 30])
def test_likelihood_methods_find_well_separated_means(method, scale, gap):
    fit = lca.fit(f"{MODEL}; d ~ x; {scale}: d", separated(gap, scale), method, starts=16)
    truth = gap * np.arange(3) + 2 * (scale == "count")
    np.testing.assert_allclose(by_true_class(fit).ravel(), truth, atol=4 * fit.distal["se"].max())
    assert fit.distal["se"].max() < 0.5


@pytest.mark.parametrize("options", FIVE, ids=str)
@pytest.mark.parametrize("scale", ["continuous", "nominal", "count"])
def test_full_standard_errors(monkeypatch, scale, options):
    def analyse(data, se):
        model = f"{MODEL}; x ~ c; d ~ x + c; {SCALES[scale].replace('us: d', 'us: d | x')}"
        fit = lca.fit(model, data, **EXACT, **options, se=se)
        pairs = fit.distal_tests.query("first != 'all'")
        return pd.concat([fit.coefficients, fit.sizes, fit.distal, pairs])

    check_influence(monkeypatch, analyse, population(scale, 0.7, (0.3, 0.3, 0.3))[0])


@pytest.mark.parametrize("options", METHODS[1:], ids=str)
def test_full_standard_errors_with_fixed_sizes(monkeypatch, options):
    def analyse(data, se):
        fit = lca.fit(f"{MODEL}; d ~ x", data, **EXACT, **options, sizes="fixed", se=se)
        return pd.concat([fit.distal, fit.sizes, fit.coefficients])

    data = population("continuous")[0]
    check_influence(monkeypatch, analyse, pd.concat([data, data.assign(d=np.nan)]))


@pytest.mark.parametrize("scale", ["continuous", "nominal"])
def test_tests_are_wald_tests_of_the_class_differences(scale):
    data = draw(population(scale)[0], 1500, 0)
    fit = lca.fit(f"{MODEL}; d ~ x; {SCALES[scale]}", data, "bch")
    tests, table = fit.distal_tests, fit.coefficients
    rows = np.flatnonzero((table["response"] == "d") & table["term"].str.startswith("x["))
    gaps, vcov = table["estimate"].to_numpy()[rows], fit.vcov.to_numpy()[np.ix_(rows, rows)]
    assert list(tests["df"]) == [len(rows), *[len(rows) // 2] * 3]
    # Probabilities and logits give the same test only in the limit.
    wald = pytest.approx(
        gaps @ np.linalg.solve(vcov, gaps), rel=0.5 if scale == "nominal" else 1e-6
    )
    assert tests["statistic"][0] == wald
    np.testing.assert_allclose(tests["p"], stats.chi2.sf(tests["statistic"], tests["df"]))
    last = fit.distal.groupby("latent_class")["estimate"].last().to_numpy()
    np.testing.assert_allclose(tests["estimate"][1:], last[[0, 0, 1]] - last[[1, 2, 2]])


@pytest.mark.parametrize("method", ["one-step", "bch"])
@pytest.mark.parametrize("scale", SCALES)
def test_relabelling_matches_a_refit(scale, method):
    data = population(scale, confounding=0.7, slopes=(0.4, 0.0, -0.3))[0]
    line = SCALES[scale].replace("us: d", "us: d | x")
    fit = lca.fit(f"{MODEL}; x ~ c; d ~ x * c; {line}", data, method, **EXACT)
    moved = fit.relabel({3: "c", 1: "a", 2: "b"})
    again = lca.fit(moved, data, method, **EXACT)
    assert again.loglik == pytest.approx(fit.loglik, abs=1e-4)
    for table in ("coefficients", "distal", "distal_tests"):
        pd.testing.assert_frame_equal(getattr(moved, table), getattr(again, table), atol=1e-4)


@pytest.mark.parametrize("method", ["one-step", "three-step", "bch"])
def test_an_outcomes_units_and_origin_do_not_matter(method):
    data = draw(population("continuous")[0], 1500, 0)
    fit, other = (
        lca.fit(f"{MODEL}; d ~ x", d, method)
        for d in (data, data.assign(d=data["d"] / 1000 + 2000))
    )
    np.testing.assert_allclose(other.distal["se"] * 1000, fit.distal["se"], rtol=1e-4)
    np.testing.assert_allclose(*(f.distal_tests["statistic"] for f in (fit, other)), rtol=1e-4)


def test_an_outcome_of_two_class_variables():
    rng, n = np.random.default_rng(0), 20_000
    first = rng.random(n) < 0.3
    second = rng.random(n) < 0.2 + 0.3 * first
    items = {
        f"{name}{j}": rng.random(n) < 0.15 + 0.7 * k
        for (name, k), j in product([("a", first), ("b", second)], range(3))
    }
    data = pd.DataFrame(items).assign(d=rng.poisson(np.exp(0.5 * first - second + first * second)))
    model = "s(2) =~ a0 + a1 + a2; t(2) =~ b0 + b1 + b2; t ~ s; d ~ t * s; count: d"
    for method in ("one-step", "three-step", "bch"):
        table = lca.fit(model, data, method).relabel({2: 2, 1: 1}, "t").distal
        assert list(table["latent_class"]) == ["s[1]:t[2]", "s[1]:t[1]", "s[2]:t[2]", "s[2]:t[1]"]
        assert (abs(table["estimate"] - np.exp([-1, 0, 0.5, 0.5])) < 3.5 * table["se"]).all()


@pytest.mark.parametrize("options", [{"method": "three-step", "sizes": "fixed"}, {"method": "bch"}])
def test_the_bootstrap_agrees_with_the_full_standard_errors(options):
    data = draw(population("continuous")[0], 2000, 1)
    full = lca.fit(f"{MODEL}; d ~ x", data, **options)
    resampled = lca.fit(full, data, **options, se="bootstrap", replicates=50, jobs=1)
    np.testing.assert_allclose(resampled.distal["se"], full.distal["se"], rtol=0.35)


@pytest.mark.parametrize("scale", ["continuous", "count", "nominal"])
def test_imputing_a_covariate_uses_the_outcome(scale):
    data = draw(
        population(scale, confounding=0.7, slopes=(0.5, 0.5, 0.5))[0].query("c != 0"), 6000, 2
    )
    model = f"{MODEL}; x ~ c; d ~ x + c; {SCALES[scale]}"
    whole = lca.fit(model, data, "three-step").coefficients.query("response == 'd' and term == 'c'")
    data["c"] = data["c"].mask(np.arange(len(data)) % 5 < 2)
    fit = lca.fit(model, data, "three-step", imputations=4, jobs=1)
    assert fit.n == 6000
    slopes = fit.coefficients.query("response == 'd' and term == 'c'")
    np.testing.assert_allclose(slopes["estimate"], whole["estimate"], atol=0.08)


@pytest.mark.parametrize(
    ("lines", "options"),
    [
        ("d ~ x", {"sizes": "fixed", "method": "one-step"}),
        ("d ~ x; x ~ c", {"sizes": "fixed", "method": "bch"}),
        ("", {"sizes": "fixed", "method": "bch"}),
        ("d ~ x", {"sizes": True, "method": "bch"}),
        ("d ~ x; x ~ d", {}),
        ("d ~ x + d", {}),
        ("d ~ x + c; c ~ x + d", {}),
        ("d ~ x:c", {}),
        ("d ~ x + y1", {}),
        ("d ~ log(x)", {}),
        ("absent ~ x", {}),
        ("d ~ x; d ~~ y1", {}),
        ("d ~ x; count: d", {}),
        ("blank ~ x", {}),
    ],
)
def test_bad_distal_models_are_refused(lines, options):
    data = population("continuous")[0].assign(blank=np.nan)
    with pytest.raises(lca.Error):
        lca.fit(f"{MODEL}; {lines}", data, **EXACT, **options)
