"""pobax's own recurrent PPO on its T-Maze. Prints one JSON line.

It needs `pip install pobax sympy gymnax==0.0.9`, in an environment of its own with Python 3.12.

It gets crax's lanes, window, width and epochs, and the whole window as its one minibatch. This times the same
for crax:

    crax +task=pobax_t_maze learner=ppo steps=1e6 seed=0
"""

import argparse
import importlib.util
import json
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import jax

# Its wheel lacks the module `definitions`.
sys.modules["definitions"] = SimpleNamespace(
    ROOT_DIR=Path(importlib.util.find_spec("pobax").origin).parents[1], PROJECT_ROOT_DIR=Path()
)
ppo = importlib.import_module("pobax.algos.ppo")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seeds", type=int, default=1)
parser.add_argument("--steps", type=int, default=204_800, help="a multiple of 256")
given = parser.parse_args()

settings = ppo.PPOHyperparams().parse_args(
    "--env tmaze_10 --action_concat --num_envs 8 --num_steps 32 --hidden_size 64 --update_epochs 3 "
    f"--num_minibatches 1 --total_steps {given.steps}".split()
)
names = "vf_coeff", "ld_weight", "alpha", "lambda1", "lambda0", "lr"
train = ppo.make_train(settings, jax.random.PRNGKey(0))
keys = jax.random.split(jax.random.PRNGKey(1), given.seeds)
compiled = jax.jit(jax.vmap(lambda key: train(*(getattr(settings, name)[0] for name in names), key)))
compiled = compiled.lower(keys).compile()
began = time.perf_counter()
jax.block_until_ready(compiled(keys))
print(json.dumps({"steps_per_second": given.seeds * given.steps / (time.perf_counter() - began)}))
