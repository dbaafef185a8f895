"""What one W&B run shows, and how a seed's record becomes one."""

import re
from typing import Any, NamedTuple

from crax.metrics.names import EPISODE_METRICS, EPISODES
from crax.storage.store import FINISHED, UNFINISHED, Damaged, Run

MAX_TAG = 64


class RunData(NamedTuple):
    id: str
    name: str
    job_type: str
    rows: dict[int, dict[str, Any]]  # by environment step, rising
    config: dict[str, Any] | None = None
    group: str | None = None
    tags: list[str] | None = None
    status: str = FINISHED
    error: str | None = None

    @property
    def blank(self) -> bool:
        return self.status == UNFINISHED and not self.rows


def seed_data(run: Run) -> RunData:
    record = run.read()
    if not re.fullmatch(r"[\w-]{1,64}", str(record["id"]), re.ASCII):  # it names a folder
        raise Damaged(f"{run.path} is damaged: its id is not one that crax gives")
    env, method, curve = record["env"], record["method"], record["curve"]
    job = run.path.parent.name  # it ends in a hash of the settings, so variants never share it
    steps = curve.pop("step")
    return RunData(
        id=record["id"],
        name=f"{env} {method} seed {record['seed']}",
        group=job,
        job_type="train",
        config=record["config"] | {"labels": {"env": env, "method": method}, "versions": record["versions"]},
        rows={
            step: _row({name: values[n] for name, values in curve.items()}) for n, step in enumerate(steps)
        },
        tags=[label[:MAX_TAG] for label in (env, method) if label],
        status=record["status"],
        error=record["error"],
    )


def _row(point: dict[str, Any]) -> dict[str, Any]:
    """Where no episode ended, the metrics of episodes only repeat the last point's."""
    repeated = EPISODE_METRICS if point.get(EPISODES) == 0 else ()
    return {name: value for name, value in point.items() if value is not None and name not in repeated}
