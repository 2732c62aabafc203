"""Local workers and a real Dask cluster give what a serial run gives, whatever happens to a worker."""

import atexit
import importlib
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import psutil
import psycopg
import pytest
from distributed import LocalCluster
from helpers import EVERYTHING, ROOT, query, save, story, write

from memsys import Config, InvalidInputError, evaluate
from memsys.cli import main
from memsys.engine.fitted.files import SHIPPED
from memsys.harness.replay.workers import cluster, machine, workers
from memsys.harness.systems.baselines import Recent

# A system in the working folder. It notes each process that opens it, and does what some queries say.
MOODY = """
import os, signal, time
from pathlib import Path
from memsys.harness.systems.baselines import Recent

class Moody(Recent):
    def __init__(self, folder):
        super().__init__()
        print("chatter")
        Path(NOTES, f"{os.getpid()}.pid").touch()

    def recall(self, query, scope, **options):
        order = Path(NOTES, query)
        if query == "fail":
            raise ConnectionError("no luck \\udc80")
        if query == "hang":
            time.sleep(60)
        if query == "cue" and order.exists():
            what = order.read_text()
            if what != "always die":
                order.unlink()
            if what == "wait":
                time.sleep(60)
            if what == "kill parent":
                os.kill(os.getppid(), signal.SIGKILL)
                time.sleep(60)
            if not os.fork():
                Path(NOTES, f"{os.getpid()}.pid").touch()
                time.sleep(600)
            os.kill(os.getpid(), signal.SIGKILL)
        return super().recall(query, scope, **options)
"""


def asking(*texts):
    return [row for text in texts for row in story(text, write("w", f"我喜欢 {text}."), query("q", text, "w"))]


CASES = EVERYTHING + asking("cat", "dog", "cue")


@pytest.fixture(autouse=True)
def moody(monkeypatch, tmp_path):
    Path("moody.py").write_text(f"{MOODY}\nNOTES = {str(tmp_path)!r}\n")
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr("memsys.harness.results.tracking.log_run", lambda *_: "")
    monkeypatch.setattr("memsys.harness.results.publish.write_run_report", lambda *_: None)
    yield
    sys.modules.pop("moody", None)


def local_cluster(count):
    return LocalCluster(
        n_workers=count,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("another-machine"))
        started = local_cluster(2)
    with started:
        yield ["--scheduler", started.scheduler_address]


def command(*flags, cases=CASES):
    return ["eval", "--dataset", save(cases), "--system", "moody:Moody", "--out", "run", *flags]


def result(*flags, cases=CASES):
    """All of a run but its times. The engine's ids are random, so they are numbered as they appear."""
    assert main(command(*flags, cases=cases)) == 0
    metrics, ids = json.loads(Path("run/metrics.json").read_text()), {}
    metrics["cost"] = {name: value for name, value in metrics["cost"].items() if "_ms_" not in name}

    def plain(fields):
        fields.pop("ms", None)
        return fields | ({"id": ids.setdefault(fields["id"], len(ids))} if fields.get("id") else {})

    with Path("run/responses.jsonl").open(encoding="utf-8") as file:
        return metrics, [json.loads(line, object_hook=plain) for line in file]


def players():
    return {int(path.stem) for path in Path().glob("*.pid")} - {os.getpid()}


def assert_players_end():
    assert players()
    living = [process for process in psutil.process_iter() if process.pid in players()]
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in psutil.wait_procs(living, 5)[1])


def test_failed_calls_time_limits_and_a_killed_worker_give_the_serial_result(scheduler):
    flags, cases = ("--timeout", "0.5", "--distractors", "3"), CASES + asking("fail", "hang")
    serial = result(*flags, cases=cases)
    assert "timed out" in serial[0]["stories"]["hang"]["errors"][0]
    for where, fate in ((["--workers", "2"], "die"), (scheduler, "kill parent")):
        Path("cue").write_text(fate)
        assert result(*flags, *where, cases=cases) == serial
        assert not Path("cue").exists()
        assert_players_end()


