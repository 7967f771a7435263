"""Latent transition analysis, on exact populations and against the forward algorithm."""

from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from populations import draw, pattern_probabilities
from scipy import stats
from scipy.special import expit
from test_sandwich import METHODS, check_influence

import causalca as lca

LOGITS = np.array([[-1.8, -1.5, -2.0], [1.6, 2.0, 1.4]])
CORRECTED = [options for options in METHODS if options["method"] != "naive"]
EXACT = {"frequencies": "f", "starts": 16}


def items(wave):
    return [f"{letter}{wave}" for letter in "abc"]


def model(waves, tied, covariate=""):
    lines = [f"w{t}(2) =~ {' + '.join(items(t))}" for t in range(waves)]
    lines += [f"w{t} ~ w{t - 1}{covariate and ' + '}{covariate}" for t in range(1, waves)]
    lines += [f"w0 ~ {covariate}"] * bool(covariate)
    return "\n".join(lines + [f"w0 == w{t}" for t in range(1, waves * tied)])


def transition(wave, z):
    second = expit(np.array([-1.9, 0.6]) + 0.2 * wave + 0.5 * z)
    return np.column_stack([1 - second, second])


@cache
def population(drift=0.0, dif=0.0, dropout=0.0, n=5000):
    """Three waves. Returns expected frequencies and the two transition tables."""
    parts, joints = [], 0
    for z in (0, 1):
        logits = [LOGITS + drift * t + dif * z * np.eye(3)[0] for t in range(3)]
        given = [pattern_probabilities(each)[1] for each in logits]
        first = np.array([0.7, 0.3]) + z * np.array([-0.1, 0.1])
        paths = np.einsum("i,ij,jk->ijk", first, transition(1, z), transition(2, z))
        people = n / 2 * np.einsum("ijk,ia,jb,kc->abc", paths, *given).ravel()
        table = pd.DataFrame(product([0, 1], repeat=9), columns=items(0) + items(1) + items(2))
        parts.append(table.assign(z=z, f=people * (1 - dropout)))
        if dropout:
            parts.append(table.assign(z=z, f=people * dropout, **dict.fromkeys(items(1), np.nan)))
        joints = joints + np.array([paths.sum(2), paths.sum(0)])
    return pd.concat(parts, ignore_index=True), joints / joints.sum(2, keepdims=True)


@pytest.mark.parametrize("options", CORRECTED, ids=str)
@pytest.mark.parametrize("tied", [True, False])
def test_transition_tables_are_exact(tied, options):
    data, truth = population(drift=0.3 * (not tied), dropout=0.2)
    fit = lca.fit(model(3, tied, "z"), data, **EXACT, **options, se="none")
    np.testing.assert_allclose(fit.transitions["estimate"], truth.ravel(), atol=1e-5)
    measurement = (6 if tied else 18) * (options["method"] == "one-step")
    assert fit.n_parameters == 8 + measurement


@pytest.mark.parametrize("options", CORRECTED, ids=str)
def test_tied_waves_share_their_dif(options):
    data, truth = population(dif=0.8)
    fit = lca.fit(f"{model(3, True, 'z')}; a0 + a1 + a2 ~ z", data, **EXACT, **options, se="none")
    np.testing.assert_allclose(fit.transitions["estimate"], truth.ravel(), atol=1e-5)
    dif = fit.coefficients.query("term == 'z' and response in ['a0', 'a1', 'a2']")
    assert list(dif["estimate"]) == pytest.approx([0.8], abs=1e-5)


@pytest.mark.parametrize("options", METHODS, ids=str)
@pytest.mark.parametrize("tied", [True, False])
def test_full_standard_errors(monkeypatch, tied, options):
    def analyse(data, se):
        text = model(3, tied, "z") + "; a0 + a1 + a2 ~ z" * tied
        fit = lca.fit(text, data, **EXACT, **options, se=se)
        return pd.concat([fit.transitions, fit.sizes, fit.coefficients])

    data = population(dif=0.5 * tied, dropout=0.2)[0]
    check_influence(monkeypatch, analyse, data)


def chain(waves, n=800, seed=0):
    """Each wave has a binary, a count and a continuous item."""
    rng, data = np.random.default_rng(seed), {}
    k = rng.random(n) < 0.35
    for t in range(waves):
        k = rng.random(n) < np.where(k, 0.7, 0.15) if t else k
        answers = rng.random(n) < 0.2 + 0.6 * k, rng.poisson(1 + 2 * k), 2 * k + rng.normal(size=n)
        data |= dict(zip(items(t), answers, strict=True))
    data = pd.DataFrame(data, dtype=float).mask(rng.random((n, 3 * waves)) < 0.1)
    return data, "; count: " + " + ".join(f"b{t}" for t in range(waves))


