"""What a known model allows: the exact values of blind policies, and bounds on the best return."""

from crax.planning.blind import Values, random_policy, repeated_actions
from crax.planning.bounds import optimum, solve

__all__ = ["Values", "optimum", "random_policy", "repeated_actions", "solve"]
