"""One W&B run for a whole study: the report's curves, table and figure."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import pandas as pd
import wandb

from crax.metrics.names import EPISODE_METRICS, measure_names
from crax.system.fingerprint import digest
from crax.tracking.entry import Entry


def overview_entry(report: Path, title: str) -> Entry:
    """Its id is a hash of its numbers, since W&B cannot rewrite a curve when seeds are added."""
    files = report / "curves.csv", report / "summary.csv"
    hashed = digest(b"".join(file.read_bytes() for file in files))
    curves, summary = (pd.read_csv(file, dtype={"variant": str}).fillna({"variant": ""}) for file in files)
    rows: defaultdict[int, dict[str, Any]] = defaultdict(dict)
    shown = [
        name for name in curves["metric"].unique() if name in EPISODE_METRICS or name in measure_names(())
    ]
    for point in curves[curves["metric"].isin(shown)].to_dict("records"):
        name = "{env} {metric}/{method} {variant}".format(**point).strip()
        rows[point["step"]] |= {f"{name} {key}": point[key] for key in ("mean", "se") if pd.notna(point[key])}
    rows[max(rows, default=0)] |= {
        "summary": wandb.Table(dataframe=summary),
        "figure": wandb.Image(str(report / "curves.png")),
    }
    return Entry(
        id=f"report_{hashed[:12]}",
        name=f"Report on {title}",
        group=None,
        job_type="report",
        config={},
        rows=dict(sorted(rows.items())),
    )
