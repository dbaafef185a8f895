# @package _global_
# A few minutes' comparison: does the auxiliary task help a GRU to remember the priest?
output_dir: multirun_outputs/quickstart

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      aux_topology: none,raux,craux
      seed: range(8)
