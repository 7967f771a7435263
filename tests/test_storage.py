"""Saving, loading and scoring. The files in saved/v1 must open in every later version."""

import csv
import json
import os
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import causalca as lca
from causalca.cli import main

SAVED = Path(__file__).parent / "saved" / "v1"
LOW = "low(2) =~ interest + mood + sleep + energy"
TWO = "limits(2) =~ walking + dressing + errands; low(2) =~ interest + mood + sleep"
TABLES = ("sizes", "profiles", "coefficients", "vcov", "transitions", "distal", "distal_tests")
DATA = lca.example("arthritis").iloc[:800]


def near(value):
    return pytest.approx(value, abs=1e-6)


@pytest.fixture
def reopened(tmp_path):
    def reopen(result, **options):
        result.save(tmp_path / "result.json", **options)
        return lca.load(tmp_path / "result.json")

    return reopen


@pytest.fixture(scope="module")
def fit():
    return lca.fit(LOW + "; low ~ sex + age", DATA)


def test_a_version_1_fit_opens_and_scores():
    fit = lca.load(SAVED / "fit.json")
    assert fit.loglik == near(-3165.774485)
    assert fit.sizes["latent_class"].tolist() == ["high", 1]
    assert fit.sizes.loc[0, ["estimate", "se"]].tolist() == near([0.369354, 0.063973])
    bmi = fit.coefficients.set_index(["response", "level", "term"]).loc["bmi", "mean", "low[1]"]
    assert [bmi["lower"], bmi["upper"]] == near([-6.037450, -2.961201])
    assert fit.posterior(DATA[:3])["high"].tolist() == near([0.0078835, 0.0078835, 0.1892455])


@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("effect", [-0.1456276, 0.0768694]),
        ("mediation", [-0.0758482, 0.0413660]),
        ("approaches", [-0.0756998, 0.0414187]),
        ("people", [-0.1140623, 0.0796577]),
    ],
)
def test_version_1_effects_open(name, first):
    assert lca.load(SAVED / f"{name}.json").effects.loc[0, ["estimate", "se"]].tolist() == near(
        first
    )


def test_the_other_version_1_files_open():
    assert lca.load(SAVED / "comparison.json").best.statistics["bic"] == near(3509.400311)
    assert lca.load(SAVED / "study.json").estimates["estimate"][2] == near(-0.0591101)
    assert lca.load(SAVED / "power.json").study.table["truth"].sum() == near(0)
    assert lca.load(SAVED / "power.json").table["n"].tolist() == [300, 300]
    assert lca.load(SAVED / "reproduction.json").table["bias"][0] == near(0.0692080)
    assert lca.load(SAVED / "effect.json").measurement.posterior(DATA[:1])[2][0] == near(0.0031542)
    hidden = lca.load(SAVED / "people.json").sensitivity(2, 2)
    assert hidden["estimate"][6] == pytest.approx(-0.14754, abs=1e-3)


@pytest.mark.parametrize("path", sorted(SAVED.glob("*.json")), ids=lambda path: path.stem)
def test_a_loaded_result_prints_plots_and_saves_again(path, reopened):
    result = lca.load(path)
    assert result.plot().axes
    again = reopened(result)
    assert (again.summary(), again.to_dict()) == (result.summary(), result.to_dict())


