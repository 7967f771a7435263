"""An outcome or a mediator neither shapes the classes nor has its distribution assumed."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

import causalca as lca

PROFILES = np.array([[0.15] * 5, [0.85, 0.85, 0.85, 0.15, 0.15], [0.15, 0.85, 0.85, 0.85, 0.85]])
ITEMS = [f"y{j}" for j in range(5)]
MODEL = f"x(3) =~ {' + '.join(ITEMS)}"
STEPS = np.array([0, 0.5, 1])
EXACT = {"frequencies": "f", "dif": "declared"}


def answering(data, classes):
    """Each row's chance of its answers, given its chances of each class."""
    answers = data[ITEMS].to_numpy()[:, None]
    return (classes * np.where(answers, PROFILES, 1 - PROFILES).prod(2)).sum(1)


def grid(**levels):
    cells = product(*levels.values(), *[(0, 1)] * 5)
    return pd.DataFrame(cells, columns=[*levels, *ITEMS])


def treatment_chance(data):
    return np.where(data["z"], expit(0.8 * data["c"]), expit(-0.8 * data["c"]))


def class_chances(z, c):
    return softmax(np.outer(-1.2 + 0.9 * z + 0.5 * c, STEPS), axis=1)


def skewed_outcome():
    """The cost is its mean less 0.5, or for one person in ten its mean plus 4.5."""
    data = grid(c=(-1, 0, 1), z=(0, 1), x=range(3), error=(-0.5, 4.5))
    chances = class_chances(data["z"], data["c"]) * np.eye(3)[data["x"]]
    f = treatment_chance(data) * answering(data, chances) * np.where(data["error"] > 0, 0.1, 0.9)
    cost = 3.25 + 0.3 * data["c"] + 0.4 * data["z"] + 0.7 * data["x"] + data["error"]
    return data.drop(columns="x").assign(f=1000 * f, cost=cost)


def test_a_skewed_outcome_leaves_the_classes_and_gets_its_means():
    data = skewed_outcome()
    alone = lca.fit(MODEL, data, frequencies="f")
    fit = lca.fit(f"{MODEL}; cost ~ x + z + c; x ~ z + c", data, frequencies="f")
    np.testing.assert_allclose(fit.profiles["estimate"], alone.profiles["estimate"], atol=1e-6)
    np.testing.assert_allclose(fit.distal["estimate"], [3.45, 4.15, 4.85], atol=1e-5)
    joint = lca.fit(f"{MODEL}; cost ~ x", data, "one-step", frequencies="f")
    assert np.abs(joint.profiles["estimate"] - alone.profiles["estimate"]).max() > 0.1


def test_a_categorical_outcome_that_repeats_an_item_leaves_the_classes():
    data = skewed_outcome().assign(again=lambda d: d["y0"].map({0: "no", 1: "yes"}))
    alone = lca.fit(MODEL, data, frequencies="f")
    fit = lca.fit(f"{MODEL}; again ~ x", data, frequencies="f")
    np.testing.assert_allclose(fit.profiles["estimate"], alone.profiles["estimate"], atol=1e-6)


def test_mediation_to_a_skewed_outcome_is_exact():
    c = np.array([-1, 0, 1])
    indirect = 0.7 * ((class_chances(1, c) - class_chances(0, c)) @ np.arange(3)).mean()
    roles = {"mediator": "x", "outcome": "cost", "confounders": "c"}
    found = lca.mediate(MODEL, skewed_outcome(), "z", **roles, **EXACT).effects["estimate"]
    np.testing.assert_allclose(found, [0.4 + indirect, 0.4, indirect], atol=1e-5)


VISITS = np.array([0, 1, 2, 3, 6, 12])


def visit_chances(z, c):
    """Mostly none, and the treatment fills the far tail: nothing like a Poisson or a normal."""
    untreated = np.array([2, 0, 0, 0, -1, -1])
    return softmax(untreated + np.outer(z + 0.4 * c, VISITS / 6), axis=1)


def after_visits(z, c, visits, curve):
    return softmax(np.outer(-1 + 0.3 * z + 0.2 * c + curve(visits), STEPS), axis=1)


def overdispersed_mediator(curve=lambda v: 0.3 * v):
    """The data, and the total, direct and indirect effects on each class."""
    data = grid(c=(-1, 0, 1), z=(0, 1), visits=VISITS)
    place = np.searchsorted(VISITS, data["visits"])
    f = treatment_chance(data) * visit_chances(data["z"], data["c"])[np.arange(len(data)), place]
    f *= answering(data, after_visits(data["z"], data["c"], data["visits"], curve))
    c = np.array([-1, 0, 1])

    def u(z, t):
        given = np.array([after_visits(z, c, visits, curve) for visits in VISITS])
        return np.einsum("cv,vck->k", visit_chances(t, c), given) / 3

    return data.assign(f=20_000 * f), np.c_[u(1, 1) - u(0, 0), u(1, 0) - u(0, 0), u(1, 1) - u(1, 0)]


def through_visits(data, scale="count", **options):
    model = f"{MODEL}; {scale}: visits"
    return lca.mediate(model, data, "z", mediator="visits", confounders="c", **EXACT, **options)


def by_class(result):
    """The differences, with the classes in the order of PROFILES."""
    profiles = result.measurement.profiles.query("category == 1")["estimate"].to_numpy()
    order = [np.abs(profiles.reshape(3, 5) - own).sum(1).argmin() for own in PROFILES]
    rows = result.effects.query("contrast == 'difference'")
    return rows["estimate"].to_numpy().reshape(3, 3)[order]


