"""Gymnasium, both ways. Importing this package registers the finite POMDPs."""

from typing import Any

import gymnasium

_SETTINGS: dict[str, dict[str, Any]] = {
    "HeavenHell": {"domain": "heaven_hell", "size": 3},
    "Shopping": {"domain": "shopping", "size": 5},
    "RockSample": {"domain": "rock_sample", "size": 5, "rocks": 6, "version": 2},
    "POMDPFile": {"domain": "pomdp_file"},
}

for _name, _settings in _SETTINGS.items():
    gymnasium.register(f"crax/{_name}-v0", "crax.envs.gym.export:make", kwargs=_settings | {"horizon": 100})
