"""Standard errors, tests and the choice of the number of classes under a survey design."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import special, stats

import causalca as lca
from causalca.classes.goodness import free_probabilities
from causalca.inference import effective_df

pytestmark = pytest.mark.filterwarnings("ignore::causalca.FitWarning")

ITEMS = [f"y{j}" for j in range(6)]
ANY, THREE = (f"x{classes} =~ {' + '.join(ITEMS)}" for classes in ("", "(3)"))
PROFILES = np.array([[-2] * 6, [2, 2, 2, -2, -2, -2], [2] * 6])


def schools(sizes, treated, seed=0, item_sd=0.0):
    """Three classes, whose sizes differ by school. The treatment does nothing."""
    rng, count = np.random.default_rng(seed), len(sizes)
    school = np.repeat(np.arange(count), sizes)
    n = len(school)
    logits = [0.6, 0, -0.5] + 0.4 * rng.normal(size=(count, 3))[school]
    x = (logits + rng.gumbel(size=(n, 3))).argmax(1)
    chances = special.expit(PROFILES[x] + item_sd * rng.normal(size=(count, 6))[school])
    return pd.DataFrame((rng.random((n, 6)) < chances) * 1, columns=ITEMS).assign(
        school=school,
        z=(school < treated) * 1,
        age=rng.normal(size=n),
        cost=x + rng.lognormal(size=n),
    )


def degrees(row):
    return special.stdtridf(0.975, (row["upper"] - row["estimate"]) / row["se"])


def coin_flips(events, size):
    """Schools of one size, with these numbers of events."""
    school = np.repeat(np.arange(len(events)), size)
    return pd.DataFrame(
        {"school": school, "y": (np.arange(len(school)) % size < np.array(events)[school]) * 1}
    )


def slope(data, **options):
    fit = lca.fit("x(1) =~ y; y ~ z", data, cluster="school", **options)
    return fit.coefficients.set_index("term").loc["z"]


def test_two_balanced_arms_give_the_two_sample_t_test():
    """Both arms average one half, where every person has the same information."""
    events = np.array([10, 18, 22, 30, 14, 19, 21, 26])
    row = slope(coin_flips(events, 40).assign(z=lambda data: (data["school"] < 4) * 1))
    shares = events.reshape(2, 4) / 40
    assert row["se"] == pytest.approx(4 * np.sqrt(shares.var(1, ddof=1).sum() / 4))
    assert degrees(row) == pytest.approx(6, rel=1e-4)


@pytest.mark.parametrize("controls", [20, 300])
def test_a_small_arm_gets_its_own_variance_and_few_degrees_of_freedom(controls):
    events = np.array([10, 20, 30, *[16, 24] * (controls // 2)])
    data = coin_flips(events, 40).assign(z=lambda data: (data["school"] < 3) * 1)
    welch = sum((arm / 40).var(ddof=1) / len(arm) for arm in np.split(events, [3]))
    assert slope(data)["se"] == pytest.approx(4 * np.sqrt(welch), rel=1e-3)
    assert 2 < degrees(slope(data)) < 3.5
    assert degrees(slope(data, se="linearized")) == pytest.approx(controls + 2)


def test_a_balanced_stratified_design_keeps_the_linearized_result():
    data = coin_flips([12, 28, 17, 23, 15, 25, 19, 21] * 3, 40)
    data = data.assign(stratum=data["school"] // 2)
    full, old = (
        lca.fit("x(1) =~ y", data, strata="stratum", cluster="school", se=se).profiles
        for se in ("full", "linearized")
    )
    assert_frame_equal(full, old, rtol=1e-4)


def test_a_rare_answer_is_not_taken_for_leverage():
    data = coin_flips([1, 1, 1] + [0] * 37, 50)
    full, old = (
        lca.fit("x(1) =~ y", data, cluster="school", se=se).coefficients.iloc[0]
        for se in ("full", "linearized")
    )
    assert full["se"] == pytest.approx(old["se"], rel=0.01)
    assert degrees(full) > 20


def test_exact_critical_values_are_those_of_t_and_hotelling():
    for df in (1, 3, 30):
        found = effective_df._exact_t(np.full((1, df), 1 / df), np.zeros(1))
        assert found == pytest.approx(stats.t.ppf(0.975, df), rel=1e-4)
    found = effective_df._critical_wald(np.eye(36) / 12, np.zeros((3, 3)), np.eye(3))
    assert found == pytest.approx(stats.f.ppf(0.95, 3, 10) * 3 * 12 / 10, rel=0.05)


def test_degrees_of_freedom_follow_the_level_at_which_a_predictor_varies():
    data = schools([50] * 24, 3)
    data.loc[::15, "age"] = np.nan
    for imputations in (0, 4):
        fit = lca.fit(f"{THREE}; x ~ z + age", data, cluster="school", imputations=imputations)
        table = fit.coefficients.query("response == 'x'")
        assert degrees(table.query("term == 'z'")).between(2, 4.5).all()
        assert (degrees(table.query("term == 'age'")) > 12).all()


def test_the_indirect_effect_of_a_few_treated_clusters_is_wider():
    data, widths = schools([40] * 20, 3), []
    for se in ("full", "linearized"):
        options = {"cluster": "school", "se": se, "dif": "declared"}
        result = lca.mediate(THREE, data, "z", mediator="x", outcome="cost", **options)
        widths.append((result.effects["upper"] - result.effects["lower"]).to_numpy())
    assert (widths[0] > 1.3 * widths[1]).all()


def test_a_saved_fit_keeps_its_intervals_and_tests(tmp_path):
    data = schools([20, 200, 40, 60] * 3, 4)
    fit = lca.fit(f"{THREE}; x ~ z; cost ~ x", data, cluster="school")
    fit.save(tmp_path / "fit.json")
    loaded = lca.load(tmp_path / "fit.json")
    for table in ("sizes", "profiles", "coefficients", "distal", "distal_tests"):
        assert_frame_equal(getattr(loaded, table), getattr(fit, table))


def nested(data, terms, **options):
    fits = (lca.fit(text, data, **options) for text in (THREE, f"{THREE}; x ~ {terms}"))
    return lca.compare_nested(*fits).set_index("test")


def test_the_scaled_ratio_sees_through_copies_of_each_person():
    data = schools([3000], 0).assign(person=np.arange(3000))
    plain = nested(data, "age").loc["likelihood ratio"]
    scaled = nested(pd.concat([data] * 5), "age", cluster="person").loc["likelihood ratio"]
    assert scaled["scale"] == pytest.approx(5, rel=0.05)
    assert scaled["statistic"] * scaled["scale"] == pytest.approx(5 * plain["statistic"], rel=1e-4)
    assert scaled["p"] == pytest.approx(plain["p"], abs=0.02)


def test_each_nested_p_follows_from_its_row():
    data = schools([80] * 10, 5).assign(w=lambda data: 1 + data.index % 3)
    table = nested(data, "z + age + cost", cluster="school", weights="w")
    ratio = table["statistic"] / table["df"]
    expected = stats.f.sf(ratio, table["numerator_df"], table["denominator_df"])
    assert list(table["p"]) == pytest.approx(expected)


def test_more_terms_than_clusters_leave_only_the_likelihood_ratio():
    table = nested(schools([150] * 4, 2), "age + cost", cluster="school")
    assert list(table["p"].isna()) == [False, True]
    assert "3 degrees of freedom" in table["note"]["Wald"]


def test_design_based_bic_sees_through_copies_of_each_person():
    data = schools([600], 0).assign(person=np.arange(600))
    plain = lca.compare(ANY, data, range(1, 5), se="none")
    copies = lca.compare(ANY, pd.concat([data] * 30), range(1, 5), cluster="person", se="none")
    assert list(copies.table["dbic"] / 30) == pytest.approx(list(plain.table["bic"]), rel=1e-3)
    assert copies.table["bic"].idxmin() == 3
    assert copies.best is copies.fits[3]
    assert "(dBIC) chooses 3 classes" in copies.summary()


def test_a_distal_outcome_has_no_say_in_the_number_of_classes():
    data, text = schools([1200], 0), f"{ANY}; cost ~ x"
    alone, default = (lca.compare(each, data, range(1, 5)) for each in (ANY, text))
    assert_frame_equal(default.table, alone.table)
    assert_frame_equal(default.best.distal, lca.fit(f"{THREE}; cost ~ x", data).distal, rtol=1e-4)
    joint = lca.compare(text, data, [3], method="one-step")
    expected = lca.fit(f"{THREE}; cost ~ x", data, "one-step").loglik
    assert joint.table["loglik"][0] == pytest.approx(expected)


def test_people_with_no_weight_are_left_out():
    data = schools([900], 0).assign(w=lambda data: data.index % 3)
    whole, part = (lca.fit(THREE, each, weights="w") for each in (data, data[data["w"] > 0]))
    assert whole.left_out == {"a weight of 0": 300}
    assert list(whole.statistics) == pytest.approx(list(part.statistics))
    with pytest.raises(lca.DataError, match="a weight of 0, which"):
        lca.fit(THREE, data.assign(w=data["w"].where(data["w"] > 0)), weights="w")


@pytest.mark.parametrize("seed", range(6))
def test_free_probabilities_are_the_rank_of_the_observed_margins(seed):
    sizes = [2, 3, 2, 4, 3]
    answered = np.random.default_rng(seed).random((2 + seed, 5)) < 0.55
    cells = np.array(list(product(*map(range, sizes))))
    margins = [(cells[:, None, row] == cells[:, row]).all(2) for row in answered]
    assert free_probabilities(answered, sizes) == np.linalg.matrix_rank(np.vstack(margins) * 1) - 1
