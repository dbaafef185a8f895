# @package _global_
# Our best method on POPGym.
defaults:
  - popgym
  - /recipe: annealed

output_dir: multirun_outputs/popgym_best

hydra:
  sweeper:
    params:
      +entry: mixed_per_action
      seed: range(9000,9005)
