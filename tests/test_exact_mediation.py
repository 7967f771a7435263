from functools import cache
from itertools import product

import numpy as np
import pytest
from populations import class_order, item_logits, mediation_population
from scipy.special import expit, logit

import causalca as lca

CORRECTED = ["one-step", "two-step", "ML modal", "ML proportional", "BCH modal", "BCH proportional"]
OPTIONS = {"mediator": "m", "confounders": "c", "frequencies": "f", "starts": 32}
LINKS = {"difference": lambda p: p, "ratio": np.log, "odds ratio": logit}
population = cache(mediation_population)


def check(table, truth, order, corners=((1, 1), (1, 0), (0, 0))):
    """`corners` lead from the treated arm, by way of the indirect effect, to the control arm."""
    top, middle, bottom = (truth[corner] for corner in corners)
    pairs = {"total": (top, bottom), "indirect": (top, middle), "direct": (middle, bottom)}
    if corners[1] == (0, 1):
        pairs |= {"direct": pairs["indirect"], "indirect": pairs["direct"]}
    found = table.set_index(["effect", "contrast", "latent_class"])["estimate"].sort_index()
    for (effect, (first, second)), (contrast, link) in product(pairs.items(), LINKS.items()):
        gap = link(first) - link(second)
        expected = gap if contrast == "difference" else np.exp(gap)
        np.testing.assert_allclose(found[effect, contrast][order], expected, atol=1e-4)


@pytest.mark.parametrize("outcomes", [2, 3])
@pytest.mark.parametrize("mediators", [2, 3, 4])
def test_every_corrected_approach_returns_the_true_effects(mediators, outcomes):
    model, data, truth = population(mediators, outcomes)
    results = lca.compare_approaches(
        model, data, "z", CORRECTED, se="none", dif="declared", **OPTIONS
    )
    assert list(results.results) == CORRECTED
    for result in results.results.values():
        order = class_order(result.measurement, "o", item_logits(outcomes))
        check(result.effects, truth, order)
        other = result.decompositions.query("decomposition == 'total direct, pure indirect'")
        check(other, truth, order, ((1, 1), (0, 1), (0, 0)))
        share = other.query("effect == 'proportion mediated'").set_index("latent_class")["estimate"]
        expected = (truth[0, 1] - truth[0, 0]) / (truth[1, 1] - truth[0, 0])
        np.testing.assert_allclose(share[order], expected, rtol=1e-2)


def test_effects_add_as_differences_and_multiply_as_ratios():
    model, data, _ = population(3, 3)
    table = lca.mediate(model, data, "z", method="naive", dif="declared", **OPTIONS).decompositions
    wide = table.pivot(index=["contrast", "decomposition", "latent_class"], columns="effect")
    for contrast, join in {
        "difference": np.add,
        "ratio": np.multiply,
        "odds ratio": np.multiply,
    }.items():
        part = wide["estimate"].loc[contrast]
        np.testing.assert_allclose(
            join(part["direct"], part["indirect"]), part["total"], rtol=1e-10
        )


def test_dif_is_found_in_both_sets_of_items():
    model, data, truth = population(3, 2, dif=0.8)
    results = lca.compare_approaches(model, data, "z", CORRECTED, se="none", **OPTIONS)
    for result in results.results.values():
        assert result.dif["item"].tolist() == ["m0", "o0"]
        check(result.effects, truth, class_order(result.measurement, "o", item_logits(2)))


@pytest.mark.parametrize("method", ["one-step", "two-step", "three-step", "bch"])
def test_people_with_no_outcome_item_stay_in(method):
    model, data, truth = population(2, 2)
    lost = data["f"] * 0.4 * expit(2 * data["z"] - data["c"])
    blank = data.assign(f=lost, o0=np.nan, o1=np.nan, o2=np.nan)
    data = data.assign(f=data["f"] - lost).merge(blank, how="outer")
    result = lca.mediate(model, data, "z", method=method, **OPTIONS)
    assert result.n == 100_000
    check(result.effects, truth, class_order(result.measurement, "o", item_logits(2)))


@pytest.mark.parametrize("method", ["one-step", "two-step", "three-step", "bch"])
def test_sensitivity_analysis_recovers_the_truth(method):
    model, data, truth = population(3, 2, hidden=(np.log(5), np.log(4), 0.3))
    result = lca.mediate(model, data, "z", method=method, dif="declared", **OPTIONS)
    mediator = class_order(result.measurement, "m", item_logits(3))
    order = class_order(result.measurement, "o", item_logits(2))
    check(result.sensitivity({mediator[-1]: 5}, {order[-1]: 4}, prevalence=0.3), truth, order)
    with pytest.raises(AssertionError):
        check(result.effects, truth, order)


def test_paths_follow_the_reference_and_equation_3_keeps_the_last_class():
    """The mediation paper's Table 1: these three coefficients give an odds ratio of 1.126."""
    model, data, _ = population(2, 2)
    data, logits = data.query("c == 0").drop(columns="c"), item_logits(2)[:, 0]

    def chance(items):
        p, y = expit(logits)[:, None, None], data[items].to_numpy()
        return np.where(y, p, 1 - p).prod(2)

    m = expit(-0.396 + 0.598 * data["z"].to_numpy())
    o = expit(0.2 + 0.3 * data["z"].to_numpy() + 0.829 * np.array([[1], [0]]))
    after = o * chance(["o0", "o1", "o2"])[0] + (1 - o) * chance(["o0", "o1", "o2"])[1]
    data = data.assign(f=500 * (np.array([m, 1 - m]) * chance(["m0", "m1", "m2"]) * after).sum(0))
    fit = lca.fit(model, data, frequencies="f")
    for name in "mo":
        fit = fit.relabel(
            dict(zip(class_order(fit, name, item_logits(2)), "ab", strict=True)), name
        )
    options = {"mediator": "m", "interaction": False, "frequencies": "f"}
    paths = lca.mediate(fit, data, "z", reference="last", **options).paths
    assert paths["path"].tolist() == ["a", "b", "c", "Equation 3"]
    np.testing.assert_allclose(paths["estimate"], [0.598, 0.829, 0.3, 1.126], atol=5e-4)
    paths = lca.mediate(fit, data, "z", **options).paths
    np.testing.assert_allclose(paths["estimate"], [-0.598, 0.829, -0.3, 1.126], atol=5e-4)
