"""The names of what is logged. Apart from `curves`, so that reading results needs no torch."""

import re
from collections.abc import Sequence

EPISODE_METRICS = ("return", "discounted_return", "episode_length")
EPISODES = "episodes"  # that ended within a point of the training curve. At 0, the point repeats the last

# An evaluation's metrics begin with how it chose actions, as in sampled_return and greedy_episodes.
SAMPLED, GREEDY = POLICIES = "sampled", "greedy"
OF_EVALUATION = (*EPISODE_METRICS, "return_se", "discounted_return_se", EPISODES, "cut_share")
EVALUATION_METRICS = tuple(f"{policy}_{name}" for policy in POLICIES for name in OF_EVALUATION)

# The measures of φ. Those of one encoder among several end in its role, such as hidden_r2_aux.
OF_BELIEF, OF_STATE = ("belief_r2", "hidden_r2", "together", "apart"), ("state_r2",)
OF_ENCODERS = (*OF_BELIEF, *OF_STATE)
OF_PREDICTOR = ("predictor_kl", "predictor_kl_error")
UNTRAINED = "_untrained"


def measure_names(roles: Sequence[str], of_encoders: Sequence[str] = OF_ENCODERS) -> list[str]:
    return [*of_encoders, *OF_PREDICTOR, *(f"{name}_{role}" for role in roles for name in of_encoders)]


def split_measure(metric: str) -> tuple[str, str, bool] | None:
    """hidden_r2_aux_untrained → ("hidden_r2", "aux", True). None for any other metric."""
    if metric in OF_PREDICTOR:
        return metric, "", False
    match = re.fullmatch(rf"({'|'.join(OF_ENCODERS)})(?:_(\w+?))??({UNTRAINED})?", metric)
    return match and (match[1], match[2] or "", bool(match[3]))


def is_measure(metric: str) -> bool:
    return bool(split_measure(metric))
