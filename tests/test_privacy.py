"""By default, nothing that is saved, printed or reported holds a person's value."""

import json
import re

import numpy as np
import pandas as pd
import pytest

import causalca as lca

MODEL = "c(3) =~ y0 + y1 + y2 + y3 + y4 + y5"
ANALYSES = {
    "fit": lambda data: lca.fit(
        f"{MODEL}; c ~ income; cost ~ c", data, weights="weight", cluster="site", starts=6
    ),
    "effect": lambda data: lca.effect(MODEL, data, "z", "income", truncate=0.05, starts=6),
    "class treatment": lambda data: lca.effect(
        MODEL, data, "c", "income", outcome="cost", starts=6
    ),
    "mediation": lambda data: lca.mediate(
        MODEL, data, "z", mediator="cost", outcome="c", confounders="income", starts=6
    ),
}


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 600
    classes = rng.integers(0, 3, n)
    chances = np.array([[0.1] * 6, [0.9] * 6, [0.9] * 3 + [0.1] * 3])[classes]
    columns = {f"y{j}": (rng.random(n) < chances[:, j]) * 1 for j in range(6)}
    columns |= {
        "z": rng.integers(0, 2, n),
        "income": rng.lognormal(10, 0.5, n),
        "cost": rng.normal(5000 + 300 * classes, 500),
        "weight": rng.uniform(700, 2000, n),
        "site": [f"SECRET site {i % 30}" for i in range(n)],
    }
    return pd.DataFrame(columns, [f"SECRET person {i}" for i in range(n)])


@pytest.mark.parametrize("analysis", ANALYSES)
def test_no_value_can_be_read_back(analysis, data, tmp_path):
    result = ANALYSES[analysis](data)
    result.save(tmp_path / "a.json")
    result.report(tmp_path / "a.md", [])
    text = json.dumps(result.to_dict()) + "".join(f.read_text("utf-8") for f in tmp_path.iterdir())
    assert "SECRET" not in text

    numbers = np.unique([float(x) for x in re.findall(r"\d+\.\d+(?:e[-+]\d+)?", text)])
    values = data[["income", "cost", "weight"]].to_numpy().ravel()
    # Covariates are scaled by the distance of the farthest person from their mean.
    income = data["income"]
    scales = 1 / (
        income.max() - np.array([income.mean(), np.average(income, weights=data["weight"])])
    )
    assert not np.isclose(numbers[:, None], [*values, *scales], rtol=1e-10, atol=0).any()


def test_a_slope_at_a_boundary_does_not_depend_on_the_most_extreme_person(data, tmp_path):
    """The direction's length comes from the covariate's scale, which must be coarse."""
    rng, first = np.random.default_rng(1), data[[f"y{j}" for j in range(6)]].sum(axis=1) <= 2
    dose = np.where(first, 0, rng.gamma(4, 5, len(data)) * (rng.random(len(data)) < 0.4))
    with pytest.warns(lca.FitWarning, match="Separation"):
        fit = lca.fit(f"{MODEL}; c ~ dose", data.assign(dose=dose), starts=6)
    fit.save(tmp_path / "a.json")
    (direction,) = json.loads((tmp_path / "a.json").read_text())["result"]["boundary"]
    slopes = np.sort(np.abs(direction))[-2:]  # the rest are 0
    centre = np.unique(dose).mean()
    scale = np.sqrt(1 / (slopes**2).sum() - centre**2)
    assert centre + scale != pytest.approx(dose.max(), rel=1e-3)


def test_the_constant_for_a_question_that_does_not_apply_is_no_ones_answer(data, tmp_path):
    asked = data.assign(income=data["income"].where(data["z"] == 1))
    with pytest.warns(lca.FitWarning, match="does not apply"):
        fit = lca.fit(f"{MODEL}; c ~ z + income", asked, starts=6)
    (rule,) = fit.settings["not_applicable"]
    assert rule["value"] not in set(asked["income"])
    assert abs(rule["value"] - asked["income"].median()) < asked["income"].std()
    fit.save(tmp_path / "a.json")
    np.testing.assert_allclose(lca.load(tmp_path / "a.json").posterior(asked), fit.posterior())
