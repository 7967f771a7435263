"""The options of `effect` and `mediate`, against hand formulas and known truths.

Where the items never err, the class is as good as observed and every estimate has a closed form.
"""

from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from populations import (
    MODEL,
    ON_3_AND_6,
    arm_probabilities,
    class_order,
    draw,
    item_logits,
    mediation_population,
    treatment_population,
)
from scipy import stats
from scipy.special import expit, logit
from shared_files import study
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import causalca as lca
from causalca.causal.estimators import ADJUSTMENTS
from causalca.classes.options import ASSIGNMENTS, METHODS, STANDARD_ERRORS

X = "x(2) =~ y1 + y2 + y3 + y4"


def simulate(n=1000, seed=0, error=0.0, arm=lambda c: 0.6 * c, rare=lambda z, c: z + c / 2 - 1.5):
    """`second` is the true class, and `truth` its chance with treatment less that without."""
    rng = np.random.default_rng(seed)
    c = rng.integers(-2, 3, n)
    z = (rng.random(n) < expit(arm(c))).astype(int)
    second = rng.random(n) < expit(rare(z, c))
    items = {f"y{j}": (second ^ (rng.random(n) < error)).astype(int) for j in range(1, 5)}
    truth = expit(rare(1, c)) - expit(rare(0, c))
    return pd.DataFrame(items).assign(z=z, c=c, second=1.0 * second, truth=truth)


CLEAR, NOISY = simulate(), simulate(error=0.12)
SCORE = CLEAR.groupby("c")["z"].transform("mean")  # what "C(c)" fits


def effect(data, confounders="C(c)", model=X, **options):
    return lca.effect(model, data, "z", confounders, **{"dif": "declared", "starts": 8} | options)


def difference(result):
    return result.effects.query("latent_class == 2 and contrast == 'difference'").iloc[0]


def said(result):
    return " ".join(map(str, result.warnings))


def by_arm(weights, data=CLEAR):
    """The weighted share of class 2 in each arm."""
    return np.array(
        [np.average(data["second"], weights=weights * (data["z"] == z)) for z in (0, 1)]
    )


def inverse(score=SCORE):
    return 1 / score.where(CLEAR["z"] == 1, 1 - score)


def assert_weighted_by(result, weights):
    np.testing.assert_allclose(result.propensity["weight"], weights, atol=1e-6)
    found = result.probabilities.query("latent_class == 2")["estimate"]
    np.testing.assert_allclose(found, by_arm(weights), atol=1e-6)
    kish = [w.sum() ** 2 / (w**2).sum() for _, w in weights.groupby(CLEAR["z"])]
    np.testing.assert_allclose(result.sample_sizes["effective"], kish, rtol=1e-6)


@pytest.mark.parametrize("se", STANDARD_ERRORS)
@pytest.mark.parametrize("assignment", [None, *ASSIGNMENTS])
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("adjust", ADJUSTMENTS)
def test_the_support_table_holds(adjust, method, assignment, se):
    """With saturated models and clear classes, every estimator is standardisation."""
    options = {"adjust": adjust, "method": method, "assignment": assignment, "se": se}
    options |= {"replicates": 3} if se == "bootstrap" else {}
    options |= {"outcome_model": "z * C(c)"} if ADJUSTMENTS[adjust].modelled else {}
    faults = {
        "method": method not in ADJUSTMENTS[adjust].methods,
        "assignment": assignment and not METHODS[method].assigns,
        "hessian": se == "hessian" and not ADJUSTMENTS[adjust].likelihood,
    }
    if named := [option for option, fault in faults.items() if fault]:
        with pytest.raises(lca.OptionError, match="|".join(named)):
            effect(CLEAR, **options)
        return
    found = difference(effect(CLEAR, **options))
    assert found["estimate"] == pytest.approx(np.diff(by_arm(inverse()))[0], abs=1e-6)
    assert np.isnan(found["se"]) if se == "none" else 0 < found["se"] < 0.1


