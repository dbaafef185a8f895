# @package _global_
# Our best method on pobax, and a plain GRU with the same recipe.
defaults:
  - pobax
  - /recipe: optimistic

output_dir: multirun_outputs/pobax_best

hydra:
  sweeper:
    params:
      +entry: gru_per_action,gru
      seed: range(9000,9005)
