"""Tells apart the runs that share their labels, by the settings in which they differ."""

from collections import defaultdict
from collections.abc import Sequence

import pandas as pd

from crax.runs.settings import Settings, flatten


def tell_apart(folders: pd.DataFrame) -> pd.DataFrame:
    """Each folder's variant and problem."""
    # Environments are compared across methods too, as one label can stand for several of them.
    of_env = folders.groupby("env")["settings"].transform(
        lambda group: _differences([{"env": settings["env"]} for settings in group])
    )
    others = folders.groupby(["env", "method"])["settings"].transform(
        lambda group: _differences([settings | {"env": {}} for settings in group])
    )
    variant = [", ".join(filter(None, parts)) for parts in zip(of_env, others, strict=True)]
    problem = folders["env"].where(of_env == "", folders["env"] + " (" + of_env + ")")
    return pd.DataFrame({"variant": variant, "problem": problem})


def unequal_settings(runs: pd.DataFrame) -> list[str]:
    """The keys in which different methods' runs have no value in common, besides the methods themselves."""
    values: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for run in runs.drop_duplicates("folder").itertuples():
        for key, value in flatten(run.settings):
            if not key.startswith(("representation", "aux_topology")) or key.endswith(".width"):
                values[key][run.method].add(str(value))
    return [key for key, own in values.items() if not set.intersection(*own.values())]


def _differences(conditions: Sequence[Settings]) -> list[str]:
    """The settings that tell each condition from the rest."""
    flat = [dict(flatten(settings)) for settings in conditions]
    seen = defaultdict(set)
    for settings in flat:
        for key, value in settings.items():
            seen[key].add(str(value))
    # A key that only some have follows from one that differs, as RMSprop's alpha does from optimizer.
    short = [frozenset(f"{k}={v}" for k, v in settings.items() if len(seen[k]) > 1) for settings in flat]
    exact = [frozenset(f"{k}={v!r}" for k, v in settings.items()) for settings in flat]
    common = frozenset.intersection(*exact)
    chosen = short if len(set(short)) == len(set(exact)) else [parts - common for parts in exact]
    return [", ".join(sorted(parts)) for parts in chosen]