@pytest.mark.parametrize("option", ["stabilize", "truncate", "outcome_model"])
@pytest.mark.parametrize("adjust", ADJUSTMENTS)
def test_an_adjustment_honours_its_own_options_and_refuses_others(adjust, option):
    given = {"adjust": adjust, option: {"stabilize": True, "truncate": 0.1}.get(option, "c")}
    if option not in ADJUSTMENTS[adjust].options:
        with pytest.raises(lca.OptionError, match=f"`{option}` has no effect"):
            effect(NOISY, **given)
        return
    changed, plain = effect(NOISY, **given), effect(NOISY, adjust=adjust)
    table = "effects" if option == "outcome_model" else "propensity"
    assert not getattr(changed, table).equals(getattr(plain, table))


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"method": "one-step", "step_one": "weighted"}, "`step_one` has no effect"),
        ({"replicates": 100}, "`replicates` has no effect"),
        ({"folds": 3}, "`folds` has no effect"),
        ({"confounders": None, "trim": 0.1}, "`trim` has no effect"),
        ({"confounders": None, "link": "probit"}, "`link` has no effect"),
        ({"scores": "truth", "link": "logit"}, "`link` has no effect"),
        ({"scores": "truth", "propensity_model": "c"}, "`propensity_model` has no effect"),
        ({"imputations": 0, "impute_treatment": True}, "`impute_treatment` has no effect"),
        ({"se": "hessian", "cluster": "c"}, "cannot allow for strata or clusters"),
        ({"propensity_model": LogisticRegression()}, "needs adjust='aipw'"),
        ({"adjust": "aipw", "propensity_model": LinearRegression()}, "must be a classifier"),
        ({"adjust": "aipw", "outcome_model": LogisticRegression()}, "must be a regressor"),
        ({"method": "threestep"}, "Did you mean 'three-step'"),
        ({"estimand": "ATT"}, "Did you mean 'att'"),
        ({"imputations": 1}, "2 or more"),
        ({"truncate": 0.99}, "below 0.5"),
        ({"treated": 2}, "no one has that 'z'"),
        ({"treated": 1, "control": 1}, "same arm"),
        ({"confounders": "c + z"}, "its own confounder"),
        ({"confounders": "c + y1"}, "'y1' has two roles"),
    ],
    ids=str,
)
def test_options_that_cannot_be_honoured_are_refused(options, says):
    with pytest.raises(lca.OptionError, match=says):
        effect(NOISY, **options)


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("confounders", 3),
        ("treatment", ["z"]),
        ("scores", 0.5),
        ("stabilize", "no"),
        ("item_effects", "no"),
    ],
    ids=str,
)
def test_a_value_of_the_wrong_type_is_refused_by_name(option, value):
    with pytest.raises(lca.OptionError, match=option):
        lca.effect(X, NOISY, **{"treatment": "z", "confounders": "c", option: value})


@pytest.mark.parametrize("option", [{"scores": "p"}, {"propensity_model": "c"}], ids=str)
def test_regression_does_not_drop_the_only_adjustment_that_was_asked_for(option):
    with pytest.raises(lca.OptionError, match=next(iter(option))):
        effect(CLEAR.assign(p=SCORE), None, adjust="regression", **option)


@pytest.mark.parametrize("container", [list, tuple, pd.Index, np.array, iter])
def test_confounders_may_be_any_collection_of_names(container):
    found = difference(effect(NOISY, container(["c"])))["estimate"]
    assert found == pytest.approx(difference(effect(NOISY, "c"))["estimate"])


@pytest.mark.parametrize("estimand", ["ate", "att", "atc"])
def test_weights_for_each_estimand(estimand):
    result = effect(CLEAR, estimand=estimand)
    np.testing.assert_allclose(result.propensity["score"], SCORE, atol=1e-8)
    assert_weighted_by(result, inverse() * {"ate": 1, "att": SCORE, "atc": 1 - SCORE}[estimand])


def test_stabilised_weights():
    share = CLEAR.groupby("z")["z"].transform("size") / len(CLEAR)
    result = effect(CLEAR, stabilize=True)
    assert_weighted_by(result, inverse() * share)
    pd.testing.assert_frame_equal(result.effects, effect(CLEAR).effects, atol=1e-6)


