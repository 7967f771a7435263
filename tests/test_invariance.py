"""Changes to the data or the call that cannot change the answer."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import causalca as lca
from causalca.inference import tasks

M, O_ITEMS = "m(2) =~ m1 + m2 + m3 + m4", ["o1", "o2", "o3", "o4", "o5"]
X = "o(2) =~ " + " + ".join(O_ITEMS)
ITEMS = ["m1", "m2", "m3", "m4", *O_ITEMS]
CONFOUNDERS = "income + region"
DESIGN = {"weights": "weight", "strata": "stratum", "cluster": "psu"}


@cache
def people(n=900):
    """The treatment has a direct effect on o1, and a few answers are missing."""
    rng = np.random.default_rng(0)

    def flip(logit):
        return (rng.random(n) < expit(logit)).astype(int)

    income, region = rng.normal(size=n), rng.integers(3, size=n)
    z = flip(income / 2 + (region == 1) - 0.5)
    m = flip(z + income / 3 - 1.2)
    o = flip(z / 2 + m - income / 2 + (region == 2) / 2 - 1.6)
    items = {y: flip(3 * (m if y < "o" else o) - 1.5 + 1.3 * z * (y == "o1")) for y in ITEMS}
    data = pd.DataFrame(items).mask(rng.random((n, len(ITEMS))) < 0.03)
    return data.assign(
        z=z,
        income=(5 + income).round(3),
        region=np.array(["east", "north", "west"])[region],
        year=rng.integers(-5, 6, n),
        weight=rng.uniform(0.5, 2, n),
        stratum=rng.integers(5, size=n),
        psu=rng.integers(8, size=n),
        f=rng.integers(1, 4, n),
    )


def fit(lines, method):
    def analyse(data, confounders=CONFOUNDERS, **options):
        text = f"{X}; o ~ z + {confounders}; {lines}"
        result = lca.fit(text, data, method, starts=16, **options)
        return pd.concat([result.sizes, result.coefficients.query("term == 'z' and level == 2")])

    return analyse


def effect(lines="", **how):
    def analyse(data, confounders=CONFOUNDERS, **options):
        text = f"{X}; {lines}"
        return lca.effect(text, data, "z", confounders, starts=16, **how | options).effects

    return analyse


def mediation(data, confounders=CONFOUNDERS, **options):
    return lca.mediate(
        f"{M}; {X}", data, "z", mediator="m", confounders=confounders, starts=16, **options
    )


ANALYSES = {
    "fit": fit("o1 ~ z; o2 ~~ o3", "one-step"),
    "three-step fit": fit("o1 ~ z", "three-step"),
    "ipw": effect(),
    "ipw on bch": effect(method="bch", assignment="modal", estimand="att"),
    "truncated ipw": effect(method="two-step", link="probit", truncate=0.05, stabilize=True),
    "regression": effect(adjust="regression", method="one-step"),
    "aipw": effect(adjust="aipw"),
    "DIF from income": effect("o2 ~ income"),
    "mediation": lambda data, **options: mediation(data, **options).effects,
    "bch mediation": lambda data, **options: mediation(data, method="bch", **options).effects,
}
every_analysis = pytest.mark.parametrize("name", ANALYSES)


@cache
def usual(name, **options):
    return ANALYSES[name](people(), **options)


def assert_same(found, expected):
    """Intervals from Monte Carlo draws are left aside, since they agree only in distribution."""
    assert np.isfinite(expected[["estimate", "se"]]).all(axis=None)
    np.testing.assert_allclose(found[["estimate", "se"]], expected[["estimate", "se"]], atol=1e-5)
    if "effect" in expected:
        found, expected = (table[table["effect"] != "indirect"] for table in (found, expected))
    np.testing.assert_allclose(found[["lower", "upper"]], expected[["lower", "upper"]], atol=5e-5)


@every_analysis
def test_order_of_rows_and_columns(name):
    shuffled = people().sample(frac=1, random_state=0).sample(frac=1, axis=1, random_state=0)
    assert_same(ANALYSES[name](shuffled, **DESIGN), usual(name, **DESIGN))


@every_analysis
def test_labels_of_categories(name):
    data = people().assign(**{y: people()[y].map({0: "never", 1: "always"}) for y in ITEMS[::2]})
    data["region"] = data["region"].map({"east": "zz", "north": "aa", "west": "mm"})
    data = data.assign(
        o2=2 - data["o2"], stratum=-data["stratum"], psu=data["psu"].map("p{}".format)
    )
    assert_same(ANALYSES[name](data, **DESIGN), usual(name, **DESIGN))


@pytest.mark.parametrize("scale", [1e-6, 1e6])
@every_analysis
def test_scale_of_the_weights(name, scale):
    data = people().assign(weight=scale * people()["weight"])
    assert_same(ANALYSES[name](data, **DESIGN), usual(name, **DESIGN))


@pytest.mark.parametrize("options", [{"prior": 2}, {"se": "hessian"}, {"se": "robust"}], ids=str)
@pytest.mark.parametrize("name", ["fit", "ipw"])
def test_scale_of_the_weights_under_other_options(name, options):
    data, options = (
        people().assign(weight=1e4 * people()["weight"]),
        options | {"weights": "weight"},
    )
    assert_same(ANALYSES[name](data, **options), usual(name, **options))


@every_analysis
def test_units_of_a_covariate(name):
    for unit in (1e6, 1e-6):
        assert_same(ANALYSES[name](people().assign(income=unit * people()["income"])), usual(name))


@pytest.mark.parametrize("name", ["fit", "ipw", "regression", "mediation"])
def test_calendar_year_and_its_square(name):
    year = people()["year"] + 2015
    found = ANALYSES[name](people().assign(year=year, square=year**2), confounders="year + square")
    assert_same(found, usual(name, confounders="poly(year, 2)"))


def test_coefficients_take_the_covariates_units():
    text = f"{X}; o ~ income; o2 ~ income"
    millions = lca.fit(text, people()).coefficients
    dollars = lca.fit(text, people().assign(income=1e6 * people()["income"])).coefficients
    dollars.loc[dollars["term"] == "income", ["estimate", "se", "lower", "upper"]] *= 1e6
    pd.testing.assert_frame_equal(dollars, millions, atol=1e-6)


def test_imputations_do_not_depend_on_units_or_the_scale_of_the_weights():
    data = with_gaps()
    other = data.assign(income=1e6 * data["income"], weight=1e3 * data["weight"])
    assert_same(*(ANALYSES["ipw"](d, imputations=3, weights="weight") for d in (other, data)))


def with_gaps():
    return people().assign(income=people()["income"].mask(np.arange(900) % 7 == 0))


def rearranged(data, change):
    """Other data and options that say the same as `data` with its frequencies."""
    if change == "expanded":
        return data.loc[data.index.repeat(data["f"])], {}
    data = data.sample(frac=1, random_state=0).sample(frac=1, axis=1, random_state=0)
    return data.assign(region=data["region"].str[::-1]), {"frequencies": "f"}


@pytest.mark.parametrize("change", ["shuffled and relabelled", "expanded"])
@pytest.mark.parametrize("name", ["three-step fit", "ipw", "bch mediation"])
def test_imputed_results_agree_within_monte_carlo_error(name, change):
    """With a tenth of the information missing, means of 6 imputations differ by about 0.2 se."""
    data, options = rearranged(with_gaps(), change)
    how = {"imputations": 6, "terms": "declared"}  # other draws can tip a borderline term
    found = ANALYSES[name](data, **how, **options)
    expected = ANALYSES[name](with_gaps(), **how, frequencies="f")
    gaps = (found["estimate"] - expected["estimate"]).abs() / expected["se"]
    assert 0 < gaps.max() < 0.6
    np.testing.assert_allclose(found["se"], expected["se"], rtol=0.15)


@pytest.mark.parametrize("change", ["shuffled and relabelled", "expanded"])
def test_resampled_results_agree_within_monte_carlo_error(change):
    """Two standard errors from 100 replicates each differ by about a tenth."""
    how = {"se": "bootstrap", "replicates": 100, "dif": "declared", "jobs": 1}
    data, options = rearranged(people(), change)
    found, expected = ANALYSES["ipw"](data, **how, **options), usual("ipw", frequencies="f", **how)
    np.testing.assert_allclose(found["estimate"], expected["estimate"], atol=1e-5)
    np.testing.assert_allclose(found["se"], expected["se"], rtol=0.3)


def test_comparing_numbers_of_classes():
    """Every change at once, since each alone is tried on the fits that it is made of."""

    def table(data, **options):
        found = lca.compare(f"{X}; o ~ income + region", data, [1, 2], weights="weight", **options)
        return found.table[["loglik", "bic", "entropy", "smallest_class", "lr", "vlmr_p"]]

    data = rearranged(rearranged(people(), "shuffled")[0], "expanded")[0]
    data = data.assign(income=1e6 * data["income"], weight=1e3 * data["weight"], o2=2 - data["o2"])
    expected = table(people(), frequencies="f", jobs=1)
    pd.testing.assert_frame_equal(table(data, jobs=2), expected, atol=1e-6)


@every_analysis
def test_the_seed(name):
    assert_same(ANALYSES[name](people(), seed=12345), usual(name))


@pytest.mark.parametrize(
    "design", [{}, DESIGN, {"strata": "stratum"}], ids=["no", "full", "strata"]
)
@every_analysis
def test_expanding_frequencies(name, design):
    expanded = people().loc[people().index.repeat(people()["f"])]
    assert_same(usual(name, frequencies="f", **design), ANALYSES[name](expanded, **design))


@pytest.mark.parametrize("name", ["fit", "ipw", "DIF from income", "bch mediation"])
def test_jobs_change_no_bit(name):
    """There are enough rows for several chunks, and more threads than cores."""
    one, many = (ANALYSES[name](people(12_000), jobs=jobs, **DESIGN) for jobs in (1, 3))
    pd.testing.assert_frame_equal(many, one, check_exact=True)


@pytest.mark.parametrize("name", ["three-step fit", "ipw"])
def test_jobs_change_no_bit_of_the_bootstrap(name, monkeypatch):
    data = people().assign(income=people()["income"].mask(np.arange(900) % 7 == 0))
    options = {"se": "bootstrap", "replicates": 8, "imputations": 2, **DESIGN}
    one = ANALYSES[name](data, jobs=1, **options)
    # A clock that runs fast makes even these few replicates worth other processes.
    clock = type("Clock", (), {"monotonic": iter(range(10**6)).__next__})
    monkeypatch.setattr(tasks, "time", clock)
    pd.testing.assert_frame_equal(ANALYSES[name](data, jobs=2, **options), one, check_exact=True)


def opposite(table):
    """The same effects, of the control against the treatment."""
    additive, x = table["contrast"] == "difference", table["estimate"]
    ends = {"estimate": "estimate", "lower": "upper", "upper": "lower"}
    turned = {new: np.where(additive, -table[old], 1 / table[old]) for new, old in ends.items()}
    return table.assign(**turned, se=table["se"] / np.where(additive, 1, x**2))


def swapped():
    """Two ways to call the controls the treated."""
    return [(people(), {"treated": 0}), (people().assign(z=1 - people()["z"]), {})]


@pytest.mark.parametrize(("before", "after"), [("ate", "ate"), ("att", "atc"), ("atc", "att")])
@pytest.mark.parametrize("name", ["ipw", "ipw on bch", "truncated ipw", "regression", "aipw"])
def test_swapping_the_arms_reverses_the_effect(name, before, after):
    expected = opposite(usual(name, estimand=before))
    for data, options in swapped():
        found = ANALYSES[name](data, estimand=after, **options)
        assert_same(found, expected)
        np.testing.assert_allclose(found["p"], expected["p"], atol=1e-5)


@pytest.mark.parametrize("method", ["one-step", "three-step", "bch"])
def test_swapping_the_arms_exchanges_the_decompositions(method):
    def halves(data, **options):
        table = mediation(data, method=method, **options).decompositions
        return [
            part
            for _, part in table.query("effect != 'proportion mediated'").groupby("decomposition")
        ]

    first, second = halves(people())
    assert np.abs(first["estimate"].to_numpy() - second["estimate"].to_numpy()).max() > 1e-3
    for data, options in swapped():
        for found, expected in zip(halves(data, **options), (second, first), strict=True):
            assert_same(found, opposite(expected))
