"""No output destroys another file, an earlier version of itself, or its own privacy."""

import errno
import os
import re
import shutil
import stat
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest
from matplotlib.figure import Figure

import causalca as lca
from causalca.cli import main
from causalca.report.images import image, is_plot, write_plot
from causalca.simulation.checkpoint import Checkpoint
from causalca.writing import append, write_file

resource = pytest.importorskip("resource", reason="permissions and size limits are POSIX's")

SAVED = Path(__file__).parent / "saved" / "v1"
NOBODY = 65534
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")


@cache
def loaded(name="effect"):
    return lca.load(SAVED / f"{name}.json")


def score(path):
    data = Path(os.environ["HOME"]).parent / "new.csv"
    if main(["score", str(SAVED / "effect.json"), str(data), f"--output={path}"]):
        raise lca.OptionError("the command failed")


def checkpoint(path):
    file = Checkpoint(path, {"seed": 0, "designs": {"trial": "a" * 100}})
    file.start()


def plot(path):
    write_plot(Figure((1, 1)), Path(path).expanduser())


def report(path):
    loaded().report(path, [])


WRITERS = {
    "out.json": lambda path: loaded().save(path),
    "out.csv": score,
    "out.jsonl": checkpoint,
    **{f"out.{kind}": report for kind in ("html", "md", "tex")},
    **{f"out.{kind}": plot for kind in ("png", "pdf", "svg", "eps", "jpg", "tif")},
}
every_writer = pytest.mark.parametrize("name", WRITERS)


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty folder, which is also the home folder and the working directory."""
    umask = os.umask(0o022)
    lca.example().head(20).to_csv(tmp_path / "new.csv", index=False)
    (folder := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.chdir(folder)
    yield folder
    os.umask(umask)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@contextmanager
def no_file_beyond(size):
    """The system stops a write part of the way through, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@contextmanager
def as_nobody(folder, monkeypatch):
    """Names stay relative, because the folders above belong to root."""
    os.chown(folder, NOBODY, NOBODY)
    monkeypatch.setattr(os.path, "realpath", lambda path, **_: path)
    os.setresgid(NOBODY, NOBODY, 0)
    os.setresuid(NOBODY, NOBODY, 0)
    try:
        yield
    finally:
        os.setresuid(0, 0, 0)
        os.setresgid(0, 0, 0)


@every_writer
def test_a_second_run_keeps_the_link_and_the_permissions(name, home, monkeypatch):
    WRITERS[name](f"~/{name}")
    assert mode(home / name) == 0o644
    real = (home / name).rename(home / f"real-{name}")
    real.chmod(0o640)
    os.utime(real, (0, 0))
    (home / name).symlink_to(real)
    drafts = []
    monkeypatch.setattr(os, "fsync", lambda file: drafts.append(os.fstat(file).st_mode & 0o777))
    WRITERS[name](name)
    assert (home / name).is_symlink() and mode(real) == 0o640 and real.stat().st_mtime > 0
    assert drafts == [0o600] and set(home.iterdir()) == {real, home / name}


@every_writer
def test_an_unrelated_file_is_left_alone(name, home):
    (home / name).write_text('{"id": 1}\nid,class,score_note\n')
    (home / f"link-{name}").symlink_to(name)
    (home / f"folder-{name}").mkdir()
    (home / f"loop-{name}").symlink_to(f"loop-{name}")
    os.mkfifo(home / f"pipe-{name}")
    before = contents(home)
    # A plot replaces an older image, but not a PDF, which could be a manuscript.
    files = () if WRITERS[name] is plot and name != "out.pdf" else ("", "link-")
    for prefix in (*files, "folder-", "loop-", "pipe-", "absent/", "long" * 80):
        with pytest.raises(lca.OptionError):
            WRITERS[name](prefix + name)
    assert contents(home) == before


@every_writer
def test_a_full_disk_changes_nothing(name, home, capsys):
    WRITERS[name](name)
    before = contents(home)
    for path in (name, f"new-{name}"):
        with pytest.raises(lca.OptionError) as caught, no_file_beyond(50):
            WRITERS[name](path)
        assert "Free some space" in str(caught.value) + capsys.readouterr().err
    assert contents(home) == before


@every_writer
def test_a_deleted_working_directory_is_one_error(name, home, tmp_path):
    home.rmdir()
    with pytest.raises(lca.OptionError):
        WRITERS[name](name)
    WRITERS[name](tmp_path / name)
    assert (tmp_path / name).stat().st_size > 0


