# @package _global_
# The passive T-Maze, whose cue lies far beyond the default window.
defaults:
  - override /env: passive_t_maze

output_dir: multirun_outputs/long_memory
steps: 4_000_000
measures: false

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      +entry: gru_craux,gru
      env.size: 250,1000
      seed: range(8000,8005)
