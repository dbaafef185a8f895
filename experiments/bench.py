"""Times crax, through its command line, beside its baselines. Prints Markdown tables.

Contestants take turns on the same cores, so run it on an idle machine. It needs Linux, to pin them.
Rates are environment steps a second over all seeds, and leave out start-up and compilation on both sides.
"""

import argparse
import json
import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import product, takewhile
from pathlib import Path
from typing import Any, NamedTuple

from time_sharing import SHARE, taking_turns

BASELINES = Path(__file__).parent / "baselines"
OWN = Path(__file__).resolve().parent / "own_gru"
PROBLEMS = Path(__file__).resolve().parent / "problems"
OWN_GRU = ["representation=own_gru", f"--config-dir={OWN / 'conf'}"]
ENVS = ["heaven_hell", "shopping", "rock_sample"]
# The baseline's name, and a rough rate on one core that only sets how long each timing lasts.
METHODS = {
    "true_belief": ("belief", 800e3),
    "react_1": ("react1", 1800e3),
    "react_2": ("react2", 1600e3),
    "react_4": ("react4", 1300e3),
    "gru": ("gru", 370e3),
    "gru_raux": ("raux", 240e3),
    "gru_craux": ("craux", 160e3),
}
CUES = {
    "4 numbers": ("VectorCue-v0", {"size": 4}, 5000),
    "512 numbers": ("VectorCue-v0", {"size": 512}, 4000),
    "40 × 40 × 3 pixels": ("PixelCue-v0", {"side": 40}, 1500),  # RecurrentPPO's CNN needs 36 or more
    "128 × 128 × 3 pixels": ("PixelCue-v0", {"side": 128}, 300),
}
XLA_COMMAND_BUFFERS = "--xla_gpu_enable_command_buffer=FUSION,CUBLAS,CUBLASLT,CUSTOM_CALL,WHILE"


@dataclass(frozen=True)
class Work:
    env: str = "heaven_hell"
    method: str = "gru_craux"
    seeds: int = 40
    width: int = 64
    lanes: int = 8
    window: int = 32
    size: int | None = None
    epochs: int | None = None  # of PPO, in place of A2C
    tuned: str | None = None  # "paper" leaves out the defaults' ingredients, which the baseline lacks
    extra: Sequence[str] = field(default=())  # overrides that the baseline has no match for

    def steps(self, seconds: float, device: str) -> int:
        """For each seed: whole windows, that take crax about this long on one core or GPU."""
        batch = self.lanes * self.window
        on_a_core = (
            (self.epochs or 1) * self.seeds * batch * (self.width / 64) ** 1.7 / METHODS[self.method][1]
        )
        if device == "cuda":
            return batch * round(seconds / (0.001 + on_a_core / 100))
        # Many seeds train in turns, which must be long beside building and saving each group.
        return batch * max(3, round(seconds * max(1, self.seeds / 40) / (0.0001 + on_a_core)))


class Process(NamedTuple):
    output: str
    seconds: float
    usage: resource.struct_rusage  # of it and its descendants


