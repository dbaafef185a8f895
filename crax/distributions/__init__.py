"""Distributions over actions: what the actor's outputs mean."""

from crax.distributions.base import Distribution
from crax.distributions.categorical import Categorical
from crax.distributions.independent import Independent
from crax.distributions.truncated_normal import TruncatedNormal
from crax.envs.base import Spec


def distribution_for(spec: Spec) -> Distribution:
    return (TruncatedNormal if spec.continuous else Independent if spec.action_parts else Categorical)(spec)
