# @package _global_
# The pobax benchmark, with each task's own number of steps. conf/task/ defines them.
output_dir: multirun_outputs/pobax
measures: false

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      +entry: gru_per_action,gru_craux,gru
      +task: pobax_t_maze,pobax_rock_sample_11,pobax_rock_sample_15,pobax_battleship
      seed: range(8000,8003)
