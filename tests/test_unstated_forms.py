"""Defaults that must not turn on the seed, the order of the model text or a transformation."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

import causalca as lca

PROFILES = np.array([[0.1] * 6, [0.85] * 3 + [0.15] * 3, [0.88] * 6])
ITEMS = "y0 + y1 + y2 + y3 + y4 + y5"
CLASSES = f"c(3) =~ {ITEMS}"


def drawn(rng, probabilities):
    return (rng.random((len(probabilities), 1)) > probabilities.cumsum(1)).sum(1)


def following(rng, score):
    """Classes whose odds rise with the score."""
    return drawn(rng, softmax(np.outer(score, [0, 0.5, 1]) - [0, 0.6, 1.2], axis=1))


def answers(rng, classes, highest=1):
    return pd.DataFrame(rng.binomial(highest, PROFILES[classes]), columns=ITEMS.split(" + "))


def test_groups_with_ordinal_items_are_paired_under_every_seed():
    rng = np.random.default_rng(258)
    group = rng.integers(0, 3, 3000)
    classes = drawn(rng, np.array([[0.6, 0.3, 0.1], [0.2, 0.3, 0.5], [0.25, 0.55, 0.2]])[group])
    data = answers(rng, classes, 3).assign(country=np.array(["de", "fr", "uk"])[group])
    model = f"{CLASSES}; ordinal: {ITEMS}; c ~ country; {ITEMS} ~ country | c"
    sizes = np.sort(np.bincount(classes))[::-1] / len(data)
    for seed in range(8):
        fit = lca.fit(model, data, seed=seed, se="none", jobs=1)
        assert fit.sizes["estimate"].to_numpy() == pytest.approx(sizes, abs=0.015)


@pytest.mark.parametrize(
    ("lines", "added"),
    [
        ("a ~ c + age; b ~ c + poly(age, 2)", ["poly(age, 2)"]),
        ("b ~ c + poly(age, 2); a ~ c + age", ["poly(age, 2)"]),
        ("a ~ c + age + sex; b ~ c + age*sex", ["age", "sex", "age:sex"]),
    ],
)
def test_a_class_takes_the_terms_of_every_descendant(lines, added):
    rng = np.random.default_rng(1)
    age, sex = rng.normal(size=1500), rng.integers(0, 2, 1500)
    classes = following(rng, age**2 + age * sex)
    a, b = rng.binomial(1, 0.2 + 0.3 * classes, (2, 1500))
    data = answers(rng, classes).assign(age=age, sex=sex, a=a, b=b)
    fit = lca.fit(f"{CLASSES}; {lines}", data, se="none", jobs=1)
    assert list(fit.settings["added_terms"]["model of c"]) == added


def test_a_confounder_given_as_a_log_can_gain_a_curve():
    rng = np.random.default_rng(2)
    income = rng.lognormal(size=10_000)
    score = 1.5 * np.abs(np.log(income)) - 1
    data = answers(rng, following(rng, score))
    data = data.assign(income=income, z=rng.binomial(1, expit(score)))
    result = lca.effect(CLASSES, data, treatment="z", confounders="log(income)", jobs=1)
    null = result.effects.query("contrast == 'difference'")
    assert (null["estimate"].abs() < 3 * null["se"]).all()
    assert "log(income)" in result.settings["selected_models"]["propensity_model"]


def test_approaches_lead_with_bch_for_a_numeric_outcome():
    rng = np.random.default_rng(3)
    z = rng.integers(0, 2, 2000)
    data = answers(rng, following(rng, z)).assign(z=z, cost=rng.lognormal(size=2000))
    with pytest.warns(lca.FitWarning):
        found = lca.compare_approaches(CLASSES, data, "z", mediator="c", outcome="cost", jobs=1)
    default = lca.mediate(CLASSES, data, "z", mediator="c", outcome="cost", jobs=1)
    first = next(iter(found.results.values()))
    assert first.effects["estimate"].to_numpy() == pytest.approx(default.effects["estimate"])
    assert any("'cost' is taken to be normal" in str(doubt) for doubt in found.warnings)


@pytest.mark.parametrize("asked", ["drug smoke drink eat sleep sad", "sleep eat drink smoke drug"])
def test_waves_are_matched_when_items_are_reordered_or_dropped(asked):
    rng = np.random.default_rng(4)
    names = ["sad", "sleep", "eat", "drink", "smoke", "drug"]
    profiles = np.array([[0.1] * 6, [0.9] * 3 + [0.1] * 3, [0.1] * 3 + [0.9] * 3])
    moves = np.array([[0.4, 0.1, 0.5], [0.05, 0.65, 0.3], [0.05, 0.05, 0.9]])
    first = rng.choice(3, 4000, p=[0.5, 0.3, 0.2])
    values = np.hstack([rng.binomial(1, profiles[c]) for c in (first, drawn(rng, moves[first]))])
    data = pd.DataFrame(values, columns=[f"{name}_{wave}" for wave in (1, 2) for name in names])
    early, late = "_1 + ".join(names), "_2 + ".join(asked.split())
    fit = lca.fit(f"u(3) =~ {early}_1; v(3) =~ {late}_2; v ~ u", data, se="none", jobs=1)
    assert fit.transitions["estimate"].to_numpy() == pytest.approx(moves.ravel(), abs=0.05)
