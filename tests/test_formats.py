import json
import pickle

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
import xlwt
from shared_files import shared

import causalca as lca
from causalca.cli import main
from causalca.data.checks import check_columns
from causalca.data.columns import ONLY_BLANKS, code_column
from causalca.data.files import as_frame

ITEMS = ["walking", "dressing", "errands", "seeing"]
MODEL = f"c(2) =~ {' + '.join(ITEMS)}"
DATA = lca.example().head(400)[["age", *ITEMS]].dropna().reset_index(drop=True)
CODED = DATA.assign(**{item: (DATA[item] == "yes") + 1.0 for item in ITEMS})


@pytest.fixture(scope="module")
def loglik():
    return pytest.approx(lca.fit(MODEL, DATA, se="none").loglik, abs=1e-5)


def workbook(path, **sheets):
    with pd.ExcelWriter(path) as writer:
        for name, rows in sheets.items():
            pd.DataFrame(rows).to_excel(writer, sheet_name=name, header=False, index=False)
    return path


def rows(frame):
    return [list(frame), *frame.to_numpy().tolist()]


def spss(folder, columns, labels=None, **options):
    path = folder / "data.sav"
    pyreadstat.write_sav(pd.DataFrame(columns), path, variable_value_labels=labels, **options)
    return path


def check(column):
    check_columns({column.name: column})


def column(data, name, missing=ONLY_BLANKS):
    return code_column(name, as_frame(data, [name])[name], missing)


@pytest.mark.parametrize(
    "name",
    [
        "gss_confidence.sav",
        "gss2006.dta",
        "DPQ_J.xpt",
        "nhefs.sas7bdat",
        "data_sharing_survey.xlsx",
        "qualtrics_export.csv",
        "bully.dat",
    ],
)
def test_real_files(name):
    index = json.loads(shared("files/index.json").read_text())
    (entry,) = [entry for entry in index if entry["file"] == name]
    path, items = shared(f"files/{name}"), entry["columns"]
    options = {
        "DPQ_J.xpt": {"missing": [7, 9]},
        "data_sharing_survey.xlsx": {"unticked": items},
        "bully.dat": {"names": entry.get("all_names")},
    }.get(name, {})
    frame, model = lca.read(path, **options), "c(2) =~ " + " + ".join(f"`{i}`" for i in items)
    assert (len(frame), len(frame[items].dropna())) == (entry["n_rows"], entry["n_complete"])
    for item in items:
        numbers = pd.Series(column(frame, item).numbers())
        assert sorted(numbers.dropna().unique()) == entry["categories"][item]
    fit, check = lca.fit(model, frame if options else path, se="none"), entry["two_class_check"]
    if name == "qualtrics_export.csv":
        # The index has a local maximum. Plain EM from 300 starts finds that one and this best one.
        check = {"loglik": -944.58, "sizes": [0.882, 0.118]}
    assert (fit.n, fit.loglik) == (
        entry["n_with_any_item"],
        pytest.approx(check["loglik"], abs=0.01),
    )
    assert fit.sizes["estimate"].tolist() == pytest.approx(check["sizes"], abs=0.002)
    if options:
        with pytest.raises(lca.DataError, match=f"--{next(iter(options))} "):
            lca.fit(model, path)


def old_excel(path):
    sheet = (book := xlwt.Workbook()).add_sheet("data")
    for at, row in enumerate([["A survey"], [], *rows(DATA)]):
        for place, cell in enumerate(row):
            sheet.write(at, place, cell)
    book.save(path)


