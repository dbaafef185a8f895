"""Writes the winners of a search into the paper's table: python experiments/tuning/adopt.py TRIALS.csv"""

import re
import shlex
import sys
from pathlib import Path

import pandas as pd
from omegaconf import OmegaConf

from crax.config.compose import CONF, compose

TABLE = CONF / "tuned" / "paper.yaml"


def with_winners(trials: Path) -> str:
    """The table's text. A column that was not searched keeps its value."""
    text = TABLE.read_text()
    own = OmegaConf.to_container(OmegaConf.create(text))
    places = {
        int(match[1]): f"{group}.{key}"
        for group in ("learner", "optimizer")
        for key, value in own.get(group, {}).items()
        if (match := re.fullmatch(r"\$\{tuned\.\w+\[(\d+)]}", str(value)))
    }
    lines, table = {}, pd.read_csv(trials)
    for _, row in table[table["chosen"]].iterrows():
        given = dict(override.split("=", 1) for override in shlex.split(row["command"])[1:])
        env, name = given["env"], given["+method"]
        cfg = compose([f"env={env}", f"+method={name}", "+tuned=paper"])
        chosen = row.filter(like=".").dropna().to_dict()
        values = [chosen.get(key, OmegaConf.select(cfg, key)) for _, key in sorted(places.items())]
        lines.setdefault(env, {})[name] = f"      {name + ':':13}[{', '.join(map(str, values))}]\n"
    rows = (f"    {env}:\n{''.join(methods.values())}" for env, methods in lines.items())
    return "".join([*text.partition("\n  paper:\n")[:2], *rows])


if __name__ == "__main__":
    TABLE.write_text(with_winners(Path(sys.argv[1])))
