import json
import re
import subprocess
import sys
from dataclasses import replace
from functools import cache
from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

import causalca as lca
from causalca.report.document import grid
from causalca.report.formats.terminal import as_text
from causalca.report.plain import plain
from causalca.report.text import width

HEALTH = "low(2) =~ interest + mood + sleep + energy"
LIMITED = "limited(2) =~ walking + dressing + errands + seeing"
BOTH = f"{HEALTH}; {LIMITED}"
MIXED = "low(2) =~ temper + rank + visits + score + tiny; count: visits; ordinal: rank"
ODD = ["50% & $x_1$ [bold]", "$\\frac{$", "\x1b[31mred\x07", "=1+1 <script>", "_" + "long " * 30]


@cache
def data():
    return lca.example().head(1500)


@cache
def effect(confounders="age + sex + income", **options):
    return lca.effect(HEALTH, data(), "arthritis", confounders, imputations=3, **options)


@cache
def mediation(**options):
    return lca.mediate(BOTH, data(), "arthritis", mediator="limited", **options)


@cache
def approaches(**options):
    names = ["one-step", "naive modal", "BCH modal"]
    return lca.compare_approaches(BOTH, data(), "arthritis", names, mediator="limited", **options)


@cache
def odd_labels():
    """Three arms, and labels that could be taken for markup."""
    frame = data().rename(
        columns=dict(zip(["interest", "mood", "sleep", "sex"], ODD, strict=False))
    )
    frame[ODD[4]] = np.array([ODD[1], ODD[2], ODD[4]])[frame["id"] % 3]
    model = f"`{ODD[0]} `(2) =~ energy + `{ODD[0]}` + `{ODD[1]}` + `{ODD[2]}`"
    return lca.effect(model, frame, ODD[4], [ODD[3], "age"], item_effects=True)


@cache
def large():
    rng = np.random.default_rng(0)
    answers = rng.random((1200, 40)) < rng.choice([0.2, 0.8], (8, 40))[np.arange(1200) % 8]
    names = [f"How often in the past two weeks were you bothered by problem {i}" for i in range(40)]
    model = "c(8) =~ " + " + ".join(f"`{name}`" for name in names)
    fit = lca.fit(model, pd.DataFrame(answers, columns=names), starts=8, se="none")
    return fit.relabel({k: f"persistently heavy users of kind {k}" for k in range(1, 9)})


@cache
def numbers():
    """With a count, two continuous columns, a rank, and an answer that is called "mean"."""
    frame, rng = data(), np.random.default_rng(0)
    low = (frame["mood"] != "never") * 1.0 + (frame["energy"] != "never")
    return frame.assign(
        visits=rng.poisson(1 + 2 * low),
        score=rng.normal(50 + 5 * low, 6),
        tiny=rng.normal(low, 2) / 1e5,
        rank=frame["sleep"].map({"never": 1, "some days": 2, "most days": 3}).astype(float),
        temper=np.where(frame["interest"] == "never", "kind", "mean"),
    )


@cache
def comparison(**options):
    return lca.compare(LIMITED, data(), range(1, 4), starts=16, **options)


@cache
def mixed():
    model = f"{MIXED}; score ~~ tiny; rank + visits ~ sex; bmi + ever_smoked + low ~ sex"
    return lca.fit(f"{model}; bmi + ever_smoked ~ low", numbers(), "two-step")


@cache
def waves(**options):
    return lca.fit(f"{HEALTH.replace('2', '3')}; {LIMITED}; low ~ limited", data(), **options)


def health(outcome):
    return HEALTH + "; count: visits" * (outcome == "visits")


@cache
def class_effect(outcome, confounders="age + sex", **options):
    return lca.effect(health(outcome), numbers(), "low", confounders, outcome=outcome, **options)


@cache
def observed(mediator, outcome, verb=lca.mediate, **options):
    roles = {"mediator": mediator, "outcome": outcome, "dif": "declared"}
    return verb(health(outcome), numbers(), "arthritis", **roles, **options)


@cache
def numeric_items():
    return lca.effect(MIXED, numbers(), "arthritis", "sex", item_effects=True)


