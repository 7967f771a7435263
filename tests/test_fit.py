"""`fit` against a plain NumPy enumeration, and what it says about doubtful solutions."""

import dataclasses
import pickle
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from populations import ITEMS, LOGITS, MODEL, draw, pattern_probabilities, treatment_population
from scipy.special import entr, expit, logsumexp, softmax

import causalca as lca
from causalca.classes.binding import bind
from causalca.data.sample import Roles, build_sample
from causalca.model.compiler import compile_model
from causalca.model.text import parse

X = "x(2) =~ y1 + y2 + y3 + y4 + y5"
CHAIN = "a(2) =~ a1 + a2 + a3; b(3) =~ b1 + b2 + b3; c(2) =~ c1 + c2 + c3"
MODELS = {
    "plain": X,
    "predictors": f"{X}; x ~ z * age",
    "uniform DIF": f"{X}; x ~ z; y1 + y2 ~ z; y1 ~ age",
    "DIF by class": f"{X}; x ~ z; y1 ~ z | x; y1 ~ age; y4 ~ age | x",
    "a dependent pair": f"{X}; y1 ~~ y2",
    "dependence by class": f"{X}; y2 ~~ y1 | x",
    "three linked items": f"{X}; y1 ~~ y3; y3 ~~ y5 | x",
    "DIF in a dependent set": f"{X}; x ~ age; y1 ~~ y2; y1 ~ z; y2 ~ age | x; y3 ~~ y4",
    "a chain": f"{CHAIN}; a ~ z; b ~ a; c ~ b + age",
    "two parents": f"{CHAIN}; c ~ a + b * z; b ~ a + age; a1 ~ z",
}


@cache
def people():
    """y1 and the items of b have three categories. A tenth of the answers are missing."""
    rng, n = np.random.default_rng(1), 1500

    def choose(*logits):
        return np.argmax([logit + rng.gumbel(size=n) for logit in logits], axis=0)

    z, age = rng.integers(2, size=n), rng.normal(size=n).round(1)
    x, a = (choose(0, -0.8 + z / 2 + age / 2) for _ in range(2))
    b = choose(0, a - 0.5, 0.5 - a)
    c = choose(0, 1.0 * (b == 1) - (b == 2) + age / 2)
    items = {"y1": choose(0, x - 0.5 + z / 2, 2 * x - 1)}
    items |= {f"y{j}": choose(0, 2.6 * x - 1.3) for j in (2, 3, 4, 5)}
    for j in (1, 2, 3):
        items[f"a{j}"], items[f"c{j}"] = choose(0, 3 * a - 1.5), choose(0, 3 * c - 1.5)
        items[f"b{j}"] = choose(*(2.2 * (b == k) for k in range(3)))
    data = pd.DataFrame(items).mask(rng.random((n, len(items))) < 0.1).assign(z=z, age=age)
    return data.set_axis([f"person {i}" for i in rng.permutation(n)])


@cache
def fitted(case, method="one-step", se="hessian"):
    return lca.fit(MODELS[case], people(), method, se=se, starts=16, terms="declared")


class Enumeration:
    """Sums over every joint class and every response pattern, with the coefficients as named."""

    def __init__(self, fit, data):
        self.table, self.data = fit.coefficients, data
        self.classes = fit.sizes.groupby("variable", sort=False)["latent_class"].agg(list).to_dict()
        self.states = pd.DataFrame(product(*self.classes.values()), columns=list(self.classes))
        self.terms = np.array([self._terms(state) for _, state in self.states.iterrows()])
        self.parts = []
        for name, rows in fit.profiles.groupby("variable", sort=False):
            items = rows.groupby("item", sort=False)["category"].unique()
            cells = pd.DataFrame(product(*items), columns=items.index)
            answers = data[items.index].to_numpy(float)[:, None]
            allowed = ((answers == cells.to_numpy()) | np.isnan(answers)).all(2)
            self.parts.append((self._features(cells), allowed[None]))
            own = self.states[[name]].to_numpy() == self.classes[name]
            self.parts.append(
                (self._features(pd.DataFrame({name: self.classes[name]})), own[:, None])
            )

    def _terms(self, state):
        known = {"Intercept": 1.0, **self.data}
        known |= {f"{v}[{k}]": state[v] == k for v, labels in self.classes.items() for k in labels}
        values = np.ones((len(self.data), len(self.table)))
        for p, term in enumerate(self.table["term"]):
            for factor in term.split(":"):
                values[:, p] *= np.asarray(known[factor])
        return values

    def _features(self, cells):
        features, text = np.zeros((len(self.table), len(cells))), cells.astype(str)
        for p, row in enumerate(self.table.itertuples()):
            if set(names := row.response.split(" ~~ ")) <= set(cells):
                features[p] = (text[names] == str(row.level).split(":")).all(axis=1)
        return features

    def joint(self, beta):
        """P(joint class, answers), as (joint classes, people)."""
        each = [(softmax(self.terms @ (f * beta[:, None]), 2) * ok).sum(2) for f, ok in self.parts]
        return np.prod(each, axis=0)

    def logliks(self, beta):
        return np.log(self.joint(beta).sum(0))

    def posterior(self, beta):
        joint = self.joint(beta)
        member = [self.states[v] == k for v, labels in self.classes.items() for k in labels]
        return (np.array(member) @ (joint / joint.sum(0))).T


