"""Fits against the results that Mplus and Latent GOLD printed for the same data."""

from dataclasses import replace
from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax
from shared_files import reference

import causalca as lca

LOGLIK, PROBABILITY, SE = 0.002, 0.005, 0.02
MPLUS_ROUNDING, LATENT_GOLD_ROUNDING = 0.0005, 0.00005

BULLY = "report_dis + report_race + report_sex + counselors_fte + psych_fte + law_fte"
ELS = "bys87a + bys87c + bys87f + bys89a + bys89b + bys89l + bys89r + bys89u"
CHEATING = "lieexam + liepaper + fraud + copyexam"
MATHS = "enjoy + useful + logical + job + adult"
GRADE_7_MATHS = "ab39a + ab39h + ab39i + ab39k + ab39l"
GRADE_7 = "ab39m + ab39t + ab39u + ab39w + ab39x"
GRADE_10 = "ga33a + ga33h + ga33i + ga33k + ga33l"
ANXIETY = "enjoym + goodm + undrstdm + nervousm + scaredm"
PISA = "broad_interest + enjoyment + instrumental_mot + self_efficacy"
THREE_STEP = {"method": "three-step", "assignment": "modal", "se": "robust"}


def assert_probabilities(ours, printed):
    np.testing.assert_allclose(ours, printed, rtol=0, atol=PROBABILITY)


def assert_errors(ours, printed, rounding=MPLUS_ROUNDING):
    np.testing.assert_allclose(ours, printed, rtol=SE, atol=rounding)


def assert_logits(fit, contrasts, printed, rounding=MPLUS_ROUNDING):
    """Each contrast is {name in `vcov`: sign}, and stands for one printed parameter.

    A slope has no probability scale, so logits must agree to a hundredth of a standard error.
    """
    vcov = fit.vcov
    assert set().union(*contrasts) <= set(vcov.index)
    matrix = pd.DataFrame(contrasts, columns=vcov.index).fillna(0).to_numpy(float)
    estimate, se = pd.DataFrame(printed)[["est", "se"]].to_numpy().T
    gap = np.abs(matrix @ fit.coefficients["estimate"].to_numpy() - estimate)
    np.testing.assert_array_less(gap, 0.01 * se + rounding)
    assert_errors(np.sqrt(np.diag(matrix @ vcov.to_numpy() @ matrix.T)), se, rounding)


def zero_weights(fit):
    return sum(count for reason, count in fit.left_out.items() if "weight of 0" in reason)


def assert_likelihood(fit, printed):
    if zero_weights(fit):  # Mplus counts those people in n, and scales the weights to it
        n = fit.n + zero_weights(fit)
        fit = replace(fit, n=n, loglik=fit.loglik * n / fit.n)
    assert (fit.n, fit.n_parameters) == (printed["n"], printed["n_parameters"])
    assert fit.loglik == pytest.approx(printed["loglik"], abs=LOGLIK)
    criteria = [printed["aic"], printed["bic"], printed.get("sabic") or printed["abic"]]
    assert list(fit.statistics[["aic", "bic", "sabic"]]) == pytest.approx(criteria, abs=2 * LOGLIK)


def by_class(table, variable, column="estimate"):
    """A column of `sizes` or `profiles`, with a row for each class in the order of its number."""
    classes = table[table["variable"] == variable].groupby("latent_class")
    return np.array([rows[column] for _, rows in classes])


def matched(fit, variable, profiles, first):
    """The fit with each class numbered as the nearest printed one, and `first` as the reference."""
    distance = np.abs(profiles[:, None] - by_class(fit.profiles, variable)).sum(2)
    ours = np.roll(linear_sum_assignment(distance)[1], 1 - first)
    printed = np.roll(np.arange(len(profiles)), 1 - first)
    names = dict(zip((ours + 1).tolist(), (printed + 1).tolist(), strict=True))
    return fit.relabel(names, variable)


def mplus_profiles(printed, key="prob"):
    classes = printed["item_probabilities"].values()
    return np.array([np.concatenate([item[key] for item in items.values()]) for items in classes])


def as_mplus(fit, printed, variable="c"):
    profiles = mplus_profiles(printed)
    return matched(fit, variable, profiles, first=len(profiles))


