"""Imputations keep the products and curves that the treatment and the classes follow."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import causalca as lca
from causalca.classes.inputs import complete, read_samples
from causalca.classes.options import Options
from causalca.inference.imputation_terms import terms_for
from causalca.model.formula import parse_terms
from causalca.model.terms import columns_of, written
from causalca.model.text import parse

ITEMS = [f"y{j}" for j in range(6)]
MODEL = f"x(3) =~ {' + '.join(ITEMS)}"
PULLS = {
    "line": lambda c, s: c / 2,
    "product": lambda c, s: c * (2 * s - 1),
    "square": lambda c, s: 1 - c**2,
    "cubic": lambda c, s: c**3 - 2 * c,
    "codes": lambda c, s: np.array([1, -1, 0.5, -1, 1])[c.astype(int) - 1],
}


def people(kind, n=6000, seed=0):
    rng = np.random.default_rng(seed)
    c = rng.integers(1, 6, n) if kind == "codes" else rng.uniform(-1.8, 1.8, n).round(2)
    s = rng.integers(0, 2, n)
    pull = PULLS[kind](c, s)
    classes = (np.outer(pull, [0, 0.5, 1]) + rng.gumbel(size=(n, 3))).argmax(1)
    chances = np.array([[0.1] * 6, [0.9, 0.1] * 3, [0.9] * 6])[classes]
    data = pd.DataFrame(rng.binomial(2, chances), columns=ITEMS)
    return data.assign(z=rng.binomial(1, expit(pull)), c=c, s=s)


def with_blanks(data):
    lost = np.random.default_rng(1).random(len(data)) < 0.3 + 0.2 * data["z"]
    return data.assign(c=data["c"].mask(lost))


def completed(data, formula="c + s", **options):
    spec, terms = parse(MODEL), parse_terms(formula, "confounders")
    names, options = ["z", *columns_of(terms)], Options(imputations=4, **options)
    return complete(read_samples([data], spec, names, options), spec, terms, names, options, "z")


def kept(kind, full, samples):
    """Among the imputed, the pull's covariances with the treatment and the items, over the true."""
    lost = with_blanks(full)["c"].isna().to_numpy()
    responses = np.array([full["z"], full[ITEMS].sum(axis=1)])[:, lost]

    def covariances(c):
        return np.cov(PULLS[kind](c, full["s"].to_numpy())[lost], responses)[0, 1:]

    drawn = np.mean([covariances(each.columns["c"].numbers()) for each in samples], axis=0)
    return drawn / covariances(full["c"].to_numpy())


@pytest.mark.parametrize("kind", ["product", "square", "cubic", "codes"])
def test_unstated_structure_is_found_listed_and_kept(kind):
    full = people(kind)
    samples = completed(with_blanks(full))
    np.testing.assert_allclose(kept(kind, full, samples), 1, atol=0.15)
    assert samples[0].added_terms["imputation of c"]
    declared = completed(with_blanks(full), terms="declared")
    assert kept(kind, full, declared).prod() < 0.5  # to which the confounding is proportional
    assert not declared[0].added_terms


def test_a_product_is_found_when_its_other_factor_is_incomplete_too():
    full = people("product")
    data = with_blanks(full).assign(s=full["s"].mask(full.index % 3 == 0))
    added = completed(data)[0].added_terms
    assert {"z:s", "x:s"} <= set(added["imputation of c"])
    assert {"z:c", "x:c"} <= set(added["imputation of s"])


def test_where_lines_are_right_the_imputations_are_those_of_main_effects():
    data = with_blanks(people("line", 1000))
    auto, declared = completed(data), completed(data, terms="declared")
    assert not auto[0].added_terms
    np.testing.assert_array_equal(auto[-1].columns["c"].codes, declared[-1].columns["c"].codes)


def test_stated_terms_are_honoured_without_evidence_and_reach_the_result():
    data = with_blanks(people("line", 1000))
    options = {"imputations": 2, "starts": 4, "jobs": 1}
    result = lca.effect(MODEL, data, "z", "c*s", dif="declared", **options)
    assert result.settings["added_terms"]["imputation of c"] == ["z:s", "x:s"]
    fit = lca.fit(f"{MODEL}; x ~ poly(c, 2) + s", data, **options)
    assert fit.settings["added_terms"]["imputation of c"] == ["poly(c, 2)"]


def test_terms_are_turned_round_to_predict_the_target():
    terms = parse_terms("z*c + ns(c, 3):s + ns(age, 4)", "confounders")
    found = written(terms_for("c", terms, ["z", "x"]))
    assert sorted(found) == ["ns(age, 4)", "ns(c, 3)", "x:s", "x:z", "z:s"]
