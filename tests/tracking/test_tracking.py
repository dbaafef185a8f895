"""The real W&B client, offline or against a stand-in server on this machine, read back from its output."""

import gzip
import json
import os
import signal
import struct
import subprocess
import sys
import threading
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image
from studies import PATIENCE, wait_until
from wandb.proto.wandb_internal_pb2 import Record

from crax.cli.publish import main as publish
from crax.cli.train import main
from crax.storage.job import Job
from crax.storage.record import new_record
from crax.storage.store import FAILED, FINISHED, UNFINISHED
from crax.tracking import client, launch
from crax.tracking import publish as publishing
from crax.tracking.destination import Destination
from crax.tracking.overview import overview_data
from crax.tracking.run_folder import read_seed
from crax.tracking.status import job_status
from crax.tracking.uploader import Uploader

KEY = "fake0key" * 5
HOST = "login-node-17"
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
    monkeypatch.setattr(client, "TIMEOUT_SECONDS", PATIENCE)
    monkeypatch.setattr(client, "RETRIES", 1)
    monkeypatch.setattr("socket.gethostname", lambda: HOST)
    yield
    os.environ.clear()
    os.environ.update(before)


def make_job(seeds, mode="auto", env="Maze", lr=0.1, folder="study"):
    settings = {"steps": 1000, "env": {"name": env}, "code": "0" * 8, "optimizer": {"lr": lr}}
    wandb = {"mode": mode, "project": "crax", "entity": None}
    config = settings | {"output_dir": folder, "wandb": wandb}
    job = Job(env, "GRU", list(seeds), settings, config, {"training": {}, "problem": {}})
    job.folder.mkdir(parents=True, exist_ok=True)
    return job


def write(job, seed, **fields):
    run = job.run(seed)
    run.write((run.read() if run.status() else new_record(job, seed)) | fields)


def store(job, points=10, status=FINISHED, error=None):
    for seed in job.seeds:
        steps = WHOLE[:points]
        curve = {"step": steps, "entropy": [None if step == 100 else 0.5 for step in steps]}
        for metric in ("return", "discounted_return", "episode_length"):
            curve[metric] = [seed + step / 1000 for step in steps]
        write(job, seed, curve=curve, status=status, error=error)
    return job


@contextmanager
def viewing(*jobs, mode="auto"):
    """Views as many commands would have, but in this process, so that a test decides when they look."""
    with client.connect(Destination(mode, "crax", None)) as destination:

        def view(job):
            return Uploader([partial(read_seed, job.run(seed)) for seed in job.seeds], destination, print)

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
        run = SimpleNamespace(folder=path.parent, rows=[], summary={}, exit_code=None)
        for record in records(path):
            match record.WhichOneof("record_type"):
                case "run":
                    run.info, run.config = record.run, values(record.run.config.update)
                case "history":
                    run.rows.append(values(record.history.item))
                case "summary":
                    run.summary |= values(record.summary.update)
                case "exit":
                    run.exit_code = record.exit.exit_code
        run.steps = [row["_step"] for row in run.rows]
        runs.append(run)
    return sorted(runs, key=lambda run: run.info.display_name)