RESULTS = {
    "comparison": lambda: comparison(blrt=9),
    "comparison without se": lambda: comparison(se="none"),
    "mixed": mixed,
    "waves": waves,
    "waves without se": lambda: waves(se="none"),
    "class on count": lambda: class_effect("visits"),
    "class on mean": lambda: class_effect("score", adjust="regression"),
    "class on category": lambda: class_effect("education", None),
    "numeric items": numeric_items,
    "numeric mediator": lambda: observed("score", "low"),
    "count outcome": lambda: observed("low", "visits"),
    "observed category": lambda: observed("walking", "low", interaction=False),
    "numeric approaches": lambda: observed(
        "low", "tiny", lca.compare_approaches, approaches=("one-step", "BCH modal")
    ),
    "fit": lambda: lca.fit(HEALTH + "; low ~ income", data(), "three-step"),
    "one class": lambda: lca.fit(HEALTH.replace("2", "1"), data()),
    "large fit": large,
    "effect": effect,
    "effect without se": lambda: effect(se="none"),
    "trial": lambda: effect(None, dif="declared"),
    "regression": lambda: effect(adjust="regression", estimand="att"),
    "odd labels": odd_labels,
    "mediation": mediation,
    "mediation without se": lambda: mediation(se="none", interaction=False),
    "approaches": lambda: approaches(interaction=False, dif="declared"),
    "approaches without se": lambda: approaches(se="none"),
}


def flowing(result):
    return " ".join(result.summary().split())


def strict(result):
    return json.loads(json.dumps(result.to_dict(), allow_nan=False))


def drawn(figure):
    figure.savefig(BytesIO(), format="png", dpi=30)
    return " | ".join(text.get_text() for text in figure.findobj(Text))


@pytest.mark.parametrize("name", RESULTS)
def test_every_result_is_clean_text_and_strict_json(name):
    result = RESULTS[name]()
    text = result.summary()
    assert repr(result) == text
    assert max(map(width, text.splitlines())) <= 80
    assert not re.search(r"\bnan\b|None|np\.|[\x00-\x09\x0b-\x1f]", text)
    intervals = result.settings["se"] != "none" and name not in ("one class", "comparison")
    assert ("% CI" in text) == intervals
    assert strict(result)["n"] == result.n


def test_an_effect_opens_with_its_answer_and_its_balance():
    result = effect()
    row = result.effects.query("latent_class == 2 and contrast == 'difference'").iloc[0]
    estimate, lower, upper = 100 * row[["estimate", "lower", "upper"]]
    answer, balance = (" ".join(part.split()) for part in result.summary().split("\n\n")[:2])
    assert "For everyone analysed (ATE), arthritis = yes rather than no" in answer
    assert (
        f"class 2 by {estimate:+.1f} percentage points (95% CI {lower:+.1f} to {upper:+.1f})"
        in answer
    )
    before, after = result.probabilities.query("latent_class == 2")["estimate"]
    assert f"from {before:.1%} to {after:.1%}" in answer
    assert f"is {result.balance['smd_after'].abs().max():.2f} after weighting" in balance


def test_poor_balance_is_next_to_the_estimate():
    second = effect(propensity_model="sex").summary().split("\n\n")[1]
    assert second.startswith("POOR BALANCE in age")


def test_a_summary_says_what_was_done():
    result = effect()
    text, fit = flowing(result), result.measurement
    assert "3 imputed data sets" in text
    assert f"missing information is at most {result.effects['fmi'].max():.3f}" in text
    assert f"reached by {fit.replications} of {fit.starts} starts" in text
    assert all(added in text for added in result.rivals["added"])
    assert "people with arthritis = yes (ATT)" in flowing(RESULTS["regression"]())
    options = {"se": "bootstrap", "replicates": 12, "level": 0.9, "dif": "declared"}
    frame = data().assign(w=1 + data()["id"] % 2, site=data()["id"] % 40)
    design = {"weights": "w", "cluster": "site", "imputations": 0, "trim": 0.05}
    result = lca.effect(HEALTH, frame, "arthritis", "age + income", **options, **design)
    for words in (
        "the surveyed population (ATE, after trimming)",
        "90% CI",
        "survey weights from w and clusters from site",
        f"left out: {frame['income'].isna().sum()} with no 'income'",
        "12 bootstrap replicates of the whole analysis, of which 0 failed",
        "- Trimming left out",
    ):
        assert words in flowing(result)


def test_dif_is_reported_with_the_effect_without_it():
    frame = data().copy()
    frame.loc[(frame["arthritis"] == "yes") & (frame["id"] % 2 == 0), "sleep"] = "most days"
    result = lca.effect(HEALTH + " + worth + focus", frame, "arthritis")
    assert re.search("same class answer [a-z ,]*sleep[a-z ,]* differently", flowing(result))
    first, second = result.rivals.query("added == 'none'")["estimate"]
    assert re.search(rf"^none .*{first:.3f} +{second:.3f}$", result.summary(), re.MULTILINE)


