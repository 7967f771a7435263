"""What a saved file means across versions, and what it keeps to itself."""

import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import causalca as lca
from causalca.report.calls import reproduction
from causalca.report.document import Code
from causalca.storage.migration import from_version_1

SAVED = Path(__file__).parent / "saved" / "v1"


def saved_results(part):
    """Every result in a file, however deep, found without the migration's list of places."""
    if isinstance(part, dict):
        if {"kind", "left_out", "settings"} <= part.keys():
            yield part
        part = list(part.values())
    if isinstance(part, list):
        for each in part:
            yield from saved_results(each)


def printed_call(result):
    return next(block.text for block in reproduction(result) if isinstance(block, Code))


@pytest.mark.parametrize("path", sorted(SAVED.glob("*.json")), ids=lambda path: path.stem)
def test_version_1_declared_its_terms_at_every_level(path, tmp_path):
    result = lca.load(path)
    result.save(tmp_path / "again.json")
    again = json.loads((tmp_path / "again.json").read_text())
    assert again["version"] == 2
    for part in saved_results(again):
        simulated = part["kind"] in ("study", "reproduction")
        assert part["settings"].get("terms") == (None if simulated else "declared")
        assert "mediator_distribution" not in part["settings"]  # their mediators are classes
        assert part["origin"]["versions"] == {"causalca": "0.1.0"}
    if not isinstance(result, lca.Study | lca.Reproduction):
        assert "terms='declared'" in printed_call(result)


@pytest.mark.parametrize("family", ["continuous", "count", "categorical"])
def test_version_1_assumed_a_numeric_mediators_distribution(family):
    approaches, mediation, fit = (
        json.loads((SAVED / f"{name}.json").read_text())["result"]
        for name in ("approaches", "people", "fit")
    )
    mediation["call"]["model"] = fit
    approaches["results"] = [["two-step", mediation]]
    for part in (approaches, mediation):
        part["settings"]["mediator_family"] = family
    from_version_1(approaches, "0.1.0")
    expected = None if family == "categorical" else "parametric"
    for options in (approaches["settings"], mediation["settings"], mediation["call"]["options"]):
        assert (options["terms"], options.get("mediator_distribution")) == ("declared", expected)
    assert fit["settings"]["terms"] == "declared"


def test_version_2_is_taken_as_it_is(tmp_path):
    old = lca.load(SAVED / "fit.json")
    replace(old, settings={**old.settings, "terms": "auto"}).save(tmp_path / "new.json")
    assert lca.load(tmp_path / "new.json").settings["terms"] == "auto"


def test_nested_and_frozen_settings_survive(tmp_path):
    old = lca.load(SAVED / "effect.json")
    nested = {
        "added_terms": frozendict({"propensity": ("ns(age, 4)",), "imputation of age": ["a:b"]}),
        "missing": frozendict({"age": [-9, 99.5], "*": ["refused"]}),
        "stated": frozendict(old.settings["stated"]),
    }
    measurement = replace(old.measurement, settings={**old.measurement.settings, **nested})
    result = replace(old, settings={**old.settings, **nested}, measurement=measurement)
    result.save(tmp_path / "a.json")
    for copy in (lca.load(tmp_path / "a.json"), pickle.loads(pickle.dumps(result))):
        assert copy.settings == result.settings
        assert copy.measurement.settings == measurement.settings
    plain = json.loads(json.dumps(result.to_dict()))["settings"]
    assert plain["added_terms"] == {"propensity": ["ns(age, 4)"], "imputation of age": ["a:b"]}
    assert plain["missing"] == nested["missing"]
    for extension in ("html", "docx", "tex", "md", "xlsx"):
        assert result.report(tmp_path / f"a.{extension}", []).stat().st_size > 0
    assert "{'age': [-9, 99.5], '*': ['refused']}" in (tmp_path / "a.md").read_text("utf-8")


def test_a_new_result_pickles_with_its_settings():
    model = "low(3) =~ interest + mood + sleep + energy"
    fit = lca.fit(model, lca.example().head(500), starts=4, missing=frozendict({"mood": ["x"]}))
    copy = pickle.loads(pickle.dumps(fit))
    assert copy.settings == fit.settings
    assert np.array_equal(copy.posterior(), fit.posterior())