def test_the_engine_gives_the_serial_result(scheduler):
    """With a signal and a fitted file that only this folder has."""
    shutil.copytree(SHIPPED, "mine", ignore=shutil.ignore_patterns("[!a]*"))
    Path("moody.py").write_text("def size(query, memories):\n    return [len(one.text) for one in memories]\n")
    Path("mine.toml").write_text('extends = "fast"\nfitted = "mine"\nrecall.extra_signals.size = "moody:size"\n')
    sys.path.append(str(Path.cwd()))
    flags = ("--system", "memsys", "--config", "mine.toml")
    serial = result(*flags)
    assert serial[0]["failed_calls"] == 0
    assert serial == result(*flags, "--workers", "2") == result(*flags, *scheduler)


def test_a_program_runs_on_local_workers_alone(scheduler, capsys):
    flags = ("--system", f"exec:{sys.executable} {ROOT / 'tests/harness/systems/scripted_peer.py'}")
    cases = asking("cat", "dog", "bird")
    assert result(*flags, cases=cases) == result(*flags, "--workers", "2", cases=cases)
    assert main(command(*flags, *scheduler)) == 2
    assert "use --workers" in capsys.readouterr().err


def test_workers_use_postgresql_and_leave_no_schema_or_password(server, capfd):
    flags = ("--system", "memsys", "--config", "fast", "--database", f"{server.url()}&password=hunter2")
    assert result(*flags, "--workers", "2")[0] == result(*flags)[0]
    assert "hunter2" not in str(capfd.readouterr()) + Path("run/metrics.json").read_text()
    with psycopg.connect(server.url()) as database:
        assert not database.execute("SELECT 1 FROM pg_namespace WHERE nspname LIKE 'memsys_eval%'").fetchall()


def test_a_story_that_ends_every_worker_is_named_and_the_rest_is_kept(capsys):
    Path("cue").write_text("always die")
    assert main(command("--workers", "2")) == 2
    assert "story cue: it ended 3 workers in a row, the last with status SIGKILL" in capsys.readouterr().err
    Path("cue").unlink()
    resumed = result()
    assert "resuming; finished stories: 3" in capsys.readouterr().err
    assert resumed == result()


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_workers_end_with_their_parent(sent, status):
    Path("cue").write_text("wait")
    # A shell's background job ignores SIGINT, and its children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen([sys.executable, "-m", "memsys", *command("--workers", "2")]) as parent:
        while Path("cue").exists() and parent.poll() is None:
            time.sleep(0.05)
        parent.send_signal(sent)
    assert parent.returncode == status
    assert_players_end()


@pytest.mark.parametrize(
    ("module", "name", "message"),
    [(cluster, "version", "and this machine other; install the same"), (workers, "code_version", "differs")],
)
def test_a_cluster_with_another_memsys_is_refused_and_logs_no_secret(
    scheduler, monkeypatch, capfd, module, name, message
):
    monkeypatch.setattr(module, name, lambda _: "other")
    database = f"postgresql://app:hunter2@/postgres?host={Path.cwd()}"
    assert main(command(*scheduler, "--system", "memsys", "--config", "fast", "--database", database)) == 2
    assert message in capfd.readouterr().err
    with cluster._connected(scheduler[1]) as client:
        logs = str([client.get_worker_logs(), client.get_scheduler_logs(), client.get_events()])
    assert "Start worker at" in logs
    assert "Tr0ut" in str(CASES)
    assert [secret for secret in ("hunter2", "Tr0ut") if secret in logs] == []


def test_a_cluster_that_cannot_work_is_refused(monkeypatch, capsys):
    monkeypatch.setattr(cluster, "EMPTY_SECONDS", 1)
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 1)
    with local_cluster(0) as empty:
        flags = command("--scheduler", empty.scheduler_address)
        assert main(flags) == 2
        assert "has had no worker" in capsys.readouterr().err
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert main(flags) == 2
    assert "memsys[dask]" in capsys.readouterr().err