@pytest.mark.parametrize("case", MODELS)
def test_likelihood_and_posteriors_match_an_enumeration(case):
    fit = fitted(case)
    plain, beta = Enumeration(fit, people()), fit.coefficients["estimate"].to_numpy()
    assert fit.loglik == pytest.approx(plain.logliks(beta).sum(), abs=1e-6)
    np.testing.assert_allclose(fit.posterior(), plain.posterior(beta), atol=1e-9)
    joint = plain.joint(beta)
    entropy = 1 - entr(joint / joint.sum(0)).sum(0).mean() / np.log(len(joint))
    assert fit.statistics["entropy"] == pytest.approx(entropy, abs=1e-8)


@pytest.mark.parametrize("case", MODELS)
def test_estimates_are_a_maximum_with_the_stated_variances(case):
    fit = fitted(case)
    plain, beta = Enumeration(fit, people()), fit.coefficients["estimate"].to_numpy()
    vcov, robust, h = fit.vcov.to_numpy(), fitted(case, se="robust").vcov.to_numpy(), 1e-3
    centre = plain.logliks(beta)
    for contrast in np.random.default_rng(0).normal(size=(3, len(beta))):
        variance = contrast @ vcov @ contrast
        up, down = (plain.logliks(beta + s * vcov @ contrast / variance**0.5) for s in (h, -h))
        scores = (up - down) / (2 * h)
        assert scores.sum() == pytest.approx(0, abs=1e-4)
        assert (up + down - 2 * centre).sum() / h**2 == pytest.approx(-1, abs=1e-4)
        assert contrast @ robust @ contrast == pytest.approx(variance * scores @ scores, rel=1e-4)


@pytest.mark.parametrize("bayes", [0, 3])
@pytest.mark.parametrize("case", MODELS)
def test_scores_and_hessian_match_finite_differences(case, bayes):
    spec, rng = parse(MODELS[case]), np.random.default_rng(0)
    sample = build_sample(people().head(150), spec.columns, Roles())
    bound = bind(compile_model(spec, sample), sample.columns, np.ones(len(sample), bool))
    weights = bound.totals(rng.uniform(0.5, 2, len(sample)))
    theta, prior = rng.normal(size=len(bound.model)), bound.prior(bayes, weights)
    point = bound.likelihood.point(theta, weights, prior)
    for p, step in enumerate(1e-5 * np.eye(len(theta))):
        up, down = (bound.likelihood.point(theta + s, weights, prior) for s in (step, -step))
        assert point.gradient[p] == pytest.approx((up.value - down.value) / 2e-5, abs=1e-6)
        slopes = (down.gradient - up.gradient) / 2e-5
        np.testing.assert_allclose(point.information[p], slopes, atol=1e-6)


