"""College and substance use in NHANES, against figures from a separate implementation."""

import pytest
from shared_files import COLLEGE, COLLEGE_CONFOUNDERS, COLLEGE_DIF, study

import causalca as lca

AS_IN_THE_PAPER = {"dif": "declared", "step_one": "unweighted", "terms": "declared"}
ESTIMATORS = [("three-step", "proportional"), ("three-step", "modal"), ("naive", "modal")]


@pytest.fixture(scope="module")
def college():
    return study("nhanes_college")


def on_class_2(result):
    return result.effects.set_index(["latent_class", "contrast"]).loc[2, "difference"]


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize(
    ("model", "loglik", "parameters", "size", "effects"),
    [
        (COLLEGE, -10200.236, 13, 0.331, [-0.1205, -0.1356, -0.1436]),
        (COLLEGE_DIF, -10112.913, 16, 0.340, [-0.0739, -0.0901, -0.1387]),
    ],
    ids=["no DIF", "DIF"],
)
def test_every_seed_gives_the_table(college, model, loglik, parameters, size, effects, seed):
    options = AS_IN_THE_PAPER | {"confounders": COLLEGE_CONFOUNDERS, "seed": seed, "se": "none"}
    for (method, assignment), effect in zip(ESTIMATORS, effects, strict=True):
        result = lca.effect(
            model, college, "college", method=method, assignment=assignment, **options
        )
        fit = result.measurement
        assert fit.loglik == pytest.approx(loglik, abs=0.001)
        assert fit.n_parameters == parameters
        assert fit.sizes["estimate"][1] == pytest.approx(size, abs=0.0005)
        assert on_class_2(result)["estimate"] == pytest.approx(effect, abs=0.0005)


def test_estimating_the_scores_narrows_the_standard_error(college):
    estimated = lca.effect(COLLEGE_DIF, college, "college", COLLEGE_CONFOUNDERS, **AS_IN_THE_PAPER)
    scored = college.assign(score=estimated.propensity["score"])
    known = lca.effect(COLLEGE_DIF, scored, "college", scores="score", **AS_IN_THE_PAPER)
    for result, se in [(estimated, 0.0198), (known, 0.0220)]:
        assert on_class_2(result)["estimate"] == pytest.approx(-0.0739, abs=0.0005)
        assert on_class_2(result)["se"] == pytest.approx(se, rel=0.03)


def test_default_settings_find_the_two_items(college):
    searched = lca.effect(COLLEGE, college, "college", COLLEGE_CONFOUNDERS)
    assert sorted(searched.dif["item"]) == ["alcohol", "cigarettes"]
    result = lca.effect(COLLEGE, college, "college", COLLEGE_CONFOUNDERS, terms="declared")
    assert sorted(result.dif["item"]) == ["alcohol", "cigarettes"]
    assert result.settings["step_one"] == "weighted"
    assert on_class_2(result)["estimate"] == pytest.approx(-0.0818, abs=0.0005)
