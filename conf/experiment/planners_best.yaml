# @package _global_
# Our best method beside the planners, and a plain GRU with the same recipe.
defaults:
  - planners
  - /recipe: optimistic

output_dir: multirun_outputs/planners_best

hydra:
  sweeper:
    params:
      +entry: gru_direct,gru
      seed: range(9000,9005)
