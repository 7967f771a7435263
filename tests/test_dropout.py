"""An observed outcome that only some people have: its estimates must still be for everyone."""

from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from populations import pattern_probabilities
from scipy.special import expit, softmax
from test_sandwich import check_influence

import causalca as lca

ITEMS = ["y1", "y2", "y3", "y4", "y5"]
LOGITS = 1.8 * np.array([[-1, -1, -1, -1, -1], [1, 1, 1, -1, -1], [-1, 1, 1, 1, 1]])
MODEL = "x(3) =~ " + " + ".join(ITEMS)
EXACT = {"frequencies": "f", "starts": 8, "jobs": 1}
# The logit of having the outcome, by class (rows) and response pattern (columns).
MECHANISMS = {
    "confounder": lambda c, y: 1 - c,
    "curve": lambda c, y: 1.5 - 2 * c**2,
    "class": lambda c, y: np.array([[1.5], [-0.5], [0.5]]) - 0.7 * c,
    "answers": lambda c, y: 1.5 - 0.7 * c - 1.5 * y[:, 0] - 0.8 * y[:, 3],
}


@cache
def population(mechanism):
    """The class's effect on d varies with c. Also returns P(d = 1) by c and class, and P(class)."""
    patterns, given = pattern_probabilities(LOGITS)
    parts, risks, sizes = [], [], []
    for c in (-1, 0, 1):
        sizes.append(softmax([1.0, 0.5 + 0.3 * c, -0.4 * c]))
        risks.append(expit(np.array([-1 + 0.5 * c, 0.5 + c, 1 - 0.8 * c])))
        people = 20_000 * sizes[-1][:, None] * given
        has, risk = expit(MECHANISMS[mechanism](c, patterns)), risks[-1][:, None]
        for d, share in (1, has * risk), (0, has * (1 - risk)), (np.nan, 1 - has):
            table = pd.DataFrame(patterns, columns=ITEMS)
            parts.append(table.assign(c=c, d=d, f=(people * share).sum(0)))
    return pd.concat(parts, ignore_index=True), np.array(risks), np.array(sizes)


def class_effect(data, lines="continuous: d", **options):
    return lca.effect(f"{MODEL}; {lines}", data, "x", "c", outcome="d", **EXACT, **options)


ADJUSTED = [{}, {"adjust": "aipw"}, {"adjust": "regression", "outcome_model": "x * C(c)"}]


@pytest.mark.parametrize(("mechanism", "options"), list(product(MECHANISMS, ADJUSTED)), ids=str)
def test_the_effect_of_a_class_is_for_everyone(mechanism, options):
    data, risks, _ = population(mechanism)
    result = class_effect(data, **options, se="none")
    np.testing.assert_allclose(result.probabilities["estimate"], risks.mean(0), atol=1e-5)
    assert result.n == 60_000
    assert "dropout on d" in result.settings["added_terms"]


def test_declared_terms_keep_to_those_with_the_outcome():
    data = population("confounder")[0]
    declared = class_effect(data, terms="declared", se="none").probabilities["estimate"]
    np.testing.assert_allclose(declared, class_effect(data.dropna()).probabilities["estimate"])


@pytest.mark.parametrize("method", ["two-step", "three-step", "bch"])
@pytest.mark.parametrize("mechanism", ["class", "answers"])
def test_a_distal_outcome_is_for_everyone(mechanism, method):
    data, risks, sizes = population(mechanism)
    fit = lca.fit(f"{MODEL}; x ~ c; d ~ x * c", data, method, **EXACT, se="none")
    np.testing.assert_allclose(fit.distal["estimate"][1::2], risks.mean(0), atol=1e-5)
    np.testing.assert_allclose(fit.sizes["estimate"], sizes.mean(0), atol=1e-5)


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_class_means_when_dropout_follows_a_cause_that_their_model_lacks(mechanism):
    data, risks, sizes = population(mechanism)
    fit = lca.fit(f"{MODEL}; x ~ c; d ~ x; count: d", data, **EXACT, se="none")
    truth = (risks * sizes).sum(0) / sizes.sum(0)
    np.testing.assert_allclose(fit.distal["estimate"], truth, atol=1e-5)


@pytest.mark.parametrize("method", ["two-step", "bch"])
@pytest.mark.parametrize("mechanism", ["class", "answers"])
def test_mediation_is_for_everyone(mechanism, method):
    data, risks, sizes = population(mechanism)
    options = EXACT | {"mediator": "x", "outcome": "d", "dif": "declared", "se": "none"}
    result = lca.mediate(MODEL, data.query("c >= 0"), "c", method=method, **options)
    found = result.effects.query("contrast == 'difference' and latent_class == 1")
    u = risks[1:] @ sizes[1:].T
    total = found.query("effect == 'total'")["estimate"]
    np.testing.assert_allclose(total, u[1, 1] - u[0, 0], atol=1e-5)
    indirect = found.query("effect == 'indirect'")["estimate"]
    np.testing.assert_allclose(indirect, u[1, 1] - u[1, 0], atol=1e-5)


@pytest.mark.parametrize("mechanism", ["class", "answers"])
@pytest.mark.parametrize("analysis", ["ipw", "aipw", "two-step", "three-step", "bch"])
def test_standard_errors_allow_for_the_dropout_model(monkeypatch, mechanism, analysis):
    def analyse(data, se):
        if analysis.endswith("ipw"):
            return class_effect(data, adjust=analysis, se=se).probabilities
        return lca.fit(f"{MODEL}; x ~ c; d ~ x * c", data, analysis, **EXACT, se=se).distal

    check_influence(monkeypatch, analyse, population(mechanism)[0])


@pytest.mark.parametrize("numeric", [False, True])
def test_dropout_that_follows_the_answers_when_items_are_skipped_too(numeric):
    data, risks, _ = population("answers")
    if numeric:  # a number that says nothing about class
        data = pd.concat([data.assign(extra=value, f=data["f"] / 3) for value in (0.5, 2, 3)])
    skipped = "extra" if numeric else "y5"
    data = pd.concat([data, data.assign(**{skipped: np.nan}, f=data["f"] / 4)])
    model = f"{MODEL}{' + extra' * numeric}; continuous: d"
    result = lca.effect(model, data, "x", "c", outcome="d", **EXACT, se="none")
    # With a numeric item, the error matrix is simulated.
    tolerance = 2e-3 if numeric else 1e-5
    np.testing.assert_allclose(result.probabilities["estimate"], risks.mean(0), atol=tolerance)


def test_answering_that_is_curved_in_a_confounder():
    patterns, given = pattern_probabilities(LOGITS)
    parts, truth = [], 0
    for c, z in product((-1, 0, 1), (0, 1)):
        sizes, answers = softmax([1.0, z * c**2, 0.0]), expit(1.5 - 2 * c**2)
        truth += (2 * z - 1) * sizes / 3
        table = pd.DataFrame(patterns, columns=ITEMS).assign(f=5000 * answers * sizes @ given)
        parts += [
            table.assign(c=c, z=z),
            pd.DataFrame({"c": [c], "z": z, "f": 5000 * (1 - answers)}),
        ]
    result = lca.effect(MODEL, pd.concat(parts), "z", "c", dif="declared", **EXACT)
    found = result.effects.query("contrast == 'difference'")["estimate"]
    np.testing.assert_allclose(found, truth, atol=1e-5)
    assert result.settings["added_terms"]["answering"] == ["C(c)"]
