"""crax-tune: the same search for every job of a sweep."""

import re
import shlex
import sys
from typing import Any

import pandas as pd

from crax.cli.launch import launcher_kind
from crax.cli.sweep import MAX_RUNS, TOO_LARGE, combinations, meaningful
from crax.config.compose import given_conf, own_conf
from crax.config.job import OPERATIONAL
from crax.errors import require
from crax.report.tables import csv
from crax.tuning.search import Search
from crax.tuning.table import add_trials, stored_trials


def tune(sweeper: Any, arguments: list[str]) -> None:
    require(launcher_kind(sweeper.config.hydra) == "Basic", "a search runs on one machine, with no launcher")
    searches, runs = [], 0
    folders = [f"--config-dir={folder}" for folder in given_conf(sys.argv[1:]) if folder not in own_conf()]
    for cfg, overrides, details in combinations(sweeper, arguments):
        runs += cfg.search.trials * len(cfg.seed)
        require(runs <= MAX_RUNS, TOO_LARGE)
        keys = [text.partition("=")[0].lstrip("+") for text in overrides]
        operational = [key for key in keys if re.split("[./]", key)[0] in (*OPERATIONAL, "search", "hydra")]
        own = [text for key, text in zip(keys, overrides, strict=True) if key not in operational]
        with meaningful():
            searches.append((Search.plan(cfg, keys, details), own))
    require(bool(searches), "no job of this sweep means anything")
    unknown = set.intersection(*(search.unknown for search, _ in searches))
    require(not unknown, f"search.space names {', '.join(sorted(unknown))}, which is no number to search")

    tables, lost, path = [], [], searches[0][0].trials[0].output / "trials.csv"
    stored_trials(path)  # refuses a damaged table before any training
    for search, own in searches:
        settings = ([f"{key}={value}" for key, value in point.items()] for point in search.points)
        commands = [shlex.join(["crax", *own, *more, *folders]) for more in settings]
        tables.append(search.run().assign(command=commands))
        add_trials(path, csv(tables[-1]))
        if not tables[-1]["chosen"].any():
            lost.append(search.trials[0].title)

    table = pd.concat(tables)
    print("\nThe chosen settings. Report them on other seeds than the search's:")
    print(*table.loc[table["chosen"], "command"], f"\nEvery trial is in {path}", sep="\n", flush=True)
    require(not lost, f"no trial had a score and stayed finite in all seeds: {', '.join(lost)}")