def assert_items(fit, printed, variable="c"):
    p, se = (by_class(fit.profiles, variable, column) for column in ("estimate", "se"))
    assert_probabilities(p, mplus_profiles(printed))
    assert_errors(se, mplus_profiles(printed, "se"))

    # Thresholds show the same standard errors to more digits. With two or three categories, they
    # are the logits of the first and the last.
    categories = by_class(fit.profiles, variable, "category")
    ends = categories != 1
    thresholds = pd.DataFrame(row for row in printed["parameters"] if row["kind"] == "threshold")
    free = thresholds["se"].to_numpy() > 0
    assert list(by_class(fit.profiles, variable, "boundary")[ends]) == list(~free)
    p, se = p[ends][free], se[ends][free]
    assert_errors(se / (p * (1 - p)), thresholds["se"][free])


def assert_structure(fit, parameters, rounding=MPLUS_ROUNDING):
    def name(row):
        variable, level = row.get("lhs", row["name"]).split("#")
        term = row["name"] if row["kind"] == "slope" else "Intercept"
        term = "{}[{}]".format(*term.split("#")) if "#" in term else term
        return f"{variable}[{level}] ~ {term}"

    rows = [row for row in parameters if row["block"] in ("structural", "reference class last")]
    assert len(rows) == fit.coefficients["response"].isin(fit.sizes["variable"]).sum()
    assert_logits(fit, [{name(row): 1} for row in rows], rows, rounding)


def error_table(fit, column):
    return fit.errors.pivot(index="latent_class", columns="assigned", values=column).to_numpy()


def assert_mplus_classification(fit, printed):
    average = np.array(printed["average_posterior_modal_row_by_class_col"])
    assert_probabilities(error_table(fit, "posterior").T, average)
    errors = printed["classification_probs_class_row_by_modal_col"]
    assert_probabilities(error_table(fit, "probability"), errors)
    table = fit.classification.sort_values("latent_class")
    assert_probabilities(table["average_posterior"], average.diagonal())
    assert_probabilities(table["assigned"], np.divide(printed["modal_counts"], printed["n"]))


def assert_latent_gold_statistics(fit, printed):
    assert_likelihood(fit, printed)
    criteria = [printed[name] for name in ("aic3", "caic", "awe", "icl_bic")]
    assert list(fit.statistics[["aic3", "caic", "awe", "icl"]]) == pytest.approx(
        criteria, abs=0.005
    )
    assert fit.statistics["entropy_r2"] == pytest.approx(printed["entropy_r2"], abs=0.0001)
    assert_probabilities(by_class(fit.sizes, "x").ravel(), printed["class_sizes"])
    people = printed["classification_table_modal_class_row_by_assigned_col"]
    np.testing.assert_allclose(error_table(fit, "people"), people, atol=0.005)


@pytest.mark.parametrize(
    ("case", "run", "model", "weights"),
    [
        ("mplus-binary-bully", None, f"c(3) =~ {BULLY}", None),
        ("mplus-ordinal-bvr-ug76", None, "c(2) =~ u1 + u2 + u3 + u4", None),
        (
            "mplus-onestep-covariates-lsay",
            None,
            f"c(4) =~ {GRADE_7_MATHS} + {GRADE_7}; c ~ female + minority + mathg7",
            None,
        ),
        ("mplus-weights-els", None, f"c(4) =~ {ELS}", "f3bytscwt"),
        ("mplus-r3step-du3step-cheating", "covariate", f"c(2) =~ {CHEATING}", None),
        ("mplus-ml3-covariate-distal-lsay", "step1", f"c(4) =~ {MATHS}", None),
        ("mplus-bch-two-distals-lsay", "step1", f"c(4) =~ {ANXIETY}", None),
        ("mplus-ml3-mediation-paths-lsay", "step1_wave1", f"c(4) =~ {GRADE_7}", None),
        ("mplus-ml3-mediation-paths-lsay", "step1_wave2", f"c(4) =~ {GRADE_10}", None),
    ],
    ids=["bully", "ug76", "covariates", "els", "cheating", "maths", "anxiety", "wave1", "wave2"],
)
def test_one_step_matches_mplus(case, run, model, weights):
    data, expected = reference(case)
    printed = expected[run] if run else expected
    fit = as_mplus(lca.fit(model, data, weights=weights, se="robust"), printed)
    assert_likelihood(fit, printed)
    assert fit.statistics["entropy"] == pytest.approx(printed["entropy"], abs=0.001)
    assert_probabilities(by_class(fit.sizes, "c").ravel(), printed["class_sizes"])
    assert_items(fit, printed)
    assert_structure(fit, printed["parameters"])
    assert_mplus_classification(fit, printed)


