"""Seeds that train together from the same update, with their checkpoints.

A checkpoint holds one seed, so stored seeds can be regrouped freely.
"""

from collections.abc import Sequence

import numpy as np
import torch

from crax.config.build import build
from crax.curves import Curves
from crax.study.job import Job
from crax.study.record import make_record
from crax.study.store import FAILED, FINISHED, MODEL_COPY, UNFINISHED, Arrays, save_arrays

_AGENT = ("trainer.topology.", "trainer.learner.")
# Marks a state [seeds, n] whose rows differ in length and end in −1s. A checkpoint holds no such padding.
_RAGGED = ".ragged_"


class Cohort:
    def __init__(
        self, job: Job, seeds: Sequence[int], device: str, checkpoints: Sequence[Arrays] = ()
    ) -> None:
        self.job, self.seeds, self.device = job, seeds, device
        env = job.config["env"]
        if "path" in env:  # the study's copy, which cannot change under a run
            env = env | {"path": str(job.folder / MODEL_COPY)}
        self.trainer = build(job.config | {"env": env}, seeds, device)
        discount = self.trainer.rollout.env.spec.discount
        self.curves = Curves(len(seeds), job.config["lanes"], job.config["steps"], discount)
        if checkpoints:
            self.trainer.updates = int(checkpoints[0]["updates"])
            self.curves.load(_stack(checkpoints, "curves."))
            self.trainer.load_state_dict(
                {k: torch.from_numpy(v) for k, v in _stack(checkpoints, "trainer.").items()}
            )

    @property
    def steps(self) -> int:
        """That each seed has taken."""
        return min(self.trainer.updates * self.trainer.batch, self.job.config["steps"])

    @property
    def over(self) -> bool:
        return self.trainer.updates == self.trainer.total_updates or bool((self.curves.diverged >= 0).all())

    def update(self) -> None:
        before = self.steps
        self.curves.add(*self.trainer.update(), before)

    def save_records(self) -> None:
        """Writes the curves so far. A run that has ended keeps its agent, and drops its checkpoint."""
        state = self._state() if self.over else {}
        for n, seed in enumerate(self.seeds):
            run, status, error = self.job.run(seed), UNFINISHED, None
            if self.curves.diverged[n] >= 0:
                status, error = (
                    FAILED,
                    f"diverged: a loss was not finite after {self.curves.diverged[n]:,} steps",
                )
            elif self.over:
                status = FINISHED
                agent = {k.removeprefix("trainer."): v[n] for k, v in state.items() if k.startswith(_AGENT)}
                save_arrays(run.agent, agent)
            run.write(
                make_record(self.job, seed, status, self.curves.curve(n, self.steps), self.device, error)
            )
            if status != UNFINISHED:
                run.checkpoint.unlink(missing_ok=True)

    def save_checkpoints(self) -> None:
        state = self._state()
        for n, seed in enumerate(self.seeds):
            if self.curves.diverged[n] < 0 and not self.over:
                own = {k: v[n][v[n] >= 0] if _RAGGED in k else v[n] for k, v in state.items()}
                save_arrays(self.job.run(seed).checkpoint, own | {"updates": np.array(self.trainer.updates)})

    def _state(self) -> Arrays:
        trainer = {f"trainer.{key}": value.cpu().numpy() for key, value in self.trainer.state_dict().items()}
        return trainer | {f"curves.{key}": value for key, value in self.curves.state().items()}


def _stack(checkpoints: Sequence[Arrays], prefix: str) -> Arrays:
    keys = [key for key in checkpoints[0] if key.startswith(prefix)]
    return {key.removeprefix(prefix): _join(key, [own[key] for own in checkpoints]) for key in keys}


def _join(key: str, rows: list[np.ndarray]) -> np.ndarray:
    if _RAGGED in key:
        longest = max(map(len, rows))
        rows = [np.pad(row, (0, longest - len(row)), constant_values=-1) for row in rows]
    return np.stack(rows)