@pytest.mark.parametrize("tied", [True, False])
@pytest.mark.parametrize("waves", [4, 16])
def test_the_likelihood_is_that_of_the_forward_algorithm(waves, tied):
    data, scales = chain(waves)
    fit = lca.fit(model(waves, tied) + scales, data, starts=8)
    assert fit.n_parameters == 2 * waves - 1 + 7 * (1 if tied else waves)
    means = fit.profiles.query("category != 0")["estimate"].to_numpy().reshape(waves, 2, 3)
    spreads = np.resize(fit.coefficients.query("level == 'variance'")["estimate"] ** 0.5, waves)
    tables = fit.transitions["estimate"].to_numpy().reshape(-1, 2, 2)
    forward = fit.sizes["estimate"].to_numpy()[:2]
    for t in range(waves):
        (a, b, c), (p, rate, mean) = data[items(t)].to_numpy().T[..., None], means[t].T
        each = stats.bernoulli.pmf(a, p), stats.poisson.pmf(b, rate)
        evidence = np.nanprod([*each, stats.norm.pdf(c, mean, spreads[t])], 0)
        forward = (forward @ tables[t - 1] if t else forward) * evidence
    assert fit.loglik == pytest.approx(np.log(forward.sum(1)).sum(), abs=1e-6)
    last = fit.posterior().to_numpy()[:, -2:]
    np.testing.assert_allclose(last, forward / forward.sum(1)[:, None], atol=1e-8)


@pytest.mark.parametrize("method", ["one-step", "two-step", "three-step"])
@pytest.mark.parametrize("tied", [True, False])
def test_relabelling_matches_a_refit(tied, method):
    data = population()[0]
    fit = lca.fit(model(3, tied, "z"), data, method, **EXACT)
    moved = fit.relabel({2: "high", 1: "low"}, "w1")
    again = lca.fit(moved, data, method, **EXACT)
    assert again.loglik == pytest.approx(fit.loglik, abs=1e-4)
    for table in ("coefficients", "transitions", "sizes", "profiles", "classification"):
        pd.testing.assert_frame_equal(getattr(moved, table), getattr(again, table), atol=1e-4)
    pd.testing.assert_frame_equal(moved.posterior(), again.posterior(), atol=1e-5)
    assert lca.fit(fit.model, data, method, **EXACT).loglik == pytest.approx(fit.loglik)


def test_tied_ordinal_items_keep_their_order_when_waves_lack_different_ends():
    rng = np.random.default_rng(0)
    data = draw(population()[0], 1000, 0)
    data["a0"] = (1 + data["a0"] + rng.integers(0, 2, 1000)).astype(int)
    data["a1"] = (data["a1"] + rng.integers(0, 2, 1000)).astype(int)
    words = ["none", "low", "mid", "high"]
    text = data.assign(**{a: data[a].map(dict(enumerate(words))) for a in ("a0", "a1")})
    numbers = lca.fit(f"{model(2, True)}; ordinal: a0 + a1", data)
    stated = lca.fit(f"{model(2, True)}; ordinal: a0 + a1 = {' < '.join(words)}", text)
    assert list(stated.profiles["category"][:4]) == words
    assert stated.loglik == pytest.approx(numbers.loglik, abs=1e-4)


def test_tied_ordinal_codes_keep_their_stated_order():
    data = draw(population()[0], 1000, 0)
    data[["a0", "a1"]] += np.random.default_rng(0).integers(0, 2, (1000, 2))
    coded = data.replace({"a0": {0: 3}, "a1": {0: 3}})
    numbers = lca.fit(f"{model(2, True)}; ordinal: a0 + a1", data)
    stated = lca.fit(f"{model(2, True)}; ordinal: a0 + a1 = 3 < 1 < 2", coded)
    assert stated.loglik == pytest.approx(numbers.loglik, abs=1e-4)


def test_the_bootstrap_imputation_and_simulation_run_with_ties():
    data = draw(population(dropout=0.2)[0], 1500, 0)
    fit = lca.fit(model(3, True, "z"), data, "three-step")
    resampled = lca.fit(fit, data, "three-step", se="bootstrap", replicates=40, jobs=1)
    np.testing.assert_allclose(resampled.transitions["se"], fit.transitions["se"], rtol=0.4)
    imputed = lca.fit(fit, data.assign(z=data["z"][200:]), "three-step", imputations=3, jobs=1)
    assert imputed.n == 1500
    np.testing.assert_allclose(*(f.transitions["estimate"] for f in (imputed, fit)), atol=0.01)
    again = lca.fit(fit, lca.simulate(fit, 5000, exact=True), frequencies="frequency")
    np.testing.assert_allclose(*(f.transitions["estimate"] for f in (again, fit)), atol=1e-4)


@pytest.mark.parametrize(
    "text",
    [
        model(2, False) + "; w0 == w5",
        model(2, False) + "; w0 == a1",
        model(2, False) + "; w0 ==",
        model(2, False) + "; w0 ~ w1",
        model(2, True).replace("w1(2)", "w1(3)"),
        model(2, True).replace("c1", "c1 + c2"),
        model(2, True) + "; a1 ~~ b1",
        model(2, True) + "; a0 ~~ a1",
        model(2, True) + "; continuous: a0 | w0; continuous: a1",
    ],
    ids=lambda text: text.split("\n")[-1],
)
def test_bad_ties_are_refused(text):
    with pytest.raises(lca.Error):
        lca.fit(text, population()[0], **EXACT)