@pytest.mark.parametrize(("threads", "gigabytes", "count"), [("", 64, 8), ("", 7, 3), ("", 1, 1), ("2", 64, 2)])
def test_auto_is_bound_by_cores_and_memory(monkeypatch, threads, gigabytes, count):
    monkeypatch.setenv("OMP_NUM_THREADS", threads)
    monkeypatch.setattr("joblib.cpu_count", lambda: 8)
    monkeypatch.setattr(machine, "_free_memory", lambda: gigabytes << 30)
    assert machine.room_for(Config.load()) == count


def test_workers_play_the_working_folders_system_and_not_an_installed_copy(monkeypatch):
    Path("installed").mkdir()
    Path("installed/moody.py").write_text("raise ImportError('an old release')")
    monkeypatch.setenv("PYTHONPATH", str(Path("installed").resolve()), prepend=os.pathsep)
    assert result("--workers", "2") == result()


def test_a_file_named_as_a_standard_module_does_not_stop_the_workers():
    for name in ("queue", "email", "secrets"):
        Path(f"{name}.py").write_text("raise ImportError('not the standard module')")
    assert result("--workers", "2") == result()


def test_a_class_with_no_module_plays_on_workers_and_imports_from_the_working_folder(scheduler, monkeypatch):
    Path("installed").mkdir()
    Path("installed/moody.py").write_text("raise ImportError('an old release')")
    monkeypatch.syspath_prepend("installed")
    monkeypatch.syspath_prepend(Path.cwd())

    class Local(importlib.import_module("moody").Moody):
        pass

    serial = evaluate(save(CASES), Local)
    assert serial.measures["coverage"].value > 0
    for where in ({"workers": 2}, {"scheduler": scheduler[1]}):
        assert evaluate(save(CASES), Local, **where).stories == serial.stories
    assert len(players()) > 1
    Local.lock = threading.Lock()
    with pytest.raises(InvalidInputError, match=r"cannot be sent to workers.*lock"):
        evaluate(save(CASES), Local, workers=2)


def test_a_system_that_grows_keeps_its_worker_and_its_exit_handlers_run():
    class Growing(Recent):
        def __init__(self, folder):
            super().__init__()
            with Path("opened").open("a") as file:
                print(os.getpid(), file=file)
            atexit.register(Path(f"{os.getpid()}.ended").touch)
            if Path("opened").read_text().split().count(str(os.getpid())) == 2:
                Growing.model = b"x" * 400_000_000
                time.sleep(1.1)  # loky looks at a worker's size once a second

    assert evaluate(save(asking(*"abcdefgh")), Growing, workers=2).failed_calls == 0
    assert len(set(Path("opened").read_text().split())) == len(list(Path().glob("*.ended"))) <= 2


def test_the_memory_limit_of_an_enclosing_control_group_counts(monkeypatch, tmp_path):
    Path("own").write_text("0::/job/step\n")
    Path("job").mkdir()
    Path("job/memory.max").write_text("1000\n")
    monkeypatch.setattr(machine, "_OWN_GROUPS", Path("own"))
    monkeypatch.setattr(machine, "_LIMITS", [f"{tmp_path}{{}}/memory.max"])
    assert machine._free_memory() == 1000


def test_kept_workers_serve_the_next_run_unless_its_job_differs():
    def pids():
        return {int(file.stem) for file in Path().glob("*.pid")} - {os.getpid()}

    with closing(workers.KeptWorkers(1)) as kept:
        for word in ("cat", "dog"):
            assert list(evaluate(save(asking(word)), "moody:Moody", workers=kept).stories) == [word]
        (first,) = pids()
        assert evaluate("cases.jsonl", "moody:Moody", workers=kept, k=1).provenance.k == 1
        assert len(pids()) == 2
        assert not psutil.pid_exists(first)
    assert not any(map(psutil.pid_exists, pids()))
