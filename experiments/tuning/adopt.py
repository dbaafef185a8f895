"""Makes the winners of a search crax's defaults: python experiments/tuning/adopt.py TRIALS.csv"""

import shlex
import sys
from collections import defaultdict
from pathlib import Path

import pandas as pd
from omegaconf import DictConfig, OmegaConf

from crax.config.compose import CONF, compose

GROUPS = ("learner", "optimizer", "env", "representation", "aux_topology")
HEADER = (
    "# @package _global_\n# From crax-tune, through experiments/tuning/adopt.py, which writes this file.\n"
)
# For failures that 40 seeds showed and a trial's 8 did not. docs/tuning.md has the results without them.
REPAIRS = {
    "by_method/a2c_adam_shopping_gru_craux": {"optimizer.late_lr_factor": 0.25, "optimizer.late_from": 0.3},
    "by_method/a2c_adam_shopping_gru_none": {
        "optimizer.lr": 0.0025,
        "learner.gae_lambda": 0.95,
        "learner.value_weight": 0.52,
        "learner.entropy_weight": 0.54,
        "learner.entropy_decay_share": 0.47,
    },
}


def file_name(cfg: DictConfig, alternative: str | None) -> str:
    """As the defaults lists in conf/ look it up."""
    if alternative:
        return f"by_alternative/{cfg.optimizer.name}_{cfg.env.name}_{alternative}"
    return "by_method/" + "_".join(cfg[group].name for group in GROUPS)


def tuned_files(trials: Path) -> dict[Path, str]:
    """React-1, -2 and -4 share a file, as Hydra picks files by option."""
    table, winners = pd.read_csv(trials), defaultdict(dict)
    for _, row in table[table["chosen"]].iterrows():
        overrides = shlex.split(row["command"])[1:]
        cfg = compose(overrides)
        name = file_name(cfg, dict(override.split("=", 1) for override in overrides).get("+alternative"))
        chosen = row.filter(like=".").dropna().to_dict()
        winners[name][cfg.representation.get("memory")] = chosen | REPAIRS.get(name, {})
    files = {}
    for name, by_memory in winners.items():
        values = OmegaConf.create()
        for key in next(iter(by_memory.values())):
            each = ", ".join(f"{memory}: {own[key]}" for memory, own in by_memory.items())
            OmegaConf.update(
                values, key, by_memory[None][key] if None in by_memory else f"${{by_memory:{{{each}}}}}"
            )
        note = "# Its REPAIRS overrule the search here.\n" if name in REPAIRS else ""
        files[CONF / "tuned" / f"{name}.yaml"] = HEADER + note + OmegaConf.to_yaml(values)
    return files


if __name__ == "__main__":
    for path, text in tuned_files(Path(sys.argv[1])).items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
