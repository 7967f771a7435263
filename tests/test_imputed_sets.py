"""Data that were imputed elsewhere, in the layouts of other programs."""

import numpy as np
import pandas as pd
import pytest

import causalca as lca

ITEMS = [f"y{j}" for j in range(6)]
MODEL = f"x(3) =~ {' + '.join(ITEMS)}"
QUICK = {"starts": 4, "se": "none", "jobs": 1}


def people(n=300, seed=0):
    rng = np.random.default_rng(seed)
    classes = rng.integers(0, 3, n)
    chances = np.array([[0.9] * 6, [0.9, 0.1] * 3, [0.1] * 6])[classes]
    data = pd.DataFrame(rng.binomial(2, chances), columns=ITEMS)
    return data.assign(z=rng.integers(0, 2, n), c=classes + rng.integers(0, 9, n))


def with_blanks(data):
    return data.assign(c=data["c"].mask(data.index % 4 == 0))


def imputed(count=3):
    blanks = with_blanks(people())
    return [blanks.fillna(people(seed=seed)) for seed in range(1, count + 1)]


def shuffled(frames):
    return [frame.sample(frac=1, random_state=i) for i, frame in enumerate(frames)]


def stacked(name, frames, start=1):
    numbered = [frame.assign(**{name: i}) for i, frame in enumerate(frames, start)]
    return pd.concat(numbered, ignore_index=True)


def identified(name, frames):
    return [frame.assign(**{name: frame.index + 1}) for frame in frames]


def fit(data, **options):
    return lca.fit(f"{MODEL}; x ~ c", data, **QUICK, **options)


@pytest.mark.parametrize("key", ["index", "column", "stacked"])
def test_sets_in_other_orders_are_matched_by_an_identifier(key):
    frames = identified("id", imputed())
    mixed = [frames[0], *shuffled(frames[1:])]
    if key == "index":
        found = fit([frame.drop(columns="id") for frame in mixed])
    elif key == "column":
        found = fit([frame.reset_index(drop=True) for frame in mixed])
    else:
        found = fit(stacked("set", mixed), imputation="set")
    np.testing.assert_allclose(found.posterior(), fit(frames).posterior(), atol=1e-8)


@pytest.mark.parametrize("order", ["shuffled", "sorted by the imputed column", "other people"])
def test_sets_that_cannot_be_matched_are_refused(order):
    frames = {
        "shuffled": shuffled(imputed()),
        "sorted by the imputed column": [each.sort_values(["z", "c"]) for each in imputed()],
        "other people": [people(seed=1), people(seed=2)],
    }[order]
    with pytest.raises(lca.DataError, match="same order"):
        fit([frame.reset_index(drop=True) for frame in frames])


def layouts():
    original, sets = with_blanks(people()), imputed()
    flong = identified("_mi_id", [original, *sets])
    return {
        "mice": (".imp", stacked(".imp", shuffled(identified(".id", sets)))),
        "Stata flong": ("_mi_m", stacked("_mi_m", flong, 0)),
        "Stata mlong": ("_mi_m", stacked("_mi_m", [flong[0], *(f[::4] for f in flong[1:])], 0)),
        "SPSS": ("Imputation_", stacked("Imputation_", [original, *sets], 0)),
        "SAS": ("_Imputation_", stacked("_Imputation_", shuffled(sets))),
        "Amelia": ("imp", stacked("imp", sets)),
        "filtered": (".imp", stacked(".imp", identified(".id", sets)).query("c > 2")),
        "no number": ("3 stacked", pd.concat(sets)),
        "by person": ("3 stacked", pd.concat(sets).sort_index(kind="stable")),
    }


@pytest.mark.parametrize("layout", layouts())
def test_every_verb_refuses_stacked_sets_that_are_not_declared(layout):
    says, data = layouts()[layout]
    for call in (
        lambda: lca.fit(f"{MODEL}; x ~ c", data),
        lambda: lca.compare(f"{MODEL}; x ~ c", data, [2]),
        lambda: lca.effect(MODEL, data, "z", "c"),
        lambda: lca.effect(MODEL, data, "x", "c", outcome="z"),
        lambda: lca.mediate(MODEL, data, "z", mediator="x", outcome="c"),
    ):
        with pytest.raises(lca.DataError, match=says):
            call()


def test_statas_mlong_style_is_not_taken_for_whole_sets():
    with pytest.raises(lca.DataError, match="mi convert flong"):
        fit(layouts()["Stata mlong"][1], imputation="_mi_m")


def genuine():
    data = people()
    asked_again = data.assign(**people(seed=1)[ITEMS].where(data[ITEMS] == 1, data[ITEMS]))
    return {
        "a rating": data.assign(imp=data.index % 5 + 1),
        "a rating in blocks": data.assign(**{".imp": data.index // 100, ".id": data.index % 100}),
        "one set": data.assign(**{".imp": 1}),
        "repeated": pd.concat([data] * 3),
        "repeated by person": data.loc[data.index.repeat(2)],
        "sorted": people(3000).sort_values(ITEMS).assign(imp=np.arange(3000) % 2),
        "two waves": pd.concat([data, asked_again.assign(c=imputed()[0]["c"], y0=data["y1"])]),
    }


@pytest.mark.parametrize("kind", genuine())
def test_genuine_data_are_not_taken_for_imputed_sets(kind):
    data = genuine()[kind]
    assert fit(data).n == len(data)