def test_truncated_weights():
    ordered = np.sort(inverse())
    assert ordered[0] < ordered[199] < ordered[799] < ordered[-1]
    assert_weighted_by(effect(CLEAR, truncate=0.2), inverse().clip(ordered[199], ordered[799]))


@pytest.mark.parametrize("adjust", ADJUSTMENTS)
def test_trimming_changes_the_population(adjust):
    kept = SCORE.between(0.3, 0.7)
    own = {"outcome_model": "z * C(c)"} if ADJUSTMENTS[adjust].modelled else {}
    result = effect(CLEAR, trim=0.3, adjust=adjust, **own)
    assert_weighted_by(result, inverse() * kept)
    assert result.sample_sizes["trimmed"].tolist() == (~kept).groupby(CLEAR["z"]).sum().tolist()
    assert f"Trimming left out {(~kept).sum()} people" in said(result)


def test_a_trial_has_the_textbook_intervals_and_test():
    p, n = by_arm(1), CLEAR["z"].value_counts().sort_index().to_numpy()
    result, reach = effect(CLEAR, None), stats.norm.ppf([0.5, 0.025, 0.975])
    scales = {
        "difference": (p, p * (1 - p) / n, np.positive),
        "ratio": (np.log(p), (1 - p) / (p * n), np.exp),
        "odds ratio": (logit(p), 1 / (n * p * (1 - p)), np.exp),
    }
    rows = result.effects.query("latent_class == 2").set_index("contrast")
    for contrast, (values, variances, back) in scales.items():
        gap, se = values[1] - values[0], variances.sum() ** 0.5
        expected = [*back(gap + reach * se), 2 * stats.norm.sf(abs(gap) / se)]
        found = rows.loc[contrast, ["estimate", "lower", "upper", "p"]].astype(float)
        np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_three_arms_and_the_overall_test():
    counts = np.array([[50, 30, 20], [60, 45, 15], [40, 20, 25]])
    rows = [
        (arm, counts[a, k], *[k] * 4)
        for (a, arm), k in product(enumerate(["high", "low", "none"]), range(3))
    ]
    data = pd.DataFrame(rows, columns=["z", "f", "y1", "y2", "y3", "y4"])
    options = {"confounders": None, "model": X.replace("(2)", "(3)"), "frequencies": "f"}
    result, p = effect(data, **options), counts / counts.sum(1, keepdims=True)
    found = result.effects.query("contrast == 'difference'")
    pairs = found[["treated", "control"]].drop_duplicates().to_numpy().tolist()
    assert pairs == [["low", "high"], ["none", "high"], ["none", "low"]]
    np.testing.assert_allclose(found["estimate"], (p[[1, 2, 2]] - p[[0, 0, 1]]).ravel(), atol=1e-6)

    v = [(np.diag(q) - np.outer(q, q)) / n for q, n in zip(p[:, :2], counts.sum(1), strict=True)]
    gaps = (p[1:, :2] - p[0, :2]).ravel()
    wald = gaps @ np.linalg.solve(np.block([[v[0] + v[1], v[0]], [v[0], v[0] + v[2]]]), gaps)
    expected = [wald, 4, stats.chi2.sf(wald, 4)]
    np.testing.assert_allclose(result.test[["statistic", "df", "p"]], expected, rtol=1e-4)

    against = effect(data, control="none", **options).effects.query("contrast == 'ratio'")
    np.testing.assert_allclose(against["estimate"], (p[:2] / p[2]).ravel(), atol=1e-5)
    with pytest.raises(lca.OptionError, match="Name it with `treated`"):
        effect(data, estimand="att", **options)
    with pytest.raises(lca.OptionError, match="for two arms"):
        effect(data, **options | {"confounders": "f", "link": "probit"})


