"""What one W&B run shows, and how a seed's record becomes one."""

from dataclasses import dataclass, field
from typing import Any

from crax.runs.store import FINISHED, UNFINISHED, Run

MAX_TAG = 64
_SLUG, _HASH = 30, 13  # with a seed of 19 digits, an id has 63 characters


@dataclass(frozen=True)
class Entry:
    id: str
    name: str
    group: str | None
    job_type: str
    config: dict[str, Any]
    rows: dict[int, dict[str, Any]]  # by environment step, rising
    tags: list[str] = field(default_factory=list)
    status: str = FINISHED
    error: str | None = None

    @property
    def blank(self) -> bool:
        return self.status == UNFINISHED and not self.rows


def seed_id(run: Run) -> str:
    job = run.path.parent.name
    return f"{job[:-_HASH][:_SLUG]}{job[-_HASH:]}_{run.path.stem.removeprefix('seed_')}"


def seed_entry(run: Run) -> Entry:
    record = run.read()
    env, method, curve = record["env"], record["method"], record["curve"]
    job = run.path.parent.name  # it ends in a hash of the settings, so variants never share it
    steps = curve.pop("step")
    return Entry(
        id=seed_id(run),
        name=f"{env} {method} seed {record['seed']}",
        group=job,
        job_type="train",
        config=record["config"] | {"labels": {"env": env, "method": method}, "versions": record["versions"]},
        rows={
            step: {name: values[n] for name, values in curve.items() if values[n] is not None}
            for n, step in enumerate(steps)
        },
        tags=[label[:MAX_TAG] for label in (env, method) if label],
        status=record["status"],
        error=record["error"],
    )