class Server(ThreadingHTTPServer):
    """Just enough of W&B for a run. Like a file, its history takes each chunk at the chunk's offset."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.history, self.exit_codes, self.files, self.sent = {}, {}, [], 0
        self.deleted, self.conflicts, self.outages = set(), 0, 0
        self.fault, self.called, self.closing = None, threading.Event(), threading.Event()

    def steps(self):
        return {run: [json.loads(line)["_step"] for line in lines] for run, lines in self.history.items()}

    def delete(self, run):
        del self.history[run]
        self.deleted.add(run)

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
        elif "upsertBucket" in body.get("query", "") and body["variables"].get("name") in server.deleted:
            server.conflicts += 1
            self.send_error(409)
        elif server.outages and "upsertBucket" in body.get("query", ""):
            server.outages -= 1
            self.send_error(503)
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


def private(tmp_path):
    """The files under wandb/ that name this machine or a folder on it."""
    words = [HOST, tmp_path.name, sys.prefix, str(Path(__file__).parents[2])]
    files = [path for path in Path().glob("*/wandb/**/*") if path.is_file()]
    assert files
    return [path for path in files if any(word.encode() in path.read_bytes() for word in words)]


needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def test_each_job_of_a_sweep_has_its_own_runs_with_the_stored_curves_and_a_resolved_config(
    monkeypatch, capsys
):
    sweep = ["-m", "seed=range(2)", "optimizer.lr=0.001,0.002"]
    options = ["steps=2000", "workers=1", "device=cpu", "representation=reactive", "output_dir=my study"]
    monkeypatch.setattr("sys.argv", ["crax", *sweep, *options, "wandb.project=at-${steps}"])
    monkeypatch.setattr(launch, "WAIT_SECONDS", PATIENCE)
    main()
    assert [line for line in capsys.readouterr().out.splitlines() if "W&B" in line] == [
        "W&B: 4 runs are offline in my study/wandb. Upload with: wandb sync 'my study/wandb'"
    ]
    runs = offline("my study")
    assert len({run.info.run_id for run in runs}) == 4
    assert len({run.info.run_group for run in runs}) == 2
    for run in runs:
        path = Path("my study/runs", run.info.run_group, f"seed_{run.config['seed']}.json")
        record = json.loads(path.read_text())
        assert run.steps == record["curve"]["step"] == list(range(20, 2001, 20))
        points = zip(record["curve"]["return"], record["curve"]["episodes"], strict=True)
        assert [row.get("return") for row in run.rows] == [value if n else None for value, n in points]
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
        record = job.run(0).path.read_text()
        job.run(0).path.write_text("{")
        view.refresh()
        job.run(0).path.write_text(record)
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


def test_a_seed_that_is_trained_anew_is_a_new_run_even_while_it_is_watched():
    job = store(make_job([0]))
    show(job)
    job.run(0).path.unlink()
    with viewing(store(job, 6, UNFINISHED)) as [view]:
        view.refresh()
        job.run(0).path.unlink()
        store(job, 8)
        assert "missing" in next(job_status([job]))
        view.close()
    runs = {run.info.run_id: (run.steps, run.exit_code) for run in offline()}
    assert sorted(runs.values()) == [(WHOLE[:6], 255), (WHOLE[:8], 0), (WHOLE, 0)]
    assert runs[job.run(0).read()["id"]] == (WHOLE[:8], 0)


def test_an_old_record_that_holds_an_absolute_path_gives_it_to_no_wandb_file(tmp_path):
    job = store(make_job([0]))
    record = job.run(0).read() | {"format": 1}
    record["config"]["env"]["kwargs"] = {"map": f"{tmp_path}/hall.txt"}
    job.run(0).path.write_text(json.dumps(record))
    show(job)
    assert offline()[0].config["env"]["kwargs"]["map"].endswith("/hall.txt")
    assert not private(tmp_path)


def test_a_point_at_which_no_episode_ended_logs_no_return():
    job = make_job([0])
    curve = {"step": [10, 20, 30], "episodes": [2, 0, 1], "return": [4.0, 4.0, 6.0], "entropy": [3, 2, 1]}
    write(job, 0, curve=curve, status=FINISHED)
    show(job)
    assert [(row.get("return"), row["entropy"]) for row in offline()[0].rows] == [(4, 3), (None, 2), (6, 1)]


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
    monkeypatch.setattr("crax.tracking.uploader.room_for_runs", lambda: 2)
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
    with client.connect(Destination(mode, "crax", None)) as destination:
        assert destination.mode == expected
    assert not server.called.is_set()


def test_an_interrupted_job_that_asked_for_online_without_a_key_is_kept_offline(monkeypatch):
    monkeypatch.setattr(launch, "INTERRUPTED_SECONDS", PATIENCE)  # so that a busy machine cannot fail this
    job = make_job([0], "online")
    with pytest.raises(KeyboardInterrupt), launch.following(job):
        store(job, 4, UNFINISHED)
        raise KeyboardInterrupt
    assert [(run.steps, run.exit_code) for run in offline()] == [(WHOLE[:4], 255)]
    [sentence] = job_status([job])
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
    assert server.exit_codes == {job.run(seed).read()["id"]: seed for seed in (0, 1)}  # 1 failed
    assert list(job_status([job])) == [f"W&B: 2 runs are at {server.url}/team/crax"]
    show(store(make_job([2])), mode="offline")
    written = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert KEY.encode() not in b"".join(written) + "".join(capfd.readouterr()).encode()


def test_the_sync_command_uploads_each_curve_once(server):
    job = make_job(range(2), "offline")
    show(store(job, 4, UNFINISHED), mode="offline")
    show(store(job), mode="offline")
    os.environ.update(WANDB_MODE="online", WANDB_ERROR_REPORTING="false")
    [sentence] = job_status([job])
    subprocess.run([sys.executable, "-m", *sentence.partition("with: ")[2].split()], check=True)
    assert list(server.steps().values()) == [WHOLE, WHOLE]
    assert server.sent == 20


@pytest.mark.parametrize("fault", ["refuses all", "refuses data"])
def test_a_refused_run_is_not_said_to_be_online(server, fault):
    server.fault, job = fault, store(make_job([0]))
    assert show(job) == 1
    assert list(job_status([job])) == [
        "W&B: 1 run is missing or incomplete. Try again with: crax-publish study --project crax"
    ]


@needs_proc
def test_a_job_ends_and_leaves_no_process_when_the_server_hangs(server, tmp_path, monkeypatch):
    server.fault, job = "hangs", store(make_job([0]))
    wait = subprocess.Popen.wait

    def wait_for_the_hang(process, timeout=None):
        assert server.called.wait(PATIENCE)
        return wait(process, timeout and 0.01)

    monkeypatch.setattr(subprocess.Popen, "wait", wait_for_the_hang)
    with launch.following(job):
        pass
    wait_until(lambda: not processes(tmp_path))
    assert not Path("study/wandb/crax.log").read_text()  # it was stopped, and did not time out by itself
    assert "missing" in next(job_status([job]))


@needs_proc
def test_the_follower_leaves_when_its_parent_is_killed_while_the_server_hangs(server, tmp_path):
    server.fault, job = "hangs", store(make_job([0]))
    script = f"from crax.tracking.launch import *\nwith following({job!r}): pass"
    with subprocess.Popen([sys.executable, "-c", script]) as parent:
        assert server.called.wait(PATIENCE)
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
    assert "missing" in next(job_status([job]))


def test_publishing_adds_the_report_once_and_replaces_it_when_seeds_are_added(capsys, tmp_path):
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
    assert last["summary/_type"] == "table-file"
    assert not private(tmp_path)


@pytest.fixture
def small_report(monkeypatch):
    def write_report(_, out):
        (out / "curves.csv").write_text("env,method,variant,metric,step,mean,se\nMaze,GRU,,return,100,1,\n")
        (out / "summary.csv").write_text("env,variant\nMaze,\n")
        Image.new("RGB", (1, 1)).save(out / "curves.png")
        return out

    monkeypatch.setattr("crax.tracking.publish.write_report", write_report)


def test_the_report_keeps_labels_that_look_like_numbers_or_gaps(small_report, tmp_path):
    header = "env,method,variant,metric,step,mean,se"
    report = publishing.write_report([], tmp_path)
    (report / "curves.csv").write_text(f"{header}\n007,None,,return,100,1,\n")
    assert overview_data(report, "", []).rows[100]["007 return/None mean"] == 1


def test_each_training_has_its_own_run_and_its_own_report(server, small_report):
    job = store(make_job([0]))
    publish(["study"])
    store(make_job([0], folder="teammate"), 7)
    publish(["teammate"])
    job.run(0).path.unlink()
    store(job, 3)
    publish(["study"])
    assert sorted(server.steps().values()) == [[100]] * 3 + [WHOLE[:3], WHOLE[:7], WHOLE]


def test_a_run_that_was_deleted_in_wandb_is_uploaded_again(server, small_report):
    job = store(make_job([0]))
    publish(["study"])
    for _ in range(2):
        server.delete(next(run for run, steps in server.steps().items() if steps == WHOLE))
        publish(["study"])
        assert sorted(server.steps().values()) == [[100], WHOLE]
    publish(["study"])
    assert (server.sent, server.conflicts) == (31, 2 * (1 + client.RETRIES))  # a dead id is remembered
    assert list(job_status([job])) == [f"W&B: 1 run is at {server.url}/team/crax"]


def test_a_passing_outage_is_not_taken_for_a_deletion(server):
    server.outages, job = 1, store(make_job([0]))
    assert not show(job)
    assert server.steps() == {job.run(0).read()["id"]: WHOLE}


def test_publishing_online_twice_sends_each_point_once(server, small_report, tmp_path):
    store(make_job(range(2)))
    for _ in range(2):
        publish(["study"])
    assert any(file.startswith(b"\x89PNG") for file in server.files)
    assert sorted(server.steps().values()) == [[100], WHOLE, WHOLE]
    assert server.sent == 21
    assert not private(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "message"), [(["nowhere"], "not a folder"), (["study", "--mode", "online"], "wandb login")]
)
def test_publishing_explains_what_it_cannot_do(arguments, message):
    store(make_job([0]))
    with pytest.raises(SystemExit, match=message):
        publish(arguments)
    assert not offline()
