"""`item_effects` rests on the models that `adjust` names, and on no other."""

from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from populations import pattern_probabilities
from scipy.special import expit, softmax
from test_sandwich import check_influence

import causalca as lca

ITEMS = ["y1", "y2", "y3", "y4", "y5", "y6"]
LOGITS = 1.7 * np.array([[-1, -1, -1, -1, -1, -1], [1, 1, 1, -1, -1, -1], [-1, 1, 1, 1, 1, 1]])
MODEL = "x(3) =~ " + " + ".join(ITEMS)
RIGHT = "z * C(c)"
OPTIONS = {"item_effects": True, "frequencies": "f", "dif": "declared", "starts": 8, "jobs": 1}


@cache
def population(skipping):
    """Treatment and class are curved in c, and z acts on y1 directly. Also each item's effect."""
    parts, effects = [], 0
    for c, z in product((-1, 0, 1), (0, 1)):
        patterns, given = pattern_probabilities(LOGITS + 0.6 * z * np.eye(6)[0])
        chances = softmax([1.0, 0.5 * z + c**2, 0.8 * z * c - c**2]) @ given
        effects += (2 * z - 1) * chances @ patterns / 3
        people = 10_000 * expit((2 * z - 1) * (1.5 * c**2 - 1)) * chances
        table, skips = pd.DataFrame(patterns, columns=ITEMS), skipping * patterns[:, 1]
        parts.append(table.assign(c=c, z=z, f=people * (1 - skips)))
        parts.append(table.assign(c=c, z=z, f=people * skips, y1=np.nan))
    return pd.concat(parts, ignore_index=True).query("f > 0"), effects


def item_effects(data, model=MODEL, **options):
    result = lca.effect(model, data, "z", "c", terms="declared", **OPTIONS, **options)
    return result.item_effects.query("contrast == 'difference' and category != 0")


@pytest.mark.parametrize(
    ("skipping", "options"),
    [
        (0.0, {"adjust": "regression", "outcome_model": RIGHT}),
        (0.5, {"adjust": "regression", "outcome_model": RIGHT}),
        (0.5, {"adjust": "aipw", "outcome_model": RIGHT}),
        (0.0, {"adjust": "aipw", "propensity_model": "C(c)"}),
    ],
    ids=str,
)
def test_one_right_model_is_enough(skipping, options):
    data, truth = population(skipping)
    found = item_effects(data, **options, se="none")["estimate"]
    np.testing.assert_allclose(found, truth, atol=1e-5)
    assert np.abs(item_effects(data, se="none")["estimate"] - truth).max() > 0.01


def test_a_direct_effect_that_varies_with_a_confounder_is_found():
    parts, truth = [], 0
    for c, z in product((0, 1), (0, 1)):
        patterns, given = pattern_probabilities(LOGITS + z * (c - 0.5) * np.eye(6)[0])
        chances = np.array([0.5, 0.3, 0.2]) @ given
        truth += (2 * z - 1) * chances @ patterns / 2
        people = 10_000 * expit((2 * z - 1) * 2 * c) * chances
        parts.append(pd.DataFrame(patterns, columns=ITEMS).assign(c=c, z=z, f=people))
    result = lca.effect(MODEL, pd.concat(parts), "z", "c", adjust="regression", **OPTIONS)
    found = result.item_effects.query("contrast == 'difference' and category == 1")
    np.testing.assert_allclose(found["estimate"], truth, atol=1e-5)
    assert "item effects" in result.settings["added_terms"]


@pytest.mark.parametrize(("adjust", "estimand"), [("regression", "ate"), ("aipw", "att")])
def test_standard_errors(monkeypatch, adjust, estimand):
    def analyse(data, se):
        return item_effects(data, adjust=adjust, estimand=estimand, se=se)

    check_influence(monkeypatch, analyse, population(0.5)[0])


@pytest.mark.parametrize("adjust", ["regression", "aipw"])
def test_standard_errors_of_numbers_and_three_categories(monkeypatch, adjust):
    rng = np.random.default_rng(0)
    c = rng.normal(size=400)
    z = rng.random(400) < expit(c)
    x = rng.random(400) < expit(z + c - 1)
    data = pd.DataFrame({"a": rng.normal(50 + 9 * x, 4), "b": rng.poisson(1 + 4 * x)})
    data["e"] = rng.binomial(2, 0.2 + 0.6 * x)
    data = data.mask(rng.random((400, 3)) < 0.1).assign(c=c, z=z * 1, f=1.0)

    def analyse(data, se):
        return item_effects(data, "x(2) =~ a + b + e; count: b", adjust=adjust, se=se)

    check_influence(monkeypatch, analyse, data)


def test_a_continuous_items_effect_is_its_regression_coefficient():
    rng = np.random.default_rng(1)
    c, x = rng.normal(size=300), rng.integers(2, size=300)
    z = (rng.random(300) < expit(c)) * 1
    data = pd.DataFrame(
        100 + (5 * x + c + z)[:, None] + rng.normal(size=(300, 3)), columns=[*"abe"]
    )
    found = item_effects(data.assign(c=c, z=z, f=1), "x(2) =~ a + b + e", adjust="regression")
    slopes = np.linalg.lstsq(np.column_stack([z, c, np.ones(300)]), data)[0][0]
    np.testing.assert_allclose(found["estimate"], slopes, atol=1e-6)
