# @package _global_
# CRAux with an actor that reads a prediction for each action.
defaults:
  - override /representation: gru
  - override /aux_topology: craux
  - override /aux_task: per_action
