import numpy as np
import pandas as pd
import polars as pl
import pytest

import causalca as lca
from causalca.data.checks import check_columns
from causalca.data.columns import code_column
from causalca.data.files import as_frame

CLEAN = pd.DataFrame(
    {
        "id": range(1, 31),
        "body mass": [20.25 + i for i in range(30)],
        "smokes": ["yes", "no", "no"] * 10,
        "santé": ["médiocre", "bonne", "fort bonne"] * 10,
        "score": [1, 2, 3, 4, 0, -1] * 5,
    }
)
TEXT = CLEAN.to_csv(index=False, lineterminator="\n")
HEADER, BODY = TEXT.split("\n", 1)
EUROPEAN = CLEAN.to_csv(index=False, sep=";", decimal=",")


def written(folder, content, name="data.csv"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def check(column):
    check_columns({column.name: column})


def cells(data, name):
    """A column as the verbs see it."""
    column = code_column(name, as_frame(data, list(CLEAN))[name])
    check(column)
    return [None if code < 0 else column.levels[code] for code in column.codes]


SAME = {
    "semicolons and decimal commas": EUROPEAN,
    "quoted decimal commas": CLEAN.to_csv(index=False, decimal=","),
    "tabs": TEXT.replace(",", "\t"),
    "bars": TEXT.replace(",", "|"),
    "spaces": CLEAN.to_csv(index=False, sep=" "),
    "a byte-order mark": TEXT.encode("utf-8-sig"),
    "UTF-16": TEXT.replace(",", "\t").encode("utf-16"),
    "Windows": TEXT.replace("\n", "\r\n").encode("cp1252"),
    "carriage returns": TEXT.replace("\n", "\r"),
    "empty rows": "\n" + TEXT.replace("\n4,", "\n\n,,,,\n  \n4,") + ",,,,\n",
    "a title": "Health survey, wave 2\n\n" + TEXT,
    "a title from a spreadsheet": "Health survey;;;;\n;;;;\n" + EUROPEAN,
    "a separator line": "sep=;\n" + EUROPEAN,
    "stray spaces": TEXT.replace(",", " , "),
    "invisible characters": TEXT.replace("yes", "yes\u00a0\u200b", 2),
    "a trailing separator": TEXT.replace("\n", ",\n"),
    "other spellings": TEXT.replace("yes", "Yes", 2).replace("no,", "NO.,", 1),
    "a combining accent": HEADER + "\n" + BODY.replace("é", "e\u0301", 1),
    "a minus sign": TEXT.replace("-1", "\u22121"),
}


@pytest.mark.parametrize("variant", SAME)
def test_a_file_reads_as_the_clean_one(tmp_path, variant):
    path = written(tmp_path, SAME[variant])
    assert {name: cells(path, name) for name in CLEAN} == CLEAN.to_dict("list")
    assert lca.read(path)[list(CLEAN)].to_dict("list") == CLEAN.to_dict("list")


def test_the_models_names_find_the_header(tmp_path):
    path = written(tmp_path, "a,b,c,d,e\n" + HEADER.upper() + "\n" + BODY)
    assert cells(path, "santé") == CLEAN["santé"].tolist()


def test_an_accent_far_down_a_file_is_decoded(tmp_path):
    path = written(tmp_path, "a,b\n" + "1,plain\n" * 50_000 + "2,été\n")
    assert lca.read(path)["b"].iloc[-1] == "été"


REFUSED = {
    "it is empty": "\n \n",
    "Row 2 below the header .* more cells": TEXT.replace("21.25", "21,25"),
    "second header": f"{HEADER}\nNumber,Weight,Do you smoke?,Health,Points\n{BODY}",
    "'Total'.* is not a person": TEXT + "Total,1042.5,,,54\n",
    "'Source: a survey'.* is not a person": TEXT + "Source: a survey\n",
    "'kg', 'points'.* second header": f"{HEADER}\n,kg,,,points\n{BODY}",
    "'45.000', where the point": EUROPEAN.replace("\n1;", "\n45.000;"),
    "'45,000', where the comma": TEXT.replace("\n1,", '\n"45,000",'),
    "numbers written like '20.25%'": TEXT.replace(".25", ".25%"),
    "numbers written like '20 250'": TEXT.replace(".25", " 250"),
    "--missing 'body mass=n/a,unknown'": TEXT.replace("21.25", "n/a").replace("22.25", "unknown"),
    "--missing score=99": TEXT.replace(",4\n", ",99\n", 1),
    "infinite": TEXT.replace("21.25", "inf"),
    "Cannot (read|decode)": bytes(range(256)) * 9,
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_doubtful_file_is_refused_with_the_cause(tmp_path, message):
    path = written(tmp_path, REFUSED[message])
    with pytest.raises(lca.DataError, match=message):
        [cells(path, name) for name in CLEAN]


def test_paths_that_cannot_be_read(tmp_path):
    for name, message in {"none.csv": "No such file", "": "directory", "a.doc": ".csv"}.items():
        with pytest.raises(lca.DataError, match=message):
            lca.read(tmp_path / name)


def test_a_doubtful_column_stops_only_its_own_use(tmp_path):
    frame = lca.read(written(tmp_path, TEXT.replace("\n1,", '\n"45,000",')))
    assert cells(frame, "score") == CLEAN["score"].tolist()
    with pytest.raises(lca.DataError, match="thousands"):
        cells(frame, "id")


def test_missing_codes(tmp_path):
    path = written(tmp_path, "a,b,c\n9,9,None\n1,8,refused\nNA,.,Refused\n")

    def blanks(missing):
        return lca.read(path, missing).isna().sum().tolist()

    assert blanks(None) == [1, 1, 0]
    assert blanks([8, "9", "refused"]) == [2, 3, 2]
    assert blanks({"b": 9}) == [1, 2, 0]
    assert blanks({"*": [8, 9], "a": []}) == [1, 3, 0]
    with pytest.raises(lca.OptionError, match="'d', which is not a column"):
        blanks({"d": [9]})


@pytest.mark.parametrize(
    ("series", "expected"),
    [
        (pd.Series([2, None, 1], dtype="Int64"), [2, None, 1]),
        (pd.Series([2.5, None, 1], dtype="Float64"), [2.5, None, 1]),
        (pd.Series([2, None, 1], dtype="float32"), [2, None, 1]),
        (pd.Series([True, None, False], dtype="boolean"), [True, None, False]),
        (pd.Series([True, True, False]), [True, True, False]),
        (pd.Series(["b", None, " B", "b", "a"], dtype="string"), ["b", None, "b", "b", "a"]),
        (pd.Series([1, "1,5", None, pd.NA, np.nan, ""], dtype=object), [1, 1.5, *[None] * 4]),
        (pl.Series([2, None, 1]), [2, None, 1]),
        (pl.Series([2.5, None, np.nan, 1.0]), [2.5, None, None, 1]),
        (pl.Series([True, None, False]), [True, None, False]),
        (pl.Series(["b", None, "a"], dtype=pl.Categorical), ["b", None, "a"]),
        (pl.Series([2, None, 1], dtype=pl.Decimal(5, 2)), [2, None, 1]),
    ],
)
def test_every_type_of_column(series, expected):
    kind = pd if isinstance(series, pd.Series) else pl
    assert cells(kind.DataFrame({"x": series}), "x") == expected


def test_categories_keep_their_order_and_lose_the_unused():
    order, values = ["never", "rarely", "often", "always"], ["often", "never", None, "always"]
    for frame in (
        pd.DataFrame({"x": pd.Categorical(values, order)}),
        pl.DataFrame({"x": pl.Series(values, dtype=pl.Enum(order))}),
    ):
        assert code_column("x", as_frame(frame, [])["x"]).levels == ("never", "often", "always")
        assert cells(frame, "x") == values


def test_columns_that_are_not_plain_values():
    frame = pl.DataFrame({"x": [1, 2], "list": [[1], [2, 3]], "struct": [{"a": 1}, {"a": 2}]})
    assert cells(frame, "x") == [1, 2]
    with pytest.raises(lca.DataError, match="several values"):
        cells(frame, "list")
    with pytest.raises(lca.DataError, match="Convert it"):
        cells(pd.DataFrame({"x": pd.date_range("2020", periods=2)}), "x")


def test_long_identifiers_stay_distinct():
    assert code_column("id", pd.Series([2**60 + 1, 2**60, 2**60 + 1])).codes.tolist() == [1, 0, 1]


def test_every_kind_of_data_gives_one_fit(tmp_path):
    items = ["walking", "dressing", "errands", "seeing"]
    data = lca.example().head(600)[items]
    yes = (data == "yes").astype("boolean").mask(data.isna())
    index = pd.MultiIndex.from_arrays([np.arange(600) % 7, ["a"] * 600])
    kinds = [
        written(tmp_path, data.to_csv(sep=";")),
        data.astype("category").set_axis(index),
        yes.set_axis(["same"] * 600),
        yes.astype("Int8") + 1,
        pl.read_csv(data.to_csv(index=False).encode()),
    ]
    model = f"c(2) =~ {' + '.join(items)}"
    expected = lca.fit(model, data, se="none")
    for kind in kinds:
        found = lca.fit(model, kind, se="none")
        assert (found.n, found.loglik) == (expected.n, pytest.approx(expected.loglik, abs=1e-5))
    assert lca.fit(model, kinds[1], se="none").posterior().index.equals(index)


def test_only_empty_rows_are_not_people(tmp_path):
    rows = ["\t".join(f"q{j}" for j in range(60)), "\t" * 59 + "1", "\t" * 59, "NA\t" * 59 + "NA"]
    assert lca.read(written(tmp_path, "\n".join(rows)))["q59"].isna().tolist() == [False, True]