def test_e_values_would_just_explain_the_ratio_away():
    """Confounding of strength E with both sides biases a ratio by at most E^2 / (2E - 1)."""
    result = effect(NOISY)
    ratios, e = result.effects.query("contrast == 'ratio'"), result.e_values
    bias = e[["e_value", "e_value_interval"]].map(lambda value: value**2 / (2 * value - 1))
    np.testing.assert_allclose(
        bias.iloc[0], 1 / ratios.iloc[0][["estimate", "upper"]].astype(float)
    )
    np.testing.assert_allclose(bias.iloc[1], ratios.iloc[1][["estimate", "lower"]].astype(float))
    null = effect(pd.concat([NOISY, NOISY.assign(z=1 - NOISY["z"]).head(900)]))
    assert null.e_values["e_value_interval"].tolist() == [1, 1]


def test_supplied_scores_are_used_as_they_are_and_taken_as_known():
    score = expit(0.4 * CLEAR["c"])
    data, weights = CLEAR.assign(p=score, q=1 - score), inverse(score)
    for options in ({"scores": "p"}, {"scores": ["q", "p"]}, {"scores": "q", "treated": 0}):
        assert_weighted_by(result := effect(data, **options), weights)
    shares = weights / weights.groupby(data["z"]).transform("sum")
    se = np.linalg.norm(shares * (data["second"] - by_arm(weights)[data["z"]]))
    assert difference(result)["se"] == pytest.approx(se, rel=1e-4)


@pytest.mark.parametrize("bad", [0, 1, 1.2, np.nan])
def test_impossible_scores_are_refused(bad):
    with pytest.raises(lca.DataError, match="scores in 'p'"):
        effect(CLEAR.assign(p=SCORE.mask(SCORE.index == 3, bad)), scores="p")


NO_OVERLAP = {
    "a copy": NOISY["z"],
    "a threshold": 3 * NOISY["z"] + np.linspace(0, 1, 1000),
    "a category": np.where((NOISY["z"] == 1) & (NOISY.index < 60), "island", "mainland"),
}


@pytest.mark.parametrize("options", [{}, {"link": "probit"}, {"adjust": "aipw"}], ids=str)
@pytest.mark.parametrize("case", NO_OVERLAP)
def test_no_overlap_names_the_confounder(case, options):
    with pytest.raises(lca.EstimationError, match="do not overlap on 'culprit':"):
        effect(NOISY.assign(culprit=NO_OVERLAP[case]), "c + culprit", **options)


def test_people_without_counterparts_matter_only_in_the_target_population():
    data = CLEAR.assign(c=CLEAR["c"].mask(NO_OVERLAP["a category"] == "island", 3))
    with pytest.raises(lca.EstimationError, match="no counterpart with 'z' = 0"):
        effect(data, estimand="att")
    for options in ({"estimand": "atc"}, {"trim": 0.01}):
        rest = effect(data.query("c < 3"), **options)
        pd.testing.assert_frame_equal(effect(data, **options).effects, rest.effects, atol=1e-5)


@pytest.mark.parametrize("adjust", ["ipw", "regression"])
def test_one_far_treated_person_leaves_the_effect_for_the_controls_alone(adjust):
    """Both logits fit that person perfectly, so they add nothing to either score."""
    far = CLEAR.query("z == 1 and second == 1").head(1).assign(c=10_000)
    found, expected = (
        difference(effect(data, "c", adjust=adjust, estimand="atc"))[["estimate", "se"]]
        for data in (pd.concat([CLEAR, far]), CLEAR)
    )
    np.testing.assert_allclose(found.astype(float), expected.astype(float), atol=1e-4)


def test_an_arm_that_is_one_cluster_has_no_standard_error():
    with pytest.raises(lca.Error, match="cluster"):
        effect(NOISY.assign(site=NOISY["z"]), None, cluster="site")


