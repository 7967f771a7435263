"""Features in combination, on exact populations that are built one binary variable at a time."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import causalca as lca

ASSIGNING = [(m, a) for m in ("three-step", "bch") for a in ("proportional", "modal")]
A, B = ([f"{name}{j}" for j in range(4)] for name in "ab")
MODEL_A, MODEL_B = f"A(2) =~ {' + '.join(A)}", f"B(2) =~ {' + '.join(B)}"


def population(**chances):
    """Each variable's chance of 1, as a function of those before it. `a` and `b` get items."""
    data = pd.DataFrame({"f": [10_000.0]})
    for name, items in {"a": A, "b": B}.items():
        for item in items * (name in chances):
            chances.setdefault(item, lambda d, name=name: expit(2.8 * d[name] - 1.4))
    for name, chance in chances.items():
        data = data.merge(pd.DataFrame({name: [0, 1]}), how="cross")
        p = chance(data) if callable(chance) else chance
        data["f"] *= np.where(data[name], p, 1 - p)
    return data[data["f"] > 0]


def blank(data, names):
    return data.assign(**{name: data[name].mask(data["lost"] == 1) for name in names})


def differences(result, latent_class=2):
    rows = result.effects.query("contrast == 'difference' and latent_class == @latent_class")
    return rows["estimate"].to_numpy()


def mediator(z):
    return expit(1.5 * z - 1.5)


def outcome(z, m):
    return expit(0.5 * z + 2 * m - 2)


def natural_effects():
    def u(z, other):
        return mediator(other) * outcome(z, 1) + (1 - mediator(other)) * outcome(z, 0)

    return [u(1, 1) - u(0, 0), u(1, 0) - u(0, 0), u(1, 1) - u(1, 0)]


@pytest.mark.parametrize("lost", [lambda d: 0.45 * d.m + 0.05, lambda d: 0.45 * d.m * d.z + 0.05])
def test_dropout_that_follows_an_observed_mediator(lost):
    data = population(z=0.5, m=lambda d: mediator(d.z), b=lambda d: outcome(d.z, d.m), lost=lost)
    result = lca.mediate(MODEL_B, blank(data, B), "z", mediator="m", outcome="B", frequencies="f")
    np.testing.assert_allclose(differences(result), natural_effects(), atol=1e-4)
    assert result.settings["nonresponse_follows"] == ["z", "m"]


def test_dropout_that_follows_an_observed_outcome():
    data = population(
        z=0.5,
        a=lambda d: mediator(d.z),
        o=lambda d: outcome(d.z, d.a),
        lost=lambda d: d.o / 2 + 0.1,
    )
    result = lca.mediate(MODEL_A, blank(data, A), "z", mediator="A", outcome="o", frequencies="f")
    np.testing.assert_allclose(differences(result, 1), natural_effects(), atol=1e-4)


@pytest.mark.parametrize(("method", "assignment"), ASSIGNING)
@pytest.mark.parametrize(("line", "lost", "slope"), [("A ~ c", "c", 1.5), ("o ~ A", "o", 2)])
def test_people_who_break_off_lack_items_and_a_later_variable(
    line, lost, slope, method, assignment
):
    data = population(
        c=0.5, a=lambda d: mediator(d.c), o=lambda d: outcome(0, d.a), lost=0.35
    ).pipe(blank, [*A[2:], lost])
    fit = lca.fit(f"{MODEL_A}; {line}", data, method, assignment, frequencies="f")
    _, found = fit.coefficients.query("response == @line[0]")["estimate"]
    assert found == pytest.approx(slope, abs=1e-4)


def test_break_off_between_the_mediator_and_the_outcome():
    data = population(z=0.5, a=lambda d: mediator(d.z), b=lambda d: outcome(d.z, d.a), lost=0.35)
    roles = {"mediator": "A", "outcome": "B", "frequencies": "f", "method": "three-step"}
    result = lca.mediate(f"{MODEL_A}; {MODEL_B}", blank(data, A[2:] + B), "z", **roles)
    np.testing.assert_allclose(differences(result), natural_effects(), atol=1e-4)


