"""A confounder's rare category, all of whose people are in one arm, does not stop an analysis."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import causalca as lca

pytestmark = pytest.mark.filterwarnings("ignore::causalca.FitWarning")

MODEL = "use(3) =~ a + b + c + d + e + f"
OPTIONS = {"dif": "declared", "terms": "declared", "jobs": 1}
PROFILES = np.array([[0.1] * 6, [0.85] * 3 + [0.15] * 3, [0.9] * 6])


def survey(rare: int, n: int = 1500) -> pd.DataFrame:
    """The first `rare` people are untreated, and alone in their region."""
    rng = np.random.default_rng(3)
    x = rng.normal(size=n)
    z = (rng.random(n) < expit(0.6 * x)).astype(int)
    z[:rare] = 0
    logits = np.column_stack([np.zeros(n), -0.5 + 0.4 * x + 0.3 * z, -1.2 + 0.7 * x + 0.6 * z])
    classes = (logits + rng.gumbel(size=(n, 3))).argmax(1)
    data = pd.DataFrame(rng.random((n, 6)) < PROFILES[classes], columns=[*"abcdef"]).astype(int)
    region = np.where(np.arange(n) < rare, "island", rng.choice(["north", "south"], n))
    return data.assign(x=x, z=z, region=region, income=classes + rng.normal(size=n))


def differences(result) -> np.ndarray:
    return result.effects.query("contrast == 'difference'")[["estimate", "se"]].to_numpy()


@pytest.mark.parametrize("adjust", ["ipw", "regression", "aipw"])
def test_three_people_move_an_effect_by_no_more_than_their_share(adjust):
    data = survey(3)
    everyone, rest = (
        lca.effect(MODEL, rows, "z", "x + region", adjust=adjust, **OPTIONS)
        for rows in (data, data[3:])
    )
    assert everyone.n == len(data)
    assert any("3 people have next to no chance" in str(each) for each in everyone.warnings)
    np.testing.assert_allclose(differences(everyone), differences(rest), atol=3 / (len(data) / 2))


def test_mediation_passes_too():
    data, roles = survey(3), {"treatment": "z", "mediator": "use", "outcome": "income"}
    everyone, rest = (
        lca.mediate(MODEL, rows, confounders="x + region", **roles, **OPTIONS)
        for rows in (data, data[3:])
    )
    np.testing.assert_allclose(differences(everyone), differences(rest), atol=0.01)


def test_no_replicate_fails_when_it_misses_the_one_counterpart():
    data = survey(4)
    data.loc[0, "z"] = 1
    result = lca.effect(MODEL, data, "z", "x + region", se="bootstrap", replicates=20, **OPTIONS)
    assert result.settings["failed_replicates"] == 0


@pytest.mark.parametrize(("rare", "weight"), [(60, 1), (3, 20)])
def test_a_category_that_could_bias_the_effect_is_an_error(rare, weight):
    data = survey(rare)
    data["weight"] = np.where(data["region"] == "island", weight, 1)
    with pytest.raises(lca.EstimationError, match="do not overlap on 'region'"):
        lca.effect(MODEL, data, "z", "x + region", weights="weight", **OPTIONS)
