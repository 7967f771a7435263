"""Every column that a verb uses is checked for undeclared codes, whatever its role."""

import numpy as np
import pandas as pd
import pytest

import causalca as lca
from causalca.cli import main

ITEMS = [f"y{j}" for j in range(6)]
MODEL = f"x(3) =~ {' + '.join(ITEMS)}"


@pytest.fixture(scope="module")
def data():
    """Three classes, on items from -1 to 1 with few people at -1."""
    rng, n = np.random.default_rng(0), 900
    trait = rng.choice([-2.5, 0, 2.5], n)
    items = {y: np.searchsorted([-3.5, 0], trait + rng.logistic(size=n)) - 1 for y in ITEMS}
    return pd.DataFrame(items).assign(
        z=rng.integers(0, 2, n),
        age=rng.integers(18, 81, n),
        visits=rng.poisson(2, n),
        pain=rng.integers(1, 6, n),
        bmi=rng.normal(27, 4, n).round(1),
        w=rng.lognormal(0, 0.4, n),
        site=rng.integers(1, 30, n),
        region=rng.choice(["EU", "NA", "AS"], n),
    )


def test_a_scale_that_starts_at_minus_one_is_fitted_as_it_is(data):
    shifted = lca.fit(MODEL, data[ITEMS] + 1, se="none")
    assert lca.fit(MODEL, data, se="none").loglik == pytest.approx(shifted.loglik, abs=1e-4)


CALLS = {
    ("visits", 99): lambda d: lca.fit(MODEL + " + visits; count: visits", d),
    ("visits", -1): lambda d: lca.fit(MODEL + "; visits ~ x; count: visits", d),
    ("pain", 9): lambda d: lca.compare(MODEL + " + pain; ordinal: pain", d),
    ("bmi", -99): lambda d: lca.mediate(MODEL + "; continuous: bmi", d, "z", "x", "bmi"),
    ("z", -1): lambda d: lca.effect(MODEL, d, "z", "age"),
    ("age", 99): lambda d: lca.effect(MODEL, d, "z", "ns(age, 3)"),
    ("w", 999): lambda d: lca.fit(MODEL, d, weights="w"),
    ("site", "#REF!"): lambda d: lca.fit(MODEL, d, cluster="site"),
}


@pytest.mark.parametrize(("name", "code"), CALLS)
def test_a_code_stops_the_verb(data, name, code):
    cells = [code if row % 15 == 0 else cell for row, cell in enumerate(data[name])]
    with pytest.raises(lca.DataError, match=f"'{name}'.*'{code}'"):
        CALLS[name, code](data.assign(**{name: cells}))


def test_real_weights_can_be_vouched_for(data):
    heavy = data.assign(w=[999, *data["w"][1:]])
    assert lca.fit(MODEL, heavy, weights="w", missing={"w": []}, se="none").n == len(data)


def test_score_keeps_north_america_and_the_encoding(data, tmp_path):
    path, saved, output = (str(tmp_path / name) for name in ("a.csv", "fit.json", "b.csv"))
    data.assign(note="ťažko").to_csv(path, index=False, encoding="cp852")
    given = [path, "--encoding", "cp852"]
    model = ["--model", MODEL + "; x ~ region", "--missing", "region=", "--se", "none"]
    assert not main(["fit", *given, *model, "--save", saved, "--save-people"])
    assert not main(["score", saved, *given, "--output", output])
    scored, fit = pd.read_csv(output), lca.load(saved)
    assert (fit.n, set(scored["note"])) == (len(data), {"ťažko"})
    np.testing.assert_allclose(scored["p_2"].to_numpy(), fit.posterior()[2], atol=1e-8)
    assert scored["p_2"].notna().all()
