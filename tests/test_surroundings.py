"""A damaged cache, missing or full streams and a deleted directory cost no result.

The cache is tried on a kernel of one line, because the engine takes half a minute to compile.
"""

import errno
import importlib.util
import io
import json
import os
import subprocess
import sys
import warnings
from _py_warnings import _showwarnmsg_impl as python_shows
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest
from numba.core import caching

import causalca as lca
from causalca.cli import main
from causalca.engine import kernel_cache
from causalca.engine.runtime import using
from causalca.inference import tasks

FIT = ["--items", "interest,mood,sleep,energy", "--classes", "3", "--starts", "4"]
KERNEL = """
from causalca.engine.runtime import kernel

@kernel
def second(pair):
    place = 0 + 1
    return 3.0 * pair[place]
"""
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX's files and directories")


class Full(io.StringIO):
    def write(self, text):
        raise OSError(errno.ENOSPC, "No space left on device")

    def flush(self):
        self.write("")


def closed():
    stream = io.TextIOWrapper(io.BytesIO())
    stream.close()
    return stream


broken = pytest.mark.parametrize(
    "stream", [lambda: None, closed, Full], ids=["none", "closed", "full"]
)


@pytest.fixture
def from_cache(tmp_path, monkeypatch):
    """Imports the kernel afresh, checks its answer, and says whether it was spared compiling."""
    monkeypatch.setattr(caching.config, "CACHE_DIR", "")
    (tmp_path / "tiny.py").write_text(KERNEL)
    kernel_cache._say_once.cache_clear()

    def run():
        spec = importlib.util.spec_from_file_location("tiny", tmp_path / "tiny.py")
        monkeypatch.setitem(sys.modules, "tiny", module := importlib.util.module_from_spec(spec))
        spec.loader.exec_module(module)
        assert module.second((1.0, 2.0)) == 6
        return bool(module.second.stats.cache_hits)

    return run


def zeroed_code(content):
    """Still a valid pickle, if it was one."""
    start = max(content.find(b"\x7fELF"), 0) + 64
    return content[:start] + bytes(200) + content[start + 200 :]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", [lambda _: b"", lambda x: x[: len(x) // 2], zeroed_code])
def test_a_damaged_cache_is_rebuilt(suffix, damage, from_cache, tmp_path):
    assert not from_cache()
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    assert [from_cache(), from_cache()] == [False, True]


@pytest.mark.parametrize("compiled_at_installation", [False, True])
def test_nothing_can_be_written(compiled_at_installation, from_cache, monkeypatch, caplog):
    def refuse(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    if compiled_at_installation:
        from_cache()
    monkeypatch.setattr(os, "makedirs", refuse)
    monkeypatch.setattr(caching.IndexDataCacheFile, "_open_for_write", refuse)
    assert from_cache() == from_cache() == compiled_at_installation
    assert caplog.text.count("NUMBA_CACHE_DIR") == (0 if compiled_at_installation else 1)


@pytest.fixture
def deleted_directory(tmp_path, monkeypatch):
    (gone := tmp_path / "gone").mkdir()
    monkeypatch.chdir(gone)
    gone.rmdir()


@posix
def test_compiling_in_a_deleted_directory(from_cache, deleted_directory):
    assert not from_cache()
    with pytest.raises(FileNotFoundError):
        os.getcwd()  # it is left where it was, so no relative path changes its meaning


def slow_squares(monkeypatch):
    """Work that seems long enough for progress and for other processes."""
    monkeypatch.setattr(tasks, "time", SimpleNamespace(monotonic=count().__next__))
    with using(2):
        return list(tasks.tracked(tasks.in_processes(lambda x: x * x, range(9)), 9, "Work", True))


@broken
@pytest.mark.parametrize("name", ["stdout", "stderr"])
def test_long_work_needs_no_stream(name, stream, monkeypatch):
    monkeypatch.setattr(sys, name, stream())
    assert slow_squares(monkeypatch) == [x * x for x in range(9)]


@posix
def test_long_work_needs_no_directory(deleted_directory, monkeypatch):
    assert slow_squares(monkeypatch) == [x * x for x in range(9)]


@broken
def test_a_warning_needs_no_stream(stream, monkeypatch):
    def show(message, *_):  # as Python does; pytest has put its own recorder in the way
        python_shows(warnings.WarningMessage(message, Warning, "", 0))

    model, data = "low(2) =~ interest + mood + sleep + energy", lca.example().head(300)
    monkeypatch.setattr(sys, "stderr", stream())
    with warnings.catch_warnings(action="always"):
        warnings.showwarning = show
        result = lca.effect(model, data, "arthritis", "age + sex", propensity_model="sex")
    assert result.warnings


@pytest.fixture
def command(tmp_path):
    lca.example().head(300).to_csv(tmp_path / "data.csv", index=False)
    return ["fit", str(tmp_path / "data.csv"), *FIT, "--save", str(tmp_path / "fit.json")]


@broken
def test_a_command_without_standard_output_still_saves(stream, command, capsys, monkeypatch):
    monkeypatch.setattr(sys, "stdout", stream())
    assert main(command) == main(["--help"]) == (2 if stream is Full else 0)
    assert ("Cannot write to standard output" in capsys.readouterr().err) == (stream is Full)
    assert lca.load(command[-1]).n == 300


@broken
def test_messages_never_stray_into_standard_output(stream, command, capsys, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream())
    assert main([*command, "--seed", "x"]) == 2
    assert main([*command, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["warnings"]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_stream_is_quiet_at_exit():
    start = [sys.executable, "-m", "causalca"]
    with open("/dev/full", "w") as full:
        done = subprocess.run([*start, "--help"], stdout=full, stderr=subprocess.PIPE, text=True)
        assert subprocess.run([*start, "fti"], stderr=full).returncode == 2
    assert done.returncode == 2
    assert done.stderr.startswith("Error: Cannot write") and done.stderr.count("\n") == 1
