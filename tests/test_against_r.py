"""Against R's glm, nnet, survey and mice. The answers come from tests/r/expected.R."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from shared_files import COLLEGE, COLLEGE_CONFOUNDERS, COLLEGE_DESIGN, study

import causalca as lca

R = json.loads((Path(__file__).parent / "r" / "expected.json").read_text())
INFERENCE = ["estimate", "se", "lower", "upper"]


@pytest.fixture(scope="module")
def college():
    return study("nhanes_college")


def assert_same(ours, theirs, columns):
    for column in columns:
        np.testing.assert_allclose(
            ours[column], theirs[column], rtol=1e-5, atol=1e-8, err_msg=column
        )


def coefficients(fit, response, terms):
    """The logits of a one-class model, named and ordered as in R."""
    table = fit.coefficients[fit.coefficients["response"] == response]
    return table.set_index(table["term"].replace("c[1]", "Intercept")).loc[terms]


def weighted(data, treatment, terms, **options):
    options |= {"terms": "declared", "dif": "declared", "se": "none"}
    return lca.effect(COLLEGE, data, treatment, terms, **options)


def assert_scores(score, data, digest):
    """The deciles, the mean, and a sum that changes if a score is given to the wrong person."""
    ours = [*score.quantile(np.linspace(0, 1, 11)), score.mean(), score @ np.cos(data["id"]) / 100]
    np.testing.assert_allclose(ours, digest, rtol=0, atol=1e-6)


@pytest.mark.parametrize("case", R["propensity"], ids="{0[terms]}, {0[link]}, {0[weights]}".format)
def test_propensity_scores_match_glm(college, case):
    result = weighted(college, "college", case["terms"], link=case["link"], weights=case["weights"])
    assert_scores(result.propensity["score"], college, case["digest"])


def test_an_interaction_of_factors_without_main_effects_matches_glm(college):
    result = weighted(college, "college", "age + sex:cycle")
    assert_scores(result.propensity["score"], college, R["cells"])


@pytest.mark.parametrize("case", R["three_arms"], ids="{0[weights]}".format)
def test_scores_of_three_arms_match_multinom(college, case):
    result = weighted(college, "cycle", case["terms"], weights=case["weights"])
    for arm, digest in case["digests"].items():
        assert_scores(result.propensity[f"score[{arm}]"], college, digest)


@pytest.mark.parametrize("case", R["balance"], ids=["plain", "survey", "survey att"])
def test_balance_matches_survey(college, case):
    options = case["roles"] | {"estimand": case["estimand"]}
    table = weighted(college, "college", COLLEGE_CONFOUNDERS, **options).balance
    table = table[table["confounder"].isin(college.columns)]  # without the unbalanced products
    for stage in ("before", "after"):
        ours, theirs = table.copy(), dict(case[stage])
        ours.columns = ours.columns.str.removesuffix(f"_{stage}")
        for label in ("confounder", "level"):
            assert [None if pd.isna(x) else x for x in ours[label]] == theirs.pop(label)
        assert_same(ours, theirs, theirs)


@pytest.mark.parametrize("people", ["everyone", "no items", "no weight"])
@pytest.mark.parametrize("design", R["surveys"])
class TestDesigns:
    """A domain is analysed by blanking the others' items, or by giving them a weight of 0."""

    @pytest.fixture
    def case(self, college, design, people):
        roles = R["surveys"][design]["roles"] | {"se": "linearized"}
        if people == "everyone":
            return college, roles, R["surveys"][design]["everyone"]
        inside = college.eval("race_ethnicity == 'Hispanic' and sex == 'female' and age < 32")
        if people == "no items":
            data = college.assign(**college[["alcohol", "cigarettes"]].where(inside))
        else:
            data = college.assign(w=inside * college.get(roles.get("weights"), 1.0))
            roles = roles | {"weights": "w"}
        return data, roles, R["surveys"][design]["domain"]

    def test_shares_match_svymean(self, case):
        data, roles, theirs = case
        profiles = lca.fit("c(1) =~ alcohol", data, **roles).profiles.set_index("category")
        assert_same(profiles.loc[theirs["shares"]["category"]], theirs["shares"], INFERENCE)

    def test_regression_matches_svyglm(self, case):
        data, roles, theirs = case
        fit = lca.fit("c(1) =~ cigarettes; cigarettes ~ age + college + born_in_us", data, **roles)
        ours = coefficients(fit, "cigarettes", theirs["regression"]["term"])
        assert_same(ours, theirs["regression"], [*INFERENCE, "p"])


