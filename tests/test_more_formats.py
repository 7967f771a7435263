"""R files, compressed files, encodings, dates, identifiers and paths."""

import bz2
import gzip
import json
import lzma
import zipfile
from compression import zstd
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import rdata

import causalca as lca
from causalca.cli import main
from causalca.data.checks import check_columns
from causalca.data.files import as_frame
from causalca.data.sample import code_columns

R_FILES = Path(__file__).parent / "r_files"
ITEMS = ["walking", "dressing", "errands", "seeing"]
MODEL = f"c(2) =~ {' + '.join(ITEMS)}"
DATA = lca.example().head(400)[["age", *ITEMS]].dropna().reset_index(drop=True)


def cells(series):
    return [None if pd.isna(cell) else cell for cell in series]


def column(data, name, missing=None):
    return code_columns(as_frame(data, [name]), [name], missing)[name]


def test_every_type_of_column_that_r_wrote():
    expected = {
        "count": [3, None, 0, 7],
        "score": [1.5, -2, None, 0],
        "smokes": [True, None, False, True],
        "town": ["Zürich", "Bern", None, "Bern"],
        "health": ["poor", "good", None, "fair"],
        "seen": cells(pd.to_datetime(["2024-02-29", None, "1959-12-31", "2000-01-01"])),
        "at": [pd.Timestamp("2024-02-29 13:30"), None, None, None],
        "waited": [30, 1, None, 2],
        "scaled": [-1, 0, 1, None],
        "named": [1, 2, 3, 4],
        "mood": ["high", "low", None, "high"],
        "agrees": ["yes", None, "no", "no"],
        "id": [1, 2, None, 0],
    }
    frame = lca.read(path := R_FILES / "people.rds")
    assert {name: cells(frame[name]) for name in expected} == expected
    health, site = column(frame, "health"), column(frame, "site")
    assert (health.levels, health.ordered) == (("poor", "fair", "good"), True)
    assert (site.levels, site.ordered) == (("b", "a"), False)
    assert cells(lca.read(path, labels=False)["mood"]) == [2, 1, None, 2]
    with pytest.raises(lca.DataError, match="'-9', labelled as no answer"):
        check_columns({"age": column(frame, "age")})
    with pytest.raises(lca.DataError, match="several values"):
        column(frame, "visits")


def test_the_data_frame_of_a_workspace_is_never_a_guess():
    path = R_FILES / "workspace.RData"
    with pytest.raises(lca.DataError, match=r"'people', 'codebook'.*--sheet"):
        lca.read(path)
    assert len(as_frame(path, ["score"])) == 4
    assert len(lca.read(path, sheet="codebook")) == 2
    with pytest.raises(lca.OptionError, match="Did you mean 'people'"):
        lca.read(path, sheet="peple")


def test_an_r_file_without_a_data_frame(tmp_path):
    rdata.write_rds(path := tmp_path / "a.rds", np.arange(3.0))
    with pytest.raises(lca.DataError, match="holds no data frame"):
        lca.read(path)
    for content in (b"", b"not R\n" * 9, (R_FILES / "people.rds").read_bytes()[:200]):
        path.write_bytes(content)
        with pytest.raises(lca.DataError, match="Cannot read"):
            lca.read(path)


@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".xz", ".zst"])
@pytest.mark.parametrize("name", ["a.csv", "a.dta"])
def test_compressed_files(tmp_path, name, suffix):
    DATA.to_csv(tmp_path / "a.csv", sep=";", index=False)
    pyreadstat.write_dta(DATA, tmp_path / "a.dta")
    library = {".gz": gzip, ".bz2": bz2, ".xz": lzma, ".zst": zstd}[suffix]
    packed = library.compress((tmp_path / name).read_bytes())
    (path := tmp_path / (name + suffix)).write_bytes(packed)
    assert lca.read(path).to_dict("list") == DATA.to_dict("list")
    for content in (packed[:-20], b"not compressed"):
        path.write_bytes(content)
        with pytest.raises(lca.DataError, match="Cannot read"):
            lca.read(path)