ENUMERATED = {
    "bully": ("mplus-binary-bully", BULLY, None),
    "els": ("mplus-weights-els", ELS, "f3bytscwt"),
    "pisa": ("mplus-lpa-pisa", PISA, None),
}


@cache
def enumeration(name):
    case, items, weights = ENUMERATED[name]
    data, expected = reference(case)
    printed = {int(k): row for k, row in expected["enumeration"].items()}
    return lca.compare(f"c =~ {items}", data, list(printed), weights=weights, se="none"), printed


@pytest.mark.parametrize("name", ENUMERATED)
def test_enumeration_matches_mplus(name):
    comparison, printed = enumeration(name)
    for row in comparison.table.itertuples():
        own = printed[row.classes]
        assert_likelihood(comparison.fits[row.classes], own)
        assert row.n_parameters == own["n_parameters"]
        fit = comparison.fits[row.classes]
        assert [row.aic, row.bic, row.sabic] == list(fit.statistics[["aic", "bic", "sabic"]])
        if row.classes > 1:
            assert row.entropy == pytest.approx(own["entropy"], abs=0.001)
            assert row.lr * own["n"] / fit.n == pytest.approx(
                own["tests"]["vlmr"]["lr"], abs=2 * LOGLIK
            )
            if name != "els":  # with survey weights the two differ
                assert row.vlmr_p == pytest.approx(own["tests"]["vlmr"]["p"], abs=0.0002)


def assert_whole_table(row, tests):
    assert row["df"] == tests["pearson"]["df"]
    for ours, name in {"pearson": "pearson", "g_squared": "likelihood_ratio"}.items():
        assert row[ours] == pytest.approx(tests[name]["value"], abs=0.005)
        assert row[f"{ours}_p"] == pytest.approx(tests[name]["p"], abs=0.0005)


@pytest.mark.parametrize("classes", range(2, 7))
def test_fit_to_a_table_with_missing_items_matches_mplus(classes):
    comparison, printed = enumeration("bully")
    assert_whole_table(comparison.table.iloc[classes - 1], printed[classes]["tests"])


@pytest.mark.parametrize("name", ["bully", "els"])
def test_likelihood_ratio_fit_falls_by_twice_the_gain_in_likelihood(name):
    """Mplus's does not where it leaves cells out, so those rows are not compared with it."""
    table = enumeration(name)[0].table
    np.testing.assert_allclose(-np.diff(table["g_squared"]), table["lr"][1:], atol=1e-4)


@pytest.mark.parametrize(
    ("case", "run", "items", "classes"),
    [
        ("mplus-ordinal-bvr-ug76", None, "u1 + u2 + u3 + u4", 2),
        ("mplus-r3step-du3step-cheating", "covariate", CHEATING, 2),
        ("mplus-ml3-covariate-distal-lsay", "step1", MATHS, 4),
        ("mplus-bch-two-distals-lsay", "step1", ANXIETY, 4),
        ("mplus-ml3-mediation-paths-lsay", "step1_wave1", GRADE_7, 4),
        ("mplus-ml3-mediation-paths-lsay", "step1_wave2", GRADE_10, 4),
    ],
    ids=["ug76", "cheating", "maths", "anxiety", "wave1", "wave2"],
)
def test_fit_to_the_whole_table_matches_mplus(case, run, items, classes):
    data, expected = reference(case)
    tests = (expected[run] if run else expected)["tests"]
    row = lca.compare(f"c =~ {items}", data, [classes], se="none").table.iloc[0]
    assert_whole_table(row, tests)
    if "vlmr" in tests:
        assert row["lr"] == pytest.approx(tests["vlmr"]["lr"], abs=2 * LOGLIK)


def test_bivariate_residuals_match_mplus():
    data, expected = reference("mplus-ordinal-bvr-ug76")
    table = lca.fit("c(2) =~ u1 + u2 + u3 + u4", data).residuals().query("not by_class")
    ours = table.sort_values(["item", "other"])["bvr"] * 4
    printed = [pair["pearson"] for pair in expected["tests"]["bivariate"]]
    np.testing.assert_allclose(ours, printed, atol=0.005)


