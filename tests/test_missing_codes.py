"""Undeclared codes for no answer stop an analysis, and real values that resemble them do not."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from scipy.special import expit
from shared_files import shared

import causalca as lca
from causalca.data.checks import check_columns, check_weights
from causalca.data.sample import code_columns


def check(missing=None, frequencies=None, counts=(), **columns):
    frame = pd.DataFrame(columns)
    check_columns(code_columns(frame, columns, missing), frequencies, items=columns, counts=counts)


def rounded_by_most(rng, values):
    return np.where(rng.random(len(values)) < 0.6, 5 * np.round(values / 5), np.round(values))


REAL = {
    "age": lambda rng, n: rng.integers(18, 81, n),
    "age up to 99": lambda rng, n: rng.integers(18, 100, n),
    "age top-coded at 88": lambda rng, n: rng.normal(60, 18, n).round().clip(18, 88),
    "age top-coded at 99": lambda rng, n: rng.integers(18, 105, n).clip(max=99),
    "weight": lambda rng, n: rng.normal(80, 16, n).round(),
    "temperature": lambda rng, n: rng.normal(98.4, 0.7, n).round(1),
    "income": lambda rng, n: rng.lognormal(10, 0.8, n).round(),
    "costs": lambda rng, n: rng.lognormal(8, 1, n).round() * (rng.random(n) < 0.5),
    "hours": lambda rng, n: rounded_by_most(rng, rng.gamma(6, 7, n)),
    "visits": lambda rng, n: rng.negative_binomial(0.8, 0.2, n),
    "saturation": lambda rng, n: 100 - rng.poisson(2.5, n),
    "change": lambda rng, n: rng.poisson(2, n) - rng.poisson(1, n),
    "score": lambda rng, n: rng.normal(10, 6, n).round(),
    "z": lambda rng, n: rng.normal(0, 1, n).round(1),
    "yes or no": lambda rng, n: rng.integers(0, 2, n),
    "0 to 3": lambda rng, n: rng.choice(4, n, p=[0.6, 0.2, 0.1, 0.1]),
    "1 to 5": lambda rng, n: rng.integers(1, 6, n),
    "1 to 9": lambda rng, n: rng.integers(1, 10, n),
    "-1 to 1": lambda rng, n: rng.choice([-1, 0, 1], n, p=[0.2, 0.6, 0.2]),
    "-2 to 2": lambda rng, n: rng.choice(5, n, p=[0.05, 0.1, 0.25, 0.4, 0.2]) - 2,
    "no midpoint": lambda rng, n: rng.choice([-2, -1, 1, 2], n),
    "odd numbers": lambda rng, n: rng.choice([1, 3, 5, 7, 9], n),
    "doses": lambda rng, n: rng.choice([0, 1, 2, 4, 8], n),
    "steps of five": lambda rng, n: 5 * rng.integers(-1, 21, n),
}


@pytest.mark.parametrize("kind", REAL)
def test_real_values_pass(kind):
    rng = np.random.default_rng(0)
    for n in (300, 2000, 20_000):
        for _ in range(5):
            check(x=REAL[kind](rng, n))


CODED = {
    "age": [[-1], [-9], [99], [97, 98, 99], [-9, -8, 999], [-(2**31)]],
    "weight": [[-1], [999], [777, 999]],
    "temperature": [[-99], [999.9], [np.float32(999.9)]],
    "income": [[-9], [999_999], [9_999_998, 9_999_999], [-5, -4, -2]],
    "costs": [[-1], [-9], [99_999_999]],
    "visits": [[-1], [-9], [99]],
    "score": [[-99], [999]],
    "z": [[-9], [-99], [9], [99]],
    "yes or no": [[-1], [-9], [9], [-2, -1], [-1, 9]],
    "0 to 3": [[-1], [7, 9]],
    "1 to 5": [[-1], [8, 9], [-9, -8], [-9, 9]],
    "-2 to 2": [[-9], [9]],
}


@pytest.mark.parametrize(("kind", "codes"), [(k, c) for k in CODED for c in CODED[k]], ids=str)
def test_every_code_is_named_and_declaring_it_is_enough(kind, codes):
    rng = np.random.default_rng(1)
    for n in (400, 5000):
        x = np.where(rng.random(n) < 0.08, rng.choice(codes, n), REAL[kind](rng, n))
        with pytest.raises(lca.DataError, match="Column 'x' has") as error:
            check(x=x)
        typed = str(error.value).split("--missing x=")[1].split(")")[0]
        assert [float(code) for code in typed.split(",")] == pytest.approx(codes)
        check({"x": typed.split(",")}, x=x)
        check({"x": []}, x=x)


def test_one_person_or_a_heap_amid_real_values_is_enough():
    rng = np.random.default_rng(2)
    with pytest.raises(lca.DataError, match="'99'"):
        check(x=[99, *REAL["age"](rng, 500)])
    with pytest.raises(lca.DataError, match="'99'"):
        check(x=[*[99] * 300, *REAL["weight"](rng, 2000)])


def test_a_code_in_single_precision_is_declared_as_it_was_typed():
    frame = pd.DataFrame({"x": np.float32([1.5, 99.9, 2.5])})
    assert code_columns(frame, ["x"], [99.9])["x"].codes.tolist() == [0, -1, 1]


def ordinal_items(rng, classes, thresholds, n=1500):
    trait = np.linspace(-1.5, 1.5, classes)[rng.integers(classes, size=n)]
    return {f"y{j}": np.searchsorted(thresholds, trait + rng.logistic(size=n)) for j in range(6)}


@pytest.mark.parametrize("classes", [2, 3, 5])
def test_other_items_show_whether_minus_one_is_an_answer(classes):
    """Both have about 12% at -1 and 45% at 1."""
    rng = np.random.default_rng(classes)
    check(**{name: y - 1 for name, y in ordinal_items(rng, classes, [-2.5, 0.3]).items()})
    skipping = expit(rng.normal(-2.3, 1, 1500))
    for gone in (lambda: rng.random(1500) < skipping, lambda: skipping > 0.25):
        items = ordinal_items(rng, classes, [0])
        with pytest.raises(lca.DataError, match="--missing y0=-1"):
            check(**{name: np.where(gone(), -1, y) for name, y in items.items()})


@pytest.mark.parametrize(("threshold", "share"), [(0, 0.35), (2, 0.15)])
def test_minus_one_that_is_as_common_as_one_but_falls_at_random(threshold, share):
    rng = np.random.default_rng(3)
    items = ordinal_items(rng, 3, [threshold])
    with pytest.raises(lca.DataError, match="--missing y0=-1"):
        check(**{name: np.where(rng.random(1500) < share, -1, y) for name, y in items.items()})


def test_a_table_of_patterns_is_judged_by_its_frequencies():
    check(x=[-1, 0, 1], frequencies=np.array([300.0, 400, 300]))
    with pytest.raises(lca.DataError, match="'-1'"):
        check(x=[-1, 0, 1], frequencies=np.array([50.0, 500, 450]))


def test_a_count_has_no_negative_tail():
    x = np.repeat([-1, 0, 1, 2, 3, 4], [2, 30, 90, 100, 60, 20])
    check(x=x)
    with pytest.raises(lca.DataError, match="--missing x=-1"):
        check(x=x, counts=["x"])


def test_weights():
    def weights(values):
        return code_columns(pd.DataFrame({"w": values}), ["w"], None)["w"]

    check_weights(weights([1, 2, 9] * 50))
    with pytest.raises(lca.DataError, match="weights in 'w' have '999'"):
        check_weights(weights([999, *np.random.default_rng(0).lognormal(0, 0.5, 200)]))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["yes", "no", "-99"], "--missing x=-99"),
        (["1. Yes", "2. No", "-9. Refused"], "'-9. Refused'"),
        (["0. No", "1. Yes", "-9. Refused"], "'-9. Refused'"),
        (pd.Categorical([1, 2, 3, -9]), "--missing x=-9"),
        ([f"({i}.5)" for i in range(20)], r"written like '\(0.5\)'"),
        ([*map(str, range(20)), *["none"] * 30], "--missing x=none"),
        (["yes", "no", "#WERT!"], "spreadsheet error '#WERT!'"),
        (["1", "2", "3", "1,2", "2,3"], "'1,2', which look like several choices"),
        (["1", "2", "3", "3,1", "1,2,3"], "several choices"),
        ([f"{day}/3/2024" for day in range(1, 20)], "dates or times"),
        ([f"Mar {day}, 2024" for day in range(1, 20)], "dates or times"),
        ([f"1:{minute}:00" for minute in range(10, 30)], "dates or times"),
    ],
)
def test_text_that_is_no_category(cells, message):
    with pytest.raises(lca.DataError, match=message):
        check(x=cells)
    check({"x": []}, x=cells)


@pytest.mark.parametrize(
    "cells",
    [
        ["-1. Worse", "0. The same", "1. Better"],
        ["1", "1,5", "2", "2,5", "4,5", "5"],
        ["1,2", "2,2", "0,4", "3"],
        ["#1", "#2", "other"],
        [f"{age}-{age + 4}" for age in range(0, 90, 5)],
    ],
)
def test_text_that_passes(cells):
    check(x=cells)


@pytest.mark.parametrize(
    ("code", "label"),
    [(-9, "-9. Refused"), (98, "(98) Don't know/Not sure"), (0, "NIU"), (-1, "keine Angabe")],
)
def test_a_labelled_code_amid_real_values(tmp_path, code, label):
    frame = pd.DataFrame({"x": np.arange(min(code, 0), 120)})
    pyreadstat.write_dta(
        frame, path := tmp_path / "a.dta", variable_value_labels={"x": {code: label}}
    )
    with pytest.raises(lca.DataError, match=f"'{code}', labelled as no answer"):
        check_columns(code_columns(lca.read(path), ["x"], None))


def test_no_number_in_the_shared_studies_is_doubted():
    paths = [*shared("data").glob("*.csv"), *shared("reference").glob("*/data.csv")]
    assert paths
    for path in paths:
        frame = pd.read_csv(path).select_dtypes("number")
        for name in frame.columns[frame.nunique() > 1]:
            check(x=frame[name])