@pytest.mark.parametrize("scale", ["count", "continuous"])
@pytest.mark.parametrize("method", [None, "one-step", "three-step", "bch"])
def test_a_mediator_of_any_distribution_is_exact(scale, method):
    data, truth = overdispersed_mediator()
    found = through_visits(data, scale, method=method)
    np.testing.assert_allclose(by_class(found), truth, atol=1e-5)


def test_a_parametric_mediator_is_not():
    data, truth = overdispersed_mediator()
    found = through_visits(data, mediator_distribution="parametric")
    assert np.abs(by_class(found) - truth).max() > 0.005
    assert "taken to be Poisson" in " ".join(found.summary().split())


def test_a_curved_effect_of_the_mediator_is_found():
    data, truth = overdispersed_mediator(lambda v: 2.0 * (v > 0))
    found = through_visits(data)
    np.testing.assert_allclose(by_class(found), truth, atol=1e-5)
    assert "positive(visits)" in found.settings["added_terms"]["outcome"]
    again = through_visits(data, **found.settings["selected_models"])
    np.testing.assert_allclose(*(each.effects[["estimate", "se"]] for each in (again, found)))
    stated = through_visits(data, outcome_model="z + c + visits")
    assert np.abs(by_class(stated) - truth).max() > 0.002


def test_standard_errors_over_observed_values_are_those_of_the_influence_function():
    """The variance is the sum over people of the squared slope of the estimate in their count."""
    data = overdispersed_mediator()[0].query("c >= 0 and visits in (0, 2, 12)")
    rng = np.random.default_rng(0)

    def indirect(frame, se):
        found = through_visits(frame, se=se, terms="declared")
        return found.effects.query("contrast == 'difference' and effect == 'indirect'").iloc[0]

    # Slopes in random directions of unit variance have that sum as their mean square.
    usual, slopes = indirect(data, "full"), []
    for _ in range(60):
        moved = data["f"] + 0.01 * rng.choice([-1, 1], len(data)) * data["f"] ** 0.5
        change = indirect(data.assign(f=moved), "none")["estimate"] - usual["estimate"]
        slopes.append(change / 0.01)
    assert np.mean(np.square(slopes)) ** 0.5 == pytest.approx(usual["se"], rel=3 / 120**0.5)


def test_paths_are_the_coefficients():
    roles = {"mediator": "x", "outcome": "cost", "confounders": "c"}
    found = lca.mediate(MODEL, skewed_outcome(), "z", **roles, **EXACT)
    table = found.measurement.coefficients
    terms = {
        "a": "response == 'x' and term == 'z'",
        "b": "response == 'cost' and term in ('x[2]', 'x[3]')",
    }
    for path, rows in terms.items():
        ours = found.paths[found.paths["path"] == path]
        assert ours["mediator_class"].tolist() == [2, 3]
        np.testing.assert_allclose(ours[["estimate", "se"]], table.query(rows)[["estimate", "se"]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outcome_model": "z + visits", "interaction": True}, "taken as written"),
        ({"mediator_model": "z + visits"}, "two roles"),
        ({"mediator_distribution": "gamma"}, "parametric"),
        ({"mediator_distribution": "observed", "se": "hessian"}, "no likelihood"),
        ({"reference": 2}, "first"),
    ],
)
def test_options_that_cannot_be_honoured_are_refused(options, message):
    with pytest.raises(lca.OptionError, match=message):
        through_visits(overdispersed_mediator()[0], **options)


@pytest.mark.parametrize("stated", [{"confounders": "c"}, {"outcome_model": "z + visits + c"}])
def test_a_right_mediator_model_still_has_its_confounders_balanced(stated):
    """c decides the treatment and the outcome. Nothing moves the mediator or depends on z."""
    data = grid(c=(-1, 0, 1), z=(0, 1), visits=(0, 1, 5))
    chances = after_visits(0, 5 * data["c"], data["visits"], lambda v: 0.3 * v)
    data["f"] = 1000 * treatment_chance(data) * answering(data, chances)
    options = {"mediator": "visits", "mediator_model": "z", **stated, **EXACT}
    found = lca.mediate(f"{MODEL}; count: visits", data, "z", **options)
    np.testing.assert_allclose(by_class(found), 0, atol=1e-5)


def test_an_outcome_that_is_missing_by_chance_beside_a_confounder_is_not_dropout():
    rng = np.random.default_rng(0)
    c = rng.normal(size=5000)
    x = (np.outer(c, STEPS) + rng.gumbel(size=(5000, 3))).argmax(1)
    data = pd.DataFrame((rng.random((5000, 5)) < PROFILES[x]) * 1, columns=ITEMS)
    cost = x + c + 0.5 * rng.normal(size=5000)
    data["c"], data["cost"] = (np.where(rng.random(5000) < 0.35, np.nan, v) for v in (c, cost))
    found = lca.effect(MODEL, data, "x", "c", outcome="cost", adjust="aipw", imputations=4)
    # AIC may take a harmless logit for dropout by chance. The fault gave it splines.
    assert not any("(" in t for t in found.settings["added_terms"].get("dropout on cost", ()))
    assert found.effects["se"].max() < 0.1
    np.testing.assert_allclose(np.sort(found.effects["estimate"].abs()), [1, 1, 2], atol=0.15)