def test_sizes_profiles_and_criteria_follow_from_the_coefficients():
    fit, data = fitted("uniform DIF"), people()
    beta = fit.coefficients.set_index(["response", "term"]).sort_index()["estimate"]
    second = expit(beta["x"]["Intercept"] + beta["x"]["z"] * data["z"]).mean()
    np.testing.assert_allclose(fit.sizes["estimate"], [1 - second, second])
    assert second < 0.5
    yes = [expit(beta["y2"][f"x[{k}]"] + beta["y2"]["z"] * data["z"]).mean() for k in (1, 2)]
    np.testing.assert_allclose(
        fit.profiles.query("item == 'y2' and category == 1")["estimate"], yes
    )
    p, deviance = 2 + 2 * 6 + 3 + 2, -2 * fit.loglik
    expected = [deviance + p * each for each in (2, np.log(1500), np.log(1502 / 24))]
    np.testing.assert_allclose(fit.statistics[["aic", "bic", "sabic"]], expected)


def test_one_class_gives_the_margins_with_binomial_errors():
    yes = people()[["y2", "y3"]]
    table = lca.fit("x(1) =~ y2 + y3", yes).profiles.query("category == 1")
    np.testing.assert_allclose(table["estimate"], yes.mean())
    np.testing.assert_allclose(table["se"], np.sqrt(yes.var(ddof=0) / yes.count()))


def exact(logits=LOGITS, sizes=(0.5, 0.3, 0.2), n=1000):
    patterns, given = pattern_probabilities(np.asarray(logits, float))
    return pd.DataFrame(patterns, columns=ITEMS[: patterns.shape[1]]).assign(f=n * (sizes @ given))


def yes_probabilities(fit, yes=1):
    table = fit.profiles
    return table["estimate"][table["category"] == yes].to_numpy().reshape(len(fit.sizes), -1)


CODINGS = {
    "0 and 1": (lambda y: y, 1),
    "1 and 2": (lambda y: y + 1, 2),
    "2 and 1": (lambda y: 2 - y, 1),
    "-1 and 1": (lambda y: 2.0 * y - 1, 1),
    "text": (lambda y: y.map({0: "never", 1: "always"}), "always"),
    "digits as text": (lambda y: y.astype(str), 1),
    "booleans": (lambda y: y.astype(bool), True),
    "nullable booleans": (lambda y: y.astype("boolean"), True),
    "nullable integers": (lambda y: y.astype("Int8"), 1),
    "an unused label": (lambda y: pd.Categorical.from_codes(2 * y, ["lo", "mid", "hi"]), "hi"),
}


@pytest.mark.parametrize("coding", CODINGS)
def test_any_coding_returns_the_population(coding):
    (recode, yes), data = CODINGS[coding], exact()
    fit = lca.fit(MODEL, data.assign(**{y: recode(data[y]) for y in ITEMS}), frequencies="f")
    np.testing.assert_allclose(fit.sizes["estimate"], [0.5, 0.3, 0.2], atol=1e-7)
    np.testing.assert_allclose(yes_probabilities(fit, yes), expit(LOGITS), atol=1e-7)
    assert fit.loglik == pytest.approx(data["f"] @ np.log(data["f"] / 1000), abs=1e-7)
    assert (fit.n, fit.n_parameters, fit.warnings) == (1000, 20, ())


def test_missing_codes_reach_every_column():
    coded = people().fillna(3)
    for codes in ([3], iter([3])):
        assert lca.fit(X, coded, missing=codes).loglik == pytest.approx(fitted("plain").loglik)


def test_polars_frames_and_paths_give_the_same_fit(tmp_path):
    people().to_csv(path := tmp_path / "people.csv", index=False)
    for data in (path, str(path), pl.read_csv(path)):
        assert lca.fit(X, data).loglik == pytest.approx(fitted("plain").loglik, abs=1e-7)


@pytest.mark.parametrize("se", ["hessian", "full"])
def test_frequencies_count_as_rows(se):
    columns = [*ITEMS[:5], "z"]
    table = people().value_counts(columns, dropna=False).reset_index()
    assert len(table) < 600
    text = f"{X}; x ~ z; y1 ~ z; y2 ~~ y3"
    short, long = lca.fit(text, table, frequencies="count", se=se), lca.fit(text, people(), se=se)
    assert (short.n, short.loglik) == pytest.approx((1500, long.loglik), abs=1e-7)
    np.testing.assert_allclose(short.vcov, long.vcov, atol=1e-7)
    pd.testing.assert_frame_equal(short.profiles, long.profiles, atol=1e-7)