def test_a_loaded_effect_writes_a_report(tmp_path):
    report = lca.load(SAVED / "effect.json").report(tmp_path / "effect.md")
    assert "0.146" in report.read_text("utf-8")


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (LOW + "; low ~ poly(age, 2) * sex + log(bmi); sleep ~ year | low", {}),
        (LOW + "; low ~ bs(age, 4) + C(year); bmi ~ low", {"method": "bch", "se": "none"}),
        (LOW + "; low ~ scale(income)", {"imputations": 2}),
        (TWO + "; low ~ limits * year", {"method": "two-step"}),
        ("a(2) =~ interest + mood + sleep; b(2) =~ worth + focus + energy; a == b; b ~ a", {}),
        ("c(3) =~ walking + dressing + errands + seeing + band + bmi; c ~ year", {}),
    ],
)
def test_a_loaded_fit_is_the_same_fit(model, options, reopened):
    data = DATA.assign(year=2010 + DATA["id"] % 3, band=pd.cut(DATA["age"], [0, 40, 60, 99]))
    fit = lca.fit(model, data, starts=8, **options)
    loaded, name = reopened(fit), fit.sizes["variable"][0]
    assert (loaded.summary(), loaded.model) == (fit.summary(), fit.model)
    assert (loaded.settings, loaded._model.responses) == (fit.settings, fit._model.responses)
    classes = fit.sizes.query("variable == @name")["latent_class"].tolist()
    names = {k: str(k) for k in reversed(classes)}
    for ours, theirs in (loaded, fit), (loaded.relabel(names, name), fit.relabel(names, name)):
        for table in TABLES:
            assert_frame_equal(getattr(ours, table), getattr(theirs, table), rtol=1e-9)
        assert_frame_equal(ours.posterior(data), theirs.posterior(data), atol=1e-9)


@pytest.mark.parametrize("labels", [(1, "1"), (True, 2.0), (("a", 1), date(2020, 1, 2))])
def test_labels_keep_their_types(fit, labels, reopened):
    found = reopened(fit.relabel(dict(zip((1, 2), labels, strict=True)))).posterior(DATA[:1])
    assert [(type(k), k) for k in found] == [(type(k), k) for k in labels]


def test_a_loaded_fit_is_a_model_with_the_scales_of_other_columns(reopened):
    data = DATA.assign(region=DATA["id"] % 4)
    fit = lca.fit(LOW + "; nominal: region", data).relabel({2: "high", 1: "none"})
    ours, theirs = (
        lca.effect(model, data, "arthritis", "region", dif="declared")
        for model in (reopened(fit), fit)
    )
    assert_frame_equal(ours.effects, theirs.effects, atol=1e-7)
    assert len(lca.simulate(lca.population(reopened(fit)), 50)) == 50


def test_people_are_saved_only_on_request(tmp_path, reopened):
    data = DATA.set_index("person " + DATA["id"].astype(str)).assign(seen=pd.Timestamp("2020"))
    result = lca.effect(
        LOW + "; sleep ~ income", data, "arthritis", "age + income", dif="declared", imputations=2
    )
    loaded, text = reopened(result), (tmp_path / "result.json").read_text()

    def longest(saved):
        parts = saved.values() if isinstance(saved, dict) else saved
        return max([len(saved), *map(longest, parts)]) if isinstance(saved, dict | list) else 0

    assert "person 9" not in text and longest(json.loads(text)) <= 80  # the overlap's bands
    assert_frame_equal(loaded.overlap, result.overlap)
    assert loaded.overlap.groupby("arm")["after"].sum().tolist() == near([1, 1])
    assert loaded.plot("overlap").axes
    own = loaded.measurement
    for needs_people in (
        *(lambda: loaded.propensity, own.posterior, own.residuals, own.refine),
        lambda: lca.population(own),
        lambda: lca.load(SAVED / "mediation.json").sensitivity(2, 2),
        lambda: reopened(loaded, people=True),
        lambda: reopened(lca.load(SAVED / "mediation.json"), people=True),
    ):
        with pytest.raises(lca.Error, match="people=True"):
            needs_people()
    whole = reopened(result, people=True)
    assert_frame_equal(whole.propensity, result.propensity)
    assert_frame_equal(whole.measurement.posterior(), result.measurement.posterior(), atol=1e-9)


def test_saved_people_give_the_same_residuals(fit, reopened):
    ours = reopened(fit, people=True).residuals("arthritis")
    assert_frame_equal(ours, fit.residuals("arthritis"), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:5000], "damaged"),
        (lambda text: text.replace("-3165.77", "-3165.78"), "damaged"),
        (lambda text: text[:33] + '"result":' + "[" * 100_000, "damaged"),
        (lambda text: text.replace('"version":1', '"version":99'), "Upgrade"),
        (lambda text: '{"kind": "fit"}', "not a saved"),
        (lambda text: "", "not a saved"),
    ],
)
def test_a_bad_file_is_one_clear_error(change, message, tmp_path):
    (path := tmp_path / "bad.json").write_text(change((SAVED / "fit.json").read_text()))
    with pytest.raises(lca.DataError, match=message):
        lca.load(path)


