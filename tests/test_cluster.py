"""Replicates on a real Dask scheduler, with two worker processes on loopback."""

import os
import socket
import subprocess
import sys
from concurrent.futures import CancelledError
from functools import partial

import joblib
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from threadpoolctl import threadpool_info

import causalca as lca
from causalca.cli import main, scheduler
from causalca.engine.runtime import threads
from causalca.inference import cluster, tasks

ITEMS = "--items interest,mood,sleep,energy"
PEOPLE = """
model = "k(2) =~ a + b + c + d; k ~ z"
items = { "a + b + c + d" = [0.15, 0.85] }
coefficients = { "k ~ z" = 1 }
propensity = { z = 0.5 }
"""
# With the dashboard off, the scheduler still serves its health page.
QUIET = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": QUIET}


@pytest.fixture(scope="module")
def client():
    with LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as own, Client(own) as client:
        yield client


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    lca.example().head(300).to_csv("data.csv", index=False)
    (tmp_path / "people.toml").write_text(PEOPLE)

    def run(line, status=0):
        found, captured = main(line.split()), capsys.readouterr()
        assert found == status, captured.err
        return captured.err if status else captured.out

    return run


def executed(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


@pytest.mark.parametrize(
    "line",
    [
        f"compare data.csv {ITEMS} --classes 2-3 --blrt 19",
        f"effect data.csv {ITEMS} --classes 2 --treatment arthritis --se bootstrap --replicates 20",
        "power people.toml --n 200 --treatment z --replicates 6",
    ],
)
def test_a_command_gives_what_one_machine_gives(client, run, line):
    before, alone = executed(client), run(f"{line} --json")
    assert run(f"{line} --json --scheduler {client.scheduler.address}") == alone
    assert executed(client) > before


def test_workers_use_one_thread_and_do_not_spread_further(client):
    def look(_):
        blas = {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}
        return os.getpid(), (threads(), blas, cluster.active())

    with joblib.parallel_config(backend="dask"):
        found = list(tasks.in_threads_or_cluster(look, range(4)))
    assert all(pid != os.getpid() and seen == (1, {1}, None) for pid, seen in found)


def test_workers_of_another_version_are_named(client, monkeypatch):
    here = os.getpid()
    monkeypatch.setattr(cluster, "version", lambda _: "2.0" if os.getpid() == here else "1.0")
    with joblib.parallel_config(backend="dask"), pytest.raises(lca.OptionError, match="lack"):
        list(tasks.in_processes(abs, range(4)))


def test_cancelled_work_is_a_clear_error(client):
    def cancel(_):
        raise CancelledError  # what each future raises once the scheduler is gone

    with joblib.parallel_config(backend="dask"), pytest.raises(lca.Error, match="checkpoint"):
        list(tasks.in_processes(cancel, range(2)))


def test_a_study_survives_the_death_of_a_worker(client, tmp_path):
    items = {name: [0.15, 0.85] for name in "abcd"}
    people = lca.population(
        "k(2) =~ a + b + c + d; k ~ z", items, {"k ~ z": [1]}, propensity={"z": 0.5}
    )
    design = lca.Design(people, 200, people.effects("z").query("contrast == 'difference'"))
    victim, calls = min(client.run(os.getpid).values()), []

    def fatal(model, data, **options):
        calls.append(None)
        if os.getpid() == victim and len(calls) == 3:
            (tmp_path / "killed").touch()
            os._exit(1)
        return lca.effect(model, data, "z", **options)

    expected = lca.study(design, partial(lca.effect, treatment="z"), 24, jobs=1)
    with joblib.parallel_config(backend="dask"):
        found = lca.study(design, fatal, 24)
    assert (tmp_path / "killed").exists()
    pd.testing.assert_frame_equal(found.estimates, expected.estimates, check_exact=True)


def test_a_scheduler_that_cannot_be_used_is_one_error(run, monkeypatch):
    monkeypatch.setattr(scheduler, "_PATIENCE", 0.5)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        option = f"--scheduler tcp://127.0.0.1:{closed.getsockname()[1]}"
        assert "No Dask scheduler answers" in run(f"study ipw {option}", 2)
        assert "Add --blrt" in run(f"compare data.csv {ITEMS} {option}", 2)
        assert "Add --se bootstrap" in run(f"fit data.csv {ITEMS} --classes 2 {option}", 2)
        with LocalCluster(n_workers=0, **LOOPBACK) as empty:
            assert "no workers" in run(f"study ipw --scheduler {empty.scheduler_address}", 2)
    code = "import sys; sys.modules['distributed'] = None; import causalca.__main__ as m; m.main()"
    command = [sys.executable, "-c", code, "study", "ipw", *option.split()]
    assert '".[dask]"' in subprocess.run(command, capture_output=True, text=True).stderr
