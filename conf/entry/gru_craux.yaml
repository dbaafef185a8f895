# @package _global_
# The paper's method.
defaults:
  - override /representation: gru
  - override /aux_topology: craux
  - override /aux_task: vae
