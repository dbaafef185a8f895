"""sb3-contrib's RecurrentPPO: what a user would otherwise install. Prints one JSON line.

Its algorithm differs from crax's: PPO with an LSTM. It gets the settings that bring it closest: the same
lanes, window and widths, one shared LSTM, and one pass over each window. Pictures go through its own CNN.
"""

import argparse
import json
import time

import gymnasium
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.preprocessing import is_image_space

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--id", default="crax.envs.gym:crax/HeavenHell-v0")
parser.add_argument("--kwargs", type=json.loads, default={})
parser.add_argument("--steps", type=int, default=20_480, help="a multiple of 256")
given = parser.parse_args()

torch.set_num_threads(1)
env = make_vec_env(lambda: gymnasium.make(given.id, **given.kwargs), n_envs=8, seed=0)
model = RecurrentPPO(
    "CnnLstmPolicy" if is_image_space(env.observation_space) else "MlpLstmPolicy",
    env,
    n_steps=32,
    batch_size=256,
    n_epochs=1,
    policy_kwargs={
        "lstm_hidden_size": 64,
        "shared_lstm": True,
        "enable_critic_lstm": False,
        "net_arch": [64],
    },
    device="cpu",
    seed=0,
)
model.learn(512)
began = time.process_time()
model.learn(given.steps)
print(json.dumps({"steps_per_second": given.steps / (time.process_time() - began)}))