def assert_latent_gold_tests(fit, data, printed):
    ours = lca.compare(fit, data, [2]).table.iloc[0][["df", "pearson", "g_squared"]]
    theirs = [printed["tests"][name] for name in ("df", "x_squared", "l_squared")]
    assert list(ours) == pytest.approx(theirs, abs=0.0005)


def latent_gold_contrast(term):
    """Latent GOLD prints an item's logit in class 1, and class 2's difference from it."""
    if term == "class2:intercept":
        return {"x[2] ~ Intercept": 1}
    if term.startswith("a*b|class"):
        return {f"a ~~ b[1:1] ~ x[{term[-1]}]": 1}
    item, effect = term.split(":")
    first, second = (f"{item}[1] ~ x[{k}]" for k in (1, 2))
    return {first: 1} if effect == "intercept" else {first: -1, second: 1}


@pytest.mark.parametrize(("run", "line"), [("independent", ""), ("dependent", "a ~~ b | x")])
def test_local_dependence_matches_latent_gold(run, line):
    data, expected = reference("lg-local-dependence")
    printed = expected[run]
    yes = np.array(list(printed["prob_yes"].values())).T
    profiles = np.stack([1 - yes, yes], axis=2).reshape(2, -1)
    fit = lca.fit(f"x(2) =~ a + b + c + e\n{line}", data, se="hessian")
    fit = matched(fit, "x", profiles, first=1)
    assert_latent_gold_statistics(fit, printed)
    assert_probabilities(by_class(fit.profiles, "x"), profiles)
    assert_latent_gold_tests(fit, data, printed)
    contrasts = [latent_gold_contrast(row["term"]) for row in printed["parameters"]]
    assert_logits(fit, contrasts, printed["parameters"], LATENT_GOLD_ROUNDING)


def test_three_step_matches_r3step():
    data, expected = reference("mplus-r3step-du3step-cheating")
    step_one, step_three = expected["covariate"], expected["covariate"]["r3step"]
    fit = as_mplus(lca.fit(f"c(2) =~ {CHEATING}; c ~ gpa", data, **THREE_STEP), step_one)
    assert fit.n == step_three["n"]
    assert_items(fit, step_one)
    assert_structure(fit, step_three["parameters"])


# In manual runs, Mplus is given the classification logits rounded to three decimals, so the
# log-likelihood of step three is not compared.


def test_three_step_matches_a_manual_run():
    data, expected = reference("mplus-ml3-covariate-distal-lsay")
    printed = expected["step3_covariate"]
    data["mothed"] -= data["mothed"].mean()
    fit = lca.fit(f"c(4) =~ {MATHS}; c ~ mothed", data, **THREE_STEP)
    fit = as_mplus(fit, expected["step1"])
    assert (fit.n, fit.n_parameters) == (printed["n"], printed["n_parameters"])
    assert list(fit.posterior().idxmax(axis=1)) == list(data["n"])
    assert_probabilities(fit.posterior()[[1, 2, 3, 4]], data.filter(like="cprob"))
    assert_probabilities(by_class(fit.sizes, "c").ravel(), printed["class_sizes"])
    assert_items(fit, expected["step1"])
    assert_structure(fit, printed["parameters"])


def test_three_step_with_two_class_variables_matches_a_manual_run():
    data, expected = reference("mplus-ml3-mediation-paths-lsay")
    printed, waves = expected["step3"], {"c1": "step1_wave1", "c2": "step1_wave2"}
    model = f"""
        c1(4) =~ {GRADE_7}
        c2(4) =~ {GRADE_10}
        c1 ~ sci_irt7 + female
        c2 ~ c1 + sci_irt7 + female
    """
    fit = lca.fit(model, data, **THREE_STEP)
    for variable, wave in waves.items():
        fit = as_mplus(fit, expected[wave], variable)
        assert_items(fit, expected[wave], variable)
        sizes = by_class(fit.sizes, variable).ravel()
        assert_probabilities(sizes, printed["class_sizes"][variable])
    assert (fit.n, fit.n_parameters) == (printed["n"], printed["n_parameters"])
    assert_structure(fit, printed["parameters"])
    assert_transitions(fit, data, printed)