def test_an_interrupt_leaves_no_draft(home, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_file(Path("a.md"), b"text", {Path("a-figures/1.png"): b"figure"})
    assert contents(home) == {}


def test_a_line_is_appended_whole_or_not_at_all(home):
    write_file(path := home / "log", b"first\n")
    with pytest.raises(lca.OptionError), no_file_beyond(10):
        append(path, b"second line\n")
    append(path, b"third\n")
    assert path.read_bytes() == b"first\nthird\n"


@pytest.mark.parametrize("name", ["r.md", "r.tex"])
def test_a_report_and_its_figures_change_together(name, home, monkeypatch):
    def full_at_the_second_file(_):
        calls.append(1)
        if len(calls) % 2 == 0:
            raise OSError(errno.ENOSPC, "No space left on device")

    loaded().report(name, ["forest"])
    before, calls = contents(home), []
    monkeypatch.setattr(os, "fsync", full_at_the_second_file)
    for path in (name, f"new-{name}"):
        with pytest.raises(lca.OptionError, match="No space"):
            loaded().report(path, ["love"])
    assert contents(home) == before


@pytest.mark.parametrize("kind", ["md", "tex"])
def test_reports_never_share_figures(kind, home):
    def folder(name):
        loaded().report(f"{name}.{kind}", ["forest"])
        return re.search(r"([\w-]+)/figure-1", Path(f"{name}.{kind}").read_text("utf-8"))[1]

    assert [folder("a b"), folder("a.b")] == ["a-b-figures", "a-b-figures-2"]
    assert [folder("a.b"), folder("a b")] == ["a-b-figures-2", "a-b-figures"]
    shutil.copy(f"a b.{kind}", f"submitted.{kind}")
    assert folder("a b") == "a-b-figures-3"


def test_a_report_replaces_only_figures_of_its_own(home):
    (home / "r-figures").mkdir()
    (mine := home / "r-figures/figure-1.png").write_bytes(b"my own drawing")
    with pytest.raises(lca.OptionError, match="not a report's figure"):
        loaded().report("r.md", ["forest"])
    assert contents(home) == {mine.parent: False, mine: b"my own drawing"}


def test_new_figures_are_as_private_as_their_report(home):
    (home / "r.md").touch(0o600)
    loaded().report("r.md", ["forest"])
    assert mode(home / "r.md") == mode(home / "r-figures/figure-1.png") == 0o600


def test_a_scored_copy_of_private_data_is_private(home, tmp_path):
    (tmp_path / "new.csv").chmod(0o400)
    score("scored.csv")
    assert mode(home / "scored.csv") == 0o600


def test_latent_gold_syntax_in_the_home_folder(home):
    (home / "a.lgs").write_text("nonsense")
    with pytest.raises(lca.Error) as from_home:
        lca.translate_lgs("~/a.lgs")
    with pytest.raises(lca.Error) as from_here:
        lca.translate_lgs("a.lgs")
    assert str(from_home.value) == str(from_here.value)


def test_a_manuscript_that_includes_a_plot_is_not_one(home):
    (path := home / "paper.pdf").write_bytes(b"%PDF-1.5\n" + image(Figure((1, 1)), "pdf"))
    assert not is_plot(path)
    Figure((1, 1)).savefig(path)
    assert not is_plot(path)


def test_commands_refuse_before_the_analysis(home, capsys):
    for option, name in {"--save": "a.json", "--plot": "a.pdf", "--report": "a.html"}.items():
        (home / name).write_text("My own work")
        assert (
            main(["fit", "absent.csv", "--model", "c(2) =~ a + b + c", f"{option}=~/{name}"]) == 2
        )
        assert "left alone" in capsys.readouterr().err
    assert main(["demo", "--report", "a.html"]) == 2
    assert capsys.readouterr().out == ""


@as_root
def test_the_owner_and_the_group_are_kept(home):
    loaded().save("a.json")
    os.chown("a.json", 1234, 4321)
    loaded().save("a.json")
    assert (os.stat("a.json").st_uid, os.stat("a.json").st_gid) == (1234, 4321)


@as_root
def test_what_an_ordinary_user_cannot_replace(home, monkeypatch):
    for name, permissions in {"locked.json": 0o444, "shared.json": 0o640}.items():
        loaded().save(name)
        os.chown(name, NOBODY, 4321)
        os.chmod(name, permissions)
    (home / "roots").mkdir()
    before = contents(home)
    refusals = {"locked.json": "it is read-only", "roots/a.json": "folder is read-only"}
    with as_nobody(home, monkeypatch):
        for name, words in (refusals | {"shared.json": "not in the group"}).items():
            with pytest.raises(lca.OptionError, match=words):
                loaded().save(name)
    assert contents(home) == before
