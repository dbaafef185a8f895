"""Lists the code that fast paths stand in for. Run it to renew that list."""

import sys
from pathlib import Path

from helpers import METHODS, REPLAY, SMALL, trainer

from crax.ops import checked
from crax.ops.checked import Checked
from crax.ops.source import line_of

sys.path.append(str(Path(__file__).parents[1] / "experiments" / "problems"))
CART_POLE, PENDULUM = (["env=gymnasium", f"env.id={name}-v1"] for name in ("CartPole", "Pendulum"))
# Between them, these run every function that an update with built-in parts can run.
REPLAYED = {
    **METHODS,
    "LSTM": ["representation=lstm", "aux_topology=raux", "aux_task=direct", "optimizer=rmsprop"],
    "LRU": ["representation=lru", "aux_topology=mixed", "aux_task=latent"],
    "SOAP": [*METHODS["GRU-RAux"], "optimizer=soap", "learner.optimism=3", "learner.final_heat=0.01"],
    "multi-step": [*METHODS["GRU-RAux"][:2], "aux_task=multi_step", "aux_task.stride=3"],
    "plain LRU": ["representation=lru", "representation.layer_norm=false"],
    "attention": ["representation=attention", "learner=ppo", "critic=history_state"],
    "entropy": ["+method=gru_craux", "+tuned=paper", "aux_task.latent=3"],
    "replay": [*METHODS["GRU-RAux"], *REPLAY, "replay.length=7"],
    "masks": ["env=pobax_battleship", *METHODS["GRU-RAux"][:2], "aux_task=per_action"],
    "signs": [*CART_POLE, *METHODS["GRU-RAux"][:2], "aux_task=per_action"],
    "Gymnasium": [*CART_POLE, *METHODS["GRU-CRAux"]],
    "parts": ["env=gymnasium", "env.id=popgym-BattleshipEasy-v0", *METHODS["GRU"]],
    "pictures": ["env=gymnasium", "env.id=cues:PixelCue-v0", "+env.kwargs.side=16", *METHODS["GRU"]],
    "continuous": [*PENDULUM, "learner=ppo"],
}


def lines():
    found, codes = set(), []
    for keys in REPLAYED.values():
        built = trainer(*SMALL, *keys)
        built.update()
        replay = built._update_quickly
        replay()
        found |= set(map(line_of, replay.python.doubtful()))
        parts = [built.rollout, *built.topology.encoders]
        codes += [value for part in parts for value in vars(part).values() if isinstance(value, Checked)]
    modules = [module for name, module in sys.modules.items() if name.startswith("crax.")]
    codes += [value for module in modules for value in vars(module).values() if isinstance(value, Checked)]
    for code in codes:
        code.is_listed()
        found |= code.source.lines
        code.source = None  # so that it is compared with the new list
    return sorted(found)


if __name__ == "__main__":
    for _ in range(2):  # what runs depends on what is listed
        checked.LISTED = set(found := lines())
    checked.LISTING.write_text("".join(f"{line}\n" for line in found))