@pytest.mark.parametrize("prior", [1, 20])
def test_the_prior_matches_a_penalised_em(prior):
    y = people()[ITEMS[1:5]].head(150).dropna(how="all")
    yes, no, margin = 1.0 * (y == 1).to_numpy(), 1.0 * (y == 0).to_numpy(), y.mean().to_numpy()
    sizes, p = np.array([0.6, 0.4]), np.array([[0.2] * 4, [0.8] * 4])
    for _ in range(1000):
        joint = sizes * np.exp(yes @ np.log(p).T + no @ np.log(1 - p).T)
        posterior = joint / joint.sum(1, keepdims=True)
        sizes = (posterior.sum(0) + prior / 2) / (len(y) + prior)
        p = (posterior.T @ yes + prior / 2 * margin) / (posterior.T @ (yes + no) + prior / 2)
    fit, order = lca.fit("x(2) =~ y2 + y3 + y4 + y5", y, prior=prior), np.argsort(-sizes)
    np.testing.assert_allclose(fit.sizes["estimate"], sizes[order], atol=1e-7)
    np.testing.assert_allclose(yes_probabilities(fit), p[order], atol=1e-7)
    # The maximum is that of the posterior, so the likelihood's slope there is not 0.
    assert fit.loglik == pytest.approx(np.log(joint.sum(1)).sum(), abs=1e-4)


@pytest.mark.parametrize(
    ("text", "parameters", "rank"),
    [
        ("x(2) =~ y2", 3, 1),
        ("x(2) =~ y2 + y3", 5, 3),
        ("x(2) =~ b1 + b2", 9, 7),  # a 3 by 3 table of rank 2
        ("x(3) =~ y2 + y3 + y4", 11, 7),
        ("x(3) =~ y2 + y3 + y4 + y5", 14, 13),  # Goodman (1974): 15 cells are not enough
        ("x(2) =~ y2 + y3 + y4; y2 ~~ y3", 8, 7),
        ("x(2) =~ y2 + y3; x ~ z; y2 ~ z", 7, 6),
    ],
)
def test_unidentified_models_are_refused(text, parameters, rank):
    with pytest.raises(
        lca.ModelError, match=rf"not identified.* {parameters} param.* only {rank}\."
    ):
        lca.fit(text, people())


def test_two_items_are_enough_with_a_covariate():
    """Hui and Walter (1980)."""
    logits = [[-2, -1], [1, 2]]
    parts = [exact(logits, sizes).assign(z=z) for z, sizes in enumerate([(0.8, 0.2), (0.4, 0.6)])]
    fit = lca.fit("x(2) =~ y1 + y2; x ~ z", pd.concat(parts), frequencies="f")
    np.testing.assert_allclose(yes_probabilities(fit), expit(logits), atol=1e-6)
    assert fit.coefficients["estimate"][1] == pytest.approx(np.log(1.5 / 0.25), abs=1e-5)


@pytest.mark.parametrize(
    "logits", [LOGITS[::2, :3], [[2, 2, 2, 1, 1], [-2, 2, -2, 1, -1], [-2] * 5]]
)
def test_the_fewest_items_that_identify_a_model_are_accepted(logits):
    sizes, items = {2: (0.7, 0.3), 3: (0.5, 0.3, 0.2)}[len(logits)], ITEMS[: len(logits[0])]
    fit = lca.fit(f"x({len(sizes)}) =~ {'+'.join(items)}", exact(logits, sizes), frequencies="f")
    np.testing.assert_allclose(yes_probabilities(fit), expit(logits), atol=1e-6)


def test_each_class_variable_must_be_identified_by_its_own_items():
    """Every method starts from the separate fits."""
    with pytest.raises(lca.ModelError, match=r"'b' is not identified.*its own items"):
        lca.fit("a(2) =~ y4 + y5 + y6; b(2) =~ y1 + y2; b ~ a", exact(), frequencies="f")


def said(result):
    return " ".join(map(str, result.warnings))


def test_a_nearly_empty_class_is_reported():
    with pytest.warns(lca.FitWarning, match=r"Class 3 of 'x' is nearly empty \(2.0 people\)"):
        fit = lca.fit(MODEL, exact(2 * LOGITS, (0.6, 0.398, 0.002)), frequencies="f")
    assert fit.sizes["estimate"][2] == pytest.approx(0.002, abs=1e-7)