def test_balance_is_measured_and_poor_balance_is_warned_of():
    data = simulate(arm=lambda c: 2.5 * (c == 2) + (c == -1) - 1)
    with pytest.warns(lca.FitWarning, match="Poor balance.*'c'"):
        halves = data.assign(half=data["c"] > 0)
        result = effect(halves, "c", propensity_model="half", terms="declared")
    score = data.groupby(data["c"] > 0)["z"].transform("mean")
    weights = 1 / score.where(data["z"] == 1, 1 - score)
    spread = data.groupby("z")["c"].var(ddof=0).mean() ** 0.5
    row = result.balance.query("confounder == 'c'")
    for stage, w in {"before": 1, "after": weights}.items():
        low, high = by_arm(w, data.assign(second=data["c"]))
        assert row[f"smd_{stage}"].item() == pytest.approx((high - low) / spread)
    assert "Poor balance" not in said(effect(data))


def test_learners_recover_the_truth_where_both_formulas_are_wrong():
    data = simulate(8000, 1, 0.1, lambda c: c**2 / 2 - 1, lambda z, c: z / 2 + c**2 / 2 - 2.2)
    trees = {"propensity_model": DecisionTreeClassifier(), "outcome_model": DecisionTreeRegressor()}
    wrong = difference(effect(data, "c", adjust="aipw", terms="declared"))
    truth = data["truth"].mean()
    assert abs(wrong["estimate"] - truth) > 8 * wrong["se"]
    saturated = difference(effect(data, adjust="aipw", outcome_model="z * C(c)"))
    for options in (trees, *({key: tree} for key, tree in trees.items())):
        found = difference(effect(data, "c", adjust="aipw", **options))
        assert abs(found["estimate"] - truth) < 3 * found["se"] < 0.04
    both = difference(effect(data, "c", adjust="aipw", **trees))
    assert both["se"] == pytest.approx(saturated["se"], rel=0.02)


def test_learners_follow_the_seed_and_are_left_unfitted():
    forest = ExtraTreesClassifier(3, max_depth=2)
    first, again, other = (
        effect(NOISY, "c", adjust="aipw", propensity_model=forest, seed=seed).effects
        for seed in (0, 0, 1)
    )
    assert first.equals(again)
    assert not first.equals(other)
    assert forest.random_state is None
    assert not hasattr(forest, "estimators_")


def test_a_learner_never_scores_the_people_it_learnt_from():
    """With a fold for each cluster, a constant model gives the other clusters' share."""
    data, constant = NOISY.assign(site=NOISY.index % 4), DecisionTreeClassifier(ccp_alpha=1)
    result = effect(data, adjust="aipw", propensity_model=constant, cluster="site", folds=4)
    others = (data["z"].sum() - data.groupby("site")["z"].transform("sum")) / 750
    np.testing.assert_allclose(result.propensity["score"], others)


def test_a_learner_that_would_ignore_the_weights_is_refused():
    with pytest.raises(lca.OptionError, match="takes no sample_weight"):
        effect(NOISY, adjust="aipw", propensity_model=KNeighborsClassifier(), weights="truth")


def with_gaps(data=NOISY, column="c"):
    return data.assign(**{column: data[column].mask(data.index % 5 == 0)})


def test_missing_confounders_are_imputed_unless_that_is_turned_off():
    result = effect(with_gaps(), "c")
    assert (result.settings["imputations"], result.n, result.left_out) == (20, 1000, {})
    assert result.propensity.index.equals(NOISY.index)
    assert 0 < difference(result)["fmi"] < 0.2
    dropped = effect(with_gaps(), "c", imputations=0)
    assert (dropped.n, dropped.left_out) == (800, {"no 'c'": 200})
    pd.testing.assert_frame_equal(dropped.effects, effect(with_gaps().dropna(), "c").effects)


def test_a_confounder_that_one_arm_never_gave_cannot_be_imputed():
    with pytest.raises(lca.Error, match="'c'"):
        effect(NOISY.assign(c=NOISY["c"].mask(NOISY["z"] == 1)), "c")