def test_a_failed_save_leaves_the_old_file(fit, tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "fit.json").write_text(old := (SAVED / "fit.json").read_text())
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(lca.Error, match="No space"):
        fit.save(path)
    assert [each.read_text() for each in tmp_path.iterdir()] == [old]


NEW = [
    "Survey of 2020",
    "id;Sex;energy;sleep;mood;interest;age;remark",
    '007;male;never;never;never;never;30,5;"two\r\nlines; and more"',
    "",
    "008;female;most days;most days;;some days;61;=1+1",
    "009;other;never;never;never;never;40;-5",
    "010;male;never;never;never;never",
    "011;male;;;;;50;NA",
]


def test_score_keeps_every_cell_and_names_what_is_unseen(fit, tmp_path, capsys):
    saved, data, output = (str(tmp_path / name) for name in ("f.json", "new.csv", "out.csv"))
    fit.relabel({1: "none", 2: "=high"}).save(saved)
    Path(data).write_bytes("".join(f"{line}\r\n" for line in NEW).encode())
    assert main(["score", saved, data, "--output", output]) == 0
    told, text = capsys.readouterr(), Path(output).read_bytes().decode()
    assert "3 of 5" in told.out and "'other'" in told.err and "--keep-formulas" in told.err
    assert text.startswith(NEW[0] + "\r\n") and all(
        f"\n{line};".replace("=1+1", "'=1+1") in text for line in NEW[1:] if line
    )
    with open(output, newline="") as file:
        header, *rows = (row for row in csv.reader(file, delimiter=";") if len(row) > 1)
    assert header[8:] == ["p_none", "p_=high", "class", "score_note"]
    same = {"sex": "female", "energy": "most days", "sleep": "most days", "interest": "some days"}
    expected = fit.posterior(pd.DataFrame([same | {"mood": np.nan, "age": 61}]))
    assert float(rows[1][9].replace(",", ".")) == near(expected[2][0])
    assert [row[10:] for row in rows] == [
        ["none", ""],
        ["class =high", ""],
        ["", "unseen sex: other"],
        ["", "no age"],
        ["none", "no item of low"],
    ]
    assert main(["score", saved, data, "--output", output, "--keep-formulas"]) == 0
    assert ";61;=1+1;" in Path(output).read_text()


def test_the_commands_save_and_never_overwrite_an_input(tmp_path, capsys):
    saved, data, output = (str(tmp_path / name) for name in ("f.json", "d.csv", "out.csv"))
    DATA.to_csv(data, index=False)
    (link := tmp_path / "link.json").symlink_to(data)
    before, fitting = Path(data).read_bytes(), ["fit", data, "--model", LOW, "--save"]
    assert main([*fitting, saved]) == main(["score", saved, data, "--output", output]) == 0
    assert pd.read_csv(output)["p_2"].tolist() == near(lca.fit(LOW, DATA).posterior()[2].tolist())
    for command in [*fitting, str(link)], ["score", saved, data, "--output", data]:
        assert main(command) == 2 and "overwrite" in capsys.readouterr().err
    assert Path(data).read_bytes() == before


def test_loaded_fits_are_compared_as_new_ones_are(fit, reopened):
    plain = lca.fit(LOW, DATA), lca.fit(LOW + "; mood ~~ sleep", DATA)
    for fits, people in (plain, False), ((plain[0], fit), True):
        loaded = (reopened(each, people=people) for each in fits)
        assert_frame_equal(lca.compare_nested(*loaded), lca.compare_nested(*fits), rtol=1e-6)
    with pytest.raises(lca.DataError, match="people=True"):
        lca.compare_nested(plain[0], reopened(fit))


def test_saved_people_give_the_same_refinement(fit, reopened):
    ours, theirs = reopened(fit, people=True).refine("arthritis"), fit.refine("arthritis")
    assert (ours.model, ours.loglik) == (theirs.model, pytest.approx(theirs.loglik))
