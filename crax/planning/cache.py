"""Bounds kept on disk, a file for each model. Losing or damaging one only costs a new solve."""

import hashlib
import json
import math
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import NamedTuple

import numpy as np
from platformdirs import user_cache_dir

from crax.envs.pomdp import POMDP
from crax.system.cache import try_to_write

VERSION = 1


class Bounds(NamedTuple):
    """On the best return, with the effort that went into them."""

    lower: float
    upper: float
    time_limit: float
    gap: float  # the solver's, when it stopped

    def merged(self, old: Bounds) -> Bounds:
        lower, upper = max(self.lower, old.lower), min(self.upper, old.upper)
        if lower > upper:  # valid bounds overlap, so the old ones were damaged
            return self
        return Bounds(lower, upper, max(self.time_limit, old.time_limit), min(self.gap, old.gap))


ByHorizon = dict[int | None, Bounds]  # None is the infinite horizon


def cache_file(model: POMDP) -> Path:
    """Unlike `model.digest`, its name depends on every digit, as bounds do."""
    sizes = model.n_states, model.n_actions, model.n_observations, float(model.discount)
    digest = hashlib.sha256(repr(sizes).encode())
    for field in fields(model):
        if isinstance(table := getattr(model, field.name), np.ndarray):
            digest.update(np.ascontiguousarray(table, "<f8").data)
    return Path(user_cache_dir("crax")) / "bounds" / f"{digest.hexdigest()[:32]}.json"


def load(file: Path) -> ByHorizon:
    with suppress(OSError, ValueError, TypeError, KeyError, OverflowError, RecursionError):
        stored = json.loads(file.read_bytes())
        entries = {
            row["horizon"]: Bounds(*(float(row[key]) for key in Bounds._fields)) for row in stored["bounds"]
        }
        if stored["version"] == VERSION and all(map(_is_sound, entries, entries.values(), strict=True)):
            return entries
    return {}


def store(file: Path, found: ByHorizon) -> ByHorizon:
    """Merges new bounds into the file. Returns all that is known, whether or not it could be written."""
    entries = load(file)
    entries |= {horizon: entry.merged(entries.get(horizon, entry)) for horizon, entry in found.items()}
    rows = [{"horizon": horizon, **entry._asdict()} for horizon, entry in entries.items()]
    try_to_write(file, json.dumps({"version": VERSION, "bounds": rows}, indent=1).encode())
    return entries


def _is_sound(horizon: object, entry: Bounds) -> bool:
    known_horizon = horizon is None or (isinstance(horizon, int) and horizon > 0)
    return known_horizon and all(map(math.isfinite, entry)) and entry.lower <= entry.upper