def test_imputed_frames_are_pooled_by_rubins_rules():
    frames = [NOISY.assign(c=with_gaps()["c"].fillna(simulate(seed=s)["c"])) for s in range(1, 5)]
    each = pd.DataFrame([difference(effect(frame)) for frame in frames])
    between = (1 + 1 / 4) * each["estimate"].var()
    mean, total = each["estimate"].mean(), (each["se"] ** 2).mean() + between
    reach = stats.t.ppf(0.975, 3 * (total / between) ** 2) * total**0.5
    listed = effect(frames)
    found = difference(listed)[["estimate", "se", "upper"]].astype(float)
    np.testing.assert_allclose(found, [mean, total**0.5, mean + reach], atol=1e-6)
    stacked = pd.concat([frame.assign(copy=j) for j, frame in enumerate(frames, 1)])
    for data in (stacked, stacked.sort_index(kind="stable")):
        pd.testing.assert_frame_equal(effect(data, imputation="copy").effects, listed.effects)
    assert listed.n == 1000


def test_imputed_frames_must_hold_the_same_people_completed():
    stacked = pd.concat([with_gaps().assign(copy=0), NOISY.assign(copy=1), NOISY.assign(copy=2)])
    for data, options, says in [
        ([NOISY], {}, "two or more"),
        ([NOISY, NOISY[1:]], {}, "same people"),
        ([NOISY, with_gaps()], {}, "'c' is imputed in some"),
        ([with_gaps()] * 2, {}, "still has missing values"),
        (stacked, {"imputation": "copy"}, "before imputation"),
    ]:
        with pytest.raises(lca.DataError, match=says):
            effect(data, **options)


def test_imputed_frames_keep_their_own_weights():
    frames = [CLEAR.assign(w=np.exp(power * CLEAR["c"])) for power in (0.3, -0.3)]
    expected = np.mean([np.diff(by_arm(frame["w"])) for frame in frames])
    assert difference(effect(frames, None, weights="w"))["estimate"] == pytest.approx(expected)


def test_classes_are_aligned_across_imputed_frames():
    """The larger class is not the same one in the two frames."""
    items = ["y1", "y2", "y3", "y4"]
    other = simulate(rare=lambda z, c: z / 2 + 0.2)[[*items, "second"]]
    frames = [CLEAR, CLEAR.assign(**other)]
    assert frames[0]["second"].mean() < 0.5 < frames[1]["second"].mean()
    expected = np.mean([np.diff(by_arm(inverse(), frame)) for frame in frames])
    assert difference(effect(frames))["estimate"] == pytest.approx(expected, abs=1e-6)


def test_a_missing_treatment_is_imputed_only_on_request():
    data = with_gaps(simulate(4000, error=0.1), "z")
    dropped, imputed = effect(data, "c"), effect(data, "c", impute_treatment=True)
    assert (dropped.n, dropped.left_out, imputed.n) == (3200, {"no 'z'": 800}, 4000)
    found = difference(imputed)
    assert abs(found["estimate"] - data["truth"].mean()) < 3 * found["se"] < 0.06
    assert 0.05 < found["fmi"] < 0.4


@pytest.mark.parametrize("kind", ["number", "category", "frequencies"])
def test_imputation_removes_the_bias_of_complete_cases(kind):
    """The confounder is often missing for treated people who said yes to the first item."""
    full = simulate(8000, error=0.1)
    lost = (full["z"] * full["y1"] == 1) & (np.random.default_rng(1).random(8000) < 0.6)
    data, options = full.assign(c=full["c"].mask(lost)).drop(columns="truth"), {"confounders": "c"}
    if kind == "category":
        options = {"confounders": "C(c)"}
    if kind == "frequencies":
        data, options["frequencies"] = data.value_counts(dropna=False).reset_index(), "count"
    whole = difference(effect(full, options["confounders"]))
    assert whole["estimate"] - difference(effect(data, imputations=0, **options))["estimate"] > 0.1
    result = effect(data, imputations=10, **options)
    assert (result.n, result.propensity["people"].sum()) == pytest.approx((8000, 8000))
    assert difference(result)["estimate"] == pytest.approx(whole["estimate"], abs=whole["se"])
    assert whole["se"] < difference(result)["se"] < 1.25 * whole["se"]