def test_a_fit_shows_its_predictors_and_every_class():
    fit = RESULTS["fit"]()
    row = fit.coefficients.query("term == 'income'").iloc[0]
    assert f"low 2 income {row['estimate']:.3f} {row['se']:.3f}" in flowing(fit)
    text = flowing(large())
    assert all(f"kind {k}" in text for k in range(1, 9))
    assert all(f"{estimate:.3f}" in text for estimate in large().profiles["estimate"][1::2])


def test_mediation_shows_the_split_and_flags_boundary_paths():
    result = mediation()
    rows = result.decompositions.query("latent_class == 2 and contrast == 'difference'").head(4)
    for row in rows.itertuples():
        name = row.effect.removesuffix(" mediated")
        assert f"{name} {row.estimate:.3f} [{row.lower:.3f}, {row.upper:.3f}]" in flowing(result)
    held = replace(result)
    held.__dict__["paths"] = result.paths.assign(boundary=result.paths["path"] == "b")
    assert re.search(r"^b +2 +2 +boundary$", held.summary(), re.MULTILINE)
    assert "Class 2: boundary" in drawn(held.plot())


def test_approaches_stand_side_by_side():
    result = RESULTS["approaches"]()
    for name, each in result.results.items():
        *paths, odds = each.paths.itertuples()
        logits = " ".join(f"{path.estimate:.3f} ({path.se:.3f})" for path in paths)
        assert f"{name} {logits}" in flowing(result)
        assert f"{name} {odds.estimate:.3f} [{odds.lower:.3f}" in flowing(result)


def test_a_comparison_names_its_choice_and_marks_what_is_not_identified():
    result = comparison(blrt=9)
    text, row = flowing(result), result.table.iloc[1]
    assert "BIC chooses 2 classes. The other criteria agree." in text
    assert (
        f"2 9 {row.loglik:.3f} *{row.bic:.1f} *{row.sabic:.1f} *{row.aic:.1f} 3 not ident" in text
    )
    assert f"2 *{row.aic3:.1f} *{row.caic:.1f} *{row.awe:.1f} *{row.icl:.1f}" in text
    assert f"2 {row.entropy:.3f} {row.entropy_r2:.3f} {row.smallest_class:.1%} 16" in text
    assert f"2 6 {row.pearson:.1f} <0.001 {row.g_squared:.1f} <0.001" in text
    assert f"2 {row.lr:.1f} <0.001 <0.001 0.100" in text
    found = strict(result)
    assert (found["best_classes"], list(found["fits"])) == (2, ["1", "2"])
    assert (found["table"][2]["identified"], found["table"][2]["bic"]) == (False, None)
    line = result.plot().axes[0].lines[0]
    assert line.get_ydata() == pytest.approx(result.table["bic"].to_numpy(), nan_ok=True)


def test_a_choice_at_the_end_of_the_range_is_doubted():
    text = flowing(lca.compare(MIXED, numbers(), [1, 2], starts=8))
    assert "at the end of the numbers tried" in text
    assert "Pearson" not in text
    assert "Bootstrap" not in text


def test_each_scale_is_called_what_it_is():
    fit = mixed()
    text, means = flowing(fit), fit.profiles.set_index("item")["estimate"]
    assert "probability of each answer and the mean of each numeric item" in text
    assert "score mean {:.3f} {:.3f}".format(*means["score"]) in text
    assert "tiny mean {:.6f} {:.6f}".format(*means["tiny"]) in text
    for words in ("Counts have log means", "level 'rank'", "own units", "score variance"):
        assert words in text
    assert "Logit" not in text
    assert "log means" not in flowing(RESULTS["fit"]())
    numeric = flowing(lca.fit("c(2) =~ score + tiny + bmi", numbers(), starts=8, se="none"))
    assert not re.search("probability|log odds|Answer", numeric)


def test_a_numeric_item_has_an_axis_of_its_own():
    panels = np.reshape(mixed().plot().axes, (4, 2))
    assert [text.get_text() for text in panels[0, 0].get_yticklabels()][:1] == ["temper: mean"]
    assert panels[0, 0].get_xlim() == (-0.06, 1.06)
    scores = mixed().profiles.query("item == 'score'")
    assert [axes.lines[0].get_xdata()[0] for axes in panels[2]] == list(scores["estimate"])
    (low, high), other = (axes.get_xlim() for axes in panels[2])
    assert (low, high) == other
    assert 40 < low < scores["lower"].min() < scores["upper"].max() < high