@pytest.mark.parametrize("estimand", R["differences"])
def test_effect_on_a_perfectly_measured_class_matches_svyglm(college, estimand):
    scores = weighted(college, "college", COLLEGE_CONFOUNDERS, **COLLEGE_DESIGN).propensity["score"]
    smokes = college["cigarettes"] == "yes"
    data = college.assign(a=smokes, b=smokes, c=smokes, score=scores)
    options = COLLEGE_DESIGN | {"scores": "score", "estimand": estimand, "dif": "declared"}
    options["se"] = "linearized"
    effects = lca.effect(
        "smoker(2) =~ a + b + c", data, "college", terms="declared", **options
    ).effects
    ours = effects.set_index(["latent_class", "contrast"]).loc[2, "difference"]
    assert_same(ours, R["differences"][estimand], ["estimate", "se", "p"])


def lottery(data, multiplier):
    """A number from 0 to 1 for each person, the same as in R."""
    return data["id"] ** 2 % 10007 * multiplier % 10007 / 10007


def with_holes(data):
    """Missing at random, by the outcome and by age and sex, so that complete cases mislead."""
    ill = data["arthritis"] == "yes"
    rules = {
        "bmi": (1234, ill == (data["age"] < 55)),
        "ever_smoked": (2345, ill == (data["sex"] == "male")),
        "education": (3456, ill),
    }
    return data.assign(
        **{
            name: data[name].mask(lottery(data, multiplier) < np.where(often, 0.6, 0.15))
            for name, (multiplier, often) in rules.items()
        }
    )


def gaps_from_mice(data, case, imputations):
    """In estimates and standard errors, each in units of the Monte Carlo error of two runs.

    One run's estimate has the variance B / m, and its log standard error lambda^2 / (2 (m - 1)).
    """
    model = "c(1) =~ arthritis; arthritis ~ age + sex + income + bmi + ever_smoked + education"
    assert data[list(case["missing"])].isna().sum().to_dict() == case["missing"]
    theirs, m = pd.DataFrame(case["pooled"]).set_index("term"), case["m"]
    fit = lca.fit(model, data, imputations=imputations, se="hessian")
    ours = coefficients(fit, "arthritis", theirs.index)
    return (
        (ours["estimate"] - theirs["estimate"]) / np.sqrt(2 * theirs["between"] / m),
        np.log(ours["se"] / theirs["se"]) / (theirs["lambda"] / np.sqrt(m - 1)),
    )


@pytest.mark.parametrize(("name", "prepare"), [("shipped", pd.DataFrame), ("holes", with_holes)])
def test_imputation_matches_mice(name, prepare):
    case = R["imputation"][name]
    estimates, errors = gaps_from_mice(prepare(lca.example("arthritis")), case, case["m"])
    assert estimates.abs().max() < 3.5
    assert errors.abs().max() < 3.5


def test_complete_cases_would_not_match_mice():
    data = with_holes(lca.example("arthritis"))
    estimates, errors = gaps_from_mice(data, R["imputation"]["holes"], imputations=0)
    assert estimates.abs().max() > 20
    assert errors.abs().max() > 20


@pytest.mark.parametrize(
    ("name", "options"),
    [("clustered", {"cluster": "group", "se": "linearized"}), ("large_sample", {"se": "hessian"})],
)
def test_pooling_matches_mice(name, options):
    small = lca.example("arthritis").head(120).assign(group=lambda data: data["id"] % 12)
    absent = small["income"].isna() | (small["id"] % 3 == 0)
    frames = [
        small.assign(income=small["income"].mask(absent, 5 * lottery(small, 1000 * j + 7)))
        for j in range(1, 6)
    ]
    fit = lca.fit("c(1) =~ arthritis; arthritis ~ age + income", frames, **options)
    theirs = R["rubin"][name]
    assert_same(coefficients(fit, "arthritis", theirs["term"]), theirs, [*INFERENCE, "p"])
