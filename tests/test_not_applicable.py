"""Follow-up questions that a filter question skips, and class variables that go unused."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import causalca as lca
from causalca.classes.inputs import complete, read_samples
from causalca.classes.options import Options
from causalca.model.text import parse

ITEMS = [f"y{j}" for j in range(6)]
MODEL = f"x(3) =~ {' + '.join(ITEMS)}"
QUICK = {"starts": 4, "jobs": 1}


def survey(n=1500, seed=0):
    """Only current smokers (status 3) are asked for their cigarettes and brand."""
    rng = np.random.default_rng(seed)
    status, cigarettes = rng.integers(1, 4, n), rng.integers(3, 28, n)
    smoker = status == 3
    pull = smoker * (cigarettes - 12) / 7
    classes = (np.outer(pull, [0, 0.5, 1]) + rng.gumbel(size=(n, 3))).argmax(1)
    chances = np.array([[0.9] * 6, [0.9, 0.1] * 3, [0.1] * 6])[classes]
    return pd.DataFrame(rng.binomial(1, chances), columns=ITEMS).assign(
        z=rng.binomial(1, expit(pull)),
        o=rng.binomial(1, expit(pull + classes - 1)),
        status=status,
        smoker=1 * smoker,
        cigarettes=np.where(smoker, cigarettes, np.nan),
        brand=pd.Series(rng.choice(list("abc"), n)).where(smoker),
    )


def said(result):
    return " ".join(map(str, result.warnings))


def effect(data, confounders, **options):
    return lca.effect(MODEL, data, "z", confounders, dif="declared", **QUICK, **options)


VERBS = {
    "effect": lambda data, rhs, **o: effect(data, rhs, **o).effects,
    "mediate": lambda data, rhs, **o: (
        lca.mediate(
            MODEL,
            data,
            "z",
            mediator="x",
            outcome="o",
            confounders=rhs,
            dif="declared",
            **QUICK,
            **o,
        ).effects
    ),
    "class": lambda data, rhs, **o: (
        lca.effect(MODEL, data, "x", rhs, outcome="o", **QUICK, **o).effects
    ),
    "fit": lambda data, rhs, **o: lca.fit(f"{MODEL}; x ~ {rhs}", data, **QUICK, **o).sizes,
}


@pytest.mark.parametrize("imputations", [0, 2])
@pytest.mark.parametrize("verb", VERBS)
def test_the_result_is_that_of_any_constant_beside_the_filter(verb, imputations):
    data, written = survey(), "smoker + cigarettes + brand"
    found = VERBS[verb](data, written, imputations=imputations)
    expected = VERBS[verb](data.fillna({"cigarettes": 0, "brand": "c"}), written, terms="declared")
    np.testing.assert_allclose(found[["estimate", "se"]], expected[["estimate", "se"]], atol=1e-4)


def test_a_filter_coded_as_numbers_becomes_categorical():
    data = survey()
    found = effect(data, "status + cigarettes")
    expected = effect(data.fillna({"cigarettes": 0}), "C(status) + cigarettes", terms="declared")
    np.testing.assert_allclose(found.effects["estimate"], expected.effects["estimate"], atol=1e-5)
    assert found.settings["added_terms"]["models with cigarettes"] == ["C(status)"]
    assert "where 'status' is 1 or 2, which was read as 'does not apply'" in said(found)


def completed(data, terms, names):
    spec, options = parse(f"{MODEL}; x ~ {terms}"), Options(imputations=3)
    samples = read_samples([data], spec, (), options)
    samples = complete(samples, spec, spec.terms("x"), spec.covariates, options)
    return [pd.DataFrame({n: s.columns[n].numbers() for n in names}) for s in samples]


def test_real_gaps_are_imputed_and_a_few_stray_answers_set_the_constant():
    data = survey()
    rows, smoker = data.index, data["smoker"] == 1
    gaps = data["cigarettes"].mask(rows % 5 == 0).mask(~smoker & (rows % 40 == 0), 0)
    for each in completed(data.assign(cigarettes=gaps), "smoker + cigarettes", ["cigarettes"]):
        assert (each["cigarettes"][~smoker] == 0).all()
        drawn = each["cigarettes"][smoker & (rows % 5 == 0)]
        assert drawn.min() >= 3
        assert drawn.nunique() > 15


@pytest.mark.parametrize("follow_up_lost", [False, True])
def test_a_missing_filter_is_imputed_in_agreement_with_its_follow_up(follow_up_lost):
    full = survey(3000)
    lost = full.index % 4 == 0
    data = full.assign(smoker=full["smoker"].mask(lost))
    data["cigarettes"] = data["cigarettes"].mask(lost & follow_up_lost)
    for each in completed(data, "cigarettes + smoker", ["smoker", "cigarettes"]):
        assert each["cigarettes"][each["smoker"] == 0].nunique() == 1
        assert (each["smoker"][data["cigarettes"].notna()] == 1).all()
        assert each["smoker"][lost].mean() == pytest.approx(1 / 3, abs=0.07)


def test_nested_filters():
    data = survey()
    data = data.assign(
        ever=1 * (data["status"] > 1), smoker=data["smoker"].mask(data["status"] == 1)
    )
    found = effect(data, "ever + smoker + cigarettes")
    expected = effect(data.fillna({"cigarettes": 0}), "C(status) + cigarettes", terms="declared")
    np.testing.assert_allclose(found.effects["estimate"], expected.effects["estimate"], atol=1e-5)


def test_a_filter_outside_the_model_is_named():
    data = survey().drop(columns=["status", "brand"])
    with pytest.raises(lca.DataError, match="'cigarettes' is blank where 'smoker' is 0"):
        effect(data, "cigarettes")
    complete_cases = effect(data, "cigarettes", imputations=0)
    assert complete_cases.n == data["smoker"].sum()
    assert "taken as missing values" in said(complete_cases)
    assert effect(data, "cigarettes", terms="declared", imputations=2).n == len(data)


def test_an_age_limit_is_a_filter():
    data = survey()[[*ITEMS, "z"]].assign(
        age=lambda d: 12 + d.index % 50, pay=lambda d: d.index % 31
    )
    with pytest.raises(lca.DataError, match="'age' is 12 or 13 or"):
        effect(data.assign(pay=data["pay"].mask(data["age"] < 18)), "age + pay")


@pytest.mark.parametrize("cause", ["heavy", "gradual", "flagged", "labelled", "not interviewed"])
def test_ordinary_missingness_is_imputed(cause):
    data, rng = survey()[[*ITEMS, "z", "smoker"]], np.random.default_rng(1)
    age, pay = rng.normal(size=(2, len(data)))
    chance = {"heavy": 0.1 + 0.75 * data["smoker"], "gradual": expit(3 * age - 1)}.get(cause, 0.2)
    blank = rng.random(len(data)) < chance
    traces = {
        "flagged": {"pay_missing": blank},
        "labelled": {"band": np.where(blank, "Refused", np.where(pay > 0, "high", "low"))},
        "not interviewed": {"other": np.where(blank, -5, data.index % 3)},
    }
    data = data.assign(age=age, pay=np.where(blank, np.nan, pay), **traces.get(cause, {}))
    result = effect(data, "smoker + age + pay", imputations=2)
    assert result.settings["imputations"] == 2
    assert "is blank where" not in said(result)


def test_an_unused_class_variable_is_reported_and_cannot_be_a_confounder():
    data = survey().assign(**{f"a{j}": survey(seed=1)[f"y{j}"] for j in range(3)})
    model = f"{MODEL}; before(2) =~ a0 + a1 + a2"
    result = lca.effect(model, data, "z", outcome="x", dif="declared", **QUICK)
    assert "'before' is in the model but has no part" in said(result)
    with pytest.raises(lca.OptionError, match="'before' cannot be a confounder"):
        lca.effect(model, data, "z", "before", outcome="x")


def test_a_fit_says_how_it_read_the_blanks_and_scores_the_people_who_were_not_asked(tmp_path):
    data, model = survey(), f"{MODEL}; x ~ status + cigarettes + brand"
    fit = lca.fit(model, data, **QUICK)
    assert "'does not apply'" in said(fit)
    zeros = data.fillna({"cigarettes": 0, "brand": "a"})
    expected = lca.fit(f"{model}; nominal: status", zeros, **QUICK).posterior()
    np.testing.assert_allclose(fit.posterior(), expected, atol=1e-4)
    fit.save(tmp_path / "fit.json")
    unasked = data["smoker"] == 0
    found = lca.load(tmp_path / "fit.json").posterior(data[unasked])
    np.testing.assert_allclose(found, expected[unasked], atol=1e-4)


def test_an_unused_class_variable_is_reported_when_a_class_is_the_treatment():
    data = survey().assign(**{f"a{j}": survey(seed=1)[f"y{j}"] for j in range(3)})
    model = f"{MODEL}; before(2) =~ a0 + a1 + a2"
    assert "'before' is in the model" in said(lca.effect(model, data, "x", outcome="o", **QUICK))
    with pytest.raises(lca.OptionError, match="'before' is a class variable"):
        lca.effect(model, data, "x", outcome="before")
