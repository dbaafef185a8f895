"""trials.csv, which holds the trials of every search in its folder."""

from io import StringIO
from pathlib import Path

import pandas as pd

from crax.errors import CraxError
from crax.system.files import replacing
from crax.system.locks import lock


def stored_trials(path: Path) -> pd.DataFrame:
    try:
        return _cells(path.read_text("utf-8-sig")) if path.exists() else pd.DataFrame()
    except ValueError:
        raise CraxError(f"{path} is not a table in UTF-8. Move it away, and run this again") from None


def add_trials(path: Path, rows: str) -> None:
    """Adds one search's rows, given as CSV. They replace only those of the same search."""
    with lock(path.with_name(f".{path.name}.lock")):
        old, new = stored_trials(path), _cells(rows)
        table = pd.concat([old, new], ignore_index=True)
        table = table[(table.index >= len(old)) | ~table["search"].isin(new["search"])]
        with replacing(path) as file:
            ordered = table[[*table.columns.drop("command"), "command"]]
            file.write(ordered.to_csv(index=False, lineterminator="\n").encode())


def _cells(text: str) -> pd.DataFrame:
    """As text, so that earlier rows are written back as they were."""
    return pd.read_csv(StringIO(text), dtype=str, keep_default_na=False)
