"""Seeds that train together from the same update, with their checkpoints.

A checkpoint holds one seed, so stored seeds can be regrouped freely.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch

from crax.config.build import build, build_env
from crax.config.components import load_problem
from crax.errors import CraxError, require
from crax.measures.histories import LANES, LENGTH
from crax.measures.series import Series
from crax.metrics.curves import Curves, passed
from crax.metrics.infos import Infos
from crax.metrics.names import is_measure
from crax.ops.checked import fast_paths
from crax.population import Population
from crax.population.tensors import unchanged
from crax.storage.job import Job
from crax.storage.record import describe, new_record
from crax.storage.store import FAILED, FINISHED, UNFINISHED, Arrays, agent_arrays, save_arrays
from crax.training.evaluation import SIMULATOR, TABLES, WINDOW, Evaluations, examples
from crax.training.rollout import Rollout
from crax.training.trainer import Trainer
from crax.training.turns import Turns, smaller_trainer

# Marks a state [seeds, n] whose rows differ in length and end in −1s. A checkpoint holds no such padding.
_RAGGED = ".ragged_"


class Cohort:
    def __init__(
        self, job: Job, seeds: Sequence[int], device: str, checkpoints: Sequence[Arrays] = ()
    ) -> None:
        self.job, self.seeds, self.device = job, seeds, device
        self.problem = load_problem(job.population_config(seeds)["env"])
        job.check_problem(self.problem)
        self.trainer = self._build(seeds)
        job.check_code()
        if not job.is_built_in:
            self._check_state()
        env = self.trainer.rollout.env
        self.curves = Curves(len(seeds), job.config["lanes"], job.config["steps"], env.spec.discount)
        make_env, own = partial(build_env, job.config, self.problem), self.trainer.learner.population.seeds
        self.measures = Series(self.trainer.topology, env, self.problem, make_env, own, self.curves.steps)
        budget = TABLES if env.spec.model else SIMULATOR
        self.evaluations = Evaluations(self.rollout, self.curves, env.horizon, budget)
        self.infos = Infos(len(seeds), self.curves.steps, env.infos is not None)
        self._rollouts: dict[tuple[int, bool], Rollout] = {}
        self._from_start = not checkpoints
        if checkpoints:
            self._load(checkpoints)
        self.updates = int(self.trainer.updates[0])  # counted here too, which spares asking the device

    @property
    def steps(self) -> int:
        """That each seed has taken."""
        return min(self.updates * self.trainer.batch, self.job.config["steps"])

    @property
    def over(self) -> bool:
        return self.updates == self.trainer.total_updates or min(self.curves.diverged.tolist()) >= 0

    @property
    def arrived(self) -> bool:
        return self.over or self.steps >= self.job.goal

    def memory(self) -> int:
        """Roughly its peak, in bytes: resuming holds the state three times, and an update its activations."""
        state = sum(value.nbytes for value in self.trainer.state_dict().values())
        activations = sum(part.nbytes for memory in self.trainer.rollout.stepped for part in memory)
        if picture := self.trainer.rollout.env.spec.picture:  # as floats, with what the embedding makes of it
            activations += (
                4
                * math.prod(picture)
                * self.trainer.batch
                * len(self.seeds)
                * len(self.trainer.topology.encoders)
            )
        measured = 4 * LANES * LENGTH * sum(encoder.size.active for encoder in self.trainer.topology.encoders)
        return 3 * (state + activations) + len(self.seeds) * measured * self.job.config["measures"]

    def update(self, goes_on: Callable[[], bool] = lambda: False) -> None:
        """One update, and more while `goes_on()`, as far as the next evaluation, measurement or goal."""
        before = self.steps
        stop = min(at for at in (*self.evaluations.at, *self.measures.at, self.job.goal) if at > before)
        with fast_paths(self.job.config["fast_paths"]):
            if not before:
                self._measure(-1)
            self._train(-(-stop // self.trainer.batch), goes_on)
            self._measure(before)
            if due := passed(self.evaluations.at, before, self.steps):
                _seed_torch(*self.seeds, -3)
                with unchanged(self.trainer.topology):
                    self.evaluations.add(due)

    def _train(self, last: int, goes_on: Callable[[], bool]) -> None:
        """Until there have been at most `last` updates."""
        trainer, infos = self._turns.trainer, self.trainer.rollout.env.infos
        # An update leaves the caches cold, so each line of this loop costs microseconds.
        for update, first in self._turns.updates(self.updates, last, goes_on):
            if not trainer.runs_only_kernels:
                _seed_torch(*self.seeds, update * trainer.batch)
            self.curves.add(*trainer.update(), update * trainer.batch, first)
            self.updates = update + 1
            if infos:
                self.infos.add(infos, self.steps)

    @cached_property
    def _turns(self) -> Turns:
        """Others' code may keep state where no checkpoint sees it, so its seeds stay together."""
        if not self.job.is_built_in:
            return Turns(self.trainer)
        return Turns(self.trainer, smaller_trainer(self.trainer, lambda n: self._build(self.seeds[:n])))

    def save_records(self) -> None:
        """Writes the curves so far. A run that has ended keeps its agent, and drops its checkpoint."""
        state = self._state() | self._examples() if self.over else {}
        for n, seed in enumerate(self.seeds):
            run, status, error = self.job.run(seed), UNFINISHED, None
            if self.curves.diverged[n] >= 0:
                status = FAILED
                error = f"diverged: a loss was not finite after {self.curves.diverged[n]:,} steps"
            elif self.over:
                status = FINISHED
                save_arrays(run.agent, {key: value[n] for key, value in agent_arrays(state).items()})
                if self.trainer.extendable:
                    save_arrays(run.end, _own(state, n))
            curve = self.curves.curve(n, self.steps)
            for series in (self.evaluations, self.measures):
                curve |= series.curve(n, len(curve["step"]))
            curve |= self.infos.curve(
                n, len(curve["step"]), {*curve, *filter(is_measure, self.infos.names[n])}
            )
            described = describe(*self.job.member(seed), self.device)
            run.write(self._record(seed) | described | {"status": status, "error": error, "curve": curve})
            if status != UNFINISHED:
                run.checkpoint.unlink(missing_ok=True)
        self._from_start = False

    def save_checkpoints(self) -> None:
        if self.over:
            return
        state = self._state() | self._examples()  # so that its agent can be loaded
        for n, seed in enumerate(self.seeds):
            if self.curves.diverged[n] < 0:
                save_arrays(self.job.run(seed).checkpoint, _own(state, n))

    def _record(self, seed: int) -> dict[str, Any]:
        """The stored one, unless that is of an earlier training, which left no checkpoint."""
        stored = self.job.run(seed).stored()
        if stored and not (self._from_start and stored["curve"]["step"]):
            return stored
        return new_record(*self.job.member(seed), stored.get("tuning", False))

    def _examples(self) -> Arrays:
        """From outcomes, as a token that starts an episode cannot stand in the middle of a history."""
        trainer = self.trainer
        with unchanged(trainer.topology), fast_paths(self.job.config["fast_paths"]):
            found = examples(trainer.topology.encoders, trainer.learner.actor, trainer.rollout.window.outcome)
        arrays = {f"example.{name}": value.cpu().numpy() for name, value in found.items()}
        if hasattr(self.problem, "calibration"):  # how it scales its observations
            arrays["calibration"] = np.stack([self.problem.calibration] * len(self.seeds))
        return arrays

    def rollout(self, role: str, lanes: int, greedy: bool) -> Rollout:
        """The agents in environments of their own, apart from training."""
        population = Population(self.trainer.learner.population.seeds, lanes, self.device, role)
        env = build_env(self.job.config, self.problem, population)
        length = 1 if (lanes, greedy) in self._rollouts else WINDOW  # of a later one, only the state is used
        fresh = Rollout(
            population, env, self.trainer.topology.encoders, self.trainer.learner.actor, length, greedy
        )
        if not env.spec.model:
            return fresh
        # Tables hold no other state, so the first rollout and its recorded calls serve every evaluation.
        kept = self._rollouts.setdefault((lanes, greedy), fresh)
        kept.load_state_dict(fresh.state_dict())
        return kept

    def _measure(self, before: int) -> None:
        if self.job.config["measures"] and (due := passed(self.measures.at, before, self.steps)):
            _seed_torch(*self.seeds, -2)
            self.measures.add(due)

    def _build(self, seeds: Sequence[int]) -> Trainer:
        _seed_torch(*seeds, -1)
        own = [self.job.member(seed)[1] for seed in seeds]
        return build(self.job.population_config(seeds), own, self.device, self.problem)

    def _check_state(self) -> None:
        """Refuses at the start what a checkpoint could not hold. A length can match by chance, so try two."""
        other = [self.seeds[0]] * (2 if len(self.seeds) == 1 else 1)
        for seeds, trainer in ((self.seeds, self.trainer), (other, self._build(other))):
            for key, value in trainer.state_dict().items():
                require(
                    isinstance(value, torch.Tensor) and value.shape[:1] == (len(seeds),),
                    f"{key} must be a tensor with a leading seed axis, as population.parameter and "
                    "population.zeros make. For a constant, use nn.Buffer(..., persistent=False)",
                )

    def _load(self, checkpoints: Sequence[Arrays]) -> None:
        try:
            self.curves.load(_stack(checkpoints, "curves."))
            for n, own in enumerate(checkpoints):
                self.measures.values[n], self.evaluations.values[n] = own["measures"], own["evaluations"]
                self.infos.names[n], self.infos.sums[n] = own["infos.names"], own["infos.sums"]
            self.trainer.load_state_dict(
                {k: torch.from_numpy(v) for k, v in _stack(checkpoints, "trainer.").items()}
            )
        except (KeyError, ValueError, RuntimeError) as error:
            raise CraxError(
                f"the checkpoints in {self.job.folder} do not fit this code. "
                "Go back to the code that wrote them, or delete them to start those runs again"
            ) from error

    def _state(self) -> Arrays:
        trainer = {f"trainer.{key}": value.cpu().numpy() for key, value in self.trainer.state_dict().items()}
        curves = {f"curves.{key}": value for key, value in self.curves.state().items()}
        trainer["extendable"] = np.full(len(self.seeds), self.trainer.extendable)
        infos = {"infos.names": self.infos.names, "infos.sums": self.infos.sums}
        return (
            trainer
            | curves
            | infos
            | {"measures": self.measures.values, "evaluations": self.evaluations.values}
        )


def _seed_torch(*numbers: int) -> None:
    """For a user's component that draws from torch's own stream, which no checkpoint holds."""
    torch.default_generator.manual_seed(hash(numbers))
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(hash(numbers))


def _own(state: Arrays, n: int) -> Arrays:
    return {key: value[n][value[n] >= 0] if _RAGGED in key else value[n] for key, value in state.items()}


def _stack(checkpoints: Sequence[Arrays], prefix: str) -> Arrays:
    keys = [key for key in checkpoints[0] if key.startswith(prefix)]
    return {key.removeprefix(prefix): _join(key, [own[key] for own in checkpoints]) for key in keys}


def _join(key: str, rows: list[np.ndarray]) -> np.ndarray:
    if _RAGGED in key:
        longest = max(map(len, rows))
        rows = [np.pad(row, (0, longest - len(row)), constant_values=-1) for row in rows]
    return np.stack(rows)