def test_duplicate_classes_are_reported():
    """Only their covariate tells the last two classes apart."""
    logits = [[1.5] * 6, [-1.5] * 6, [-1.5] * 6]
    parts = [exact(logits, softmax([1, z, -z])).assign(z=z) for z in (-2, -1, 0, 1, 2)]
    fit = lca.fit(f"{MODEL}; x ~ z", pd.concat(parts), frequencies="f")
    assert "are duplicates" in said(fit)


def test_a_needless_class_gets_no_standard_errors_and_a_warning():
    fit = lca.fit(MODEL, exact(LOGITS[::2], (0.6, 0.4)), frequencies="f")
    assert "not unique" in said(fit)
    assert fit.sizes["se"].isna().all()


def test_a_boundary_is_flagged_held_and_counted():
    logits = np.array([[-np.inf, -1, -1, -1], [1, 1, 1, 1]])
    data, text = exact(logits, (0.6, 0.4)), "x(2) =~ y1 + y2 + y3 + y4"
    fit = lca.fit(text, data, frequencies="f")
    assert "y1 = 1 in class 1" in said(fit)
    assert fit.n_parameters == 9
    np.testing.assert_allclose(yes_probabilities(fit), expit(logits), atol=1e-4)
    held = fit.profiles.eval("item == 'y1' and latent_class == 1")
    assert fit.profiles["boundary"].equals(held)
    assert (fit.profiles["se"][held] == 0).all()
    assert fit.profiles["se"][~held].between(0.001, 0.1).all()
    assert not lca.fit(text, data, frequencies="f", prior=1).warnings


def test_a_far_covariate_value_is_no_boundary():
    """The model predicts that person's class for certain, so they say nothing about its slope."""
    far = people().head(1).assign(age=2000, y1=2, y2=1, y3=1, y4=1, y5=1)
    found, expected = (
        lca.fit(f"{X}; x ~ age", data).coefficients.query("term == 'age'")[["estimate", "se"]]
        for data in (pd.concat([people(), far]), people())
    )
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_a_maximum_that_was_reached_once_is_doubted():
    assert "Raise `starts`" in said(lca.fit(X, people(), starts=1))
    fit = lca.fit(MODEL, exact(), frequencies="f", starts=10)
    assert (fit.starts, fit.replications, fit.warnings) == (10, 10, ())


def test_starts_are_added_until_the_best_maximum_is_replicated():
    """Noise has many maxima, where two clear classes have one."""
    rng, columns = np.random.default_rng(0), [f"y{j}" for j in range(12)]
    noise = rng.integers(2, size=(150, 12))
    clear = np.where(rng.random(noise.shape) < 0.8, noise[:, :1], noise)
    easy, hard = (
        lca.fit(f"x({k}) =~ {' + '.join(columns)}", pd.DataFrame(y, columns=columns), se="none")
        for k, y in ((2, clear), (4, noise))
    )
    assert easy.replications == easy.starts < hard.starts
    assert hard.replications >= 3


def test_500_items_do_not_underflow():
    """Classes are as good as observed, and one person's likelihood is below the least double."""
    rng, columns = np.random.default_rng(0), [f"y{j}" for j in range(500)]
    x = np.arange(400) < 150
    y = rng.random((400, 500)) < np.where(x[:, None] & (np.arange(500) < 50), 0.9, 0.1)
    y[0] = True
    text = f"x(2) =~ {' + '.join(columns)}"
    fit = lca.fit(text, pd.DataFrame(y, columns=columns), se="none", starts=8)
    p = np.array([y[~x].mean(0), y[x].mean(0)])
    logs = y @ np.log(p).T + ~y @ np.log(1 - p).T + np.log([250 / 400, 150 / 400])
    assert logs[0].max() < np.log(5e-324)
    assert fit.loglik == pytest.approx(logsumexp(logs, 1).sum(), abs=1e-4)
    np.testing.assert_allclose(fit.posterior()[2], x, atol=1e-9)


@cache
def three_classes(method="one-step", seed=0):
    data = draw(treatment_population(classes=lambda z, c1, c2: [0, z - 1, c1 - 1])[0], 1500, seed)
    return lca.fit(f"{MODEL}; x ~ z + c1; y3 ~ z | x; y1 ~~ y4", data, method, starts=16), data


NAMES = {3: "c", 1: "a", 2: "b"}