def bootstrap(replicates):
    """The options, and three standard errors of the relative error in a bootstrap's se."""
    return {"se": "bootstrap", "replicates": replicates, "jobs": 1}, 3 / np.sqrt(2 * replicates)


def test_the_bootstrap_resamples_clusters():
    """Nine copies of each person in one cluster tell no more than one."""
    (options, tolerance), people = bootstrap(100), NOISY.head(400)
    copies, options = people.assign(person=people.index, f=9), options | {"terms": "declared"}
    expected = difference(effect(people, "c"))
    for design, factor in [({"cluster": "person"}, 1), ({}, 1 / 3)]:
        found = difference(effect(copies, "c", frequencies="f", **design, **options))
        assert found["estimate"] == pytest.approx(expected["estimate"], abs=1e-6)
        assert found["se"] == pytest.approx(factor * expected["se"], rel=tolerance)


def test_failed_replicates_are_counted():
    """A replicate has no overlap if it misses both controls on the island: 13% of them."""
    island = (NOISY.index < 60) & (NOISY["z"] == 1)
    island[NOISY.index[NOISY["z"] == 0][:2]] = True
    result = effect(NOISY.assign(island=island), "c + island", **bootstrap(80)[0])
    failed = result.settings["failed_replicates"]
    low, high = stats.binom.interval(0.998, 80, np.exp(-2))
    assert low <= failed <= high
    assert f"{failed} of 80 bootstrap replicates failed" in said(result)
    assert "overlap on 'island'" in said(result)


def test_the_bootstrap_with_imputation_agrees_with_the_sandwich():
    options, tolerance = bootstrap(100)
    found, expected = (
        difference(effect(with_gaps(), "c", imputations=4, **o)) for o in (options, {})
    )
    assert found["estimate"] == pytest.approx(expected["estimate"], abs=1e-9)
    assert found["se"] == pytest.approx(expected["se"], rel=tolerance)


def test_the_bootstrap_repeats_the_dif_search():
    """The two runs share their replicates, so only a search within each can tell them apart."""

    def both(strength, n):
        population = treatment_population(
            dif=lambda z, c1, c2: strength * z * ON_3_AND_6, arms=lambda c1, c2: [0, c1], n=n
        )[0]
        options = {"confounders": "c1", "frequencies": "f", **bootstrap(12)[0]}
        searched = effect(population, model=MODEL, dif="auto", **options)
        text = MODEL + "".join(f"; {item} ~ z" for item in searched.dif["item"])
        fixed = effect(population, model=text, **options)
        np.testing.assert_allclose(arm_probabilities(searched), arm_probabilities(fixed), atol=1e-6)
        return np.abs(searched.probabilities["se"] / fixed.probabilities["se"] - 1).max()

    assert both(1.5, 30_000) < 1e-4
    assert both(0.3, 3000) > 0.02


def weeks(name, numbers):
    return f"{name}(3) =~ " + " + ".join(f"urine_week{week}" for week in numbers)


@cache
def opioid_trial():
    model = f"{weeks('early', range(3, 7))}; {weeks('late', range(21, 25))}"
    data = study("opioid_trial")
    options = {"treated": "methadone", "mediator": "early", "reference": "last"}
    return lca.compare_approaches(model, data, "medication", **options)


CORRECTED = ["one-step", "two-step", *map(" ".join, product(["ML", "BCH"], ASSIGNMENTS))]


@pytest.mark.parametrize("approach", CORRECTED)
def test_the_opioid_trial_has_finite_effects_and_flags_its_boundary_paths(approach):
    result = opioid_trial().results[approach]
    effects, paths = result.effects, result.paths
    assert np.isfinite(effects[["estimate", "se", "lower", "upper", "p"]]).all(axis=None)
    assert effects.eval("lower < estimate < upper").all()
    parts = effects.query("contrast == 'difference'").pivot(
        index="latent_class", columns="effect", values="estimate"
    )
    np.testing.assert_allclose(parts["direct"] + parts["indirect"], parts["total"], atol=1e-6)
    np.testing.assert_allclose(parts.sum(), 0, atol=1e-6)
    # A logit beyond 10 means a cell with far less than one of the 1,269 people.
    assert paths["boundary"][paths["estimate"].abs() > 10].all()
    assert paths["boundary"].any()
    assert "paths marked `boundary`" in said(result)
    assert (paths["se"][paths["boundary"]] == 0).all()
    assert paths["se"][~paths["boundary"]].between(0.01, 10).all()