@pytest.mark.parametrize("method", ["two-step", "three-step", "bch"])
def test_a_later_tied_waves_items_are_skipped_by_its_predictor(method):
    data = population(z=0.5, a=0.35, b=lambda d: outcome(d.z, d.a), lost=lambda d: 0.6 * d.z)
    model = f"{MODEL_A}; {MODEL_B}; A == B; B ~ A + z"
    fit = lca.fit(model, blank(data, B[1:]), method, frequencies="f")
    found = fit.coefficients.query("response == 'B'").set_index("term")["estimate"]
    np.testing.assert_allclose(found[["Intercept", "A[2]", "z"]], [-2, 2, 0.5], atol=1e-4)


def test_dif_from_something_that_the_treatment_affects_is_not_adjusted_for_in_silence():
    data = population(
        z=0.5,
        a=lambda d: 0.25 + 0.2 * d.z,
        mode=lambda d: expit(d.z + d.a - 1),
        a0=lambda d: expit(2.8 * d.a - 1.4 + d["mode"]),
    )
    call = f"{MODEL_A}; a0 ~ mode", data, "z"
    with pytest.raises(lca.OptionError, match=r"'mode' has DIF and differs.*method='bch'"):
        lca.effect(*call, frequencies="f")
    assert differences(lca.effect(*call, method="bch", frequencies="f")) == pytest.approx(0.2)


def test_dif_from_a_balanced_covariate_needs_no_confounder():
    data = population(
        z=0.5, sex=0.5, a=lambda d: 0.2 + 0.2 * d.z, a0=lambda d: expit(2.8 * d.a - 1.4 + d.sex)
    )
    result = lca.effect(f"{MODEL_A}; a0 ~ sex", data, "z", frequencies="f")
    assert differences(result) == pytest.approx(0.2)


def confounded(dif):
    return population(
        c=0.3,
        z=lambda d: expit(3 * d.c - 2),
        a=lambda d: outcome(d.z, d.c),
        a0=lambda d: expit(2.8 * d.a - 1.4 + d[dif]),
    )


@pytest.mark.parametrize("options", [{}, {"method": "bch"}, {"adjust": "aipw"}], ids=str)
def test_item_effects_under_a_confounders_dif(options):
    c, model = np.array([0, 1]), f"{MODEL_A}; a0 ~ c"
    gains = (outcome(1, c) - outcome(0, c)) * (expit(1.4 + c) - expit(c - 1.4))
    result = lca.effect(
        model, confounded("c"), "z", "c", item_effects=True, frequencies="f", **options
    )
    found = result.item_effects.query("item == 'a0' and category == 1")["estimate"].iloc[0]
    assert found == pytest.approx(gains @ [0.7, 0.3], abs=1e-5)


@pytest.mark.parametrize("options", [{}, {"method": "one-step", "estimand": "att"}], ids=str)
def test_class_sizes_are_the_samples_whatever_the_weights(options):
    data = confounded("z")
    result = lca.effect(f"{MODEL_A}; a0 ~ z", data, "z", "c", frequencies="f", **options)
    truth = np.average(data["a"], weights=data["f"])
    assert result.measurement.sizes["estimate"][1] == pytest.approx(truth, abs=1e-5)


def scaled(data, people):
    return data.assign(f=data["f"] * people / data["f"].sum())