WRITERS = {
    "a.xls": old_excel,
    "a.xlsx": lambda path: DATA.to_excel(path, index=False),
    "a.ods": lambda path: DATA.to_excel(path, index=False),
    "a.parquet": lambda path: (
        DATA.astype({"walking": "category"}).set_index("age").to_parquet(path)
    ),
    "a.SAV": lambda path: pyreadstat.write_sav(CODED.rename(columns=str.upper), path),
    "a.zsav": lambda path: pyreadstat.write_sav(DATA, path, compress=True),
    "a.por": lambda path: pyreadstat.write_por(CODED, path),
    "a.dta": lambda path: DATA.astype({"walking": "category"}).to_stata(path),
    "a.xpt": lambda path: pyreadstat.write_xport(CODED - 1, path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_one_fit(tmp_path, name, loglik):
    WRITERS[name](path := tmp_path / name)
    assert lca.fit(MODEL, path, se="none").loglik == loglik
    assert np.ptp(column(path, "age").numbers() - DATA["age"]) == 0
    assert len(lca.read(path)) == len(DATA)
    for content in (b"", b"not what its name says\n" * 40):
        path.write_bytes(content)
        with pytest.raises(lca.DataError, match="Cannot read"):
            lca.read(path)
    with pytest.raises(lca.DataError, match="No such file"):
        lca.read(tmp_path / f"no {name}")


def test_a_sheet_is_tidied_like_a_text_file(tmp_path):
    cells = [
        [None, "Survey, wave 2", None, None],
        [None] * 4,
        [None, " SMOKES ", "dose", "id"],
        [None, "yes", 1.5, 10**15 + 1],
        [None, " ", None, None],
        [None, "Yes ", "2.5", 2],
        [None, "yes", None, 3],
        [None, "no", 10, 4],
    ]
    path = workbook(tmp_path / "a.xlsx", data=cells)
    assert column(path, "smokes").codes.tolist() == [1, 1, 1, 0]
    frame = lca.read(path)
    assert frame["dose"].fillna(-1).tolist() == [1.5, 2.5, -1, 10]
    assert frame["id"].tolist() == [10**15 + 1, 2, 3, 4]


def test_merged_cells_errors_and_hidden_sheets(tmp_path):
    book = openpyxl.Workbook()
    for row in [
        [],
        [None, "site", "dose"],
        [None, "a", 1],
        [None, None, 2],
        [None, "b", "#DIV/0!"],
    ]:
        book.active.append(row)
    book.copy_worksheet(book.active).sheet_state = "hidden"
    book.active.merge_cells("B3:B4")
    book.save(path := tmp_path / "a.xlsx")
    assert lca.read(path)["site"].tolist() == ["a", "a", "b"]
    with pytest.raises(lca.DataError, match="#DIV/0!"):
        check(column(path, "dose"))


def test_a_sheet_is_never_a_guess(tmp_path):
    notes, codebook = [["Collected in May"], ["Ask Ann"]], [[name, "A question"] for name in DATA]
    assert len(lca.read(workbook(tmp_path / "a.xlsx", notes=notes, a=rows(DATA[:9]), b=[]))) == 9
    path = workbook(tmp_path / "b.xlsx", codebook=codebook, data=rows(DATA[:9]))
    assert len(as_frame(path, ITEMS)) == 9
    with pytest.raises(lca.DataError, match=r"'codebook', 'data'.*sheet="):
        lca.read(path)
    path = workbook(tmp_path / "c.xlsx", first=rows(DATA[:9]), second=rows(DATA[:5]))
    with pytest.raises(lca.DataError, match=r"'first', 'second'.*--sheet"):
        lca.fit(MODEL, path)
    assert len(lca.read(path, sheet="second")) == 5
    with pytest.raises(lca.OptionError, match="Did you mean 'second'"):
        lca.read(path, sheet="secnd")


@pytest.mark.parametrize("option", [{"sheet": "a"}, {"names": ["a"]}, {"labels": False}])
def test_an_option_for_another_format_is_refused(option):
    with pytest.raises(lca.OptionError, match="has no effect"):
        lca.read("a.parquet", **option)


def test_value_labels_keep_their_order_and_their_codes(tmp_path):
    labels = {"x": {1: "never", 2: "sometimes", 3: "always", 4: "unused", 8: "unsure", 9: "NA"}}
    path = spss(tmp_path, {"x": [3, 1, 2, 8, 9, None]}, labels, missing_ranges={"x": [9]})
    frame = pickle.loads(pickle.dumps(lca.read(path))).iloc[:5].copy()
    for data in (path, frame):
        with pytest.raises(lca.DataError, match=r"'8' \('unsure'\).*--missing x=8"):
            check(column(data, "x"))
        for missing in ([8], ["8"], ["Unsure"]):
            found = column(data, "x", missing)
            assert (found.levels, found.ordered) == (("never", "sometimes", "always"), True)
            np.testing.assert_equal(found.numbers()[:5], [3, 1, 2, np.nan, np.nan])
    assert lca.read(path, [8])["x"].dropna().tolist() == ["always", "never", "sometimes"]
    assert lca.read(path, labels=False)["x"].dropna().tolist() == [3, 1, 2, 8]


@pytest.mark.parametrize(
    ("values", "labels", "levels"),
    [
        ([18, 40, 89], {89: "89 or older"}, (18, 40, 89)),
        ([1, 2, 3], {1: "low", 3: "high"}, (1, 2, 3)),
        ([1, 2, 3, 4, 5], {1: "low", 3: "middle", 5: "high"}, (1, 2, 3, 4, 5)),
        ([0, 1, 2], {0: "0", 1: "1", 2: "2 or more"}, (0, 1, 2)),
        ([1, 2, 3], {1: "0", 2: "1", 3: "more"}, ("0", "1", "more")),
        ([1, 2, 3, 4], {1: "north", 2: "east", 3: "west"}, ("north", "east", "west", "4")),
        ([1, 2, 3], {1: "a", 2: "Other", 3: "other"}, ("a", "Other (2)", "other (3)")),
    ],
)
def test_partly_labelled_variables(tmp_path, values, labels, levels):
    found = column(lca.read(spss(tmp_path, {"x": values}, {"x": labels})), "x")
    check(found)
    assert (found.levels, found.numbers().tolist()) == (levels, values)


@pytest.mark.parametrize("labels", [{}, {1: "a", 2: "b", 3: "c"}])
def test_a_code_labelled_as_no_answer_stops_the_run(tmp_path, labels):
    path = spss(tmp_path, {"x": [1, 2, 3, 4]}, {"x": labels | {4: "Don't know"}})
    for data in (path, lca.read(path).iloc[1:]):
        with pytest.raises(lca.DataError, match=r"labelled as no answer.*--missing x=4"):
            check(column(data, "x"))
    check(column(path, "x", [4]))
    check(column(lca.read(path, [4]), "x"))


def test_labels_reach_the_results(tmp_path):
    labels = dict.fromkeys(ITEMS, {1: "without trouble", 2: "hardly"})  # noqa: RUF024
    path = spss(tmp_path, CODED, labels)
    fit = lca.fit(MODEL + "; c ~ age", path, se="none")
    assert fit.profiles["category"].tolist()[:2] == ["without trouble", "hardly"]
    assert fit.loglik == pytest.approx(lca.fit(MODEL + "; c ~ age", DATA, se="none").loglik)
    np.testing.assert_allclose(fit.posterior(lca.read(path)), fit.posterior())


@pytest.mark.parametrize(
    "text",
    [
        "1\t2.5\t.\n.\t.\t.\n0\t-1\t3\n",
        "1,2.5,\n.,.,.\n0,-1,3\n\n",
        "   1.000     2.500         *  \n       *         *         *  \n   0.000    -1.000     3.000  \n",  # noqa: E501
        "1 2.5 -99\r\n-99 -99 -99\r\n0 -1 3",
    ],
)
def test_files_with_no_header(tmp_path, text):
    (path := tmp_path / "a.dat").write_bytes(text.encode())
    frame = lca.read(path, [-99], names="a b c")
    np.testing.assert_equal(frame.to_numpy(), [[1, 2.5, np.nan], [np.nan] * 3, [0, -1, 3]])
    for names in ("ab", "abcde"):
        with pytest.raises(lca.DataError, match=f"has 3 cells, but `names` has {len(names)}"):
            lca.read(path, names=list(names))
    with pytest.raises(lca.DataError, match="--names"):
        lca.read(path)


def test_names_do_not_turn_a_header_into_a_person(tmp_path):
    DATA.to_csv(path := tmp_path / "a.csv", index=False)
    with pytest.raises(lca.DataError, match="own row of column names"):
        lca.read(path, names=list(DATA))


def test_qualtrics_workbooks(tmp_path):
    cells = [["ResponseId", "Q1"], ["Response ID", "How\nare you?"], ["R_1", 2], ["R_2", 1]]
    assert lca.read(workbook(tmp_path / "a.xlsx", data=cells))["Q1"].tolist() == [2, 1]


def test_tick_boxes(tmp_path):
    (path := tmp_path / "a.csv").write_text("id,a,b,c\n1,Cost,,0\n2,,1,\n3,cost ,-99,\n4,,,0\n")
    frame = lca.read(path, [-99], unticked=["a", "b"])
    np.testing.assert_equal(frame[["a", "b"]].to_numpy().T, [[1, 0, 1, 0], [0, 1, np.nan, 0]])
    for name in "bc":
        with pytest.raises(lca.DataError, match="a tick box has one value"):
            lca.read(path, unticked=name)
    with pytest.raises(lca.OptionError, match="`unticked` names 'd'"):
        lca.read(path, unticked="d")
    path.write_text("a,b\nx,\n,\n,x\n")
    with pytest.raises(lca.DataError, match="numbers the people"):
        lca.read(path, unticked=["a", "b"])


def test_not_asked_is_not_unticked(tmp_path):
    path = spss(tmp_path, {"x": [1, None, 9]}, missing_ranges={"x": [9]})
    with pytest.raises(lca.DataError, match="'1', '9'"):
        lca.read(path, unticked="x")
    np.testing.assert_equal(lca.read(path, [9], unticked="x")["x"].to_numpy(), [1, 0, np.nan])


STOPS = {
    r"missing=\{'walking': \[9\]\}": CODED.assign(walking=[9, *CODED["walking"][1:]]),
    "more than one column named 'walking'. Rename": CODED.rename(columns={"age": "walking"}),
    "--missing walking=oops": CODED.assign(walking=["oops", *CODED["walking"][1:]]),
    "only one answer.*Leave it out": CODED.assign(walking=1),
    r"unticked=\['walking'\]": DATA.assign(walking=DATA["walking"].replace("no", None)),
    "negative value -1.*correct or remove": CODED.assign(w=-1),
    "blank in 1 rows. Give those people a weight of 0": CODED.assign(w=[None, *CODED["age"][1:]]),
}


@pytest.mark.parametrize("message", STOPS)
def test_each_stop_names_its_remedy(tmp_path, message):
    data = STOPS[message]
    data.to_csv(path := tmp_path / "a.csv", index=False)
    with pytest.raises(lca.DataError, match=message):
        lca.fit(MODEL, path, weights="w" if "w" in data else None)


def test_the_command_line_reaches_the_options_of_read(tmp_path, capsys, loglik):
    ticks = rows(DATA.replace("no", None))[1:]
    path = workbook(tmp_path / "a.xlsx", pilot=ticks[:30], main=ticks)
    items = ",".join(ITEMS)
    options = f"--items {items} --classes 2 --sheet main --names age,{items} --unticked {items}"
    assert not main(["fit", str(path), *options.split(), "--se", "none", "--json"])
    assert json.loads(capsys.readouterr().out)["statistics"]["loglik"] == loglik


def test_the_models_columns_find_the_header_beside_an_option_of_read(tmp_path, capsys, loglik):
    banner = [["About", *["Trouble with"] * 4], ["you", "legs", "clothes", "shops", "eyes"]]
    cells = [*banner, *rows(DATA.rename(columns=str.upper))]
    path, report = workbook(tmp_path / "a.xlsx", pilot=cells[:30], main=cells), tmp_path / "a.md"
    assert not main(["fit", str(path), "--model", MODEL, "--sheet=main", f"--report={report}"])
    scope = {"path": path}
    exec(report.read_text("utf-8").split("```python")[1].strip("`\n"), scope)
    assert scope["result"].loglik == loglik


def test_a_labelled_count_names_the_remedy(tmp_path):
    data = CODED.assign(visits=CODED["age"] % 3)
    path = spss(tmp_path, data, {"visits": {0: "none", 1: "one", 2: "two"}})
    with pytest.raises(lca.DataError, match="labels=False"):
        lca.fit(model := MODEL + " + visits; count: visits", path)
    assert lca.fit(model, lca.read(path, labels=False)).loglik == lca.fit(model, data).loglik


@pytest.mark.parametrize("summary", [CODED.sum(), CODED.mean().round(2), CODED[["age"]].sum()])
def test_totals_without_a_label_are_not_a_person(tmp_path, summary):
    path = workbook(tmp_path / "a.xlsx", data=rows(pd.concat([CODED, summary.to_frame().T])))
    with pytest.raises(lca.DataError, match="totals or means of 'age'"):
        lca.read(path)


def test_a_last_person_is_not_taken_for_totals(tmp_path):
    rare = pd.DataFrame({"a": [1] + [0] * 28 + [1], "b": [0] * 28 + [1, 1], "c": 0})
    rare.to_csv(path := tmp_path / "a.csv", index=False)
    assert len(lca.read(path)) == 30


TICKS = DATA.replace("no", None)
SCORED = {
    "--sheet main": lambda at: workbook(at / "a.xlsx", pilot=rows(DATA)[:30], main=rows(DATA)),
    "--no-labels": lambda at: spss(at, CODED, {item: {1: "a", 2: "b"} for item in ITEMS}),
    f"--unticked {','.join(ITEMS)}": lambda at: TICKS.to_csv(at / "a.csv") or at / "a.csv",
    f"--names {','.join(DATA)}": lambda at: (
        CODED.mask(CODED.index.to_series().eq(3), axis=0).to_csv(
            at / "a.dat", sep=" ", na_rep="*", header=False, index=False
        )
        or at / "a.dat"
    ),
}


@pytest.mark.parametrize("option", SCORED)
def test_score_takes_the_options_of_read(tmp_path, option):
    given = [str(SCORED[option](tmp_path)), *option.split()]
    saved, output = str(tmp_path / "fit.json"), str(tmp_path / "out.csv")
    assert not main(["fit", *given, "--model", MODEL, "--save", saved, "--save-people"])
    assert not main(["score", saved, *given, "--output", output])
    np.testing.assert_allclose(lca.read(output)["p_2"], lca.load(saved).posterior()[2], atol=1e-8)


def test_one_apostrophe_less_restores_a_scored_cell(tmp_path):
    notes = ["=1+1", "'=1+1", "@a", "'tis", "-5", "-ve"]
    DATA.head(6).assign(note=notes).to_csv(data := tmp_path / "a.csv", index=False)
    lca.fit(MODEL, DATA).save(saved := tmp_path / "fit.json")
    assert not main(["score", str(saved), str(data), "--output", str(out := tmp_path / "b.csv")])
    assert pd.read_csv(out)["note"].tolist() == ["'=1+1", "''=1+1", "'@a", "'tis", "-5", "'-ve"]
