"""Bounds kept on disk, a file for each model. Losing or damaging one only costs a new solve."""

import hashlib
import json
import math
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from platformdirs import user_cache_dir

from crax.envs.pomdp import POMDP
from crax.errors import CraxError
from crax.system.files import replacing

VERSION = 1


class Entry(NamedTuple):
    """Bounds, and the effort behind them."""

    lower: float
    upper: float
    time_limit: float
    gap: float  # the solver's, when it stopped

    def merged(self, old: "Entry") -> "Entry":
        lower, upper = max(self.lower, old.lower), min(self.upper, old.upper)
        if lower > upper:  # valid bounds overlap, so the old ones were damaged
            return self
        return Entry(lower, upper, max(self.time_limit, old.time_limit), min(self.gap, old.gap))


Entries = dict[int | None, Entry]  # by horizon; None is the infinite one


def cache_file(model: POMDP) -> Path:
    sizes = model.n_states, model.n_actions, model.n_observations, float(model.discount)
    digest = hashlib.sha256(repr(sizes).encode())
    for table in (
        model.start,
        model.terminal,
        model.offsets,
        model.successor,
        model.observation,
        model.reward,
        model.probability,
    ):
        digest.update(np.ascontiguousarray(table, "<f8").data)
    return Path(user_cache_dir("crax")) / "bounds" / f"{digest.hexdigest()[:32]}.json"


def load(file: Path) -> Entries:
    with suppress(OSError, ValueError, TypeError, KeyError, OverflowError, RecursionError):
        stored = json.loads(file.read_bytes())
        entries = {
            row["horizon"]: Entry(*(float(row[key]) for key in Entry._fields)) for row in stored["bounds"]
        }
        if stored["version"] == VERSION and all(map(_is_sound, entries, entries.values())):
            return entries
    return {}


def store(file: Path, found: Entries) -> Entries:
    """Merges new bounds into the file. Returns all that is known, whether or not it could be written."""
    entries = load(file)
    entries |= {horizon: entry.merged(entries.get(horizon, entry)) for horizon, entry in found.items()}
    rows = [{"horizon": horizon, **entry._asdict()} for horizon, entry in entries.items()]
    with suppress(OSError, CraxError):
        file.parent.mkdir(parents=True, exist_ok=True)
        with replacing(file) as draft:
            draft.write(json.dumps({"version": VERSION, "bounds": rows}, indent=1).encode())
    return entries


def _is_sound(horizon: object, entry: Entry) -> bool:
    known_horizon = horizon is None or (isinstance(horizon, int) and horizon > 0)
    return known_horizon and all(map(math.isfinite, entry)) and entry.lower <= entry.upper