def on_item(result, category=1):
    rows = result.item_effects.query("item == 'a0' and contrast == 'difference'")
    return rows["estimate"][rows["category"] == category].tolist()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"adjust": "regression", "outcome_model": "z * c"},
        {"adjust": "aipw"},
        {"step_one": "unweighted"},
        {"dif": "declared"},
    ],
    ids=str,
)
@pytest.mark.parametrize(("estimand", "share"), [("ate", 0.3), ("att", 0.7244), ("atc", 0.1157)])
def test_item_effects_hold_direct_effects_that_the_model_lacks(options, estimand, share):
    def chance(z, c, a):
        return expit(2.8 * a - 1.4 + c / 2 + z * (1.5 * c - 0.4))

    def mean(z, c):
        return outcome(z, c) * chance(z, c, 1) + (1 - outcome(z, c)) * chance(z, c, 0)

    data = population(
        c=0.3,
        z=lambda d: expit(3 * d.c - 2),
        a=lambda d: outcome(d.z, d.c),
        a0=lambda d: chance(d.z, d.c, d.a),
    )
    options = options | {"estimand": estimand, "item_effects": True, "frequencies": "f"}
    result = lca.effect(MODEL_A, scaled(data, 300), "z", "c", **options)
    truth = share * (mean(1, 1) - mean(0, 1)) + (1 - share) * (mean(1, 0) - mean(0, 0))
    assert on_item(result) == pytest.approx([truth], abs=2e-5)


def test_item_effects_when_other_answers_decide_who_skips_the_item():
    data = population(
        z=0.5,
        a=lambda d: mediator(d.z),
        a0=lambda d: expit(2.8 * d.a - 1.4 + d.z / 2),
        a1=lambda d: expit(2.8 * d.a - 1.4),
        lost=lambda d: 0.7 * d.a1 * d.z + 0.1,
    )
    shares = data.query("a0 == 1").groupby("z")["f"].sum() / data.groupby("z")["f"].sum()
    data = scaled(blank(data, ["a0"]), 300)
    result = lca.effect(MODEL_A, data, "z", item_effects=True, frequencies="f")
    assert result.dif.empty
    assert on_item(result) == pytest.approx([shares[1] - shares[0]], abs=1e-5)


@pytest.mark.parametrize("lost", [0, 0.3])
def test_each_category_of_an_ordinal_item_has_its_own_effect(lost):
    data = population(z=0.5, a=lambda d: mediator(d.z), middle=lambda d: 0.2 + d.z / 4, lost=lost)
    data = blank(data.assign(a0=np.where(data["middle"], 1, 2 * data["a0"])), ["a0"])
    result = lca.effect(f"{MODEL_A}; ordinal: a0", data, "z", item_effects=True, frequencies="f")
    assert on_item(result) == pytest.approx([0.25], abs=1e-5)


def test_a_weighted_item_effect_is_the_difference_in_weighted_means():
    data = confounded("z").sample(600, replace=True, weights="f", random_state=1, ignore_index=True)
    result = lca.effect(MODEL_A, data, "z", "c", item_effects=True)
    weight = result.propensity["weight"]
    totals = data[A].mul(weight, axis=0).groupby(data["z"]).sum()
    means = totals.div(weight.groupby(data["z"]).sum(), axis=0)
    found = result.item_effects.query("contrast == 'difference' and category == 1")["estimate"]
    np.testing.assert_allclose(found, means.loc[1] - means.loc[0], atol=1e-5)
    pd.testing.assert_frame_equal(result.effects, lca.effect(MODEL_A, data, "z", "c").effects)


def test_nothing_is_claimed_about_an_item_in_an_arm_that_was_not_asked(tmp_path):
    data = population(
        z=0.5,
        lost=lambda d: d.z / 2,
        a=lambda d: mediator(d.z),
        a0=lambda d: expit(2.8 * d.a - 1.4 + d.z),
    )
    shares = data.query("a0 == 1").groupby("z")["f"].sum() / data.groupby("z")["f"].sum()
    data = blank(data, ["a0"]).assign(z=data["z"] + data["lost"])
    with pytest.warns(lca.FitWarning, match="omits 'a0'"):
        result = lca.effect(MODEL_A, data, "z", control=0, item_effects=True, frequencies="f")
    assert on_item(result) == pytest.approx([shares[1] - shares[0]], abs=1e-5)
    assert set(result.profiles.dropna().query("item == 'a0'")["arm"]) == {0, 1}
    assert "a0" in result.summary()
    assert result.plot("profiles").axes
    result.save(tmp_path / "result.json")
    pd.testing.assert_frame_equal(lca.load(tmp_path / "result.json").profiles, result.profiles)


