"""Files and plots work with the spellings and settings that users already have."""

import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import matplotlib as mpl
import pandas as pd
import pytest
from matplotlib.text import Text

import causalca as lca
from causalca.storage.migration import from_version_1

SAVED = Path(__file__).parent / "saved" / "v1"


@pytest.mark.parametrize("encoding", ["latin-1", "Latin_1", "ISO-8859-1", "windows-1252"])
def test_labelled_files_take_pythons_names_for_encodings(encoding, tmp_path):
    towns = ["Málaga", "Köln"]
    pd.DataFrame({"town": towns}).to_stata(path := tmp_path / "a.dta", version=114)
    assert lca.read(path, encoding=encoding)["town"].tolist() == towns


def test_a_compressed_file_named_as_text_is_not_blamed_on_its_encoding(tmp_path):
    (path := tmp_path / "a.csv").write_bytes(gzip.compress(b"a,b\n1,2\n"))
    with pytest.raises(lca.DataError, match="it is a compressed file"):
        lca.read(path)


def test_labels_do_not_go_through_latex(tmp_path):
    result = lca.load(SAVED / "effect.json")
    with mpl.rc_context({"text.usetex": True}):
        assert not any(text.get_usetex() for text in result.plot().findobj(Text))
        assert "<img" in result.report(tmp_path / "a.html", ["forest"]).read_text("utf-8")
        assert mpl.rcParams["text.usetex"]


def test_the_command_line_ignores_a_backend_that_is_not_installed(tmp_path):
    lca.example().head(300).to_csv(tmp_path / "a.csv")
    command = ["fit", str(tmp_path / "a.csv"), "--items", "mood,sleep,energy", "--classes", "2"]
    subprocess.run(
        [sys.executable, "-m", "causalca", *command, "--plot", str(tmp_path / "a.png")],
        env=os.environ | {"MPLBACKEND": "inline_of_another_environment"},
        check=True,
    )
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("cluster", "se", "expected"),
    [("school", "full", "linearized"), ("school", "robust", "robust"), (None, "full", "full")],
)
def test_version_1_made_no_allowance_for_few_clusters(cluster, se, expected):
    mediation = json.loads((SAVED / "people.json").read_text())["result"]
    stated = [mediation["settings"], mediation["call"]["options"]]
    for options in stated:
        options.update(cluster=cluster, se=se)
    from_version_1(mediation, "0.1.0")
    assert [options["se"] for options in stated] == [expected] * 2