def assert_transitions(fit, data, printed):
    """Mplus averages P(c2 | c1, covariates) over everyone; `transitions` over each class of c1."""
    rows = fit.coefficients.query("response in ['c1', 'c2']")
    data = data.dropna(subset=[name for name in data if name in set(rows["term"])])
    columns = {"Intercept": 1, **data, **{f"c1[{k + 1}]": np.eye(4)[k, :, None] for k in range(4)}}
    logits = {name: np.zeros((4, 4, len(data))) for name in ("c1", "c2")}
    for row in rows.itertuples():
        logits[row.response][:, row.level - 1] += row.estimate * np.asarray(columns[row.term])
    first, second = softmax(logits["c1"][0], 0), softmax(logits["c2"], 1)
    assert_probabilities(second.mean(2), printed["transitions_row_to_col"]["c1->c2"])
    joint = np.einsum("ar,abr->ab", first, second)
    ours = fit.transitions.pivot(index="source_class", columns="latent_class", values="estimate")
    np.testing.assert_allclose(ours, joint / joint.sum(1)[:, None], atol=0.001)


def test_transitions_with_invariance_match_mplus():
    data, printed = reference("mplus-lta-covariate-lsay")
    model = f"c1(4) =~ {GRADE_7}; c2(4) =~ {GRADE_10}; c1 == c2; c1 ~ female; c2 ~ c1 + female"
    profiles, errors = mplus_profiles(printed), mplus_profiles(printed, "se")
    fit = matched(lca.fit(model, data, se="robust"), "c1", profiles[:4], first=4)
    assert_likelihood(fit, printed)
    assert fit.statistics["entropy"] == pytest.approx(printed["entropy"], abs=0.001)
    for variable, rows in {"c1": slice(4), "c2": slice(4, 8)}.items():
        assert_probabilities(by_class(fit.profiles, variable), profiles[rows])
        assert_errors(by_class(fit.profiles, variable, "se"), errors[rows])
        assert_probabilities(
            by_class(fit.sizes, variable).ravel(), printed["class_sizes"][variable]
        )
    assert_structure(fit, printed["parameters"])
    assert_transitions(fit, data, printed)


def test_the_test_of_equal_associations_matches_latent_gold():
    data, expected = reference("lg-local-dependence")
    fits = (
        lca.fit(f"x(2) =~ a + b + c + e; a ~~ b {by}", data, se="hessian") for by in ("", "| x")
    )
    wald = lca.compare_nested(*fits).iloc[1]
    printed = expected["dependent"]["wald_equal_association"]
    assert [wald["statistic"], wald["df"]] == pytest.approx([printed["value"], 1], abs=0.0001)


def by_size(fit, sizes):
    """Two classes, numbered as they were printed."""
    return fit if sizes[0] > sizes[1] else fit.relabel({2: 1, 1: 2})


def scale_contrast(term, fit):
    """From the name of a parameter in Latent GOLD's output."""
    response, effect = term.split(":")
    if response == "class2":
        return {"x[2] ~ Intercept": 1}
    if "=" in response:
        return {"{}[{}] ~ Intercept".format(*response.split("=")): 1}
    if effect.startswith("variance"):
        by_class = f":x[{effect[-1]}]" if "|" in effect else ""
        return {f"{response}[variance] ~ Variance{by_class}": 1}
    level = fit.coefficients.query("response == @response and term == 'x[2]'")["level"].item()
    first, second = (f"{response}[{level}] ~ x[{k}]" for k in (1, 2))
    if effect == "z" or "|" in effect:
        return {f"{response}[{level}] ~ {'z' if effect == 'z' else f'x[{effect[-1]}]'}": 1}
    if first in fit.vcov.index:
        return {first: 1} if effect == "intercept" else {first: -1, second: 1}
    return {f"{response}[{level}] ~ Intercept" if effect == "intercept" else second: 1}


