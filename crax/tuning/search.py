"""Searches the settings of one method on one problem."""

from collections.abc import Collection
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from omegaconf import DictConfig, OmegaConf

from crax.config.checks import check_keys
from crax.config.compose import without
from crax.config.job import make_job
from crax.config.schema import OPTIONS
from crax.errors import require
from crax.storage.job import Job
from crax.storage.settings import flatten
from crax.system.fingerprint import digest
from crax.tuning.halving import halve
from crax.tuning.space import Point, points


@dataclass(frozen=True)
class Search:
    points: list[Point]
    trials: list[Job]  # one for each point
    rounds: list[int]
    keep_one_in: int
    unknown: set[str]  # keys of the space that neither this job nor any built-in option has

    @classmethod
    def plan(cls, cfg: DictConfig, fixed: Collection[str], details: list[str]) -> Search:
        """Checks every trial, and trains none. The keys in `fixed` stay as they are."""
        check_keys(cfg.search, "search.")
        search: Any = OmegaConf.to_container(cfg.search, resolve=True)
        cfg = without(cfg, "search", "hydra")
        rounds = search["rounds"]
        require(
            bool(rounds) and all(a < b <= 100 for a, b in pairwise([0, *rounds])),
            f"search.rounds must be rising percentages from 1 to 100, not {rounds}",
        )
        drawn = points(search["space"], search["trials"])
        keys = [key for key in drawn[0] if key not in fixed and _has(cfg, key)]
        unknown, trials = {key for key in drawn[0] if not (_has(cfg, key) or _of_some_option(key))}, []
        for point in drawn:
            for key in keys:
                OmegaConf.update(cfg, key, point[key])
            trials.append(replace(make_job(cfg), details=details))
        used = dict(flatten(trials[0].settings))
        keys = [key for key in keys if key in used]  # aux_lr, say, may be unused
        require(bool(keys), f"nothing is left to search for {trials[0].title}")
        drawn = [{key: point[key] for key in keys} for point in drawn]
        return cls(drawn, trials, rounds, search["keep_one_in"], unknown)

    @property
    def name(self) -> str:
        """Equal for two searches only if they give the same rows."""
        trials = [(trial.name, trial.seeds) for trial in self.trials]
        return digest(repr((trials, self.rounds, self.keep_one_in)).encode())[:12]

    def run(self) -> pd.DataFrame:
        """A row for each trial: its settings, its score in each round, and whether it was chosen."""
        winner, scores = halve(self.trials, self.rounds, self.keep_one_in)
        first, numbers = self.trials[0], np.arange(len(self.trials))
        labels = {"env": first.env, "method": first.method, "variant": ", ".join(first.details)}
        chosen = (numbers == winner) & np.isfinite(scores[:, -1])
        table = pd.DataFrame(
            labels | {"search": self.name, "trial": numbers, "seeds": len(first.seeds), "chosen": chosen}
        )
        columns = [f"score_at_{percent}%" for percent in self.rounds]
        return table.join([pd.DataFrame(scores, columns=columns), pd.DataFrame(self.points)])


def _has(cfg: DictConfig, key: str) -> bool:
    return key != "steps" and isinstance(OmegaConf.select(cfg, key), int | float)


def _of_some_option(key: str) -> bool:
    """A space serves many methods, so it may name a key that only others have."""
    group, _, name = key.partition(".")
    return any(field.name == name for schema in OPTIONS.get(group, {}).values() for field in fields(schema))
