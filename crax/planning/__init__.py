"""What a known model allows: the exact values of blind policies, and bounds on the best return."""

from crax.planning.blind import Values, random_policy, random_spread, repeated_actions
from crax.planning.bounds import optimum, precision, solve

__all__ = ["Values", "optimum", "precision", "random_policy", "random_spread", "repeated_actions", "solve"]