@pytest.mark.parametrize(
    ("case", "model"),
    [
        ("lg-counts", "x(2) =~ k1 + k2; count: k1 + k2"),
        ("lg-ordinal-adjacent", "x(2) =~ o1 + o2 + o3; ordinal: o1 + o2 + o3"),
        ("lg-direct-effect", "x(2) =~ y1 + y2 + y3 + y4; y3 ~ z"),
    ],
    ids=["counts", "ordinal", "direct-effect"],
)
def test_other_scales_match_latent_gold(case, model):
    data, printed = reference(case)
    fit = by_size(lca.fit(model, data, se="hessian"), printed["class_sizes"])
    assert_latent_gold_statistics(fit, printed)
    assert_errors(fit.sizes["se"], printed["class_sizes_se"], LATENT_GOLD_ROUNDING)
    contrasts = [scale_contrast(row["term"], fit) for row in printed["parameters"]]
    assert_logits(fit, contrasts, printed["parameters"], LATENT_GOLD_ROUNDING)
    if "means" in printed:
        means, errors = (np.transpose([*printed[key].values()]) for key in ("means", "means_se"))
        assert_probabilities(by_class(fit.profiles, "x"), means)
        assert_errors(by_class(fit.profiles, "x", "se"), errors, LATENT_GOLD_ROUNDING)
    if "item_probabilities" in printed:
        profiles = np.hstack([*printed["item_probabilities"].values()])
        assert_probabilities(by_class(fit.profiles, "x"), profiles)
        assert_latent_gold_tests(fit, data, printed)


PROFILES = "x(2) =~ y1 + y2 + y3 + y4; continuous: y1 + y2 + y3 + y4 | x"


def test_profiles_with_free_variances_match_latent_gold():
    data, expected = reference("lg-step3-ml-distal")
    fit, printed = lca.fit(PROFILES, data), expected["step1"]
    assert_latent_gold_statistics(fit, printed)
    values = dict(zip(fit.vcov.index, fit.coefficients["estimate"], strict=True))
    contrasts = [scale_contrast(row["term"], fit) for row in printed["parameters"]]
    ours = [sum(values[name] * sign for name, sign in each.items()) for each in contrasts]
    assert_probabilities(ours, [row["est"] for row in printed["parameters"]])


@pytest.mark.parametrize(("run", "line"), [("free", ""), ("equal", "continuous: y")])
def test_a_distal_outcome_matches_latent_gold(run, line):
    """Latent GOLD multiplies the sandwich by n / (n - 1)."""
    data, expected = reference("lg-step3-ml-distal")
    printed, factor = expected[f"step3_{run}_variances"], 60 / 59
    fit = lca.fit(f"{PROFILES}; y ~ x; {line}", data, **THREE_STEP, sizes="fixed")
    assert (fit.n, fit.n_parameters) == (printed["n"], printed["n_parameters"])
    assert fit.loglik == pytest.approx(printed["loglik"], abs=LOGLIK)
    contrasts = [scale_contrast(row["term"], fit) for row in printed["parameters"]]
    assert_logits(fit, contrasts, printed["parameters"], LATENT_GOLD_ROUNDING)
    assert_probabilities(fit.distal["estimate"], printed["means"])
    np.testing.assert_allclose(fit.distal["se"] * factor**0.5, printed["means_se"], atol=0.0001)
    assert_probabilities(fit.sizes["estimate"], printed["class_sizes_fixed"])
    wald = fit.distal_tests["statistic"][0] / factor
    assert wald == pytest.approx(printed["wald_equal_means"]["value"], abs=0.0001)


def mplus_contrast(row, fit):
    """For a mean, slope, variance or covariance of continuous responses in one class."""
    names, k = set(fit.vcov.index), f"c[{row['block'][-1]}]"

    def full(name):  # Mplus cuts names short
        return next(r for r in fit.coefficients["response"] if r.startswith(name) and "~" not in r)

    if row["kind"] == "covariance":
        stem = f"{full(row['lhs'])} ~~ {full(row['name'])}[covariance] ~ Covariance"
    elif "variance" in row["kind"]:
        stem = f"{full(row['name'])}[variance] ~ Variance"
    elif row["kind"] == "slope":
        stem = f"{row['lhs']}[mean] ~ {row['name']}"
    else:
        stem = f"{full(row['name'])}[mean] ~ Intercept"
    found = names & {stem, f"{stem}:{k}".replace("Intercept:", "")}
    assert found
    return dict.fromkeys(found, 1)


def assert_continuous(fit, printed):
    rows = [r for r in printed["parameters"] if r["block"].startswith("class") and "fixed" not in r]
    assert_logits(fit, [mplus_contrast(row, fit) for row in rows], rows)


