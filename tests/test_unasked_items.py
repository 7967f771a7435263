"""An item that one of several tied waves did not ask."""

from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from populations import pattern_probabilities
from test_sandwich import METHODS

import causalca as lca

LOGITS = 1.8 * np.array([[-1, -1, -1, -1, -1], [1, 1, 1, -1, -1], [-1, 1, 1, 1, 1]])
SIZES = np.array([0.5, 0.3, 0.2])
MOVES = np.array([[0.8, 0.15, 0.05], [0.2, 0.7, 0.1], [0.1, 0.2, 0.7]])
EARLY, LATE = ([f"{letter}{wave}" for letter in "abcde"] for wave in (1, 2))
MODEL = f"early(3) =~ {' + '.join(EARLY)}; late(3) =~ {' + '.join(LATE)}; early == late"
MODEL += "; late ~ early"
EXACT = {"frequencies": "f", "starts": 8, "jobs": 1}


@cache
def population():
    given = pattern_probabilities(LOGITS)[1]
    people = 5000 * (given.T * SIZES) @ MOVES @ given
    return pd.DataFrame(product([0, 1], repeat=10), columns=EARLY + LATE).assign(f=people.ravel())


@pytest.mark.parametrize("options", [m for m in METHODS if m["method"] != "naive"], ids=str)
@pytest.mark.parametrize("item", ["b1", "b2"])
def test_transitions_are_exact(item, options):
    fit = lca.fit(MODEL, population().assign(**{item: np.nan}), **EXACT, **options)
    np.testing.assert_allclose(fit.transitions["estimate"], MOVES.ravel(), atol=1e-5)
    assert (fit.transitions["se"] > 0).all()


@pytest.mark.parametrize("scale", ["text", "ordinal", "count", "continuous"])
def test_profiles_saving_and_scoring(scale, tmp_path):
    rng = np.random.default_rng(0)
    early = rng.integers(2, size=400)
    late = np.where(rng.random(400) < 0.8, early, 1 - early)
    chances = 0.15 + 0.7 * np.repeat([early, late], 5, axis=0).T
    data = pd.DataFrame(rng.random((400, 10)) < chances, columns=EARLY + LATE) * 1
    values = rng.binomial(2, 0.2 + 0.6 * late)
    answers = {
        "text": np.array(["no", "some", "yes"])[values],
        "ordinal": pd.Categorical.from_codes(values, ["no", "a bit", "much"], ordered=True),
        "count": rng.poisson(1 + 4 * late),
        "continuous": rng.normal(2.0 * late),
    }
    data = data.assign(a1=None, a2=answers[scale])
    line = f"; {scale}: a2" if scale in ("ordinal", "count") else ""
    fit = lca.fit(MODEL.replace("(3)", "(2)") + line, data, starts=8, jobs=1)
    unasked, asked = (fit.profiles.query(f"item == '{item}'") for item in ("a1", "a2"))
    np.testing.assert_allclose(unasked["estimate"], asked["estimate"])
    assert list(unasked["category"]) == list(asked["category"])
    fit.save(tmp_path / "fit.json")
    loaded = lca.load(tmp_path / "fit.json")
    pd.testing.assert_frame_equal(loaded.posterior(data), fit.posterior())
    assert "a1" in str(loaded.summary())


def test_an_absent_column_is_an_error_with_a_remedy():
    with pytest.raises(lca.DataError, match=r"no column 'b2'.*add a blank column"):
        lca.fit(MODEL, population().drop(columns="b2"), **EXACT)


def test_an_item_must_be_asked_at_some_wave():
    with pytest.raises(lca.DataError, match="'b1' is empty"):
        lca.fit(MODEL, population().assign(b1=np.nan, b2=np.nan), **EXACT)
