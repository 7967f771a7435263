"""Full standard errors against the infinitesimal jackknife, taken by finite differences.

An estimate's derivative in a row's frequency is that row's influence, whatever steps lie between.
Its variance along a few random directions checks every cross-derivative of the stack at once.
"""

import numpy as np
import pandas as pd
import pytest
from populations import MODEL, ON_3_AND_6, mediation_population, treatment_population

import causalca as lca
from causalca.classes import planning
from causalca.inference import sandwich

C2 = {"c2_values": (-1, 1), "n": 2000}
FROM_TREATMENT = {"dif": lambda z, c1, c2: z * ON_3_AND_6, "skips": lambda z, c1, c2: 0.2 * z, **C2}
CONTINUOUS = {"dif": lambda z, c1, c2: c2 * ON_3_AND_6 / 2, "c2_values": np.linspace(-1, 1, 13)}


def check_influence(monkeypatch, analyse, data):
    """`analyse(data, se)` returns a table of estimates."""
    direction = np.random.default_rng(0).normal(size=len(data))
    moved = [analyse(data.assign(f=data["f"] * (1 + h * direction)), "none") for h in (1e-3, -1e-3)]
    expected = (moved[0]["estimate"] - moved[1]["estimate"]) / 2e-3
    total_variance = sandwich.total_variance

    def along_direction(sample, terms, width):
        """In place of the meat, the square of the terms' total along the direction."""
        total = (sample.frequencies * direction[sample.rows]) @ terms(np.arange(len(sample)))[0]
        return np.outer(total, total), total_variance(sample, terms, width)[1]

    monkeypatch.setattr(sandwich, "total_variance", along_direction)
    found = analyse(data, "full")["se"]
    np.testing.assert_allclose(found, expected.abs(), atol=2e-3 * expected.abs().max())


def effect_of(model, table="probabilities", **options):
    def analyse(data, se):
        shared = {"frequencies": "f", "dif": "declared", "starts": 16, "se": se}
        return getattr(lca.effect(model, data, "z", "c1 + c2", **shared, **options), table)

    return analyse


METHODS = [
    {"method": "one-step"},
    {"method": "two-step"},
    {"method": "three-step"},
    {"method": "three-step", "assignment": "modal"},
    {"method": "bch"},
    {"method": "bch", "assignment": "modal"},
    {"method": "naive"},
]
ESTIMATORS = [{"adjust": adjust, **each} for adjust in ("ipw", "regression") for each in METHODS]
ESTIMATORS += [{"adjust": "aipw"}, {"adjust": "aipw", "outcome_model": "c1"}]
ESTIMATORS += [{"adjust": "aipw", "propensity_model": "c1"}, {"link": "probit"}]
ESTIMATORS += [{"step_one": "unweighted"}]


@pytest.mark.parametrize("estimand", ["ate", "att"])
@pytest.mark.parametrize("options", ESTIMATORS, ids=str)
def test_effect_under_dif_from_the_treatment(monkeypatch, options, estimand):
    analyse = effect_of(f"{MODEL}; y3 + y6 ~ z", estimand=estimand, **options)
    check_influence(monkeypatch, analyse, treatment_population(**FROM_TREATMENT)[0])


@pytest.mark.parametrize("options", [{}, {"method": "bch"}, {"adjust": "aipw"}], ids=str)
def test_effect_with_model_implied_errors(monkeypatch, options):
    """Some people answer only one item, which leaves BCH to lean on the model for them."""
    monkeypatch.setattr(planning, "_MOST_GROUPS", 0)
    data = treatment_population(**CONTINUOUS)[0]
    few = data.assign(**dict.fromkeys(["y2", "y3", "y4", "y5", "y6"], np.nan), f=data["f"] / 4)
    analyse = effect_of(f"{MODEL}; y3 + y6 ~ c2", **options)
    check_influence(monkeypatch, analyse, pd.concat([data, few], ignore_index=True))


def test_three_arms(monkeypatch):
    data = treatment_population(arms=lambda c1, c2: [0, c1 + c2 / 2, -c2 / 2], **C2)[0]
    check_influence(monkeypatch, effect_of(MODEL, treated=2, estimand="att"), data)


@pytest.mark.parametrize("missing", [False, True])
def test_effects_on_items(monkeypatch, missing):
    analyse = effect_of(f"{MODEL}; y3 + y6 ~ z", "item_effects", item_effects=True)
    data = treatment_population(**FROM_TREATMENT)[0]
    skipped = data.assign(y3=np.nan, f=data["f"] * (0.2 + data["z"] * (data["y1"] == 1)))
    check_influence(
        monkeypatch, analyse, pd.concat([data, *[skipped] * missing], ignore_index=True)
    )


@pytest.mark.parametrize("options", METHODS, ids=str)
@pytest.mark.parametrize("table", ["effects", "paths"])
def test_mediation(monkeypatch, options, table):
    model, data, _ = mediation_population(3, 2, dif=0.5)

    def analyse(data, se):
        shared = {"frequencies": "f", "dif": "declared", "starts": 16, "se": se}
        text = f"{model}; m0 + o0 ~ z"
        result = lca.mediate(text, data, "z", mediator="m", confounders="c", **shared, **options)
        return getattr(result, table)

    check_influence(monkeypatch, analyse, data)


@pytest.mark.parametrize("options", METHODS, ids=str)
@pytest.mark.parametrize("table", ["coefficients", "sizes"])
def test_fit(monkeypatch, options, table):
    def analyse(data, se):
        model = f"{MODEL}; x ~ z + c1 + c2; y3 + y6 ~ z; y1 ~~ y2"
        return getattr(lca.fit(model, data, frequencies="f", se=se, starts=16, **options), table)

    check_influence(monkeypatch, analyse, treatment_population(**FROM_TREATMENT)[0])