@pytest.mark.parametrize(
    ("run", "lines"),
    [
        ("equal_variances", ""),
        ("free_variances", f"continuous: {PISA} | c"),
        ("equal_covariance", f"{PISA} ~~ {PISA}"),
        ("free_covariance", f"{PISA} ~~ {PISA} | c; continuous: {PISA} | c"),
    ],
    ids=["equal_variances", "free_variances", "equal_covariance", "free_covariance"],
)
def test_latent_profiles_match_mplus(run, lines):
    data, expected = reference("mplus-lpa-pisa")
    printed, classes = expected[run], len(expected[run]["class_sizes"])
    means = [
        r["est"] for r in printed["parameters"] if r["kind"] == "mean" and "#" not in r["name"]
    ]
    comparison = lca.compare(f"c =~ {PISA}; {lines}", data, [classes], se="robust")
    fit = matched(comparison.best, "c", np.reshape(means, (classes, 4)), first=classes)
    assert_likelihood(fit, printed)
    assert comparison.table["lr"][0] == pytest.approx(
        printed["tests"]["vlmr"]["lr"], abs=2 * LOGLIK
    )
    assert fit.statistics["entropy"] == pytest.approx(printed["entropy"], abs=0.001)
    assert_probabilities(by_class(fit.sizes, "c").ravel(), printed["class_sizes"])
    assert_continuous(fit, printed)
    logits = [r for r in printed["parameters"] if "#" in r["name"]]
    assert_structure(fit, [row | {"name": row["name"].replace("c1", "c")} for row in logits])
    assert_mplus_classification(fit, printed)


def test_a_distal_outcome_matches_du3step():
    data, expected = reference("mplus-r3step-du3step-cheating")
    printed = expected["distal"]["du3step"]
    model = f"c(2) =~ {CHEATING}; gpa ~ c; continuous: gpa | c"
    fit = as_mplus(lca.fit(model, data, **THREE_STEP, sizes="fixed"), expected["distal"])
    table = fit.distal.sort_values("latent_class")
    assert fit.n == printed["n"]
    assert_probabilities(table["estimate"], printed["means"])
    assert_errors(table["se"], printed["se"])
    assert fit.distal_tests["statistic"][0] == pytest.approx(printed["wald"]["value"], abs=0.005)


@pytest.mark.parametrize(
    ("run", "lines"),
    [
        ("step3_distal", "math_irt ~ c"),
        ("step3_both", "c ~ female + mothed; math_irt ~ c + female + mothed"),
    ],
    ids=["distal", "both"],
)
def test_a_distal_outcome_matches_a_manual_run(run, lines):
    data, expected = reference("mplus-ml3-covariate-distal-lsay")
    printed, covariates = expected[run], ["female", "mothed"]
    data[covariates] -= data.dropna(subset=covariates)[covariates].mean()
    fit = as_mplus(
        lca.fit(f"c(4) =~ {MATHS}; {lines}", data, terms="declared", **THREE_STEP),
        expected["step1"],
    )
    assert (fit.n, fit.n_parameters) == (printed["n"], printed["n_parameters"])
    assert_continuous(fit, printed)
    assert_structure(fit, printed["parameters"])
    pairs = fit.relabel({k: k for k in range(1, 5)}).distal_tests
    gaps = {row["name"]: row for row in printed["parameters"] if row["kind"] == "derived"}
    gaps = pd.DataFrame(gaps[f"diff{a}{b}"] for a, b in combinations(range(1, 5), 2))
    np.testing.assert_array_less(
        abs(pairs["estimate"][1:].to_numpy() - gaps["est"]), gaps["se"] / 100
    )
    assert_errors(pairs["se"][1:], gaps["se"])
    if run == "step3_distal":
        assert pairs["statistic"][0] == pytest.approx(printed["tests"]["wald"]["value"], rel=SE)


def test_two_distal_outcomes_match_a_manual_bch_run():
    data, expected = reference("mplus-bch-two-distals-lsay")
    printed = expected["step3"]
    model = f"""
        c(4) =~ {ANXIETY}
        c ~ female
        mathirt + mathjob ~ c * female
        mathirt ~~ mathjob
        continuous: mathirt + mathjob | c
    """
    fit = as_mplus(
        lca.fit(model, data, "bch", "modal", terms="declared", se="robust"), expected["step1"]
    )
    assert (fit.n, fit.n_parameters) == (printed["n"], printed["n_parameters"])
    assert_probabilities(by_class(fit.sizes, "c").ravel(), printed["class_sizes"])
    assert_continuous(fit, printed)
    # Mplus was given weights with three decimals, so a logit may differ in its third.
    assert_structure(fit, printed["parameters"], rounding=0.001)