def with_errors(table):
    return " ".join(f"{row.estimate:.3f} ({row.se:.3f})" for row in table.itertuples())


def test_distal_outcomes_transitions_and_classification():
    fit = mixed()
    bmi, test = fit.distal.query("outcome == 'bmi'"), fit.distal_tests.iloc[0]
    assert f"mean {with_errors(bmi)} Equal in classes Wald df p all" in flowing(fit)
    assert f"all {test.statistic:.1f} 1 " in flowing(fit)
    assert "ever_smoked: the probability of each category by class" in flowing(fit)
    assert strict(fit)["distal"][0]["estimate"] == fit.distal["estimate"][0]
    fit = waves()
    assert f"Class 2 {with_errors(fit.transitions.query('source_class == 2'))}" in flowing(fit)
    row = fit.classification.iloc[-1]
    assert f"{row.assigned:.3f} {row.average_posterior:.3f} {row.odds_correct:.1f}" in flowing(fit)
    shades = fit.plot("transitions").axes[0].images[0].get_array()
    assert shades.tolist() == fit.transitions["estimate"].to_numpy().reshape(2, 3).tolist()


@pytest.mark.parametrize(
    ("name", "quantity"),
    [("class on count", "the mean of visits"), ("class on mean", "the mean of score")],
)
def test_a_class_can_change_a_mean(name, quantity):
    result = RESULTS[name]()
    row, (before, after) = result.effects.iloc[0], result.probabilities["estimate"]
    assert (
        f"class 2 of low rather than class 1 changes {quantity} by {row.estimate:+.3f} (95% CI "
        f"{row.lower:+.3f} to {row.upper:+.3f}), from {before:.3f} to {after:.3f}."
    ) in flowing(result)
    assert not re.search("percentage|Risk ratio|any class", flowing(result))
    assert ("Ratio of means" in flowing(result)) == (name == "class on count")


def test_a_class_can_change_a_category():
    text = flowing(RESULTS["class on category"]())
    assert re.search("the probability of education = [a-z ]+ by [-+.0-9]+ percentage points", text)
    assert "No category changes more" in text
    assert "parameters in the last step" in text
    assert "randomised" not in text


def test_effects_on_numeric_items_keep_their_digits():
    row = numeric_items().item_effects.query("item == 'tiny'").iloc[0]
    assert f"tiny mean {row.estimate:.7f} [{row.lower:z.7f}" in flowing(numeric_items())


def test_paths_say_what_they_are_measured_in():
    text = flowing(RESULTS["numeric mediator"]())
    for words in ("a-paths are differences in means", "per unit of score", "c is for score = 0"):
        assert words in text
    assert "Class of score" not in text
    assert "against the first category of walking" in flowing(RESULTS["observed category"]())
    result = RESULTS["count outcome"]()
    ratio = result.effects.query("contrast == 'ratio'").iloc[0]
    assert "c-paths are log ratios of means" in flowing(result)
    assert f"{ratio.estimate:.2f} [{ratio.lower:.2f}, {ratio.upper:.2f}]" in flowing(result)
    for each in (result, RESULTS["numeric approaches"]()):
        assert "changes the mean of" in flowing(each)
        assert not re.search("percentage|Odds ratio|(?i:class) mean", flowing(each))


def test_further_settings_are_mentioned_when_they_matter():
    result = effect()
    assert not re.search("model has|Nonresponse|Skipped|confounder seems", flowing(result))
    assert "The propensity model has sex." in flowing(effect(propensity_model="sex"))
    narrow = effect(adjust="regression", outcome_model="age")
    assert "The model of low has arthritis and age." in flowing(narrow)
    follow = {"nonresponse_follows": ["age", "sex"], "missing_items_follow": ["income"]}
    dif = pd.DataFrame([{"item": "mood", "covariate": "arthritis", "source": "confounding"}])
    text = flowing(replace(result, settings={**result.settings, **follow}, dif=dif))
    assert "weighted by age and sex to stand for them" in text
    assert "everyone analysed" not in text
    assert "skipping depends on income" in text
    assert "A confounder seems to have strong DIF on mood" in text
    dif = pd.DataFrame({"item": "mood", "covariate": ["age", "sex"], "source": "confounding"})
    text = flowing(replace(result, dif=dif))
    assert "confounders: age on mood; sex on mood." in text and "shows as DIF" not in text


@pytest.mark.parametrize("se", ["full", "robust"])
def test_the_text_says_whether_intervals_allow_for_the_search(se):
    result = effect(dif="auto", se=se)
    dif = pd.DataFrame([{"item": "mood", "covariate": "arthritis", "source": "search"}])
    text = flowing(replace(result, dif=dif))
    assert ("are widened for" in text, "choice as known" in text) == (se == "full", se != "full")