@pytest.mark.parametrize("method", ["one-step", "two-step", "three-step", "bch"])
def test_relabel_moves_every_table(method):
    old, data = three_classes(method)
    new = old.relabel(NAMES)
    assert old.sizes["latent_class"].tolist() == [1, 2, 3]
    for name in ("sizes", "profiles"):
        table = getattr(old, name)
        expected = pd.concat([table[table["latent_class"] == k] for k in NAMES], ignore_index=True)
        expected["latent_class"] = expected["latent_class"].map(NAMES)
        pd.testing.assert_frame_equal(getattr(new, name), expected)
    expected = old.posterior()[list(NAMES)].rename(columns=NAMES)
    pd.testing.assert_frame_equal(new.posterior(), expected)
    pd.testing.assert_frame_equal(new.posterior(data), expected)

    change = pd.DataFrame(0.0, new.vcov.index, old.vcov.index)
    for name in new.vcov.index:
        before = name.replace("[a]", "[1]").replace("[b]", "[2]").replace("[c]", "[3]")
        if before in change:
            change.loc[name, before] = 1
        if name.startswith("x["):  # now against class 3
            change.loc[name, "x[3]" + name[4:]] = -1
    expected = change @ old.coefficients["estimate"].to_numpy()
    np.testing.assert_allclose(new.coefficients["estimate"], expected, atol=1e-10)
    np.testing.assert_allclose(new.vcov, change @ old.vcov @ change.T, atol=1e-10)


def test_relabelling_a_parent_and_its_child_keeps_the_likelihood():
    old = fitted("two parents")
    new = old.relabel({3: "r", 1: "p", 2: "q"}, "b").relabel({2: "hi", 1: "lo"}, "c")
    plain, beta = Enumeration(new, people()), new.coefficients["estimate"].to_numpy()
    assert plain.logliks(beta).sum() == pytest.approx(old.loglik, abs=1e-6)
    np.testing.assert_allclose(new.posterior(), plain.posterior(beta), atol=1e-9)
    np.testing.assert_allclose(new.posterior()["b[r]"], old.posterior()["b[3]"], atol=1e-9)
    refit = lca.fit(new, people(), se="hessian", terms="declared")
    np.testing.assert_allclose(refit.vcov, new.vcov, atol=1e-4)


@pytest.mark.parametrize(
    "names", [{1: "a"}, {1: "a", 2: "a"}, {0: "a", 1: "b"}, ["a", "b"], [2, 1]]
)
def test_relabel_wants_one_name_for_each_class(names):
    with pytest.raises(lca.OptionError, match="name"):
        fitted("plain").relabel(names)


def test_refits_keep_the_order_and_the_names():
    first = lca.fit(MODEL, exact(), frequencies="f").relabel(NAMES)
    data = exact(sizes=(0.1, 0.6, 0.3))
    again = lca.fit(first, data, frequencies="f")
    assert again.sizes["latent_class"].tolist() == ["c", "a", "b"]
    np.testing.assert_allclose(again.sizes["estimate"], [0.3, 0.1, 0.6], atol=1e-6)
    assert not again.warnings
    arms = pd.concat([exact().assign(z=0), data.assign(z=1)])
    effects = lca.effect(first, arms, "z", frequencies="f").effects.query(
        "contrast == 'difference'"
    )
    assert effects["latent_class"].tolist() == ["c", "a", "b"]
    np.testing.assert_allclose(effects["estimate"], [0.1, -0.4, 0.3], atol=1e-6)


@pytest.mark.parametrize("coding", ["1 and 2", "text"])
def test_a_refit_to_recoded_items_does_not_guess_which_class_is_which(coding):
    data = exact(LOGITS[::2], (0.7, 0.3))
    first = lca.fit(MODEL.replace("(3)", "(2)"), data, frequencies="f")
    recoded = data.assign(**{y: CODINGS[coding][0](data[y]) for y in ITEMS})
    with pytest.raises(lca.Error, match="y1"):
        lca.fit(first.relabel({1: "high", 2: "low"}), recoded, frequencies="f")


def test_a_refit_reports_profiles_that_moved():
    first, logits = lca.fit(MODEL, exact(), frequencies="f").relabel(NAMES), LOGITS.copy()
    logits[1, 4] = 0  # from 0.2 to 0.5
    assert "class b by 0.30 on 'y5'" in said(lca.fit(first, exact(logits), frequencies="f"))


