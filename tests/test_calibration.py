"""The calibration study measures the public verbs against the right truth."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import causalca as lca

sys.path.append(str(Path(__file__).resolve().parents[1] / "validation"))

import calibration
import ordinary_data
from calibration import CELLS, EFFECTS, MODELS, Cell

OPTIONS = {"treatment": "z", "confounders": "x1 + x2"}


@pytest.mark.parametrize("cell", ["500, 0.6, strong DIF", "500, 0.8, missing data"])
def test_sharing_the_search_changes_no_estimator(cell):
    data, names = CELLS[cell].sample(np.random.default_rng(1)), list(EFFECTS)[::3]
    for name, shared in zip(names, calibration._effects(data, OPTIONS, names), strict=True):
        alone = lca.effect(MODELS["o"], data, **OPTIONS, **EFFECTS[name])
        pd.testing.assert_frame_equal(shared.effects, alone.effects, rtol=1e-3)


def test_a_very_large_sample_gives_the_stated_truth():
    cell = Cell(200_000, 0.8, dif=1.5)
    data, model = cell.sample(np.random.default_rng(0)), "; ".join(MODELS.values())
    result = lca.mediate(model, data, mediator="m", outcome="o", method="two-step", **OPTIONS)
    items = lca.effect(MODELS["o"], data, item_effects=True, **OPTIONS)
    for effect, truth in cell.truth().items():
        estimate, *_ = calibration.interval(items if "item" in effect else result, effect)
        assert estimate == pytest.approx(truth, abs=0.03 if "path" in effect else 0.008)


@pytest.mark.parametrize("seed", [54, 70, 145])
def test_strong_dif_is_not_blamed_on_the_sound_items(seed):
    data = CELLS["500, 0.6, strong DIF"].sample(np.random.default_rng([seed, 99]))
    assert lca.effect(MODELS["o"], data, **OPTIONS).dif["item"].tolist() == ["o0", "o1"]


def test_a_few_dominant_weights_cost_degrees_of_freedom():
    def reach(cell, table="effects", **options):
        data = CELLS[cell].sample(np.random.default_rng(0))
        result = lca.effect(MODELS["o"], data, **OPTIONS, **options)
        row, people = getattr(result, table).iloc[0], result.propensity
        parts = (people["weight"] / people.groupby("arm")["weight"].transform("sum")) ** 2
        return (row["upper"] - row["estimate"]) / row["se"], parts.sum() ** 2 / (parts**2).sum()

    found, degrees = reach("500, 0.8, poor overlap")
    assert degrees < 50
    assert found == pytest.approx(stats.t.ppf(0.975, 1 / (1 / degrees - 0.01)))
    assert reach("500, 0.8, poor overlap", "item_effects", item_effects=True)[0] == pytest.approx(
        found
    )
    assert reach("500, 0.8")[0] == pytest.approx(1.96, abs=0.01)
    assert reach("500, 0.8, poor overlap", adjust="regression")[0] == pytest.approx(1.96, abs=0.01)


@pytest.mark.parametrize("condition", [{"skewed": True}, {"curved": 1.0}], ids=str)
def test_a_large_sample_of_ordinary_data_gives_the_stated_truth(condition):
    cell = ordinary_data.Cell(3, 15_000, **condition)
    data, truth = cell.sample(np.random.default_rng(0)), cell.truth()
    for verb, options, effects in ordinary_data._calls(cell):
        result = verb(data=data, level=0.999, **options)
        for effect in effects:
            _, lower, upper = ordinary_data._limits(result, effect)
            assert lower < truth[effect] < upper
