"""The real W&B client, offline or against a stand-in server on this machine, read back from its output."""

import gzip
import json
import os
import signal
import struct
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image
from wandb.proto.wandb_internal_pb2 import Record

from crax.cli.publish import main as publish
from crax.runs.job import Job
from crax.runs.record import make_record
from crax.runs.store import FAILED, FINISHED, UNFINISHED
from crax.tracking import client, launch
from crax.tracking.destination import Destination
from crax.tracking.entry import seed_entry
from crax.tracking.slot import seed_slot
from crax.tracking.view import View
from crax.tracking.whereabouts import job_whereabouts

KEY = "fake0key" * 5
WHOLE = [100 * n for n in range(1, 11)]


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No key or setting of the user's, no address beyond this machine, and no variable left changed."""
    before = dict(os.environ)
    for name in before:
        if name.startswith("WANDB_") or name == "NETRC":
            del os.environ[name]
    (tmp_path / "home").mkdir()
    os.environ.update(HOME=str(tmp_path / "home"), WANDB_BASE_URL="http://127.0.0.1:1")
    monkeypatch.chdir(tmp_path)
    yield
    os.environ.clear()
    os.environ.update(before)


def make_job(seeds, mode="auto", env="Maze", lr=0.1, folder="study"):
    settings = {"steps": 1000, "env": {"name": "maze"}, "optimizer": {"lr": lr}}
    wandb = {"mode": mode, "project": "crax", "entity": None}
    job = Job(env, "GRU", list(seeds), settings, settings | {"output_dir": folder, "wandb": wandb})
    job.folder.mkdir(parents=True, exist_ok=True)
    return job


def store(job, points=10, status=FINISHED, error=None):
    for seed in job.seeds:
        steps = WHOLE[:points]
        curve = {"step": steps, "entropy": [None if step == 100 else 0.5 for step in steps]}
        for metric in ("return", "discounted_return", "episode_length"):
            curve[metric] = [seed + step / 1000 for step in steps]
        job.run(seed).write(make_record(job, seed, status, curve, "cpu", error))
    return job


@contextmanager
def viewing(*jobs, mode="auto"):
    """Views as many commands would have, but in this process, so that a test decides when they look."""
    with client.connect(Destination(mode, "crax", None), Path("study/wandb")) as destination:

        def view(job):
            runs = map(job.run, job.seeds)
            return View({seed_slot(run): lambda run=run: seed_entry(run) for run in runs}, destination, print)

        yield [view(job) for job in jobs]


def show(*jobs, mode="auto"):
    with viewing(*jobs, mode=mode) as views:
        for view in views:
            view.close()
    return sum(view.errors for view in views)


def records(path):
    """A .wandb file is a 7-byte header, then LevelDB's log: records in fragments, in 32 KiB blocks."""
    data, at, pending = path.read_bytes(), 7, b""
    while at + 7 <= len(data):
        if (left := -at % 32768) < 7:
            at += left
        _, size, kind = struct.unpack_from("<IHB", data, at)
        pending += data[at + 7 : at + 7 + size]
        at += 7 + size
        if kind in (1, 4):
            yield Record.FromString(pending)
            pending = b""


def values(items):
    return {item.key or "/".join(item.nested_key): json.loads(item.value_json) for item in items}


def offline(folder="study"):
    """Every run that `wandb sync` would upload."""
    runs = []
    for path in sorted(Path(folder, "wandb").glob("offline-*/*.wandb")):
        run = SimpleNamespace(folder=path.parent, rows=[], summary={}, exit_code=None, artifacts=[])
        for record in records(path):
            match record.WhichOneof("record_type"):
                case "run":
                    run.info, run.config = record.run, values(record.run.config.update)
                case "history":
                    run.rows.append(values(record.history.item))
                case "summary":
                    run.summary |= values(record.summary.update)
                case "artifact":
                    run.artifacts.append(record.artifact)
                case "exit":
                    run.exit_code = record.exit.exit_code
        run.steps = [row["_step"] for row in run.rows]
        runs.append(run)
    return runs


