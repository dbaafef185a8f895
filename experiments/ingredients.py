"""Trains the defaults without each ingredient in turn, on a problem where it should matter.

python experiments/ingredients.py [OVERRIDE ...]    prints the table, and writes it to ingredients.csv
"""

import sys
from pathlib import Path

import pandas as pd

import crax

HERE = Path(__file__).resolve().parent
SHOPPING = "+method=gru_craux env=shopping env.size=8 steps=1e6"
ROCKS = "+method=gru_craux +rung=rock_sample_7 steps=1e6"
CORRIDOR = "+method=gru_craux +rung=heaven_hell_8 steps=1e6"
LONG_CORRIDOR = "+method=gru_craux +rung=heaven_hell_12"
T_MAZE = "env=passive_t_maze"
ABLATIONS = [
    (ROCKS, "learner.barrier_weight=0 learner.final_barrier_weight=0"),
    (CORRIDOR, "learner.bonus_weight=0"),
    (ROCKS, "learner.cooling_steps=null"),
    (LONG_CORRIDOR, "learner.reheating=false"),
    (LONG_CORRIDOR, "learner.eligibility_traces=false"),
    (T_MAZE, "learner.critic_clock=false"),
    (SHOPPING, "optimizer.actor_lr_factor=1 optimizer.critic_lr_factor=1"),
    (T_MAZE, "learner.robust_scales=false"),
    (T_MAZE, "optimizer.max_step=null"),
]


def final_scores(overrides: str) -> pd.Series:
    """Each seed's last evaluation."""
    common = "seed=[8000,8001,8002,8003,8004]", "measures=false", "output_dir=multirun_outputs/ingredients"
    curves = crax.train(*overrides.split(), *common, *sys.argv[1:])
    metric = "sampled_return" if overrides.startswith(T_MAZE) else "sampled_discounted_return"
    return curves.groupby("seed")[metric].last()


if __name__ == "__main__":
    tables = {
        (problem, off): pd.DataFrame(
            {"with": final_scores(problem), "without": final_scores(f"{problem} {off}")}
        )
        for problem, off in ABLATIONS
    }
    scores = pd.concat(tables, names=["problem", "off"])
    scores.to_csv(HERE / "ingredients.csv", float_format="%.6g")
    print(scores.groupby(["off", "problem"], sort=False).agg(["mean", "sem"]).round(3).to_string())
