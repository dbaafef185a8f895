# @package _global_
# Problems on which planners are compared. POMDP_FILES names the folder that holds their .pomdp files.
output_dir: multirun_outputs/planners
steps: 10_000_000
measures: false

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      +entry: gru_per_action,gru_craux,gru
      +task: rock_sample_7_8,tag,hallway,hallway2
      seed: range(8000,8003)
