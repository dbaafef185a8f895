"""Tells apart the runs that share their labels: by their settings, their code, and their part in a search."""

from collections import defaultdict
from collections.abc import Sequence

import pandas as pd

from crax.storage.settings import ENV_DIGESTS, Settings, flatten, without_digests

TUNING = "tuning seeds"
# Keys of `env` that say how the agent reads the problem, and leave its returns comparable.
_READING = ("state_key", "masks", "joint_actions", "pictures", "integer_codes", "standardise")


def tell_apart(runs: pd.DataFrame) -> pd.DataFrame:
    """Each run's variant, its problem, and the part of its variant that is not the problem's."""
    keys = runs.sort_values("began").drop_duplicates("key", keep="last").set_index("key")
    # Environments are compared across methods too, as one label can stand for several of them.
    of_env = pd.concat(_of_env(group) for _, group in keys.groupby("env"))
    methods = keys.assign(of_env=of_env).groupby(["env", "method"])
    others = pd.concat(_of_method(group) for _, group in methods)
    mixed = runs.groupby(["env", "method"])["tuning"].transform("nunique") > 1
    of_env, tuning = runs["key"].map(of_env), (mixed & runs["tuning"]).map({True: TUNING, False: ""})
    problem = runs["env"].where(of_env == "", runs["env"] + " (" + of_env + ")")
    own = _joined(runs["key"].map(others), tuning)
    return pd.DataFrame({"variant": _joined(of_env, own), "problem": problem, "method_variant": own})


def unequal_settings(runs: pd.DataFrame) -> list[str]:
    """The keys in which different methods' runs have no value in common, besides the methods themselves."""
    values: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for run in runs.drop_duplicates("key").itertuples():
        for key, value in flatten(without_digests(run.settings)):
            if not key.startswith(("representation", "aux_topology")) or key.endswith(".width"):
                values[key][run.method].add(str(value))
    return [key for key, own in values.items() if not set.intersection(*own.values())]


def _of_env(keys: pd.DataFrame) -> pd.Series:
    chosen = pd.Series(
        _differences([{"env": _env(own, reading=False)} for own in keys["settings"]]), keys.index
    )
    digests = keys["settings"].map(lambda own: "".join(own["env"].get(name, "")[:6] for name in ENV_DIGESTS))
    # Old runs of a built-in domain have no digest. They go with its only version, if there is but one.
    several = digests.mask(digests == "").groupby(chosen).transform("nunique") > 1
    versions = [
        _versions("version", digests[own.index], own["current_problem"]).where(several[own.index], "")
        for _, own in keys.groupby(chosen)
    ]
    return _joined(chosen, pd.concat(versions)[keys.index])


def _of_method(keys: pd.DataFrame) -> pd.Series:
    chosen = pd.Series(
        _differences([without_digests(own) | {"env": _env(own, reading=True)} for own in keys["settings"]]),
        keys.index,
    )
    versions = []
    for _, own in keys.groupby("of_env"):
        # Other parts bring other modules, so a difference in code is news only in these cases.
        news = chosen[own.index].duplicated().any() or own["current"].eq(False).nunique() > 1
        codes = own["settings"].map(lambda settings: settings.get("code", ""))
        versions.append(_versions("code", codes, own["current"]) if news else codes.str[:0])
    return _joined(chosen, pd.concat(versions)[keys.index])


def _env(settings: Settings, reading: bool) -> Settings:
    return {
        key: value for key, value in without_digests(settings)["env"].items() if (key in _READING) == reading
    }


def _versions(kind: str, names: pd.Series, current: pd.Series) -> pd.Series:
    """Such as "code c123 (outdated)". Where the disk does not tell, the last to be trained is the latest."""
    notes = dict.fromkeys(names, "earlier")
    if not current.eq(True).any():
        notes[names.iloc[-1]] = "latest"
    notes |= dict.fromkeys(names[current.eq(False)], "outdated")
    notes |= dict.fromkeys(names[current.eq(True)], "current")
    return names.map(lambda name: f"{kind} {name or 'unrecorded'} ({notes[name]})")


def _joined(*columns: pd.Series) -> pd.Series:
    return pd.Series(
        [", ".join(filter(None, parts)) for parts in zip(*columns, strict=True)], columns[0].index
    )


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