MEDIATION, POPULATION, U = mediation_population(2, 2)


def mediate(data, **options):
    options = {"mediator": "m", "confounders": "c", "dif": "declared", "starts": 8} | options
    return lca.mediate(MEDIATION, data, "z", **options)


def natural_effects(result):
    """Total, direct and indirect, on the population's first outcome class."""
    first, table = class_order(result.measurement, "o", item_logits(2))[0], result.effects
    return table[(table["latent_class"] == first) & (table["contrast"] == "difference")]


TRUE_EFFECTS = np.array([U[1, 1] - U[0, 0], U[1, 0] - U[0, 0], U[1, 1] - U[1, 0]])[:, 0]


def test_interaction_is_true_or_false():
    with pytest.raises(lca.OptionError, match="interaction"):
        mediate(POPULATION, frequencies="f", interaction="no")


@pytest.mark.parametrize("method", ["one-step", "two-step", "three-step", "bch"])
def test_survey_weights_undo_selection_in_mediation(method):
    chance = expit(2 * POPULATION["o0"] * POPULATION["z"] - POPULATION["m1"] - POPULATION["c"])
    data = POPULATION.assign(f=POPULATION["f"] * chance, w=1 / chance)
    for weights, exact in (("w", True), (None, False)):
        found = natural_effects(mediate(data, method=method, frequencies="f", weights=weights))
        gap = np.abs(found["estimate"] - TRUE_EFFECTS).max()
        assert gap < 1e-5 if exact else gap > 0.02


@pytest.mark.parametrize("method", ["one-step", "three-step", "bch"])
def test_mediation_with_clusters_of_copies(method):
    people = draw(POPULATION, 600, 0)
    copies = pd.concat([people.assign(person=people.index)] * 3)
    found = natural_effects(mediate(copies, method=method, cluster="person", se="linearized"))
    expected = natural_effects(mediate(people, method=method))
    np.testing.assert_allclose(found["estimate"], expected["estimate"], atol=1e-6)
    np.testing.assert_allclose(found["se"], expected["se"] * np.sqrt(600 / 599), rtol=1e-4)


def test_mediation_imputes_a_missing_confounder():
    full = draw(POPULATION, 6000, 0)
    lost = (full["z"] * full["o0"] == 1) & (full.index % 2 == 0)
    data, whole = full.assign(c=full["c"].mask(lost)), natural_effects(mediate(full))
    result, dropped = mediate(data, imputations=5), mediate(data, imputations=0)
    assert (result.n, dropped.n) == (6000, 6000 - lost.sum())
    assert (abs(natural_effects(result)["estimate"] - whole["estimate"]) < whole["se"]).all()
    assert (abs(natural_effects(dropped)["estimate"] - whole["estimate"]) > 4 * whole["se"]).any()


def test_mediation_bootstraps_a_survey_design_with_imputation():
    rng, (options, tolerance) = np.random.default_rng(0), bootstrap(80)
    data = with_gaps(draw(POPULATION, 3000, 0)).assign(
        w=rng.uniform(1, 3, 3000),
        stratum=rng.integers(30, size=3000),
        psu=rng.integers(2, size=3000),
    )
    design = {"weights": "w", "strata": "stratum", "cluster": "psu", "imputations": 2}
    found, expected = (natural_effects(mediate(data, **design, **o)) for o in (options, {}))
    np.testing.assert_allclose(found["estimate"], expected["estimate"], atol=1e-9)
    np.testing.assert_allclose(found["se"], expected["se"], rtol=tolerance)
    assert (abs(found["estimate"] - TRUE_EFFECTS) < 3 * found["se"]).all()
