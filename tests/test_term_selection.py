"""Confounding need not be linear: the models take the terms that the data call for."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

import causalca as lca
from causalca.data.sample import Roles, build_sample
from causalca.inference.term_selection import select_terms
from causalca.inference.working_models import Categories, Numbers, regress
from causalca.model.formula import parse_terms
from causalca.model.terms import written

PROFILES = np.array([[0.1] * 6, [0.9] * 3 + [0.1] * 3, [0.9] * 6])
MODEL = "x(3) =~ y0 + y1 + y2 + y3 + y4 + y5"


def people(rng, n):
    packs = rng.exponential(size=n) * rng.integers(0, 2, n)
    columns = {"age": rng.normal(size=n), "sex": rng.integers(0, 2, n), "packs": packs}
    return pd.DataFrame(columns | {"region": rng.integers(1, 8, n), "pay": rng.lognormal(size=n)})


def draw(rng, logit, classes=3):
    logits = np.outer(logit, np.linspace(0, 1, classes))
    return (logits + rng.gumbel(size=logits.shape)).argmax(1)


def with_items(rng, data, x):
    answers = (rng.random((len(x), 6)) < PROFILES[x]) * 1
    return data.assign(**{f"y{j}": answers[:, j] for j in range(6)})


def selected(data, response, roles=None, formula="age + sex + region + pay + packs"):
    sample = build_sample(data, list(data), roles or Roles())
    terms = parse_terms(formula, "terms")
    found = select_terms(terms, response(sample.columns["y"]), sample).terms
    return [term for term in written(found) if term not in written(terms)]


PULLS = {
    "poly(age, 2)": lambda d: (d["age"] ** 2 - 1) / 2,
    "C(region)": lambda d: d["region"] % 2 * 1.2 - 0.6,
    "log(pay)": lambda d: np.log(d["pay"]),
    "positive(packs)": lambda d: 1.5 * (d["packs"] > 0) - 0.7,
    "age:sex": lambda d: d["age"] * (2 * d["sex"] - 1),
}
RESPONSES = {
    "three categories": (Categories.of, draw),
    "a skewed number": (Numbers.of, lambda rng, pull: pull + rng.lognormal(size=len(pull))),
    "an overdispersed count": (
        lambda column: Numbers.of(column, log_link=True),
        lambda rng, pull: rng.geometric(expit(-pull / 2)) - 1,
    ),
}


@pytest.mark.parametrize("kind", RESPONSES)
@pytest.mark.parametrize("term", PULLS)
def test_the_true_term_is_found(term, kind):
    rng, (response, generate) = np.random.default_rng(1), RESPONSES[kind]
    data = people(rng, 4000)
    assert selected(data.assign(y=generate(rng, PULLS[term](data))), response) == [term]


@pytest.mark.parametrize("kind", RESPONSES)
@pytest.mark.parametrize("design", ["simple", "weights", "clusters"])
def test_a_linear_model_is_left_alone(kind, design):
    rng, (response, generate), added = np.random.default_rng(2), RESPONSES[kind], []
    roles = {"weights": Roles(weights="w"), "clusters": Roles(cluster="site")}.get(design)
    for _ in range(25):
        data = people(rng, 400).assign(w=rng.lognormal(size=400), site=np.arange(400) // 10)
        pull = 0.5 * data["age"] - 0.5 * data["sex"]
        if design == "clusters":
            data["pay"] = rng.lognormal(size=40)[data["site"]]
            pull += rng.normal(size=40)[data["site"]]
        added += selected(data.assign(y=generate(rng, pull)), response, roles)
    # Two kinds of term in 25 samples: more than two have a chance of 1.4% at the stated level.
    assert len(added) <= 2


def test_frequencies_select_as_repeated_rows_do():
    rng = np.random.default_rng(3)
    data = people(rng, 3000)[["sex", "region"]]
    data["y"] = draw(rng, PULLS["C(region)"](data))
    table = data.value_counts().rename("f").reset_index()
    found = selected(table, Categories.of, Roles(frequencies="f"), "sex + region")
    assert found == selected(data, Categories.of, None, "sex + region") == ["C(region)"]


def test_the_working_model_of_a_latent_class_recovers_its_logits():
    x = np.array([np.ones(15), np.repeat([-1, -0.5, 0, 0.5, 1], 3)])
    logits, errors = np.array([[0.3, -1.0], [-0.5, 0.8]]), np.eye(3) * 0.7 + 0.1
    evidence = np.tile(errors, 5)
    chances = softmax(np.vstack([np.zeros(15), logits @ x]), axis=0)
    best, _ = regress(Categories(evidence), x, 1000 * (chances * evidence).sum(0))
    np.testing.assert_allclose(best.theta, logits.ravel(), atol=1e-6)


def exact_population(effect=0.0):
    """Three arms and three classes, which follow the levels of a code and a product."""
    cells = product(range(1, 6), (-1, 0, 1), (0, 1), range(3), *[(0, 1)] * 6)
    data = pd.DataFrame(cells, columns=["race", "dose", "sex", "z", *(f"y{j}" for j in range(6))])
    pull = np.array([0.8, -0.6, 0.7, -0.9, 0.2])[data["race"] - 1]
    pull = (pull + data["dose"] * (2 * data["sex"] - 1)).to_numpy()
    steps, z = np.array([0, 0.5, 1]), data["z"].to_numpy()
    arm = softmax(np.outer(pull, steps), axis=1)[np.arange(len(z)), z]
    classes = softmax(np.outer(pull - 1 + effect * z, steps), axis=1)
    answers = data.filter(like="y").to_numpy()[:, None]
    items = np.where(answers, PROFILES, 1 - PROFILES).prod(2)
    return data.assign(f=1000 * arm * (classes * items).sum(1))


def differences(result):
    return result.effects.query("contrast == 'difference'")["estimate"].to_numpy()


@pytest.mark.parametrize("adjust", ["ipw", "regression", "aipw"])
def test_no_effect_is_found_in_a_population_with_none(adjust):
    data, options = exact_population(), {"frequencies": "f", "adjust": adjust, "se": "none"}
    found = lca.effect(MODEL, data, "z", "race + dose + sex", **options)
    np.testing.assert_allclose(differences(found), 0, atol=1e-5)
    assert set(found.settings["added_terms"]["propensity"]) == {"C(race)", "dose:sex"}
    linear = lca.effect(MODEL, data, "z", "race + dose + sex", terms="declared", **options)
    assert np.abs(differences(linear)).max() > 0.05
    assert not linear.settings["added_terms"]


def test_the_listed_formulas_repeat_the_analysis():
    data, options = exact_population(0.4), {"frequencies": "f", "adjust": "aipw"}
    found = lca.effect(MODEL, data, "z", "race + dose + sex", **options)
    stated = found.settings["selected_models"]
    again = lca.effect(MODEL, data, "z", "race + dose + sex", **options, **stated)
    pd.testing.assert_frame_equal(found.effects, again.effects, atol=1e-7)
    assert not again.settings["added_terms"]
    assert "C(race)" in found.summary()


def test_a_stated_model_is_taken_as_written_and_its_imbalance_is_shown():
    data, formula = exact_population(), "race + dose + sex"
    with pytest.warns(lca.FitWarning, match=r"Poor balance.*C\(race\)"):
        found = lca.effect(MODEL, data, "z", propensity_model=formula, frequencies="f")
    beside = lca.effect(MODEL, data, "z", formula, propensity_model=formula, frequencies="f")
    np.testing.assert_allclose(differences(beside), differences(found), atol=1e-6)
    assert found.settings["propensity_terms"] == ["race", "dose", "sex"]
    gaps = found.balance.groupby("confounder")["smd_after"].agg(lambda smd: smd.abs().max())
    assert gaps[["race", "dose", "sex"]].max() < 0.1 < gaps[["C(race)", "dose:sex"]].min()
    assert "POOR BALANCE" in found.summary()


def coded_sample(n, lone):
    """Code 6 has `lone` people, none of them treated."""
    rng = np.random.default_rng(4)
    code = np.append(np.full(lone, 6), rng.integers(1, 6, n - lone))
    pull = code % 2 * 2.0 - 1
    data = pd.DataFrame({"code": code, "z": draw(rng, pull, 2) * (code != 6)})
    return with_items(rng, data, draw(rng, pull))


@pytest.mark.parametrize("adjust", ["ipw", "regression", "aipw"])
def test_a_thin_level_of_an_added_term_does_not_stop_the_analysis(adjust):
    found = lca.effect(MODEL, coded_sample(3000, 4), "z", "code", adjust=adjust)
    assert found.settings["propensity_terms"] == ["C(code)"]
    rows = found.effects.query("contrast == 'difference'")
    assert (rows["estimate"].abs() < 3 * rows["se"]).all()


def test_a_large_level_with_one_arm_is_refused():
    with pytest.raises(lca.EstimationError, match=r"overlap on 'C\(code\)'.*terms='declared'"):
        lca.effect(MODEL, coded_sample(3000, 300), "z", "code")


def test_a_rare_category_that_separates_is_named_beside_a_common_one():
    data = coded_sample(3000, 900).assign(rare=0)
    data.loc[data.query("z == 0 and code != 6").index[:3], "rare"] = 1
    with pytest.raises(lca.EstimationError, match=r"'C\(code\)', 'rare'"):
        lca.effect(MODEL, data, "z", "C(code) + rare")


def test_trimmed_people_are_counted_among_those_left_out():
    found = lca.effect(MODEL, coded_sample(3000, 300), "z", "code", trim=0.02)
    assert (found.n, found.left_out) == (2700, {"a propensity score beyond `trim`": 300})


def test_scores_in_another_order_are_refused():
    data = exact_population()
    scores = data.groupby(["race", "dose", "sex", "z"])["f"].sum().unstack() / 1000
    data = data.join(scores.add_prefix("p"), on=["race", "dose", "sex"])
    found = lca.effect(MODEL, data, "z", scores=["p0", "p1", "p2"], frequencies="f")
    np.testing.assert_allclose(differences(found), 0, atol=1e-5)
    with pytest.raises(lca.DataError, match="in the order 'p0', 'p1', 'p2'"):
        lca.effect(MODEL, data, "z", scores=["p2", "p0", "p1"], frequencies="f")


@pytest.mark.parametrize("formula", ["ns(pay, 4)", "bs(pay, 5)", "ns(packs, 4)"])
def test_no_knot_is_one_persons_value(formula):
    rng = np.random.default_rng(5)
    data = with_items(rng, people(rng, 500), rng.integers(0, 3, 500))
    (coding,) = lca.fit(f"{MODEL}; x ~ {formula}", data, se="none")._model.codings.values()
    knots = coding.shape * coding.spread + coding.centre
    own = data[coding.covariate.name].drop_duplicates(keep=False).to_numpy()
    assert np.abs(knots[:, None] - own).min() > 1e-6
    assert (np.diff(knots) > 0).all()


def test_a_separated_predictor_is_named_beside_items_at_the_boundary():
    rng = np.random.default_rng(6)
    data = people(rng, 2000).assign(ward=lambda d: (d["age"] > 1) * 1)
    x = np.where(data["ward"], 0, rng.integers(0, 3, 2000))
    data = with_items(rng, data, x).assign(y0=(x > 0) * 1, y5=(x == 2) * 1)
    said = " ".join(map(str, lca.fit(f"{MODEL}; x ~ sex + ward", data).warnings))
    assert "predictor (x ~ ward)" in said
    assert "y0 = " in said


@pytest.mark.parametrize("adjust", ["ipw", "regression", "aipw"])
def test_a_class_as_the_treatment_gets_the_terms_too(adjust):
    """The outcome follows the levels of the code, as the class does, and the class does nothing."""
    data = exact_population()
    data["score"] = np.array([2.1, -1.5, 1.7, -2.2, 0.4])[data["race"] - 1]
    data = pd.concat([data.assign(score=data["score"] + error) for error in (-1, 1)])
    options = {"outcome": "score", "adjust": adjust, "frequencies": "f", "se": "none"}
    found = lca.effect(MODEL, data, "x", "race + dose + sex", **options)
    np.testing.assert_allclose(differences(found), 0, atol=1e-5)
    assert all("C(race)" in own for own in found.settings["added_terms"].values())
    stated = found.settings["selected_models"]
    again = lca.effect(MODEL, data, "x", "race + dose + sex", **options, **stated)
    np.testing.assert_allclose(differences(again), 0, atol=1e-5)
    linear = lca.effect(MODEL, data, "x", "race + dose + sex", terms="declared", **options)
    assert np.abs(differences(linear)).max() > 0.3


def test_a_rare_category_that_lacks_a_class_does_not_stop_weighting():
    rng = np.random.default_rng(7)
    data = people(rng, 3000).assign(rare=np.arange(3000) < 12)
    x = np.where(data["rare"], 0, draw(rng, data["age"] / 2))
    data = with_items(rng, data, x).assign(score=x + data["age"] + rng.normal(size=3000))
    data.loc[data["rare"], [f"y{j}" for j in range(6)]] = 0
    found = lca.effect(MODEL, data, "x", "age + rare", outcome="score")
    np.testing.assert_allclose(np.sort(np.abs(differences(found))), [1, 1, 2], atol=0.2)
    assert any("12 people have next to no chance" in str(each) for each in found.warnings)


def test_a_product_is_found_among_few_clusters():
    rng = np.random.default_rng(8)
    data = people(rng, 3000).assign(site=np.arange(3000) % 8)
    data["y"] = draw(rng, PULLS["age:sex"](data))
    assert selected(data, Categories.of, Roles(cluster="site")) == ["age:sex"]