class Server(ThreadingHTTPServer):
    """Just enough of W&B for a run. Like a file, its history takes each chunk at the chunk's offset."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.history, self.exit_codes, self.files, self.sent = {}, {}, [], 0
        self.fault, self.called, self.closing = None, threading.Event(), threading.Event()

    def steps(self):
        return {run: [json.loads(line)["_step"] for line in lines] for run, lines in self.history.items()}

    def stream(self, run, body):
        if chunk := body.get("files", {}).get("wandb-history.jsonl"):
            self.history[run][chunk["offset"] : chunk["offset"] + len(chunk["content"])] = chunk["content"]
            self.sent += len(chunk["content"])
        if body.get("complete"):
            self.exit_codes[run] = body["exitcode"]
        return {}

    def query(self, text, variables):
        run, project = variables.get("name"), {"name": "crax", "entity": {"name": "team"}}
        if "upsertBucket" in text:
            self.history.setdefault(run, [])
            return {"upsertBucket": {"bucket": {"id": run, "name": run, "project": project}}}
        if "createRunFiles" in text:
            files = [{"name": name, "uploadUrl": f"{self.url}/upload"} for name in variables["files"]]
            return {"createRunFiles": {"runID": "1", "uploadHeaders": [], "files": files}}
        if "query ArtifactType" in text:
            return {"project": {"artifact": None}}
        if "createArtifact(" in text:  # said to be there already, which spares the rest of that protocol
            return {"createArtifact": {"artifact": {"id": "1", "state": "COMMITTED", "artifactSequence": {}}}}
        if "RunResumeStatus" in text and run in self.history:
            lines = self.history[run]
            bucket = {"id": run, "name": run, "config": "{}", "wandbConfig": '{"t": 1}', "eventsTail": "[]"}
            bucket |= {"historyLineCount": len(lines), "historyTail": json.dumps(lines[-1:])}
            bucket |= {"summaryMetrics": "{}", "logLineCount": 0, "eventsLineCount": 0}
            return {"model": project | {"bucket": bucket}}
        return {"viewer": {"id": "1", "entity": "team", "username": "user", "flags": "{}"}}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, streaming = self.server, self.path.endswith("/file_stream")
        body = self.rfile.read(int(self.headers["Content-Length"]))
        body = json.loads(gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body)
        server.called.set()
        if server.fault == "hangs":
            server.closing.wait()
        elif server.fault == "refuses all" or (server.fault == "refuses data" and streaming):
            self.send_error(403)
        else:
            if streaming:
                reply = server.stream(self.path.split("/")[-2], body)
            else:
                reply = {"data": server.query(body["query"], body.get("variables") or {})}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

    def do_PUT(self):
        self.server.files.append(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def server(isolated):
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        os.environ.update(WANDB_BASE_URL=server.url, WANDB_API_KEY=KEY)
        yield server
        server.closing.set()
        server.shutdown()


def wait_until(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.05)
    pytest.fail("it never happened")


def processes(tmp_path):
    """The command lines of other living processes that have this test's HOME."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            if f"HOME={tmp_path}/home\0".encode() in (folder / "environ").read_bytes():
                found.append((folder / "cmdline").read_bytes())
        except OSError:
            continue
    return found


needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def test_each_job_of_a_sweep_has_its_own_runs_with_the_stored_curves_and_a_resolved_config():
    sweep = ["-m", "seed=range(2)", "optimizer.lr=0.001,0.002"]
    options = ["steps=2000", "workers=1", "device=cpu", "representation=reactive", "output_dir=my study"]
    command = [sys.executable, "-m", "crax", *sweep, *options, "wandb.project=at-${steps}"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert [line for line in output.splitlines() if "W&B" in line] == [
        "W&B: 4 runs are offline in my study/wandb. Upload with: wandb sync 'my study/wandb'"
    ]
    runs = offline("my study")
    assert len({run.info.run_id for run in runs}) == 4
    assert len({run.info.run_group for run in runs}) == 2
    for run in runs:
        path = Path("my study/runs", run.info.run_group, f"seed_{run.config['seed']}.json")
        record = json.loads(path.read_text())
        assert run.steps == record["curve"]["step"] == list(range(20, 2001, 20))
        assert [row.get("return") for row in run.rows] == record["curve"]["return"]
        assert run.config["optimizer"] == record["config"]["optimizer"]
        assert run.config["labels"] == {"env": "HeavenHell-3", "method": "React-1"}
        assert run.info.project == run.config["wandb"]["project"] == "at-2000"
        assert "${" not in json.dumps(run.config)
        assert run.exit_code == 0


def test_odd_labels_and_a_surrounding_sweep_still_give_a_valid_run_for_each_seed():
    os.environ.update(WANDB_SWEEP_ID="outer", WANDB_RUN_ID="outer")
    label = "a:b;c,d#e?f/g'h é " * 6
    assert not show(store(make_job([1, 2**63 - 1], env=label)))
    first, second = offline()
    assert first.info.run_id != second.info.run_id
    assert len(second.info.run_id) <= 64
    assert list(first.info.tags) == [label[:64], "GRU"]
    assert first.config["labels"]["env"] == label


def test_a_failed_seed_shows_as_failed_even_with_no_point():
    show(store(make_job([0]), 0, FAILED, "diverged"), store(make_job([1])))
    failed, finished = offline()
    assert (failed.exit_code, failed.summary["status"], failed.summary["error"]) == (1, "failed", "diverged")
    assert (finished.exit_code, finished.summary["status"]) == (0, "finished")
    assert ["entropy" in row for row in finished.rows[:2]] == [False, True]


def test_a_curve_that_shrinks_and_regrows_is_logged_once():
    job = make_job([0])
    with viewing(job) as [view]:
        for points in (0, 6, 3, 8):
            store(job, points, UNFINISHED)
            view.refresh()
        assert len(view.uploads) == 1
        assert not offline()  # a sync meanwhile finds no half-written file
        job.run(0).path.write_text("{")
        view.refresh()
        store(job)
        view.refresh()
        assert [run.steps for run in offline()] == [WHOLE]


def test_resuming_and_adding_seeds_leave_one_copy_of_each_and_rewrite_only_what_changed():
    show(store(make_job([0])), store(make_job([1]), 4, UNFINISHED))
    kept, cut = offline()
    assert (cut.steps, cut.exit_code) == (WHOLE[:4], 255)
    markers = [run.folder / f"run-{run.info.run_id}.wandb.synced" for run in (kept, cut)]
    for marker in markers:
        marker.touch()
    show(store(make_job(range(3))))
    assert [(run.steps, run.exit_code) for run in offline()] == [(WHOLE, 0)] * 3
    assert offline()[1].info.run_id == cut.info.run_id
    assert [marker.exists() for marker in markers] == [True, False]


def test_of_two_commands_the_second_completes_what_the_first_left():
    job = store(make_job([0]), 4, UNFINISHED)
    with viewing(job, job) as (first, second):
        first.refresh()
        second.refresh()
        assert (len(first.uploads), len(second.uploads)) == (1, 0)
        first.close()
        store(job)
        second.close()
    assert [run.steps for run in offline()] == [WHOLE]


def test_runs_beyond_the_limit_on_open_files_wait_for_their_end(monkeypatch):
    monkeypatch.setattr("crax.tracking.view.room_for_runs", lambda: 2)
    job = store(make_job(range(5)), 4, UNFINISHED)
    with viewing(job) as [view]:
        view.refresh()
        assert len(view.uploads) == 2
        store(job)
        view.close()
    assert [run.steps for run in offline()] == [WHOLE] * 5


def test_no_process_starts_when_disabled_or_when_nothing_is_new(monkeypatch):
    show(store(make_job([0])))
    started = []
    monkeypatch.setattr(launch, "_start", lambda runs, _: started.append([run.path.stem for run in runs]))
    os.environ["WANDB_MODE"] = "disabled"
    for job in (
        make_job([1]),
        make_job([1], "disabled"),
        make_job([0], "offline"),
        make_job([0, 2], "offline"),
    ):
        with launch.following(job):
            pass
    assert started == [["seed_2"]]


@pytest.mark.parametrize(
    ("mode", "key", "variable", "expected"),
    [
        ("auto", None, None, "offline"),
        ("auto", "variable", None, "online"),
        ("auto", "netrc", None, "online"),
        ("auto", "malformed", None, "offline"),
        ("auto", "variable", "offline", "offline"),
        ("offline", "variable", "online", "offline"),
        ("online", "variable", "offline", "online"),
        ("online", None, None, "offline"),
    ],
)
def test_the_mode_is_decided_without_a_call(server, tmp_path, mode, key, variable, expected):
    if key != "variable":
        del os.environ["WANDB_API_KEY"]
    if key == "malformed":
        os.environ["WANDB_API_KEY"] = "short"
    if key == "netrc":
        netrc = tmp_path / "home" / ".netrc"
        netrc.write_text(f"machine 127.0.0.1:{server.server_port} login user password {KEY}")
    if variable:
        os.environ["WANDB_MODE"] = variable
    with client.connect(Destination(mode, "crax", None), Path("wandb")) as destination:
        assert destination.mode == expected
    assert not server.called.is_set()


def test_an_interrupted_job_that_asked_for_online_without_a_key_is_kept_offline(monkeypatch):
    monkeypatch.setattr(launch, "INTERRUPTED_SECONDS", 60)  # so that a busy machine cannot fail this
    job = make_job([0], "online")
    with pytest.raises(KeyboardInterrupt), launch.following(job):
        store(job, 4, UNFINISHED)
        raise KeyboardInterrupt
    assert [(run.steps, run.exit_code) for run in offline()] == [(WHOLE[:4], 255)]
    [sentence] = job_whereabouts([job])
    assert "wandb login" in sentence and sentence.endswith("wandb sync study/wandb")


def test_online_runs_resume_send_no_point_twice_and_write_no_key(server, tmp_path, capfd):
    job = store(make_job(range(2)), 2, UNFINISHED)
    show(job, mode="offline")
    os.environ.pop("WANDB_MODE")
    assert not show(store(job, 4, UNFINISHED))
    assert not offline()  # or a later sync would send them again
    store(make_job([0]))
    store(make_job([1]), 10, FAILED, "diverged")
    assert not show(job)
    assert list(server.steps().values()) == [WHOLE, WHOLE]
    assert server.sent == 20
    assert [code for _, code in sorted(server.exit_codes.items())] == [0, 1]
    assert list(job_whereabouts([job])) == [f"W&B: 2 runs are at {server.url}/team/crax"]
    show(store(make_job([2])), mode="offline")
    written = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert KEY.encode() not in b"".join(written) + "".join(capfd.readouterr()).encode()


def test_the_sync_command_uploads_each_curve_once(server):
    job = make_job(range(2), "offline")
    show(store(job, 4, UNFINISHED), mode="offline")
    show(store(job), mode="offline")
    os.environ.update(WANDB_MODE="online", WANDB_ERROR_REPORTING="false")
    [sentence] = job_whereabouts([job])
    subprocess.run([sys.executable, "-m", *sentence.partition("with: ")[2].split()], check=True)
    assert list(server.steps().values()) == [WHOLE, WHOLE]
    assert server.sent == 20


@pytest.mark.parametrize("fault", ["refuses all", "refuses data"])
def test_a_refused_run_is_not_said_to_be_online(server, fault):
    server.fault, job = fault, store(make_job([0]))
    assert show(job) == 1
    assert list(job_whereabouts([job])) == [
        "W&B: 1 run is missing or incomplete. Try again with: crax-publish study --project crax"
    ]


@needs_proc
def test_a_job_ends_and_leaves_no_process_when_the_server_hangs(server, tmp_path, monkeypatch):
    server.fault, job = "hangs", store(make_job([0]))
    wait = subprocess.Popen.wait

    def wait_for_the_hang(process, timeout=None):
        assert server.called.wait(60)
        return wait(process, timeout and 0.01)

    monkeypatch.setattr(subprocess.Popen, "wait", wait_for_the_hang)
    with launch.following(job):
        pass
    wait_until(lambda: not processes(tmp_path))
    assert not Path("study/wandb/crax.log").read_text()  # it was stopped, and did not time out by itself
    assert "missing" in next(job_whereabouts([job]))


@needs_proc
def test_the_follower_leaves_when_its_parent_is_killed_while_the_server_hangs(server, tmp_path):
    server.fault, job = "hangs", store(make_job([0]))
    script = f"from crax.tracking.launch import *\nwith following({job!r}): pass"
    with subprocess.Popen([sys.executable, "-c", script]) as parent:
        assert server.called.wait(60)
        assert any(b"wandb-core" in command for command in processes(tmp_path))
        parent.send_signal(signal.SIGKILL)
    wait_until(lambda: not processes(tmp_path))
    assert not Path("study/wandb/crax.log").read_text()


def test_training_goes_on_when_the_wandb_folder_cannot_be_made(capsys):
    job = make_job([0])
    Path("study/wandb").touch()
    with launch.following(job):
        store(job)
    assert "training without W&B" in capsys.readouterr().err
    assert "missing" in next(job_whereabouts([job]))


def test_publishing_adds_the_report_once_and_replaces_it_when_seeds_are_added(capsys):
    store(make_job([0]))
    store(make_job([0], env="Hall", folder="other"))
    publish(["study", "other", "--project", "paper"])
    earlier = offline()[-1].info.run_id
    store(make_job(range(2)))
    for _ in range(2):
        publish(["study", "other", "--project", "paper"])
    assert "3 runs are offline" in capsys.readouterr().out
    *seeds, report = offline()
    assert [(run.steps, run.info.project) for run in seeds + offline("other")] == [(WHOLE, "paper")] * 3
    assert report.info.job_type == "report" and report.info.run_id != earlier
    assert [row["Maze return/GRU mean"] for row in report.rows] == pytest.approx(
        [0.5 + n / 1000 for n in WHOLE]
    )
    last = report.rows[-1]
    assert last["Maze return/GRU se"] == pytest.approx(0.5)
    assert "Hall return/GRU se" not in last
    assert (report.folder / "files" / last["figure/path"]).read_bytes().startswith(b"\x89PNG")
    table = json.loads((report.folder / "files" / last["summary/path"]).read_text())
    assert {row[table["columns"].index("env")] for row in table["data"]} == {"Maze", "Hall"}
    [artifact] = report.artifacts
    assert all(Path(entry.local_path).is_file() for entry in artifact.manifest.contents)


def test_publishing_online_twice_sends_each_point_once(server, monkeypatch):
    def write_report(_, out):
        (out / "curves.csv").write_text("env,method,variant,metric,step,mean,se\nMaze,GRU,,return,100,1,\n")
        (out / "summary.csv").write_text("env,variant\nMaze,\n")
        Image.new("RGB", (1, 1)).save(out / "curves.png")
        return out

    monkeypatch.setattr("crax.tracking.publish.write_report", write_report)
    store(make_job(range(2)))
    for _ in range(2):
        publish(["study"])
    assert any(file.startswith(b"\x89PNG") for file in server.files)
    assert sorted(server.steps().values()) == [[100], WHOLE, WHOLE]
    assert server.sent == 21


@pytest.mark.parametrize(
    ("arguments", "message"), [(["nowhere"], "not a folder"), (["study", "--mode", "online"], "wandb login")]
)
def test_publishing_explains_what_it_cannot_do(arguments, message):
    store(make_job([0]))
    with pytest.raises(SystemExit, match=message):
        publish(arguments)
    assert not offline()
