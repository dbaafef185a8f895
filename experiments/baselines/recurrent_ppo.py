"""sb3-contrib's RecurrentPPO on HeavenHell-3: what a user would otherwise install. Prints one JSON line.

Its algorithm differs from crax's: PPO with an LSTM. It gets the settings that bring it closest: the same
lanes, window and widths, one shared LSTM, and one pass over each window.
"""

import json
import time

import gymnasium
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.env_util import make_vec_env

STEPS = 20_480

torch.set_num_threads(1)
model = RecurrentPPO(
    "MlpLstmPolicy",
    make_vec_env(lambda: gymnasium.make("crax.envs.gym:crax/HeavenHell-v0"), n_envs=8, seed=0),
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
began = time.perf_counter()
model.learn(STEPS)
print(json.dumps({"steps_per_second": STEPS / (time.perf_counter() - began)}))
