# @package _global_
# The same, for a problem whose penalties drive an agent to an easy way out.
defaults:
  - annealed

learner:
  optimism: 3.0
