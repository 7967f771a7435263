"""What model text means, and how mistakes in it are reported."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import causalca as lca

X = "x(2) =~ y1 + y2 + y3 + y4"
W = "w(2) =~ v1 + v2 + v3"


@cache
def people():
    rng, n = np.random.default_rng(0), 600
    data = pd.DataFrame({"age": rng.integers(18, 80, n), "income": rng.lognormal(size=n)})
    data["z"], data["grade"] = rng.integers(2, size=n), rng.integers(1, 4, n)
    data["region"] = rng.choice(["east", "north", "west"], n)
    x = rng.random(n) < expit(-1.5 + data["age"] / 60 + data["z"] / 2)
    w = rng.random(n) < 0.2 + 0.4 * x
    for names, high in ((["y1", "y2", "y3", "y4"], x), (["v1", "v2", "v3"], w)):
        for name in names:
            data[name] = (rng.random(n) < 0.15 + 0.7 * high).astype(int)
    return data


def fit(text, data=None):
    return lca.fit(text, people() if data is None else data, se="none", starts=8, terms="declared")


def terms(result, response="x"):
    return result.coefficients.query("response == @response")["term"].tolist()


def underlined(error):
    *_, line, marks = str(error).splitlines()
    return "".join(letter for letter, mark in zip(line, marks, strict=False) if mark == "^")


@pytest.mark.parametrize(
    "text",
    [
        f"{X}\nx ~ age + z",
        f"{X}; x ~ age + z",
        f";; {X};\n\n; x ~ age + z;",
        "x(2)=~y1+y2+y3+y4;x~age+z",
        f"\ufeff{X}\r\n\tx\t~ age + z\r\n",
        f"# it's `odd; y1 ~ z\n{X}  # ; y2 ~ z\nx ~ age + z# + income",
        "x(2) =~ y1 + y2 +\n  # a note\n\n  y3 + y4\nx ~ age +\nz",
        "`x`(2) =~ `y1` + y2 + y3 + y4; `x` ~ `age` + z",
        f"x ~ age + z; {X}",
        f"{X}; x ~ age; x ~ z; x ~ age",
        f"{X}; x ~ 1 + age + z + age:age",
        f"{X}; x ~ age * z - z:age",
    ],
)
def test_spellings_of_one_model(text):
    assert fit(text).model == f"{X}\nx ~ age + z"


@pytest.mark.parametrize(
    ("lines", "count"),
    [
        ("", 1 + 8),
        ("y1 + y2 ~ z + age", 9 + 4),
        ("y1 ~ region", 9 + 2),
        ("y1 ~ z | x", 9 + 2),
        ("y1 ~ z; y1 ~ z | x", 9 + 2),
        ("y1 ~ z | x; y1 ~ z; y1 ~ age", 9 + 3),
        ("y1 ~~ y2; y2 ~~ y1", 9 + 1),
        ("y1 ~~ y2 + y3", 9 + 2),
        ("y1 ~~ y2 | x; y1 ~~ y2", 9 + 2),
        (f"{W}; w ~ x + z", 9 + 7 + 2),
        (f"{W}; w ~ z | x", 9 + 7 + 3),
    ],
)
def test_each_statement_adds_its_own_parameters_and_no_others(lines, count):
    assert fit(f"{X}; {lines}").n_parameters == count


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("age * z", "age z age:z"),
        ("(age + income):z", "age:z income:z"),
        ("(age + income + z)^2", "age income z age:income age:z income:z"),
        ("(age + income + z)**2 - age:z", "age income z age:income income:z"),
        ("region", "region[north] region[west]"),
        ("region * z", "region[north] region[west] z region[north]:z region[west]:z"),
        ("region:age", "region[east]:age region[north]:age region[west]:age"),
        ("grade", "grade"),
        ("C(grade)", "C(grade)[2] C(grade)[3]"),
        ("grade; nominal: grade", "grade[2] grade[3]"),
    ],
)
def test_formulas_expand_as_in_r(formula, expected):
    assert terms(fit(f"{X}; x ~ {formula}")) == ["Intercept", *expected.split()]


@pytest.mark.parametrize(
    ("formula", "columns"),
    [
        ("log(income)", lambda d: [np.log(d.income)]),
        ("center(age)", lambda d: [d.age - d.age.mean()]),
        ("scale(age)", lambda d: [(d.age - d.age.mean()) / d.age.std(ddof=0)]),
        ("C(grade)", lambda d: [d.grade == 2, d.grade == 3]),
        ("region", lambda d: [d.region == "north", d.region == "west"]),
        ("z * log(income)", lambda d: [d.z, np.log(d.income), d.z * np.log(d.income)]),
    ],
)
def test_functions_give_the_coefficients_of_columns_made_by_hand(formula, columns):
    made = {f"h{j}": 1.0 * column for j, column in enumerate(columns(people()))}
    by_hand = fit(f"{X}; x ~ {' + '.join(made)}", people().assign(**made))
    found = fit(f"{X}; x ~ {formula}").coefficients["estimate"]
    np.testing.assert_allclose(found, by_hand.coefficients["estimate"], atol=1e-6)


def cubic_spline(x, knots):
    return [x, x**2, x**3, *(np.maximum(x - knot, 0) ** 3 for knot in knots[1:-1])]


def natural_spline(x, knots):
    """The Elements of Statistical Learning, equations 5.4 and 5.5."""
    cubes = [np.maximum(x - knot, 0) ** 3 for knot in knots]
    d = [(cubes[k] - cubes[-1]) / (knots[-1] - knots[k]) for k in range(len(knots) - 1)]
    return [x, *(each - d[-1] for each in d[:-1])]


@pytest.mark.parametrize(
    ("formula", "basis", "knots"),
    [
        ("poly(age, 3)", cubic_spline, 2),
        ("poly(age, degree=3)", cubic_spline, 2),
        ("bs(age, 4)", cubic_spline, 3),
        ("ns(age, df=4)", natural_spline, 5),
        ("cr(age, 2)", natural_spline, 3),
    ],
)
def test_curves_span_their_textbook_bases(formula, basis, knots):
    age = people()["age"] / 50
    # A knot is the mean of the ten people around its quantile.
    starts = (np.linspace(0, len(age), knots).astype(int) - 5).clip(0, len(age) - 10)
    columns = basis(age, [np.sort(age)[start : start + 10].mean() for start in starts])
    made = {f"h{j}": column for j, column in enumerate(columns)}
    by_hand = fit(f"{X}; x ~ {' + '.join(made)}", people().assign(**made))
    found = fit(f"{X}; x ~ {formula}")
    assert found.n_parameters == by_hand.n_parameters
    np.testing.assert_allclose(found.posterior(), by_hand.posterior(), atol=1e-6)


ODD = ["two words", "2nd", "a+b", "a;b", "a#b", "a`b", "a~b|c", "f(x)", " pad ", "log", "1"]
ODD += ["nominal", "größe", "年齢", "возраст (лет)", "🙂", "e\u0301", "a\tb"]


@pytest.mark.parametrize("name", ODD)
@pytest.mark.parametrize("old", ["y1", "age", "x"])
def test_backticks_quote_any_name(old, name):
    text, data = f"{X}; x ~ age; y1 ~ z | x", people().rename(columns={old: name})
    result = fit(text.replace(old, "`" + name.replace("`", "``") + "`"), data)
    assert result.loglik == pytest.approx(fit(text).loglik, abs=1e-7)
    assert name in {*result.coefficients["response"], *result.coefficients["term"]}
    assert fit(result.model, data).model == result.model


def test_letters_of_any_script_need_no_backticks():
    data = people().rename(columns={"y1": "größe", "y2": "q2.b_1", "age": "年齢"})
    result = fit("класс(2) =~ größe + q2.b_1 + y3 + y4; класс ~ 年齢", data)
    assert terms(result, "класс") == ["Intercept", "年齢"]


@pytest.mark.parametrize(
    "lines",
    [
        "x ~ poly(age, 2) * z + log(income) + C(grade) + ns(income, 2)",
        "y2 + y1 ~ z; y1 ~ age | x; x ~ z",
        "y3 ~~ y1 | x; y1 ~~ y2",
        "x ~ region:age + grade; nominal: grade",
        f"{W}; x ~ z | w; w ~ age",
    ],
)
def test_a_fits_text_gives_the_same_fit(lines):
    first = fit(f"{X}; {lines}")
    again = fit(first.model)
    assert again.model == first.model
    assert again.vcov.index.tolist() == first.vcov.index.tolist()
    assert again.loglik == pytest.approx(first.loglik, abs=1e-7)


@pytest.mark.parametrize(
    ("line", "word", "says"),
    [
        ("x ~ z + incme", "incme", "Did you mean 'income'"),
        ("x ~ z + AGE", "AGE", "Did you mean 'age'"),
        ("x ~ log(`in come`)", "`in come`", "Did you mean 'income'"),
        ("w(2) =~ v1 + vv2 + v3", "vv2", "Did you mean 'v2'"),
        ("y1 + yy2 ~ z", "yy2", "Did you mean 'y2'"),
        ("y1 ~~ y22", "y22", "Did you mean 'y2'"),
        ("nominl: grade", "nominl", "Did you mean 'nominal'"),
        ("nominal: grad", "grad", "Did you mean 'grade'"),
        ("y1 ~ z | xx", "xx", "Did you mean '| x'"),
        (f"{W}; w ~ z | xx", "xx", "Did you mean 'x'"),
        (f"{W}; y1 ~~ v1", "v1", "one class variable"),
        (f"{W}; w ~ log(x)", "x", "cannot go inside log()"),
        (f"{W}; w ~ z + x:z", "z", "needs x beside it"),
        ("y1 ~~ y1", "y1", "two different items"),
        ("w(2) =~ v1 + y2 + v3", "y2", "appears twice"),
        ("age(2) =~ v1 + v2 + v3", "age", "name of a column"),
        ("w =~ v1 + v2 + v3", "w", "w(2)"),
        ("w(0) =~ v1 + v2 + v3", "0", "whole number from 1"),
        ("w(2.5) =~ v1 + v2 + v3", "2.5", "whole number from 1"),
        ("w(2) = v1 + v2 + v3", "=", "Expected '=~'"),
        ("x ~ age z", "z", "backticks"),
        ("x ~ 2nd", "2nd", "backticks"),
        ("x ~ age$z", "$", "backticks"),
        ("x ~ age-group", "group", "backticks"),
        ("x ~ `age", "`", "Unexpected"),
        ("x ~ age^2", "^", "poly(x, 2)"),
        ("x ~ 0 + age", "0", "intercept"),
        ("x ~ age - 1", "1", "earlier term"),
        ("x ~ age + + z", "+", "Expected a column"),
        ("x ~ age +", "+", "ends in '+'"),
        ("x ~ sqrt(age)", "sqrt", "not a function"),
        ("x ~ poly(age)", ")", "Expected ','"),
    ],
)
def test_errors_point_at_the_word(line, word, says):
    with pytest.raises(lca.Error) as caught:
        fit(f"{X}\n# a note\n{line}")
    assert says in str(caught.value)
    assert "line 3: " in str(caught.value)
    assert underlined(caught.value) == word


def test_the_pointer_holds_on_a_long_line():
    with pytest.raises(lca.DataError) as caught:
        fit(f"{X}; x ~ {'age + ' * 100}incme{' + z' * 100}")
    assert underlined(caught.value) == "incme"
    assert len(str(caught.value)) < 300


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("", "no class variable"),
        ("# only a note", "no class variable"),
        (f"{X}; {W}; x ~ w; w ~ x", "circle"),
        (f"{X}; x ~ x", "circle"),
        (f"{X}; x ~ age + center(age)", "determined by 'age'"),
        (f"{X}; x ~ log(z)", "above 0"),
        (f"{X}; x ~ log(region)", "must hold numbers"),
        (f"{X}; x ~ poly(grade, 3)", "too few distinct values"),
        (f"{X}; x ~ bs(age, 2)", "3 or more"),
        (f"{X} + age", "nominal: age"),
    ],
)
def test_models_that_make_no_sense_are_refused(text, says):
    with pytest.raises(lca.Error, match=says):
        fit(text)


@pytest.mark.parametrize(
    "code",
    [
        "open({path!r}, 'w')",
        "__import__('pathlib').Path({path!r}).touch()",
        "I(open({path!r}, 'w'))",
        "log(open({path!r}, 'w'))",
        "poly(age, open({path!r}, 'w'))",
        "{{open({path!r}, 'w')}}",
        "`open({path!r}, 'w')`",
        "log(`open({path!r}, 'w')`)",
        "age.to_csv(`{path}`)",
    ],
)
def test_model_text_never_runs_code(tmp_path, code):
    code = code.format(path=str(tmp_path / "ran"))
    with pytest.raises(lca.Error):
        fit(f"{X}; x ~ {code}")
    with pytest.raises(lca.Error):
        lca.effect(X, people(), "z", code)
    assert not list(tmp_path.iterdir())


WORDS = "x w y1 y2 v1 v2 age z region grade C log poly ns bs nominal 0 1 2 3 2.5 ² ٣ df `a b` `"
SIGNS = "=~ ~~ ~ == + + - * ** ^ : | ( ) , ; = < / # \n"
SOUP = st.lists(st.sampled_from([*WORDS.split(), *SIGNS.split(" ")]), max_size=10).map(" ".join)
ATOMS = "x w z age region grade y1 1 C(z) log(age) scale(z) poly(age,2) ns(grade,2) bs(income,3)"
FORMULAS = st.recursive(
    st.sampled_from(ATOMS.split()),
    lambda inner: st.builds("({}{}{})".format, inner, st.sampled_from([*"+-*:", "^2+"]), inner),
    max_leaves=3,
)
LINES = st.builds(
    "{} ~ {} {}".format,
    st.sampled_from(["x", "w", "y1", "v1 + y2"]),
    FORMULAS,
    st.sampled_from(["", "", "| x", "| w"]),
)


@settings(max_examples=250, derandomize=True, database=None, deadline=None)
@given(st.one_of(st.text(max_size=20), SOUP, SOUP.map("x ~ ".__add__), LINES))
def test_any_text_gives_a_fit_or_an_error_of_ours(line):
    try:
        result = fit(f"{X}; {W}\n{line}")
    except lca.Error as error:
        assert str(error)
    else:
        assert -np.inf < result.loglik < 0
        assert fit(result.model).n_parameters == result.n_parameters
