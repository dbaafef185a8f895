"""One W&B run for a whole study: the report's curves, table and figure."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import pandas as pd
import wandb

from crax.metrics.names import EPISODE_METRICS, measure_names
from crax.storage.results import CONDITION
from crax.system.fingerprint import digest
from crax.tracking.run_data import RunData


def overview_data(report: Path, title: str, trainings: list[str]) -> RunData:
    """Its id is a hash of its numbers and of its trainings' ids, since W&B cannot rewrite a curve."""
    files = report / "curves.csv", report / "summary.csv"
    hashed = digest(b"".join([*map(Path.read_bytes, files), *map(str.encode, sorted(trainings))]))
    labels = dict.fromkeys(CONDITION, str)  # a method may be called "None", and a problem "007"
    tables = (pd.read_csv(file, dtype=labels, keep_default_na=False, na_values=[""]) for file in files)
    curves, summary = (table.fillna({"variant": ""}) for table in tables)
    rows: defaultdict[int, dict[str, Any]] = defaultdict(dict)
    for point in curves[curves["metric"].isin([*EPISODE_METRICS, *measure_names(())])].to_dict("records"):
        name = "{env} {metric}/{method} {variant}".format(**point).strip()
        rows[point["step"]] |= {f"{name} {key}": point[key] for key in ("mean", "se") if pd.notna(point[key])}
    rows[max(rows, default=0)] |= {
        "summary": wandb.Table(dataframe=summary),
        "figure": wandb.Image(str(report / "curves.png")),
    }
    return RunData(f"report_{hashed}", f"Report on {title}", "report", dict(sorted(rows.items())))