def test_the_paths_allow_for_dif_that_the_search_missed():
    data = population(
        z=0.5,
        a=lambda d: mediator(d.z),
        b=lambda d: outcome(d.z, d.a),
        **dict.fromkeys(A[:2], lambda d: expit(2.8 * d.a - 1.4 + 0.5 * d.z)),
    )
    model = f"{MODEL_A}; {MODEL_B}"
    options = {"mediator": "A", "frequencies": "f", "reference": "last"}
    searched, declared = (
        lca.mediate(model, scaled(data, 1000), "z", dif=dif, **options).paths.set_index("path")
        for dif in ("auto", "declared")
    )
    np.testing.assert_allclose(searched["estimate"], declared["estimate"], atol=1e-5)
    added, bias = searched["se"] ** 2 - declared["se"] ** 2, searched.loc["a", "estimate"] + 1.5
    assert bias < -0.2
    assert added["a"] == pytest.approx(bias**2, rel=0.3)
    assert added["b"] < 0.1 * added["a"]


def test_poor_overlap_does_not_blur_what_a_regression_may_have_missed():
    def widening(selection):
        data = population(
            c=0.5, z=lambda d: expit(selection * (d.c - 0.5)), a=lambda d: outcome(d.z, d.c / 4)
        )
        searched, declared = (
            lca.effect(MODEL_A, data, "z", "c", adjust="regression", dif=dif, frequencies="f")
            for dif in ("auto", "declared")
        )
        return searched.effects["se"][0] ** 2 - declared.effects["se"][0] ** 2

    assert 0 < widening(5) < 2 * widening(0)


def test_the_searchs_variance_does_not_depend_on_which_arm_comes_first():
    data = confounded("z").sample(700, replace=True, weights="f", random_state=0)
    one, other = (
        lca.effect(MODEL_A, data.assign(z=z), "z", "c") for z in (data["z"], 1 - data["z"])
    )
    np.testing.assert_allclose(one.effects["se"][::3], other.effects["se"][::3], rtol=1e-5)


def test_a_prior_leaves_the_error_of_a_mean_as_it_is():
    rng = np.random.default_rng(0)
    data = population(a=0.4).sample(500, replace=True, weights="f", random_state=0)
    data = data.assign(k=rng.poisson(np.where(data["a"], 30, 0.1)))
    low = lca.fit(f"{MODEL_A} + k; count: k", data, prior=1).profiles.query("item == 'k'").iloc[0]
    assert low["se"] == pytest.approx(data.query("a == 0")["k"].sem(), rel=0.02)


def test_a_mean_count_is_never_negative_nor_turned_positive():
    endings = set()
    for seed in range(30):
        rng = np.random.default_rng(seed)
        member = rng.random(400) < expit((c := rng.normal(size=400)) - 0.4)
        data = pd.DataFrame({item: rng.random(400) < 0.2 + 0.6 * member for item in A})
        data = data.assign(c=c, o=rng.poisson(np.where(member, 25, 0.5)))

        def means(scale, data=data):
            # A search would judge terms on each scale's own link.
            options = {"outcome": "o", "terms": "declared"}
            result = lca.effect(f"{MODEL_A}; {scale}: o", data, "A", "c", **options)
            return result.probabilities["estimate"], " ".join(map(str, result.warnings))

        free = means("continuous")[0]
        counted, said = means("count")
        np.testing.assert_allclose(counted, free.clip(0), atol=1e-4)
        assert ("below 0" in said) == (free.min() < 0)
        endings.add("held at 0" if free.min() < 0 else "plain")
    assert endings == {"held at 0", "plain"}
