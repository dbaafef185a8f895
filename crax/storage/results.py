"""Stored runs as one tidy table."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from crax.errors import require
from crax.metrics.names import EPISODE_METRICS
from crax.storage.currency import Disk
from crax.storage.filters import Where, select
from crax.storage.store import FAILED, FINISHED, UNFINISHED, Arrays, Damaged, Folders, Run, find_runs
from crax.storage.variants import tell_apart

CONDITION = ["env", "method", "variant"]
_LABELS = [*CONDITION, "seed", "status"]


def load_results(*folders: Folders, where: Where = ()) -> pd.DataFrame:
    """A row for each run and logging point, from one or more output folders.

    Its columns are env, method, variant, seed, status, step, and one for each logged metric.
    `where` chooses runs as the commands do: ["method=GRU,React-1", "seed=range(8)"], or a dictionary.
    """
    return read_runs(find_runs(*folders), where)[1]


def read_runs(runs: Sequence[Run], where: Where = ()) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each run, even one with no point yet, and a row for each point.

    The first has env, method, variant, seed, status, error, steps (planned), reached, settings, folder,
    tuning (it took part in a search), current (the code on disk made it; None if that is unknown),
    problem (env, followed by its settings where different environments share that label) and
    method_variant (the variant without those settings). Runs are named before `where` chooses among them.
    """
    require(bool(runs), "name at least one folder of results")
    rows, curves, records = [], [], defaultdict(list)
    for run in runs:
        record, curve = _read(run)
        records[run.key].append(record)
        first = records[run.key][0]
        require(
            first["settings"] == record["settings"], f"{run.path} has other settings than the runs beside it"
        )
        row = {name: record[name] for name in ("seed", "status", "error", "settings", "began", "tuning")}
        row |= {"env": first["env"], "method": first["method"]}  # a copy may have had other labels
        row |= {"steps": record["settings"]["steps"], "reached": int(curve["step"].max(initial=0))}
        rows.append(row | {"key": run.key, "folder": run.path.parent})
        curves.append(curve)

    disk = Disk()
    currency = pd.DataFrame(map(disk.currency, records.values()), list(records), dtype=object)
    table = pd.DataFrame(rows).join(currency, on="key")
    table = table.join(tell_apart(table))
    if twins := [str(runs[n].path) for n in table.index[table.duplicated([*CONDITION, "seed"], keep=False)]]:
        raise Damaged(f"some of these are copies of one run under different names: {', '.join(twins)}")
    table = select(table.sort_values([*CONDITION, "seed"]), where)

    curves = [curves[n] for n in table.index]
    points = table[_LABELS].loc[table.index.repeat([len(curve["step"]) for curve in curves])]
    for name in dict.fromkeys(["step", *EPISODE_METRICS, *(name for curve in curves for name in curve)]):
        column = f"logged_{name}" if name in _LABELS else name
        points[column] = np.concatenate([c[name] if name in c else np.nan * c["step"] for c in curves])
    return table.reset_index(drop=True), points.astype({"step": int}).reset_index(drop=True)


def metrics(points: pd.DataFrame) -> list[str]:
    return [name for name in points if name not in (*_LABELS, "step")]


def _read(run: Run) -> tuple[dict[str, Any], Arrays]:
    record = run.read()
    try:
        curve = {name: np.array(values, dtype=float) for name, values in record["curve"].items()}
        steps, settings = curve["step"], record["settings"]
        kinds = map(type, [*map(record.get, ("env", "method", "seed")), settings["steps"], settings["env"]])
        sound = (
            list(kinds) == [str, str, int, int, dict]
            and "code" in settings
            and record["status"] in (UNFINISHED, FINISHED, FAILED)
            and all(values.shape == (len(steps),) and not np.isinf(values).any() for values in curve.values())
            and (np.diff(steps, prepend=0) > 0).all()
            and (record["status"] != FINISHED or steps[-1] == settings["steps"])
        )
    except AttributeError, LookupError, OverflowError, TypeError, ValueError:
        sound = False
    if not sound:
        raise Damaged(f"{run.path} is damaged. Delete it, and run its command again to train it anew")
    del record["curve"]
    return record, curve