def test_an_archive_must_hold_one_file(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        archive.writestr("study/a.csv", DATA.to_csv(index=False))
        archive.writestr("__MACOSX/study/._a.csv", "")
    assert lca.read(path).to_dict("list") == DATA.to_dict("list")
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("b.csv", "a\n1\n")
    with pytest.raises(lca.DataError, match="not one file"):
        lca.read(path)


def test_a_stated_encoding_is_used(tmp_path, capsys):
    path = tmp_path / "a.csv"
    DATA.replace({"yes": "áno", "no": "ťažko"}).to_csv(path, index=False, encoding="cp852")
    assert set(lca.read(path, encoding="cp852")["seeing"]) == {"áno", "ťažko"}
    assert not main(["fit", str(path), "--model", MODEL, "--encoding", "cp852", "--se", "none"])
    assert "ťažko" in capsys.readouterr().out
    with pytest.raises(lca.DataError, match="--encoding"):
        lca.read(path, encoding="utf-8")
    with pytest.raises(lca.OptionError, match="'klingon' is unknown"):
        lca.read(path, encoding="klingon")
    with pytest.raises(lca.OptionError, match="has no effect"):
        lca.read("a.xlsx", encoding="utf-8")


def test_the_encoding_of_a_transport_file(tmp_path):
    pyreadstat.write_xport(pd.DataFrame({"x": ["été"]}), path := tmp_path / "a.xpt")
    assert lca.read(path, encoding="utf-8")["x"].tolist() == ["été"]
    path.write_bytes(path.read_bytes().replace("été".encode(), "été  ".encode("cp1252")))
    assert lca.read(path)["x"].tolist() == ["été"]


def test_a_path_may_start_at_home(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    DATA.to_csv(tmp_path / "a.csv", index=False)
    (tmp_path / "model.txt").write_text(MODEL)
    assert len(lca.read("~/a.csv")) == lca.fit(MODEL, Path("~/a.csv"), se="none").n == len(DATA)
    assert not main(["fit", "~/a.csv", "--model=~/model.txt", "--se", "none", "--json"])
    assert json.loads(capsys.readouterr().out)["statistics"]["n"] == len(DATA)


def test_durations_are_seconds_even_beyond_a_day(tmp_path):
    seconds = [90.0, 30 * 3600, 400 * 3600]
    frame = pd.DataFrame({"time": seconds, "dtime": seconds})
    formats = {"time": "TIME11", "dtime": "DTIME14"}
    pyreadstat.write_sav(frame, path := tmp_path / "a.sav", variable_format=formats)
    assert lca.read(path).to_dict("list") == frame.to_dict("list")


@pytest.mark.parametrize("suffix", ["sav", "dta", "xport"])
def test_dates_are_as_pyreadstat_reads_them(tmp_path, suffix):
    moments = pd.to_datetime(["2024-02-29 13:30", "1950-01-01 00:00", None])
    path = tmp_path / f"a.{suffix.replace('xport', 'xpt')}"
    getattr(pyreadstat, f"write_{suffix}")(pd.DataFrame({"at": moments, "on": moments.date}), path)
    frame = lca.read(path)
    assert (cells(frame["at"]), cells(frame["on"])) == (cells(moments), cells(moments.normalize()))


@pytest.mark.parametrize("ids", [["2.1", "2.10", "3.1"], [str(2**60 + i) for i in range(3)]])
def test_identifiers_in_a_file_stay_apart(tmp_path, ids):
    (path := tmp_path / "a.csv").write_text("id,y\n" + "".join(f"{i},1\n" for i in [*ids, "NA"]))
    for data in (path, lca.read(path)):
        assert column(data, "id").codes.tolist() == [0, 1, 2, -1]


def test_two_spellings_of_a_number_are_one_number(tmp_path):
    (path := tmp_path / "a.csv").write_text("x,y\n1.5,1\n1.50,1\n2,1\n")
    assert lca.read(path)["x"].tolist() == [1.5, 1.5, 2]


def test_na_is_a_category_only_among_words_and_when_stated(tmp_path):
    (path := tmp_path / "a.csv").write_text("region,age\nEU,1\nNA,NA\n,3\n")
    real = {"region": [], "age": []}
    assert cells(lca.read(path)["region"]) == ["EU", None, None]
    assert column(path, "region", []).levels == column(path, "region").levels == ("EU",)
    assert column(path, "region", real).codes.tolist() == [0, 1, -1]
    assert column(lca.read(path, real), "region").codes.tolist() == [0, 1, -1]
    assert column(path, "age", real).codes.tolist() == [0, -1, 1]


@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize("at", range(3))
@pytest.mark.parametrize("closed", [3, 9])
def test_a_stray_quote_swallows_no_one(tmp_path, separator, at, closed):
    rows = [["a", "b", "c"], *([str(i), "x", "y"] for i in range(30))]
    rows[2][at], rows[closed][at] = '"Too long', "5'11\""
    (path := tmp_path / "a.txt").write_text("\n".join(map(separator.join, rows)))
    with pytest.raises(lca.DataError, match=f"{closed - 1} rows would be read as one"):
        lca.read(path)


def test_a_quoted_cell_may_have_several_lines(tmp_path):
    DATA.assign(note="Well, fine.\nThanks,\nAnn").to_csv(path := tmp_path / "a.csv", index=False)
    assert len(lca.read(path)) == len(DATA)


def test_points_that_may_mark_thousands(tmp_path):
    path = tmp_path / "a.csv"
    for text in ("id,x\n1,950\n2,1.200\n", "id;x\n1;2.000\n2;1.200\n"):
        path.write_text(text)
        with pytest.raises(lca.DataError, match="decimals or thousands"):
            lca.read(path)
    for text in ("id,x\n1,2.000\n2,1.200\n", "id;x\n0.5;2.000\n2;1.200\n"):
        path.write_text(text)
        assert lca.read(path)["x"].tolist() == [2, 1.2]