class Bench:
    def __init__(self, device: str, seconds: float, repeats: int) -> None:
        self.device, self.seconds, self.repeats = device, seconds, repeats

    def launch(self, command: Sequence[str], cores: int, apart: bool, **environment: str) -> subprocess.Popen:
        """If it is `apart`, it and its workers make a process group of their own."""
        usable = sorted(os.sched_getaffinity(0))
        return subprocess.Popen(
            [sys.executable, *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=os.environ | environment,
            process_group=0 if apart else None,
            preexec_fn=lambda: os.sched_setaffinity(0, usable[:cores] if self.device == "cpu" else usable),
        )

    def run(
        self,
        command: Sequence[str],
        cores: int = 1,
        check: bool = True,
        baseline: subprocess.Popen | None = None,
        **environment: str,
    ) -> Process:
        """It takes turns with a `baseline`, which is then told to finish."""
        began = time.perf_counter()
        with (
            self.launch(command, cores, bool(baseline), **environment) as process,
            taking_turns(baseline.pid, process.pid) if baseline else nullcontext(),
        ):
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
            if baseline:
                baseline.stdin.close()
                baseline.wait()
        if check and status:
            sys.exit(f"{' '.join(command)} failed:\n{output}")
        return Process(output, time.perf_counter() - began, usage)

    def crax(self, work: Work, steps: int, *overrides: str, **options: Any) -> Process:
        settings = {
            "env": work.env,
            "+method": work.method,
            "+tuned": work.tuned,
            "seed": list(range(work.seeds)),
            "steps": steps,
            "lanes": work.lanes,
            "window": work.window,
            "device": self.device,
            "learner.width": work.width,
            "aux_task.width": work.width,
            "aux_task.latent": None if "aux_task=" in " ".join(work.extra) else 8,  # as in the baseline
            "representation.width": work.width if "gru" in work.method else None,
            "env.size": work.size,
            "learner": work.epochs and "ppo",
            "learner.epochs": work.epochs,
        }
        overrides = (*(f"{k}={v}" for k, v in settings.items() if v is not None), *work.extra, *overrides)
        with tempfile.TemporaryDirectory() as folder:
            command = ["-m", "crax", "+experiment=bench", f"output_dir={folder}", *overrides]
            return self.run(command, **options)

    def crax_rate(self, work: Work, cores: int = 1, **options: Any) -> tuple[float, float]:
        """The rate in its last progress line, and the peak memory of its largest process in MB."""
        process = self.crax(work, work.steps(self.seconds * cores, self.device), cores=cores, **options)
        return _progress_rate(process), process.usage.ru_maxrss / 1024

    def both_rates(self, work: Work) -> tuple[float, float, float]:
        """What `crax_rate` gives, and the baseline's rate, or 0 if it cannot do this work."""
        if work.extra:
            return *self.crax_rate(work), 0.0
        flags = {key: getattr(work, key) for key in ("seeds", "width", "lanes", "window", "size", "epochs")}
        shorter = max(8, work.seeds / 8) if self.device == "cpu" else 8  # it is slower, and runs repeatedly
        flags["steps"] = work.steps(self.seconds / shorter, self.device)
        command = [str(BASELINES / "jax_baseline.py"), work.env, METHODS[work.method][0]]
        command += [f"--{key}={value}" for key, value in flags.items() if value]
        environment = {"JAX_PLATFORMS": self.device, "JAX_COMPILATION_CACHE_DIR": "build/jax-cache"}
        if self.device == "cuda":
            environment["XLA_FLAGS"] = f"{XLA_COMMAND_BUFFERS} --xla_gpu_graph_min_graph_size=2"
            # One after the other, as a GPU goes on with the work of a stopped process.
            return *self.crax_rate(work), _rate(self.run(command, **environment).output)
        with self.launch([*command, "--repeat"], 1, True, **environment) as baseline:
            output = "".join(takewhile(lambda line: line != "timing\n", baseline.stdout))
            ours, memory = self.crax_rate(work, baseline=baseline)
            output += baseline.stdout.read()
        if baseline.returncode:
            sys.exit(f"{' '.join(command)} failed:\n{output}")
        return ours / SHARE, memory, _rate(output) / SHARE

    def median(self, measure: Callable[[], Sequence[float]]) -> list[float]:
        return _medians([measure() for _ in range(self.repeats)])

    def compare(self, name: str, work: Work) -> tuple[float, float]:
        turns = [self.both_rates(work) for _ in range(self.repeats)]
        ours, memory, theirs = _medians(turns)
        versus = ("", "")
        if theirs:
            ratios = [own / other for own, _, other in turns]
            spread = f" ({min(ratios):.2f} to {max(ratios):.2f})" if self.repeats > 1 else ""
            versus = f"{theirs / 1e3:,.1f}", f"{statistics.median(ratios):.2f}{spread}"
        _row(name, f"{ours / 1e3:,.1f}", *versus, f"{memory:,.0f}")
        return ours, theirs


def cells(bench: Bench) -> None:
    _header("40 seeds", "crax, k steps/s", "JAX", "Ratio", "crax, MB")
    rates = [bench.compare(f"{env} {method}", Work(env, method)) for env in ENVS for method in METHODS]
    ours, theirs = (sum(40 * 2e6 / 60 / rate for rate in side) for side in zip(*rates, strict=True))
    _row("All 21 at 2M steps, in minutes", f"{ours:.0f}", f"{theirs:.0f}", f"{theirs / ours:.2f}", "")


def seeds(bench: Bench) -> None:
    _header("HeavenHell-3", "crax, k steps/s", "JAX", "Ratio", "crax, MB")
    for method, count in product(("gru", "gru_raux", "gru_craux"), (1, 5, 40)):
        bench.compare(f"{method}, seeds: {count}", Work(method=method, seeds=count))


def same(bench: Bench) -> None:
    _header("The paper's training alone, 40 seeds", "crax, k steps/s", "JAX", "Ratio", "crax, MB")
    for method in ("gru", "gru_raux", "gru_craux"):
        bench.compare(method, Work(method=method, tuned="paper"))


def many(bench: Bench) -> None:
    _header("HeavenHell-3", "crax, k steps/s", "JAX", "Ratio", "crax, MB")
    for method, count in product(("gru", "gru_craux"), (40, 400)):
        bench.compare(f"{method}, seeds: {count}", Work(method=method, seeds=count))


def ppo(bench: Bench) -> None:
    _header("CRAux with PPO", "crax, k steps/s", "JAX", "Ratio", "crax, MB")
    for count in (1, 40):
        bench.compare(f"seeds: {count}", Work(seeds=count, epochs=3))


def cores(bench: Bench) -> None:
    _header("40 seeds", "One core, k steps/s", "Two cores", "Ratio")
    for method in ("gru", "gru_raux", "gru_craux"):
        work = Work(method=method)
        one, two = bench.median(lambda work=work: [bench.crax_rate(work, n)[0] for n in (1, 2)])
        _row(method, f"{one / 1e3:.0f}", f"{two / 1e3:.0f}", f"{two / one:.2f}")


def wide(bench: Bench) -> None:
    _header("CRAux on HeavenHell-3, but", "crax, k steps/s", "JAX", "Ratio", "crax, MB")
    for name, work in {
        **{f"seeds: {n}": Work(seeds=n) for n in (3, 400)},
        "width 256, 3 seeds": Work(seeds=3, width=256),
        **{f"width {n}": Work(width=n) for n in (32, 100, 256)},
        **{
            f"{b} lanes × {t} steps": Work(lanes=b, window=t)
            for b, t in ((1, 256), (2, 100), (5, 10), (32, 16))
        },
        "HeavenHell-8": Work(size=8),
        "Shopping-10": Work("shopping", size=10),
        "RockSample-7-8": Work("rock_sample", size=7, extra=["env.rocks=8"]),
        "RockSample-7-8, TrueBelief": Work("rock_sample", "true_belief", size=7, extra=["env.rocks=8"]),
        **{key: Work(extra=[key]) for key in ("replay.updates=1", "optimizer=adamw", "optimizer=rmsprop")},
    }.items():
        bench.compare(name, work)


def options(bench: Bench) -> None:
    _header("CRAux on HeavenHell-3, but", "k steps/s", "Of CRAux's", "MB")
    changes = [f"representation={name}" for name in ("gru", "lstm", "lru", "attention")]
    changes += ["aux_task=direct", "aux_task=latent", "aux_task=multi_step", "aux_task=per_action"]
    changes += ["learner=ppo", "optimizer=soap"]
    rates = [bench.median(lambda own=own: bench.crax_rate(Work(extra=[own]))) for own in changes]
    for change, (rate, memory) in zip(changes, rates, strict=True):
        _row(change, f"{rate / 1e3:,.1f}", f"{rate / rates[0][0]:.2f}", f"{memory:,.0f}")


def own(bench: Bench) -> None:
    _header("A user's GRU, 40 seeds, k steps/s", "The built-in one", "Ratio", "One seed at a time", "Ratio")
    works = [Work(method="gru", seeds=seeds, extra=OWN_GRU) for seeds in (40, 1)] + [Work(method="gru")]
    path = os.pathsep.join(filter(None, [str(OWN), os.environ.get("PYTHONPATH")]))
    ours, alone, built_in = bench.median(
        lambda: [bench.crax_rate(work, PYTHONPATH=path)[0] for work in works]
    )
    _row(*(f"{n:.3g}" for n in (ours / 1e3, built_in / 1e3, ours / built_in, alone / 1e3, ours / alone)))


def single(bench: Bench) -> None:
    _header("One seed", "crax, k steps/s", "RecurrentPPO (another algorithm)", "Ratio")
    for method in ("gru", "gru_craux"):
        work, ppo = Work(method=method, seeds=1), [str(BASELINES / "recurrent_ppo.py")]
        ours, theirs = bench.median(
            lambda work=work, ppo=ppo: (bench.crax_rate(work)[0], _rate(bench.run(ppo).output))
        )
        _row(method, f"{ours / 1e3:.1f}", f"{theirs / 1e3:.1f}", f"{ours / theirs:.1f}")


def gymnasium(bench: Bench) -> None:
    _header("A GRU on a remembered cue", "crax, 1 seed, k steps/s", "8 seeds", "RecurrentPPO", "Ratios")
    path = os.pathsep.join(filter(None, [str(PROBLEMS), os.environ.get("PYTHONPATH")]))
    for name, (id, keys, rate) in CUES.items():  # the rate is a rough one of RecurrentPPO's
        own = [f"env.id=cues:{id}", *(f"+env.kwargs.{key}={value}" for key, value in keys.items())]
        steps = 256 * max(2, round(bench.seconds * rate / 256))
        ppo = [
            str(BASELINES / "recurrent_ppo.py"),
            f"--id=cues:{id}",
            f"--kwargs={json.dumps(keys)}",
            f"--steps={steps}",
        ]

        def measure(own: list[str] = own, ppo: list[str] = ppo, steps: int = steps) -> list[float]:
            ours = (
                bench.crax(Work("gymnasium", "gru", seeds, extra=own), 4 * steps, PYTHONPATH=path)
                for seeds in (1, 8)
            )
            return [*map(_progress_rate, ours), _rate(bench.run(ppo, PYTHONPATH=path).output)]

        *ours, theirs = rates = bench.median(measure)
        _row(name, *(f"{n / 1e3:.2f}" for n in rates), ", ".join(f"{n / theirs:.1f}" for n in ours))


def start(bench: Bench) -> None:
    def cold() -> Process:
        with tempfile.TemporaryDirectory() as cache:
            return bench.crax(Work(), 256, cores=2, XDG_CACHE_HOME=cache)

    def sweep(jobs: int) -> Process:
        rates = ",".join(f"0.00{n + 1}" for n in range(jobs))
        return bench.crax(Work(), 256, f"optimizer.lr={rates}", "hydra.mode=MULTIRUN", cores=2)

    _header("From the command to its exit", "Seconds")
    for name, command in {
        "One update of 40 CRAux seeds, compiling the kernels": cold,
        "The same, with the kernels cached": lambda: bench.crax(Work(), 256, cores=2),
        "A sweep of 2 such jobs": lambda: sweep(2),
        "A sweep of 8": lambda: sweep(8),
        "`crax --help`": lambda: bench.run(["-m", "crax", "--help"]),
        "A config error": lambda: bench.run(["-m", "crax", "lanes=0"], check=False),
    }.items():
        _row(name, f"{bench.median(lambda command=command: [command().seconds])[0]:.1f}")


SECTIONS = {
    section.__name__: section
    for section in (cells, cores, gymnasium, many, options, own, ppo, same, seeds, single, start, wide)
}


def _medians(turns: Sequence[Sequence[float]]) -> list[float]:
    return [statistics.median(column) for column in zip(*turns, strict=True)]


def _progress_rate(crax: Process) -> float:
    number, prefix = re.findall(r"([\d.]+)([kM]?)/s", crax.output)[-1]
    return float(number) * {"": 1, "k": 1e3, "M": 1e6}[prefix]


def _rate(output: str) -> float:
    """From a baseline's last line."""
    return json.loads(output.splitlines()[-1])["steps_per_second"]


def _header(*names: str) -> None:
    print()
    _row(*names)
    _row("---", *["---:"] * (len(names) - 1))


def _row(*values: str) -> None:
    print(f"| {' | '.join(values)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--seconds", type=float, default=10, help="roughly, of each of crax's timings")
    parser.add_argument("--repeats", type=int, default=1, help="turns for each contestant; medians are shown")
    given = parser.parse_args()
    bench = Bench(given.device, given.seconds, given.repeats)
    for name in given.sections:
        SECTIONS[name](bench)


if __name__ == "__main__":
    main()