def test_users_text_stays_text():
    result = odd_labels()
    assert ODD[0] in result.summary()
    assert r"\x1b[31mred\x07" in result.summary()
    assert ODD[2] in {row["item"] for row in strict(result)["profiles"]}
    assert r"50% & \$x_1\$ [bold]" in drawn(result.plot("profiles"))


def test_wide_characters_line_up():
    lines = as_text(grid(["项目", "n"], [["睡眠" * 60, 1], ["sleep", 22]])).splitlines()
    assert {width(line) for line in lines if line[-1] in "n12"} == {80}
    assert "".join(lines).count("睡") == 60


def test_plain_values():
    found = strict(effect(se="none"))
    assert found["effects"][0]["se"] is None
    assert found["effects"][0]["estimate"] == effect(se="none").effects["estimate"][0]
    assert "propensity" not in found
    assert found["measurement"]["kind"] == "fit"
    values = {np.int64(1): [np.inf, np.float32(0.5), np.True_, pd.NA], "codes": range(8, 10)}
    assert json.dumps(plain(values)) == '{"1": [null, 0.5, true, null], "codes": [8, 9]}'


@pytest.mark.parametrize(
    ("name", "kind", "words"),
    [
        ("large fit", None, "kind 8"),
        ("effect", None, "Difference in class probability (95% CI)"),
        ("effect", "overlap", "Propensity for arthritis = yes"),
        ("effect without se", "profiles", "arthritis = no"),
        ("regression", "love", "Before adjustment"),
        ("odd labels", "forest", r"\$\frac{\$"),
        ("odd labels", "overlap", "After weighting"),
        ("odd labels", "love", "=1+1 <script>: male"),
        ("mediation", None, "interaction"),
        ("mediation without se", "paths", "a-path"),
        ("mediation without se", "forest", "indirect"),
        ("approaches", None, "BCH modal"),
        ("comparison", None, "no fit"),
        ("waves without se", "transitions", "From limited"),
        ("class on count", "forest", "Difference in the mean"),
        ("class on count", "overlap", "Propensity for class 2 of low"),
        ("class on count", "love", "class 2 of low rather than class 1"),
        ("class on mean", "profiles", "mood: never"),
        ("class on category", "forest", "education = high school"),
        ("numeric items", "profiles", "visits: mean"),
        ("numeric mediator", "paths", "(continuous)"),
        ("observed category", "paths", "reference: yes"),
        ("count outcome", "forest", "Mean of visits"),
        ("numeric approaches", None, "Indirect effect on the mean"),
    ],
)
def test_plots_render(name, kind, words):
    assert words in drawn(RESULTS[name]().plot(kind))


def test_plots_show_the_tables_numbers():
    result = effect()
    differences = result.effects.query("contrast == 'difference'")
    (axes,) = result.plot().axes
    assert axes.lines[-1].get_xdata() == pytest.approx(differences["estimate"].to_numpy())
    ends = np.array(axes.collections[0].get_segments())[..., 0]
    assert ends == pytest.approx(differences[["lower", "upper"]].to_numpy())
    (axes,) = result.plot("love").axes
    labels = [label.get_text() for label in axes.get_yticklabels()]
    after = {labels[y]: x for x, y in zip(*axes.lines[-1].get_data(), strict=True)}
    assert labels[0] == "age"
    assert [after[name] for name in ("age", "sex: male", "income")] == list(
        result.balance["smd_after"]
    )
    second = result.measurement.plot().axes[1].lines[0].get_xdata()
    assert list(second) == list(result.measurement.profiles.query("latent_class == 2")["estimate"])


def test_plots_that_do_not_exist():
    with pytest.raises(lca.OptionError, match="'forest', 'profiles', 'overlap', 'love'"):
        effect().plot("paths")
    with pytest.raises(lca.OptionError, match="no transitions"):
        mixed().plot("transitions")
    for kind in ("overlap", "love"):
        with pytest.raises(lca.OptionError, match="confounders"):
            RESULTS["trial"]().plot(kind)


def test_matplotlib_is_imported_late_and_pyplot_never():
    code = f"""
import sys, causalca as lca
fit = lca.fit({HEALTH!r}, lca.example().head(500), se="none")
fit.summary(), fit.to_dict()
assert "matplotlib" not in sys.modules
fit.plot()
assert "matplotlib.pyplot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
