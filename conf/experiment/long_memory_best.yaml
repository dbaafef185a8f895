# @package _global_
# Our best method on the passive T-Maze.
defaults:
  - long_memory
  - /recipe: annealed
  - _self_

output_dir: multirun_outputs/long_memory_best
# One slip in the corridor loses the episode, so the barrier must stay long where it is weak.
learner:
  barrier_weight: 0.05
  final_heat: 0.01

hydra:
  sweeper:
    params:
      +entry: gru
      seed: range(9000,9005)