def with_gaps():
    data = people().head(400).assign(f=2.0).set_axis(np.arange(400)[::-1] // 2)
    data.iloc[:3, :5] = np.nan
    data.iloc[2:7, data.columns.get_loc("age")] = np.nan
    data.iloc[7:9, data.columns.get_loc("f")] = 0
    return data


def test_rows_left_out_are_counted_and_keep_their_place_in_the_posterior():
    data = with_gaps()
    fit = lca.fit(f"{X}; x ~ age", data, frequencies="f")
    assert (fit.n, fit.left_out) == (2 * 391, {"no item answered": 2 * 3, "no 'age'": 2 * 4})
    assert fit.loglik == pytest.approx(2 * lca.fit(fit.model, data.iloc[9:]).loglik, abs=1e-6)
    posterior = fit.posterior()
    assert posterior.index.equals(data.index)
    expected = Enumeration(fit, data).posterior(fit.coefficients["estimate"].to_numpy())
    assert np.isnan(expected[:, 0]).nonzero()[0].tolist() == [2, 3, 4, 5, 6]
    np.testing.assert_allclose(posterior, expected, atol=1e-9)


def test_step_one_keeps_people_who_lack_only_a_predictor():
    fit = lca.fit(f"{X}; x ~ age", with_gaps(), "three-step")
    assert (fit.n, sorted(fit.left_out.values())) == (393, [3, 4])
    np.testing.assert_allclose(fit.posterior(), lca.fit(X, with_gaps()).posterior(), atol=1e-7)


def test_new_data_are_coded_as_the_old_were():
    data = people().assign(site=np.resize(["north", "south", "west"], 1500))
    fit = lca.fit(f"{X}; x ~ poly(age, 2) + site; y2 ~ scale(age)", data)
    new = data.query("site == 'west' and y1 == 2 and y3 == 1 and age > 0").iloc[::-1, ::-1]
    pd.testing.assert_frame_equal(fit.posterior(new), fit.posterior().loc[new.index])
    pd.testing.assert_frame_equal(fit.posterior(new[:1]), fit.posterior().loc[new.index[:1]])
    for change, says in [({"y2": 5}, "'y2' has '5'"), ({"site": "east"}, "'site' has 'east'")]:
        with pytest.raises(lca.DataError, match=says):
            fit.posterior(new.assign(**change))
    with pytest.raises(lca.DataError, match="no column 'y4'"):
        fit.posterior(new.drop(columns="y4"))


def test_a_fit_is_frozen():
    data = people().copy()
    fit = lca.fit(X, data)
    pd.testing.assert_frame_equal(data, people())
    with pytest.raises(dataclasses.FrozenInstanceError):
        fit.loglik = 0
    before, posterior = fit.summary(), fit.posterior()
    for table in (fit.sizes, fit.profiles, fit.coefficients, fit.vcov, fit.statistics):
        table.iloc[-1] = table.iloc[0]
    data.loc[:, "y2"] = 0.0
    assert fit.summary() == before
    pd.testing.assert_frame_equal(fit.posterior(), posterior)


TWO = "a(2) =~ y1 + y2 + y3; b(2) =~ a1 + a2 + a3"
VERBS = {
    "fit": lambda: lca.fit(f"{X}; x ~ ns(age, 2); y1 ~ z", people(), "bch").relabel(
        {2: "b", 1: "a"}
    ),
    "effect": lambda: lca.effect(X, with_gaps(), "z", "age", imputations=2),
    "mediate": lambda: lca.mediate(TWO, people(), "z", mediator="a"),
    "compare_approaches": lambda: lca.compare_approaches(
        TWO, people(), "z", "two-step", outcome="b"
    ),
}


@pytest.mark.parametrize("verb", VERBS)
def test_results_can_be_pickled(verb):
    result = VERBS[verb]()
    copy = pickle.loads(pickle.dumps(result))
    assert copy.summary() == result.summary()
    with pytest.raises(dataclasses.FrozenInstanceError):
        copy.n = 0
    if verb == "fit":
        pd.testing.assert_frame_equal(copy.posterior(), result.posterior())
        assert lca.fit(copy, people(), "bch").loglik == pytest.approx(result.loglik)
