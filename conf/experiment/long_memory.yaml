# @package _global_
# The passive T-Maze, whose cue lies far beyond the default window. Each length has its authors' number of steps.
output_dir: multirun_outputs/long_memory
measures: false

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      +entry: gru_craux,gru
      +task: passive_t_maze_250,passive_t_maze_1000
      seed: range(8000,8005)
